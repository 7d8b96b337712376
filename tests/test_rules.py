"""Each rule that lies outside the likelihood, on a case that comes out right with it and wrong without it."""

import numpy as np
import pytest
from astropy.table import vstack
from helpers import cluster_table, field

import starkin
from starkin.astrometry.inference.evidence import evidence_for_object
from starkin.astrometry.inference.scene import Scene
from starkin.astrometry.model.field import FIXED
from starkin.astrometry.model.field_fit import fit_field
from starkin.astrometry.model.priors import typical_component
from starkin.astrometry.sky.index import directions
from starkin.astrometry.sky.patch import Patch
from starkin.core import sphere
from starkin.io.columns import Columns
from starkin.io.ledger import Ledger
from starkin.io.stars import read_stars


def search(*tables):
    return starkin.search(vstack(tables), physics=False, streams=False, workers=1).objects


@pytest.fixture
def switch_off(monkeypatch):
    return lambda name, value: monkeypatch.setattr(f"starkin.astrometry.{name}", value)


def spread_over_the_field(count, group=0, **cluster):
    """So many stars of a group that is much wider than the field."""
    stars = cluster_table(group, 100, -35, pmra=9, pmdec=-6, **cluster)
    return stars[sphere.separation(directions(stars), sphere.direction(100, -35)) < 0.6][:count]


def test_a_warm_knot_is_field(switch_off):
    tables = field(6000, radius=0.6, seed=1), cluster_table(0, 100, -35, 1, 12, -9, 150, radius_pc=2, km_s=12)
    assert not len(search(*tables))
    switch_off("inference.scene.is_warm", lambda *_: False)
    assert len(search(*tables)) == 1


def test_a_wide_far_clump_that_moves_along_the_plane_is_the_disc(switch_off):
    ra, dec = sphere.ra_dec(sphere.direction(240, 0) @ sphere.GALACTIC)
    along_plane = sphere.axes(ra, dec)[:2] @ (sphere.axes(240, 0)[0] @ sphere.GALACTIC)
    clump = cluster_table(0, ra, dec, 8, *(4.5 * along_plane), 500, radius_pc=200, km_s=2)
    tables = starkin.simulate("sky", stars=8000, centre=(ra, dec), radius=3, clusters=0), clump
    assert not len(search(*tables))
    switch_off("candidate._DISC_RISING", 0.0)
    assert len(search(*tables)) == 1


def test_tails_are_not_other_clusters(switch_off):
    tables = field(9000, radius=1.4), cluster_table(0, 100, -35, 0.7, -2.5, 8, 2500, radius_pc=1.8, shape="tails")
    assert search(*tables)["n_members"].tolist() == [pytest.approx(2500, rel=0.05)]
    switch_off("inference.outskirts._SHALLOW", np.inf)
    assert len(search(*tables)) > 1


def test_two_clusters_that_move_alike_stay_two():
    pair = [cluster_table(at, 100, -35 + 0.6 * at, 1, -2.5, 8, 600 // 3**at, radius_pc=2) for at in (0, 1)]
    assert search(field(9000, radius=1.4), *pair)["n_members"].tolist() == pytest.approx([600, 200], rel=0.15)


def test_four_stars_are_a_multiple_star(switch_off):
    tables = field(6000, radius=0.6, seed=1), cluster_table(0, 100, -35, 0.3, 40, -30, 4, radius_pc=0.3, km_s=0.2)
    assert not len(search(*tables))
    switch_off("inference.objects.FEWEST_MEMBERS", 0.0)
    assert search(*tables)["n_members"].tolist() == [4]


def test_the_stars_of_a_close_pair_count_once(switch_off):
    primaries = cluster_table(0, 100, -35, 0.7, 9, -6, 12, radius_pc=1.5)
    companions = primaries.copy()
    companions["source_id"] += 100
    companions["dec"] += 3 / 3600
    sky = field(6000, radius=0.6, seed=1)
    (alone,), (paired,) = (
        search(sky, *stars)["astrometric_evidence"] for stars in ([primaries], [primaries, companions])
    )
    assert paired == pytest.approx(alone, rel=0.3)
    switch_off("inference.evidence._RICH", -1)
    assert search(sky, primaries, companions)["astrometric_evidence"][0] > 1.7 * alone


def test_a_cold_core_does_not_take_the_credit_for_a_clump_of_the_background(switch_off):
    tables = field(6000, radius=0.6, seed=1), cluster_table(0, 100, -35, 2, 1, 3, 90, radius_pc=3, km_s=3)
    (evidence,) = search(*tables)["astrometric_evidence"]
    switch_off("model.clumps.advantage_without", lambda *_: 0.0)
    assert search(*tables)["astrometric_evidence"][0] > evidence + 3


def test_a_group_with_no_centre_is_no_object(switch_off):
    def listed(seed):
        group = spread_over_the_field(20, group=seed, kpc=0.8, members=400, radius_pc=25)
        return (np.abs(search(field(6000, radius=0.6, seed=seed), group)["pmra"] - 9) < 1).any()

    assert sum(map(listed, range(6))) <= 1  # twenty stars sometimes gather by chance
    switch_off("model.clumps.gain_from_loose_group", lambda *_: -np.inf)
    assert all(map(listed, range(6)))


def test_a_lukewarm_sheet_is_a_term_of_the_field(switch_off):
    tables = field(6000, radius=0.6, seed=1), spread_over_the_field(60, kpc=1, members=1500, radius_pc=30, km_s=2.8)
    assert not len(search(*tables))
    switch_off("inference.absorbed.FEWEST_FOR_A_TERM", np.inf)
    assert len(search(*tables)) == 1


def test_quasars_that_a_fit_has_taken_from_the_field_are_no_object(switch_off):
    sky = field(20_000, centre=(190, 30))
    patch = Patch.of(read_stars(Columns.read(sky), Ledger()), sphere.direction(190, 30))
    scene = Scene(patch)
    quasars = scene.field.parts()[-FIXED] / scene.field_density
    scene.set_field(fit_field(patch, weights=1 - np.minimum(5 * quasars, 1)))
    start = typical_component(patch, np.zeros(2), patch.radius_deg, quasars.sum(), np.zeros(3))
    (sheet,) = scene.components_of(scene.fit(start[None])[0])
    scene.exchange([], [sheet])
    assert scene.members(sheet) > 200 and evidence_for_object(scene, [sheet]).localised < 8
    switch_off("model.clumps.AT_REST", 1e-9)
    assert evidence_for_object(scene, [sheet]).localised > 30
