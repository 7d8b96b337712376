"""The moves between scenes, the test of sameness, and what the listed objects say of one another."""

from dataclasses import replace

import numpy as np
import pytest
from astropy.table import vstack
from helpers import cluster_table, field

import starkin
from starkin.astrometry.candidate import Body, Candidate
from starkin.astrometry.cones import plan_cones
from starkin.astrometry.inference import absorbed, moves
from starkin.astrometry.inference.objects import candidates
from starkin.astrometry.inference.sample import Sample
from starkin.astrometry.inference.scene import Scene
from starkin.astrometry.inference.significance import CHANCE
from starkin.astrometry.match.family import parents_of, with_stars_shared
from starkin.astrometry.match.sameness import FOR_SKETCHES, same_groups, without_repeats
from starkin.astrometry.model.fit import fit_components
from starkin.astrometry.model.priors import typical_component
from starkin.astrometry.sky.index import Sky, directions, sort_stars
from starkin.astrometry.sky.patch import Patch
from starkin.astrometry.sky.tiers import tiers
from starkin.core import sphere
from starkin.io.columns import Columns
from starkin.io.ledger import Ledger
from starkin.io.stars import STAR, read_stars
from starkin.kernels.parameters import LOG_DISPERSION

CENTRE = sphere.direction(100, -35)


def scene_with(clusters, starts):
    """A scene of a field and these clusters, with a component at each (pmra, pmdec)."""
    table = vstack([field(6000, radius=0.6), *clusters])
    scene = Scene(Patch.of(read_stars(Columns.read(table), Ledger()), CENTRE))
    thetas = [typical_component(scene.patch, np.zeros(2), 0.08, 100, np.array([*start, 0.5])) for start in starts]
    scene.exchange([], [scene.component(theta) for theta in thetas])
    return scene


def motions(scene):
    return np.array(sorted(component.kinematics[:2].tolist() for component in scene.components))


def test_a_component_on_nothing_is_deleted():
    scene = scene_with([], [(1, 3)])
    moves.settle(scene, scene.components)
    assert not scene.components


def test_a_fit_cannot_gain_from_stars_that_only_stand_for_others():
    scene = scene_with([cluster_table(0, 100, -35, 2, 1, 3, 60)], [])
    on_it, elsewhere = (
        typical_component(scene.patch, np.zeros(2), 0.08, 30, np.array([pmra, 3, 0.5]))[None] for pmra in (1, 9)
    )
    data = scene.background(np.arange(len(scene.density)))
    exact = fit_components(scene.field, data, on_it).evidence
    for drawn_for in on_it, elsewhere:
        sample = Sample.of(scene.field, data, drawn_for)
        assert sample.is_thinned and sample.fit(on_it).evidence == pytest.approx(exact, abs=2)
    assert fit_components(scene.field, sample.fewer, on_it).evidence != pytest.approx(exact, abs=2)


def test_two_components_on_one_cluster_are_merged():
    scene = scene_with([cluster_table(0, 100, -35, 2, 1, 3, 200)], [(0.98, 3), (1.02, 3)])
    moves.settle(scene, scene.components)
    assert motions(scene) == pytest.approx(np.array([[1, 3]]), abs=0.03)


def test_one_component_on_two_clusters_is_split():
    pair = [cluster_table(0, 100, -35, 2, 1, 3, 200), cluster_table(1, 100, -35, 2, 1.5, 3, 200)]
    scene = scene_with(pair, [(1.25, 3)])
    moves.settle(scene, scene.components)
    assert motions(scene) == pytest.approx(np.array([[1, 3], [1.5, 3]]), abs=0.03)


@pytest.mark.parametrize(("error", "may_be_field"), [(0.03, False), (0.8, True)])
def test_a_term_of_the_field_may_stand_in_for_a_cold_component_of_imprecise_stars(error, may_be_field):
    """As for a patch of quasars, which would otherwise be a galaxy."""
    cluster = cluster_table(0, 100, -35, 2, 1, 3, 200)
    for name, mean in ("pmra", 1), ("pmdec", 3):
        cluster[name] = np.random.default_rng(mean).normal(mean, error, len(cluster))
        cluster[f"{name}_error"] = error
    scene = scene_with([cluster], [(1, 3)])
    assert absorbed.may_be_field(scene, scene.components) == may_be_field


