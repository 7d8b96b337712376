"""What is believed of a population before its colours are seen. It is of the disc, or it is like a globular."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, ndtri

from starkin.astrometry.physics.measured import Measured, on_grid
from starkin.core import sphere
from starkin.core.arrays import Array
from starkin.core.distance import modulus_of, parallax_at
from starkin.io.isochrones import Isochrones
from starkin.kernels import isochrone_likelihood as k

DISC_LOG_AGES = (6.0, 10.0)  # uniform
DISC_GRADIENT = -0.05  # dex/kpc in metallicity, outwards from the Sun's orbit (Spina et al. 2022),
DISC_METALLICITIES = (-0.35, 0.15)  # within this range,
DISC_SCATTER = 0.12  # and with this scatter
GLOBULAR_LOG_AGES = (9.9, 10.13)  # uniform, up to the age of the Universe
GLOBULAR_METALLICITIES = (-2.2, -0.3)  # uniform
# The log odds of a globular are this at the Sun, and rise by 1 for so many kpc of distance and of height.
_GLOBULAR_LOG_ODDS = -7.0
_GLOBULAR_DISTANCE_KPC = 4.0
_GLOBULAR_HEIGHT_KPC = 0.4
_MOST_GLOBULARS = 0.95
_FEWEST_GLOBULARS = 0.003  # a smaller share is not tried; at the nearest globular, M4, it is 0.005

_DUST_SCALE = 0.4  # mag; A_V has the density 1 / (1 + (A_V sin b / this)²), since the dust lies in a layer
_BLUEST = -0.4  # BP - RP of the hottest stars; the members' colours thus bound the extinction
_BLUE_SHARE = 0.25  # of the members lie bluer than the colour that is used for this
_LEAST_REDDENING = 0.37  # E(BP - RP) / A_V
_EXTINCTION_BOUNDS = (1.0, 15.0)  # mag, for that bound; the law holds to 20
_MODULI = np.linspace(1, 22, 421)  # mag, uniform: 16 pc to 250 kpc
_PARALLAX_FREEDOM = 8  # of Student's t, since the errors of mean parallaxes have tails
_PARALLAX_REACH = 6  # standard deviations, within which that density is tabulated finely
_PATCHINESS = (0.03, 0.07)  # the median is so many mag, and this share of A_V
_PATCHINESS_LOG_WIDTH = 0.6
_TILT_WIDTH = 0.12  # for each mag; about 0.5 in the mass function's power
MAGNITUDE_FLOOR = 0.1  # mag, by which the models may be too bright or faint; a parallax is free of this
_EVEN = (np.arange(400) + 0.5) / 400
_SHUFFLED_NORMAL = ndtri((np.arange(400) + 0.5) * (5**0.5 - 1) / 2 % 1)  # by the golden ratio, so evenly too
_POINTS = 100  # at which a density is tabulated

Quantiles = Callable[[Array], Array]  # turns uniform draws into those of a prior


@dataclass(frozen=True)
class Prior:
    is_of_globulars: bool
    share: float  # of all objects
    log_ages: Quantiles
    metallicities: Quantiles
    extinctions: Quantiles
    moduli: Quantiles  # that the isochrone needs: the true one, and the models' error in G
    true_moduli: Array  # even draws, which the parallax has already narrowed
    mean_tilt: float

    def populations(self, cube: Array) -> Array:
        """From points of the unit cube."""
        own = np.empty_like(cube)
        own[:, k.LOG_AGE] = self.log_ages(cube[:, k.LOG_AGE])
        own[:, k.METALLICITY] = self.metallicities(cube[:, k.METALLICITY])
        own[:, k.EXTINCTION] = self.extinctions(cube[:, k.EXTINCTION])
        own[:, k.MODULUS] = self.moduli(cube[:, k.MODULUS])
        typical_patchiness = _PATCHINESS[0] + _PATCHINESS[1] * own[:, k.EXTINCTION]
        own[:, k.PATCHINESS] = typical_patchiness * np.exp(_PATCHINESS_LOG_WIDTH * ndtri(cube[:, k.PATCHINESS]))
        own[:, k.TILT] = self.mean_tilt + _TILT_WIDTH * ndtri(cube[:, k.TILT])
        return own

    def true_modulus(self, draws: Array) -> Measured:
        """From draws of the modulus that the isochrone needs. Each shares itself among the true ones."""
        kernel = np.exp(-(((draws[:, None] - self.true_moduli) / MAGNITUDE_FLOOR) ** 2) / 2) + 1e-300
        return on_grid(self.true_moduli, (kernel / kernel.sum(axis=1, keepdims=True)).sum(axis=0))


def _broken_line(shares: Array, values: Array) -> Quantiles:
    return lambda draws: np.interp(draws, shares, values)


def _tabulated(values: Array, density: Array) -> Quantiles:
    summed = np.r_[0, np.cumsum((density[1:] + density[:-1] + 1e-300) * np.diff(values))]
    return _broken_line(summed / summed[-1], values)


def _uniform(span: tuple[float, float], axis: Array) -> Quantiles:
    """Over the part of a span that one of the grid's axes covers."""
    return _broken_line(np.array([0, 1]), np.clip(span, axis[0], axis[-1]))


