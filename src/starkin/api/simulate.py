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
from starkin.mocks.sky import RADII_DEG, MockSky, radius_holding, stars_within
from starkin.mocks.spectra import MockSpectra, SpectralModel
from starkin.mocks.survey import Design, Giants, Population, draw_population, measure, spreads_of
from starkin.runs.folder import publishing, publishing_file
from starkin.runs.record import one_blas_thread, paths_read
from starkin.runs.threads import map_threads, stream_threads

_CENTRE = (100.0, -35.0)  # RA and Dec, 17 degrees from the plane
_STARS = 40_000
_STARS_FOR_A_CLUSTER = 200_000  # by default,
_FEWEST_CLUSTERS = 6  # though with at least these
_MOST_STARS = 3_000_000_000
_MOST_CLUSTERS = 100_000
_MOST_STREAMS = 1000
_MOST_IN_MEMORY = {"sky": 50_000_000, "survey": 20_000_000, "spectra": 100_000}


def mock_sky(
    *, stars: int | None = None, centre: Sequence[float] = _CENTRE, radius: float | None = None,
    clusters: int | None = None, streams: int = 0, seed: int = 0,
) -> MockSky:  # fmt: skip
    require(len(centre) == 2 and np.isfinite(centre[0]) and abs(centre[1]) <= 90, "--centre must be RA,DEC in degrees.")
    require(radius is None or RADII_DEG[0] <= radius <= RADII_DEG[1], "--radius must be between 0.02 and 180 degrees.")
    require(stars is None or 1 <= stars <= _MOST_STARS, "--stars must be between 1 and 3 billion.")
    are_in_range = 0 <= (clusters or 0) <= _MOST_CLUSTERS and 0 <= streams <= _MOST_STREAMS
    require(are_in_range and seed >= 0, "A count or --seed is out of range.")
    towards = sphere.direction(*centre)
    stars = stars or (_STARS if radius is None else max(round(stars_within(towards, radius)), 1))
    clusters = max(_FEWEST_CLUSTERS, stars // _STARS_FOR_A_CLUSTER) if clusters is None else clusters
    return MockSky(towards, radius or radius_holding(towards, stars), stars, clusters, streams, seed)


def giants_from(source: Source | None, rng: np.random.Generator) -> Giants:
    return Giants.built_in() if source is None else Giants.of(read_abundances(Columns.read(source), Ledger()), rng)


def _population(
    giants: Source | None = None, seed: int = 0, **options: Any
) -> tuple[Design, Population, np.random.Generator]:
    require(seed >= 0, "--seed must be 0 or more.")
    design = Design(**options)
    rng = np.random.default_rng(seed)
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


_OF_CLUSTERS = ("stars", "volume", "slope", "sampling", "centres", "giants", "seed")
_OPTIONS = {
    "sky": ("stars", "centre", "radius", "clusters", "streams", "seed"),
    "survey": (*_OF_CLUSTERS, "spreads", "intrinsic", "error_scatter", "migration", "scale_length", "selection"),
    "spectra": (*_OF_CLUSTERS, "noise", "masked", "same_photosphere", "model"),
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
    """A mock, with its truth in the column true_group. Writes nothing.

    Parameters
    ----------
    kind : {"sky", "survey", "spectra"}
        A cone of Gaia-like astrometry with planted objects; the abundances and actions of dispersed birth clusters
        (Price-Jones & Bovy 2019); or the same clusters as spectra on APOGEE's 7,214 pixels.
    workers : int, optional
        Cores to use; all by default.
    seed : int, default 0
        For the random numbers.
    stars : int, optional
        How many. By default 50,000; in a sky, as many as the Galaxy has within `radius`, or 40,000 without one.
    centre : (float, float), default (100, -35)
        Sky only. RA and Dec in degrees.
    radius : float, optional
        Sky only. In degrees, from 0.02 to 180, which is the whole sky. By default, that which holds `stars`.
    clusters : int, optional
        Sky only. Planted clusters and dwarf galaxies. By default one for each 200,000 stars, and 6 at least.
    streams : int, default 0
        Sky only. Planted streams.
    volume : float, default 300
        Survey and spectra. In kpc³, of an annulus 1 kpc high about the Sun's orbit.
    slope : float, default 2.1
        Survey and spectra. The α of the clusters' mass function, dN/dM ∝ M^-α.
    sampling : {"floor", "poisson", "alone"}, default "floor"
        Survey and spectra. A cluster's expected number of stars is rounded down, as in the paper; or drawn from
        Poisson's law, as in a real survey; or no two stars are siblings.
    centres : {"distinct", "shared"}, default "distinct"
        Survey and spectra. Clusters' compositions come from a smooth model; or from a pool, with replacement, as in
        the paper.
    giants : path or table, optional
        Survey and spectra. Abundances to take compositions from. By default a model of APOGEE DR12's giants.
    spreads : {"conservative", "optimistic", "theoretical"}, default "optimistic"
        Survey only. The errors of the abundances, from the paper's table 1.
    intrinsic : float, default 0
        Survey only. The true scatter within a cluster, in dex.
    error_scatter : float, default 0
        Survey only. The scatter from star to star in the natural logarithm of the errors.
    migration : float, default 0
        Survey only. The scatter of a star's Galactic radius about its cluster's at birth, in kpc.
    scale_length : float, default inf
        Survey only. Of the disc's density, in kpc.
    selection : float, default inf
        Survey only. In kpc, the width of a Gaussian about the Sun's radius that gives the chance to be observed.
    noise : float, default 0.01
        Spectra only. In each pixel, as a share of the continuum.
    masked : float, default 0
        Spectra only. The share of pixels that have no value.
    same_photosphere : bool, default False
        Spectra only. All stars have one Teff and log g.
    model : path, optional
        Spectra only. An .npz file with a polynomial's `terms` and `coefficients` (terms, pixels), to use in place of
        the built-in one.

    Returns
    -------
    astropy.table.Table
        A row for each star.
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
