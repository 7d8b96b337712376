"""The result of `inject`: how often planted objects were found."""

import math
from dataclasses import dataclass

import numpy as np
from astropy.stats import binom_conf_interval
from astropy.table import Table

from starkin.api.results import Result, shown
from starkin.io.glossary import annotated
from starkin.report.experiments import chance_panel, series_label
from starkin.report.page import Page, Section
from starkin.runs.record import Record

_ONE_SIGMA = math.erf(1 / math.sqrt(2))
_LEVELS = 0.5, 0.9  # shares that are found, for which the summary gives a size,
_FEWEST_MISSES = 2  # if each size has trials enough for so many misses at that share


@dataclass(repr=False, eq=False)
class Injected(Result):
    """`trials` has a row for each planted object, and `completeness` one for each kind of them."""

    completeness: Table
    trials: Table

    @classmethod
    def of(cls, record: Record, trials: Table) -> Injected:
        """The columns of `trials` that come before `found` say what was planted."""
        return cls(record, _shares(trials, _varied(trials)), annotated(trials))

    def _outcome(self) -> str:
        curve = _shares(self.trials, ["members"])
        parts = ", ".join(_size_for(curve, level) for level in _LEVELS)
        return f"Of {len(self.trials):,} planted objects, {self.trials['found'].sum():,} were found: {parts}."

    def overview(self) -> Table:
        curve = _shares(self.trials, ["members"])
        return shown(curve, members="", trials="", chance=".2f", chance_low=".2f", chance_high=".2f")

    def page(self) -> Page:
        trials = self.trials
        panels = [chance_panel({"all trials": _shares(trials, ["members"])})]
        for name in _varied(trials)[1:]:
            values = np.unique(trials[name]).tolist()
            curves = {series_label(name, one): _shares(trials[trials[name] == one], ["members"]) for one in values}
            panels += [chance_panel(curves)] if len(values) > 1 else []
        text = "Bars are 68% intervals, from the number of trials."
        return Page("Planted objects", self.summary(), [Section("Completeness", text, panels, self.completeness)])


def _varied(trials: Table) -> list[str]:
    """The columns that say what was planted."""
    return list(trials.colnames[: trials.colnames.index("found")])


def _shares(trials: Table, keys: list[str]) -> Table:
    """For each value of the keys, the share of its trials that were found, with Wilson's interval at one sigma."""
    grouped = trials[*keys, "found"].group_by(keys).groups
    counts = np.diff(grouped.indices)
    found = np.add.reduceat(np.asarray(grouped.parent_table["found"], int), grouped.indices[:-1])
    table = grouped.keys
    table["trials"] = counts
    table["chance"] = found / counts
    table["chance_low"], table["chance_high"] = binom_conf_interval(found, counts, _ONE_SIGMA, "wilson").round(3)
    return annotated(table)


def _size_for(curve: Table, level: float) -> str:
    """The number of members at which this share is found, in words."""
    members = np.asarray(curve["members"])
    chance = np.maximum.accumulate(curve["chance"])
    if curve["trials"].min() * (1 - level) < _FEWEST_MISSES - 1e-9:
        return f"too few trials to say where {level:.0%} are"
    if chance[0] >= level:
        return f"{level:.0%} at {members[0]} members or fewer"
    if chance[-1] < level:
        return f"under {level:.0%} even at {members[-1]} members"
    return f"{level:.0%} at {np.exp(np.interp(level, chance, np.log(members))):.0f} members"
