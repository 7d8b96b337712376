"""The default tagger: sample the partition of a survey into birth clusters."""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln

from starkin.chemistry.calibrate import calibrate
from starkin.chemistry.space import Space
from starkin.core.arrays import Array
from starkin.kernels.blocks import sort_into_blocks
from starkin.kernels.cluster_marginal import Model, group_ratios
from starkin.kernels.gaussians import Gaussians, fit_gaussians
from starkin.kernels.gibbs import State, by_cluster, move_stars, split_and_merge
from starkin.kernels.neighbours import fill_neighbours
from starkin.runs.threads import map_threads, with_progress

FEWEST = 3  # members of a group
# A group may teach the model only with this much evidence per member. Faults in the smooth model give large groups
# with less, and learning from those would feed on itself.
SURE = 3.0
NEIGHBOURS = 32
_MOST_BLOCKS = 800  # searched for one block's neighbours: exact up to 51,000 stars
_ROUNDS, _ROUND_SWEEPS = 4, 3
_SLOPES = np.linspace(1.8, 4, 45)


@dataclass(frozen=True)
class Sizes:
    """The expected number of clusters of n stars is `pairs` * (n / 2) ** -slope, for n of 2 or more."""

    alone: float
    pairs: float
    slope: float

    @classmethod
    def of(cls, counts: Array) -> Sizes:
        several, sizes = counts[counts > 1], np.arange(2, 1000) / 2
        norms = (sizes ** -_SLOPES[:, None]).sum(axis=1)
        best = np.argmax(-_SLOPES * np.log(several / 2).sum() - len(several) * np.log(norms) - 8 * (_SLOPES - 2.1) ** 2)
        # A survey is never taken to have no clusters at all, or none could form.
        pairs = max(len(several), 1 + counts.sum() / 200) / norms[best]
        return cls(max((counts == 1).sum(), counts.sum() / 20), pairs, _SLOPES[best])

    def log_prior(self, most: int) -> Array:
        """The log weight of a cluster of each size, over that of as many lone stars."""
        sizes = np.arange(most + 2)
        prior = np.log(self.pairs) - self.slope * np.log(np.maximum(sizes, 1) / 2) + gammaln(sizes + 1)
        return np.where(sizes > 1, prior - sizes * np.log(self.alone), 0)


@dataclass(frozen=True)
class Groups:
    """Groups, strongest first, and a row for each star in each."""

    evidence: Array
    group: Array
    star: Array
    probability: Array

    def labels(self, size: int) -> Array:
        labels, likely = np.full(size, -1), self.probability >= 0.5
        labels[self.star[likely][::-1]] = self.group[likely][::-1]
        return labels

    @property
    def sizes(self) -> Array:
        return np.bincount(self.group, self.probability >= 0.5, len(self.evidence)).astype(int)

    def ranked(self, misfit: float = 0) -> Groups:
        """In order of evidence. If chance gives `misfit` for each member, size alone earns no more than about 10."""
        evidence = self.evidence / (1 + misfit * self.sizes / 10)
        order = np.argsort(-evidence, kind="stable")
        group = np.argsort(order)[self.group]
        rows = np.lexsort([-self.probability, group])
        return Groups(evidence[order], group[rows], self.star[rows], self.probability[rows])

    def first(self, count: int) -> Groups:
        rows = self.group < count
        return Groups(self.evidence[:count], self.group[rows], self.star[rows], self.probability[rows])


@dataclass(frozen=True)
class Learned:
    """What the sampler needs besides the stars."""

    space: Space
    density: Gaussians
    sizes: Sizes
    chain: Chain | None  # to go on with
    clustered: Array  # stars in sure clusters


