"""The figures of Gökçen, Garcia-Sciveres & Ju 2024."""

from dataclasses import replace
from typing import Any

import numpy as np

from starkin.report.chart import PM_LABELS, sky_map
from starkin.report.figure import Layer, Panel, histogram, padded
from starkin.report.page import Section
from starkin.report.seeding import chunk_panels, seeding_table


def _motions(stars: Any, *more: Layer) -> Panel:
    limits = [
        padded(
            np.r_[padded(stars[name], 0, 0.01), *(getattr(layer, axis) for layer in more[-1:])], 0.1, 0.01 * bool(more)
        )
        for name, axis in (("pmra", "x"), ("pmdec", "y"))
    ]
    return Panel(
        *PM_LABELS,
        [Layer("specks", stars["pmra"], stars["pmdec"], "grey" if more else "blue", "a sample of the stars"), *more],
        "",
        *limits,
    )


def _chunk(example: Any, seeded: bool) -> list[Panel]:
    _, stars, centres, counts, seed = example
    marks = [Layer("points", seed["pmra"], seed["pmdec"], "red", "seed stars")] * seeded
    cells = histogram(counts, np.histogram_bin_edges(counts, 20), "blue")
    return [
        _motions(stars, *marks, Layer("points", centres[:, 0], centres[:, 1], "black", "centres")),
        Panel("stars in a cell", "cells", [cells]),
        sky_map(stars, [("points", seed, "red", "seed stars")] * seeded),
    ]


def gokcen_sections(results: dict[str, Any]) -> list[Section]:
    run = results["seeding"]
    stars, seeds, chunks = run["stars"], run["seed_stars"], run["chunks"]
    bins = Layer("line", np.arange(15, 26), run["verdicts"].mean(axis=0), "blue")
    sections = [
        Section("The stars", "Their figure 1.", [sky_map(stars, []), _motions(stars)]),
        Section(
            "Chunks and seeds",
            "Their figures 2, 7 and 8, and table 1.",
            [*chunk_panels(chunks), _motions(seeds)],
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
        panels = [sky_map(near, [("points", near, "blue", "")]), _motions(near)] if len(near) else []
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
