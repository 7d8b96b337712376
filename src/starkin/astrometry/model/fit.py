"""Fit one object's parameters, and weigh the evidence for it."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from starkin.astrometry.model.field import Field
from starkin.astrometry.sky.patch import Patch
from starkin.core.arrays import Array
from starkin.core.sphere import KM_S
from starkin.kernels import object_likelihood as o
from starkin.kernels import star_matrix as m

# cold: a cluster or galaxy. mixed: the same, on an even sheet of stars that move like it. even: that sheet alone.
# warm: a local change in the field's mix, as dust makes.
Shape = Literal["cold", "mixed", "even", "warm", "warm even"]

_TYPICAL_RADIUS_PC, _TYPICAL_KM_S = 3.0, 0.7  # of open clusters; the priors about them are wide
_ABSENT = -25.0
_PLACE = [o.X, o.Y, o.U, o.V]
_WINDOW = 6  # radii; they hold 97% of a Plummer profile
_LARGEST_STEP = np.array([np.inf, np.inf, 0.7, 1.5, 0.3, 0.3, 0.3, 2, np.inf, np.inf, np.inf, np.inf, 0.7, 0.7, 0.4, 1])


def typical_radius_deg(parallax: Array) -> Array:
    return np.degrees(_TYPICAL_RADIUS_PC / 1000 * np.hypot(np.maximum(parallax, 0), 0.1))


def typical_dispersion(parallax: Array) -> Array:
    """In mas/yr, with the floor that Gaia's systematic errors add."""
    return np.hypot(0.03, _TYPICAL_KM_S / KM_S * parallax)


def warm_dispersion(parallax: float) -> float:
    """Above this, in mas/yr, stars are too warm for all but a massive globular."""
    return float(np.hypot(0.3, 3 / KM_S * parallax))


@dataclass(frozen=True)
class Fit:
    shape: Shape
    theta: Array
    covariance: Array
    log_ratio: float
    # The log Bayes factor, for a prior of one object per star (one per patch if even): the likelihood ratio less the
    # price of every fitted parameter.
    evidence: float

    @property
    def radius_deg(self) -> float:
        return float(np.exp(self.theta[o.LOG_RADIUS]))

    @property
    def peak(self) -> float:
        """Members per field star at the centre."""
        return float(np.exp(self.theta[o.LOG_COUNT]) / (np.pi * self.radius_deg**2))

    @property
    def is_dense(self) -> bool:
        """Too small or too crowded to be a stretch of a stream or a ripple in a sheet."""
        return self.shape != "even" and (self.radius_deg < 0.1 or (self.peak > 3 and self.radius_deg < 1))

    @property
    def dispersion(self) -> float:
        return float(np.exp(self.theta[o.LOG_DISPERSION]))


def start_at(patch: Patch, x: float, y: float, radius_deg: float, members: float, kinematics: Array) -> Array:
    theta = np.zeros(o.PARAMETERS)
    theta[[o.X, o.Y, o.LOG_RADIUS]], theta[o.U : o.P + 1] = (x, y, np.log(radius_deg)), kinematics
    theta[o.LOG_COUNT] = np.log(members / patch.density(theta[o.X], theta[o.Y]))
    mean = _prior(patch, theta, "cold", 1.0)[0]
    theta[o.LOG_DISPERSION :], theta[o.LOG_EVEN] = mean[o.LOG_DISPERSION :], _ABSENT
    return theta


def _prior(
    patch: Patch, theta: Array, shape: Shape, density: float, leash: Array | None = None
) -> tuple[Array, Array, Array, Array]:
    """Each parameter's Gaussian mean and width, and its bounds. Equal bounds fix it."""
    parallax = max(theta[o.P], 0) if patch.has_parallax else 0.5
    radius, vague = np.exp(theta[o.LOG_RADIUS]), 1 if patch.has_parallax else 1.5
    rows = np.array(
        [
            (theta[o.X], 2 * radius, -1.2 * patch.radius_deg, 1.2 * patch.radius_deg),
            (theta[o.Y], 2 * radius, -1.2 * patch.radius_deg, 1.2 * patch.radius_deg),
            (np.log(typical_radius_deg(parallax)), 0.9 * vague, np.log(1e-3), np.log(2 * patch.radius_deg + 1e-3)),
            (np.log(25 / density), 1.5, np.log(1 / density), 15),
            (0, 0.15, -0.65, 0.65),
            (0, 0.15, -0.65, 0.65),
            (0, 0.25, -0.98, 0.98),
            (-3, 3, -20, 8),
            (theta[o.U], 3, -1e4, 1e4),
            (theta[o.V], 3, -1e4, 1e4),
            (theta[o.P], 1, -1e3, 1e3),
            (0, 40 / KM_S * (parallax + 0.1), -1e4, 1e4),
            (np.log(typical_dispersion(parallax)), 0.6 * vague, -6, 5),
            (np.log(np.hypot(0.012, 0.7 * parallax * np.radians(radius))), 0.4, -6, 4),
            (0, 0.6 if patch.errors_guessed else 0.08, -2, 2),
            (np.log(0.02), 0.8, -8, -0.7),
        ]
    )
    if shape in ("cold", "warm"):
        rows[o.LOG_EVEN, 2:] = _ABSENT
    if "even" in shape:
        rows[: o.TILT, 2:] = theta[: o.TILT, None]
        rows[o.LOG_COUNT, 2:], rows[o.TILT, 2:], rows[o.LOG_DISPERSION, 1] = _ABSENT, 0, 1.5
    if "warm" in shape:
        least = np.log(2 * warm_dispersion(parallax))
        rows[o.LOG_DISPERSION], rows[o.LOG_DEPTH, :2] = (least + 0.5, 1, least, 5), (np.log(0.1 + parallax / 4), 1)
        rows[o.LOG_RADIUS, :2], rows[o.LOG_COUNT, :2] = (np.log(patch.radius_deg / 4), 1.2), (np.log(100 / density), 2)
    if leash is not None:
        reach = np.array([np.exp(leash[o.LOG_RADIUS]) / 2] * 2 + [0.2 + 2 * np.exp(leash[o.LOG_DISPERSION])] * 2)
        rows[_PLACE, 2], rows[_PLACE, 3] = leash[_PLACE] - reach, leash[_PLACE] + reach
    return rows[:, 0], rows[:, 1], rows[:, 2], rows[:, 3]


