"""The default search on planted clusters, on fields with none, and beside HDBSCAN with the significance test."""

from multiprocessing import get_context

import numba
import numpy as np
from astropy.table import vstack
from common import BLANK, DUSTY, run_sections, verdict
from peer import peer
from threadpoolctl import threadpool_limits

import starkin
from starkin.astrometry.inference import moves
from starkin.astrometry.inference.objects import candidates
from starkin.astrometry.inference.scene import Scene
from starkin.astrometry.inference.significance import log_expected_false
from starkin.astrometry.model.priors import typical_component
from starkin.astrometry.plan import Plan
from starkin.astrometry.sky.index import directions
from starkin.astrometry.sky.patch import Patch
from starkin.core import sphere
from starkin.experiments.inject_sky import PLANTED, Plant, is_planted, plant, recover
from starkin.io.read import read_table
from starkin.kernels import star_matrix as m
from starkin.mocks.galaxy import velocity_for
from starkin.mocks.planted import SHAPES, cluster
from starkin.mocks.sky import as_table, light_up

SEED = 41
DISTANT_MEMBERS = (10, 16, 25, 40, 80)
SKIES = [starkin.search(path)._sky for path in BLANK]


def trial(job):
    members, shape, index, with_peer = job
    numba.set_num_threads(1)
    rng, sky = np.random.default_rng([SEED, members, index]), SKIES[index % 4]
    stars = plant(sky, Plant(members, rng.uniform(1.5, 5), 3, shape, photometry=False), rng)
    with threadpool_limits(1):
        false, found = recover(stars, len(sky), Plan())
        true = stars["file"] == PLANTED
        theirs = with_peer and any((true & own).sum() >= max(3, own.sum() / 3) for own in peer(stars))
    listed = false <= 0.05
    return listed, theirs, np.c_[found.probability, found.stars["file"] == PLANTED] if listed else np.empty((0, 2))


def members_at(level, sizes, chances):
    return np.exp(np.interp(level, np.maximum.accumulate(chances), np.log(sizes), left=np.nan, right=np.nan))


def planted():
    sizes, ours, theirs, pairs = (8, 12, 16, 24, 32, 48, 72), [], [], []
    with get_context("spawn").Pool() as pool:
        for members in sizes:
            listed, other, rows = zip(
                *pool.map(trial, [(members, "plummer", index, index < 40) for index in range(200)])
            )
            ours, theirs, pairs = [*ours, np.mean(listed)], [*theirs, np.mean(other[:40])], [*pairs, *rows]
            verdict(f"  {members} members", f"{ours[-1]:.2f} found; HDBSCAN {theirs[-1]:.2f}")
        half, most = members_at(0.5, sizes, ours), members_at(0.9, sizes, ours)
        verdict("Members for half", f"{half:.1f}; HDBSCAN {members_at(0.5, sizes, theirs):.0f}", "16", half <= 16)
        verdict("Members for 90%", f"{most:.1f}", "32", most <= 32)
        for shape in SHAPES[1:]:
            shares = [
                np.mean([one[0] for one in pool.map(trial, [(n, shape, i, False) for i in range(80)])])
                for n in (16, 32)
            ]
            verdict(f"Found at 16 and 32 members, {shape}", np.round(shares, 2))
    probability, true = np.concatenate(pairs).T
    bins = np.minimum(probability * 10, 9).astype(int)
    gaps = np.array([true[bins == at].mean() - probability[bins == at].mean() for at in range(1, 10)])
    verdict("Share of true members less probability, by tenths", gaps.round(2), "within 0.1", np.abs(gaps).max() <= 0.1)


def from_the_truth(stars, searched):
    """The expected_false of a fit that starts at the planted stars' own place, size and motion."""
    patch = Patch.of(stars, sphere.mean_direction(np.asarray(directions(stars))))
    scene = Scene(patch)
    true = patch.data[:, (stars["file"][patch.source] == PLANTED) & patch.real].astype(float)
    place = np.median(true[:2], axis=1)
    radius = np.median(np.hypot(*(true[:2] - place[:, None])))
    kinematics = np.average(true[m.U : m.P + 1], axis=1, weights=1 / true[m.C_UU : m.C_PP + 1])
    moves.add(scene, typical_component(patch, place, radius, true.shape[1], kinematics))
    moves.settle(scene, scene.components)
    own = [one for one in candidates(scene) if is_planted(one)]
    return np.exp(min((log_expected_false(one, searched) for one in own), default=np.inf))


