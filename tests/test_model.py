"""The likelihood as it is written down, and each fast kernel against it."""

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.optimize import minimize
from scipy.special import gammaln
from scipy.stats import multivariate_t

import starkin
from starkin.astrometry.inference.sample import thinned
from starkin.astrometry.inference.scene import Scene
from starkin.astrometry.model import likelihood as plain
from starkin.astrometry.model.field import FIXED
from starkin.astrometry.model.field_fit import fit_field
from starkin.astrometry.model.likelihood import Observed, Parameters
from starkin.astrometry.model.priors import priors_near, typical_component
from starkin.astrometry.sky.index import directions
from starkin.astrometry.sky.patch import Patch
from starkin.astrometry.sky.window import motion_window, window_of
from starkin.core import sphere
from starkin.io.columns import Columns
from starkin.io.ledger import Ledger
from starkin.io.stars import read_stars
from starkin.kernels import anchor_scan, field_mixture, field_terms, profiles
from starkin.kernels import parameters as p
from starkin.kernels import star_matrix as m
from starkin.kernels.climb import HIGH, LOW, MEAN, WIDTH, climb
from starkin.kernels.component_likelihood import evaluate, log_ratio
from starkin.kernels.curvature import diagonal_blocks

# The constant that all densities leave out.
HEIGHT = np.exp(gammaln((m.FREEDOM + 3) / 2) - gammaln(m.FREEDOM / 2)) / (m.FREEDOM * np.pi) ** 1.5


@pytest.fixture(scope="module", params=[np.inf, 9], ids=["all motions", "a circle in motion"])
def scene(request):
    """Wide and around the pole, where east turns fastest; cut in parallax, and with some parallaxes missing."""
    table = starkin.simulate("sky", stars=6000, centre=(0, 86), radius=9, clusters=0)
    table = table[(table["parallax"] > 0.3) & (table["parallax"] < 1.2)]
    table = table[np.hypot(table["pmra"], table["pmdec"]) < request.param]
    table["parallax"][::9] = np.nan
    return Scene(Patch.of(read_stars(Columns.read(table), Ledger()), sphere.direction(0, 86)))


@pytest.fixture(scope="module")
def matrix(scene):
    return scene.background(np.arange(len(scene.density)))


@pytest.fixture
def remembered_components(monkeypatch):
    """For a test with one set of stars. A step in one component's parameter leaves the others as they were."""

    def remembering(function):
        results = {}
        return lambda stars, own: results[own] if own in results else results.setdefault(own, function(stars, own))

    for name in "component_share", "component_density":
        monkeypatch.setattr(plain, name, remembering(getattr(plain, name)))


def random_component(patch, rng):
    kinematics = np.r_[rng.normal(0, 3, 2), rng.uniform(0.3, 1.2)]
    own = Parameters(*typical_component(patch, rng.normal(0, 3, 2), rng.uniform(2, 5), 300, kinematics))
    shapes = dict(zip(("e1", "e2", "tilt", "a1", "a2", "log_depth", "log_error_scale"), rng.uniform(-0.5, 0.5, 7)))
    return own._replace(**shapes, recession=rng.normal(0, 15), log_dispersion=rng.uniform(0, 1), log_strays=-2.0)


def plain_log_ratio(scene, thetas):
    stars, field = Observed.of(scene.patch.data), scene.field_density.astype(float)
    components = [Parameters(*theta) for theta in thetas.reshape(-1, p.COUNT)]
    return (plain.log_likelihood(stars, field, components) - np.log(field)) @ scene.patch.real


def slopes(function, values, step=1e-5):
    steps = step * np.eye(values.size).reshape(-1, *values.shape)
    return np.array([function(values + one) - function(values - one) for one in steps]) / (2 * step)


def test_parameters_are_in_the_kernels_order():
    assert [getattr(p, name.upper()) for name in Parameters._fields] == list(range(p.COUNT))


