"""Moving groups and tails."""

import numpy as np
import pandas as pd
import pytest
from astropy.table import Table
from scipy.linalg import expm_frechet

import starkin
from starkin.astrometry.space import likelihood
from starkin.astrometry.space import parameters as p
from starkin.astrometry.space.field import fit_velocity_field
from starkin.astrometry.space.parameters import BASIS
from starkin.astrometry.space.phases import Phases
from starkin.astrometry.tails.debris import GENERATIONS, debris_covariances
from starkin.core import sphere
from starkin.kernels import orbits, space_group
from starkin.kernels.matrix_exponential import exponential
from starkin.mocks.galaxy import observe, seen_from_sun
from starkin.mocks.sky import as_table

RIDGES = np.array([[-10, -20, -7], [-37, -18, -4], [8, 3, -7], [-30, -48, -8]])  # the bulk, Hyades, Sirius, Hercules
GROUP = np.array([-10.0, -16, -9])
CLUSTER = np.array([[-45.0, 10, -20], [-42, -19, -1]])


def seen(positions, velocities, rng):
    """A third of the stars have no radial velocity, and a sixth have a binary's."""
    stars = seen_from_sun(positions / 1000 + sphere.SUN, velocities + sphere.SUN_VELOCITY)
    stars["mag"] = rng.uniform(6, 11, len(stars))
    stars = observe(stars, rng)
    stars["radial_velocity"] += (rng.random(len(stars)) < 1 / 6) * rng.normal(0, 15, len(stars))
    stars["radial_velocity"][rng.random(len(stars)) < 1 / 3] = np.nan
    return stars


def field_stars(count, rng):
    positions = rng.normal(0, 1, (count, 3))
    positions *= 130 * rng.random((count, 1)) ** (1 / 3) / np.linalg.norm(positions, axis=1, keepdims=True)
    ridge = rng.choice(4, count, p=[0.7, 0.12, 0.12, 0.06])
    spreads = np.where(ridge[:, None] == 0, [33, 20, 15], [8, 4, 7])
    return seen(positions, RIDGES[ridge] + spreads * rng.normal(0, 1, (count, 3)), rng)


def neighbourhood_of(seed):
    """Ridges, an expanding group around the Sun, and a cluster with the stars that it lost, followed one by one."""
    rng = np.random.default_rng(seed)
    places = rng.normal([8, 0, -5], [28, 14, 9], (70, 3))
    group = seen(places, GROUP + 0.04 * places + rng.normal(0, 0.6, places.shape), rng)
    cluster = seen(*(rng.normal(CLUSTER[:, None], [[[2.5]], [[0.3]]], (2, 150, 3))), rng)

    now = np.r_[CLUSTER[0] / 1000 + sphere.SUN, CLUSTER[1] + sphere.SUN_VELOCITY]
    steps = rng.uniform(0.1, 1.5, 120)
    then = orbits.integrate(np.tile(now, (len(steps), 1)), -steps, 100)[:, -1]
    lost = orbits.integrate(then + rng.normal(0, np.repeat([0.007, 0.5], 3), then.shape), steps, 100)[:, -1]
    lost = lost[np.linalg.norm(lost[:, :3] - sphere.SUN, axis=1) < 0.13]
    tails = seen(1000 * (lost[:, :3] - sphere.SUN), lost[:, 3:] - sphere.SUN_VELOCITY, rng)
    parts = [field_stars(14_000, rng), group, cluster, tails]
    return as_table(np.concatenate(parts), np.repeat([-1, 0, 1, 2], list(map(len, parts))))


@pytest.fixture(scope="module")
def neighbourhood():
    return neighbourhood_of(1)


@pytest.fixture(scope="module")
def families(neighbourhood):
    return starkin.search(neighbourhood)


@pytest.mark.parametrize("seed", range(3))
def test_the_exponential_of_a_matrix_and_its_slopes(seed):
    theta = np.random.default_rng(seed).normal(0, 2, 6)
    slopes = [expm_frechet(np.tensordot(theta, 2 * BASIS, 1), 2 * one) for one in BASIS]
    expected = np.array([slopes[0][0], *(slope for _, slope in slopes)])
    np.testing.assert_allclose(exponential(theta, 2 * BASIS), expected, atol=1e-8 * np.abs(expected).max())


