"""Groups of stars with their evidence, as every tagger gives them."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from starkin.core.arrays import Array

FEWEST = 3  # members of a group
LISTED = 0.1  # the least probability of a listed star
# A group may teach the model only with this much evidence per member. Faults in the smooth model give large groups
# with less, and learning from those would feed on itself.
SURE = 3.0
_MOST_OVERLAP = 0.2  # of the smaller of two groups, for them to be different ones
_MOST_BY_SIZE = 10.0  # evidence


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
        """Each of so many stars' group, or -1."""
        labels = np.full(size, -1)
        likely = self.probability >= 0.5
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

    def only(self, are_kept: Array) -> Groups:
        rows = are_kept[self.group]
        numbers = np.cumsum(are_kept) - 1
        return Groups(self.evidence[are_kept], numbers[self.group[rows]], self.star[rows], self.probability[rows])

    def first(self, count: int) -> Groups:
        return self.only(np.arange(len(self.evidence)) < count)

    def _rivalries(self, other: Groups, stars: int) -> tuple[Array, Array]:
        """The pairs of one of these groups and one of the other's that share much of the smaller one."""
        ours, theirs = (
            csr_array((one.probability, (one.group, one.star)), (len(one.evidence), stars)) for one in (self, other)
        )
        shared = (ours @ theirs.T).tocoo()
        are_rivals = shared.data > _MOST_OVERLAP * np.minimum(ours.sum(1)[shared.row], theirs.sum(1)[shared.col])
        return shared.row[are_rivals], shared.col[are_rivals]

    def pooled_with(self, other: Groups, stars: int) -> Groups:
        """With those of another chain's groups that these lack, or have in a weaker form.

        A group takes the place of its rivals if it has more evidence than they have together. The newcomers share what
        is left of each star.
        """
        ours, theirs = self._rivalries(other, stars)
        to_beat = np.bincount(theirs, np.maximum(self.evidence[ours], 0), len(other.evidence))
        are_beaten = np.isin(np.arange(len(self.evidence)), ours[(other.evidence > to_beat)[theirs]])
        kept = self.only(~are_beaten)
        new = other.only(~np.isin(np.arange(len(other.evidence)), theirs[~are_beaten[ours]]))

        left = 1 - np.bincount(kept.star, kept.probability, stars)
        probability = np.minimum(new.probability, left[new.star])
        rows = probability >= LISTED
        both = Groups(
            evidence=np.r_[kept.evidence, new.evidence],
            group=np.r_[kept.group, len(kept.evidence) + new.group[rows]],
            star=np.r_[kept.star, new.star[rows]],
            probability=np.r_[kept.probability, probability[rows]],
        )
        return both.only(both.sizes >= FEWEST).ranked()
