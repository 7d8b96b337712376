"""How many compositions a survey's errors tell apart, and what smaller errors would gain."""

from dataclasses import replace

import numpy as np
from astropy.table import Table

from starkin.experiments.recovery import Errors
from starkin.mocks.survey import SPREADS, Giants

BETTER = 0.7  # what better precision in every element multiplies the errors by


def _log_compositions(errors: Errors) -> float:
    """The information in a star's abundances about its cluster's centre, in nats:

    ln N = Σ_k w_k ln det(1 + C⁻¹ S_k) / 2

    C is the covariance of siblings, and the centres are a mixture of Gaussians with weights w and covariances S.
    """
    centres = Giants.built_in().centres_in(errors.own)
    whitening = errors.scatter.whitening
    whitened = whitening.T @ centres.covariances @ whitening
    return float(centres.weights @ np.linalg.slogdet(np.eye(len(whitening)) + whitened)[1] / 2)


def gains_of(errors: Errors) -> Table:
    """The factor by which each step multiplies N: first one in all elements, then those in one, from the best."""
    now = _log_compositions(errors)
    median_dex = float(np.median(list(errors.own.values())))

    def gain(better: Errors) -> float:
        return float(np.exp(_log_compositions(better) - now))

    def step_in(element: str) -> tuple[str, str, float]:
        is_measured = element in errors.own
        change = "halve the error of" if is_measured else "add, at the median error,"
        dex = errors.own[element] / 2 if is_measured else median_dex
        return element, change, gain(replace(errors, own=errors.own | {element: dex}))

    in_all = "all", f"take {1 - BETTER:.0%} off the errors of", gain(errors.scaled(BETTER))
    in_one = sorted(map(step_in, SPREADS), key=lambda row: -row[2])
    return Table(rows=[in_all, *in_one], names=("element", "change", "gain"))
