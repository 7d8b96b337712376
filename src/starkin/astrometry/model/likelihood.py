"""The likelihood of a patch of sky, in plain NumPy. This is the specification; the kernels are its fast twins.

A star has a position x, and kinematics k: two motions and a parallax. Positions are taken as given, so dust, crowding
and the edges of a footprint add no evidence. Only a change in the mix of kinematics from place to place does:

    p(k | x) = (F(k | x) + Σ_j s_j(x) f_j(k | x)) / (1 + Σ_j s_j(x))

F is the field. Each component j has a share s_j, in units of the field, and a density f_j. All densities leave out one
constant, the height of a standard Student's t in three dimensions, which cancels from every ratio.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr

from starkin.core import sphere
from starkin.core.arrays import Array
from starkin.kernels import star_matrix as m
from starkin.kernels.parameters import PARALLAX_SCATTER, STRAY_SCATTER
from starkin.kernels.profiles import PROFILE

SQUARE = np.array([[0, 3, 4], [3, 1, 5], [4, 5, 2]])  # indexes six numbers as a symmetric matrix


class Parameters(NamedTuple):
    """One component, on the map of a patch."""

    x: float  # the centre, degrees
    y: float
    log_radius: float  # of the circle that holds half of the members, degrees
    log_area: float  # the members over the field's stars per square degree
    e1: float  # ellipticity along the map's axes
    e2: float  # and along its diagonals
    tilt: float  # above 0 if members are fainter than field stars
    u: float  # the motion at the centre, mas/yr
    v: float
    parallax: float  # mas
    recession: float  # the radial velocity as a motion, mas/yr; an expansion looks the same
    log_dispersion: float  # mas/yr
    a1: float  # anisotropy of the dispersion, along the map's axes
    a2: float  # and along its diagonals
    log_depth: float  # the spread along the line of sight, over the radius
    log_error_scale: float  # a factor on the members' quoted errors
    log_strays: float  # the share of members that scatter STRAY_SCATTER times as widely


@dataclass(frozen=True)
class Observed:
    """The stars of a patch, one a row."""

    position: Array  # (n, 2), degrees
    kinematics: Array  # (n, 3); a missing parallax is 0
    errors: Array  # (n, 3, 3) covariances; a missing parallax has a huge one
    measured: Array  # (n, 3): 1, or 0 for a missing parallax
    faintness: Array  # (n,), from -1 for the most precise stars to 1
    window: Array  # (n, 2, 3): the least and greatest kinematics with which each star would be in the data

    @classmethod
    def of(cls, data: Array) -> Observed:
        """From the kernels' matrix of stars."""
        rows = data.T.astype(float)
        return cls(
            position=rows[:, [m.X, m.Y]],
            kinematics=rows[:, [m.U, m.V, m.P]],
            errors=rows[:, m.C_UU + SQUARE],
            measured=np.column_stack([np.ones((len(rows), 2)), rows[:, m.HAS_PARALLAX]]),
            faintness=rows[:, m.FAINTNESS],
            window=rows[:, m.WINDOW_LOW : m.WINDOW_HIGH + 3].reshape(-1, 2, 3),
        )

    @property
    def measured_pairs(self) -> Array:
        """(n, 3, 3): 1 for the elements of a covariance that concern measured values."""
        return self.measured[:, :, None] * self.measured[:, None, :]


def student(offset: Array, covariance: Array) -> Array:
    """Student's t in three dimensions, with ν = FREEDOM:

    t(d, C) = |C|^(-1/2) (1 + dᵀ C⁻¹ d / ν)^(-(ν + 3) / 2)
    """
    chi2 = np.vecdot(offset, np.linalg.solve(covariance, offset[..., None])[..., 0])
    return np.linalg.det(covariance) ** -0.5 * (1 + chi2 / m.FREEDOM) ** (-(m.FREEDOM + 3) / 2)


def share_in_window(stars: Observed, mean: Array, covariance: Array) -> Array:
    """The share of a population that the cuts let through, where T is Student's distribution function:

    A = Π (ε + (1 - ε) [T((high - m) / σ) - T((low - m) / σ)])

    The product is over the parallax and then each motion, and m and σ are conditional on the star's values along the
    earlier axes. So a density still sums to 1 in the window, however the axes are correlated.
    """
    share = np.ones(len(mean))
    for axis in 2, 0, 1:
        variance = covariance[:, axis, axis]
        low, high = stdtr(m.EDGE_FREEDOM, (stars.window[:, :, axis].T - mean[:, axis]) / np.sqrt(variance))
        share *= m.LEAST_IN_WINDOW + (1 - m.LEAST_IN_WINDOW) * (high - low)
        regression = covariance[:, axis] / variance[:, None]
        mean = mean + regression * (stars.kinematics - mean)[:, axis, None]
        covariance = covariance - regression[:, :, None] * covariance[:, None, axis]
    return share


