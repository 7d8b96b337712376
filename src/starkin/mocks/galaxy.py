"""A simple Milky Way as Gaia sees it: thin and thick discs, bulge, halo, dust, quasars and wide binaries.

Positions are in kpc and velocities in km/s, in Galactic axes with the origin at the Galactic centre.
"""

from typing import NamedTuple

import numpy as np

from starkin.core import sphere
from starkin.core.arrays import Array
from starkin.core.distance import PC_PER_KPC, modulus_of
from starkin.io.stars import CORRELATIONS, ERRORS, KINEMATICS, STAR, Stars, errors_at


class Disc(NamedTuple):
    share: float  # of the thin disc's density near the Sun
    length_kpc: float
    height_kpc: float


THIN_DISC, THICK_DISC, BULGE, HALO, QUASAR = range(5)
# These are round numbers, which give roughly Gaia's counts.
_DISCS = Disc(share=1.0, length_kpc=2.6, height_kpc=0.3), Disc(share=0.08, length_kpc=2.2, height_kpc=0.9)
_HOLE_KPC = 2.5  # within which the discs fade
_BULGE_PEAK = 250.0
_BULGE_KPC = 0.6
_BULGE_FLATTENING = 0.5
_HALO_SHARE = 0.0015  # near the Sun
_HALO_POWER = -2.7
_HALO_FLATTENING = 0.7
_HALO_CORE_KPC = 1.0
_HALO_BREAK_KPC = 30.0  # beyond which it falls faster, by two powers
_SUN_KPC = 8.2
_QUASARS = 60.0  # for each square degree,
_QUASAR_SLOPE = 0.6  # whose decimal logarithm falls by this for each magnitude of extinction
_CROWDED = 1e6  # stars for each square degree, towards which Gaia's counts level off
_EDGES = np.geomspace(0.02, 120, 73)  # kpc, of the shells in which stars are counted

# By population, in km/s.
_ROTATION = np.array([226.0, 185, 60, 0])
_DISPERSIONS = np.array([[33.0, 22, 17], [62, 42, 38], [115, 100, 95], [150, 95, 85]])  # outwards, forwards, up
_RISE_KPC = 2.0  # over which the rotation rises from the centre
_HEATING_KPC = 10.0  # the discs' dispersions grow inwards by a factor e over this,
_HEATED_KPC = (-8, 6)  # within these distances inwards from the Sun

_DUST_HEIGHT_KPC = 0.125
_DUST_MAG_PER_KPC = 0.7  # in G, in the plane
_DUST_FADING = 0.05  # for each kpc, even along the plane
_BEYOND_THE_DUST_KPC = 100.0
_REDDENING = 0.53  # E(BP - RP) / A_G

FAINTEST = 20.7  # G
_MAG_STEP = 0.2
_MAGS = np.linspace(-4, 15, 96)
# Stars per cubic pc and magnitude near the Sun, against absolute G, for a mixed and an old population.
_KNOTS = (-4, -1, 0.1, 0.5, 1.2, 2.5, 3.5, 4.5, 6, 8, 10, 12, 15)
_LUMINOSITY = (
    (2e-7, 1.5e-5, 6e-5, 2.5e-4, 1.5e-4, 5e-4, 1.5e-3, 3e-3, 3.5e-3, 4.5e-3, 9e-3, 1e-2, 3e-3),
    (1e-7, 1.5e-5, 4e-5, 1.5e-4, 5e-5, 1e-4, 5e-4, 2.5e-3, 3.5e-3, 4.5e-3, 9e-3, 1e-2, 3e-3),
)
_BRIGHTER = np.array([np.cumsum(np.exp(np.interp(_MAGS, _KNOTS, np.log(row)))) * _MAG_STEP for row in _LUMINOSITY])
_OLD = np.array([0, 1, 1, 1])  # which of those two each population has
# Each is a broken line: absolute G, and the value there.
_DWARF_COLOURS = (-4, 0, 2, 3.5, 4.7, 6, 8, 10, 12, 15), (-0.3, -0.05, 0.2, 0.6, 0.82, 1.1, 1.8, 2.4, 3.0, 4.3)
_GIANT_COLOURS = (-4, -1, 0.5, 3, 4), (2.4, 1.5, 1.2, 1.0, 0.8)
_GIANT_SHARES = (0.7, 2.5), (0.8, 0.1)  # in the thin disc
_OLD_TURN_OFF = 3.6  # absolute G; no fainter star is a giant
_FIELD_WIDTH = 0.08  # mag in colour
_SUBGIANT_MAG = 0.7  # over which one sequence passes from dwarfs to giants
_METAL_POOR_BLUER = 0.15  # mag; of an old sequence
_LEAST_COLOUR_ERROR = 0.01  # mag,
_COLOUR_ERROR = 0.08  # and so much more at this G,
_COLOUR_ERROR_MAG = 20.5
_COLOUR_ERROR_SLOPE = 0.3  # whose decimal logarithm grows by this for each magnitude

