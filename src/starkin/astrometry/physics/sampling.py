"""Draws from a posterior that may have several peaks, by sequential Monte Carlo (Del Moral et al. 2006).

The prior is uniform in the unit cube. Its draws are led to the posterior through prior · likelihood^β, as β rises to 1.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from starkin.core.arrays import Array
from starkin.kernels.thinning import drawn_evenly

_FIRST_DRAWS = 512
_PRIMES = (2, 3, 5, 7, 11, 13, 17, 19)  # one for each dimension
_WALKERS = 96
_KEPT_SHARE = 0.5  # of the walkers that each rise in β leaves effective
_RISES = np.geomspace(1e-4, 1, 30)  # among which each is chosen, as shares of what is left
_MOVES = 2  # of every walker, after each rise
_LAST_MOVES = 6  # at β = 1, whose walkers are the result
# A move is a share of the way from one other walker to another (ter Braak 2006), drawn from this range. Above 1 it is
# the whole way, which leads from peak to peak.
_STEPS = (0.1, 1.2)


class Posterior(NamedTuple):
    points: Array  # (draws, dimensions)
    log_likelihoods: Array
    log_evidence: float


@cache
def _even_draws(dimensions: int) -> Array:
    """A lattice that fills the cube more evenly than chance does: multiples of the roots of the first primes."""
    strides = np.sqrt(_PRIMES[:dimensions])
    return (0.5 + np.arange(_FIRST_DRAWS)[:, None] * strides) % 1


def _next_rise(log_likelihoods: Array, left: float) -> tuple[float, Array]:
    """The largest rise in β that leaves enough effective walkers, and their weights after it."""
    weights = np.exp(left * _RISES[:, None] * (log_likelihoods - log_likelihoods.max()))
    effective = weights.sum(axis=1) ** 2 / np.vecdot(weights, weights)
    best = max(int(np.count_nonzero(effective >= _KEPT_SHARE * _WALKERS)) - 1, 0)
    return left * _RISES[best], weights[best]


def draw_posterior(
    log_likelihood: Callable[[Array], Array], dimensions: int, needed: float = -np.inf
) -> Posterior | None:
    """None if no first draw has the `needed` log likelihood. The same function always gives the same points."""
    rng = np.random.default_rng(0)
    points = _even_draws(dimensions)
    values = log_likelihood(points).astype(float)
    if values.max() < needed:
        return None
    beta = log_evidence = 0.0
    history = []
    while beta < 1:
        rise, weights = _next_rise(values, 1 - beta)
        beta = 1.0 if rise == 1 - beta else beta + rise
        log_evidence += rise * values.max() + np.log(weights.mean())
        chosen = drawn_evenly(weights, _WALKERS)
        points = points[chosen]
        values = values[chosen]
        for _ in range(_MOVES if beta < 1 else _LAST_MOVES):
            one, other = points[rng.integers(_WALKERS, size=(2, _WALKERS))]
            # Each face of the cube leads back in at the opposite one, so that every move can be undone.
            moved = (points + rng.uniform(*_STEPS, (_WALKERS, 1)).clip(max=1) * (one - other)) % 1
            moved_values = log_likelihood(moved)
            is_taken = beta * (moved_values - values) > -rng.standard_exponential(_WALKERS)
            points = np.where(is_taken[:, None], moved, points)
            values = np.where(is_taken, moved_values, values)
            history.append((points, values))
    last_points, last_values = zip(*history[-_LAST_MOVES:])
    return Posterior(np.concatenate(last_points), np.concatenate(last_values), log_evidence)
