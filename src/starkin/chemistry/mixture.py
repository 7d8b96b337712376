"""The default tagger: sample the partition of a survey into birth clusters."""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln

from starkin.chemistry.calibrate import calibrate
from starkin.chemistry.calibration import PRIOR_STARS
from starkin.chemistry.settle import settled
from starkin.chemistry.space import Field, Scatter, Space
from starkin.core.arrays import Array
from starkin.core.robust import robust_spread
from starkin.kernels.blocks import sort_into_blocks
from starkin.kernels.cluster_marginal import Model, group_ratios
from starkin.kernels.gibbs import State, by_cluster, move_stars, split_and_merge
from starkin.kernels.neighbours import fill_neighbours
from starkin.kernels.soft_members import Pairs
from starkin.runs.threads import map_threads, with_progress

FEWEST = 3  # members of a group
LISTED = 0.1  # the least probability of a listed star
# A group may teach the model only with this much evidence per member. Faults in the smooth model give large groups
# with less, and learning from those would feed on itself.
SURE = 3.0
_FAR_TIGHTER = 0.5  # of the assumed scatter,
_FEWEST_TIGHT = 10  # in so many stars, makes a group sure too
_MOST_OVERLAP = 0.2  # of a group that counts as new
NEIGHBOURS = 32
_MOST_BLOCKS = 800  # searched for one block's neighbours: exact up to 51,000 stars
_BLOCKS_AT_ONCE = 32
_MOST_BY_SIZE = 10.0
_ROUNDS = 5
_ROUND_SWEEPS = 3
_FRESH_SWEEPS = 4  # as many chance groups have formed by then as ever do
_MOST_TEACHERS = 20_000
_MOST_PRIOR_STARS = 200  # that a shipped calibration counts for, against the survey's own groups
_RESHAPED = 0.4  # neighbours are found again if the scatter's axes change by this much in the logarithm
_SLOPES = np.linspace(1.8, 4, 45)  # of the law of sizes, that are tried
_USUAL_SLOPE = 2.1  # that of the clusters' masses (Price-Jones & Bovy 2019),
_SLOPE_WIDTH = 0.25  # to within this
_LAW_SIZES = np.arange(2, 1000)  # over which the law is normalised
_STARS_FOR_A_FIRST_PAIR = 16  # where a chain starts
_STARS_FOR_A_CLUSTER = 200  # at most, or none could form
_STARS_FOR_A_LONE_ONE = 20  # at most
_FEWEST_SURE = 5  # members of a sure group,
_SURE_MARGIN = 5.0  # whose evidence is this much above SURE for each
_STARS_FOR_A_PROPOSAL = 20  # to split or merge, in each sweep
_SPARE_DRAWS = 1009  # a prime, so that a short table of random numbers is not read in step
_ROOM_TO_GROW = (4, 100_000)  # in one sweep no cluster passes so many times the largest, and so many stars more


@dataclass(frozen=True)
class Sizes:
    """The expected number of clusters of n stars is `pairs` * (n / 2) ** -slope, for n of 2 or more."""

    alone: float
    pairs: float
    slope: float

    @classmethod
    def generous(cls, stars: int) -> Sizes:
        """Where every chain starts: so many pairs that groups form quickly, and the false ones then dissolve."""
        return cls(stars / 2, stars / _STARS_FOR_A_FIRST_PAIR, _USUAL_SLOPE)

    @classmethod
    def of(cls, counts: Array) -> Sizes:
        several = counts[counts > 1]
        norms = ((_LAW_SIZES / 2) ** -_SLOPES[:, None]).sum(axis=1)
        log_likelihood = -_SLOPES * np.log(several / 2).sum() - len(several) * np.log(norms)
        best = np.argmax(log_likelihood - ((_SLOPES - _USUAL_SLOPE) / _SLOPE_WIDTH) ** 2 / 2)
        pairs = max(len(several), 1 + counts.sum() / _STARS_FOR_A_CLUSTER) / norms[best]
        return cls(max((counts == 1).sum(), counts.sum() / _STARS_FOR_A_LONE_ONE), pairs, _SLOPES[best])

    def log_prior(self, most: int) -> Array:
        """The log weight of a cluster of each size, over that of as many lone stars."""
        sizes = np.arange(most + 2)
        prior = np.log(self.pairs) - self.slope * np.log(np.maximum(sizes, 1) / 2) + gammaln(sizes + 1)
        return np.where(sizes > 1, prior - sizes * np.log(self.alone), 0)


def discounted(evidence: Array, sizes: Array, misfit: float) -> Array:
    """If chance gives `misfit` for each member, size alone earns no more than about _MOST_BY_SIZE."""
    return evidence / (1 + misfit * sizes / _MOST_BY_SIZE)


