"""Other people's candidates, and the tables that a journal takes."""

import re
from pathlib import Path

import numpy as np
import pytest
from astropy import units
from astropy.coordinates import SkyCoord
from astropy.table import Table, vstack
from helpers import assert_same, cluster_table, field

import starkin
from starkin.io.journal import as_latex, rounded
from starkin.io.read import read_table
from starkin.io.targets import read_targets

NOWHERE = 100.3, -35.2


def test_many_targets_in_one_run(sky, found, cli):
    real = [(row["ra"], row["dec"]) for row in found.objects[:2]]
    table = Table(
        rows=[("A", *real[0]), ("Nothing", *NOWHERE), ("Elsewhere", 5, 5), ("B", *real[1]), ("A again", *real[0])]
    )
    table.rename_columns(table.colnames, ["Name", "RA_ICRS", "DE_ICRS"])
    table.write("candidates.csv")
    sky.write("sky.fits")
    status, out, notes = cli("search", "sky.fits", "--target", "candidates.csv", "--target", "100.2,-34.7", "-o", "run")
    objects = read_table("run/objects.parquet")
    assert status == 0 and "support 2 of 4 targets" in out
    assert objects["target"].tolist() == ["A; A again", "Nothing", "B", "100.2,-34.7"]
    assert objects["supported"].tolist() == [True, False, True, False]
    assert "Elsewhere" in notes + Path("run/run.json").read_text()
    assert objects["significance"][0] == pytest.approx(found.objects["significance"][0], rel=0.05)
    unsupported = objects[1]
    assert np.isfinite(unsupported["pmra"]) and unsupported["pmra_error"] > 0.3 and unsupported["nature"] == "unclear"
    assert np.isnan([unsupported[name] for name in ("log_age", "distance_pc", "mass_msun")]).all()


def test_targets_with_empty_names_are_named_by_their_places(tmp_path):
    (tmp_path / "targets.csv").write_text("name,ra,dec\n,10.5,-3\n,11,4.25\n")
    targets = read_targets([tmp_path / "targets.csv"], Table(), None)
    assert [target.name for target in targets] == ["10.5000,-3.0000", "11.0000,4.2500"]


def test_a_target_may_be_a_skycoord(sky, found):
    row = found.objects[0]
    place = SkyCoord(row["ra"], row["dec"], unit=units.deg).galactic
    ours, theirs = (
        starkin.search(sky, target=one, physics=False).objects for one in (place, [(row["ra"], row["dec"])])
    )
    assert_same(ours, theirs, ["n_members", "supported"])


@pytest.mark.parametrize(
    ("target", "cause"),
    [([], "empty list"), (Table({"ra": [1.0, np.nan], "dec": [2.0, 3]}), "row 1 has no"), ("typo.csv", "no file")],
)
def test_bad_targets_are_refused(sky, target, cause):
    with pytest.raises(starkin.InputError, match=cause):
        starkin.search(sky, target=target)


@pytest.mark.parametrize("seed", range(3))
def test_a_target_that_is_too_weak_to_find_is_listed_and_not_supported(seed):
    stars = vstack([field(6000, radius=0.5, seed=seed), cluster_table(seed, 100, -35, 4, -2.5, 1.0, 5, radius_pc=3)])
    assert not len(starkin.search(stars, streams=False, physics=False).objects)
    assert starkin.search(stars, target=(100, -35), physics=False).objects["supported"].tolist() == [False]


def nearby_target(members, **given):
    """Stars with a poor cluster at 150 pc, and a target that gives its place and motion."""
    stars = vstack([field(6000, radius=4), cluster_table(0, 100, -35, 0.15, 20, -45, members, radius_pc=2)])
    return stars, Table([{"ra": 100.0, "dec": -35.0, "pmra": 20.0, "pmdec": -45.0, **given}])


def test_a_weak_target_that_moves_fast_is_sought_nearby():
    stars, target = nearby_target(8)
    (row,) = starkin.search(stars, target=target, physics=False).objects
    assert row["parallax"] == pytest.approx(1 / 0.15, abs=0.3) and row["significance"] > 1


def test_a_weak_nearby_target_is_supported_without_parallaxes():
    stars, target = nearby_target(4, radius_deg=0.8)
    stars.remove_columns([name for name in stars.colnames if "parallax" in name])
    (row,) = starkin.search(stars, target=target, physics=False).objects
    assert row["supported"] and row["n_members"] == 4


def test_a_weak_targets_motion_does_not_depend_on_where_it_is_pointed():
    misses, changes = [], []
    for seed in range(5):
        cluster = cluster_table(seed, 100, -35, 4, -2.5, 1.0, 9, radius_pc=3)
        stars = vstack([field(6000, radius=0.5, seed=seed), cluster])
        one, other = (starkin.search(stars, target=(100 + shift, -35 + shift)).objects[0] for shift in (-0.01, 0.01))
        misses += [abs(row["pmra"] + 2.5) / row["pmra_error"] for row in (one, other)]
        changes.append(abs(one["pmra"] - other["pmra"]) / max(one["pmra_error"], other["pmra_error"]))
    assert np.median(misses) < 1 and max(misses) < 3 and np.median(changes) < 0.5 and max(changes) < 2


@pytest.mark.parametrize(
    ("name", "place", "motion"),
    [("grus_2", (331.0237, -46.4509), (0.384, -1.484)), ("segue_1", (151.7504, 16.0756), (-2.102, -3.375))],
)
def test_faint_dwarfs_from_a_position_alone(data, name, place, motion):
    found = starkin.search(data / f"gaia/fields/{name}.vot.gz", target=place)
    (row,) = found.objects
    for axis, published in zip(("pmra", "pmdec"), motion):  # Pace et al. 2022
        assert row[axis] == pytest.approx(published, abs=2 * row[f"{axis}_error"]) and row[f"{axis}_error"] < 0.4
    assert (
        row["photometric_evidence"] > 1
        and np.ptp(found.members["photometric_probability"] - found.members["probability"]) > 0.2
    )


def test_a_journals_table_is_rounded_to_its_errors():
    table = Table({"known_name": ["A_1 & 50%", r"[x]\input{y}"], "distance_pc": [1234.567, np.nan]})
    table["distance_error_pc"], table["log_age"], table["log_age_error"] = [123.4, np.nan], [8.12345, 9], [0.0996, 0.5]
    table["mass_msun"], table["mass_limit_msun"] = [np.nan, np.nan], [456.7, np.nan]
    assert list(rounded(table)[0])[1:5] == [1230, 120, 8.123, 0.1]
    text = as_latex(table, ["known_name", "distance_pc", "log_age", "mass_msun"])
    assert r"A\_1 \& 50\% & $1230 \pm 120$ & $8.123 \pm 0.100$ & $>460$ \\" in text
    assert r"{[}x{]}\textbackslash{}input\{y\} & $\cdots$ & $9.00 \pm 0.50$ & $\cdots$ \\" in text


def test_latex_comes_with_machine_readable_tables(found, tagged, sky, tmp_path):
    found.write(tmp_path / "search", format="latex", report=False)
    assert len(re.findall(r"(?m)^\d+ &", (tmp_path / "search/objects.tex").read_text())) == len(found.objects)
    objects = read_table(tmp_path / "search/objects.mrt")
    assert (np.abs(objects["pmra"] - found.objects["pmra"]) < found.objects["pmra_error"] / 10).all()
    assert len(starkin.score(tmp_path / "search", truth=sky).finds) == len(objects)
    tagged.write(tmp_path / "tag", format="latex", report=False)
    assert "longtable" in (tmp_path / "tag/groups.tex").read_text()
