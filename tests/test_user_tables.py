"""Joining, repeating, cutting, filling and rounding leave the objects as they were."""

from functools import cache
from pathlib import Path

import numpy as np
import pytest
from astropy.table import Table, vstack
from helpers import cluster_table, field

import starkin
from starkin.io.columns import Columns
from starkin.io.ledger import Ledger
from starkin.io.stars import ERRORS, KINEMATICS, read_stars

CASES = Path(__file__).parent / "cases"
COLUMNS = ["ra", "dec", *KINEMATICS, *ERRORS, "mag", "color"]
REAL = "haffner_14.dat.gz", "ngc_2158.csv.gz", "cone_25707_1241.vot.gz"


def plain(source):
    """The columns that a search uses, as floats, with no identifiers."""
    stars = read_stars(Columns.read(source), Ledger())
    return Table({name: stars[name].astype(float) for name in COLUMNS})


@pytest.fixture(scope="module", params=[0, 1, *REAL])
def case(request):
    """A table, and what is found in it."""
    if request.param in REAL:
        table = plain(request.getfixturevalue("data") / "gaia/fields" / request.param)
    else:
        rng = np.random.default_rng(request.param)
        centre = rng.uniform([0, -70], [360, 70])
        cluster = cluster_table(request.param, *centre, rng.uniform(1, 2), *rng.normal(0, 5, 2), 200)
        table = plain(vstack([field(8000, centre, radius=1, seed=request.param), cluster]))
    return table, starkin.search(table)


@pytest.fixture(scope="module")
def candidates(case):
    """Every candidate in the case's table, however weak, if it has only the named columns."""
    return cache(lambda *names: starkin.search(case[0][names], fdr=1).objects)


def assert_same_objects(before, after, members=0.1, motion=0.05):
    """Each object that is beyond doubt in one search is in the other, with much the same motion and members."""
    for ours, theirs in (before.objects, after.objects), (after.objects, before.objects):
        for row in ours[~(ours["expected_false"] > 1e-3)]:
            offsets = np.hypot(theirs["pmra"] - row["pmra"], theirs["pmdec"] - row["pmdec"])
            assert len(theirs) and offsets.min() < motion + 2 * row["pmra_error"]
            assert theirs["n_members"][offsets.argmin()] == pytest.approx(row["n_members"], rel=members, abs=5)


def assert_nothing_new(known, after, motion):
    """A change may bring a weak candidate over the threshold, as it does M35 at the edge of NGC 2158's field."""
    for row in after.objects:
        offsets = np.hypot(known["pmra"] - row["pmra"], known["pmdec"] - row["pmdec"])
        assert row["expected_false"] > 0.01 or offsets.min(initial=np.inf) < motion


def notes(result):
    return " ".join(result.record.ledger.notes)


@pytest.mark.parametrize(("apart_deg", "radius_deg"), [(4, 0.1), (12, 3), (100, 0.5)])
def test_separate_cones_give_what_each_gives_alone(case, apart_deg, radius_deg):
    table, alone = case
    centre = np.median(table["ra"]), np.median(table["dec"]) - np.copysign(apart_deg, table["dec"][0]) * 0.85
    other = plain(
        vstack([field(1500, centre, radius=radius_deg), cluster_table(7, *centre, 9, 3, -9, 150, radius_pc=2)])
    )
    both = starkin.search([table, other])
    names = "ra", "pmra", "n_members", "expected_false"
    expected = vstack([alone.objects, starkin.search(other).objects])[names]
    assert len(expected) and sorted(both.objects[names].as_array().tolist()) == sorted(expected.as_array().tolist())
    assert "2 separate fields" in notes(both)


def test_two_real_cones_together(data):
    files = [data / "gaia/fields" / name for name in ("saurer_1.dat", "haffner_14.dat.gz")]
    alone = [count for file in files for count in starkin.search(file).objects["n_members"]]
    assert len(alone) >= 2 and sorted(starkin.search(files).objects["n_members"]) == sorted(alone)


