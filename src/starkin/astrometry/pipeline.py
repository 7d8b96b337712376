"""A search from end to end: chunks, then a cone for each find, streams and moving groups.

Only the executor differs with size.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import numpy as np

from starkin.astrometry.candidate import Candidate, Seed
from starkin.astrometry.chunk_search import Findings, Job, member_list, pieces_in, search_chunks
from starkin.astrometry.cones import plan_cones, search_cone
from starkin.astrometry.inference.significance import log_expected_false
from starkin.astrometry.match.claims import Claims
from starkin.astrometry.match.sameness import FOR_SKETCHES, without_repeats
from starkin.astrometry.match.sheets import join_sheets
from starkin.astrometry.outcome import Outcome, Placed
from starkin.astrometry.plan import Plan
from starkin.astrometry.seeds.pieces import SMALLEST_DEG
from starkin.astrometry.seeds.record import distinct_seeds
from starkin.astrometry.sky.chunks import Chunk, plan_chunks, shifted_chunks
from starkin.astrometry.sky.index import Sky
from starkin.astrometry.sky.islands import Island, islands_of
from starkin.astrometry.sky.tiers import FAR_TIER, tiers
from starkin.astrometry.space.search import find_groups, is_cluster, with_groups
from starkin.astrometry.streams.backdrop import Known
from starkin.astrometry.streams.link import distinct, knots_of, link_streams, stream_from, with_streams
from starkin.astrometry.streams.progenitors import may_have_stream
from starkin.astrometry.streams.start import Start
from starkin.core.discovery import BEYOND_DOUBT
from starkin.io.healpix import pixels_at
from starkin.runs.forks import Forks
from starkin.runs.threads import map_threads

# Each tier of nearby stars is searched if it has at most this share of all. The first adds little to the chunks' width
# unless the sky is crowded with distant stars.
_THINNER = (0.2, 0.35, 0.35)
_BATCH = 16  # objects to a task, once there are many, to hide a scheduler's overhead


class Executor(Protocol):
    @property
    def skies(self) -> list[Sky]:
        """All stars, then the tiers."""

    def map(
        self, function: Callable[[list[Sky], Any], Any], parts: Sequence[Any], doing: str, kept: bool = True
    ) -> list[Any]:
        """Results are `kept` for a run that resumes, which is right only if the plan alone decides them."""


@dataclass(frozen=True)
class InMemory:
    skies: list[Sky]
    workers: int | None
    forks: Forks | None = None  # that share the skies, and work in place of threads

    @classmethod
    def of(cls, sky: Sky, plan: Plan, workers: int | None) -> InMemory:
        return cls([sky, *map(sky.subset, tiers(sky.stars) if plan.method == "likelihood" else [])], workers)

    def map(
        self, function: Callable[[list[Sky], Any], Any], parts: Sequence[Any], doing: str, kept: bool = True
    ) -> list[Any]:
        if self.forks:
            return self.forks.map(function, parts, doing)
        return map_threads(partial(function, self.skies), parts, self.workers, doing)


def _each(function: Callable[[list[Sky], Any], Any], skies: list[Sky], batch: Sequence[Any]) -> list[Any]:
    return [function(skies, part) for part in batch]


def map_in_batches(
    executor: Executor, function: Callable[[list[Sky], Any], Any], parts: Sequence[Any], doing: str
) -> list[Any]:
    """For quick work on each listed object. The list depends on more than the plan, so results are not kept."""
    size = min(len(parts) // _BATCH + 1, _BATCH)
    batches = [parts[start : start + size] for start in range(0, len(parts), size)]
    return [one for results in executor.map(partial(_each, function), batches, doing, kept=False) for one in results]


def _chunks_of(skies: list[Sky], plan: Plan, island: Island | None) -> list[Chunk]:
    """The first set; then the paper's shifted set for k-means, or else the tiers of nearby and of far stars."""
    chunks = plan_chunks(skies[0], 0, island)
    if plan.method == "kmeans":
        return chunks + shifted_chunks(skies[0], chunks) if chunks[1:] else chunks
    latest = chunks.copy()
    for tier, share in enumerate(_THINNER, 1):
        if len(latest) > 1 and len(skies[tier]) < share * len(skies[0]):
            latest = plan_chunks(skies[tier], tier, island)
            chunks += latest
    if plan.streams:
        chunks += [chunk for chunk in plan_chunks(skies[FAR_TIER], FAR_TIER, island) if chunk.radius_deg > SMALLEST_DEG]
    return chunks


