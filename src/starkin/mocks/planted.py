"""Clusters and streams to plant in a simulated or a real sky. They come with true astrometry and no errors."""

import numpy as np

from starkin.core import sphere
from starkin.core.arrays import Array
from starkin.core.distance import PC_PER_KPC
from starkin.core.errors import require
from starkin.io.stars import Stars
from starkin.mocks.galaxy import FAINTEST, draw_photometry, extinction, seen_from_sun

SHAPES = ("plummer", "king", "elongated", "tails")
_PLUMMER_SHARE = 0.99  # of a Plummer sphere's stars are drawn, since the rest lie very far out
_KING_TIDAL = 10  # core radii
_KING_RADII = 1000  # at which its profile is summed
_ELONGATION = 3  # the ratio of the axes
_TAILS_SHARE = 0.3  # of the stars are in the tails,
_TAILS_RADII = 8  # which reach so many half-number radii

_OLD_TURN_OFF = 3.8  # absolute G
_YOUNG_TURN_OFFS = (-1, 3)
_UNEVEN_DUST = 0.04  # the scatter in colour for each magnitude of extinction
_BINARIES = 0.3  # the share of stars that are binaries,
_BINARY_REDDER = 0.2  # and so up to this much redder, in mag

# Streams move in a logarithmic potential. Time is in kpc / (km/s), which is 0.98 Gyr.
_CIRCULAR_KM_S = 230.0
_FLATTENING = 0.9
_STEPS = 600
_OLDEST = 10.0
_RELEASING = 0.9  # of its age; the progenitor then dissolved
_SPREADING = 9  # a stream lengthens at about so many times its dispersion
_TRIALS = 3  # that correct the age, each with so many stars,
_TRIAL_STARS = 100
_CORRECTIONS = (0.4, 2.5)  # and by a factor within these
_SPANNED = 0.9  # of the stars lie within the length
_TIDAL_RADII = (1.5, 0.3)  # the mean and scatter of where a star is released
_COROTATION = 0.3  # the share of the progenitor's angular speed that it keeps over that offset
_RELEASE_KICK = 0.6  # of the dispersion
_AROUND_KM_S = (170, 290)  # a halo orbit's speed across the radius,
_OUTWARDS_KM_S = 60  # and its scatter along it


def _on_sphere(size: int, rng: np.random.Generator) -> Array:
    vectors = rng.standard_normal((size, 3))
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def _offsets(size: int, shape: str, axes: Array, rng: np.random.Generator) -> Array:
    """Positions within a cluster, in units of the radius that holds half of it on the sky.

    A Plummer sphere has a share m = (1 + r⁻²)^(-3/2) of its stars within r. King's (1962) density on the sky is
    ((1 + r²)^(-1/2) - (1 + t²)^(-1/2))², with r and the tidal radius t in core radii.
    """
    offsets = _on_sphere(size, rng) / np.sqrt(rng.uniform(1e-9, _PLUMMER_SHARE, (size, 1)) ** (-2 / 3) - 1)
    angle = rng.uniform(0, np.pi)
    along, across = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]]) @ axes[:2]
    if shape == "king":
        radii = np.linspace(0, _KING_TIDAL, _KING_RADII)
        within = np.cumsum(radii * ((1 + radii**2) ** -0.5 - (1 + _KING_TIDAL**2) ** -0.5) ** 2)
        wanted = np.interp(rng.random(size) * within[-1], within, radii) / np.interp(within[-1] / 2, within, radii)
        offsets *= (wanted / np.linalg.norm(offsets @ axes[:2].T, axis=1))[:, None]
    elif shape == "elongated":
        longer = np.outer(offsets @ along, along) * (_ELONGATION**0.5 - 1)
        narrower = np.outer(offsets @ across, across) * (_ELONGATION**-0.5 - 1)
        offsets += longer + narrower
    elif shape == "tails":
        in_tails = rng.random(size) < _TAILS_SHARE
        offsets += np.outer(in_tails * rng.uniform(-_TAILS_RADII, _TAILS_RADII, size), along)
    return offsets


