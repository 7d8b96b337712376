"""The stars that a search's figures draw. They are kept with the run, so that it can be drawn again without its input.

A row's `role` is member, comoving or field. A star of the field stands for `weight` stars, and those with an
`object_id` of -1 are a sample of the whole input.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from astropy.table import Table

from starkin.astrometry.sky.index import Sky, directions, identities
from starkin.core.arrays import Array
from starkin.io.columns import Columns
from starkin.io.ledger import Ledger
from starkin.io.stars import KINEMATICS, STAR, Stars, as_given, read_stars
from starkin.report.chart import places
from starkin.report.figure import Rows, filled, thinned

VIEW_RADII = 4.0  # of an object, that its map reaches
_CORNER = 1.42  # the field reaches so much further, to fill a square
_STREAM_WIDTHS = 5.0  # to each side of a track that the field reaches,
_STREAM_DEG = 2.0  # or this far
_MAP_STARS = 8000
_PLACE_DECIMALS = 6  # of a degree, which is 4 mas
_FIELD_STARS = (50, 2000)  # about each object, at least and at most
_BUDGET_STARS = 400_000  # in the fields of all objects
_OVERSAMPLING = 2  # since pixels cover more than a cone does
# The columns that are copied from the run's own tables, and their decimals.
_RESULTS = {
    "probability": 3, "tail_probability": 3, "predicted_radial_velocity": 2, "x_pc": 1, "y_pc": 1, "z_pc": 1,
    "along_deg": 3, "across_deg": 3,
}  # fmt: skip


class _Field(NamedTuple):
    """A sample of the stars about one object."""

    object_id: int
    stars: Stars
    weight: float  # the stars that each stands for


def _values_of(stars: Stars) -> dict[str, Array]:
    """As the input gave them, before any correction."""
    return {
        **{name: stars[name] for name in ("source_id", "file", "row")},
        **{name: stars[name].round(_PLACE_DECIMALS) for name in ("ra", "dec")},
        **{name: as_given(stars, name).round(3) for name in KINEMATICS},
        **{name: stars[name].round(3) for name in ("mag", "color")},
        "radial_velocity": stars["radial_velocity"].round(2),
    }


def _field_about(sky: Sky, centres: Array, radius_deg: float, listed: Stars, most: int) -> tuple[Stars, float]:
    """A sample of the other stars near any of the centres, and how many each stands for."""
    stars, step = sky.sample(centres, radius_deg, _OVERSAMPLING * most)
    is_near = (directions(stars) @ centres.T).max(axis=1) >= np.cos(np.radians(radius_deg))
    others = np.flatnonzero(is_near & ~np.isin(identities(stars), identities(listed)))
    shown = stars.take(others[thinned(len(others), most)])
    return shown, step * len(others) / max(len(shown), 1)


def _fields(sky: Sky, objects: Table, tracks: Table, listed: Stars, owners: Array) -> list[_Field]:
    most = int(np.clip(_BUDGET_STARS // max(len(objects), 1), *_FIELD_STARS))
    order = np.argsort(owners, kind="stable")
    parts = np.split(listed.take(order), np.searchsorted(owners[order], np.arange(1, len(objects))))
    every_track = Rows.of(tracks)
    fields = [_Field(-1, *sky.sample(None, 180, _MAP_STARS))]
    for index, (centre, radius_deg, width_deg, own) in enumerate(
        zip(places(objects), objects["radius_deg"], objects["width_deg"], parts)
    ):
        if len(track := every_track.where("object_id", index)):
            centres = places(track)
            reach_deg = max(_STREAM_WIDTHS * width_deg, _STREAM_DEG)
        else:
            centres = centre[None]
            reach_deg = _CORNER * VIEW_RADII * radius_deg
        fields.append(_Field(index, *_field_about(sky, centres, min(reach_deg, 180), own, most)))
    return fields


def _stacked(members: Table, comoving: Table, listed: Stars, fields: list[_Field]) -> Table:
    counts = [len(field.stars) for field in fields]
    ids = np.array([field.object_id for field in fields], int).repeat(counts)
    columns = _values_of(np.concatenate([listed, *(field.stars for field in fields)]))
    columns["object_id"] = np.r_[filled(members["object_id"]), filled(comoving["object_id"]), ids].astype(int)
    columns["role"] = np.repeat(["member", "comoving", "field"], [len(members), len(comoving), len(ids)])
    columns["weight"] = np.r_[np.ones(len(listed)), np.repeat([field.weight for field in fields], counts)]
    for name, decimals in _RESULTS.items():
        if name in members.colnames:
            values = np.r_[filled(members[name]), filled(comoving[name]), np.full(len(ids), np.nan)]
            columns[name] = values.astype(np.float32).round(decimals)
    order = np.argsort(columns["object_id"], kind="stable")
    return Table({name: values.take(order) for name, values in columns.items()}, copy=False)


def sample_of_search(objects: Table, members: Table, comoving: Table, tracks: Table, listed: Stars, sky: Sky) -> Table:
    """`listed` are the stars of the rows of `members`, and then of `comoving`."""
    owners = np.r_[members["object_id"], comoving["object_id"]]
    return _stacked(members, comoving, listed, _fields(sky, objects, tracks, listed, owners))


def sample_of_tables(members: Table, comoving: Table, renames: Mapping[str, str]) -> Table:
    """For a run that kept no sample. Its tables have the input's own columns, but no field."""
    parts = []
    for table in members, comoving:
        stars = np.zeros(len(table), STAR)
        for name in ("ra", "dec", *KINEMATICS, "mag", "color", "radial_velocity"):
            stars[name] = np.nan
        if len(table):
            usable = read_stars(Columns.of(table, "the run's stars", renames), Ledger())
            stars[usable["row"]] = usable
            stars["row"] = table["row"]
        parts.append(stars)
    return _stacked(members, comoving, np.concatenate(parts), [])
