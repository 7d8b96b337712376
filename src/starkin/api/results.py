"""What the results of all commands share: tables that can be written, plotted and shown."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from astropy.table import Column, MaskedColumn, Table

from starkin.core.errors import InputError
from starkin.io.columns import Columns
from starkin.io.journal import as_latex, rounded
from starkin.io.read import Source, as_list, read_table
from starkin.io.write import SUFFIXES, check_format, data_format, write_table
from starkin.report.page import Page, unique_names
from starkin.runs.cache import fetched_catalogues
from starkin.runs.folder import publishing, read_record
from starkin.runs.record import Record

PLOTTED = "plotted.parquet"
_PRINTED_ROWS = 20
_NEGLIGIBLE = 0.01  # of a number of chance finds


@dataclass(repr=False, eq=False)
class Result:
    """Each field that is a table becomes a file of that name."""

    record: Record
    _plotted: Callable[[], Table] | None = field(default=None, kw_only=True)  # makes `plotted`

    @cached_property
    def plotted(self) -> Table:
        """The stars that the figures draw, in the commands that draw any."""
        return self._plotted() if self._plotted else self._plotted_without_input()

    def _plotted_without_input(self) -> Table:
        """As much of them as the tables have, for a run that kept none."""
        return Table()

    def summary(self) -> str:
        """The outcome in a sentence or two."""
        return self.record.summary or self._outcome()

    def _outcome(self) -> str:
        raise NotImplementedError

    def overview(self) -> Table:
        """The short table that the command prints."""
        raise NotImplementedError

    def page(self) -> Page:
        """The report's content, with its figures not yet drawn."""
        raise NotImplementedError

    def journal(self) -> tuple[Table, list[str]]:
        """The table that a paper would print, and which of its columns."""
        table = self.overview()
        return table, table.colnames

    def _tables(self) -> dict[str, Table]:
        values = {one.name: getattr(self, one.name) for one in fields(self) if not one.name.startswith("_")}
        return {name: value for name, value in values.items() if isinstance(value, Table) and value.colnames}

    def plot(self, which: int | str | None = None) -> Any:
        """A Matplotlib figure: the overview, or the panels of one object or group, given by its row or its name."""
        from starkin.report.drawing import draw

        return draw(*self.page().panels(which))

    def write(
        self, output: str | os.PathLike[str], *, format: str = "parquet", overwrite: bool = False, report: bool = True
    ) -> None:
        """Write the tables, run.json and report.html. With `overwrite`, earlier ones go once these are whole."""
        check_format(format)
        record: dict[str, Any] = {"command": self.record.command, "rows": {}}
        with publishing(Path(output).expanduser(), record, overwrite, self.record.reads) as folder:
            with self.record.stage("write"):
                tables = self._tables()
                record["rows"] = {name: len(table) for name, table in tables.items()}
                main = next(iter(tables))
                if format == "latex":
                    (folder / f"{main}.tex").write_text(as_latex(*self.journal()), encoding="utf-8")
                format = data_format(format)
                if format == "mrt":
                    tables[main] = rounded(tables[main])
                for name, table in tables.items():
                    write_table(table, folder / (name + SUFFIXES[format]), format)
                if self._plotted:
                    write_table(self.plotted, folder / PLOTTED, "parquet")
            if report:
                from starkin.report.html import as_html

                with self.record.stage("report"):
                    (folder / "report.html").write_text(as_html(self.page(), self.record), encoding="utf-8")
            record.update(self.record.as_dict(), summary=self.summary())

    def __repr__(self) -> str:
        table = self.overview()
        lines = table[:_PRINTED_ROWS].pformat(max_lines=-1, max_width=-1) if len(table) else []
        more = [f"... and {len(table) - _PRINTED_ROWS:,} more"] if len(table) > _PRINTED_ROWS else []
        return "\n".join([*lines, *more, self.summary()])

    def _repr_html_(self) -> str:
        from markupsafe import escape

        return f"<p>{escape(self.summary())}</p>{self.overview()._repr_html_()}"


def shown(table: Table, **formats: str) -> Table:
    """Those of these columns that the table has, formatted for reading."""
    formats = {name: format for name, format in formats.items() if name in table.colnames}
    table = table[list(formats)]
    for name, format in formats.items():
        table[name].format = format or None
        if table[name].dtype.kind == "f":
            table[name] = MaskedColumn(table[name], mask=np.isnan(table[name]))
    return table


def about(number: float) -> str:
    return f"under {_NEGLIGIBLE}" if number < _NEGLIGIBLE else f"about {float(f'{number:.2g}'):,g}"


def catalogues_for(known: Source) -> list[Source]:
    """Those given, or else those that were fetched."""
    return ([] if known is None else as_list(known)) or list(fetched_catalogues())


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


Run = Result | str | os.PathLike[str]  # a result, or the folder that it wrote


def record_of(run: Run) -> dict[str, Any]:
    return run.record.as_dict() if isinstance(run, Result) else read_record(Path(run).expanduser())


def table_of(run: Run, name: str) -> Table | None:
    """One of a run's tables, if it has one of this name."""
    if isinstance(run, Result):
        return getattr(run, name, None)
    record = record_of(run)
    files = [file for file in record["files"] if file.startswith(f"{name}.") and not file.endswith(".tex")]
    if not files:
        return None
    path = Path(run).expanduser() / files[0]
    if not record["rows"][name] and path.suffix in (".csv", ".ecsv", ".mrt"):  # our reader of text needs a row
        return Table.read(path, format=f"ascii{path.suffix}")
    return read_table(path, may_be_empty=True)


def read_members(run: Run) -> Columns:
    """The members at probability 0.5 or more of a search or a tagging."""
    record = record_of(run)
    table = table_of(run, "members")
    name = "the result" if isinstance(run, Result) else os.fspath(run)
    if table is None:
        raise InputError(f"{name} is a run of {record['command']}, which has no members. Give one of search or tag.")
    if len(table):
        table = table[np.asarray(table["probability"], float) >= 0.5]
    return Columns.of(table, Path(name), record["settings"].get("column"))


def with_names(table: Table, given: Table, noun: str) -> Table:
    """With a first column `name`: that of the `given` table's target or catalogue, or else the row's number."""
    names = next((given[name] for name in ("target", "known_name") if name in given.colnames), np.full(len(table), ""))
    table.add_column(Column(unique_names(np.asarray(names), noun), description=f"The {noun}'s name"), 0, "name")
    return table
