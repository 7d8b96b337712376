"""What the benchmarks share: the real data, a timer, and the printed verdicts."""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from starkin.io.read import read_table

if "STARKIN_DATA" not in os.environ:
    sys.exit("Skipped: set STARKIN_DATA to the folder of real data (see docs/benchmarks.md).")
DATA = Path(os.environ["STARKIN_DATA"])
FIELDS = DATA / "gaia/fields"
BLANK = [FIELDS / f"cone_{name}.vot.gz" for name in ("2422_3488", "13911_-1485", "25707_1241", "29508_4819")]
DUSTY = FIELDS / "cone_28911_-3656.vot.gz"
CATALOGUES = [
    DATA / "gaia/catalogues" / name
    for name in (
        "vasiliev_baumgardt_2021.csv", "lvdb_dwarf_mw.csv", "hunt_reffert_2024.csv.gz", "hunt_reffert_2023.csv.gz",
        "cantat_gaudin_2020.csv", "ucc.csv.gz",
    )
]  # fmt: skip


def timed(function, repeats=1):
    """The least time in seconds, and the last result."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = function()
        seconds.append(time.perf_counter() - start)
    return min(seconds), result


def verdict(what, figure, target="", met=None):
    print(f"{what}: {figure}" + (f"  [target {target}: {'met' if met else 'MISSED'}]" if target else ""), flush=True)


def real_motions(count):
    tables = [read_table(path) for path in (BLANK[3], DUSTY)]
    return np.concatenate([np.column_stack([t["pmra"], t["pmdec"]]).astype(float).view(np.ndarray) for t in tables])[
        :count
    ]


def run_sections(**sections):
    """Run those named on the command line, or all."""
    for name in [word for word in sys.argv[1:] if not word.startswith("--")] or sections:
        print(f"\n== {name}", flush=True)
        sections[name]()


def process(*arguments):
    """Run Python with these arguments. Returns its seconds, and the peak gigabytes of its largest process."""
    # Through a small process, since a child's peak starts from its parent's size.
    watcher = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    seconds, peak = timed(
        lambda: subprocess.check_output([sys.executable, "-c", watcher, sys.executable, *map(str, arguments)])
    )
    return seconds, int(peak) / 1e6


def command(*arguments):
    return process("-m", "starkin", *arguments, "--quiet")
