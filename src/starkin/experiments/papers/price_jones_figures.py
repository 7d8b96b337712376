"""The ten figures of Price-Jones & Bovy 2019, and their experiments without a figure."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from astropy.table import Table

from starkin.experiments.papers.open_clusters import OpenClusters
from starkin.experiments.papers.price_jones import Taggings
from starkin.experiments.papers.trials import SPACES, DetailedOutcome, Outcome
from starkin.mocks.survey import SPREAD_NAMES
from starkin.report.figure import SERIES, SHARE_LIMITS, Kind, Layer, Panel, Rows, bars
from starkin.report.page import Section
from starkin.report.spectra import variance_panels

_COLOURS = dict(zip(SPACES, SERIES))
_SPECTRAL = ("components", "unmodified")
_BY_BOTH = (*SPREAD_NAMES, "components")  # the spaces that both methods tag
_EPSILON = "epsilon / median distance"
_EPSILON_SPAN = (0.02, 1)  # over which a method that has no epsilon is drawn
_GROUPS = "groups above 15"
_RECOVERY = "recovery fraction"
_HIGH_SHARES = (0.3, SHARE_LIMITS[1])
_SMALLEST_GROUP = 6  # members, of those whose silhouettes are drawn
_IRON_LIMITS = (-1.2, 0.6)  # dex
_MAGNESIUM_LIMITS = (-0.15, 0.45)


def _of_space(kind: Kind, space: str, x: Any, y: Any) -> Layer:
    return Layer(kind, x, y, _COLOURS[space], space)


def _against_epsilon(taggings: Taggings, spaces: Sequence[str], score: str, label: str) -> Panel:
    """One of DBSCAN's `Scores` in each space, with its quartiles if it has any."""
    ranges = []
    medians = []
    for space in spaces:
        outcome = taggings.spaces[space]
        quartiles = np.array([np.atleast_1d(getattr(scores, score)) for scores in outcome.swept])
        ranges.append(bars(outcome.epsilons, quartiles[:, 0], quartiles[:, -1], _COLOURS[space]))
        medians.append(_of_space("line", space, outcome.epsilons, np.median(quartiles, axis=1)))
    return Panel(_EPSILON, label, ranges + medians, log="x")


def _explained_variance(components: DetailedOutcome) -> Section:
    each, cumulative = variance_panels(components.variance_shares)
    return Section("Figure 1: explained variance", "", [cumulative, replace(each, y_label="share")])


def _true_silhouettes(components: DetailedOutcome, real: OpenClusters | None) -> Section:
    layers = [Layer("points", components.sizes, components.true_silhouettes, "blue", "mock")]
    if real:
        scores = real.scores
        layers.append(Layer("rings", scores["stars"], scores["silhouette"], "red", "open clusters (abundances)"))
    panel = Panel("stars", "silhouette", layers, log="x", wide=2)
    return Section("Figure 2: the true clusters' silhouettes", "In principal components.", [panel])


def _grid(grid: Table) -> Section:
    panels = []
    for score, label in ("groups", _GROUPS), ("fraction", _RECOVERY):
        layers = []
        for min_samples, colour in zip(np.unique(grid["min_samples"]), SERIES):
            own = grid[grid["min_samples"] == min_samples]
            layers.append(Layer("line", own["epsilon"], own[score], colour, f"{min_samples} points"))
        panels.append(Panel(_EPSILON, label, layers, wide=2))
    return Section("Figure 3: epsilon and the minimum number of points", "With theoretical spreads.", panels)


def _sweeps(title: str, taggings: Taggings, spaces: Sequence[str]) -> Section:
    labels = {"groups": _GROUPS, "homogeneity": "homogeneity", "completeness": "completeness"}
    panels = [_against_epsilon(taggings, spaces, score, label) for score, label in labels.items()]
    return Section(title, "Medians and quartiles.", panels)


def _recovery(taggings: Taggings) -> Section:
    against_groups = []
    by_default = []
    for space in _BY_BOTH:
        outcome = taggings.spaces[space]
        groups = [scores.groups for scores in outcome.swept]
        fractions = [scores.fraction for scores in outcome.swept]
        against_groups.append(_of_space("points", space, groups, fractions))
        by_default.append(_of_space("line", space, _EPSILON_SPAN, [outcome.mixture.fraction] * 2))
    in_draws = _against_epsilon(taggings, SPACES, "draws", "recovery in draws of ten")
    panels = [
        replace(in_draws, title="dbscan", y_limits=SHARE_LIMITS, wide=2),
        Panel(_GROUPS, _RECOVERY, against_groups, "dbscan", y_limits=SHARE_LIMITS),
        Panel("", _RECOVERY, by_default, "the default tagger", y_limits=SHARE_LIMITS, x_names=[""]),
    ]
    return Section("Figure 6: the recovery fraction", "Medians and quartiles of 100 draws of ten clusters.", panels)


