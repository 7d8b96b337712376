"""Every command and its function, on a small input and one ten times larger."""

import json
import tempfile
from pathlib import Path

import numpy as np
from common import command, process, run_sections, timed, verdict

import starkin

SEED = 43
_SCIENCE = {"search", "tag", "learn", "check", "rank", "inject", "forecast", "prepare"}


def timings():
    verdict("--help", f"{min(process('-m', 'starkin', '--help')[0] for _ in range(3)):.2f} s")
    for scale in 1, 10:
        with tempfile.TemporaryDirectory() as name:
            sky, survey = Path(name, "sky.parquet"), Path(name, "survey.parquet")
            steps = [
                ("simulate", ["sky"], {"stars": 200_000 * scale, "seed": SEED}, sky),
                ("simulate", ["survey"], {"stars": 20_000 * scale, "seed": SEED}, survey),
                ("search", [sky], {}, None),
                ("search", [sky], {"method": "kmeans"}, None),
                ("inject", [sky], {"members": [20], "distances": [2], "radii": [3], "trials": 10}, None),
                ("siblings", [survey], {"of": "7"}, None),
                ("tag", [survey], {"method": "dbscan"}, None),
                ("tag", [survey], {}, None),
                ("score", [Path(name, "tag")], {"truth": survey}, None),
            ]
            for function, inputs, options, output in steps:
                output = output or Path(name, function)  # no command may replace another's results
                flags = [part for key, value in options.items() for part in (f"--{key}", np.ravel(value)[0])]
                seconds, gigabytes = command(function, *inputs, *flags, "-o", output, "--overwrite")
                inside = timed(lambda f=function, i=inputs, o=options: getattr(starkin, f)(*i, **o))[0]
                stages = json.loads((output / "run.json").read_text()).get("seconds", {}) if output.is_dir() else {}
                others = {
                    "start-up": seconds - sum(stages.values()),
                    **{k: v for k, v in stages.items() if k not in _SCIENCE},
                }
                worst = f"; {max(others, key=others.get)} {max(others.values()) / seconds:.0%}" * bool(
                    _SCIENCE & set(stages)
                )
                what = f"{function} {Path(inputs[0]).stem} {options.get('method', '')}"
                verdict(
                    f"x{scale} {what}", f"command {seconds:.1f} s, {gigabytes:.2f} GB; function {inside:.1f} s{worst}"
                )


if __name__ == "__main__":
    run_sections(timings=timings)