_ERROR_SCATTER = 0.15  # in the logarithm, from star to star
_MOST_CORRELATION = 0.3
_FAINTEST_VELOCITY = 14.5  # G
_LEAST_VELOCITY_ERROR = 0.3  # km/s,
_VELOCITY_ERROR_MAG = 12.5  # and 1 km/s more at this G,
_VELOCITY_ERROR_SLOPE = 0.35  # as for the colour

_BINARIES = 0.01  # the share of stars with a resolved companion,
_CLOSEST_AU = 500.0  # from this far away,
_WIDEST_RATIO = 200.0  # to so many times as far
_RESOLVED = np.radians(0.7 / 3600)  # Gaia lists few closer pairs (Fabricius et al. 2021), so none is made closer
_AU_PER_KPC = 2.06e8
_MEAN_LENGTH = 1.6  # of a vector of three standard normal deviates
_KM_S_AT_1_AU = 20.0  # along each axis
_QUASAR_MAG = 0.8  # the mean by which a quasar is above the limit,
_BRIGHTEST_QUASAR_MAG = 5.0  # and the most
_QUASAR_COLOUR = (0.6, 0.25)  # the mean and the scatter


def _densities(position: Array) -> Array:
    """Each population's density (4, ...), in units of the thin disc's near the Sun."""
    across = np.hypot(position[..., 0], position[..., 1])
    height = np.abs(position[..., 2])
    inwards = -sphere.SUN[0] - across
    hole = 1 - np.exp(-((across / _HOLE_KPC) ** 2))
    discs = [disc.share * np.exp(inwards / disc.length_kpc - height / disc.height_kpc) * hole for disc in _DISCS]
    bulge = _BULGE_PEAK * np.exp(-np.hypot(across, height / _BULGE_FLATTENING) / _BULGE_KPC)
    in_halo = np.hypot(np.hypot(across, height / _HALO_FLATTENING), _HALO_CORE_KPC)
    halo = _HALO_SHARE * (in_halo / _SUN_KPC) ** _HALO_POWER / (1 + (across**2 + height**2) / _HALO_BREAK_KPC**2)
    return np.array([*discs, bulge, halo])


def extinction(direction: Array, distance: Array) -> Array:
    """In G, from an exponential layer of dust:    A = a (1 - exp(-k d)) / k,    k = |sin b| / height + fading"""
    rise = np.abs(direction @ sphere.GALACTIC[2]) / _DUST_HEIGHT_KPC + _DUST_FADING
    return _DUST_MAG_PER_KPC * -np.expm1(-rise * distance) / rise


def modulus(direction: Array, distance: Array) -> Array:
    """G less the absolute G, at a distance in kpc."""
    return modulus_of(distance) + extinction(direction, distance)


