"""What an old, faint satellite of the Galaxy looks like, at each of some distances."""

import numpy as np

from starkin.astrometry.model.priors import LogNormal
from starkin.astrometry.physics.colours import Diagram, can_judge
from starkin.astrometry.physics.population import Population, colour_error, curve, mass_function_below
from starkin.core import sphere
from starkin.core.arrays import Array
from starkin.core.distance import modulus_of
from starkin.io.isochrones import built_in
from starkin.io.stars import Stars, errors_at

DISTANCES_KPC = np.geomspace(15, 200, 8)  # equally likely
SPEED_KM_S = 150.0  # along each axis, about the Galactic centre
MOTION_SPREADS = SPEED_KM_S / sphere.KM_S / DISTANCES_KPC  # mas/yr
RADIUS_PC = LogNormal(median=60.0, log_width=0.9)  # ultra-faint dwarfs (Simon 2019)
_POPULATION = Population(log_age=10.08, metallicity=-2.0, extinction=0.15, modulus=0, patchiness=0, tilt=0)
_COLOUR_DOUBT = 0.07  # mag, from a metallicity and an extinction that are not known
_TEMPLATE_STARS = 3000
_MAGNITUDES = np.linspace(13, 21.5, 50)  # for which the errors tell G
_LIKE_CHI2 = 4.0  # over which a field star's likeness to the members falls by a factor e


def mean_motions(frame: Array) -> Array:
    """(distances, 2): the reflex of the Sun's motion, along the map's axes in mas/yr."""
    reflex = -frame[:2] @ (sphere.SUN_VELOCITY @ sphere.GALACTIC)
    return np.outer(1 / DISTANCES_KPC, reflex / sphere.KM_S)


def _diagram(stars: Stars) -> Array:
    """G and BP - RP. Without magnitudes, the errors tell G to a few tenths."""
    by_errors = np.interp(stars["parallax_error"], errors_at(_MAGNITUDES)[:, 2], _MAGNITUDES)
    magnitude = np.where(np.isfinite(stars["mag"]), stars["mag"], by_errors)
    return np.array([magnitude, np.where(stars["gaia_bands"] > 0, stars["color"], np.nan)])


def _template(kpc: float, faintest: float, rng: np.random.Generator) -> Array:
    """G and BP - RP of made-up members."""
    mass, magnitude, colour = curve(built_in(), _POPULATION._replace(modulus=float(modulus_of(kpc))))
    numbers = np.diff(mass_function_below(mass)) * (magnitude[1:] < faintest) + 1e-30
    places = rng.choice(len(numbers), _TEMPLATE_STARS, p=numbers / numbers.sum()) + rng.random(_TEMPLATE_STARS)
    magnitude, colour = (np.interp(places, np.arange(len(mass)), values) for values in (magnitude, colour))
    return np.array([magnitude, rng.normal(colour, np.hypot(colour_error(magnitude), _COLOUR_DOUBT))])


def colour_odds(stars: Stars, others: Stars, rng: np.random.Generator) -> Array:
    """(distances, stars): a member's chance of each star's colour, over that among the others that could be as far."""
    ours = _diagram(stars)
    field = _diagram(others)
    if not can_judge(ours, field):
        return np.ones((len(DISTANCES_KPC), len(stars)))
    in_motion = (others["pmra"] ** 2 + others["pmdec"] ** 2) / (others["pmra_error"] ** 2 + MOTION_SPREADS[0] ** 2)
    in_parallax = np.nan_to_num(others["parallax"] / others["parallax_error"]) ** 2
    diagram = Diagram(ours, field, np.exp(-(in_parallax + in_motion) / _LIKE_CHI2) + 1e-9)
    templates = (_template(kpc, np.nanmax(ours[0]) + 0.5, rng) for kpc in DISTANCES_KPC)
    return np.array([diagram.odds(template, np.ones(_TEMPLATE_STARS)) for template in templates])