@pytest.mark.parametrize(("position_decimals", "other_decimals"), [(12, 12), (6, 3), (4, 3), (3, 2), (2, 2)])
def test_a_rounded_second_copy_counts_once(case, position_decimals, other_decimals):
    table, before = case
    copy = table[np.random.default_rng(position_decimals).random(len(table)) < 0.7]
    copy.round({name: position_decimals if name in ("ra", "dec") else other_decimals for name in COLUMNS})
    for inputs in [table, copy], vstack([copy, table]):
        after = starkin.search(inputs)
        assert after.record.ledger.dropped["repeats of another row"] == pytest.approx(len(copy), rel=0.005)
        assert_same_objects(before, after, members=0.03)


def test_a_star_counts_once_by_its_identifier_and_row_numbers_are_none(sky, found):
    earlier = sky.copy()
    earlier["dec"] -= 16 * sky["pmdec"] / 3.6e6
    earlier["pmra"] += sky["pmra_error"]
    earlier["pmra_error"] *= 2
    assert starkin.search([earlier, sky]).objects["n_members"].tolist() == found.objects["n_members"].tolist()
    halves = [sky[::2], sky[1::2]]
    for half in halves:
        half.replace_column("source_id", np.arange(len(half)) + 1)
    assert not starkin.search(halves).record.ledger.dropped


@pytest.mark.parametrize("half_width", [1, 3])
@pytest.mark.parametrize("shape", ["box", "circle"])
def test_a_cut_in_motion_keeps_its_cluster_and_makes_none(case, candidates, shape, half_width):
    table, before = case
    objects = before.objects
    centre = objects[0] if len(objects) else {name: np.median(table[name]) for name in ("pmra", "pmdec")}
    offsets = np.array([table[name] - centre[name] for name in ("pmra", "pmdec")])
    is_inside = np.linalg.norm(offsets, np.inf if shape == "box" else 2, axis=0) < half_width
    after = starkin.search(table[is_inside])
    assert bool(len(after.objects)) == bool(len(objects))
    assert_nothing_new(candidates(*table.colnames), after, 0.15)
    if len(objects):
        members = before.members[(before.members["object_id"] == 0) & (before.members["probability"] > 0.5)]
        assert after.objects["n_members"][0] == pytest.approx(is_inside[members["row"]].sum(), rel=0.2)
        assert after.objects["pmra"][0] == pytest.approx(objects["pmra"][0], abs=0.03)


def test_a_cut_through_a_cluster_keeps_its_members_and_shifts_it_less_than_them():
    stars = vstack([field(30_000, radius=0.8), cluster_table(0, 100, -35, 1, 1, 3, 1000, km_s=1.5)])
    stars = stars[stars["pmra"] > 0.9]
    own = stars[stars["true_group"] == 0]
    (row,) = starkin.search(stars).objects
    assert row["n_members"] > 0.9 * len(own) and abs(row["pmra"] - 1) < (own["pmra"].mean() - 1) / 2


def test_a_slice_in_parallax_gives_a_distance_only_if_the_stars_set_it(case):
    table, before = case
    if len(before.objects):
        parallax = before.objects["parallax"][0]
        wide, narrow = (starkin.search(table[abs(table["parallax"] - parallax) < half]) for half in (0.2, 0.015))
        assert wide.objects["distance_pc"][0] == pytest.approx(before.objects["distance_pc"][0], rel=0.05)
        assert len(narrow.objects) and np.isnan(narrow.objects["distance_pc"]).all()
    else:
        assert not len(starkin.search(table[abs(table["parallax"] - 0.3) < 0.05]).objects)


@pytest.mark.parametrize("fill", [0.0, -0.0])
def test_a_measurement_that_rounds_to_the_other_zero_is_no_fill(fill):
    values = np.r_[np.random.default_rng(0).normal(0, 3, 500), np.full(100, fill), -fill]
    read = Columns.read({"pmra": values}).numbers("pmra")
    assert np.isnan(read[500:600]).all() and read[600] == 0


@pytest.mark.parametrize("fill", [0, -99, 99.99, 999])
def test_filled_cells_are_empty(case, fill):
    table, _ = case
    rng, empty, filled = np.random.default_rng(0), table.copy(), table.copy()
    is_east = table["ra"] > np.median(table["ra"])
    for names in ("pmra", "pmdec", "pmra_error", "pmdec_error"), ("parallax", "parallax_error"), ("mag",), ("color",):
        rows = is_east & (rng.random(len(table)) < 0.2)
        for name in names:
            empty[name][rows] = np.nan
            filled[name][rows] = fill
    expected, result = starkin.search(empty), starkin.search(filled)
    assert_same_objects(expected, result, members=0.01, motion=0.005)
    assert bool(len(result.objects)) == bool(len(expected.objects)) and "piles up" in notes(result)


