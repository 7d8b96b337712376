"""Where the stars that left a cluster are now, as Gaussians in position and velocity about it."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from starkin.core import sphere
from starkin.core.arrays import Array
from starkin.core.distance import PC_PER_KPC
from starkin.kernels.orbits import integrate


class Generation(NamedTuple):
    """Stars that left between two times, from within so many pc of the cluster and at so many km/s."""

    latest_myr: float
    earliest_myr: float
    pc: float
    km_s: float


_TIMES_MYR = (0, 12, 24, 48, 96, 192, 384)
GENERATIONS = (
    # The tide takes stars gently, from about the Jacobi radius.
    *(Generation(latest, earliest, 7.0, 0.5) for latest, earliest in pairwise(_TIMES_MYR)),
    # Those that were born around the cluster, or were shed with its gas, have the speeds of a molecular cloud.
    Generation(8, 32, 8.0, 1.2),
    Generation(32, 96, 8.0, 1.0),
)
_STEP_MYR = 2.0  # a fortieth of a period across the plane
_NUDGE = 1e-4  # kpc and km/s, for slopes by differences
_PC_AND_KM_S = np.repeat([PC_PER_KPC, 1.0], 3)
_BLUR_KM_S = 0.25  # for what the model lacks: the cluster's own gravity, clouds and spiral arms


def debris_covariances(position_pc: Array, velocity: Array) -> Array:
    """(generations, 6, 6) in pc and km/s, for a cluster at this place and velocity from the Sun.

    Near an orbit, an offset z₀ at a time τ ago has become Φ(τ) z₀. A generation's covariance is the mean of
    Φ(τ) Σ₀ Φ(τ)ᵀ over its times. So the tails lie along the orbit, with the gradient in velocity that it gives them.
    """
    now = np.concatenate([position_pc / PC_PER_KPC + sphere.SUN, velocity + sphere.SUN_VELOCITY])
    starts = np.vstack([now, now + _NUDGE * np.eye(len(now))])
    count = int(_TIMES_MYR[-1] / _STEP_MYR)
    past = integrate(starts, np.full(len(starts), -_STEP_MYR), count)
    backwards = (past[1:] - past[0]).transpose(1, 2, 0) / _NUDGE * np.divide.outer(_PC_AND_KM_S, _PC_AND_KM_S)
    forwards = np.linalg.inv(backwards)
    covariances = []
    for generation in GENERATIONS:
        steps = forwards[int(generation.latest_myr / _STEP_MYR) : int(generation.earliest_myr / _STEP_MYR)]
        spread = steps * np.repeat([generation.pc, generation.km_s], 3)
        covariances.append((spread @ spread.mT).mean(axis=0))
    return np.array(covariances) + np.diag(np.repeat([0, _BLUR_KM_S**2], 3))
