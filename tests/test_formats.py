"""Every format gives the control's stars, and what we write is described for other tools."""

import gzip
import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import openpyxl
import pandas as pd
import pytest
from astropy.coordinates import Angle
from astropy.io import fits, votable
from astropy.io.votable.ucd import check_ucd
from astropy.table import Table, hstack

import starkin
from starkin.io.columns import Columns
from starkin.io.ledger import Ledger
from starkin.io.read import files_in
from starkin.io.stars import read_stars

CASES = Path(__file__).parent / "cases"
CONTROL = Table.read(CASES / "plain_field.csv")


def assert_control(source, **options):
    ledger = Ledger()
    stars = read_stars(Columns.read(source, **options), ledger)
    expected = read_stars(Columns.read(CONTROL), Ledger())
    for name in "ra", "dec", "pmra", "pmdec", "parallax", "pmra_error", "mag", "color":
        np.testing.assert_allclose(stars[name], expected[name], atol=3e-5, err_msg=name)
    return " ".join(ledger.notes)


@pytest.mark.parametrize(
    "name",
    "vizier_two_tables.tsv stars_in_second_table.vot archive_reply.json irsa.tbl hats_collection sexagesimal.tsv "
    "journal_hms.mrt cds_folder/table.dat topcat.colfits workbook.xlsx crossmatch_suffix.csv".split(),
)
def test_files_as_users_bring_them(name):
    assert starkin.search(CASES / name).objects["n_members"].tolist() == [84]
    (file,) = files_in(CASES / name) if (CASES / name).is_dir() else [CASES / name]
    assert_control(file)


def test_a_big_endian_frame():
    assert_control(pd.DataFrame(fits.getdata(CASES / "big_endian.fits")))


def test_like_tables_are_stacked_and_others_are_named(tmp_path):
    units = [fits.table_to_hdu(table) for table in (CONTROL[:100], Table({"note": [1, 2]}), CONTROL[100:])]
    fits.HDUList([fits.PrimaryHDU(), *units]).writeto(tmp_path / "parts.fits")
    notes = assert_control(tmp_path / "parts.fits")
    assert "1 (100 rows), 3 (480 rows) have the same columns" in notes and "Left out: 2 (2 rows)" in notes


def test_hdf5_as_records_and_as_columns(tmp_path):
    CONTROL.write(tmp_path / "records.h5", path="stars", serialize_meta=True)
    with h5py.File(tmp_path / "columns.hdf5", "w") as file, h5py.File(tmp_path / "vaex.hdf5", "w") as vaex:
        for name in CONTROL.colnames:
            file[name] = vaex[f"table/columns/{name}/data"] = CONTROL[name]
    for name in "records.h5", "columns.hdf5", "vaex.hdf5":
        assert_control(tmp_path / name)


def test_a_workbook_with_notes_and_a_title(tmp_path):
    book = openpyxl.Workbook()
    for row in ["What this is"], ["Stars", "from Gaia"], ["and more"]:
        book.active.append(row)
    sheet = book.create_sheet("stars")
    for row in ["My field"], [], CONTROL.colnames, *CONTROL.as_array().tolist():
        sheet.append(row)
    book.save(tmp_path / "book.xlsx")
    assert_control(tmp_path / "book.xlsx")
    assert (read_stars(Columns.read(tmp_path / "book.xlsx"), Ledger())["source_id"] == -1).all()  # they were rounded


def test_json_rows_and_a_gzipped_cds_table(tmp_path):
    (tmp_path / "rows.json").write_text(json.dumps(CONTROL.to_pandas().to_dict("records"), indent=1))
    assert_control(tmp_path / "rows.json")
    shutil.copy(CASES / "cds_folder/ReadMe", tmp_path)
    (tmp_path / "table.dat.gz").write_bytes(gzip.compress((CASES / "cds_folder/table.dat").read_bytes()))
    assert_control(tmp_path / "table.dat.gz")


@pytest.mark.parametrize("separator", [":", " ", "fromunit"])
def test_sexagesimal_agrees_with_astropy(separator):
    rng = np.random.default_rng(1)
    ra, dec = Angle(rng.uniform(0, 360, 200), "deg"), Angle(np.r_[rng.uniform(-90, 90, 198), -0.3, 0.3], "deg")
    table = {"ra": ra.to_string("hour", sep=separator, precision=4), "dec": dec.to_string(sep=separator, precision=3)}
    np.testing.assert_allclose(Columns.read(table).position(), [ra.deg, dec.deg], atol=1e-6)
    table["dec"][5] = "12 75 00"
    with pytest.raises(starkin.InputError, match="row 5"):
        Columns.read(table).position()


def test_the_two_sides_of_a_cross_match():
    near = Table({"ra": CONTROL["ra"] + 1e-5, "dec": CONTROL["dec"], "j_m": CONTROL["bp_rp"]})
    assert_control(hstack([CONTROL, near]))  # ra_1, ra_2, and pmra with no suffix
    far = Table({"ra": np.full(len(CONTROL), 120.0), "dec": np.full(len(CONTROL), -20.0)})
    with pytest.raises(starkin.InputError, match="ra_1 or ra_2"):
        assert_control(hstack([CONTROL, far]))
    assert_control(hstack([CONTROL, far]), column={"ra": "ra_1", "dec": "dec_1"})


def test_errors_are_not_taken_for_suffixed_motions():
    with pytest.raises(starkin.InputError, match="no column pmra"):
        starkin.search(CONTROL["ra", "dec", "pmra_error", "pmdec_error"])


def test_other_tools_are_told_what_each_column_is(found, tmp_path):
    found.write(tmp_path / "fits", format="fits", report=False)
    header = fits.getheader(tmp_path / "fits/objects.fits", 1)
    number = found.objects.colnames.index("pmra") + 1
    assert header[f"TUCD{number}"] == "pos.pm;pos.eq.ra" and header[f"TCOMM{number}"].startswith("Proper motion")
    assert all(f"TCOMM{at + 1}" in header for at in range(len(found.objects.colnames)))
    found.write(tmp_path / "vo", format="votable", report=False)
    for name in "objects", "members":
        ucds = {field.name: field.ucd for field in votable.parse_single_table(tmp_path / f"vo/{name}.vot").fields}
        assert ucds["ra"] == "pos.eq.ra;meta.main" and ucds["parallax_error"] == "stat.error;pos.parallax.trig"
        assert all(check_ucd(ucd, check_controlled_vocabulary=True) for ucd in ucds.values() if ucd)
