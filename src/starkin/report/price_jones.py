"""The ten figures of Price-Jones & Bovy 2019, and their experiments without a figure."""

from typing import Any

import numpy as np

from starkin.report.figure import SERIES, Layer, Panel, Rows, bars
from starkin.report.page import Section

_EPSILON = "epsilon / median distance"


def _by_space(runs: list[tuple[Any, Any]], x: Any, y: Any, kind: Any = "line") -> list[Layer]:
    order = ("conservative", "optimistic", "theoretical", "components", "unmodified")
    return [Layer(kind, x(run), y(run), SERIES[order.index(case.space)], case.space) for case, run in runs]


def _swept(runs: list[tuple[Any, Any]], name: str, label: str) -> Panel:
    """A score against epsilon, with its quartiles if it has any."""

    def values(run: Any) -> Any:
        return np.array([np.atleast_1d(scores[name]) for scores in run["sweep"][1]])

    layers = _by_space(runs, lambda run: run["sweep"][0], lambda run: np.median(values(run), axis=1))
    quartiles = [
        bars(line.x, values(run)[:, 0], values(run)[:, -1], line.colour) for line, (_, run) in zip(layers, runs)
    ]
    return Panel(_EPSILON, label, quartiles + layers, log="x")


def _both_methods(runs: list[tuple[Any, Any]], option: str, label: str, log: str = "") -> list[Panel]:
    x, panels = [len(case.elements) if option == "elements" else getattr(case, option) for case, _ in runs], []
    for name in "fraction", "homogeneity", "completeness":
        scores = [[np.median(one[name]) for one in (run, run["mixture"])] for _, run in runs]
        layers = [
            Layer("line", x, y, colour, method)
            for y, colour, method in zip(np.array(scores).T, ("orange", "black"), ("dbscan", "mixture"))
        ]
        layers += [Layer("rings", one.x, one.y, one.colour) for one in layers]
        panels.append(
            Panel(
                label,
                "recovery fraction" if name == "fraction" else f"median {name}",
                layers,
                y_limits=(-0.03, 1.03),
                log=log,
            )
        )
    return panels


def _silhouettes(matches: Any) -> list[Panel]:
    groups = Rows.of(matches[matches["n_members"] > 5])
    return [
        Panel(
            x_label,
            y_label,
            [Layer("points", x, y, "blue", "groups", groups, shade="completeness")],
            log="x",
        )
        for y, y_label in (("silhouette", "the group's silhouette"), ("true_silhouette", "its cluster's silhouette"))
        for x, x_label in (("n_members", "stars in the group"), ("n_true", "stars in its cluster"))
    ]


