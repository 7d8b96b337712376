"""The command line, its folders, the report, and the manual's own commands."""

import ast
import json
import re
import shlex
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from filelock import FileLock

import starkin
from starkin.api import results
from starkin.experiments.demo import Demo
from starkin.io.read import read_table
from starkin.io.write import SUFFIXES, write_table

ROOT = Path(__file__).parents[1]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def recovered(printed):
    return float(re.search(r"Recovery fraction ([\d.]+)", printed)[1])


def test_help_loads_no_science():
    script = (
        "import sys, starkin.cli.main; sys.exit(any(name in sys.modules for name in ('numpy', 'astropy', 'numba')))"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_demo(cli, tmp_path):
    status, out, _ = cli("demo", "-o", "demo")
    assert status == 0 and "8 of 8 planted objects" in out and recovered(out) >= 0.95
    assert {"objects.parquet", "members.parquet", "seeds.parquet", "matches.parquet", "report.html"} <= set(
        contents(tmp_path / "demo/search")
    )
    assert json.loads((tmp_path / "demo/tag/run.json").read_text())["rows_read"] == 20_000
    assert recovered(cli("score", "demo/tag", "--truth", "demo/mock_survey.parquet")[1]) == recovered(out)


def test_each_input_is_searched_alone_and_a_bad_one_stops_no_other(cli, sky, found, tmp_path):
    (tmp_path / "cones").mkdir()
    write_table(sky, tmp_path / "cones/whole.parquet", "parquet")
    write_table(sky[:3], tmp_path / "cones/few.csv", "csv")
    status, out, err = cli("search", "--each", "cones", "-o", "runs", "--no-report", "--workers", 1)
    assert status == 2 and "1 of 2 inputs" in err and "few: " in out and not (tmp_path / "runs/few").exists()
    assert starkin.load("runs/whole").objects["n_members"].tolist() == found.objects["n_members"].tolist()
    assert "in use" in cli("search", "--each", "cones", "-o", "runs")[2]
    assert "2 inputs are called whole" in cli("search", "--each", "cones", "Whole.fits", "-o", "other")[2]


def test_a_selection_of_objects_has_no_report(found, tmp_path):
    with pytest.raises(starkin.InputError, match="report=False"):
        replace(found, objects=found.objects[1:]).write(tmp_path / "run")


def test_earlier_results_and_other_files_are_safe(found, tmp_path, monkeypatch):
    folder = tmp_path / "run"
    found.write(folder, format="csv")
    (folder / "notes.txt").write_text("mine")
    before = contents(folder)
    with pytest.raises(starkin.InputError, match="in use"):
        found.write(folder)
    with monkeypatch.context() as patch:
        patch.setattr(results.Result, "summary", None)
        patch.setattr(type(found), "page", None)
        with pytest.raises(TypeError):
            found.write(folder, overwrite=True)
    assert contents(folder) == before
    found.write(folder, overwrite=True, report=False)
    assert (
        (folder / "notes.txt").read_text() == "mine"
        and not list(folder.glob("*.csv"))
        and not (folder / "report.html").exists()
    )
    (folder / "report.html").write_text("also mine")
    with pytest.raises(starkin.InputError, match="not from an earlier run"):
        found.write(folder, overwrite=True)


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("score run --truth sky/piece_00000.parquet -o run", "results of search"),
        ("search sky -o sky", "results of simulate"),
        ("search sky -o link", "results of simulate"),
        ("search run/members.parquet -o run", "is read by"),
        ("search sky --known run/objects.parquet -o run", "is read by"),
        ("siblings survey.parquet --of run -o run", "results of search"),
        ("simulate sky -o run", "results of search"),
        ("simulate sky -o run/members.parquet", "results of search"),
        ("simulate survey --giants survey.parquet -o survey.parquet", "is read by"),
        ("fetch cone 10,10 --url http://127.0.0.1:9 -o run/objects.parquet", "results of search"),
    ],
)
def test_no_command_replaces_its_input_or_another_commands_results(cli, tmp_path, found, survey, command, cause):
    cli("simulate", "sky", "-o", "sky", "--stars", 300)
    (tmp_path / "link").symlink_to("sky")
    found.write("run", report=False)
    write_table(survey, tmp_path / "survey.parquet", "parquet")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    for flags in [], ["--overwrite"]:
        status, _, error = cli(*command.split(), *flags)
        assert status == 2 and cause in error and "--overwrite" not in error
    assert {path: path.read_bytes() for path in tmp_path.rglob("*.*")} == before


