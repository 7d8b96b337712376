"""The default tagger: learn a survey's model, and sample its partition into birth clusters."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from starkin.chemistry.calibrate import calibrate
from starkin.chemistry.calibration import PRIOR_STARS
from starkin.chemistry.chain import Chain
from starkin.chemistry.groups import FEWEST, LISTED, Groups
from starkin.chemistry.settle import settled
from starkin.chemistry.sizes import Sizes
from starkin.chemistry.space import Field, Scatter, Space
from starkin.core.arrays import Array
from starkin.kernels.soft_members import Pairs
from starkin.runs.threads import with_progress

_ROUNDS = 5  # of learning
_ROUND_SWEEPS = 3
_FRESH_SWEEPS = 4  # as many chance groups have formed by then as ever do
_MOST_TEACHERS = 20_000  # stars, on which the scatter is measured
_MOST_PRIOR_STARS = 200  # that a shipped calibration counts for, against the survey's own groups
_RESHAPED = 0.4  # neighbours are found again if the scatter's axes change by this much in the logarithm


class Effort(NamedTuple):
    """How long a chain is run."""

    skipped: int  # sweeps
    kept: int  # sweeps: an odd number, so that no star is half in each of two groups
    settling: int  # rounds, at most


@dataclass(frozen=True)
class Learned:
    """What the sampler needs besides the stars."""

    space: Space
    field: Field
    sizes: Sizes
    chain: Chain | None  # to go on with
    clustered: Array  # stars in sure clusters
    teachers: Array  # the stars that the scatter was learned from, if it was


def _has_changed_shape(before: Space, after: Space) -> bool:
    variances = np.linalg.eigvalsh(before.whitening.T @ after.scatter.covariance @ before.whitening)
    return bool(np.log(variances).std() > _RESHAPED)


def weight_of(scatter: Scatter) -> float:
    """The stars that it counts for, against the survey's own groups."""
    return float(np.clip(scatter.stars, PRIOR_STARS, _MOST_PRIOR_STARS))


def learn(space: Space, may_calibrate: bool, rng: np.random.Generator, workers: int | None) -> Learned:
    """Alternate short runs with new fits of the field, the law of sizes and, if allowed, the scatter."""
    size = len(space)
    first = space
    field = Field.of(space)
    sizes = Sizes.generous(size)
    chain = Chain(space, np.arange(size), rng, workers)
    prior_stars = weight_of(space.scatter)
    teachers = np.empty(0, int)
    for turn in with_progress(range(_ROUNDS), _ROUNDS, "Learning the survey"):
        chain.use(space, field)
        sizes = chain.adapt(sizes, _ROUND_SWEEPS)
        labels = chain.labels()
        sure = chain.sure_stars(sizes)
        if may_calibrate:
            some = sure[labels[sure] % (len(sure) // _MOST_TEACHERS + 1) == 0]
            calibrated = calibrate(space, some, labels[some], "listed groups", prior_stars)
            teachers = teachers if calibrated is space else some
            space = calibrated
        if turn == _ROUNDS // 2:
            # Centres are what is smooth, so a sure cluster gives one star.
            used = np.ones(size, bool)
            used[np.delete(sure, np.unique(labels[sure], return_index=True)[1])] = False
            field = Field.of(space, used, field)
            if _has_changed_shape(first, space):
                chain = Chain(space, labels, rng, workers)
    return Learned(space, field, sizes, chain, np.isin(np.arange(size), sure), teachers)


def _in_groups(pairs: Pairs) -> Pairs:
    """The listed stars of groups that have enough members, in order of those groups, which are numbered from 0."""
    group = np.unique(pairs.group, return_inverse=True)[1]
    is_large = np.bincount(group, pairs.probability >= 0.5) >= FEWEST
    pairs = pairs._replace(group=np.cumsum(is_large)[group] - 1).take(is_large[group] & (pairs.probability >= LISTED))
    return pairs.take(np.lexsort([pairs.star, pairs.group]))


def _groups_of(chain: Chain, sizes: Sizes, effort: Effort, doing: str = "") -> Groups:
    """A star's probability in a group starts as the share of the kept sweeps that it spent there, and is settled."""
    size = len(chain.slots)
    visits = []
    sweeps = effort.skipped + effort.kept
    for turn in with_progress(range(sweeps), sweeps, doing):
        chain.sweep(sizes)
        if turn >= effort.skipped:
            stars = np.flatnonzero(np.bincount(chain.slots)[chain.slots] > 1)
            visits.append(chain.names[chain.slots[stars]] * size + stars)
    keys, counts = np.unique(np.concatenate(visits), return_counts=True)
    name, star = np.divmod(keys, size)
    pairs = _in_groups(Pairs(star, name, counts / effort.kept))
    pairs = _in_groups(settled(chain.model, chain.nearest, pairs, sizes.slope, effort.settling))
    members = pairs.take(pairs.probability >= 0.5)
    evidence = chain.evidence(members.star, np.r_[0, np.cumsum(np.bincount(members.group))], sizes)
    return Groups(evidence, pairs.group, chain.order[pairs.star], pairs.probability).ranked()


def _groups_afresh(chain: Chain, sizes: Sizes, effort: Effort) -> Groups:
    """A rerun must have the start that the survey had, or fewer chance groups would form in it."""
    chain = chain.restarted()
    chain.adapt(Sizes.generous(len(chain.slots)), _FRESH_SWEEPS)
    return _groups_of(chain, sizes, effort)


def sample(learned: Learned, rng: np.random.Generator, workers: int | None, effort: Effort, chains: int) -> Groups:
    """One chain may lose a weak group, or form only part of it. Further `chains` start afresh, to make up for that."""
    size = len(learned.space)
    chain = learned.chain or Chain(learned.space, np.arange(size), rng, workers)
    chain.rng = rng
    chain.use(learned.space, learned.field)
    if learned.chain:
        groups = _groups_of(chain, learned.sizes, effort, "Sampling groups")
    else:
        groups = _groups_afresh(chain, learned.sizes, effort)
    for _ in range(chains - 1):
        groups = groups.pooled_with(_groups_afresh(chain, learned.sizes, effort), size)
    return groups