@pytest.mark.parametrize("seed", [2, 5])
def test_rich_tails_are_no_moving_group(seed):
    objects = starkin.search(neighbourhood_of(seed), physics=False, workers=1).objects
    assert sorted(objects["nature"]) == ["moving group", "unclear"]


def test_a_group_around_the_sun_is_found_and_the_ridges_are_not(families):
    assert len(families.objects) == 2
    (row,) = families.objects[families.objects["nature"] == "moving group"]
    position = np.array([row[f"{axis}_pc"] for axis in "xyz"])
    assert [row[f"{axis}_km_s"] for axis in "uvw"] == pytest.approx(GROUP + 0.04 * position, abs=0.4)
    assert position == pytest.approx([8, 0, -5], abs=10) and row["dispersion_km_s"] == pytest.approx(0.6, abs=0.2)
    members = families.members[
        (families.members["object_id"] == row["object_id"]) & (families.members["probability"] > 0.5)
    ]
    assert (members["true_group"] == 0).sum() > 58 and (members["true_group"] == 0).mean() > 0.85
    own = members[members["true_group"] == 0]
    assert np.isnan(own["radial_velocity"]).sum() > 12 and own["velocity_outlier"].sum() >= 2


def test_tails_are_the_comoving_rows_of_their_cluster(families, neighbourhood):
    (cluster,) = families.objects["object_id"][families.objects["nature"] != "moving group"]
    members, tails = (table[table["object_id"] == cluster] for table in (families.members, families.comoving))
    listed = (members["true_group"] == 2).sum() + (tails["true_group"] == 2).sum()
    assert listed > 0.85 * (neighbourhood["true_group"] == 2).sum()
    assert families.tails["n_stars"].sum() == (tails["tail_probability"] > 0).sum() > 25
    assert families.tails["expected_interlopers"].sum() == pytest.approx((tails["true_group"] < 0).sum(), abs=5)
    sure = tails[tails["probability"] > 0.8]
    assert np.nanmedian(np.abs(sure["radial_velocity"] - sure["predicted_radial_velocity"])) < 1.2
    rows = np.r_[families.members["row"], families.comoving["row"]]
    assert np.bincount(rows, np.r_[families.members["probability"], families.comoving["probability"]]).max() <= 1
    assert {"Galactic X (pc)", "Galactic Y (pc)"} <= {axis.get_xlabel() for axis in families.plot(int(cluster)).axes}


def test_a_cluster_without_tails_is_given_none(neighbourhood):
    cone = neighbourhood[(neighbourhood["true_group"] % 2 == 1) & (np.abs(neighbourhood["dec"] - 15) < 45)]
    found = starkin.search(cone[np.abs(cone["ra"] - 65) < 50].filled(np.nan))
    assert len(found.objects) == 1 and not len(found.tails)


def random_group(rng):
    theta = rng.normal(0, 0.3, p.COUNT) * np.minimum(p.WIDTHS, 1) * 2
    theta[p.EXTENT.start] += np.log(40)
    theta[p.VELOCITY] += RIDGES[0]
    theta[p.DISPERSION.start] += np.log(8)
    return theta, rng.normal(0, 20, 3)


@pytest.mark.parametrize("seed", range(3))
def test_the_kernels_give_the_plain_likelihood_and_its_slopes(seed):
    rng = np.random.default_rng(seed)
    stars = Phases.of(field_stars(300, rng))
    theta, origin = random_group(rng)

    def plain(theta):
        group = p.group_of(theta, origin)[0]
        return np.log(likelihood.share(group, stars.positions) * likelihood.velocity_density(group, stars))

    group, chain = p.group_of(theta, origin)
    shares, by_place = space_group.profile(stars.positions, group)
    densities, by_velocity = space_group.motion(stars.positions, stars.rows, group)
    assert np.log(shares * densities) == pytest.approx(plain(theta), abs=1e-6)
    assert space_group.densities(stars.positions, stars.rows, group) == pytest.approx(densities)
    differences = [(plain(theta + step) - plain(theta - step)) / 2e-6 for step in 1e-6 * np.eye(p.COUNT)]
    assert np.hstack([by_place, by_velocity]) @ chain == pytest.approx(np.transpose(differences), rel=1e-3, abs=1e-3)

    chi2, speeds2 = space_group.mismatches(stars.columns, group)
    offsets = stars.velocities - np.matvec(stars.axes, likelihood.mean_velocities(group, stars.positions))
    assert space_group.shares(chi2, group.peak) == pytest.approx(shares, rel=1e-3)
    assert speeds2 == pytest.approx((offsets[:, :2] ** 2).sum(axis=1), rel=1e-3, abs=0.05)
    sample, counts = space_group.sample_by_profile(chi2, 100)
    assert counts @ shares[sample] == pytest.approx(shares.sum(), rel=0.05)


