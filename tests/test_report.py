"""The report in a browser: what a reader does with it, and whether what it shows is what the tables hold."""

import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from astropy.coordinates import SkyCoord
from astropy.table import Table, vstack
from browser import CHROMIUM, Report
from helpers import cluster_table, field
from playwright.sync_api import expect, sync_playwright

import starkin
from starkin.report.chart import Chart, places

HOSTILE = "</script><script>document.title='ran'</script> $$x$$"
MOTIONS = "pmdec (mas/yr) against pmra"
ON_SKY = "against degrees east"


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """A catalogued cluster with a new child, a second catalogued one, and an entry that is not there."""
    folder = tmp_path_factory.mktemp("report")
    clusters = [
        cluster_table(0, 100, -35, 2, 1, 3, 500, radius_pc=5),
        cluster_table(1, 100.2, -35.1, 2, 1.15, 3, 90, radius_pc=0.5, km_s=0.3),
        cluster_table(2, 100.4, -34.7, 1, -6, 2, 120, radius_pc=1.5),
    ]
    stars = vstack([field(20_000, radius=0.8), *clusters])
    stars["source_id"] = 5_000_000_000_000_000_001 + np.arange(len(stars))
    rows = [("NGC_9001", 100, -35, 1, 3, 0.14), ("Twin 1", 100.01, -35, 1, 2.95, 0.14)]
    rows += [(HOSTILE, 100.4, -34.7, -6, 2, 0.09), ("Ghost 7", 99.5, -35.3, 9, 9, 0.05)]
    Table(rows=rows, names="name ra dec pmra pmdec radius_deg".split()).write(folder / "my_clusters.csv")
    found = starkin.search(stars, known=folder / "my_clusters.csv", where="parallax / parallax_error > -9")
    found.write(folder / "run")
    return found, folder / "run"


@pytest.fixture
def opened(browser):
    """Opens reports. None may raise an error, or ask for anything but its own file."""
    reports = []

    def open_one(*arguments, **options):
        reports.append(Report(browser, *arguments, **options))
        return reports[-1]

    yield open_one
    for report in reports:
        assert not report.errors and all(url.startswith(("file:", "blob:", "data:")) for url in report.requests)
        report.page.close()


def members_of(found, index):
    return found.members[found.members["object_id"] == index].to_pandas()


def test_the_table_map_and_address_choose_an_object(run, opened):
    found, folder = run
    objects = found.objects
    child = int(np.flatnonzero(~objects["parent_id"].mask)[0])
    report = opened(folder, f"#object%20{child}")
    page, table = report.page, report.table().set_index("name")
    report.wait_for(f"object {child}")
    assert table["n_members"].tolist() == [*map(str, objects["n_members"]), ""]
    assert table["distance_pc"][:3].astype(float).tolist() == objects["distance_pc"].round().tolist()
    assert table.loc[f"object {child}", ["status", "within"]].tolist() == ["● new", "NGC 9001"]
    assert table.loc["NGC 9001", ["status", "holds", "also"]].tolist() == ["○ known", "1", "Twin 1"]
    assert table.loc["Ghost 7", "status"] == "× missed"
    assert all(text in report.key("map") for text in ("missed: 1", "known: 2", "new: 1", "parents: 1", "to parent"))

    page.get_by_role("link", name="within NGC 9001").click()
    report.wait_for("NGC 9001")
    distance, error = map(float, report.facts()["distance"].removesuffix(" pc").split(" ± "))
    assert (distance, error) == pytest.approx((objects["distance_pc"][0], objects["distance_error_pc"][0]), rel=0.05)
    assert page.url.endswith("#NGC%209001")

    hostile = objects[objects["known_name"] == HOSTILE]
    chart = Chart.around(places(found.plotted[found.plotted["object_id"] < 0]))
    page.mouse.click(*report.pixel("map", *np.ravel(chart.project(places(hostile)))))
    report.wait_for(HOSTILE)
    assert page.title() == "starkin: Search"
    page.go_back()
    report.wait_for("NGC 9001")
    page.get_by_role("button", name="Next").click()
    report.wait_for(table.index[1])

    page.get_by_role("searchbox").fill("twin1")
    assert report.table()["name"].tolist() == ["NGC 9001"] and "new: 1, 1 hidden" in report.key("map")
    page.get_by_role("searchbox").fill("ghost")
    page.keyboard.press("Enter")
    report.wait_for("Ghost 7")
    assert report.facts()["catalogue"] == "my_clusters.csv" and "--target" in page.inner_text("#note")
    footer = page.inner_text("footer")
    assert (
        "my_clusters.csv" in footer and "parallax / parallax_error > -9" in footer and str(folder.parent) not in footer
    )


