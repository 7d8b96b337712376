"""Make a real table fit to compare: one kind of star, no trends with the photosphere, no artefacts of a pipeline."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from starkin.chemistry.calibration import DWARF_TEFFS, GIANT_LOGG, Calibration, are_dwarfs, shipped
from starkin.chemistry.space import Space, fill_missing, make_space, with_real_scatter
from starkin.core.arrays import Array
from starkin.core.errors import require
from starkin.io.abundances import Abundances
from starkin.io.ledger import Ledger
from starkin.io.rounding import blurred, rounding_steps

FEWEST_STARS = 50
FEWEST_ELEMENTS = 3
_CALIBRATED_SHARE = 0.5  # of the elements must be calibrated for dwarfs, for those to be kept beside giants
_COMMON_SHARE = 0.3  # of the stars must have an element, and of the elements a star
_GOOD_SNR = 70.0
_EVOLVED_DEX = 0.025  # the scatter in [C/N] that Teff and log g must explain
_SOLAR_C_OVER_N = 4.0
_FINEST_STEP = 1e-4  # dex
_COARSE_STEP = 0.005  # dex; a finer lattice is lost in the errors
_STEPS_IN_SPREAD = 4.0  # with fewer, a distribution's own peak looks like a pile-up
_LEVELS_BESIDE = 4  # values on each side show how many stars one usually has:
_USUAL_RANK = 6  # the third most of those nine, so that two pile-ups side by side are still seen
_PILE_SIGMAS = 6  # of Poisson's noise, since a table has many thousands of values
_PILE_MARGIN = 4  # stars, for that noise's long tail at low counts
_DECIMALS = 6  # beyond which numbers differ only by the rounding of arithmetic
_POOR_SNR_SHARE = 0.6  # of the median signal-to-noise is asked for, if that is below _GOOD_SNR
_LEAST_SPREADS = np.array([1, 0.001])  # in Teff (K) and log g (dex), so that a constant one stays 0
_MOST_STANDARD = 7  # standard deviations of either, to which a trend is carried
_TREND_STARS = 10.0  # hold each term of a trend towards 0
_RATIO_NOISE_DEX = 0.5  # over the root of the number of stars, is the trend in [C/N] that chance gives


def named(elements: Sequence[str]) -> str:
    return ", ".join("C+N" if element == "cn" else element.title() for element in elements)


def choose_elements(stars: Abundances, wanted: Sequence[str] | None, least_share: float, label: str) -> list[str]:
    """Those asked for, or else those that vary and that enough of the stars have."""
    require(
        len(stars) >= FEWEST_STARS, f"{label} has too few stars to tag: {len(stars)} usable, of {FEWEST_STARS} needed."
    )
    varies = np.fmax.reduce(stars.values, axis=0) > np.fmin.reduce(stars.values, axis=0)
    shares = dict(zip(stars.elements, np.isfinite(stars.values).mean(axis=0) * varies))
    for element in wanted or []:
        has = named([name for name, share in shares.items() if share])
        require(shares.get(element), f"{label} has no values of {element!r} that vary. Its elements are: {has}.")
    chosen = [name for name, share in shares.items() if (name in wanted if wanted else share >= least_share)]
    needed = 2 if wanted else FEWEST_ELEMENTS
    require(
        len(chosen) >= needed,
        f"{label} has too few elements to tag: {named(chosen) or 'none'}, of {needed} needed. Columns should be named "
        "like mg_h or mg_fe; name others with --column mg_fe=NAME.",
    )
    return chosen


def can_mix_phases(stars: Abundances, wanted: Sequence[str] | None, survey: str) -> bool:
    """Has the survey's calibration put its dwarfs on the giants' scale, in most of the elements?"""
    common = [
        name for name, share in zip(stars.elements, np.isfinite(stars.values).mean(axis=0)) if share > _COMMON_SHARE
    ]
    calibrated = shipped()[survey].dwarfs if survey in shipped() else {}
    return bool(common and np.mean([name in calibrated for name in wanted or common]) >= _CALIBRATED_SHARE)


def like_with_like(stars: Abundances, mixes_phases: bool, ledger: Ledger) -> Abundances:
    """One evolutionary phase unless the calibration allows both, at good signal-to-noise."""
    kept = np.ones(len(stars), bool)
    giants = stars.logg < GIANT_LOGG
    dwarfs = are_dwarfs(stars)
    if mixes_phases and giants.any() and dwarfs.any():
        is_calibrated = (stars.teff >= DWARF_TEFFS[0]) & (stars.teff <= DWARF_TEFFS[-1])
        kept = ledger.keep(kept, giants | (dwarfs & is_calibrated), "neither giants nor dwarfs of a calibrated Teff")
        ledger.note(f"Giants were kept, and dwarfs of {DWARF_TEFFS[0]:.0f} to {DWARF_TEFFS[-1]:.0f} K on their scale.")
    elif np.isfinite(stars.logg).mean() > 0.5:
        phase, chosen = ("giants", giants) if giants.sum() >= dwarfs.sum() / 2 else ("dwarfs", dwarfs)
        kept = ledger.keep(kept, chosen, f"not {phase}")
        ledger.note(f"Only {phase} were kept: log g {'below' if phase == 'giants' else 'from'} {GIANT_LOGG}.")
    if np.isfinite(stars.snr).mean() > 0.5:
        least = min(_GOOD_SNR, np.nanmedian(stars.snr) * _POOR_SNR_SHARE)
        kept = ledger.keep(kept, ~(stars.snr < least), "of low signal-to-noise")
        ledger.note(f"Only stars with a signal-to-noise of {least:.0f} or more were kept.")
    return stars.take(kept)


def with_guests(stars: Abundances, guests: Abundances) -> Abundances:
    """The survey's stars and then these, in the survey's elements.

    A trend cannot be carried beyond the survey's own stars, so a guest outside their range has its photosphere dropped.
    """
    columns = [guests.elements.index(name) if name in guests.elements else -1 for name in stars.elements]
    values, errors = (np.c_[own, np.full(len(guests), np.nan)][:, columns] for own in (guests.values, guests.errors))
    is_within = np.ones(len(guests), bool)
    for theirs, own in (stars.teff, guests.teff), (stars.logg, guests.logg):
        is_within &= (own >= np.fmin.reduce(theirs)) & (own <= np.fmax.reduce(theirs))
    teff, logg = (np.where(is_within, own, np.nan) for own in (guests.teff, guests.logg))
    theirs = stars.row, stars.values, stars.errors, stars.teff, stars.logg, stars.snr
    return Abundances(
        stars.elements, *map(np.concatenate, zip(theirs, (-1 - guests.row, values, errors, teff, logg, guests.snr)))
    )


def note_left_out(stars: Abundances, kept: Sequence[str], wanted: Sequence[str] | None, ledger: Ledger) -> None:
    reasons = []
    for element, values in zip(stars.elements, stars.values.T):
        share = np.isfinite(values).mean()
        if element not in kept:
            is_constant = share and not np.fmax.reduce(values) > np.fmin.reduce(values)
            cause = "not in --elements" if wanted else "constant" if is_constant else f"in {share:.0%} of the stars"
            reasons.append(f"{named([element])} ({cause})")
    if reasons:
        ledger.note(f"Elements left out of the fit: {', '.join(reasons)}.")


def _pile_height(usual: Array | int) -> Array:
    """The count of one value above which it is a pile-up: twice the usual, and more than noise could add."""
    return 2 * usual + _PILE_SIGMAS * np.sqrt(usual) + _PILE_MARGIN


def _are_piled(column: Array, steps: Array) -> Array:
    """Which values are far commoner than those beside them that were rounded alike."""
    column = np.round(column, _DECIMALS)
    are_piled = np.zeros(len(column), bool)
    for step in np.unique(steps):
        own = (steps == step) & np.isfinite(column)
        levels, counts = np.unique(column[own], return_counts=True)
        if len(levels) > 1 and counts.max() > _pile_height(1) and column[own].std() > _STEPS_IN_SPREAD * step:
            around = sliding_window_view(np.pad(counts, _LEVELS_BESIDE, mode="reflect"), 2 * _LEVELS_BESIDE + 1)
            usual = np.partition(around, _USUAL_RANK, axis=1)[:, _USUAL_RANK]
            are_piled |= own & np.isin(column, levels[counts > _pile_height(usual)])
    return are_piled


def _without_artefacts(stars: Abundances, rng: np.random.Generator, ledger: Ledger) -> Abundances:
    """Stars that share a value exactly are not thereby siblings.

    A pile-up at one value is a limit of the pipeline's grid, and becomes missing. Rounded values are spread over their
    step. Both are looked for in [X/Fe] too, since that is what most pipelines fit.
    """
    values = stars.values.copy()
    errors = stars.errors.copy()
    for j, element in enumerate(stars.elements):
        columns = [stars.values[:, j]]
        if element != "fe" and "fe" in stars.elements:
            columns.append(stars.values[:, j] - stars.values[:, stars.elements.index("fe")])
        steps = [rounding_steps(column, _FINEST_STEP) for column in columns]
        are_piled = np.any([_are_piled(*pair) for pair in zip(columns, steps)], axis=0)
        if are_piled.any():
            values[are_piled, j] = np.nan
            ledger.note(f"{named([element])} piles up at single values, which were treated as missing.")
        coarsest = np.max(steps, axis=0)
        coarsest[coarsest < _COARSE_STEP] = 0
        if coarsest.any():
            values[:, j], errors[:, j] = blurred(values[:, j], errors[:, j], coarsest, rng)
            ledger.note(f"Abundances were rounded to {coarsest.max():g} dex, which was added to their errors.")
    return replace(stars, values=values, errors=errors)


def standard_photospheres(stars: Abundances) -> Array:
    both = np.ma.masked_invalid(np.column_stack([stars.teff, stars.logg]))
    standard = np.round(both - both.mean(axis=0), _DECIMALS) / (both.std(axis=0) + _LEAST_SPREADS)
    return np.clip(np.ma.filled(standard, 0.0), -_MOST_STANDARD, _MOST_STANDARD)


def quadratic(photospheres: Array) -> Array:
    t, g = photospheres.T
    return np.column_stack([t, g, t * t, t * g, g * g])


def _trends(stars: Abundances) -> Array:
    """Each element's trend with Teff and log g at fixed metallicity, for each star."""
    terms = quadratic(standard_photospheres(stars))
    terms -= terms.mean(axis=0)
    values = fill_missing(stars.values)[0]
    metals = values[:, stars.elements.index("fe")] if "fe" in stars.elements else values.mean(axis=1)
    metals = metals - metals.mean()
    design = np.c_[terms, np.ones(len(stars)), metals, metals**2]
    holding = np.where(np.arange(design.shape[1]) < terms.shape[1], _TREND_STARS, 1e-9)
    slopes = np.linalg.solve(design.T @ design + np.diag(holding), design.T @ values)
    return terms @ slopes[: terms.shape[1]]


