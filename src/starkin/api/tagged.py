"""The result of a tagging."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from astropy.table import Table

from starkin.api.results import Result, about, plural, shown, with_names
from starkin.chemistry.dbscan import LARGE
from starkin.chemistry.limits import FOUND_SHARE
from starkin.chemistry.spectral_space import Reduced
from starkin.core.discovery import count_listed
from starkin.io.columns import Columns
from starkin.report.groups import groups_page
from starkin.report.page import Page
from starkin.report.survey_sample import sample_of_table

_CONFIRMED = 0.05  # the held_out_chance at which a group counts as confirmed


@dataclass(repr=False, eq=False)
class Tagged(Result):
    """The tables of a tagging. docs/columns.md defines their columns."""

    groups: Table
    members: Table
    dropped: Table
    # A run that was loaded has none of these.
    _inputs: Sequence[Columns] = ()
    _stars: Any = None
    _reduced: Reduced | None = None

    def _plotted_without_input(self) -> Table:
        return sample_of_table(to_be_drawn(self.members), self.members, self.record.settings["column"])

    def _outcome(self) -> str:
        groups = self.groups
        settings = self.record.settings
        among = f"among {len(self._stars):,} stars"
        if settings["method"] == "dbscan":
            real = count_listed(np.log(groups["expected_false"] + 1e-300), settings["fdr"])
            return (
                f"{plural(len(groups), 'group')} {among}, "
                f"{(groups['n_members'] > LARGE).sum():,} of them above {LARGE} "
                f"members. {f'The first {real:,}' if real else 'None'} would "
                f"pass a false discovery rate of {settings['fdr']}."
            )
        if not len(groups):
            return (
                f"The data support no group {among}: chance explains the strongest, "
                f"at a false discovery rate of {settings['fdr']}.{self._limit()}"
            )
        new = groups["expected_false"][groups["known_name"] == ""]
        false = min(new.max(initial=0), len(new))
        text = f"{plural(len(groups), 'group')} {among}"
        if len(new) == len(groups):
            text += f", of which {about(false)} would be chance."
        else:
            text += f": {len(groups) - len(new):,} catalogued, {len(new):,} new."
            if len(new):
                text += f" Of the new ones, {about(false)} would be chance."
        if populations := int((groups["kind"] == "population").sum()):
            text += f" Of the groups, {populations:,} {'is a population' if populations == 1 else 'are populations'}."
        if marginal := int(groups["marginal"].sum()):
            text += f" Near the threshold, and marked as marginal: {marginal:,}."
        text += self._limit()
        if checked := int(np.isfinite(groups["held_out_chance"]).sum()):
            passed = (groups["held_out_chance"] <= _CONFIRMED).sum()
            text += (
                f" Held-out elements confirm {passed:,} of {checked:,} "
                f"checked, where chance gives {about(checked * _CONFIRMED)}."
            )
        return text

    def _limit(self) -> str:
        """What the lack of any birth cluster rules out."""
        size = self.record.findings.get("excluded_size")
        if not size:
            return ""
        if size["stars"] is None:
            return " These data rule out no birth cluster: even the largest could be missed."
        interval = f"{size['low']:,} to {size['high']:,}" if size["high"] else f"{size['low']:,} or more"
        return (
            f" These data rule out a birth cluster with {size['stars']:,} sampled stars (68% interval: {interval}), "
            f"since the search detects {FOUND_SHARE:.0%} of those that are planted."
        )

    def overview(self) -> Table:
        table = shown(
            self.groups, kind="", n_members="", fe_h=".2f", significance=".1f", expected_false=".2g", marginal="",
            held_out_chance=".3f", silhouette=".2f", shared="", group_id="",
        )  # fmt: skip
        return with_names(table, self.groups, "group")

    def page(self) -> Page:
        return groups_page(self.summary(), self.groups, self.overview(), self.plotted, self.record, self._reduced)


def to_be_drawn(members: Table) -> Table:
    role = np.full(len(members), "member")
    return Table({"set": members["group_id"], "role": role, **{name: members[name] for name in ("row", "probability")}})
