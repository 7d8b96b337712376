"""Age, extinction, metallicity and distance, from the members' colours and magnitudes and the object's parallax."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import softmax

from starkin.astrometry.candidate import LISTED, MEMBER, Candidate
from starkin.astrometry.physics.measured import UNKNOWN, Measured
from starkin.astrometry.physics.population import Population, curve, pieces_of, places_in
from starkin.astrometry.physics.priors import Prior, priors_for
from starkin.astrometry.physics.sampling import draw_posterior
from starkin.astrometry.physics.surroundings import NO_CUT_MAG
from starkin.core.arrays import Array
from starkin.core.distance import MAG_PER_E_FOLD, PC_MAS, fading_mag
from starkin.io.isochrones import TURN_OFF, Isochrones
from starkin.kernels import isochrone_likelihood as k
from starkin.kernels.lanes import SINGLES

FEWEST_STARS = 10  # members with a colour
_FAINTEST_MAG = 19.5  # beyond it, Gaia's BP is biased (Riello et al. 2021)
_USED_SHARE = 0.9  # of the members, the brightest; membership grows incomplete towards the data's limit
_BRIGHTEST = 48  # members that are all used,
_MOST_STARS = 112  # among this many; the rest are an even sample
_EFFECTIVE_STARS = 50.0  # the models' faults are common to all stars, so that more than this add little
_FADINGS = np.linspace(0, 0.2, 5)  # for each mag
_OUTLIERS = 0.05  # of the true members lie anywhere, by bad photometry or odd evolution
_OUTLIER_COLOURS = 1.5  # mag, over which they and the interlopers are spread
_THINNING = 7  # of the draws, where each costs time
_OTHER_CURVES = 8  # which give the error that the isochrone adds to a mass, to a quarter of itself
_HOPELESS = 15.0  # a prior is dropped if all of its first draws fall this far short of another's posterior
_LEAST_ON_SEQUENCE = 0.5  # an isochrone that accounts for a smaller share of the members gives no age

# What the models may be wrong by, in common to all stars.
AGE_FLOOR = 0.1  # dex
EXTINCTION_FLOOR = (0.08, 0.06)  # mag, and a share of A_V since the law varies (Schlafly et al. 2016)
METALLICITY_FLOOR = 0.15  # dex
_METALLICITY_SHRINKAGE = 0.5  # a metallicity is given if the data shrink the prior's width this far
_EVEN = np.linspace(0, 1, 101)


@dataclass(frozen=True)
class Photometry:
    """The members that are fitted."""

    stars: Array  # (2, stars): G and colour, padded to whole vectors
    on: Array  # a star's likelihood is on · p(G, c) + off,
    off: Array
    weights: Array  # to this power
    limits: tuple[float, float]  # the brightest G that the data could hold, and the faintest that is used
    depth: float  # their remaining scatter in distance modulus, mag
    fading: float  # the stars' weights fall by exp(-fading) for each magnitude, as if so many fewer were seen


@dataclass(frozen=True)
class IsochroneFit:
    curve: Array  # the best isochrone as it is seen: rows of initial mass, G and colour
    is_like_a_globular: bool  # in age and metallicity
    limits: tuple[float, float]  # the G between which the members are taken to be complete
    log_age: Measured
    extinction: Measured
    metallicity: Measured
    modulus: Measured
    other_curves: Array  # (draws, 3, points): a few that the errors allow, the models' own included


def at_one_distance(found: Candidate) -> tuple[Array, float]:
    """Each star's G if it were at the object's centre, and the members' scatter in distance modulus that is left."""
    body = found.body
    stars = found.stars
    depth = 0.0 if body.space else body.relative_depth
    trust = (
        np.isfinite(stars["parallax"]) * (depth * body.parallax) ** 2 / (body.depth**2 + stars["parallax_error"] ** 2)
    )
    nearer = np.maximum(1 + trust * np.nan_to_num(stars["parallax"] / body.parallax - 1), 0.5)
    # A star of a moving group, or one that is out in the tails, has a distance of its own.
    distances = found.detail("distance_pc")
    has_own = np.isfinite(distances) & ((found.probability < LISTED) | bool(body.space))
    nearer = np.where(has_own, PC_MAS / body.parallax / distances, nearer)
    left = depth * np.sqrt(1 - np.average(trust, weights=found.probability)) if depth else 0.0
    return stars["mag"] + fading_mag(nearer), float(MAG_PER_E_FOLD * left)


def _weights(magnitude: Array, counts: Array) -> tuple[Array, float]:
    """Weights for stars that each stand for so many, and their fading. The brightest counts once, and N of them count
    N · E / (N + E) times, where E = _EFFECTIVE_STARS. The faint ones give way, since the models are worst for them.
    """
    effective = counts.sum() * _EFFECTIVE_STARS / (counts.sum() + _EFFECTIVE_STARS)
    fainter = magnitude - magnitude[0]
    totals = np.exp(-_FADINGS[:, None] * fainter) @ counts
    fading = float(np.interp(-effective, -totals, _FADINGS))
    weights = counts * np.exp(-fading * fainter)
    return weights * effective / weights.sum(), fading