@pytest.mark.parametrize("seed", range(3))
def test_a_streams_share_in_the_window_is_the_plain_one(scene, seed):
    rng, stars = np.random.default_rng(seed), Observed.of(scene.patch.data)
    mean = np.r_[rng.uniform(-8, 8, 2), rng.uniform(0.3, 1.2)].astype(np.float32)
    expected = plain.share_in_window(stars, np.tile(mean, (len(stars.errors), 1)), stars.errors)
    assert m.window_shares(scene.patch.data, mean) == pytest.approx(expected, rel=2e-3)


def test_student_is_scipys():
    covariance, offset = np.array([[2, 0.5, 0.1], [0.5, 1, 0], [0.1, 0, 0.3]]), np.array([1.0, -2, 0.5])
    expected = multivariate_t(np.zeros(3), covariance, m.FREEDOM).pdf(offset)
    assert HEIGHT * plain.student(offset, covariance) == pytest.approx(expected)


@pytest.mark.parametrize(
    "window", [[(-3, -8, -0.2), (9, 4, 2.2)], [(-3, -8, 0.8), (9, 4, 1.1)], [(2.5, -8, -0.2), (4, -1.6, 2.2)]]
)
def test_a_components_density_sums_to_one_within_the_window(window):
    edges = np.linspace(*window, 51)
    grid = np.stack(np.meshgrid(*((edges[1:] + edges[:-1]) / 2).T), axis=-1).reshape(-1, 3)
    each = np.ones((len(grid), 1))
    errors = each[..., None] * np.diag([0.04, 0.09, 0.01])
    stars = Observed(each * [1, 2], grid, errors, each * [1, 1, 1], 0 * each[:, 0], each[..., None] * window)
    own = Parameters(0, 0, 1, 0, 0, 0, 0, 3, -2, 1, 5, -1, 0.2, 0.1, 0, 0, -4)
    total = HEIGHT * plain.component_density(stars, own).sum() * (edges[1] - edges[0]).prod()
    assert total == pytest.approx(1, abs=0.02)


def test_a_deep_component_gains_nothing_from_a_narrow_window():
    window = np.array([(19, -46, 7.2), (21, -44, 7.5)])
    grid = np.random.default_rng(0).uniform(*window, (200_000, 3))
    each = np.ones((len(grid), 1))
    errors = each[..., None] * np.diag([0.04, 0.04, 0.002])
    stars = Observed(0 * each * [1, 1], grid, errors, each * [1, 1, 1], 0 * each[:, 0], each[..., None] * window)
    own = Parameters(0, 0, 1, 0, 0, 0, 0, 20, -45, 7.35, 0, -1, 0, 0, 1.5, 0, -4)
    assert 0.7 < HEIGHT * plain.component_density(stars, own).mean() * np.ptp(window, axis=0).prod() < 1.05


def test_a_component_gains_nothing_by_leaving_the_window():
    window = np.array([(1, -20, -5), (21, 20, 5)])
    grid = np.random.default_rng(0).uniform(*window, (200_000, 3))
    each = np.ones((len(grid), 1))
    stars = Observed(
        0 * each * [1, 1], grid, each[..., None] * np.eye(3), each * [1, 1, 1], 0 * each[:, 0], each[..., None] * window
    )
    own = Parameters(0, 0, 1, 0, 0, 0, 0, -3, 0, 0, 0, 0, 0, 0, 0, 0, np.log(0.5))
    assert HEIGHT * plain.component_density(stars, own).mean() * np.ptp(window, axis=0).prod() < 1


def test_map_keeps_each_stars_motion_and_errors(scene):
    patch, observed = scene.patch, Observed.of(scene.patch.data)
    stars, axes = patch.stars[patch.source], sphere.map_axes(patch.frame, *observed.position.T)
    np.testing.assert_allclose(axes[:, 2], directions(stars), atol=1e-6)
    turn = sphere.axes(stars["ra"], stars["dec"])[:, :2] @ axes[:, :2].mT
    motions = np.vecdot(turn, observed.kinematics[:, None, :2])
    np.testing.assert_allclose(motions, np.c_[stars["pmra"], stars["pmdec"]], atol=1e-3)
    variances = (turn @ observed.errors[:, :2, :2] @ turn.mT)[:, 0, 0]
    np.testing.assert_allclose(variances, stars["pmra_error"] ** 2, rtol=1e-3)


