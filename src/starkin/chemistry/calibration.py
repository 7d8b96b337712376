"""How far real siblings lie apart in each survey, as measured on known clusters and wide pairs.

A survey's quoted errors are those of its noise. Real siblings also differ by what their photospheres do to a
pipeline, and that moves all elements together. So a star's offset from its cluster is, in each element X,

    [X/H] - centre = trend(Teff, log g) + shared_X · z + own_X · z_X

where z and each z_X follow Student's t. `scripts/fit_siblings.py` writes the numbers that are shipped.
"""

import json
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

import numpy as np
from scipy.special import betaln

from starkin.core.arrays import Array
from starkin.core.robust import MAD_TO_SIGMA
from starkin.io.abundances import Abundances

GIANT_LOGG = 3.6  # a star with a lower one is a giant
GIANT_TEFFS = np.array([3800.0, 4300, 4800, 5300])  # K; a trend is linear between these, and 0 at the third
DWARF_TEFFS = np.array([4500.0, 5200, 5900, 6500])  # a dwarf outside them is not calibrated
_USUAL_LOGG = 2.5
_TREND_DEX = 0.04  # the prior's width for each term of a trend
_FEWEST_FOR_TREND = 200  # stars
FREEDOMS = np.array([3.0, 4, 6, 10, 20, 60])
PRIOR_STARS = 10  # the weight of what is assumed before any cluster is seen

# The rule for a survey or an element that has no calibration. It errs on the wide side of those that have one.
SHARED_DEX = 0.03  # the shared scatter,
SHARED_QUOTED = 3.0  # or this many times the usual quoted error, if that is less
OVER_QUOTED = 1.2  # an element's own scatter is at least this many times its quoted error,
OF_RESIDUAL = 0.65  # and this share of the scatter that remains in it once the other elements are known
FREEDOM = 4.0
_STUDENT_STEPS = 12  # of expectation-maximisation
_ROBUST_STEPS = 6  # of reweighting, in a regression
_LEAST_SCALE_DEX = 1e-6
_DECIMALS = 4  # of a calibration in dex, as it is shipped


@dataclass(frozen=True)
class Calibration:
    """In dex, by element."""

    stars: int
    freedom: float
    shared: dict[str, float]
    own: dict[str, float]
    trends: dict[str, list[float]]  # the coefficients of `trend_terms`
    dwarfs: dict[str, float]  # their scatter over the giants', if they can be compared with giants

    def trend(self, element: str, stars: Abundances) -> Array:
        return trend_terms(stars) @ self.trends[element]


@cache
def shipped() -> dict[str, Calibration]:
    """By the survey's title."""
    record = json.loads((files("starkin.chemistry") / "calibrations.json").read_text())
    return {title: Calibration(**fields) for title, fields in record["surveys"].items()}


def are_dwarfs(stars: Abundances) -> Array:
    return stars.logg >= GIANT_LOGG


def trend_terms(stars: Abundances) -> Array:
    """For giants, a broken line in Teff and a slope in log g; for dwarfs, a broken line of their own."""

    def tents(knots: Array) -> Array:
        return np.column_stack([np.interp(stars.teff, knots, row) for row in np.eye(len(knots))])

    giants = np.column_stack(
        [np.delete(tents(GIANT_TEFFS), 2, axis=1), np.clip(stars.logg, 0, GIANT_LOGG) - _USUAL_LOGG]
    )
    is_dwarf = are_dwarfs(stars)[:, None]
    return np.nan_to_num(np.column_stack([giants * ~is_dwarf, tents(DWARF_TEFFS) * is_dwarf]))


def less_cluster_means(values: Array, weights: Array, labels: Array) -> tuple[Array, Array]:
    """Residuals (stars, columns) from their clusters' means, and the share of its variance that each then keeps."""
    total, weighted = np.zeros((2, labels.max() + 1, values.shape[1]))
    np.add.at(total, labels, weights)
    np.add.at(weighted, labels, weights * values)
    total = total[labels] + 1e-300
    return values - weighted[labels] / total, 1 - weights / total