@pytest.mark.parametrize(("step", "share"), [(1, 1), (1, 0.3), (0.5, 1), (0.1, 1)])
@pytest.mark.parametrize("has_errors", [True, False])
def test_rounded_motions_make_no_object(case, candidates, step, share, has_errors):
    table, before = case
    table = table if has_errors else table["ra", "dec", *KINEMATICS, "mag", "color"]
    rounded = table.copy()
    rows = np.random.default_rng(0).random(len(table)) < share
    for name in "pmra", "pmdec":
        rounded[name][rows] = np.round(table[name][rows] / step) * step
    after = starkin.search(rounded)
    # Whole mas/yr hide a far cluster, if its errors are unknown too.
    assert bool(len(after.objects)) == bool(len(before.objects)) or (step == 1 and not has_errors)
    if not has_errors:  # then the bad solutions in a crowded core may be listed, as a child of their cluster
        after.objects = after.objects[after.objects["parent_id"].mask]
    assert_nothing_new(candidates(*table.colnames), after, 0.15 + step / 2)


@pytest.mark.parametrize(
    ("names", "factor", "unit"),
    [
        (["parallax"], 1e-3, "arcsec"),
        (["parallax", "parallax_error"], 1e3, "uas"),
        (["pmra", "pmdec"], 1e-3, "arcsec/yr"),
        (["pmra_error"], 1e-3, "arcsec/yr"),
        (["ra"], 1 / 15, "hours"),
    ],
)
def test_wrong_units_are_refused_unless_the_file_gives_them(case, names, factor, unit):
    table, before = case
    table = table.copy()
    for name in names:
        table[name] *= factor
    with pytest.raises(starkin.InputError, match=f"Is it in {unit}"):
        starkin.search(table)
    table.rename_columns(names, [f"{name} ({unit})" for name in names])
    assert_same_objects(before, starkin.search(table), members=0.01)


@pytest.mark.parametrize("method", ["likelihood", "kmeans"])
@pytest.mark.parametrize(
    ("file", "where", "members"),
    [
        ("members_only.csv", None, 500),
        ("listed_twice.csv", None, 500),
        ("precut_field.csv", "abs(pmra-22)<5 and abs(pmdec+28)<5 and abs(parallax-7.4)<1", 450),
    ],
)
def test_a_member_list_is_one_cluster_without_a_significance(tmp_path, file, where, members, method):
    found = starkin.search(CASES / file, where=where, method=method)
    (row,) = found.objects
    assert row["n_members"] == pytest.approx(members, rel=0.02) and row["kind"] == "compact"
    assert np.isnan([row["significance"], row["expected_false"]]).all() and "no significance" in notes(found)
    assert np.isfinite([row["distance_pc"], row["dispersion_km_s"]]).all()
    found.write(tmp_path / "run")


def test_a_short_member_list_is_one_cluster_and_a_short_field_is_refused():
    assert starkin.search(Table.read(CASES / "members_only.csv")[:30]).objects["n_members"].tolist() == [30]
    with pytest.raises(starkin.InputError, match="needs 50"):
        starkin.search(field(30))


def test_a_target_in_a_member_list_is_the_whole_cluster():
    assert starkin.search(CASES / "members_only.csv", target=(200, 35)).objects["n_members"][0] > 490


def test_published_member_lists(data):
    lists = Table.read(data / "gaia/members/almeida2023_sixty.parquet").group_by("cluster").groups
    found = [starkin.search(own).objects["n_members"] for own in lists]
    assert sum(len(counts) == 1 and counts[0] >= 0.8 * len(own) for counts, own in zip(found, lists)) >= 57


def test_a_narrow_slice_gives_no_distance():
    found = starkin.search(CASES / "parallax_slice.csv")
    assert len(found.objects) == 1 and np.isnan(found.objects["distance_pc"][0]) and "0.20 to 0.26" in notes(found)