class Chain:
    """One run of the sampler, on stars sorted so that neighbours are close in memory."""

    def __init__(self, space: Space, labels: Array, rng: np.random.Generator, workers: int | None) -> None:
        self.rng, blocks, size = rng, sort_into_blocks(space.whitened()), len(space)
        self.order, self.nearest = blocks.order, np.empty((size, min(NEIGHBOURS, size - 1)), np.int32)
        map_threads(
            lambda first: fill_neighbours(
                blocks, self.nearest, first, min(first + 32, len(blocks.values)), _MOST_BLOCKS
            ),
            range(0, len(blocks.values), 32),
            workers,
            "Finding neighbours",
        )
        _, first, which = np.unique(labels[self.order], return_index=True, return_inverse=True)
        self.slots, self.names = first[which].astype(np.int32), np.r_[np.arange(size), size]

    def use(self, space: Space, density: Gaussians) -> None:
        self.model: Model
        self.model, self.lone = space.take(self.order).model(density, self.rng)
        size, _, width = self.model.stars.shape
        components = np.zeros(size, np.int32)
        components[self.slots] = self.lone
        sums, weights = np.empty((size + 3, 2, width), np.float32), np.empty((size + 1, width), np.float32)
        self.state = State(self.slots, self.names, components, sums, weights)

    def sweep(self, sizes: Sizes) -> None:
        size, rng = len(self.slots), self.rng
        prior = sizes.log_prior(min(size, 4 * np.bincount(self.slots).max() + 100_000))
        move_stars(self.model, self.state, self.nearest, prior, self.lone, rng.random((2, size)))
        stars = rng.integers(size, size=size // 20 + 1)
        pairs = np.column_stack([stars, self.nearest[stars, rng.integers(self.nearest.shape[1], size=len(stars))]])
        split_and_merge(self.model, self.state, pairs, prior, rng.random(size + 1009))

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
        members, counts = members[np.repeat(counts >= 5, counts)], counts[counts >= 5]
        evidence = self.evidence(members, np.r_[0, np.cumsum(counts)], sizes)
        return self.order[members[np.repeat(evidence > SURE * counts + 5, counts)]]


def learn(space: Space, calibrated: bool, rng: np.random.Generator, workers: int | None) -> Learned:
    """Alternate short runs with new fits of the centres' density, the law of sizes and, unless given, the scatter."""
    size = len(space)
    density = fit_gaussians(space.roughened(rng), rng)
    sizes, chain = Sizes(size / 2, size / 16, 2.1), Chain(space, np.arange(size), rng, workers)
    mapped = space.scatter.typical
    for turn in with_progress(range(_ROUNDS), _ROUNDS, "Learning the survey"):
        chain.use(space, density)
        for _ in range(_ROUND_SWEEPS):
            chain.sweep(sizes)
            sizes = Sizes.of(np.bincount(chain.slots))
        labels, sure = chain.labels(), chain.sure_stars(sizes)
        if not calibrated:
            teachers = sure[:20_000] if len(sure) < 20_000 else sure[labels[sure] % (len(sure) // 20_000 + 1) == 0]
            space = calibrate(space, teachers, labels[teachers])
        if turn == _ROUNDS // 2:
            # Centres are what is smooth, so a sure cluster gives one star.
            teachers = np.ones(size, bool)
            teachers[np.delete(sure, np.unique(labels[sure], return_index=True)[1])] = False
            density = fit_gaussians(space.roughened(rng)[teachers], rng, iterations=8, start=density)
            if np.log(space.scatter.typical / mapped).std() > 0.4:
                chain = Chain(space, labels, rng, workers)
    return Learned(space, density, sizes, chain, np.isin(np.arange(size), sure))


def sample(
    learned: Learned, rng: np.random.Generator, workers: int | None, sweeps: tuple[int, int], doing: str = ""
) -> Groups:
    """`sweeps` are those to skip and those to keep, an odd number so that no star is half in each of two groups.

    A star's probability in a group is the share of the kept sweeps that it spent there.
    """
    size, visits, kept = len(learned.space), [], sweeps[1]
    chain = learned.chain or Chain(learned.space, np.arange(size), rng, workers)
    chain.use(learned.space, learned.density)
    for turn in with_progress(range(sum(sweeps)), sum(sweeps), doing):
        chain.sweep(learned.sizes)
        if turn >= sweeps[0]:
            stars = np.flatnonzero(np.bincount(chain.slots)[chain.slots] > 1)
            visits.append(chain.names[chain.slots[stars]] * size + stars)
    keys, counts = np.unique(np.concatenate(visits), return_counts=True)
    (name, star), probability = np.divmod(keys[counts >= kept / 10], size), counts[counts >= kept / 10] / kept
    name, likely = np.unique(name, return_inverse=True)[1], probability >= 0.5
    members = np.bincount(name, likely, name.max(initial=-1) + 1).astype(int)
    large = np.flatnonzero(members >= FEWEST)
    evidence = chain.evidence(
        star[likely & (members >= FEWEST)[name]], np.r_[0, np.cumsum(members[large])], learned.sizes
    )
    rows = (members >= FEWEST)[name]
    return Groups(evidence, np.searchsorted(large, name[rows]), chain.order[star[rows]], probability[rows]).ranked()
