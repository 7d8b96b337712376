"""Rows that are one star: by identifier, by position, or as a rounded copy. Each test gives pairs (2, n) of rows."""

import numpy as np
from scipy.spatial import KDTree

from starkin.core import sphere
from starkin.core.arrays import Array
from starkin.core.pairs import best_of_each
from starkin.io.rounding import rounding_steps
from starkin.io.stars import Stars

_ARCSEC = 1 / 3600
_UNRESOLVED_DEG = 0.1 * _ARCSEC  # Gaia resolves no pair closer than 0.18″
_SAME_NAME_DEG = 1 * _ARCSEC  # further apart than this, equal identifiers are only two tables' row numbers
_EPOCHS_APART_YR = 20.0
_SAME_MAG = 0.15  # between releases
_SAME_MOTION = 5.0  # standard deviations, likewise
_FINEST_POSITION_DEG = 1e-5  # a copy that is rounded more finely is the star's next neighbour
_FINEST_MOTION = 1e-3  # mas/yr
_UNROUNDED_MOTION = 1e-4  # mas/yr; the step that stands for none
_MAS = _ARCSEC / 1000
_FINEST_MAG = 0.01
_REACH = 0.75  # steps, for a value and its rounded copy
_NEAREST = 4  # rows that are compared with each rounded one
_OVER_CHANCE = 5.0  # rounded rows are copies if they match this many times as often as chance has them match


def _directions(stars: Stars) -> Array:
    return sphere.direction(stars["ra"], stars["dec"])


def _apart_deg(stars: Stars, pairs: Array) -> Array:
    return sphere.separation(_directions(stars[pairs[0]]), _directions(stars[pairs[1]]))


def _could_be_one(a: Stars, b: Stars, mag_tolerance: Array | float) -> Array:
    are_named = (a["source_id"] > 0) & (b["source_id"] > 0)
    are_named_apart = are_named & (a["source_id"] != b["source_id"]) & (a["file"] == b["file"])
    return ~are_named_apart & ~(np.abs(a["mag"] - b["mag"]) > mag_tolerance)


def _with_one_identifier(stars: Stars, steps: Array) -> Array:
    names = np.sort(stars["source_id"])
    if not ((names[1:] == names[:-1]) & (names[1:] > 0)).any():
        return np.empty((2, 0), int)
    order = np.argsort(stars["source_id"], kind="stable")
    at = np.flatnonzero((names[1:] == names[:-1]) & (names[1:] > 0))
    pairs = np.array([order[at], order[at + 1]])
    drift = np.hypot(stars["pmra"], stars["pmdec"])[pairs[0]] * _EPOCHS_APART_YR * _MAS
    return pairs[:, _apart_deg(stars, pairs) < _SAME_NAME_DEG + drift + steps[pairs].max(axis=0)]


def _in_one_place(stars: Stars, steps: Array) -> Array:
    at = np.flatnonzero(np.abs(np.diff(stars["dec"])) < _UNRESOLVED_DEG)
    pairs = np.array([at, at + 1])
    pairs = pairs[:, (_apart_deg(stars, pairs) < _UNRESOLVED_DEG) & (steps[pairs].max(axis=0) < _UNRESOLVED_DEG)]
    a = stars[pairs[0]]
    b = stars[pairs[1]]
    offset = np.hypot(a["pmra"] - b["pmra"], a["pmdec"] - b["pmdec"])
    move_alike = offset < _SAME_MOTION * np.hypot(a["pmra_error"], b["pmra_error"])
    return pairs[:, move_alike & _could_be_one(a, b, _SAME_MAG)]


def _rounded_copies(stars: Stars, rounded: Array, step: float) -> Array:
    """Rows that agree with these to within their rounding, unless the rounding is so coarse that strangers do too."""
    own = stars[rounded]
    motion_step = max(np.median(rounding_steps(own["pmra"], _FINEST_MOTION)), _UNROUNDED_MOTION)
    mag_step = max(np.median(rounding_steps(own["mag"], _FINEST_MAG)), _FINEST_MAG)

    def in_steps(some: Stars) -> Array:
        return np.c_[_directions(some) / np.radians(step), some["pmra"] / motion_step, some["pmdec"] / motion_step]

    tree = KDTree(in_steps(stars), balanced_tree=False)

    def matches(some: Stars) -> Array:
        nearest = tree.query(in_steps(some), _NEAREST, p=np.inf, distance_upper_bound=_REACH)[1]
        pairs = np.array([np.repeat(rounded, _NEAREST), nearest.ravel()])
        pairs = pairs[:, (pairs[1] < len(stars)) & (pairs[0] != pairs[1])]
        return pairs[:, _could_be_one(stars[pairs[0]], stars[pairs[1]], _REACH * mag_step)]

    pairs = matches(own)
    if not pairs.size:
        return pairs
    own["dec"] += 2 * step
    return pairs if pairs.size > _OVER_CHANCE * matches(own).size else pairs[:, :0]


def are_first(stars: Stars) -> Array:
    """True for the best row of each star. The stars must be in the order of a fine HEALPix grid."""
    steps = np.minimum(*(rounding_steps(stars[name], _FINEST_POSITION_DEG) for name in ("ra", "dec")))
    found = [_with_one_identifier(stars, steps), _in_one_place(stars, steps)]
    found += [_rounded_copies(stars, np.flatnonzero(steps == step), step) for step in np.unique(steps[steps > 0])]
    rows, pairs = np.unique(np.concatenate(found, axis=1).ravel(), return_inverse=True)
    rivals = stars[rows]
    best_first = np.lexsort([rivals["pmra_error"], rivals["errors_guessed"], steps[rows]])
    first = np.ones(len(stars), bool)
    first[rows] = best_of_each(pairs.reshape(2, -1), best_first)
    return first
