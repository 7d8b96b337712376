"""How a large search was cut into chunks, and where it was seeded."""

import numpy as np
from astropy.table import Table

from starkin.report.chart import PM_LABELS, sky_map
from starkin.report.figure import Layer, Panel, Rows, histogram, padded
from starkin.report.page import Section

_MOST_SEEDS = 8000  # that are drawn
_MOST_RINGS = 300
_REGIONS = {"disc": "orange", "halo": "blue"}


def seeding_table(chunks: Table) -> Table:
    """Table 1 of Gökçen et al."""
    rows = []
    for region in _REGIONS:
        own = chunks[chunks["region"] == region]
        first, seeded = own["set"] == "first", own["n_seed_stars"] > 0
        rows.append((region, first.sum(), (first & seeded).sum(), 100 * (first & seeded).sum() / max(first.sum(), 1),
                     (~first).sum(), (~first & seeded).sum(), own["n_seed_stars"].sum()))  # fmt: skip
    names = ("region", "chunks", "seeded", "per cent", "further chunks", "further seeded", "seed stars")
    return Table(rows=rows, names=names)


def chunk_panels(chunks: Table) -> list[Panel]:
    edges = np.linspace(0, chunks["n_stars"].max() + 1, 40)
    first = chunks[chunks["set"] == "first"]
    sizes = [histogram(first["n_stars"][first["region"] == name], edges, hue, name) for name, hue in _REGIONS.items()]
    marks = [("points", first[first["region"] == name], hue, name) for name, hue in _REGIONS.items()]
    seeded = chunks[chunks["n_seed_stars"] > 0]
    if len(seeded) < len(chunks) / 2:
        marks.append(("rings" if len(seeded) < _MOST_RINGS else "points", seeded, "black", "seeded"))
    return [
        sky_map(Rows.of(chunks), "all chunks", marks, "Centres of chunks"),
        Panel("stars in a chunk", "chunks", sizes),
    ]


def seeding_sections(chunks: Table, seeds: Table) -> list[Section]:
    if len(chunks) < 2:
        return []
    shown = Rows.of(seeds["chunk_id", "pmra", "pmdec"]).thinned(_MOST_SEEDS)
    x_limits, y_limits = (padded(shown[name], 0.2, 0.01) for name in ("pmra", "pmdec"))
    motions = Panel(*PM_LABELS, [Layer("specks", "pmra", "pmdec", "black", "seeds", shown)], "", x_limits, y_limits)
    text = "Further chunks are those of the other sets."
    return [Section("Chunks and seeds", text, [*chunk_panels(chunks), motions], seeding_table(chunks))]
