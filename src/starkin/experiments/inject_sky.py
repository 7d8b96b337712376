"""Plant clusters or streams in real astrometry, one at a time, and search for each."""

import os
from dataclasses import dataclass
from itertools import product

import numpy as np
from astropy.table import Table
from scipy.spatial import KDTree

from starkin.api.astrometry import open_astrometry
from starkin.astrometry.candidate import Candidate
from starkin.astrometry.inference.significance import log_expected_false
from starkin.astrometry.pipeline import InMemory, search_sky
from starkin.astrometry.plan import Plan
from starkin.astrometry.sky.chunks import CHUNK_STARS
from starkin.astrometry.sky.index import Sky, directions, identities, sort_stars
from starkin.core.arrays import Array
from starkin.core.discovery import BEYOND_DOUBT
from starkin.core.distance import angle_deg
from starkin.core.errors import require
from starkin.io.ledger import Ledger
from starkin.io.read import Source
from starkin.io.stars import CORRELATIONS, ERRORS, Stars
from starkin.mocks import planted
from starkin.mocks.galaxy import add_noise, velocity_for
from starkin.runs.record import Record
from starkin.runs.threads import map_threads

PLANTED = -1  # the `file` of planted stars
# By default. Distances are in kpc, and radii or widths in pc.
_CLUSTERS = {"members": (8, 12, 18, 27, 40, 60), "distances": (0.7, 1.5, 3, 6), "radii": (1.5, 3, 6)}
_STREAMS = {"members": (30, 60, 120, 240), "distances": (8, 16), "radii": (30,)}
_TRIALS = 5

_SMALL_STARS = 2 * CHUNK_STARS  # a field with fewer is searched whole
_NOBODY = np.empty(0, np.int64)
_REACH_RADII = 6  # of a cluster, within which a larger sky's stars are taken
_STREAM_DEG = 20.0  # in length
_STREAM_PC_PER_KM_S = 30  # about the width that a progenitor's dispersion gives
_RADIAL_KM_S = 30.0  # the scatter of the objects' radial velocities
# An object moves like a star that is surely at its distance:
_STARS_FOR_A_MODEL = 200  # like the best of so many,
_FEWEST_MODELS = 20  # but with at least these to choose from
_NO_PARALLAX_MAS2 = 1e6  # the squared offset that puts a star without a parallax last
# More stars are made than are wanted, since some fall outside the footprint:
_CLUSTER_SURPLUS = 6
_STREAM_SURPLUS = 20
_FOOTPRINT_SPACINGS = 3  # it reaches so many median distances between neighbours from each star,
_SPACING_STARS = 100  # which is measured on about these
_BRIGHTER_THAN_LIMIT = 0.99  # the share of the field's stars
_DONOR_RANKS = 10  # in magnitude, to either side, among which a member's donor is chosen
_FEWEST_FOUND = 3  # planted stars among a find's members,
_MEMBERS_FOR_ONE = 3  # and the most members that it may have for each


@dataclass(frozen=True)
class Plant:
    members: int
    kpc: float
    radius_pc: float  # that holds half of a cluster; a stream's width
    shape: str = "plummer"
    photometry: bool = True  # without it, members are as faint as field stars and have no colours