def _calibrated_trends(stars: Abundances, calibration: Calibration | None) -> Array:
    """As the calibration has them. For other elements they are the survey's own, on top of iron's."""
    trends = _trends(stars)
    if calibration and calibration.trends and np.isfinite(stars.teff + stars.logg).any():
        for at, element in enumerate(stars.elements):
            is_known = element in calibration.trends
            trends[:, at] = (
                calibration.trend(element, stars) if is_known else trends[:, at] + calibration.trend("fe", stars)
            )
    return trends


def _dwarfs_among_giants(stars: Abundances, calibration: Calibration | None) -> tuple[Abundances, Array]:
    """The stars without what dwarfs are not calibrated in, and the factors on each value's variance."""
    is_dwarf = are_dwarfs(stars)[:, None]
    if not (calibration and calibration.dwarfs and 0 < is_dwarf.sum() < np.isfinite(stars.logg).sum()):
        return stars, np.ones(stars.values.shape)
    ratios = np.array([calibration.dwarfs.get(element, np.nan) for element in stars.elements])
    values = np.where(is_dwarf & np.isnan(ratios), np.nan, stars.values)
    return replace(stars, values=values), np.where(is_dwarf, np.nan_to_num(ratios, nan=1) ** 2, 1)


def _without_dredge_up(stars: Abundances, fitted: list[str], ledger: Ledger) -> tuple[Abundances, list[str]]:
    """Mixing turns carbon into nitrogen as a giant climbs, and leaves their sum alone."""
    if "c" not in fitted or "n" not in fitted:
        return stars, fitted
    c = stars.elements.index("c")
    n = stars.elements.index("n")
    trends = _trends(stars)
    if np.std(trends[:, c] - trends[:, n]) < _EVOLVED_DEX + _RATIO_NOISE_DEX / np.sqrt(len(stars)):
        return stars, fitted
    ledger.note("C and N were left out, as [C/N] changes with Teff and log g here; their sum was used.")
    rest = [element for element in stars.elements if element not in ("c", "n")]
    if "cn" in rest:
        return stars.only(rest), [element for element in fitted if element in rest]
    values = stars.values.copy()
    weight = _SOLAR_C_OVER_N / (1 + _SOLAR_C_OVER_N)
    values[:, c] = np.log10(weight * 10 ** values[:, c] + (1 - weight) * 10 ** values[:, n])
    stars = replace(stars, values=values, elements=tuple("cn" if name == "c" else name for name in stars.elements))
    return stars.only(["cn", *rest]), ["cn", *(element for element in fitted if element in rest)]


