"""Clusters and streams to plant in a simulated or a real sky. They come with true astrometry and no errors."""

import numpy as np

from starkin.core import sphere
from starkin.core.arrays import Array
from starkin.core.errors import require
from starkin.io.stars import Stars
from starkin.mocks.galaxy import FAINTEST, draw_photometry, extinction, seen_from_sun

SHAPES = ("plummer", "king", "elongated", "tails")
_CIRCULAR_KM_S, _FLATTENING = 230.0, 0.9  # of a logarithmic potential
_UNEVEN_DUST, _BINARIES = 0.04, 0.3  # the scatter in colour per magnitude of extinction; the share of stars
_STEPS, _OLDEST = 600, 10.0


def _on_sphere(size: int, rng: np.random.Generator) -> Array:
    vectors = rng.standard_normal((size, 3))
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def _offsets(size: int, shape: str, axes: Array, rng: np.random.Generator) -> Array:
    """Positions within a cluster, in units of the radius that holds half of it on the sky."""
    offsets = _on_sphere(size, rng) / np.sqrt(rng.uniform(1e-9, 0.99, (size, 1)) ** (-2 / 3) - 1)
    angle = rng.uniform(0, np.pi)
    along, across = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]]) @ axes[:2]
    if shape == "king":  # King 1962, with a tidal radius of ten core radii
        radii = np.linspace(0, 10, 1000)
        within = np.cumsum(radii * ((1 + radii**2) ** -0.5 - 101**-0.5) ** 2)
        wanted = np.interp(rng.random(size) * within[-1], within, radii) / np.interp(within[-1] / 2, within, radii)
        offsets *= (wanted / np.linalg.norm(offsets @ axes[:2].T, axis=1))[:, None]
    elif shape == "elongated":  # three to one
        offsets += np.outer(offsets @ along, along) * (3**0.5 - 1) + np.outer(offsets @ across, across) * (3**-0.5 - 1)
    elif shape == "tails":  # which hold three stars in ten
        offsets += np.outer((rng.random(size) < 0.3) * rng.uniform(-8, 8, size), along)
    return offsets


def cluster(
    centre: Array, kpc: float, velocity: Array, members: int, rng: np.random.Generator, *,
    radius_pc: float = 3.0, km_s: float = 0.5, shape: str = "plummer",
) -> Stars:  # fmt: skip
    """`centre` is a direction in ICRS, and `velocity` is in Galactic axes about the Galactic centre."""
    require(shape in SHAPES, f"There is no shape {shape!r}. Choose one of {', '.join(SHAPES)}.")
    offsets = _offsets(members, shape, sphere.axes(*sphere.ra_dec(centre)), rng) * radius_pc / 1000
    position = (centre * kpc + offsets) @ sphere.GALACTIC.T + sphere.SUN
    return seen_from_sun(position, velocity + km_s * rng.standard_normal((members, 3)))


def sequence(stars: Stars, old: bool, rng: np.random.Generator, faintest: float = FAINTEST) -> tuple[Array, Array]:
    """G and BP - RP for stars of one age, at their true distances."""
    direction, kinds = sphere.direction(stars["ra"], stars["dec"]), np.full(len(stars), int(old))
    kpc, turn_off = 1 / stars["parallax"], 3.8 if old else rng.uniform(-1, 3)
    mag, color = draw_photometry(direction, kpc, kinds, rng, turn_off, faintest)
    # A real sequence is widened by uneven dust, and by the binaries that lie to its red.
    dust = _UNEVEN_DUST * extinction(direction, kpc) * rng.standard_normal(len(stars))
    return mag, color + dust + (rng.random(len(stars)) < _BINARIES) * rng.uniform(0, 0.2, len(stars))


def _advance(position: Array, velocity: Array, step: float) -> None:
    """One leapfrog step in place. Time is in kpc / (km/s), which is 0.98 Gyr."""
    squeeze = np.array([1, 1, _FLATTENING**-2])
    position += velocity * (step / 2)
    velocity -= position * squeeze * (step * _CIRCULAR_KM_S**2 / (1 + position**2 @ squeeze))[..., None]
    position += velocity * (step / 2)


def stream(
    centre: Array, kpc: float, velocity: Array, members: int, rng: np.random.Generator, *,
    length_deg: float = 30.0, km_s: float = 1.5,
) -> Stars:  # fmt: skip
    """Stars released from both tidal radii of a progenitor all along its orbit, then followed in the Galaxy.

    The progenitor, now dissolved, would be at `centre`. Its dispersion `km_s` sets the width, and the stream is given
    the age at which nine in ten of its stars span about `length_deg`.
    """
    now, age = centre @ sphere.GALACTIC.T * kpc + sphere.SUN, np.radians(length_deg) * kpc / (9 * km_s)
    for _ in range(3):
        trial = _debris(now, velocity, min(age, _OLDEST), km_s, 100, rng)
        apart = sphere.separation(sphere.direction(trial["ra"], trial["dec"]), centre)
        age = min(age, _OLDEST) * np.clip(length_deg / (2 * np.quantile(apart, 0.9)), 0.4, 2.5)
    return _debris(now, velocity, min(age, _OLDEST), km_s, members, rng)


def _debris(now: Array, velocity: Array, age: float, km_s: float, members: int, rng: np.random.Generator) -> Stars:
    orbit, position, moving = np.empty((_STEPS, 2, 3)), now.copy(), velocity.astype(float)
    for index in range(_STEPS - 1, -1, -1):
        _advance(position, moving, -age / _STEPS)
        orbit[index] = position, moving
    released = np.sort(rng.integers(0, int(0.9 * _STEPS), members))
    position, moving = orbit[released, 0], orbit[released, 1]
    # The tidal radius, as a share of the distance from the Galactic centre, is about dispersion / circular speed.
    outwards = rng.choice([-1, 1], (members, 1)) * rng.normal(1.5, 0.3, (members, 1)) * km_s / _CIRCULAR_KM_S
    position *= 1 + outwards
    moving += 0.3 * outwards * moving + 0.6 * km_s * rng.standard_normal((members, 3))
    for count in np.searchsorted(released, np.arange(_STEPS), side="right"):
        _advance(position[:count], moving[:count], age / _STEPS)
    return seen_from_sun(position, moving)


def stream_velocity(centre: Array, kpc: float, rng: np.random.Generator) -> Array:
    """A halo orbit that keeps clear of the Galactic centre."""
    outwards = centre @ sphere.GALACTIC.T * kpc + sphere.SUN
    outwards /= np.linalg.norm(outwards)
    around = np.cross(outwards, _on_sphere(1, rng)[0])
    return around / np.linalg.norm(around) * rng.uniform(170, 290) + outwards * rng.normal(0, 60)
