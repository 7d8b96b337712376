"""Candidates and seeds as the rows that users get."""

from collections.abc import Sequence

import numpy as np
from astropy.table import MaskedColumn, Table

from starkin.astrometry.candidate import DETAILS, GAP, LISTED, MEMBER, TRACK, Body, Candidate, Seed
from starkin.astrometry.physics.measured import UNKNOWN, Measured
from starkin.astrometry.physics.structure import PROFILE
from starkin.astrometry.physics.study import ISOCHRONE, Physics, parallax_of
from starkin.astrometry.physics.velocities import dispersion, in_space, radial_velocity
from starkin.astrometry.seeds.record import seed_owners
from starkin.astrometry.sky.chunks import Chunk
from starkin.astrometry.sky.index import directions, velocities_of
from starkin.astrometry.tails.shells import SHELL, positions_of, shells_of
from starkin.core import sphere
from starkin.core.arrays import Array
from starkin.io.glossary import companion
from starkin.io.releases import DEFAULT
from starkin.io.stars import STAR
from starkin.io.surveys.declaration import Floors

_COUNTS = ("n_members", "n_radial_velocities", "n_velocity_outliers")
_IN_SPACE = ("x_pc", "y_pc", "z_pc", "u_km_s", "v_km_s", "w_km_s")
_RADIUS_ERROR = 1.0  # of a half-number radius, over the root of the number of members; as for a Plummer sphere
_LIMITED = ("dispersion_km_s", "mass_msun", "core_radius_pc", "tidal_radius_pc", "ellipticity")
_NOWHERE = Body(np.array([1.0, 0, 0]), np.zeros(3), 1.0, 1.0, 1.0, 1.0, np.ones(6), 0.0, 1.0, 1.0)
_NOTHING = Candidate(_NOWHERE, np.empty(0, STAR), np.empty(0), np.empty(0), 0.0)  # gives an empty table its columns


def _radius_deg(found: Candidate) -> Measured:
    radius = found.half_number_radius_deg
    return Measured(radius, radius * _RADIUS_ERROR / np.sqrt(max(found.probability.sum(), 1)))


def _measurements(found: Candidate, physics: Physics, recession: Measured, floors: Floors) -> dict[str, Measured]:
    body = found.body
    fit = physics.fit
    king = physics.king
    distance = physics.distance
    motion = [Measured(*pair).with_floor(floors.motion) for pair in zip(body.motion, body.errors[2:4])]
    pc_per_deg = distance.scaled(np.radians(1))
    radius_deg = _radius_deg(found)
    by_motion = dispersion(found, floors.motion) if distance.is_known else UNKNOWN
    measurements = {
        **dict(zip(("ra", "dec"), map(Measured, np.array(sphere.ra_dec(body.centre)), body.errors[:2]))),
        **dict(zip(("pmra", "pmdec"), motion)),
        "parallax": parallax_of(found, floors),
        "radius_deg": radius_deg,
        "distance_pc": distance,
        "log_age": fit.log_age if fit else UNKNOWN,
        "extinction_v": fit.extinction if fit else UNKNOWN,
        "metallicity": fit.metallicity if fit else UNKNOWN,
        "mass_msun": physics.weight.mass,
        "jacobi_radius_pc": physics.weight.jacobi_pc,
        "radius_pc": radius_deg.times(pc_per_deg) if body.kind == "compact" else UNKNOWN,
        "core_radius_pc": king.core_deg.times(pc_per_deg) if king else UNKNOWN,
        "tidal_radius_pc": king.tidal_deg.times(pc_per_deg) if king else UNKNOWN,
        "ellipticity": physics.ellipticity,
        "position_angle_deg": physics.position_angle,
        "dispersion_km_s": by_motion.times(distance.scaled(sphere.KM_S_PC)),
        "radial_velocity": recession,
        **dict(zip(_IN_SPACE, in_space(body.centre, distance, motion, recession))),
    }
    if space := body.space:  # it may lie around the Sun, where what is seen on the sky tells little
        errors = np.r_[space.position_errors, np.sqrt(np.diag(space.velocity_covariance))]
        measurements |= dict(zip(_IN_SPACE, map(Measured, np.r_[space.position, space.velocity], errors)))
        measurements["radius_pc"] = Measured(1, _RADIUS_ERROR / np.sqrt(body.members)).scaled(space.radius_pc)
        measurements["dispersion_km_s"] = Measured(1, space.log_dispersion_error).scaled(space.dispersion)
    return measurements


