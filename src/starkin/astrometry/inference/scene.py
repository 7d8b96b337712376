"""Grow starts into objects, one after another, each against the field and the objects before it."""

from dataclasses import dataclass, replace

import numpy as np

from starkin.astrometry.candidate import SYSTEMATIC_FLOOR, Body
from starkin.astrometry.inference.significance import evidence_for
from starkin.astrometry.model.field import fit_field
from starkin.astrometry.model.fit import Fit, Shape, fit_object, odds, start_at, warm_dispersion
from starkin.astrometry.sky.patch import Patch
from starkin.core import sphere
from starkin.core.arrays import Array
from starkin.kernels import object_likelihood as o
from starkin.kernels import star_matrix as m
from starkin.kernels.device import CPU, Device

_FEWEST = 5  # expected members
_SURE = 25.0  # the evidence that an even sheet or a warm patch needs, since the field's model is never exact
_PIECE = 0.25  # a fit that takes this share of its stars from one object is no object of its own
_RESOLVED = 4.0  # widths in motion, beyond which two fits in one place are two objects
_MOST_DISPERSION = 1.0  # mas/yr; omega Centauri has 0.7


@dataclass(frozen=True)
class Part:
    """A fitted population. Parts with one `owner` are one object; -1 is background."""

    fit: Fit
    owner: int
    evidence: float


