"""Seeds of streams at globular clusters, along the orbits that their motions allow."""

from dataclasses import replace

import numpy as np

from starkin.astrometry.candidate import MEMBER, Candidate
from starkin.astrometry.sky.index import Sky
from starkin.astrometry.sky.patch import Patch
from starkin.astrometry.streams.backdrop import Backdrop, Known, diagram_of, far_stars
from starkin.astrometry.streams.corridor import Corridor
from starkin.astrometry.streams.curves import knots_for
from starkin.astrometry.streams.population import USUAL_REDDENING, Diagram, modulus_at
from starkin.astrometry.streams.ribbon import Ribbon
from starkin.astrometry.streams.start import Start, on_orbit
from starkin.io.stars import Stars

_LEAST_MEMBERS = 30.0  # of a cluster that is tried
_RADIUS_DEG = 7.5  # of the cone about it,
_SMALLEST_DEG = 2.5  # of which the data must reach this far
_RISING_KM_S = (-180.0, -90.0, 0.0, 90.0, 180.0)  # its radial velocity, as if the Sun stood still
_FURTHER_MAG = (-0.6, 0.0, 0.6)  # than its estimated modulus
_WIDTHS_DEG = (0.15, 0.4, 1.0, 2.0)
_DISPERSION = 0.15  # mas/yr
_SLACK = 0.9  # mas/yr, within which all of those orbits move
_HEADING_ERROR = 0.25  # radians; debris strays from the orbit, most of all near its turning points
_MEMBERS = np.array([15, 50, 150, 500])  # trial numbers of them in the cone
_LEAST_GAIN = 6.0
_MOST_FOR_POPULATION = 300  # of the cluster's members
_MEMBER_ODDS = 1e3  # that those are taken to have
_LEAST_COLOUR_ODDS = 0.3  # of a star that is used in the trials


def may_have_stream(found: Candidate) -> bool:
    return found.body.is_far and found.body.is_dense and found.body.members > _LEAST_MEMBERS


def _population(found: Candidate, field: Stars) -> tuple[float, float]:
    """The modulus and reddening that the cluster's members show against the field, or else those of its parallax."""
    members = found.stars[found.probability >= MEMBER]
    members = members[:: len(members) // _MOST_FOR_POPULATION + 1]
    diagram = Diagram.of(np.concatenate([members, field])).take(np.arange(len(members)))
    by_colours = diagram.best_population(np.full(len(members), _MEMBER_ODDS))
    return by_colours or (modulus_at(found.body.parallax), USUAL_REDDENING)


def _best_trial(corridor: Corridor, start: Start, half: int) -> tuple[float, Start]:
    """The best gain in log likelihood over the trial widths and densities, and the start that has them."""
    ribbon = Ribbon.of(start, corridor, _RADIUS_DEG, -half, half)
    terms = ribbon.terms(corridor)
    best = -np.inf, start
    for width in _WIDTHS_DEG:
        room = corridor.cells[2] @ np.exp(-(ribbon.offsets(*corridor.cells[:2]) ** 2) / (2 * width**2)) + 1
        profile = np.exp(-(ribbon.offsets(*corridor.data[:2]) ** 2) / (2 * width**2))
        gains = np.log1p(np.outer(_MEMBERS / room, profile * terms.by_motion * terms.by_colour)).sum(axis=1) - _MEMBERS
        if gains.max() > best[0]:
            best = float(gains.max()), replace(start, width=width, share=float(_MEMBERS[gains.argmax()] / room))
    return best


def start_at_cluster(sky: Sky, known: Known, found: Candidate) -> Start | None:
    """The likeliest of a grid of orbits, if the stars about the cluster favour it at all."""
    body = found.body
    stars = far_stars(sky, known, body.centre, _RADIUS_DEG, body.velocity)
    if stars is None or (patch := Patch.of(stars, body.centre)).radius_deg < _SMALLEST_DEG:
        return None
    modulus, reddening = _population(found, stars)
    diagram = diagram_of(patch)
    backdrop = Backdrop.of(patch, diagram, diagram.odds(modulus, reddening), known)
    half = 2
    knots = knots_for(-half, half)
    trials = []
    for further in _FURTHER_MAG:
        straight = on_orbit(body.centre, body.velocity, modulus + further)
        corridor = Corridor.of(backdrop, straight.frame, knots, straight.curves(knots), _RADIUS_DEG, _SLACK)
        corridor = corridor.take(np.flatnonzero(corridor.diagram.odds(modulus, reddening) > _LEAST_COLOUR_ODDS))
        for rising in _RISING_KM_S:
            start = on_orbit(body.centre, body.velocity, modulus + further, rising)
            levels = np.r_[start.levels[:-1], modulus]
            start = replace(
                start, levels=levels, dispersion=_DISPERSION, reddening=reddening, heading_error=_HEADING_ERROR
            )
            trials.append(_best_trial(corridor, start, half))
    gain, start = max(trials, key=lambda trial: trial[0])
    return start if gain > _LEAST_GAIN else None
