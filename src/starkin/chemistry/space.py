"""A chemical space as the mixture sees it: values, errors, and a smooth model of where stars lie."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from starkin.chemistry.calibration import FREEDOM, OF_RESIDUAL, OVER_QUOTED, SHARED_DEX, SHARED_QUOTED, shipped
from starkin.chemistry.family_model import log_student_height
from starkin.chemistry.orbits import Orbits, SpreadPrior
from starkin.core.arrays import Array
from starkin.core.robust import robust_spread
from starkin.kernels.cluster_marginal import Model, lone_densities, uneven_gains
from starkin.kernels.gaussians import ITERATIONS, Gaussians, fit_gaussians
from starkin.kernels.lanes import SINGLES

_VAGUE = 9.0  # a missing value is its best guess, with this many times that guess's variance
_LEAST_VARIANCE = 0.1  # of a star's error, over a typical star's
_LEAST_SPREAD = 0.1  # the same, of the centres along any axis
_EVEN_SNR = 100.0  # at which noise adds as much as all else
_QUOTED_SHARE = 0.1  # of the stars must have an element's error, for it to count as quoted
_SAMPLE = 20_000  # stars, for medians
_FEWEST_COMPLETE = 500  # stars with every element, to use those alone
_TAILED_SHARE = 0.5  # of a lone star's residuals follow the errors' Student's t, and the rest the field's Gaussian
_COLDEST_KM_S = 7.0  # the youngest stars of the disc spread so much
_REFIT_ITERATIONS = 8  # of a field that starts from an earlier one
_FILLING_STEPS = 8  # between the gaps' guesses and the covariance that gives them,
_FILLING_SAMPLE = 50_000  # which is measured on so many stars


def fill_missing(values: Array) -> tuple[Array, Array]:
    """Values with each gap filled from the star's other elements; and each element's variance about such a guess."""
    missing = np.isnan(values)
    mean = np.nanmean(values, axis=0)
    offsets = np.nan_to_num(values - mean)
    gappy = np.flatnonzero(missing.any(axis=1))
    variance = np.zeros(values.shape[1])
    for _ in range(_FILLING_STEPS if len(gappy) else 1):
        sample = offsets[:: len(values) // _FILLING_SAMPLE + 1]
        covariance = sample.T @ sample / len(sample) + np.diag(variance * missing.mean(axis=0) + 1e-12)
        precision = np.linalg.inv(covariance)
        variance = 1 / precision.diagonal()
        rows = offsets[gappy]
        for j in [*range(len(mean))] * 2:
            rows[:, j] -= missing[gappy, j] * (rows @ precision[j]) * variance[j]
        offsets[gappy] = rows
    return offsets + mean, variance


@dataclass(frozen=True)
class Scatter:
    """How far siblings lie apart: measurement errors and their true spread together."""

    covariance: Array  # for a typical star; the scale of a Student's t
    freedom: float = 60.0  # of that t
    stars: int = 0  # in the clusters that it was measured on
    source: str = "the quoted errors"  # in words

    @property
    def typical(self) -> Array:
        return self.covariance.diagonal()

    @property
    def own(self) -> Array:
        """The variance in each dimension that the others do not share."""
        return 1 / (self.whitening**2).sum(axis=1)

    @cached_property
    def whitening(self) -> Array:
        """Multiplying by this makes a typical star's errors independent and of size 1.

        Each dimension is taken given the more precise ones, which few stars lack, so that a gap spoils little else.
        """
        order = np.argsort(self.typical, kind="stable")
        whitening = np.empty_like(self.covariance)
        whitening[np.ix_(order, order)] = np.linalg.inv(np.linalg.cholesky(self.covariance[np.ix_(order, order)])).T
        return whitening


@dataclass(frozen=True)
class Space:
    values: Array  # (stars, dimensions), gaps filled
    relative: Array  # each value's variance from noise, over a typical star's
    missing: Array
    photospheres: Array  # (stars, 2): Teff and log g, standardised; 0 where unknown
    guess_variance: Array  # of each dimension, given the others
    typical_quoted: Array  # each dimension's median quoted variance; 0 where there is none
    scatter: Scatter
    orbits: Orbits | None = None

    def __len__(self) -> int:
        return len(self.values)

    def take(self, which: Array) -> Space:
        names = ("values", "relative", "missing", "photospheres")
        orbits = self.orbits and self.orbits.take(which)
        return replace(self, orbits=orbits, **{name: getattr(self, name).take(which, axis=0) for name in names})

    def with_values(self, values: Array) -> Space:
        """Other stars, with the same errors and gaps."""
        return replace(self, values=fill_missing(np.where(self.missing, np.nan, values))[0])

    def only(self, dimensions: Array) -> Space:
        scatter = replace(self.scatter, covariance=self.scatter.covariance[dimensions][:, dimensions])
        names = ("values", "relative", "missing", "guess_variance", "typical_quoted")
        return replace(self, scatter=scatter, **{name: getattr(self, name)[..., dimensions] for name in names})

    @property
    def whitening(self) -> Array:
        return self.scatter.whitening

    @cached_property
    def middle(self) -> Array:
        return self.values.mean(axis=0)

    def whitened(self) -> Array:
        return (self.values - self.middle) @ self.whitening

    def whitened_variances(self) -> Array:
        """Of each star's errors. Its noise is its own in each element, and leaves alone what the elements share.

        Of an element's own scatter beyond the quoted error, half is taken to scale with the noise.
        """
        own = self.scatter.own
        scaling = (np.minimum(self.typical_quoted, own) + own) / 2
        excess = np.where(self.missing, 0, scaling * (self.relative - 1))
        return np.maximum(1 + excess @ self.whitening**2, _LEAST_VARIANCE) + self.variances_of_gaps()

    def variances_of_gaps(self) -> Array:
        """The part of `whitened_variances` that is due to missing values."""
        return self.missing * (_VAGUE * self.guess_variance) @ self.whitening**2

    def errors(self, rng: np.random.Generator) -> Array:
        """A draw of each star's offset from its cluster."""
        spreads = np.sqrt(replace(self, missing=np.zeros_like(self.missing)).whitened_variances())
        return rng.standard_t(self.scatter.freedom, spreads.shape) * spreads @ np.linalg.inv(self.whitening)

    def roughened(self, rng: np.random.Generator) -> Array:
        """Values whose filled gaps scatter as real ones do, for learning the shape of the whole."""
        values = self.values.copy()
        spreads = np.sqrt(self.guess_variance)[self.missing.nonzero()[1]]
        values[self.missing] += spreads * rng.standard_normal(len(spreads))
        return values

    def spread_of_centres(self, density: Gaussians) -> tuple[Array, Array]:
        """Each component's whitened variances and axes, once the stars' errors are taken out."""
        spreads, turns = np.linalg.eigh(self.whitening.T @ density.covariances @ self.whitening)
        return np.maximum(spreads - 1, _LEAST_SPREAD), turns

    def _allowance_for_outliers(self, model: Model, components: Array) -> Array:
        """What a lone star's log density gains if its errors may have the tails that a sibling's have.

        The field is made of Gaussians. Without this, a star with one wild element would gain by joining any group.
        Each element's residual r, given the star's other elements and its likeliest of the `components`, gains

        log((1 - share) + share · t(r) / normal(r))
        """
        dimensions = self.values.shape[1]
        freedom = model.freedom
        values, variances = np.moveaxis(model.stars[:, :, :dimensions], 1, 0)
        squares = np.empty_like(values)
        for component, axes in enumerate(model.axes[:, :, :dimensions]):
            own = np.flatnonzero(components == component)
            turn = axes[:dimensions]
            mean, spreads = axes[dimensions:]
            precision = turn / (spreads + 1) @ turn.T
            residuals = (values[own] - turn @ mean) @ precision / precision.diagonal()
            squares[own] = residuals**2 / (1 / precision.diagonal() - 1 + variances[own])
        height = np.float32(model.log_height / dimensions)
        log_ratios = height - (freedom + 1) / 2 * np.log1p(squares / freedom) + squares / 2
        larger = np.maximum(log_ratios, 0)  # is taken out, so that no exponential overflows
        gains = larger + np.log((1 - _TAILED_SHARE) * np.exp(-larger) + _TAILED_SHARE * np.exp(log_ratios - larger))
        return np.vecdot(gains, ~self.missing)

    def _bare_model(self, field: Field) -> Model:
        """With each star's density alone still to be filled in."""
        size, dimensions = self.values.shape
        width = -(-dimensions // SINGLES) * SINGLES
        stars = np.ones((size, 2, width), np.float32)
        stars[:, 0, :dimensions] = self.whitened()
        stars[:, 1, :dimensions] = self.whitened_variances()

        density = field.chemistry
        spreads, turns = self.spread_of_centres(density)
        axes = np.zeros((len(spreads), dimensions + 2, width), np.float32)
        axes[:, :dimensions, :dimensions] = turns
        axes[:, dimensions, :dimensions] = np.vecmat((density.means - self.middle) @ self.whitening, turns)
        axes[:, dimensions + 1, :dimensions] = spreads

        freedom = self.scatter.freedom
        height = dimensions * (log_student_height(freedom) + np.log(2 * np.pi) / 2)  # over a Gaussian's
        mask = (np.arange(width) < dimensions).astype(np.float32)
        alone = np.zeros(size, np.float32)
        return Model(stars, alone, axes, np.log(density.weights), mask, float(freedom), float(height))

    def model(self, field: Field, rng: np.random.Generator) -> tuple[Model, Array]:
        """For the kernels; and a component of the field for each star."""
        model = self._bare_model(field)
        densities, components, likeliest = lone_densities(model, rng.random(len(self)))
        model.alone[:] = densities + self._allowance_for_outliers(model, likeliest)
        gappy = np.flatnonzero(self.missing.any(axis=1))  # whose errors are too uneven for one mean variance
        model.alone[gappy] += uneven_gains(model, gappy, likeliest[gappy])
        return model, components

    def log_densities(self, field: Field) -> Array:
        """Of the field at each star's values. A star with gaps sees it through its own errors, as it sees a family."""
        logs = field.chemistry.shares(self.values)[1]
        gappy = self.missing.any(axis=1)
        if gappy.any():
            model = self.take(np.flatnonzero(gappy))._bare_model(field)
            stars = np.arange(len(model.stars))
            densities, _, likeliest = lone_densities(model, np.zeros(len(stars)))
            to_values = np.linalg.slogdet(self.whitening / np.sqrt(2 * np.pi))[1]
            logs[gappy] = densities + uneven_gains(model, stars, likeliest) + to_values
        return logs


def _warm_in_orbit(joint: Gaussians, elements: int) -> Gaussians:
    """No part of the field is as tight in orbit as a family is, or it would take one for its own."""
    own = slice(elements)
    orbit = slice(elements, None)
    conditional = joint.given(own, orbit)[1]
    variances, axes = np.linalg.eigh(conditional)
    covariances = joint.covariances.copy()
    covariances[:, orbit, orbit] += axes * np.maximum(_COLDEST_KM_S**2 - variances, 0)[:, None] @ axes.mT
    return replace(joint, covariances=covariances)


@dataclass(frozen=True)
class Field:
    """The smooth density of a survey's measured values."""

    chemistry: Gaussians
    joint: Gaussians | None = None  # of the chemistry and then the orbit, if orbits are used
    spreads: SpreadPrior | None = None  # of families in those

    @classmethod
    def of(cls, space: Space, used: Array | slice = slice(None), start: Field | None = None) -> Field:
        """Its random numbers are always the same, so that a seed changes neither what is rare nor what is common."""
        rng = np.random.default_rng(0)
        values = space.roughened(rng)[used]
        iterations = _REFIT_ITERATIONS if start else ITERATIONS
        chemistry = fit_gaussians(values, rng, iterations=iterations, start=start.chemistry if start else None)
        if not space.orbits:
            return cls(chemistry)
        both = np.column_stack([values, space.orbits.speeds[used]])[space.orbits.known[used]]
        joint = fit_gaussians(both, rng, iterations=2 * iterations, start=start.joint if start else None)
        return cls(
            chemistry, _warm_in_orbit(joint, values.shape[1]), SpreadPrior.of(np.empty((0, space.orbits.dimensions)))
        )

    def only(self, dimensions: Array) -> Field:
        """`dimensions` is True for the elements that stay."""
        orbital = np.ones(self.joint.means.shape[1] - len(dimensions) if self.joint else 0, bool)
        joint = self.joint and self.joint.marginal(np.r_[dimensions, orbital])
        return replace(self, chemistry=self.chemistry.marginal(dimensions), joint=joint)


def _relative_variances(quoted: Array, typical: Array, snr: Array | None) -> Array:
    """A value without an error is as noisy as the star's others, or else as its signal-to-noise implies."""
    relative = np.ma.masked_invalid(quoted / np.where(typical > 0, typical, np.nan))
    by_snr = np.ma.masked_invalid(np.full(len(quoted), np.nan) if snr is None else 1 + (_EVEN_SNR / snr) ** 2)
    by_snr = np.ma.filled(by_snr / np.ma.median(by_snr), 1.0)
    by_others = np.ma.exp(np.ma.log(relative).mean(axis=1))
    of_star = np.where(np.ma.getmaskarray(by_others), by_snr, by_others.data)
    return np.where(relative.mask, of_star[:, None], relative.data)


def residual_variances(space: Space) -> Array:
    """What remains of each element's scatter once the others are known. In a real survey that is mostly error."""
    complete = ~space.missing.any(axis=1)
    sample = (space.values[complete] if complete.sum() > _FEWEST_COMPLETE else space.values)[:_SAMPLE]
    precision = np.linalg.inv(np.atleast_2d(np.cov(sample.T)) + 1e-12 * np.eye(sample.shape[1]))
    residuals = (sample - sample.mean(axis=0)) @ precision / precision.diagonal()
    return robust_spread(residuals) ** 2


def make_space(
    values: Array, errors: Array, photospheres: Array, least_share: float = OF_RESIDUAL, snr: Array | None = None
) -> Space:
    """With independent errors: the quoted ones or, if more, `least_share` of the scatter in `residual_variances`."""
    missing = np.isnan(values)
    filled, variance = fill_missing(values)
    quoted = np.where(missing, np.nan, errors**2)
    known = np.ma.masked_invalid(quoted[:: len(quoted) // _SAMPLE + 1])
    typical = np.where(known.count(axis=0) > _QUOTED_SHARE * len(known), np.ma.median(known, axis=0), 0)
    relative = _relative_variances(quoted, typical, snr)
    space = Space(filled, relative, missing, photospheres, variance, typical, Scatter(np.diag(variance)))
    least = least_share**2 * residual_variances(space) + 1e-12
    return replace(space, scatter=Scatter(np.diag(np.maximum(typical, least))))


def with_real_scatter(space: Space, elements: Sequence[str], survey: str) -> Space:
    """With the scatter of real siblings: the survey's calibration where there is one, and else the cautious rule."""
    quoted = np.sqrt(space.typical_quoted)
    usual = np.median(quoted[quoted > 0]) if quoted.any() else np.inf
    shared = np.full(len(elements), min(SHARED_DEX, SHARED_QUOTED * usual))
    own = np.maximum(OVER_QUOTED * quoted, np.sqrt(space.scatter.typical))
    if "fe" in elements:  # it has the most lines, and the others are measured against it
        iron = elements.index("fe")
        own[iron] = max(OVER_QUOTED * quoted[iron], own.min() if not quoted[iron] else 0)
    scatter = Scatter(np.empty(0), FREEDOM, 0, "a cautious rule, as this survey has no calibration")
    if calibration := shipped().get(survey):
        for at, element in enumerate(elements):
            shared[at] = calibration.shared.get(element, calibration.shared["fe"])
            own[at] = max(calibration.own[element], quoted[at]) if element in calibration.own else own[at]
        source = f"the calibration of {survey} on {calibration.stars:,} stars in known clusters and pairs"
        scatter = Scatter(np.empty(0), calibration.freedom, calibration.stars, source)
    return replace(space, scatter=replace(scatter, covariance=np.outer(shared, shared) + np.diag(own**2)))
