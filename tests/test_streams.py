from dataclasses import replace

import numpy as np
import pytest
from astropy.table import vstack
from helpers import cluster_table

import starkin
from starkin.astrometry.candidate import GAP, TRACK, Body, Candidate, no_details
from starkin.astrometry.inference.bodies import body_of
from starkin.astrometry.inference.scene import Scene
from starkin.astrometry.match.sheets import as_one, join_sheets
from starkin.astrometry.model.priors import peak_share, typical_component
from starkin.astrometry.sky.index import Sky, directions, sort_stars, velocities_of
from starkin.astrometry.sky.patch import Patch
from starkin.astrometry.streams import grow
from starkin.astrometry.streams.backdrop import Known
from starkin.astrometry.streams.density import Sample, find_gaps
from starkin.astrometry.streams.link import distinct
from starkin.astrometry.streams.population import Diagram
from starkin.astrometry.streams.start import ALONG, MODULUS, in_frame, on_orbit
from starkin.core import sphere
from starkin.io.columns import Columns
from starkin.io.ledger import Ledger
from starkin.io.stars import STAR, read_stars
from starkin.mocks import planted
from starkin.mocks.sky import as_table, light_up


def stream_table(group, centre, seed):
    rng, towards = np.random.default_rng(seed), sphere.direction(*centre)
    velocity = planted.stream_velocity(towards, 12, rng)
    stars = light_up(planted.stream(towards, 12, velocity, 1200, rng, length_deg=24, km_s=1), True, rng)
    stars = stars[sphere.separation(directions(stars), towards) < 14]
    return as_table(stars, np.full(len(stars), group), 10**7 * (group + 1))


def halo(centre):
    return starkin.simulate("sky", stars=200_000, centre=centre, radius=14, clusters=0)


@pytest.mark.parametrize("centre", [(0, -20), (0, 90)])
def test_crossing_streams_survive_a_gap(centre):
    first, second = stream_table(0, centre, 1), stream_table(1, centre, 4)
    apart = sphere.separation(directions(first), sphere.direction(*centre))
    stars = vstack([halo(centre), first[(apart < 4) | (apart > 7)], second])
    found = starkin.search(stars)
    finds = starkin.score(found, truth=stars).finds
    assert found.objects["kind"].tolist() == ["stream"] * 2 and sorted(finds["cluster"]) == ["0", "1"]
    assert (
        (found.objects["length_deg"] > 18).all()
        and (finds["homogeneity"] > 0.8).all()
        and (finds["completeness"] > 0.6).all()
    )
    path = directions(found.tracks[found.tracks["object_id"] == finds["id"][finds["cluster"] == "1"][0]])
    assert np.median(sphere.separation(np.asarray(directions(second))[:, None], np.asarray(path)).min(axis=1)) < 0.4
    on_sky, along, *_ = found.plot(0).axes
    assert along.get_xlabel() == "degrees along" and on_sky.get_legend().get_texts()[0].get_text().startswith("field: ")

    for row in found.objects:
        track, members, gaps = (
            table[table["object_id"] == row["object_id"]] for table in (found.tracks, found.members, found.gaps)
        )
        assert np.median(track["distance_pc"]) == pytest.approx(12_000, rel=0.25)
        assert np.std(members["across_deg"]) == pytest.approx(row["width_deg"], rel=0.5)
        # A member lies at its place along the track, and the pole is a right angle from both.
        nearest = np.abs(members["along_deg"][:, None] - track["along_deg"]).argmin(axis=1)
        assert np.median(sphere.separation(directions(members), np.asarray(directions(track))[nearest])) < 0.5
        pole = sphere.direction(row["pole_ra"], row["pole_dec"])
        assert np.abs(directions(track) @ pole).max() < 0.03
        if members["true_group"][0] == 0:
            middles = [
                np.interp(gaps["along_deg"], track["along_deg"], axis) for axis in np.asarray(directions(track)).T
            ]
            from_centre = sphere.separation(np.transpose(middles), sphere.direction(*centre))
            assert (np.abs(from_centre - 5.5) < 1).sum() == 2


