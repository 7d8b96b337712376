"""Score a run against known membership."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from astropy.table import Table, vstack

from starkin.api.results import Result, Run, plural, read_members, record_of, shown, table_of
from starkin.chemistry.dbscan import LARGE
from starkin.chemistry.scores import draws_of_ten, match_groups, recovered_clusters
from starkin.core.arrays import Array
from starkin.io.columns import Columns
from starkin.io.glossary import annotated
from starkin.io.join import cluster_labels, join
from starkin.io.ledger import Ledger
from starkin.io.read import Source, files_in, is_folder, label
from starkin.io.region import Region
from starkin.io.renames import check_renames
from starkin.io.spectra import read_scalars
from starkin.io.stars import read_stars
from starkin.io.where import passes
from starkin.report.figure import Layer, Panel, Rows
from starkin.report.page import Page, Section
from starkin.runs.folder import RECORD
from starkin.runs.record import Record, describe_input

_TRUTH_COLUMNS = ("true_group", "source_id", "star_id", "ra", "dec", "l", "b")
_SHARE_AXIS = (-0.03, 1.03)  # with room for points at 0 and 1


@dataclass(repr=False, eq=False)
class Score(Result):
    """`finds` has a row for each object or group. The figures are NaN where there is nothing to score."""

    finds: Table
    recovery_fraction: float
    recovery_in_draws_of_ten: float  # the paper's median
    homogeneity: float  # medians over the finds above that size
    completeness: float

    def _outcome(self) -> str:
        clusters = self.record.findings["true_clusters"]
        above = self.record.settings["larger_than"]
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

    def page(self) -> Page:
        finds = Rows.of(self.finds).thinned(len(self.finds))
        layers = [Layer("points", "completeness", "homogeneity", "blue", "finds", finds)]
        panel = Panel("completeness", "homogeneity", layers, "", _SHARE_AXIS, _SHARE_AXIS)
        return Page("Score", self.summary(), [Section("Finds", "", [panel], self.overview())])


def _read_truth(truth: Source, column: Mapping[str, str] | None, where: str | None) -> tuple[Columns, Array, Array]:
    """The table, each row's cluster as `cluster_labels` gives it, and the clusters' names."""
    if is_folder(truth) and (Path(truth).expanduser() / RECORD).exists():
        known = read_members(truth)
    elif is_folder(truth):
        known = Columns(vstack([_listed_in(file, column, where) for file in files_in(truth)]), label(truth))
        where = None
    else:
        known = read_scalars(truth, column or {})
    labels, names = cluster_labels(known)
    labels[~passes(known, where)] = -1
    return known, labels, names


def _listed_in(file: Path, column: Mapping[str, str] | None, where: str | None) -> Table:
    """Only the clusters' stars, and only what identifies them, since a folder may hold more than memory does."""
    known, labels, names = _read_truth(file, column, where)
    known = replace(known, table=known.table[labels >= 0])
    table = Table({kind: known.identifiers(kind) for kind in ("source_id", "star_id")})
    table["ra"], table["dec"] = known.position()
    table["true_group"] = names[labels[labels >= 0]]
    return table


def _inputs_of(run: Run, about: dict[str, Any]) -> list[Columns]:
    """The tables that the run read, if they are at hand and unchanged."""
    if inputs := getattr(run, "_inputs", []):
        return list(inputs)
    if all(one["path"] and describe_input(one["path"]) == one for one in about["inputs"]):
        files = [one["path"] for one in about["inputs"] if os.path.isfile(one["path"])]
        renames = about["settings"].get("column", {})
        return [read_scalars(files[0], renames)] if len(files) == 1 else Columns.read_each(files, renames)
    return []


def _rows_used(run: Run, about: dict[str, Any], columns: Columns) -> Array:
    """The rows of one of a run's inputs that it kept, and so could have found."""
    settings = about["settings"]
    if about["command"] == "search":
        region = None if settings["region"] is None else Region.of(settings["region"])
        return read_stars(columns, Ledger(), where=settings["where"], region=region)["row"]
    dropped = table_of(run, "dropped")
    return np.setdiff1d(np.arange(len(columns)), dropped["row"] if dropped else [], assume_unique=True)


