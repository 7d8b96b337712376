"""Follow every listed cluster outwards, and add the stars of its tails to it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from starkin.astrometry.candidate import Candidate, no_details
from starkin.astrometry.match.claims import Claims
from starkin.astrometry.match.family import CERTAIN
from starkin.astrometry.pipeline import Executor, map_in_batches
from starkin.astrometry.sky.index import Sky, identities
from starkin.astrometry.tails.cluster import REACH_PC
from starkin.astrometry.tails.fit import Tails, fit_tails, reach_deg
from starkin.core import sphere
from starkin.core.arrays import Array
from starkin.core.distance import PC_MAS

LISTED_IN_TAILS = 0.3  # the least probability of a star that is listed for being in the tails
_LEAST_ODDS = 0.02  # of the stars that a worker hands back
_FARTHEST_PC = 4000.0  # beyond it, hardly a star has a parallax that places it


def _can_have_tails(found: Candidate) -> bool:
    body = found.body
    is_cluster = body.kind == "compact" and body.space is None and found.has_field and not found.is_unsupported
    return is_cluster and not body.parallax_cut and body.parallax > PC_MAS / _FARTHEST_PC


def _tails_of(skies: list[Sky], job: tuple[Candidate, Claims]) -> Tails:
    tails = fit_tails(skies, *job)
    kept = tails.odds > _LEAST_ODDS
    return Tails(tails.stars[kept], tails.odds[kept], tails.motion_odds[kept], tails.details[kept])


def _with_tails(found: Candidate, tails: Tails, probability: Array) -> Candidate:
    """A star that the cluster already lists keeps its place."""
    _, own, theirs = np.intersect1d(identities(found.stars), identities(tails.stars), return_indices=True)
    tail_details = tails.details.copy()
    tail_details["tail_probability"] = probability
    details = no_details(len(found.stars))
    details["tail_probability"] = 0
    details[own] = tail_details[theirs]
    is_new = probability >= LISTED_IN_TAILS
    is_new[theirs] = False
    odds = tails.motion_odds[is_new]
    return replace(
        found,
        stars=np.concatenate([found.stars, tails.stars[is_new]]),
        probability=np.concatenate([found.probability, np.zeros(len(odds))]),
        motion_probability=np.concatenate([found.motion_probability, odds / (1 + odds)]),
        colour_odds=None if found.colour_odds is None else np.concatenate([found.colour_odds, np.ones(len(odds))]),
        details=np.concatenate([details, tail_details[is_new]]),
    )


def with_tails(executor: Executor, objects: Sequence[Candidate]) -> list[Candidate]:
    """The tails share what the objects have left of each star:

    tail_probability_j = (1 - Σ probabilities) · odds_j / (1 + Σ odds)
    """
    centres = np.array([found.body.centre for found in objects])
    parallaxes = np.array([found.body.parallax for found in objects])
    are_groups = np.array([found.body.space is not None for found in objects], bool)

    def claims_near(found: Candidate) -> Claims:
        distance = PC_MAS / found.body.parallax
        are_near = sphere.separation(centres, found.body.centre) <= reach_deg(distance)
        are_near &= np.abs(PC_MAS - distance * parallaxes) < 2 * REACH_PC * parallaxes
        return Claims.of([objects[at] for at in np.flatnonzero(are_near | are_groups).tolist()])

    clusters = [at for at, found in enumerate(objects) if _can_have_tails(found)]
    jobs = [(objects[at], claims_near(objects[at])) for at in clusters]
    tails = map_in_batches(executor, _tails_of, jobs, "Following tails")
    held = Claims.of(objects)
    all_odds = Claims.summed([one.stars for one in tails], [one.odds for one in tails])
    results = list(objects)
    for at, own in zip(clusters, tails):
        if len(own.stars):
            left = np.maximum(CERTAIN - held.on(own.stars), 0)
            results[at] = _with_tails(objects[at], own, left * own.odds / (1 + all_odds.on(own.stars)))
    return results