def cluster(
    centre: Array, kpc: float, velocity: Array, members: int, rng: np.random.Generator, *,
    radius_pc: float = 3.0, km_s: float = 0.5, shape: str = "plummer",
) -> Stars:  # fmt: skip
    """A cluster of one of the `SHAPES`, with the half-number radius `radius_pc` and the dispersion `km_s`.

    `centre` is a direction in ICRS, and `velocity` is in km/s, in Galactic axes about the Galactic centre.
    """
    require(shape in SHAPES, f"There is no shape {shape!r}. Choose one of {', '.join(SHAPES)}.")
    offsets = _offsets(members, shape, sphere.axes(*sphere.ra_dec(centre)), rng) * radius_pc / PC_PER_KPC
    position = (centre * kpc + offsets) @ sphere.GALACTIC.T + sphere.SUN
    return seen_from_sun(position, velocity + km_s * rng.standard_normal((members, 3)))


def sequence(stars: Stars, old: bool, rng: np.random.Generator, faintest: float = FAINTEST) -> tuple[Array, Array]:
    """G and BP - RP for stars of one age, at their true distances."""
    direction = sphere.direction(stars["ra"], stars["dec"])
    kpc = 1 / stars["parallax"]
    turn_off = _OLD_TURN_OFF if old else rng.uniform(*_YOUNG_TURN_OFFS)
    mag, color = draw_photometry(direction, kpc, np.full(len(stars), int(old)), rng, turn_off, faintest)
    # A real sequence is widened by uneven dust, and by the binaries that lie to its red.
    dust = _UNEVEN_DUST * extinction(direction, kpc) * rng.standard_normal(len(stars))
    is_binary = rng.random(len(stars)) < _BINARIES
    return mag, color + dust + is_binary * rng.uniform(0, _BINARY_REDDER, len(stars))


def _advance(position: Array, velocity: Array, step: float) -> None:
    """One leapfrog step in place, in the potential Φ = v² ln(1 + x² + y² + z² / q²) / 2."""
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
    now = centre @ sphere.GALACTIC.T * kpc + sphere.SUN
    age = min(np.radians(length_deg) * kpc / (_SPREADING * km_s), _OLDEST)
    for _ in range(_TRIALS):
        trial = _debris(now, velocity, age, km_s, _TRIAL_STARS, rng)
        apart = sphere.separation(sphere.direction(trial["ra"], trial["dec"]), centre)
        age = min(age * np.clip(length_deg / (2 * np.quantile(apart, _SPANNED)), *_CORRECTIONS), _OLDEST)
    return _debris(now, velocity, age, km_s, members, rng)


def _debris(now: Array, velocity: Array, age: float, km_s: float, members: int, rng: np.random.Generator) -> Stars:
    """The stars that a progenitor, which has this position and velocity now, released over its `age`."""
    orbit = np.empty((_STEPS, 2, 3))
    position = now.copy()
    moving = velocity.astype(float)
    for index in reversed(range(_STEPS)):
        _advance(position, moving, -age / _STEPS)
        orbit[index] = position, moving
    released = np.sort(rng.integers(0, int(_RELEASING * _STEPS), members))
    position = orbit[released, 0]
    moving = orbit[released, 1]
    # The tidal radius, as a share of the distance from the Galactic centre, is about dispersion / circular speed.
    outwards = rng.choice([-1, 1], (members, 1)) * rng.normal(*_TIDAL_RADII, (members, 1)) * km_s / _CIRCULAR_KM_S
    position *= 1 + outwards
    moving += _COROTATION * outwards * moving + _RELEASE_KICK * km_s * rng.standard_normal((members, 3))
    for count in np.searchsorted(released, np.arange(_STEPS), side="right"):
        _advance(position[:count], moving[:count], age / _STEPS)
    return seen_from_sun(position, moving)


def stream_velocity(centre: Array, kpc: float, rng: np.random.Generator) -> Array:
    """A halo orbit that keeps clear of the Galactic centre."""
    outwards = centre @ sphere.GALACTIC.T * kpc + sphere.SUN
    outwards /= np.linalg.norm(outwards)
    around = np.cross(outwards, _on_sphere(1, rng)[0])
    return around / np.linalg.norm(around) * rng.uniform(*_AROUND_KM_S) + outwards * rng.normal(0, _OUTWARDS_KM_S)