def _window(patch: Patch, theta: Array, shape: Shape) -> Array:
    if shape in ("even", "warm even", "mixed"):
        return patch.data
    # An object that outnumbers the field still matters where its profile has fallen far.
    peak = np.exp(theta[o.LOG_COUNT] - 2 * theta[o.LOG_RADIUS]) / np.pi
    reach = max(_WINDOW, (100 * peak) ** 0.25) * np.exp(theta[o.LOG_RADIUS])
    near = np.flatnonzero(patch.distance2(theta[o.X], theta[o.Y]) < reach**2)
    return m.gather(patch.data, near) if 0 < len(near) < 0.6 * len(patch.real) else patch.data


def _curvature(information: Array, free: Array, width: Array) -> Array:
    """Of the log posterior. The diagonal is padded against float32's rounding."""
    return information * free * free[:, None] + np.diag(width**-2 + 1e-4 * information.diagonal() * free)


def fit_object(
    patch: Patch, field: Field, theta: Array, shape: Shape = "cold", hopeless: float = -np.inf, *, stay: bool = False
) -> Fit:
    """Climb from `theta` by Newton steps, giving up if the likelihood ratio settles below `hopeless`.

    With `stay`, the position and motion remain close to the start's.
    """
    leash = theta if stay else None
    density = float(patch.density(theta[o.X], theta[o.Y]))
    theta = np.clip(theta, *_prior(patch, theta, shape, density)[2:])
    anchor, data = theta, _window(patch, theta, shape)
    value, gradient, information = o.log_ratio(data, theta)
    stretch = 1.0
    for turn in range(40):
        mean, width, low, high = _prior(patch, theta, shape, density, leash)
        slope = gradient + (mean - theta) / width**2
        free = ~((theta <= low) & (slope <= 0) | (theta >= high) & (slope >= 0))
        step = np.linalg.solve(_curvature(information, free, width), slope * free)
        promise = step @ slope / 2
        if promise < 0.03 + 2e-5 * value or stretch < 0.02 or (turn > 2 and value + 4 * promise < hopeless):
            break
        trial = np.clip(theta + step * min(stretch, 1 / max((np.abs(step) / _LARGEST_STEP).max(), 1e-9)), low, high)
        result = o.log_ratio(data, trial)
        if not result[0] - value > (((trial - mean) / width) ** 2 - ((theta - mean) / width) ** 2).sum() / 2:
            stretch /= 3
            continue
        theta, (value, gradient, information), stretch = trial, result, min(1.5 * stretch, 1.5)
        moved = np.hypot(*(theta - anchor)[:2]) / np.exp(anchor[o.LOG_RADIUS])
        if moved > 1 or abs(theta[o.LOG_RADIUS] - anchor[o.LOG_RADIUS]) > 0.3:
            anchor, data = theta, _window(patch, theta, shape)
            value, gradient, information = o.log_ratio(data, theta)

    mean, width, low, high = _prior(patch, theta, shape, density)
    free = low < high
    covariance = np.linalg.inv(_curvature(information, free, width))
    # Laplace's approximation, with the stand-in priors on place and motion swapped for the real ones.
    evidence = value - (free * ((theta - mean) / width) ** 2).sum() / 2
    evidence += np.linalg.slogdet(covariance / width / width[:, None])[1] / 2
    block = covariance[o.U : o.P + 1, o.U : o.P + 1]
    evidence += np.log(field.prior_mass(theta[o.U : o.P + 1], block) * 9 / np.sqrt(np.linalg.det(block)))
    if "even" not in shape:
        evidence += np.log(density * 2 * np.pi * width[o.X] * width[o.Y])
    return Fit(shape, theta, covariance, value, float(evidence))


def odds(patch: Patch, theta: Array) -> tuple[Array, Array, Array]:
    """For every star: the profile, the even share, and the object's density over the background's DENSITY."""
    profile, density = o.evaluate(patch.data, theta)
    return profile, np.float32(np.exp(theta[o.LOG_EVEN])), density / patch.data[m.DENSITY]
