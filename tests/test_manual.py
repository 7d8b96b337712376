"""The manual's list of columns, its links, and the walk-through to a journal's table."""

import re
import runpy
import shlex
from pathlib import Path

import numpy as np
import pytest
from astropy.table import Table

import starkin
from starkin.io.elements import ELEMENTS
from starkin.io.glossary import GLOSSARY

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
SCRIPT = runpy.run_path(ROOT / "scripts/list_columns.py")
ELEMENT = re.compile(rf"^({'|'.join(ELEMENTS)})(?=_h(_err)?$)")


def assert_defined(command, name, table, of_input=()):
    """The page has each of the table's own columns, and the table has each that the page says is always there."""
    (layout,) = (layout for names, layout in SCRIPT["LAYOUTS"][command].items() if name in names.split())
    last = len(table.colnames) - len(of_input)
    written = {ELEMENT.sub("fe", column) for column in table.colnames[:last]}
    every, always = ({column for row in layout.rows(optional) for column in row} for optional in (True, False))
    assert always <= written <= every, (command, name, always - written, written - every)
    for column in table.colnames[:last]:
        assert table[column].description == GLOSSARY[column][1], (command, name, column)


def test_the_page_of_columns_is_current():
    assert (DOCS / "columns.md").read_text(encoding="utf-8") == SCRIPT["page"](), "Run scripts/list_columns.py."


def test_the_page_has_the_columns_that_are_written(sky, found, survey, tagged):
    few = survey[:300]
    small_sky = starkin.simulate("sky", stars=1000, clusters=1)
    target = tuple(found.objects["ra", "dec"][0])
    runs = [
        (found, sky),
        (starkin.search([small_sky[:500], sky[:2000]], target=target, physics=False), sky),
        (starkin.score(found, truth=sky), sky),
        (starkin.inject(small_sky, members=[30], distances=[2], radii=[2], trials=1), sky),
        (tagged, survey),
        (starkin.siblings(few, of="sun"), survey),
        (starkin.inject(few, members=[10], trials=1, method="dbscan"), survey),
    ]
    for result, source in runs:
        for name, table in vars(result).items():
            if isinstance(table, Table) and name != "plotted":
                has_input = name in ("members", "comoving", "siblings")
                assert_defined(result.record.command, name, table, source.colnames * has_input)
    for kind, mock in ("sky", sky), ("survey", survey), ("spectra", starkin.simulate("spectra", stars=3)):
        assert_defined("simulate", kind, mock)


def anchors_of(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text(encoding="utf-8"))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *DOCS.glob("*.md")]:
        text = re.sub(r"(?s)```.*?```", "", page.read_text(encoding="utf-8"))
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
            linked = page.parent / file if file else page
            assert linked.exists() and (not anchor or anchor in anchors_of(linked)), (page.name, file, anchor)


def test_from_a_cone_to_a_journals_table(cli):
    text = (DOCS / "journal-table.md").read_text(encoding="utf-8")
    for language, block in re.findall(r"(?s)```(sh|python)\n(.*?)```", text):
        if language == "python":
            exec(block, {})
        else:
            status, _, error = cli(*shlex.split(block)[1:])
            assert status == 0, (block, error)

    objects, members = (Table.read(f"paper/{name}.mrt", format="ascii.mrt") for name in ("objects", "members"))
    assert len(objects) and np.unique(members["object_id"], return_counts=True)[1].tolist() == list(
        objects["n_members"]
    )
    assert Path("paper/objects.tex").read_text().count("open cluster") == len(objects)
    bright = starkin.load("bright").objects[0]
    assert bright["pmra"] == pytest.approx(objects["pmra"][0], abs=2 * bright["pmra_error"])
