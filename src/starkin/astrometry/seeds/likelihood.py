"""Seeds for the default search: objects that hide in the field's model, and then anchors."""

from collections.abc import Iterator

import numpy as np

from starkin.astrometry.inference.absorbed import claim
from starkin.astrometry.inference.scene import Scene
from starkin.astrometry.model.field import FIXED, least_variances
from starkin.astrometry.seeds.anchors import add_from_anchors
from starkin.astrometry.seeds.marked import gathering, start_from
from starkin.core.arrays import Array
from starkin.io.stars import Stars
from starkin.kernels import star_matrix as m
from starkin.kernels.device import Device

_MOST_HIDDEN = 6  # in one patch
_COLD = 2.0  # a term may hide an object if it is within this factor of the coldest that the field allows,
_GLOBULAR = 0.8  # mas/yr: or as cold as a globular,
_GATHERED = 6.0  # and its stars gather in one place by this many standard deviations,
_AT_FLOOR = 1.15  # or it is within this factor of the coldest
_FEWEST_IN_TERM = 30  # stars
_SEED_STARS = 100  # a sample, since a term can be most of its chunk and every seed is kept to the end


def _suspect_terms(scene: Scene, tried: Array) -> Iterator[tuple[float, Array]]:
    """Each term of the field that may hide an object: how strongly its stars gather, and their marks."""
    patch = scene.patch
    field = scene.field
    widths = np.sqrt(field.covariances[:, [0, 1], [0, 1]].max(axis=1))
    coldest = np.sqrt(least_variances(patch, field.means)[:, 0])
    blur = np.sqrt(np.median(patch.data[m.C_UU]))
    cold = np.flatnonzero(widths[: 1 - FIXED] < np.maximum(_COLD * coldest, np.hypot(_GLOBULAR, blur))[: 1 - FIXED])
    if not len(cold):
        return
    marks = field.parts() / scene.density.astype(np.float32) * patch.real
    for term in cold:
        stars = marks[term].sum()
        if stars < _FEWEST_IN_TERM or marks[term] @ tried > stars / 2:
            continue
        excess = gathering(patch, marks[term]).excess
        if excess > _GATHERED or (term < len(widths) - FIXED and widths[term] < _AT_FLOOR * coldest[term]):
            # One object may be spread over several terms.
            apart = np.hypot(*(field.means[:, :2] - field.means[term, :2]).T)
            alike = (apart < np.maximum(widths, widths[term])) & (widths < 2 * widths[term] + _GLOBULAR)
            yield excess, marks[alike].sum(axis=0)


def add_likelihood_seeds(scene: Scene, core: Array, device: Device) -> list[Stars]:
    """Add to the scene what its seeds grow into, with anchors among the `core` columns. Returns each seed's stars."""
    patch = scene.patch
    seeds: list[Array] = []
    tried = np.zeros(len(patch.real))
    while len(seeds) < _MOST_HIDDEN and (suspects := list(_suspect_terms(scene, tried))):
        marks = max(suspects, key=lambda suspect: suspect[0])[1]
        claim(scene, start_from(patch, marks), marks)
        tried = np.maximum(tried, np.minimum(2 * marks, 1))
        likely = np.flatnonzero(marks > marks.max() / 2)
        seeds.append(likely[:: len(likely) // _SEED_STARS + 1])
    seeds += [np.array([anchor]) for anchor in add_from_anchors(scene, core, device)]
    return [patch.stars[patch.source[seed]] for seed in seeds]
