"""A population that is broader than a chunk, such as Sagittarius, is found in many. Make it one object."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from starkin.astrometry.candidate import Candidate
from starkin.astrometry.match.sameness import WITHIN, Bodies
from starkin.astrometry.model.priors import PRICE
from starkin.astrometry.sky.index import directions, identities
from starkin.core import sphere
from starkin.core.pairs import linked_groups

_UNSEEN_DEG = 2.5  # a chunk's part of a sheet may go on this much further, into a chunk where it was too faint
_GALAXY_DEG = 0.35  # a smaller object within a sheet is a cluster or a dwarf galaxy; a larger is a ripple in it


def as_one(parts: Sequence[Candidate]) -> Candidate:
    """One sheet with all the parts' stars, the central part's motion, and the strongest part's evidence."""
    stars = np.concatenate([part.stars for part in parts])
    probability = np.concatenate([part.probability for part in parts])
    by_motion = np.concatenate([part.motion_probability for part in parts])
    order = np.lexsort([-probability, stars["dec"], stars["ra"]])
    once = order[np.sort(np.unique(identities(stars[order]), return_index=True)[1])]
    centre = sphere.mean_direction(directions(stars[once]), probability[once])
    central = min((part.body for part in parts), key=lambda body: float(sphere.separation(body.centre, centre)))
    reach = max(float(sphere.separation(part.body.centre, central.centre)) + part.body.radius_deg for part in parts)
    return replace(
        max(parts, key=lambda part: part.evidence),
        body=replace(
            central, fills_patch=True, track=None, gaps=None, radius_deg=reach, members=float(probability[once].sum())
        ),
        stars=stars[once],
        probability=probability[once],
        motion_probability=by_motion[once],
        parent=None,
        details=None,
        pieces=tuple(body for part in parts for body in part.pieces or [part.body] if body.track is None),
    )


def join_sheets(objects: list[Candidate]) -> list[Candidate]:
    """Sheets that lie within one another become one, along with the loose clumps and streaks within them.

    One that has not earned its price takes nothing in, or it would be listed on the evidence of what lies within it.
    """
    loose = [
        found
        for found in objects
        if found.body.is_far and not found.body.is_dense
        if found.body.kind != "compact" or found.body.radius_deg > _GALAXY_DEG
    ]
    # A sheet's motion changes along it, so one that has been joined is compared piece by piece.
    pieces = [(at, body) for at, found in enumerate(loose) for body in found.pieces or [found.body]]
    every = Bodies.of([replace(body, radius_deg=body.radius_deg + _UNSEEN_DEG * body.is_sheet) for _, body in pieces])
    links = [
        (at, pieces[other][0])
        for place, (at, body) in enumerate(pieces)
        if body.is_sheet and loose[at].evidence > PRICE
        for other in np.flatnonzero(every.distances_within(every[[place]]) < WITHIN)
    ]
    if not links:
        return objects
    labels = linked_groups(np.transpose(links), len(loose))
    groups = [[loose[at] for at in np.flatnonzero(labels == label)] for label in np.unique(labels)]
    taken = set(loose)
    joined = [as_one(parts) if parts[1:] else parts[0] for parts in groups]
    return [found for found in objects if found not in taken] + joined
