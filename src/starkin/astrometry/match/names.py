"""Name objects from catalogues, by position, motion, parallax and size."""

import numpy as np
from astropy.table import MaskedColumn, Table

from starkin.astrometry.sky.index import Sky
from starkin.core import sphere
from starkin.core.arrays import Array
from starkin.io.healpix import ORDER, pixel_directions, pixels_at

_UNKNOWN_RADIUS_DEG = 0.05
_SHEET_DEG, _TRACK_MOTION = 8.0, 1.2  # how far from a track a sheet may lie, and how differently either may move
_NEAR = 4.0  # tolerances within which an object is still a catalogued one's nearest
# Between Gaia's releases, and between selections of members, a distant object's mean moves by about this much.
_MOTION_TOLERANCE, _PARALLAX_TOLERANCE = 0.35, 0.15


def _in_footprint(sky: Sky, known: Table) -> Array:
    """Does an entry's centre lie among stars? Judged on the finest pixels that typically hold ten or more."""
    pixels, shift = sky.pixels[: 1 << 20], 0
    while shift < 2 * ORDER and sky.starts[len(pixels)] < 10 * (np.count_nonzero(np.diff(pixels >> shift)) + 1):
        shift += 2
    cells = pixels_at(np.array(known["ra"]), np.array(known["dec"])) >> shift
    return np.searchsorted(sky.pixels, (cells + 1) << shift) > np.searchsorted(sky.pixels, cells << shift)


def compare(found: Table, known: dict[str, Array], field_deg: float = 180) -> tuple[Array, Array, Array]:
    """One object's row against catalogue entries: offsets (3, n), the same in tolerances, and the overall mismatch.

    An entry wider than the field can look no wider than the field.
    """
    own, extended = sphere.axes(found["ra"], found["dec"]), found["kind"] != "compact"
    theirs = sphere.axes(known["ra"], known["dec"])
    velocity = sphere.velocities(theirs, known["pmra"], known["pmdec"])
    offsets = np.array(
        [
            sphere.separation(theirs[:, 2], own[2]),
            np.linalg.norm(velocity @ own[:2].T - [found["pmra"], found["pmdec"]], axis=1),
            found["parallax"] - known["parallax"],
        ]
    )
    radius = np.where(known["radius_deg"] > 0, known["radius_deg"], _UNKNOWN_RADIUS_DEG)
    motion_error = 3 * max(found["pmra_error"], found["pmdec_error"])
    tolerances = [
        np.maximum(radius * (4 if extended else 1), found["radius_deg"]) + 0.005 + 2 * found["ra_error"],
        np.linalg.norm([_MOTION_TOLERANCE * (1 + extended), motion_error, 0.25 * np.nan_to_num(found["parallax"])]),
        np.linalg.norm([_PARALLAX_TOLERANCE, 3 * found["parallax_error"], 0.1 * found["parallax"]]),
    ]
    # A mean parallax below zero is a fault of the data, and means only that the object is far.
    sizes = [offsets[0], offsets[1], np.abs(np.maximum(found["parallax"], 0) - known["parallax"])]
    scaled = np.array([size / tolerance for size, tolerance in zip(sizes, tolerances)])
    size = np.log(found["radius_deg"] / np.minimum(radius, field_deg) + 1e-9) / np.log(12) * (known["radius_deg"] > 0)
    scaled = np.r_[scaled, [np.maximum(size, 0) * 3 if extended else np.abs(size)]]
    return offsets, np.nan_to_num(scaled), (np.nan_to_num(scaled, nan=0.7) ** 2).sum(axis=0)


