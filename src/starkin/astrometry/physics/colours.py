"""What a star's colour adds to its odds of membership, from smoothed diagrams of the members and of the field."""

import numpy as np
from scipy.ndimage import gaussian_filter

from starkin.astrometry.candidate import Candidate
from starkin.astrometry.model.photometry import magnitudes
from starkin.astrometry.physics.ages import at_one_distance
from starkin.astrometry.physics.surroundings import Surroundings
from starkin.core.arrays import Array
from starkin.core.distance import fading_mag

_CELL = np.array([0.25, 0.03])  # mag, in magnitude and in colour
_SPAN = np.array([24.0, 5.0])  # mag, at most
_MEMBER_BLUR = (1.5, 1.5)  # cells
_FIELD_BLUR = (2.5, 2.5)
_OFF_SEQUENCE = 0.1  # of the members have colours like the field's
_FEWEST_FIELD = 30  # stars
_BORDER = 4  # cells on each side, into which the smoothing spreads


class Diagram:
    """A grid in magnitude and colour that holds some stars (2, n), and a field by which to judge their colours."""

    def __init__(self, stars: Array, field: Array, likeness: Array) -> None:
        self._has_colour = np.all(np.isfinite(stars), axis=0)
        usable = stars[:, self._has_colour]
        self._low = np.maximum(usable.min(axis=1), np.median(usable, axis=1) - _SPAN / 2) - _BORDER * _CELL
        self._shape = (np.minimum(usable.max(axis=1) - self._low, _SPAN) / _CELL).astype(int) + _BORDER + 1
        self._cells = self._cells_of(usable)
        anywhere = 1 / self._shape[1]
        self._field = self._given_magnitude(field, likeness / likeness.max(), _FIELD_BLUR, anywhere)

    def _cells_of(self, stars: Array) -> tuple[Array, ...]:
        return tuple(np.clip((stars.T - self._low) / _CELL, 0, self._shape - 1).astype(int).T)

    def _given_magnitude(
        self, sample: Array, weights: Array, blur: tuple[float, float], prior: Array | float, own: Array | float = 0.0
    ) -> Array:
        """The share of a sample at each star's magnitude that has its colour, with `prior` counting as one more star.

        `own` is the weight with which each star is itself in the sample, and is taken out again.
        """
        usable = np.isfinite(sample).all(axis=0)
        counts = np.zeros(self._shape)
        np.add.at(counts, self._cells_of(sample[:, usable]), weights[usable])
        smooth = gaussian_filter(counts, blur, mode="constant") * np.sqrt(2 * np.pi) * blur[0]
        alike = smooth[self._cells] - own / (np.sqrt(2 * np.pi) * blur[1])
        as_bright = smooth.sum(axis=1)[self._cells[0]] - own
        return (np.maximum(alike, 0) + prior) / (np.maximum(as_bright, 0) + 1)

    def field_density(self) -> Array:
        """For each star, p(colour | magnitude) in the field, for each mag of colour; NaN if it has no colour."""
        densities = np.full(len(self._has_colour), np.nan)
        densities[self._has_colour] = self._field / _CELL[1]
        return densities

    def odds(self, members: Array, weights: Array, are_the_stars: bool = False) -> Array:
        """For each star, p(colour | magnitude) among these members over that in the field; 1 if it has no colour."""
        own = weights[self._has_colour] if are_the_stars else 0.0
        ratio = self._given_magnitude(members, weights, _MEMBER_BLUR, self._field, own) / self._field
        odds = np.ones(len(self._has_colour))
        odds[self._has_colour] = _OFF_SEQUENCE + (1 - _OFF_SEQUENCE) * ratio
        return odds


def can_judge(stars: Array, field: Array) -> bool:
    return bool(np.isfinite(stars).all(axis=0).any() and np.isfinite(field).all(axis=0).sum() >= _FEWEST_FIELD)


def diagram_of(found: Candidate, around: Surroundings) -> tuple[Diagram, Array] | None:
    """For an object's stars, which are also given (2, stars), as they would be seen at its centre."""
    both = np.concatenate([found.stars, around.field])
    stars, field = np.split(np.array([magnitudes(both), both["color"]]), [len(found.stars)], axis=1)
    stars[0] += np.nan_to_num(at_one_distance(found)[0] - found.stars["mag"])
    if found.body.space:  # which is deep, and so is its field
        parallaxes = around.field["parallax"]
        field[0] += fading_mag(np.where(parallaxes > 0, parallaxes, np.nan) / found.body.parallax)
    return (Diagram(stars, field, around.likeness), stars) if can_judge(stars, field) else None


def photometric_probability(found: Candidate, around: Surroundings) -> Array:
    """Each star is judged by the other members, with no isochrone, unless the search has already given its odds."""
    odds = found.colour_odds
    probability = found.listed_probability
    if odds is None:
        if not (made := diagram_of(found, around)):
            return probability
        diagram, stars = made
        odds = diagram.odds(stars, probability, are_the_stars=True)
    return probability * odds / (probability * odds + 1 - probability)
