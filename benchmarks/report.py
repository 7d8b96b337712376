"""The report in headless Chromium: the real half-sky's, and one of 10,000 objects."""

import sys
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from common import CATALOGUES, DATA, run_sections, timed, verdict
from playwright.sync_api import sync_playwright

import starkin
from starkin.report.sky_sample import sample_of_search

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from browser import CHROMIUM, Report


def repeated(found, count):
    """Its objects again and again, each with all its tables."""
    rows = np.arange(count) % len(found.objects)
    tables, places = {}, {}
    for name in "objects", "members", "comoving", "tracks", "gaps", "isochrones", "profiles":
        table = getattr(found, name)
        edges = np.searchsorted(table["object_id"], np.arange(len(found.objects) + 1))
        places[name] = np.concatenate([np.arange(edges[row], edges[row + 1]) for row in rows])
        tables[name] = table[places[name]]
        tables[name]["object_id"] = np.repeat(np.arange(count), np.diff(edges)[rows])
    *_, listed, sky = found._plotted.args
    listed = listed[np.r_[places["members"], len(found.members) + places["comoving"]]]
    parts = (tables[name] for name in ("objects", "members", "comoving", "tracks"))
    return replace(found, **tables, _plotted=partial(sample_of_search, *parts, listed, sky))


def measure(what, found, browser):
    with tempfile.TemporaryDirectory() as folder:
        writing, _ = timed(lambda: found.write(Path(folder, "run")))
        megabytes = Path(folder, "run/report.html").stat().st_size / 1e6
        report = Report(browser, Path(folder, "run"))
        opening = report.page.evaluate("performance.now()") / 1000  # since the browser was given the address
        last = found.overview()["name"][-1]

        def step():
            report.page.get_by_role("searchbox").first.fill(last)
            report.page.keyboard.press("Enter")
            report.wait_for(last)

        finding, _ = timed(step)
        report.page.get_by_role("searchbox").first.fill("")
        sorting, _ = timed(report.page.get_by_role("button", name="distance_pc").click)
    figure = f"{megabytes:.0f} MB, written with its tables in {writing:.1f} s; every panel drawn in {opening:.1f} s; "
    verdict(
        what, f"{figure}the last object found and drawn in {finding:.1f} s; a sort, {sorting:.2f} s {report.errors}"
    )


def pages():
    found = starkin.search(DATA / "gaia/sky/bright_half.parquet", known=CATALOGUES)
    many = repeated(found, 10_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)
        measure(f"The half-sky, {len(found.objects)} objects [target 3 s]", found, browser)
        measure(f"10,000 objects with {len(many.members):,} members [target 50 MB]", many, browser)


if __name__ == "__main__":
    run_sections(pages=pages)