def test_tails_are_linked_to_their_cluster_and_show_no_gap_there():
    tails = stream_table(0, (200, 20), 2)
    # The mock is truly thin where its stars were released, so the cluster is put further along.
    along = tails[np.argmin(np.abs(sphere.separation(directions(tails), sphere.direction(200, 20)) - 5))]
    near = tails[np.argsort(sphere.separation(directions(tails), sphere.direction(along["ra"], along["dec"])))[:100]]
    ra, dec, pmra, pmdec = (np.median(near[name]) for name in ("ra", "dec", "pmra", "pmdec"))
    globular = cluster_table(1, ra, dec, 12, pmra, pmdec, 800, radius_pc=12, km_s=2)
    found = starkin.search(vstack([halo((200, 20)), tails, globular]))
    at_cluster = found.tracks["along_deg"][np.argmax(directions(found.tracks) @ sphere.direction(ra, dec))]
    assert (np.abs(found.gaps["along_deg"] - at_cluster) > 2).all()
    objects = found.objects
    assert sorted(objects["kind"]) == ["compact", "stream"]
    assert objects["parent_id"][objects["kind"] == "stream"][0] == objects["object_id"][objects["kind"] == "compact"][0]


def test_a_small_dense_lump_does_not_make_a_wide_object_dense():
    stars = vstack([halo((200, 20))[:20_000], cluster_table(0, 200, 20, 12, 3, -4, 200, radius_pc=150)])
    scene = Scene(Patch.of(read_stars(Columns.read(stars), Ledger()), sphere.direction(200, 20)))
    for radius_deg, members in (0.7, 200), (0.005, 4):
        theta = typical_component(scene.patch, np.zeros(2), radius_deg, members, np.array([3, -4, 0.08]))
        scene.exchange([], [scene.component(theta)])
    wide, lump = (peak_share(one.theta) for one in scene.components)
    assert body_of(scene, scene.components).peak == wide < lump / 100


def test_clusters_leave_no_streams():
    """Their outskirts and faint members move together, and pass for far stars."""
    places = [(192, 20, 7, 1500), (200, 26, 2.8, 400), (207, 19, 3, 300), (200, 13, 7, 1200), (198, 19, 2.5, 90)]
    clusters = [
        cluster_table(at, ra, dec, kpc, -4 - at, at - 3, members, radius_pc=4)
        for at, (ra, dec, kpc, members) in enumerate(places)
    ]
    field = starkin.simulate("sky", stars=40_000, centre=(200, 20), radius=14, clusters=0)
    assert starkin.search(vstack([field, *clusters])).objects["kind"].tolist() == ["compact"] * 5


def stretch(ras, decs, first_row, evidence, pmra=2.0):
    """A stream along these places, which are a degree apart, with a star at each."""
    track, stars, details = np.zeros(len(ras), TRACK), np.zeros(len(ras), STAR), no_details(len(ras))
    for rows in track, stars:
        rows["ra"], rows["dec"], rows["pmra"] = ras, decs, pmra
    stars["row"] = first_row + np.arange(len(ras))
    track["along_deg"] = details["along_deg"] = np.arange(len(ras))
    details["across_deg"] = 0.1
    body = Body(directions(track)[0], np.zeros(3), 0.1, 0.2, 0.1, 0.02, np.zeros(6), len(ras), 0.1, 0.1)
    body = replace(body, track=track, gaps=np.array([(7, 1, 1, 5)], GAP))
    return Candidate(body, stars, np.ones(len(ras)), np.ones(len(ras)), evidence, details=details)


@pytest.mark.parametrize("ras", [np.arange(39, 51), np.arange(50, 38, -1), np.arange(10, 22), np.arange(21, 9, -1)])
def test_a_stream_that_continues_another_is_joined_to_it(ras):
    (whole,) = distinct([stretch(ras, 0, 100, 20), stretch(np.arange(20, 41), 0, 0, 500)])
    first = min(ras.min(), 20)
    assert whole.body.track["ra"].tolist() == list(range(first, first + 31))
    assert whole.body.track["along_deg"] == pytest.approx(np.arange(31), abs=0.01)
    assert whole.details["along_deg"] == pytest.approx(whole.stars["ra"] - first, abs=0.01)
    assert sorted(whole.body.gaps["along_deg"] + first) == pytest.approx(sorted([27, ras[7]]), abs=0.01)
    assert whole.details["across_deg"][-1] == pytest.approx(0.1 * (ras[1] - ras[0]))