@dataclass(frozen=True)
class Groups:
    """Groups, strongest first, and a row for each star in each."""

    evidence: Array
    group: Array
    star: Array
    probability: Array

    @classmethod
    def none(cls) -> Groups:
        return cls(np.empty(0), np.empty(0, int), np.empty(0, int), np.empty(0))

    def labels(self, size: int) -> Array:
        labels, likely = np.full(size, -1), self.probability >= 0.5
        labels[self.star[likely][::-1]] = self.group[likely][::-1]
        return labels

    @property
    def sizes(self) -> Array:
        return np.bincount(self.group, self.probability >= 0.5, len(self.evidence)).astype(int)

    def ranked(self, misfit: float = 0) -> Groups:
        """In order of their `discounted` evidence."""
        evidence = discounted(self.evidence, self.sizes, misfit)
        order = np.argsort(-evidence, kind="stable")
        group = np.argsort(order)[self.group]
        rows = np.lexsort([-self.probability, group])
        return Groups(evidence[order], group[rows], self.star[rows], self.probability[rows])

    def with_new_of(self, other: Groups, stars: int) -> Groups:
        """These, and those of another chain's groups that these lack. The new ones share what is left of each star."""
        taken = np.bincount(self.star, self.probability, stars)[other.star]
        probability = np.minimum(other.probability, 1 - taken)
        overlaps = np.bincount(other.group, other.probability * taken) / np.bincount(other.group, other.probability)
        is_new = (overlaps < _MOST_OVERLAP) & (np.bincount(other.group, probability >= 0.5) >= FEWEST)
        numbers = len(self.evidence) + np.cumsum(is_new) - 1
        rows = is_new[other.group] & (probability >= LISTED)
        return Groups(
            evidence=np.r_[self.evidence, other.evidence[is_new]],
            group=np.r_[self.group, numbers[other.group[rows]]],
            star=np.r_[self.star, other.star[rows]],
            probability=np.r_[self.probability, probability[rows]],
        ).ranked()

    def first(self, count: int) -> Groups:
        rows = self.group < count
        return Groups(self.evidence[:count], self.group[rows], self.star[rows], self.probability[rows])


@dataclass(frozen=True)
class Learned:
    """What the sampler needs besides the stars."""

    space: Space
    field: Field
    sizes: Sizes
    chain: Chain | None  # to go on with
    clustered: Array  # stars in sure clusters
    teachers: Array  # the stars that the scatter was learned from, if it was


def nearest_neighbours(points: Array, count: int, workers: int | None) -> tuple[Array, Array]:
    """An order in which neighbours are close, and each point's nearest, as places in that order."""
    blocks = sort_into_blocks(points)
    nearest = np.empty((len(points), min(count, len(points) - 1)), np.int32)

    def fill(first: int) -> None:
        fill_neighbours(blocks, nearest, first, min(first + _BLOCKS_AT_ONCE, len(blocks.values)), _MOST_BLOCKS)

    map_threads(fill, range(0, len(blocks.values), _BLOCKS_AT_ONCE), workers, "Finding neighbours")
    return blocks.order, nearest


