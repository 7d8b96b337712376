"""Independent checks on groups: elements that were not fitted, shared instruments, and known clusters."""

import numpy as np
from astropy.table import Table
from scipy.spatial import KDTree
from scipy.special import bdtrc

from starkin.chemistry.space import Space
from starkin.core import sphere
from starkin.core.arrays import Array
from starkin.io.columns import Columns

_MATCHES, _DRAWS, _MOST = 30, 199, 40
_FIBRE_BUNDLE = 30  # APOGEE's neighbouring fibres share their line spread


def held_out_check(space: Space, fitted: Array, groups: list[Array], rng: np.random.Generator) -> tuple[Array, Array]:
    """Each group's scatter in the elements not `fitted`, over that of matched field stars; and the chance of so little.

    The groups must have been found without those elements. What the fitted ones, Teff and log g predict is removed.
    """
    known = np.c_[space.values[:, fitted], space.photospheres]
    known = (known - known.mean(axis=0)) / (known.std(axis=0) + 1e-12)
    design, others = np.c_[known, np.ones(len(space))], space.values[:, ~fitted]
    residuals = others - design @ np.linalg.solve(design.T @ design + 1e-6 * np.eye(design.shape[1]), design.T @ others)
    residuals = np.clip(residuals / residuals.std(axis=0), -4, 4).astype(np.float32)
    places = np.c_[known[:, :-2] @ np.linalg.eigh(known[:, :-2].T @ known[:, :-2])[1][:, -3:], known[:, -2:]]
    # A filled gap has no residual, so matches must lack as many elements as the member does.
    places = np.c_[places, 3 * space.missing[:, ~fitted].sum(axis=1)]
    field = np.setdiff1d(np.arange(len(space)), np.concatenate([[], *groups]))
    field = rng.permutation(field if len(field) > 10 * _MATCHES else len(space))[:20_000]
    samples = [stars[:: len(stars) // _MOST + 1] for stars in groups]
    matches = field[KDTree(places[field]).query(places[np.concatenate(samples).astype(int)], _MATCHES, eps=1)[1]]
    ratios, chances = np.full((2, len(groups)), np.nan)
    picks, first = rng.integers(_MATCHES, size=(_MOST, _DRAWS)), 0
    for index, stars in enumerate(samples):
        near, first = matches[first : first + len(stars)], first + len(stars)
        if len(stars) >= 3:
            # The group, then as many field stars again and again; all as offsets from the local field.
            drawn = np.c_[stars, np.take_along_axis(near, picks[: len(stars)], axis=1)]
            offsets = residuals.take(drawn, axis=0) - residuals.take(near, axis=0).mean(axis=(0, 1))
            scatter = offsets.var(axis=0, ddof=1).sum(axis=1)
            ratios[index] = np.sqrt(scatter[0] / np.median(scatter[1:]))
            # Precise stars gather in chance groups too, so a small scatter alone is no proof: siblings must also
            # share an offset from the field that is large for their scatter.
            shared = (offsets.mean(axis=0) ** 2).sum(axis=1) / (scatter + 1e-12)
            chances[index] = max((scatter <= scatter[0]).mean(), (shared >= shared[0]).mean())
    return ratios, chances


def shared_instruments(columns: Columns, rows: Array, groups: list[Array]) -> Array:
    """For each group, what most of its stars share that they should not by chance, as in 'plate 4102'."""
    flags: list[list[str]] = [[] for _ in groups]
    for kind in "telescope", "fibre", "plate":
        if not columns.find(kind):
            continue
        if kind == "fibre":
            bundle = np.nan_to_num((columns.numbers(kind)[rows] - 1) // _FIBRE_BUNDLE, nan=-1).astype(int)
            values = np.array(
                [f"{b * _FIBRE_BUNDLE + 1}-{(b + 1) * _FIBRE_BUNDLE}" * (b >= 0) for b in bundle.tolist()]
            )
        else:
            values = columns.text(kind)[rows]
        names, which, counts = np.unique(values, return_inverse=True, return_counts=True)
        for flag, stars in zip(flags, groups):
            votes = np.bincount(which[stars])
            top = votes.argmax()
            chance = bdtrc(votes[top] - 1, len(stars), counts[top] / len(rows)) * min(
                len(names), len(rows) / counts[top]
            )
            if names[top] and votes[top] >= 0.6 * len(stars) and chance < 0.01:
                flag.append(f"{kind} {names[top]}")
    return np.array([", ".join(flag) for flag in flags], str)


def known_names(columns: Columns, rows: Array, groups: list[Array], known: Table) -> Array:
    """The smallest catalogued object that holds half of a group's stars within four of its radii."""
    names = [""] * len(groups)
    if len(known):
        places, centres = (
            sphere.direction(*columns.position())[rows],
            sphere.direction(known["ra"].value, known["dec"].value),
        )
        reach, tree = np.clip(4 * np.nan_to_num(known["radius_deg"].value), 0.2, 15), KDTree(centres)
        motions = np.column_stack([columns.numbers("pmra"), columns.numbers("pmdec")])[rows]
        theirs = np.column_stack([known["pmra"].value, known["pmdec"].value])
        for index, stars in enumerate(groups):
            stars = stars[np.isfinite(places[stars, 0])][:100]
            near = np.array(tree.query_ball_point(np.median(places[stars], axis=0), 0.3) if len(stars) else [], int)
            inside = sphere.separation(places[stars, None], centres[near]) < reach[near]
            # Without motions, a wide group on the sky would claim every star behind it.
            apart = np.linalg.norm(motions[stars, None] - theirs[near], axis=2)
            inside &= np.where(np.isnan(apart), reach[near] < 2, apart < 1 + 0.1 * np.linalg.norm(theirs[near], axis=1))
            holders = near[inside.sum(axis=0) >= max(len(groups[index][:100]) / 2, 2)]
            if len(holders):
                offsets = sphere.separation(sphere.mean_direction(places[stars]), centres[holders])
                names[index] = str(
                    known["name"][holders[np.argmin(reach[holders] + 4 * offsets + 9 * known["doubtful"][holders])]]
                )
    return np.array(names, str)
