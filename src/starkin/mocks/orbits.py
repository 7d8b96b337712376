"""Orbits for a mock survey. A cluster is born on one, and its stars drift apart from it as they age."""

import numpy as np
from astropy.table import Table

from starkin.core import sphere
from starkin.core.arrays import Array
from starkin.kernels.orbits import CIRCULAR_KM_S, EPICYCLE, VERTICAL
from starkin.mocks.survey import Population

_OLDEST_GYR = 10.0
_AGE_RANKS = 0.25  # the scatter of a cluster's rank in age about that in [Mg/Fe], where all ranks span 1
# Speeds in km/s: radially, in angular momentum over the Sun's radius, and vertically.
_AT_BIRTH = np.array([10.0, 0.0, 6.0])  # a cluster's own
_ON_LEAVING = 1.5  # a star's, from its cluster
_DIFFUSION = np.array([11.0, 16.0, 7.0])  # in 1 Gyr, which grows as the root of age (after Frankel et al. 2020)
_ERROR = 0.5  # of a measured speed


def _ages(population: Population, rng: np.random.Generator) -> Array:
    """Of each cluster. Those that are richer in magnesium for their iron are older."""
    count = len(population.centres)
    elements = population.elements
    order = rng.random(count)
    if "mg" in elements and "fe" in elements:
        alpha = population.centres[:, elements.index("mg")] - population.centres[:, elements.index("fe")]
        order = np.argsort(np.argsort(alpha)) / count + rng.normal(0, _AGE_RANKS, count)
    return _OLDEST_GYR * (np.argsort(np.argsort(order)) + 0.5) / count


def orbit_columns(population: Population, rng: np.random.Generator) -> Table:
    """Each star's age, and its actions in kpc km/s with their errors.

    An epicycle has an amplitude and a phase, so its speed is the length of a random walk in two dimensions. With the
    radial and vertical frequencies κ and ν,

    J_R = v_R² / 2κ,    J_z = v_z² / 2ν,    L_z = v_c R_birth + R_Sun v_φ
    """
    cluster = population.cluster
    ages = _ages(population, rng)[cluster]
    spreads = np.sqrt(_ON_LEAVING**2 + _ERROR**2 + _DIFFUSION**2 * ages[:, None])
    speeds = (_AT_BIRTH * rng.standard_normal((2, len(population.centres), 3)))[:, cluster]
    speeds += spreads * rng.standard_normal(speeds.shape)
    radial, _, vertical = np.hypot(*speeds).T
    sun_kpc = -sphere.SUN[0]
    return Table(
        {
            "age_gyr": ages,
            "j_r": radial**2 / (2 * EPICYCLE),
            "j_r_error": radial * _ERROR / EPICYCLE,
            "l_z": CIRCULAR_KM_S * population.birth_radius[cluster] + sun_kpc * speeds[0, :, 1],
            "l_z_error": np.full(len(cluster), sun_kpc * _ERROR),
            "j_z": vertical**2 / (2 * VERTICAL),
            "j_z_error": vertical * _ERROR / VERTICAL,
        }
    )
