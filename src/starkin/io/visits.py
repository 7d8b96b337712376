"""A survey's rows that are one star, which would otherwise be its own sibling."""

import numpy as np
from scipy.spatial import KDTree

from starkin.core import sphere
from starkin.core.arrays import Array
from starkin.core.pairs import best_of_each
from starkin.io.columns import Columns
from starkin.io.rounding import rounding_steps

_SAME_PLACE_DEG = 3 / 3600  # a fibre's width, and what rounding to 0.001° can give
_COARSE_DEG = 0.005  # positions that are rounded this coarsely say nothing
_MOST_VISITS = 10  # more rows than this at one position have their cluster's, and not their own
_FINEST_DEX = 1e-4
_GAP = 99.0  # stands for a missing value, so that two agree
_SAME_PHOTOSPHERE = (10.0, 0.1)  # K and dex, for a rounded copy
_BY_CHANCE = 1e-3  # rows with equal values are one star if fewer than this share of stars would have such a twin
_JUST_OVER = 1.01  # a step, so that a float's rounding loses no match


def _equal_neighbours(keys: Array, rows: Array) -> Array:
    """Pairs (2, n) of these rows that have equal keys."""
    rows = rows[np.argsort(keys[rows], kind="stable")]
    at = np.flatnonzero(keys[rows[1:]] == keys[rows[:-1]])
    return np.array([rows[at], rows[at + 1]])


def _in_one_place(ra: Array, dec: Array) -> Array:
    usable = np.flatnonzero(np.isfinite(ra + dec) & (rounding_steps(dec, _COARSE_DEG) == 0))
    _, which, counts = np.unique(ra[usable] + 1j * dec[usable], return_inverse=True, return_counts=True)
    usable = usable[counts[which] <= _MOST_VISITS]
    tree = KDTree(sphere.direction(ra[usable], dec[usable]), balanced_tree=False)
    return usable[tree.query_pairs(np.radians(_SAME_PLACE_DEG), output_type="ndarray").T]


def _with_equal_values(values: Array, photospheres: Array) -> Array:
    """Rows that agree to within their rounding, if strangers would not. Equal rows must already be together."""
    if not values.size:
        return np.empty((2, 0), int)
    steps = np.median([rounding_steps(column, _FINEST_DEX) for column in values.T], axis=0)
    # Elements rise and fall together, so only their differences are separate chances, and even those only by half.
    spreads = np.ma.masked_invalid(np.c_[values[:, :1], values[:, 1:] - values[:, :1]]).std(axis=0).filled(0)
    chances = np.minimum(np.maximum(steps, _FINEST_DEX)[:, None] / (2 * spreads + 1e-9), 1)
    are_telling = len(values) * np.sqrt(np.where(np.isnan(values), 1, chances).prod(axis=1)) < _BY_CHANCE

    values = np.nan_to_num(values, nan=_GAP)
    at = np.flatnonzero((values[1:] == values[:-1]).all(axis=1) & are_telling[1:])
    pairs = [np.array([at, at + 1])]
    for step in np.unique(steps[are_telling & (steps > steps.min())]):
        rounded = np.flatnonzero(are_telling & (steps == step))
        finer = np.flatnonzero(steps < step)
        apart, nearest = KDTree(values[finer]).query(values[rounded], p=np.inf, distance_upper_bound=_JUST_OVER * step)
        pairs.append(np.array([rounded[np.isfinite(apart)], finer[nearest[np.isfinite(apart)]]]))
    a, b = found = np.concatenate(pairs, axis=1)
    return found[:, ~(np.abs(photospheres[a] - photospheres[b]) > _SAME_PHOTOSPHERE).any(axis=1)]


def best_visits(columns: Columns, rows: Array, values: Array, photospheres: Array, merit: Array) -> Array:
    """True for the best of each star's rows.

    rows          of the table, sorted by their values
    values        (rows, elements)
    photospheres  (rows, 2): Teff and log g
    merit         the higher the better
    """
    names = [columns.identifiers(kind)[rows] for kind in ("star_id", "source_id")]
    pairs = [_equal_neighbours(own, np.flatnonzero(own != "")) for own in names]
    if not any((own != "").all() for own in names):
        ra, dec = (own[rows] for own in columns.position())
        a, b = alike = np.c_[_in_one_place(ra, dec), _with_equal_values(values, photospheres)]
        apart_deg = sphere.separation(sphere.direction(ra[a], dec[a]), sphere.direction(ra[b], dec[b]))
        are_named_apart = np.any([(own[a] != "") & (own[b] != "") & (own[a] != own[b]) for own in names], axis=0)
        pairs.append(alike[:, ~are_named_apart & ~(apart_deg > _COARSE_DEG)])
    return best_of_each(np.concatenate(pairs, axis=1), np.argsort(-merit, kind="stable"))
