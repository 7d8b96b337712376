"""The global step for streams: follow each once, merge its tracks, and sort out the objects that lie on it."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from starkin.astrometry.candidate import Body, Candidate
from starkin.astrometry.match.sameness import lies_within, shared
from starkin.astrometry.match.sheets import as_one
from starkin.astrometry.seeds.pieces import Piece
from starkin.astrometry.sky.index import Sky
from starkin.astrometry.streams.kalman import STEP_DEG, WIDTHS, Step
from starkin.astrometry.streams.stretch import stretch_at
from starkin.astrometry.streams.track import fit_track
from starkin.core import sphere
from starkin.core.arrays import Array

Track = tuple[list[Step], float]
_ROUNDS = 8
_SURE, _KNOT = 30.0, 5.0  # a cluster on a stream needs this evidence, and this many times the stream's own density
_LEAST_EVIDENCE = 4.0
_LONGEST_GAP_DEG = 20.0
_NEARLY_WIDEST = 0.8  # of the greatest width that a stream may have
_STRETCH_DEG = 0.8  # the radius of a stretch of a thin stream, as a body
# Few seeds are followed for each star searched. This puts a track's evidence on the scale of a cluster's.
_SEED_CREDIT = 3.0


def _phases(items: Sequence[Piece | Step]) -> tuple[Array, Array]:
    frames = np.array([item.frame for item in items]).reshape(-1, 3, 3)
    return frames, np.vecdot(np.array([item.kinematics[:2] for item in items]).reshape(-1, 2, 1), frames[:, :2], axis=1)


def _in_line(frame: Array, velocity: Array, frames: Array, velocities: Array, reach: float, slack: float = 0) -> Array:
    """Which of the others could be the same stream further on, given how much a stream bends and changes its motion."""
    apart = sphere.separation(frames[:, 2], frame[2])
    aside = np.degrees(np.abs((frames[:, 2] - frame[2]) @ frame[1]))
    change = np.linalg.norm(velocities - velocity, axis=1)
    return (
        (apart < reach)
        & (aside < 0.7 + slack + 0.15 * apart)
        & (change < 0.5 + apart * (0.04 + 0.02 * np.linalg.norm(velocity)))
    )


def _angles(places: Array, plane: Array) -> Array:
    return np.arctan2(*(places @ plane).T)


def _joined(first: Track, second: Track) -> Track | None:
    """One track, if the two are in line where they come nearest."""
    good = [[step for step in steps if step.evidence > 0] or steps for steps, _ in (first, second)]
    (frames, velocities), (others, theirs) = map(_phases, good)
    apart = sphere.separation(frames[:, None, 2], others[:, 2])
    # A stream's two arms leave from opposite sides of their progenitor, a few widths apart.
    slack = 2 * sum(max(step.width for step in steps) for steps in good)
    pairs = zip(*np.unravel_index(np.argsort(apart, axis=None, kind="stable")[:3], apart.shape))
    if not any(
        _in_line(frames[i], velocities[i], others[[j]], theirs[[j]], _LONGEST_GAP_DEG, slack)[0]
        and _in_line(others[j], theirs[j], frames[[i]], velocities[[i]], _LONGEST_GAP_DEG, slack)[0]
        for i, j in pairs
    ):
        return None
    # Along the great circle that fits them, each place goes to the first step that claims it. A track that met the
    # other at an angle has empty steps far to the side, and those are left out.
    places = np.r_[frames[:, 2], others[:, 2]]
    plane, steps, gained = np.linalg.eigh(places.T @ places)[1][:, 1:], list(good[0]), 0.0
    for step in [good[1][at] for at in np.argsort(apart.min(axis=0), kind="stable")] + first[0] + second[0]:
        held, (frame, velocity) = _phases(steps), _phases([step])
        ahead = _angles(held[0][:, 2], plane) - _angles(frame[:, 2], plane)
        gaps = np.degrees(np.abs((ahead + np.pi) % (2 * np.pi) - np.pi))
        frames, velocities = (values[gaps.argmin()] for values in held)
        if (
            gaps.min() > 0.6 * STEP_DEG
            and _in_line(frames, velocities, frame, velocity, _LONGEST_GAP_DEG, slack * (step.evidence > 0))[0]
        ):
            steps.append(step)
            gained += max(step.evidence, 0)
    angles = _angles(_phases(steps)[0][:, 2], plane)
    order = np.argsort(angles)  # and then starting after the widest gap
    order = np.roll(order, -1 - int(np.diff(angles[order], append=angles.min() + 2 * np.pi).argmax()))
    return [steps[at] for at in order], first[1] + min(gained, second[1])


def link_streams(pieces: Sequence[Piece], follow_all: Callable[[list[Piece]], list[Track]]) -> list[Track]:
    """Pieces in line with a better one wait, and are followed only if its track does not take them in."""
    waiting, tracks = sorted(pieces, key=lambda piece: -piece.score), list[Track]()
    for _ in range(_ROUNDS):
        frames, velocities = _phases(waiting)
        later = [
            _in_line(frames[at], velocities[at], frames[:at], velocities[:at], 30).any() for at in range(len(waiting))
        ]
        found = follow_all([piece for piece, waits in zip(waiting, later) if not waits])
        merged: list[Track] = []
        for track in sorted((*tracks, *(one for one in found if one[1] > _LEAST_EVIDENCE)), key=lambda one: -one[1]):
            for at, other in enumerate(merged):
                close = (
                    sphere.separation(other[0][0].frame[2], track[0][0].frame[2])
                    < STEP_DEG * (len(other[0]) + len(track[0])) + _LONGEST_GAP_DEG
                )
                if close and (joined := _joined(other, track)):
                    merged[at] = joined
                    break
            else:
                merged.append(track)
        tracks, covered = merged, _phases([step for steps, _ in merged for step in steps])
        waiting = [
            piece for piece, frame, velocity, waits in zip(waiting, frames, velocities, later)
            if waits and not _in_line(frame, velocity, *covered, STEP_DEG).any()
        ]  # fmt: skip
    return tracks


def stream_of(holes: Array, skies: list[Sky], track: Track) -> Candidate | None:
    read = [(step, stars) for step in track[0] if (stars := stretch_at(skies[0], holes, step))]
    steps, stretches = [step for step, _ in read], [stars for _, stars in read]
    return fit_track(steps, stretches, track[1] + _SEED_CREDIT) if len(read) > 1 else None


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
    """The members that the stream, at its mean density, has over the area of an object on it."""
    assert stream.body.track is not None
    across = min(2 * found.body.radius_deg / stream.body.radius_deg, 1)
    return float(stream.probability.sum() / stream.body.track["along_deg"][-1] * 4 * found.body.radius_deg * across)


def with_streams(objects: list[Candidate], streams: list[Candidate]) -> list[Candidate]:
    """What lies on a stream and moves with it is a part of it, unless it is dense: then the stream is its tails.

    A wide track that lacks most of the stars of its parts is only the ridge of something broad.
    """
    kept, results = list(objects), list[Candidate]()
    for stream in sorted(streams, key=lambda stream: -stream.evidence):
        if any(shared(stream, other) > 0.5 for other in results):
            continue
        on = [
            found
            for found in kept
            if _lies_on(found.body, stream.body) and (not found.body.fills_patch or shared(found, stream) > 0.05)
        ]
        dense = [
            found
            for found in on
            if found.body.is_dense
            and found.evidence > _SURE
            and found.probability.sum() > _KNOT * _within(stream, found)
        ]
        parts = [found for found in on if all(found is not other for other in dense)]
        kept = [found for found in kept if all(found is not part for part in parts)]
        whole = as_one([stream, *parts])
        is_wide = stream.body.radius_deg > _NEARLY_WIDEST * WIDTHS[1]
        if is_wide and stream.probability.sum() < whole.body.members / 2:
            results.append(whole)
        else:
            results.append(replace(stream, parent=max(dense, key=lambda found: found.evidence, default=None)))
    return kept + results
