"""From a scene's components to candidate objects, with each star's probabilities."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from starkin.astrometry.candidate import COMOVING, LISTED, Body, Candidate
from starkin.astrometry.inference import moves
from starkin.astrometry.inference.bodies import body_of
from starkin.astrometry.inference.evidence import evidence_for_object
from starkin.astrometry.inference.outskirts import with_outskirts
from starkin.astrometry.inference.scene import Component, Scene
from starkin.astrometry.inference.significance import log_expected_false
from starkin.astrometry.match.sameness import same_groups
from starkin.astrometry.model.photometry import photometric_evidence
from starkin.astrometry.model.priors import PRICE
from starkin.astrometry.sky.patch import Patch
from starkin.core.arrays import Array
from starkin.core.discovery import BEYOND_DOUBT
from starkin.kernels import parameters as p
from starkin.kernels import star_matrix as m

FEWEST_MEMBERS = 5.0  # expected; fewer are a multiple star
CONTRADICTION = 5.5  # standard deviations in parallax
HOSTED = 0.2  # the share of a piece's stars that its host would hold without it
_LIKE_SIZE = 2.5  # times the piece's radius; a wider host is a halo or an association, and may have clusters in it,
_UNLISTED = 0.2  # so it takes in only a piece whose expected_false is above this
_SURROUNDINGS = 10.0  # radii, over which an object's share is averaged for motion_probability
_MOST_SHARE = 0.95


class _Host(NamedTuple):
    components: list[Component]
    least_false: float  # the expected_false, in this scene, above which a piece joins it


def _motion_probability(scene: Scene, group: Sequence[Component], members: float) -> Array:
    """The same odds as for membership, with the object's share of its surroundings in place of that at the star."""
    main = group[0]
    around = np.count_nonzero(scene.patch.distance2(*main.theta[:2]) < (_SURROUNDINGS * main.radius_deg) ** 2)
    share = min(members / max(int(around), 1), _MOST_SHARE)
    density, total = scene.without(group)
    odds = share / (1 - share) * main.kinematic_density / (density / total)
    return odds / (1 + odds) * scene.patch.real


def _possible(patch: Patch, body: Body, main: Component) -> Array:
    """False where a parallax contradicts membership.

    Where an object far outnumbers the field, the tails of its errors outweigh any foreground. Such a star may be a
    member with a spurious solution, but nothing that was measured of it says so.
    """
    scale2 = np.exp(2 * main.theta[p.LOG_ERROR_SCALE]) if patch.errors_guessed else 1
    variance = scale2 * patch.data[m.C_PP] + (2 * body.depth) ** 2
    return ~((patch.data[m.P] - body.parallax) ** 2 > CONTRADICTION**2 * variance)


def candidate_of(scene: Scene, group: Sequence[Component], body: Body, bounds: Array | None = None) -> Candidate:
    """Judge the object that these components of the scene make. `bounds` are as for `evidence_for_object`."""
    patch = scene.patch
    possible = _possible(scene.patch, body, group[0])
    probability = scene.membership(*group) * possible
    by_motion = _motion_probability(scene, group, body.members) * possible
    listed = np.flatnonzero((probability >= LISTED) | (by_motion >= COMOVING))
    listed = listed[np.argsort(patch.source[listed])]
    evidence = evidence_for_object(scene, group, bounds)
    return Candidate(
        body=body,
        stars=patch.stars.take(patch.source[listed]),
        probability=probability[listed],
        motion_probability=by_motion[listed],
        astrometric_evidence=evidence.astrometric,
        photometric_evidence=photometric_evidence(patch, group[0].theta, probability),
        localised_evidence=evidence.localised,
        stars_per_deg2=patch.density_at(*group[0].theta[:2]),
    )


def _is_object(body: Body) -> bool:
    return body.members >= FEWEST_MEMBERS and not body.is_far_disc