def test_the_field_integrates_a_missing_radial_velocity_out():
    stars = Phases.of(field_stars(3000, np.random.default_rng(0)))
    field = fit_velocity_field(stars, np.ones(len(stars)))
    radial = np.linspace(-300, 300, 1201)
    for star in np.flatnonzero(~stars.has_radial_velocity)[:5]:
        velocities = stars.space_velocities[star] + radial[:, None] * stars.axes[star, 2]
        summed = np.trapezoid(field.density_at(stars.positions[[star] * len(radial)], velocities), radial)
        assert field.density(stars)[star] == pytest.approx(summed, rel=1e-3)


def test_orbits_keep_their_energy_in_the_published_potential():
    def energy(points):
        radius = np.linalg.norm(points[..., :3], axis=-1)
        mass, length, height = orbits.DISC
        potential = -mass / np.hypot(
            np.hypot(points[..., 0], points[..., 1]), length + np.hypot(points[..., 2], height)
        )
        potential -= sum(mass / (radius + size) for mass, size in orbits.SPHERES)
        potential -= orbits.HALO[0] * np.log1p(radius / orbits.HALO[1]) / radius
        return orbits.GRAVITY * potential + (points[..., 3:] ** 2).sum(axis=-1) / 2

    starts = np.array([[-8.122, 0, 0, 0, 231.5, 0], [-9, 2, 5, 60, 120, -150]])
    points = orbits.integrate(starts, np.array([0.5, -0.5]), 1000)
    assert energy(points) / energy(starts)[:, None] == pytest.approx(1, abs=1e-3)
    assert np.linalg.norm(points[0, :, :3], axis=1) == pytest.approx(8.122, rel=0.01)


def test_old_debris_lies_along_the_orbit():
    oldest = np.argmax([generation.earliest_myr for generation in GENERATIONS])
    variances, axes = np.linalg.eigh(debris_covariances(np.zeros(3), -np.array([12.9, 14, 7.78]))[oldest, :3, :3])
    assert abs(axes[1, -1]) > 0.99 and variances[-1] > 50 * variances[-2]


def test_the_real_neighbourhood(data):
    sky = data / "gaia/sky"
    found = starkin.search(sky / "nearby.parquet")
    members, comoving = (
        Table(table["object_id", "source_id", "probability"]).to_pandas() for table in (found.members, found.comoving)
    )
    objects = members[members["probability"] >= 0.5].groupby("object_id")["source_id"].agg(set)
    truth = pd.read_csv(sky / "nearby_associations.csv").groupby("cluster")["source_id"].agg(set)
    for name in "BPMG", "THA", "TAU":
        assert max(2 * len(own & truth[name]) / (len(own) + len(truth[name])) for own in objects) > 0.5

    hyades = objects.map(lambda own: len(own & truth["HYA"])).idxmax()
    listed = pd.concat([members, comoving]).query(f"object_id == {hyades}")["source_id"]
    published = pd.read_csv(sky / "nearby_hyades.csv")
    assert published["source_id"][published["part"] != "cluster"].isin(listed).mean() > 0.7 and len(listed) < 300


def test_a_cut_at_the_bright_end_does_not_make_a_moving_group_old(data):
    """Tucana-Horologium is 45 million years old (Bell et al. 2015). The cut takes its stars above a solar mass."""
    sky = data / "gaia/sky"
    stars = pd.read_parquet(sky / "nearby.parquet").query("parallax > 12 and phot_g_mean_mag > 7.5")
    found = starkin.search(stars, streams=False)
    own = pd.read_csv(sky / "nearby_associations.csv").query("cluster == 'THA'")["source_id"]
    row = found.objects[np.bincount(found.members["object_id"][np.isin(found.members["source_id"], own)]).argmax()]
    assert row["nature"] == "moving group" and row["log_age"] == pytest.approx(7.65, abs=0.2)
