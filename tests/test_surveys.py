"""Each survey's columns and flags, and each release of Gaia by its own rules."""

import json
import runpy
from pathlib import Path

import numpy as np
import pytest
from astropy.table import Table

import starkin
from starkin.io.abundances import read_abundances
from starkin.io.apogee import spectrum_files
from starkin.io.columns import Columns
from starkin.io.ledger import Ledger
from starkin.io.stars import read_stars

ROOT = Path(__file__).parents[1]
CASES = ROOT / "tests/cases"
CONTROL = Table.read(CASES / "plain_field.csv")
NAN = np.nan


def read(table, **options):
    """Each element's [X/H] and errors, in the table's order."""
    stars = read_abundances(Columns.read(table, **options), Ledger())
    stars = stars.take(np.argsort(stars.row))
    return dict(zip(stars.elements, stars.values.T)), dict(zip(stars.elements, stars.errors.T))


def assert_read(table, **expected):
    values = read(table)[0]
    assert set(values) == set(expected)
    for element, own in expected.items():
        np.testing.assert_allclose(values[element], own, atol=1e-9, err_msg=element)


@pytest.mark.parametrize(
    "name", "bare_element_names name_taken_for_header joined_ratio_names upper_limits apostrophe_negatives".split()
)
def test_abundances_as_users_bring_them(name):
    values = read(CASES / f"{name}.csv")[0]
    for element, expected in read(CASES / "sulphur_as_silicon.csv")[0].items():
        known = np.isfinite(values.get(element, expected))
        assert known.mean() > 0.85  # some cells are empty
        np.testing.assert_allclose(values.get(element, expected)[known], expected[known], atol=0.002)
    assert len(values) == 11


def test_limits_are_missing_and_the_groups_are_found():
    tagged = starkin.tag(CASES / "upper_limits.csv")
    assert len(tagged.groups) == 2 and any("limits" in note for note in tagged.record.ledger.notes)
    table = {"[Fe/H]": [0.1, 0.2], "[Eu/Fe]": [0.3, 0.4], "l_[Eu/Fe]": ["<", ""], "f_[Fe/H]": ["", ""]}
    assert_read(table, fe=[0.1, 0.2], eu=[NAN, 0.6])


def test_sulphur_is_not_silicon():
    values, errors = read(CASES / "sulphur_as_silicon.csv")
    assert np.median(values["s"]) > 0.9 and np.median(values["si"]) < 0.1 and (errors["s"] == 0.015).all()
    assert_read({"[MgI/H]": [0.1], "[SI/H]": [0.2], "[NI/H]": [0.3]}, mg=[0.1], s=[0.2], n=[0.3])
    assert_read({"SII_H": [0.1], "SI_H": [0.2]}, si=[0.1], s=[0.2])
    assert_read({"CI_H": [0.1], "TIII_H": [0.3], "SI_H": [0.2]}, c=[0.1], ti=[0.3], si=[0.2])


@pytest.mark.parametrize("names", [("Mg Fe", "err Mg"), ("MG.FE", "MG.FE.ERR"), ("[Mg / Fe] (dex)", "e_[Mg/Fe] (dex)")])
def test_punctuation_does_not_matter(names):
    values, errors = read({"Fe H": [0.1], names[0]: [0.2], names[1]: [0.03]})
    assert (values["mg"][0], errors["mg"][0]) == pytest.approx((0.3, 0.03))


def test_photometry_and_positions_are_not_elements():
    others = {"K": [9.1], "K_ERR": [0.02], "V": [11.0], "X": [0.1], "Y": [0.2], "Z": [0.3], "nFe": [40]}
    assert_read({"Fe": [0.1], "Mg": [0.2], "Ca": [0.3], **others}, fe=[0.1], mg=[0.2], ca=[0.3])
    assert np.isnan(read({"FE_H": [0.1], "K_FE": [0.2], **others})[1]["k"])


