"""Open the folder of a finished run as the result that wrote it."""

import os
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from astropy.table import Column, MaskedColumn, Table

from starkin.api.found import Found
from starkin.api.results import PLOTTED, Result, table_of
from starkin.api.score import Score
from starkin.api.siblings import Siblings
from starkin.api.tagged import Tagged
from starkin.core.errors import require
from starkin.experiments.completeness import Injected
from starkin.experiments.forecast import Forecast
from starkin.experiments.reproduce import Reproduction
from starkin.io.glossary import BOOLEANS, OPTIONAL_IDS, TEXTS, annotated
from starkin.io.read import read_table
from starkin.runs.folder import read_record
from starkin.runs.record import FORMAT_VERSION, Record

_RESULTS: dict[str, type[Result]] = {
    "search": Found, "tag": Tagged, "siblings": Siblings, "score": Score, "inject": Injected, "forecast": Forecast,
    "reproduce": Reproduction,
}  # fmt: skip
_WITH_INPUT_COLUMNS = ("members", "comoving", "siblings")  # tables in which those follow ours,
_LAST_OF_OURS = ("probability", "velocity_outlier", "given")  # of which one of these is the last


def _kind_of(column: Column, command: str) -> str:
    """What one of our own columns was written from: "text", "boolean", "optional id", or "" if its type will do."""
    if column.name in BOOLEANS and command != "forecast":  # whose `recovered` is a count
        return "boolean"
    if column.name in TEXTS or (column.dtype.kind in "OS" and not np.ma.getmaskarray(column).all()):
        return "text"
    return "optional id" if column.name in OPTIONAL_IDS and column.dtype.kind in "iuf" else ""


def _restored(column: Column, command: str) -> Column:
    """One of our own columns, with the type that it was written from."""
    values = np.asarray(column)
    lacking = np.ma.getmaskarray(np.ma.masked_invalid(column) if column.dtype.kind == "f" else column)
    about = {"name": column.name, "unit": column.unit, "description": column.description}
    match _kind_of(column, command):
        case "text":
            return Column(np.where(lacking, "", values.astype(str)), **about)
        case "boolean":
            return Column(np.isin(values.astype(str), ["True", "true", "1"]), **about)
        case "optional id":
            lacking = lacking | ~(values >= 0)
            return MaskedColumn(np.where(lacking, -1, values).astype(int), mask=lacking, **about)
    if column.dtype.kind not in "iuf":
        return Column(np.full(len(column), np.nan), **about) if lacking.all() else column
    return Column(np.ma.filled(column.astype(float), np.nan) if np.ma.is_masked(column) else values, **about)


def _table(folder: Path, name: str, command: str) -> Table:
    """Empty if the run is from before there was such a table. The columns that came from the input stay as they are."""
    table = table_of(folder, name)
    if table is None:
        return Table()
    table = table.copy()
    table.meta = {}
    ours = table.colnames
    if name in _WITH_INPUT_COLUMNS:
        last = max((ours.index(one) for one in _LAST_OF_OURS if one in ours), default=0)
        ours = ours[: last + 1]
    restored = Table([_restored(table[one], command) for one in ours], copy=False)
    table.update(annotated(restored), copy=False)
    return table


def _with_nearest(matches: Table) -> Table:
    """Version 0.1.0 gave the nearest object in object_id, whether or not it matched."""
    if "object_id" in matches.colnames and "nearest_id" not in matches.colnames:
        matches["nearest_id"] = matches["object_id"]
        matches["object_id"].mask = matches["object_id"].mask | ~matches["matched"]
    return annotated(matches)


def load(folder: str | os.PathLike[str]) -> Any:
    """Open a finished run. Neither its input nor a new search is needed.

    Parameters
    ----------
    folder : path
        Written by search, tag, siblings, score, inject, forecast or reproduce.

    Returns
    -------
    Result
        Of the command that wrote the folder, with its tables, `.plot()` and `.write()`. The tables are as exact as the
        format that they were written in.
    """
    folder = Path(folder).expanduser()
    stored = read_record(folder)
    require(
        stored.get("format") == FORMAT_VERSION and stored["command"] in _RESULTS,
        f"{folder} is a run of {stored['command']} in format {stored.get('format')}, which this version cannot load. "
        f"It loads format {FORMAT_VERSION} of {', '.join(_RESULTS)}.",
    )
    kind = _RESULTS[stored["command"]]
    values: dict[str, Any] = {}
    for field in fields(kind):
        if field.type is Table:
            values[field.name] = _table(folder, field.name, stored["command"])
        elif field.type is float:
            values[field.name] = np.nan if stored[field.name] is None else stored[field.name]
    if kind is Found:
        values["matches"] = _with_nearest(values["matches"])
    if PLOTTED in stored["files"]:
        values["_plotted"] = partial(Table, read_table(folder / PLOTTED, may_be_empty=True))
    return kind(Record.of(stored), **values)
