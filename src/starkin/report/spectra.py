"""The parts of a tagging's report that show spectra."""

from collections.abc import Iterator

import numpy as np

from starkin.chemistry.spectral_space import Reduced
from starkin.core.arrays import Array
from starkin.io.apogee import WAVELENGTH
from starkin.mocks.spectra import element_windows
from starkin.report.figure import SERIES, Layer, Panel, padded, thinned
from starkin.report.page import Section

_COMPONENTS_SHOWN = 8
_ELEMENTS_MARKED = 4  # over each component
_WINDOW_SHARE = 0.3  # of its peak, above which an element's window is marked
_FIRST_MARK = 1.05  # the height of the first element's marks, over that of the component's peak,
_MARK_STEP = 0.1  # and the step to the next one's
_GAP_STEPS = 5  # a step in wavelength of so many usual ones is a gap between detectors
_POINTS_FOR_A_SPECTRUM = 200  # of an item's budget
_SPECTRA_SHOWN = (2, 5)  # at least and at most
_FEWEST_PIXELS = 12
_MEDIAN_STARS = 41  # that give the survey's spectrum
_MARGIN = 0.1  # of the range in flux, on each side
_ROW = 4  # the width of a panel that fills a row


def _grid(reduced: Reduced) -> tuple[Array, str]:
    """The pixels' places, and the label of that axis."""
    pixels = reduced.components.vectors.shape[1]
    return (WAVELENGTH, "wavelength (Å)") if pixels == len(WAVELENGTH) else (np.arange(pixels), "pixel")


def _spectrum(grid: Array, values: Array, colour: str, label: str = "") -> Layer:
    """With no line drawn across the gaps between detectors."""
    follows_gap = np.diff(grid, prepend=grid[0]) > _GAP_STEPS * np.median(np.diff(grid))
    return Layer("line", grid, np.where(follows_gap, np.nan, values), colour, label)


def _window_marks(vector: Array, windows: dict[str, Array]) -> Iterator[Layer]:
    """Above a component, the windows of the elements in which it has most power."""
    power = {name: np.average(vector**2, weights=window) for name, window in windows.items()}
    strongest = sorted(power, key=lambda name: -power[name])[:_ELEMENTS_MARKED]
    for place, (name, colour) in enumerate(zip(strongest, SERIES)):
        marked = WAVELENGTH[windows[name] > _WINDOW_SHARE * windows[name].max()]
        height = np.abs(vector).max() * (_FIRST_MARK + _MARK_STEP * place)
        yield Layer("points", marked, np.full(len(marked), height), colour, name.title())


def variance_panels(shares: Array) -> list[Panel]:
    """Each principal component's share of the variance, and the sum of those up to it."""
    ranks = np.arange(1, len(shares) + 1)
    return [
        Panel("component", "share of the variance", [Layer("points", ranks, shares, "blue")], log="y", wide=2),
        Panel("components", "cumulative share", [Layer("line", ranks, np.cumsum(shares), "blue")], wide=2),
    ]


def components_section(reduced: Reduced) -> Section:
    components = reduced.components
    panels = variance_panels(components.variances / components.total)
    grid, label = _grid(reduced)
    windows = element_windows() if grid is WAVELENGTH else {}
    for rank, vector in enumerate(components.vectors[:_COMPONENTS_SHOWN], 1):
        layers = [_spectrum(grid, vector, "black"), *_window_marks(vector, windows)]
        panels.append(Panel(label, "weight", layers, f"Component {rank}", wide=_ROW))
    text = "Components of the residuals, each with the windows of the four elements in which it is strongest."
    return Section("The spectra's components", text, panels)


def overlaid(reduced: Reduced, rows: Array, points: int) -> Panel:
    """The spectra of the first of these rows over the stretch that tells most, against the survey's median.

    Fewer spectra and pixels are drawn if the item's budget of `points` is small.
    """
    grid, label = _grid(reduced)
    pixels = max(points // 2, _FEWEST_PIXELS)
    grid = grid[reduced.window][:pixels]
    flux = reduced.excerpts[:, :pixels]
    sample = flux[thinned(len(flux), _MEDIAN_STARS)]
    median = np.sort(sample, axis=0)[len(sample) // 2].astype(float)
    layers = [_spectrum(grid, median, "grey", "survey")]
    count = int(np.clip(points // _POINTS_FOR_A_SPECTRUM, *_SPECTRA_SHOWN))
    for row, colour in zip(rows[:count], SERIES):
        layers.append(_spectrum(grid, flux[reduced.stars.row == row][0], colour, f"row {row}"))
    limits = padded(np.concatenate([layer.y for layer in layers]), _MARGIN)
    return Panel(label, "flux", layers, y_limits=limits, wide=_ROW)
