"""A search from end to end: work on each chunk alone, then one global step. Only the executor differs with size."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import numpy as np

from starkin.astrometry.candidate import Body, Candidate
from starkin.astrometry.chunk_search import Findings, Plan, regrow, search_chunks
from starkin.astrometry.inference.significance import evidence_for
from starkin.astrometry.match.sameness import distinct_seeds, without_repeats
from starkin.astrometry.seeds.pieces import FARTHER_THAN, PRECISE, are_far
from starkin.astrometry.sheets import join_sheets
from starkin.astrometry.sky.chunks import CHUNK_STARS, FAR_TIER, plan_chunks, shifted_chunks
from starkin.astrometry.sky.index import Sky
from starkin.astrometry.streams.follow import follow
from starkin.astrometry.streams.kalman import STEP_DEG
from starkin.astrometry.streams.link import link_streams, stream_of, with_streams
from starkin.astrometry.streams.stretch import holes_of
from starkin.core import sphere
from starkin.core.arrays import Array
from starkin.io.stars import Stars
from starkin.runs.threads import map_threads

# A nearby cluster spans many chunks and has few stars in each, so stars beyond these parallaxes are chunked again.
NEARBY_PARALLAXES = (1.0, 3.0)
_NEIGHBOURS, _HUGE = 8, 1000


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


def _with_neighbours(objects: list[Candidate]) -> Iterator[list[tuple[Body, float]]]:
    """Each object, after the nearest stronger ones that could disturb its fit: those that move like it, or are huge."""
    sized = [(found.body, float(found.probability.sum())) for found in objects]
    centres, velocities = np.array([[body.centre, body.velocity] for body, _ in sized]).reshape(-1, 2, 3).swapaxes(0, 1)
    reach = np.array([np.inf if size > _HUGE else 1 + 5 * body.dispersion for body, size in sized])
    for at, (body, _) in enumerate(sized):
        alike = np.flatnonzero(np.linalg.norm(velocities[:at] - body.velocity, axis=1) < reach[:at] + reach[at])
        near = alike[np.argsort(sphere.separation(centres[alike], body.centre), kind="stable")[:_NEIGHBOURS]]
        yield [sized[other] for other in np.sort(near) if not sized[other][0].fills_patch] + [sized[at]]


def _refit(executor: Executor, objects: list[Candidate]) -> list[Candidate]:
    """Sheets stay as the chunks found them, to be joined; everything else is fitted again on a cone of its own."""
    objects = [found for found in objects if found.evidence > evidence_for(0.2, CHUNK_STARS)]
    sheets = [found for found in objects if found.body.kind == "extended" and not found.body.parallax > FARTHER_THAN]
    objects = without_repeats(
        [found for found in objects if found.body.kind != "extended" or found.body.parallax > FARTHER_THAN]
    )
    # The widest take longest, and go first so that no worker is left alone with one at the end.
    jobs = sorted(_with_neighbours(objects), key=lambda job: -job[-1][0].radius_deg)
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
    holes = holes_of(objects)
    pieces = [piece for result in results for piece in result.pieces]
    tracks = link_streams(pieces, lambda some: executor.map(partial(follow, holes), some, "Following streams"))
    streams = executor.map(partial(stream_of, holes), tracks, "Fitting streams")
    objects = join_sheets(with_streams(objects, [found for found in streams if found]))
    seeds = distinct_seeds([seed for result in results for seed in result.seeds])
    return Findings(sorted(objects, key=lambda found: -found.evidence), seeds, chunks)
