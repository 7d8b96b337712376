"""reproduce against the papers' published figures, on mocks that are as small as each figure allows."""

import numpy as np
import pytest
from helpers import assert_same
from sklearn.linear_model import LogisticRegression

import starkin
from starkin.experiments.papers.effort import Effort
from starkin.experiments.papers.trials import Case, run_case
from starkin.experiments.reproduce import reproduce_with
from starkin.experiments.stand_in import _PRIOR_PRECISION, _logistic_posterior

SMALL = Effort(
    sky_stars=8000,
    abundance_stars=1500,
    component_stars=500,
    unmodified_stars=200,
    swept_abundance_stars=1000,
    swept_component_stars=500,
    repeats={"optimistic": 1},
    slopes=(2.1,),
    volumes=(300,),
    noises=(0,),
    counted_mocks=1,
    mixture=False,
)


def test_dbscan_recovers_what_the_paper_found_in_abundances():
    """At the paper's own size, since fewer clusters would share fewer centres."""
    optimistic, theoretical = (run_case(Case(space, mixture=False), 1) for space in ("optimistic", "theoretical"))
    assert optimistic.dbscan.fraction == pytest.approx(0.3, abs=0.07) and 0.1 <= optimistic.epsilon <= 0.2
    assert max(optimistic.dbscan.fraction, 0.3) < theoretical.dbscan.fraction < 0.6  # shared centres allow no more


def test_reproduce(tmp_path):
    open_clusters = starkin.simulate("survey", stars=300, volume=0.5, seed=1)
    result = reproduce_with(SMALL, occam=open_clusters, workers=1)
    rows = result.comparison.to_pandas().set_index("quantity")
    for quantity, published, tolerance in (
        ("Clusters in the mock", 15_000, 0.05),
        ("Clusters of 15 or more, the mock", 535, 0.05),
        ("Clusters of 10 or more, GALAH", 14_000, 0.15),
        ("Clusters of 10 or more, Milky Way Mapper", 54_000, 0.03),
        ("Recovery, unmodified", 0, 0),
        ("Recovery, the same, equal photospheres", 1, 0),
    ):
        assert rows["published"][quantity] == str(published)
        assert rows["ours"][quantity] == pytest.approx(published, rel=tolerance), quantity
    recovery = rows["ours"].filter(like="Recovery").rename(lambda name: name.removeprefix("Recovery, "))
    assert recovery["conservative"] < recovery["five elements"] < recovery["optimistic"] < recovery["theoretical"]
    assert 0 < recovery["components"] < recovery["components without noise"]
    assert rows["scatter"]["Recovery, optimistic"] > 0 and np.isnan(rows["scatter"]["Recovery, theoretical"])

    sections = {section.title.partition(": ")[0]: section for section in result.page().sections}
    assert all(sections[f"Figure {number}"].panels for number in range(1, 11))
    scores = sections["Open clusters put into the mock"].table
    assert scores["stars"].tolist() == 2 * sorted(np.bincount(open_clusters["true_group"] + 1)[1:], reverse=True)[:3]
    assert (scores["completeness"] > 0.9).all() and (scores["homogeneity"][scores["method"] == "mixture"] > 0.9).all()
    sagittarius = next(section for section in result.page().sections if section.title.endswith("Sagittarius"))
    pmra, pmdec = map(sagittarius.panels[1].layers[0].values, "xy")
    assert (np.hypot(pmra + 2.68, pmdec + 1.39) < 0.5).sum() > 25  # seed stars that move as it does, of its 160

    result.write(tmp_path / "run")
    assert_same(starkin.load(tmp_path / "run").comparison, result.comparison)


def test_the_forecasts_regression_is_scikit_learns():
    rng = np.random.default_rng(0)
    features = np.c_[np.ones(300), rng.normal(size=(300, 2))]
    outcomes = features @ [0.5, 2, -1] > rng.logistic(size=300)
    theirs = LogisticRegression(alpha=_PRIOR_PRECISION, fit_intercept=False, tol=1e-8).fit(features, outcomes)
    mode, covariance = _logistic_posterior(features, outcomes)
    assert mode == pytest.approx(theirs.coef_[0], abs=1e-3)
    information = features.T * theirs.predict_proba(features).prod(axis=1) @ features
    np.testing.assert_allclose(np.linalg.inv(covariance), information + _PRIOR_PRECISION * np.eye(3), atol=0.01)