def _true_moduli(parallax: Measured) -> Array:
    """Even draws of the distance modulus, given the parallax."""
    if not parallax.is_known:
        return np.linspace(_MODULI[0], _MODULI[-1], len(_EVEN))
    close = parallax.value + parallax.error * np.linspace(-_PARALLAX_REACH, _PARALLAX_REACH, _POINTS)
    moduli = np.union1d(_MODULI, modulus_of(1 / close[close > 0]).clip(max=_MODULI[-1]))
    offsets = (parallax_at(moduli) - parallax.value) / parallax.error
    return _tabulated(moduli, (1 + offsets**2 / _PARALLAX_FREEDOM) ** (-(_PARALLAX_FREEDOM + 1) / 2))(_EVEN)


def _extinctions(sine_of_latitude: float, colours: Array) -> Quantiles:
    most = np.clip((np.quantile(colours, _BLUE_SHARE) - _BLUEST) / _LEAST_REDDENING, *_EXTINCTION_BOUNDS)
    values = np.linspace(0, most, _POINTS)
    return _tabulated(values, 1 / (1 + (values * sine_of_latitude / _DUST_SCALE) ** 2))


def _disc_metallicities(position_kpc: Array, axis: Array) -> Quantiles:
    if len(axis) == 1:
        return _uniform(DISC_METALLICITIES, axis)
    outwards_kpc = np.hypot(*position_kpc[:2]) - np.hypot(*sphere.SUN[:2])
    typical = np.clip(DISC_GRADIENT * outwards_kpc, *DISC_METALLICITIES)
    values = np.linspace(axis[0], axis[-1], _POINTS)
    return _tabulated(values, np.exp(-(((values - typical) / DISC_SCATTER) ** 2) / 2))


def priors_for(grid: Isochrones, centre: Array, parallax: Measured, colours: Array, fading: float) -> list[Prior]:
    """The disc's, and then the globulars' if the grid has such isochrones. `fading` is as in `ages.Photometry`."""
    direction = sphere.GALACTIC @ centre
    true_moduli = _true_moduli(parallax)
    moduli = _broken_line(_EVEN, np.sort(true_moduli + MAGNITUDE_FLOOR * _SHUFFLED_NORMAL))
    kpc = 1 / parallax_at(np.median(true_moduli))
    log_odds = _GLOBULAR_LOG_ODDS + kpc / _GLOBULAR_DISTANCE_KPC + kpc * abs(direction[2]) / _GLOBULAR_HEIGHT_KPC
    share = min(float(expit(log_odds)), _MOST_GLOBULARS)
    common = _extinctions(direction[2], colours), moduli, true_moduli, -fading
    in_disc = _disc_metallicities(direction * kpc + sphere.SUN, grid.metallicities)
    priors = [Prior(False, 1 - share, _uniform(DISC_LOG_AGES, grid.log_ages), in_disc, *common)]
    has_them = grid.log_ages[-1] > GLOBULAR_LOG_AGES[0] and grid.metallicities[0] < GLOBULAR_METALLICITIES[1]
    if has_them and share > _FEWEST_GLOBULARS:
        ages = _uniform(GLOBULAR_LOG_AGES, grid.log_ages)
        priors.append(Prior(True, share, ages, _uniform(GLOBULAR_METALLICITIES, grid.metallicities), *common))
    return priors
