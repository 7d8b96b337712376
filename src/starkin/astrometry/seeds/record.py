"""Each seed comes out once, whichever chunks found it, and knows the object that grew from it."""

from collections.abc import Sequence

import numpy as np

from starkin.astrometry.candidate import Candidate, Seed
from starkin.astrometry.sky.index import identities
from starkin.core.arrays import Array

_HELD = 0.1  # the least share of a seed's stars that its object holds


def distinct_seeds(seeds: Sequence[Seed]) -> list[Seed]:
    """The seeds of all passes, with each star left only in the first seed that has it."""
    if not seeds:
        return []
    first = np.zeros(sum(len(seed.stars) for seed in seeds), bool)
    first[np.unique(np.concatenate([identities(seed.stars) for seed in seeds]), return_index=True)[1]] = True
    masks = np.split(first, np.cumsum([len(seed.stars) for seed in seeds])[:-1])
    return [Seed(seed.chunk_id, seed.method, seed.stars[new]) for seed, new in zip(seeds, masks) if new.any()]


def seed_owners(seeds: Sequence[Seed], objects: Sequence[Candidate]) -> Array:
    """For each seed, the object that holds most of its stars, or -1 if none holds enough."""
    owners = np.full(len(seeds), -1)
    names = np.concatenate([[-1], *(identities(found.stars) for found in objects)])
    probability = np.concatenate([[0], *(found.probability for found in objects)])
    which = np.repeat(np.arange(len(objects) + 1), [1, *(len(found.stars) for found in objects)])
    order = np.lexsort([-probability, names])
    names = names[order]
    for index, seed in enumerate(seeds):
        wanted = identities(seed.stars)
        at = np.minimum(np.searchsorted(names, wanted), len(names) - 1)
        votes = np.bincount(which[order[at]], probability[order[at]] * (names[at] == wanted))
        owners[index] = votes.argmax() - 1 if votes.max() >= _HELD * len(wanted) else -1
    return owners
