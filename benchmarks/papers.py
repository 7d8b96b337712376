"""The time of reproduce and forecast, and the forecast's stand-in against tagging a whole survey."""

import tempfile

from common import command, run_sections, verdict

import starkin
from starkin.io.read import read_table


def reproduce():
    with tempfile.TemporaryDirectory() as folder:
        seconds = command("reproduce", "-o", folder)[0]
        read_table(f"{folder}/comparison.parquet").pprint_all()
    verdict("reproduce", f"{seconds:.0f} s", "300 s", seconds < 300)


def forecast():
    seconds, gigabytes = command("forecast", "mwm")
    verdict("A forecast for 4 million stars", f"{seconds:.0f} s, {gigabytes:.1f} GB", "60 s", seconds < 60)
    predicted = starkin.forecast(stars=500_000, errors="conservative").clusters["fraction"][1]
    survey = starkin.simulate("survey", stars=500_000, spreads="conservative", seed=41)
    measured = starkin.score(starkin.tag(survey), truth=survey).recovery_fraction
    verdict(
        "The mixture's recovery at 500,000 stars, conservative",
        f"forecast {predicted:.2f}, tagged whole {measured:.2f}",
    )


if __name__ == "__main__":
    run_sections(reproduce=reproduce, forecast=forecast)
