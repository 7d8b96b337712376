"""Between parallaxes in mas, distances and distance moduli."""

import math

import numpy as np

from starkin.core.arrays import Array
from starkin.core.sphere import KM_S

PC_PER_KPC = 1000.0
PC_MAS = 1000.0  # a distance in pc, times its parallax
MAG_PER_E_FOLD = 5 / math.log(10)  # the slope of the modulus in the natural logarithm of the distance
_MAG_PER_DECADE = 5
_MODULUS_AT_KPC = 10
_FAR_MOTION = 6.0  # mas/yr, which the Galaxy's rotation gives to stars at any distance
_DISC_KM_S = 30.0  # a typical speed across the sky for a cluster of the disc, relative to the Sun


def fading_mag(factor: Array | float) -> Array:
    """How much fainter a star would be at so many times its distance."""
    return _MAG_PER_DECADE * np.log10(factor)


def modulus_of(kpc: Array | float) -> Array:
    return _MODULUS_AT_KPC + fading_mag(kpc)


def parallax_at(modulus: Array | float) -> Array:
    return np.power(10.0, (_MODULUS_AT_KPC - modulus) / _MAG_PER_DECADE)


def angle_deg(size_pc: float, parallax: Array | float) -> Array:
    """That a size spans at this parallax, if the angle is small."""
    return np.degrees(size_pc * parallax / PC_MAS)


def parallax_from_motion(u: Array, v: Array) -> Array:
    """A rough parallax for what has none measured, since what moves fast across the sky is near:

    parallax = 4.74 · (motion - the far disc's motion) / a typical speed
    """
    return KM_S / _DISC_KM_S * np.maximum(np.hypot(u, v) - _FAR_MOTION, 0)
