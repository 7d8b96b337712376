"""What a survey can tell apart, and what it rules out when it lists nothing."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from starkin.chemistry.families import FamilyScene
from starkin.chemistry.mixture import Learned, discounted
from starkin.chemistry.planting import plant_in_survey
from starkin.chemistry.scores import members_of
from starkin.chemistry.space import Space
from starkin.chemistry.tagging import Tagging
from starkin.core.arrays import Array
from starkin.kernels.cluster_marginal import group_ratios

_PAIRS = 200_000  # of unrelated stars
_SIBLING_PAIRS = 4000
FOUND_SHARE = 0.9  # of the clusters of an excluded size would have been listed
_SIZES = np.unique(np.geomspace(4, 4000, 19).round().astype(int))
_LARGEST_SHARE = 0.25  # of the survey, that a trial cluster may be
_TRIALS = 40  # clusters of each size
_SIZE_BLOCK = 2  # sizes that are tried at a time, until one is large enough
_RESAMPLES = 200
_STAND_INS = 4000  # of the survey's stars lend their errors, and set what is rare


def doppelganger_rate(space: Space) -> float:
    """The share of unrelated pairs whose χ² is below the median of true siblings' (Ness et al. 2018)."""
    rng = np.random.default_rng(0)
    space = space.take(rng.permutation(len(space))[: 5 * _SIBLING_PAIRS])
    variances = space.whitened_variances().astype(np.float32)

    def chi2(values: Array, count: int) -> Array:
        first = rng.integers(len(space), size=count)
        second = (first + rng.integers(1, len(space), size=count)) % len(space)
        values = (values @ space.whitening).astype(np.float32)
        return ((values[first] - values[second]) ** 2 / (variances[first] + variances[second])).sum(axis=1)

    of_siblings = np.median(chi2(space.with_values(space.errors(rng)).values, _SIBLING_PAIRS))
    return float(((chi2(space.values, _PAIRS) < of_siblings).sum() + 0.5) / _PAIRS)


class Exclusion(NamedTuple):
    """The size above which a cluster would have been listed, with its 68% interval. Each is inf if there is none."""

    stars: float
    low: float
    high: float


def _evidence_with_orbits(learned: Learned, sizes: Array, rng: np.random.Generator) -> Array:
    """Each is fitted in the survey, from its true members. So few are planted at once that they are not its field."""
    evidence = np.full(len(sizes), -np.inf)
    batches = np.cumsum(sizes) // (len(learned.space) * _LARGEST_SHARE)
    for batch in (np.flatnonzero(batches == one) for one in np.unique(batches)):
        space, truth = plant_in_survey(learned, sizes[batch], rng)
        scene = FamilyScene(space, learned.field, len(learned.space))
        for at, stars in zip(batch, members_of(truth)):
            family = scene.fit_members(stars, np.ones(len(stars)))
            evidence[at] = family.evidence if family else -np.inf
    return evidence


def _are_listed(learned: Learned, tagging: Tagging, fdr: float, sizes: Array, rng: np.random.Generator) -> Array:
    """Would each of these planted clusters, with just its true members, have the evidence to be listed?"""
    if learned.space.orbits:
        evidence = _evidence_with_orbits(learned, sizes, rng)
    else:
        few = replace(learned, space=learned.space.take(rng.permutation(len(learned.space))[:_STAND_INS]))
        space, _ = plant_in_survey(few, sizes, rng)
        edges = np.r_[0, np.cumsum(sizes)]
        evidence = group_ratios(space.model(learned.field, rng)[0], len(few.space) + np.arange(edges[-1]), edges)
        evidence += learned.sizes.log_prior(sizes.max())[sizes]
    return tagging.chance_of(discounted(evidence, sizes, tagging.misfit)) <= np.log(fdr)


def _size_found(shares: Array, sizes: Array) -> float:
    shares = np.maximum.accumulate(shares)
    reached = int(np.searchsorted(shares, FOUND_SHARE))
    if reached == len(sizes):
        return np.inf
    around = slice(max(reached - 1, 0), reached + 1)
    return float(np.exp(np.interp(FOUND_SHARE, shares[around], np.log(sizes[around]))))


def exclusion(learned: Learned, tagging: Tagging, fdr: float) -> Exclusion:
    """From planted clusters. The interval is from resampling them."""
    rng = np.random.default_rng(0)
    sizes = _SIZES[_LARGEST_SHARE * len(learned.space) >= _SIZES]
    trials = _TRIALS // 2 if learned.space.orbits else _TRIALS
    shares = np.empty(0)
    while len(shares) < len(sizes) and not (shares[-2:] > FOUND_SHARE).any():
        block = sizes[len(shares) : len(shares) + _SIZE_BLOCK]
        shares = np.r_[
            shares, _are_listed(learned, tagging, fdr, block.repeat(trials), rng).reshape(-1, trials).mean(1)
        ]
    sizes = sizes[: len(shares)]
    resampled = [_size_found(rng.binomial(trials, shares) / trials, sizes) for _ in range(_RESAMPLES)]
    return Exclusion(_size_found(shares, sizes), *np.quantile(resampled, [0.16, 0.84], method="nearest").tolist())