def _photometry(found: Candidate, in_field: Array | None, brightest: float) -> Photometry | None:
    magnitude, depth = at_one_distance(found)
    usable = (found.probability >= MEMBER) & (found.stars["gaia_bands"] > 0) & np.isfinite(found.stars["color"])
    order = np.flatnonzero(usable & (magnitude < _FAINTEST_MAG))
    order = order[np.argsort(magnitude[order], kind="stable")]
    if not found.body.space:  # a moving group's faintest stars are its nearest, and tell most about its age
        order = order[: max(int(_USED_SHARE * len(order)), FEWEST_STARS)]
    if len(order) < FEWEST_STARS:
        return None
    # Beyond the brightest, the steps in rank lengthen evenly in the logarithm. Each star stands for its step.
    edges = np.arange(len(order) + 1)
    if len(order) > _MOST_STARS:
        faint = np.geomspace(_BRIGHTEST, len(order), _MOST_STARS - _BRIGHTEST + 1).round().astype(int)
        edges = np.unique(np.r_[edges[:_BRIGHTEST], faint])
    chosen = order[(edges[:-1] + edges[1:]) // 2]
    limit = float(magnitude[order[-1]])
    # The cut was made in G as it is seen, and so moves with the stars when they are brought to one distance.
    brightest = float(min(brightest + np.median((magnitude - found.stars["mag"])[order]), magnitude[order[0]]))
    weights, fading = _weights(magnitude[chosen], np.diff(edges))
    padding = 0, -len(chosen) % SINGLES
    chosen = np.pad(chosen, padding, "edge")
    on = (1 - _OUTLIERS) * found.probability[chosen]
    interlopers = 1 / _OUTLIER_COLOURS if in_field is None else in_field[chosen]
    off_by_colour = _OUTLIERS * found.probability[chosen] / _OUTLIER_COLOURS
    off_by_colour += (1 - found.probability[chosen]) * interlopers
    off = off_by_colour / (limit - magnitude[order[0]] + 1)
    rows = [magnitude[chosen], found.stars["color"][chosen]], on, off, np.pad(weights, padding)
    stars, on, off, weights = (np.array(values, np.float32) for values in rows)
    return Photometry(stars, on, off, weights, (brightest, limit), depth, fading)


def _on_sequence(grid: Isochrones, populations: Array, photometry: Photometry) -> Array:
    """(populations, stars): the part of each star's likelihood that comes from the isochrone."""
    places = places_in(grid, populations)
    at_stars = k.densities(pieces_of(grid), places, populations, photometry.stars, photometry.limits, photometry.depth)
    return photometry.on * at_stars


def _draws(grid: Isochrones, photometry: Photometry, priors: list[Prior]) -> tuple[Array, Population, Prior]:
    """Populations from the posterior, among which each prior has its share; and the best one of the likeliest prior."""

    def log_likelihood(prior: Prior, cube: Array) -> Array:
        return np.log(_on_sequence(grid, prior.populations(cube), photometry) + photometry.off) @ photometry.weights

    results = []
    needed = -np.inf
    for prior in priors:
        if posterior := draw_posterior(partial(log_likelihood, prior), len(Population._fields), needed):
            results.append((prior, posterior))
            needed = max(needed, np.median(posterior.log_likelihoods) - _HOPELESS)
    shares = softmax([np.log(prior.share) + posterior.log_evidence for prior, posterior in results])
    draws = [
        prior.populations(posterior.points[: round(share * len(posterior.points))])
        for share, (prior, posterior) in zip(shares, results)
    ]
    prior, posterior = results[shares.argmax()]
    (best,) = prior.populations(posterior.points[[posterior.log_likelihoods.argmax()]])
    return np.concatenate(draws), Population(*best), prior


def _other_curves(grid: Isochrones, draws: Array) -> Array:
    """Of evenly chosen draws, which are made older and younger in turn by the floor on an age's error."""
    chosen = draws[np.linspace(0, len(draws) - 1, _OTHER_CURVES).astype(int)]
    shifts = np.resize([-AGE_FLOOR, AGE_FLOOR], _OTHER_CURVES)
    chosen[:, 0] = np.clip(chosen[:, 0] + shifts, grid.log_ages[0], grid.log_ages[-1])
    return np.array([curve(grid, Population(*one)) for one in chosen], np.float32)


def fit_isochrone(
    found: Candidate, parallax: Measured, grid: Isochrones, in_field: Array | None = None, brightest: float = NO_CUT_MAG
) -> IsochroneFit | None:
    """None if too few members have Gaia's colours, or if no isochrone accounts for them.

    `in_field` is p(colour | magnitude) of an interloper, at each star. Without it, they may have any colour.
    `brightest` is the G at which the data were cut.
    """
    photometry = _photometry(found, in_field, brightest)
    if photometry is None:
        return None
    priors = priors_for(grid, found.body.centre, parallax, photometry.stars[1], photometry.fading)
    draws, best, prior = _draws(grid, photometry, priors)
    (on,) = _on_sequence(grid, np.array([best]), photometry)
    points = np.array(curve(grid, best))
    on_sequence = np.average(on / (on + photometry.off), weights=photometry.weights)
    if on_sequence < _LEAST_ON_SEQUENCE or points[1].min() >= photometry.limits[1]:
        return None
    log_age, metallicity, extinction = map(Measured.of, draws.T[: k.MODULUS])
    has_metallicity = metallicity.error < _METALLICITY_SHRINKAGE * Measured.of(prior.metallicities(_EVEN)).error
    # Globulars' giants look alike at any age, which would then merely repeat its prior.
    has_age = not prior.is_of_globulars or points[1, TURN_OFF] < photometry.limits[1]
    return IsochroneFit(
        curve=points,
        is_like_a_globular=prior.is_of_globulars,
        limits=photometry.limits,
        log_age=log_age.with_floor(AGE_FLOOR) if has_age else UNKNOWN,
        extinction=extinction.with_floor(np.hypot(EXTINCTION_FLOOR[0], EXTINCTION_FLOOR[1] * extinction.value)),
        metallicity=metallicity.with_floor(METALLICITY_FLOOR) if has_metallicity else UNKNOWN,
        modulus=prior.true_modulus(draws[::_THINNING, k.MODULUS]),
        other_curves=_other_curves(grid, draws),
    )
