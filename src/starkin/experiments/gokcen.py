"""The experiments of Gökçen, Garcia-Sciveres & Ju 2024, on the user's Gaia data or on a simulated sky."""

from typing import Any

import numpy as np
from astropy.table import Table, vstack

from starkin.api.search import search
from starkin.api.simulate import simulate
from starkin.astrometry.seeds.kmeans import Cells, on_map
from starkin.astrometry.sky.chunks import plan_chunks
from starkin.astrometry.sky.index import directions
from starkin.core import sphere
from starkin.io.read import Source
from starkin.mocks import planted
from starkin.mocks.galaxy import velocity_for
from starkin.mocks.sky import as_table, light_up
from starkin.report.figure import thinned
from starkin.report.gokcen import sample_of

# RA, Dec, the two motions, kpc; then half-light radius in pc, dispersion in km/s, and the radius drawn in degrees.
# From the Local Volume Database (Pace 2024) and Vasiliev & Baumgardt 2021.
EXAMPLES = {
    "Sagittarius": (284.095, -30.550, -2.679, -1.394, 26.3, 1500.0, 11.0, 6.0),
    "NGC 6397": (265.175, -53.674, 3.260, -17.664, 2.5, 2.2, 5.0, 0.6),
}
_SHARES = (0.02, 0.004)  # of the simulated sky's stars
_DRAWN = 8000  # stars in a panel
_TESTED = 200  # chunks, for the check on the number of bins


def simulated_sky(stars: int, seed: int) -> Table:
    """A thinned cone over disc and halo that holds stand-ins for the paper's two examples."""
    rng, centre = np.random.default_rng(seed), (282.0, -44.0)
    tables = [simulate("sky", stars=stars, centre=centre, radius=20, clusters=stars // 100_000, seed=seed)]
    for (ra, dec, pmra, pmdec, kpc, pc, km_s, _), share in zip(EXAMPLES.values(), _SHARES):
        towards = sphere.direction(ra, dec)
        members = planted.cluster(
            towards, kpc, velocity_for(towards, kpc, pmra, pmdec, 0), int(share * stars), rng, radius_pc=pc, km_s=km_s
        )
        members = members[sphere.separation(directions(members), sphere.direction(*centre)) < 20]
        tables.append(as_table(light_up(members, True, rng), np.full(len(members), -1), sum(map(len, tables))))
    return vstack(tables, metadata_conflicts="silent")


def run_seeding(inputs: Source, seed: int, workers: int | None) -> dict[str, Any]:
    found = search(inputs, method="kmeans", seed=seed, workers=workers)
    sky, rng = found._sky, np.random.default_rng(seed)
    chunks, verdicts, examples = plan_chunks(sky), [], dict[bool, Any]()
    for chunk in (chunks[at] for at in thinned(len(chunks), _TESTED)):
        stars = chunk.stars(sky)
        cells = Cells.of([on_map(stars, chunk.centre)], [rng])[0][0]
        verdicts.append([cells.has_gap(bins) for bins in range(15, 26)])
        contrast = cells.counts.max() / np.median(cells.counts) * (1 if cells.has_gap() else -1)
        if len(stars) > 0.3 * max(map(len, chunks)) and contrast > examples.get(cells.has_gap(), (-np.inf,))[0]:
            examples[cells.has_gap()] = (
                contrast,
                sample_of(stars, _DRAWN),
                cells.centres,
                cells.counts,
                stars[np.isin(cells.labels, cells.fullest())],
            )
    seed_stars: Any = found._seed_stars
    near = {
        name: seed_stars[sphere.separation(directions(seed_stars), sphere.direction(*one[:2])) < one[-1]]
        for name, one in EXAMPLES.items()
    }
    return {
        "chunks": found.chunks, "objects": found.objects, "verdicts": np.array(verdicts), "examples": examples,
        "stars": sample_of(sky.sample(None, 180, _DRAWN)[0], _DRAWN, len(sky)),
        "seed_stars": sample_of(seed_stars, _DRAWN),
        "near": {name: sample_of(stars, _DRAWN) for name, stars in near.items()},
    }  # fmt: skip
