"""The likelihood that stars share one centre, with that centre integrated out.

It is the product of two factors: how well the stars agree, given each one's errors; and how common their mean is,
under a mixture of Gaussians for the centres. Chemistry comes in units of a typical star's errors, padded to whole
vectors. A star is two rows, its values x and their variances s. So is a cluster: its mean m, and that mean's variances
V. Errors follow Student's t with ν degrees of freedom.
"""

from typing import NamedTuple

import numpy as np

from starkin.core.arrays import Array
from starkin.kernels.compiled import inline, kernel
from starkin.kernels.curvature import cholesky, solve
from starkin.kernels.lanes import SINGLES, Vector, filled, load, log, store, total

MEAN = 0  # the row of a star's values, or of a cluster's mean
VARIANCE = 1
_NEGLIGIBLE = 12.0  # a component this far below another in log density adds under 1e-5 to their sum
_LEAST_REST = 1e-4  # of a cluster's precision stays when a star leaves, whatever the rounding


class Model(NamedTuple):
    stars: Array  # (n, 2, width): values, and variances
    alone: Array  # each star's log density as the only one of its cluster
    axes: Array  # (components, dimensions + 2, width): each one's principal axes, its mean along them, its variances
    log_shares: Array
    mask: Array  # 1 for real dimensions
    freedom: float  # ν
    log_height: float  # of Student's t over a Gaussian at their peaks, summed over the dimensions


@inline
def _variance_of_mean(model: Model, clusters: Array, k: int) -> float:
    """The harmonic mean of V, which stands for it along any axis."""
    precisions = filled(model.mask, 0)
    for c in range(0, len(model.mask), SINGLES):
        precisions += load(model.mask, (c,)) / load(clusters, (k, VARIANCE, c))
    return np.float32(model.axes.shape[1] - 2) / total(precisions)


@inline
def _log_density_under(model: Model, clusters: Array, k: int, component: int, variance: float) -> float:
    axes = model.axes
    dimensions = axes.shape[1] - 2
    last = np.uint64(dimensions - 1)
    terms = filled(axes, 0)
    for c in range(0, len(model.mask), SINGLES):
        # Two running sums, so that each product need not wait for the one before.
        even = load(axes, (component, dimensions, c))
        odd = load(axes, (component, last, c)) * (clusters[np.uint64(k), MEAN, last] * np.float32(dimensions & 1))
        for j in range(0, dimensions - 1, 2):
            even -= load(axes, (component, j, c)) * clusters[np.uint64(k), MEAN, np.uint64(j)]
            odd += load(axes, (component, j + 1, c)) * clusters[np.uint64(k), MEAN, np.uint64(j + 1)]
        offset = even - odd
        spread = load(axes, (component, dimensions + 1, c)) + variance
        terms += (offset * offset / spread + log(spread)) * load(model.mask, (c,))
    return -0.5 * total(terms)


@inline
def centre_density(model: Model, clusters: Array, k: int, component: int) -> float:
    """Of cluster k's mean under one component, which has the mean μ and the variances λ along its axes a:

    log density = -½ Σ_axes [(a · m - μ)² / (λ + V) + log(λ + V)]
    """
    return _log_density_under(model, clusters, k, component, _variance_of_mean(model, clusters, k))


@kernel
def mixed_density(model: Model, clusters: Array, k: int, draw: float, logs: Array) -> tuple[float, int]:
    """The log density of cluster k's mean under the whole mixture, and a component drawn by a uniform number.

    Each component's part of that density is left in `logs`.
    """
    variance = _variance_of_mean(model, clusters, k)
    best = -np.inf
    for component in range(len(logs)):
        logs[component] = model.log_shares[component] + _log_density_under(model, clusters, k, component, variance)
        best = max(best, logs[component])
    summed = 0.0
    chosen = 0
    for component in range(len(logs)):
        if logs[component] > best - _NEGLIGIBLE:
            share = np.exp(logs[component] - best)
            summed += share
            chance = share / summed  # of taking the place of those before; the draw is then stretched to serve again
            chosen = component if draw < chance else chosen
            draw = draw / chance if draw < chance else (draw - chance) / (1 - chance)
    return best + np.log(summed), chosen


