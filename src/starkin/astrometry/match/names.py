"""Name objects from catalogues."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from astropy.table import MaskedColumn, Table

from starkin.astrometry.match.agreement import SHEET_DEG, UNKNOWN_RADIUS_DEG, compare, compare_tracks
from starkin.astrometry.sky.index import Sky
from starkin.core import sphere
from starkin.core.arrays import Array
from starkin.io.healpix import ORDER, pixel_directions, pixels_at

_MEASURED = ("ra", "dec", "pmra", "pmdec", "parallax", "radius_deg")
_NEAR = 4.0  # tolerances within which an object is still a catalogued one's nearest
_LATER_CATALOGUE = 0.15  # added to an entry's mismatch for each catalogue that was given before its own,
_MOST_LATER = 4  # up to so many; a doubtful entry gets 1 more
_FOOTPRINT_STARS = 10  # in a typical pixel of the map of the footprint
_FOOTPRINT_PIXELS = 1 << 20  # that suffice to choose those pixels' size
_WIDTH_PIXELS = 1000  # that suffice to measure a field's width


class _Pair(NamedTuple):
    """An object and an entry. They sort with the best first."""

    is_miss: bool
    mismatch: float
    object_id: int
    entry: int
    offsets: list[float]


def _in_footprint(sky: Sky, known: Table) -> Array:
    """Does an entry's centre lie among stars?"""
    pixels = sky.pixels[:_FOOTPRINT_PIXELS]
    stars = sky.starts[len(pixels)]
    shift = 0
    while shift < 2 * ORDER and stars < _FOOTPRINT_STARS * (np.count_nonzero(np.diff(pixels >> shift)) + 1):
        shift += 2
    cells = pixels_at(np.array(known["ra"]), np.array(known["dec"])) >> shift
    return np.searchsorted(sky.pixels, (cells + 1) << shift) > np.searchsorted(sky.pixels, cells << shift)


def _width_deg(sky: Sky) -> float:
    sample = pixel_directions(sky.pixels[:: len(sky.pixels) // _WIDTH_PIXELS + 1])
    return UNKNOWN_RADIUS_DEG + sphere.separation(sample, sample[len(sample) // 2]).max()


def _handicaps(known: Table) -> Array:
    """Of equally good entries, trusted ones and those of the catalogue given first win."""
    rank = np.cumsum(np.r_[0, known["catalogue"][1:] != known["catalogue"][:-1]])[: len(known)]
    return _LATER_CATALOGUE * np.minimum(rank, _MOST_LATER) + np.array(known["doubtful"])


def _pairs(objects: Table, tracks: Table, known: Table, field_deg: float) -> Iterator[_Pair]:
    columns = {name: np.array(known[name]) for name in _MEASURED}
    places = sphere.direction(columns["ra"], columns["dec"])
    radii_deg = np.nan_to_num(columns["radius_deg"])
    handicaps = _handicaps(known)
    are_tracks = np.array(known["is_track"])
    labels = np.array(known["name"])
    for object_id, found in enumerate(objects if len(known) else []):
        apart = sphere.separation(places, sphere.direction(found["ra"], found["dec"]))
        track = tracks[tracks["object_id"] == object_id] if found["kind"] == "stream" else tracks[:0]
        reach = _NEAR * (radii_deg + found["radius_deg"] + UNKNOWN_RADIUS_DEG)
        for of_tracks in (True,) if len(track) else (False, True):
            near = np.flatnonzero((are_tracks == of_tracks) & (apart < reach + of_tracks * SHEET_DEG))
            if not len(near):
                continue
            entries = {name: values[near] for name, values in columns.items()}
            offsets, scaled, mismatch = (
                compare_tracks(found, track, entries, labels[near]) if of_tracks else compare(found, entries, field_deg)
            )
            for at in np.flatnonzero(scaled[0] < _NEAR):
                entry = int(near[at])
                is_miss = scaled[:, at].max() > 1
                yield _Pair(is_miss, mismatch[at] + handicaps[entry], object_id, entry, offsets[:, at].tolist())


def _are_listed(sky: Sky, known: Table, matched: Array, offsets_deg: Array) -> Array:
    """The entries in the area. Of a track's points, the one that agrees best stands for it."""
    listed = _in_footprint(sky, known) | matched
    points = np.flatnonzero(listed & np.array(known["is_track"]))
    points = points[np.lexsort([offsets_deg[points], ~matched[points]])]
    listed[np.delete(points, np.unique(np.array(known["name"])[points], return_index=True)[1])] = False
    return listed


def identify(objects: Table, tracks: Table, known: Table, sky: Sky) -> tuple[list[str], Table]:
    """Each object's name ('' if new), and a row for each catalogued object in the area."""
    names = [""] * len(objects)
    given = set()
    nearest = np.full(len(known), -1)
    matched = np.zeros(len(known), bool)
    offsets = np.full((3, len(known)), np.nan)
    for pair in sorted(_pairs(objects, tracks, known, _width_deg(sky))):
        name = str(known["name"][pair.entry])
        if nearest[pair.entry] < 0:
            nearest[pair.entry] = pair.object_id
            matched[pair.entry] = not pair.is_miss
            offsets[:, pair.entry] = pair.offsets
        if not pair.is_miss and not names[pair.object_id] and name not in given:
            names[pair.object_id] = name
            given.add(name)
    matches = known["catalogue", "name", *_MEASURED]
    matches["object_id"] = MaskedColumn(nearest, mask=~matched)
    matches["matched"] = matched
    matches["nearest_id"] = MaskedColumn(nearest, mask=nearest < 0)
    matches["offset_deg"], matches["motion_offset"], matches["parallax_offset"] = offsets
    return names, matches[_are_listed(sky, known, matched, offsets[0])]
