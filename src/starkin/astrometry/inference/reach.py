"""Which stars a fit needs. Most of a patch's stars say nothing of any one component, and would only cost time."""

import math

import numpy as np

from starkin.astrometry.model.field import Field
from starkin.astrometry.model.priors import peak_share
from starkin.core.arrays import Array
from starkin.kernels import parameters as p
from starkin.kernels import star_matrix as m
from starkin.kernels.lanes import SINGLES
from starkin.kernels.thinning import thin

_REACH_RADII = 7.0  # they hold 98% of a Plummer profile
_FAINTEST_SHARE = 0.01  # a component that outnumbers the field is fitted out to where its share falls to this
_LEAST_ODDS = 0.02  # a star is left out if no motion and parallax could give it better odds than this,
_CORE_RADII = 1.5  # and it lies further out than this

_SAMPLE = 600  # stars that stand for those which move nothing like a component,
_SAMPLE_PER_MEMBER = 10  # and so many for each member, so that they add a tenth to the variance of its profile
_WIDENED = 2.0  # the factor on dispersion and depth by which a fit may grow before its stars are chosen again
_UNLIKE = 0.02  # a star moves nothing like a component if its density there is this share of the background's


def _reach_radii(field: Field, theta: Array) -> Array:
    """For each class of precision, how many of a component's radii hold the stars that bear on it."""
    peak = peak_share(theta)
    in_u, in_v, in_parallax = field.patch.class_variances.T
    dispersion2 = math.exp(2 * theta[p.LOG_DISPERSION])
    volume = np.sqrt((in_u + dispersion2) * (in_v + dispersion2) * in_parallax)
    background = field.density_by_class(theta[: p.Y + 1], theta[p.U : p.PARALLAX + 1])
    best_odds = peak / (volume * background)
    widest = max(_REACH_RADII, float(peak / _FAINTEST_SHARE) ** 0.25)
    return np.minimum(np.maximum((best_odds / _LEAST_ODDS) ** 0.25, _CORE_RADII), widest)


def columns_near(field: Field, thetas: Array, widening: float = 1.0) -> Array:
    """The columns of the stars that bear on these components.

    The choice rests on positions and errors alone, which the likelihood takes as given, and so biases nothing.
    """
    patch = field.patch
    inside = np.zeros((len(patch.classes), SINGLES), bool)
    for theta in thetas:
        reach = widening * np.exp(theta[p.LOG_RADIUS]) * _reach_radii(field, theta)
        reach2 = (reach**2).astype(np.float32)[patch.classes, None]
        inside |= patch.distance2(theta[p.X], theta[p.Y]).reshape(inside.shape) < reach2
    return np.flatnonzero(inside) if inside.any() else np.arange(inside.size)


def thinned(data: Array, thetas: Array) -> Array:
    """The same matrix of stars with fewer columns, which are weighted to stand for them all.

    Stars that move like a component all stay. The rest are sampled in proportion to its share at each.
    """
    if data.shape[1] < 3 * _SAMPLE:
        return data
    widened = thetas.copy()
    widened[:, [p.LOG_DISPERSION, p.LOG_DEPTH]] += np.log(_WIDENED)
    columns, chances = thin(data, widened, _UNLIKE, float(_SAMPLE), float(_SAMPLE_PER_MEMBER))
    fewer = m.gather(data, columns)
    fewer[m.WEIGHT, : len(columns)] /= chances
    return fewer
