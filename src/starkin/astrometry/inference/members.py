"""From a scene's fits to candidates, with each star's probabilities."""

from dataclasses import replace

import numpy as np

from starkin.astrometry.candidate import ASSOCIATION_PC, Body, Candidate
from starkin.astrometry.inference.scene import Scene
from starkin.astrometry.model.fit import Fit, odds
from starkin.astrometry.model.photometry import sequence_evidence
from starkin.astrometry.sky.patch import Patch
from starkin.core import sphere
from starkin.core.arrays import Array
from starkin.kernels import object_likelihood as o
from starkin.kernels import star_matrix as m

LISTED = 0.1  # the least probability of a listed member
_PATCHINESS = 0.3  # of the stars that move alike, on the scale of associations and of windows in the dust
_DOMINANT = 5  # members per field star


def _from_members(patch: Patch, fit: Fit, body: Body, probability: Array) -> Body:
    """The profile describes an object's share of the stars. If that is nearly all, or even, they give its place."""
    likely = np.flatnonzero(probability > LISTED)
    places, weights, centre = patch.data[:2, likely].astype(float), probability[likely], fit.theta[:2]
    for _ in range(12):
        apart2 = ((places - centre[:, None]) ** 2).sum(axis=0)
        radius2 = np.median(apart2[weights > weights.max() / 2]) + 1e-12
        centre = np.average(places, axis=1, weights=weights / (1 + 3 * apart2 / radius2) ** 2)
    place, radius = sphere.map_axes(patch.frame, *centre)[2], float(np.sqrt(radius2))
    velocity = body.velocity + fit.theta[o.RECESSION] * body.centre  # in space, and so the same at both places
    body = replace(body, centre=place, velocity=velocity - (velocity @ place) * place)
    if body.fills_patch:  # its true centre may lie outside the data
        return replace(body, errors=np.r_[radius, radius, body.errors[2:]])
    return replace(body, radius_deg=radius)


def _motion_probability(scene: Scene, fit: Fit, probability: Array, shares: Array) -> Array:
    """The same odds, with the object's share of its surroundings in place of its share at the star."""
    patch = scene.patch
    around = np.count_nonzero(patch.distance2(*fit.theta[:2]) < (10 * fit.radius_deg) ** 2)
    share = min(probability.sum() / max(around, 1), 0.95)
    others = np.maximum(1 - probability, scene.field_density / patch.data[m.DENSITY])
    ratio = odds(patch, fit.theta)[2] / others * np.maximum(patch.data[m.TOTAL] - shares, 1)
    return share * ratio / (share * ratio + 1 - share) * patch.real


def _against_patchiness(evidence: float, body: Body, probability: Array) -> float:
    """The field under a wide object is uncertain by a share of itself, which no number of stars averages away."""
    if body.fills_patch or evidence <= 0:
        return evidence
    field_per_member = float(probability @ (1 - probability) / (probability @ probability))
    doubt = _PATCHINESS * body.radius_pc / (body.radius_pc + ASSOCIATION_PC) * field_per_member
    return evidence / (1 + 2 * doubt**2 * evidence)


def _photometric_evidence(patch: Patch, fit: Fit, probability: Array) -> float:
    if not patch.has_photometry:
        return 0.0
    likeness = patch.real / (1 + patch.distance2(*fit.theta[:2]) / (4 * fit.radius_deg) ** 2)
    likeness /= (1 + (patch.data[m.P] - fit.theta[o.P]) ** 2 / (4 * patch.data[m.C_PP] + 0.003)) ** 3
    moving2 = ((patch.data[m.U : m.P] - fit.theta[o.U : o.P, None]) ** 2).sum(axis=0)
    likeness /= (1 + moving2 / (4 * patch.data[m.C_UU] + (0.7 + 3 * max(fit.theta[o.P], 0)) ** 2)) ** 3
    return sequence_evidence(*patch.photometry, probability, likeness)


def candidates(scene: Scene, only: int | None = None) -> list[Candidate]:
    """Every object of the scene, or the one that this part owns."""
    scene.settle()
    patch, found = scene.patch, []
    for owner in sorted({part.owner for part in scene.parts} - {-1}) if only is None else [only]:
        own = [part for part in scene.parts if part.owner == owner]
        fit = max(own, key=lambda part: part.fit.log_ratio * (part.evidence > 0)).fit
        body, (probability, shares) = scene.body(fit), scene.held_by(owner)
        dominant = fit.peak > _DOMINANT and probability.sum() > 100
        if (dominant or body.fills_patch) and probability.max() > LISTED:
            body = _from_members(patch, fit, body, probability)
        by_motion = _motion_probability(scene, fit, probability, shares)
        listed = np.flatnonzero((probability >= LISTED) | (by_motion >= 0.5))
        listed = listed[np.argsort(patch.source[listed])]
        astrometric = _against_patchiness(max(part.evidence for part in own), body, probability)
        evidence = astrometric, _photometric_evidence(patch, fit, probability)
        stars = patch.stars.take(patch.source[listed])
        found.append(Candidate(body, *evidence, stars, probability[listed], by_motion[listed], fit.is_dense))
    return found
