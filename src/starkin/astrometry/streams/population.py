"""What a star's magnitude and colour say of its belonging to an old, metal-poor population, as streams are."""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.special import ndtr

from starkin.astrometry.physics.population import mass_function_below
from starkin.core.arrays import Array
from starkin.core.distance import modulus_of
from starkin.io.isochrones import STAGE_POINTS, built_in
from starkin.io.stars import Stars

MODULI = (12.5, 19.5)  # 3 to 80 kpc
OFF_SEQUENCE = 0.05  # of the members have magnitudes and colours like the field's: the horizontal branch, blends
USUAL_REDDENING = 0.02  # mag in BP - RP from the isochrone, by dust or by another metallicity
REDDENING_WIDTH = 0.08  # of its prior
_LOG_AGE = 10.08
_METALLICITIES = (-2.0, -1.5, -1.1, -0.8)
_REFINEMENT = 10  # points for each of the isochrone's own
_STEP_MAG = 0.05
_ABSOLUTE = np.arange(-4, 12, _STEP_MAG)
_DEPTH_MAG = 0.2  # the members' scatter in magnitude about the isochrone, by distance, age and companions
_WIDTH_MAG = 0.03  # and in colour
_FAINT_MAG = 20.0  # at this G,
_FAINT_ERROR = 0.06  # BP - RP has this error (Riello et al. 2021),
_ERROR_SLOPE = 0.33 * np.log(10)  # whose logarithm grows by this for each magnitude
_COMPLETE_SHARE = 0.97  # of the stars are brighter than the limit
_TRIAL_MODULI = np.arange(13, 18.6, 0.5)
_TRIAL_REDDENINGS = np.array([-0.06, 0.04, 0.14, 0.26])

_CELL = np.array([0.1, 0.02])  # mag, in magnitude and in colour
_SPAN = np.array([14.0, 4.0])  # mag, at most
FIELD_BLUR = np.array([0.3, 0.06])  # mag


class _Sequence(NamedTuple):
    """At each absolute magnitude."""

    numbers: Array  # of stars for each magnitude
    brighter: Array  # their sum
    colours: Array
    widths: Array


def _isochrone(metallicity: float) -> Array:
    """(3, points): the number of stars, the absolute G and the colour, up to the tip of the red giants."""
    grid = built_in()
    nearest = np.abs(grid.metallicities - metallicity).argmin(), np.abs(grid.log_ages - _LOG_AGE).argmin()
    points = grid.points[nearest][:, : sum(STAGE_POINTS[:2])].astype(float)
    finer = np.linspace(0, points.shape[1] - 1, _REFINEMENT * points.shape[1])
    mass, magnitude, colour = (np.interp(finer, np.arange(len(values)), values) for values in points)
    return np.array([np.gradient(mass_function_below(mass)), magnitude, colour])


@cache
def _sequence() -> _Sequence:
    """Over a range of metallicities, which moves the giants' colours most; and smoothed by the members' scatter."""
    counts, magnitude, colour = np.concatenate([_isochrone(one) for one in _METALLICITIES], axis=1)
    weights = counts * np.exp(-((_ABSOLUTE[:, None] - magnitude) ** 2) / (2 * _DEPTH_MAG**2))
    weights += 1e-30
    numbers = weights.sum(axis=1)
    colours = weights @ colour / numbers
    variances = np.maximum(weights @ colour**2 / numbers - colours**2, 0)
    return _Sequence(numbers, np.cumsum(numbers) * _STEP_MAG, colours, np.sqrt(variances + _WIDTH_MAG**2))


