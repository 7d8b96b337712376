"""A rich object's tails do not follow its profile, and get components of their own. Those are not other clusters.

Two clusters that move alike are two peaks on the sky, with a valley between them. A tail only falls away.
"""

from collections.abc import Sequence

import numpy as np

from starkin.astrometry.candidate import Body
from starkin.astrometry.inference.scene import Component, Scene
from starkin.astrometry.match.sameness import Bodies

_ALIKE = 0.75  # in motion and parallax, in units of the members' scatter; real pairs may be too, but have a valley
_PLACES = 9  # on the way from one centre to the other
_SHALLOW = 0.75  # a valley that keeps this share of the lower peak's members is none


def _has_no_valley(scene: Scene, piece: Sequence[Component], host: Sequence[Component]) -> bool:
    """Count the members of both in a circle of the piece's radius, which moves from its centre to the host's."""
    start = piece[0].theta[:2]
    end = host[0].theta[:2]
    radius_deg = piece[0].radius_deg
    if np.hypot(*(end - start)) < 2 * radius_deg:  # the circles overlap, and leave no room for one
        return False
    members = scene.membership(*piece, *host)
    counts = [members @ (scene.patch.distance2(*place) < radius_deg**2) for place in np.linspace(start, end, _PLACES)]
    return bool(min(counts) > _SHALLOW * counts[0])


def with_outskirts(scene: Scene, groups: list[list[Component]], bodies: Sequence[Body]) -> list[list[Component]]:
    """Groups of components, the poorest first, once each that is only the outskirts of a richer one has joined it.

    `bodies` are those of the groups' first components.
    """
    every = Bodies.of(bodies)
    groups = [list(group) for group in groups]
    kept = []
    for rank, piece in enumerate(groups):
        alike = np.flatnonzero(every.kinematic_distances(every[[rank]]) < _ALIKE)
        richest_first = (groups[at] for at in alike[alike > rank][::-1])
        if host := next((group for group in richest_first if _has_no_valley(scene, piece, group)), None):
            host.extend(piece)
        else:
            kept.append(piece)
    return sorted(kept, key=lambda group: scene.members(*group))