def price_jones_sections(results: dict[str, Any]) -> list[Section]:
    main, grid, occam = results["main"], results["grid"], results["occam"]
    abundances, spectra, pca = main[:3], main[3:], main[3][1]
    ranks, scores = (
        np.arange(1, len(pca["shares"]) + 1),
        (("groups", "groups above 15"), ("homogeneity",) * 2, ("completeness",) * 2),
    )
    true = [Layer("points", pca["sizes"], pca["true_silhouettes"], "blue", "mock")]
    recovered = pca["plane"][pca["matches"]["cluster"][pca["matches"]["recovered"]]]
    plane = [
        Layer("specks", pca["plane"][:, 0], pca["plane"][:, 1], "grey", "all centres"),
        Layer("points", recovered[:, 0], recovered[:, 1], "orange", "recovered"),
    ]
    if occam:
        true.append(Layer("rings", occam[0]["stars"], occam[0]["silhouette"], "red", "open clusters (abundances)"))
        plane.append(Layer("rings", occam[1][:, 0], occam[1][:, 1], "blue", "open clusters"))
    grids = [
        Panel(
            _EPSILON,
            label,
            [
                Layer(
                    "line",
                    grid["epsilon"][grid["min_samples"] == least],
                    grid[name][grid["min_samples"] == least],
                    colour,
                    f"{least} points",
                )
                for least, colour in zip(np.unique(grid["min_samples"]), SERIES)
            ],
            wide=2,
        )
        for name, label in (("groups", "groups above 15"), ("fraction", "recovery fraction"))
    ]
    against = _by_space(
        main[:4],
        lambda run: [one["groups"] for one in run["sweep"][1]],
        lambda run: [one["fraction"] for one in run["sweep"][1]],
        "points",
    )
    recovery = _swept(main, "draws", "recovery in draws of ten")
    defaults = _by_space(main[:4], lambda run: [0.02, 1], lambda run: [run["mixture"]["fraction"]] * 2)
    repeats = []
    for title, pick in ("dbscan", lambda run: run), ("the default tagger", lambda run: run["mixture"]):
        runs = [
            (case, [pick(run) for other, run in main + results["repeats"] if other.space == case.space])
            for case, _ in main[:4]
        ]
        layers = _by_space(
            runs,
            lambda own: [one["completeness"][1] for one in own],
            lambda own: [one["homogeneity"][1] for one in own],
            "rings",
        )
        repeats.append(
            Panel("median completeness", "median homogeneity", layers, title, (0.3, 1.03), (0.3, 1.03), wide=2)
        )
    densities = _by_space(main[:4], lambda run: run["density"][0], lambda run: run["density"][1])
    sections = [
        Section(
            "Figure 1: explained variance",
            "",
            [
                Panel(
                    "components", "cumulative share", [Layer("line", ranks, np.cumsum(pca["shares"]), "blue")], wide=2
                ),
                Panel("component", "share", [Layer("points", ranks, pca["shares"], "blue")], log="y", wide=2),
            ],
        ),
        Section(
            "Figure 2: the true clusters' silhouettes",
            "In principal components.",
            [Panel("stars", "silhouette", true, log="x", wide=2)],
        ),
        Section("Figure 3: epsilon and the minimum number of points", "With theoretical spreads.", grids),
        Section("Figure 4: spectra", "Medians and quartiles.", [_swept(spectra, *pair) for pair in scores]),
        Section("Figure 5: abundances", "Medians and quartiles.", [_swept(abundances, *pair) for pair in scores]),
        Section(
            "Figure 6: the recovery fraction",
            "Medians and quartiles of 100 draws of ten clusters.",
            [
                Panel(
                    recovery.x_label,
                    recovery.y_label,
                    recovery.layers,
                    "dbscan",
                    y_limits=(-0.03, 1.03),
                    log="x",
                    wide=2,
                ),
                Panel("groups above 15", "recovery fraction", against, "dbscan", y_limits=(-0.03, 1.03)),
                Panel("", "recovery fraction", defaults, "the default tagger", y_limits=(-0.03, 1.03), x_names=[""]),
            ],
        ),
        Section("Figure 7: repeats", "One ring for each mock.", repeats),
        Section(
            "Figure 8: silhouettes of the groups",
            "In principal components. Darker is more complete.",
            _silhouettes(pca["matches"]),
        ),
        Section(
            "Figure 9: where the recovered clusters lie",
            "",
            [Panel("[Fe/H]", "[Mg/Fe]", plane, "", (-1.2, 0.6), (-0.15, 0.45), wide=2)],
        ),
        Section(
            "Figure 10: recovered centres against all",
            "",
            [Panel("density of all centres", "density of recovered / all", densities, log="x", wide=2)],
        ),
        Section("The mass function", "Optimistic spreads.", _both_methods(results["slope"], "slope", "slope")),
        Section(
            "The volume",
            "Optimistic spreads.",
            _both_methods(results["volume"], "volume", "kpc³, for 50,000 stars", "x"),
        ),
        Section(
            "Five elements against fifteen",
            "Mg, Al, Si, Fe and Ni.",
            _both_methods([*results["five"], main[1]], "elements", "elements"),
        ),
        Section(
            "Falling noise", "In principal components.", _both_methods(results["noise"], "noise", "noise in a pixel")
        ),
        Section(
            "Equal photospheres",
            "In principal components.",
            _both_methods(results["same"], "noise", "noise in a pixel"),
        ),
    ]
    return sections + (
        [Section("Open clusters put into the mock", "Optimistic spreads.", table=occam[0])] if occam else []
    )
