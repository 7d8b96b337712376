"""The panels of some stars' abundances, against their survey."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from astropy.table import Table

from starkin.io.elements import ELEMENTS
from starkin.report.figure import Layer, Panel, Rows, bars, padded
from starkin.report.survey_sample import VALUE

_ON_PLANES = ("Mg", "Al", "Si", "O", "Ni")  # the first two of these that a survey has are drawn against iron
_TRIM = 0.002  # of the survey's stars at each end may lie off a scale
_MARGINS = (0.01, 0.05)  # of the range on each side: around the survey, and then around all that a panel draws
_MIDDLE = (0.16, 0.84)  # quantiles
_PATTERN_ENDS = (-0.7, 0.7)  # of the axis, from the first element's tick and from the last one's
_BAR_SHIFT = -0.3  # of the survey's range, from an element's tick
_JITTER = (-0.1, 0.3)  # within which its stars lie, each at the same place in every element
_GOLDEN = 0.618  # whose multiples spread evenly
_OTHER_PLANES = {
    ("teff", "logg"): ("Teff (K)", "log g"),
    ("l_z", "j_r"): ("L_z (kpc km/s)", "J_R (kpc km/s)"),
    ("l_z", "j_z"): ("L_z (kpc km/s)", "J_z (kpc km/s)"),
    ("[Fe/H]", "energy"): ("[Fe/H]", "energy (km²/s²)"),
}


def name_of(element: str) -> str:
    return "C+N" if element == "cn" else element.title() if element in ELEMENTS else element


class Patterns:
    """From a run's sample. Abundances are given over iron, if there is any."""

    def __init__(self, sample: Table) -> None:
        rows = Rows.of(sample)
        values = {name_of(name[len(VALUE) :]): rows[name] for name in rows.columns if name.startswith(VALUE)}
        self.names = list(values)
        self.labels = {name: name for name in values}
        if "Fe" in values:
            self.labels = {name: f"[{name}/{'H' if name == 'Fe' else 'Fe'}]" for name in values}
            values = {name: own if name == "Fe" else (own - values["Fe"]).round(3) for name, own in values.items()}
        others = {name: own for name, own in rows.columns.items() if not name.startswith(VALUE)}
        self.stars = Rows(others | {self.labels[name]: own for name, own in values.items()})
        field = self.stars.where("set", -1)
        self.field = replace(field, total=round(field["weight"].sum())).without("set", "role", "weight")
        ordered = sorted(self.names, key=lambda name: ("Fe", *_ON_PLANES, name).index(name))
        self.planes = [(self.labels[ordered[0]], self.labels[name]) for name in ordered[1:3]]
        numbers = {name: own for name, own in self.field.columns.items() if own.dtype.kind == "f"}
        self.usual = {name: padded(own, _MARGINS[0], _TRIM) for name, own in numbers.items()}
        known = np.ma.masked_invalid([self.field[label] for label in self.labels.values()])
        ranges = [np.quantile(own.compressed() if own.count() else np.nan, _MIDDLE) for own in known]
        low, high = np.reshape(ranges, (-1, 2)).T
        self.survey_bars = bars(np.arange(len(self.names)) + _BAR_SHIFT, low, high, "grey", "survey, middle 68%")

    def of(self, index: int, role: str, most: int) -> Rows:
        """One set's stars in a role. The surest are drawn last."""
        stars = self.stars.where("set", index)
        stars = stars.take(np.flatnonzero(stars["role"] == role)[::-1]).thinned(most)
        jitter = np.interp(np.arange(len(stars)) * _GOLDEN % 1, (0, 1), _JITTER)
        return stars.without("set", "role", "weight").adding(_jitter=jitter.round(2))

    def plane(self, x: str, y: str, layers: Sequence[Layer], labels: tuple[str, str] | None = None) -> Panel:
        """These layers in two columns, over the survey."""
        layers = [replace(layer, x=x, y=y) for layer in layers]
        limits = []
        for axis, name in zip("xy", (x, y)):
            own = (layer.values(axis) for layer in layers)
            limits.append(padded(np.concatenate([self.usual.get(name, []), *own]), _MARGINS[1]))
        if x == "teff":
            limits = [own[::-1] for own in limits]
        survey = Layer("specks", x, y, "grey", "survey", self.field)
        return Panel(*labels or (x, y), [survey, *layers], "", *limits)

    def _pattern(self, layers: Sequence[Layer]) -> Panel:
        """Every element side by side."""
        stars = [
            replace(layer, x="_jitter", y=label, shift=place)
            for layer in layers
            for place, label in enumerate(self.labels.values())
        ]
        label = "[X/Fe], and [Fe/H]" if "Fe" in self.names else "value"
        layers = [self.survey_bars, *stars] if len(self.field) else stars
        x_limits = np.add([0, len(self.names) - 1], _PATTERN_ENDS)
        return Panel("", label, layers, "", x_limits, wide=2, x_names=self.names)

    def panels(self, layers: Sequence[Layer]) -> list[Panel]:
        """Each layer gives the rows and the style; its columns are chosen here."""
        layers = [layer for layer in layers if layer.rows]
        if not layers:
            return []
        others = [
            self.plane(x, y, layers, labels)
            for (x, y), labels in _OTHER_PLANES.items()
            if layers[-1].rows and layers[-1].rows.has(x) and layers[-1].rows.has(y)
        ]
        return [self._pattern(layers), *(self.plane(x, y, layers) for x, y in self.planes), *others]