def _pole(body: Body) -> tuple[Array | float, Array | float]:
    """Of the great circle that fits a stream, about which along_deg grows anticlockwise."""
    if body.track is None:
        return np.nan, np.nan
    places = directions(body.track)
    pole = np.linalg.eigh(places.T @ places)[1][:, 0]
    return sphere.ra_dec(pole * np.sign(np.cross(places[:-1], places[1:]).sum(axis=0) @ pole))


def _row(found: Candidate, physics: Physics, floors: Floors) -> dict[str, object]:
    body = found.body
    velocity = radial_velocity(found)
    is_member = found.probability >= MEMBER
    row: dict[str, object] = {"kind": body.kind, "nature": physics.nature}
    for name, measured in _measurements(found, physics, velocity.mean, floors).items():
        row[name] = measured.value
        row[companion(name, "error")] = measured.error
        if name in _LIMITED:
            row[companion(name, "limit")] = measured.limit
    return row | {
        "bound_probability": physics.weight.bound_probability,
        "astrometric_evidence": found.astrometric_evidence,
        "photometric_evidence": found.photometric_evidence,
        "length_deg": np.nan if body.track is None else body.track["along_deg"][-1],
        "width_deg": np.nan if body.track is None else body.radius_deg,
        **dict(zip(("pole_ra", "pole_dec"), _pole(body))),
        "expected_interlopers": (1 - found.probability[is_member]).sum() if found.has_field else np.nan,
        **dict(zip(_COUNTS, (is_member.sum(), velocity.stars, (velocity.are_outliers & is_member).sum()))),
    }


def describe_objects(
    objects: Sequence[Candidate], physics: Sequence[Physics] | None = None, floors: Floors = DEFAULT.floors
) -> Table:
    """Without `physics`, only what identifies each object is filled in."""
    pairs = zip(objects, [Physics()] * len(objects) if physics is None else physics)
    rows = [_row(found, own, floors) for found, own in pairs] or [_row(_NOTHING, Physics(), floors)]
    kinds = {"kind": "U8", "nature": "U12", **dict.fromkeys(_COUNTS, "i8")}
    array = np.array([tuple(row.values()) for row in rows], [(name, kinds.get(name, "f8")) for name in rows[0]])
    return _under_ids(np.arange(len(objects)), array[: len(objects)])


def _under_ids(object_ids: Array, records: Array) -> Table:
    columns = {name: records[name].copy() for name in records.dtype.names or ()}
    return Table({"object_id": object_ids, **columns}, copy=False)


def _stacked(parts: Sequence[Array], kind: np.dtype) -> Table:
    """Each object's records, under its identifier."""
    owners = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
    return _under_ids(owners, np.concatenate([np.empty(0, kind), *(part for part in parts if len(part))]))


def describe_isochrones(physics: Sequence[Physics]) -> Table:
    return _stacked([own.isochrone for own in physics], ISOCHRONE)


def describe_profiles(physics: Sequence[Physics]) -> Table:
    return _stacked([own.king.profile if own.king else np.empty(0, PROFILE) for own in physics], PROFILE)


def describe_tracks(objects: Sequence[Candidate], floors: Floors = DEFAULT.floors) -> Table:
    tracks = _stacked([np.empty(0, TRACK) if one.body.track is None else one.body.track for one in objects], TRACK)
    for name, floor in ("pmra", floors.motion), ("pmdec", floors.motion), ("parallax", floors.parallax):
        tracks[f"{name}_error"] = np.hypot(tracks[f"{name}_error"], floor)
    return tracks


