import os
import sys
from pathlib import Path

import pytest

import starkin
from starkin.cli.main import run


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("STARKIN_CACHE", str(tmp_path / "cache"))


@pytest.fixture(scope="session")
def data():
    folder = Path(os.environ.get("STARKIN_DATA", "nowhere")).absolute()
    if not (folder / "gaia").is_dir():
        pytest.skip("needs real data: set STARKIN_DATA")
    return folder


@pytest.fixture(scope="session")
def sky():
    return starkin.simulate("sky", stars=12_000, clusters=3, seed=5)


@pytest.fixture(scope="session")
def found(sky):
    return starkin.search(sky)


@pytest.fixture(scope="session")
def survey():
    return starkin.simulate("survey", stars=4000, volume=24, seed=5)


@pytest.fixture(scope="session")
def tagged(survey):
    return starkin.tag(survey)


@pytest.fixture
def cli(monkeypatch, capsys, tmp_path):
    """Runs a command in a scratch folder, and gives its status and what it printed."""
    monkeypatch.chdir(tmp_path)

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["starkin", *map(str, arguments)])
        with pytest.raises(SystemExit) as ending:
            run()
        return ending.value.code, *capsys.readouterr()

    return call
