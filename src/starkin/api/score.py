"""Score a run against known membership."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from astropy.table import Table

from starkin.api.results import Result, plural, read_members, shown
from starkin.chemistry.dbscan import LARGE
from starkin.chemistry.scores import draws_of_ten, match_groups, recovered_clusters
from starkin.io.columns import Columns
from starkin.io.glossary import annotated
from starkin.io.join import cluster_labels, join
from starkin.io.read import Source
from starkin.io.spectra import read_scalars
from starkin.io.where import passes
from starkin.runs.record import Record, describe_input

if TYPE_CHECKING:
    from starkin.report.page import Page


@dataclass(repr=False, eq=False)
class Score(Result):
    """`finds` has a row for each object or group. The figures are NaN where there is nothing to score."""

    finds: Table
    recovery_fraction: float
    recovery_in_draws_of_ten: float  # the paper's median
    homogeneity: float  # medians over the finds above that size
    completeness: float

    def summary(self) -> str:
        clusters, above = self.record.findings["true_clusters"], self.record.settings["larger_than"]
        if not clusters:
            return (
                f"No true cluster has more than {above} members in the run's "
                "input. Lower --larger-than to score smaller ones."
            )
        return (
            f"Recovery fraction {self.recovery_fraction:.3f}: {round(self.recovery_fraction * clusters):,} of "
            f"{plural(clusters, 'true cluster')} above {above} members (median over draws of ten: "
            f"{self.recovery_in_draws_of_ten:.1f}). Median homogeneity {self.homogeneity:.2f} and completeness "
            f"{self.completeness:.2f}. {(self.finds['homogeneity'] < 0.5).sum():,} "
            f"of {len(self.finds):,} finds are mostly not one cluster."
        )

    def overview(self) -> Table:
        return shown(
            self.finds, id="", n_members="", cluster="", n_true="", homogeneity=".2f", completeness=".2f", recovered=""
        )

    def page(self) -> "Page":
        from starkin.report.page import Layer, Page, Panel, Section

        layers = [Layer("points", self.finds["completeness"], self.finds["homogeneity"], "blue")]
        return Page(
            "Score",
            self.summary(),
            [Section("Finds", "", [Panel("completeness", "homogeneity", layers)], self.overview())],
        )


def score(
    run: Result | str | os.PathLike[str],
    *,
    truth: Source,
    larger_than: int = LARGE,
    column: Mapping[str, str] | None = None,
    where: str | None = None,
    seed: int = 0,
) -> Score:
    """Compare a search or a tagging (its result or its folder) with `truth`.

    `truth` is the run's own input with a column true_group, or a list of members with a column cluster. A cluster's
    size counts its stars in the run's input. `column` and `where` apply to `truth`.
    """
    record = Record("score", {"run": run, "truth": truth, "larger_than": larger_than, "where": where, "seed": seed})
    (members, about), known = read_members(run), read_scalars(truth, column or {})
    record.add_inputs([truth])
    labels, names = cluster_labels(known)
    labels[~passes(known, where)] = -1
    inputs: list[Columns] = getattr(run, "_inputs", [])
    same_file = len(about["inputs"]) == 1 and about["inputs"][0].get("sha256", 0) == record.inputs[0].get("sha256")
    if same_file or (
        len(inputs) == 1
        and all(np.shares_memory(a, b) for a, b in zip(inputs[0].table.itercols(), known.table.itercols()))
    ):
        cluster = labels[np.asarray(members.table["row"])] if len(members) else labels[:0]
    else:
        listed = np.flatnonzero(labels >= 0)
        listed = listed[join(known, known, listed)[listed] == np.arange(len(listed))]  # each star once
        cluster = (
            np.r_[labels[listed], -1][join(members, known, listed)]
            if len(members) and len(listed)
            else np.full(len(members), -1)
        )
        paths = [one["path"] for one in about["inputs"]]
        if not inputs and all(
            path and Path(path).is_file() and describe_input(path) == one for path, one in zip(paths, about["inputs"])
        ):
            inputs = [read_scalars(path, members.renamed) for path in paths]
        if inputs:
            listed = listed[np.any([join(known, one)[listed] >= 0 for one in inputs], axis=0)]
        else:
            record.ledger.note("The run's input was not at hand, so each true cluster's size is that of its list.")
        labels = labels[listed]
    sizes = np.bincount(labels + 1, minlength=len(names) + 1)[1:]
    finds = match_groups(np.asarray(members.table.columns[0], int) if len(members) else cluster, cluster, sizes)
    recovered, large = recovered_clusters(finds, sizes, larger_than), finds[finds["n_members"] > larger_than]
    finds["cluster"] = np.r_[names, [""]][finds["cluster"]]
    figures = {
        "recovery_fraction": recovered.mean() if len(recovered) else np.nan,
        "recovery_in_draws_of_ten": draws_of_ten(recovered, np.random.default_rng(seed))[1],
        **{name: np.median(large[name]) if len(large) else np.nan for name in ("homogeneity", "completeness")},
    }
    record.findings.update(figures, true_clusters=len(recovered))
    return Score(record, annotated(finds), *map(float, figures.values()))