def body(ra=100, pmra=1.0, radius_deg=0.1, members=100, **others):
    """A cluster at 1 kpc."""
    east, _, centre = sphere.axes(ra, 0)
    plain = Body(centre, pmra * east, 1.0, radius_deg, 0.1, 0.01, np.zeros(6), members, 0.05, 0.03)
    return replace(plain, **others)


@pytest.mark.parametrize(
    ("bodies", "groups"),
    [
        ([body(), body(radius_deg=0.4, members=50)], [[0, 1]]),  # a core and its halo
        ([body(), body(pmra=2)], [[0], [1]]),
        ([body(), body(ra=100.5)], [[0], [1]]),
        ([body(), body(parallax=0.8, members=50)], [[0, 1]]),  # slices along the line of sight
        ([body(), body(ra=100.15, members=50)], [[0, 1]]),
        ([body(), body(ra=100.15, parallax=0.87, members=50)], [[0], [1]]),  # aside as well as behind
        ([body(), body(radius_deg=3, members=500)], [[1], [0]]),  # a cluster and its association
        ([body(), body(radius_deg=0.5, members=500, fills_patch=True)], [[1, 0]]),  # a halo wider than the data
        ([body(parallax=0.04), body(parallax=0.04, radius_deg=0.5, members=500, fills_patch=True)], [[1], [0]]),
        ([body(parallax=np.nan), body(parallax=np.nan, radius_deg=0.5, members=500, fills_patch=True)], [[1, 0]]),
        # A halo joins one of two clusters, and does not link them.
        ([body(), body(ra=100.5, members=90), body(ra=100.2, radius_deg=0.5, members=50)], [[0, 2], [1]]),
    ],
)
def test_sameness(bodies, groups):
    assert sorted(same_groups(bodies)) == sorted(groups)


def test_a_near_find_is_a_repeat_only_if_its_stars_are_kept(found):
    def find(rows, evidence):
        return Candidate(body(), found._sky.stars[rows], np.full(10, 0.9), np.zeros(10), evidence)

    strong, repeat, neighbour = find(slice(10), 50), find(slice(2, 12), 40), find(slice(20, 30), 30)
    assert without_repeats([neighbour, repeat, strong]) == [strong, neighbour]


def test_parents_and_shared_stars(found):
    stars = found._sky.stars
    cluster = Candidate(body(), stars[:2], np.array([0.99, 0.3]), np.zeros(2), 50)
    association = Candidate(body(radius_deg=3, members=500), stars[:3], np.array([0.9, 0.6, 0.8]), np.zeros(3), 50)
    stranger = Candidate(body(pmra=9, members=20), stars[3:4], np.array([0.7]), np.zeros(1), 50)
    assert parents_of([cluster, association, stranger]).tolist() == [1, -1, -1]
    shared = with_stars_shared([cluster, association, stranger])
    # Odds of 99 and 9 share the first star, which leaves the association too little to list it.
    assert shared[0].probability == pytest.approx([99 / 109, 0.3])
    assert shared[1].probability == pytest.approx([0.6, 0.8])


def test_a_far_galaxy_of_faint_stars_is_no_parent_to_a_cluster_in_front(found):
    galaxy = body(parallax=0.01, parallax_blur=0.7, motion_blur=0.8, radius_deg=0.3, members=900)
    finds = [Candidate(one, found._sky.stars[:1], np.ones(1), np.zeros(1), 50) for one in (body(parallax=0.5), galaxy)]
    assert parents_of(finds).tolist() == [-1, -1]


def test_a_fast_or_near_star_in_a_rich_clusters_core_is_no_member():
    cluster = cluster_table(0, 100, -35, 7, 1, 3, 20_000, radius_pc=6, km_s=6)
    fast, near = np.argsort(sphere.separation(directions(cluster), CENTRE) + cluster["pmra_error"])[:2]
    cluster["pmra"][fast] = 300
    cluster["parallax"][near] = 90
    members = starkin.search(vstack([field(4000, radius=0.25), cluster])).members
    assert len(members) > 17_000 and not np.isin(cluster["source_id"][[fast, near]], members["source_id"]).any()


@pytest.mark.parametrize(
    ("parallax", "km_s", "is_warm"), [(0.19, 17, False), (2.5, 2.5, False), (5.5, 0.5, False), (5.5, 24, True)]
)
def test_a_dense_knot_is_an_object_unless_it_shares_no_motion(parallax, km_s, is_warm):
    """As ω Centauri, the Orion Nebula Cluster and Praesepe are; and Praesepe with the field's velocities."""
    scene = scene_with([], [])
    theta = typical_component(scene.patch, np.zeros(2), 0.1, 5000, np.array([1, 3, parallax]))
    theta[LOG_DISPERSION] = np.log(km_s * parallax / sphere.KM_S)
    assert scene.component(theta).is_warm == is_warm


