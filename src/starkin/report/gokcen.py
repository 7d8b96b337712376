"""The figures of Gökçen, Garcia-Sciveres & Ju 2024."""

from dataclasses import replace
from typing import Any

import numpy as np

from starkin.io.stars import Stars
from starkin.report.chart import PM_LABELS, sky_map
from starkin.report.figure import Layer, Panel, Rows, histogram, padded
from starkin.report.page import Section
from starkin.report.seeding import chunk_panels, seeding_table

_TRIM = 0.01  # of the stars at each end may lie off a scale


def sample_of(stars: Stars, most: int, total: float = 0) -> Rows:
    """For these figures. The `stars` may themselves be a sample, of a `total`."""
    columns = {name: stars[name].round(3) for name in ("ra", "dec", "pmra", "pmdec")}
    return Rows(columns, round(total)).thinned(most)


def _motions(stars: Rows, label: str, *more: Layer) -> Panel:
    """The scale holds most of the stars, and of the last of the layers over them."""
    limits = []
    for name, axis in ("pmra", "x"), ("pmdec", "y"):
        last = padded(more[-1].values(axis), 0, _TRIM) if more else np.empty(0)
        limits.append(padded(np.r_[padded(stars[name], 0, _TRIM), last], 0.1))
    own = Layer("specks", "pmra", "pmdec", "grey" if more else "blue", label, stars)
    return Panel(*PM_LABELS, [own, *more], "", limits[0], limits[1])


def _chunk(example: Any, seeded: bool) -> list[Panel]:
    _, stars, centres, counts, seed = example
    marks = [Layer("points", seed["pmra"], seed["pmdec"], "red", "seed stars")] * seeded
    cells = histogram(counts, np.histogram_bin_edges(counts, 20), "blue")
    return [
        _motions(stars, "stars", *marks, Layer("points", centres[:, 0], centres[:, 1], "black", "centres")),
        Panel("stars in a cell", "cells", [cells]),
        sky_map(stars, "stars", [("points", seed, "red", "seed stars")] * seeded),
    ]


def gokcen_sections(results: dict[str, Any]) -> list[Section]:
    run = results["seeding"]
    stars, seeds, chunks = run["stars"], run["seed_stars"], run["chunks"]
    bins = Layer("line", np.arange(15, 26), run["verdicts"].mean(axis=0), "blue")
    sections = [
        Section("The stars", "Their figure 1.", [sky_map(stars, "stars"), _motions(stars, "stars")]),
        Section(
            "Chunks and seeds",
            "Their figures 2, 7 and 8, and table 1.",
            [*chunk_panels(chunks), _motions(seeds, "seed stars")],
            seeding_table(chunks),
        ),
        *(
            Section(
                f"A chunk {'with' if seeded else 'without'} a seed",
                "Their figures 3 to 6.",
                _chunk(run["examples"][seeded], seeded),
            )
            for seeded in sorted(run["examples"])
        ),
        Section(
            "15 to 25 bins",
            "",
            [Panel("bins", "share of chunks with a gap", [bins], y_limits=(0, max(1.3 * bins.y.max(), 0.1)))],
        ),
    ]
    for name, near in run["near"].items():
        panels = [sky_map(near, "seed stars"), _motions(near, "seed stars")] if len(near) else []
        sections.append(
            Section(
                name,
                "Seed stars around its place: their figures 9 and 10."
                if panels
                else "There are no seed stars at its place in these data.",
                panels,
            )
        )
    title = results["sky"].removeprefix("a ").capitalize().replace("gaia", "Gaia")
    return [
        replace(one, title=f"Gökçen et al.: {one.title}", panels=[replace(panel, title=title) for panel in one.panels])
        for one in sections
    ]
