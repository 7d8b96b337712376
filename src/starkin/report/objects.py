"""The report of a search: its objects, and the catalogued ones that it missed."""

from collections import defaultdict
from typing import Any, Protocol

import numpy as np
from astropy.table import Column, MaskedColumn, Table, vstack

from starkin.core.arrays import Array
from starkin.report.chart import PM_LABELS, Chart, places
from starkin.report.facts import facts_of
from starkin.report.figure import Layer, Panel, Rows, filled, padded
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
_MISSED = "This search did not find it. It may be too weak in these data, cut out of them, or not real. "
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
    for entry in search.matches[search.matches["matched"]] if len(search.matches) else []:
        if entry["name"] != names[entry["object_id"]]:
            others[entry["object_id"]][str(entry["name"])] = None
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
        rows["status"], rows["also"] = "missed", ""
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
    stars, every = chart.placed(stars), chart.placed(every)
    status = filled(table["status"]) if "status" in table.colnames else np.full(len(table), "objects")
    marks: list[Any] = [("specks", "grey", "stars", stars)]
    for kind, colour, label in (
        ("crosses", "purple", "missed"),
        ("rings", "blue", "known"),
        ("discs", "red", "new"),
        ("discs", "red", "objects"),
    ):
        marks.append((kind, colour, label, every.take(status == label)))
    marks.append(("squares", "green", "parents", every.take(np.unique(parents[parents >= 0]))))

    def layers(x: str, y: str) -> list[Layer]:
        return [Layer(kind, x, y, colour, label, rows) for kind, colour, label, rows in marks if len(rows)]

    centres, children = places(found), np.flatnonzero(parents >= 0)
    tracks = Rows.of(search.tracks)
    paths = [places(tracks.where("object_id", index)) for index in np.unique(tracks["object_id"])]
    lines = [
        chart.line(_joined(np.stack([centres[children], centres[parents[children]]], 1)), "green", "child to parent"),
        chart.line(_joined(paths), "black", "streams"),
    ]
    limits = [padded(np.r_[padded(stars[name], 0, 0.02), found[name]], 0.1) for name in ("pmra", "pmdec")]
    in_motion = [layer for layer in layers("pmra", "pmdec") if layer.label != "parents"]
    on_sky = chart.panel([*layers("_x", "_y"), *(line for line in lines if len(line.x))], wide=2)
    return on_sky, Panel(*PM_LABELS, in_motion, "", limits[0], limits[1], wide=2)


def _sample(search: Search) -> Rows:
    """Without what identifies no star."""
    stars = Rows.of(search.plotted)
    useless = ["source_id"] * bool((stars["source_id"] < 0).all()) + ["file"] * (not stars["file"].any())
    return Rows({name: values for name, values in stars.columns.items() if name not in useless})


def objects_page(search: Search) -> Page:
    objects, missed = search.objects, _missed(search.matches)
    parents = np.nan_to_num(filled(objects["parent_id"]), nan=-1).astype(int)
    table, sample = _table(search, missed, parents), _sample(search)
    columns = Rows.of(objects).columns
    facts = facts_of(objects, _FACTS) + (facts_of(missed, _FACTS_OF_MISSED) if len(missed) else [])
    tracks, gaps, isochrones, profiles = map(Rows.of, (search.tracks, search.gaps, search.isochrones, search.profiles))
    bands = tuple(search.record.findings.get("bands", _GAIA_BANDS))
    everywhere = Parts.of(sample.where("object_id", -1), 2 * len(sample)).field
    bookkeeping = "object_id", "role", "weight"

    def panels(index: int, most: int) -> list[Panel]:
        parts = Parts.of(sample.where("object_id", index), most)
        parts = parts.each(lambda stars: stars.without(*bookkeeping))
        if len(track := tracks.where("object_id", index)):
            return stream_panels(parts, track, gaps.where("object_id", index), bands)
        row = defaultdict(lambda: np.nan, {name: values[index] for name, values in columns.items()})
        return object_panels(
            row, parts, isochrones.where("object_id", index), profiles.where("object_id", index), bands
        )

    def item(index: int, most: int) -> Item:
        if index >= len(objects):
            nearest = missed["nearest_id"][index - len(objects)]
            links = [] if np.ma.is_masked(nearest) else [("nearest", int(nearest))]
            return Item(facts[index], links=links, note=f"{_MISSED}--target fits an object however weak.")
        links = [("within", int(parents[index]))] if parents[index] >= 0 else []
        links += [("holds", int(child)) for child in np.flatnonzero(parents == index)[:_MOST_LINKS]]
        also = [("also", str(table["also"][index]))] if "also" in table.colnames and table["also"][index] else []
        return Item(facts[index] + also, panels(index, most) if most else [], links, "" if everywhere else _NO_FIELD)

    on_sky, in_motion = _overview(search, table, parents, everywhere.without(*bookkeeping))
    sections = [Section("Motions", panels=[in_motion]), *seeding_sections(search.chunks, search.seeds)]
    if not len(table):
        return Page("Search", search.summary(), [Section("The sky", panels=[on_sky]), *sections])
    text = "Stars are drawn with the input's own values, before Gaia's biases were taken out."
    return Page("Search", search.summary(), sections, Explorer("object", text, [on_sky], table, item, len(objects)))
