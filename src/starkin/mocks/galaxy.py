"""A simple Milky Way as Gaia sees it: thin and thick discs, bulge, halo, dust, quasars and wide binaries.

Positions are in kpc and velocities in km/s, in Galactic axes with the origin at the Galactic centre.
"""

import numpy as np

from starkin.core import sphere
from starkin.core.arrays import Array
from starkin.io.stars import CORRELATIONS, ERRORS, KINEMATICS, STAR, Stars, errors_at

FAINTEST = 20.7
_CROWDED, _QUASARS = 1e6, 60.0  # per square degree
_BINARIES = 0.01  # the share of stars with a resolved companion
_EDGES = np.geomspace(0.02, 120, 73)
_MAGS = np.linspace(-4, 15, 96)
# Stars per cubic pc and magnitude near the Sun, against absolute G, for a mixed and an old population.
_KNOTS = (-4, -1, 0.1, 0.5, 1.2, 2.5, 3.5, 4.5, 6, 8, 10, 12, 15)
_LUMINOSITY = (
    (2e-7, 1.5e-5, 6e-5, 2.5e-4, 1.5e-4, 5e-4, 1.5e-3, 3e-3, 3.5e-3, 4.5e-3, 9e-3, 1e-2, 3e-3),
    (1e-7, 1.5e-5, 4e-5, 1.5e-4, 5e-5, 1e-4, 5e-4, 2.5e-3, 3.5e-3, 4.5e-3, 9e-3, 1e-2, 3e-3),
)
_BRIGHTER = np.array([np.cumsum(np.exp(np.interp(_MAGS, _KNOTS, np.log(row)))) * 0.2 for row in _LUMINOSITY])
_OLD = np.array([0, 1, 1, 1])  # thin disc, thick disc, bulge, halo
_ROTATION = np.array([226.0, 185, 60, 0])
_DISPERSIONS = np.array([[33.0, 22, 17], [62, 42, 38], [115, 100, 95], [150, 95, 85]])  # outwards, forwards, up


def _densities(position: Array) -> Array:
    """Each population's density (4, ...), in units of the thin disc's near the Sun."""
    across, height = np.hypot(position[..., 0], position[..., 1]), np.abs(position[..., 2])
    inwards, hole = -sphere.SUN[0] - across, 1 - np.exp(-((across / 2.5) ** 2))
    return np.array(
        [
            np.exp(inwards / 2.6 - height / 0.3) * hole,
            0.08 * np.exp(inwards / 2.2 - height / 0.9) * hole,
            250 * np.exp(-np.hypot(across, 2 * height) / 0.6),
            0.0015 * (np.hypot(np.hypot(across, height / 0.7), 1) / 8.2) ** -2.7 / (1 + (across**2 + height**2) / 900),
        ]
    )


def extinction(direction: Array, distance: Array) -> Array:
    """In G, from a layer of dust 125 pc thick."""
    rise = np.abs(direction @ sphere.GALACTIC[2]) / 0.125 + 0.05
    return 0.7 * -np.expm1(-rise * distance) / rise


def modulus(direction: Array, distance: Array) -> Array:
    return 5 * np.log10(distance) + 10 + extinction(direction, distance)


def star_counts(directions: Array) -> Array:
    """Stars per square degree (directions, populations * distances + 1). The last column is quasars."""
    distance = np.sqrt(_EDGES[1:] * _EDGES[:-1])
    volume = np.diff(_EDGES**3) / 3 * 1e9 * np.radians(1) ** 2
    limit = FAINTEST - modulus(directions[:, None], distance)
    seen = np.array([np.interp(limit, _MAGS, row, left=0) for row in _BRIGHTER])[_OLD]
    position = (directions @ sphere.GALACTIC.T)[:, None] * distance[:, None] + sphere.SUN
    counts = np.moveaxis(_densities(position) * seen * volume, 0, 1).reshape(len(directions), -1)
    counts /= np.hypot(1, counts.sum(axis=1, keepdims=True) / _CROWDED)
    return np.c_[counts, _QUASARS * 10 ** (-0.6 * extinction(directions, np.array(100)))]


def draw_photometry(
    direction: Array, distance: Array, old: Array, rng: np.random.Generator, turn_off: float | None = None,
    faintest: float = FAINTEST,
) -> tuple[Array, Array]:  # fmt: skip
    """G and BP - RP of stars that Gaia sees. With a `turn_off` (absolute G) they lie on one sequence."""
    shift, absolute = modulus(direction, distance), np.empty(len(distance))
    for kind, row in enumerate(_BRIGHTER):
        limit = np.interp(faintest - shift[old == kind], _MAGS, row)
        absolute[old == kind] = np.interp(rng.random(len(limit)) * limit, row, _MAGS)
    dwarf = np.interp(
        absolute, (-4, 0, 2, 3.5, 4.7, 6, 8, 10, 12, 15), (-0.3, -0.05, 0.2, 0.6, 0.82, 1.1, 1.8, 2.4, 3.0, 4.3)
    )
    giant = np.interp(absolute, (-4, -1, 0.5, 3, 4), (2.4, 1.5, 1.2, 1.0, 0.8))
    if turn_off is None:
        evolved = (absolute < 3.6) & ((old == 1) | (rng.random(len(old)) < np.interp(absolute, (0.7, 2.5), (0.8, 0.1))))
        color = np.where(evolved, giant, dwarf) + rng.normal(0, 0.08, len(old))
    else:
        color = dwarf + (giant - dwarf) * np.clip((turn_off - absolute) / 0.7, 0, 1) - 0.15 * old
    mag = absolute + shift
    noise = 0.01 + 0.08 * 10 ** (0.3 * (mag - 20.5))
    return mag, color + 0.53 * extinction(direction, distance) + noise * rng.standard_normal(len(mag))