def describe_gaps(objects: Sequence[Candidate]) -> Table:
    return _stacked([np.empty(0, GAP) if one.body.gaps is None else one.body.gaps for one in objects], GAP)


def describe_tails(objects: Sequence[Candidate]) -> Table:
    return _stacked([shells_of(found) for found in objects], SHELL)


def describe_stars(objects: Sequence[Candidate], physics: Sequence[Physics]) -> tuple[Table, Array, Array]:
    """A row for each star of each object, most probable first; those stars; and which are members, not comoving."""
    stars = np.concatenate([np.empty(0, STAR), *(found.stars for found in objects)])
    columns = {
        "object_id": np.repeat(np.arange(len(objects)), [len(found.stars) for found in objects]),
        "file": stars["file"].astype(int),
        "row": stars["row"],
        "probability": np.concatenate([[], *(found.listed_probability for found in objects)]),
        "motion_probability": np.concatenate([[], *(found.motion_probability for found in objects)]),
    }
    for name in "photometric_probability", "mass_msun", "mass_error_msun":
        values = (np.broadcast_to(getattr(own, name), len(found.stars)) for found, own in zip(objects, physics))
        columns[name] = np.concatenate([[], *values])
    outliers = (radial_velocity(found).are_outliers for found in objects)
    columns["velocity_outlier"] = np.concatenate([np.empty(0, bool), *outliers])
    for name in DETAILS.names or ():
        columns[name] = np.concatenate([np.empty(0, "f4"), *(found.detail(name) for found in objects)])
    del columns["distance_pc"]  # which the next three give
    places = np.concatenate([np.empty((0, 3)), *map(positions_of, objects)])
    columns.update(zip(_IN_SPACE, places.T.astype("f4")))
    are_members = np.concatenate([np.empty(0, bool), *(found.probability >= LISTED for found in objects)])
    order = np.lexsort([-columns["probability"], columns["object_id"]])
    rows = Table({name: values[order] for name, values in columns.items()}, copy=False)
    return rows, stars[order], are_members[order]


def describe_seeds(seeds: Sequence[Seed], objects: Sequence[Candidate]) -> Table:
    stars = np.concatenate([np.empty(0, STAR), *(seed.stars for seed in seeds)])
    sizes = np.array([len(seed.stars) for seed in seeds], int)
    firsts = np.cumsum(sizes) - sizes
    ra, dec = sphere.ra_dec(np.add.reduceat(directions(stars), firsts))
    velocities = np.add.reduceat(velocities_of(stars), firsts) / sizes[:, None]
    pmra, pmdec = np.matvec(sphere.axes(ra, dec)[:, :2], velocities).T
    owners = seed_owners(seeds, objects)
    return Table(
        {
            "chunk_id": np.array([seed.chunk_id for seed in seeds], int),
            "method": np.array([seed.method for seed in seeds], str),
            "ra": ra,
            "dec": dec,
            "pmra": pmra,
            "pmdec": pmdec,
            "n_stars": sizes,
            "object_id": MaskedColumn(owners, mask=owners < 0),
        }
    )


def describe_chunks(chunks: Sequence[Chunk], seeds: Table) -> Table:
    return Table(
        {
            "chunk_id": np.arange(len(chunks)),
            "set": np.array([chunk.set_name for chunk in chunks], str),
            "region": np.array(["halo" if chunk.halo else "disc" for chunk in chunks], str),
            **dict(zip(("ra", "dec"), sphere.ra_dec(np.array([chunk.centre for chunk in chunks]).reshape(-1, 3)))),
            "n_stars": np.array([len(chunk) for chunk in chunks], int),
            "n_seed_stars": np.bincount(seeds["chunk_id"], seeds["n_stars"], len(chunks))[: len(chunks)].astype(int),
        }
    )
