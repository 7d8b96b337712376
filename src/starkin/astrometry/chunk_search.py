"""The work that is done on one chunk of the sky alone."""

from dataclasses import dataclass, field

import numpy as np

from starkin.astrometry.candidate import Candidate, Seed
from starkin.astrometry.inference.lone import MOST_IN_LIST, lone_object
from starkin.astrometry.inference.moves import settle
from starkin.astrometry.inference.objects import candidates, sketches
from starkin.astrometry.inference.scene import Scene
from starkin.astrometry.plan import FEWEST_STARS, Plan
from starkin.astrometry.seeds.kmeans import Cells, add_kmeans_seeds, find_seeds, on_map
from starkin.astrometry.seeds.likelihood import add_likelihood_seeds
from starkin.astrometry.seeds.pieces import Piece, find_pieces
from starkin.astrometry.sky.chunks import Chunk
from starkin.astrometry.sky.index import Sky, count
from starkin.astrometry.sky.islands import Island
from starkin.astrometry.sky.patch import Patch
from starkin.astrometry.streams.backdrop import Known
from starkin.core.arrays import Array

Job = tuple[int, Chunk]  # a chunk and its number


@dataclass
class Findings:
    candidates: list[Candidate] = field(default_factory=list)
    sketches: list[Candidate] = field(default_factory=list)  # that have yet to be fitted on cones of their own
    seeds: list[Seed] = field(default_factory=list)
    chunks: list[Chunk] = field(default_factory=list)


def _patch_of(sky: Sky, chunk: Chunk) -> tuple[Patch, Array] | None:
    """The chunk with its margin, and which columns are the chunk's own."""
    spans = chunk.spans_with_margin(sky) if len(chunk.corners) else chunk.spans
    if count(spans) < FEWEST_STARS:
        return None
    patch = Patch.of(sky.read(spans), chunk.centre)
    places = np.concatenate([np.arange(*span) for span in spans])[patch.source]
    is_own = np.searchsorted(chunk.spans.ravel(), places, side="right") % 2 == 1
    return patch, is_own & patch.real


def _add_objects(found: Findings, scene: Scene, chunk: Chunk) -> None:
    if chunk.is_whole:
        settle(scene, scene.components)
        found.candidates += candidates(scene)
    else:
        found.sketches += sketches(scene)


def _by_likelihood(plan: Plan, skies: list[Sky], jobs: list[Job]) -> Findings:
    found = Findings()
    for number, chunk in jobs:
        if made := _patch_of(skies[chunk.tier], chunk):
            scene = Scene(made[0])
            core = made[1]
            found.seeds += [
                Seed(number, plan.method, stars) for stars in add_likelihood_seeds(scene, core, plan.device)
            ]
            _add_objects(found, scene, chunk)
    return found


def _by_kmeans(plan: Plan, skies: list[Sky], jobs: list[Job]) -> Findings:
    found = Findings()
    jobs = [(number, chunk) for number, chunk in jobs if len(chunk) >= FEWEST_STARS]
    samples = [chunk.stars(skies[0]) for _, chunk in jobs]
    maps = [on_map(stars, chunk.centre) for stars, (_, chunk) in zip(samples, jobs)]
    passes = Cells.of(maps, [np.random.default_rng([plan.seed, number]) for number, _ in jobs], plan.device)
    for (number, chunk), stars, flat, cells in zip(jobs, samples, maps, passes):
        seeds = [Seed(number, test, stars[marked]) for test, marked in find_seeds(flat, cells, chunk.halo)]
        if seeds and (made := _patch_of(skies[0], chunk)):
            scene = Scene(made[0])
            add_kmeans_seeds(scene, [seed.stars for seed in seeds], plan.device)
            found.seeds += seeds
            _add_objects(found, scene, chunk)
    return found


def pieces_in(plan: Plan, known: Known, skies: list[Sky], chunk: Chunk) -> list[Piece]:
    """The seeds of streams in a chunk of far stars."""
    made = _patch_of(skies[chunk.tier], chunk)
    return find_pieces(*made, known, plan.device) if made else []


def member_list(skies: list[Sky], island: Island) -> Candidate | None:
    """The cluster that a field is, if it is nothing else."""
    if island.stars > MOST_IN_LIST:
        return None
    return lone_object(skies[0].read(skies[0].spans(island.pixels, island.order)))


def search_chunks(plan: Plan, skies: list[Sky], jobs: list[Job]) -> Findings:
    """Seed a batch of chunks. A chunk that is a whole field gives finished objects, and any other gives sketches."""
    return (_by_kmeans if plan.method == "kmeans" else _by_likelihood)(plan, skies, jobs)
