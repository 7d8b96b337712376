"""Panels as a Matplotlib figure."""

import math
from collections.abc import Sequence
from textwrap import fill
from typing import Any

import numpy as np
from matplotlib import cm, pyplot, ticker, transforms
from matplotlib.colors import ListedColormap
from matplotlib.lines import Line2D

from starkin.core.arrays import Array
from starkin.report.figure import COLOURS, LINES, RAMP, Layer, Panel

_COLUMNS = 4
_PANEL_INCHES = (3.3, 3.7)  # with its key
_LABEL_POINTS = 34  # from the frame down to the key, past the ticks and the label
_KEY_LETTERS = 42  # in a line of the key, which is then no wider than its panel
_TITLE_POINTS = 10
_KEY_POINTS = 7
_EDGE_POINTS = 0.8  # the width of a cross's strokes and of a ring
_STRAY_POINTS = 4  # the width of the mark for a member that is off the scale
_LONGITUDE_STEPS = (1, 2, 3, 6, 10)  # between ticks, times a power of ten
_SCALE_BOX = (1.04, 0, 0.04, 1)  # the colour bar's left, bottom, width and height, in units of the last panel
_LINE_WIDTHS = {"line": 1.2, "bars": 2.5}
# Matplotlib's marker, its width in points, and whether it is filled.
_MARKERS = {
    "specks": ("o", 1.5, True),
    "points": ("o", 3.0, True),
    "triangles": ("^", 3.8, True),
    "discs": ("o", 5.5, True),
    "rings": ("o", 6.0, False),
    "squares": ("s", 9.0, False),
    "crosses": ("x", 3.5, True),
}


def _draw_layer(axes: Any, layer: Layer) -> Any:
    """Gives its sign for the key."""
    x, y = map(layer.values, "xy")
    colour = COLOURS[layer.colour]
    if layer.kind in LINES:
        return axes.plot(x, y, color=colour, linewidth=_LINE_WIDTHS[layer.kind], solid_capstyle="butt", zorder=1)[0]
    marker, width, is_filled = _MARKERS[layer.kind]
    paint: dict[str, Any] = {"color": colour} if is_filled else {"facecolors": "none", "edgecolors": colour}
    if layer.shade and layer.rows:
        paint = {"c": layer.rows[layer.shade], "cmap": ListedColormap(RAMP), "vmin": 0, "vmax": 1}
    has_edge = marker == "x" or not is_filled
    axes.scatter(x, y, width**2, marker=marker, linewidths=_EDGE_POINTS if has_edge else 0, **paint)
    return Line2D([], [], linestyle="", marker=marker, color=colour, fillstyle="full" if is_filled else "none")


def _are_outside(layer: Layer, panel: Panel) -> tuple[Array, Array]:
    """Which points lie off the scale, and which have no place at all."""
    x, y = map(layer.values, "xy")
    left, right = np.sort(panel.limits("x"))
    bottom, top = np.sort(panel.limits("y"))
    are_lacking = np.isnan(x + y)
    return ((x < left) | (x > right) | (y < bottom) | (y > top)) & ~are_lacking, are_lacking


def _mark_strays(axes: Any, layer: Layer, panel: Panel) -> None:
    """A member that is off the scale gets a mark on the frame."""
    strays = _are_outside(layer, panel)[0]
    x, y = (np.clip(layer.values(axis)[strays], *np.sort(panel.limits(axis))) for axis in "xy")
    axes.scatter(x, y, _STRAY_POINTS**2, marker="D", color=COLOURS["black"], linewidths=0, clip_on=False)


def _counted(layers: Sequence[Layer], panel: Panel) -> str:
    """The text in the key, as `static/panels.js` words it too."""
    label = layers[0].label
    rows = layers[0].rows
    if layers[0].kind in LINES:
        return label
    outside, lacking = zip(*(_are_outside(layer, panel) for layer in layers))
    drawn = len(outside[0])
    parts = []
    if rows is not None and label:
        parts.append(f"{drawn:,} of {rows.total:,} drawn" if rows.total > drawn else f"{drawn:,}")
    if count := np.any(outside, axis=0).sum():
        parts.append(f"{count:,} off the scale")
    if rows is not None and (count := np.all(lacking, axis=0).sum()):
        parts.append(f"{count:,} without values")
    return ": ".join(filter(None, [label, ", ".join(parts)]))


def _draw_panel(axes: Any, panel: Panel) -> None:
    entries: dict[Any, tuple[Any, list[Layer]]] = {}
    for layer in (layer for layer in panel.layers if len(layer.values("x"))):
        sign = _draw_layer(axes, layer)
        entries.setdefault((layer.rows, layer.label) if layer.rows else id(layer), (sign, []))[1].append(layer)
        if layer.shade == "probability":
            _mark_strays(axes, layer, panel)
    for axis in "xy":
        axes.set(**{f"{axis}scale": "log" if axis in panel.log else "linear", f"{axis}lim": panel.limits(axis)})
    axes.set_xlabel(panel.x_label, parse_math=False)
    axes.set_ylabel(panel.y_label, parse_math=False)
    axes.set_title(panel.title, fontsize=_TITLE_POINTS, parse_math=False)
    if panel.is_equal:
        axes.set_aspect("equal")
    if panel.x_names:
        axes.set_xticks(range(len(panel.x_names)), panel.x_names, parse_math=False)
    if panel.x_wraps:
        axes.xaxis.set_major_locator(ticker.MaxNLocator("auto", steps=_LONGITUDE_STEPS))
        axes.xaxis.set_major_formatter(lambda longitude, _: f"{longitude % 360:g}")
    key = [(sign, fill(text, _KEY_LETTERS)) for sign, layers in entries.values() if (text := _counted(layers, panel))]
    if key:
        below = transforms.offset_copy(axes.transAxes, axes.figure, y=-_LABEL_POINTS, units="points")
        place = {"loc": "upper left", "bbox_to_anchor": (0, 0), "bbox_transform": below}
        axes.legend(*zip(*key), fontsize=_KEY_POINTS, frameon=False, ncols=panel.wide, borderaxespad=0, **place)


def draw(title: str, panels: Sequence[Panel]) -> Any:
    """The panels in rows. One that is too wide for what is left of a row begins the next."""
    places = []
    used = 0  # cells of the grid
    for panel in panels:
        if used % _COLUMNS + panel.wide > _COLUMNS:
            used += -used % _COLUMNS
        places.append(divmod(used, _COLUMNS))
        used += panel.wide
    rows = max(math.ceil(used / _COLUMNS), 1)
    columns = min(max(used, 1), _COLUMNS)
    figure = pyplot.figure(figsize=np.multiply(_PANEL_INCHES, [columns, rows]), layout="constrained")
    figure.suptitle(title, parse_math=False)
    grid = figure.add_gridspec(rows, columns)
    for panel, (row, column) in zip(panels, places):
        _draw_panel(figure.add_subplot(grid[row, column : column + panel.wide]), panel)
    if shade := next((layer.shade for panel in panels for layer in panel.layers if layer.shade), ""):
        scale = cm.ScalarMappable(cmap=ListedColormap(RAMP))
        figure.colorbar(scale, cax=figure.axes[-1].inset_axes(_SCALE_BOX), label=shade)
    return figure