def fit_student(
    residuals: Array, used: Array, prior_stars: float = PRIOR_STARS, freedoms: Array = FREEDOMS
) -> tuple[Array, float]:
    """Each column's squared scale, held towards 1 by the prior, and which of the `freedoms` suits them all."""
    squares = np.ascontiguousarray(np.where(used, residuals, 0).T ** 2)
    counts = used.sum(axis=0)
    fits = []
    for freedom in freedoms:
        scales = np.ones(len(counts))
        for _ in range(_STUDENT_STEPS):
            # Σ r² (ν + 1) / (ν + r² / scale²)
            widths = freedom * scales
            weighted = (freedom + 1) * scales * (squares / (squares + widths[:, None])).sum(axis=1)
            scales = (weighted + prior_stars) / (counts + prior_stars)
        log_likelihood = -(freedom + 1) / 2 * np.log(1 + squares / (freedom * scales[:, None])).sum()
        log_likelihood -= counts @ (np.log(scales * freedom) / 2 + betaln(0.5, freedom / 2))
        fits.append((log_likelihood, scales, float(freedom)))
    return max(fits, key=lambda fit: fit[0])[1:]


def _regression(values: Array, terms: Array, labels: Array, prior_width: float) -> tuple[Array, Array]:
    """Within clusters and robustly: the coefficients, and the residuals scaled back to the stars' own variance."""
    known = np.isfinite(values)
    weights = known.astype(float)
    both = np.nan_to_num(np.column_stack([values, terms]))
    for _ in range(_ROBUST_STEPS):
        offsets = less_cluster_means(both, weights[:, None] + 0 * both, labels)[0]
        scale = MAD_TO_SIGMA * np.median(np.abs(offsets[known, 0])) + _LEAST_SCALE_DEX
        weighted = offsets[:, 1:].T * weights
        slopes = np.linalg.solve(
            weighted @ offsets[:, 1:] + (scale / prior_width) ** 2 * np.eye(terms.shape[1]), weighted @ offsets[:, 0]
        )
        residuals = offsets[:, 0] - offsets[:, 1:] @ slopes
        weights = known / (1 + (residuals / (3 * scale)) ** 2)
    counts = np.bincount(labels, known)[labels]
    return slopes, np.where(known & (counts > 1), residuals * np.sqrt(counts / np.maximum(counts - 1, 1)), np.nan)


def fit_calibration(stars: Abundances, labels: Array, expected: dict[str, float]) -> Calibration:
    """From stars with iron that are in these clusters. `expected` is each element's own scatter before any are seen.

    Iron stands for the shared offset. What is left of each other element, once iron's part is taken out, is its own.
    """
    is_dwarf = are_dwarfs(stars)
    is_mixed = min(is_dwarf.sum(), (~is_dwarf).sum()) >= _FEWEST_FOR_TREND
    usual = ~is_dwarf if is_mixed else np.ones(len(stars), bool)
    trends: dict[str, list[float]] = {}
    residuals = {}
    for element, values in zip(stars.elements, stars.values.T):
        has_trend = np.isfinite(values).sum() >= _FEWEST_FOR_TREND
        slopes, residuals[element] = _regression(values, trend_terms(stars) * has_trend, labels, _TREND_DEX)
        trends |= {element: slopes.round(_DECIMALS).tolist()} if has_trend else {}

    iron = residuals["fe"]
    loadings = {}
    for element, own in residuals.items():
        both = np.clip(
            np.array([iron, own - iron])[:, np.isfinite(own + iron) & usual], -3 * SHARED_DEX, 3 * SHARED_DEX
        )
        loadings[element] = 1 + both[0] @ both[1] / (both[0] @ both[0] + 2 * PRIOR_STARS * SHARED_DEX**2)
    priors = np.array([SHARED_DEX if element == "fe" else expected[element] for element in residuals])
    parts = np.column_stack([iron if name == "fe" else own - loadings[name] * iron for name, own in residuals.items()])
    variances, freedom = fit_student(parts / priors, np.isfinite(parts) & usual[:, None])
    scatters = dict(zip(residuals, priors * np.sqrt(variances)))
    of_dwarfs = np.sqrt(fit_student(parts / priors, np.isfinite(parts) & ~usual[:, None])[0] / variances)

    shared = np.sqrt(scatters["fe"] ** 2 - expected["fe"] ** 2)
    own = {name: np.sqrt(max(value**2 - expected["fe"] ** 2, value**2 / 2)) for name, value in scatters.items()}
    return Calibration(
        stars=int(np.isfinite(iron).sum()),
        freedom=min(freedom, FREEDOM),  # a few stars cannot show that tails are absent
        shared={element: round(float(shared * loading), _DECIMALS) for element, loading in loadings.items()},
        own={element: round(float(value), _DECIMALS) for element, value in (own | {"fe": expected["fe"]}).items()},
        trends=trends,
        dwarfs={
            name: round(float(ratio), 2) for name, ratio in zip(residuals, of_dwarfs) if is_mixed and name in trends
        },
    )