@inline
def agreement(model: Model, i: int, clusters: Array, k: int) -> float:
    """The log density of star i about cluster k's mean, over its density alone. The first is

    log height - ½ Σ_dimensions [log(s + V) + (ν + 1) log(1 + (x - m)² / ν (s + V))]
    """
    terms = filled(model.mask, 0)
    for c in range(0, len(model.mask), SINGLES):
        offset = load(model.stars, (i, MEAN, c)) - load(clusters, (k, MEAN, c))
        variance = load(model.stars, (i, VARIANCE, c)) + load(clusters, (k, VARIANCE, c))
        tail = log(1 + offset * offset / (variance * model.freedom))
        terms += (log(variance) + tail * (model.freedom + 1)) * load(model.mask, (c,))
    return model.log_height - 0.5 * total(terms) - model.alone[np.uint64(i)]


@inline
def best_agreement(model: Model, i: int) -> float:
    """Star i's `agreement` with a cluster whose mean is known to be the star's own values."""
    terms = filled(model.mask, 0)
    for c in range(0, len(model.mask), SINGLES):
        terms += log(load(model.stars, (i, VARIANCE, c))) * load(model.mask, (c,))
    return model.log_height - 0.5 * total(terms) - model.alone[np.uint64(i)]


@inline
def least_loss(model: Model, i: int, clusters: Array, k: int) -> float:
    """`agreement` is below `best_agreement` by at least this, as log(1 + y) ≥ 2y / (2 + y). It needs no logarithm."""
    terms = filled(model.mask, 0)
    for c in range(0, len(model.mask), SINGLES):
        offset = load(model.stars, (i, MEAN, c)) - load(clusters, (k, MEAN, c))
        own = load(model.stars, (i, VARIANCE, c))
        blur = load(clusters, (k, VARIANCE, c))
        tail = offset * offset / ((own + blur) * (2 * model.freedom) + offset * offset)
        terms += (blur / (own + own + blur) + tail * (model.freedom + 1)) * load(model.mask, (c,))
    return total(terms)


@inline
def robust_weight(model: Model, offset: Vector, variance: Vector) -> Vector:
    """(ν + 1) / (ν + offset² / variance), by which Student's t lets an outlying element count less."""
    return variance * (model.freedom + 1) / (variance * model.freedom + offset * offset)


@inline
def begin(model: Model, i: int, clusters: Array, k: int, weights: Array, row: int) -> None:
    """Make cluster k of star i alone, and put the precisions that it brought in weights[row]."""
    for c in range(0, len(model.mask), SINGLES):
        variance = load(model.stars, (i, VARIANCE, c))
        store(weights, (row, c), 1 / variance)
        store(clusters, (k, MEAN, c), load(model.stars, (i, MEAN, c)))
        store(clusters, (k, VARIANCE, c), variance)


@inline
def add(model: Model, i: int, clusters: Array, k: int, results: Array, result: int, weights: Array, row: int) -> None:
    """Write cluster k plus star i to results[result], and the precisions w that the star brought to weights[row].

    V ← V / (1 + V w),  m ← m + V w (x - m)
    """
    for c in range(0, len(model.mask), SINGLES):
        mean = load(clusters, (k, MEAN, c))
        blur = load(clusters, (k, VARIANCE, c))
        own = load(model.stars, (i, VARIANCE, c))
        offset = load(model.stars, (i, MEAN, c)) - mean
        weight = robust_weight(model, offset, own + blur) * (1 / own)
        blur = blur / (1 + blur * weight)
        store(weights, (row, c), weight)
        store(results, (result, MEAN, c), mean + blur * weight * offset)
        store(results, (result, VARIANCE, c), blur)


@inline
def remove(model: Model, i: int, clusters: Array, k: int, weights: Array, row: int) -> None:
    """Undo `add`, for a star that brought weights[row] to cluster k."""
    for c in range(0, len(model.mask), SINGLES):
        mean = load(clusters, (k, MEAN, c))
        blur = load(clusters, (k, VARIANCE, c))
        weight = load(weights, (row, c))
        blur = blur / max(1 - blur * weight, _LEAST_REST)
        store(clusters, (k, MEAN, c), mean - blur * weight * (load(model.stars, (i, MEAN, c)) - mean))
        store(clusters, (k, VARIANCE, c), blur)


