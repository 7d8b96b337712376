"""Ages, masses, shapes and velocities."""

import numpy as np
import pytest
from astropy.table import Table, vstack
from helpers import assert_same, field
from scipy.special import logsumexp

import starkin
from starkin.astrometry.candidate import Body
from starkin.astrometry.physics import population
from starkin.astrometry.physics.ages import IsochroneFit
from starkin.astrometry.physics.masses import COMPANIONS, Weight, _isochrone_error, jacobi_mass
from starkin.astrometry.physics.measured import Measured
from starkin.astrometry.physics.nature import nature_of
from starkin.astrometry.physics.population import Population
from starkin.astrometry.physics.sampling import draw_posterior
from starkin.astrometry.physics.velocities import in_space
from starkin.core import sphere
from starkin.io.glossary import GLOSSARY, companion
from starkin.io.isochrones import BUILT_IN, STAGE_POINTS, built_in, read_isochrones
from starkin.kernels import isochrone_likelihood
from starkin.mocks import galaxy, planted
from starkin.mocks.sky import as_table

GRID = built_in()
RA, DEC = 110.0, -20.0


def cluster(log_age=8.6, extinction=0.8, kpc=1.5, msun=1500, seed=0, **shape):
    """Stars from Kroupa's function on a built-in isochrone, above G = 19; and the true masses of those."""
    rng, centre = np.random.default_rng(seed), sphere.direction(RA, DEC)
    mass, mag, color = population.curve(GRID, Population(log_age, 0, extinction, 10 + 5 * np.log10(kpc), 0, 0))
    below = population.mass_function_below(mass)
    count = int(msun / population.mass_function_below(mass[-1], 1) * below[-1])
    at = np.interp(rng.uniform(0, below[-1], count), below, np.arange(len(mass)))
    mass, mag, color = (np.interp(at, np.arange(len(values)), values) for values in (mass, mag, color))
    seen = mag < 19
    stars = planted.cluster(centre, kpc, galaxy.velocity_for(centre, kpc, -6, 7, 30), seen.sum(), rng, **shape)
    stars["mag"] = mag[seen] + 5 * np.log10(1 / stars["parallax"] / kpc)
    stars["color"] = rng.normal(color[seen], 0.02)
    table = as_table(galaxy.observe(stars, rng), np.zeros(len(stars), int), 10**7)
    table["true_mass"] = mass[seen]
    return table


def in_field(table, radius=1.0):
    stars = vstack([field(8000, (RA, DEC), radius=radius), table])
    apart = sphere.separation(sphere.direction(stars["ra"].value, stars["dec"].value), sphere.direction(RA, DEC))
    return stars[(apart < radius) & (stars["phot_g_mean_mag"] < 19)]


def search(table, **options):
    return starkin.search(table, release="corrected", streams=False, **options)


@pytest.fixture(scope="module")
def stars():
    return in_field(cluster(shape="king"))


@pytest.fixture(scope="module")
def run(stars):
    return search(stars)


@pytest.mark.parametrize("seed", range(8))
def test_the_kernel_is_the_plain_density(seed):
    rng = np.random.default_rng(seed)
    own = Population(*rng.uniform([6, -2.1, 0, 7, 0, -0.3], [10.2, 0.3, 6, 14, 0.5, 0.3]))
    _, mag, color = population.curve(GRID, own)
    at = rng.integers(len(mag), size=48)
    stars = np.array([mag[at] + rng.normal(0, 0.2, 48), color[at] + rng.normal(0, 0.05, 48)], np.float32)
    stars = np.ascontiguousarray(stars[:, stars[0].argsort()])
    first = 6 * (seed % 2)
    limits = float(stars[0, first]) - 10 * (not first), float(stars[0, 40])
    pieces, trials = population.pieces_of(GRID), np.array([own])
    (fast,) = isochrone_likelihood.densities(pieces, population.places_in(GRID, trials), trials, stars, limits, 0.05)
    plain = population.densities(population.interpolated(GRID, pieces, own), own, stars.T, limits, 0.05)
    np.testing.assert_allclose(fast[first:41], plain[first:41], rtol=3e-3, atol=1e-3)


@pytest.mark.parametrize("limits", [(5, 11.0), (5, 13.0), (5, 18.0), (15, 18.0)])
def test_the_density_adds_up_to_one_between_the_limits(limits):
    own = Population(9.3, 0, 1.0, 11.5, 0.1, 0.1)
    mag, color = np.meshgrid(np.arange(limits[1] - 0.025, limits[0], -0.05), np.arange(-0.5, 4, 0.03))
    pieces = population.interpolated(GRID, population.pieces_of(GRID), own)
    density = population.densities(pieces, own, np.column_stack([mag.ravel(), color.ravel()]), limits, 0)
    assert density.sum() * 0.05 * 0.03 == pytest.approx(1, abs=0.02)


