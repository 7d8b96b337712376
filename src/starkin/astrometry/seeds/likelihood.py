"""Seeds for the default search: stars whose neighbours move like them, and objects that hide in the field's model."""

from collections.abc import Iterator

import numpy as np

from starkin.astrometry.inference.scene import Scene
from starkin.astrometry.model.fit import start_at, typical_dispersion, typical_radius_deg
from starkin.core.arrays import Array
from starkin.io.stars import Stars
from starkin.kernels import object_likelihood as o
from starkin.kernels import star_matrix as m

_SIZES = np.array([0.2, 0.5, 1.2, 3.0])  # trial radii, in units of a typical cluster's at the anchor's distance
_MEMBERS = 8  # of the trial cluster, among the scanned stars
# A star is scanned if moving with an object would raise its odds this much. A first pass, over the most telling stars
# alone, picks the anchors for the full one.
_TELLING, _MOST_TELLING = 6.0, 100.0
_ANCHOR_SHARE, _FINALISTS = 0.3, 0.01
_LEAST_SCORE = 2.0
_SEED_STARS = 100  # a sample, since a component can be most of its chunk and every seed is kept to the end


class Anchors:
    """Scores stars as the centres of clusters, against the scene's present background."""

    def __init__(self, scene: Scene) -> None:
        self.patch, self.device, data = scene.patch, scene.device, scene.patch.data
        self._parallax = np.where(data[m.HAS_PARALLAX] > 0, np.maximum(data[m.P] - np.sqrt(data[m.C_PP]) / 2, 0), 0.5)
        spread2 = typical_dispersion(self._parallax) ** 2
        volume = np.sqrt((data[m.C_UU] + spread2) * (data[m.C_VV] + spread2) * (data[m.C_PP] + 2e-4))
        self.power = data[m.WEIGHT] * data[m.TOTAL] / (volume * data[m.DENSITY])

    def scan(self, anchors: Array, forms: Array, spreads: Array, members: float, telling: float) -> tuple[Array, Array]:
        """The score of each trial shape on each anchor, and the central share that gives it so many members."""
        scanned = self.power > telling
        scanned[anchors] = True
        data = m.gather(self.patch.data, np.flatnonzero(scanned))
        data[m.DENSITY] /= data[m.TOTAL]
        area = np.pi / np.sqrt(forms[..., 0] * forms[..., 1] - forms[..., 2] ** 2 / 4)
        field = area * self.patch.density(*self.patch.data[:2, anchors])[:, None] * scanned.mean()
        peaks = np.minimum(members / field, 2)
        scores = self.device.scan(
            data,
            np.cumsum(scanned)[anchors] - 1,
            *(np.ascontiguousarray(v, np.float32) for v in (forms, peaks, spreads)),
        )
        return scores - peaks * field, peaks

    def score(self, anchors: Array, telling: float = _TELLING) -> tuple[Array, Array]:
        """Each anchor's best score as a cluster, and the radius that gave it."""
        radii = np.minimum(typical_radius_deg(self._parallax[anchors])[:, None] * _SIZES, self.patch.radius_deg / 2)
        scores = self.scan(
            anchors, radii[..., None] ** -2 * [1, 1, 0], typical_dispersion(self._parallax[anchors]), _MEMBERS, telling
        )[0]
        return scores.max(axis=1), radii[np.arange(len(radii)), scores.argmax(axis=1)]

    def shortlist(self, core: Array) -> Array:
        """A cluster that can be found has a precise member, so only precise stars need be anchors."""
        precise = self.patch.data[m.FAINTNESS] < 2 * max(_ANCHOR_SHARE, 2000 / len(self.patch.stars)) - 1
        queue = np.flatnonzero(core & precise & (self.power > _TELLING))
        if len(queue) < 500:
            return queue
        scores = self.score(queue, min(_MOST_TELLING, np.median(self.power[queue])))[0]
        # The members of strong objects must not crowd out the rest.
        return np.sort(queue[np.argsort(-scores)[: (scores > 12).sum() + 100 + int(_FINALISTS * core.sum())]])

    def start(self, anchor: int, radius_deg: float) -> Array:
        star = self.patch.data[:, anchor].astype(float)
        theta = start_at(self.patch, star[m.X], star[m.Y], radius_deg, 15, star[m.U : m.P + 1])
        # The anchor is itself off the mean by its errors.
        theta[o.LOG_DISPERSION] = np.log(np.exp(2 * theta[o.LOG_DISPERSION]) + star[m.C_UU] / 2) / 2
        return theta