def _repeats(taggings: Taggings) -> Section:
    panels = []
    for method, title in ("dbscan", "dbscan"), ("mixture", "the default tagger"):
        layers = []
        for space in _BY_BOTH:
            scores = [getattr(outcome, method) for outcome in taggings.all_seeds(space)]
            completeness = [np.median(one.completeness) for one in scores]
            homogeneity = [np.median(one.homogeneity) for one in scores]
            layers.append(_of_space("rings", space, completeness, homogeneity))
        labels = "median completeness", "median homogeneity"
        panels.append(Panel(*labels, layers, title, _HIGH_SHARES, _HIGH_SHARES, wide=2))
    return Section("Figure 7: repeats", "One ring for each mock.", panels)


def _group_silhouettes(matches: Table) -> Section:
    groups = Rows.of(matches[matches["n_members"] >= _SMALLEST_GROUP])
    panels = [
        Panel(x_label, y_label, [Layer("points", x, y, "blue", "groups", groups, shade="completeness")], log="x")
        for y, y_label in (("silhouette", "the group's silhouette"), ("true_silhouette", "its cluster's silhouette"))
        for x, x_label in (("n_members", "stars in the group"), ("n_true", "stars in its cluster"))
    ]
    return Section("Figure 8: silhouettes of the groups", "In principal components. Darker is more complete.", panels)


def _recovered_centres(components: DetailedOutcome, real: OpenClusters | None) -> Section:
    matches = components.matches
    recovered = components.centres[matches["cluster"][matches["recovered"]]]
    marks: list[tuple[Kind, Any, str, str]] = [
        ("specks", components.centres, "grey", "all centres"),
        ("points", recovered, "orange", "recovered"),
    ]
    if real:
        marks.append(("rings", real.centres, "blue", "open clusters"))
    layers = [Layer(kind, centres[:, 0], centres[:, 1], colour, label) for kind, centres, colour, label in marks]
    panel = Panel("[Fe/H]", "[Mg/Fe]", layers, "", _IRON_LIMITS, _MAGNESIUM_LIMITS, wide=2)
    return Section("Figure 9: where the recovered clusters lie", "", [panel])


def _densities(taggings: Taggings) -> Section:
    layers = [_of_space("line", space, *taggings.spaces[space].density) for space in _BY_BOTH]
    panel = Panel("density of all centres", "density of recovered / all", layers, log="x", wide=2)
    return Section("Figure 10: recovered centres against all", "", [panel])


def _both_methods(outcomes: Sequence[Outcome], option: str, label: str, log: str = "") -> list[Panel]:
    """Their scores against one option of the `Case`."""
    x = [len(one.case.elements) if option == "elements" else getattr(one.case, option) for one in outcomes]
    y_labels = {"fraction": _RECOVERY, "homogeneity": "median homogeneity", "completeness": "median completeness"}
    panels = []
    for score, y_label in y_labels.items():
        lines = []
        for method, colour in ("dbscan", "orange"), ("mixture", "black"):
            y = [np.median(getattr(getattr(outcome, method), score)) for outcome in outcomes]
            lines.append(Layer("line", x, y, colour, method))
        rings = [Layer("rings", line.x, line.y, line.colour) for line in lines]
        panels.append(Panel(label, y_label, lines + rings, y_limits=SHARE_LIMITS, log=log))
    return panels


def _without_a_figure(taggings: Taggings) -> list[Section]:
    optimistic = "Optimistic spreads."
    in_components = "In principal components."
    noise = "noise", "noise in a pixel"
    five_and_fifteen = taggings.five_elements, taggings.spaces["optimistic"]
    sections = [
        Section("The mass function", optimistic, _both_methods(taggings.slopes, "slope", "slope")),
        Section("The volume", optimistic, _both_methods(taggings.volumes, "volume", "kpc³, for 50,000 stars", "x")),
        Section(
            "Five elements against fifteen",
            "Mg, Al, Si, Fe and Ni.",
            _both_methods(five_and_fifteen, "elements", "elements"),
        ),
        Section("Falling noise", in_components, _both_methods(taggings.noises, *noise)),
        Section("Equal photospheres", in_components, _both_methods(taggings.equal_photospheres, *noise)),
    ]
    if taggings.open_clusters:
        sections.append(Section("Open clusters put into the mock", optimistic, table=taggings.open_clusters.scores))
    return sections


def price_jones_sections(taggings: Taggings) -> list[Section]:
    components = taggings.spaces["components"]
    return [
        _explained_variance(components),
        _true_silhouettes(components, taggings.open_clusters),
        _grid(taggings.grid),
        _sweeps("Figure 4: spectra", taggings, _SPECTRAL),
        _sweeps("Figure 5: abundances", taggings, SPREAD_NAMES),
        _recovery(taggings),
        _repeats(taggings),
        _group_silhouettes(components.matches),
        _recovered_centres(components, taggings.open_clusters),
        _densities(taggings),
        *_without_a_figure(taggings),
    ]
