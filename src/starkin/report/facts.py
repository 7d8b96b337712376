"""A table's values in words: each rounded to its error, with its unit."""

from collections.abc import Mapping

from astropy.table import Table

from starkin.io.journal import PLAIN, cells_of


def facts_of(table: Table, labels: Mapping[str, str]) -> list[list[tuple[str, str]]]:
    """For each row, the label and text of those of these columns that the table has, and in which it has a value."""
    names = [name for name in labels if name in table.colnames]
    units = [f" {table[name].unit:unicode}" if table[name].unit else "" for name in names]
    return [
        [(labels[name], cell + unit) for name, cell, unit in zip(names, cells, units) if cell]
        for cells in zip(*(cells_of(table, name, PLAIN) for name in names))
    ]
