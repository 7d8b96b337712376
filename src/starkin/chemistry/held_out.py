"""An independent check on groups: do they agree in the elements that were not fitted?"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from starkin.chemistry.groups import FEWEST, Groups
from starkin.chemistry.mixture import Learned
from starkin.chemistry.scores import members_of
from starkin.chemistry.space import Space
from starkin.chemistry.tagging import SHORT, find_groups
from starkin.core.arrays import Array
from starkin.runs.threads import count_workers

_HELD_OUT_EVERY = 5  # one dimension in so many is held out, starting from the middle of the first run,
_FEWEST_FITTED = 4  # if so many remain
_COUNTERPART_SHARE = 1 / 3  # of a group's members must be in its counterpart
_MATCHES = 30  # field stars that are like each member
_DRAWS = 199  # sets of them, so that the least chance is 0.005
_MOST = 40  # members of a group are checked
_MOST_FIELD = 20_000  # stars among which matches are sought
_FIELD_FOR_A_MATCH = 10  # with fewer field stars than this for each match, members are used too
_MATCHED_AXES = 3  # of the fitted elements, the widest
_GAP_APART = 3  # standard deviations; how far one more missing element sets two stars apart
_CLIP = 4  # standard deviations of a residual
_RIDGE = 1e-6  # keeps the regression solvable without Teff and log g
_STARS_AT_ONCE = 500  # whose draws fit the processor's cache


class Check(NamedTuple):
    """NaN for a group that could not be checked."""

    scatter: Array  # each group's, over that of matched field stars
    chance: Array  # of so little
    held_out: Array  # True for each dimension that was


def _residuals(space: Space, fitted: Array) -> tuple[Array, Array]:
    """In the elements that were not fitted, once what the rest predict is out; and where stars lie, for matching."""
    known = np.c_[space.values[:, fitted], space.photospheres]
    known = (known - known.mean(axis=0)) / (known.std(axis=0) + 1e-12)
    design = np.c_[known, np.ones(len(space))]
    others = space.values[:, ~fitted]
    slopes = np.linalg.solve(design.T @ design + _RIDGE * np.eye(design.shape[1]), design.T @ others)
    residuals = others - design @ slopes
    residuals = np.clip(residuals / residuals.std(axis=0), -_CLIP, _CLIP).astype(np.float32)
    elements, photospheres = np.split(known, [-2], axis=1)
    widest = np.linalg.eigh(elements.T @ elements)[1][:, -_MATCHED_AXES:]
    # A filled gap has no residual, so matches must lack as many elements as the member does.
    return residuals, np.c_[elements @ widest, photospheres, _GAP_APART * space.missing[:, ~fitted].sum(axis=1)]


def _compared(residuals: Array, stars: Array, matches: Array, picks: Array) -> tuple[Array, Array]:
    """The scatter and the chance of groups of one size, given their `stars` (size, groups) and those stars' `matches`.

    Each group is set beside as many field stars, again and again. All are offsets from the local field.
    """
    size = len(stars)
    offsets = residuals.take(np.concatenate([stars[:, None], matches.mT], axis=1), axis=0)
    offsets -= offsets[:, 1:].mean(axis=(0, 1))
    # Indexed by member, draw (the group itself first), group and element.
    drawn = offsets[np.arange(size)[:, None], np.insert(picks[:size] + 1, 0, 0, axis=1)]
    means = drawn.mean(axis=0)
    drawn -= means
    scatter = np.square(drawn, out=drawn).sum(axis=0).sum(axis=-1) / (size - 1)
    # Precise stars gather in chance groups too, so a small scatter alone is no proof: siblings must also share an
    # offset from the field that is large for their scatter.
    shared = np.vecdot(means, means) / (scatter + 1e-12)
    chance = np.maximum((scatter <= scatter[0]).mean(axis=0), (shared >= shared[0]).mean(axis=0))
    return np.sqrt(scatter[0] / np.median(scatter[1:], axis=0)), chance


def _check(space: Space, fitted: Array, groups: list[Array], rng: np.random.Generator, workers: int | None) -> Check:
    """Of groups that were found in the `fitted` dimensions alone."""
    check = Check(np.full(len(groups), np.nan), np.full(len(groups), np.nan), ~fitted)
    if fitted.all():
        return check
    residuals, places = _residuals(space, fitted)
    field = np.delete(np.arange(len(space)), np.concatenate(groups))
    field = rng.permutation(field if len(field) > _FIELD_FOR_A_MATCH * _MATCHES else len(space))[:_MOST_FIELD]
    picks = rng.integers(_MATCHES, size=(_MOST, _DRAWS))
    samples = [stars[:: len(stars) // _MOST + 1] for stars in groups]
    sizes = np.array(list(map(len, samples)))
    stars = np.concatenate(samples)
    matches = field[KDTree(places[field]).query(places[stars], _MATCHES, eps=1, workers=count_workers(workers))[1]]
    firsts = np.cumsum(sizes) - sizes
    for size in np.unique(sizes[sizes >= FEWEST]):
        alike = np.flatnonzero(sizes == size)
        for some in np.array_split(alike, len(alike) * size // _STARS_AT_ONCE + 1):
            rows = np.arange(size)[:, None] + firsts[some]
            check.scatter[some], check.chance[some] = _compared(residuals, stars[rows], matches[rows], picks)
    return check


class Twin(NamedTuple):
    """A second tagging of a survey, which leaves some elements to check its groups."""

    fitted: Array  # True for each dimension that it used
    labels: Array


def tag_without_some(learned: Learned, seed: int, workers: int | None) -> Twin:
    """Tag again without every fifth dimension, in order of information."""
    space = learned.space
    ranks = np.argsort(np.argsort(space.scatter.typical / space.guess_variance))
    fitted = ranks % _HELD_OUT_EVERY != _HELD_OUT_EVERY // 2
    if fitted.sum() < _FEWEST_FITTED or fitted.all():
        return Twin(np.ones_like(fitted), np.full(len(space), -1))
    again = replace(learned, space=space.only(fitted), field=learned.field.only(fitted), chain=None)
    return Twin(fitted, find_groups(again, np.random.default_rng(seed), workers, SHORT).labels(len(space)))


def check_held_out(
    listed: Groups, twin: Twin | None, whole: Space, fitted: Array, seed: int, workers: int | None
) -> Check:
    """In the dimensions of the `whole` space that were not `fitted`; or else each group's counterpart in the `twin`."""
    groups = members_of(listed.labels(len(whole)))
    if twin:
        fitted = twin.fitted
        found = [np.empty(0, int), *members_of(twin.labels)]
        votes = (np.bincount(twin.labels[stars] + 1, minlength=1) for stars in groups)
        groups = [found[own.argmax() if own.max() > _COUNTERPART_SHARE * own.sum() else 0] for own in votes]
    return _check(whole, fitted, groups, np.random.default_rng(seed), workers)
