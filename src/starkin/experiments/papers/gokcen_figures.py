"""The figures of Gökçen, Garcia-Sciveres & Ju 2024."""

from dataclasses import replace

import numpy as np

from starkin.astrometry.seeds.kmeans import BINS
from starkin.core.arrays import Array
from starkin.experiments.papers.gokcen import TESTED_BINS, Seeding, ShownChunk
from starkin.report.chart import PM_LABELS, sky_map
from starkin.report.figure import Layer, Panel, Rows, histogram, padded
from starkin.report.page import Section
from starkin.report.seeding import chunk_panels, seeding_table

_TRIM = 0.01  # of the stars at each end may lie off a scale,
_MARGIN = 0.1  # which has this share of their range on each side
_HEADROOM = 1.3  # the scale of the share with a gap reaches so many times the largest,
_LEAST_SHARE = 0.1  # and at least this


def _motions(stars: Rows, label: str, *more: Layer) -> Panel:
    """The scale holds most of the stars, and of the last of the layers over them."""
    limits = []
    for name, axis in ("pmra", "x"), ("pmdec", "y"):
        last = padded(more[-1].values(axis), 0, _TRIM) if more else np.empty(0)
        limits.append(padded(np.r_[padded(stars[name], 0, _TRIM), last], _MARGIN))
    own = Layer("specks", "pmra", "pmdec", "grey" if more else "blue", label, stars)
    return Panel(*PM_LABELS, [own, *more], "", limits[0], limits[1])


def _sky_and_motions(stars: Rows, label: str) -> list[Panel]:
    return [sky_map(stars, label), _motions(stars, label)]


def _chunk(chunk: ShownChunk, is_seeded: bool) -> Section:
    cells = chunk.cells
    seed = chunk.seed_stars
    centres = Layer("points", cells.centres[:, 0], cells.centres[:, 1], "black", "centres")
    in_motion = [Layer("points", seed["pmra"], seed["pmdec"], "red", "seed stars")] if is_seeded else []
    on_sky = [("points", seed, "red", "seed stars")] if is_seeded else []
    counts = histogram(cells.counts, np.histogram_bin_edges(cells.counts, BINS), "blue")
    panels = [
        _motions(chunk.stars, "stars", *in_motion, centres),
        Panel("stars in a cell", "cells", [counts]),
        sky_map(chunk.stars, "stars", on_sky),
    ]
    return Section(f"A chunk {'with' if is_seeded else 'without'} a seed", "Their figures 3 to 6.", panels)


def _bins(verdicts: Array) -> Section:
    shares = verdicts.mean(axis=0)
    limits = 0, max(_HEADROOM * shares.max(), _LEAST_SHARE)
    panel = Panel("bins", "share of chunks with a gap", [Layer("line", TESTED_BINS, shares, "blue")], y_limits=limits)
    return Section(f"{TESTED_BINS[0]} to {TESTED_BINS[-1]} bins", "", [panel])


def _example(name: str, seed_stars: Rows) -> Section:
    if not len(seed_stars):
        return Section(name, "There are no seed stars at its place in these data.")
    text = "Seed stars around its place: their figures 9 and 10."
    return Section(name, text, _sky_and_motions(seed_stars, "seed stars"))


def gokcen_sections(seeding: Seeding, title: str) -> list[Section]:
    """The `title` of every panel says which sky it shows."""
    seeds = [*chunk_panels(seeding.chunks), _motions(seeding.seed_stars, "seed stars")]
    sections = [
        Section("The stars", "Their figure 1.", _sky_and_motions(seeding.stars, "stars")),
        Section("Chunks and seeds", "Their figures 2, 7 and 8, and table 1.", seeds, seeding_table(seeding.chunks)),
        *(_chunk(seeding.shown[is_seeded], is_seeded) for is_seeded in sorted(seeding.shown)),
        _bins(seeding.verdicts),
        *(_example(name, stars) for name, stars in seeding.near_examples.items()),
    ]
    return [
        replace(one, title=f"Gökçen et al.: {one.title}", panels=[replace(panel, title=title) for panel in one.panels])
        for one in sections
    ]
