"""True errors, orbits and populations in tagging."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from astropy.table import Table
from scipy.stats import multivariate_normal, t

import starkin
from starkin.chemistry import chance
from starkin.chemistry.actions import actions_of, as_actions, as_speeds
from starkin.chemistry.calibrate import calibrate
from starkin.chemistry.calibration import fit_calibration
from starkin.chemistry.families import FamilyScene
from starkin.chemistry.family_model import log_rates
from starkin.chemistry.groups import Groups
from starkin.chemistry.limits import Exclusion, doppelganger_rate
from starkin.chemistry.orbits import SPREADS_KM_S, Orbits, log_ratios_by_spread
from starkin.chemistry.space import Field, Scatter, make_space
from starkin.chemistry.tagging import chance_scores
from starkin.core import sphere
from starkin.io.abundances import Abundances
from starkin.io.read import read_table
from starkin.kernels import orbits
from starkin.kernels.cluster_marginal import lone_densities, uneven_gains
from starkin.kernels.gaussians import Gaussians
from starkin.kernels.soft_members import are_within_reach
from starkin.mocks.galaxy import seen_from_sun

ELEMENTS = ["fe", "mg", "si", "al", "o"]
SIBLINGS = 30


def chemistry(count, rng):
    iron = rng.normal(-0.1, 0.22, (count, 1))
    return iron + np.c_[np.zeros(count), rng.normal(0, 0.05, (count, 4)) - 0.2 * iron]


@pytest.fixture(scope="module")
def dispersed():
    """One cluster's stars, each followed along its own orbit for up to 1 Gyr, among 2,500 others."""
    rng = np.random.default_rng(2)
    centres = np.r_[np.tile([-0.1, -0.05, -0.08, -0.1, -0.06], (SIBLINGS, 1)), chemistry(2500, rng)]
    starts = np.r_[sphere.SUN, 0, 231, 0] + rng.normal(0, [1, 0.1, 0.2, 30, 20, 16], (len(centres), 6))
    starts[:, 0] += 3 * centres[:, 0]  # the inner disc is the richer
    starts[:SIBLINGS] = rng.normal([-8.6, 0, 0.1, 25, 240, 22], [0.02] * 3 + [2] * 3, (SIBLINGS, 6))
    now = orbits.integrate(starts, rng.uniform(0.2, 1, len(starts)), 1000)[:, -1]
    turns = np.exp(1j * (np.pi + rng.normal(0, 0.15, len(now)) - np.arctan2(now[:, 1], now[:, 0])))
    for first in 0, 3:
        turned = (now[:, first] + 1j * now[:, first + 1]) * turns
        now[:, first], now[:, first + 1] = turned.real, turned.imag
    stars = seen_from_sun(now[:, :3], now[:, 3:])
    table = Table(stars[["ra", "dec", "parallax", "pmra", "pmdec", "radial_velocity"]])
    table["parallax_error"] = table["pmra_error"] = table["pmdec_error"] = 0.01
    table["star_id"], table["true_group"] = np.arange(len(table)), np.where(np.arange(len(table)) < SIBLINGS, 0, -1)
    values = centres + rng.normal(0, 0.02, (len(centres), 1)) + rng.normal(0, 0.015, centres.shape)
    table.update({f"{name}_h": column for name, column in zip(ELEMENTS, values.T)})
    table["radial_velocity"][-100:] = np.nan
    return table


def test_stars_that_lack_the_same_elements_are_not_one_family(dispersed, monkeypatch):
    """Their gaps are filled alike. If a family could take that for agreement, such families would hide the real one."""
    monkeypatch.setattr("starkin.api.tag_mixture.tag_without_some", lambda *_: None)
    table = dispersed.copy()
    table["al_h"][::2] = table["o_h"][::2] = np.nan
    (find,) = starkin.score(starkin.tag(table, kinematics=True), truth=table).finds
    assert find["recovered"]


