"""Each fast kernel against a plain version."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.stats import multivariate_normal
from sklearn.cluster import DBSCAN

import starkin
from starkin.chemistry.mixture import Chain, Sizes
from starkin.chemistry.settle import settled
from starkin.chemistry.space import Field, Scatter, make_space
from starkin.kernels.blocks import sort_into_blocks
from starkin.kernels.cluster_marginal import group_ratios
from starkin.kernels.gaussians import Gaussians
from starkin.kernels.neighbours import count_neighbours, fill_neighbours
from starkin.kernels.soft_members import Pairs, likeliest_components, log_ratios, neighbours_groups, summed


@pytest.mark.parametrize("seed", range(12))
def test_kmeans_is_plain_lloyd(seed):
    rng = np.random.default_rng(seed)
    size, dimensions = int(rng.choice([1, 7, 33, 257, 2100, 5000])), 2 + (seed == 11)
    points = rng.standard_t(2, (size, dimensions)) * 10.0 ** rng.integers(-3, 4)
    centres = points[rng.choice(size, min(size, rng.integers(1, 80)), replace=False)]
    ours, labels = starkin.kmeans(points, len(centres), iterations=8, start=centres)
    for _ in range(8):
        nearest = cdist(points, centres).argmin(axis=1)
        centres = np.array(
            [points[nearest == j].mean(axis=0) if (nearest == j).any() else old for j, old in enumerate(centres)]
        )
    np.testing.assert_allclose(ours, centres, rtol=1e-7, atol=1e-10 * np.abs(points).max())
    np.testing.assert_array_equal(labels, cdist(points, centres).argmin(axis=1))


def test_kmeans_takes_identical_points():
    centres, labels = starkin.kmeans(np.full((100, 2), 3.0), 4)
    assert (centres == 3).all() and (labels == 0).all()


@pytest.mark.parametrize("seed", range(16))
def test_dbscan_is_scikit_learns_in_any_order(seed):
    rng = np.random.default_rng(seed)
    size, dimensions, least = (
        int(rng.choice([1, 5, 70, 900, 6000])),
        int(rng.choice([1, 2, 15, 20])),
        int(rng.integers(1, 7)),
    )
    points = rng.normal(size=(60, dimensions))[rng.integers(60, size=size)] + rng.normal(0, 0.1, (size, dimensions))
    # On a grid, many pairs lie exactly at epsilon.
    points, eps = (np.round(points * 8) + 1e4, 2.0) if seed % 2 else (points, rng.uniform(0.01, 0.14) * dimensions**0.5)
    theirs, labels = (
        DBSCAN(eps, min_samples=least, algorithm="kd_tree").fit(points),
        starkin.dbscan(points, eps, least, workers=3),
    )
    core = theirs.core_sample_indices_
    np.testing.assert_array_equal(labels[core], theirs.labels_[core])
    np.testing.assert_array_equal(labels < 0, theirs.labels_ < 0)
    for border in np.setdiff1d(np.flatnonzero(labels >= 0), core)[:50]:
        apart = np.linalg.norm(points[core] - points[border], axis=1)
        assert labels[border] in labels[core][apart == apart.min()]
    order = rng.permutation(size)
    shuffled = starkin.dbscan(points[order], eps, least, workers=1)
    assert len(set(zip(labels[order], shuffled))) == len(set(labels)) == len(set(shuffled))
    np.testing.assert_array_equal(shuffled < 0, labels[order] < 0)


def test_dbscan_with_everything_a_neighbour():
    assert (starkin.dbscan(np.random.default_rng(0).normal(size=(150_000, 15)), 1e9) == 0).all()


@pytest.mark.parametrize("points", [[[0, np.nan]], [], [1, 2, 3], np.ma.masked_equal([[1, 2], [3, 4]], 4)])
def test_kernels_refuse_bad_points(points):
    for kernel in starkin.dbscan, starkin.kmeans:
        with pytest.raises(starkin.InputError, match="points must"):
            kernel(points, 1)


@pytest.mark.parametrize("size", [9, 65, 1500])
def test_neighbours_are_the_nearest(size):
    points = np.random.default_rng(size).normal(size=(size, 12)) * np.geomspace(1, 20, 12)
    blocks, nearest = sort_into_blocks(points), np.empty((size, 8), np.int32)
    fill_neighbours(blocks, nearest, 0, len(blocks.values), 800)
    apart = cdist(points[blocks.order], points[blocks.order])
    np.testing.assert_allclose(np.sort(np.take_along_axis(apart, nearest, 1)), np.sort(apart)[:, 1:9], rtol=1e-4)


@pytest.mark.parametrize("size", [1, 65, 3000])
def test_neighbours_are_counted_within_a_radius(size):
    points = np.random.default_rng(size).normal(size=(size, 6)) * np.geomspace(0.3, 3, 6)
    counts, apart = count_neighbours(sort_into_blocks(points), 1.0), cdist(points, points)
    assert ((apart < 0.9999).sum(axis=1) - 1 <= counts).all() and (counts <= (apart < 1.0001).sum(axis=1) - 1).all()


def small_chain(values):
    size, dimensions = values.shape
    spread = np.diag(np.linspace(2, 6, dimensions)) + 0.5
    scatter = Scatter(np.eye(dimensions), freedom=3000.0)
    space = replace(make_space(values, np.ones(values.shape), np.zeros((size, 2))), scatter=scatter)
    chain = Chain(space, np.arange(size), np.random.default_rng(0), 1)
    chain.use(space, Field(Gaussians(np.ones(1), np.zeros((1, dimensions)), (spread + np.eye(dimensions))[None])))

    def log_marginal(stars):
        joint = np.kron(np.ones((len(stars), len(stars))), spread) + np.eye(len(stars) * dimensions)
        return multivariate_normal(cov=joint).logpdf(values[chain.order][list(stars)].ravel())

    return chain, log_marginal


@pytest.mark.parametrize("dimensions", [3, 16, 19])
def test_cluster_marginal_is_the_gaussian_integral(dimensions):
    chain, log_marginal = small_chain(np.random.default_rng(0).normal(1, 1, (5, dimensions)))
    expected = log_marginal(range(5)) - sum(log_marginal([i]) for i in range(5))
    assert group_ratios(chain.model, np.arange(5), np.array([0, 5]))[0] == pytest.approx(expected, abs=0.1)


def partitions(items):
    if not items:
        yield []
    for rest in partitions(items[1:]) if items else ():
        yield [[items[0]], *rest]
        yield from ([*rest[:at], [items[0], *rest[at]], *rest[at + 1 :]] for at in range(len(rest)))


def test_sampler_draws_from_the_exact_posterior():
    """Seven stars have 877 partitions, few enough to sum, and enough for split and merge to act."""
    chain, log_marginal = small_chain(np.random.default_rng(1).normal(0, 1.3, (7, 3)))
    sizes, exact, drawn = Sizes(3, 1.5, 2.1), np.zeros((7, 7)), np.zeros((7, 7))
    marginal, prior = cache(log_marginal), sizes.log_prior(7)
    for partition in partitions(list(range(7))):
        weight = np.exp(sum(marginal(tuple(part)) + prior[len(part)] for part in partition) + 40)
        for part in partition:
            exact[np.ix_(part, part)] += weight
    for _ in range(8000):
        chain.sweep(sizes)
        drawn += chain.slots[:, None] == chain.slots
    np.testing.assert_allclose(drawn / 8000, exact / exact[0, 0], atol=0.04)


@pytest.mark.parametrize("seed", range(3))
def test_soft_members_are_judged_by_the_others_in_their_group(seed):
    """With sure members and Gaussian errors, that is a ratio of marginal likelihoods."""
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(9, 4)) + rng.normal(0, 2, 4)
    chain, log_marginal = small_chain(values)
    pairs = Pairs(np.arange(9), np.zeros(9, int), np.r_[np.ones(6), np.zeros(3)])
    sums = np.ones((1, 2, len(chain.model.mask)), np.float32)
    for _ in range(3):
        sums = summed(chain.model, pairs, sums)
    ratios = log_ratios(chain.model, pairs, sums, likeliest_components(chain.model, sums))
    others = [[other for other in range(6) if other != star] for star in range(9)]
    plain = [log_marginal([star, *own]) - log_marginal(own) - log_marginal([star]) for star, own in enumerate(others)]
    np.testing.assert_allclose(ratios, plain, atol=0.05)


def test_stars_are_offered_their_neighbours_groups():
    rng = np.random.default_rng(0)
    nearest, labels = rng.integers(50, size=(50, 4), dtype=np.int32), rng.integers(-1, 6, size=50)
    plain = {(star, group) for star in range(50) for group in labels[[star, *nearest[star]]] if group >= 0}
    assert sorted(zip(*neighbours_groups(nearest, labels, 6))) == sorted(plain)


def test_a_group_settles_on_the_same_members_from_any_start():
    rng = np.random.default_rng(0)
    chain, _ = small_chain(np.r_[rng.normal(0, 2.3, (300, 8)), rng.normal(2.5, 1, (30, 8))])
    own = np.flatnonzero(chain.order >= 300)
    results = []
    for stars in own[::3], np.r_[own[1::2], np.flatnonzero(chain.order < 4)]:
        pairs = settled(chain.model, chain.nearest, Pairs(stars, 0 * stars, np.ones(len(stars))), 2.1)
        results.append(np.bincount(pairs.star, pairs.probability, 330))
    np.testing.assert_allclose(*results, atol=0.01)
    assert (results[0][own] > 0.5).mean() > 0.9
