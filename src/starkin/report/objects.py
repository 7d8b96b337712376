"""The report of a search."""

from itertools import combinations
from typing import Any

import numpy as np
from astropy.table import Table

from starkin.core import sphere
from starkin.core.arrays import Array
from starkin.io.isochrones import STAGE_POINTS
from starkin.io.stars import Stars
from starkin.report.page import Layer, Page, Panel, Section, histogram, padded, thinned

PM_LABELS = "pmra (mas/yr)", "pmdec (mas/yr)"
PROFILE_COLUMNS = "offset_deg", "density", "density_error", "model_density"
_MAP_STARS = 12_000


def hammer(vectors: Array) -> tuple[Array, Array]:
    """The whole sky in Galactic coordinates, with areas kept."""
    longitude, latitude = np.radians(sphere.ra_dec(vectors @ sphere.GALACTIC.T))
    half = ((longitude + np.pi) % (2 * np.pi) - np.pi) / 2
    scale = np.sqrt(1 + np.cos(latitude) * np.cos(half))
    return 180 * np.cos(latitude) * np.sin(half) / scale, 90 * np.sin(latitude) / scale


def sky_map(stars: Array, marks: list[tuple[Any, Array, str, str]], title: str = "") -> Panel:
    """Directions of stars in grey, under marks of (kind, directions, colour, label)."""
    centre = sphere.mean_direction(stars)
    whole, (ra, dec) = bool(sphere.separation(stars, centre).max() > 60), sphere.ra_dec(centre)

    def project(vectors: Array) -> tuple[Array, Array]:
        return hammer(vectors) if whole else sphere.to_map(sphere.axes(ra, dec), vectors)

    layers = [
        Layer(kind, *project(places), *rest)
        for kind, places, *rest in [("points", stars, "grey", ""), *marks]
        if len(places)
    ]
    if whole:
        return Panel(
            "Galactic longitude (Hammer projection)", "latitude", layers, title, (185, -185), (-93, 93), wide=2
        )
    reach = 1.05 * max(np.abs(layers[0].y).max(), np.abs(layers[0].x).max() / 2.54, 1e-3)
    labels = f"degrees east of RA {ra:.2f}", f"degrees north of Dec {dec:+.2f}"
    return Panel(*labels, layers, title, (2.54 * reach, -2.54 * reach), (-reach, reach), wide=2)


def places(table: Any) -> Array:
    return sphere.direction(np.asarray(table["ra"], float), np.asarray(table["dec"], float))


def isochrone_layer(isochrone: Table, limits: tuple[Array, Array]) -> Layer:
    """The part within the limits, with a break where stars leap from the tip of the red giants to burning helium."""
    x, y = (np.insert(np.array(isochrone[name], float), sum(STAGE_POINTS[:2]), np.nan) for name in ("color", "mag"))
    is_inside = (x > limits[0].min()) & (x < limits[0].max()) & (y > limits[1].min()) & (y < limits[1].max())
    kept = is_inside | np.r_[False, is_inside[:-1]]
    return Layer("line", np.where(is_inside, x, np.nan)[kept], y[kept], "red", "isochrone")


def profile_panel(profile: Table) -> Panel:
    """The stars that move like the object, with their errors, and the King profile on its background."""
    x, y, error, model = (np.array(profile[name]) for name in PROFILE_COLUMNS)
    low = min(model.min(), y[y > 0].min()) / 3
    layers = [
        Layer("spans", x.repeat(2), np.maximum(np.column_stack([y - error, y + error]).ravel(), low), "sky"),
        Layer("points", x, y, "blue", "comoving stars"),
        Layer("line", x, model, "red", "King profile"),
    ]
    limits = (x[0] / 1.3, x[-1] * 1.3), (low, 4 * (y + error).max())
    return Panel("degrees from the centre", "stars per square degree", layers, "", *limits, log="xy")


