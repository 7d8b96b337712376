"""Every command and its function, on a small input and one ten times larger."""

import json
import sys
import tempfile
import threading
from functools import partial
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


def report(what, arguments, function, output):
    seconds, gigabytes = command(*arguments, "-o", output, "--overwrite")
    verdict(what, f"command {seconds:.1f} s, {gigabytes:.2f} GB; function {timed(function)[0]:.1f} s")


def fetch():
    """From the tests' archive on this machine, whose own time in making the reply is included."""
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    from archive import Archive

    for stars in 20_000, 200_000:
        sky = starkin.simulate("sky", stars=stars, centre=(100, -35), radius=1, seed=SEED)
        with tempfile.TemporaryDirectory() as name, Archive(sky) as server:
            threading.Thread(target=server.serve_forever, daemon=True).start()
            report(
                f"fetch {stars:,} stars",
                ["fetch", "cone", "100,-35", "--radius", 1, "--url", server.url],
                partial(starkin.fetch, "cone", (100, -35), radius=1, url=server.url, output=Path(name, "b.parquet")),
                Path(name, "a.parquet"),
            )
            server.shutdown()


def others():
    for scale in 1, 10:
        with tempfile.TemporaryDirectory() as name:
            stars = 200_000 * scale
            function = partial(starkin.forecast, stars=stars)
            report(f"forecast {stars:,} stars", ["forecast", "--stars", stars], function, Path(name, "forecast"))

            survey = Path(name, "survey.parquet")
            starkin.simulate("survey", stars=2000 * scale, seed=SEED).write(survey)
            function = partial(starkin.tag, survey, kinematics=True)
            report(f"tag --kinematics {2000 * scale:,}", ["tag", survey, "--kinematics"], function, Path(name, "tag"))

            sky = starkin.simulate("sky", stars=20_000 * scale, clusters=10 * scale, seed=SEED)
            starkin.search(sky, streams=False).write(Path(name, "run"))
            seconds, found = timed(partial(starkin.load, Path(name, "run")), 3)
            verdict(f"load {len(found.members) + len(found.comoving):,} rows of stars", f"{seconds:.2f} s")


if __name__ == "__main__":
    run_sections(timings=timings, fetch=fetch, others=others)
