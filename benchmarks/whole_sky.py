"""A large sky through the command line: rate, memory, scaling, completeness, bulk files, and kills."""

import gzip
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pyarrow as pa
import pyarrow.csv
from astropy.table import vstack
from common import command, run_sections, timed, verdict
from distributed import LocalCluster
from scipy.special import ndtr

import starkin
from starkin.core.sphere import GALACTIC, SUN, direction, separation
from starkin.io.arrow import to_arrow
from starkin.io.bulk import pieces_of, read_piece
from starkin.io.ledger import Ledger
from starkin.io.read import read_table
from starkin.io.stars import read_stars
from starkin.io.write import write_table
from starkin.mocks.galaxy import THIN_DISC, draw_velocities
from starkin.mocks.planted import cluster
from starkin.mocks.sky import as_table, light_up, radius_holding

SEED, GAIA = 41, 1.468e9  # stars with a motion
BULGE = "274,-31"  # six degrees from the Galactic centre


def searched(folder, *options):
    """Seconds of the search stage, seconds of reading, and the peak memory of any process."""
    _, gigabytes = command(
        "search", folder / "sky", "-o", folder / "run", "--overwrite", "--work", folder / "work", *options
    )
    seconds = json.loads((folder / "run/run.json").read_text())["seconds"]
    return seconds["search"], seconds["read"], gigabytes


def scored(folder):
    """The run's finds beside the truth, and the number of stars in each planted object."""
    planted = vstack(
        [
            (piece := read_table(path)["source_id", "true_group"])[piece["true_group"] >= 0]
            for path in sorted(folder.glob("sky/*.parquet"))
        ]
    )
    finds, sizes = starkin.score(folder / "run", truth=planted).finds, np.bincount(planted["true_group"])
    true = finds[finds["homogeneity"] >= 1 / 3]
    listed, distinct = len(read_table(folder / "run/objects.parquet")), len(set(true["cluster"]))
    figure = f"{distinct} of {len(sizes)} found; {len(true) - distinct} repeats and {listed - len(true)} others listed"
    verdict("  Planted objects", figure)
    return true, sizes


