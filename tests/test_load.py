"""Runs that are opened again: today's in every format, and those that version 0.1.0 stored."""

import json
from pathlib import Path

import numpy as np
import pytest
from helpers import assert_same

import starkin
from starkin.io.read import read_table
from starkin.io.write import SUFFIXES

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
    return starkin.search(sky, known=known)


@pytest.mark.parametrize("format", SUFFIXES)
def test_a_run_is_loaded_as_it_was_written(named, tagged, tmp_path, format):
    for result, which in (named, "ngc_2158"), (tagged, "group 1"):
        result.write(tmp_path / which, format=format, report=False)
        loaded = starkin.load(tmp_path / which)
        assert type(loaded) is type(result) and loaded.summary() == result.summary()
        assert_same(loaded.overview(), result.overview(), ["name", "n_members"])
        assert_same(loaded.members, result.members, ["row"])
        assert format != "parquet" or drawn(loaded.plot(which)) == drawn(result.plot(1))
        loaded.write(tmp_path / f"{which} again")
        assert starkin.load(tmp_path / f"{which} again").record.settings == loaded.record.settings


def test_plots_by_name(named):
    assert named.plot("NGC2158").get_suptitle() == "NGC 2158"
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
    assert all(any(text.startswith(f"members: {count}") for text in key) for _, key, _ in drawn(loaded.plot(1)))
    assert len(loaded.plot().axes) >= 2


def test_the_other_commands_load(survey, sky, found, tmp_path):
    own = survey[survey["true_group"] == np.bincount(survey["true_group"] + 1)[1:].argmax()]
    siblings, score = starkin.siblings(survey[:], of=own["star_id",]), starkin.score(found, truth=sky)
    for name, result in ("siblings", siblings), ("score", score):
        result.write(tmp_path / name)
        loaded = starkin.load(tmp_path / name)
        assert repr(loaded) == repr(result) and drawn(loaded.plot()) == drawn(result.plot())
    assert loaded.recovery_fraction == score.recovery_fraction
    with pytest.raises(starkin.InputError, match="not a finished run"):
        starkin.load(tmp_path)