def test_streams_that_only_meet_stay_apart():
    main = stretch(np.arange(20, 41), 0, 0, 500)
    assert len(distinct([main, stretch(np.arange(40, 52), 0, 100, 20, pmra=4)])) == 2
    assert len(distinct([main, stretch(np.full(12, 40), np.arange(12), 100, 20)])) == 2


def test_the_plane_of_the_disc_is_no_stream():
    assert not len(
        starkin.search(starkin.simulate("sky", stars=700_000, centre=(264, -26), radius=6, clusters=0)).objects
    )


def test_what_grows_towards_the_edge_of_the_data_is_no_stream():
    """Far stars that dust has not reddened are commonest at the edges of a strip along the plane."""
    sky = starkin.simulate("sky", stars=300_000, centre=(120, -30), radius=25, clusters=0, seed=5)
    heights = sphere.direction(sky["ra"].value, sky["dec"].value) @ sphere.GALACTIC[2]
    assert not len(starkin.search(sky[np.abs(heights) < np.sin(np.radians(3))], physics=False).objects)


def test_a_first_guess_follows_the_orbit():
    """The mock's potential is another, and its stars stray a little from their progenitor's orbit."""
    rng, centre = np.random.default_rng(3), sphere.direction(200, 40)
    velocity = planted.stream_velocity(centre, 9, rng)
    stars = planted.stream(centre, 9, velocity, 2000, rng, length_deg=16, km_s=0.3)
    relative = (velocity - sphere.SUN_VELOCITY) @ sphere.GALACTIC
    motion = (relative - (relative @ centre) * centre) / (sphere.KM_S * 9)
    start = on_orbit(centre, motion, 5 * np.log10(900), velocity @ sphere.GALACTIC @ centre)
    along, across = in_frame(start.frame, directions(stars))
    assert abs(np.polyfit(along, across, 1)[0]) < 0.15
    assert start.slopes[MODULUS] == pytest.approx(np.polyfit(along, -5 * np.log10(stars["parallax"]), 1)[0], abs=0.006)
    forwards = np.vecdot(velocities_of(stars), np.cross(start.frame[1], directions(stars)))
    assert start.slopes[ALONG] == pytest.approx(np.polyfit(along, forwards, 1)[0], abs=0.03)


@pytest.mark.parametrize("modulus", [14, 16, 17.5])
def test_colour_odds_average_one_over_the_field(modulus):
    """Otherwise colours would be evidence for a stream, or against one, where there is none."""
    rng = np.random.default_rng(0)
    stars = np.zeros(200_000, STAR)
    stars["mag"], stars["color"] = 21 - rng.exponential(2, len(stars)), rng.uniform(0, 2.2, len(stars))
    stars["gaia_bands"] = 1
    assert Diagram.of(stars).odds(modulus).mean() == pytest.approx(1, abs=0.06)


@pytest.mark.parametrize("modulus", np.arange(12.5, 19.6, 0.5))
def test_colours_do_not_favour_a_population_that_is_too_faint_for_the_data(modulus):
    rng = np.random.default_rng(0)
    stars = np.zeros(50_000, STAR)
    stars["mag"], stars["color"] = 10.5 - rng.exponential(1, len(stars)), rng.uniform(0, 2.5, len(stars))
    stars["gaia_bands"] = 1
    assert Diagram.of(stars).odds(modulus).mean() < 1.1


@pytest.mark.parametrize(("lacks_data", "gaps"), [(False, 1), (True, 0)])
def test_a_hole_in_the_data_is_no_gap(lacks_data, gaps):
    along = np.linspace(0, 30, 300, endpoint=False)
    along = along[np.abs(along - 15.5) > 1.5]
    stars = Sample(along, 0 * along, np.ones(len(along)), np.full(len(along), 1e4))
    middles = np.arange(30) + 0.5
    counts = 1000.0 * ~(lacks_data & (np.abs(middles - 15.5) < 1.5))
    found = find_gaps(stars, Sample(middles, 0 * middles, np.ones(30), counts), 0.01, 30)
    assert found[["along_deg", "length_deg"]].tolist() == [(15.5, 3.0)] * gaps