def object_panels(
    row: Any, members: Stars, probability: Array, field: Stars, isochrone: Table, points: int
) -> list[Panel]:
    """Sky, motion, parallax and colour against magnitude."""
    frame, weight = sphere.axes(row["ra"], row["dec"]), len(field) / max(min(len(field), 3000), 1)
    shown = thinned(len(members), points // 2)[::-1]  # the surest are drawn last
    all_members, sample = members, field[thinned(len(field), 3000)]
    members, shade, field = members[shown], probability[shown], sample[thinned(len(sample), points - len(shown))]

    def both(x_of: Any, y_of: Any) -> list[Layer]:
        return [
            Layer("points", x_of(field), y_of(field)),
            Layer("points", x_of(members), y_of(members), "blue", shade=shade),
        ]

    (x, y), (x_field, y_field) = sphere.to_map(frame, places(members)), sphere.to_map(frame, places(field))
    reach = min(4 * row["radius_deg"], np.abs(np.r_[x, y, x_field, y_field, 1e-3]).max() * 1.05)
    on_sky = [Layer("points", x_field, y_field), Layer("points", x, y, "blue", shade=shade)]
    offsets = np.r_[members["pmra"] - row["pmra"], members["pmdec"] - row["pmdec"], 0.3]
    span = np.array([-1, 1]) * max(4 * np.quantile(np.abs(offsets), 0.8), 1.5)
    panels = [
        Panel("degrees east", "degrees north", on_sky, "", (1.12 * reach, -1.12 * reach), (-reach, reach)),
        Panel(*PM_LABELS, both(lambda s: s["pmra"], lambda s: s["pmdec"]), "", row["pmra"] + span, row["pmdec"] + span),
    ]
    if np.isfinite(row["parallax"]):
        edges = np.linspace(*padded(np.r_[members["parallax"], row["parallax"]], 0.6, 0.05), min(points // 3, 40))
        ours = histogram(all_members["parallax"], edges, "blue", "members", probability)
        theirs = histogram(sample["parallax"], edges, "grey", "field, scaled", np.full(len(sample), weight))
        scale = min(1, ours.y.max() / max(theirs.y.max(), 1))
        panels.append(
            Panel("parallax (mas)", "stars", [Layer("steps", edges, theirs.y * scale, "grey", theirs.label), ours])
        )
    if np.isfinite(members["mag"] + members["color"]).any():
        layers = both(lambda s: s["color"], lambda s: s["mag"])
        colours, mags = (
            np.r_[members["color"], padded(field["color"], 0, 0.02)],
            np.r_[members["mag"], padded(field["mag"], 0, 0.01)],
        )
        limits = padded(colours, 0.08, 0.002), padded(mags, 0.05)[::-1]
        layers += [isochrone_layer(isochrone, limits)] if len(isochrone) else []
        labels = ("BP − RP", "G") if members["gaia_bands"].all() else ("colour", "magnitude")
        panels.append(Panel(*labels, layers, "", *limits))
    return panels


def space_panels(row: Any, members: Table, comoving: Table, points: int) -> list[Panel]:
    """A moving group, or a cluster with its tails, along the Galactic axes."""
    parts = [(comoving, "orange", "tails"), (members, "blue", "members")]
    parts = [(stars[np.isfinite(stars["x_pc"])], colour, label) for stars, colour, label in parts]
    parts = [(stars[thinned(len(stars), points // 2)], colour, label) for stars, colour, label in parts if len(stars)]
    if not parts:
        return []
    names = "x_pc", "y_pc", "z_pc"
    reach = 1.05 * max(np.abs(stars[name] - row[name]).max() for stars, _, _ in parts for name in names)
    panels = []
    for across, up in combinations(names, 2):
        layers = [Layer("points", stars[across], stars[up], colour, label) for stars, colour, label in parts]
        x_label, y_label = (f"Galactic {name[0].upper()} (pc)" for name in (across, up))
        x_limits, y_limits = (row[name] + reach * np.array([-1, 1]) for name in (across, up))
        panels.append(Panel(x_label, y_label, layers, "", x_limits, y_limits))
    return panels


def stream_panels(row: Any, track: Table, rows: Table, members: Stars, points: int) -> list[Panel]:
    """On the sky, then along its own length: offset, both motions, density, and colour against magnitude."""
    shown, along, path = thinned(len(members), points)[::-1], np.array(track["along_deg"]), places(track)
    members, frame = members[shown], sphere.axes(row["ra"], row["dec"])
    x, y, shade = (np.array(rows[name])[shown] for name in ("along_deg", "across_deg", "probability"))
    on_sky = [
        Layer("points", *sphere.to_map(frame, places(members)), "blue", shade=shade),
        Layer("line", *sphere.to_map(frame, path), "red"),
    ]
    panels = [Panel("degrees east", "degrees north", on_sky, x_limits=padded(on_sky[0].x, 0.05)[::-1], wide=2)]
    for label, values, curve in (
        ("offset (deg)", y, 0 * along),
        *((label, members[name], track[name]) for label, name in zip(PM_LABELS, ("pmra", "pmdec"))),
    ):
        layers = [Layer("points", x, values, "blue", shade=shade), Layer("line", along, curve, "red")]
        panels.append(Panel("degrees along", label, layers, wide=1 + (values is y)))
    density = track["members_per_deg"]
    panels.append(
        Panel(
            "degrees along",
            "members per degree",
            [Layer("line", along, density, "blue")],
            y_limits=(0, 1.1 * density.max()),
        )
    )
    if np.isfinite(members["mag"] + members["color"]).any():
        layers = [Layer("points", members["color"], members["mag"], "blue", shade=shade)]
        panels.append(Panel("colour", "magnitude", layers, y_limits=padded(members["mag"], 0.05)[::-1]))
    return panels


def _catalogued(matches: Table) -> list[Section]:
    columns = ["catalogue", "name", "ra", "dec", "pmra", "pmdec", "parallax", "radius_deg"]
    missed = matches[~np.isin(matches["name"], matches["name"][matches["matched"]])]
    near = np.ma.filled((missed["offset_deg"] < 2 * missed["radius_deg"] + 0.05) & (missed["motion_offset"] < 2), False)
    sections = [
        Section(
            "Near matches",
            "Catalogued objects that lie and move near one of ours, but not near enough to name it.",
            table=missed[near][["catalogue", "name", "object_id", "offset_deg", "motion_offset", "parallax_offset"]],
        ),
        Section(
            "Catalogued objects that were missed",
            "They may be too weak in these data, cut out of them, or not real. --target fits one however weak.",
            table=missed[~near][columns],
        ),
    ]
    return [section for section in sections if section.table]


def _rows_of(table: Table, object_id: int) -> Table:
    return table[slice(*np.searchsorted(table["object_id"], [object_id, object_id + 1]))]


def objects_page(found: Any, sky: Any, member_stars: Stars) -> Page:
    objects, table = found.objects, found.overview()
    new, named = objects["known_name"] == "", bool(found.record.settings["known"])
    table.add_column(objects["kind"], 1)
    table.add_columns([objects["extinction_v"], objects["mass_msun"], objects["expected_false"]], [-1, -1, -1])
    table["extinction_v"].format, table["mass_msun"].format, table["expected_false"].format = ".2f", ".0f", ".2g"
    if named:
        table["status"] = np.where(new, "new", "known")
    edges, probability = (
        np.searchsorted(found.members["object_id"], range(len(objects) + 1)),
        np.array(found.members["probability"]),
    )

    in_space = [part["object_id", "x_pc", "y_pc", "z_pc"] for part in (found.members, found.comoving)]

    def details(index: int, points: int) -> list[Panel]:
        row, own = objects[index], slice(edges[index], edges[index + 1])
        if row["kind"] == "stream":
            return stream_panels(row, _rows_of(found.tracks, index), found.members[own], member_stars[own], points)
        field = sky.sample(places(row), 6 * row["radius_deg"], 20 * points)
        field = field[~np.isin(field["ra"], member_stars["ra"][own][probability[own] >= 0.5])]
        isochrone, profile = (_rows_of(part, index) for part in (found.isochrones, found.profiles))
        panels = object_panels(row, member_stars[own], probability[own], field, isochrone, points)
        panels += [profile_panel(profile)] if len(profile) else []
        return panels + space_panels(row, _rows_of(in_space[0], index), _rows_of(in_space[1], index), points)

    sample = sky.sample(None, 180, _MAP_STARS)
    sample = sample[thinned(len(sample), _MAP_STARS)]
    marks = [
        ("rings", places(objects[~new]), "blue", "catalogued"),
        ("rings", places(objects[new]), "red", "new" if named else "object"),
    ]
    marks.append(("points", places(found.tracks), "red", "streams"))
    motions = [Layer("points", sample["pmra"], sample["pmdec"])]
    motions += [
        Layer("rings", part["pmra"], part["pmdec"], colour)
        for part, colour in ((objects[~new], "blue"), (objects[new], "red"))
    ]
    limits = [padded(np.r_[padded(sample[name], 0, 0.02), objects[name]], 0.1) for name in ("pmra", "pmdec")]
    overview = [sky_map(places(sample), marks), Panel(*PM_LABELS, motions, "", *limits)]
    sections = [Section("The sky", panels=overview)]
    if len(objects):
        text = (
            "Click a heading to sort, or a row to see it. Members are blue, "
            "darker for a higher probability; the field is grey."
        )
        sections.append(Section("Objects", text, table=table, details=details))
    return Page("Search", found.summary(), sections + _catalogued(found.matches) + _seeding(found))


def seeding_table(chunks: Table) -> Table:
    """Table 1 of Gökçen et al."""
    rows = []
    for region in "disc", "halo":
        own = chunks[chunks["region"] == region]
        first, seeded = own["set"] == "first", own["n_seed_stars"] > 0
        rows.append((region, first.sum(), (first & seeded).sum(), 100 * (first & seeded).sum() / max(first.sum(), 1),
                     (~first).sum(), (~first & seeded).sum(), own["n_seed_stars"].sum()))  # fmt: skip
    names = ("region", "chunks", "seeded", "per cent", "further chunks", "further seeded", "seed stars")
    return Table(rows=rows, names=names)


def chunk_panels(chunks: Table) -> list[Panel]:
    edges, first = np.linspace(0, chunks["n_stars"].max() + 1, 40), chunks[chunks["set"] == "first"]
    sizes = [
        histogram(first["n_stars"][first["region"] == name], edges, colour, name)
        for name, colour in (("disc", "orange"), ("halo", "blue"))
    ]
    marks = [
        ("points", places(first[first["region"] == name]), colour, name)
        for name, colour in (("disc", "orange"), ("halo", "blue"))
    ]
    seeded = chunks[chunks["n_seed_stars"] > 0]
    marks += [("rings" if len(seeded) < 300 else "points", places(seeded), "black", "seeded")] * (
        len(seeded) < len(chunks) / 2
    )
    return [sky_map(places(chunks), marks, "Centres of chunks"), Panel("stars in a chunk", "chunks", sizes)]


def _seeding(found: Any) -> list[Section]:
    if len(found.chunks) < 2:
        return []
    shown = found.seeds[thinned(len(found.seeds), _MAP_STARS)]
    limits = [padded(shown[name], 0.2, 0.01) for name in ("pmra", "pmdec")]
    panels = [
        *chunk_panels(found.chunks),
        Panel(*PM_LABELS, [Layer("points", shown["pmra"], shown["pmdec"], "black")], "Seeds", *limits),
    ]
    return [
        Section("Chunks and seeds", "Further chunks are those of the other sets.", panels, seeding_table(found.chunks))
    ]