def _on_own_cones(executor: Executor, sketches: list[Candidate]) -> list[Candidate]:
    """Sheets stay as the chunks found them, to be joined. Everything else is fitted again."""
    sheets = [found for found in sketches if found.body.is_sheet]
    others = without_repeats([found for found in sketches if not found.body.is_sheet], FOR_SKETCHES)
    cones = plan_cones(executor.skies, [found.body for found in others + sheets])
    # The widest take longest, and go first so that no worker is left alone with one at the end.
    results = executor.map(search_cone, sorted(cones, key=lambda cone: -cone.radius_deg), "Fitting objects")
    return sheets + without_repeats([found for result in results for found in result])


def _with_streams(
    executor: Executor, plan: Plan, objects: list[Candidate], jobs: list[Job]
) -> tuple[list[Candidate], list[Seed]]:
    """Streams grow from globulars, and then from pieces in these chunks."""

    def grow_all(seeds: Sequence[Start | Candidate], streams: list[Candidate]) -> list[Candidate]:
        return distinct(executor.map(partial(stream_from, Known.of(objects, streams)), seeds, "Following streams"))

    streams = grow_all([found for found in objects if may_have_stream(found)], [])
    seeding = partial(pieces_in, plan, Known.of(objects, streams))
    results = executor.map(seeding, [chunk for _, chunk in jobs], "Seeding streams")
    streams += link_streams([piece for pieces in results for piece in pieces], streams, grow_all)
    if knots := knots_of(objects, streams):  # their streams grow again from them, this time with their stars
        objects = [found for found in objects if found not in knots]
        streams += grow_all(knots, [])
    seeds = [Seed(number, "stream", piece.anchor) for (number, _), pieces in zip(jobs, results) for piece in pieces]
    return with_streams(objects, streams), seeds


def _with_groups(executor: Executor, objects: list[Candidate]) -> list[Candidate]:
    stars = len(executor.skies[0])
    clusters = [found for found in objects if is_cluster(found) and not found.body.is_far]
    sure = [found for found in clusters if log_expected_false(found, stars) < np.log(BEYOND_DOUBT)]
    (groups,) = executor.map(find_groups, [Claims.of(sure)], "Looking for moving groups")
    return with_groups(objects, groups, sure)


def _placed(found: Candidate, islands: list[Island]) -> Placed:
    """A find is on the island of its likeliest star."""
    star = found.stars[np.argsort(-found.probability)[:1]]
    on = [island.holds(pixels_at(star["ra"], star["dec"])).any() for island in islands] if islands[1:] else [True]
    field = int(np.argmax(on))
    return Placed(found, field, log_expected_false(found, islands[field].stars))


def search_sky(executor: Executor, plan: Plan) -> Outcome:
    """Every candidate once, the member lists and then the least likely to be chance first."""
    islands = islands_of(executor.skies[0])
    lists = executor.map(member_list, islands, "Looking for member lists")
    searched = [island if islands[1:] else None for island, found in zip(islands, lists) if not found]
    chunks = [chunk for island in searched for chunk in _chunks_of(executor.skies, plan, island)]
    jobs = [job for job in enumerate(chunks) if job[1].tier != FAR_TIER]
    size = plan.device.batch(len(jobs))
    batches = [jobs[start : start + size] for start in range(0, len(jobs), size)]
    results: list[Findings] = executor.map(partial(search_chunks, plan), batches, "Searching chunks")

    objects = [found for result in results for found in result.candidates]
    if not all(chunk.is_whole for _, chunk in jobs):
        objects += _on_own_cones(executor, [found for result in results for found in result.sketches])
    if plan.method == "kmeans":  # the paper's seeds are of localised populations
        objects = [found for found in objects if not found.body.fills_patch]
    seeds = [seed for result in results for seed in result.seeds]
    if plan.streams and plan.method == "likelihood":
        far = [job for job in enumerate(chunks) if job[1].tier == FAR_TIER]
        objects, stream_seeds = _with_streams(executor, plan, objects, far)
        seeds += stream_seeds
    objects = join_sheets(objects)
    if plan.method == "likelihood":
        objects = _with_groups(executor, objects)
    placed = sorted((_placed(found, islands) for found in objects), key=lambda one: one.log_expected_false)
    placed = [Placed(found, field, np.nan) for field, found in enumerate(lists) if found] + placed
    return Outcome(placed, len(islands), distinct_seeds(seeds), chunks)
