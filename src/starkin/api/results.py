"""What the results of all commands share: tables that can be written, plotted and shown."""

import os
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from astropy.table import MaskedColumn, Table

from starkin.core.errors import InputError
from starkin.io.columns import Columns
from starkin.io.journal import as_latex, rounded
from starkin.io.read import Source, as_list, read_table
from starkin.io.write import SUFFIXES, check_format, data_format, write_table
from starkin.runs.cache import fetched_catalogues
from starkin.runs.folder import publishing, read_record
from starkin.runs.record import Record

if TYPE_CHECKING:
    from starkin.report.page import Page


@dataclass(repr=False, eq=False)
class Result:
    """Each field that is a table becomes a file of that name."""

    record: Record

    def summary(self) -> str:
        """The outcome in a sentence or two."""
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
        values = {field.name: getattr(self, field.name) for field in fields(self) if not field.name.startswith("_")}
        return {name: value for name, value in values.items() if isinstance(value, Table)}

    def plot(self, which: int | None = None) -> Any:
        """A Matplotlib figure: the overview, or the panels of one object or group."""
        return self.page().figure(which)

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
            if report:
                with self.record.stage("report"):
                    (folder / "report.html").write_text(self.page().html(self.record), encoding="utf-8")
            record.update(self.record.as_dict(), summary=self.summary())

    def __repr__(self) -> str:
        table = self.overview()
        lines = table[:20].pformat(max_lines=-1, max_width=-1) if len(table) else []
        more = [f"... and {len(table) - 20:,} more"] if len(table) > 20 else []
        return "\n".join([*lines, *more, self.summary()])

    def _repr_html_(self) -> str:
        from markupsafe import escape

        return f"<p>{escape(self.summary())}</p>{self.overview()._repr_html_()}"


def shown(table: Table, **formats: str) -> Table:
    """These columns, formatted for reading."""
    table = table[list(formats)]
    for name, format in formats.items():
        table[name].format = format or None
        if table[name].dtype.kind == "f":
            table[name] = MaskedColumn(table[name], mask=np.isnan(table[name]))
    return table


def about(number: float) -> str:
    return "under 0.01" if number < 0.01 else f"about {float(f'{number:.2g}'):,g}"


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
    return read_table(Path(run).expanduser() / files[0]) if record.get("rows", {}).get(name) else Table()


def read_members(run: Run) -> Columns:
    """The members at probability 0.5 or more of a search or a tagging."""
    record, table = record_of(run), table_of(run, "members")
    name = "the result" if isinstance(run, Result) else os.fspath(run)
    if table is None:
        raise InputError(f"{name} is a run of {record['command']}, which has no members. Give one of search or tag.")
    if len(table):
        table = table[np.asarray(table["probability"], float) >= 0.5]
    return Columns.of(table, Path(name), record["settings"].get("column"))