class Chain:
    """One run of the sampler, on stars sorted so that neighbours are close in memory."""

    def __init__(self, space: Space, labels: Array, rng: np.random.Generator, workers: int | None) -> None:
        self.rng = rng
        self.order, self.nearest = nearest_neighbours(space.whitened(), NEIGHBOURS, workers)
        _, first, which = np.unique(labels[self.order], return_index=True, return_inverse=True)
        self.slots = first[which].astype(np.int32)
        self.names = np.arange(len(space) + 1)

    def use(self, space: Space, field: Field) -> None:
        self.model: Model
        self.model, self.lone = space.take(self.order).model(field, self.rng)
        size, _, width = self.model.stars.shape
        components = np.zeros(size, np.int32)
        components[self.slots] = self.lone
        weights = np.empty((size + 1, width), np.float32)
        sums = np.empty((size + 3, 2, width), np.float32)
        self.state = State(self.slots, self.names, components, sums, weights)

    def sweep(self, sizes: Sizes) -> None:
        size, rng = len(self.slots), self.rng
        prior = sizes.log_prior(min(size, _ROOM_TO_GROW[0] * np.bincount(self.slots).max() + _ROOM_TO_GROW[1]))
        move_stars(self.model, self.state, self.nearest, prior, self.lone, rng.random((2, size)))
        stars = rng.integers(size, size=size // _STARS_FOR_A_PROPOSAL + 1)
        pairs = np.column_stack([stars, self.nearest[stars, rng.integers(self.nearest.shape[1], size=len(stars))]])
        split_and_merge(self.model, self.state, pairs, prior, rng.random(size + _SPARE_DRAWS))

    def adapt(self, sizes: Sizes, sweeps: int) -> Sizes:
        """Sweep, and fit the law of sizes again after each."""
        for _ in range(sweeps):
            self.sweep(sizes)
            sizes = Sizes.of(np.bincount(self.slots))
        return sizes

    def evidence(self, members: Array, edges: Array, sizes: Sizes) -> Array:
        """The log odds that each set of stars is one cluster rather than lone stars."""
        counts = np.diff(edges)
        return group_ratios(self.model, members, edges) + sizes.log_prior(counts.max(initial=0))[counts]

    def labels(self) -> Array:
        labels = np.empty_like(self.slots)
        labels[self.order] = self.slots
        return labels

    def sure_stars(self, sizes: Sizes) -> Array:
        members, edges = by_cluster(self.slots)
        counts = np.diff(edges)
        members = members[np.repeat(counts >= _FEWEST_SURE, counts)]
        counts = counts[counts >= _FEWEST_SURE]
        evidence = self.evidence(members, np.r_[0, np.cumsum(counts)], sizes)
        is_sure = evidence > SURE * counts + _SURE_MARGIN
        for at, stars in enumerate(np.split(members, np.cumsum(counts))[:-1]):
            is_sure[at] = is_sure[at] or (evidence[at] > 0 and self._is_far_tighter(stars))
        return self.order[members[np.repeat(is_sure, counts)]]

    def _is_far_tighter(self, stars: Array) -> bool:
        """Than the scatter allows for. Chance fills the scatter, so such a group shows that the scatter is too wide."""
        if len(stars) < _FEWEST_TIGHT:
            return False
        values, variances = np.moveaxis(self.model.stars[stars][:, :, self.model.mask > 0], 1, 0)
        offsets = (values - np.median(values, axis=0)) / np.sqrt(variances)
        return bool(robust_spread(offsets.ravel()) < _FAR_TIGHTER)


def _has_changed_shape(before: Space, after: Space) -> bool:
    variances = np.linalg.eigvalsh(before.whitening.T @ after.scatter.covariance @ before.whitening)
    return bool(np.log(variances).std() > _RESHAPED)


def weight_of(scatter: Scatter) -> float:
    """The stars that it counts for, against the survey's own groups."""
    return float(np.clip(scatter.stars, PRIOR_STARS, _MOST_PRIOR_STARS))


def learn(space: Space, may_calibrate: bool, rng: np.random.Generator, workers: int | None) -> Learned:
    """Alternate short runs with new fits of the field, the law of sizes and, if allowed, the scatter."""
    size, first = len(space), space
    field = Field.of(space)
    sizes = Sizes.generous(size)
    chain = Chain(space, np.arange(size), rng, workers)
    prior_stars = weight_of(space.scatter)
    teachers = np.empty(0, int)
    for turn in with_progress(range(_ROUNDS), _ROUNDS, "Learning the survey"):
        chain.use(space, field)
        sizes = chain.adapt(sizes, _ROUND_SWEEPS)
        labels, sure = chain.labels(), chain.sure_stars(sizes)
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


def sample(learned: Learned, rng: np.random.Generator, workers: int | None, sweeps: tuple[int, int]) -> Groups:
    """`sweeps` are those to skip and those to keep, an odd number so that no star is half in each of two groups.

    A star's probability in a group starts as the share of the kept sweeps that it spent there, and is then settled.
    """
    size = len(learned.space)
    kept = sweeps[1]
    visits = []
    chain = learned.chain or Chain(learned.space, np.arange(size), rng, workers)
    chain.use(learned.space, learned.field)
    chain.rng = rng
    if not learned.chain:  # a rerun must have the start that the survey had, or fewer chance groups would form in it
        chain.adapt(Sizes.generous(size), _FRESH_SWEEPS)
    for turn in with_progress(range(sum(sweeps)), sum(sweeps), "Sampling groups" if learned.chain else ""):
        chain.sweep(learned.sizes)
        if turn >= sweeps[0]:
            stars = np.flatnonzero(np.bincount(chain.slots)[chain.slots] > 1)
            visits.append(chain.names[chain.slots[stars]] * size + stars)
    keys, counts = np.unique(np.concatenate(visits), return_counts=True)
    name, star = np.divmod(keys, size)
    pairs = _in_groups(Pairs(star, name, counts / kept))
    pairs = _in_groups(settled(chain.model, chain.nearest, pairs, learned.sizes.slope))
    members = pairs.take(pairs.probability >= 0.5)
    evidence = chain.evidence(members.star, np.r_[0, np.cumsum(np.bincount(members.group))], learned.sizes)
    return Groups(evidence, pairs.group, chain.order[pairs.star], pairs.probability).ranked()