def _velocity_like_a_star(field: Stars, centre: Array, kpc: float, rng: np.random.Generator) -> Array:
    """The motion of one of the stars whose parallax puts them most surely at this distance."""
    mean_square = (
        np.nan_to_num((field["parallax"] - 1 / kpc) ** 2, nan=_NO_PARALLAX_MAS2) + field["parallax_error"] ** 2
    )
    count = max(len(field) // _STARS_FOR_A_MODEL, _FEWEST_MODELS)
    star = field[rng.choice(np.argsort(mean_square, kind="stable")[:count])]
    return velocity_for(centre, kpc, star["pmra"], star["pmdec"], rng.normal(0, _RADIAL_KM_S))


def _donors_on_a_sequence(stars: Stars, field: Stars, old: bool, rng: np.random.Generator) -> Stars:
    """For each member, a real star about as bright as it would be, with the member's colour in place of its own."""
    field = field.compress(np.isfinite(field["mag"]))
    order = np.argsort(field["mag"], kind="stable")
    mags = field["mag"][order]
    faintest = float(mags[int(_BRIGHTER_THAN_LIMIT * len(mags))])
    mag, color = planted.sequence(stars, old, rng, faintest)
    places = np.searchsorted(mags, mag) + rng.integers(-_DONOR_RANKS, _DONOR_RANKS + 1, len(stars))
    donors = field[order[np.clip(places, 0, len(order) - 1)]]
    # The sequence runs through the field's own colours, whatever their bands and reddening.
    offsets = (donors["color"] - color)[np.isfinite(donors["color"])]
    color += np.median(offsets) if len(offsets) else 0
    donors["color"] = np.where(np.isnan(donors["color"]), np.nan, color)
    return donors


def known_members(sky: Sky, workers: int | None) -> Array:
    """The stars of a small field's own objects. A rich one is most of the precise stars at its distance."""
    if len(sky) >= _SMALL_STARS:
        return _NOBODY
    plan = Plan(streams=False)
    found = search_sky(InMemory.of(sky, plan, workers), plan).candidates
    sure = [one for one in found if log_expected_false(one, len(sky)) < np.log(BEYOND_DOUBT)]
    return np.concatenate([_NOBODY, *(identities(one.stars) for one in sure)])


def _true_stars(what: Plant, centre: Array, field: Stars, rng: np.random.Generator) -> Stars:
    """More than are wanted, in no order. A cluster moves like a star of the `field`."""
    velocity = _velocity_like_a_star(field, centre, what.kpc, rng)
    if what.shape != "stream":
        count = _CLUSTER_SURPLUS * what.members
        return planted.cluster(centre, what.kpc, velocity, count, rng, radius_pc=what.radius_pc, shape=what.shape)
    velocity = planted.stream_velocity(centre, what.kpc, rng)
    count = _STREAM_SURPLUS * what.members
    km_s = what.radius_pc / _STREAM_PC_PER_KM_S
    return rng.permutation(planted.stream(centre, what.kpc, velocity, count, rng, length_deg=_STREAM_DEG, km_s=km_s))


def _in_footprint(stars: Stars, field: Stars) -> Stars:
    tree = KDTree(directions(field), balanced_tree=False, compact_nodes=False)
    sample = tree.data[:: len(field) // _SPACING_STARS + 1]
    spacing = np.median(tree.query(sample, 2)[0][:, 1])
    return stars[tree.query(directions(stars))[0] < _FOOTPRINT_SPACINGS * spacing]


def plant(sky: Sky, what: Plant, rng: np.random.Generator, members: Array = _NOBODY) -> Stars:
    """The stars around a random place, with the object added. All of its members lie within the data's footprint.

    They take the errors and gaps of real stars. The object moves like a star that is not among the known `members`.
    """
    pixel = rng.integers(len(sky.pixels))
    at = rng.integers(*sky.starts[pixel : pixel + 2])
    centre = directions(sky.stars[at : at + 1])[0]
    radius_deg = float(angle_deg(what.radius_pc, 1 / what.kpc))
    reach_deg = _STREAM_DEG / 2 if what.shape == "stream" else _REACH_RADII * radius_deg
    field = sky.stars[:] if len(sky) < _SMALL_STARS else sky.surroundings(centre, reach_deg, CHUNK_STARS)
    others = field[~np.isin(identities(field), members)] if len(members) else field
    stars = _true_stars(what, centre, others if len(others) else field, rng)
    stars = _in_footprint(stars, field)[: what.members]
    if what.photometry and np.isfinite(field["mag"]).mean() > 0.5:
        donors = _donors_on_a_sequence(stars, field, what.shape == "stream", rng)
    else:
        donors = rng.choice(field, len(stars))
        donors["color"] = np.nan
    for name in (*ERRORS, *CORRELATIONS, "mag", "color", "errors_guessed"):
        stars[name] = donors[name]
    stars["parallax"][np.isnan(donors["parallax"])] = np.nan
    stars["file"] = PLANTED
    stars["row"] = np.arange(len(stars))
    return np.concatenate([field, add_noise(stars, rng)])


def is_planted(found: Candidate) -> bool:
    """Whether enough of its members are planted stars."""
    likely = found.probability >= 0.5
    return bool((found.stars["file"][likely] == PLANTED).sum() >= max(_FEWEST_FOUND, likely.sum() / _MEMBERS_FOR_ONE))


def recover(stars: Stars, searched: int, plan: Plan) -> tuple[float, Candidate | None]:
    """The strongest find that is the planted object: its expected_false in a search of so many stars, and itself."""
    sky = Sky.of(*sort_stars(stars, Ledger()))
    for found in search_sky(InMemory.of(sky, plan, 1), plan).candidates:
        if is_planted(found):
            return float(np.exp(log_expected_false(found, searched))), found
    return np.inf, None


def trials_in_sky(
    sources: list[Source], record: Record, workers: int | None, work: str | os.PathLike[str] | None
) -> Table:
    """A row for each object that the record's settings ask for."""
    settings = record.settings
    method = settings["method"] or "likelihood"
    require(method in ("likelihood", "kmeans"), "Astrometry takes --method likelihood or kmeans.")
    is_stream = settings["shape"] == "stream"
    plan = Plan(method, is_stream, settings["seed"])
    with open_astrometry(sources, record, plan, workers, work=work) as astrometry:
        sky = astrometry.executor.skies[0]
    defaults = _STREAMS if is_stream else _CLUSTERS
    grid = product(*(settings[name] or values for name, values in defaults.items()))
    plants = [Plant(int(members), kpc, pc, settings["shape"], settings["photometry"]) for members, kpc, pc in grid]
    plants *= settings["trials"] or _TRIALS
    record.ledger.note(f"Planted objects are found if their expected_false is at most {settings['fdr']}.")
    with record.stage("inject"):
        members = known_members(sky, workers)

        def trial(index: int) -> float:
            stars = plant(sky, plants[index], np.random.default_rng([settings["seed"], index]), members)
            return recover(stars, len(sky), plan)[0]

        expected_false = np.array(map_threads(trial, range(len(plants)), workers, "Planting"))
    rows = [(one.members, one.kpc, one.radius_pc) for one in plants]
    table = Table(rows=rows, names=("members", "distance_kpc", "radius_pc"))
    table["found"] = expected_false <= settings["fdr"]
    table["expected_false"] = expected_false
    return table