def test_orbits_find_what_chemistry_alone_cannot(dispersed):
    alone = starkin.tag(dispersed)
    assert not len(alone.groups) and "birth cluster" in alone.summary()
    tagged = starkin.tag(dispersed, kinematics=True)
    (find,) = starkin.score(tagged, truth=dispersed).finds
    (group,) = tagged.groups
    assert find["recovered"] and group["kind"] == "cluster" and 1.2 < group["orbit_spread_km_s"] < 4
    assert group["l_z"] == pytest.approx(8.6 * 240, rel=0.01) and np.nanmedian(tagged.members["l_z_error"]) < 20
    assert "100 stars have no orbit" in str(tagged.record.ledger.notes)

    # Another seed gives the same stars.
    again = starkin.tag(dispersed, kinematics=True, seed=7)
    assert set(again.members["row"][again.members["probability"] > 0.6]) <= set(tagged.members["row"])


def test_a_tables_own_actions_and_the_mocks_orbits():
    mock = starkin.simulate("survey", stars=2500, volume=15, seed=3)
    spreads = (
        mock["l_z", "age_gyr", "true_group"]
        .to_pandas()
        .query("true_group >= 0")
        .groupby("true_group")
        .agg(["std", "mean"])
    )
    young, old = (
        spreads["l_z", "std"][spreads["age_gyr", "mean"].between(*ages)].median() for ages in ((0, 1), (5, 10))
    )
    assert old > 2.5 * young
    without, with_orbits = (starkin.tag(mock, elements="fe,mg,si,ni,mn", kinematics=used) for used in (False, True))
    # The young clusters gain by their orbits. The old ones are mixed, and gain nothing.
    assert with_orbits.groups["evidence"][0] > without.groups["evidence"][0] + 15 and len(with_orbits.groups) > 15
    assert (starkin.score(with_orbits, truth=mock).finds["homogeneity"] > 0.5).mean() > 0.8


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda table: table.remove_column("radial_velocity"), "needs radial_velocity; or else j_r"),
        (lambda table: table.add_column(1000 / table["parallax"], name="distance"), "cannot be in kpc"),
        (lambda table: table.replace_column("parallax_error", 1 + 0 * table["parallax"]), "stars with an orbit"),
    ],
)
def test_orbits_that_cannot_be_had_are_refused(dispersed, change, cause):
    table = dispersed[:300].copy()
    change(table)
    with pytest.raises(starkin.InputError, match=cause):
        starkin.tag(table, kinematics=True)


def test_escaped_stars_and_stars_from_elsewhere(dispersed):
    def siblings_among_best(result):
        return (result.siblings[~result.siblings["given"]]["true_group"][: SIBLINGS - 5] == 0).sum()

    by_chemistry = siblings_among_best(starkin.siblings(dispersed, of=dispersed["star_id",][:5]))
    outside = starkin.siblings(dispersed[5:], of=dispersed[:5], kinematics=True)
    assert outside.objects["n_given"][0] == 5 and len(outside.siblings) == len(dispersed) - 5
    assert siblings_among_best(outside) >= 19 > 2 * by_chemistry

    best = starkin.siblings(dispersed, of="sun", kinematics=True).siblings[:10]
    assert np.abs([best[f"{name}_h"] for name in ELEMENTS]).mean() < 0.07 < np.abs(dispersed["fe_h"]).mean() / 2


def test_actions_are_kept_along_an_orbit():
    path = orbits.integrate(np.array([[-8.0, 0, 0.1, 30, 220, 25]]), np.array([0.5]), 2000)[0, ::100]
    speeds = as_speeds(actions_of(path[:, :3], path[:, 3:]))
    assert speeds.std(axis=0).max() < 1 and as_actions(speeds)[0, 1] == pytest.approx(8 * 220)


