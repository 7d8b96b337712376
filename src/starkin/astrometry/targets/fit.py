"""Fit objects that were named or pointed at, however weak, and say whether the data bear them out."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from starkin.astrometry.candidate import Candidate
from starkin.astrometry.chunk_search import member_list
from starkin.astrometry.cones import CONE_RADII
from starkin.astrometry.describe import describe_objects
from starkin.astrometry.inference.moves import settle
from starkin.astrometry.inference.objects import candidates
from starkin.astrometry.inference.scene import Scene
from starkin.astrometry.inference.significance import log_chance_at_named_place, log_expected_false
from starkin.astrometry.match.agreement import compare
from starkin.astrometry.match.sameness import SAME, Bodies
from starkin.astrometry.outcome import Outcome, Placed
from starkin.astrometry.pipeline import Executor
from starkin.astrometry.plan import FEWEST_STARS
from starkin.astrometry.seeds.likelihood import add_likelihood_seeds
from starkin.astrometry.sky.chunks import CHUNK_STARS
from starkin.astrometry.sky.index import Sky, count, directions
from starkin.astrometry.sky.islands import Island, islands_of
from starkin.astrometry.sky.patch import Patch
from starkin.astrometry.targets.weak import radius_of, weigh_target
from starkin.core import sphere
from starkin.core.errors import require
from starkin.io.healpix import pixels_at
from starkin.io.ledger import Ledger
from starkin.io.targets import Target
from starkin.kernels.device import CPU

SUPPORTED = 0.00135  # the most chance, which is 3 standard deviations
_NEAR_DEG = 0.2  # the data must have stars this far beyond three radii of the target,
_AROUND_DEG = 2.0  # and enough for a field this far beyond its cone
_MOST_NAMED = 10  # in a note
_SAME_PLACE_DEG = 1e-4


def _is_covered(sky: Sky, target: Target) -> bool:
    centre = sphere.direction(target.ra, target.dec)
    radius = radius_of(target)
    has_field = count(sky.spans_near(centre, CONE_RADII * radius + _AROUND_DEG)) >= min(FEWEST_STARS, len(sky) / 2)
    return bool(has_field and count(sky.spans_near(centre, 3 * radius + _NEAR_DEG)))


def _matching(found: list[Candidate], target: Target) -> list[Candidate]:
    entry = {name: np.array([value]) for name, value in target._asdict().items()}
    return [one for one, row in zip(found, describe_objects(found)) if compare(row, entry)[1].max() <= 1]


def _log_chance(found: Candidate, target: Target) -> float:
    """Of a blind find as strong, among the stars that are near enough to be taken for the target."""
    area = np.pi * max(radius_of(target), found.body.radius_deg) ** 2
    return log_expected_false(found, max(area * found.stars_per_deg2, 1))


def _fit_target(islands: list[Island], skies: list[Sky], target: Target) -> Placed:
    """Search its surroundings blind, so that its neighbours are modelled; if that misses it, weigh it where it is."""
    sky = skies[0]
    centre = sphere.direction(target.ra, target.dec)
    stars = sky.surroundings(centre, CONE_RADII * radius_of(target), CHUNK_STARS // 2)
    pixels = pixels_at(stars["ra"], stars["dec"])
    nearest = np.argmax(directions(stars) @ centre)
    island = next(island for island in islands if island.holds(pixels[[nearest]]).any())
    if (found := member_list([sky], island)) and _matching([found], target):
        return Placed(found, 0, np.nan, target.name)
    scene = Scene(Patch.of(stars[island.holds(pixels)], centre))
    add_likelihood_seeds(scene, scene.patch.real, CPU)
    settle(scene, scene.components)
    found = max(_matching(candidates(scene), target), key=lambda one: one.evidence, default=None)
    if found and (log_chance := _log_chance(found, target)) < np.log(SUPPORTED):
        return Placed(found, 0, log_chance, target.name, log_expected_false(found, island.stars))
    if found:  # it must not be part of the background against which it is weighed
        place = sphere.to_map(scene.patch.frame, found.body.centre)
        scene.exchange([one for one in scene.components if np.allclose(one.theta[:2], place, atol=_SAME_PLACE_DEG)], [])
    found = weigh_target(scene, target)
    log_chance = log_chance_at_named_place(found)
    return Placed(replace(found, is_unsupported=bool(log_chance > np.log(SUPPORTED))), 0, log_chance, target.name)


def _each_object_once(placed: list[Placed]) -> list[Placed]:
    """Supported targets that are one object share a row, as they must share its stars."""
    bodies = Bodies.of([one.found.body for one in placed])
    is_real = np.array([not one.found.is_unsupported for one in placed])
    kept: dict[int, Placed] = {}
    for at, one in enumerate(placed):
        earlier = [other for other in kept if is_real[other] and is_real[at]]
        distances = bodies[earlier].distances(bodies[[at]])
        if distances.min(initial=np.inf) < SAME:
            first = earlier[distances.argmin()]
            kept[first] = kept[first]._replace(target=f"{kept[first].target}; {one.target}")
        else:
            kept[at] = one
    return list(kept.values())


def fit_targets(executor: Executor, targets: Sequence[Target], ledger: Ledger) -> Outcome:
    """In the order given. Those that the data do not cover are left out, with a note."""
    sky = executor.skies[0]
    are_covered = [_is_covered(sky, target) for target in targets]
    covered = [target for target, is_covered in zip(targets, are_covered) if is_covered]
    first = f"RA {targets[0].ra:.3f}, Dec {targets[0].dec:.3f}"
    require(
        covered,
        f"The input has no stars at the target, {first}{', or at any other' * bool(targets[1:])}. Check --target.",
    )
    if outside := [target.name for target, is_covered in zip(targets, are_covered) if not is_covered]:
        names = "; ".join(outside[:_MOST_NAMED]) + ("; and so on" if outside[_MOST_NAMED:] else "")
        ledger.note(f"The input has no stars at {len(outside):,} of the targets, which were left out: {names}.")
    placed = _each_object_once(
        executor.map(partial(_fit_target, islands_of(sky)), covered, "Fitting targets", kept=False)
    )
    if len(placed) < len(covered):
        ledger.note("Targets that are one and the same object share a row, whose target names them all.")
    return Outcome(placed)