def _weak_components(scene: Scene, least_evidence: float) -> Iterator[Component]:
    """The weak fits that are still of interest. Each is in the scene until the last has been given."""
    added = []
    for theta in [theta for theta, evidence in scene.weak if evidence > least_evidence]:
        fit = scene.fit(theta[None])[0]
        (component,) = scene.components_of(fit)
        is_enough = fit.evidence > least_evidence and scene.members(component) >= FEWEST_MEMBERS
        if is_enough and not component.is_warm and not moves.neighbours(scene, component):
            scene.exchange([], [component])
            added.append(component)
            yield component
    scene.exchange(added, [])


def _hosts_of(scene: Scene, piece: list[Component], richer: Sequence[list[Component]]) -> list[_Host]:
    """The richer objects that would hold a piece's stars without it: the best of like size, and then of any size."""
    components = [component for group in richer for component in group]
    if not components:
        return []
    owners = np.repeat(np.arange(len(richer)), [len(group) for group in richer])
    taken = moves.taken_by(scene, piece[0], components)
    are_alike = np.array([one.radius_deg < _LIKE_SIZE * piece[0].radius_deg for one in components])
    hosts = []
    for shares, least_false in (taken * are_alike, BEYOND_DOUBT), (taken, _UNLISTED):
        by_object = np.bincount(owners, shares)
        if by_object.max() > HOSTED:
            hosts.append(_Host(richer[int(by_object.argmax())], least_false))
    return hosts


def _strong_candidates(scene: Scene, is_wanted: Callable[[Body], bool]) -> Iterator[Candidate]:
    """Components that are the same object are taken together.

    So is a doubtful piece with the richer cluster that hosts it, which would otherwise lose stars to a mere lump.
    """
    cold = [component for component in scene.components if not component.is_warm]
    parts = [body_of(scene, [component]) for component in cold]
    groups = [[cold[at] for at in places] for places in same_groups(parts)]
    groups.sort(key=lambda group: scene.members(*group))
    groups = with_outskirts(scene, groups, [parts[cold.index(group[0])] for group in groups])
    for rank, group in enumerate(groups):
        body = body_of(scene, group) if group[1:] else parts[cold.index(group[0])]
        is_listed = _is_object(body) and is_wanted(body)
        hosts = _hosts_of(scene, group, groups[rank + 1 :])
        if not (hosts or is_listed):
            continue
        found = candidate_of(scene, group, body)
        log_false = log_expected_false(found, len(scene.patch.stars))
        if takers := [host for host in hosts if log_false > np.log(host.least_false)]:
            takers[0].components.extend(group)
        elif is_listed:
            yield found


def candidates(scene: Scene, is_wanted: Callable[[Body], bool] = lambda body: True) -> list[Candidate]:
    """The objects of a settled scene, with the weak fits that their colours may yet make finds."""
    found = list(_strong_candidates(scene, is_wanted))
    for component in _weak_components(scene, moves.WEAKEST):
        body = body_of(scene, [component])
        if _is_object(body) and is_wanted(body):
            found.append(candidate_of(scene, [component], body))
    return found


def _sketch(scene: Scene, component: Component, body: Body) -> Candidate:
    probability = scene.membership(component)
    listed = np.flatnonzero(probability >= LISTED)
    stars = scene.patch.stars.take(scene.patch.source[listed])
    return Candidate(body, stars, probability[listed], probability[listed], component.evidence)


def sketches(scene: Scene) -> list[Candidate]:
    """The components of an unsettled scene, each to be fitted again on a cone of its own.

    A sheet has no such cone, and is judged here. A weak fit is worth one only if its colours make up the price.
    """
    found = []
    for component in [component for component in scene.components if not component.is_warm]:
        body = body_of(scene, [component])
        if _is_object(body):
            found.append(candidate_of(scene, [component], body) if body.is_sheet else _sketch(scene, component, body))
    for component in _weak_components(scene, PRICE / 2):
        colours = photometric_evidence(scene.patch, component.theta, scene.membership(component))
        if component.evidence + colours > PRICE and not (body := body_of(scene, [component])).is_sheet:
            found.append(_sketch(scene, component, body))
    return found