def test_the_orbits_marginal_is_the_gaussian_integral():
    rng = np.random.default_rng(0)
    roots = rng.normal(0, 1, (4, 3, 3))
    own, log_field = Orbits(rng.normal(0, 3, (4, 3)), roots @ roots.mT), rng.normal(-10, 1, 4)
    wide = 1e3
    joint = np.kron(np.ones((4, 4)), wide**2 * np.eye(3)) + np.kron(np.eye(4), np.diag(SPREADS_KM_S[5] ** 2))
    for at, covariance in enumerate(own.covariances):
        joint[3 * at : 3 * at + 3, 3 * at : 3 * at + 3] += covariance
    flat = multivariate_normal(cov=joint).logpdf(own.speeds.ravel()) + 3 * np.log(np.sqrt(2 * np.pi) * wide)
    assert log_ratios_by_spread(own, log_field)[5] == pytest.approx(flat + log_field.mean() - log_field.sum(), abs=1e-3)


@pytest.mark.parametrize(("axes", "is_mixed"), [(3, False), (1, False), (3, True)])
def test_a_familys_rates_and_slopes_are_those_of_the_plain_model(axes, is_mixed):
    rng = np.random.default_rng(0)
    values, roots, speeds = chemistry(400, rng), rng.normal(0, 1, (400, axes, axes)), rng.normal(0, 9, (400, axes))
    speeds[::7], values[::3, 1] = np.nan, np.nan
    space = make_space(values, rng.uniform(0.05, 0.2, values.shape), np.zeros((400, 2)))
    space = replace(space, orbits=Orbits(speeds, roots @ roots.mT))
    scene = FamilyScene(space, Field.of(space))
    shape = scene.shape_of(np.arange(20), np.ones(20), is_mixed).widened(1.3)
    rates, slopes = scene.rates(shape, np.arange(400))
    assert np.log(rates) == pytest.approx(log_rates(shape, scene.stars, scene.freedom))
    for at, step in enumerate(1e-6 * np.eye(slopes.shape[1])):
        up, down = (log_rates(shape.moved(sign * step), scene.stars, scene.freedom) for sign in (1, -1))
        assert slopes[:, at] == pytest.approx((up - down) / 2e-6, abs=1e-4)
    assert np.isin(np.flatnonzero(rates > 0.01), scene._sieve.passing(shape)).all() and rates.max() > 0.01


def test_chance_reruns_keep_the_tie_between_chemistry_and_orbit():
    rng = np.random.default_rng(0)
    covariance = np.array([[0.05, 0.03, -4], [0.03, 0.03, -2], [-4, -2, 900]])
    joint = Gaussians(np.ones(1), np.zeros((1, 3)), covariance[None])
    values = joint.sample(20_000, rng)
    smooth = chance.smoothed(values, joint, np.eye(2) / 0.01, np.zeros(len(values), bool), rng)
    assert (smooth[:, 2] == values[:, 2]).all() and np.std(smooth[:, 0] - values[:, 0]) > 0.05
    assert np.cov(smooth.T) == pytest.approx(covariance, rel=0.06)


def test_only_the_short_slide_keeps_a_pipelines_ridges():
    rng = np.random.default_rng(0)
    values = np.column_stack([rng.normal(0, 30, 4000), rng.choice([-6, 6], 4000) + rng.normal(0, 1, 4000)])
    smooth = Gaussians(np.ones(1), np.zeros((1, 2)), np.diag([900.0, 37])[None])
    short, full = (
        chance.smoothed(values, smooth, np.eye(2), np.zeros(4000, bool), rng, sideways=sideways)
        for sideways in (False, True)
    )
    assert np.std(short[:, 0] - values[:, 0]) > 6
    assert np.abs(short[:, 1]).std() == pytest.approx(1, rel=0.1) and np.abs(full[:, 1]).std() > 2


