"""The global step for streams: grow each once, and sort out the objects that lie on it."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from starkin.astrometry.candidate import Body, Candidate
from starkin.astrometry.match.sameness import lies_within, shared
from starkin.astrometry.match.sheets import as_one
from starkin.astrometry.seeds.pieces import Piece
from starkin.astrometry.sky.index import Sky, directions, velocities_of
from starkin.astrometry.streams.backdrop import Known, makes_hole
from starkin.astrometry.streams.grow import grow
from starkin.astrometry.streams.progenitors import start_at_cluster
from starkin.astrometry.streams.splice import spliced, touching
from starkin.astrometry.streams.start import Start
from starkin.astrometry.streams.track import stream_of
from starkin.core import sphere

_ROUNDS = 8
_LEAST_EVIDENCE = 8.0
_CREDIT = -4.0  # puts a stream's evidence on the scale of a cluster's, as chance streams in blank skies show it
_ON_TRACK_DEG = 2.0  # a piece within this of a track,
_ON_TRACK_WIDTHS = 2.5  # and so many of its widths, may be on it
_REPEAT = 0.3  # of a stream's members; a stronger one that holds more is the same
_SURE = 30.0  # a cluster on a stream needs this evidence,
_KNOT = 5.0  # and this many times the stream's own density
_THIN_DEG = 0.5  # a wider stream may be the ridge of something broad
_STRETCH_DEG = 0.8  # the radius of a stretch of a thin stream, as a body
_PART = 0.05  # of an even sheet's members must be the stream's, for the sheet to be a part of it


def stream_from(known: Known, skies: list[Sky], seed: Start | Candidate) -> Candidate | None:
    """The stream that grows from a piece, or from a cluster."""
    start = seed if isinstance(seed, Start) else start_at_cluster(skies[0], known, seed)
    ribbon = start and grow(skies[0], known, start)
    return stream_of(ribbon, _CREDIT) if ribbon and ribbon.evidence > _LEAST_EVIDENCE else None


def _is_on(start: Start, stream: Body) -> bool:
    assert stream.track is not None
    as_wide = replace(start, width=max(start.width, stream.radius_deg))
    reach_deg = _ON_TRACK_DEG + _ON_TRACK_WIDTHS * stream.radius_deg
    return bool(as_wide.may_reach(directions(stream.track), velocities_of(stream.track), reach_deg).any())


type GrowAll = Callable[[Sequence[Start | Candidate], list[Candidate]], list[Candidate]]


def link_streams(pieces: Sequence[Piece], streams: list[Candidate], grow_all: GrowAll) -> list[Candidate]:
    """The new streams that these pieces give. `grow_all` takes seeds and the streams that are known.

    A piece in line with a better one waits, and is grown only if that one's stream does not take it in.
    """
    waiting = [piece.start for piece in sorted(pieces, key=lambda piece: -piece.evidence)]
    found: list[Candidate] = []
    new = streams
    for _ in range(_ROUNDS):
        waiting = [start for start in waiting if not any(_is_on(start, stream.body) for stream in new)]
        places = np.array([start.frame[2] for start in waiting]).reshape(-1, 3)
        velocities = np.array([start.velocity for start in waiting]).reshape(-1, 3)
        waits = [start.may_reach(places[:at], velocities[:at]).any() for at, start in enumerate(waiting)]
        new = grow_all([start for start, later in zip(waiting, waits) if not later], streams + found)
        found += new
        waiting = [start for start, later in zip(waiting, waits) if later]
    return found


def _repeats(stream: Candidate, other: Candidate) -> bool:
    """Does the other hold many of its stars; or is most of it beside the other, as the other's own wings are?"""
    return bool(shared(stream, other) > _REPEAT or touching(stream, other).any(axis=1).mean() > 0.5)


def distinct(streams: Sequence[Candidate | None]) -> list[Candidate]:
    """The strongest first. One that repeats a stronger one is left out, and one that continues it is joined to it."""
    kept: list[Candidate] = []
    for stream in sorted(filter(None, streams), key=lambda stream: -stream.evidence):
        if any(_repeats(stream, other) for other in kept):
            continue
        for at, other in enumerate(kept):
            if longer := spliced(other, stream):
                kept[at] = longer
                break
        else:
            kept.append(stream)
    return kept


def _lies_on(body: Body, stream: Body) -> bool:
    """Does it lie within the stretch of the stream that is nearest to it?"""
    assert stream.track is not None
    axes = sphere.axes(stream.track["ra"], stream.track["dec"])
    at = int(np.argmax(axes[:, 2] @ body.centre))
    stretch = replace(
        stream,
        centre=axes[at, 2],
        velocity=[stream.track["pmra"][at], stream.track["pmdec"][at]] @ axes[at, :2],
        parallax=stream.track["parallax"][at],
        radius_deg=_STRETCH_DEG + stream.radius_deg,
    )
    return bool(lies_within(body, [stretch])[0])


def _within(stream: Candidate, found: Candidate) -> float:
    """The members that the stream has over the area of an object on it, at the density where its typical member is."""
    assert stream.body.track is not None
    densities = stream.body.track["members_per_deg"]
    members_per_deg = np.average(densities, weights=densities + 1e-30)
    reach_deg = 2 * found.half_number_radius_deg
    across = min(reach_deg / stream.body.radius_deg, 1)
    return float(members_per_deg * 2 * reach_deg * across)


def _parts_and_clusters(objects: Sequence[Candidate], stream: Candidate) -> tuple[list[Candidate], list[Candidate]]:
    """What lies on a stream and moves with it is a part of it, unless it is dense: then the stream is its tails."""
    parts = []
    clusters = []
    for found in objects:
        if not _lies_on(found.body, stream.body) or (found.body.fills_patch and shared(found, stream) <= _PART):
            continue
        if found.body.is_dense and found.evidence > _SURE and found.probability.sum() > _KNOT * _within(stream, found):
            clusters.append(found)
        else:
            parts.append(found)
    return parts, clusters


def knots_of(objects: Sequence[Candidate], streams: Sequence[Candidate]) -> list[Candidate]:
    """The parts of these streams that were taken for clusters, and whose stars the streams therefore lack."""
    holes = [found for found in objects if makes_hole(found) and found.body.is_far]
    parts = {part for stream in streams for part in _parts_and_clusters(holes, stream)[0]}
    return [found for found in holes if found in parts]


def with_streams(objects: list[Candidate], streams: list[Candidate]) -> list[Candidate]:
    """The objects, with the streams in place of their parts.

    A wide track that lacks most of the stars of its parts is only the ridge of something broad.
    """
    kept = list(objects)
    results = list[Candidate]()
    for stream in distinct(streams):
        parts, clusters = _parts_and_clusters(kept, stream)
        kept = [found for found in kept if found not in parts]
        whole = as_one([stream, *parts])
        is_wide = stream.body.radius_deg > _THIN_DEG
        if is_wide and stream.probability.sum() < whole.body.members / 2:
            results.append(whole)
        else:
            results.append(replace(stream, parent=max(clusters, key=lambda found: found.evidence, default=None)))
    return kept + results
