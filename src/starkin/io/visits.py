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
_BY_CHANCE = 1e-3  # rows with equal values are one star if fewer than this share of stars would have such a twin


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


def _chance_of_equal(values: Array) -> float:
    """The chance that two stars have the same value here."""
    counts = np.unique(np.round(values[np.isfinite(values)], 6), return_counts=True)[1]
    return float(((counts / counts.sum()) ** 2).sum()) if len(counts) else 1.0


def _with_equal_values(values: Array, photospheres: Array) -> Array:
    """The rows must be sorted so that equal ones are together."""
    both = np.c_[values, photospheres]
    are_missing = np.isnan(both)
    at = np.flatnonzero(((both[1:] == both[:-1]) | (are_missing[1:] & are_missing[:-1])).all(axis=1))
    if len(at):
        # Elements rise and fall together, so only their differences are separate chances.
        separate = np.c_[values[:, :1], values[:, 1:] - values[:, :1], photospheres]
        chances = np.array([_chance_of_equal(column) for column in separate.T])
        at = at[len(both) * np.where(are_missing[at], 1, chances).prod(axis=1) < _BY_CHANCE]
    return np.array([at, at + 1])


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
