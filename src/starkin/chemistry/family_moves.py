"""Add, merge, split and refit families. Each move is judged by the evidence."""

import numpy as np

from starkin.chemistry.chance import as_with_orbits
from starkin.chemistry.families import Family, FamilyScene
from starkin.chemistry.family_seeds import find_seeds
from starkin.chemistry.groups import FEWEST, LISTED, Groups
from starkin.chemistry.scores import members_of
from starkin.chemistry.space import Field, Space

_PATIENCE = 30  # seeds in a row that may fail
_CLAIMED = 0.3  # a star with this probability in families is no seed
_NEIGHBOURS_SHARE = 0.02  # of a family's members that another could claim, for the two to be tried as one
_PRICE = 3.0  # by which two families must beat one, since a real cluster's warm and cool giants differ a little
_SPLIT_MEMBERS = 20.0  # a poorer family could not pay for a second part
_SPLIT_TURNS = 2  # in which each part is fitted against the other


def _grow(scene: FamilyScene, workers: int | None) -> None:
    failures = 0
    for star, shape in find_seeds(scene, workers):
        if 1 - 1 / scene.total[star] > _CLAIMED:
            continue
        family = scene.fit(shape)
        failures = 0 if family and family.evidence > 0 else failures + 1
        if family:
            scene.add(family)
        elif failures > _PATIENCE:
            return


def _add_from_chemistry(scene: FamilyScene, groups: Groups) -> None:
    """What chemistry alone has found, as mixed families or, if their orbits agree after all, as others."""
    for stars in members_of(groups.labels(len(scene.total))):
        weights = 1 / scene.total[stars]
        if weights.sum() > FEWEST - 0.5 and (family := scene.fit_members(stars, weights)):
            scene.add(family)


def _refit(scene: FamilyScene) -> None:
    for family in sorted(scene.families, key=lambda family: family.evidence):
        scene.remove(family)
        if refitted := scene.fit(family.shape):
            scene.add(refitted)


def _merge(scene: FamilyScene, first: Family, second: Family) -> Family | None:
    """Put one family in the place of two, if that does about as well: each family has its price."""
    stars = np.r_[first.stars, second.stars]
    weights = np.r_[scene.membership(first), scene.membership(second)]
    scene.remove(first)
    scene.remove(second)
    merged = scene.fit(scene.shape_of(stars, weights, is_mixed=first.shape.is_mixed))
    is_better = merged and merged.evidence > scene.evidence_for([first, second]) - _PRICE
    for family in [merged] if merged and is_better else [first, second]:
        scene.add(family)
    return merged if is_better else None


def _merge_all(scene: FamilyScene) -> None:
    waiting = sorted(scene.families, key=lambda family: -family.evidence)
    owners = np.full(len(scene.total), -1)
    done: list[Family] = []
    for family in waiting:
        claimed = owners[family.stars]
        claims = np.bincount(claimed + 1, scene.membership(family), len(done) + 1)[1:]
        at = len(done)
        overlaps = claims.max(initial=0) > _NEIGHBOURS_SHARE * family.shape.size
        if overlaps and (merged := _merge(scene, done[claims.argmax()], family)):
            at = int(claims.argmax())
            family = merged
        done[at : at + 1] = [family]
        owners[family.stars[owners[family.stars] < 0]] = at


def _split(scene: FamilyScene, whole: Family) -> None:
    """Two clusters of like chemistry may differ in orbit. The cut is across the orbit's longest axis."""
    weights = scene.membership(whole)
    speeds = scene.stars.speeds[whole.stars]
    known = weights * scene.stars.known[whole.stars]
    if whole.shape.is_mixed or known.sum() < _SPLIT_MEMBERS:
        return
    longest = np.linalg.eigh(np.atleast_2d(np.cov(speeds.T, aweights=known)))[1][:, -1]
    is_ahead = (speeds - np.average(speeds, axis=0, weights=known)) @ longest > 0
    scene.remove(whole)
    parts = [scene.unfitted(scene.shape_of(whole.stars, weights * side)) for side in (is_ahead, ~is_ahead)]
    scene.add(parts[1])
    for at in [0, 1] * _SPLIT_TURNS:
        parts[at] = scene.fit(parts[at].shape, least_evidence=-np.inf) or parts[at]
        scene.remove(parts[1 - at])
        scene.add(parts[at])
    scene.remove(parts[1])
    for family in parts if scene.evidence_for(parts) - _PRICE > scene.evidence_for([whole]) else [whole]:
        scene.add(family)


def as_groups(scene: FamilyScene) -> Groups:
    """A fully mixed family owes its evidence to chemistry alone, in which a real field has more false clumps."""
    memberships = [scene.membership(family) for family in scene.families]
    kept = [(family, own) for family, own in zip(scene.families, memberships) if (own >= 0.5).sum() >= FEWEST]
    stars = [family.stars[own >= LISTED] for family, own in kept]
    evidence = np.array([family.evidence for family, _ in kept])
    are_mixed = np.array([family.shape.is_mixed for family, _ in kept], bool)
    return Groups(
        evidence=np.where(are_mixed, as_with_orbits(evidence), evidence),
        group=np.repeat(np.arange(len(kept)), list(map(len, stars))),
        star=np.concatenate([np.empty(0, int), *stars]),
        probability=np.concatenate([[], *(own[own >= LISTED] for _, own in kept)]),
    ).ranked()


def find_families(space: Space, field: Field, by_chemistry: Groups, workers: int | None) -> FamilyScene:
    """It uses no random numbers. `by_chemistry` are the groups that the sampler finds without orbits."""
    scene = FamilyScene(space, field)
    _grow(scene, workers)
    _add_from_chemistry(scene, by_chemistry)
    _merge_all(scene)
    for family in scene.families.copy():
        _split(scene, family)
    _refit(scene)
    return scene


def find_mixed_families(space: Space, field: Field, by_chemistry: Groups) -> FamilyScene:
    """Those of `find_families` that have no orbit, all of which start from the sampler's groups."""
    scene = FamilyScene(space, field)
    _add_from_chemistry(scene, by_chemistry)
    for family in [family for family in scene.families if not family.shape.is_mixed]:
        scene.remove(family)
    _merge_all(scene)
    _refit(scene)
    return scene