def test_stars_are_read_selected_cut_and_saved(run, opened):
    found, folder = run
    report, members = opened(folder), members_of(found, 0)
    page = report.page
    labels = page.locator("#item .plot").evaluate_all("(plots) => plots.map((plot) => plot.ariaLabel)")
    assert "NGC 9001 G against BP − RP" in labels
    assert "isochrone" in report.key("against BP") and "King profile" in report.key("per square degree")

    brightest = members.loc[members["phot_g_mean_mag"].idxmin()]
    page.mouse.move(*report.pixel("against BP", brightest["bp_rp"], brightest["phot_g_mean_mag"]), steps=3)
    expect(page.get_by_text(f"source_id: {brightest['source_id']}")).to_be_visible()
    expect(page.get_by_text(f"row: {brightest['row']}", exact=True)).to_be_visible()

    report.drag(MOTIONS, (0.2, 3.0), (1.0, 3.8))
    expect(page.locator("#readout")).to_contain_text("members")
    saved = pd.read_csv(report.saved(page.locator("#csv")), dtype={"source_id": str})
    assert saved["pmra"].between(0.18, 1.02).all() and saved["pmdec"].between(2.98, 3.82).all()
    inside = members.query("0.22 < pmra < 0.98 and 3.02 < pmdec < 3.78")
    assert len(inside) > 50 and inside["source_id"].astype(str).isin(saved["source_id"]).all()
    both = saved.query("role == 'members'").merge(members, on="row")
    for name in "ra", "dec", "parallax", "probability":
        np.testing.assert_allclose(both[f"{name}_x"], both[f"{name}_y"], atol=6e-4)
    selected = "explorer.panels.plots.map((plot) => plot.entries.find((one) => one.stars.label === 'members'))"
    counts = page.evaluate(
        f"{selected}.filter(Boolean).map(({{ renderers }}) => renderers[0].data_source.selected.indices.length)"
    )
    assert len(counts) >= 4 and set(counts) == {len(both)}

    page.get_by_role("button", name="Clear the selection").click()
    page.locator("#cut").fill("0.8")
    below = (members["probability"].round(3) < 0.8).sum()
    assert f"members: {len(members)}, {below} below the cut" in report.key(ON_SKY)
    saved = pd.read_csv(report.saved(page.locator("#csv")))
    assert (saved["role"] == "members").sum() == len(members) - below


def test_what_is_thinned_or_off_the_scale_is_counted(run, opened):
    found, folder = run
    report, members = opened(folder), members_of(found, 0)
    drawn, total = (
        int(text.replace(",", "")) for text in re.search(r"field: (\S+) of (\S+)", report.key(ON_SKY)).groups()
    )
    stars = SkyCoord(found._sky.stars["ra"], found._sky.stars["dec"], unit="deg")
    apart = stars.separation(SkyCoord(found.objects["ra"][0], found.objects["dec"][0], unit="deg")).deg
    assert drawn <= 2000 and total + len(members) == pytest.approx(
        (apart < 5.68 * found.objects["radius_deg"][0]).sum(), rel=0.05
    )

    first = report.limits(MOTIONS)
    report.page.select_option("#drag", "zoom")
    report.drag(MOTIONS, (0.8, 2.8), (1.3, 3.3))
    expect(report.figure(MOTIONS)).to_contain_text(re.compile(rf"members: {len(members)}, \d\d+ off the scale"))
    (left, right), (bottom, top) = report.limits(MOTIONS)
    assert (left, right) == pytest.approx((0.8, 1.3), abs=0.05)
    outside = int(re.search(r"members: \d+, (\d+)", report.key(MOTIONS))[1])
    beyond = np.max(
        [left - members["pmra"], members["pmra"] - right, bottom - members["pmdec"], members["pmdec"] - top], 0
    )
    assert (beyond > 0.001).sum() <= outside <= (beyond > -0.001).sum()  # the page has three decimals

    drawing = ElementTree.parse(report.saved(report.figure(MOTIONS).get_by_role("button"))).getroot()
    texts = list(drawing.itertext())
    assert "pmra (mas/yr)" in texts and any(text.startswith(f"members: {len(members)}, ") for text in texts)
    assert len(drawing.findall(".//{*}path")) > len(members) - outside
    report.page.mouse.dblclick(*report.pixel(MOTIONS, 1, 3))
    report.page.wait_for_timeout(300)
    assert np.array(report.limits(MOTIONS)) == pytest.approx(np.array(first), abs=0.02)