def test_bare_names_beside_iron_are_judged_by_their_values():
    rng = np.random.default_rng(0)
    iron, own = rng.normal(0, 0.3, 50), rng.normal(0, 0.05, 50)
    for given in own, own + iron:
        assert_read({"feh": iron, "Mg": given, "Ca": given}, fe=iron, mg=own + iron, ca=own + iron)


@pytest.mark.parametrize(
    ("table", "iron", "magnesium"),
    [
        ({"flagSp": [0, 1, 0], "SNRpxCCD3": [50] * 3, "f_[Fe/H]": [1, 0, 0]}, [0.1, 0.3], [0.2, 0.4]),
        ({"flagSp": [0, 1, 0], "f_[Fe/H]": [1, 0, 0]}, [0.3], [0.4]),
        ({"APOGEE": [*"abc"], "AFlag": [2**23, 128, 0], "f_[Mg/Fe]": [0, 512, 0]}, [0.2, 0.3], [NAN, 0.4]),
        ({"APOGEE": [*"aab"], "EFlag": [16, 0, 0], "SNR": [200, 100, 100]}, [0.2, 0.3], [0.3, 0.4]),
        ({"sdss_id": [1, 2, 3], "source": [7, 7, 7], "flag_bad": [False, False, True]}, [0.1, 0.2], [0.2, 0.3]),
        ({"QFLAG_CHI2": ["good", "good", "bad"], "MG_FE_FLAG": [1, 0, 1]}, [0.1, 0.2], [0.2, NAN]),
    ],
    ids=["GALAH DR4", "GALAH DR3", "APOGEE's flags", "APOGEE's repeats", "DR19", "DD-Payne"],
)
def test_flags_mean_what_their_survey_says(table, iron, magnesium):
    assert_read({"[Fe/H]": [0.1, 0.2, 0.3], "[Mg/Fe]": [0.1] * 3, **table}, fe=iron, mg=magnesium)


def test_dr12_keeps_its_carbon_and_lamost_uses_its_own_iron():
    assert_read({"FE_H": [0.1, 0.2], "C_H": [0.3, 0.4], "C_H_FLAG": [512, 768]}, fe=[0.1, 0.2], c=[0.3, NAN])
    assert_read({"feh_lasp": [0.5], "feh_cnn": [0.1], "mg_fe": [0.2]}, fe=[0.1], mg=[0.3])


def test_gsp_spec(tmp_path):
    chains = ["0" * 41, "0" * 15 + "9" + "0" * 25, "0" * 12 + "1" + "0" * 28]
    table = Table({"flags_gspspec": chains, "mh_gspspec": [-0.3, -0.2, 0], "fem_gspspec": [0.05] * 3})
    table["mgfe_gspspec"], table["mgfe_gspspec_lower"], table["mgfe_gspspec_upper"] = 0.2, 0.17, 0.25
    table.write(tmp_path / "gsp.csv")
    assert_read(tmp_path / "gsp.csv", fe=[-0.25, -0.15], mg=[-0.05, NAN])
    assert read(table)[1]["mg"][0] == pytest.approx(0.04)


def test_a_spectrum_file_may_end_in_a_date(tmp_path):
    for name in "apStar-1.3-apo25m-2M19485057-5005279-59412.fits", "apStar-dr17-2M00000002+7417074.fits":
        (tmp_path / name).touch()
    assert set(spectrum_files(tmp_path)) == {"2M19485057-5005279", "2M00000002+7417074"}


def test_every_real_survey_is_read(data):
    elements = {"apogee_dr12": 15, "apogee_dr16": 24, "apogee_dr17": 21, "bedell": 30, "galah": 31, "harps": 15}
    elements |= {"hypatia": 8, "kirby": 8}
    for path in (data / "chemistry/surveys").iterdir():
        values, errors = read(path)
        (expected,) = (count for name, count in elements.items() if path.name.startswith(name))
        assert len(values) == expected and np.nanmedian(errors["mg"]) < 0.2, path
        assert abs(np.nanmedian(values["mg"] - values["fe"])) < 0.4, path


def test_the_manual_lists_what_is_declared():
    script = runpy.run_path(ROOT / "scripts/list_surveys.py")
    manual = (ROOT / "docs/surveys.md").read_text()
    assert script["releases_table"]() in manual and script["surveys_table"]() in manual


