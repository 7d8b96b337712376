"""A population that is broader than a chunk, such as Sagittarius, is found in many. Make it one object."""

from dataclasses import replace

import numpy as np
from scipy.sparse.csgraph import connected_components

from starkin.astrometry.candidate import Candidate
from starkin.astrometry.sky.index import directions, identities
from starkin.core import sphere

_GAP_DEG = 8.0


def _touch(a: Candidate, b: Candidate) -> bool:
    apart = sphere.separation(a.body.centre, b.body.centre)
    change = np.linalg.norm(a.body.velocity - b.body.velocity)
    allowed = 0.35 + a.body.dispersion + b.body.dispersion + apart * (0.02 + 0.015 * np.linalg.norm(a.body.velocity))
    return bool(apart < _GAP_DEG + a.body.radius_deg + b.body.radius_deg and change < allowed)


def as_one(parts: list[Candidate]) -> Candidate:
    stars, probability = (np.concatenate([getattr(part, name) for part in parts]) for name in ("stars", "probability"))
    order = np.lexsort([-probability, stars["dec"], stars["ra"]])
    once = order[np.sort(np.unique(identities(stars[order]), return_index=True)[1])]
    centre = sphere.mean_direction(directions(stars[once]), probability[once])
    central = min(parts, key=lambda part: float(sphere.separation(part.body.centre, centre)))
    reach = max(sphere.separation(part.body.centre, central.body.centre) + part.body.radius_deg for part in parts)
    return replace(
        max(parts, key=lambda part: part.evidence),
        parent=None,
        body=replace(central.body, fills_patch=True, track=None, radius_deg=reach),
        stars=stars[once],
        probability=probability[once],
        is_dense=False,
        motion_probability=np.concatenate([part.motion_probability for part in parts])[once],
    )


def join_sheets(objects: list[Candidate]) -> list[Candidate]:
    """Distant sheets that touch and move alike become one, along with the loose clumps and streaks within them."""
    loose = [found for found in objects if not found.body.parallax > 0.3 and not found.is_dense]
    sheets = [at for at, found in enumerate(loose) if found.body.kind == "extended"]
    if not sheets:
        return objects
    centres, links = np.array([found.body.centre for found in loose]), np.zeros((len(loose), len(loose)), bool)
    radii = np.array([found.body.radius_deg for found in loose])
    for at in sheets:
        for other in np.flatnonzero(sphere.separation(centres, centres[at]) < _GAP_DEG + radii + radii[at]):
            links[at, other] = _touch(loose[at], loose[other]) and not (
                loose[other].body.stands_out_from(loose[at].body) and loose[other].body.radius_deg < 0.35
            )
    labels = connected_components(links, directed=False)[1]
    groups = [[loose[at] for at in np.flatnonzero(labels == label)] for label in np.unique(labels)]
    taken = set(map(id, loose))
    return [found for found in objects if id(found) not in taken] + [
        as_one(parts) if len(parts) > 1 else parts[0] for parts in groups
    ]
