"""The parts of a tagging's report that show spectra."""

from typing import Any

import numpy as np

from starkin.core.arrays import Array
from starkin.io.apogee import WAVELENGTH
from starkin.mocks.spectra import element_windows
from starkin.report.figure import SERIES, Layer, Panel, padded, thinned
from starkin.report.page import Section

_SHOWN = 8


def _grid(reduced: Any) -> tuple[Array, str]:
    pixels = reduced.components.vectors.shape[1]
    return (WAVELENGTH, "wavelength (Å)") if pixels == len(WAVELENGTH) else (np.arange(pixels), "pixel")


def _broken(grid: Array, values: Array) -> Array:
    """With no line drawn across the gaps between detectors."""
    return np.where(np.diff(grid, prepend=grid[0]) > 5 * np.median(np.diff(grid)), np.nan, values)


def components_section(reduced: Any) -> Section:
    components, (grid, label) = reduced.components, _grid(reduced)
    ranks, shares = np.arange(1, len(components.variances) + 1), components.variances / components.total
    panels = [
        Panel("component", "share of the variance", [Layer("points", ranks, shares, "blue")], log="y", wide=2),
        Panel("components", "cumulative share", [Layer("line", ranks, np.cumsum(shares), "blue")], wide=2),
    ]
    windows = element_windows() if grid is WAVELENGTH else {}
    for index, vector in enumerate(components.vectors[:_SHOWN]):
        layers, top = [Layer("line", grid, _broken(grid, vector), "black")], np.abs(vector).max()
        power = {name: np.average(vector**2, weights=window) for name, window in windows.items()}
        for place, (name, colour) in enumerate(zip(sorted(power, key=lambda name: -power[name])[:4], SERIES)):
            marked = grid[windows[name] > 0.3 * windows[name].max()]
            layers.append(
                Layer("points", marked, np.full(len(marked), top * (1.05 + 0.1 * place)), colour, name.title())
            )
        panels.append(Panel(label, "weight", layers, f"Component {index + 1}", wide=4))
    text = "Components of the residuals, each with the windows of the four elements in which it is strongest."
    return Section("The spectra's components", text, panels)


def overlaid(reduced: Any, rows: Array, points: int) -> Panel:
    """The spectra of the first of these rows over the stretch that tells most, against the survey's median."""
    (grid, label), count = _grid(reduced), int(np.clip(points // 200, 2, 5))
    shown = slice(min(reduced.excerpts.shape[1], max(points // 2, 12)))
    grid, sample = grid[reduced.window][shown], reduced.excerpts[thinned(len(reduced.excerpts), 41), shown]
    median = np.sort(sample, axis=0)[len(sample) // 2].astype(float)
    layers = [Layer("line", grid, _broken(grid, median), "grey", "survey")]
    layers += [
        Layer("line", grid, _broken(grid, reduced.excerpts[reduced.stars.row == row][0, shown]), colour, f"row {row}")
        for row, colour in zip(rows[:count], SERIES)
    ]
    return Panel(label, "flux", layers, y_limits=padded(np.concatenate([layer.y for layer in layers]), 0.1), wide=4)
