"""Fit one named or pointed-at object, however weak."""

import re

import numpy as np
from astropy.table import Table

from starkin.astrometry.candidate import Seed
from starkin.astrometry.chunk_search import FEWEST_STARS, Findings, scene_around
from starkin.astrometry.describe import describe_objects
from starkin.astrometry.inference.members import candidates
from starkin.astrometry.inference.significance import evidence_for
from starkin.astrometry.match.names import compare
from starkin.astrometry.model.fit import typical_dispersion
from starkin.astrometry.seeds.likelihood import Anchors, grow_likelihood_seeds
from starkin.astrometry.sky.index import Sky, count
from starkin.core import sphere
from starkin.core.errors import InputError, require
from starkin.kernels import object_likelihood as o
from starkin.kernels import star_matrix as m

_FIELDS = ("ra", "dec", "pmra", "pmdec", "parallax", "radius_deg")
_POINTING_DEG = 0.1  # how near the object a bare position is taken to be


def _key(name: str) -> str:
    return re.sub(r"(?<!\d)0+(?=\d)", "", re.sub(r"[\s_]+", "", name.lower()))


def resolve(target: str, known: Table) -> dict[str, float]:
    """A name in the catalogues, or RA,DEC[,PMRA,PMDEC], as numbers. What is not given is NaN."""
    try:
        numbers = [float(part) for part in target.split(",")]
    except ValueError:
        for column in "name", "aliases":
            for row, names in enumerate(known[column]):
                if _key(target) in map(_key, filter(None, re.split("[,;]", names))):
                    return {name: float(known[name][row]) for name in _FIELDS}
        raise InputError(
            f"--target {target!r} is in no catalogue given. Add one with --known, or give RA,DEC in degrees."
        ) from None
    require(
        len(numbers) in (2, 4) and np.isfinite(numbers).all() and abs(numbers[1]) <= 90,
        f"--target {target!r} must be a name, RA,DEC or RA,DEC,PMRA,PMDEC, in degrees and mas/yr.",
    )
    return dict(zip(_FIELDS, numbers + [np.nan] * 4))


def fit_target(sky: Sky, target: dict[str, float]) -> Findings:
    """Search its surroundings blind, so that its neighbours are modelled; if that misses it, fit it where it is."""
    frame = sphere.axes(target["ra"], target["dec"])
    radius = target["radius_deg"] if target["radius_deg"] > 0 else _POINTING_DEG
    require(
        count(sky.spans_near(frame[2], 3 * radius + 0.2)) and len(sky.cone(frame[2], 6 * radius + 2)) >= FEWEST_STARS,
        f"The input has no stars at the target, RA {target['ra']:.3f}, Dec {target['dec']:.3f}. Check --target.",
    )
    scene = scene_around(sky, frame[2], 6 * radius)
    patch = scene.patch
    grow_likelihood_seeds(scene, patch.real)
    # A find that chance would give anyway is no better a start than the target's own figures.
    found = [one for one in candidates(scene) if one.evidence > evidence_for(1, len(patch.stars))]
    entry = {name: np.array([value]) for name, value in target.items()}
    scaled = [compare(row, entry)[1][:, 0] for row in describe_objects(found)]
    matching = [candidate for candidate, misses in zip(found, scaled) if misses.max() <= 1]
    if matching:
        return Findings([max(matching, key=lambda candidate: candidate.evidence)])

    anchors, apart2 = Anchors(scene), patch.distance2(0, 0) / radius**2
    if np.isfinite(target["pmra"]):
        offsets = patch.data[m.U : m.P] - np.array([[target["pmra"]], [target["pmdec"]]])
        apart2 = apart2 + (offsets**2 / (patch.data[m.C_UU : m.C_PP] + 0.04)).sum(axis=0)
    near = np.flatnonzero(patch.real & (apart2 <= max(np.sort(apart2[patch.real])[4], 2)))
    scores, radii = anchors.score(near)
    anchor = near[scores.argmax()]
    start = anchors.start(anchor, radius if target["radius_deg"] > 0 else min(radii[scores.argmax()], radius))
    given = np.array([target["pmra"], target["pmdec"], target["parallax"]])
    start[[o.X, o.Y]], start[o.U : o.P + 1] = 0, np.where(np.isfinite(given), given, start[o.U : o.P + 1])
    if np.isfinite(target["pmra"]):  # which the fit may leave by a few dispersions, so not by the anchor's errors
        start[o.LOG_DISPERSION] = np.log(typical_dispersion(start[o.P]))
    scene.force(start)
    return Findings(
        candidates(scene, only=len(scene.parts) - 1), [Seed(0, "target", patch.stars[patch.source[[anchor]]])]
    )