def field_shares(by_class: Array, by_node: Array, basis: Array) -> Array:
    """(stars, terms): each term's share c in the star's class of precision, times a factor g from the grid's nodes:

    π_a(x) ∝ c_a Σ_b w_b(x) g_ab

    `by_class` has a row for each star, and the `basis` w (nodes, stars) interpolates between the nodes.
    """
    shares = by_class * (basis.T @ by_node)
    return shares / shares.sum(axis=1, keepdims=True)


def field_density(stars: Observed, means: Array, shears: Array, covariances: Array, shares: Array) -> Array:
    """The field is a mixture of terms a, whose shares π (stars, terms) vary with position and with precision:

    F(k | x) = Σ_a π_a(x) t(k - m_a - G_a x, V_a + E) / A_a

    The shear G (2, 2) changes the mean motion with position. E is the covariance of the star's errors.
    """
    density = np.zeros(len(stars.position))
    for mean, shear, covariance, share in zip(means, shears, covariances, shares.T):
        seen = stars.errors + covariance * stars.measured_pairs
        here = mean * stars.measured
        here[:, :2] += stars.position @ shear.T
        density += share * student(stars.kinematics - here, seen) / share_in_window(stars, here, seen)
    return density


def component_share(stars: Observed, own: Parameters) -> Array:
    """An elliptical profile P, which may favour bright or faint stars:

    s(x) = area / (π r²) · (1 + tilt · faintness)² · P(dᵀ Q d / r²)

    P is Plummer's 1 / (1 + q)², from `kernels/profiles.py`. d is the offset from the centre,
    and Q = [[1 + e1, e2], [e2, 1 - e1]].
    """
    radius = np.exp(own.log_radius)
    offset = stars.position - [own.x, own.y]
    shape = np.array([[1 + own.e1, own.e2], [own.e2, 1 - own.e1]])
    profile, _ = np.vectorize(PROFILE.py_func)(np.vecdot(offset, offset @ shape) / radius**2)
    return np.exp(own.log_area) / (np.pi * radius**2) * (1 + own.tilt * stars.faintness) ** 2 * profile


def component_mean(stars: Observed, own: Parameters) -> Array:
    """Members share one velocity in space, w. Its part across the line of sight changes from star to star:

    m(x) = (w · x̂(x), w · ŷ(x), ϖ)
    """
    any_frame = np.eye(3)
    velocity = np.array([own.u, own.v, own.recession]) @ sphere.map_axes(any_frame, own.x, own.y)
    motion = sphere.map_axes(any_frame, *stars.position.T)[:, :2] @ velocity
    return np.column_stack([motion, np.full(len(motion), own.parallax)]) * stars.measured


def component_covariance(stars: Observed, own: Parameters) -> Array:
    """A member scatters by its errors E, by the dispersion, and by its place along the line of sight:

    C = scale² E + σ² [[1 + a1, a2], [a2, 1 - a1]] + (depth · r)² m mᵀ + PARALLAX_SCATTER²

    A nearer member has a larger parallax and a faster motion in the same proportion, hence m mᵀ; r is in radians.
    """
    mean = component_mean(stars, own)
    scale = np.exp(own.log_error_scale * stars.measured_pairs)
    depth = np.exp(own.log_depth) * np.radians(np.exp(own.log_radius))
    internal = np.diag([0, 0, PARALLAX_SCATTER**2])
    internal[:2, :2] = np.exp(2 * own.log_dispersion) * np.array([[1 + own.a1, own.a2], [own.a2, 1 - own.a1]])
    return scale**2 * stars.errors + internal + depth**2 * mean[:, :, None] * mean[:, None, :]


def component_density(stars: Observed, own: Parameters) -> Array:
    """Most members scatter by C, and a share q of strays by S = STRAY_SCATTER times as much:

    f(k | x) = (1 - q) t(k - m, C) / A + q t(k - m, S² C)

    The strays are not raised by A. A fit could otherwise leave the window, and gain by the strays that it leaves in it.
    """
    mean = component_mean(stars, own)
    offset = stars.kinematics - mean
    covariance = component_covariance(stars, own)
    strays = np.exp(own.log_strays)
    wide = covariance * STRAY_SCATTER ** (2 * stars.measured_pairs)
    core = student(offset, covariance) / share_in_window(stars, mean, covariance)
    return (1 - strays) * core + strays * student(offset, wide)


def log_likelihood(stars: Observed, field: Array, components: Sequence[Parameters]) -> Array:
    """log p(k | x) for each star, as at the top of this file. `field` is F at each star."""
    shares = [component_share(stars, own) for own in components]
    densities = [share * component_density(stars, own) for share, own in zip(shares, components)]
    return np.log((field + sum(densities)) / (1 + sum(shares)))
