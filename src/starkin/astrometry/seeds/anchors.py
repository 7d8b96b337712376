"""Seeds from single stars: an anchor scores well if its neighbours move like it."""

import numpy as np

from starkin.astrometry.inference import moves
from starkin.astrometry.inference.scene import Scene
from starkin.astrometry.model import priors
from starkin.astrometry.sky.patch import Patch
from starkin.core.arrays import Array
from starkin.kernels import parameters as p
from starkin.kernels import star_matrix as m
from starkin.kernels.anchor_scan import PARALLAX_SPREAD
from starkin.kernels.device import Device

_SIZES = np.array([0.2, 0.5, 1.2, 3.0])  # trial radii, in units of a typical cluster's at the anchor's distance
_TRIAL_MEMBERS = 8  # among the scanned stars
_START_MEMBERS = 15
_MOST_PEAK = 2.0  # a trial's members for each field star, at its centre

# A star's leverage is the factor by which moving with an object would raise its odds. One with less is not scanned.
_LEAST_LEVERAGE = 6.0

# Two first passes, each over some of the stars, pick the anchors that get a full score. Shares are of all stars.
_ONE_PASS = 500  # anchors that are too few to need a first pass
_SURE_SCORE = 12.0  # anchors above this are finalists besides, so that strong objects do not crowd out the rest
# A cluster of the disc has most of its evidence in precise stars.
_PRECISE_SHARE = 0.3  # is scanned,
_ANCHOR_SHARE = 0.15  # and these are anchors
_FEWEST_PRECISE = 2000  # stars, in either share
_FINALISTS = (100, 0.01)  # so many, and this share
# A distant object may have none, so the most precise of the stars that could be distant are tried too.
_DISTANT_PARALLAX = 0.1  # mas, plus the star's error
_DISTANT_LEVERAGE = 100.0  # at least
_DISTANT_PER_DEG2 = 1500.0  # anchors, since such objects are no commoner behind the crowded disc,
_DISTANT_SHARES = (0.05, 0.2)  # but within these shares
_DISTANT_SCANNED = 3  # stars for each of those
_DISTANT_FINALISTS = (30, 0.002)

_LEAST_SCORE = 2.0
_PATIENCE = 8  # fits in a row that may fail,
_STARS_FOR_A_TRY = 4000  # and one more for each so many stars
_COVERED = 0.15  # an anchor with this probability under an earlier fit is not tried
_RESCORE = 28.0  # the evidence of a new component that changes the other anchors' scores


