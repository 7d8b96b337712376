"""The figures of `inject` and `forecast`."""

from itertools import cycle

import numpy as np
from astropy.table import Table

from starkin.report.figure import SERIES, SHARE_LIMITS, Layer, Panel, Rows, bars
from starkin.report.patterns import name_of

_APART = 1.02  # the factor in members between the error bars of neighbouring series
_BESIDE = 0.2  # the shift between the series of one tick, where ticks are 1 apart
_LABELS = {"distance_kpc": "{:g} kpc away", "radius_pc": "{:g} pc in radius"}


def chance_panel(curves: dict[str, Table], title: str = "") -> Panel:
    """Each curve has `members`, `trials`, and the `chance` with its interval."""
    layers = []
    for place, ((label, curve), colour) in enumerate(zip(curves.items(), cycle(SERIES))):
        rows = Rows.of(curve).adding(_x=np.asarray(curve["members"] * _APART ** (place - (len(curves) - 1) / 2)))
        layers += [
            bars(rows["_x"], rows["chance_low"], rows["chance_high"], colour),
            Layer("line", rows["_x"], rows["chance"], colour),
            Layer("discs", "_x", "chance", colour, label, rows),
        ]
    return Panel("members", "chance of being found", layers, title, y_limits=SHARE_LIMITS, log="x")


def series_label(name: str, value: float) -> str:
    return _LABELS[name].format(value)


def clusters_panel(clusters: Table) -> Panel:
    """Those present and those that each method recovers, with their ranges."""
    samplings, places = np.unique(clusters["sampling"], return_inverse=True)
    names = samplings.tolist()
    is_first = clusters["method"] == clusters["method"][0]
    series = [("present", "black", is_first, "above_15", "present", -_BESIDE)]
    for method, colour, shift in ("dbscan", "orange", 0.0), ("mixture", "blue", _BESIDE):
        series.append((f"recovered by {method}", colour, clusters["method"] == method, "recovered", "recovered", shift))
    layers = []
    for label, colour, own, name, interval, shift in series:
        rows = Rows.of(clusters[own]).adding(_x=places[own] + shift)
        layers.append(bars(rows["_x"], rows[f"{interval}_low"], rows[f"{interval}_high"], colour))
        layers.append(Layer("discs", "_x", name, colour, label, rows))
    return Panel("sampling", "clusters above 15 members", layers, "", (-0.5, len(names) - 0.5), wide=2, x_names=names)


def gains_panel(gains: Table) -> Panel:
    """Of the steps in one element."""
    gains = gains[gains["element"] != "all"]
    rows = Rows.of(gains).adding(_x=np.arange(len(gains)))
    layers = [bars(rows["_x"], 1, rows["gain"], "sky"), Layer("discs", "_x", "gain", "blue", rows=rows)]
    names = list(map(name_of, gains["element"]))
    return Panel("element", "gain in compositions told apart", layers, wide=2, x_names=names)
