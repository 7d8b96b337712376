"""What both commands do with the number of chance finds."""

import numpy as np
from scipy.special import ndtri_exp

from starkin.core.arrays import Array

BEYOND_DOUBT = 1e-3  # expected_false
_LOG_TINY = -30  # below which the chance of any find is their expected number, to rounding


def log_cuts(log_expected_false: Array, fdr: float) -> Array:
    """What each of the finds must be below, to be listed with all before it. They come sorted, strongest first."""
    ranks = np.maximum(np.cumsum(log_expected_false > np.log(BEYOND_DOUBT)), 1)
    return np.log(fdr * ranks)


def count_listed(log_expected_false: Array, fdr: float) -> int:
    """How many of the strongest finds to list. They come sorted, strongest first.

    This is Benjamini & Hochberg's (1995) cut, made among the finds that are not beyond doubt. Counting those too would
    let each famous cluster in a field pay for a false one. A rate of 1 lists every candidate.
    """
    if fdr >= 1:
        return len(log_expected_false)
    passing = np.flatnonzero(log_expected_false <= log_cuts(log_expected_false, fdr))
    return int(passing[-1]) + 1 if len(passing) else 0


def significance_columns(log_expected_false: Array) -> dict[str, Array]:
    """Significance is the chance of any find so strong in the whole run, in one-sided standard deviations."""
    exactly = np.log(-np.expm1(-np.exp(np.maximum(log_expected_false, _LOG_TINY))))
    log_chance = np.where(log_expected_false < _LOG_TINY, log_expected_false, exactly)
    return {"significance": np.maximum(-ndtri_exp(log_chance), 0), "expected_false": np.exp(log_expected_false)}