class Anchors:
    """Scores stars as the centres of objects, against the density of a background at each column of a patch."""

    def __init__(self, patch: Patch, background: Array, device: Device) -> None:
        self.patch = patch
        self.device = device
        self._background = background.astype(np.float32)
        data = patch.data
        cautious = np.maximum(data[m.P] - np.sqrt(data[m.C_PP]) / 2, 0)  # errors scatter more stars nearer than further
        self._parallax = np.where(data[m.HAS_PARALLAX] > 0, cautious, priors.assumed_parallax(data[m.U], data[m.V]))
        self._dispersion = priors.typical_dispersion(self._parallax)
        variances = data[m.C_UU : m.C_PP] + self._dispersion**2
        volume = np.sqrt(variances[0] * variances[1] * (data[m.C_PP] + PARALLAX_SPREAD**2))
        self.leverage = data[m.WEIGHT] / (volume * self._background)

    def scan(self, anchors: Array, forms: Array, spreads: Array, members: float, among: Array) -> tuple[Array, Array]:
        """The score of each trial shape on each anchor, and the central share that gives it so many members.

        `forms` and `spreads` are as in `kernels/anchor_scan.py`. `among` is True for the stars that are scanned.
        """
        scanned = among.copy()
        scanned[anchors] = True
        columns = np.flatnonzero(scanned)
        data = m.gather(self.patch.data, columns)
        data[m.DENSITY, : len(columns)] = self._background[columns]
        area = np.pi / np.sqrt(forms[..., 0] * forms[..., 1] - (forms[..., 2] / 2) ** 2)
        field_stars = area * self.patch.density(*self.patch.data[:2, anchors])[:, None] * scanned.mean()
        peaks = np.minimum(members / field_stars, _MOST_PEAK)
        trials = (np.ascontiguousarray(values, np.float32) for values in (forms, peaks, spreads))
        return self.device.scan(data, np.searchsorted(columns, anchors), *trials) - peaks * field_stars, peaks

    def score(self, anchors: Array, among: Array | None = None) -> tuple[Array, Array]:
        """Each anchor's best score as a cluster, and the radius that gave it."""
        radii = priors.typical_radius_deg(self._parallax[anchors])[:, None] * _SIZES
        radii = np.minimum(radii, self.patch.radius_deg / 2)
        circles = radii[..., None] ** -2 * [1, 1, 0]
        among = self.leverage > _LEAST_LEVERAGE if among is None else among
        scores = self.scan(anchors, circles, self._dispersion[anchors], _TRIAL_MEMBERS, among)[0]
        return scores.max(axis=1), radii[np.arange(len(radii)), scores.argmax(axis=1)]

    def _are_precise(self, share: float) -> Array:
        """This share of the stars, and any whose errors are below an object's dispersion."""
        data = self.patch.data
        rank = (data[m.FAINTNESS] + 1) / 2
        is_among_best = rank < max(share, _FEWEST_PRECISE / len(self.patch.stars))
        is_among_best |= rank <= rank[int(share / 2 * len(rank))]  # stars with equal errors share one middling rank
        return (is_among_best | (data[m.C_UU] < self._dispersion**2)) & (self.leverage > _LEAST_LEVERAGE)

    def _best_of(self, anchors: Array, among: Array, count: float) -> Array:
        if len(anchors) < _ONE_PASS:
            return anchors
        scores = self.score(anchors, among)[0]
        return anchors[np.argsort(-scores, kind="stable")[: int(count) + (scores > _SURE_SCORE).sum()]]

    def _distant(self) -> tuple[Array, Array]:
        """Of the stars that could be distant, which are anchors and which are scanned."""
        data = self.patch.data
        could_be = data[m.P] < _DISTANT_PARALLAX + np.sqrt(data[m.C_PP])
        able = np.flatnonzero(could_be & (self.leverage > _DISTANT_LEVERAGE))
        ranks = np.full(len(could_be), np.inf)
        ranks[able[np.argsort(data[m.C_UU, able], kind="stable")]] = np.arange(len(able))
        share = np.clip(_DISTANT_PER_DEG2 / self.patch.density_at(0, 0), *_DISTANT_SHARES)
        count = max(share * len(self.patch.stars), _FEWEST_PRECISE)
        return ranks < count, ranks < _DISTANT_SCANNED * count

    def finalists(self, core: Array) -> Array:
        """The columns, among the `core` ones, that are worth a full score."""
        anchors = np.flatnonzero(core & self._are_precise(_ANCHOR_SHARE))
        count = _FINALISTS[0] + _FINALISTS[1] * core.sum()
        precise = self._best_of(anchors, self._are_precise(_PRECISE_SHARE), count)
        if len(self.patch.stars) <= _FEWEST_PRECISE:  # then all were tried
            return np.sort(precise)
        are_anchors, among = self._distant()
        count = _DISTANT_FINALISTS[0] + _DISTANT_FINALISTS[1] * core.sum()
        return np.union1d(precise, self._best_of(np.flatnonzero(core & are_anchors), among, count))

    def start(self, anchor: int, radius_deg: float) -> Array:
        star = self.patch.data[:, anchor].astype(float)
        theta = priors.typical_component(self.patch, star[:2], radius_deg, _START_MEMBERS, star[m.U : m.P + 1])
        # The anchor is itself off the mean by its errors.
        theta[p.LOG_DISPERSION] = np.log(np.exp(2 * theta[p.LOG_DISPERSION]) + star[m.C_UU] / 2) / 2
        return theta


def add_from_anchors(scene: Scene, core: Array, device: Device) -> list[int]:
    """Try the best anchors among the `core` columns, until several in a row have failed. Returns those tried."""
    anchors = Anchors(scene.patch, scene.density / scene.total, device)
    queue = anchors.finalists(core)
    if not len(queue):
        return []
    scores, radii = anchors.score(queue)
    patience = _PATIENCE + core.sum() // _STARS_FOR_A_TRY
    failures = 0
    tried = []
    while len(queue) and failures < patience and scores.max() >= _LEAST_SCORE:
        best = scores.argmax()
        tried.append(int(queue[best]))
        members, evidence = moves.add(scene, anchors.start(queue[best], radii[best]))
        failures = 0 if evidence > priors.PRICE else failures + 1
        left = (scores >= _LEAST_SCORE) & (members[queue] < _COVERED)
        left[best] = False
        queue, scores, radii = (values[left] for values in (queue, scores, radii))
        if evidence > _RESCORE and len(queue):
            anchors = Anchors(scene.patch, scene.density / scene.total, device)
            scores, radii = anchors.score(queue)
    return tried
