"""A Kalman filter in position, motion and parallax, whose measurements are the stars of one stretch of sky."""

from copy import deepcopy
from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag
from scipy.special import logsumexp

from starkin.core.arrays import Array
from starkin.kernels import star_matrix as m

STEP_DEG, REACH_DEG = 3.0, 1.6  # along the track, and to each side of it
WIDTHS = (0.04, 0.6)
# The state, in the frame of the present step: offset across with its slope and curvature; motion along, motion across
# and parallax, each with its slope.
_BLOCKS = (slice(0, 3), slice(3, 5), slice(5, 7), slice(7, 9))
_LEVELS = [0, 3, 5, 7]
# A step's density relative to those before it, and the chances of each: the first is a gap.
_DENSITIES, _CHANCES = np.array([0, 0.15, 0.4, 1, 2.5, 6]), np.array([0.15, 0.1, 0.25, 0.3, 0.15, 0.05])


@dataclass(frozen=True)
class Step:
    frame: Array  # on the track, after the update
    kinematics: Array
    share: float
    width: float
    dispersion: float
    evidence: float


def aside(width: float) -> float:
    return min(2.5 * width + 0.1, 0.8)


class Filter:
    def __init__(self, frame: Array, kinematics: Array, share: float) -> None:
        self.frame, self.state = frame, np.zeros(9)
        self.state[_LEVELS[1:]], self.pace = kinematics, 0.03 + 0.012 * np.hypot(*kinematics[:2])
        self.covariance = np.diag([0.15, 0.08, 0.012, 0.2, self.pace, 0.2, self.pace, 0.06, 0.003]) ** 2
        self.share, self.width, self.dispersion, self.members = share, 0.18, 0.08, 0.0

    @property
    def kinematics(self) -> Array:
        """The motion along and across the track, and the parallax."""
        return self.state[_LEVELS[1:]]

    def turn(self, angle: float) -> None:
        turn = np.array([[np.cos(angle), np.sin(angle), 0], [-np.sin(angle), np.cos(angle), 0], [0, 0, 1]])
        self.frame, self.state[3:7] = turn @ self.frame, (turn[:2, :2] @ self.state[3:7].reshape(2, 2)).ravel()

    def predict(self, step: float) -> None:
        """Move along the great circle, backwards if `step` is negative."""
        along, across, out = self.frame
        cos, sin = np.cos(np.radians(step)), np.sin(np.radians(step))
        self.frame = np.array([cos * along - sin * out, across, cos * out + sin * along])
        move = block_diag([[1, step, step**2 / 2], [0, 1, step], [0, 0, 1]], *[[[1, step], [0, 1]]] * 3)
        wander = np.array([0.02, 0.012, 0.004, 0.02, self.pace / 5, 0.02, self.pace / 5, 0.002, 0.001])
        self.state, self.covariance = move @ self.state, move @ self.covariance @ move.T + np.diag(wander**2)

    def _odds(self, data: Array, design: Array, state: Array, blur: Array) -> tuple[Array, Array]:
        """The profile across the track, and each star's odds from its motion. `blur` adds variance to both."""
        means = np.array([design[: block.stop - block.start].T @ state[block] for block in _BLOCKS], np.float32)
        width2 = self.width**2 + blur[0]
        profile = np.exp(-((data[m.Y] - means[0]) ** 2) / (2 * width2)) * self.width / np.sqrt(width2)
        return profile, m.odds_about(data, means[1:], self.dispersion**2 + blur[1:3].mean(), 1.0)

    def update(self, everyone: Array) -> Step:
        """Weigh the stars against the prediction by expectation-maximisation, and move onto the result."""
        unsure, prior = self.covariance.diagonal()[_LEVELS], np.linalg.inv(self.covariance)
        offsets = everyone[m.U : m.P] - self.state[[3, 5], None] - self.state[[4, 6], None] * everyone[m.X]
        near = (offsets**2 / (everyone[m.C_UU : m.C_PP] + 2 * unsure[1:3, None] + self.dispersion**2)).sum(axis=0) < 16
        data, state, information = (
            m.gather(everyone, np.flatnonzero(near) if near.any() else np.arange(1)),
            self.state.copy(),
            0 * prior,
        )
        design = np.array([data[m.X] ** 0, data[m.X], data[m.X] ** 2 / 2], float)
        share, room = self.share, np.exp(-((everyone[m.Y] - state[0]) ** 2) / (2 * self.width**2)).sum()
        for turn in range(10):
            profile, odds = self._odds(data, design, state, unsure * max(1 - turn / 4, 0))
            member = 1 - 1 / (1 + share * profile * odds)
            share = np.clip(
                (member.sum() + 5 * self.share / share) / (room * share / (1 + share) + 5) * share,
                self.share / 6,
                6 * self.share,
            )
            variances = [self.width**2, *(data[m.C_UU : m.C_PP] + self.dispersion**2), data[m.C_PP] + 3e-4]
            for block, values, variance in zip(_BLOCKS, data[[m.Y, m.U, m.V, m.P]], variances):
                rows = design[: block.stop - block.start]
                weighted = rows * (member / variance)
                pull = weighted @ (values - self.state[block] @ rows)
                state[block] = self.state[block] + np.linalg.solve(prior[block, block] + weighted @ rows.T, pull)
                information[block, block] = (weighted * member) @ rows.T  # uncertain members tell less

        profile, odds = self._odds(data, design, state, 0 * unsure)
        across = everyone[m.Y] - state[0] - state[1] * everyone[m.X]
        field = np.exp(-(across**2) / (2 * self.width**2))
        # Stars beside the track that move like it are a sheet, or a fault of the field's model: they are background.
        beside, sheets = (
            np.abs(data[m.Y] - state[:3] @ design) > aside(self.width),
            share * field.mean() * 2.0 ** np.arange(-4, 5),
        )
        gains = [
            np.log1p(b * odds[beside]).sum() - (np.abs(across) > aside(self.width)).sum() * np.log1p(b) for b in sheets
        ]
        sheet = sheets[np.argmax(gains)] * (max(gains) > 0)
        odds = odds * (1 + sheet) / (1 + sheet * odds)
        fits = [np.log1p(a * profile * odds).sum() - np.log1p(a * field).sum() for a in self.share * _DENSITIES]
        price = (state - self.state) @ prior @ (state - self.state) + np.linalg.slogdet(
            np.eye(9) + self.covariance @ information
        )[1]
        found = logsumexp(fits[1:], b=_CHANCES[1:]) - price / 2
        if found > -1:
            self._learn(state, np.linalg.inv(prior + information), data, design, member, field)
        evidence = float(np.logaddexp(found, np.log(_CHANCES[0])))
        along, across, out = self.frame
        lift, slope = np.radians(self.state[0]), self.state[1]
        self.frame = np.array(
            [along, np.cos(lift) * across - np.sin(lift) * out, np.cos(lift) * out + np.sin(lift) * across]
        )
        self.turn(np.arctan(slope))
        self.state[:2] = 0
        return Step(self.frame, self.kinematics, self.share, self.width, self.dispersion, evidence)

    def begin(self, everyone: Array) -> Step:
        """The first update, made once more to learn the density and width, which were only guesses."""
        trial = deepcopy(self)
        if (step := trial.update(everyone)).evidence < 0:
            return step
        self.share, self.width, self.dispersion = trial.share, trial.width, trial.dispersion
        return self.update(everyone)

    def _learn(self, state: Array, covariance: Array, data: Array, design: Array, member: Array, field: Array) -> None:
        """Take the update, and move the density, width and dispersion towards this step's."""
        self.state, self.covariance, members = state, covariance, member.sum()
        weight = members / (members + min(self.members, 100) + 10)
        width2 = member @ (data[m.Y] - state[:3] @ design) ** 2 / (members + 1e-9)
        offsets2 = (data[m.U] - state[3:5] @ design[:2]) ** 2 + (data[m.V] - state[5:7] @ design[:2]) ** 2
        precision = member / (data[m.C_UU] + self.dispersion**2) ** 2 + 1e-12
        dispersion2 = np.average(offsets2 - data[m.C_UU] - data[m.C_VV], weights=precision) / 2
        self.share *= (members / max((self.share * field / (1 + self.share * field)).sum(), 1e-9) + 0.1) ** 0.8
        self.width = float(np.clip(np.sqrt(self.width**2 + weight * (1.2 * width2 - self.width**2)), *WIDTHS))
        self.dispersion = float(
            np.sqrt(np.clip(self.dispersion**2 + weight * (dispersion2 - self.dispersion**2), 0.03**2, 0.3**2))
        )
        self.share, self.members = min(self.share, 30), self.members + members
