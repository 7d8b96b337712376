"""Panels as a Matplotlib figure."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import pyplot
from matplotlib.colors import ListedColormap

from starkin.report.page import COLOURS, RAMP, Layer, Panel

_COLUMNS = 4


def _draw_layer(axes: Any, layer: Layer) -> None:
    x, y, colour = np.asarray(layer.x, float), np.asarray(layer.y, float), COLOURS[layer.colour]
    if layer.kind == "points":
        paint = (
            {"color": colour}
            if layer.shade is None
            else {"c": layer.shade, "cmap": ListedColormap(RAMP), "vmin": 0, "vmax": 1}
        )
        axes.scatter(x, y, 2 if layer.colour == "grey" else 7, linewidths=0, label=layer.label, **paint)
    elif layer.kind == "rings":
        axes.scatter(x, y, 50, facecolors="none", edgecolors=colour, label=layer.label)
    elif layer.kind == "spans":
        axes.vlines(x[::2], y[::2], y[1::2], colour, linewidths=3, label=layer.label)
    else:
        axes.plot(
            x, y, color=colour, lw=1.2, label=layer.label, drawstyle="steps-post" if layer.kind == "steps" else None
        )


def draw(panels: Sequence[Panel]) -> Any:
    places, used = [], 0
    for panel in panels:
        used += -used % _COLUMNS if used % _COLUMNS + panel.wide > _COLUMNS else 0
        places.append(divmod(used, _COLUMNS))
        used += panel.wide
    rows, columns = max(-(-used // _COLUMNS), 1), min(max(used, 1), _COLUMNS)
    figure = pyplot.figure(figsize=(3.3 * columns, 3.1 * rows), layout="constrained")
    grid = figure.add_gridspec(rows, columns)
    for panel, (row, column) in zip(panels, places):
        axes = figure.add_subplot(grid[row, column : column + panel.wide])
        for layer in panel.layers:
            _draw_layer(axes, layer)
        for axis in "xy":
            log, limits = axis in panel.log, panel.limits(axis)
            axes.set(**{f"{axis}scale": "log" if log else "linear", f"{axis}lim": 10**limits if log else limits})
        axes.set(xlabel=panel.x_label, ylabel=panel.y_label)
        axes.set_title(panel.title, fontsize=10, parse_math=False)
        if panel.x_names:
            axes.set_xticks(range(len(panel.x_names)), panel.x_names)
        if any(layer.label for layer in panel.layers):
            axes.legend(fontsize=8, frameon=False)
    return figure
