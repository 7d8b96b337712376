"""How far out a cluster's tails reach, and how many of their stars are strangers."""

import numpy as np

from starkin.astrometry.candidate import LISTED, Candidate
from starkin.astrometry.sky.index import directions
from starkin.core import sphere
from starkin.core.arrays import Array
from starkin.core.distance import PC_MAS

SHELL = np.dtype([("inner_pc", "f8"), ("outer_pc", "f8"), ("n_stars", "i8"), ("expected_interlopers", "f8")])
_EDGES_PC = np.array([0, 10, 20, 40, 70, 100, 150, 200, np.inf])


def positions_of(found: Candidate) -> Array:
    """(stars, 3): pc from the Sun along the Galactic axes, for the stars to which the object gives a distance."""
    return directions(found.stars) @ sphere.GALACTIC.T * found.detail("distance_pc")[:, None]


def shells_of(found: Candidate) -> Array:
    """The listed stars beyond the members, in shells about the cluster. There are none unless tails were found."""
    in_tails = (found.probability < LISTED) & (found.detail("tail_probability") > 0)
    if not in_tails.any():
        return np.empty(0, SHELL)
    centre = sphere.GALACTIC @ found.body.centre * PC_MAS / found.body.parallax
    apart = np.linalg.norm(positions_of(found)[in_tails] - centre, axis=1)
    shell = np.searchsorted(_EDGES_PC, apart, side="right") - 1
    shells = np.zeros(shell.max() + 1, SHELL)
    shells["inner_pc"] = _EDGES_PC[: len(shells)]
    shells["outer_pc"] = np.minimum(_EDGES_PC[1 : len(shells) + 1], np.ceil(apart.max()))
    shells["n_stars"] = np.bincount(shell)
    shells["expected_interlopers"] = np.bincount(shell, 1 - found.listed_probability[in_tails])
    return shells