def test_mixed_families_are_sought_in_a_rerun_with_the_short_slide(dispersed, monkeypatch):
    slides = []
    smoothed = chance.smoothed

    class Reached(Exception):
        pass

    def noted(*arguments, sideways=True):
        slides.append(sideways)
        return smoothed(*arguments, sideways=sideways)

    def reached(*_):
        raise Reached

    monkeypatch.setattr(chance, "smoothed", noted)
    monkeypatch.setattr("starkin.chemistry.tagging.find_mixed_families", reached)
    with pytest.raises(Reached):
        starkin.tag(dispersed[:300], kinematics=True, workers=1)
    assert slides[-2:] == [True, False]


def test_the_calibration_recovers_what_was_planted():
    rng, labels = np.random.default_rng(0), np.arange(2000) // 20
    teff = rng.uniform(3900, 5200, len(labels))
    errors = rng.standard_t(4, (len(labels), 3)) * [0.02, 0.008, 0.03]
    values = chemistry(100, rng)[labels, :2] + errors[:, :1] + errors[:, 1:]
    values[:, 1] += np.interp(teff, [3800, 4300], [-0.1, 0])
    stars = Abundances(("fe", "mg"), labels, values, np.nan * values, teff, 2.5 + 0 * teff, np.nan * teff)
    fitted = fit_calibration(stars, labels, {"fe": 0.008, "mg": 0.02})
    assert fitted.shared == pytest.approx({"fe": 0.022, "mg": 0.02}, abs=0.004) and fitted.freedom == 4
    assert fitted.own["mg"] == pytest.approx(0.03, rel=0.15) and fitted.trends["mg"][0] == pytest.approx(
        -0.1, abs=0.025
    )


def test_a_typical_star_has_unit_errors_however_correlated_they_are():
    rng = np.random.default_rng(0)
    values = rng.normal(0, 1, (5000, 3))
    scatter = Scatter(0.03**2 + 0.01**2 * np.eye(3), freedom=1000)
    space = replace(make_space(values, 0.01 + 0 * values, np.zeros((5000, 2))), scatter=scatter)
    assert space.whitened_variances() == pytest.approx(1)
    assert np.cov(space.errors(rng).T) == pytest.approx(scatter.covariance, rel=0.08)
    assert doppelganger_rate(space.with_values(space.errors(rng))) == pytest.approx(0.5, abs=0.03)


def test_a_population_is_no_birth_cluster():
    rng = np.random.default_rng(1)
    iron = rng.normal(-0.7, 0.3, (150, 1))
    dwarf = iron + np.c_[np.zeros(150), rng.normal([-0.05, 0, -0.5, 0], 0.06, (150, 4))]
    values = np.r_[dwarf, chemistry(2500, rng)] + rng.normal(0, 0.015, (2650, 5))
    table = Table(values, names=[f"{name}_h" for name in ELEMENTS])
    result = starkin.tag(table)
    members = result.members["row"][result.members["probability"] >= 0.5]
    assert result.groups["kind"].tolist() == ["population"] and (members < 150).sum() > 140 and len(members) < 155
    assert len(result.plot(0).axes) >= 2


def test_stars_whose_pipeline_failed_for_one_element_are_no_population(monkeypatch):
    rng = np.random.default_rng(5)
    values = chemistry(1500, rng) + rng.normal(0, 0.02, (1500, 5))
    values[:60, 3] = rng.normal(-1.9, 0.15, 60)
    table = Table(values, names=[f"{name}_h" for name in ELEMENTS])
    monkeypatch.setattr("starkin.api.tag_mixture.exclusion", lambda *_: Exclusion(np.inf, np.inf, np.inf))
    assert not len(starkin.tag(table).groups)
    monkeypatch.setattr("starkin.chemistry.listing._LONE_ELEMENT", np.inf)
    assert starkin.tag(table).groups["kind"].tolist() == ["population"]


def test_real_open_clusters_are_chemically_one(data):
    giants = pd.read_csv(data / "chemistry/truth/occam_dr17_giants.csv")
    secure = giants[giants["secure"].astype(bool)].groupby("cluster").filter(lambda stars: len(stars) >= 10)
    mixed = secure.assign(cluster=np.random.default_rng(0).permutation(secure["cluster"]))
    for given, least, most in (secure, 15, 18), (mixed, 0, 0):
        objects = starkin.siblings(giants, of=given[["apogee_id", "cluster"]]).objects
        assert least <= (objects["unity_evidence"] > 0).sum() <= most


