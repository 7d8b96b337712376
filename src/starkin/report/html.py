"""A page as one file that opens offline. Its data are packed, and the browser unpacks an item when it is asked for."""

import base64
import os
from importlib.resources import files
from importlib.util import find_spec
from itertools import batched
from pathlib import Path, PureWindowsPath
from typing import Any

import jinja2
import numpy as np
import orjson
from astropy.table import Column, Table
from isal import igzip

from starkin.report.figure import COLOURS, RAMP, Panel, Rows
from starkin.report.page import MOST_STARS, Explorer, Page
from starkin.runs.record import READ, Record

_BUDGET_STARS = 360_000  # in all items together, which keeps a page under 50 MB
_IN_FULL = 20  # the strongest items are drawn whatever the budget
_MOST_ITEMS = 10_000  # that have panels
_MOST_ROWS = 30_000  # of a table
_BLOCK = 20  # items that are packed together
_MOST_INPUTS = 20  # that are named
_LARGEST_EXACT = 2**53  # of the integers that JavaScript holds
_COMPRESSION = 2  # of ISA-L's levels; the next takes half as long again, to save 1%
_NAMES_OR_FILES = ("target", "of")
_SCRIPTS = ("stars.js", "panels.js", "table.js", "page.js")


def _column(values: Any) -> Any:
    """JavaScript would round an identifier, so that is text."""
    if values.dtype.kind in "iu" and np.abs(values).max(initial=0) > _LARGEST_EXACT:
        return list(map(str, values.tolist()))
    return values.tolist() if values.dtype.kind == "U" else np.ascontiguousarray(values)


class _Sources:
    """Numbers the rows that layers draw, so that each set is stored once. Those in `common` are stored elsewhere."""

    def __init__(self, common: _Sources | None = None) -> None:
        self.common = common.numbers if common else {}
        self.numbers: dict[Rows, int] = {}

    def number(self, rows: Rows) -> int:
        if rows in self.common:
            return self.common[rows]
        return self.numbers.setdefault(rows, len(self.common) + len(self.numbers))

    def encoded(self) -> list[dict[str, Any]]:
        return [
            {"total": rows.total, "columns": {name: _column(values) for name, values in rows.columns.items()}}
            for rows in self.numbers
        ]


def _panel(panel: Panel, sources: _Sources) -> dict[str, Any]:
    layers = []
    for layer in panel.layers:
        if layer.rows is None:
            x = panel.x_label or "_x"
            y = panel.y_label
            rows = Rows({x: layer.values("x").astype(np.float32), y: layer.values("y").astype(np.float32)})
        else:
            x = layer.x
            y = layer.y
            rows = layer.rows
        if x in rows.columns and y in rows.columns and len(rows):
            layers.append(vars(layer) | {"x": x, "y": y, "rows": sources.number(rows)})
    limits = {f"{axis}_limits": panel.limits(axis).astype(np.float32) for axis in "xy"}
    return vars(panel) | limits | {"layers": layers}


def _cells(column: Column) -> list[str]:
    spec = column.format or ("" if column.dtype.kind != "f" else ".4g")
    return ["" if value is None or value != value else format(value, spec) for value in column.tolist()]


def _table(table: Table | None) -> dict[str, Any] | None:
    if table is None or not len(table):
        return None
    shown = table[:_MOST_ROWS]
    headings = [
        {"name": one.name, "unit": str(one.unit or ""), "about": one.description, "is_text": one.dtype.kind in "Ub"}
        for one in shown.itercols()
    ]
    return {"headings": headings, "rows": list(zip(*map(_cells, shown.itercols()))), "more": len(table) - len(shown)}


def _packed(content: Any) -> str:
    """As gzipped JSON in base 64, which has no character that HTML would need escaped."""
    text = orjson.dumps(content, option=orjson.OPT_SERIALIZE_NUMPY)
    return base64.b64encode(igzip.compress(text, _COMPRESSION, mtime=0)).decode()


def _blocks(explorer: Explorer, common: _Sources) -> list[str]:
    share = min(_BUDGET_STARS // max(min(explorer.drawn, _MOST_ITEMS), 1), MOST_STARS)
    items = explorer.items()

    def encoded(row: int) -> dict[str, Any]:
        sources = _Sources(common)
        panels = []
        if row < min(explorer.drawn, _MOST_ITEMS):
            most = MOST_STARS if row < _IN_FULL else share
            panels = [_panel(panel, sources) for panel in explorer.panels(row, most)]
        return vars(items[row]) | {"panels": panels, "sources": sources.encoded()}

    rows = range(min(len(explorer.table), _MOST_ROWS))
    return [_packed([encoded(row) for row in block]) for block in batched(rows, _BLOCK, strict=False)]


def _setting(name: str, value: Any) -> str:
    """A page may be shared, so a file is named without its folders."""
    if isinstance(value, dict):
        return ", ".join(f"{key}={one}" for key, one in value.items())
    if isinstance(value, list):
        return ", ".join(_setting(name, one) for one in value)
    is_file = name in READ and (name not in _NAMES_OR_FILES or os.path.exists(str(value)))
    return PureWindowsPath(str(value)).name if is_file else str(value)


def _library() -> list[str]:
    """Bokeh's own scripts. They are found without importing it, which would take longer than the rest of a page."""
    spec = find_spec("bokeh")
    assert spec and spec.origin
    folder = Path(spec.origin).parent / "server/static/js"
    return [(folder / name).read_text("utf-8") for name in ("bokeh.min.js", "bokeh-api.min.js")]


def as_html(page: Page, record: Record) -> str:
    static = files("starkin.report") / "static"
    common = _Sources()
    explorer = page.explorer
    content: dict[str, Any] = {"colours": COLOURS, "ramp": RAMP, "block": _BLOCK}
    content["sections"] = [
        {"panels": [_panel(panel, common) for panel in section.panels], "table": _table(section.table)}
        for section in page.sections
    ]
    if explorer:
        panels = [_panel(panel, common) for panel in explorer.map]
        content["explorer"] = {"panels": panels, "table": _table(explorer.table)}
    content["sources"] = common.encoded()

    run = record.as_dict()
    inputs = [_setting("input", one["path"] or "a table in memory") for one in run["inputs"]]
    template = jinja2.Environment(autoescape=True).from_string((static / "page.html").read_text("utf-8"))
    return template.render(
        page=page,
        run=run,
        ledger=record.ledger,
        inputs=inputs[:_MOST_INPUTS],
        settings={name: _setting(name, one) for name, one in run["settings"].items() if one not in (None, [], {})},
        ramp=", ".join(RAMP),
        content=_packed(content),
        blocks=_blocks(explorer, common) if explorer else [],
        style=(static / "page.css").read_text("utf-8"),
        scripts=[*_library(), *((static / name).read_text("utf-8") for name in _SCRIPTS)],
    )
