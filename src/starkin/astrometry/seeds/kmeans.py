"""Seeds from k-means on proper motions (Gökçen, Garcia-Sciveres & Ju 2024, sections 3.2 to 4)."""

from dataclasses import dataclass

import numpy as np

from starkin.astrometry.inference import moves
from starkin.astrometry.inference.absorbed import claim
from starkin.astrometry.inference.scene import Scene
from starkin.astrometry.seeds.anchors import Anchors
from starkin.astrometry.seeds.marked import start_from
from starkin.astrometry.sky.chunks import CHUNK_STARS
from starkin.astrometry.sky.index import identities
from starkin.core import sphere
from starkin.core.arrays import Array
from starkin.io.stars import Stars
from starkin.kernels import star_matrix as m
from starkin.kernels.device import CPU, Device
from starkin.kernels.lloyd import random_start

CENTRES = (250, 600)
BINS = 20
ITERATIONS = 25  # FAISS's default
_SEED_CELLS = 3
_OUTLIER = 1.25  # cells beyond the gap must hold this many times the stars of the fullest cell before it
_GATHERED = 6.0  # standard deviations
_AT_REST = 0.5  # mas/yr
_HELD = 0.3  # a seed is passed over if this share of its stars has been tried, or is in a component
_ANCHORS = 200  # of a seed's stars
_RINGS = 5  # and as many sectors, in which stars are counted on the sky
_RING_SAMPLE = 2000  # stars that set the rings' edges
_EXTREME = 0.1  # the share of stars that are the most crowded in motion, and the share that are the least
_ALIKE_CHI2 = 9.0  # within which a star moves like a seed
_CLAIMED = 0.95  # the probability of such a star; the field keeps the rest
_FULL_CHUNK = CHUNK_STARS / 2**0.5  # stars; halving leaves none smaller in a sky that is filled
_MOST_REDUCTION = 6  # the factor by which a smaller chunk may have fewer cells,
_CELL_STARS = 4  # unless it lacks so many stars for each
_CHANCE_STARS = 5  # that a cell's crowding does not count, since a few may lie close by chance


