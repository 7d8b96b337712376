"""Orbits in the Milky Way model of Price-Whelan (2017): a disc, a bulge, a nucleus and a halo.

Positions are in kpc and velocities in km/s, along the Galactic axes and about the Galactic centre.
"""

import math

import numpy as np

from starkin.core.arrays import Array
from starkin.kernels.compiled import inline, kernel

GRAVITY = 4.30091e-6  # kpc (km/s)² for each solar mass
KPC_PER_KM_S_MYR = 1.02271e-3
DISC = (6.8e10, 3.0, 0.28)  # Miyamoto and Nagai's: solar masses, and its length and height in kpc
SPHERES = ((5e9, 1.0), (1.71e9, 0.07))  # Hernquist's: solar masses and kpc
HALO = (5.4e11, 15.62)  # Navarro, Frenk and White's: the same
# At the Sun, these give:
CIRCULAR_KM_S = 231.5
EPICYCLE = 39.0  # km/s for each kpc
VERTICAL = 71.0
_SOFTENING_KPC = 1e-6  # keeps the force finite at the centre


@inline
def _acceleration(x: float, y: float, z: float) -> tuple[float, float, float]:
    radius = math.sqrt(x * x + y * y + z * z) + _SOFTENING_KPC
    scaled = radius / HALO[1]
    enclosed = HALO[0] * (math.log1p(scaled) - scaled / (1 + scaled))
    for mass, size in SPHERES:
        enclosed += mass * (radius / (radius + size)) ** 2
    by_spheres = GRAVITY * enclosed / radius**3
    height = math.sqrt(z * z + DISC[2] ** 2)
    reach2 = x * x + y * y + (DISC[1] + height) ** 2
    by_disc = GRAVITY * DISC[0] / (reach2 * math.sqrt(reach2))
    across = by_spheres + by_disc
    return -across * x, -across * y, -(across + by_disc * DISC[1] / height) * z


@kernel
def integrate(starts: Array, steps_myr: Array, count: int) -> Array:
    """(orbits, count, 6): where each of the starts (orbits, 6) is after each of its steps, by the leapfrog method."""
    points = np.empty((len(starts), count, 6))
    for orbit in range(len(starts)):
        x, y, z, u, v, w = starts[orbit]
        half = steps_myr[orbit] * KPC_PER_KM_S_MYR / 2
        for step in range(count):
            x = x + half * u
            y = y + half * v
            z = z + half * w
            pull = _acceleration(x, y, z)
            u = u + 2 * half * pull[0]
            v = v + 2 * half * pull[1]
            w = w + 2 * half * pull[2]
            x = x + half * u
            y = y + half * v
            z = z + half * w
            points[orbit, step] = x, y, z, u, v, w
    return points
