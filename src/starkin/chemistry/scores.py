"""How good groups are (Price-Jones & Bovy 2019, sections 3.2 and 3.3)."""

import numpy as np
from astropy.table import Table
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from starkin.chemistry.dbscan import LARGE
from starkin.core.arrays import Array

RECOVERED = 0.7  # the homogeneity and completeness that count as a recovery
_NEIGHBOURS = 20  # groups, against which a silhouette is measured
_DRAWS = 100  # each of
_DRAWN = 10  # clusters
_QUARTILES = (0.25, 0.5, 0.75)
_SAMPLE = 60  # stars that stand for a large group in medians of distances


def members_of(labels: Array) -> list[Array]:
    """The stars of each label from 0 up."""
    order = np.argsort(labels, kind="stable")
    return np.split(order, np.searchsorted(labels[order], np.arange(labels.max(initial=-1) + 1)))[1:]


def _median(values: Array) -> Array:
    """Down the first axis. For a few thousand values this is five times faster than NumPy's."""
    ordered = np.sort(values, axis=0)
    return (ordered[(len(values) - 1) // 2] + ordered[len(values) // 2]) / 2


def silhouettes(points: Array, groups: list[Array]) -> Array:
    """Median distances within each group against those to the 20 nearest groups (equations 8 to 10)."""
    if len(groups) < 2:
        return np.full(len(groups), np.nan)
    samples = [points[stars[:: len(stars) // _SAMPLE + 1]] for stars in groups]
    middles = np.array([_median(sample) for sample in samples])
    nearest = KDTree(middles).query(middles, range(2, min(_NEIGHBOURS + 1, len(groups)) + 1))[1]
    inner = np.zeros(len(groups))
    outer = np.empty(len(groups))
    for at, (sample, others) in enumerate(zip(samples, nearest)):
        distances = cdist(sample, np.concatenate([sample, *(samples[other] for other in others)]))
        within, between = np.hsplit(distances, [len(sample)])
        if len(sample) > 1:
            inner[at] = _median(within[np.tri(len(sample), k=-1, dtype=bool)])
        outer[at] = _median(between.ravel())
    return (outer - inner) / np.maximum(np.maximum(outer, inner), 1e-300)


def match_groups(group: Array, cluster: Array, sizes: Array) -> Table:
    """For each group, the cluster that gave it most stars, and their homogeneity and completeness (equations 5, 6).

    `group` and `cluster` (-1: field) are given for each member; `sizes` are the clusters' true sizes.
    """
    ids, found = np.unique(group, return_counts=True)
    (groups, clusters), shared = np.unique(np.stack([group, cluster])[:, cluster >= 0], axis=1, return_counts=True)
    best = np.full(len(ids), -1)
    most = np.zeros(len(ids), int)
    order = np.argsort(shared, kind="stable")  # the largest share is written last
    at = np.searchsorted(ids, groups[order])
    best[at] = clusters[order]
    most[at] = shared[order]
    true = np.r_[sizes, 0][best]
    table = Table({"id": ids, "n_members": found, "cluster": best, "n_true": true, "homogeneity": most / found})
    table["completeness"] = most / np.maximum(true, 1)
    table["recovered"] = (table["homogeneity"] >= RECOVERED) & (table["completeness"] >= RECOVERED)
    return table


def recovered_clusters(matches: Table, sizes: Array, larger_than: int = LARGE) -> Array:
    """For each true cluster above that size, whether a group recovers it."""
    return np.isin(np.flatnonzero(sizes > larger_than), matches["cluster"][matches["recovered"]])


def recovery_of_labels(labels: Array, truth: Array, larger_than: int = LARGE) -> Array:
    sizes = np.bincount(truth + 1)[1:]
    return recovered_clusters(match_groups(labels[labels >= 0], truth[labels >= 0], sizes), sizes, larger_than)


def draws_of_ten(recovered: Array, rng: np.random.Generator) -> Array:
    """The paper's recovery fraction: quartiles over 100 draws of ten clusters (section 4.4)."""
    if not len(recovered):
        return np.full(3, np.nan)
    drawn = min(_DRAWN, len(recovered))
    fractions = rng.hypergeometric(recovered.sum(), (~recovered).sum(), drawn, _DRAWS) / drawn
    return np.quantile(fractions, _QUARTILES)