def star_counts(directions: Array) -> Array:
    """Stars per square degree (directions, populations * distances + 1). The last column is quasars."""
    distance = np.sqrt(_EDGES[1:] * _EDGES[:-1])
    volume = np.diff(_EDGES**3) / 3 * PC_PER_KPC**3 * np.radians(1) ** 2
    limit = FAINTEST - modulus(directions[:, None], distance)
    seen = np.array([np.interp(limit, _MAGS, row, left=0) for row in _BRIGHTER])[_OLD]
    position = (directions @ sphere.GALACTIC.T)[:, None] * distance[:, None] + sphere.SUN
    counts = np.moveaxis(_densities(position) * seen * volume, 0, 1).reshape(len(directions), -1)
    counts /= np.hypot(1, counts.sum(axis=1, keepdims=True) / _CROWDED)
    dimming = extinction(directions, np.array(_BEYOND_THE_DUST_KPC))
    return np.c_[counts, _QUASARS * 10 ** (-_QUASAR_SLOPE * dimming)]


def draw_photometry(
    direction: Array, distance: Array, old: Array, rng: np.random.Generator, turn_off: float | None = None,
    faintest: float = FAINTEST,
) -> tuple[Array, Array]:  # fmt: skip
    """G and BP - RP of stars that Gaia sees. With a `turn_off` (absolute G) they lie on one sequence."""
    shift = modulus(direction, distance)
    absolute = np.empty(len(distance))
    for kind, row in enumerate(_BRIGHTER):
        limit = np.interp(faintest - shift[old == kind], _MAGS, row)
        absolute[old == kind] = np.interp(rng.random(len(limit)) * limit, row, _MAGS)
    dwarf = np.interp(absolute, *_DWARF_COLOURS)
    giant = np.interp(absolute, *_GIANT_COLOURS)
    if turn_off is None:
        has_evolved = (old == 1) | (rng.random(len(old)) < np.interp(absolute, *_GIANT_SHARES))
        color = np.where(has_evolved & (absolute < _OLD_TURN_OFF), giant, dwarf) + rng.normal(0, _FIELD_WIDTH, len(old))
    else:
        evolved = np.clip((turn_off - absolute) / _SUBGIANT_MAG, 0, 1)
        color = dwarf + (giant - dwarf) * evolved - _METAL_POOR_BLUER * old
    mag = absolute + shift
    noise = _LEAST_COLOUR_ERROR + _COLOUR_ERROR * 10 ** (_COLOUR_ERROR_SLOPE * (mag - _COLOUR_ERROR_MAG))
    return mag, color + _REDDENING * extinction(direction, distance) + noise * rng.standard_normal(len(mag))


def draw_velocities(position: Array, population: Array, rng: np.random.Generator) -> Array:
    """For stars (n, 3) of these populations: each one's rotation, and its velocity ellipsoid."""
    across = np.hypot(position[:, 0], position[:, 1]) + 1e-6
    hotter = np.where(population < BULGE, np.exp(np.clip(_SUN_KPC - across, *_HEATED_KPC) / _HEATING_KPC), 1)
    outwards, forwards, up = (rng.standard_normal((len(across), 3)) * _DISPERSIONS[population]).T * hotter
    forwards += _ROTATION[population] * np.tanh(across / _RISE_KPC)
    x, y = position[:, :2].T / across
    return np.column_stack([outwards * x + forwards * y, outwards * y - forwards * x, up])


def velocity_for(direction: Array, kpc: float, pmra: float, pmdec: float, radial_velocity: float) -> Array:
    """The velocity of a star that is seen with these motions (mas/yr) and this radial velocity."""
    local = np.array([pmra * kpc * sphere.KM_S, pmdec * kpc * sphere.KM_S, radial_velocity])
    return sphere.GALACTIC @ (local @ sphere.axes(*sphere.ra_dec(direction))) + sphere.SUN_VELOCITY


def seen_from_sun(position: Array, velocity: Array) -> Stars:
    """True astrometry, without photometry or errors."""
    offset = (position - sphere.SUN) @ sphere.GALACTIC
    relative = (velocity - sphere.SUN_VELOCITY) @ sphere.GALACTIC
    stars = np.zeros(len(position), STAR)
    stars["ra"], stars["dec"] = sphere.ra_dec(offset)
    stars["parallax"] = 1 / np.sqrt(np.vecdot(offset, offset))
    east, north, stars["radial_velocity"] = np.vecdot(sphere.axes(stars["ra"], stars["dec"]), relative[:, None]).T
    stars["pmra"], stars["pmdec"] = np.array([east, north]) * stars["parallax"] / sphere.KM_S
    stars["mag"] = stars["color"] = stars["radial_velocity_error"] = np.nan
    return stars


