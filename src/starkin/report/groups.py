"""The reports of a tagging and of a search for siblings."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from astropy.table import Table

from starkin.chemistry.spectral_space import Reduced
from starkin.core.arrays import Array
from starkin.report.facts import facts_of
from starkin.report.figure import Kind, Layer, Panel, Rows, filled, histogram
from starkin.report.page import Explorer, Item, Page, Section
from starkin.report.patterns import Patterns, name_of
from starkin.report.spectra import components_section, overlaid
from starkin.runs.record import Record

_FACTS = {
    "group_id": "group_id", "kind": "kind", "n_members": "members", "fe_h": "[Fe/H]", "significance": "significance",
    "expected_false": "expected false", "marginal": "marginal", "silhouette": "silhouette",
    "held_out_scatter": "held-out scatter over the field's", "held_out_chance": "chance of so little",
    "orbit_spread_km_s": "spread in orbit", "shared": "most share",
    "n_given": "given stars", "unity_chi2": "unity chi²", "unity_evidence": "unity evidence",
}  # fmt: skip
_CURVE_POINTS = 40
_VALUES_FOR_A_STAR = 12  # as many as a star of a search has, for which the page's budget is set
_OTHER_VALUES = 4  # that a star of a survey has, beside its elements
_CHANCE_EDGES = np.linspace(0, 1, 21)
_AS_FITTED = "Abundances are drawn as the fit used them, with any trends in Teff and log g taken out."


def survival_curve(scores: Array, runs: int) -> dict[str, list[float]]:
    """Some of these scores, and how many in a run are at least as high."""
    scores = np.sort(scores[np.isfinite(scores)])[::-1]
    ranks = np.unique(np.geomspace(1, max(len(scores), 1), _CURVE_POINTS).round().astype(int))[: len(scores)]
    return {"evidence": scores[ranks - 1].round(3).tolist(), "groups": (ranks / runs).round(3).tolist()}


def _against_chance(groups: Table, record: Record) -> Panel:
    by_size = record.settings["method"] == "dbscan"
    listed = survival_curve(filled(groups["evidence"]), 1)
    curves: list[tuple[Kind, dict[str, list[float]], str, str]] = [("points", listed, "blue", "listed")]
    if "chance_groups" in record.findings:
        curves.append(("crosses", record.findings["chance_groups"], "red", "with clusters smoothed away"))
    layers = []
    for kind, curve, colour, label in curves:
        scores = np.exp(curve["evidence"]) if by_size else np.array(curve["evidence"])
        layers.append(Layer(kind, scores, curve["groups"], colour, label))
    log = "xy" if by_size else "y"
    return Panel("members" if by_size else "evidence", "groups at least this strong", layers, log=log, wide=2)


def _checks(groups: Table, record: Record) -> Section:
    panels = [_against_chance(groups, record)]
    text = ""
    if held := record.findings.get("held_out"):
        counts = histogram(filled(groups["held_out_chance"]), _CHANCE_EDGES, "blue")
        panels.append(
            Panel("held_out_chance", "groups", [counts], f"Held out: {', '.join(map(name_of, held))}", wide=2)
        )
        text = "Chance groups would spread evenly in held_out_chance."
    return Section("Against chance", text, panels)


def _method(findings: Mapping[str, Any]) -> Section:
    if "epsilon" in findings:
        sweep = findings["epsilon"]
        at_best = sweep["large_groups"][sweep["tried"].index(sweep["fraction"])]
        layers = [
            Layer("line", sweep["tried"], sweep["large_groups"], "blue"),
            Layer("rings", [sweep["fraction"]], [at_best], "red", "chosen"),
        ]
        return Section("The sweep in epsilon", "", [Panel("epsilon / median distance", "groups above 15", layers)])
    rows = [(name_of(name), one["quoted"] or np.nan, one["used"]) for name, one in findings["sibling_scatter"].items()]
    text = "The median quoted error, and the scatter between siblings that the fit used."
    return Section("Errors", text, table=Table(rows=rows, names=("element", "quoted", "used")))


def _map(patterns: Patterns, table: Table) -> list[Panel]:
    """Each set's mean, over the survey."""
    if not patterns.planes:
        return []
    x, y = patterns.planes[0]
    listed = patterns.stars.take(np.isin(patterns.stars["role"], ["member", "given"]))
    means = {}
    for name in x, y:
        weights = np.isfinite(listed[name]) * np.nan_to_num(listed["probability"], nan=1)
        sums = np.bincount(listed["set"], weights * np.nan_to_num(listed[name]), len(table))
        counts = np.bincount(listed["set"], weights, len(table))
        means[name] = (sums / np.where(counts > 0, counts, np.nan)).round(3)
    every = Rows({"name": filled(table["name"]), **means, "_item": np.arange(len(table))})
    status = filled(table["status"]) if "status" in table.colnames else np.full(len(table), "groups")
    layers = [
        Layer("rings", x, y, "blue", "known", every.take(status == "known")),
        Layer("discs", x, y, "red", "new", every.take(status == "new")),
        Layer("discs", x, y, "red", "groups", every.take(status == "groups")),
    ]
    return [replace(patterns.plane(x, y, [layer for layer in layers if layer.rows]), wide=2)]


