"""The experiments of Gökçen, Garcia-Sciveres & Ju 2024, on the user's Gaia data or on a simulated sky."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from astropy.table import Table, vstack

from starkin.api.search import search
from starkin.api.simulate import simulate
from starkin.astrometry.seeds.kmeans import Cells, on_map
from starkin.astrometry.sky.chunks import plan_chunks
from starkin.astrometry.sky.index import Sky, directions
from starkin.core import sphere
from starkin.core.arrays import Array
from starkin.io.read import Source
from starkin.io.stars import Stars
from starkin.mocks import planted
from starkin.mocks.galaxy import velocity_for
from starkin.mocks.sky import as_table, light_up
from starkin.report.figure import Rows, thinned


class Example(NamedTuple):
    """An object that the paper shows, and its stand-in in the simulated sky."""

    ra: float  # degrees
    dec: float
    pmra: float  # mas/yr
    pmdec: float
    kpc: float
    radius_pc: float  # half-light
    km_s: float  # dispersion
    share: float  # of the simulated sky's stars
    drawn_deg: float  # the radius within which seed stars are drawn


# From the Local Volume Database (Pace 2024) and Vasiliev & Baumgardt 2021.
EXAMPLES = {
    "Sagittarius": Example(284.095, -30.550, -2.679, -1.394, 26.3, 1500.0, 11.0, share=0.02, drawn_deg=6.0),
    "NGC 6397": Example(265.175, -53.674, 3.260, -17.664, 2.5, 2.2, 5.0, share=0.004, drawn_deg=0.6),
}
TESTED_BINS = range(15, 26)  # the paper finds that the gap test changes little over these
_CENTRE = (282.0, -44.0)  # RA and Dec of a cone that holds both examples,
_RADIUS_DEG = 20
_STARS_FOR_A_CLUSTER = 100_000  # among which other clusters are planted
_DRAWN = 8000  # stars in a panel
_TESTED_CHUNKS = 200
_SHOWN_SHARE = 0.3  # of the largest chunk's stars, that a chunk needs to be shown


@dataclass(frozen=True)
class ShownChunk:
    """A chunk as in their figures 3 to 6."""

    stars: Rows
    cells: Cells
    seed_stars: Stars  # those of the fullest cells


@dataclass(frozen=True)
class Seeding:
    stars: Rows  # a sample of the sky
    seed_stars: Rows
    near_examples: dict[str, Rows]  # the seed stars about each of the EXAMPLES
    chunks: Table
    verdicts: Array  # (tested chunks, TESTED_BINS): whether there is a gap
    shown: dict[bool, ShownChunk]  # the plainest chunk without a gap, and with one


def simulated_sky(stars: int, seed: int) -> Table:
    """A thinned cone over disc and halo that holds stand-ins for the paper's two examples."""
    rng = np.random.default_rng(seed)
    clusters = stars // _STARS_FOR_A_CLUSTER
    tables = [simulate("sky", stars=stars, centre=_CENTRE, radius=_RADIUS_DEG, clusters=clusters, seed=seed)]
    for one in EXAMPLES.values():
        towards = sphere.direction(one.ra, one.dec)
        velocity = velocity_for(towards, one.kpc, one.pmra, one.pmdec, radial_velocity=0)
        count = int(one.share * stars)
        members = planted.cluster(towards, one.kpc, velocity, count, rng, radius_pc=one.radius_pc, km_s=one.km_s)
        members = _within(members, *_CENTRE, _RADIUS_DEG)
        tables.append(as_table(light_up(members, True, rng), np.full(len(members), -1), sum(map(len, tables))))
    return vstack(tables, metadata_conflicts="silent")


def _within(stars: Stars, ra: float, dec: float, radius_deg: float) -> Stars:
    return stars[sphere.separation(directions(stars), sphere.direction(ra, dec)) < radius_deg]


def _drawn(stars: Stars, total: int = 0) -> Rows:
    """For a panel. The `stars` may themselves be a sample, of a `total`."""
    columns = {name: stars[name].round(3) for name in ("ra", "dec", "pmra", "pmdec")}
    return Rows(columns, total).thinned(_DRAWN)


def _gap_tests(sky: Sky, rng: np.random.Generator) -> tuple[Array, dict[bool, ShownChunk]]:
    """A Seeding's `verdicts` and `shown`."""
    chunks = plan_chunks(sky)
    fewest_stars = _SHOWN_SHARE * max(map(len, chunks))
    verdicts = []
    shown = {}
    plainest = {False: -np.inf, True: -np.inf}
    for index in thinned(len(chunks), _TESTED_CHUNKS):
        stars = chunks[index].stars(sky)
        cells = Cells.of([on_map(stars, chunks[index].centre)], [rng])[0][0]
        verdicts.append([cells.has_gap(bins) for bins in TESTED_BINS])
        has_gap = cells.has_gap()
        contrast = cells.counts.max() / np.median(cells.counts)
        plainness = contrast if has_gap else -contrast
        if len(stars) > fewest_stars and plainness > plainest[has_gap]:
            plainest[has_gap] = plainness
            shown[has_gap] = ShownChunk(_drawn(stars), cells, stars[np.isin(cells.labels, cells.fullest())])
    return np.array(verdicts), shown


def run_seeding(inputs: Source, seed: int, workers: int | None) -> Seeding:
    found = search(inputs, method="kmeans", physics=False, seed=seed, workers=workers)
    sky = found._sky
    seed_stars = found._seed_stars
    assert seed_stars is not None  # only a run that was loaded has none
    verdicts, shown = _gap_tests(sky, np.random.default_rng(seed))
    return Seeding(
        stars=_drawn(sky.sample(None, 180, _DRAWN)[0], len(sky)),
        seed_stars=_drawn(seed_stars),
        near_examples={
            name: _drawn(_within(seed_stars, one.ra, one.dec, one.drawn_deg)) for name, one in EXAMPLES.items()
        },
        chunks=found.chunks,
        verdicts=verdicts,
        shown=shown,
    )