def add_noise(stars: Stars, rng: np.random.Generator) -> Stars:
    """Scatter the true values by the stars' errors and correlations.

    Standard normal deviates (x, y, z) are multiplied by the Cholesky factor of [[1, a, b], [a, 1, c], [b, c, 1]].
    """
    a, b, c = (stars[name] for name in CORRELATIONS)
    x, y, z = rng.standard_normal((3, len(stars)))
    second = (c - a * b) / np.sqrt(1 - a * a)
    draws = x, a * x + np.sqrt(1 - a * a) * y, b * x + second * y + np.sqrt(1 - b * b - second**2) * z
    for name, error, draw in zip(KINEMATICS, ERRORS, draws):
        stars[name] += stars[error] * draw
    stars["radial_velocity"] += stars["radial_velocity_error"] * rng.standard_normal(len(stars))
    return stars


def observe(stars: Stars, rng: np.random.Generator) -> Stars:
    """Give stars Gaia DR3's errors at their magnitudes. Only the bright ones keep a radial velocity."""
    mag = stars["mag"]
    errors = errors_at(mag) * rng.lognormal(0, _ERROR_SCATTER, (len(stars), 1))
    correlations = rng.uniform(-_MOST_CORRELATION, _MOST_CORRELATION, (3, len(stars)))
    for name, values in zip(ERRORS + CORRELATIONS, (*errors.T, *correlations)):
        stars[name] = values
    in_velocity = _LEAST_VELOCITY_ERROR + 10 ** (_VELOCITY_ERROR_SLOPE * (mag - _VELOCITY_ERROR_MAG))
    stars["radial_velocity_error"] = np.where(mag < _FAINTEST_VELOCITY, in_velocity, np.nan)
    return add_noise(stars, rng)


def field_stars(direction: Array, slot: Array, rng: np.random.Generator) -> Stars:
    """Observed stars in these directions, each from a column of `star_counts`."""
    population, step = np.divmod(slot, len(_EDGES) - 1)
    is_quasar = population == QUASAR
    population = np.minimum(population, HALO)
    distance = _EDGES[step] * (_EDGES[1] / _EDGES[0]) ** rng.random(len(slot))
    position = direction @ sphere.GALACTIC.T * distance[:, None] + sphere.SUN
    velocity = draw_velocities(position, population, rng)

    # A few stars become the companions of others, at orbital speed. Their number falls as separation ^ -3/2.
    pairs = rng.permutation(np.flatnonzero(~is_quasar))
    first, second = pairs[: 2 * int(_BINARIES * len(pairs))].reshape(2, -1)
    au = _CLOSEST_AU / rng.uniform(_WIDEST_RATIO**-0.5, 1, (len(first), 1)) ** 2
    offsets = rng.standard_normal((len(first), 3)) * au / _AU_PER_KPC / _MEAN_LENGTH
    across_sky = np.linalg.norm(np.cross(offsets, direction[first] @ sphere.GALACTIC.T), axis=1)
    position[second] = position[first] + offsets * np.maximum(_RESOLVED * distance[first] / across_sky, 1)[:, None]
    velocity[second] = velocity[first] + rng.standard_normal((len(first), 3)) * _KM_S_AT_1_AU / np.sqrt(au)
    for shared in direction, distance, population:
        shared[second] = shared[first]

    stars = seen_from_sun(position, velocity)
    stars["mag"], stars["color"] = draw_photometry(direction, distance, _OLD[population], rng)
    for name in KINEMATICS:
        stars[name][is_quasar] = 0
    above_limit = np.minimum(rng.exponential(_QUASAR_MAG, is_quasar.sum()), _BRIGHTEST_QUASAR_MAG)
    stars["mag"][is_quasar] = FAINTEST - above_limit
    stars["color"][is_quasar] = rng.normal(*_QUASAR_COLOUR, is_quasar.sum())
    return observe(stars, rng)
