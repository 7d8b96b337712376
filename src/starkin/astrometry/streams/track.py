"""Fit a whole track at once, and give its stars their probabilities."""

import numpy as np
from scipy.interpolate import CubicSpline, make_interp_spline, make_smoothing_spline
from scipy.ndimage import gaussian_filter
from scipy.sparse import csr_array

from starkin.astrometry.candidate import LISTED, TRACK, Body, Candidate
from starkin.astrometry.model.photometry import magnitudes, sequence_evidence
from starkin.astrometry.sky.index import identities
from starkin.astrometry.streams.kalman import STEP_DEG, WIDTHS, Step
from starkin.core import sphere
from starkin.core.arrays import Array
from starkin.io.stars import Stars
from starkin.kernels import star_matrix as m

_KNOT_DEG = 1.0
_BENDS = (0.012, 0.012, 0.012, 0.0004)  # the usual second difference between knots: offset, motions, parallax
_DEPTH = 0.02  # mas, the spread in parallax
_SHORTEST_DEG = 5.0
_WARM = 0.5  # mas/yr. A track with this dispersion is a ridge in the field, such as the plane of the disc.


def _unit(vectors: Array) -> Array:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


class Corridor:
    """The steps' stars in coordinates along (X, U) and across (Y, V) a smooth curve through the steps."""

    def __init__(self, steps: list[Step], stretches: list[tuple[Stars, Array]]) -> None:
        frames = np.array([step.frame for step in steps])
        self.marks = np.r_[0, np.cumsum(sphere.separation(frames[1:, 2], frames[:-1, 2]) + 1e-3)]
        forwards = np.sign(np.vecdot(np.gradient(frames[:, 2], axis=0), frames[:, 0]))
        # Smoothed, so that the curve does not follow the filter's jitter.
        ends = [
            frames[at, 2] + sign * forwards[at] * np.radians(STEP_DEG) * frames[at, 0]
            for at, sign in ((0, -1), (-1, 1))
        ]
        marks, places = (
            np.r_[-STEP_DEG, self.marks, self.marks[-1] + STEP_DEG],
            np.r_[[ends[0]], frames[:, 2], [ends[1]]],
        )
        self.curve = make_smoothing_spline(marks, places, lam=30.0) if len(marks) > 4 else CubicSpline(marks, places)
        along = np.concatenate([at + sign * data[m.X] for at, sign, (_, data) in zip(self.marks, forwards, stretches)])
        stars, data = (np.concatenate(parts, axis=-1) for parts in zip(*stretches))
        once = np.unique(identities(stars), return_index=True)[1]
        once = once[np.lexsort([stars["ra"][once], along[once]])]
        self.stars, data, frame = stars.take(once), data[:, once], self.frame(along[once])
        axes = sphere.axes(self.stars["ra"], self.stars["dec"])
        out, velocity = axes[:, 2], sphere.velocities(axes, self.stars["pmra"], self.stars["pmdec"])
        data[m.X], data[m.Y] = along[once], np.degrees(np.vecdot(out, frame[:, 1]))
        data[m.U : m.P], data[m.C_UP : m.C_VP + 1] = np.vecdot(frame[:, :2], velocity[:, None]).T, 0
        self.data = data
        self.knots = np.arange(along.min(), along.max() + _KNOT_DEG, _KNOT_DEG)
        own = np.array([[*step.kinematics[:2] * sign, step.kinematics[2]] for step, sign in zip(steps, forwards)])
        offsets = np.degrees(np.vecdot(frames[:, 2], self.frame(self.marks)[:, 1]))
        self.start = make_interp_spline(self.marks, np.c_[offsets, own], 1)(self.knots).T

    def frame(self, along: Array) -> Array:
        out = _unit(self.curve(along))
        across = _unit(np.cross(out, self.curve(along, 1)))
        return np.stack([np.cross(across, out), across, out], axis=-2)


def _stands_for(mag: Array, everyone: Array) -> Array:
    """How many of all stars each of these represents. A window in motion lets in more of the faint, uncertain ones."""
    edges = np.nanquantile(mag, np.linspace(0, 1, 21)[1:-1])
    own, whole = (np.searchsorted(edges, values) for values in (mag, everyone))
    return (np.bincount(whole, minlength=20) / np.maximum(np.bincount(own, minlength=20), 1))[own]


