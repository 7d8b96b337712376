"""A mixture of Gaussians with full covariances: the smooth model of a survey's chemistry."""

from dataclasses import dataclass

import numpy as np

from starkin.core.arrays import Array

_COMPONENTS, _SAMPLE = 16, 12_000


@dataclass(frozen=True)
class Gaussians:
    weights: Array  # (k,)
    means: Array  # (k, d)
    covariances: Array  # (k, d, d)

    def marginal(self, dimensions: Array) -> Gaussians:
        return Gaussians(self.weights, self.means[:, dimensions], self.covariances[:, dimensions][:, :, dimensions])

    def sample(self, size: int, rng: np.random.Generator) -> Array:
        which = rng.choice(len(self.weights), size, p=self.weights / self.weights.sum())
        draws = rng.standard_normal((size, self.means.shape[1]))
        for j, root in enumerate(np.linalg.cholesky(self.covariances)):
            draws[which == j] = self.means[j] + draws[which == j] @ root.T
        return draws

    def sample_given(self, known: Array, rng: np.random.Generator) -> Array:
        """The last dimensions, drawn for each of these values (n, d) of the first."""
        own, rest = slice(known.shape[1]), slice(known.shape[1], None)
        shares = self.marginal(np.arange(known.shape[1])).shares(known)[0]
        which = (np.cumsum(shares, axis=0)[:-1] < rng.random(len(known))).sum(axis=0)
        regressions = np.linalg.solve(self.covariances[:, own, own], self.covariances[:, own, rest])
        roots = np.linalg.cholesky(self.covariances[:, rest, rest] - self.covariances[:, rest, own] @ regressions)
        means = self.means[which, rest] + np.vecmat(known - self.means[which, own], regressions[which])
        return means + np.matvec(roots[which], rng.standard_normal(means.shape))

    def shares(self, points: Array) -> tuple[Array, Array]:
        """Each component's share (k, n) of each point, and the points' log densities."""
        roots = np.linalg.cholesky(self.covariances)
        logs = np.empty((len(self.weights), len(points)))
        for j, inverse in enumerate(np.linalg.inv(roots)):
            whitened = (points - self.means[j]) @ inverse.T
            logs[j] = np.log(self.weights[j] * inverse.diagonal().prod()) - np.vecdot(whitened, whitened) / 2
        peak = logs.max(axis=0)
        shares = np.exp(logs - peak)
        total = shares.sum(axis=0)
        return shares / total, peak + np.log(total) - points.shape[1] / 2 * np.log(2 * np.pi)


def improved(model: Gaussians, points: Array, weights: Array, iterations: int) -> Gaussians:
    """By expectation-maximisation. Each covariance is pulled towards the pooled one, so none collapses onto a clump."""
    pull = points.shape[1] + 2
    jitter = np.diag(1e-8 * points.var(axis=0) + 1e-14)
    for _ in range(iterations):
        shares = model.shares(points)[0] * weights + 1e-12
        counts = shares.sum(axis=1)
        means = shares @ points / counts[:, None]
        scatter = np.array([(points - mean).T * share @ (points - mean) for mean, share in zip(means, shares)])
        pooled = scatter.sum(axis=0) / counts.sum()
        covariances = (scatter + pull * pooled) / (counts + pull)[:, None, None] + jitter
        model = Gaussians(counts / counts.sum(), means, covariances)
    return model


def fit_gaussians(
    points: Array, rng: np.random.Generator, *, iterations: int = 24, start: Gaussians | None = None
) -> Gaussians:
    """Fit a sample of the points, with fewer components if they are few."""
    points = points[rng.permutation(len(points))[:_SAMPLE]]
    size, dimensions = points.shape
    count = int(np.clip(size // (8 * dimensions), 1, _COMPONENTS))
    pooled = np.atleast_2d(np.cov(points.T, bias=True))
    pooled += np.diag(1e-8 * pooled.diagonal() + 1e-14)
    start = start or Gaussians(np.full(count, 1 / count), points[:count], np.tile(pooled, (count, 1, 1)))
    return improved(start, points, np.ones(size), iterations)