def test_results_in_python_keep_what_they_read(found, sky, tmp_path):
    found.write(tmp_path / "search", report=False)
    with pytest.raises(starkin.InputError, match="results of search"):
        starkin.score(tmp_path / "search", truth=sky).write(tmp_path / "search", overwrite=True)
    with pytest.raises(starkin.InputError, match="is read by"):
        starkin.search(tmp_path / "search/members.parquet").write(tmp_path / "search", overwrite=True)
    with pytest.raises(starkin.InputError, match="not a demo's"):
        Demo(sky, sky, found, found, None, None).write(tmp_path, overwrite=True)


def test_two_runs_cannot_share_a_folder(sky, tmp_path):
    write_table(sky, tmp_path / "sky.parquet", "parquet")
    with FileLock(tmp_path / "out/.starkin/lock"):
        second = subprocess.run(
            [sys.executable, "-m", "starkin", "search", "sky.parquet", "-o", "out"],
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
    assert second.returncode == 2 and "in use by another run" in second.stderr


@pytest.mark.parametrize("format", SUFFIXES)
def test_formats_carry_units_and_can_be_scored(found, tagged, sky, tmp_path, format):
    found.write(tmp_path / "search", format=format, report=False)
    tagged.write(tmp_path / "tag", format=format, report=False)
    objects = read_table(tmp_path / f"search/objects{SUFFIXES[format]}")
    assert objects["n_members"].tolist() == found.objects["n_members"].tolist()
    assert format == "csv" or (objects["pmra"].unit == "mas/yr" and "cos(dec)" in objects["pmra"].description)
    assert (
        starkin.score(tmp_path / "search", truth=sky).recovery_fraction
        == starkin.score(found, truth=sky).recovery_fraction
    )


@pytest.mark.parametrize("command", ["search", "tag"])
@pytest.mark.parametrize("damage", ["one row", "constant", "missing", "few"])
def test_degenerate_tables_never_end_in_a_traceback(cli, tmp_path, sky, survey, command, damage):
    table = (sky if command == "search" else survey)[: {"one row": 1, "few": 60}.get(damage, 500)].copy()
    for name in ("pmra", "parallax", "bp_rp") if command == "search" else ("mg_h", "teff", "fe_h"):
        table[name] = {"constant": 0.5, "missing": float("nan")}.get(damage, table[name])
    write_table(table, tmp_path / "in.csv", "csv")
    for method in ("likelihood", "kmeans") if command == "search" else ("mixture", "dbscan"):
        unusable = damage == "one row" or (damage, command) == ("missing", "search")
        assert cli(command, "in.csv", "-o", method, "--method", method)[0] == 2 * unusable


def test_plots_and_notebooks(found, tagged):
    assert len(found.plot().axes) >= 2 and len(found.plot(0).axes) == 5 and len(tagged.plot(0).axes) == 4
    assert "<table" in found._repr_html_() and "<table" in tagged._repr_html_()


@pytest.mark.parametrize("page", ["gaia-cone.md", "apogee-table.md", "whole-sky.md"])
def test_walk_throughs(cli, page):
    """Every command in their `sh` blocks; the `console` blocks need the network or a cluster."""
    commands = "".join(re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)).splitlines()
    assert len(commands) > 2
    for command in commands:
        status, _, error = cli(*shlex.split(command, comments=True)[1:])
        assert status == 0, (command, error)


def test_imports_follow_the_architecture_page():
    layers = re.findall(r"(?m)^\| `(\w+)/`", (ROOT / "docs/architecture.md").read_text())
    package = ROOT / "src/starkin"
    assert sorted(layers) == sorted(path.parent.name for path in package.glob("*/__init__.py"))
    for path in package.glob("*/**/*.py"):
        own = path.relative_to(package).parts[0]
        for node in ast.walk(ast.parse(path.read_text())):
            names = (
                [node.module]
                if isinstance(node, ast.ImportFrom)
                else [one.name for one in node.names]
                if isinstance(node, ast.Import)
                else []
            )
            for top, layer in ((*name.split("."), "cli")[:2] for name in names):
                if top == "starkin":
                    assert layers.index(layer) >= layers.index(own) and {layer, own} != {"astrometry", "chemistry"}, (
                        path
                    )
                elif own == "kernels":
                    assert top in ("numpy", "numba", "llvmlite", *sys.stdlib_module_names), path