def test_a_slice_in_parallax_does_not_shift_the_cluster():
    stars = vstack([field(30_000, radius=0.8), cluster_table(0, 100, -35, 2, 1, 3, 600)])
    (row,) = starkin.search(stars[(stars["parallax"] > 0.5) & (stars["parallax"] < 1.5)]).objects
    own = stars["parallax"][(stars["true_group"] == 0) & (stars["parallax"] > 0.5)]
    assert row["parallax"] == pytest.approx(0.5, abs=0.008) and np.median(own) > 0.53


@pytest.mark.parametrize("method", ["likelihood", "kmeans"])
def test_the_far_disc_of_a_thinly_filled_sky_is_no_object(method):
    sky = starkin.simulate("sky", stars=400_000, radius=180, clusters=0)
    sky = sky[np.abs(directions(sky) @ sphere.GALACTIC[2]) < np.sin(np.radians(20))]
    assert not len(starkin.search(sky, method=method, streams=False).objects)


def test_chance_is_greater_in_the_plane():
    plane, pole = CHANCE.log_rate(15, np.array([0, 90]), 1e4)
    assert plane > pole + np.log(100) and CHANCE.log_rate(16, np.array(0), 1e4) < plane


def holding(own, count, evidence):
    stars = np.zeros(count, STAR)
    stars["row"] = np.arange(count)
    return Candidate(own, stars, np.ones(count), np.ones(count), evidence)


def test_thin_outskirts_are_a_repeat_and_a_dense_knot_is_a_child():
    whole = holding(body(radius_deg=0.6, members=500), 500, 900)
    outskirts = holding(body(ra=100.8, radius_deg=0.3, members=30), 30, 50)
    knot = holding(body(ra=100.8, radius_deg=0.05, members=30), 30, 50)
    assert without_repeats([outskirts, whole], FOR_SKETCHES) == [whole]
    assert without_repeats([knot, whole], FOR_SKETCHES) == [whole, knot]


def test_a_compact_cluster_is_not_fitted_on_the_thin_tier_of_a_wide_neighbour(monkeypatch):
    monkeypatch.setattr("starkin.astrometry.cones._CROWDED_STARS", (np.inf, 4000, np.inf))
    stars = read_stars(Columns.read(field(8000, centre=(100, 0), radius=2)), Ledger())
    sky = Sky.of(*sort_stars(stars, Ledger()))
    skies = [sky, *map(sky.subset, tiers(sky.stars))]
    wide, compact = body(radius_deg=0.4, parallax=2.0), body(radius_deg=0.15, parallax=2.0, pmra=5.0)
    assert [(cone.tier, len(cone.served)) for cone in plan_cones(skies, [wide, compact])] == [(2, 1), (0, 1)]


def test_a_dense_sketch_inside_a_wide_one_is_left_for_its_cone_to_judge():
    wide = holding(body(radius_deg=1.0, dispersion=0.25, members=150), 150, 160)
    dense = holding(body(radius_deg=0.07, members=40), 40, 130)
    assert without_repeats([dense, wide], FOR_SKETCHES) == [wide, dense]


def test_a_core_that_cannot_be_listed_stays_with_its_halo(monkeypatch):
    core = cluster_table(1, 100, -35, 1, 9, -6, 7, radius_pc=0.4, km_s=0.4)
    halo = cluster_table(0, 100.1, -35, 1, 9, -6, 90, radius_pc=5, km_s=0.4)
    scene = scene_with([core, halo], [])
    for place, radius_deg, members in (0, 0.02, 7), (0.08, 0.3, 90):
        theta = typical_component(scene.patch, np.array([place, 0]), radius_deg, members, np.array([9, -6, 1.0]))
        scene.exchange([], [scene.component(theta)])
    monkeypatch.setattr("starkin.astrometry.inference.objects.same_groups", lambda bodies: [[0], [1]])
    monkeypatch.setattr("starkin.astrometry.inference.objects.log_expected_false", lambda *_: np.log(0.01))
    assert len(candidates(scene)) == 2
    monkeypatch.setattr("starkin.astrometry.inference.objects.log_expected_false", lambda *_: np.log(0.5))
    (whole,) = candidates(scene)
    assert np.isin(core["source_id"], whole.stars["source_id"][whole.probability > 0.5]).all()
