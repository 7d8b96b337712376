"""A search from end to end: work on each chunk alone, then one global step. Only the executor differs with size."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import numpy as np

from starkin.astrometry.candidate import Body, Candidate
from starkin.astrometry.chunk_search import Findings, Plan, regrow, search_chunks
from starkin.astrometry.chunks import CHUNK_STARS, FAR_TIER, plan_chunks, shifted_chunks
from starkin.astrometry.merge import distinct_seeds, without_repeats
from starkin.astrometry.sheets import join_sheets
from starkin.astrometry.significance import evidence_for
from starkin.astrometry.sky import Sky
from starkin.astrometry.streams.follow import follow
from starkin.astrometry.streams.kalman import STEP_DEG
from starkin.astrometry.streams.link import link_streams, stream_of, with_streams
from starkin.astrometry.streams.pieces import FARTHER_THAN, PRECISE, are_far
from starkin.kernels import sphere
from starkin.kernels.compiled import Array
from starkin.runs.threads import map_threads
from starkin.tables.stars import Stars

# A nearby cluster spans many chunks and has few stars in each, so stars beyond these parallaxes are chunked again.
NEARBY_PARALLAXES = (1.0, 3.0)
_NEIGHBOURS = 8


def tiers(stars: Stars) -> list[Array]:
    """The subsets that are chunked again, and so in wider chunks: two of nearby stars, and one for streams."""
    parallax, error = stars["parallax"], stars["parallax_error"]
    nearby = [(parallax > least) & (parallax > 5 * error) for least in NEARBY_PARALLAXES]
    return [*nearby, are_far(stars) & (stars["pmra_error"] < PRECISE)]


class Executor(Protocol):
    @property
    def skies(self) -> list[Sky]:
        """All stars, then the tiers."""

    def map(self, function: Callable[[list[Sky], Any], Any], parts: Sequence[Any], doing: str) -> list[Any]: ...


@dataclass(frozen=True)
class InMemory:
    skies: list[Sky]
    workers: int | None

    @classmethod
    def of(cls, sky: Sky, plan: Plan, workers: int | None) -> "InMemory":
        return cls([sky, *map(sky.subset, tiers(sky.stars) if plan.method == "likelihood" else [])], workers)

    def map(self, function: Callable[[list[Sky], Any], Any], parts: Sequence[Any], doing: str) -> list[Any]:
        return map_threads(partial(function, self.skies), parts, self.workers, doing)


def _refit(executor: Executor, objects: list[Candidate]) -> list[Candidate]:
    """Sheets stay as the chunks found them, to be joined; everything else is fitted again on a cone of its own."""
    objects = [found for found in objects if found.evidence > evidence_for(0.2, CHUNK_STARS)]
    sheets = [found for found in objects if found.body.kind == "extended" and not found.body.parallax > FARTHER_THAN]
    objects = without_repeats(
        [found for found in objects if found.body.kind != "extended" or found.body.parallax > FARTHER_THAN]
    )
    centres, jobs = np.array([found.body.centre for found in objects]), list[list[tuple[Body, float]]]()
    for at, found in enumerate(objects):
        apart = sphere.separation(centres[:at], found.body.centre)
        near = [objects[other] for other in np.sort(np.argsort(apart, kind="stable")[:_NEIGHBOURS])]
        jobs.append([(one.body, one.probability.sum()) for one in near if not one.body.fills_patch])
        jobs[-1].append((found.body, found.probability.sum()))
    return sheets + without_repeats(
        [found for result in executor.map(regrow, jobs, "Fitting objects") for found in result]
    )


def search_sky(executor: Executor, plan: Plan) -> Findings:
    """Every candidate once, strongest first."""
    skies = executor.skies
    chunks = latest = plan_chunks(skies[0])
    several = len(chunks) > 1
    if plan.method == "kmeans":
        chunks = chunks + shifted_chunks(skies[0], chunks)
    for tier in range(1, FAR_TIER) if plan.method == "likelihood" else ():
        latest = plan_chunks(skies[tier], tier) if len(latest) > 1 else []
        chunks = chunks + latest
    if several and plan.streams and plan.method == "likelihood":
        chunks = chunks + [chunk for chunk in plan_chunks(skies[FAR_TIER], FAR_TIER) if chunk.radius_deg > STEP_DEG / 2]
    size, numbered = plan.device.batch(len(chunks)), list(enumerate(chunks))
    batches = [numbered[first : first + size] for first in range(0, len(chunks), size)]
    results: list[Findings] = executor.map(partial(search_chunks, plan), batches, "Searching chunks")

    objects = [found for result in results for found in result.candidates]
    objects = _refit(executor, objects) if several else objects
    if plan.method == "kmeans":  # the paper's seeds are of localised populations
        objects = [found for found in objects if not found.body.fills_patch]
    dense = [found.body for found in objects if found.is_dense and not found.body.parallax > FARTHER_THAN]
    holes = np.array([[*body.centre, 4 * body.radius_deg] for body in dense]).reshape(-1, 4)
    pieces = [piece for result in results for piece in result.pieces]
    tracks = link_streams(pieces, lambda some: executor.map(partial(follow, holes), some, "Following streams"))
    objects = join_sheets(
        with_streams(objects, [found for found in executor.map(stream_of, tracks, "Fitting streams") if found])
    )
    seeds = distinct_seeds([seed for result in results for seed in result.seeds])
    return Findings(sorted(objects, key=lambda found: -found.evidence), seeds, chunks)