def test_the_sampler_finds_both_peaks_and_the_evidence():
    peaks, width = np.array([[0.2, 0.3, 0.5], [0.8, 0.7, 0.5]]), 0.03

    def log_likelihood(points):
        return logsumexp(-(((points[:, None] - peaks) / width) ** 2).sum(axis=2) / 2, axis=1)

    posterior = draw_posterior(log_likelihood, 3)
    assert (posterior.points[:, 0] < 0.5).mean() == pytest.approx(0.5, abs=0.2)
    assert posterior.points[:, 2].std() == pytest.approx(width, rel=0.25)
    assert posterior.log_evidence == pytest.approx(np.log(2 * (2 * np.pi * width**2) ** 1.5), abs=0.5)


def test_a_cluster_gets_its_whole_row(run):
    (row,) = run.objects
    assert row["nature"] == "open cluster" and row["bound_probability"] > 0.99
    assert row["log_age"] == pytest.approx(8.6, abs=0.1) and row["extinction_v"] == pytest.approx(0.8, abs=0.12)
    assert row["distance_pc"] == pytest.approx(1500, abs=2 * row["distance_error_pc"])
    assert row["mass_msun"] == pytest.approx(1500, rel=0.3)
    held = jacobi_mass(row["jacobi_radius_pc"], sphere.direction(RA, DEC), row["distance_pc"])
    assert held == pytest.approx(row["mass_msun"], rel=1e-3)
    # A King profile whose tidal radius is ten core radii holds half of its stars within 1.8 of them.
    assert row["core_radius_pc"] == pytest.approx(3 / 1.8, rel=0.3) and np.isnan(row["ellipticity"])
    assert row["dispersion_km_s"] == pytest.approx(0.5, abs=2 * row["dispersion_error_km_s"])
    assert row["radial_velocity"] == pytest.approx(30, abs=3 * row["radial_velocity_error"])
    members = run.members[run.members["probability"] >= 0.5]
    assert (members["true_group"] < 0).sum() == pytest.approx(row["expected_interlopers"], abs=6)
    assert np.ma.median(np.abs(members["mass_msun"] / members["true_mass"] - 1)) < 0.04


def test_a_cut_through_the_main_sequence_is_not_taken_for_a_turn_off(stars):
    (row,) = search(stars[stars["phot_g_mean_mag"] > 15]).objects
    assert row["log_age"] == pytest.approx(8.6, abs=2 * row["log_age_error"]) and row["log_age_error"] > 0.25
    assert row["mass_msun"] == pytest.approx(1500, rel=0.3)


def test_a_cut_through_a_member_list_is_not_taken_for_a_turn_off():
    members = cluster(msun=500)
    (row,) = search(members[members["phot_g_mean_mag"] > 15]).objects
    assert np.isnan(row["significance"]) and row["log_age"] == pytest.approx(8.6, abs=2 * row["log_age_error"])


def test_every_value_has_an_error_and_a_description(run):
    assert set(run.objects.colnames) <= set(GLOSSARY)
    measured = [name for name in run.objects.colnames if companion(name, "error") in run.objects.colnames]
    assert {"log_age", "mass_msun", "u_km_s", "dispersion_km_s", "position_angle_deg"} < set(measured)
    for name in measured:
        assert np.isnan(run.objects[name][0]) == (not run.objects[companion(name, "error")][0] > 0), name


def test_colours_raise_members_and_lower_interlopers():
    sky, own = field(12_000, centre=(RA, DEC), radius=0.5), cluster()
    for name in "pmra", "pmdec":  # into the thick of the field, where many stars are in doubt
        own[name] += np.nanmedian(sky[name]) - np.median(own[name])
    run = starkin.search(vstack([sky, own]), streams=False)
    stars = vstack([run.members, run.comoving])
    true = stars["true_group"] == 0
    assert np.mean((stars["photometric_probability"] - true) ** 2) < 0.9 * np.mean((stars["probability"] - true) ** 2)


def test_membership_is_free_of_the_physics(stars, run):
    bare = search(stars, physics=False)
    assert_same(bare.members, run.members, ["row", "probability"])
    assert bare.objects.colnames == run.objects.colnames and np.isnan(bare.objects["log_age"]).all()
    assert bare.objects["distance_pc"][0] == pytest.approx(1000 / bare.objects["parallax"][0])


