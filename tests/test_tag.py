import numpy as np
import pytest
from astropy.table import Table
from helpers import assert_same

import starkin
from starkin.chemistry.limits import Exclusion
from starkin.chemistry.scores import match_groups, silhouettes
from starkin.mocks.survey import Design, draw_clusters


def recovery(table, **options):
    return starkin.score(starkin.tag(table, **options), truth=table).recovery_fraction


@pytest.fixture
def no_limit(monkeypatch):
    """Skips the searches for planted clusters that follow a null result. test_real_siblings.py tests those."""
    monkeypatch.setattr("starkin.api.tag_mixture.exclusion", lambda *_: Exclusion(np.inf, np.inf, np.inf))


def elements_of(table):
    return [name for name in table.colnames if name.endswith("_h")]


def test_the_mock_has_the_papers_counts():
    floor, poisson = (
        draw_clusters(Design(sampling=kind), np.random.default_rng(0))[0] for kind in ("floor", "poisson")
    )
    assert floor.sum() == poisson.sum() == 50_000
    assert 14_000 < len(floor) < 16_500 and 420 < (floor > 15).sum() < 560 and 39_000 < len(poisson) < 42_000


def test_mock_options(survey):
    shared = starkin.simulate(
        "survey", stars=500, volume=3, centres="shared", giants=survey[:60], spreads="theoretical"
    )
    assert np.abs(shared["fe_h"][:, None] - survey["fe_h"][:60]).min(axis=1).max() < 0.003
    moved = starkin.simulate("survey", stars=20_000, migration=2, scale_length=2.5, error_scatter=0.3)
    assert np.corrcoef(moved["radius_kpc"], moved["fe_h"])[0, 1] < -0.1 and np.median(moved["radius_kpc"]) < 7.6
    assert np.log(moved["mg_h_err"]).std() == pytest.approx(0.3, abs=0.02)
    assert starkin.simulate("survey", stars=5000, selection=0.5)["radius_kpc"].std() < 0.6


def test_scores_by_hand():
    matches = match_groups(np.array([0, 0, 0, 0, 1, 1]), np.array([2, 2, 2, -1, 0, -1]), np.array([4, 9, 4]))
    assert matches["cluster", "homogeneity", "completeness", "recovered"].as_array().tolist() == [
        (2, 0.75, 0.75, True),
        (0, 0.5, 0.25, False),
    ]
    assert silhouettes(np.array([[0.0], [1], [10], [11]]), [np.array([0, 1]), np.array([2, 3])]).tolist() == [0.9, 0.9]


def test_both_methods_recover_clusters(survey, tagged):
    assert starkin.score(tagged, truth=survey).recovery_fraction > 0.95
    assert 0.4 < recovery(survey, method="dbscan") < 0.95
    assert np.nanmedian(tagged.groups["held_out_chance"][:20]) < 0.05
    first = tagged.members[(tagged.members["group_id"] == 0) & (tagged.members["probability"] >= 0.5)]
    assert tagged.groups["mg_h"][0] == pytest.approx(first["mg_h"].mean())


@pytest.mark.parametrize("method", ["mixture", "dbscan"])
def test_same_tables_in_any_order(survey, method):
    first = starkin.tag(survey, method=method, workers=1)
    second = starkin.tag(survey[np.random.default_rng(0).permutation(len(survey))], method=method, workers=3)
    assert_same(first.groups, second.groups)
    assert_same(first.members, second.members, ["star_id", "probability"])


def test_a_rough_table(survey):
    """No errors quoted, gaps, a shared error in all elements, trends with Teff, and two decimals."""
    rough, rng = survey[[name for name in survey.colnames if not name.endswith("_err")]], np.random.default_rng(0)
    shared, warmth = rng.normal(0, 0.02, len(rough)), (rough["teff"] - 4800) / 60
    for name in elements_of(rough):
        rough[name] = np.round(rough[name] + shared + rng.normal(0, 0.03) * warmth, 2)
        rough[name][rng.random(len(rough)) < 0.05] = np.nan
    result = starkin.tag(rough, elements=[name[:-2] for name in elements_of(rough)])
    assert starkin.score(result, truth=rough).recovery_fraction > 0.8
    assert result.record.findings["sibling_scatter"]["mg"]["used"] == pytest.approx(np.hypot(0.017, 0.02), rel=0.25)


def test_lone_stars_and_pile_ups_give_no_group(no_limit):
    lone = starkin.simulate("survey", stars=5000, sampling="alone")
    for name in elements_of(lone)[:8]:
        lone[name] = np.round(lone[name], 1)
        lone[name][:150] = -2.5
    result = starkin.tag(lone)
    assert len(result.groups) == 0 and "support no group" in result.summary()


