"""Mocks of the sky and of a survey, with their truth in the column true_group."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from astropy.table import Table, hstack, vstack

from starkin.core import sphere
from starkin.core.errors import require
from starkin.io.abundances import read_abundances
from starkin.io.columns import Columns
from starkin.io.glossary import annotated
from starkin.io.ledger import Ledger
from starkin.io.read import Source
from starkin.io.spectra import BLOCK
from starkin.io.write import format_of, write_blocks, write_table
from starkin.mocks.orbits import orbit_columns
from starkin.mocks.sky import MockSky, radius_holding, stars_within
from starkin.mocks.spectra import MockSpectra, SpectralModel
from starkin.mocks.survey import Design, Giants, Population, draw_population, measure, spreads_of
from starkin.runs.folder import publishing, publishing_file
from starkin.runs.record import one_blas_thread, paths_read
from starkin.runs.threads import map_threads, stream_threads

_CENTRE, _STARS = (100.0, -35.0), 40_000  # 17 degrees from the plane
_MOST_IN_MEMORY = {"sky": 50_000_000, "survey": 20_000_000, "spectra": 100_000}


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


def _population(
    giants: Source | None = None, seed: int = 0, **options: Any
) -> tuple[Design, Population, np.random.Generator]:
    require(seed >= 0, "--seed must be 0 or more.")
    design, rng = Design(**options), np.random.default_rng(seed)
    return design, draw_population(design, giants_from(giants, rng), rng), rng


def mock_spectra(
    *, noise: float = 0.01, masked: float = 0, same_photosphere: bool = False, model: Any = None, **options: Any
) -> tuple[MockSpectra, Population]:
    _, population, rng = _population(**options)
    if same_photosphere:
        population.photospheres[:] = population.photospheres.mean(axis=0)
    if not isinstance(model, SpectralModel):
        model = SpectralModel.built_in() if model is None else SpectralModel.load(Path(model))
    return MockSpectra.of(population, model, noise, masked, int(rng.integers(2**31))), population


_CLUSTERS = ("stars", "volume", "slope", "sampling", "centres", "giants", "seed")
_OPTIONS = {
    "sky": ("stars", "centre", "radius", "clusters", "streams", "seed"),
    "survey": (*_CLUSTERS, "spreads", "intrinsic", "error_scatter", "migration", "scale_length", "selection"),
    "spectra": (*_CLUSTERS, "noise", "masked", "same_photosphere", "model"),
}


def _pieces(kind: str, workers: int | None = None, **options: Any) -> tuple[int, Iterator[Table]]:
    """The number of stars, and the mock in pieces that are made as they are asked for."""
    require(kind in _OPTIONS, f"There is no mock {kind!r}. Choose one of {', '.join(_OPTIONS)}.")
    for name in options:
        require(name in _OPTIONS[kind], f"The mock {kind!r} has no option {name}. It has: {', '.join(_OPTIONS[kind])}.")
    if kind == "survey":
        design, population, rng = _population(**options)
        table = measure(population, spreads_of(population.elements, design.spreads), design.error_scatter, rng)
        return design.stars, iter([hstack([table, orbit_columns(population, rng)])])
    if kind == "sky":
        sky = mock_sky(**options)
        return sky.stars, stream_threads(sky.piece, range(sky.pieces), workers, "Simulating")
    spectra = mock_spectra(**options)[0]
    blocks = [slice(first, first + BLOCK) for first in range(0, len(spectra.truth), BLOCK)]
    return len(spectra.truth), stream_threads(spectra.block, blocks, workers, "Simulating")


def simulate(kind: str, *, workers: int | None = None, **options: Any) -> Table:
    """A mock "sky", "survey" or "spectra". Writes nothing. docs/mocks.md explains the options.

    sky: stars, centre (ra, dec), radius, clusters, streams, seed. Given only one of stars and radius, the other follows
    from the Galaxy's density there.
    survey and spectra: stars, volume, slope, sampling, centres, giants (a table to take centres from), seed.
    survey: spreads, intrinsic, error_scatter, migration, scale_length, selection.
    spectra: noise, masked, same_photosphere, model (an .npz file).
    """
    with one_blas_thread():
        stars, pieces = _pieces(kind, workers, **options)
        require(
            stars <= _MOST_IN_MEMORY[kind],
            f"{stars:,} stars are too many to hold in one table. The command can write them.",
        )
        return annotated(vstack(list(pieces)))


def _write_folder(folder: Path, overwrite: bool, workers: int | None, sky: MockSky) -> int:
    """A name without a suffix is a folder of Parquet files, which a search partitions."""

    def write(index: int) -> None:
        write_table(annotated(sky.piece(index)), scratch / f"piece_{index:05}.parquet", "parquet")

    with one_blas_thread(), publishing(folder, {"command": "simulate"}, overwrite) as scratch:
        map_threads(write, range(sky.pieces), workers, "Simulating")
    return sky.stars


def write_mock(kind: str, output: Path, format: str | None, overwrite: bool, **options: Any) -> int:
    """Simulate and write, in the format that the name implies unless one is given. Returns the number of stars."""
    if kind == "sky" and not output.suffix and not format:
        return _write_folder(output, overwrite, options.pop("workers", None), mock_sky(**options))
    format = format_of(output, format)
    in_blocks = format in ("parquet", "fits")
    require(in_blocks or kind != "spectra", "Spectra can be written as parquet or fits only.")
    with one_blas_thread(), publishing_file(output, overwrite, paths_read(options)) as path:
        if in_blocks:
            stars, pieces = _pieces(kind, **options)
            write_blocks(map(annotated, pieces), stars, path, format)
            return stars
        write_table(table := simulate(kind, **options), path, format)
        return len(table)
