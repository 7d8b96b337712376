"""The report of a search: its objects, and the catalogued ones that it missed."""

from collections import defaultdict
from functools import partial
from typing import Protocol

import numpy as np
from astropy.table import Column, MaskedColumn, Table, vstack

from starkin.core.arrays import Array
from starkin.report.chart import PM_LABELS, Chart, places
from starkin.report.facts import facts_of
from starkin.report.figure import Kind, Layer, Panel, Rows, filled, padded
from starkin.report.object_panels import Parts, object_panels, stream_panels
from starkin.report.page import Explorer, Item, Page, Section, unique_names
from starkin.report.seeding import seeding_sections
from starkin.runs.record import Record

_FACTS = {
    "object_id": "object_id", "nature": "nature", "kind": "shape", "supported": "supported",
    "distance_pc": "distance", "log_age": "log age", "n_members": "members",
    "expected_interlopers": "interlopers among them", "significance": "significance",
    "expected_false": "expected false", "ra": "RA", "dec": "Dec", "pmra": "pmra", "pmdec": "pmdec",
    "parallax": "parallax", "radial_velocity": "radial velocity", "radius_deg": "radius", "length_deg": "length",
    "width_deg": "width", "extinction_v": "A_V", "metallicity": "[M/H]", "mass_msun": "mass",
    "bound_probability": "probability that it is bound", "dispersion_km_s": "dispersion",
}  # fmt: skip
_FACTS_OF_MISSED = {
    "catalogue": "catalogue", "ra": "RA", "dec": "Dec", "pmra": "pmra", "pmdec": "pmdec", "parallax": "parallax",
    "radius_deg": "radius", "offset_deg": "offset from the nearest", "motion_offset": "in motion",
    "parallax_offset": "in parallax",
}  # fmt: skip
_LEADING = ("name", "status", "nature", "distance_pc", "log_age", "n_members", "significance", "within", "holds")
_GAIA_BANDS = ("G", "BP − RP")
_MOST_LINKS = 30  # to an object's children
_MARKS: tuple[tuple[Kind, str, str], ...] = (  # on the map: the marker and colour of each status
    ("crosses", "purple", "missed"),
    ("rings", "blue", "known"),
    ("discs", "red", "new"),
    ("discs", "red", "objects"),
)
_FAST_SHARE = 0.02  # of the stars at each end may lie off the scale of motions
_MARGIN = 0.1  # of the range of that scale, on each side
_BOOKKEEPING = ("object_id", "role", "weight")  # columns of the sample that a reader is not shown
_MISSED = (
    "This search did not find it. It may be too weak in these data, cut out of them, or not real. "
    "--target fits an object however weak."
)
_NO_FIELD = "This run kept no stars of the field."


class Search(Protocol):
    """What the page needs of a search's result."""

    record: Record
    objects: Table
    tracks: Table
    gaps: Table
    isochrones: Table
    profiles: Table
    matches: Table
    seeds: Table
    chunks: Table

    @property
    def plotted(self) -> Table: ...
    def summary(self) -> str: ...
    def overview(self) -> Table: ...


def _missed(matches: Table) -> Table:
    """Each name once, and none that another catalogue's entry matched."""
    if not len(matches):
        return matches
    missed = matches[~np.isin(matches["name"], matches["name"][matches["matched"]])]
    return missed[np.sort(np.unique(filled(missed["name"]), return_index=True)[1])]


def _other_names(search: Search, names: Array) -> list[str]:
    """Of every catalogued object that matches each of ours."""
    others: list[dict[str, None]] = [{} for _ in names]
    if len(search.matches):
        matched = search.matches["object_id", "name"][search.matches["matched"]]
        for index, name in matched.iterrows():
            if name != names[index]:
                others[index][str(name)] = None
    return ["; ".join(own) for own in others]


def _table(search: Search, missed: Table, parents: Array) -> Table:
    """Our objects, and then the missed ones."""
    table = search.overview()
    names = filled(table["name"])
    if (parents >= 0).any():
        children = np.bincount(parents + 1, minlength=len(table) + 1)[1:]
        table["within"] = Column(np.r_[names, [""]][parents], description="The object that this one lies within")
        table["holds"] = MaskedColumn(children, mask=children == 0, description="Objects that lie within this one")
    if search.record.settings["known"]:
        table["status"] = np.where(filled(search.objects["known_name"]) == "", "new", "known")
        table["also"] = np.array(_other_names(search, names), str)
        table["also"].description = "Other catalogued objects that it matches"
    if len(missed):
        rows = missed["name", "ra", "dec", "pmra", "pmdec", "parallax"]
        rows["name"] = unique_names(np.r_[names, filled(rows["name"])], "row")[len(names) :]
        rows["status"] = "missed"
        rows["also"] = ""
        table = vstack([rows[:0], table, rows], metadata_conflicts="silent")
    leading = [name for name in _LEADING if name in table.colnames]
    return table[leading + [name for name in table.colnames if name not in (*leading, "parent_id")]]


def _joined(pieces: Array | list[Array]) -> Array:
    """Runs of directions, with a NaN between them."""
    return np.concatenate([np.empty((0, 3)), *(np.vstack([piece, np.full(3, np.nan)]) for piece in pieces)])