def test_the_keyboard_does_everything(run, opened):
    found, folder = run
    report = opened(folder)
    page, keys = report.page, report.page.keyboard
    stops = []
    while len(stops) < 100 and (not stops or stops[-1] != "BODY"):
        keys.press("Tab")
        stops.append(page.evaluate("document.activeElement.id || document.activeElement.tagName"))
    assert stops[-1] == "BODY" and {"A", "next", "cut", "csv", "SUMMARY"} <= set(stops)

    page.get_by_role("button", name="n_members").focus()
    keys.press("Enter")
    names = report.table()["name"]
    assert report.table()["n_members"][:3].tolist() == list(map(str, sorted(found.objects["n_members"])))
    before = page.evaluate("scrollY")
    keys.press("PageDown")
    page.wait_for_function(f"scrollY > {before}")
    keys.press("p")
    report.wait_for(names[1])

    report.figure(MOTIONS).locator(".plot").focus()
    width = np.ptp(report.limits(MOTIONS)[0])
    keys.press("+")
    assert np.ptp(report.limits(MOTIONS)[0]) == pytest.approx(0.6 * width)
    page.locator("summary").focus()
    keys.press("Enter")
    page.locator("#list option").first.wait_for()
    keys.press("Tab")
    keys.press("ArrowDown")
    best = members_of(found, int(report.facts()["object_id"]))["source_id"][0]
    expect(page.locator("#readout")).to_contain_text(f"members · source_id {best}")


def test_a_phone_needs_no_sideways_scrolling(run, opened):
    report = opened(run[1], viewport={"width": 360, "height": 740}, has_touch=True, is_mobile=True)
    assert report.page.evaluate("document.documentElement.scrollWidth") <= 360
    assert report.page.input_value("#drag") == "scroll" and report.figure(MOTIONS).bounding_box()["width"] > 300
    report.page.get_by_role("link", name="Ghost 7").tap()
    report.wait_for("Ghost 7")
    expect(report.page.locator("#name")).to_be_in_viewport()


def test_a_wide_maps_ticks_are_longitudes_at_every_latitude():
    sky = SkyCoord(l=[168, 168, 350, 20], b=[0, 80, -60, 45], unit="deg", frame="galactic").icrs
    vectors = places({"ra": sky.ra.deg, "dec": sky.dec.deg})
    x, y = Chart.around(vectors).project(vectors)
    assert x % 360 == pytest.approx([168, 168, 350, 20], abs=0.01) and y == pytest.approx([0, 80, -60, 45], abs=0.01)


def test_groups(tagged, survey, opened, tmp_path):
    tagged.write(tmp_path / "run")
    report = opened(tmp_path / "run", "#group 3")
    report.wait_for("group 3")
    assert report.table()["n_members"].tolist() == list(map(str, tagged.groups["n_members"][:10]))
    assert float(report.facts()["[Fe/H]"]) == pytest.approx(tagged.groups["fe_h"][3], abs=0.005)
    assert re.search(r"survey: 3,000 of 3,9\d\d drawn", report.key("[Mg/Fe] against"))
    saved = pd.read_csv(report.saved(report.page.locator("#csv")))
    assert saved["row"].tolist() == tagged.members["row"][tagged.members["group_id"] == 3].tolist()
    assert saved["[Fe/H]"].tolist() == pytest.approx(survey["fe_h"][saved["row"]].tolist(), abs=0.03)
    assert ">Mg<" in report.saved(report.figure("and [Fe/H]").get_by_role("button")).read_text()


def test_inject_claims_no_more_than_its_trials_show(opened, tmp_path):
    planted = starkin.inject(field(3000, radius=0.5), members=[80], distances=[1, 2], radii=[2], trials=2)
    assert planted.trials["found"].all() and "too few trials to say where 90% are" in planted.summary()
    assert planted.completeness["chance_low"].tolist() == pytest.approx([2 / 3, 2 / 3], abs=0.001)
    planted.write(tmp_path / "run")
    report = opened(tmp_path / "run")
    keys = report.page.locator("figcaption").all_inner_texts()
    assert len(keys) == 2 and "2 kpc away" in keys[1] and report.table(".plain")["trials"].tolist() == ["2", "2"]