@kernel
def pool(model: Model, members: Array, clusters: Array, k: int) -> float:
    """Make cluster k of the stars. Returns the log ratio of their likelihood together to that each alone."""
    weights = np.empty((1, len(model.mask)), np.float32)
    begin(model, members[0], clusters, k, weights, 0)
    ratio = -model.alone[members[0]]
    for i in members[1:]:
        ratio += agreement(model, i, clusters, k)
        add(model, i, clusters, k, clusters, k, weights, 0)
    return ratio + mixed_density(model, clusters, k, 0.0, np.empty(len(model.axes)))[0]


@kernel
def lone_densities(model: Model, draws: Array) -> tuple[Array, Array, Array]:
    """Each star's log density as a cluster of one, a component drawn for it, and its likeliest component."""
    logs = np.empty(len(model.axes))
    densities = np.empty(len(draws), np.float32)
    drawn = np.empty(len(draws), np.int32)
    likeliest = np.empty(len(draws), np.int32)
    for i in range(len(draws)):
        densities[i], drawn[i] = mixed_density(model, model.stars, i, draws[i], logs)
        likeliest[i] = logs.argmax()
    return densities, drawn, likeliest


@kernel
def _uneven_gains(model: Model, stars: Array, components: Array, means: Array, covariances: Array) -> Array:
    dimensions = means.shape[1]
    all_free = np.full(dimensions, True)
    no_floor = np.zeros(dimensions)
    offset = np.empty(dimensions)
    gains = np.empty(len(stars))
    for at in range(len(stars)):
        i = stars[at]
        k = components[at]
        covariance = covariances[k].copy()
        for j in range(dimensions):
            covariance[j, j] += model.stars[i, VARIANCE, j]
            offset[j] = model.stars[i, MEAN, j] - means[k, j]
        root = cholesky(covariance, all_free, no_floor)
        pull = solve(root, offset)
        gains[at] = -centre_density(model, model.stars, i, k)
        for j in range(dimensions):
            gains[at] -= offset[j] * pull[j] / 2 + np.log(root[j, j])
    return gains


def uneven_gains(model: Model, stars: Array, components: Array) -> Array:
    """What these stars' lone log densities gain if each dimension has its own variance s, and not their harmonic mean.

    Under a star's component, whose covariance is C = Σ_axes λ a aᵀ, the exact log density is

    -½ [(x - μ)ᵀ (C + diag s)⁻¹ (x - μ) + log |C + diag s|]
    """
    if not len(stars):  # so that a survey without gaps never compiles the kernel
        return np.empty(0)
    dimensions = model.axes.shape[1] - 2
    axes = model.axes[:, :, :dimensions].astype(float)
    turns = axes[:, :dimensions]
    means = np.matvec(turns, axes[:, dimensions])
    covariances = turns * axes[:, None, dimensions + 1] @ turns.mT
    return _uneven_gains(model, stars, components, means, covariances)


@kernel
def group_ratios(model: Model, members: Array, edges: Array) -> Array:
    """`pool` for each of the groups members[edges[g] : edges[g + 1]]."""
    ratios = np.empty(len(edges) - 1)
    clusters = np.empty((1, 2, len(model.mask)), np.float32)
    for g in range(len(ratios)):
        ratios[g] = pool(model, members[edges[g] : edges[g + 1]], clusters, 0)
    return ratios


@kernel
def sibling_ratios(model: Model, members: Array) -> Array:
    """For every star, the log ratio of its likelihood as one more of these members to that as a stranger."""
    ratios = np.empty(len(model.stars))
    logs = np.empty(len(model.axes))
    clusters = np.empty((2, 2, len(model.mask)), np.float32)  # the members, and the members with one star more
    weights = np.empty((1, len(model.mask)), np.float32)
    pool(model, members, clusters, 0)
    before = mixed_density(model, clusters, 0, 0.0, logs)[0]
    for i in range(len(ratios)):
        add(model, i, clusters, 0, clusters, 1, weights, 0)
        ratios[i] = agreement(model, i, clusters, 0) + mixed_density(model, clusters, 1, 0.0, logs)[0] - before
    return ratios