def test_like_with_like_and_dredge_up(survey):
    mixed = survey.copy()
    climb = (mixed["logg"] - 2.7) * 0.2
    mixed["c_h"], mixed["n_h"], mixed["snr"] = mixed["c_h"] + climb, mixed["n_h"] - climb, 200
    mixed["logg"][:300], mixed["snr"][300:400] = 4.5, 20
    record = starkin.tag(mixed).record
    assert record.ledger.dropped["not giants"] >= 300 and record.ledger.dropped["of low signal-to-noise"] > 95
    assert "cn" in record.findings["elements"] and "c" not in record.findings["elements"]


def test_flags_names_and_calibrators(survey, tagged):
    table, rng = survey.copy(), np.random.default_rng(0)
    own = np.isin(np.arange(len(table)), tagged.members["row"][tagged.members["group_id"] == 0])
    table["FIELD"], table["ra"], table["dec"] = (
        np.where(own, 7, rng.integers(100, 200, len(table))),
        np.where(own, 9, rng.uniform(0, 360, len(table))),
        3.0,
    )
    known = Table(rows=[("NGC 1", 9.0, 3.0, 0.1)], names=("name", "ra", "dec", "radius_deg"))
    result = starkin.tag(
        table, known=known, calibrators=table["star_id", "true_group"][:1500], elements="fe,mg,si,ca,ti,ni,mn,o,k,al"
    )
    (row,) = result.groups[result.groups["shared"] != ""]
    assert (row["shared"], row["known_name"]) == ("plate 7", "NGC 1") and row["held_out_chance"] < 0.05
    assert result.record.findings["held_out"] == ["c", "n", "na", "s", "v"] and "the given clusters" in str(
        result.record.ledger.notes
    )


def test_siblings(survey):
    family = survey[survey["true_group"] == np.bincount(survey["true_group"] + 1)[1:].argmax()]
    result = starkin.siblings(survey, of=family["star_id",][:4])
    best = result.siblings[~result.siblings["given"]][: len(family) - 4]
    assert np.isin(best["star_id"], family["star_id"]).mean() > 0.9 and np.median(best["chance_share"]) < 1e-3
    assert 0.5 < result.objects["unity_chi2"][0] < 1.6 and result.objects["unity_evidence"][0] > 10
    assert starkin.siblings(survey, of=str(family["star_id"][0])).siblings["star_id"][0] in family["star_id"]


def test_siblings_of_a_search(survey, found):
    """The first object's stars get one cluster's chemistry, and the second's that of strangers."""
    table, family = survey.copy(), survey["true_group"] == np.bincount(survey["true_group"] + 1)[1:].argmax()
    table["source_id"] = -1
    for index, rows in enumerate((family, survey["true_group"] < 0)):
        table["source_id"][np.flatnonzero(rows)[:8]] = found.members["source_id"][found.members["object_id"] == index][
            :8
        ]
    unity = starkin.siblings(table, of=found).objects["unity_evidence"]
    assert unity[0] > 0 > unity[1]


def test_inject(survey):
    assert starkin.inject(survey, members=[20], trials=8).completeness["chance"][0] > 0.7


def test_forecast():
    result = starkin.forecast(
        stars=5000, volume=30, errors={"fe": 0.01, "mg": 0.02, "si": 0.02, "ni": 0.02, "mn": 0.02, "k": 0.02}
    )
    rows = result.clusters
    assert (
        result.record.findings["sampling_rate"] == pytest.approx(2e-6)
        and 35 < rows["above_15"][0] < 65
        and rows["above_15"][2] < 20
    )
    assert (rows["recovered_low"] <= rows["recovered"]).all() and (rows["recovered"] <= rows["above_15"]).all()
    assert rows["fraction"][1] > rows["fraction"][0] and (result.gains["gain"] > 1).all()


def test_real_giants(data, no_limit):
    for name in "apogee_dr17_giants.parquet", "apogee_dr12_labels.csv":
        assert len(starkin.tag(data / "chemistry/pool" / name).groups) < 5
        assert len(starkin.tag(data / "chemistry/pool" / name, method="dbscan").groups) > 20
    for name, cause in ("galah_dr3_allstar_m67_lite.csv", "elements"), ("apogee_dr13_allstar_excerpt.fits", "stars"):
        with pytest.raises(starkin.InputError, match=f"too few {cause}"):
            starkin.tag(data / "chemistry/native" / name)
