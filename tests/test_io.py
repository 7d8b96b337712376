import gzip
import json

import numpy as np
import pyarrow as pa
import pytest
from astropy import units
from astropy.coordinates import SkyCoord
from astropy.table import MaskedColumn, Table

import starkin
from starkin.io.abundances import read_abundances
from starkin.io.catalogues import read_catalogues
from starkin.io.columns import Columns
from starkin.io.ledger import Ledger
from starkin.io.region import Region
from starkin.io.stars import as_given, read_stars
from starkin.io.where import passes
from starkin.io.write import SUFFIXES, write_table

CLEAN = (
    "source_id,ra,dec,pmra,pmdec,parallax\n6760423766827602177,10.5,-3.25,1.5,2.125,0.5\n"
    "6760423766844808576,11.75,4.5,-7.0625,0.25,\n"
)
SAVED = {
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", " | "),
    "spaces under a commented header": "# " + CLEAN.replace(",\n", ",nan\n").replace(",", "   "),
    "upper case and CRLF": CLEAN.upper().replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "a title and empty rows": "My stars, near ra 10\n,,,,,\n\n" + CLEAN.replace("\n", "\n,,,,,\n\n"),
    "a query in a comment": "# SELECT source_id, ra, dec, pmra, pmdec, parallax, ruwe FROM gaia\n" + CLEAN,
    "a pandas index": "".join(f"{index},{line}\n" for index, line in zip(("", 0, 1), CLEAN.splitlines())),
    "units in the header": CLEAN.replace(",ra,", ",RA (deg),").replace("pmra", "pmRA [mas/yr]"),
    "a row of units": CLEAN.replace("parallax\n", "parallax\n,deg,deg,mas/yr,mas/yr,mas\n---,---,---,---,---,---\n"),
    "a missing-value code": CLEAN.replace(",\n", ",-9999\n"),
    "a row of totals": CLEAN + "Total,22.25,1.25,-5.5625,2.375,0.5\n",
    "identifiers with a point": CLEAN.replace("7,", "7.0,").replace("6,", "6.0,"),
    "no last line end": CLEAN.rstrip(),
}


def stars_of(source, **options):
    return read_stars(Columns.read(source, options.pop("column", None)), Ledger(), **options)


def assert_clean(stars):
    assert stars["source_id"].tolist() == [6760423766827602177, 6760423766844808576]
    assert stars["row"].tolist() == [0, 1]
    np.testing.assert_allclose(
        np.transpose([stars["ra"], stars["dec"], stars["pmra"], as_given(stars, "parallax")]),
        [[10.5, -3.25, 1.5, 0.5], [11.75, 4.5, -7.0625, np.nan]],
        rtol=1e-6,
    )


@pytest.fixture
def clean(tmp_path):
    (tmp_path / "clean.csv").write_text(CLEAN)
    return Columns.read(tmp_path / "clean.csv").table


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gzip"])
@pytest.mark.parametrize("name", SAVED)
def test_text_as_people_save_it(tmp_path, name, encoding):
    text = SAVED[name]
    (tmp_path / "stars.txt").write_bytes(gzip.compress(text.encode()) if encoding == "gzip" else text.encode(encoding))
    assert_clean(stars_of(tmp_path / "stars.txt"))


@pytest.mark.parametrize("format", SUFFIXES)
def test_each_format_reads_back_and_is_refused_when_cut(tmp_path, clean, format):
    path = tmp_path / f"stars{SUFFIXES[format]}"
    write_table(clean, path, format)
    assert_clean(stars_of(path))
    whole = gzip.compress(path.read_bytes())
    path.write_bytes(whole)
    assert_clean(stars_of(path))
    path.write_bytes(whole[: len(whole) // 2])
    with pytest.raises(starkin.InputError, match="cut off"):
        stars_of(path)


def test_tables_in_memory(clean):
    swapped = clean.as_array().astype(clean.dtype.newbyteorder(">"))
    masked = Table(clean)
    masked["parallax"] = MaskedColumn([0.5, 7], mask=[False, True])
    for source in clean.to_pandas(), pa.table(clean.to_pandas()), swapped, masked, dict(clean):
        assert_clean(stars_of(source))


def test_units_and_galactic_coordinates(clean):
    galactic = SkyCoord(clean["ra"], clean["dec"], unit="deg").galactic
    other = Table({"source_id": clean["source_id"], "l": galactic.l.to(units.rad), "b": galactic.b.to(units.rad)})
    other["mu_alpha"], other["pmdec"], other["Plx"] = (
        clean["pmra"] / 1000 * units.Unit("arcsec/yr"),
        clean["pmdec"],
        clean["parallax"],
    )
    assert_clean(stars_of(other, column={"pmra": "mu_alpha"}))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("ra,dec,pmra,pmdec\n", "no rows"),
        ("ra,dec,pmdec\n1,2,3\n", "no column pmra"),
        (CLEAN[:-12], "cut off"),
        (CLEAN.replace("11.75", "eleven"), "'eleven' in column ra, row 1"),
        ("ra;dec;pmra;pmdec\n1;2;1,234;4\n", "decimals or thousands"),
        ("Ra,RA,dec,pmra,pmdec\n1,2,3,4,5\n", "Ra or RA could be ra"),
        ("ra,dec,pmra [km/s],pmdec\n1,2,3,4\n", "not like mas/yr"),
    ],
)
def test_bad_files_name_their_fault(cli, tmp_path, text, message):
    (tmp_path / "bad.csv").write_text(text)
    status, out, error = cli("search", "bad.csv", "-o", "out")
    assert (status, out) == (2, "") and "bad.csv" in error and message in error
    assert not (tmp_path / "out").exists()


