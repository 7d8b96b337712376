"""Simulate a patch of sky and a survey, run both commands, and compare with what was planted."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from astropy.table import Table

from starkin.api.found import Found
from starkin.api.results import shown
from starkin.api.score import Score, score
from starkin.api.search import search
from starkin.api.simulate import simulate
from starkin.api.tag import tag
from starkin.api.tagged import Tagged
from starkin.core.errors import require
from starkin.io.write import SUFFIXES, check_format, data_format, write_table
from starkin.runs.folder import RECORD, check_folder, publishing_file, read_record

_SKY: dict[str, Any] = {"stars": 40_000, "clusters": 8}
_SURVEY: dict[str, Any] = {"stars": 20_000, "volume": 120}  # kpc³, for the paper's sampling rate


@dataclass(repr=False, eq=False)
class Demo:
    """The two mocks, the result of each command, and its score against what was planted."""

    sky: Table
    survey: Table
    found: Found
    tagged: Tagged
    sky_score: Score
    survey_score: Score

    def _planted_objects(self) -> Table:
        """Each with the strongest find that is mostly its stars."""
        finds = self.sky_score.finds
        finds = finds[finds["homogeneity"] >= 0.5]
        rows = []
        for index, size in enumerate(np.bincount(self.sky["true_group"] + 1)[1:]):
            own = finds[finds["cluster"] == str(index)]
            if len(own):
                rows.append((index, size, str(own["id"][0]), *own["n_members", "homogeneity", "completeness"][0]))
            else:
                rows.append((index, size, "missed", 0, np.nan, np.nan))
        return Table(rows=rows, names=("planted", "stars", "found_as", "n_members", "homogeneity", "completeness"))

    def __repr__(self) -> str:
        objects = self._planted_objects()
        table = shown(objects, **dict.fromkeys(objects.colnames, "") | {"homogeneity": ".2f", "completeness": ".2f"})
        found = np.count_nonzero(objects["found_as"] != "missed")
        sky = (
            f"search: {found} of {len(objects)} planted objects found in {len(self.sky):,} stars, "
            f"and {len(self.sky_score.finds) - found} others."
        )
        return "\n".join([*table.pformat(max_lines=-1, max_width=-1), sky, f"tag: {self.survey_score.summary()}"])

    def write(
        self, output: str | os.PathLike[str], *, format: str = "parquet", overwrite: bool = False, report: bool = True
    ) -> None:
        """Write the runs to search/ and tag/, and the mocks beside them.

        Parameters
        ----------
        output : path
            The folder.
        format : str, default "parquet"
            Of the tables: "parquet", "fits", "ecsv", "csv" or "votable"; or for a journal, "mrt" or "latex".
        overwrite : bool, default False
            Replace the files of an earlier demo.
        report : bool, default True
            Write each run's report.html.
        """
        folder = Path(output).expanduser()
        check_format(format)
        for name in "search", "tag":
            if (folder / name / RECORD).exists():
                from_mock = read_record(folder / name).get("inputs") == [{"path": None}]
                is_demo = from_mock and any(folder.glob("mock_sky.*"))
                require(is_demo, f"{folder / name} holds results that are not a demo's. Choose another -o.")
        check_folder(folder, "demo", overwrite)
        for name in "search", "tag":
            check_folder(folder / name, name, overwrite)
        for name, result in ("search", self.found), ("tag", self.tagged):
            result.write(folder / name, format=format, overwrite=overwrite, report=report)
        for name, table in ("mock_sky", self.sky), ("mock_survey", self.survey):
            with publishing_file(folder / (name + SUFFIXES[data_format(format)]), overwrite) as path:
                write_table(table, path, data_format(format))


def demo(*, seed: int = 0, workers: int | None = None) -> Demo:
    """Search a mock sky and tag a mock survey. Needs no network and no files, and writes nothing.

    Parameters
    ----------
    seed : int, default 0
        For the random numbers of the mocks and of both commands.
    workers : int, optional
        Cores to use; all by default.

    Returns
    -------
    Demo
        Which prints what was found against what was planted.
    """
    sky = simulate("sky", seed=seed, **_SKY)
    survey = simulate("survey", seed=seed, **_SURVEY)
    found = search(sky, seed=seed, workers=workers)
    tagged = tag(survey, seed=seed, workers=workers)
    return Demo(sky, survey, found, tagged, score(found, truth=sky), score(tagged, truth=survey))
