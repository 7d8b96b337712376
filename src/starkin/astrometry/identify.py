"""Name objects from catalogues, by position, motion, parallax and size."""

import numpy as np
from astropy.table import MaskedColumn, Table

from starkin.astrometry.sky import Sky
from starkin.kernels import sphere
from starkin.kernels.compiled import Array
from starkin.tables.healpix import ORDER, pixels_at

_UNKNOWN_RADIUS_DEG = 0.05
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


def compare(found: Table, known: dict[str, Array]) -> tuple[Array, Array, Array]:
    """One object's row against catalogue entries: offsets (3, n), the same in tolerances, and the overall mismatch."""
    own, extended = sphere.axes(found["ra"], found["dec"]), found["kind"] != "compact"
    theirs = sphere.axes(known["ra"], known["dec"])
    velocity = known["pmra"][:, None] * theirs[:, 0] + known["pmdec"][:, None] * theirs[:, 1]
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
    size = np.log(found["radius_deg"] / radius + 1e-9) / np.log(12) * (known["radius_deg"] > 0)
    scaled = np.r_[scaled, [np.maximum(size, 0) * 3 if extended else np.abs(size)]]
    return offsets, np.nan_to_num(scaled), (np.nan_to_num(scaled, nan=0.7) ** 2).sum(axis=0)


def identify(objects: Table, known: Table, sky: Sky) -> tuple[list[str], Table]:
    """Each object's name ('' if new), and a row for each catalogued object in the area."""
    columns = {name: np.array(known[name]) for name in ("ra", "dec", "pmra", "pmdec", "parallax", "radius_deg")}
    places, radii = sphere.direction(columns["ra"], columns["dec"]), np.nan_to_num(columns["radius_deg"])
    # Of equally good entries, trusted ones and those of the catalogue given first win.
    rank = np.cumsum(np.r_[0, known["catalogue"][1:] != known["catalogue"][:-1]])[: len(known)]
    handicap = 0.15 * np.minimum(rank, 4) + np.array(known["doubtful"])
    pairs = []
    for index, found in enumerate(objects):
        apart = sphere.separation(places, sphere.direction(found["ra"], found["dec"]))
        near = np.flatnonzero(apart < _NEAR * (radii + found["radius_deg"] + _UNKNOWN_RADIUS_DEG))
        offsets, scaled, mismatch = compare(found, {name: values[near] for name, values in columns.items()})
        for at in np.flatnonzero(scaled[0] < _NEAR):
            pairs.append((scaled[:, at].max() > 1, mismatch[at] + handicap[near[at]], index, near[at], offsets[:, at]))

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
    matches["object_id"], matches["matched"] = MaskedColumn(nearest, mask=nearest < 0), matched
    matches["offset_deg"], matches["motion_offset"], matches["parallax_offset"] = offsets
    return names, matches[_in_footprint(sky, known) | matched]
