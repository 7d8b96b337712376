"""Candidates and seeds as the rows that users get."""

from collections.abc import Sequence

import numpy as np
from astropy.table import MaskedColumn, Table

from starkin.astrometry.candidate import TRACK, Candidate, Seed
from starkin.astrometry.seeds.record import seed_owners
from starkin.astrometry.sky.chunks import Chunk
from starkin.astrometry.sky.index import directions
from starkin.core import sphere
from starkin.core.arrays import Array
from starkin.io.releases import DEFAULT
from starkin.io.stars import STAR
from starkin.io.surveys.declaration import Floors

_NUMBERS = (
    "ra dec pmra pmdec parallax radius_deg ra_error dec_error pmra_error pmdec_error parallax_error distance_pc "
    "distance_error_pc radius_pc dispersion_km_s radial_velocity radial_velocity_error astrometric_evidence "
    "photometric_evidence length_deg width_deg"
)
_COLUMNS = [("kind", "U8"), *((name, "f8") for name in _NUMBERS.split())]
_COLUMNS += [(name, "i8") for name in ("n_members", "n_radial_velocities", "n_velocity_outliers")]
_PARALLAX_OVER_ERROR = 5  # for a distance to be its inverse
_DISPERSION_ERROR = 0.3  # a dispersion known less well than this mostly repeats its prior


def _radial_velocity(found: Candidate) -> tuple[float, float, int, Array]:
    """The members' robust mean and its error, how many have one, and which listed stars disagree with it."""
    values, errors = found.stars["radial_velocity"], np.nan_to_num(found.stars["radial_velocity_error"], nan=2.0)
    used = np.isfinite(values) & (found.probability >= 0.5)
    if not used.any():
        return np.nan, np.nan, 0, used
    offsets = values - np.median(values[used])
    spread2 = max((1.48 * np.median(np.abs(offsets[used]))) ** 2 - np.median(errors[used]) ** 2, 1)
    outlier = offsets**2 > 9 * (errors**2 + spread2)
    weights = 1 / (errors**2 + spread2)[used & ~outlier]
    return np.average(values[used & ~outlier], weights=weights), weights.sum() ** -0.5, int(used.sum()), outlier


def _row(found: Candidate, floors: Floors) -> dict[str, object]:
    body, (ra, dec), (pmra, pmdec) = found.body, sphere.ra_dec(found.body.centre), found.body.motion
    errors = np.hypot(body.errors[2:5], [floors.motion, floors.motion, floors.parallax])
    radius = body.radius_deg
    if found.probability.sum():
        apart = sphere.separation(directions(found.stars), body.centre)
        radius = np.quantile(apart, 0.5, weights=found.probability, method="inverted_cdf")
    has_distance = body.parallax > _PARALLAX_OVER_ERROR * errors[2] and not body.parallax_cut
    kpc = 1 / body.parallax if has_distance else np.nan
    internal2 = body.dispersion**2 - floors.motion**2
    measured = body.errors[5] < _DISPERSION_ERROR and internal2 > 0 and not found.stars["errors_guessed"].any()
    velocity, velocity_error, velocities, outlier = _radial_velocity(found)
    compact = 1 if body.kind == "compact" else np.nan
    length, width = (np.nan, np.nan) if body.track is None else (body.track["along_deg"][-1], body.radius_deg)
    return {
        "kind": body.kind,
        "ra": ra,
        "dec": dec,
        "pmra": pmra,
        "pmdec": pmdec,
        "parallax": body.parallax,
        "length_deg": length,
        "width_deg": width,
        "radius_deg": radius,
        "ra_error": body.errors[0],
        "dec_error": body.errors[1],
        "pmra_error": errors[0],
        "pmdec_error": errors[1],
        "parallax_error": errors[2] + 0 * body.parallax,
        "distance_pc": 1000 * kpc,
        "distance_error_pc": 1000 * errors[2] * kpc**2,
        "radius_pc": 1000 * kpc * np.radians(radius) * compact,
        "dispersion_km_s": sphere.KM_S * kpc * np.sqrt(internal2) if measured else np.nan,
        "radial_velocity": velocity,
        "radial_velocity_error": velocity_error,
        "astrometric_evidence": found.astrometric_evidence,
        "photometric_evidence": found.photometric_evidence,
        "n_members": (found.probability >= 0.5).sum(),
        "n_radial_velocities": velocities,
        "n_velocity_outliers": (outlier & (found.probability >= 0.5)).sum(),
    }