def prepare(
    stars: Abundances, wanted: Sequence[str] | None, label: str, survey: str, mixes_phases: bool, ledger: Ledger
) -> tuple[Abundances, Space, Array]:
    """The stars that are kept, their space in every element worth having, and which of those are to be fitted.

    `survey` is the title by which a calibration is found.
    """
    fitted = choose_elements(stars, wanted, _COMMON_SHARE, label)
    has_spare = len(fitted) < len(stars.elements) > FEWEST_ELEMENTS
    common = choose_elements(stars, None, _COMMON_SHARE, label) if has_spare else []
    note_left_out(stars, fitted, wanted, ledger)
    stars = stars.only([name for name in stars.elements if name in fitted + common])
    stars = _without_artefacts(stars, np.random.default_rng(0), ledger)
    if not wanted:
        stars, fitted = _without_dredge_up(stars, fitted, ledger)
    calibration = shipped().get(survey)
    stars, factors = _dwarfs_among_giants(stars, calibration if mixes_phases else None)
    is_measured = np.isfinite(stars.only(fitted).values).mean(axis=1) >= _COMMON_SHARE
    kept = ledger.keep(np.ones(len(stars), bool), is_measured, "with under a third of the elements")
    stars = stars.take(kept)
    choose_elements(stars, stars.elements, 0, label)

    photospheres = standard_photospheres(stars)
    has_photospheres = photospheres.any()
    ledger.note(
        "Trends with Teff and log g were removed."
        if has_photospheres
        else "There is no Teff or log g to remove trends by."
    )
    space = make_space(stars.values - _calibrated_trends(stars, calibration), stars.errors, photospheres, snr=stars.snr)
    space = with_real_scatter(replace(space, relative=space.relative * factors[kept]), stars.elements, survey)
    return stars, space, np.isin(stars.elements, fitted)
