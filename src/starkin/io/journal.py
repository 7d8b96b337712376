"""A table as a journal prints it: each value rounded to its error, and in LaTeX."""

import math
from typing import Any, NamedTuple

import numpy as np
from astropy.table import Column, Table

from starkin.core.arrays import Array
from starkin.io.glossary import companion

_ERROR_DIGITS = 2  # significant ones; a value ends at the same place as its error
_OTHER_DIGITS = 3  # of a number that has no error
_FINEST = 12  # decimals
_ESCAPES = str.maketrans(
    {letter: f"\\{letter}" for letter in "#$%&_{}"}
    | {letter: f"{{{letter}}}" for letter in "[]*"}  # which would be an option to the row before
    | {"\\": r"\textbackslash{}", "^": r"\^{}", "~": r"\~{}", "<": "$<$", ">": "$>$", "|": "$|$", "\n": " ", "\r": " "}
)
_HEADINGS = {
    "object_id": "No.",
    "known_name": "Name",
    "ra": r"$\alpha$",
    "dec": r"$\delta$",
    "pmra": r"$\mu_{\alpha*}$",
    "pmdec": r"$\mu_\delta$",
    "parallax": r"$\varpi$",
    "n_members": "$N$",
    "significance": r"$\sigma$",
    "distance_pc": "$d$",
    "log_age": r"$\log (t/\mathrm{yr})$",
    "extinction_v": "$A_V$",
    "mass_msun": "$M$",
}
_LOWER_LIMITS = ("mass_msun", "tidal_radius_pc")
_SHOWN_WITHOUT_ERROR = ("ra", "dec")
_PREAMBLE = "% Needs \\usepackage{longtable}, and a landscape page. The .mrt file beside this one has every column.\n"


class Style(NamedTuple):
    number: str  # with {} in its place
    plus_minus: str
    missing: str
    escapes: dict[int, Any]


PLAIN = Style("{}", "±", "", {})
_LATEX = Style("${}$", r"\pm", r"$\cdots$", _ESCAPES)


def _decimals(values: Array, digits: int) -> Array:
    """The place at which each value has so many significant digits."""
    size = np.abs(np.nan_to_num(values, posinf=0, neginf=0))
    return np.minimum(digits - 1 - np.floor(np.log10(np.where(size > 0, size, 1))), _FINEST).astype(int)


def _decimals_of(table: Table, name: str) -> Array:
    own = np.ma.filled(table[name], np.nan)
    if name in [companion(other, "error") for other in table.colnames]:
        return _decimals(own, _ERROR_DIGITS)
    if (error := companion(name, "error")) in table.colnames:
        return _decimals(np.ma.filled(table[error], np.nan), _ERROR_DIGITS)
    return _decimals(own, _OTHER_DIGITS)


def rounded(table: Table) -> Table:
    """If it has any errors to round to."""
    if not any(companion(name, "error") in table.colnames for name in table.colnames):
        return table
    result = table.copy()
    for column in result.itercols():
        if column.dtype.kind == "f":
            places = _decimals_of(table, column.name).tolist()
            values = np.asarray(column).tolist()
            np.asarray(column)[:] = [
                round(value, at) if at < _FINEST else float(f"{value:.2e}") for value, at in zip(values, places)
            ]
    return result


def _number(value: float, decimals: int) -> str:
    return f"{round(value, decimals) + 0.0:.{max(decimals, 0)}f}"


def cells_of(table: Table, name: str, style: Style) -> list[str]:
    """A column as text: each value with its error, or else its limit, where the table has those."""
    column = table[name]
    if column.dtype.kind != "f":
        return ["" if cell is None else str(cell).translate(style.escapes) for cell in column.tolist()]
    nothing = np.full(len(table), np.nan)
    values, errors, limits = (
        np.ma.filled(table[own], np.nan).tolist() if own in table.colnames else nothing
        for own in (name, companion(name, "error"), companion(name, "limit"))
    )
    cells = []
    for value, error, limit, decimals in zip(values, errors, limits, _decimals_of(table, name).tolist()):
        text = ""
        if math.isfinite(value):
            text = _number(value, decimals) if decimals < _FINEST else f"{value:.2g}"
            if math.isfinite(error) and name not in _SHOWN_WITHOUT_ERROR:
                text += f" {style.plus_minus} {_number(error, decimals)}"
        elif math.isfinite(limit):
            text = f"{'>' if name in _LOWER_LIMITS else '<'}{_number(limit, int(_decimals(limit, _ERROR_DIGITS)))}"
        cells.append(style.number.format(text) if text else style.missing)
    return cells


def _heading(column: Column) -> tuple[str, str]:
    name = _HEADINGS.get(column.name) or column.name.replace("_", " ").capitalize().translate(_ESCAPES)
    return name, f"({column.unit:latex_inline})" if column.unit else ""


def as_latex(table: Table, names: list[str]) -> str:
    """These columns, each with its error or its limit where the table has one."""
    alignment = "".join("l" if table[name].dtype.kind == "U" else "r" for name in names)
    head = [" & ".join(row) + r" \\" for row in zip(*(_heading(table[name]) for name in names))]
    rows = [" & ".join(row) + r" \\" for row in zip(*(cells_of(table, name, _LATEX) for name in names))]
    lines = [rf"\begin{{longtable}}{{{alignment}}}", r"\hline", *head, r"\hline", r"\endhead", *rows, r"\hline"]
    return _PREAMBLE + "\n".join([r"{\footnotesize\setlength{\tabcolsep}{4pt}", *lines, r"\end{longtable}}"]) + "\n"
