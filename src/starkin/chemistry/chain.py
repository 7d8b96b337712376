"""One run of the sampler over partitions of a survey's stars."""

from copy import copy

import numpy as np

from starkin.chemistry.groups import SURE
from starkin.chemistry.sizes import Sizes
from starkin.chemistry.space import Field, Space
from starkin.core.arrays import Array
from starkin.core.robust import robust_spread
from starkin.kernels.blocks import sort_into_blocks
from starkin.kernels.cluster_marginal import Model, group_ratios
from starkin.kernels.gibbs import State, by_cluster, move_stars
from starkin.kernels.neighbours import fill_neighbours
from starkin.kernels.split_merge import split_and_merge
from starkin.runs.threads import map_threads

NEIGHBOURS = 32  # whose clusters a star is offered
_MOST_BLOCKS = 800  # searched for one block's neighbours: exact up to 51,000 stars
_BLOCKS_AT_ONCE = 32  # in one thread's job
_STARS_FOR_A_PROPOSAL = 20  # to split or merge, in each sweep
_MOST_GROWTH = (4, 100_000)  # in one sweep no cluster passes so many times the largest, and so many stars more
_FEWEST_SURE = 5  # members of a sure group,
_SURE_MARGIN = 5.0  # whose evidence is this much above SURE for each
_FAR_TIGHTER = 0.5  # of the assumed scatter,
_FEWEST_TIGHT = 10  # in so many stars, makes a group sure too


def nearest_neighbours(points: Array, count: int, workers: int | None) -> tuple[Array, Array]:
    """An order in which neighbours are close, and each point's nearest, as places in that order."""
    blocks = sort_into_blocks(points)
    nearest = np.empty((len(points), min(count, len(points) - 1)), np.int32)

    def fill(first: int) -> None:
        fill_neighbours(blocks, nearest, first, min(first + _BLOCKS_AT_ONCE, len(blocks.values)), _MOST_BLOCKS)

    map_threads(fill, range(0, len(blocks.values), _BLOCKS_AT_ONCE), workers, "Finding neighbours")
    return blocks.order, nearest


class Chain:
    """Its stars are sorted so that neighbours are close in memory: its star i is the survey's order[i]."""

    model: Model
    lone: Array  # each star's component of the field, when it is alone
    _space: Space | None = None  # that the model was made of
    _field: Field | None = None

    def __init__(self, space: Space, labels: Array, rng: np.random.Generator, workers: int | None) -> None:
        self.rng = rng
        self.order, self.nearest = nearest_neighbours(space.whitened(), NEIGHBOURS, workers)
        _, first, which = np.unique(labels[self.order], return_index=True, return_inverse=True)
        self.slots = first[which].astype(np.int32)
        self.names = np.arange(len(space) + 1)

    def use(self, space: Space, field: Field) -> None:
        if space is not self._space or field is not self._field:
            self._space = space
            self._field = field
            self.model, self.lone = space.take(self.order).model(field, self.rng)
        self._make_state()

    def _make_state(self) -> None:
        size, _, width = self.model.stars.shape
        components = np.zeros(size, np.int32)
        components[self.slots] = self.lone
        clusters = np.empty((size, 2, width), np.float32)
        weights = np.empty((size, width), np.float32)
        self.state = State(self.slots, self.names, components, clusters, weights)

    def restarted(self) -> Chain:
        """Another chain on the same stars and model, with every star alone."""
        other = copy(self)
        other.slots = np.arange(len(self.slots), dtype=np.int32)
        other.names = np.arange(len(self.names))
        other._make_state()
        return other

    def sweep(self, sizes: Sizes) -> None:
        size = len(self.slots)
        largest = _MOST_GROWTH[0] * np.bincount(self.slots).max() + _MOST_GROWTH[1]
        log_sizes = sizes.log_prior(min(size, largest))
        move_stars(self.model, self.state, self.nearest, log_sizes, self.lone, self.rng.random((2, size)))
        stars = self.rng.integers(size, size=size // _STARS_FOR_A_PROPOSAL + 1)
        neighbours = self.nearest[stars, self.rng.integers(self.nearest.shape[1], size=len(stars))]
        split_and_merge(self.model, self.state, np.column_stack([stars, neighbours]), log_sizes, self.rng)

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
        """The members of the clusters that may teach the model."""
        members, edges = by_cluster(self.slots)
        counts = np.diff(edges)
        members = members[np.repeat(counts >= _FEWEST_SURE, counts)]
        counts = counts[counts >= _FEWEST_SURE]
        edges = np.r_[0, np.cumsum(counts)]
        evidence = self.evidence(members, edges, sizes)
        is_sure = evidence > SURE * counts + _SURE_MARGIN
        for at in np.flatnonzero(~is_sure & (evidence > 0) & (counts >= _FEWEST_TIGHT)):
            is_sure[at] = self._is_far_tighter(members[edges[at] : edges[at + 1]])
        return self.order[members[np.repeat(is_sure, counts)]]

    def _is_far_tighter(self, stars: Array) -> bool:
        """Than the scatter allows for. Chance fills the scatter, so such a group shows that the scatter is too wide."""
        values, variances = np.moveaxis(self.model.stars[stars][:, :, self.model.mask > 0], 1, 0)
        offsets = (values - np.median(values, axis=0)) / np.sqrt(variances)
        return bool(robust_spread(offsets.ravel()) < _FAR_TIGHTER)