def test_the_window_finds_a_cut_and_invents_none():
    rng = np.random.default_rng(0)
    assert window_of(rng.uniform(0.4, 0.6, 500)) == pytest.approx((0.4, 0.6), abs=0.005)
    assert np.abs(window_of(rng.normal(7, 0.1, 500)) - np.array(7)).min() > 0.25
    motions = rng.standard_t(3, (2, 5000)) * 4
    assert motion_window(motions) is None
    assert motion_window(motions[:, motions[0] > 1])[0, 0] == pytest.approx(1, abs=0.02)
    low, high = motion_window(motions[:, np.hypot(*motions) < 2])
    assert (high - low).prod() == pytest.approx(4 * np.pi, rel=0.1)


def plain_field(field, **changed):
    patch = field.patch
    given = {"means": field.means, "shears": field.shears, "covariances": field.covariances} | changed
    shares = plain.field_shares(field.by_class[np.repeat(patch.classes, 16)], field.by_node, patch.basis)
    return plain.field_density(Observed.of(patch.data), **given, shares=shares)


def test_field_density(scene):
    assert np.ptp(scene.field.by_node) > 0.1 and np.abs(scene.field.shears).max() > 0.01
    np.testing.assert_allclose(scene.field_density, plain_field(scene.field), rtol=2e-3)
    np.testing.assert_allclose(scene.field.parts().sum(axis=0), scene.field_density, rtol=1e-4)


def test_the_fields_slopes(scene):
    patch = scene.patch
    field = fit_field(patch, iterations=1)
    data = patch.data.copy()
    data[m.DENSITY] = 0
    densities = field_mixture.term_densities(data, field.table)
    shares = field.by_class.astype(np.float32)
    by_term, held, _, by_star = field_mixture.field_sums(
        data, field.table[:2], densities, field.factors(patch.basis), patch.classes, shares
    )
    sums, memberships = by_term[0], field.parts() / field.density() * patch.real
    np.testing.assert_allclose(held.sum(axis=0), memberships.sum(axis=1), rtol=1e-3, atol=1e-3)
    np.testing.assert_allclose(by_star[: len(densities)] * field.factors(patch.basis), memberships, atol=1e-4)

    def of_first_term(name):
        def log_likelihood(value):
            values = np.concatenate([value[None], getattr(field, name)[1:]])
            return np.log(plain_field(field, **{name: values})) @ patch.real

        return slopes(log_likelihood, getattr(field, name)[0])

    close = {"rtol": 0.01, "atol": 0.05}
    np.testing.assert_allclose(sums[:3], of_first_term("means"), **close)
    np.testing.assert_allclose(sums[field_mixture.BY_SHEAR : field_mixture.MOMENTS], of_first_term("shears"), **close)
    expected = of_first_term("covariances").reshape(3, 3)
    np.testing.assert_allclose(sums[field_mixture.BY_COVARIANCE + plain.SQUARE], expected + expected.T, **close)


def test_the_fields_height_at_one_place(scene):
    field, place, kinematics = scene.field, np.array([2.0, -3]), np.array([1.0, -2, 0.7])
    errors = np.array([[[0.3, 0.1, 0], [0.1, 0.2, 0.01], [0, 0.01, 0.02]]])
    offsets = kinematics - field.means - np.c_[field.shears @ place, 0 * field.means[:, 0]]
    (heights,) = field_terms.heights(field.means, field.shears, field.covariances, place, kinematics, errors)
    np.testing.assert_allclose(heights, plain.student(offsets, field.covariances + errors))


