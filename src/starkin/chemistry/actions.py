"""From positions and velocities to orbits: actions, written as three speeds so that their spreads are alike."""

from functools import cache
from typing import Any

import numpy as np

from starkin.chemistry.orbits import Orbits
from starkin.core import sphere
from starkin.core.arrays import Array
from starkin.io.orbits import ACTIONS, Astrometry, Integrals
from starkin.io.stars import UNQUOTED_KM_S
from starkin.kernels import orbits as model
from starkin.kernels.orbits import CIRCULAR_KM_S, EPICYCLE, VERTICAL

_RADIUS_KPC = -sphere.SUN[0]
_FOCUS = 0.45  # of the Stäckel coordinates, in units of that radius, as suits the disc (Bovy & Rix 2013)
_UNQUOTED_ORBIT_KM_S = 3.0  # the error of a table's own action or energy, if it has none
_UNBOUND = 1000.0  # galpy's actions are above this for an orbit that has none


@cache
def _staeckel() -> Any:
    """galpy's approximation, for the potential of `kernels/orbits.py` in galpy's natural units."""
    from galpy.actionAngle import actionAngleStaeckel
    from galpy.potential import HernquistPotential, MiyamotoNagaiPotential, NFWPotential

    mass_unit = _RADIUS_KPC * CIRCULAR_KM_S**2 / model.GRAVITY
    mass, length, height = model.DISC
    potential = MiyamotoNagaiPotential(amp=mass / mass_unit, a=length / _RADIUS_KPC, b=height / _RADIUS_KPC)
    potential += NFWPotential(amp=model.HALO[0] / mass_unit, a=model.HALO[1] / _RADIUS_KPC)
    for mass, size in model.SPHERES:
        potential += HernquistPotential(amp=2 * mass / mass_unit, a=size / _RADIUS_KPC)
    return actionAngleStaeckel(pot=potential, delta=_FOCUS, c=True)


def actions_of(positions: Array, velocities: Array) -> Array:
    """(stars, 3): J_R, L_z and J_z in kpc km/s, from kpc and km/s about the Galactic centre. NaN if unbound."""
    x, y, z = positions.T / _RADIUS_KPC
    u, v, w = velocities.T / CIRCULAR_KM_S
    radius = np.hypot(x, y)
    outwards = (x * u + y * v) / radius
    forwards = (y * u - x * v) / radius
    actions = np.column_stack(_staeckel()(radius, outwards, forwards, z.copy(), w.copy()))
    return np.where(actions.max(axis=1, keepdims=True) < _UNBOUND, actions, np.nan) * _RADIUS_KPC * CIRCULAR_KM_S


def as_speeds(actions: Array) -> Array:
    """√(2 κ J_R), L_z / R and √(2 ν J_z), with the Sun's radius and frequencies.

    A kick of 1 km/s changes each by about 1 km/s at most.
    """
    radial, momentum, vertical = np.moveaxis(actions, -1, 0)
    radial = np.maximum(radial, 0)
    vertical = np.maximum(vertical, 0)
    return np.stack([np.sqrt(2 * EPICYCLE * radial), momentum / _RADIUS_KPC, np.sqrt(2 * VERTICAL * vertical)], -1)


def as_actions(speeds: Array) -> Array:
    radial, momentum, vertical = np.moveaxis(speeds, -1, 0)
    return np.stack([radial**2 / (2 * EPICYCLE), momentum * _RADIUS_KPC, vertical**2 / (2 * VERTICAL)], -1)


def columns_of(orbits: Orbits) -> dict[str, Array]:
    """Actions or the energy as users know them, with their errors."""
    errors = np.sqrt(np.diagonal(orbits.covariances, axis1=1, axis2=2))
    names, convert = (
        (ACTIONS, as_actions) if orbits.dimensions > 1 else (("energy",), lambda speeds: speeds * CIRCULAR_KM_S)
    )
    values = convert(orbits.speeds)
    errors = convert(orbits.speeds + errors) - values
    return {
        name + kind: own[:, at] for at, name in enumerate(names) for kind, own in (("", values), ("_error", errors))
    }


def sun() -> Orbits:
    return Orbits(as_speeds(actions_of(sphere.SUN[None], sphere.SUN_VELOCITY[None])), np.zeros((1, 3, 3)))


def _from_astrometry(astrometry: Astrometry) -> Orbits:
    """The distance's error moves all three together. Those of the velocities are smaller, and are shared among them."""
    stars, distances, errors = astrometry
    east, north, outwards = np.moveaxis(sphere.galactic_axes(stars["ra"], stars["dec"]), 1, 0)
    across = sphere.KM_S * (stars["pmra"][:, None] * east + stars["pmdec"][:, None] * north)

    def speeds_at(kpc: Array) -> Array:
        velocities = kpc[:, None] * across + stars["radial_velocity"][:, None] * outwards + sphere.SUN_VELOCITY
        return as_speeds(actions_of(kpc[:, None] * outwards + sphere.SUN, velocities))

    speeds = speeds_at(distances)
    by_distance = speeds - speeds_at(distances * np.exp(-errors / distances))
    by_velocity = (sphere.KM_S * distances) ** 2 * (stars["pmra_error"] ** 2 + stars["pmdec_error"] ** 2)
    by_velocity += np.nan_to_num(stars["radial_velocity_error"], nan=UNQUOTED_KM_S) ** 2
    covariances = by_distance[:, :, None] * by_distance[:, None] + by_velocity[:, None, None] / 3 * np.eye(3)
    return Orbits(np.where(np.isfinite(by_distance), speeds, np.nan), covariances)


def _from_integrals(values: Array, errors: Array) -> Orbits:
    """An energy becomes a speed too: a change in it over the circular speed."""
    convert = as_speeds if values.shape[1] > 1 else lambda energies: energies / CIRCULAR_KM_S
    speeds = convert(values)
    spreads = np.nan_to_num((convert(values + errors) - convert(values - errors)) / 2, nan=_UNQUOTED_ORBIT_KM_S)
    known = np.isfinite(speeds).all(axis=1, keepdims=True)
    return Orbits(np.where(known, speeds, np.nan), spreads[:, None] ** 2 * np.eye(values.shape[1]))


def orbits_of(given: Astrometry | Integrals, rows: Array) -> Orbits:
    """For these rows of the table. A negative one is not in it, and has no orbit."""
    if isinstance(given, Integrals):
        values = np.where(rows[:, None] < 0, np.nan, given.values[np.maximum(rows, 0)])
        return _from_integrals(values, given.errors[np.maximum(rows, 0)])
    _, wanted, known = np.intersect1d(rows, given.stars["row"], return_indices=True)
    orbits = Orbits.unknown(len(rows), 3)
    if len(known):
        own = _from_astrometry(Astrometry(*(values[known] for values in given)))
        orbits.speeds[wanted] = own.speeds
        orbits.covariances[wanted] = own.covariances
    return orbits
