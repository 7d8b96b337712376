"""The reports of a tagging and of a search for siblings."""

from typing import Any

import numpy as np
from astropy.table import Table

from starkin.core.arrays import Array
from starkin.io.abundances import Abundances
from starkin.report.page import Layer, Page, Panel, Section, histogram, padded, thinned
from starkin.report.spectra import components_section, overlaid


class Patterns:
    """Draws sets of stars against their survey."""

    def __init__(self, stars: Abundances) -> None:
        self.stars, elements = stars, stars.elements
        self.base = elements.index("fe") if "fe" in elements else 0
        self.second = next(
            (
                elements.index(name)
                for name in ("mg", "si", "o")
                if name in elements[self.base + 1 :] + elements[: self.base]
            ),
            int(self.base == 0),
        )
        self.names = ["C+N" if name == "cn" else name.title() for name in elements]
        self.ratios = stars.values.copy()
        if "fe" in elements:
            self.ratios -= stars.values[:, [self.base]] * (np.arange(len(elements)) != self.base)
        self.sample = np.random.default_rng(0).permutation(len(stars))[:8000]
        self.range = np.nanquantile(self.ratios[self.sample], [0.16, 0.84], axis=0)
        self.limits = [padded(self.ratios[self.sample, axis], 0.1, 0.002) for axis in (self.base, self.second)]

    def _label(self, index: int) -> str:
        iron = self.names[self.base] == "Fe"
        return f"[{self.names[index]}/{'Fe' if index != self.base else 'H'}]" if iron else self.names[index]

    def plane(self, ratios: Array, points: int, shade: Array | None = None, wide: int = 1) -> Panel:
        field = self.ratios[self.sample[:points]]
        layers = [Layer("points", field[:, self.base], field[:, self.second])]
        layers.append(Layer("points", ratios[:, self.base], ratios[:, self.second], "blue", shade=shade))
        return Panel(
            self._label(self.base), self._label(self.second), layers, "", self.limits[0], self.limits[1], wide=wide
        )

    def panels(self, members: Array, probability: Array, points: int) -> list[Panel]:
        shown, places = thinned(len(members), max(min(points // 20, 60), 2))[::-1], np.arange(len(self.names))
        ratios = self.ratios[members[shown]]
        layers = [Layer("spans", np.repeat(places - 0.25, 2), self.range.T.ravel(), "grey", "survey, middle 68%")]
        across = places + np.linspace(-0.1, 0.3, len(shown))[:, None]
        layers.append(
            Layer("points", across.ravel(), ratios.ravel(), "blue", shade=np.repeat(probability[shown], len(places)))
        )
        label = "[X/Fe], and [Fe/H]" if self.names[self.base] == "Fe" else "value"
        limits = padded(np.r_[padded(ratios.ravel(), 0, 0.005), self.range.ravel()], 0.12)
        shown = thinned(len(members), points // 3)[::-1]
        return [
            Panel("", label, layers, "", (-0.7, len(places) - 0.3), limits, wide=2, x_names=self.names),
            self.plane(self.ratios[members[shown]], points // 3, probability[shown]),
        ]


def _against_chance(tagged: Any, tagging: Any) -> Panel:
    by_size = tagged.record.settings["method"] == "dbscan"
    layers = []
    for scores, runs, colour, label in (
        (tagging.groups.evidence, 1, "blue", "listed"),
        (np.concatenate(tagging.chance_scores), len(tagging.chance_scores), "red", "clusters smoothed away"),
    ):
        scores = scores[np.isfinite(scores)]
        scores, ranks = (
            np.sort(scores)[::-1],
            np.unique(np.geomspace(1, max(len(scores), 1), 300).astype(int))[: len(scores)],
        )
        layers.append(
            Layer("points", np.exp(scores[ranks - 1]) if by_size else scores[ranks - 1], ranks / runs, colour, label)
        )
    return Panel("members" if by_size else "evidence", "groups at least this strong", layers, log="xy")


def _method(tagged: Any) -> list[Section]:
    findings = tagged.record.findings
    if "epsilon" in findings:
        sweep = findings["epsilon"]
        best = Layer(
            "rings",
            [sweep["fraction"]],
            [sweep["large_groups"][sweep["tried"].index(sweep["fraction"])]],
            "red",
            "chosen",
        )
        panel = Panel(
            "epsilon / median distance",
            "groups above 15 stars",
            [Layer("line", sweep["tried"], sweep["large_groups"], "blue"), best],
        )
        return [Section("The sweep in epsilon", panels=[panel])]
    rows = [(name.title(), one["quoted"] or np.nan, one["used"]) for name, one in findings["sibling_scatter"].items()]
    text = "The median quoted error, and the scatter between siblings that the fit used."
    return [Section("Errors", text, table=Table(rows=rows, names=("element", "quoted", "used")))]


def groups_page(tagged: Any, stars: Abundances, tagging: Any, reduced: Any) -> Page:
    patterns, found, groups = Patterns(stars), tagging.groups, tagged.groups
    edges, table = np.searchsorted(found.group, range(len(groups) + 1)), tagged.overview()
    if tagged.record.settings["known"]:
        table["status"] = np.where(groups["known_name"] == "", "new", "known")
    held = [stars.elements.index(name) for name in tagged.record.findings.get("held_out", [])]

    def details(index: int, points: int) -> list[Panel]:
        own = slice(edges[index], edges[index + 1])
        panels = patterns.panels(found.star[own], found.probability[own], points)
        if held and np.isfinite(scatter := groups["held_out_scatter"][index]):
            names = ", ".join(patterns.names[at] for at in held)
            bars = [Layer("spans", [0, 0], [0, scatter], "blue"), Layer("spans", [1, 1], [0, 1], "grey")]
            panels.append(
                Panel(
                    "",
                    "relative scatter",
                    bars,
                    f"Held out: {names}",
                    (-0.7, 1.7),
                    (0, max(1.2, 1.1 * scatter)),
                    x_names=("group", "matched field"),
                )
            )
        if reduced:
            panels.append(overlaid(reduced, found.star[own], points))
        return panels

    overview = [patterns.plane(patterns.ratios[found.star[edges[:-1]]], 8000, wide=2), _against_chance(tagged, tagging)]
    if held:
        chances = np.asarray(groups["held_out_chance"])
        overview.append(
            Panel(
                "held_out_chance",
                "groups",
                [histogram(chances, np.linspace(0, 1, 21), "blue")],
                "Chance groups would be flat",
            )
        )
    sections = [Section("The survey", "The survey is grey, and one star of each group blue.", overview)]
    if len(groups):
        text = "Click a heading to sort, or a row to see it. Members are blue, darker for a higher probability."
        sections.append(Section("Groups", text, table=table, details=details))
    return Page(
        "Chemical tagging",
        tagged.summary(),
        sections + ([components_section(reduced)] if reduced else []) + _method(tagged),
    )


def siblings_page(result: Any, stars: Abundances, given: list[Array]) -> Page:
    patterns, rows = Patterns(stars), result.siblings

    def details(index: int, points: int) -> list[Panel]:
        own = rows[rows["object_id"] == result.objects["object_id"][index]]
        rank = np.arange(1, len(own) + 1)
        layers = [
            Layer(
                "points", rank[~own["given"]][:300], own["log_likelihood_ratio"][~own["given"]][:300], "black", "survey"
            ),
            Layer("rings", rank[own["given"]][:300], own["log_likelihood_ratio"][own["given"]][:300], "blue", "given"),
        ]
        return [
            *patterns.panels(given[index], np.ones(len(given[index])), points),
            Panel("rank", "log likelihood ratio", layers, log="x"),
        ]

    text = "Stars of one birth cluster have a unity_chi2 near 1 and a positive unity_evidence."
    sections = [Section("The given stars", text, table=result.objects, details=details)]
    if len(given) == 1:
        sections.append(Section("The best candidates", table=result.overview()))
    return Page("Siblings", result.summary(), sections)
