"""The velocities of the field near the Sun, with its ridges: the Hyades, Sirius and Hercules streams and the like."""

from dataclasses import dataclass

import numpy as np

from starkin.astrometry.space.phases import Phases
from starkin.core.arrays import Array

COLDEST_KM_S = 3.5  # no ridge is narrower, and no family is as warm
_MOST_TERMS = 24
_TERM_STARS = 400  # for each term, at least
_SAMPLE = 24_000  # stars that the field is fitted to
_ITERATIONS = 30
_REFIT_ITERATIONS = 8
_START_KM_S = (90.0, 35.0, 12.0)  # the dispersions at the start: of the halo, the thick disc, and every other term
_UNIT_PC = 100.0  # of positions, so that all coefficients are of like size
_SHEAR_STARS = 30.0  # a term's shear is held towards 0 as if by so many stars
_MEAN_STARS = 1e-6  # the same for its mean, only so that an empty term has one
_DAMPING = 0.7  # of the step in the shares, which would overshoot
_LEAST_DENSITY = 1e-14
_LEAST_LOG = -40.0  # of a share or a term, since numbers that underflow are slow
_BLOCK = 8192  # stars at a time
_POSITION = slice(0, 4)  # of z = (1, x, v)
_VELOCITY = slice(4, 7)


def _features(positions: Array) -> Array:
    """What a term's share depends on. Young stars keep to the plane, and the mix of stars changes with distance."""
    x = positions / _UNIT_PC
    return np.column_stack([np.ones(len(x)), x, np.abs(x[:, 2]), np.sqrt(np.vecdot(x, x))]).astype(np.float32)


def _points(positions: Array, velocities: Array) -> Array:
    """z = (1, x, v)"""
    return np.column_stack([np.ones(len(positions)), positions / _UNIT_PC, velocities]).astype(np.float32)


def _products(a: Array, b: Array) -> Array:
    """Each row's outer product, laid flat."""
    return np.einsum("ni,nj->nij", a, b).reshape(len(a), a.shape[1] * b.shape[1])


def _softmax(logs: Array) -> Array:
    """Down the columns of (terms, stars)."""
    values = np.exp(np.maximum(logs - logs.max(axis=0), _LEAST_LOG))
    return values / values.sum(axis=0)


def _residual_maps(means: Array) -> Array:
    """(terms, 3, 7): takes z to the velocity's offset from each term's mean."""
    return np.concatenate([-means, np.broadcast_to(np.eye(3), (len(means), 3, 3))], axis=2)


@dataclass(frozen=True)
class VelocityField:
    """F(v | x) = Σ_a π_a(x) N(v - M_a (1, x), V_a),    π = softmax(B · features(x))

    The stars' errors are small beside V, and are left in it.
    """

    coefficients: Array  # B: (terms, features)
    means: Array  # M: (terms, 3, 4)
    covariances: Array  # V: (terms, 3, 3)

    def forms(self) -> Array:
        """Q (terms, 7, 7), such that log N = -zᵀ Q z / 2."""
        maps = _residual_maps(self.means)
        forms = maps.mT @ np.linalg.inv(self.covariances) @ maps
        forms[:, 0, 0] += np.linalg.slogdet(2 * np.pi * self.covariances)[1]
        return forms.astype(np.float32)

    def density_at(self, positions: Array, velocities: Array, unknown: Array | None = None) -> Array:
        """With `unknown` directions n, the velocity along each is integrated out:

        ∫ exp(-(z + t n)ᵀ Q (z + t n) / 2) dt = √(2π / nᵀQn) exp(-(zᵀQz - (nᵀQz)² / nᵀQn) / 2)
        """
        forms = self.forms()
        z = _points(positions, velocities)
        terms = len(forms)
        chi2 = forms.reshape(terms, -1) @ _products(z, z).T
        if unknown is not None:
            n = unknown.astype(np.float32)
            curvature = forms[:, _VELOCITY, _VELOCITY].reshape(terms, -1) @ _products(n, n).T
            slope = forms[:, _VELOCITY].reshape(terms, -1) @ _products(n, z).T
            chi2 += np.log(curvature / (2 * np.pi)) - slope**2 / curvature
        shares = _softmax(self.coefficients @ _features(positions).T)
        return (shares * np.exp(np.maximum(-chi2 / 2, _LEAST_LOG))).sum(axis=0, dtype=float) + _LEAST_DENSITY

    def density(self, phases: Phases) -> Array:
        """At each star, of those components of its velocity that it has."""
        densities = np.empty(len(phases))
        for has in True, False:
            stars = np.flatnonzero(phases.has_radial_velocity == has)
            for block in np.array_split(stars, len(stars) // _BLOCK + 1):
                unknown = None if has else phases.axes[block, 2]
                densities[block] = self.density_at(phases.positions[block], phases.space_velocities[block], unknown)
        return densities


def _start(features: Array, velocities: Array) -> VelocityField:
    terms = int(np.clip(len(velocities) // _TERM_STARS, len(_START_KM_S), _MOST_TERMS))
    means = np.zeros((terms, 3, _POSITION.stop))
    means[:, :, 0] = velocities[np.linspace(0, len(velocities) - 1, terms).astype(int)]
    dispersions = np.pad(_START_KM_S, (0, terms - len(_START_KM_S)), "edge")
    coefficients = np.zeros((terms, features.shape[1]), np.float32)
    return VelocityField(coefficients, means, dispersions[:, None, None] ** 2 * np.eye(3))


def fit_velocity_field(phases: Phases, weights: Array, field: VelocityField | None = None) -> VelocityField:
    """By expectation-maximisation on stars that have radial velocities, from scratch or from an earlier `field`.

    `weights` are the stars' probabilities of being in the field.
    """
    used = np.flatnonzero(phases.has_radial_velocity)
    used = used[:: len(used) // _SAMPLE + 1]
    features = _features(phases.positions[used])
    z = _points(phases.positions[used], phases.space_velocities[used])
    products = _products(z, z)
    weights = weights[used].astype(np.float32)
    whitening = np.linalg.pinv(features.T @ features / len(used))
    iterations = _REFIT_ITERATIONS if field else _ITERATIONS
    field = field or _start(features, z[:, _VELOCITY])
    terms = len(field.means)
    for _ in range(iterations):
        logs = field.coefficients @ features.T
        responsibilities = _softmax(logs - field.forms().reshape(terms, -1) @ products.T / 2) * weights
        moments = (responsibilities @ products).reshape(terms, z.shape[1], -1).astype(float)
        counts = moments[:, :1, :1] + 1

        normal = moments[:, _POSITION, _POSITION] + np.diag([_MEAN_STARS, *[_SHEAR_STARS] * 3])
        means = np.linalg.solve(normal, moments[:, _POSITION, _VELOCITY]).mT
        maps = _residual_maps(means)
        variances, axes = np.linalg.eigh(maps @ moments @ maps.mT / counts)
        covariances = axes * np.maximum(variances, COLDEST_KM_S**2)[:, None] @ axes.mT

        # One step of Newton's method for the shares, whose curvature is about that of a Poisson regression.
        surplus = (responsibilities - _softmax(logs) * weights) @ features
        coefficients = field.coefficients + _DAMPING * surplus @ whitening / counts[:, 0]
        field = VelocityField(coefficients.astype(np.float32), means, covariances)
    return field