def _colour_odds(mag: Array, color: Array, member: Array, weights: Array) -> Array:
    """How much likelier each star's magnitude and colour are among the other members than in the field."""
    known, odds = np.flatnonzero(np.isfinite(mag + color)), np.ones(len(mag))
    if member[known].sum() < 20:
        return odds
    spans = [np.quantile(values[known], [0.001, 0.999]) for values in (mag, color)]
    cells = tuple(
        np.clip((v[known] - low) / (high - low + 1e-9) * 100, 0, 99).astype(int)
        for v, (low, high) in zip((mag, color), spans)
    )
    blur = np.array([4.0, 2.5]) * (300 / member[known].sum()) ** (1 / 6)
    field = ((1 - member) * weights)[known]
    ours, theirs = (
        gaussian_filter(np.bincount(cells[0] * 100 + cells[1], w, 10_000).reshape(100, 100), blur)[cells]
        for w in (member[known], field)
    )
    own = 1 / (2 * np.pi * blur.prod())
    ratio = (
        np.maximum(ours - own * member[known], 0)
        / member[known].sum()
        / ((theirs + own * weights[known]) / field.sum())
    )
    odds[known] = 0.1 + 0.9 * ratio
    return odds


def fit_track(steps: list[Step], stretches: list[tuple[Stars, Array]], evidence: float) -> Candidate | None:
    """Smooth curves for the offset, motions, parallax and density, by expectation-maximisation. None if no stream."""
    corridor = Corridor(steps, stretches)
    knots, curves, everyone = corridor.knots, corridor.start.copy(), corridor.data
    width, dispersion, share = np.median([(step.width, step.dispersion, step.share) for step in steps], axis=0)
    offsets = everyone[m.U : m.P] - [np.interp(everyone[m.X], knots, curve) for curve in curves[1:3]]
    near = np.flatnonzero((offsets**2 / (everyone[m.C_UU : m.C_PP] + 0.1)).sum(axis=0) < 25)
    data, stars = m.gather(everyone, near), corridor.stars.take(np.resize(near, -(-len(near) // 16) * 16))
    place = np.clip((data[m.X] - knots[0]) / _KNOT_DEG, 0, len(knots) - 1.001)
    lower, rows = place.astype(int), np.arange(len(place))
    basis = csr_array(
        (np.r_[1 - place % 1, place % 1], (np.r_[rows, rows], np.r_[lower, lower + 1])), (len(place), len(knots))
    )
    cell, bend = np.rint((everyone[m.X] - knots[0]) / _KNOT_DEG).astype(int), np.diff(np.eye(len(knots)), 2, axis=0)
    shares, scale2, colours, mag = np.full(len(knots), share), 1.0, np.ones(len(place)), magnitudes(stars)
    weights = _stands_for(mag, magnitudes(corridor.stars))
    for turn in range(24):
        means = (basis @ curves.T).T
        by_motion = m.odds_about(data, np.ascontiguousarray(means[1:], np.float32), dispersion**2, scale2)
        profile = (basis @ shares) * np.exp(-((data[m.Y] - means[0]) ** 2) / (2 * width**2))
        member = 1 - 1 / (1 + profile * by_motion * colours)
        variances = [width**2, *(data[m.C_UU : m.C_PP] * scale2 + dispersion**2), data[m.C_PP] * scale2 + 3e-4]
        for curve, values, variance, usual, start in zip(
            curves, data[[m.Y, m.U, m.V, m.P]], variances, _BENDS, corridor.start
        ):
            normal = (basis.T @ basis.multiply((member / variance)[:, None])).toarray() + bend.T @ bend / usual**2
            curve[:] = np.linalg.solve(
                normal + 0.01 * np.eye(len(knots)), basis.T @ (member * values / variance) + 0.01 * start
            )
        width = float(np.clip(np.sqrt(member @ (data[m.Y] - means[0]) ** 2 / (member.sum() + 1e-9)), *WIDTHS))
        # Precise stars tell the dispersion, and the others whether the errors are right.
        excess = ((data[m.U : m.P] - means[1:3]) ** 2).sum(axis=0) / (variances[1] + variances[2])
        inner = member * dispersion**2 / variances[1]
        dispersion = float(np.clip(dispersion * np.sqrt((inner @ excess + 3) / (inner.sum() + 3)), 0.02, _WARM))
        scale2 = float(
            np.clip(scale2 * ((member - inner) @ excess / 1.15 + 20) / ((member - inner).sum() + 20), 0.7, 6)
        )
        field = np.interp(everyone[m.X], knots, shares) * np.exp(
            -((everyone[m.Y] - np.interp(everyone[m.X], knots, curves[0])) ** 2) / (2 * width**2)
        )
        found, room = basis.T @ member, np.bincount(cell, field / (1 + field), len(knots))[: len(knots)] / shares
        span = np.clip(8 / (found.mean() + 1e-9), 0.7, 4)  # knots over which the density is smoothed
        shares = np.clip(gaussian_filter(found, span) / (gaussian_filter(room, span) + 1e-9), 1e-6, 100)
        if turn >= 12 and turn % 3 == 0:
            colours = _colour_odds(mag, stars["color"], np.minimum(member, data[m.WEIGHT]), weights)

    # The stream is the run of knots over which its typical density gains most.
    typical = found.sum() / (room.sum() + 1e-9) / 2
    gains = basis.T @ np.log1p(profile / (basis @ shares) * typical * by_motion * colours) - typical * room
    totals = np.r_[0, np.cumsum(gains)]
    last = int(np.argmax(totals - np.minimum.accumulate(totals)))
    own = slice(int(np.argmin(totals[: last + 1])), last)
    if last == 0 or dispersion >= _WARM or np.ptp(knots[own]) < max(_SHORTEST_DEG, 12 * width):
        return None
    inside = (data[m.X] > knots[own][0] - _KNOT_DEG) & (data[m.X] < knots[own][-1] + _KNOT_DEG)
    member, astrometric = member * inside, (1 - 1 / (1 + profile * by_motion)) * inside
    likeness = by_motion / (1 + by_motion) + 1e-6
    photometric = sequence_evidence(mag, stars["color"], astrometric, likeness * data[m.WEIGHT])

    frames, track = corridor.frame(knots[own]), np.zeros(len(knots[own]), TRACK)
    centres = _unit(frames[:, 2] + np.radians(curves[0, own, None]) * frames[:, 1])
    velocities = sphere.velocities(frames, curves[1, own], curves[2, own])
    track["along_deg"], (track["ra"], track["dec"]) = knots[own] - knots[own][0], sphere.ra_dec(centres)
    track["pmra"], track["pmdec"] = np.vecdot(sphere.axes(track["ra"], track["dec"])[:, :2], velocities[:, None]).T
    has_parallax = data[m.HAS_PARALLAX].mean() > 0.1
    track["parallax"], track["members_per_deg"] = (
        curves[3, own] if has_parallax else np.nan,
        (shares * room)[own] / _KNOT_DEG,
    )
    middle, local = len(track) // 2, min(10 / np.ptp(knots[own]), 1)  # about ten degrees inform one knot
    errors = np.array([(local * (member / variance).sum() + 1e-9) ** -0.5 for variance in variances])
    blur = np.exp(np.average(np.log(data[[m.C_UU, m.C_PP]]), axis=1, weights=member + 1e-12) / 2)
    body = Body(
        centre=centres[middle],
        velocity=velocities[middle],
        parallax=track["parallax"][middle],
        radius_deg=width,
        dispersion=dispersion,
        depth=_DEPTH,
        errors=np.r_[errors[0], errors, np.inf],
        members=float(member.sum()),
        motion_blur=blur[0],
        parallax_blur=blur[1],
        track=track,
    )
    listed = np.flatnonzero(member >= LISTED)
    overall = member.sum() / everyone.shape[1]
    motion_probability = 1 - 1 / (1 + overall * by_motion)
    return Candidate(body, stars.take(listed), member[listed], motion_probability[listed], evidence, photometric)
