"""Evidence that an object's members lie on one narrow sequence in colour and magnitude."""

import numpy as np
from scipy.special import ndtri

from starkin.astrometry.sky.patch import Patch
from starkin.core.arrays import Array
from starkin.core.sphere import KM_S
from starkin.kernels import parameters as p
from starkin.kernels import star_matrix as m

# Members are compared with the field stars that are like them, to within these.
_LIKE_RADII = 4.0
_LIKE_ERRORS = 2.0
_LIKE_PARALLAX = 0.055  # mas
_LIKE_MOTION = 0.7  # mas/yr
_LIKE_KM_S = 14.0
_LIKE_MAG = 0.3

_MEMBERS = 120  # the most probable, that are used
_LIKELY = 0.15  # the least probability of one of them
_UNLIKELY = 0.05  # the greatest of a field star
_FIELD_SAMPLE = 30_000  # field stars, at most
_FEWEST_MEMBERS = 3  # with colours, to show a sequence
_FEWEST_IN_FIELD = 100  # to rank them among
_BIN_MAG = 0.1  # in which field stars are counted; well below _LIKE_MAG
_MAG_FOR_A_DECADE = 3.7  # of the error in parallax, among Gaia's faint stars
_STATES = np.linspace(-3, 3, 37, dtype=np.float32)
_WIDTHS = np.array([0.2, 0.4, 0.7])[:, None]  # of the sequence, in units of the field's own width
_BEND_MAG = 6.0  # the span of magnitude over which a sequence may cross the field
_LONGEST_STEP = 10.0  # standard deviations; longer ones count as this, since numbers that underflow are slow
_LEAST_STEP2 = 0.002  # the variance of a step between stars of the same magnitude
_REDDENING = 0.5  # the shift in rank that a patch of dust gives
_NO_SEQUENCE = 0.2  # the share of objects that have none which shows, so that its absence costs little
_ON_SEQUENCE = 0.85  # the rest are binaries, blue stragglers and bad colours


def magnitudes(stars: Array) -> Array:
    """Without magnitudes the errors stand in."""
    return _MAG_FOR_A_DECADE * np.log10(stars["parallax_error"]) if np.isnan(stars["mag"]).all() else stars["mag"]


def _ranks(mag: Array, color: Array, members: Array, field: Array, likeness: Array) -> Array:
    """Each member's colour as a standard normal deviate, by its rank among the field stars, which have the weights

    w = likeness / (1 + (difference in magnitude / _LIKE_MAG)²)²
    """
    # A cell holds the field stars of one bin in magnitude whose colours lie between those of two members.
    bins, rows = np.unique(np.rint(mag[field] / _BIN_MAG), return_inverse=True)
    edges = np.sort(color[members])
    shape = len(bins), len(edges) + 1
    cells = rows * shape[1] + np.searchsorted(edges, color[field], side="right")
    running = np.bincount(cells, likeness[field], np.prod(shape)).reshape(shape).cumsum(axis=1)

    nearness = (1 + ((mag[members, None] - bins * _BIN_MAG) / _LIKE_MAG) ** 2) ** -2
    bluer = np.vecdot(nearness, running[:, np.searchsorted(edges, color[members])].T)
    total = nearness @ running[:, -1]
    one_star = nearness**2 @ np.bincount(rows, likeness[field] ** 2) / total  # the member's own, were it among them
    return ndtri((bluer + one_star / 2) / (total + one_star))


def _log_odds_of_walk(mag: Array, ranks: Array, probability: Array) -> float:
    """For members in order of magnitude. The sequence is a random walk through the ranks.

    It is summed over by the forward algorithm: each star is predicted from brighter ones only, so that chance gives a
    factor of 1 on average.
    """
    # A rank is the state, shrunk, plus scatter, so that it stays a standard normal.
    scatter = (ranks[:, None, None] - np.sqrt(1 - _WIDTHS**2) * _STATES) / _WIDTHS
    on = _ON_SEQUENCE * probability[:, None, None]
    ratios = 1 - on + on * np.exp((ranks[:, None, None] ** 2 - scatter**2) / 2) / _WIDTHS
    memory = np.exp(-np.diff(mag, prepend=-np.inf) / _BEND_MAG).astype(np.float32)[:, None, None]
    steps2 = (_STATES - memory * _STATES[:, None]) ** 2 / (1 - memory**2 + _LEAST_STEP2)
    moves = np.exp(np.minimum(steps2, _LONGEST_STEP**2) / -2)
    moves /= moves.sum(axis=2, keepdims=True)
    belief = np.full((len(_WIDTHS), len(_STATES)), 1 / len(_STATES))
    for move, ratio in zip(moves, ratios):
        belief = belief @ move * ratio
    return float(np.log(belief.sum(axis=1).mean()))


def _log_odds_of_dust(ranks: Array) -> float:
    """A patch of dust makes field stars all a little bluer or redder than their like."""
    precision = len(ranks) + _REDDENING**-2
    return float(ranks.sum() ** 2 / precision - np.log(precision * _REDDENING**2)) / 2


def sequence_evidence(mag: Array, color: Array, probability: Array, likeness: Array) -> float:
    """The log Bayes factor for a sequence, against colours drawn from the field with or without a patch of dust.

    `likeness` weighs the field stars by how near they are to the object on the sky, in parallax and in motion, since
    stars alike in those lie on a main sequence anyway.
    """
    usable = np.isfinite(mag + color)
    members = np.flatnonzero(usable & (probability > _LIKELY))
    field = np.flatnonzero(usable & (probability < _UNLIKELY))
    if len(members) < _FEWEST_MEMBERS or len(field) < _FEWEST_IN_FIELD:
        return 0.0
    members = members[np.argsort(-probability[members], kind="stable")[:_MEMBERS]]
    members = members[np.argsort(mag[members], kind="stable")]
    ranks = _ranks(mag, color, members, field, likeness)
    sequence = _log_odds_of_walk(mag[members], ranks, probability[members]) - max(_log_odds_of_dust(ranks), 0)
    return float(np.logaddexp(sequence + np.log(1 - _NO_SEQUENCE), np.log(_NO_SEQUENCE)))


def photometric_evidence(patch: Patch, theta: Array, probability: Array) -> float:
    """`sequence_evidence` for a component with these parameters, and these members among the patch's columns."""
    if not patch.has_colours:
        return 0.0
    # The members, and an even sample of the rest.
    used = probability > _UNLIKELY
    used[:: len(used) // _FIELD_SAMPLE + 1] = True
    columns = np.flatnonzero(used & patch.real)
    data = m.gather(patch.data, columns)[:, : len(columns)]
    parallax = theta[p.PARALLAX]
    on_sky = ((data[:2] - theta[:2, None]) ** 2).sum(axis=0) / (_LIKE_RADII * np.exp(theta[p.LOG_RADIUS])) ** 2
    in_parallax = (data[m.P] - parallax) ** 2 / (_LIKE_ERRORS**2 * data[m.C_PP] + _LIKE_PARALLAX**2)
    like_motion = _LIKE_MOTION + _LIKE_KM_S / KM_S * max(parallax, 0)
    in_motion = ((data[m.U : m.P] - theta[p.U : p.PARALLAX, None]) ** 2).sum(axis=0)
    in_motion /= _LIKE_ERRORS**2 * data[m.C_UU] + like_motion**2
    unlike = (1 + in_parallax) * (1 + in_motion)
    likeness = 1 / ((1 + on_sky) * unlike * unlike * unlike)
    stars = patch.stars.take(patch.source[columns])
    return sequence_evidence(magnitudes(stars), stars["color"], probability[columns], likeness)