def test_a_loose_group_is_unbound_and_a_long_one_has_its_angle():
    loose = search(in_field(cluster(7.6, 0.1, 0.4, msun=120, radius_pc=12), radius=7)).objects[0]
    assert loose["nature"] == "moving group" and np.isnan(loose["jacobi_radius_pc"])
    assert loose["mass_msun"] == pytest.approx(120 * (1 + COMPANIONS), abs=loose["mass_error_msun"])
    table = cluster()
    table["ra"] = RA + (table["ra"] - RA) * 2
    long = search(in_field(table, radius=1.5)).objects[0]
    assert long["ellipticity"] == pytest.approx(0.5, abs=0.1) and long["position_angle_deg"] == pytest.approx(
        90, abs=12
    )


def test_a_bound_knot_does_not_make_its_association_a_cluster():
    knot = Weight(Measured(110, 40), jacobi_pc=Measured(6.6, 1), bound_probability=0.9)
    parallax, distance = Measured(7.8, 0.02), Measured(128, 1)
    for radius_pc, nature in (4, "open cluster"), (17, "unclear"):
        body = Body(
            np.array([1.0, 0, 0]), np.zeros(3), 7.8, np.degrees(radius_pc / 128), 1, 0.1, np.ones(6), 100, 0.1, 0.1
        )
        assert nature_of(body, parallax, distance, None, knot) == nature


def test_a_few_bright_stars_give_only_a_limit_to_the_mass():
    table = vstack([field(3000, (RA, DEC), radius=1.0), cluster(8.0, 0.3, msun=12_000)])
    is_member = table["true_group"] == 0
    faintest = np.sort(table["phot_g_mean_mag"][is_member])[20]
    row = search(table[~is_member | (table["phot_g_mean_mag"] < faintest)]).objects[0]
    assert np.isnan(row["mass_msun"]) and 500 < row["mass_limit_msun"] < 12_000 * (1 + COMPANIONS)


def test_a_doubtful_distance_adds_to_the_error_of_a_mass():
    def fit_within(modulus_error):
        moduli = 11 + modulus_error * np.array([-1, -1, 1, 1])
        curves = np.array([population.curve(GRID, Population(9, 0, 0.5, modulus, 0, 0)) for modulus in moduli])
        return IsochroneFit(curves[0], False, (0, 17.0), *[Measured()] * 4, curves)

    # A limit that is 0.5 mag fainter reaches stars of a tenth less mass, which are commoner as m ** -1.3.
    assert _isochrone_error(fit_within(0)) == 0 and _isochrone_error(fit_within(0.5)) == pytest.approx(0.13, rel=0.3)


def test_errors_that_are_too_small_make_no_dispersion():
    table = cluster(9.3, kpc=9, msun=8000)
    for name in "pmra_error", "pmdec_error":
        table[name] /= 1.3
    row = search(in_field(table, radius=0.3)).objects[0]
    assert np.isnan(row["dispersion_km_s"]) and row["dispersion_limit_km_s"] > 0.5


def test_one_radial_velocity_is_no_mean(stars):
    few = stars.copy()
    few["radial_velocity"][np.flatnonzero((few["true_group"] == 0) & np.isfinite(few["radial_velocity"]))[1:]] = np.nan
    few["radial_velocity"][few["true_group"] < 0] = np.nan
    row = search(few).objects[0]
    assert row["n_radial_velocities"] == 1 and np.isnan(row["radial_velocity"]) and np.isnan(row["u_km_s"])


def test_space_velocities_agree_with_astropy():
    from astropy import units as u
    from astropy.coordinates import SkyCoord

    star = SkyCoord(
        RA * u.deg, DEC * u.deg, 800 * u.pc, pm_ra_cosdec=3 * u.mas / u.yr, pm_dec=-5 * u.mas / u.yr,
        radial_velocity=12 * u.km / u.s,
    ).galactic  # fmt: skip
    ours = in_space(sphere.direction(RA, DEC), Measured(800, 8), [Measured(3, 0.1), Measured(-5, 0.1)], Measured(12, 1))
    np.testing.assert_allclose(
        [one.value for one in ours], [*star.cartesian.xyz.value, *star.velocity.d_xyz.value], atol=1e-3
    )


def test_unknown_bands_give_no_age_and_say_so(stars, run):
    renamed = stars.copy()
    renamed.rename_columns(["phot_g_mean_mag", "bp_rp"], ["V", "B-V"])
    found = search(renamed, column={"mag": "V", "color": "B-V"})
    assert np.isnan(found.objects["log_age"][0]) and np.isnan(found.members["mass_msun"]).all()
    assert any("V and B-V are not known" in note for note in found.record.ledger.notes)
    assert_same(search(renamed, column={"phot_g_mean_mag": "V", "bp_rp": "B-V"}).objects, run.objects)