def _overview(search: Search, table: Table, parents: Array, stars: Rows) -> tuple[Panel, Panel]:
    """The objects on the sky and in motion, over a sample of the stars."""
    every = Rows.of(table["name", "ra", "dec", "pmra", "pmdec"]).adding(_item=np.arange(len(table)))
    every = every.adding(**{name: every[name].round(3) for name in ("ra", "dec", "pmra", "pmdec")})
    found = every.take(slice(len(search.objects)))
    chart = Chart.around(np.concatenate([places(stars), places(found)]))
    stars = chart.placed(stars)
    every = chart.placed(every)
    status = filled(table["status"]) if "status" in table.colnames else np.full(len(table), "objects")
    marks: list[tuple[Kind, str, str, Rows]] = [("specks", "grey", "stars", stars)]
    marks += [(kind, colour, label, every.take(status == label)) for kind, colour, label in _MARKS]
    marks.append(("squares", "green", "parents", every.take(np.unique(parents[parents >= 0]))))

    def layers(x: str, y: str) -> list[Layer]:
        return [Layer(kind, x, y, colour, label, rows) for kind, colour, label, rows in marks if len(rows)]

    centres = places(found)
    children = np.flatnonzero(parents >= 0)
    tracks = Rows.of(search.tracks)
    paths = [places(tracks.where("object_id", index)) for index in np.unique(tracks["object_id"])]
    lines = [
        chart.line(_joined(np.stack([centres[children], centres[parents[children]]], 1)), "green", "child to parent"),
        chart.line(_joined(paths), "black", "streams"),
    ]
    limits = [padded(np.r_[padded(stars[name], 0, _FAST_SHARE), found[name]], _MARGIN) for name in ("pmra", "pmdec")]
    in_motion = [layer for layer in layers("pmra", "pmdec") if layer.label != "parents"]
    on_sky = chart.panel([*layers("_x", "_y"), *(line for line in lines if len(line.x))], wide=2)
    return on_sky, Panel(*PM_LABELS, in_motion, "", limits[0], limits[1], wide=2)


def _sample(search: Search) -> Rows:
    """Without what identifies no star."""
    stars = Rows.of(search.plotted)
    is_useless = {"source_id": (stars["source_id"] < 0).all(), "file": not stars["file"].any()}
    return Rows({name: values for name, values in stars.columns.items() if not is_useless.get(name)})


def _items(search: Search, table: Table, missed: Table, parents: Array, note: str) -> list[Item]:
    """Of our objects, each with the `note`, and then of the missed ones."""
    items = []
    other_names = filled(table["also"]).tolist() if "also" in table.colnames else [""] * len(table)
    for index, (facts, also) in enumerate(zip(facts_of(search.objects, _FACTS), other_names)):
        links = [("within", int(parents[index]))] if parents[index] >= 0 else []
        links += [("holds", int(child)) for child in np.flatnonzero(parents == index)[:_MOST_LINKS]]
        items.append(Item([*facts, ("also", also)] if also else facts, links, note))
    if len(missed):
        for facts, nearest in zip(facts_of(missed, _FACTS_OF_MISSED), missed["nearest_id"].tolist()):
            items.append(Item(facts, [] if nearest is None else [("nearest", nearest)], _MISSED))
    return items


def objects_page(search: Search) -> Page:
    missed = _missed(search.matches)
    parents = np.nan_to_num(filled(search.objects["parent_id"]), nan=-1).astype(int)
    table = _table(search, missed, parents)
    sample = _sample(search)
    everywhere = Parts.of(sample.where("object_id", -1), 2 * len(sample)).field
    on_sky, in_motion = _overview(search, table, parents, everywhere.without(*_BOOKKEEPING))
    sections = [Section("Motions", panels=[in_motion]), *seeding_sections(search.chunks, search.seeds)]
    if not len(table):
        return Page("Search", search.summary(), [Section("The sky", panels=[on_sky]), *sections])

    columns = Rows.of(search.objects).columns
    tracks, gaps, isochrones, profiles = map(Rows.of, (search.tracks, search.gaps, search.isochrones, search.profiles))
    bands = tuple(search.record.findings.get("bands", _GAIA_BANDS))

    def panels(index: int, most: int) -> list[Panel]:
        parts = Parts.of(sample.where("object_id", index), most)
        parts = parts.each(lambda stars: stars.without(*_BOOKKEEPING))
        if len(track := tracks.where("object_id", index)):
            return stream_panels(parts, track, gaps.where("object_id", index), bands)
        row = defaultdict(lambda: np.nan, {name: values[index] for name, values in columns.items()})
        isochrone = isochrones.where("object_id", index)
        return object_panels(row, parts, isochrone, profiles.where("object_id", index), bands)

    items = partial(_items, search, table, missed, parents, "" if everywhere else _NO_FIELD)
    text = "Stars are drawn with the input's own values, before Gaia's biases were taken out."
    explorer = Explorer("object", text, [on_sky], table, items, panels, drawn=len(search.objects))
    return Page("Search", search.summary(), sections, explorer)