class Scene:
    """A patch, its field, and the populations found in it so far."""

    def __init__(self, patch: Patch, device: Device = CPU) -> None:
        self.patch, self.device = patch, device
        self.parts: list[Part] = []
        # Fits are forgotten below this evidence, which chance gives twice a patch; photometry can still lift weak ones.
        self.floor = evidence_for(2, len(patch.stars)) - 2 * patch.has_photometry
        self._refit_field(None)

    def _refit_field(self, weights: Array | None) -> None:
        self.field = fit_field(self.patch, weights)
        self.field_density = self.field.density(self.patch)
        self.lay(self.parts)

    def lay(self, parts: list[Part]) -> None:
        """Make the background from the field and these parts."""
        self.patch.data[m.DENSITY], self.patch.data[m.TOTAL] = self.field_density, 1
        for part in parts:
            self._add(part.fit)

    def _add(self, fit: Fit) -> None:
        profile, even, ratio = odds(self.patch, fit.theta)
        self.patch.data[m.DENSITY] *= 1 + (profile + even) * ratio
        self.patch.data[m.TOTAL] += profile + even

    def membership(self, fit: Fit) -> Array:
        """For a fit that is not yet part of the background."""
        profile, even, ratio = odds(self.patch, fit.theta)
        return (even if fit.shape == "even" else profile) * ratio / (1 + (profile + even) * ratio) * self.patch.real

    def _fit(self, theta: Array, shape: Shape = "cold", hopeless: float = -np.inf) -> Fit:
        return fit_object(self.patch, self.field, theta, shape, hopeless)

    def _refit_as(self, fit: Fit, shape: Shape, hopeless: float = -np.inf) -> Fit:
        theta = fit.theta.copy()
        share = self.membership(fit).sum() / len(self.patch.stars)
        theta[o.LOG_EVEN] = np.log((share + 1e-6) / (1.01 - share) / (2 if "even" in shape else 5))
        theta[o.LOG_RADIUS] += {"warm": 0.5, "mixed": -0.3}.get(shape, 0)
        return self._fit(theta, shape, hopeless)

    def _unhide(self, theta: Array, taken: Array) -> Fit:
        """A large object is partly inside the field's model. Fit the field without it, and the two in turn."""
        before = self.field_density / self.patch.data[m.DENSITY]
        for turn in range(4):
            self._refit_field(before * (1 - taken))
            fit = self._fit(theta)
            theta, earlier, taken = fit.theta, taken.sum(), self.membership(fit)
            # Stars that move like it all over the patch go back to the field. No profile is exact, so the evidence
            # for such a sheet must grow with the object.
            mixed = self._refit_as(fit, "mixed", fit.log_ratio) if turn < 3 else fit
            if mixed.evidence > fit.evidence + 4 + 0.002 * taken.sum() and mixed.radius_deg < self.patch.radius_deg / 3:
                theta, taken = mixed.theta.copy(), self.membership(mixed)
                theta[o.LOG_DISPERSION] -= 0.5
            elif turn and abs(taken.sum() / earlier - 1) < 0.04:
                break
        return fit

    def _without_binaries(self, fit: Fit, members: Array) -> Fit:
        """A pair much closer than the object's other stars would be a pair anyway, so it counts as one star."""
        data, likely = self.patch.data, np.flatnonzero((members > 0.1) & (self.patch.data[m.WEIGHT] > 0))
        if len(likely) > 150:
            return fit
        x, y = data[:2, likely]
        apart2 = (x - x[:, None]) ** 2 + (y - y[:, None]) ** 2
        radius2 = fit.radius_deg**2
        chance = (
            len(likely)
            * apart2
            / radius2
            / (1 + ((x - fit.theta[o.X]) ** 2 + (y - fit.theta[o.Y]) ** 2) / radius2) ** 2
        )
        # Binaries break up beyond about 1 pc, and few are wider than a fifth of that.
        bound = apart2 < np.degrees(2e-4 * max(fit.theta[o.P], 0.2)) ** 2
        second = np.triu(bound & (chance < 0.1), 1).any(axis=0)
        data[m.WEIGHT, likely[second]] = 0
        return self._fit(fit.theta, fit.shape) if second.any() else fit

    def _is_cold(self, fit: Fit) -> bool:
        parallax = fit.theta[o.P] if self.patch.has_parallax else 0.5
        if (
            self.body(fit).kind == "extended"
        ):  # the young disc is nearly this cold, so a sheet must be colder, or beyond it
            return fit.dispersion < (0.33 if parallax < 0.09 else np.hypot(0.04, 2 / sphere.KM_S * parallax))
        return fit.dispersion < max(
            warm_dispersion(parallax), _MOST_DISPERSION * (fit.peak > 3 and fit.radius_deg < 0.6)
        )

    def _judge(self, fit: Fit, members: Array) -> tuple[Fit, float | None]:
        """Weigh a fit against its rivals. Gives the winner and its evidence as an object, None if it is background."""
        even = self._refit_as(fit, "even", 2)
        evidence = fit.evidence - float(np.logaddexp(0, even.evidence))
        localised = evidence > np.log(len(self.patch.stars)) and fit.radius_deg < self.patch.radius_deg
        if even.evidence > _SURE and not localised:
            # With hardly any field to compare with, only the stars' own crowding shows that they are in one place.
            central = members @ (self.patch.distance2(*fit.theta[:2]) < (self.patch.radius_deg / 3) ** 2)
            if members.sum() > len(self.patch.stars) / 2 and central > 0.3 * members.sum() and self._is_cold(even):
                return fit, even.evidence - _SURE
            quasars = (
                np.hypot(even.theta[o.U], even.theta[o.V])
                < 0.2 + even.dispersion + 3 * even.covariance[o.U, o.U] ** 0.5
            )
            if quasars or self.body(even).moves_with_the_far_disc or not self._is_cold(even):
                return even, None
            # The field may have been fitted without these stars, so the sheet must beat a warm one in its place.
            evidence = even.evidence - max(self._refit_as(even, "warm even").evidence, 0) - _SURE
            return even, evidence if evidence > _SURE else None
        if not self._is_cold(fit):
            return fit, None
        warm = self._refit_as(fit, "warm", fit.log_ratio - 2)
        if warm.evidence > fit.evidence and warm.dispersion > 2 * fit.dispersion:
            return warm, None
        return fit, evidence if members.sum() >= _FEWEST else -np.inf

    def held_by(self, owner: int) -> tuple[Array, Array]:
        """Each star's probability of belonging to an object, and the object's share over the field's at the star."""
        return self._held([part.fit for part in self.parts if part.owner == owner])

    def _held(self, fits: list[Fit]) -> tuple[Array, Array]:
        probability, shares = np.zeros((2, len(self.patch.real)), np.float32)
        for fit in fits:
            profile, even, ratio = odds(self.patch, fit.theta)
            share = (even if fit.shape == "even" else profile) * self.patch.real
            probability, shares = probability + share * ratio, shares + share
        return np.minimum(probability, 1), shares

    def _owner(self, fit: Fit, members: Array, is_object: bool) -> int:
        """No model of a large object is exact, so what takes its stars, or lies and moves like it, is part of it."""
        body = self.body(fit)
        for index, part in enumerate(self.parts):
            earlier = self.body(part.fit)
            if part.owner != index or (is_object and fit.evidence > _SURE and body.stands_out_from(earlier)):
                continue
            if is_object and earlier.is_same(body):
                return -1 if fit.shape == "even" != part.fit.shape else index
            taken = members @ self.held_by(index)[0] / members.sum() if part.fit.evidence > _SURE else 0
            if taken > _PIECE:
                return index if taken > 0.5 and fit.shape != "even" else -1
        return len(self.parts) if is_object else -1

    def grow(self, theta: Array, hidden: Array | None = None) -> tuple[Array, float]:
        """Try one start. `hidden` marks stars that the field may have absorbed.

        Returns the membership that the fit gave, and the evidence of the part that it added (-inf if none).
        """
        kept = self.field, self.field_density
        if hidden is not None:
            fit = self._unhide(theta, hidden)
        else:
            fit = self._fit(theta, hopeless=self.floor + 4)
            members = self.membership(fit)
            if fit.evidence > self.floor:
                fit = self._without_binaries(fit, members)
            if not fit.evidence > self.floor:
                return members, -np.inf
            if fit.evidence > _SURE and members.sum() > max(40, 0.004 * len(self.patch.stars)):
                fit = self._unhide(fit.theta, self.absorbed(fit.theta))
        fit, evidence = self._judge(fit, self.membership(fit))
        members = self.membership(fit)
        if not ((fit.evidence > _SURE and hidden is None) if evidence is None else evidence > self.floor):
            if self.field is not kept[0]:
                self.field, self.field_density = kept
                self.lay(self.parts)
            return members, -np.inf
        self.parts.append(Part(fit, self._owner(fit, members, evidence is not None), evidence or 0))
        self._add(fit)
        return members, fit.evidence

    def force(self, theta: Array) -> None:
        """Add an object at this place and motion, however weak."""
        fit = fit_object(self.patch, self.field, theta, stay=True)
        self.parts.append(
            Part(fit, len(self.parts), fit.evidence - np.logaddexp(0, self._refit_as(fit, "even").evidence))
        )
        self._add(fit)

    def body(self, fit: Fit) -> Body:
        theta, even = fit.theta, fit.shape == "even"
        here = sphere.map_axes(self.patch.frame, theta[o.X], theta[o.Y])
        velocity, errors = theta[o.U : o.P] @ here[:2], np.zeros(6)
        turn = sphere.axes(*sphere.ra_dec(here[2]))[:2] @ here[:2].T
        for at, first in (0, o.X), (2, o.U):
            errors[at : at + 2] = (turn @ fit.covariance[first : first + 2, first : first + 2] @ turn.T).diagonal()
        errors[4:] = fit.covariance.diagonal()[[o.P, o.LOG_DISPERSION]]
        return Body(
            even, here[2], velocity, theta[o.P] if self.patch.has_parallax else np.nan,
            self.patch.radius_deg if even else fit.radius_deg, fit.dispersion, np.exp(theta[o.LOG_DEPTH]), errors**0.5,
        )  # fmt: skip

    def start_for(self, body: Body, members: float) -> Array:
        """Parameters on this patch for an object found on another."""
        x, y = map(float, sphere.to_map(self.patch.frame, body.centre))
        motion = sphere.map_axes(self.patch.frame, x, y)[:2] @ body.velocity
        theta = start_at(self.patch, x, y, body.radius_deg, members, np.r_[motion, np.nan_to_num(body.parallax)])
        theta[o.LOG_DISPERSION] = np.log(body.dispersion)
        return theta

    def settle(self) -> None:
        """Fit each part again, now that those found after it are known."""
        if len(self.parts) > 1:
            data = self.patch.data
            for index, part in enumerate(self.parts):
                profile, even, ratio = odds(self.patch, part.fit.theta)
                data[m.DENSITY] = np.maximum(data[m.DENSITY] * (1 - (profile + even) * ratio), self.field_density)
                data[m.TOTAL] = np.maximum(data[m.TOTAL] - profile - even, 1)
                fit = fit_object(self.patch, self.field, part.fit.theta, part.fit.shape, stay=True)
                if part.owner < 0 or self._is_cold(fit):
                    self.parts[index] = replace(part, fit=fit)
                self._add(self.parts[index].fit)
            for index, part in enumerate(self.parts):
                if part.owner != index and part.evidence > _SURE and self._has_come_apart(part):
                    self.parts[index] = replace(part, owner=index)

    def _has_come_apart(self, part: Part) -> bool:
        """The first fit in a pair of clusters takes stars of both, until the second is there to claim its own."""
        body, members = self.body(part.fit), self._held([part.fit])[0]
        others = [other.fit for other in self.parts if other is not part and other.owner >= 0]
        for other in map(self.body, others):
            width = np.linalg.norm([body.dispersion, other.dispersion, *body.errors[2:4], *SYSTEMATIC_FLOOR[:2]])
            if np.linalg.norm(body.velocity - other.velocity) < _RESOLVED * width:
                return False
        return part.fit.shape == "cold" and bool(members @ self._held(others)[0] < _PIECE * members.sum())

    def absorbed(self, theta: Array) -> Array:
        """A generous membership, for fitting the field without an object's stars."""
        profile, _, ratio = odds(self.patch, theta)
        return 1 - 1 / (1 + 5 * profile * ratio)
