"""Runs that are opened again: today's in every format, and those that version 0.1.0 stored."""

import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from astropy.table import Table
from helpers import assert_same

import starkin
from starkin.experiments.forecast import Forecast
from starkin.io.read import read_table
from starkin.io.write import SUFFIXES
from starkin.runs.record import Record

STORED = Path(__file__).parent / "stored/format-1"


def drawn(figure):
    """Each panel's labels, key and points."""
    return [
        (
            axes.get_xlabel(),
            [text.get_text() for text in axes.get_legend().get_texts()] if axes.get_legend() else [],
            [len(points.get_offsets()) for points in axes.collections],
        )
        for axes in figure.axes
    ]


@pytest.fixture(scope="module")
def named(sky, found):
    known = found.objects["ra", "dec", "pmra", "pmdec"][[1, 2]]
    known["name"] = ["NGC 2158", "Near miss"]
    known["pmra"][1] += 1.5
    return starkin.search(sky[:4000], known=known)


@pytest.fixture(scope="module")
def groups(tagged):
    """The first three, since text formats are slow to write and to read."""
    plotted = tagged.plotted[tagged.plotted["set"] < 3]
    members = tagged.members[tagged.members["group_id"] < 3]
    return replace(tagged, groups=tagged.groups[:3], members=members, _plotted=lambda: plotted)


def kinds(table):
    """Whether each column holds text, flags or numbers."""
    return {one.name: {"U": "text", "O": "text", "b": "flag"}.get(one.dtype.kind, "number") for one in table.itercols()}


@pytest.mark.parametrize("format", SUFFIXES)
def test_a_run_is_loaded_as_it_was_written(named, groups, tmp_path, format):
    for result, which in (named, "ngc_2158"), (groups, "group 1"):
        result.write(tmp_path / which, format=format, report=False)
        loaded = starkin.load(tmp_path / which)
        assert type(loaded) is type(result) and loaded.summary() == result.summary()
        assert_same(loaded.overview(), result.overview(), ["name", "n_members"])
        assert_same(loaded.members, result.members, ["row"])
        for name, table in result._tables().items():
            assert not len(table) or kinds(getattr(loaded, name)) == kinds(table), name
        assert format != "parquet" or drawn(loaded.plot(which)) == drawn(result.plot(1))
        loaded.write(tmp_path / f"{which} again")
        assert starkin.load(tmp_path / f"{which} again").record.settings == loaded.record.settings


def test_plots_by_name(named):
    assert named.plot("NGC02158").get_suptitle() == "NGC 2158"
    assert named.overview().colnames[:5] == ["name", "nature", "distance_pc", "log_age", "n_members"]
    assert named.matches["object_id"].tolist() == [1, None] and named.matches["nearest_id"].tolist() == [1, 2]
    for which, cause in ("Near miss", "was not found"), ("M 1", "No object is named"), (3, "no row 3"):
        with pytest.raises(starkin.InputError, match=cause):
            named.plot(which)


@pytest.mark.parametrize("name", ["search", "search_fits", "tag"])
def test_format_1_opens_whole(name, tmp_path):
    stored, loaded = json.loads((STORED / name / "run.json").read_text()), starkin.load(STORED / name)
    assert loaded.summary() == stored["summary"] and stored["summary"] in repr(loaded)
    loaded.write(tmp_path / "again")
    again = starkin.load(tmp_path / "again")
    for file in stored["files"]:
        table = read_table(STORED / name / file, may_be_empty=True)
        for result in loaded, again:
            ours = getattr(result, Path(file).stem)
            for column in table.colnames:
                theirs = np.ma.filled(table[column], np.nan) if table[column].dtype.kind == "f" else table[column]
                np.testing.assert_equal(
                    ours[column].tolist(),
                    [one or "" for one in theirs.tolist()] if ours[column].dtype.kind == "U" else theirs.tolist(),
                )
    assert again.record.version == "0.1.0"
    count = np.count_nonzero(loaded.members.columns[0] == 1)
    keys = [key for _, key, _ in drawn(loaded.plot(1))]
    assert len(keys) >= 3 and all(any(re.match(rf"members: {count}\b", text) for text in key) for key in keys)
    assert len(loaded.plot().axes) >= 2


def test_the_other_commands_load(survey, sky, found, tmp_path):
    survey = survey[:600]
    own = survey[survey["true_group"] == np.bincount(survey["true_group"] + 1)[1:].argmax()]
    siblings = starkin.siblings(survey, of=own["star_id",])
    score = starkin.score(found, truth=sky)
    for name, result in ("siblings", siblings), ("score", score):
        result.write(tmp_path / name)
        loaded = starkin.load(tmp_path / name)
        assert repr(loaded) == repr(result) and drawn(loaded.plot()) == drawn(result.plot())
    assert loaded.recovery_fraction == score.recovery_fraction
    with pytest.raises(starkin.InputError, match="not a finished run"):
        starkin.load(tmp_path)


def test_a_forecasts_recovered_clusters_stay_counts(tmp_path):
    """A score has a flag of the same name."""
    clusters = Table({"recovered": [19, 1, 0]})
    record = Record("forecast", {}, summary="A forecast.")
    Forecast(record, clusters, Table({"gain": [2.0]})).write(tmp_path / "run", report=False)
    assert starkin.load(tmp_path / "run").clusters["recovered"].tolist() == [19, 1, 0]