@pytest.fixture(scope="module")
def lone_stars():
    """A survey with no cluster in it, and no identifiers."""
    table = starkin.simulate("survey", stars=30_000, volume=3000, seed=1)
    first = np.unique(table["true_group"], return_index=True)[1][:3000]
    return table[first][[name for name in table.colnames if "_h" in name or name in ("teff", "logg")]]


def elements(table):
    return [name for name in table.colnames if name.endswith("_h")]


@pytest.mark.parametrize("how", ["equal rows", "rounded rows", "visits in one place"])
def test_repeats_without_identifiers_make_no_group(lone_stars, how):
    table, rng = lone_stars[elements(lone_stars)[: 15 if how == "rounded rows" else 5]], np.random.default_rng(0)
    if how == "visits in one place":
        table["ra"], table["dec"] = rng.uniform(0, 50, (2, len(table)))
    repeats = table[np.repeat(np.arange(100), 6)]
    if how == "rounded rows":
        repeats.round(2)
    for name in repeats.colnames if how == "visits in one place" else ():
        repeats[name] += rng.normal(0, 0.005 if name.endswith("_h") else 1e-4, len(repeats))
    tagged = starkin.tag(vstack([table, repeats]))
    assert tagged.record.ledger.dropped == {"repeats of another row": 600} and not len(tagged.groups)


@pytest.mark.parametrize("has_errors", [True, False])
@pytest.mark.parametrize(("decimals", "share"), [(1, 1), (1, 0.5), (2, 0.9)])
def test_rounded_abundances_lose_no_star_and_make_no_group(lone_stars, decimals, share, has_errors):
    table = lone_stars.copy() if has_errors else lone_stars[elements(lone_stars)]
    rows = np.random.default_rng(0).random(len(table)) < share
    for name in elements(table):
        table[name][rows] = np.round(table[name][rows], decimals)
    tagged = starkin.tag(table, all_stars=True)
    assert not len(tagged.dropped) and not len(tagged.groups)


def test_filled_abundances_are_empty(survey):
    rows = np.random.default_rng(0).random(len(survey)) < 0.05

    def members_with(fill):
        filled = survey.copy()
        for name in elements(survey)[:9]:
            filled[name][rows] = fill
        return starkin.tag(filled).members["row"].tolist()

    expected = members_with(np.nan)
    for fill in 0, -99, 99.99, 999:
        assert members_with(fill) == expected, fill


def test_log_epsilon_is_refused_unless_the_file_says_so(survey, tagged):
    table = survey.copy()
    table["mg_h"] += 7.6
    with pytest.raises(starkin.InputError, match="--column logeps_mg=mg_h"):
        starkin.tag(table)
    said = starkin.tag(table, column={"logeps_mg": "mg_h"})
    table.rename_column("mg_h", "A(Mg)")
    for result in said, starkin.tag(table):
        assert np.median(result.groups["mg_h"]) == pytest.approx(np.median(tagged.groups["mg_h"]), abs=0.02)


@pytest.mark.parametrize("more", [[], ["phot_g_mean_mag"], ["pmra_error", "pmdec_error"]])
def test_a_nearby_cluster_is_found_without_parallaxes(more):
    """Its motions are spread more widely than any distant cluster's could be."""
    pleiades = cluster_table(0, 100, -35, 0.135, 20, -45, 400, radius_pc=3)
    stars = vstack([field(6000, radius=5), pleiades])["ra", "dec", "pmra", "pmdec", *more]
    (found,) = starkin.search(stars, physics=False, streams=False).objects
    assert found["kind"] == "compact" and found["n_members"] == pytest.approx(400, rel=0.1)
    assert np.isnan(found["distance_pc"])


def test_equal_errors_leave_stars_to_seed_from():
    stars = vstack([field(15_000, centre=(106, -8), radius=1), cluster_table(0, 106, -8, 1, -1, -0.6, 300)])
    found = starkin.search(stars["ra", "dec", "pmra", "pmdec"], physics=False, streams=False)
    are_planted = stars["true_group"][found.members["row"][found.members["probability"] >= 0.5]] == 0
    assert len(found.objects) == 1 and are_planted.sum() > 100 and are_planted.mean() > 0.7