@pytest.mark.parametrize("seed", range(3))
def test_the_steps_of_a_terms_shape(seed):
    rng = np.random.default_rng(seed)
    places, weights, pulls = rng.normal(2, 1, (50, 2)), rng.uniform(0, 1, 50), rng.normal(0, 1, (50, 2))
    curvature, slope, covariance = (root @ root.T for root in rng.normal(0, 1, (3, 3, 3)))
    curvature *= weights.sum() / (curvature[0, 0] + curvature[1, 1])
    x, y = places.T
    six = [0, 1, 2, 0, 0, 1], [0, 1, 2, 1, 2, 2]
    moments = np.array([x, y, x * x, y * y, x * y]) @ weights
    sums = np.r_[pulls.sum(axis=0), 0.4, curvature[six], slope[six], (pulls.T @ places).ravel(), moments, 45]

    mean = np.zeros(3)
    field_terms.step_mean(mean, sums, 0.1, 1.5)
    np.testing.assert_allclose(mean, 1.5 * np.linalg.solve(curvature + 0.1 * np.eye(3), sums[:3]))

    mean, before = np.zeros(3), rng.normal(0, 1, (2, 2))
    shear, centroid = before.copy(), np.average(places, axis=0, weights=weights)
    field_terms.step_shear(mean, shear, sums, 3.0)
    offsets = places - centroid
    change = (pulls.T @ offsets - 3 * before) @ np.linalg.inv(offsets.T * weights @ offsets + 3 * np.eye(2))
    np.testing.assert_allclose(np.c_[shear - before, mean[:2]], np.c_[change, -change @ centroid], rtol=1e-6)

    turn = np.eye(3) + covariance @ slope / 50 * 0.75
    expected = turn @ covariance @ turn.T
    field_terms.step_covariance(covariance, sums, 5.0, 1.5)
    np.testing.assert_allclose(covariance, expected)