def release_of(table, **options):
    ledger = Ledger()
    stars = read_stars(Columns.read(table), ledger, **options)
    return *ledger.releases, stars, ledger


@pytest.mark.parametrize(
    ("more", "release"),
    [
        ({}, "dr3"),
        ({"ref_epoch": 2015.5}, "dr2"),
        ({"ref_epoch": 2017.5, "nu_eff_used_in_astrometry": 1.5}, "dr4"),
        ({"designation": "Gaia DR2 123"}, "dr2"),
        ({"EDR3Name": "x"}, "dr3"),
        ({"tentative_parallax_bias": -0.01, "nu_eff_used_in_astrometry": 1.5}, "dr4"),
        ({"pmra_error": 2 * CONTROL["pmra_error"], "pmdec_error": 1.6 * CONTROL["pmra_error"]}, "dr2"),
        ({"true_group": -1}, "corrected"),
    ],
)
def test_the_release_is_taken_from_the_file(more, release):
    table = CONTROL.copy()
    table.update({name: np.broadcast_to(value, len(table)) for name, value in more.items()})
    found, stars, ledger = release_of(table)
    assert found == release and release_of(table, release="DR2")[0] == "dr2"
    assert any("does not name its release" in note for note in ledger.notes) == (not more)
    shift = {"dr2": 0.029, "dr3": 0.03, "dr4": 0.01 * ("tentative_parallax_bias" in more), "corrected": 0}[release]
    assert np.median(stars["parallax"] - table["parallax"]) == pytest.approx(
        shift, abs=0.008 * (release == "dr3") + 1e-6
    )


def test_the_release_sets_the_floors_and_is_recorded(cli, tmp_path):
    assert cli("search", CASES / "plain_field.csv", "--release", "dr2", "-o", "out", "--no-report")[0] == 0
    assert json.loads((tmp_path / "out/run.json").read_text())["release"] == "dr2"
    (cluster,) = Table.read(tmp_path / "out/objects.parquet")
    assert 0.066 < cluster["pmra_error"] < 0.075 and 0.043 < cluster["parallax_error"] < 0.046
    assert cli("search", CASES / "plain_field.csv", "--release", "dr9", "-o", "other")[0] == 2


def test_bright_motions_are_corrected_as_the_paper_says():
    table = {"ra": [30.0] * 2, "dec": [40.0] * 2, "pmra": [1.0] * 2, "pmdec": [2.0] * 2, "mag": [12.6, 13.0]}
    stars = release_of(table)[1]
    ra, dec = np.radians([30, 40])
    x, y, z = 0.0273, 0.0766, 0.0005
    east = -np.sin(dec) * np.cos(ra) * x - np.sin(dec) * np.sin(ra) * y + np.cos(dec) * z
    assert stars["pmra"] == pytest.approx([1 - east, 1], abs=1e-6)
    assert stars["pmdec"] == pytest.approx([2 - np.sin(ra) * x + np.cos(ra) * y, 2], abs=1e-6)


@pytest.mark.parametrize("name", ["ngc_2158", "ngc_188"])
def test_distances_agree_with_and_without_the_zero_points_columns(data, name):
    table = Columns.read(data / f"gaia/fields/{name}.csv.gz").table
    exact = starkin.search(table).objects[0]
    for lacking in ["nu_eff_used_in_astrometry", "pseudocolour"], ["phot_g_mean_mag"]:
        table.remove_columns(lacking)
        rough = starkin.search(table).objects[0]
        assert rough["parallax_error"] > exact["parallax_error"]
        assert abs(rough["distance_pc"] - exact["distance_pc"]) < exact["distance_error_pc"]


def test_dracos_parallax_agrees_with_its_distance(data):
    found = starkin.search(data / "gaia/fields/draco.vot.gz")
    draco = found.objects[0]
    assert found.record.findings["release"] == "dr2" and abs(draco["parallax"] - 1 / 76) < 1.5 * draco["parallax_error"]
