"""From a first guess to a whole stream: read the sky about it, fit it, and extend it at both ends while it gains."""

import numpy as np

from starkin.astrometry.sky.index import Sky, directions
from starkin.astrometry.sky.patch import Patch
from starkin.astrometry.streams.backdrop import Backdrop, Known, diagram_of, far_stars
from starkin.astrometry.streams.corridor import Corridor
from starkin.astrometry.streams.curves import Curves, knots_for
from starkin.astrometry.streams.ribbon import WIDTHS_DEG, Ribbon, beside_deg
from starkin.astrometry.streams.start import ACROSS, ALONG, MODULUS, OFFSET, Start, frame_axes, in_frame
from starkin.core.arrays import Array

_REACH_WIDTHS = 4.0  # of the stream, to each side
_REACH_DEG = (2.0, 3 * WIDTHS_DEG[1])  # at least and at most
_TOO_NARROW = 1.25  # a corridor is read again if the stream needs one that is wider by this factor,
_OTHER_MODULUS = 0.5  # mag; and if its distance changes by this,
_OTHER_REDDENING = 0.05  # mag; or its colours by this, which are about the sequence's own widths
_MOST_READS = 3
_SLACK = 0.3  # mas/yr, by which a motion may be off besides the curves' errors
_LEAST_BESIDE = 0.25  # of the stars; with fewer beside the track, as in a narrow strip, the field is fitted to all
_FIRST_SEGMENTS = 2  # to each side of the origin
_STRIDE = 2  # segments that are added at a time
_LONGEST = 40  # segments to each side of the origin
_FIRST_ITERATIONS = 9
_ITERATIONS = 5
_WORTH_GROWING = -5.0  # the least evidence of a first fit
_PATIENCE = (0.0, 30.0)  # with each of these evidences, one more stride may gain nothing, so that a gap is crossed


def reach_for(width: float) -> float:
    return float(np.clip(_REACH_WIDTHS * width, *_REACH_DEG))


def slack_of(curves: Curves, own: Array | slice, dispersion: float) -> float:
    return float(np.sqrt(curves.variances[[ALONG, ACROSS]][:, own].max() + dispersion**2 + _SLACK**2))


def _read(sky: Sky, known: Known, curves: Curves, first: int, last: int, guess: Start, reach: float) -> Corridor | None:
    """These segments of the corridor, with a field of their own that is fitted beside the track."""
    frame = curves.start.frame
    own = np.isin(curves.knots, knots_for(first, last))
    knots = curves.knots[own]
    means = curves.means[:, own]
    middle = len(knots) // 2
    axes = frame_axes(frame, knots[middle], means[OFFSET, middle])
    centre = axes[2]
    radius_deg = np.hypot(np.ptp(knots) / 2, reach + np.ptp(means[OFFSET]) / 2)
    stars = far_stars(sky, known, centre, radius_deg, means[[ALONG, ACROSS], middle] @ axes[:2])
    if stars is None:
        return None
    patch = Patch.of(stars, centre)
    diagram = diagram_of(patch)
    along, across = in_frame(frame, directions(stars))
    is_beside = np.abs(across - np.interp(along, knots, means[OFFSET])) > beside_deg(guess.width)
    weights = diagram.odds(means[MODULUS, middle], guess.reddening)
    if is_beside.mean() > _LEAST_BESIDE:
        weights *= is_beside[patch.source]
    corridor = Corridor.of(
        Backdrop.of(patch, diagram, weights, known), frame, knots, means, reach, slack_of(curves, own, guess.dispersion)
    )
    return corridor if len(corridor) else None


def _first_fit(sky: Sky, known: Known, start: Start, reach: float) -> Ribbon | None:
    half = _FIRST_SEGMENTS
    corridor = _read(sky, known, Curves.of(start, knots_for(-half, half)), -half, half, start, reach)
    return Ribbon.of(start, corridor, reach, -half, half).fitted(_FIRST_ITERATIONS) if corridor else None


def _extended(sky: Sky, known: Known, best: Ribbon, is_forwards: bool) -> Ribbon:
    ribbon = best
    failures = 0
    while failures <= np.searchsorted(_PATIENCE, best.evidence):
        new = (ribbon.last + 1, ribbon.last + _STRIDE) if is_forwards else (ribbon.first - _STRIDE, ribbon.first - 1)
        first = min(ribbon.first, new[0])
        last = max(ribbon.last, new[1])
        if max(-first, last) > _LONGEST:
            break
        curves = ribbon.curves.extended(knots_for(first, last))
        part = _read(sky, known, curves, *new, ribbon.restart(), ribbon.reach_deg)
        if part is None:
            break
        ribbon = ribbon.extended(part, first, last).fitted(_ITERATIONS)
        is_in_stream = ribbon.run.stop > len(ribbon.gains) - _STRIDE if is_forwards else ribbon.run.start < _STRIDE
        if is_in_stream and ribbon.evidence > best.evidence:
            best = ribbon
            failures = 0
        else:
            failures += 1
    return best


def _at_best_distance(ribbon: Ribbon) -> Ribbon:
    """A turn-off can pass for giants that are much further away, and a fit cannot pass from one to the other."""
    return max(ribbon, ribbon.with_best_population().fitted(_ITERATIONS), key=lambda one: one.evidence)


def _has_left(start: Start, ribbon: Ribbon) -> bool:
    """Is the fit too wide for the corridor that was read for `start`, or of other colours than its field was fitted to?

    Colour and motion are not independent in the field. Against the wrong field, a stretch of the disc's own main
    sequence passes for a stream.
    """
    now = ribbon.restart()
    has_widened = reach_for(now.width) > _TOO_NARROW * ribbon.reach_deg
    has_moved = abs(now.levels[MODULUS] - start.levels[MODULUS]) > _OTHER_MODULUS
    return bool(has_widened or has_moved or abs(now.reddening - start.reddening) > _OTHER_REDDENING)


def grow(sky: Sky, known: Known, start: Start) -> Ribbon | None:
    ribbon = None
    for _ in range(_MOST_READS):
        ribbon = _first_fit(sky, known, start, reach_for(start.width))
        if ribbon is None or ribbon.evidence < _WORTH_GROWING:
            return None
        ribbon = _at_best_distance(ribbon)
        if not _has_left(start, ribbon):
            break
        start = ribbon.restart()
    assert ribbon
    for is_forwards in True, False:
        ribbon = _extended(sky, known, ribbon, is_forwards)
    return _at_best_distance(ribbon).fitted(_ITERATIONS)
