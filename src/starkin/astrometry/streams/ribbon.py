"""The model of a stream, and its fit to a corridor of sky.

Positions are taken as given, as in the rest of the search. At a star with motion and parallax k, and magnitude and
colour c, the likelihood over the field's is

    (1 + [b(x) + s(x, y)] · odds) / (1 + b(x) + s(x, y)),    odds = t(k - m(x)) p(c | modulus(x)) / (F(k) p(c | field))
    s(x, y) = share · factor(x) · exp(-(y - offset(x))² / (2 width²))

The sheet b is what moves like the stream beside it, as a galaxy's debris or a fault of the field's model does.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d

from starkin.astrometry.streams.corridor import SEGMENT_DEG, Corridor, segment_of
from starkin.astrometry.streams.curves import Curves, Places, knots_for
from starkin.astrometry.streams.population import MODULI, REDDENING_WIDTH, USUAL_REDDENING
from starkin.astrometry.streams.start import ACROSS, ALONG, CURVES, MODULUS, OFFSET, Start, frame_axes
from starkin.core.arrays import Array
from starkin.core.distance import MAG_PER_E_FOLD, parallax_at
from starkin.kernels import star_matrix as m

WIDTHS_DEG = (0.04, 2.5)
WARM = 0.6  # mas/yr. What has this dispersion is a ridge in the field, such as the plane of the disc.
BESIDE_WIDTHS = 2.5  # stars further than this from the track are beside it
# A segment's density relative to the stream's, and the chance of each: the first is a gap.
FACTORS = np.array([0, 0.15, 0.4, 1, 2.5, 6])
_CHANCES = np.array([0.15, 0.1, 0.25, 0.3, 0.15, 0.05])
_SHARES = (1e-6, 30.0)
_SHEET_SEGMENTS = 1.5  # over which the sheet is smoothed
_SHEET_SHRINKAGE = 0.4  # about one standard error, by which it is lowered so that mere noise gives none
_LEAST_ODDS = 0.1  # a star with less is left out of a fit
_ONE_SEGMENT = 5.0  # the evidence that one segment can give alone
_NUDGE_MAG = 0.005  # for slopes by differences
_MOST_FOR_POPULATION = 800  # stars
_DAMPING = np.array([1.0, 0.5, 0.7, 1.0])  # of the steps in the shape, whose dispersion would swing to and fro
_LONGEST_STEP = 0.5  # in the logarithm of a parameter
_BLURRED_ITERATIONS = 3  # in which the curves' own errors fade from the stream's width and dispersion
_BESIDE_DEG = 0.1  # added to BESIDE_WIDTHS, for the error of a narrow stream's track


class Shape(NamedTuple):
    """What a stream has one value of."""

    log_width: float
    log_dispersion: float
    log_error_scale: float
    reddening: float


_PRIOR_MEANS = np.array(Shape(np.log(0.3), np.log(0.1), np.log(1.05), USUAL_REDDENING))
_PRIOR_WIDTHS = np.array(Shape(0.9, 0.7, 0.04, REDDENING_WIDTH))
_GUESSED_ERRORS = 0.5  # in place of the third, if the errors were estimated


class Terms(NamedTuple):
    """At each star."""

    means: Array  # (curves, stars)
    by_motion: Array  # odds
    by_colour: Array
    profile: Array  # 1 on the track
    background: Array  # 1 + b · odds

    @property
    def ratios(self) -> Array:
        """The odds of membership, for a share of 1."""
        return self.profile * self.by_motion * self.by_colour / self.background


def best_run(gains: Array) -> slice:
    """The run of neighbours with the greatest sum."""
    totals = np.r_[0, np.cumsum(gains)]
    last = int(np.argmax(totals - np.minimum.accumulate(totals)))
    return slice(int(np.argmin(totals[: last + 1])), last)


@dataclass(frozen=True)
class Ribbon:
    corridor: Corridor
    reach_deg: float  # of the corridor, to each side
    first: int  # its segments
    last: int
    curves: Curves
    shape: Shape
    share: float
    sheets: Array  # (2, segments): b on each side
    gains: Array  # each segment's evidence
    occam: float = 0.0  # of the share and the shape

    @classmethod
    def of(cls, start: Start, corridor: Corridor, reach_deg: float, first: int, last: int) -> Ribbon:
        shape = Shape(np.log(start.width), np.log(start.dispersion), _PRIOR_MEANS[2], start.reddening)
        curves = Curves.of(start, knots_for(first, last))
        count = last - first + 1
        return cls(corridor, reach_deg, first, last, curves, shape, start.share, np.zeros((2, count)), np.zeros(count))

    def extended(self, part: Corridor, first: int, last: int) -> Ribbon:
        """With more sky at one end, so that these are now its segments."""
        padding = self.first - first, last - self.last
        return replace(
            self,
            corridor=Corridor.joined([self.corridor, part]),
            first=first,
            last=last,
            curves=self.curves.extended(knots_for(first, last)),
            sheets=np.pad(self.sheets, ((0, 0), padding), "edge"),
            gains=np.pad(self.gains, padding),
        )

    @property
    def frame(self) -> Array:
        return self.curves.start.frame

    @property
    def width(self) -> float:
        return float(np.exp(self.shape.log_width))

    @property
    def dispersion(self) -> float:
        return float(np.exp(self.shape.log_dispersion))

    @cached_property
    def run(self) -> slice:
        """The segments that are the stream."""
        return best_run(self.gains)

    @property
    def ends(self) -> tuple[float, float]:
        return (self.first + self.run.start - 0.5) * SEGMENT_DEG, (self.first + self.run.stop - 0.5) * SEGMENT_DEG

    @cached_property
    def evidence(self) -> float:
        """The log Bayes factor. One segment that far outweighs the rest has crossed a clump, or another stream."""
        second, best = np.sort(np.r_[0, 0, self.gains[self.run]])[-2:]
        excess = max(best - 2 * second - _ONE_SEGMENT, 0)
        return float(self.gains[self.run].sum() - excess + self.curves.occam + self.occam)

    def axes_at(self, along: Array | float) -> tuple[Array, Array]:
        """The frame's axes on the track, and the stream's motion there as a vector."""
        offset, *motions = (np.interp(along, self.curves.knots, curve) for curve in self.curves.means[:MODULUS])
        axes = frame_axes(self.frame, along, offset)
        return axes, np.vecmat(np.stack(motions, axis=-1), axes[..., :2, :])

    def restart(self) -> Start:
        """A better first guess: in the middle of the stream, and headed along it."""
        knots = self.curves.knots
        means = self.curves.means
        middle = np.clip(np.mean(self.ends), knots[1], knots[-2])
        along = middle + SEGMENT_DEG * np.array([-1, 0, 1])
        along = np.clip(along, knots[0], knots[-1])
        axes, velocities = self.axes_at(along)
        outwards = axes[1, 2]
        across = np.cross(outwards, axes[2, 2] - axes[0, 2])
        across /= np.linalg.norm(across)
        frame = np.array([np.cross(across, outwards), across, outwards])
        motions = np.matvec(frame_axes(frame, along - middle, np.zeros(3))[:, :2], velocities)
        values = np.column_stack([np.zeros(3), motions, np.interp(along, knots, means[MODULUS])])
        slopes = (values[2] - values[0]) / (along[2] - along[0])
        return Start(frame, values[1], slopes, 0.0, self.share, self.width, self.dispersion, self.shape.reddening)

    def segments(self, along: Array) -> Array:
        return np.clip(segment_of(along), self.first, self.last) - self.first

    def offsets(self, along: Array, across: Array) -> Array:
        return across - np.interp(along, self.curves.knots, self.curves.means[OFFSET])

    def _profile(self, along: Array, across: Array, blur: float) -> Array:
        variance = self.width**2 + blur * np.interp(along, self.curves.knots, self.curves.variances[OFFSET])
        return np.exp(-(self.offsets(along, across) ** 2) / (2 * variance)) * self.width / np.sqrt(variance)

    def terms(self, corridor: Corridor, blur: float = 0.0) -> Terms:
        """With a `blur` of 1, the curves' own errors widen the stream."""
        along, across = corridor.data[[m.X, m.Y]].astype(float)
        places = Places.of(along, self.curves.knots)
        means = places.values(self.curves.means)
        means[MODULUS] = np.clip(means[MODULUS], *MODULI)
        variances = self.dispersion**2 + blur * places.values(self.curves.variances[[ALONG, ACROSS]].mean(axis=0))
        kinematics = np.array([means[ALONG], means[ACROSS], parallax_at(means[MODULUS]), variances], np.float32)
        by_motion = m.odds_about(corridor.data, kinematics, np.exp(2 * self.shape.log_error_scale))
        by_colour = corridor.diagram.odds(means[MODULUS], self.shape.reddening)
        background = 1 + self.sheets.max(axis=0)[self.segments(along)] * by_motion * by_colour
        return Terms(means, by_motion, by_colour, self._profile(along, across, blur), background)

    def cell_profiles(self, blur: float = 0.0) -> Array:
        """s for a share of 1, over 1 + b, in each cell."""
        along, across, _ = self.corridor.cells
        return self._profile(along, across, blur) / (1 + self.sheets.max(axis=0)[self.segments(along)])

    def _better_sheets(self, corridor: Corridor, terms: Terms) -> Array:
        """One step of Newton's method for each side, on the stars beside the track."""

        def sums(along: Array, across: Array, values: Array) -> Array:
            offsets = self.offsets(along, across)
            places = self.segments(along) + len(self.gains) * (offsets > 0)
            is_beside = np.abs(offsets) > beside_deg(self.width)
            totals = np.bincount(places, values * is_beside, self.sheets.size).reshape(self.sheets.shape)
            return gaussian_filter1d(totals, _SHEET_SEGMENTS, axis=1, mode="constant")

        along, across = corridor.data[[m.X, m.Y]]
        odds = terms.by_motion * terms.by_colour
        ratios = odds / (1 + self.sheets[(across > terms.means[OFFSET]).astype(int), self.segments(along)] * odds)
        slopes = sums(along, across, ratios) - sums(*corridor.cells) / (1 + self.sheets)
        curvatures = sums(along, across, ratios**2) + 1
        return np.clip(self.sheets + (slopes - _SHEET_SHRINKAGE * np.sqrt(curvatures)) / curvatures, 0, _SHARES[1])

    def _weigh_segments(self, corridor: Corridor, terms: Terms, blur: float) -> tuple[Array, Array]:
        """Each segment's evidence, summed over the FACTORS; and its posterior mean factor."""
        count = len(self.gains)
        at_stars = self.segments(corridor.data[m.X])
        at_cells = self.segments(corridor.cells[0])
        ratios = terms.ratios.astype(np.float32)
        profiles = self.cell_profiles(blur).astype(np.float32)
        logs = np.zeros((len(FACTORS), count))
        for log, share in zip(logs[1:], (self.share * FACTORS[1:]).tolist()):
            log += np.bincount(at_stars, np.log1p(share * ratios), count)
            log -= np.bincount(at_cells, corridor.cells[2] * np.log1p(share * profiles), count)
        logs += np.log(_CHANCES)[:, None]
        gains = np.logaddexp.reduce(logs, axis=0)
        return gains, FACTORS @ np.exp(logs - gains)

    def _slopes(self, corridor: Corridor, terms: Terms, membership: Array) -> tuple[Array, Array, Array]:
        """Of each star's log density as a member: slopes and curvatures in the curves, and slopes in the shape."""
        data = corridor.data
        diagram = corridor.diagram
        offsets = (data[m.Y] - terms.means[OFFSET]) / self.width

        errors = np.exp(2 * self.shape.log_error_scale) * data[m.C_UU : m.C_PP + 1]
        variances = errors + np.array([[self.dispersion], [self.dispersion], [m.STREAM_DEPTH]]) ** 2
        parallaxes = parallax_at(terms.means[MODULUS])
        residuals = data[m.U : m.P + 1] - np.array([terms.means[ALONG], terms.means[ACROSS], parallaxes])
        chi2 = residuals**2 / variances
        robustness = (m.FREEDOM + 3) / (m.FREEDOM + chi2.sum(axis=0))  # Student's t heeds outliers less
        by_means = robustness * residuals / variances
        by_variances = (robustness * chi2 - 1)[:2] / variances[:2]

        modulus = terms.means[MODULUS]
        reddening = self.shape.reddening
        if_further = np.log(diagram.odds(modulus + _NUDGE_MAG, reddening) / terms.by_colour) / _NUDGE_MAG
        if_redder = np.log(diagram.odds(modulus, reddening + _NUDGE_MAG) / terms.by_colour) / _NUDGE_MAG
        parallax_by_modulus = -parallaxes / MAG_PER_E_FOLD

        slopes = np.empty((CURVES, len(corridor)))
        curvatures = np.empty_like(slopes)
        slopes[OFFSET] = offsets / self.width
        curvatures[OFFSET] = self.width**-2
        slopes[[ALONG, ACROSS]] = by_means[:2]
        curvatures[[ALONG, ACROSS]] = 1 / variances[:2]
        slopes[MODULUS] = if_further + parallax_by_modulus * by_means[2]
        curvatures[MODULUS] = membership @ if_further**2 / (membership.sum() + 1e-9)
        curvatures[MODULUS] += parallax_by_modulus**2 / variances[2]
        by_dispersion = self.dispersion**2 * by_variances.sum(axis=0)
        by_error_scale = (errors[:2] * by_variances).sum(axis=0)
        return slopes, curvatures, np.array([offsets**2 - 1, by_dispersion, by_error_scale, if_redder])

    def _as_if_on_track(self, corridor: Corridor, terms: Terms, expected: Array) -> Array:
        """The membership that the stars beside the track would have on it, for as much sky as it covers.

        Where the field's model is wrong, field stars on the track pull the stream's motion and colour into the fault.
        These pull alike, and so their pull is taken off. `expected` are the members in each cell.
        """
        along, across, counts = corridor.cells
        at_cells = self.segments(along)
        count = len(self.gains)
        beside = np.bincount(at_cells, counts * (np.abs(self.offsets(along, across)) > beside_deg(self.width)), count)
        on_track = np.bincount(at_cells, counts * self.cell_profiles(), count)
        per_star = np.bincount(at_cells, expected, count) / (np.maximum(beside, on_track) + 1)
        is_beside = np.abs(corridor.data[m.Y] - terms.means[OFFSET]) > beside_deg(self.width)
        odds = per_star[self.segments(corridor.data[m.X])] * terms.by_motion * terms.by_colour / terms.background
        return is_beside * odds / (1 + odds)

    def _improved(self, corridor: Corridor, blur: float) -> Ribbon:
        """One step for every parameter. The information counts each star by the square of its membership."""
        terms = self.terms(corridor, blur)
        gains, factors = self._weigh_segments(corridor, terms, blur)
        odds = self.share * factors[self.segments(corridor.data[m.X])] * terms.ratios
        membership = odds / (1 + odds)
        along, across, counts = corridor.cells
        in_cells = self.share * factors[self.segments(along)] * self.cell_profiles(blur)
        expected = counts * in_cells / (1 + in_cells)

        slopes, curvatures, by_shape = self._slopes(corridor, terms, membership)
        places = Places.of(corridor.data[m.X], self.curves.knots)
        weights = membership - self._as_if_on_track(corridor, terms, expected)
        by_curves = weights * slopes
        by_curves[OFFSET] = membership * slopes[OFFSET]
        curves = self.curves.stepped(places, by_curves, membership**2 * curvatures)

        summed = by_shape @ weights
        summed[0] = by_shape[0] @ membership
        summed[0] -= expected @ ((self.offsets(along, across) / self.width) ** 2 - 1)  # the footprint may be uneven
        shape, occam = self._stepped_shape(summed, by_shape**2 @ membership**2, corridor)

        growth = (membership.sum() + 1) / (expected.sum() + 1)
        share = float(np.clip(self.share * growth * self.width / np.exp(shape.log_width), *_SHARES))
        occam -= np.log1p(min(float(membership @ membership), len(gains))) / 2
        sheets = self._better_sheets(corridor, terms)
        return replace(self, curves=curves, shape=shape, share=share, sheets=sheets, gains=gains, occam=occam)

    def _stepped_shape(self, slopes: Array, curvatures: Array, corridor: Corridor) -> tuple[Shape, float]:
        """The shape after a step of Newton's method, and its Occam factor."""
        widths = _PRIOR_WIDTHS.copy()
        if corridor.stars["errors_guessed"][:1].any():
            widths[2] = _GUESSED_ERRORS
        pulls = (np.array(self.shape) - _PRIOR_MEANS) / widths
        step = _DAMPING * (slopes - pulls / widths) / (curvatures + widths**-2)
        shape = Shape(*(self.shape + np.clip(step, -_LONGEST_STEP, _LONGEST_STEP)))
        widest = min(WIDTHS_DEG[1], self.reach_deg / (BESIDE_WIDTHS + 0.5))
        shape = shape._replace(
            log_width=np.clip(shape.log_width, np.log(WIDTHS_DEG[0]), np.log(widest)),
            log_dispersion=min(shape.log_dispersion, np.log(WARM)),
        )
        return shape, -float(pulls @ pulls + np.log1p(curvatures * widths**2).sum()) / 2

    def with_best_population(self) -> Ribbon:
        """With the distance and reddening that the stars favour, of a grid of them."""
        terms = self.terms(self.corridor, blur=1.0)
        odds = self.share * terms.profile * terms.by_motion
        likeliest = np.argsort(-odds, kind="stable")[:_MOST_FOR_POPULATION]
        best = self.corridor.diagram.take(likeliest).best_population(
            odds[likeliest], self.curves.start.furthest_modulus
        )
        if best is None:
            return self
        modulus, reddening = best
        return replace(self, curves=self.curves.at_modulus(modulus), shape=self.shape._replace(reddening=reddening))

    def fitted(self, iterations: int) -> Ribbon:
        terms = self.terms(self.corridor, blur=1.0)
        corridor = self.corridor.take(np.flatnonzero(terms.by_motion * terms.by_colour > _LEAST_ODDS))
        ribbon = self
        for iteration in range(iterations):
            ribbon = ribbon._improved(corridor, max(1 - iteration / _BLURRED_ITERATIONS, 0))
        return replace(ribbon, gains=ribbon._weigh_segments(corridor, ribbon.terms(corridor), 0)[0])


def beside_deg(width: float) -> float:
    return BESIDE_WIDTHS * width + _BESIDE_DEG
