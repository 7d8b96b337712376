"""Nothing is ignored in silence, and nothing ends in a traceback or in advice that cannot work."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from astropy.io import fits
from astropy.table import MaskedColumn, Table

import starkin
from starkin.io.columns import Columns
from starkin.io.read import read_table
from starkin.io.where import passes
from starkin.io.write import SUFFIXES, write_table

CASES = Path(__file__).parent / "cases"
FIELD = CASES / "plain_field.csv"
BIG = 6760423766827602177


def test_notes_name_the_columns_used_and_lacking(cli):
    table = read_table(FIELD)["ra", "dec", "pmra", "pmdec", "parallax"]
    table.rename_column("parallax", "Plx")
    other = fits.table_to_hdu(table[:3]["ra", "dec"])
    other.name = "NEIGHBOURS"
    fits.HDUList([fits.PrimaryHDU(), other, fits.table_to_hdu(table)]).writeto("stars.fits")
    error = cli("search", "stars.fits", "-o", "run")[2]
    assert "Plx as parallax" in error and "pmra_error (for" in error and "Left out: NEIGHBOURS (3 rows)" in error
    assert "OVERFLOW" in cli("search", CASES / "cut_at_row_limit.vot", "-o", "cut")[2]


@pytest.mark.parametrize("method", ["mixture", "dbscan"])
def test_notes_name_the_elements_left_out(survey, method):
    table = survey.copy()
    table["mg_h"][100:] = np.nan
    table["si_h"] = 0.25
    (note,) = [note for note in starkin.tag(table, method=method).record.ledger.notes if "left out of" in note]
    assert "Mg (in " in note and "Si (constant)" in note


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("search", FIELD, "--column", "pm_alpha=pmra"), "no use for a column pm_alpha"),
        (("search", FIELD, "--column", "teff=pmra"), "no use for a column teff"),
        (("search", FIELD, "--column", "ruwe=absent"), "has no column absent"),
        (("search", FIELD, "--column", "name=oc"), "needs --known"),
        (("search", FIELD, "--target", "120,-20", "--method", "kmeans"), "--method goes with"),
        (("search", FIELD, "--where", "pmra == 'fast'"), "is not a filter"),
        (("inject", FIELD, "--all-stars"), "--all-stars goes with"),
        (("inject", "survey.parquet", "--radii", "3"), "--radii goes with"),
        (("tag", "survey.parquet", "--column", "magnesium=mg_h"), "no use for a column magnesium"),
        (("tag", "survey.parquet", "--min-samples", 5), "--min-samples goes with"),
        (("tag", "survey.parquet", "--method", "dbscan", "--all-stars"), "--all-stars goes with"),
        (("tag", "survey.parquet", "--method", "dbscan", "--components", 5), "--components goes with spectra"),
        (("tag", "survey.parquet", "--method", "dbscan", "--epsilon", "inf"), "--epsilon must be"),
        (("tag", "survey.parquet", "--method", "dbscan", "--epsilon", "nan"), "--epsilon must be"),
    ],
)
def test_options_that_would_do_nothing_are_errors(cli, survey, arguments, message):
    write_table(survey, Path("survey.parquet"), "parquet")
    status, _, error = cli(*arguments, "-o", "run")
    assert status == 2 and message in error


def test_the_advice_for_a_side_table_works(cli, survey):
    known = CASES / "known_other_name.csv"
    assert "--column known.name=NAME" in cli("search", FIELD, "-o", "a", "--known", known)[2]
    for folder, pair in ("a", "name=oc"), ("b", "known.name=oc"):
        assert "Mock 1" in cli("search", FIELD, "-o", folder, "--known", known, "--column", pair)[1]
    members = Table({"star_id": survey["star_id"], "family": survey["true_group"]})
    with pytest.raises(starkin.InputError, match=r"--column calibrators\.true_group=NAME"):
        starkin.tag(survey, calibrators=members)
    assert len(starkin.tag(survey, calibrators=members, column={"calibrators.true_group": "family"}).groups)


@pytest.mark.parametrize("as_text", [False, True])
def test_where_is_exact_and_a_missing_value_never_passes(as_text):
    ids = [str(BIG), "", str(BIG + 1)] if as_text else MaskedColumn([BIG, 0, BIG + 1], mask=[False, True, False])
    columns = Columns.read({"source_id": ids, "x": [1.0, np.nan, 3], "n": [1, -9999, 3], "s": ["a", "", "b"]})
    for text in f"source_id == {BIG}", f"source_id != {BIG + 1}", "not x > 2", "x != 3", "n < 2", "s != 'b'":
        assert passes(columns, text).tolist() == [True, False, False], text
    assert passes(columns, "x > 2 or 1 < 2").all() and passes(columns, "not (x > 2 and 1 > 2)").all()


def test_score_joins_by_identifier_and_counts_the_stars_that_were_kept(tmp_path, sky, found, survey):
    expected = starkin.score(found, truth=sky).finds.as_array().tolist()
    for at in range(3):
        (tmp_path / "truth").mkdir(exist_ok=True)
        write_table(sky[at::3], tmp_path / f"truth/{at}.parquet", "parquet")
    for truth in sky[::-1], tmp_path / "truth":
        assert starkin.score(found, truth=truth).finds.as_array().tolist() == expected
    table = survey.copy()
    table["half"] = np.arange(len(table)) % 2
    write_table(table, tmp_path / "survey.parquet", "parquet")
    tagged = starkin.tag(tmp_path / "survey.parquet", where="half == 0")
    tagged.write(tmp_path / "run", format="csv", report=False)
    for run, truth in (tagged, table[::-1]), (tmp_path / "run", tmp_path / "survey.parquet"):
        assert starkin.score(run, truth=truth).completeness > 0.9


def test_identifiers_that_end_in_000_or_are_many(survey):
    table = survey.copy()
    table["source_id"] = BIG - BIG % 1000 + np.arange(len(table))
    for count in 1, 14:
        assert starkin.siblings(table, of=",".join(map(str, table["source_id"][:count]))).objects["n_given"] == count


def test_a_forced_target_is_not_said_to_be_found_blind(sky, found):
    row = found.objects[0]
    assert "also found blind" in starkin.search(sky, target=(row["ra"], row["dec"])).summary()
    beside = starkin.search(sky, target=(row["ra"], row["dec"], row["pmra"] + 0.6, row["pmdec"] + 0.6))
    assert "also found blind" not in beside.summary()


def test_a_search_does_not_read_its_own_results(cli):
    Path("d").mkdir()
    shutil.copy(FIELD, "d")
    first, second = (cli("search", "d", "-o", "d/run", "--overwrite") for _ in range(2))
    assert second[0] == 0 and first[1] == second[1] and "Read 580 rows." in second[2]


def test_a_rate_of_one_lists_the_weak_candidates():
    sky = starkin.simulate("sky", stars=40_000, centre=(130, -45), clusters=0)
    weak = starkin.search(sky, fdr=1).objects["expected_false"]
    assert (weak > np.arange(1, len(weak) + 1)).any() and not len(starkin.search(sky).objects)


@pytest.mark.parametrize("output", ["/proc/run", "a" * 300])
def test_an_unwritable_output_is_found_before_the_work(cli, output):
    status, _, error = cli("search", FIELD, "-o", output)
    assert status == 2 and "cannot be written" in error and "Read" not in error


def test_an_unwritable_work_folder_names_its_own_option(cli):
    assert "Choose another --work" in cli("search", FIELD, "-o", "run", "--work", "/proc/work")[2]


def test_one_very_long_cell(cli):
    table = pd.read_csv(FIELD).assign(star_id="a")
    table.loc[starkin.search(FIELD).members["row"][0], "star_id"] = "x" * 3_000_000
    table.to_csv("long.csv", index=False)
    assert cli("search", "long.csv", "-o", "run", "--where", "star_id != 'b'", "--format", "fits")[0] == 0
    assert max(map(len, Table.read("run/members.fits")["star_id"])) == 1000


@pytest.mark.parametrize("format", SUFFIXES)
def test_every_table_reads_back_whole(tmp_path, format):
    table = read_table(CASES / "ids_with_gaps.csv")
    table["note"] = "two\nlines\n\n# and more"
    found = starkin.search(table)
    found.write(tmp_path, format=format, report=False)
    reader = f"ascii.{format}" if format in ("csv", "ecsv", "mrt") else format
    for name in "objects", "members", "tracks", "matches":
        back = Table.read(tmp_path / f"{name}{SUFFIXES[format]}", format=reader)
        assert (len(back), back.colnames) == (len(getattr(found, name)), getattr(found, name).colnames)
    path = tmp_path / f"members{SUFFIXES[format]}"
    readings = [Table.read(path, format=reader), read_table(path)]
    readings += [getattr(pd, f"read_{format}")(path)] if format in ("csv", "parquet") else []
    assert found.members["source_id"].mask.any()
    for back in readings:
        assert np.ma.filled(back["source_id"], -1).tolist() == found.members["source_id"].filled(-1).tolist()
        assert back["note"][0].replace("\\n", "\n") == table["note"][0]


@pytest.mark.parametrize("mishap", ["damaged", "nowhere to write"])
def test_kernels_run_without_a_sound_cache(tmp_path, mishap):
    (tmp_path / "own.py").write_text("from starkin.kernels.compiled import kernel\nprint(kernel(lambda x: x + 1)(2))")
    (tmp_path / "file").touch()
    nowhere = str(tmp_path / "file/cache")

    def run(**environment):
        command = [sys.executable, "own.py"]
        return subprocess.run(command, cwd=tmp_path, env=os.environ | environment, capture_output=True).stdout

    if mishap == "damaged":
        run()
        for suffix in "nbc", "nbi":
            (kept,) = tmp_path.rglob(f"*.{suffix}")
            kept.write_bytes(kept.read_bytes()[:40])
            assert run() == b"3\n" and kept.stat().st_size > 40
    else:
        (tmp_path / "__pycache__").touch()
        assert run(HOME=nowhere, XDG_CACHE_HOME=nowhere, NUMBA_CACHE_DIR=nowhere) == b"3\n"