def compare_tracks(found: Table, track: Table, known: dict[str, Array], names: Array) -> tuple[Array, Array, Array]:
    """As `compare`, for points of catalogued tracks: each gets the figures of the stretch that its stream shares."""
    ours = track if len(track) else Table(found)
    axes, theirs = sphere.axes(np.array(ours["ra"]), np.array(ours["dec"])), sphere.axes(known["ra"], known["dec"])
    apart = sphere.separation(theirs[:, None, 2], axes[:, 2])
    at = apart.argmin(axis=1)
    velocity = sphere.velocities(theirs, known["pmra"], known["pmdec"])
    motion = np.linalg.norm(np.vecdot(axes[at, :2], velocity[:, None]) - np.c_[ours["pmra"], ours["pmdec"]][at], axis=1)
    offsets = np.array([apart.min(axis=1), motion, np.array(ours["parallax"])[at] - known["parallax"]])
    reach = 1 + 3 * found["width_deg"] if len(track) else _SHEET_DEG
    scaled = np.nan_to_num(np.abs(offsets) / np.array([[reach], [_TRACK_MOTION], [2 * _PARALLAX_TOLERANCE]]))
    # A crossing is no match: the two must run together for a third of the shorter, and a compact object never does.
    _, which, lengths = np.unique(names, return_inverse=True, return_counts=True)
    shared = np.bincount(which, scaled.max(axis=0) <= 1)
    scaled[2] = np.maximum(
        scaled[2], (found["kind"] == "compact") * 2 + (shared < np.minimum(lengths, len(ours)) / 3)[which] * 2
    )
    return offsets, scaled, (scaled**2).sum(axis=0)


def identify(objects: Table, tracks: Table, known: Table, sky: Sky) -> tuple[list[str], Table]:
    """Each object's name ('' if new), and a row for each catalogued object in the area."""
    columns = {name: np.array(known[name]) for name in ("ra", "dec", "pmra", "pmdec", "parallax", "radius_deg")}
    places, radii = sphere.direction(columns["ra"], columns["dec"]), np.nan_to_num(columns["radius_deg"])
    # Of equally good entries, trusted ones and those of the catalogue given first win.
    rank = np.cumsum(np.r_[0, known["catalogue"][1:] != known["catalogue"][:-1]])[: len(known)]
    handicap = 0.15 * np.minimum(rank, 4) + np.array(known["doubtful"])
    sample = pixel_directions(sky.pixels[:: len(sky.pixels) // 1000 + 1])
    field_deg = _UNKNOWN_RADIUS_DEG + sphere.separation(sample, sample[len(sample) // 2]).max()
    pairs, is_track, labels = [], np.array(known["is_track"]), np.array(known["name"])
    for index, found in enumerate(objects):
        apart = sphere.separation(places, sphere.direction(found["ra"], found["dec"]))
        track = tracks[tracks["object_id"] == index] if found["kind"] == "stream" else tracks[:0]
        reach = _NEAR * (radii + found["radius_deg"] + _UNKNOWN_RADIUS_DEG)
        for along in False, True:
            near = np.flatnonzero((is_track == along) & (apart < reach + along * _SHEET_DEG))
            if len(near) and (along or not len(track)):
                entries = {name: values[near] for name, values in columns.items()}
                offsets, scaled, mismatch = (
                    compare_tracks(found, track, entries, labels[near]) if along else compare(found, entries, field_deg)
                )
                for at in np.flatnonzero(scaled[0] < _NEAR):
                    pairs.append(
                        (scaled[:, at].max() > 1, mismatch[at] + handicap[near[at]], index, near[at], offsets[:, at])
                    )

    names, given = [""] * len(objects), set()
    nearest, matched, offsets = np.full(len(known), -1), np.zeros(len(known), bool), np.full((3, len(known)), np.nan)
    for missed, _, index, entry, offset in sorted(pairs, key=lambda pair: pair[:4]):
        name = str(known["name"][entry])
        if nearest[entry] < 0:
            nearest[entry], matched[entry], offsets[:, entry] = index, not missed, offset
        if not missed and not names[index] and name not in given:
            names[index] = name
            given.add(name)
    matches = known["catalogue", "name", "ra", "dec", "pmra", "pmdec", "parallax", "radius_deg"].copy()
    matches["object_id"], matches["matched"] = MaskedColumn(nearest, mask=~matched), matched
    matches["nearest_id"] = MaskedColumn(nearest, mask=nearest < 0)
    matches["offset_deg"], matches["motion_offset"], matches["parallax_offset"] = offsets
    # Of a track's points, the one that agrees best stands for it.
    listed = _in_footprint(sky, known) | matched
    points = np.flatnonzero(listed & is_track)
    points = points[np.lexsort([offsets[0, points], ~matched[points]])]
    listed[np.delete(points, np.unique(labels[points], return_index=True)[1])] = False
    return names, matches[listed]
