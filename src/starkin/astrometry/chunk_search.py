"""The work that is done on one part of the sky alone."""

from dataclasses import dataclass, field

import numpy as np

from starkin.astrometry.candidate import Body, Candidate, Seed
from starkin.astrometry.inference.members import candidates
from starkin.astrometry.inference.scene import Scene
from starkin.astrometry.seeds.kmeans import Cells, find_seeds, grow_kmeans_seeds, on_map
from starkin.astrometry.seeds.likelihood import grow_likelihood_seeds
from starkin.astrometry.seeds.pieces import Piece, find_pieces
from starkin.astrometry.sky.chunks import CHUNK_STARS, FAR_TIER, Chunk
from starkin.astrometry.sky.index import Sky, count
from starkin.astrometry.sky.patch import Patch
from starkin.core.arrays import Array
from starkin.kernels.device import CPU, Device

FEWEST_STARS = 50  # to model a field


@dataclass(frozen=True)
class Plan:
    method: str = "likelihood"
    streams: bool = True
    seed: int = 0
    device: Device = CPU


@dataclass
class Findings:
    candidates: list[Candidate] = field(default_factory=list)
    seeds: list[Seed] = field(default_factory=list)
    chunks: list[Chunk] = field(default_factory=list)
    pieces: list[Piece] = field(default_factory=list)


def _scene_of(sky: Sky, chunk: Chunk, device: Device) -> tuple[Scene, Array] | None:
    """The chunk with its margin, and which columns are the chunk's own."""
    spans = chunk.spans_with_margin(sky) if len(chunk.corners) else chunk.spans
    if count(spans) < FEWEST_STARS:
        return None
    scene = Scene(Patch.of(sky.read(spans), chunk.centre), device)
    places = np.concatenate([np.arange(*span) for span in spans])[scene.patch.source]
    return scene, (np.searchsorted(chunk.spans.ravel(), places, side="right") % 2 == 1) & scene.patch.real


def _by_likelihood(plan: Plan, skies: list[Sky], jobs: list[tuple[int, Chunk]], found: Findings) -> None:
    for number, chunk in jobs:
        if made := _scene_of(skies[chunk.tier], chunk, plan.device):
            if chunk.tier != FAR_TIER:
                found.seeds += [Seed(number, plan.method, stars) for stars in grow_likelihood_seeds(*made)]
                found.candidates += candidates(made[0])
            pieces = find_pieces(*made) if plan.streams and chunk.tier in (0, FAR_TIER) else []
            found.seeds += [Seed(number, "stream", piece.anchor) for piece in pieces]
            found.pieces += pieces


def _by_kmeans(plan: Plan, sky: Sky, jobs: list[tuple[int, Chunk]], found: Findings) -> None:
    jobs = [(number, chunk) for number, chunk in jobs if len(chunk) >= FEWEST_STARS]
    samples = [chunk.stars(sky) for _, chunk in jobs]
    maps = [on_map(stars, chunk.centre) for stars, (_, chunk) in zip(samples, jobs)]
    passes = Cells.of(maps, [np.random.default_rng([plan.seed, number]) for number, _ in jobs], plan.device)
    for (number, chunk), stars, flat, cells in zip(jobs, samples, maps, passes):
        seeds = [Seed(number, test, stars[marked]) for test, marked in find_seeds(flat, cells, chunk.halo)]
        if seeds and (made := _scene_of(sky, chunk, plan.device)):
            grow_kmeans_seeds(made[0], [seed.stars for seed in seeds])
            found.seeds += seeds
            found.candidates += candidates(made[0])


def search_chunks(plan: Plan, skies: list[Sky], jobs: list[tuple[int, Chunk]]) -> Findings:
    """Seed and grow a batch of numbered chunks."""
    found = Findings()
    if plan.method == "kmeans":
        _by_kmeans(plan, skies[0], jobs, found)
    else:
        _by_likelihood(plan, skies, jobs, found)
    return found


def scene_around(sky: Sky, centre: Array, radius_deg: float) -> Scene:
    return Scene(Patch.of(sky.surroundings(centre, radius_deg, CHUNK_STARS // 2), centre))


def regrow(skies: list[Sky], job: list[tuple[Body, float]]) -> list[Candidate]:
    """Fit an object on a cone of its own, so that no chunk's edge leaves a mark.

    `job` gives its stronger neighbours and then itself, each with its number of members.
    """
    *stronger, (body, members) = job
    for _ in range(3):
        scene = scene_around(skies[0], body.centre, 6 * body.radius_deg)
        for other, size in stronger:
            if other.centre @ body.centre > np.cos(np.radians(scene.patch.radius_deg)):
                scene.grow(scene.start_for(other, size))
        before, start = len(scene.parts), scene.start_for(body, members + 1)
        scene.grow(start, scene.absorbed(start) if members > 300 else None)
        if len(scene.parts) == before or scene.parts[before].owner != before:
            return []
        earlier, body = body, scene.body(scene.parts[before].fit)
        if body.fills_patch or body.radius_deg < 1.5 * earlier.radius_deg:
            break
    return candidates(scene, only=before)