def test_real_dwarfs_are_put_on_the_giants_scale(data):
    stars = pd.read_csv(data / "chemistry/truth/occam_dr17_matched_stars.csv").drop(columns=["C_O", "sigma_CO"])
    m67 = stars.query("CLUSTER == 'NGC 2682' and RV_PROB > 0.01 and FEH_PROB > 0.01 and PM_PROB > 0.01")
    ranked = starkin.siblings(stars, of=m67.query("LOGG < 3.5")[["APOGEE_ID"]]).siblings.to_pandas()
    dwarfs = ranked[ranked["LOGG"] > 3.6]
    assert dwarfs["log_likelihood_ratio"][dwarfs["APOGEE_ID"].isin(m67["APOGEE_ID"])].median() > 0.5


def test_a_null_result_rules_out_what_a_blind_search_finds(data):
    giants = data / "chemistry/pool/apogee_dr13_giants.csv"
    result = starkin.tag(giants)
    size = result.record.findings["excluded_size"]
    assert "cluster" not in result.groups["kind"] and size["low"] < size["stars"] < size["high"]
    assert f"rule out a birth cluster with {size['stars']} sampled stars" in result.summary()
    trials = starkin.inject(giants, members=[size["stars"] // 3, size["stars"]], trials=20).trials.to_pandas()
    small, excluded = trials.groupby("members")["detected"].mean()
    assert small < 0.6 and excluded >= 0.7


def test_real_groups_do_not_depend_on_the_seed(data):
    results = [starkin.tag(data / "chemistry/truth/occam_dr17_giants.csv", seed=seed) for seed in (0, 3)]
    first, second = (set(one.members["row"][one.members["probability"] >= 0.5]) for one in results)
    assert len(results[0].groups) == len(results[1].groups) > 0 and len(first ^ second) <= 0.05 * len(first)


def test_reruns_stop_once_they_hold_enough_groups_above_the_cut():
    reruns = [np.arange(20.0), np.arange(20.0)]
    assert chance.are_enough(reruns, listed=np.array([50, 5]))
    assert not chance.are_enough(reruns, listed=np.array([50, 6]))
    assert not chance.are_enough(reruns, listed=np.empty(0))


@pytest.mark.parametrize("dimensions", [5, 19])
def test_the_cheap_bound_on_agreement_holds_and_is_close_for_siblings(dimensions):
    rng = np.random.default_rng(0)
    values = rng.normal(0, np.repeat([[0.5], [10]], 100, axis=0), (200, dimensions))
    space = make_space(values, rng.uniform(0.7, 1.5, values.shape), np.zeros((200, 2)))
    space = replace(space, scatter=Scatter(np.eye(dimensions), freedom=4.0))
    model = space.model(Field.of(space), rng)[0]
    stars, others = np.arange(200), np.roll(np.arange(200), 1)
    means, variances = np.moveaxis(model.stars[:, :, :dimensions], 1, 0)
    logs = t.logpdf(means, 4, means[others], np.sqrt(variances + variances[others])) + np.log(2 * np.pi) / 2
    plain = logs.sum(axis=1) - model.alone

    def could_be_above(least):
        return are_within_reach(model, stars, stars, model.stars[others], least)

    assert could_be_above(plain - 0.01).all()
    assert not could_be_above(plain + 0.1 * dimensions)[1:100].any()


@pytest.mark.parametrize("dimensions", [5, 19])
def test_a_lone_star_with_gaps_has_the_density_of_its_own_errors(dimensions):
    rng = np.random.default_rng(0)
    values = rng.standard_normal((300, dimensions)) @ rng.standard_normal((dimensions, dimensions))
    values[rng.random(values.shape) < 0.2] = np.nan
    space = make_space(values, np.full(values.shape, 0.3), np.zeros((300, 2)))
    model = space.model(Field.of(space), rng)[0]
    model = model._replace(axes=model.axes[:1], log_shares=np.zeros(1))
    turn, (mean, spreads) = np.split(model.axes[0, :, :dimensions].astype(float), [dimensions])
    plain = [
        multivariate_normal.logpdf(star, turn @ mean, turn * spreads @ turn.T + np.diag(variances))
        for star, variances in model.stars[:, :, :dimensions]
    ]
    ours = lone_densities(model, np.zeros(300))[0] + uneven_gains(model, np.arange(300), np.zeros(300, np.int32))
    np.testing.assert_allclose(ours - dimensions * np.log(2 * np.pi) / 2, plain, atol=2e-3)


def test_stars_that_all_lack_the_same_elements_form_no_group(data, monkeypatch):
    """As when two surveys' tables are joined."""
    monkeypatch.setattr("starkin.api.tag_mixture.exclusion", lambda *_: Exclusion(np.inf, np.inf, np.inf))
    table = read_table(data / "chemistry/pool/apogee_dr17_giants.parquet")[::4]
    for name in "mg_h", "si_h", "ca_h", "na_h", "k_h", "mn_h", "ce_h":
        table[name] = np.where(np.arange(len(table)) % 2, table[name], np.nan)
    assert "cluster" not in starkin.tag(table).groups["kind"]


@pytest.mark.parametrize(("stars", "freedom"), [(25, 3), (500, 60)])
def test_only_many_stars_change_the_tails_of_a_calibration(stars, freedom):
    values = np.random.default_rng(0).normal(0, 0.02, (1000, 5))
    space = make_space(values, 0.01 + 0 * values, np.zeros((1000, 2)))
    space = replace(space, scatter=Scatter(0.02**2 * np.eye(5), freedom=3.0))
    assert calibrate(space, np.arange(stars), np.zeros(stars), "a test", 200).scatter.freedom == freedom


def test_a_lone_stars_density_does_not_depend_on_the_seed():
    values = chemistry(1000, np.random.default_rng(0))
    space = make_space(values, 0.02 + 0 * values, np.zeros((1000, 2)))
    space = replace(space, scatter=replace(space.scatter, freedom=3.0))
    first, second = (space.model(Field.of(space), np.random.default_rng(seed))[0] for seed in (0, 1))
    np.testing.assert_array_equal(first.alone, second.alone)


def test_pooled_chains_keep_the_stronger_form_of_each_group():
    def groups(*rows):
        evidence, stars = zip(*rows)
        numbers = np.repeat(np.arange(len(rows)), list(map(len, stars)))
        return Groups(np.array(evidence, float), numbers, np.concatenate(stars), np.ones(len(numbers)))

    first = groups((20, range(10)), (19, range(10, 20)), (8, range(30, 36)))
    second = groups((30, range(20)), (14, range(30, 40)), (2, range(50, 54)))
    pooled = first.pooled_with(second, 60)
    assert pooled.evidence.tolist() == [20, 19, 14, 2] and pooled.sizes.tolist() == [10, 10, 10, 4]
    assert Groups.none().pooled_with(first, 60).sizes.tolist() == [10, 10, 6]


def test_remains_of_a_listed_group_are_not_chance():
    def groups(evidence, firsts):
        stars = np.concatenate([np.arange(first, first + 10) for first in firsts])
        return Groups(np.array(evidence), np.arange(len(firsts)).repeat(10), stars, np.ones(len(stars)))

    rerun = groups([15.0, 1.0], [0, 50])
    assert chance_scores(groups([300.0], [0]), [rerun], 100, (0, 2.5))[0].tolist() == [1]
    assert chance_scores(groups([16.0], [0]), [rerun], 100, (0, 2.5))[0].tolist() == [15, 1]
