"""Mocks of the sky and of a survey, with their truth in the column true_group."""

from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
from astropy.table import Table, vstack

from starkin.kernels import sphere
from starkin.mocks.sky import MockSky, radius_holding, stars_within
from starkin.mocks.survey import Design, Giants, draw_population, measure, spreads_of
from starkin.runs.folder import check_file, publishing_file
from starkin.runs.record import one_blas_thread
from starkin.runs.threads import map_threads
from starkin.tables.abundances import read_abundances
from starkin.tables.columns import Columns
from starkin.tables.errors import require
from starkin.tables.glossary import annotated
from starkin.tables.ledger import Ledger
from starkin.tables.read import Source
from starkin.tables.write import SUFFIXES, check_format, write_table

_CENTRE, _STARS = (100.0, -35.0), 40_000  # 17 degrees from the plane
MOST_IN_MEMORY = 50_000_000


def mock_sky(
    *, stars: int | None = None, centre: Sequence[float] = _CENTRE, radius: float | None = None,
    clusters: int | None = None, streams: int = 0, seed: int = 0,
) -> MockSky:  # fmt: skip
    require(len(centre) == 2 and np.isfinite(centre[0]) and abs(centre[1]) <= 90, "--centre must be RA,DEC in degrees.")
    require(radius is None or 0.02 <= radius <= 180, "--radius must be between 0.02 and 180 degrees.")
    require(stars is None or 1 <= stars <= 3e9, "--stars must be between 1 and 3 billion.")
    require(
        0 <= (clusters or 0) <= 100_000 and 0 <= streams <= 1000 and seed >= 0, "A count or --seed is out of range."
    )
    towards = sphere.direction(*centre)
    stars = stars or (_STARS if radius is None else max(round(stars_within(towards, radius)), 1))
    clusters = max(6, stars // 200_000) if clusters is None else clusters
    return MockSky(towards, radius or radius_holding(towards, stars), stars, clusters, streams, seed)


def giants_from(source: Source | None, rng: np.random.Generator) -> Giants:
    return Giants.built_in() if source is None else Giants.of(read_abundances(Columns.read(source), Ledger()), rng)


def _survey(*, giants: Source | None = None, seed: int = 0, **options: Any) -> Table:
    require(seed >= 0, "--seed must be 0 or more.")
    design, rng = Design(**options), np.random.default_rng(seed)
    population = draw_population(design, giants_from(giants, rng), rng)
    return measure(population, spreads_of(population.elements, design.spreads), design.error_scatter, rng)


OPTIONS = {
    "sky": ("stars", "centre", "radius", "clusters", "streams", "seed"),
    "survey": (*(field.name for field in fields(Design)), "giants", "seed"),
}


def simulate(kind: str, *, workers: int | None = None, **options: Any) -> Table:
    """A mock "sky" or "survey". Writes nothing. docs/mocks.md explains the options.

    sky: stars, centre (ra, dec), radius, clusters, streams, seed. Given only one of stars and radius, the other follows
    from the Galaxy's density there.
    survey: stars, volume, slope, sampling, spreads, centres, intrinsic, error_scatter, migration, scale_length,
    selection, giants (a table to take centres from), seed.
    """
    require(kind in OPTIONS, f"There is no mock {kind!r}. Choose one of {', '.join(OPTIONS)}.")
    for name in options:
        require(name in OPTIONS[kind], f"A {kind} has no option {name}. It has: {', '.join(OPTIONS[kind])}.")
    with one_blas_thread():
        if kind == "survey":
            return annotated(_survey(**options))
        sky = mock_sky(**options)
        require(
            sky.stars <= MOST_IN_MEMORY,
            f"{sky.stars:,} stars are too many for one table. Give the command a folder as -o.",
        )
        return annotated(vstack(map_threads(sky.piece, range(sky.pieces), workers, "Simulating")))


def write_mock(kind: str, output: Path, format: str | None, overwrite: bool, **options: Any) -> int:
    """Simulate and write, in the format that the name implies unless one is given. Returns the number of stars."""
    implied = {suffix: name for name, suffix in SUFFIXES.items()} | {".fit": "fits", ".xml": "votable", "": "parquet"}
    format = format or implied.get(output.suffix.lower())
    require(
        format,
        f"{output}: the name does not say the format. End it in {', '.join(SUFFIXES.values())}, or give --format.",
    )
    check_format(str(format))
    check_file(output, overwrite)
    table = simulate(kind, **options)
    with publishing_file(output, overwrite) as path:
        write_table(table, path, str(format))
    return len(table)
