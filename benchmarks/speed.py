"""The search of real data beside its fastest peer, in CPU time on one core; and whole commands, by the clock."""

import tempfile
import time

import numba
import numpy as np
import pandas as pd
from common import BLANK, DATA, FIELDS, command, process, run_sections, verdict
from peer import peer, peer_on_tiles
from scoring import MEMBER, members_of, score_cores
from threadpoolctl import threadpool_limits

import starkin
from starkin.io.read import read_table

GAIA = DATA / "gaia"
AS_THE_PEER = {"physics": False, "streams": False, "workers": 1}


def cpu_seconds(function):
    start = time.process_time()
    result = function()
    return time.process_time() - start, result


def warm_up():
    """Neither side pays for loading its kernels."""
    numba.set_num_threads(1)
    threadpool_limits(1)
    found = starkin.search(GAIA / "sky/nearby.parquet", region="60,10,50")
    peer(found._sky.stars[:3000])


def compare(what, stars, ours, theirs, target):
    figure = f"{ours:.1f} s, {1e6 * ours / stars:.0f} µs a star; the peer {theirs:.1f} s, so {theirs / ours:.1f}x"
    verdict(what, figure, f"{target}x", theirs > target * ours)


def half_sky():
    stars = pd.read_parquet(GAIA / "sky/bright_half.parquet")
    ours, found = cpu_seconds(lambda: starkin.search(stars, **AS_THE_PEER))
    theirs, clusters = cpu_seconds(lambda: peer_on_tiles(stars.to_records()))
    compare("The bright half-sky", len(stars), ours, theirs, 10)
    everything = cpu_seconds(lambda: starkin.search(stars, workers=1))[0]
    verdict("With physics and streams", f"{everything / ours:.2f} times as long", "2", everything < 2 * ours)

    cores = pd.read_csv(GAIA / "sky/bright_half_cores.csv")
    sizes = list(map(len, clusters))
    peers = pd.DataFrame({"object_id": np.repeat(np.arange(len(sizes)), sizes), "probability": MEMBER})
    peers["source_id"] = stars["source_id"].to_numpy()[np.concatenate(clusters)]
    counts = [score_cores(cores, members)["recovered"].sum() for members in (members_of(found, stars), peers)]
    verdict("Clusters recovered", f"{counts[0]} among {len(found.objects)}; the peer {counts[1]} among {len(sizes)}")


def in_cones(what, tables, target):
    ours = theirs = count = 0
    for table in tables:
        seconds, found = cpu_seconds(lambda table=table: starkin.search(table, **AS_THE_PEER))
        ours += seconds
        theirs += cpu_seconds(lambda found=found: peer(found._sky.stars))[0]
        count += len(found._sky)
    compare(what, count, ours, theirs, target)


def plane():
    in_cones("157 cones in the plane", map(pd.read_parquet, sorted((GAIA / "plane_dr3").glob("*.parquet"))), 3)


def sparse():
    in_cones("Four blank cones and NGC 2323", map(read_table, [*BLANK, FIELDS / "ngc_2323.fits"]), 10)
    in_cones("A simulated field of 400,000 stars", [starkin.simulate("sky", stars=400_000, seed=41)], 10)


def commands():
    def seconds(*arguments, repeats=1):
        with tempfile.TemporaryDirectory() as folder:
            return min(command("search", *arguments, "-o", folder, "--overwrite")[0] for _ in range(repeats))

    libraries = "import astropy.table, hpgeom, numba, pyarrow.parquet, scipy.ndimage, scipy.spatial"
    verdict("Importing the libraries alone", f"{min(process('-c', libraries)[0] for _ in range(5)):.2f} s")
    cone = seconds(BLANK[0], repeats=5)
    verdict("A cone of 4,773 stars, with its report", f"{cone:.2f} s", "1.5", cone < 1.5)
    verdict("The plane's 157 cones as one sky", f"{seconds(GAIA / 'plane_dr3'):.0f} s")
    verdict("The same with --each --no-report", f"{seconds(GAIA / 'plane_dr3', '--each', '--no-report'):.0f} s")


if __name__ == "__main__":
    warm_up()
    run_sections(half_sky=half_sky, plane=plane, sparse=sparse, commands=commands)
