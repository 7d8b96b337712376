"""Independent checks on groups: shared instruments, and known clusters."""

import numpy as np
from astropy.table import Table
from scipy.spatial import KDTree
from scipy.special import bdtrc

from starkin.core import sphere
from starkin.core.arrays import Array
from starkin.io.columns import Columns

_FIBRE_BUNDLE = 30  # APOGEE's neighbouring fibres share their line spread
_SHARING = 0.6  # of a group's stars share an instrument, for it to be named,
_SHARING_CHANCE = 0.01  # if chance gives that less often than this

_NAMING_STARS = 100  # of a group are compared with a catalogue
_REACH_RADII = 4  # of a catalogued object,
_REACH_DEG = (0.2, 15)  # within these limits
_CENTRED = 0.3  # the chord from the group's middle within which entries are tried
_WIDEST_WITHOUT_MOTION_DEG = 2  # a wider entry would claim every star behind it
_MOTION_MAS_YR = 1.0  # by which a star's motion may differ,
_MOTION_SHARE = 0.1  # and by this share of the entry's
_OFFSET_COST = 4  # in choosing between entries, degrees of reach for each degree off the centre,
_DOUBT_COST = 9  # and for an entry that its catalogue doubts


def _bundles(fibres: Array) -> Array:
    """As in "31-60"; empty for a star without a fibre."""
    firsts = np.nan_to_num((fibres - 1) // _FIBRE_BUNDLE * _FIBRE_BUNDLE, nan=-1).astype(int)
    return np.array([f"{first + 1}-{first + _FIBRE_BUNDLE}" if first >= 0 else "" for first in firsts.tolist()])


def shared_instruments(columns: Columns, rows: Array, groups: list[Array]) -> Array:
    """For each group, what most of its stars share that they should not by chance, as in 'plate 4102'."""
    flags: list[list[str]] = [[] for _ in groups]
    for kind in filter(columns.find, ("telescope", "fibre", "plate")):
        values = _bundles(columns.numbers(kind)[rows]) if kind == "fibre" else columns.text(kind)[rows]
        names, which, counts = np.unique(values, return_inverse=True, return_counts=True)
        for flag, stars in zip(flags, groups):
            votes = np.bincount(which[stars])
            top = votes.argmax()
            share = counts[top] / len(rows)
            chance = bdtrc(votes[top] - 1, len(stars), share) * min(len(names), 1 / share)
            if names[top] and votes[top] >= _SHARING * len(stars) and chance < _SHARING_CHANCE:
                flag.append(f"{kind} {names[top]}")
    return np.array([", ".join(flag) for flag in flags], str)


def known_names(columns: Columns, rows: Array, groups: list[Array], known: Table) -> Array:
    """The smallest catalogued object that holds half of a group's stars."""
    if not len(known):
        return np.full(len(groups), "")
    places = sphere.direction(*columns.position())[rows]
    motions = np.column_stack([columns.numbers("pmra"), columns.numbers("pmdec")])[rows]
    centres = sphere.direction(known["ra"].value, known["dec"].value)
    theirs = np.column_stack([known["pmra"].value, known["pmdec"].value])
    reach = np.clip(_REACH_RADII * np.nan_to_num(known["radius_deg"].value), *_REACH_DEG)
    slack = _MOTION_MAS_YR + _MOTION_SHARE * np.linalg.norm(theirs, axis=1)
    tree = KDTree(centres)

    def name_of(group: Array) -> str:
        stars = group[np.isfinite(places[group, 0])][:_NAMING_STARS]
        near = np.array(tree.query_ball_point(np.median(places[stars], axis=0), _CENTRED) if len(stars) else [], int)
        inside = sphere.separation(places[stars, None], centres[near]) < reach[near]
        apart = np.linalg.norm(motions[stars, None] - theirs[near], axis=2)
        inside &= np.where(np.isnan(apart), reach[near] < _WIDEST_WITHOUT_MOTION_DEG, apart < slack[near])
        holders = near[inside.sum(axis=0) >= max(min(len(group), _NAMING_STARS) / 2, 2)]
        if not len(holders):
            return ""
        offsets = sphere.separation(sphere.mean_direction(places[stars]), centres[holders])
        costs = reach[holders] + _OFFSET_COST * offsets + _DOUBT_COST * known["doubtful"][holders]
        return str(known["name"][holders[np.argmin(costs)]])

    return np.array(list(map(name_of, groups)), str)