def isochrone_rows(ages, shift=0.0):
    """The built-in isochrones at [M/H] = 0.05, as (log age, mass, stage, G, BP, RP)."""
    stages = np.repeat(range(3), STAGE_POINTS)
    return [
        [
            (age + shift, mass, stage, mag, mag + color / 2, mag - color / 2)
            for stage, (mass, mag, color) in zip(stages, curve.T)
        ]
        for age, curve in zip(GRID.log_ages[ages], GRID.points[-2, ages].astype(float))
    ]


def test_the_users_own_isochrones(stars, run, tmp_path):
    blocks = isochrone_rows(slice(12, 30), shift=0.3)
    parsec = ["# File generated by CMD 3.7", "# Photometric system: Gaia EDR3"]
    mist = [
        "# MIST version number  = 1.2",
        "#  Yinit  Zinit  [Fe/H] [a/Fe]  v/vcrit",
        "#  0.2703 1.42E-02 0.05 0.00 0.40",
    ]
    for block in blocks:
        parsec += ["# Zini     MH   logAge Mini  label  Gmag    G_BPmag  G_RPmag"]
        parsec += [
            f"0.017  0.05 {age:.5f} {m:.9f} {(1, 3, 4)[s]}  {g:.3f} {b:.3f} {r:.3f}" for age, m, s, g, b, r in block
        ]
        mist += ["", "# number of EEPs, cols =  129    8", "#   1   2   3   4   5   6   7   8"]
        mist += [
            "# EEP  log10_isochrone_age_yr  initial_mass  [Fe/H]_init  Gaia_G_EDR3  Gaia_BP_EDR3  Gaia_RP_EDR3  phase"
        ]
        mist += [
            f"  7  {age:.5f} {m:.9f} 0.05 {g:.3f} {b:.3f} {r:.3f} {(0.0, 2.0, 3.0)[s]}" for age, m, s, g, b, r in block
        ]
    (tmp_path / "parsec.dat").write_text("\n".join([*parsec, "#isochrone terminated"]))
    (tmp_path / "mist.iso.cmd").write_text("\n".join(mist))
    np.testing.assert_array_equal(*(read_isochrones([path]).points for path in tmp_path.glob("*.*")))
    row = search(stars, isochrones=tmp_path / "mist.iso.cmd").objects[0]
    assert row["log_age"] == pytest.approx(run.objects["log_age"][0] + 0.3, abs=0.07) and np.isnan(row["metallicity"])
    assert BUILT_IN.stat().st_size < 1e6


def test_unusable_isochrones_are_refused(stars):
    names = ["logAge", "Mini", "label", "Gmag", "G_BPmag", "G_RPmag"]
    table = Table(rows=isochrone_rows(slice(20, 21))[0], names=names)
    table["MH"] = 0.0
    with pytest.raises(starkin.InputError, match="at least 3 ages"):
        search(stars, isochrones=table)
    with pytest.raises(starkin.InputError, match="no column for the BP"):
        search(stars, isochrones=table[[name for name in table.colnames if name != "G_BPmag"]])
    with pytest.raises(starkin.InputError, match="--isochrones goes with"):
        search(stars, isochrones=table, physics=False)


@pytest.mark.parametrize(
    ("name", "kpc", "nature"),
    [
        ("berkeley_29.dat", 14, "open cluster"),
        ("tombaugh_2.dat", 9, "open cluster"),
        ("terzan_8.txt", 27.5, "globular"),
    ],
)
def test_real_distances_beyond_the_parallax(data, name, kpc, nature):
    row = starkin.search(data / "gaia/fields" / name, streams=False).objects[0]
    assert row["distance_pc"] == pytest.approx(1000 * kpc, rel=0.15) and row["nature"] == nature
    assert not row["dispersion_km_s"] > 2


def test_a_galaxy_that_fills_the_data_is_no_globular_and_has_no_shape(data):
    sagittarius, m54 = starkin.search(data / "gaia/fields/m54.txt", streams=False).objects
    assert (sagittarius["nature"], m54["nature"]) == ("unclear", "globular")
    assert np.isnan(sagittarius["core_radius_pc"]) and np.isnan(sagittarius["ellipticity_limit"])


def test_a_real_dwarf_galaxy(data):
    row = starkin.search(data / "gaia/fields/draco.vot.gz", streams=False).objects[0]
    assert row["nature"] == "galaxy" and np.isnan(row["mass_msun"])
    assert row["ellipticity"] == pytest.approx(0.29, abs=0.06)  # Muñoz et al. 2018
    assert row["position_angle_deg"] == pytest.approx(87, abs=10)