def seeding_trial(index):
    rng, sky = np.random.default_rng([SEED, index]), SKIES[3]
    stars = plant(sky, Plant((16, 24, 32)[index % 3], rng.uniform(1.5, 5), 3, photometry=False), rng)
    with threadpool_limits(1):
        return recover(stars, len(sky), Plan(streams=False))[0] <= 0.05, from_the_truth(stars, len(sky)) <= 0.05


def seeding():
    """In the most crowded blank cone: how many of the missed clusters only lacked a seed."""
    with get_context("fork").Pool() as pool:
        blind, told = np.transpose(pool.map(seeding_trial, range(300)))
    figure = f"{(told & ~blind).sum()} of the {(~blind).sum()} missed among {len(blind)}"
    verdict("Clusters that clear the threshold only from the truth", figure)


def distant_trial(index):
    """Ten old objects in a simulated halo. For each: its members, and whether it is listed. Then the other objects."""
    rng = np.random.default_rng([SEED, index])
    centre = sphere.direction(rng.uniform(0, 360), rng.uniform(30, 80)) @ sphere.GALACTIC
    sky = starkin.simulate("sky", stars=100_000, centre=sphere.ra_dec(centre), clusters=0, seed=SEED + index)
    sizes = np.resize(DISTANT_MEMBERS, 10)
    tables = [sky]
    for group, (members, place) in enumerate(zip(sizes, rng.choice(np.asarray(directions(sky)), len(sizes)))):
        kpc = np.exp(rng.uniform(np.log(15), np.log(150)))
        velocity = velocity_for(place, kpc, *rng.normal([0, -150], 150) / sphere.KM_S / kpc, 0)
        radius_pc = np.exp(rng.uniform(np.log(6), np.log(2 * kpc)))
        stars = light_up(cluster(place, kpc, velocity, members, rng, radius_pc=radius_pc, km_s=3), True, rng)
        tables.append(as_table(stars, np.full(members, group), 10**7 * (group + 1)))
    table = vstack(tables, metadata_conflicts="silent")
    found = starkin.search(table, physics=False, streams=False, workers=1)
    finds = starkin.score(found, truth=table, larger_than=0).finds
    real = finds["cluster"][finds["homogeneity"] > 0.3]
    return sizes, np.isin(np.arange(len(sizes)).astype(str), real), len(found.objects) - len(real)


def distant():
    """Globulars and dwarf galaxies at 15 to 150 kpc, most of which have no bright star."""
    with get_context("fork").Pool() as pool:
        sizes, are_found, others = map(np.array, zip(*pool.map(distant_trial, range(20))))
    shares = [round(float(are_found[sizes == members].mean()), 2) for members in DISTANT_MEMBERS]
    verdict(f"Found with {DISTANT_MEMBERS} members", f"{shares}; other objects in 20 skies: {others.sum()}")


def chance_in(job):
    kind, index = job
    if kind == "shuffled":
        table = read_table([*BLANK, DUSTY][index % 5])
        order = np.random.default_rng([SEED, index]).permutation(len(table))
        table["ra"], table["dec"] = table["ra"][order], table["dec"][order]
    else:
        rng = np.random.default_rng([SEED, index])
        towards = sphere.direction(rng.uniform(0, 360), rng.choice([-1, 1]) * 80 * rng.random() ** 2) @ sphere.GALACTIC
        table = starkin.simulate("sky", stars=100_000, centre=sphere.ra_dec(towards), clusters=0, seed=SEED + index)
    return np.array(starkin.search(table, fdr=1, workers=1).objects["expected_false"])


def false_alarms():
    with get_context("spawn").Pool() as pool:
        for kind, runs in ("shuffled", 200), ("simulated", 100):
            false = np.concatenate(pool.map(chance_in, [(kind, index) for index in range(runs)]))
            pairs = [(int((false <= level).sum()), level * runs) for level in (0.01, 0.05, 0.2, 1)]
            figure = ", ".join(f"{count} against {expected:g}" for count, expected in pairs)
            verdict(
                f"False objects against expected_false, {runs} {kind} fields",
                figure,
                "twice",
                all(a <= 2 * b for a, b in pairs),
            )


if __name__ == "__main__":
    run_sections(planted=planted, seeding=seeding, distant=distant, false_alarms=false_alarms)