def describe_objects(objects: Sequence[Candidate], floors: Floors = DEFAULT.floors) -> Table:
    described = [_row(found, floors) for found in objects]
    rows = [tuple(row[name] for name, _ in _COLUMNS) for row in described]
    table = Table(np.array(rows, _COLUMNS))
    table.add_column(np.arange(len(table)), 0, "object_id")
    return table


def describe_tracks(objects: Sequence[Candidate]) -> Table:
    tracks = [np.empty(0, TRACK) if found.body.track is None else found.body.track for found in objects]
    table = Table(np.concatenate([np.empty(0, TRACK), *tracks]))
    table.add_column(np.repeat(np.arange(len(objects)), [len(track) for track in tracks]), 0, "object_id")
    return table


def describe_stars(objects: Sequence[Candidate]) -> tuple[Table, Array]:
    """A row for each star of each object, most probable first; and those stars."""
    stars = np.concatenate([np.empty(0, STAR), *(found.stars for found in objects)])
    table = Table({"object_id": np.repeat(np.arange(len(objects)), [len(found.stars) for found in objects])})
    table["file"], table["row"] = stars["file"].astype(int), stars["row"]
    for name in "probability", "motion_probability":
        table[name] = np.concatenate([[], *(getattr(found, name) for found in objects)])
    table["velocity_outlier"] = np.concatenate([np.empty(0, bool), *(_radial_velocity(found)[3] for found in objects)])
    order = np.lexsort([-table["probability"], table["object_id"]])
    return table[order], stars[order]


def describe_seeds(seeds: Sequence[Seed], objects: Sequence[Candidate]) -> Table:
    centres, motions = np.empty((len(seeds), 3)), np.empty((len(seeds), 2))
    for at, stars in enumerate(seed.stars for seed in seeds):
        east, north, out = np.moveaxis(sphere.axes(stars["ra"], stars["dec"]), 1, 0)
        centres[at] = sphere.mean_direction(out)
        motions[at] = (
            sphere.axes(*sphere.ra_dec(centres[at]))[:2] @ (stars["pmra"] @ east + stars["pmdec"] @ north) / len(stars)
        )
    owners = seed_owners(seeds, objects)
    return Table(
        {
            "chunk_id": np.array([seed.chunk_id for seed in seeds], int),
            "method": np.array([seed.method for seed in seeds], str),
            **dict(zip(("ra", "dec"), sphere.ra_dec(centres))),
            **dict(zip(("pmra", "pmdec"), motions.T)),
            "n_stars": np.array([len(seed.stars) for seed in seeds], int),
            "object_id": MaskedColumn(owners, mask=owners < 0),
        }
    )


def describe_chunks(chunks: Sequence[Chunk], seeds: Table) -> Table:
    return Table(
        {
            "chunk_id": np.arange(len(chunks)),
            "set": np.array(
                ["shifted" if chunk.nearest else ("first", "nearby", "nearby", "far")[chunk.tier] for chunk in chunks],
                str,
            ),
            "region": np.array(["halo" if chunk.halo else "disc" for chunk in chunks], str),
            **dict(zip(("ra", "dec"), sphere.ra_dec(np.array([chunk.centre for chunk in chunks]).reshape(-1, 3)))),
            "n_stars": np.array([len(chunk) for chunk in chunks], int),
            "n_seed_stars": np.bincount(seeds["chunk_id"], seeds["n_stars"], len(chunks))[: len(chunks)].astype(int),
        }
    )
