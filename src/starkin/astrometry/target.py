"""Fit one named or pointed-at object, however weak."""

import re

import numpy as np
from astropy.table import Table

from starkin.astrometry.candidate import Candidate, Seed
from starkin.astrometry.chunk_search import member_list
from starkin.astrometry.cones import CONE_RADII
from starkin.astrometry.describe import describe_objects
from starkin.astrometry.inference.bodies import body_of
from starkin.astrometry.inference.moves import settle
from starkin.astrometry.inference.objects import candidate_of, candidates
from starkin.astrometry.inference.scene import Scene
from starkin.astrometry.inference.significance import log_expected_false
from starkin.astrometry.match.names import compare
from starkin.astrometry.model.fit import unbounded
from starkin.astrometry.model.priors import typical_dispersion
from starkin.astrometry.outcome import Outcome, Placed
from starkin.astrometry.plan import FEWEST_STARS
from starkin.astrometry.seeds.anchors import Anchors
from starkin.astrometry.seeds.likelihood import add_likelihood_seeds
from starkin.astrometry.sky.chunks import CHUNK_STARS
from starkin.astrometry.sky.index import Sky, count, directions
from starkin.astrometry.sky.islands import islands_of
from starkin.astrometry.sky.patch import Patch
from starkin.core import sphere
from starkin.core.arrays import Array
from starkin.core.errors import InputError, require
from starkin.io.healpix import pixels_at
from starkin.kernels import parameters as p
from starkin.kernels import star_matrix as m
from starkin.kernels.device import CPU

_FIELDS = ("ra", "dec", "pmra", "pmdec", "parallax", "radius_deg")
_POINTING_DEG = 0.1  # how near the object a bare position is taken to be
_NEAR_DEG = 0.2  # the data must have stars this far beyond three radii of the target,
_AROUND_DEG = 2.0  # and enough for a field this far beyond its cone
_MOTION_SLACK = 0.2  # mas/yr, by which a given motion may be off
_FEWEST_ANCHORS = 5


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


def _matching(found: list[Candidate], target: dict[str, float]) -> list[Candidate]:
    entry = {name: np.array([value]) for name, value in target.items()}
    return [one for one, row in zip(found, describe_objects(found)) if compare(row, entry)[1].max() <= 1]


def _found_blind(scene: Scene, target: dict[str, float]) -> Candidate | None:
    add_likelihood_seeds(scene, scene.patch.real, CPU)
    settle(scene, scene.components)
    # A find that chance would give anyway is no better a start than the target's own figures.
    found = [one for one in candidates(scene) if log_expected_false(one, len(scene.patch.stars)) < 0]
    return max(_matching(found, target), key=lambda one: one.evidence, default=None)


def _start(scene: Scene, target: dict[str, float], radius_deg: float) -> tuple[Array, int]:
    """Parameters from the target's figures, and from the best anchor near it for those not given; and that anchor."""
    patch = scene.patch
    given = np.array([target["pmra"], target["pmdec"], target["parallax"]])
    apart2 = patch.distance2(0, 0) / radius_deg**2
    if np.isfinite(given[0]):
        offsets = patch.data[m.U : m.P] - given[:2, None]
        apart2 = apart2 + (offsets**2 / (patch.data[m.C_UU : m.C_PP] + _MOTION_SLACK**2)).sum(axis=0)
    near = np.flatnonzero(patch.real & (apart2 <= max(np.sort(apart2[patch.real])[_FEWEST_ANCHORS - 1], 2)))
    anchors = Anchors(scene, CPU)
    scores, radii = anchors.score(near)
    best = scores.argmax()
    theta = anchors.start(near[best], radius_deg if target["radius_deg"] > 0 else min(radii[best], radius_deg))
    theta[[p.X, p.Y]] = 0
    theta[p.U : p.PARALLAX + 1] = np.where(np.isfinite(given), given, theta[p.U : p.PARALLAX + 1])
    if np.isfinite(given[0]):  # which the fit may leave by a few dispersions, so not by the anchor's errors
        theta[p.LOG_DISPERSION] = np.log(typical_dispersion(theta[p.PARALLAX]))
    return theta, int(near[best])


def _bounds_about(theta: Array) -> Array:
    """Bounds that keep the position and the motion close to these."""
    held = [p.X, p.Y, p.U, p.V]
    reach = np.repeat([np.exp(theta[p.LOG_RADIUS]) / 2, _MOTION_SLACK + 2 * np.exp(theta[p.LOG_DISPERSION])], 2)
    bounds = unbounded()
    bounds[:, held] = theta[held] - reach, theta[held] + reach
    return bounds


def fit_target(sky: Sky, target: dict[str, float]) -> Outcome:
    """Search its surroundings blind, so that its neighbours are modelled; if that misses it, fit it where it is."""
    centre = sphere.direction(target["ra"], target["dec"])
    radius = target["radius_deg"] if target["radius_deg"] > 0 else _POINTING_DEG
    require(
        count(sky.spans_near(centre, 3 * radius + _NEAR_DEG))
        and len(sky.cone(centre, CONE_RADII * radius + _AROUND_DEG)) >= min(FEWEST_STARS, len(sky) / 2),
        f"The input has no stars at the target, RA {target['ra']:.3f}, Dec {target['dec']:.3f}. Check --target.",
    )
    stars = sky.surroundings(centre, CONE_RADII * radius, CHUNK_STARS // 2)
    pixels = pixels_at(stars["ra"], stars["dec"])
    nearest = np.argmax(directions(stars) @ centre)
    island = next(island for island in islands_of(sky) if island.holds(pixels[[nearest]]).any())
    if (found := member_list([sky], island)) and _matching([found], target):
        return Outcome([Placed(found, 0, np.nan)])
    patch = Patch.of(stars[island.holds(pixels)], centre)
    scene = Scene(patch)
    if found := _found_blind(scene, target):
        return Outcome([Placed(found, 0, log_expected_false(found, island.stars))])
    theta, anchor = _start(scene, target, radius)
    bounds = _bounds_about(theta)
    forced = scene.components_of(scene.fit(theta[None], bounds=bounds)[0])
    scene.exchange([], forced)
    found = candidate_of(scene, forced, body_of(scene, forced), bounds)
    seed = Seed(0, "target", patch.stars[patch.source[[anchor]]])
    return Outcome([Placed(found, 0, log_expected_false(found, island.stars))], seeds=[seed], is_forced=True)
