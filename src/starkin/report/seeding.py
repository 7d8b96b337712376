"""How a large search was cut into chunks, and where it was seeded."""

import numpy as np
from astropy.table import Table

from starkin.report.chart import PM_LABELS, sky_map
from starkin.report.figure import Layer, Panel, Rows, histogram, padded
from starkin.report.page import Section

_MOST_SEEDS = 8000  # that are drawn
_MOST_RINGS = 300
_SIZE_BINS = 39
_TRIM = 0.01  # of the seeds at each end may lie off the scale,
_MARGIN = 0.2  # which has this share of their range on each side
_REGIONS = {"disc": "orange", "halo": "blue"}


def seeding_table(chunks: Table) -> Table:
    """Table 1 of Gökçen et al."""
    rows = []
    for region in _REGIONS:
        own = chunks[chunks["region"] == region]
        is_first = own["set"] == "first"
        is_seeded = own["n_seed_stars"] > 0
        rows.append(
            {
                "region": region,
                "chunks": is_first.sum(),
                "seeded": (is_first & is_seeded).sum(),
                "per cent": 100 * (is_first & is_seeded).sum() / max(is_first.sum(), 1),
                "further chunks": (~is_first).sum(),
                "further seeded": (~is_first & is_seeded).sum(),
                "seed stars": own["n_seed_stars"].sum(),
            }
        )
    return Table(rows)


def chunk_panels(chunks: Table) -> list[Panel]:
    edges = np.linspace(0, chunks["n_stars"].max() + 1, _SIZE_BINS + 1)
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
    x_limits, y_limits = (padded(shown[name], _MARGIN, _TRIM) for name in ("pmra", "pmdec"))
    motions = Panel(*PM_LABELS, [Layer("specks", "pmra", "pmdec", "black", "seeds", shown)], "", x_limits, y_limits)
    text = "Further chunks are those of the other sets."
    return [Section("Chunks and seeds", text, [*chunk_panels(chunks), motions], seeding_table(chunks))]
