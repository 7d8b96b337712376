"""A report's content. Figures are described once, then drawn by the page's script or by Matplotlib."""

import base64
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from importlib.resources import files
from typing import Any

import numpy as np
from astropy.table import Table

from starkin.core.arrays import Array
from starkin.core.errors import require
from starkin.runs.record import Record

# Okabe & Ito's colours, which stay distinct in every common colour blindness; and a ramp of one hue for shades.
COLOURS = {
    "grey": "#b4b4b4", "blue": "#0072b2", "orange": "#e69f00", "green": "#009e73", "red": "#d55e00",
    "purple": "#cc79a7", "sky": "#56b4e9", "black": "#222222",
}  # fmt: skip
SERIES = ("blue", "orange", "green", "red", "purple", "sky", "black")
RAMP = ("#a9d6f2", "#56b4e9", "#1f8fcf", "#0068a5", "#04365c")
_BUDGET_POINTS = 700_000  # per panel of all items together, which keeps a page under 20 MB
_FIRST = 25  # the strongest items, which are drawn in full whatever the budget
_MOST_ITEMS, _MOST_ROWS = 10_000, 20_000


@dataclass(frozen=True)
class Layer:
    kind: str  # points, rings, line, steps, or spans: vertical bars from y[0::2] to y[1::2]
    x: Any
    y: Any
    colour: str = "grey"
    label: str = ""
    shade: Array | None = None  # from 0 to 1, in place of the colour


@dataclass(frozen=True)
class Panel:
    x_label: str
    y_label: str
    layers: Sequence[Layer]
    title: str = ""
    x_limits: Any = None  # in drawing order, so (high, low) flips the axis
    y_limits: Any = None
    log: str = ""  # "x", "y" or "xy"
    wide: int = 1  # in columns
    x_names: Sequence[str] = ()  # for ticks at 0, 1, 2, ...

    def scaled(self, axis: str, values: Any) -> Array:
        values = np.ma.filled(np.ma.asarray(values, float), np.nan).view(np.ndarray)
        return np.log10(np.where(values > 0, values, np.nan)) if axis in self.log else values

    def limits(self, axis: str) -> Array:
        """On the axis's own scale."""
        given = self.x_limits if axis == "x" else self.y_limits
        if given is not None and np.isfinite(given).all() and given[0] != given[1]:
            return self.scaled(axis, given)
        return padded(np.concatenate([[], *(self.scaled(axis, getattr(layer, axis)) for layer in self.layers)]), 0.05)

    def encoded(self, precise: bool = True) -> list[Any]:
        """Places as bytes between the limits, in base 64."""
        limits, layers = [self.limits("x"), self.limits("y")], []
        for layer in self.layers:
            places = np.column_stack(
                [
                    (self.scaled(axis, values) - low) / (high - low)
                    for axis, values, (low, high) in zip("xy", (layer.x, layer.y), limits)
                ]
            )
            dots = layer.kind in ("points", "rings")
            kept = ((places >= 0) & (places <= 1)).all(axis=1) if dots else slice(None)
            top, kind = (65534, "<u2") if precise else (254, "u1")
            data = np.nan_to_num(np.clip(places[kept], 0, 1) * top + 0.5, nan=top + 1).astype(kind)
            shade = "" if layer.shade is None else "".join(np.clip(layer.shade[kept] * 5, 0, 4).astype(int).astype(str))
            layers.append([layer.kind, layer.colour, layer.label, base64.b64encode(data.tobytes()).decode(), shade])
        numbers = [float(f"{value:.7g}") for value in np.concatenate(limits)]
        return [
            [self.x_label, self.y_label, self.title, self.log, self.wide, list(self.x_names), precise],
            numbers,
            layers,
        ]


def padded(values: Any, margin: float, trim: float = 0.0) -> Array:
    """Limits around the finite values, less a share `trim` at each end."""
    values = np.asarray(values, float)
    values = np.sort(values[np.isfinite(values)])
    low, high = values[[int(trim * len(values)), -1 - int(trim * len(values))]] if len(values) else (0, 1)
    return np.array([low, high]) + np.array([-1, 1]) * ((high - low) * margin or 0.5)


def histogram(values: Array, edges: Array, colour: str, label: str = "", weights: Array | None = None) -> Layer:
    counts = np.histogram(values, edges, weights=weights)[0]
    return Layer("steps", edges, np.r_[counts, counts[-1]], colour, label)


def thinned(size: int, most: int) -> Array:
    return np.linspace(0, size - 1, min(size, most)).astype(int)


@dataclass(frozen=True)
class Section:
    title: str
    text: str = ""
    panels: Sequence[Panel] = ()
    table: Table | None = None
    details: Callable[[int, int], Sequence[Panel]] | None = None  # a row's panels, with at most so many points each

    def encoded(self) -> dict[str, Any]:
        content: dict[str, Any] = {
            "title": self.title,
            "text": self.text,
            "panels": [one.encoded() for one in self.panels],
        }
        if self.table is not None and len(self.table):
            table = self.table[:_MOST_ROWS]
            content["names"] = [[c.name, str(c.unit or ""), c.description or ""] for c in table.itercols()]
            content["rows"] = list(zip(*map(_cells, table.itercols())))
            content["more"] = len(self.table) - len(table)
            if self.details:
                count = min(len(table), _MOST_ITEMS)
                points, styles = int(np.clip(_BUDGET_POINTS / count - 25, 20, 3000)), dict[str, int]()
                details = [
                    [panel.encoded(row < _FIRST) for panel in self.details(row, 3000 if row < _FIRST else points)]
                    for row in range(count)
                ]
                for panel in (panel for panels in details for panel in panels):  # labels are stored once
                    panel[0] = styles.setdefault(json.dumps(panel[0]), len(styles))
                    for layer in panel[2]:
                        layer[:3] = [styles.setdefault(json.dumps(layer[:3]), len(styles))]
                content["details"], content["styles"] = details, [json.loads(style) for style in styles]
        return content


def _cells(column: Any) -> list[str]:
    spec = column.format or ("" if column.dtype.kind != "f" else ".4g")
    return ["" if value is None or value != value else format(value, spec) for value in column.tolist()]


@dataclass(frozen=True)
class Page:
    title: str
    summary: str
    sections: list[Section] = field(default_factory=list)

    def html(self, record: Record) -> str:
        import jinja2

        template = jinja2.Environment(autoescape=True).from_string(
            (files("starkin.report") / "page.html").read_text("utf-8")
        )
        template.environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
        content = {"sections": [section.encoded() for section in self.sections], "colours": COLOURS, "ramp": RAMP}
        script = (files("starkin.report") / "page.js").read_text("utf-8")
        return template.render(page=self, run=record.as_dict(), ledger=record.ledger, content=content, script=script)

    def figure(self, which: int | None = None) -> Any:
        from starkin.report.drawing import draw

        if which is None:
            return draw([panel for section in self.sections for panel in section.panels])
        section = next((section for section in self.sections if section.details), Section(""))
        require(section.table is not None and 0 <= which < len(section.table), f"There is no row {which} to plot.")
        assert section.details
        return draw(section.details(which, 5000))
