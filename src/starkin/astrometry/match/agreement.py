"""How well an object agrees with a catalogue's entries in position, motion, parallax and size."""

from typing import NamedTuple

import numpy as np
from astropy.table import Row, Table

from starkin.core import sphere
from starkin.core.arrays import Array

UNKNOWN_RADIUS_DEG = 0.05  # typical of catalogued open clusters
SHEET_DEG = 8.0  # how far from a track a sheet may lie

# Between Gaia's releases, and between selections of members, an object's means move by about this much.
_POSITION_DEG = 0.005
_MOTION_MAS_YR = 0.35  # or twice this for an extended object,
_MOTION_BY_PARALLAX = 0.25  # and so many mas/yr for each mas, which is 1.2 km/s
_PARALLAX_MAS = 0.15
_PARALLAX_SHARE = 0.1
_POSITION_ERRORS = 2.0  # the object's own errors widen those tolerances so many times,
_KINEMATIC_ERRORS = 3.0
_EXTENDED_RADII = 4.0  # of an entry, within which an extended object's centre may lie
_SIZE_FACTOR = 12.0  # by which two radii may differ; an extended object may be any smaller,
_EXTENDED_STRICTNESS = 3.0  # but larger only by this root of that factor
_NOT_GIVEN = 0.7  # tolerances that a missing value counts for, so that a full entry wins

_TRACK_DEG = 1.0  # how far from a track a stream may lie,
_TRACK_WIDTHS = 3.0  # and so many of its widths further
_TRACK_MAS_YR = 1.2
_SHARED_LENGTH = 1 / 3  # of the shorter of two tracks must run along the other
_NO_MATCH = 2.0  # tolerances


class Agreement(NamedTuple):
    """With each of some entries."""

    offsets: Array  # (3, entries): in degrees, mas/yr and mas
    scaled: Array  # the same in tolerances, and perhaps a row for size; a match has none above 1
    mismatch: Array  # the sum of their squares


def _size_mismatch(found: Row, radii_deg: Array, field_deg: float) -> Array:
    """In tolerances. An entry that is wider than the field can look no wider than the field."""
    ratios = np.log(found["radius_deg"] / np.minimum(radii_deg, field_deg) + 1e-9) / np.log(_SIZE_FACTOR)
    return np.abs(ratios) if found["kind"] == "compact" else np.maximum(ratios, 0) * _EXTENDED_STRICTNESS


def compare(found: Row, known: dict[str, Array], field_deg: float = 180) -> Agreement:
    """An object's row against entries, in a field of this width."""
    own = sphere.axes(found["ra"], found["dec"])
    theirs = sphere.axes(known["ra"], known["dec"])
    motions = sphere.velocities(theirs, known["pmra"], known["pmdec"]) @ own[:2].T
    on_sky = sphere.separation(theirs[:, 2], own[2])
    in_motion = np.linalg.norm(motions - [found["pmra"], found["pmdec"]], axis=1)
    # A mean parallax below zero is a fault of the data, and means only that the object is far.
    in_parallax = np.abs(np.maximum(found["parallax"], 0) - known["parallax"])

    is_extended = found["kind"] != "compact"
    has_radius = known["radius_deg"] > 0
    radii_deg = np.where(has_radius, known["radius_deg"], UNKNOWN_RADIUS_DEG)
    reach_deg = np.maximum(radii_deg * (_EXTENDED_RADII if is_extended else 1), found["radius_deg"])
    motion_tolerances = [
        _MOTION_MAS_YR * (1 + is_extended),
        _KINEMATIC_ERRORS * max(found["pmra_error"], found["pmdec_error"]),
        _MOTION_BY_PARALLAX * np.nan_to_num(found["parallax"]),
    ]
    parallax_tolerances = [
        _PARALLAX_MAS,
        _KINEMATIC_ERRORS * found["parallax_error"],
        _PARALLAX_SHARE * found["parallax"],
    ]
    scaled = np.array(
        [
            on_sky / (reach_deg + _POSITION_DEG + _POSITION_ERRORS * found["ra_error"]),
            in_motion / np.linalg.norm(motion_tolerances),
            in_parallax / np.linalg.norm(parallax_tolerances),
            _size_mismatch(found, radii_deg, field_deg) * has_radius,
        ]
    )
    offsets = np.array([on_sky, in_motion, found["parallax"] - known["parallax"]])
    return Agreement(offsets, np.nan_to_num(scaled), (np.nan_to_num(scaled, nan=_NOT_GIVEN) ** 2).sum(axis=0))


def compare_tracks(found: Row, track: Table, known: dict[str, Array], names: Array) -> Agreement:
    """The same for points of catalogued tracks, each against the nearest point of the object's `track`, if any."""
    ours = track if len(track) else Table(found)
    axes = sphere.axes(np.array(ours["ra"]), np.array(ours["dec"]))
    theirs = sphere.axes(known["ra"], known["dec"])
    apart = sphere.separation(theirs[:, None, 2], axes[:, 2])
    nearest = apart.argmin(axis=1)
    motions = np.matvec(axes[nearest, :2], sphere.velocities(theirs, known["pmra"], known["pmdec"]))
    in_motion = np.linalg.norm(motions - np.c_[ours["pmra"], ours["pmdec"]][nearest], axis=1)
    offsets = np.array([apart.min(axis=1), in_motion, np.array(ours["parallax"])[nearest] - known["parallax"]])
    reach_deg = _TRACK_DEG + _TRACK_WIDTHS * found["width_deg"] if len(track) else SHEET_DEG
    scaled = np.nan_to_num(np.abs(offsets) / np.array([[reach_deg], [_TRACK_MAS_YR], [2 * _PARALLAX_MAS]]))

    # A crossing is no match: the two must run together, and a compact object never does.
    _, which, lengths = np.unique(names, return_inverse=True, return_counts=True)
    shared = np.bincount(which, scaled.max(axis=0) <= 1)
    only_crosses = (shared < np.minimum(lengths, len(ours)) * _SHARED_LENGTH)[which]
    scaled[2] = np.maximum(scaled[2], _NO_MATCH * only_crosses + _NO_MATCH * (found["kind"] == "compact"))
    return Agreement(offsets, scaled, (scaled**2).sum(axis=0))