def scaling():
    """In turns, since a shared machine's speed drifts. The method ignores the seed, but a new one resumes nothing."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        command("simulate", "sky", "-o", folder / "sky", "--stars", 10_000_000, "--centre", BULGE, "--seed", SEED)
        pairs = [[searched(folder, "--workers", n, "--seed", 2 * turn + n)[0] for n in (1, 2)] for turn in range(3)]
    ratio = np.median([one / two for one, two in pairs])
    verdict("Two workers over one", f"{ratio:.2f}, from seconds {np.round(pairs).tolist()}", "1.7", ratio >= 1.7)


def completeness(folder):
    """Planted open clusters, by their members, against what inject gives in the same sky at the same threshold."""
    true, sizes = scored(folder)
    found = np.isin(np.arange(len(sizes)).astype(str), true["cluster"])
    cut = max(read_table(folder / "run/objects.parquet")["expected_false"].max(), 0.05)
    is_open = ~np.isin(np.arange(len(sizes)) % 8, (2, 5))
    for low, high in (25, 40), (40, 65), (65, 150):
        own = is_open & (sizes >= low) & (sizes < high)
        trials = starkin.inject(
            folder / "sky", work=folder / "work", members=[int((low * high) ** 0.5)], distances=[1.3, 2.2, 3.8],
            radii=[2, 3.7], trials=8, seed=low,
        ).trials  # fmt: skip
        ours, predicted = found[own].mean(), (trials["expected_false"] <= cut).mean()
        both = (found[own].sum() + predicted * len(trials)) / (own.sum() + len(trials))
        error = np.sqrt(both * (1 - both) * (1 / own.sum() + 1 / len(trials)))
        verdict(
            f"  Open clusters of {low} to {high} stars",
            f"{ours:.2f} of {own.sum()} found; inject gives {predicted:.2f} of {len(trials)}",
            f"within two standard errors, {2 * error:.2f}",
            abs(ours - predicted) <= 2 * error,
        )


def rates():
    micro = {}
    for stars in 10_000_000, 100_000_000:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            command("simulate", "sky", "-o", folder / "sky", "--stars", stars, "--centre", BULGE, "--seed", SEED)
            seconds, reading, gigabytes = searched(folder, "--workers", 2)
            micro[stars], hours = 1e6 * seconds / stars, seconds / stars * GAIA / 3600
            figure = (
                f"{seconds:.0f} s after {reading:.0f} s of partitioning, so Gaia in {hours:.1f} h; {gigabytes:.2f} GB"
            )
            verdict(f"{stars:,} stars, two workers", figure, "3 h, 2 GB", hours <= 3 and gigabytes < 2)
            if stars < 1e8:
                continue
            completeness(folder)
            seconds = searched(folder, "--workers", 2, "--method", "kmeans")[0]
            verdict(
                "The same by k-means",
                f"{seconds:.0f} s, so Gaia in {seconds / stars * GAIA / 3600:.2f} h",
                "1 h",
                seconds / stars * GAIA < 3600,
            )
    ratio = micro[100_000_000] / micro[10_000_000]
    verdict("Time per star at 100 million over that at 10", f"{ratio:.2f}", "within 20%", ratio <= 1.2)


def nearby_objects(centre, radius_deg, count, rng):
    """Clusters and associations at 0.15 to 1 kpc, with radii of 2 to 15 pc, within a cone."""
    for group in range(count):
        ra, dec = centre + radius_deg / 2 * rng.uniform(-1, 1, 2)
        towards = direction(ra, dec)
        kpc, radius_pc, members = np.exp(rng.uniform(*np.log([[0.15, 2, 100], [1, 15, 1500]])))
        position = towards @ GALACTIC.T * kpc + SUN
        (velocity,) = draw_velocities(position[None], np.array([THIN_DISC]), rng)
        stars = light_up(cluster(towards, kpc, velocity, int(members), rng, radius_pc=radius_pc), False, rng)
        stars = stars[separation(direction(stars["ra"], stars["dec"]), direction(*centre)) < radius_deg]
        yield as_table(stars, np.full(len(stars), 1000 + group), 10**8 + 2000 * group)


def behind_patchy_dust(table, rng):
    """Beyond 2 kpc, patches of about half a degree hide from none to half of the stars."""
    waves = rng.standard_normal((3, 12)) / np.radians(0.25)
    phases = direction(table["ra"].value, table["dec"].value) @ waves + rng.uniform(0, 2 * np.pi, 12)
    hidden = ndtr(np.cos(phases).sum(axis=1) / 6**0.5) / 2
    return table[(table["parallax"] > 0.5) | (rng.random(len(table)) > hidden)]


def clumpy():
    """The disc at its real density, behind dust: empty, and with 12 objects for each million stars."""
    stars, centre, far, near = 6_000_000, np.array([190.0, -55]), 48, 12
    radius_deg = radius_holding(direction(*centre), stars)
    costs = []
    for clusters, nearby in (0, 0), (far, near):
        rng = np.random.default_rng(SEED)
        sky = behind_patchy_dust(starkin.simulate("sky", stars=stars, centre=centre, clusters=clusters, seed=SEED), rng)
        sky = vstack([sky, *nearby_objects(centre, radius_deg, nearby, rng)], metadata_conflicts="silent")
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            (folder / "sky").mkdir()
            write_table(sky, folder / "sky/sky.parquet", "parquet")
            _, _, gigabytes = searched(folder, "--workers", 2, "--no-report")
            record = json.loads((folder / "run/run.json").read_text())
        costs.append(sum(record["seconds"][stage] for stage in ("search", "tails", "physics", "describe")))
        figure = f"{record['rows']['objects']} listed in {costs[-1]:.0f} s, {gigabytes:.1f} GB"
        verdict(f"{len(sky):,} stars with {clusters + nearby} objects, two workers", figure)
    apart = f"{1e6 * costs[0] / len(sky):.1f} µs a star and {(costs[1] - costs[0]) / (far + near):.2f} s an object"
    hours = costs[1] / len(sky) * GAIA / 3600
    verdict("All of Gaia", f"{hours:.1f} h, from {apart}", "2 h", hours <= 2)


def bulk():
    rng, arrow = np.random.default_rng(SEED), to_arrow(starkin.simulate("sky", stars=100_000))
    for index in range(152 - arrow.num_columns):  # a third of the archive's cells are null
        arrow = arrow.append_column(
            f"other_{index}",
            pa.array(rng.normal(size=len(arrow)).astype("f4"), mask=np.full(len(arrow), index % 3 == 0)),
        )
    pyarrow.csv.write_csv(
        arrow, text := pa.BufferOutputStream(), pyarrow.csv.WriteOptions(quoting_style="none", include_header=False)
    )
    with tempfile.TemporaryDirectory() as folder:
        path, body = (
            Path(folder, "GaiaSource_000000-000001.csv.gz"),
            text.getvalue().to_pybytes().replace(b",,", b",null,"),
        )
        path.write_bytes(gzip.compress(",".join(arrow.column_names).encode() + b"\n" + body, 6))
        theirs = timed(lambda: subprocess.run(["gunzip", "-c", path], stdout=subprocess.DEVNULL, check=True), 3)[0]
        ours = timed(lambda: read_stars(read_piece(pieces_of(path, 0, "")[0], {}, [])[0], Ledger()), 3)[0]
    verdict("Reading 152 columns with the MD5, over gunzip alone", f"{theirs / ours:.0%}", "80%", theirs / ours >= 0.8)


def sphere():
    """The whole sphere, thinly filled: both poles, the disc's plane, and streams that cross many partitions."""
    with tempfile.TemporaryDirectory() as name:
        folder, options = Path(name), ("--stars", 20_000_000, "--radius", 180, "--streams", 6, "--seed", SEED)
        command("simulate", "sky", "-o", folder / "sky", *options)
        seconds, _, gigabytes = searched(folder, "--workers", 2)
        verdict("20 million stars over the sphere", f"{seconds:.0f} s, {gigabytes:.2f} GB")
        scored(folder)


