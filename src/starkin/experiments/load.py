"""Open the folder of a finished run as the result that wrote it."""

import os
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from astropy.table import Column, MaskedColumn, Table

from starkin.api.results import PLOTTED, Result, table_of
from starkin.api.score import Score
from starkin.api.search import Found
from starkin.api.siblings import Siblings
from starkin.api.tag import Tagged
from starkin.core.errors import require
from starkin.experiments.forecast import Forecast
from starkin.experiments.inject import Injected
from starkin.experiments.reproduce import Reproduction
from starkin.io.glossary import GLOSSARY
from starkin.io.read import read_table
from starkin.runs.folder import read_record
from starkin.runs.record import FORMAT_VERSION, Record

_RESULTS: dict[str, type[Result]] = {
    "search": Found, "tag": Tagged, "siblings": Siblings, "score": Score, "inject": Injected, "forecast": Forecast,
    "reproduce": Reproduction,
}  # fmt: skip
# Text formats do not say which columns are these, least of all when the cells are empty.
_TEXTS = ("known_name", "shared", "target", "name", "catalogue", "kind", "nature", "published", "cluster")
_BOOLEANS = ("matched", "supported", "marginal", "given", "velocity_outlier", "found", "detected", "recovered")
_OPTIONAL_IDS = ("parent_id", "nearest_id", "object_id")
_LAST_OF_OURS = ("probability", "velocity_outlier", "given")  # in a table of stars, before the input's own columns


def _restored(column: Column) -> Column:
    """One of our own columns, with the type that it was written from."""
    lacking = np.ma.getmaskarray(np.ma.masked_invalid(column) if column.dtype.kind == "f" else column)
    about = {"name": column.name, "unit": column.unit, "description": column.description}
    if column.name in GLOSSARY:
        about |= {"unit": GLOSSARY[column.name][0] or None, "description": GLOSSARY[column.name][1]}
    if column.name in _TEXTS or (column.dtype.kind in "OS" and column.name not in _BOOLEANS and not lacking.all()):
        return Column(np.where(lacking, "", np.asarray(column).astype(str)), **about)
    if column.name in _BOOLEANS:
        return Column(np.isin(np.asarray(column).astype(str), ["True", "true", "1"]), **about)
    if column.dtype.kind not in "iuf":
        return Column(np.full(len(column), np.nan), **about) if lacking.all() else column
    if column.name in _OPTIONAL_IDS:
        lacking = lacking | ~(np.asarray(column) >= 0)
        return MaskedColumn(np.where(lacking, -1, column).astype(int), mask=lacking, **about)
    return Column(
        np.ma.filled(column.astype(float), np.nan) if np.ma.is_masked(column) else np.asarray(column), **about
    )


def _table(folder: Path, name: str) -> Table:
    """Empty if the run is from before there was such a table. The columns that came from the input stay as they are."""
    table = table_of(folder, name)
    if table is None:
        return Table()
    table = table.copy()
    table.meta = {}
    has_inputs = name in ("members", "comoving", "siblings")
    names = table.colnames
    last = max((names.index(one) for one in _LAST_OF_OURS if one in names), default=0) if has_inputs else len(names)
    for one in names[: last + 1]:
        table[one] = _restored(table[one])
    return table


def _with_nearest(matches: Table) -> Table:
    """Version 0.1.0 gave the nearest object in object_id, whether or not it matched."""
    if "object_id" in matches.colnames and "nearest_id" not in matches.colnames:
        matches["nearest_id"] = matches["object_id"]
        matches["nearest_id"].description = GLOSSARY["nearest_id"][1]
        matches["object_id"].mask = matches["object_id"].mask | ~matches["matched"]
    return matches


def load(folder: str | os.PathLike[str]) -> Any:
    """The result of the command that wrote `folder`, with its tables, `.plot()` and `.write()`.

    Neither the run's input nor a new search is needed. The tables are as exact as the format that they were written in.
    """
    folder = Path(folder).expanduser()
    stored = read_record(folder)
    require(
        stored.get("format") == FORMAT_VERSION and stored["command"] in _RESULTS,
        f"{folder} is a run of {stored['command']} in format {stored.get('format')}, which this version cannot load. "
        f"It loads format {FORMAT_VERSION} of {', '.join(_RESULTS)}.",
    )
    record, kind = Record.of(stored), _RESULTS[stored["command"]]
    values: dict[str, Any] = {}
    for field in fields(kind):
        if field.type is Table:
            values[field.name] = _table(folder, field.name)
        elif field.type is float:
            values[field.name] = np.nan if stored[field.name] is None else stored[field.name]
    if kind is Found:
        values["matches"] = _with_nearest(values["matches"])
    if PLOTTED in stored["files"]:
        values["_plotted"] = partial(Table, read_table(folder / PLOTTED, may_be_empty=True))
    return kind(record, **values)