def draw_velocities(position: Array, population: Array, rng: np.random.Generator) -> Array:
    across = np.hypot(position[:, 0], position[:, 1]) + 1e-6
    hotter = np.where(population < 2, np.exp(np.clip(8.2 - across, -8, 6) / 10), 1)
    outwards, forwards, up = (rng.standard_normal((len(across), 3)) * _DISPERSIONS[population]).T * hotter
    forwards += _ROTATION[population] * np.tanh(across / 2)
    x, y = position[:, 0] / across, position[:, 1] / across
    return np.column_stack([outwards * x + forwards * y, outwards * y - forwards * x, up])


def velocity_for(direction: Array, kpc: float, pmra: float, pmdec: float, radial_velocity: float) -> Array:
    local = np.array([pmra * kpc * sphere.KM_S, pmdec * kpc * sphere.KM_S, radial_velocity])
    return sphere.GALACTIC @ (local @ sphere.axes(*sphere.ra_dec(direction))) + sphere.SUN_VELOCITY


def seen_from_sun(position: Array, velocity: Array) -> Stars:
    """True astrometry, without photometry or errors."""
    offset, relative = (position - sphere.SUN) @ sphere.GALACTIC, (velocity - sphere.SUN_VELOCITY) @ sphere.GALACTIC
    stars = np.zeros(len(position), STAR)
    stars["ra"], stars["dec"] = sphere.ra_dec(offset)
    stars["parallax"] = 1 / np.sqrt(np.vecdot(offset, offset))
    east, north, stars["radial_velocity"] = np.vecdot(sphere.axes(stars["ra"], stars["dec"]), relative[:, None]).T
    stars["pmra"], stars["pmdec"] = np.array([east, north]) * stars["parallax"] / sphere.KM_S
    stars["mag"] = stars["color"] = stars["radial_velocity_error"] = np.nan
    return stars


def add_noise(stars: Stars, rng: np.random.Generator) -> Stars:
    """Scatter the true values by the stars' errors and correlations."""
    (a, b, c), (x, y, z) = (stars[name] for name in CORRELATIONS), rng.standard_normal((3, len(stars)))
    second = (c - a * b) / np.sqrt(1 - a * a)
    draws = x, a * x + np.sqrt(1 - a * a) * y, b * x + second * y + np.sqrt(1 - b * b - second**2) * z
    for name, error, draw in zip(KINEMATICS, ERRORS, draws):
        stars[name] += stars[error] * draw
    stars["radial_velocity"] += stars["radial_velocity_error"] * rng.standard_normal(len(stars))
    return stars


def observe(stars: Stars, rng: np.random.Generator) -> Stars:
    """Give stars Gaia DR3's errors at their magnitudes. Those brighter than G = 14.5 keep a radial velocity."""
    errors = errors_at(stars["mag"]) * rng.lognormal(0, 0.15, (len(stars), 1))
    for name, values in zip(ERRORS + CORRELATIONS, (*errors.T, *rng.uniform(-0.3, 0.3, (3, len(stars))))):
        stars[name] = values
    stars["radial_velocity_error"] = np.where(stars["mag"] < 14.5, 0.3 + 10 ** (0.35 * (stars["mag"] - 12.5)), np.nan)
    return add_noise(stars, rng)


def field_stars(direction: Array, slot: Array, rng: np.random.Generator) -> Stars:
    """Observed stars in these directions, each from a column of `star_counts`."""
    population, step = np.divmod(slot, len(_EDGES) - 1)
    quasar, population = population == 4, np.minimum(population, 3)
    distance = _EDGES[step] * (_EDGES[1] / _EDGES[0]) ** rng.random(len(slot))
    position = direction @ sphere.GALACTIC.T * distance[:, None] + sphere.SUN
    velocity = draw_velocities(position, population, rng)
    # A few stars become the companions of others, from 500 au to 0.5 pc away, at orbital speed.
    pairs = rng.permutation(np.flatnonzero(~quasar))
    first, second = pairs[: 2 * int(_BINARIES * len(pairs))].reshape(2, -1)
    au = 500 / rng.uniform(200**-0.5, 1, (len(first), 1)) ** 2
    position[second] = position[first] + rng.standard_normal((len(first), 3)) * au / 2.06e8 / 1.6
    velocity[second] = velocity[first] + rng.standard_normal((len(first), 3)) * 20 / np.sqrt(au)
    direction[second], distance[second], population[second] = direction[first], distance[first], population[first]

    stars = seen_from_sun(position, velocity)
    stars["mag"], stars["color"] = draw_photometry(direction, distance, _OLD[population], rng)
    for name in KINEMATICS:
        stars[name][quasar] = 0
    stars["mag"][quasar] = FAINTEST - np.minimum(rng.exponential(0.8, quasar.sum()), 5)
    stars["color"][quasar] = rng.normal(0.6, 0.25, quasar.sum())
    return observe(stars, rng)