def same_tables():
    with tempfile.TemporaryDirectory() as name:
        folder, rng, kills = Path(name), np.random.default_rng(SEED), 0
        options = "--stars", 5_000_000, "--centre", "250,10", "--streams", 3, "--seed", SEED
        command("simulate", "sky", "-o", folder / "sky", *options)

        def search(run):
            return "search", folder / "sky", "-o", folder / run, "--work", folder / f"{run}.work", "--overwrite"

        command(*search("one"), "--workers", 1)
        command(*search("two"), "--workers", 2)
        with (
            patch.dict(os.environ),  # Dask's settings for its workers would slow every later run
            LocalCluster(n_workers=3, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as workers,
        ):
            command(*search("cluster"), "--scheduler", workers.scheduler_address)
        for _ in range(10):
            arguments = [sys.executable, "-m", "starkin", *search("killed"), "--quiet"]
            child = subprocess.Popen(arguments, start_new_session=True, stdout=subprocess.DEVNULL)
            time.sleep(rng.uniform(2, 9))
            if child.poll() is None:
                os.killpg(child.pid, 9)
                kills += 1
            child.wait()
        command(*search("killed"))
        runs = [
            {path.name: path.read_bytes() for path in (folder / run).glob("*.parquet")}
            for run in ("one", "two", "cluster", "killed")
        ]
    same = all(run == runs[0] for run in runs)
    figure = f"{len(runs[0])} tables, {'the same' if same else 'not the same'} byte for byte"
    verdict(f"One worker, two, a cluster of three, and {kills} kills", figure, "the same", same and kills == 10)


if __name__ == "__main__":
    run_sections(clumpy=clumpy, rates=rates, scaling=scaling, bulk=bulk, sphere=sphere, same_tables=same_tables)
