"""The global step: each object and each seed comes out once, whichever chunks found it."""

from collections.abc import Sequence

import numpy as np

from starkin.astrometry.candidate import Candidate, Seed
from starkin.astrometry.sky.index import identities
from starkin.core import sphere
from starkin.core.arrays import Array


def shared(a: Candidate, b: Candidate) -> float:
    """The share of a's members that b holds too."""
    _, i, j = np.intersect1d(identities(a.stars), identities(b.stars), assume_unique=True, return_indices=True)
    return float(np.minimum(a.probability[i], b.probability[j]).sum() / max(a.probability.sum(), 1e-9))


def without_repeats(candidates: Sequence[Candidate]) -> list[Candidate]:
    """Strongest first, leaving out any that overlaps a stronger one in phase space or takes its stars."""
    kept: list[Candidate] = []
    centres, radii = np.empty((len(candidates), 3)), np.empty(len(candidates))
    for candidate in sorted(candidates, key=lambda candidate: -candidate.evidence):
        body = candidate.body
        near = sphere.separation(centres[: len(kept)], body.centre) < 4 * (radii[: len(kept)] + body.radius_deg)
        rivals = [kept[index] for index in np.flatnonzero(near)]
        rivals = [r for r in rivals if not (body.stands_out_from(r.body) or r.body.stands_out_from(body))]
        if not any(rival.body.is_same(body) or shared(candidate, rival) > 0.5 for rival in rivals):
            centres[len(kept)], radii[len(kept)] = body.centre, body.radius_deg
            kept.append(candidate)
    return kept


def distinct_seeds(seeds: Sequence[Seed]) -> list[Seed]:
    """The seeds of all passes, with each star left only in the first seed that has it."""
    if not seeds:
        return []
    first = np.zeros(sum(len(seed.stars) for seed in seeds), bool)
    first[np.unique(np.concatenate([identities(seed.stars) for seed in seeds]), return_index=True)[1]] = True
    masks = np.split(first, np.cumsum([len(seed.stars) for seed in seeds])[:-1])
    return [Seed(seed.chunk_id, seed.method, seed.stars[new]) for seed, new in zip(seeds, masks) if new.any()]


def seed_owners(seeds: Sequence[Seed], objects: Sequence[Candidate]) -> Array:
    """For each seed, the object that holds most of its stars, or -1 if none holds a tenth."""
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
        owners[index] = votes.argmax() - 1 if votes.max() >= 0.1 * len(wanted) else -1
    return owners
