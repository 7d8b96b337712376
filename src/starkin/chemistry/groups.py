"""Groups of stars with their evidence, as every tagger gives them."""

from dataclasses import dataclass

import numpy as np

from starkin.core.arrays import Array

FEWEST = 3  # members of a group
LISTED = 0.1  # the least probability of a listed star
# A group may teach the model only with this much evidence per member. Faults in the smooth model give large groups
# with less, and learning from those would feed on itself.
SURE = 3.0
_MOST_OVERLAP = 0.2  # of a group that counts as new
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