def _is_same_table(a: Table, b: Table) -> bool:
    """In memory, and in the same order."""
    return [one.__array_interface__ for one in a.itercols()] == [one.__array_interface__ for one in b.itercols()]


def _clusters_of_members(
    run: Run, members: Columns, known: Columns, labels: Array, record: Record
) -> tuple[Array, Array]:
    """The true cluster of each member, and that of each star that the run could have found."""
    about = record_of(run)
    checksums = [[one.get("sha256") for one in inputs] for inputs in (about["inputs"], record.inputs)]
    is_input = checksums[0] == checksums[1] != [None]
    inputs = [Columns.of(known.table, known.label, members.renamed)] if is_input else _inputs_of(run, about)
    is_named = known.find("source_id", "star_id", "ra", "l")
    if is_input or (len(inputs) == 1 and not is_named and _is_same_table(inputs[0].table, known.table)):
        rows = np.asarray(members.table["row"] if len(members) else [], int)
        return labels[rows], labels[_rows_used(run, about, inputs[0])]

    listed = np.flatnonzero(labels >= 0)
    if not len(listed):
        return np.full(len(members), -1), listed
    known = replace(known, table=known.table[listed])
    labels = labels[listed]
    cluster = np.r_[labels, -1][join(members, known)] if len(members) else labels[:0]
    counted = join(known, known) == np.arange(len(known))  # each star once
    if inputs:
        counted &= np.any([join(known, one, _rows_used(run, about, one)) >= 0 for one in inputs], axis=0)
    else:
        record.ledger.note("The run's input was not at hand, so each true cluster's size is that of its list.")
    return cluster, labels[counted]


def score(
    run: Run,
    *,
    truth: Source,
    larger_than: int = LARGE,
    column: Mapping[str, str] | None = None,
    where: str | None = None,
    seed: int = 0,
) -> Score:
    """Compare a search or a tagging with known membership. Writes nothing.

    Parameters
    ----------
    run : result or path
        The result of `search` or `tag`, or the folder that it wrote.
    truth : path or table
        The run's own input with a column true_group, or a list of members with a column cluster; or a folder of either.
    larger_than : int, default 15
        True clusters with more members than this are scored. Only the stars that the run kept are counted.
    column : mapping, optional
        Our names of columns, each with that in `truth`.
    where : str, optional
        A condition on the rows of `truth`. A row that fails it is in no cluster.
    seed : int, default 0
        For the draws of ten clusters (Price-Jones & Bovy 2019, section 4.4).

    Returns
    -------
    Score
        With the table `finds`, and the recovery fraction at 70% homogeneity and completeness.
    """
    record = Record("score", {"run": run, "truth": truth, "larger_than": larger_than, "where": where, "seed": seed})
    check_renames({"column": column or {}, "where": where}, _TRUTH_COLUMNS)
    members = read_members(run)
    known, labels, names = _read_truth(truth, column, where)
    record.add_inputs([truth])
    cluster, labels = _clusters_of_members(run, members, known, labels, record)
    sizes = np.bincount(labels + 1, minlength=len(names) + 1)[1:]
    finds = match_groups(np.asarray(members.table.columns[0], int) if len(members) else cluster, cluster, sizes)
    recovered = recovered_clusters(finds, sizes, larger_than)
    large = finds[finds["n_members"] > larger_than]
    finds["cluster"] = np.r_[names, [""]][finds["cluster"]]
    figures = {
        "recovery_fraction": recovered.mean() if len(recovered) else np.nan,
        "recovery_in_draws_of_ten": draws_of_ten(recovered, np.random.default_rng(seed))[1],
        **{name: np.median(large[name]) if len(large) else np.nan for name in ("homogeneity", "completeness")},
    }
    record.findings.update(figures, true_clusters=len(recovered))
    return Score(record, annotated(finds), *map(float, figures.values()))
