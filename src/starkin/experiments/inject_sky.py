"""Plant one cluster or stream in real astrometry, and search for it."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from starkin.astrometry.candidate import Candidate
from starkin.astrometry.inference.significance import log_expected_false
from starkin.astrometry.pipeline import InMemory, search_sky
from starkin.astrometry.plan import Plan
from starkin.astrometry.sky.chunks import CHUNK_STARS
from starkin.astrometry.sky.index import Sky, directions, identities, sort_stars
from starkin.core.arrays import Array
from starkin.core.discovery import BEYOND_DOUBT
from starkin.io.ledger import Ledger
from starkin.io.stars import CORRELATIONS, ERRORS, Stars
from starkin.mocks import planted
from starkin.mocks.galaxy import add_noise, velocity_for

PLANTED = -1  # the `file` of planted stars
_STREAM_DEG = 20.0
_SMALL, _NOBODY = 2 * CHUNK_STARS, np.empty(0, np.int64)


@dataclass(frozen=True)
class Plant:
    members: int
    kpc: float
    radius_pc: float
    shape: str = "plummer"
    photometry: bool = True  # without it, members are as faint as field stars and have no colours


def _velocity_like_a_star(field: Stars, centre: np.ndarray, kpc: float, rng: np.random.Generator) -> np.ndarray:
    """The motion of one of the stars whose parallax puts them most surely at this distance."""
    doubt = np.nan_to_num((field["parallax"] - 1 / kpc) ** 2, nan=1e6) + field["parallax_error"] ** 2
    star = field[rng.choice(np.argsort(doubt, kind="stable")[: max(len(field) // 200, 20)])]
    return velocity_for(centre, kpc, star["pmra"], star["pmdec"], rng.normal(0, 30))


def _donors_on_a_sequence(stars: Stars, field: Stars, old: bool, rng: np.random.Generator) -> Stars:
    """For each member, a real star about as bright as it would be, with the member's colour in place of its own."""
    field = field.compress(np.isfinite(field["mag"]))
    order = np.argsort(field["mag"], kind="stable")
    mag, color = planted.sequence(stars, old, rng, float(field["mag"][order[int(0.99 * len(order))]]))
    places = np.searchsorted(field["mag"][order], mag) + rng.integers(-10, 11, len(stars))
    donors = field[order[np.clip(places, 0, len(order) - 1)]]
    # The sequence runs through the field's own colours, whatever their bands and reddening.
    offsets = (donors["color"] - color)[np.isfinite(donors["color"])]
    donors["color"] = color + (np.median(offsets) if len(offsets) else 0) + 0 * donors["color"]
    return donors


def known_members(sky: Sky, workers: int | None) -> Array:
    """The stars of a small field's own objects. A rich one is most of the precise stars at its distance."""
    if len(sky) >= _SMALL:
        return _NOBODY
    plan = Plan(streams=False)
    found = search_sky(InMemory.of(sky, plan, workers), plan).candidates
    return np.concatenate(
        [_NOBODY, *(identities(one.stars) for one in found if log_expected_false(one, len(sky)) < np.log(BEYOND_DOUBT))]
    )


def plant(sky: Sky, what: Plant, rng: np.random.Generator, members: Array = _NOBODY) -> Stars:
    """The stars around a random place, with the object added. All of its members lie within the data's footprint.

    They take the errors and gaps of real stars. The object moves like a star that is not among the known `members`.
    """
    pixel = rng.integers(len(sky.pixels))
    at = rng.integers(*sky.starts[pixel : pixel + 2])
    centre, reach = directions(sky.stars[at : at + 1])[0], 6 * np.degrees(what.radius_pc / 1000 / what.kpc)
    reach = _STREAM_DEG / 2 if what.shape == "stream" else reach
    field = sky.stars[:] if len(sky) < _SMALL else sky.surroundings(centre, reach, CHUNK_STARS)
    others = field[~np.isin(identities(field), members)] if len(members) else field
    velocity = _velocity_like_a_star(others if len(others) else field, centre, what.kpc, rng)
    if what.shape == "stream":
        velocity = planted.stream_velocity(centre, what.kpc, rng)
        km_s = what.radius_pc / 30  # which gives about that width
        stars = planted.stream(centre, what.kpc, velocity, 20 * what.members, rng, length_deg=_STREAM_DEG, km_s=km_s)
        stars = rng.permutation(stars)
    else:
        stars = planted.cluster(
            centre, what.kpc, velocity, 6 * what.members, rng, radius_pc=what.radius_pc, shape=what.shape
        )
    tree = KDTree(directions(field), balanced_tree=False, compact_nodes=False)
    spacing = np.median(tree.query(tree.data[:: len(field) // 100 + 1], 2)[0][:, 1])
    stars = stars[tree.query(directions(stars))[0] < 3 * spacing][: what.members]
    if what.photometry and np.isfinite(field["mag"]).mean() > 0.5:
        donors = _donors_on_a_sequence(stars, field, what.shape == "stream", rng)
    else:
        donors = rng.choice(field, len(stars))
        donors["color"] = np.nan
    for name in (*ERRORS, *CORRELATIONS, "mag", "color", "errors_guessed"):
        stars[name] = donors[name]
    stars["parallax"] += 0 * donors["parallax"]
    stars["file"], stars["row"] = PLANTED, np.arange(len(stars))
    return np.concatenate([field, add_noise(stars, rng)])


def is_planted(found: Candidate) -> bool:
    """Are three of its members, and a third of them, planted stars?"""
    likely = found.probability >= 0.5
    return bool((found.stars["file"][likely] == PLANTED).sum() >= max(3, likely.sum() / 3))


def recover(stars: Stars, searched: int, plan: Plan) -> tuple[float, Candidate | None]:
    """The strongest find that is mostly the planted object, and its expected_false in a search of so many stars."""
    for found in search_sky(InMemory.of(Sky.of(*sort_stars(stars, Ledger())), plan, 1), plan).candidates:
        if is_planted(found):
            return float(np.exp(log_expected_false(found, searched))), found
    return np.inf, None