def _cells_for(stars: int, usual: int) -> int:
    """A small chunk gets fewer cells of the same size."""
    in_proportion = round(usual * min(stars / _FULL_CHUNK, 1))
    return min(max(in_proportion, usual // _MOST_REDUCTION), max(stars // _CELL_STARS, 1))


@dataclass(frozen=True)
class Cells:
    """One pass of k-means over one chunk."""

    centres: Array
    labels: Array
    counts: Array

    @classmethod
    def of(cls, chunks: list[Array], rngs: list[np.random.Generator], device: Device = CPU) -> list[list[Cells]]:
        """Both passes over each chunk from `on_map`."""
        motions = [chunk[m.U : m.P] for chunk in chunks]
        problems = []
        for at, (points, rng) in enumerate(zip(motions, rngs)):
            for k in CENTRES:
                start = random_start(points.T, _cells_for(points.shape[1], k), rng)
                problems.append((at, np.ascontiguousarray(start, float)))
        results = zip(problems, device.lloyd(motions, problems, ITERATIONS))
        cells = [cls(centres, labels, counts) for (_, centres), (labels, counts) in results]
        return [cells[first : first + len(CENTRES)] for first in range(0, len(cells), len(CENTRES))]

    def has_gap(self, bins: int = BINS) -> bool:
        """The gap test: is there an empty bin above the bulk of the cells, with much fuller cells beyond it?"""
        heights, edges = np.histogram(self.counts, bins)
        for edge in edges[:-1][(heights == 0) & (edges[:-1] > np.median(self.counts))]:
            if self.counts.max() > _OUTLIER * self.counts[self.counts < edge].max():
                return True
        return False

    def fullest(self) -> Array:
        return np.argsort(-self.counts, kind="stable")[:_SEED_CELLS]

    def crowding(self, chunk: Array) -> Array:
        """For each star, the share of stars in cells that are more crowded in motion than its own."""
        offsets = chunk[m.U : m.P].T - self.centres.take(self.labels, axis=0)
        scatter = np.bincount(self.labels, np.vecdot(offsets, offsets), len(self.counts))
        order = np.argsort(-(np.maximum(self.counts - _CHANCE_STARS, 0) ** 2) / (scatter + 1e-9), kind="stable")
        before = np.cumsum(self.counts[order]) - self.counts[order]
        return (before / len(offsets))[np.argsort(order)][self.labels]


def on_map(stars: Stars, centre: Array) -> Array:
    """Places and motions on one flat map. Near a pole, pmra and pmdec would smear a cluster into a ring."""
    data = np.empty((m.ROWS, len(stars)), np.float32)
    m.fill(data, stars, sphere.axes(*sphere.ra_dec(centre)))
    return data[: m.P].copy()


def _sky_cells(x: Array, y: Array) -> Array:
    """Rings of sectors about the chunk's centre, with about equal numbers of stars."""
    radius2 = x * x + y * y
    edges = np.quantile(radius2[:: len(x) // _RING_SAMPLE + 1], np.arange(1, _RINGS) / _RINGS)
    sectors = (np.arctan2(y, x) * (_RINGS / 2 / np.pi) + _RINGS / 2).astype(int) % _RINGS
    return _RINGS * np.searchsorted(edges, radius2) + sectors


def _is_gathered(marked: Array, crowding: Array, cells: Array) -> bool:
    """Do the marked stars lie otherwise on the sky than those in the far wings in motion, which are surely field?"""
    found, wings = (np.bincount(cells[chosen], minlength=_RINGS**2) for chosen in (marked, crowding > 1 - _EXTREME))
    both = found + wings
    share = found.sum() / both.sum()
    chi2 = ((found - share * both) ** 2 / (both * share * (1 - share) + 1e-9)).sum()
    freedom = _RINGS**2 - 1
    return bool(chi2 > freedom + _GATHERED * np.sqrt(2 * freedom))


def find_seeds(chunk: Array, passes: list[Cells], halo: bool) -> list[tuple[str, Array]]:
    """For each seed of one chunk: the test that it passed, and a mask of its stars."""
    seeds = []
    places = _sky_cells(*chunk[:2])
    crowding = passes[0].crowding(chunk)
    for k, cells in zip(CENTRES, passes):
        for cell in cells.fullest() if cells.has_gap() else []:
            marked = cells.labels == cell
            # Quasars are at rest and spread evenly. A distant dwarf is nearly at rest too, but in one place.
            if not halo or np.hypot(*cells.centres[cell]) > _AT_REST or _is_gathered(marked, crowding, places):
                seeds.append((f"gap k={k}", marked))
    # A signal that rivals the field fills many cells and leaves no gap, but the peak in motion gathers on the sky.
    if not passes[0].has_gap() and _is_gathered(crowding < _EXTREME, crowding, places):
        seeds.append(("strong", crowding < _EXTREME))
    return seeds


def _like(scene: Scene, marks: Array) -> Array:
    """Nearly 1 for the stars whose motion is within their errors of the marked stars'."""
    motion = scene.patch.data[m.U : m.P]
    variance = scene.patch.data[m.C_UU : m.C_PP]
    offsets = motion - np.median(motion[:, marks], axis=1, keepdims=True)
    chi2 = (offsets**2 / (variance + 2 * (offsets[:, marks] ** 2).mean())).sum(axis=0)
    return (chi2 < _ALIKE_CHI2) * scene.patch.real * _CLAIMED


def add_kmeans_seeds(scene: Scene, seeds: list[Stars], device: Device) -> None:
    """Add to the scene what the seeds grow into."""
    patch = scene.patch
    names = identities(patch.stars)[patch.source]
    tried = np.zeros(len(patch.real), bool)
    for seed in seeds:
        marks = np.isin(names, identities(seed)) & patch.real
        held = np.maximum(1 - scene.field_density / scene.density, tried)
        if not marks.any() or held[marks].mean() > _HELD:
            continue
        # A seed is the peak of its population, so the field's model has absorbed the stars around it as well.
        if not claim(scene, start_from(patch, marks * 1.0), _like(scene, marks)):
            anchors = Anchors(scene.patch, scene.density / scene.total, device)
            best = np.flatnonzero(marks)[np.argsort(-anchors.leverage[marks], kind="stable")[:_ANCHORS]]
            scores, radii = anchors.score(best)
            moves.add(scene, anchors.start(best[scores.argmax()], radii[scores.argmax()]))
        tried |= marks
