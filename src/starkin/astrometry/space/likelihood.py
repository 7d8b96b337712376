"""The likelihood of moving groups in plain NumPy. `kernels/space_group.py` is tested against it.

It is the search's likelihood, with a position x in space and a velocity v in place of the sky and the motion on it:

    p(v | x) = [F(v | x) + Σ_j s_j(x) f_j(v | x)] / [1 + Σ_j s_j(x)]
"""

import numpy as np

from starkin.astrometry.space.phases import Phases
from starkin.core.arrays import Array
from starkin.kernels.space_group import ODD_KM_S, ODD_SHARE, PROFILE_FREEDOM, Group


def share(group: Group, positions: Array) -> Array:
    """Members for each field star, at an offset d from the centre:

    s(x) = peak · (1 + dᵀ P d / ν) ^ -((ν + 3) / 2)
    """
    offsets = positions - group.centre
    chi2 = np.vecdot(offsets, offsets @ group.precision)
    return group.peak * (1 + chi2 / PROFILE_FREEDOM) ** -((PROFILE_FREEDOM + 3) / 2)


def mean_velocities(group: Group, positions: Array) -> Array:
    """m(x) = velocity + gradient · (x - origin)"""
    return group.velocity + (positions - group.origin) @ group.gradient.T


def gaussian(offsets: Array, variances: Array | float) -> Array:
    return np.exp(-(offsets**2) / (2 * variances)) / np.sqrt(2 * np.pi * variances)


def radial_density(offsets: Array, variances: Array | float) -> Array:
    """Of a radial velocity about its mean, with a share of odd ones; 1 for a star that has none."""
    cauchy = ODD_KM_S / (np.pi * (ODD_KM_S**2 + offsets**2))
    return np.nan_to_num((1 - ODD_SHARE) * gaussian(offsets, variances) + ODD_SHARE * cauchy, nan=1)


def velocity_density(group: Group, phases: Phases) -> Array:
    """A Gaussian across the sky (t), times the density of the radial velocity (r) given that, if the star has one:

    f(v | x) = N(v_t - m_t, C_tt) · [(1 - q) N(δ, C_rr - C_rt C_tt⁻¹ C_tr) + q Cauchy(δ)]
    δ = v_r - m_r - C_rt C_tt⁻¹ (v_t - m_t)

    C is the group's covariance along the star's axes, plus the star's errors, and q is ODD_SHARE.
    """
    offsets = phases.velocities - np.matvec(phases.axes, mean_velocities(group, phases.positions))
    covariances = phases.axes @ group.covariance @ phases.axes.mT + phases.covariances
    inverses = np.linalg.inv(covariances[:, :2, :2])
    chi2 = np.vecdot(offsets[:, :2], np.matvec(inverses, offsets[:, :2]))
    across = np.exp(-chi2 / 2) * np.sqrt(np.linalg.det(inverses)) / (2 * np.pi)

    regression = np.matvec(inverses, covariances[:, :2, 2])
    delta = offsets[:, 2] - np.vecdot(regression, offsets[:, :2])
    variance = covariances[:, 2, 2] - np.vecdot(regression, covariances[:, :2, 2])
    return across * radial_density(delta, variance)
