import numpy as np
import pytest
from astropy.table import vstack
from helpers import cluster_table

import starkin
from starkin.astrometry.sky.index import directions
from starkin.astrometry.streams.kalman import Step
from starkin.astrometry.streams.link import _joined
from starkin.core import sphere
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
    assert len(found.plot(0).axes) == 6


def test_tails_are_linked_to_their_cluster():
    tails = stream_table(0, (200, 20), 2)
    near = tails[np.argsort(sphere.separation(directions(tails), sphere.direction(200, 20)))[:100]]
    globular = cluster_table(
        1, 200, 20, 12, np.median(near["pmra"]), np.median(near["pmdec"]), 800, radius_pc=6, km_s=2
    )
    objects = starkin.search(vstack([halo((200, 20)), tails, globular])).objects
    assert sorted(objects["kind"]) == ["compact", "stream"]
    assert objects["parent_id"][objects["kind"] == "stream"][0] == objects["object_id"][objects["kind"] == "compact"][0]


def test_clusters_leave_no_streams():
    """Their outskirts and faint members move together, and pass for far stars."""
    places = [(192, 20, 7, 1500), (200, 26, 2.8, 400), (207, 19, 3, 300), (200, 13, 7, 1200), (198, 19, 2.5, 90)]
    clusters = [
        cluster_table(at, ra, dec, kpc, -4 - at, at - 3, members, radius_pc=4)
        for at, (ra, dec, kpc, members) in enumerate(places)
    ]
    field = starkin.simulate("sky", stars=40_000, centre=(200, 20), radius=14, clusters=0)
    assert starkin.search(vstack([field, *clusters])).objects["kind"].tolist() == ["compact"] * 5


def test_the_plane_of_the_disc_is_no_stream():
    assert not len(
        starkin.search(starkin.simulate("sky", stars=700_000, centre=(264, -26), radius=6, clusters=0)).objects
    )


def test_a_track_that_crosses_at_an_angle_leaves_no_steps_behind():
    def steps(heading, evidences):
        frames = [
            np.array([[np.cos(heading), np.sin(heading), 0], [-np.sin(heading), np.cos(heading), 0], [0, 0, 1]])
            @ sphere.axes(3 * at * np.cos(heading), 3 * at * np.sin(heading))
            for at in range(-3, 4)
        ]
        motion = np.array([7 * np.cos(heading), -7 * np.sin(heading), 0.1])
        return [Step(frame, motion, 0.01, 0.2, 0.1, evidence) for frame, evidence in zip(frames, evidences)]

    joined, evidence = _joined((steps(0, [50] * 7), 300), (steps(0.8, [-2, -2, -2, 30, -2, -2, -2]), 30))
    assert [step.evidence for step in joined] == [50] * 7 and evidence == 300


def test_gd1(data):
    """The first file is cut tightly in motion, and the stream runs askew to the axes of that cut."""
    for name, length in ("gd1.csv.gz", 42), ("gd1_strip.csv.gz", 8):
        (row,) = starkin.search(data / "gaia/fields" / name, known=data / "gaia/catalogues/galstreams").objects
        assert (row["kind"], row["known_name"]) == ("stream", "GD-1") and row["length_deg"] >= length
