"""Join two stretches of one stream. A fit may stop at a thin part, and the rest then grows from a seed of its own."""

from dataclasses import replace

import numpy as np

from starkin.astrometry.candidate import Candidate
from starkin.astrometry.sky.index import directions, identities, velocities_of
from starkin.astrometry.streams.corridor import CELL_DEG
from starkin.core import sphere
from starkin.core.arrays import Array

_STRETCH_DEG = 0.8  # two tracks touch if they come this near,
_WIDTHS = 2.5  # and so many of their summed widths further,
_SAME_MOTION = 0.6  # mas/yr: and move alike there
_IN_LINE = np.cos(np.radians(20))  # a continuation heads the same way


def touching(stream: Candidate, other: Candidate) -> Array:
    """(the stream's points, the other's): which pairs of points of their tracks lie together and move alike."""
    ours = stream.body.track
    theirs = other.body.track
    assert ours is not None and theirs is not None
    apart = sphere.separation(directions(ours)[:, None], directions(theirs))
    changes = np.linalg.norm(velocities_of(ours)[:, None] - velocities_of(theirs), axis=2)
    reach_deg = _STRETCH_DEG + _WIDTHS * (stream.body.radius_deg + other.body.radius_deg)
    return (apart < reach_deg) & (changes < _SAME_MOTION)


def _headings(track: Array) -> Array:
    steps = np.gradient(directions(track), axis=0)
    return steps / np.linalg.norm(steps, axis=1, keepdims=True)


def _turned(rows: Array, sign: float, shift_deg: float) -> Array:
    """Records of a track, of gaps or of stars, with their angles along a stream made sign · angle + shift."""
    rows = rows.copy()
    rows["along_deg"] = sign * rows["along_deg"] + shift_deg
    if "across_deg" in (rows.dtype.names or ()):
        rows["across_deg"] *= sign
    return rows


def _joined(stream: Candidate, piece: Candidate, sign: float, shift_deg: float) -> Candidate:
    """`sign` and `shift_deg` take the piece's angles to the stream's. Where both have a place, the stream's stays."""
    assert stream.body.track is not None and stream.body.gaps is not None and stream.details is not None
    assert piece.body.track is not None and piece.body.gaps is not None and piece.details is not None
    half_deg = stream.body.track["along_deg"][-1] / 2

    def extended(ours: Array, theirs: Array) -> Array:
        theirs = _turned(theirs, sign, shift_deg)
        both = np.concatenate([ours, theirs[np.abs(theirs["along_deg"] - half_deg) > half_deg + CELL_DEG / 2]])
        return np.sort(both, order="along_deg")

    track = extended(stream.body.track, piece.body.track)
    gaps = extended(stream.body.gaps, piece.body.gaps)
    start_deg = track["along_deg"][0]
    are_new = ~np.isin(identities(piece.stars), identities(stream.stars))
    probability = np.r_[stream.probability, piece.probability[are_new]]
    details = np.concatenate([stream.details, _turned(piece.details[are_new], sign, shift_deg)])
    body = replace(
        stream.body,
        members=float(probability.sum()),
        track=_turned(track, 1, -start_deg),
        gaps=_turned(gaps, 1, -start_deg),
    )
    return replace(
        stream,
        body=body,
        stars=np.concatenate([stream.stars, piece.stars[are_new]]),
        probability=probability,
        motion_probability=np.r_[stream.motion_probability, piece.motion_probability[are_new]],
        details=_turned(details, 1, -start_deg),
    )


def spliced(stream: Candidate, piece: Candidate) -> Candidate | None:
    """The stream with the piece, if that goes on from one of its ends. It keeps the stream's evidence."""
    ours = stream.body.track
    theirs = piece.body.track
    assert ours is not None and theirs is not None
    are_touching = touching(stream, piece)
    for end in 0, -1:
        offsets = directions(theirs) - directions(ours)[end]
        nearest = np.linalg.norm(offsets, axis=1).argmin()
        heading = _headings(ours)[end]
        alignment = _headings(theirs)[nearest] @ heading
        if are_touching[end, nearest] and abs(alignment) > _IN_LINE:
            sign = np.sign(alignment)
            meeting_deg = ours["along_deg"][end] + np.degrees(offsets[nearest] @ heading)
            return _joined(stream, piece, sign, meeting_deg - sign * theirs["along_deg"][nearest])
    return None
