"""How a stream's density changes along it: its smooth run, its gaps, and the clumps that lie just off its track."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d

from starkin.astrometry.candidate import GAP
from starkin.astrometry.streams.corridor import CELL_DEG
from starkin.core.arrays import Array

_SMOOTHING_STARS = 10.0  # sure members, over which the density is smoothed,
_SMOOTHING_CELLS = (0.7, 4.0)  # within these limits
_GAP_CELLS = (1, 2, 3, 5, 8)  # the lengths that are tried
_FLANK_CELLS = 6
_GAP_SIGMAS = 3.0  # by which each flank must be the denser
_TRIAL_FACTORS = np.r_[0, np.geomspace(0.03, 10, 30)]  # on the stream's mean share
_CLUMP_DEG = np.array([1.5, 0.25])  # the Gaussian widths of a clump beside a thin stream, along it and across
_FARTHEST_CLUMP_DEG = 1.7
_CLUMP_SIGMAS = 1.5  # standard errors that are taken off each clump, so that one without support vanishes
_CLUMP_STARS = 5.0  # in each, at the start
_CLUMP_ITERATIONS = 30
_CLUMP_SPACING = 1.5  # of their widths


class Sample(NamedTuple):
    """Stars or cells of stars along a track, which starts at 0."""

    along: Array
    offsets: Array
    profile: Array  # s for a share of 1
    values: Array  # a star's odds against the background, or a cell's number of stars

    @property
    def cells(self) -> Array:
        return (self.along / CELL_DEG).astype(int)


class Density(NamedTuple):
    """In each cell along the track."""

    shares: Array
    members: Array
    errors: Array


def smooth_density(stars: Sample, cells: Sample, membership: Array, shares: Array) -> Density:
    """One step of expectation-maximisation from these shares, in which the stars have this membership."""
    count = len(shares)
    room = np.bincount(cells.cells, cells.values * cells.profile / (1 + shares[cells.cells] * cells.profile), count)
    found = np.bincount(stars.cells, membership, count)
    sure = np.bincount(stars.cells, membership**2, count)
    span = float(np.clip(_SMOOTHING_STARS / (sure.mean() + 1e-9), *_SMOOTHING_CELLS))
    found, sure, usual_room = gaussian_filter1d(np.array([found, sure, room]), span, axis=1)
    shares = (found + 1e-9) / (usual_room + 1e-9)
    relative = (2 * np.sqrt(np.pi) * span * sure + 1) ** -0.5
    return Density(shares, found, found * relative)


def find_gaps(stars: Sample, cells: Sample, share: float, count: int) -> Array:
    """Stretches that have fewer members for each field star than both of their flanks. A hole in the data is none.

    Against each flank, σ² is twice the gain in log likelihood from giving the two their own densities.
    """
    shares = share * _TRIAL_FACTORS
    logs = np.array(
        [
            np.bincount(stars.cells, np.log1p(one * stars.profile * stars.values), count)
            - np.bincount(cells.cells, cells.values * np.log1p(one * cells.profile), count)
            for one in shares
        ]
    )
    summed = np.pad(np.cumsum(logs, axis=1), ((0, 0), (1, 0)))
    trials = [(first, first + length) for length in _GAP_CELLS for first in range(2, count - length - 1)]
    if not trials:
        return np.empty(0, GAP)
    firsts, lasts = np.transpose(trials)
    inside = summed[:, lasts] - summed[:, firsts]
    before = summed[:, firsts] - summed[:, np.maximum(firsts - _FLANK_CELLS, 0)]
    after = summed[:, np.minimum(lasts + _FLANK_CELLS, count)] - summed[:, lasts]
    flanks = np.array([before, after])
    gains = flanks.max(axis=1) + inside.max(axis=0) - (flanks + inside).max(axis=1)
    sigmas = np.sqrt(2 * np.maximum(gains * (flanks.argmax(axis=1) > inside.argmax(axis=0)), 0)).min(axis=0)
    depths = 1 - shares[inside.argmax(axis=0)] / np.maximum(shares[flanks.sum(axis=0).argmax(axis=0)], 1e-30)

    gaps = []
    while sigmas[best := sigmas.argmax()] >= _GAP_SIGMAS:
        middle = CELL_DEG * (firsts[best] + lasts[best]) / 2
        length = CELL_DEG * (lasts[best] - firsts[best])
        gaps.append((middle, length, depths[best], sigmas[best]))
        sigmas[(firsts <= lasts[best]) & (lasts >= firsts[best])] = 0
    return np.array(sorted(gaps), GAP)


def off_track_odds(stars: Sample, cells: Sample, on_track: Array, width: float) -> Array:
    """The odds that clumps beside the track add to each star, which has the odds `on_track` without them.

    A passing mass throws stars off a stream, as in the spur of GD-1. The clumps are Gaussians on a grid.
    """
    sides = np.arange(2 * width + _CLUMP_DEG[1], _FARTHEST_CLUMP_DEG, _CLUMP_SPACING * _CLUMP_DEG[1])
    middles = np.arange(0, cells.along.max() + 1, _CLUMP_SPACING * _CLUMP_DEG[0])

    def profiles(sample: Sample) -> tuple[Array, Array]:
        along = np.exp(-(((sample.along - middles[:, None]) / _CLUMP_DEG[0]) ** 2) / 2)
        return along, np.exp(-(((sample.offsets - np.r_[-sides, sides][:, None]) / _CLUMP_DEG[1]) ** 2) / 2)

    along, across = profiles(cells)
    rooms = along * cells.values @ across.T + 1e-9
    along, across = profiles(stars)
    shares = _CLUMP_STARS / np.maximum(rooms, 1)
    for _ in range(_CLUMP_ITERATIONS):
        odds = stars.values * (along * (shares @ across)).sum(axis=0)
        weights = stars.values / (1 + on_track + odds)
        found = along * weights @ across.T
        noise = np.sqrt((along * weights) ** 2 @ across.T**2)
        shares *= np.maximum(found - _CLUMP_SIGMAS * noise, 0) / rooms
    return stars.values * (along * (shares @ across)).sum(axis=0)