@pytest.mark.parametrize("profile", [profiles.plummer, profiles.king])
def test_a_profile_holds_half_within_its_radius_and_has_the_slope_it_gives(profile):
    def height(q):
        return profile.py_func(q)[0]

    assert [quad(height, 0, 1)[0], quad(height, 1, np.inf)[0]] == pytest.approx([0.5, 0.5], abs=1e-4)
    for q in 0.01, 1, 9:
        assert profile.py_func(q)[1] == pytest.approx(np.log(height(q + 1e-6) / height(q)) / 1e-6, rel=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_thinned_stars_give_the_same_likelihood(scene, matrix, seed):
    theta = np.array(random_component(scene.patch, np.random.default_rng(seed))._replace(log_dispersion=-2.0))
    fewer = thinned(matrix, theta[None])
    share, density = evaluate(matrix, theta)
    are_possible = (share * density > 0.1 * scene.field_density) & scene.patch.real
    assert np.isin(matrix[m.X, are_possible], fewer[m.X, fewer[m.WEIGHT] == 1]).all()
    assert fewer.shape[1] < 0.9 * matrix.shape[1]
    assert log_ratio(fewer, theta[None], 0.0)[0] == pytest.approx(log_ratio(matrix, theta[None], 0.0)[0], abs=1)


def test_each_components_covariance_is_a_block_of_the_inverse():
    root = np.tril(np.random.default_rng(0).normal(0, 0.3, (6, 6))) + 2 * np.eye(6)
    inverse = np.linalg.inv(root @ root.T)
    np.testing.assert_allclose(diagonal_blocks(root, 2), [inverse[:3, :3], inverse[3:, 3:]])


def test_the_field_follows_a_change_across_the_patch():
    stars = read_stars(
        Columns.read(starkin.simulate("sky", stars=8000, centre=(40, 0), radius=8, clusters=0)), Ledger()
    )
    stars["pmdec"] += 0.4 * stars["dec"]
    field = fit_field(Patch.of(stars, sphere.direction(40, 0)), iterations=30)
    coldest = field.covariances[:-FIXED, 1, 1].argmin()
    assert field.shears[coldest, 1, 1] == pytest.approx(0.4, abs=0.12)


@pytest.mark.parametrize("seed", range(6))
def test_components_and_their_gradient_in_every_parameter(scene, matrix, seed, remembered_components):
    rng, stars = np.random.default_rng(seed), Observed.of(matrix)
    components = [random_component(scene.patch, rng) for _ in range(1 + seed % 3)]
    thetas = np.array(components)
    share, density = evaluate(matrix, thetas[0])
    np.testing.assert_allclose(share, plain.component_share(stars, components[0]), rtol=1e-4)
    np.testing.assert_allclose(density, plain.component_density(stars, components[0]), rtol=2e-3, atol=1e-15)
    value, gradient, _ = log_ratio(matrix, thetas, 1e-9)
    assert value == pytest.approx(plain_log_ratio(scene, thetas), abs=0.02)
    np.testing.assert_allclose(gradient, slopes(lambda one: plain_log_ratio(scene, one), thetas), rtol=2e-3, atol=5e-3)


def test_information_is_the_sum_of_each_stars_products(scene, matrix):
    theta, stars = np.array(random_component(scene.patch, np.random.default_rng(0))), Observed.of(matrix)
    field = scene.field_density.astype(float)
    scores = slopes(lambda one: plain.log_likelihood(stars, field, [Parameters(*one)]), theta) * scene.patch.real
    expected, information = scores @ scores.T, log_ratio(matrix, theta[None], 1e-9)[2]
    pinned = np.arange(p.U, p.PARALLAX + 1)
    assert (information[pinned, pinned] >= 0.99 * expected[pinned, pinned]).all()
    information[pinned, pinned] = expected[pinned, pinned]
    scale = np.sqrt(np.outer(expected.diagonal(), expected.diagonal()))
    np.testing.assert_allclose(information / scale, expected / scale, atol=2e-3)


def test_climb_reaches_the_peak_that_scipy_finds():
    table = starkin.simulate("sky", stars=3000, clusters=1, seed=2)
    patch = Patch.of(read_stars(Columns.read(table), Ledger()), sphere.direction(100, -35))
    scene, true = Scene(patch), np.asarray(table["true_group"])[patch.source] == 0
    middle = np.median(patch.data[: m.P + 1, true], axis=1).astype(float)
    start = typical_component(patch, middle[:2] + 0.02, 0.1, 20, middle[2:] + 0.05)
    priors, data = np.ascontiguousarray(priors_near(patch, start)), scene.background(np.arange(len(true)))

    def loss(theta):
        value, gradient, _ = log_ratio(data, theta[None], 1e-9)
        offsets = (theta - priors[MEAN]) / priors[WIDTH]
        return offsets @ offsets / 2 - value, offsets / priors[WIDTH] - gradient

    (theta,), value, _ = climb(data, start[None], priors, -np.inf)
    best = minimize(loss, theta, jac=True, bounds=priors[[LOW, HIGH]].T)
    assert value > 20 and loss(theta)[0] == pytest.approx(best.fun, abs=0.3)


def test_anchor_scan(scene, matrix):
    stars, anchors = Observed.of(matrix), np.arange(0, 400, 57)
    forms = np.tile(np.float32([0.1, 0.3, 0.05]), (len(anchors), 1, 1))
    peaks = np.full((len(anchors), 1), 0.05, np.float32)
    scores = anchor_scan.scan(matrix, anchors, forms, peaks, np.full(len(anchors), 0.4, np.float32))
    for anchor, score in zip(anchors, scores[:, 0]):
        depth2 = anchor_scan.PARALLAX_SPREAD**2 + (anchor_scan.DEPTH * stars.kinematics[anchor, 2]) ** 2
        both = stars.errors + (stars.errors[anchor] + np.diag([0.16, 0.16, depth2])) * stars.measured_pairs[anchor]
        x, y = (stars.position - stars.position[anchor]).T
        offsets = (stars.kinematics - stars.kinematics[anchor]) * stars.measured[anchor]
        chi2 = np.vecdot(offsets, np.linalg.solve(both, offsets[..., None])[..., 0])
        near = (chi2 < anchor_scan.FARTHEST) & scene.patch.real & (x != 0)
        profile = 0.05 / (1 + 0.1 * x * x + 0.3 * y * y + 0.05 * x * y) ** 2
        odds = plain.student(offsets, both) / scene.field_density * profile
        assert score == pytest.approx(np.log1p(np.minimum(odds[near], 300)).sum(), abs=0.01)
