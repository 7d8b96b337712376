"""The same survey with its clusters smoothed away, and the number of chance groups that reruns on it imply."""

import numpy as np

from starkin.core.arrays import Array
from starkin.kernels.gaussians import Gaussians

_SLIDE = 8.0  # the step, in units of the errors
_LONG = 3.0  # an axis with a greater spread, in those units, lies along the sheet
_MOST_FRESH = 0.15  # the share of such an axis's variance that a slide may replace,
_MOST_FRESH_ON_LONGEST = 0.7  # and of the longest one's
_RERUN_STARS = 50_000  # in all reruns together, which is about the time of one survey's
_MOST_RERUNS = 10
_BLOCK = 50_000  # stars at a time
_TAIL = 30  # strongest chance groups, to which the tail is fitted
# However few groups the reruns give, two are allowed for at the first evidence, and they grow rarer by a factor e for
# each step of the second. With orbits, 50 reruns of one survey gave half as many, and a step of 1.3.
BY_CHEMISTRY = (0.0, 2.5)
WITH_ORBITS = (-2.0, 1.5)
BY_SIZE = (float(np.log(3)), 0.4)  # for DBSCAN, whose score is the log of a group's size


def as_with_orbits(evidence: Array) -> Array:
    """The evidence with orbits that chance reaches as often as it does this one by chemistry alone."""
    return WITH_ORBITS[0] + WITH_ORBITS[1] * (evidence - BY_CHEMISTRY[0]) / BY_CHEMISTRY[1]


def count_reruns(stars: int) -> int:
    return int(np.clip(_RERUN_STARS // stars, 1, _MOST_RERUNS))


def are_enough(reruns: list[Array], listed: Array) -> bool:
    """Do the reruns hold so many groups as strong as the weakest `listed` score that more would hardly move the cut?

    This is the stopping rule of Besag & Clifford (1991). A count of _TAIL is good to a fifth.
    """
    return bool(len(listed) and (np.concatenate(reruns) >= listed.min()).sum() >= _TAIL)


def smoothed(
    values: Array,
    density: Gaussians,
    whitening: Array,
    clustered: Array,
    rng: np.random.Generator,
    *,
    sideways: bool = True,
) -> Array:
    """Slide each star at random along the sheet on which abundances lie, by several times its errors.

    Nothing moves across the sheet, so it keeps its thickness and all the shape that no smooth model captures, and
    chance groups form as readily as in the survey; but siblings go different ways. Members of sure clusters
    (`clustered`) would leave a trail even so, and are drawn afresh. Without `sideways`, stars slide only along the
    sheet's longest axis, which keeps the clumps that a pipeline leaves in its other directions.

    `whitening` turns the abundances into units of their errors. Any further columns are orbits. Those stay, and each
    star slides about the abundances that its orbit predicts, so the ties between the two are kept.
    """
    own = slice(len(whitening))
    held = slice(len(whitening), None)
    regressions, conditional = density.given(held, own)
    variances, turns = np.linalg.eigh(whitening.T @ conditional @ whitening)
    # The share of each axis's variance that is replaced: most of the longest if need be, little of the others.
    fresh = np.minimum(_SLIDE**2 / variances, _MOST_FRESH) * (variances > _LONG**2) * sideways
    fresh[:, -1] = np.minimum(_SLIDE**2 / variances[:, -1], _MOST_FRESH_ON_LONGEST)

    result = values.copy()
    colouring = np.linalg.inv(whitening)
    for first in range(0, len(values), _BLOCK):
        part = result[first : first + _BLOCK]
        owners = density.draw_owners(part, rng)
        for j, (mean, turn) in enumerate(zip(density.means, turns)):
            offsets = part[owners == j] - mean
            along = (offsets[:, own] - offsets[:, held] @ regressions[j]) @ whitening @ turn
            kicks = np.sqrt(fresh[j] * variances[j]) * rng.standard_normal(along.shape)
            part[owners == j, own] += (along * (np.sqrt(1 - fresh[j]) - 1) + kicks) @ turn.T @ colouring
    result[clustered] = density.sample(int(clustered.sum()), rng)
    return result


def log_expected_false(scores: Array, reruns: list[Array], plausible: float, least_scale: float) -> Array:
    """From the scores of the reruns' groups: their count per rerun, and beyond the strongest an exponential tail.

    The tail allows for the uncertainty of its own scale, which is at least `least_scale`. A few reruns can yield
    hardly any groups, so two groups at the score `plausible` are always allowed for, with that least tail.
    """
    chance = np.sort(np.concatenate(reruns))
    floor = np.log(2) - (scores - plausible) / least_scale
    if not len(chance):
        return floor
    top = chance[-_TAIL:]
    scale = max((top - top[0]).sum() / max(len(top) - 1, 1), least_scale)
    shape = max(len(top), _TAIL / 2)
    tail = np.log(len(top)) - shape * np.log1p(np.maximum(scores - top[0], 0) / (shape * scale))
    with np.errstate(divide="ignore"):
        counted = np.log(len(chance) - np.searchsorted(chance, scores))
    return np.maximum(np.maximum(tail, counted) - np.log(len(reruns)), floor)
