"""Tables of real abundances with simulated orbits, made as the data's truth/dispersed_clusters.parquet was.

A cluster's stars start on its real orbit, with 20 pc and 2 km/s of scatter. Each star then orbits for 0.2 to 2 Gyr of
its own, and is turned about the Galaxy's axis to our side of it, so that siblings share only their actions. The field's
orbits are drawn for their chemistry, from a mixture that is fitted to the field of that table.
"""

from functools import cache

import numpy as np
import pandas as pd
from astropy.coordinates import SkyCoord
from astropy.units import Quantity
from common import DATA
from galpy.orbit import Orbit
from galpy.potential import MWPotential2014
from galpy.util.conversion import time_in_Gyr

from starkin.core import sphere
from starkin.kernels.gaussians import fit_gaussians
from starkin.mocks.galaxy import seen_from_sun

SCATTER = np.repeat([0.02, 2.0], 3)  # kpc and km/s
AGES_GYR = (0.2, 2)
SUN_KPC = 8.122
CIRCULAR_KM_S = 229.0
STEPS = 100  # at which an orbit is kept
ERRORS = {"parallax": 0.012, "pmra": 0.015, "pmdec": 0.015, "radial_velocity": 0.2}  # mas, mas/yr and km/s


def development_table():
    return pd.read_parquet(DATA / "chemistry/truth/dispersed_clusters.parquet")


def phase_space(ra, dec, kpc, pmra, pmdec, radial_velocity):
    """(stars, 6): kpc and km/s, along the Galactic axes and about the Galactic centre."""
    units = {"ra": "deg", "dec": "deg", "distance": "kpc", "pm_ra_cosdec": "mas/yr", "pm_dec": "mas/yr"}
    units["radial_velocity"] = "km/s"
    values = ra, dec, kpc, pmra, pmdec, radial_velocity
    seen = SkyCoord(
        **{name: Quantity(np.array(own), unit) for (name, unit), own in zip(units.items(), values)}
    ).galactic
    position = seen.cartesian.xyz.to_value("kpc").T + sphere.SUN
    return np.column_stack([position, seen.velocity.d_xyz.to_value("km/s").T + sphere.SUN_VELOCITY])


def turned_to(points, azimuths):
    """About the Galaxy's axis. The Sun is at an azimuth of 0."""
    turns = np.exp(1j * (azimuths - np.arctan2(-points[:, 1], -points[:, 0])))
    points = points.copy()
    for first in 0, 3:
        turned = (points[:, first] + 1j * points[:, first + 1]) * turns
        points[:, first], points[:, first + 1] = turned.real, turned.imag
    return points


def chemistry_of(stars):
    return np.column_stack([stars["fe_h"], stars["mg_h"] - stars["fe_h"]])


@cache
def field_model():
    """The density of [Fe/H], [Mg/Fe], x, z and velocity at the Sun's azimuth; and the azimuths that stars have."""
    stars = development_table().query("cluster == ''")
    astrometry = stars["ra"], stars["dec"], 1 / stars["parallax"], stars["pmra"], stars["pmdec"]
    points = phase_space(*astrometry, stars["radial_velocity"])
    both = np.column_stack([chemistry_of(stars), np.delete(turned_to(points, 0), 1, axis=1)])
    return fit_gaussians(both, np.random.default_rng(0)), np.arctan2(-points[:, 1], -points[:, 0])


def open_cluster_orbits():
    """By name. Astrometry is from Hunt & Reffert (2024), and radial velocities are those of OCCAM's secure giants."""
    giants = pd.read_csv(DATA / "chemistry/truth/occam_dr17_giants.csv").query("secure")
    velocities = giants.groupby("cluster")["vhelio_avg"].median()
    known = pd.read_csv(DATA / "gaia/catalogues/hunt_reffert_2024.csv.gz")
    aliases = known.assign(name=known["AllNames"].str.split(",")).explode("name")
    known = pd.concat([known.assign(name=known["Name"]), aliases])
    known["name"] = known["name"].str.replace(r"[_-]0*", " ", regex=True)
    names = velocities.index.str.replace(r"[ -]0*", " ", regex=True)
    known = known.drop_duplicates("name").set_index("name").reindex(names).set_axis(velocities.index)
    known = known.assign(RV=velocities).dropna(subset="dist50")
    astrometry = known["RA_ICRS"], known["DE_ICRS"], known["dist50"] / 1000, known["pmRA"], known["pmDE"]
    return pd.DataFrame(phase_space(*astrometry, known["RV"]), known.index)


def globular_orbits(numbers):
    """From the Local Volume Database, for names with their numbers in the NGC."""
    known = pd.read_csv(DATA / "gaia/catalogues/lvdb_gc_harris.csv").set_index("key")
    known = known.loc[[f"ngc_{number}" for number in numbers.values()]]
    kpc = 10 ** (known["distance_modulus"] / 5 - 2)
    points = phase_space(known["ra"], known["dec"], kpc, known["pmra"], known["pmdec"], known["vlos_systemic"])
    return pd.DataFrame(points, list(numbers))


def orbited(starts, ages_gyr):
    """In the Milky Way of Bovy (2015), which is not the model that starkin takes its actions from."""
    (x, y, z), (u, v, w) = starts[:, :3].T / SUN_KPC, starts[:, 3:].T / CIRCULAR_KM_S
    radius = np.hypot(x, y)
    orbits = Orbit(
        np.column_stack([radius, (x * u + y * v) / radius, (x * v - y * u) / radius, z, w, np.arctan2(y, x)])
    )
    ends = []
    for orbit, age in zip(orbits, ages_gyr / time_in_Gyr(CIRCULAR_KM_S, SUN_KPC)):
        orbit.integrate(np.linspace(0, age, STEPS), MWPotential2014, method="dop853_c")
        ends.append([orbit.x(age), orbit.y(age), orbit.z(age), orbit.vx(age), orbit.vy(age), orbit.vz(age)])
    return np.array(ends) * np.repeat([SUN_KPC, CIRCULAR_KM_S], 3)


def with_orbits(stars, cluster_orbits, rng):
    """`stars` have fe_h, mg_h and `cluster`, which is empty in the field. A cluster of unknown orbit is left out."""
    stars = stars[(stars["cluster"] == "") | stars["cluster"].isin(cluster_orbits.index)].reset_index(drop=True)
    is_field = (stars["cluster"] == "").to_numpy()
    density, azimuths = field_model()
    starts = cluster_orbits.loc[stars["cluster"][~is_field]].to_numpy()
    now = np.empty((len(stars), 6))
    now[~is_field] = orbited(rng.normal(starts, SCATTER), rng.uniform(*AGES_GYR, len(starts)))
    now[is_field] = np.insert(density.sample_given(chemistry_of(stars[is_field]), rng), 1, 0, axis=1)
    now = turned_to(now, rng.choice(azimuths, len(stars)))

    seen = seen_from_sun(now[:, :3], now[:, 3:])
    stars = stars.assign(ra=seen["ra"], dec=seen["dec"])
    for name, error in ERRORS.items():
        stars[name] = rng.normal(seen[name], error)
        stars[f"{name}_error"] = error
    return stars
