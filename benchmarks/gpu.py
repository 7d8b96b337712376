"""The GPU beside the CPU of the same machine: its two kernels, and whole searches."""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
from common import DATA, FIELDS, command, run_sections, timed, verdict

import starkin
from starkin.astrometry.inference.scene import Scene
from starkin.astrometry.seeds.anchors import Anchors
from starkin.astrometry.seeds.kmeans import Cells
from starkin.astrometry.sky.patch import Patch
from starkin.core import sphere
from starkin.io.columns import Columns
from starkin.io.ledger import Ledger
from starkin.io.read import read_table
from starkin.io.stars import read_stars
from starkin.kernels.device import CPU, Device

SEED = 41
CUDA = Device("cuda")
CONES = ("pleiades.csv", "ngc_2158.csv.gz", "ngc_2323.fits", "sculptor.vot.gz", "gd1.csv.gz", "cone_29508_4819.vot.gz")


def on_both(function, repeats=3):
    """The least seconds on the CPU and on the GPU, and the two results."""
    return zip(*(timed(lambda device=device: function(device), repeats) for device in (CPU, CUDA)))


def kmeans():
    chunks = list(np.random.default_rng(SEED).standard_t(4, (64, 4, 45_000)).astype("f4"))
    seconds, cells = on_both(lambda device: Cells.of(chunks, [np.random.default_rng(SEED)] * len(chunks), device))
    labels = [np.concatenate([one.labels for passes in result for one in passes]) for result in cells]
    # Each star is in two chunks, and each chunk has two passes.
    cpu, gpu = len(chunks) / 2 * 45_000 / np.array(seconds) / 1e6
    verdict("Million stars a second through four passes", f"{gpu:.0f}; one core, {cpu:.1f}", "50", gpu >= 50)
    verdict("Labels that differ", f"{np.sum(labels[0] != labels[1])} of {len(labels[0]):,}")


def scan():
    stars = read_stars(Columns.read(FIELDS / CONES[-1]), Ledger())
    scene = Scene(Patch.of(stars, sphere.direction(stars["ra"].mean(), stars["dec"].mean())))
    for count in 100, 1000, 10_000:
        anchors = np.linspace(0, len(stars) - 1, count).astype(int)
        (cpu, gpu), scores = on_both(
            lambda device, anchors=anchors: Anchors(scene.patch, scene.density / scene.total, device).score(anchors)[0]
        )
        # The CPU stops a lane's product of odds at 1e35, which only scores far above any threshold reach.
        differences = np.abs(scores[0] - scores[1])[scores[0] < 80]
        figure = f"{1e3 * gpu:.1f} ms; one core, {1e3 * cpu:.1f} ms; scores differ by at most {differences.max():.1g}"
        verdict(f"{count:,} anchors among {len(stars):,} real stars", figure)


def agreement(members):
    """Of the stars that either of two runs calls members, the share that both do."""
    ours, theirs = (set(table["row"][table["probability"] >= 0.5]) for table in members)
    return f"{len(ours & theirs):,} of {len(ours | theirs):,} members shared"


def real_sky():
    for path in *(FIELDS / name for name in CONES), DATA / "gaia/sky/bright_half.parquet":
        table = read_table(path)
        for method in "likelihood", "kmeans":
            (cpu, gpu), runs = on_both(
                lambda device, table=table, method=method: starkin.search(
                    table, method=method, device=device.name, workers=1, physics=False
                ),
                repeats=1 if len(table) > 100_000 else 2,
            )
            counts = f"{len(runs[1].objects)} objects and {len(runs[0].objects)}"
            figure = f"{gpu:.2f} s; CPU, {cpu:.2f} s; {counts}; {agreement(run.members for run in runs)}"
            verdict(f"{path.name} by {method}", figure)


def large():
    """Through the command line and its worker processes, which share the one GPU."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        command(
            "simulate", "sky", "-o", folder / "sky.parquet", "--stars", 2_000_000, "--centre", "250,-10", "--seed", SEED
        )
        for method in "likelihood", "kmeans":
            seconds, members = [], []
            for device in "cpu", "cuda":
                run = folder / f"{method}.{device}"
                options = "--work", folder / "work", "--workers", 2, "--method", method, "--device", device
                command("search", folder / "sky.parquet", "-o", run, "--no-physics", "--no-report", *options)
                seconds.append(json.loads((run / "run.json").read_text())["seconds"]["search"])
                members.append(read_table(run / "members.parquet"))
            figure = f"{seconds[1]:.0f} s; CPU, {seconds[0]:.0f} s; {agreement(members)}"
            verdict(f"2 million stars by {method}, two workers", figure)


if __name__ == "__main__":
    if problem := CUDA.problem():
        sys.exit(f"Skipped: --device cuda {problem}.")
    run_sections(kmeans=kmeans, scan=scan, real_sky=real_sky, large=large)
