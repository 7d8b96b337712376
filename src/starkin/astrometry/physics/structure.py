"""An object's shape on the sky: a King profile, and an ellipse."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from starkin.astrometry.candidate import Candidate
from starkin.astrometry.physics.measured import CONFIDENCE, UNKNOWN, Measured, on_grid, quantile
from starkin.astrometry.physics.surroundings import Surroundings, places_about
from starkin.core.arrays import Array

PROFILE = np.dtype([(name, "f8") for name in ("offset_deg", "density", "density_error", "model_density")])

# The grid of the posterior. The priors are uniform on it, in the radii's logarithms.
_CORES = np.geomspace(0.04, 5, 22)  # in units of the object's half-number radius
_TIDES = np.geomspace(1.3, 40, 20)  # the same
_LEAST_CONCENTRATION = 1.5  # tidal over core radius
_SHARE_STEPS = 6  # of expectation-maximisation, for the share of the comoving stars that are members
_RINGS = 30
_INNERMOST = 0.1  # radii, for the first ring's edge
_SHOWN_RINGS = 3  # are joined into each point of the profile
_LOOSEST = 0.5  # a radius with a larger relative error is only a limit
_BEYOND_DATA = 1.5  # so is a tidal radius this many times further out than the data go

_FEWEST_FOR_SHAPE = 10  # members
_SHAPE_STEPS = 8
_ELONGATED = 2.45  # standard deviations, which a round object passes one time in twenty
_LEAST_INSIDE = 1.5  # radii; if the data end nearer than this, their edge would set the shape


@dataclass(frozen=True)
class King:
    core_deg: Measured  # or its upper limit
    tidal_deg: Measured  # or its lower limit
    profile: Array  # PROFILE: comoving stars for each square degree
    radii_deg: Array
    covered: Array  # the share of the members within each of those radii that lie within the data


def king_density(radii: Array, core: Array, tide: Array) -> Array:
    """King (1962), up to a factor:

    Σ(r) = [(1 + r² / core²)^(-1/2) - (1 + tide² / core²)^(-1/2)]², within the tidal radius
    """
    return np.maximum((1 + (radii / core) ** 2) ** -0.5 - (1 + (tide / core) ** 2) ** -0.5, 0) ** 2


def _profile(edges: Array, counts: Array, areas: Array, expected: Array) -> Array:
    """In wider rings, those that the data reach."""
    middles = (edges[:-1:_SHOWN_RINGS] + edges[_SHOWN_RINGS::_SHOWN_RINGS]) / 2
    counts, areas, expected = (values.reshape(-1, _SHOWN_RINGS).sum(axis=1) for values in (counts, areas, expected))
    seen = areas > 0
    densities = np.array([counts, np.sqrt(np.maximum(counts, 1)), expected])[:, seen] / areas[seen]
    return np.rec.fromarrays([middles[seen], *densities], dtype=PROFILE).view(np.ndarray)


def fit_king(around: Surroundings, radius_deg: float) -> King | None:
    """A King profile on an even background, for the stars that move like the object, counted in rings j:

    log L = Σ_j n_j log(f · K_j + (1 - f) · A_j)

    K_j is the ring's share of the profile within the data, A_j its share of the area, and f the share of members.
    """
    outermost = min(around.reach_deg, around.edges_deg.max())
    if outermost < radius_deg / 2 or not len(around.comoving_deg):
        return None
    edges = np.r_[0, np.geomspace(_INNERMOST * radius_deg, outermost, _RINGS)]
    middles = np.sqrt((edges[:-1] ** 2 + edges[1:] ** 2) / 2)
    areas = np.pi * np.diff(edges**2) * around.coverage(middles)
    counts = np.histogram(around.comoving_deg, edges)[0] * (areas > 0)
    if not counts.any():
        return None

    cores = radius_deg * _CORES
    tides = radius_deg * _TIDES
    king = king_density(middles, cores[:, None, None], tides[:, None]) * areas
    even = areas / areas.sum() + 1e-12
    contrast = king / king.sum(axis=-1, keepdims=True) / even
    share = np.full((len(cores), len(tides), 1), 0.5)
    for _ in range(_SHARE_STEPS):
        share = 1 - (1 / (1 + share / (1 - share) * contrast) @ counts + 1)[..., None] / (counts.sum() + 2)
    rings = (1 - share + share * contrast) * even
    is_allowed = tides > _LEAST_CONCENTRATION * cores[:, None]
    posterior = softmax(np.where(is_allowed, np.log(rings) @ counts, -np.inf))

    by_core = posterior.sum(axis=1)
    by_tide = posterior.sum(axis=0)
    core, tide = (_with_cell(values, weights) for values, weights in ((cores, by_core), (tides, by_tide)))
    radii = np.geomspace(_INNERMOST * radius_deg, tides[-1], 2 * _RINGS)
    members = king_density(radii, np.array(core.value), np.array(max(tide.value, 2 * core.value))) * radii**2
    covered = np.cumsum(members * around.coverage(radii)) / np.cumsum(members)
    if core.error > _LOOSEST * core.value:
        core = Measured(limit=float(quantile(cores, by_core, CONFIDENCE)))
    if tide.error > _LOOSEST * tide.value or tide.value > _BEYOND_DATA * outermost:
        tide = Measured(limit=min(float(quantile(tides, by_tide, 1 - CONFIDENCE)), _BEYOND_DATA * outermost))
    expected = counts.sum() * np.tensordot(posterior, rings)
    return King(core, tide, _profile(edges, counts, areas, expected), radii, covered)


def _with_cell(values: Array, weights: Array) -> Measured:
    """A posterior that is narrower than a cell of the grid still has that cell's error."""
    measured = on_grid(values, weights)
    return Measured(measured.value, max(measured.error, measured.value * np.log(values[1] / values[0]) / 2))


def fit_ellipse(found: Candidate, around: Surroundings) -> tuple[Measured, Measured]:
    """The ellipticity 1 - b / a or its upper limit, and the long axis's angle from north through east, in degrees.

    Tyler's (1987) estimate of the shape S uses only the directions of the members x, and so suits any profile:

    S ∝ Σ p x xᵀ / (xᵀ S⁻¹ x)
    """
    places = places_about(found.body, found.stars)
    inside = around.edges_deg.min()
    weights = found.probability * (np.hypot(*places) < inside)
    if weights.sum() < _FEWEST_FOR_SHAPE or inside < _LEAST_INSIDE * found.body.radius_deg:
        return UNKNOWN, UNKNOWN
    shape = np.eye(2)
    for _ in range(_SHAPE_STEPS):
        apart2 = (places * np.linalg.solve(shape, places)).sum(axis=0) + 1e-20
        shape = places * (weights / apart2) @ places.T
        shape = shape / np.trace(shape) + 1e-9 * np.eye(2)
    (short, long), directions = np.linalg.eigh(shape)
    stretch = np.log(long / short) / 2  # log(a / b)
    error = np.sqrt(2 / weights.sum())
    if stretch < _ELONGATED * error:
        return Measured(limit=float(1 - np.exp(-stretch - _ELONGATED * error))), UNKNOWN
    stretch = np.sqrt(stretch**2 - error**2)  # since noise alone stretches
    angle = Measured(float(np.degrees(np.arctan2(*directions[:, 1])) % 180), float(np.degrees(error / stretch / 2)))
    return Measured(float(1 - np.exp(-stretch)), float(error * np.exp(-stretch))), angle