def _items(table: Table) -> list[Item]:
    return [Item(facts) for facts in facts_of(table, _FACTS)]


def groups_page(
    summary: str, groups: Table, table: Table, sample: Table, record: Record, reduced: Reduced | None
) -> Page:
    """`table` is the short one of the `groups`. A run on spectra has them `reduced`, unless it was loaded."""
    patterns = Patterns(sample)
    if record.settings["known"]:
        table.add_column(np.where(filled(groups["known_name"]) == "", "new", "known"), 1, "status")

    def panels_of(index: int, most: int) -> list[Panel]:
        members = patterns.of(index, "member", most * _VALUES_FOR_A_STAR // (len(patterns.names) + _OTHER_VALUES))
        panels = patterns.panels([Layer("points", "", "", "blue", "members", members, shade="probability")])
        if reduced and panels:
            panels.append(overlaid(reduced, members["row"][::-1], most))
        return panels

    sections = [_checks(groups, record), *([components_section(reduced)] if reduced else [])]
    sections.append(_method(record.findings))
    if not len(groups):
        return Page("Chemical tagging", summary, [Section("The survey", _AS_FITTED, _map(patterns, table)), *sections])
    explorer = Explorer(
        "group", _AS_FITTED, _map(patterns, table), table, partial(_items, groups), panels_of, len(groups)
    )
    return Page("Chemical tagging", summary, sections, explorer)


def siblings_page(summary: str, objects: Table, table: Table, sample: Table, best: Table | None) -> Page:
    """`table` is the short one of the `objects`. `best` are the candidates, if there is one set of given stars."""
    patterns = Patterns(sample)

    def panels_of(index: int, most: int) -> list[Panel]:
        layers = [
            Layer("triangles", "", "", "orange", "best candidates", patterns.of(index, "candidate", most // 2)),
            Layer("discs", "", "", "blue", "given", patterns.of(index, "given", most // 2)),
        ]
        panels = patterns.panels(layers)
        ranks = [replace(layer, x="rank", y="log_likelihood_ratio") for layer in layers if layer.rows]
        return [*panels, Panel("rank", "log likelihood ratio", ranks, log="x")] if panels else []

    text = f"Stars of one birth cluster have a unity_chi2 near 1 and a positive unity_evidence. {_AS_FITTED}"
    sections = [Section("The best candidates", table=best)] if best is not None else []
    explorer = Explorer("object", text, _map(patterns, table), table, partial(_items, objects), panels_of, len(table))
    return Page("Siblings", summary, sections, explorer)
