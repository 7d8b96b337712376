"""A search from end to end: work on each chunk alone, then one global step."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from starkin.astrometry.candidate import Body, Candidate, Seed
from starkin.astrometry.chunks import CHUNK_STARS, Chunk, plan_chunks, shifted_chunks
from starkin.astrometry.grow import Scene
from starkin.astrometry.kmeans_seeds import find_seeds, grow_kmeans_seeds
from starkin.astrometry.likelihood_seeds import grow_likelihood_seeds
from starkin.astrometry.members import candidates
from starkin.astrometry.merge import distinct_seeds, without_repeats
from starkin.astrometry.patch import Patch
from starkin.astrometry.significance import evidence_for
from starkin.astrometry.sky import Sky, count
from starkin.kernels import sphere
from starkin.runs.threads import map_threads

FEWEST_STARS = 50  # to model a field
# A nearby cluster spans many chunks and has few stars in each, so stars beyond these parallaxes are chunked again.
NEARBY_PARALLAXES = (1.0, 3.0)


@dataclass(frozen=True)
class Findings:
    candidates: list[Candidate]
    seeds: list[Seed]
    chunks: list[Chunk]


def _search_chunk(skies: list[Sky], method: str, seed: int, job: tuple[int, int, Chunk]) -> Findings:
    number, level, chunk = job
    sky, nothing = skies[level], Findings([], [], [])
    if len(chunk) < (FEWEST_STARS if method == "kmeans" else 1):
        return nothing
    seeds = []
    if method == "kmeans":
        stars = chunk.stars(sky)
        found = find_seeds(stars, chunk.centre, chunk.halo, np.random.default_rng([seed, number]))
        seeds = [Seed(number, test, stars[marked]) for test, marked in found]
        if not seeds:
            return nothing
    spans = chunk.spans_with_margin(sky) if len(chunk.corners) else chunk.spans
    if count(spans) < FEWEST_STARS:
        return nothing
    scene = Scene(Patch.of(sky.read(spans), chunk.centre))
    if method == "kmeans":
        grow_kmeans_seeds(scene, [seed.stars for seed in seeds])
    else:
        places = np.concatenate([np.arange(*span) for span in spans])[scene.patch.source]
        core = np.searchsorted(chunk.spans.ravel(), places, side="right") % 2 == 1
        seeds = [Seed(number, method, stars) for stars in grow_likelihood_seeds(scene, core & scene.patch.real)]
    return Findings(candidates(scene), seeds, [])


def scene_around(sky: Sky, centre: np.ndarray, radius_deg: float) -> Scene:
    return Scene(Patch.of(sky.surroundings(centre, radius_deg, CHUNK_STARS // 2), centre))


def _regrow(sky: Sky, everything: Sequence[Candidate], centres: np.ndarray, candidate: Candidate) -> list[Candidate]:
    """Fit an object on a cone of its own, with its stronger neighbours, so that no chunk's edge leaves a mark."""
    body: Body = candidate.body
    for _ in range(3):
        scene = scene_around(sky, body.centre, 6 * body.radius_deg)
        inside = np.flatnonzero(sphere.separation(centres, body.centre) < scene.patch.radius_deg)
        stronger = [everything[index] for index in inside if everything[index].evidence > candidate.evidence]
        for other in stronger[:8]:
            if not other.body.fills_patch:
                scene.grow(scene.start_for(other.body, other.probability.sum()))
        before, start = len(scene.parts), scene.start_for(body, candidate.probability.sum() + 1)
        scene.grow(start, scene.absorbed(start) if candidate.probability.sum() > 300 else None)
        if len(scene.parts) == before or scene.parts[before].owner != before:
            return []
        earlier, body = body, scene.body(scene.parts[before].fit)
        if body.fills_patch or body.radius_deg < 1.5 * earlier.radius_deg:
            break
    return candidates(scene, only=before)


def nearby_skies(sky: Sky) -> list[Sky]:
    parallax, error = sky.stars["parallax"], sky.stars["parallax_error"]
    return [sky.subset((parallax > least) & (parallax > 5 * error)) for least in NEARBY_PARALLAXES]


def search_sky(sky: Sky, method: str, seed: int, workers: int | None) -> Findings:
    """Every candidate once, strongest first."""
    chunks, skies = plan_chunks(sky), [sky]
    jobs = [(0, chunk) for chunk in chunks + (shifted_chunks(sky, chunks) if method == "kmeans" else [])]
    if method == "likelihood" and len(chunks) > 1:
        for nearby in nearby_skies(sky):
            skies.append(nearby)
            more = plan_chunks(nearby, "nearby")
            jobs += [(len(skies) - 1, chunk) for chunk in more]
            if len(more) <= 1:
                break
    numbered = [(number, *job) for number, job in enumerate(jobs)]
    results = map_threads(partial(_search_chunk, skies, method, seed), numbered, workers, "Searching chunks")
    objects = [candidate for result in results for candidate in result.candidates]
    if len(chunks) > 1:
        objects = without_repeats([found for found in objects if found.evidence > evidence_for(0.2, CHUNK_STARS)])
        centres = np.array([found.body.centre for found in objects])
        regrown = map_threads(partial(_regrow, sky, objects, centres), objects, workers, "Fitting objects")
        objects = without_repeats([found for result in regrown for found in result])
    # The paper's seeds are of localised populations; only the default method also lists sheets.
    objects = [found for found in objects if method != "kmeans" or found.body.kind == "compact"]
    seeds = distinct_seeds([seed for result in results for seed in result.seeds])
    return Findings(sorted(objects, key=lambda found: -found.evidence), seeds, [chunk for _, chunk in jobs])