def test_where_is_never_run(clean):
    columns = Columns.read(clean)
    assert passes(columns, "0 < parallax < 1 or abs(pmra) > 100").tolist() == [True, False]
    assert passes(columns, "source_id == 6760423766827602176").tolist() == [False, False]
    for text in "open('x', 'w')", "ra.__class__", "ra", "ra <", "9 ** 9 ** 9 ** 9", "'a' * 10**12 == ra":
        with pytest.raises(starkin.InputError):
            passes(columns, text)


def test_survey_conventions():
    table = Table(
        {
            "APOGEE_ID": ["2M1", "2M2", "2M2", "2M3", "2M4", "2M5"], "SNR": [90, 50, 200, 90, 90, 90],
            "FE_H": [0.1, -0.2, -0.25, 0.0, 0.3, -9999.99], "MG_FE": [0.05, 0.1, 0.15, 0.0, 0.2, 0.1],
            "MG_FE_FLAG": [256, 0, 0, 0, 0, 0], "SI_FE": [0.01] * 6, "ASPCAPFLAG": [0, 0, 2**62, 2**62 + 2**23, 0, 0],
            "EXTRATARG": [0, 0, 0, 0, 16, 0],
        }
    )  # fmt: skip
    ledger = Ledger()
    stars = read_abundances(Columns.read(table), ledger)
    assert stars.elements == ("mg", "si", "fe")
    # The last is marked as a repeat, but is its star's only row.
    expected = [[np.nan, 0.11, 0.1], [-0.1, -0.24, -0.25], [0.5, 0.31, 0.3]]
    np.testing.assert_allclose(stars.values[np.argsort(stars.row)], expected)
    assert ledger.dropped == {"flagged by the survey": 1, "without abundances": 1, "repeats of another row": 1}


@pytest.mark.parametrize("spoiled", [["6.76042E+18"] * 3, [6760423766827600000] * 3, [6.7604237668276e18] * 3])
def test_spoiled_identifiers_do_not_make_stars_repeats(spoiled):
    assert len(read_abundances(Columns.read(Table({"source_id": spoiled, "fe_h": [0.1, 0.2, 0.3]})), Ledger())) == 3


def test_different_stars_with_equal_values_are_kept():
    table = Table({f"{element}_h": [0.123, 0.123, 0.2] for element in ("mg", "si", "fe", "ca", "ti", "ni", "al")})
    for apart in {"star_id": ["a", "b", "c"]}, {"ra": [10.1234, 20.1234, 30.1234], "dec": [1.5, 2.5, 3.5]}:
        assert len(read_abundances(Columns.read(dict(table) | apart), Ledger())) == 3


def test_regions():
    ra, dec = np.array([359.0, 1, 20, 1]), np.array([0.0, 0, 0, 9])
    for region in "0,0,2", "355,5,-2,2", "355,-3,5,-3,5,3,355,3":
        assert Region.of(region).contains(ra, dec).tolist() == [True, True, False, False]


def test_members_of_several_files_keep_their_columns(tmp_path, sky, found):
    first, second = sky[:7000], sky[6000:]
    first["note"], second["note"], first["row"] = "=1+1", 7, 1
    write_table(first, tmp_path / "a.fits", "fits")
    write_table(second, tmp_path / "b.parquet", "parquet")
    both = starkin.search([tmp_path / "a.fits", tmp_path / "b.parquet"])
    assert both.record.ledger.dropped == {"repeats of another row": 1000}
    assert both.members["source_id"].tolist() == found.members["source_id"].tolist()
    both.write(tmp_path / "out", format="csv")
    assert (
        "'=1+1" in (text := (tmp_path / "out/members.csv").read_text()) and ",=1+1" not in text and "input_row" in text
    )
    assert len(json.loads((tmp_path / "out/run.json").read_text())["inputs"][1]["sha256"]) == 64


def test_every_real_file_is_read(data):
    for path in (data / "gaia/fields").rglob("*.*"):
        assert len(stars := stars_of(path)) > 700 and np.isfinite(stars["pmra_error"]).all(), path
    for path in [*(data / "chemistry/pool").iterdir(), *(data / "chemistry/native").iterdir()]:
        assert "fe" in read_abundances(Columns.read(path), Ledger()).elements, path
    known = read_catalogues([data / "gaia/catalogues"])
    assert {"NGC 6397", "Fornax", "Blanco 1", "GD-1"} <= set(known["name"])
    corrected = stars_of(data / "gaia/fields/ngc_188.csv.gz")
    raw = Columns.read(data / "gaia/fields/ngc_188.csv.gz").numbers("parallax")[corrected["row"]]
    assert 0.02 < np.median(corrected["parallax"] - raw) < 0.04