def test_a_wide_faint_stream_is_found_from_its_globular():
    rng, towards = np.random.default_rng(5), sphere.direction(200, 20)
    velocity = planted.stream_velocity(towards, 14, rng)
    tails = light_up(planted.stream(towards, 14, velocity, 500, rng, length_deg=20, km_s=6), True, rng)
    globular = light_up(planted.cluster(towards, 14, velocity, 500, rng, radius_pc=6, km_s=3), True, rng)
    groups = np.repeat([0, 1], 500)
    stars = vstack([halo((200, 20)), as_table(np.concatenate([tails, globular]), groups, 10**7)])
    found = starkin.search(stars, physics=False)
    (stream,) = found.objects[found.objects["kind"] == "stream"]
    members = found.members[(found.members["object_id"] == stream["object_id"]) & (found.members["probability"] > 0.5)]
    assert stream["width_deg"] > 0.6 and found.objects["kind"][stream["parent_id"]] == "compact"
    assert (members["true_group"] == 0).sum() > 250 and (members["true_group"] == 0).mean() > 0.7


def test_a_stream_is_judged_against_a_field_of_its_own_colours(monkeypatch):
    centre = (0, -20)
    stream = stream_table(0, centre, 1)
    stars = read_stars(Columns.read(vstack([halo(centre), stream])), Ledger())
    middle = stream[np.argsort(sphere.separation(directions(stream), sphere.direction(*centre)))[:30]].as_array()
    true = on_orbit(sphere.direction(*centre), np.median(velocities_of(middle), axis=0), 15.4)
    too_near = replace(true, levels=true.levels - [0, 0, 0, 1.4])
    guesses = []
    first_fit = grow._first_fit
    monkeypatch.setattr(grow, "_first_fit", lambda *given: guesses.append(given[2]) or first_fit(*given))
    ribbon = grow.grow(Sky.of(*sort_stars(stars, Ledger())), Known.of([]), too_near)
    fitted = ribbon.restart().levels[MODULUS]
    assert abs(fitted - too_near.levels[MODULUS]) > 0.7
    assert guesses[-1].levels[MODULUS] == pytest.approx(fitted, abs=0.5)


def test_gd1(data):
    """The first file is cut tightly in motion, and the stream runs askew to the axes of that cut."""
    for name, length in ("gd1.csv.gz", 42), ("gd1_strip.csv.gz", 8):
        (row,) = starkin.search(data / "gaia/fields" / name, known=data / "gaia/catalogues/galstreams").objects
        assert (row["kind"], row["known_name"]) == ("stream", "GD-1") and row["length_deg"] >= length


def piece_of_sheet(step, evidence=100.0):
    centre = sphere.direction(5 * step, 0)
    motion = (1 + 0.2 * step) * sphere.axes(5 * step, 0)[0]
    body = Body(centre, motion, 0.04, 3.0, 0.1, 0.01, np.full(6, 0.01), 500.0, 0.1, 0.1, fills_patch=True)
    stars = np.zeros(1, STAR)
    stars["ra"], stars["row"] = 5 * step, step
    return Candidate(body, stars, np.ones(1), np.ones(1), evidence)


def test_a_sheet_that_was_joined_still_links_by_its_ends():
    """Its motion changes along it, so its far end is unlike its middle."""
    pieces = list(map(piece_of_sheet, range(26)))
    assert len(join_sheets(pieces)) == len(join_sheets([as_one(pieces[:24]), *pieces[24:]])) == 1


def test_a_weak_sheet_stays_a_candidate_but_takes_nothing_in():
    weak = [piece_of_sheet(step, evidence=5.0) for step in (0, 1)]
    assert join_sheets(weak) == weak
    assert [found.evidence for found in join_sheets([weak[0], piece_of_sheet(1)])] == [100]