def diagram_density(magnitudes: Array, colours: Array, weights: Array, blur: Array) -> Array:
    """The smoothed density of these stars at each of them, for each unit of magnitude and colour; NaN without both."""
    points = np.column_stack([magnitudes, colours])
    known = np.isfinite(magnitudes + colours)
    densities = np.full(len(points), np.nan)
    if weights[known].sum() > 0:
        points = points[known]
        middle = np.median(points[:: len(points) // 1000 + 1], axis=0)
        shape = (_SPAN / _CELL).astype(int)
        rows, columns = np.clip((points - middle) / _CELL + shape / 2, 0, shape - 1).astype(int).T
        counts = np.bincount(rows * shape[1] + columns, weights[known], shape.prod()).reshape(shape)
        smooth = gaussian_filter(counts, blur / _CELL, mode="constant", truncate=3)
        within_data = ndtr((points[:, 0].max() - points[:, 0]) / blur[0])  # the smoothing spills past the faintest star
        densities[known] = smooth[rows, columns] / (within_data * weights[known].sum() * _CELL.prod())
    return densities


class Diagram(NamedTuple):
    """Stars in colour and magnitude, beside their field."""

    magnitudes: Array
    colours: Array
    field: Array  # the field's density at each; NaN for a star without both
    in_gaia_bands: Array  # only then does the isochrone apply
    limits: Array  # the magnitude to which the data are complete there

    @classmethod
    def of(cls, stars: Stars) -> Diagram:
        magnitudes = stars["mag"].astype(float)
        colours = stars["color"].astype(float)
        field = diagram_density(magnitudes, colours, np.ones(len(stars)), FIELD_BLUR)
        known = magnitudes[np.isfinite(field)]
        limit = np.quantile(known[:: len(known) // 3000 + 1], _COMPLETE_SHARE) if len(known) else np.nan
        return cls(
            magnitudes, colours, field, (stars["gaia_bands"] > 0) & np.isfinite(field), np.full(len(stars), limit)
        )

    def take(self, places: Array) -> Diagram:
        return Diagram(*(values[places] for values in self))

    def odds(self, modulus: Array | float, reddening: Array | float = USUAL_REDDENING) -> Array:
        """p(G, c | population) / p(G, c | field), or 1 for a star without Gaia's bands. With M = G - modulus:

        p(G, c | population) = φ(M) N(c - colour(M) - reddening, width(M)² + error(G)²) / ∫ φ down to the limit
        """
        if not self.in_gaia_bands.any():
            return np.ones(np.broadcast(self.field, modulus, reddening).shape)
        sequence = _sequence()
        absolute = self.magnitudes - modulus
        variances = np.interp(absolute, _ABSOLUTE, sequence.widths) ** 2
        variances += _FAINT_ERROR**2 * np.exp(2 * _ERROR_SLOPE * (self.magnitudes - _FAINT_MAG))
        offsets = self.colours - reddening - np.interp(absolute, _ABSOLUTE, sequence.colours)
        in_colour = np.exp(-(offsets**2) / (2 * variances)) / np.sqrt(2 * np.pi * variances)
        in_magnitude = np.interp(absolute, _ABSOLUTE, sequence.numbers, left=0) * (self.magnitudes <= self.limits)
        in_magnitude /= np.interp(self.limits - modulus, _ABSOLUTE, sequence.brighter)
        return np.where(
            self.in_gaia_bands, OFF_SEQUENCE + (1 - OFF_SEQUENCE) * in_magnitude * in_colour / self.field, 1
        )

    def best_population(self, odds: Array, furthest: float = MODULI[1]) -> tuple[float, float] | None:
        """The modulus and reddening that suit stars with these odds of membership, if they have Gaia's bands."""
        if not self.in_gaia_bands.any():
            return None
        gains = np.log1p(odds * self.odds(_TRIAL_MODULI[:, None, None], _TRIAL_REDDENINGS[:, None])).sum(axis=-1)
        gains -= ((_TRIAL_REDDENINGS - USUAL_REDDENING) / REDDENING_WIDTH) ** 2 / 2
        gains[1:][_TRIAL_MODULI[1:] > furthest] = -np.inf
        at_modulus, at_reddening = np.unravel_index(gains.argmax(), gains.shape)
        return float(_TRIAL_MODULI[at_modulus]), float(_TRIAL_REDDENINGS[at_reddening])


def modulus_at(parallax: float) -> float:
    return float(np.clip(modulus_of(1 / np.fmax(parallax, 1e-9)), *MODULI))
