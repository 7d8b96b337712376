"""Simulate a patch of sky and a survey, run both commands, and compare with what was planted."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from astropy.table import Table

from starkin.api.results import shown
from starkin.api.score import Score, score
from starkin.api.search import Found, search
from starkin.api.simulate import simulate
from starkin.api.tag import Tagged, tag
from starkin.core.errors import require
from starkin.io.write import SUFFIXES, check_format, data_format, write_table
from starkin.runs.folder import RECORD, check_folder, publishing_file, read_record


@dataclass(repr=False, eq=False)
class Demo:
    sky: Table
    survey: Table
    found: Found
    tagged: Tagged
    sky_score: Score
    survey_score: Score

    def __repr__(self) -> str:
        finds, sizes = self.sky_score.finds, np.bincount(self.sky["true_group"] + 1)[1:]
        best = {int(row["cluster"]): row for row in finds[::-1] if row["cluster"] and row["homogeneity"] >= 0.5}
        rows = [
            (index, size, *(best[index][name] for name in ("id", "n_members", "homogeneity", "completeness")))
            if index in best else (index, size, "missed", 0, np.nan, np.nan)
            for index, size in enumerate(sizes)
        ]  # fmt: skip
        names = ("planted", "stars", "found_as", "n_members", "homogeneity", "completeness")
        table = Table(rows=[(*row[:2], str(row[2]), *row[3:]) for row in rows], names=names)
        table = shown(table, **dict(zip(names, [""] * 4 + [".2f"] * 2)))
        sky = (
            f"search: {len(best)} of {len(sizes)} planted objects found in "
            f"{len(self.sky):,} stars, and {len(finds) - len(best)} others."
        )
        return "\n".join([*table.pformat(max_lines=-1, max_width=-1), sky, f"tag: {self.survey_score.summary()}"])

    def write(
        self, output: str | os.PathLike[str], *, format: str = "parquet", overwrite: bool = False, report: bool = True
    ) -> None:
        """Write the runs to search/ and tag/, and the mocks beside them."""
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
    """Needs no network and no files, and writes nothing."""
    sky = simulate("sky", stars=40_000, clusters=8, seed=seed)
    survey = simulate("survey", stars=20_000, volume=120, seed=seed)
    found, tagged = search(sky, seed=seed, workers=workers), tag(survey, seed=seed, workers=workers)
    return Demo(sky, survey, found, tagged, score(found, truth=sky), score(tagged, truth=survey))