def start_from(scene: Scene, marks: Array) -> Array:
    """Parameters for an object made of the marked stars."""
    patch, data = scene.patch, scene.patch.data
    _, x, y, size = patch.clump(marks)
    weights = marks * patch.real / (data[m.C_UU] + 0.05) / (1 + patch.distance2(x, y) / size**2) ** 2 + 1e-12
    middle = np.array([np.quantile(row, 0.5, weights=weights, method="inverted_cdf") for row in data[m.U : m.P + 1]])
    theta = start_at(patch, x, y, size, marks.sum() + 1, middle)
    theta[o.LOG_DISPERSION] = np.log(np.hypot(0.15, typical_dispersion(middle[2])))
    return theta


def _hidden_objects(scene: Scene) -> Iterator[Array]:
    """The stars of each component of the field that is cold and gathered in one place, or very cold."""
    patch, tried = scene.patch, np.zeros(len(scene.patch.real))
    for _ in range(6):
        field, options = scene.field, []
        widths = np.sqrt(field.table[:, 3:5].max(axis=1))
        blur = np.sqrt(np.median(patch.data[m.C_UU, ::16]))
        for component in np.flatnonzero(widths < np.maximum(np.hypot(0.7, blur), field.means[:, 2] / 3))[::-1]:
            marks = field.density(patch, component) / patch.data[m.DENSITY] * patch.real
            if marks.sum() > 30 and marks @ tried < 0.5 * marks.sum():
                excess = patch.clump(marks)[0]
                if excess > 6 or (0.1 < widths[component] < 0.35 and marks.sum() > 100):
                    options.append((excess, component, marks))
        if not options:
            return
        _, component, marks = max(options, key=lambda option: option[:2])
        # One object may be spread over several components.
        apart = np.hypot(*(field.means[:, :2] - field.means[component, :2]).T)
        alike = np.flatnonzero(
            (apart < np.maximum(widths, 0.2 + widths[component])) & (widths < 2 * widths[component] + 0.7)
        )
        marks = sum(field.density(patch, other) for other in alike) / patch.data[m.DENSITY] * patch.real
        tried = np.maximum(tried, np.minimum(2 * marks, 1))
        yield marks


def grow_likelihood_seeds(scene: Scene, core: Array) -> list[Stars]:
    """Seed and grow everything in the scene, with anchors among the `core` columns. Returns each seed's stars."""
    patch, seeds = scene.patch, []
    for marks in _hidden_objects(scene):
        scene.grow(start_from(scene, marks), marks)
        likely = np.flatnonzero(marks > marks.max() / 2)
        seeds.append(patch.source[likely[:: len(likely) // _SEED_STARS + 1]])
    anchors = Anchors(scene)
    queue = anchors.shortlist(core)
    patience, changed, scores, radii = 5 + core.sum() // 6000, True, np.empty(0), np.empty(0)
    failures = 0
    while len(queue) and failures < patience:
        if changed:
            scores, radii = anchors.score(queue)
        best = scores.argmax()
        if scores[best] < _LEAST_SCORE:
            break
        members, evidence = scene.grow(anchors.start(queue[best], radii[best]))
        changed = evidence > scene.floor + 20
        failures = 0 if evidence > scene.floor + 5 else failures + 1
        seeds.append(patch.source[queue[best : best + 1]])
        left = (scores >= _LEAST_SCORE) & (members[queue] < 0.15)
        left[best] = False
        queue, scores, radii = queue[left], scores[left], radii[left]
    return [patch.stars[seed] for seed in seeds]
