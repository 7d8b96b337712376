"""The evidence for an object: the scene with it, against the scene without it and with everything else refitted."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from starkin.astrometry.inference.absorbed import may_be_field, with_a_term_instead
from starkin.astrometry.inference.moves import merged, neighbours
from starkin.astrometry.inference.reach import columns_near
from starkin.astrometry.inference.sample import Sample, thinned
from starkin.astrometry.inference.scene import Component, Scene, thetas_of
from starkin.astrometry.model import clumps
from starkin.astrometry.model.priors import PRICE
from starkin.core.arrays import Array
from starkin.core.distance import angle_deg
from starkin.kernels import parameters as p
from starkin.kernels import star_matrix as m

_BINARY_PC = 0.2  # binaries break up beyond about 1 pc, and few are wider than a fifth of that
_BINARY_PARALLAX = 0.2  # mas; a more distant object is taken to be at 5 kpc
_BY_CHANCE = 0.1  # a pair is a binary if the object's own stars would make one so close less often than this
_FOR_THE_WIDE_CLUMP = 2.0  # stars are taken from this many times as far as a fit needs
_CLUMP_DETAIL = 4.0  # in thinning, since a clump's amplitude may be several times the object's
_LIKELY = 0.1
_RICH = 150  # stars; an object with more does not owe its evidence to binaries


class Evidence(NamedTuple):
    """Log Bayes factors, for a prior of one object per star."""

    astrometric: float
    localised: float  # against the same stars as a loose group that has no centre in the data


def companions(data: Array, theta: Array, members: Array) -> Array:
    """The columns of the second stars of close pairs, which would move together with or without a cluster."""
    likely = np.flatnonzero(members > _LIKELY)
    if len(likely) > _RICH:
        return likely[:0]
    x, y = data[:2, likely]
    radius2 = np.exp(2 * theta[p.LOG_RADIUS])
    apart2 = (x - x[:, None]) ** 2 + (y - y[:, None]) ** 2
    profile = (1 + ((x - theta[p.X]) ** 2 + (y - theta[p.Y]) ** 2) / radius2) ** -2
    by_chance = len(likely) * profile * apart2 / radius2
    widest_deg = angle_deg(_BINARY_PC, max(theta[p.PARALLAX], _BINARY_PARALLAX))
    return likely[np.triu((apart2 < widest_deg**2) & (by_chance < _BY_CHANCE), 1).any(axis=0)]


def evidence_for_object(scene: Scene, group: Sequence[Component], bounds: Array | None = None) -> Evidence:
    """`group` are the object's components in the scene, the richest first. `bounds` hold a lone one where it is.

    Without the object, its stars may go to stronger neighbours, to a clump of the background, or to a new term of the
    field. Whichever does best sets the evidence.
    """
    main = group[0]
    near = neighbours(scene, main, ignored=group) if bounds is None else []
    # A weaker neighbour stays as it is. Refitted, it would only become the object.
    near = [other for other in near if scene.log_ratio(other) > scene.log_ratio(*group)]
    involved = [*group, *near]
    columns = columns_near(scene.field, thetas_of(involved), _FOR_THE_WIDE_CLUMP)
    data = scene.background(columns, involved)
    seconds = companions(data, main.theta, scene.membership(main)[columns])
    data[m.WEIGHT, seconds] = 0
    sample = Sample.of(scene.field, data, thetas_of(involved))

    present = sample.exact(sample.fit(thetas_of(involved), bounds=bounds))
    log_ratio = present.log_ratio
    occam = present.occam - PRICE * (len(group) - 1)
    remaining = thetas_of([])
    if near:
        absent = sample.exact(sample.fit(merged(scene, main, near)))
        log_ratio -= absent.log_ratio
        occam -= absent.occam
        remaining = absent.thetas

    compared = np.array([*present.thetas, *remaining, *clumps.clumps_at(scene.patch, present.thetas[0])])
    for_clumps = thinned(data, compared, _CLUMP_DETAIL)
    loss = log_ratio - clumps.advantage_without(scene.patch, for_clumps, present.thetas, remaining)
    if may_be_field(scene, group):
        loss = min(loss, with_a_term_instead(scene, group, loss)[1])
    # A loose group must have the object's kinematics, and so pays the same Occam factor.
    as_loose = np.inf
    if not near:
        counted = scene.patch.real.copy()
        counted[columns[seconds]] = False
        density, total = (values[counted] for values in scene.without(group))
        odds = main.kinematic_density[counted] / density
        faintness = scene.patch.data[m.FAINTNESS, counted]
        as_loose = log_ratio - clumps.gain_from_loose_group(main.theta, odds, total, faintness)
    return Evidence(float(loss + occam), float(as_loose))
