"""A chemical space learned from spectra alone: the default one, and the paper's."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement, islice

import numpy as np

from starkin.chemistry.components import Components, fit_components
from starkin.chemistry.prepare import FEWEST_STARS, quadratic, standard_photospheres
from starkin.chemistry.space import Space, make_space
from starkin.core.arrays import Array
from starkin.core.errors import require
from starkin.io.abundances import Abundances
from starkin.io.ledger import Ledger
from starkin.io.spectra import BLOCK, Block, Spectra
from starkin.runs.threads import count_workers, map_threads, with_progress

PAPER_COMPONENTS = 30
MASKS = ("interpolate", "pairwise", "common")
MOST_RESIDUALS = 60_000  # whole spectra that are compared pair by pair
_SAMPLE = 15_000  # stars that the components are learned on
_MOST_COMPONENTS = 40
_MOST_DIMENSIONS = 32  # of the space that is tagged
_LEADING = 3  # components, whose cross terms with the photosphere are taken out
_LEAK = 0.005  # of the strongest component's spread is in every other, however small the noise
_LEAST_SHARE = 0.02  # of a dimension's residual scatter is taken for error, since that is mostly signal here
_FEWEST_PIXELS = 50
_USABLE_SHARE = 0.25  # of a spectrum's pixels must be good
_FEWEST_FOR_CUBIC = 1000  # stars, for a cubic in Teff and log g; fewer get a quadratic
_DOUBTED = 1.3  # a value counts less if its error is over so many times what its star and its pixel imply
_CLEAN_SHARE = 0.2  # the quantile of a star's errors that sets its factor,
_STAR_FACTORS = (1e-3, 1e3)  # within these limits
_MASKED_ERROR = 1e9  # stands for the infinite error of a pixel that is masked
_ABOVE_EDGE = 1.1  # a component is kept if its variance is so many times the most that noise gives,
_ABOVE_ERRORS = 1.5  # and a dimension if its variance is so many times that of the errors
_WINDOW = 240  # pixels of each spectrum that are kept for the report,
_SHOWN = slice(1, 8)  # where these components are strongest; the first is mostly metallicity
_MOST_BLOCKS = 8  # of spectra in memory at once
_STARS_FOR_A_LEADING = 100  # component, to fit its cross terms
_PIXEL_SAMPLE = 500  # stars, on which each pixel's usual error is measured
_PIXEL_STRIDE = 10  # one pixel in so many measures a star's


@dataclass(frozen=True)
class Reduced:
    """Spectra as coordinates, and what the report shows of them."""

    stars: Abundances
    components: Components
    window: slice
    excerpts: Array  # each star's flux in that window


class Reader:
    """Reads the chosen stars' spectra: once for a sample to learn from, and again to reduce them all."""

    def __init__(self, spectra: Spectra, stars: Abundances, ledger: Ledger, workers: int | None) -> None:
        self.spectra = spectra
        self.stars = stars
        self.workers = workers
        chosen = np.zeros(len(stars), bool)
        chosen[np.random.default_rng(0).permutation(len(stars))[:_SAMPLE]] = True
        place = np.cumsum(chosen) - 1
        usable = np.zeros(len(stars), bool)
        self.flux: Array = np.empty(0)
        self.error: Array = np.empty(0)
        self.always_good: Array = np.empty(0, bool)
        for at, flux, error in self._blocks("Reading spectra"):
            if not len(self.flux):
                self.flux, self.error = (np.zeros((chosen.sum(), flux.shape[1]), kind) for kind in ("f4", "f4"))
                self.always_good = np.ones(flux.shape[1], bool)
            usable[at] = (good := np.isfinite(error)).mean(axis=1) > _USABLE_SHARE
            self.always_good &= good[usable[at]].all(axis=0)
            self.flux[place[at[chosen[at]]]] = flux[chosen[at]]
            self.error[place[at[chosen[at]]]] = error[chosen[at]]
        self.stars = stars.take(ledger.keep(np.ones(len(stars), bool), usable, "without a usable spectrum"))
        label = spectra.columns.label
        require(
            len(self.stars) >= FEWEST_STARS,
            f"{label} has too few stars to tag: {len(self.stars)} usable "
            f"spectra, of {FEWEST_STARS} needed. {ledger.summary()}",
        )
        require(len(self.always_good) >= _FEWEST_PIXELS, f"{label}: a spectrum needs {_FEWEST_PIXELS} pixels or more.")
        self.sample = np.flatnonzero(chosen[usable])
        if not usable.all():
            self.flux = self.flux[usable[chosen]]
            self.error = self.error[usable[chosen]]

    def _blocks(self, doing: str) -> Iterator[Block]:
        """With each row's place among the stars."""
        places = np.full(len(self.spectra.columns), -1)
        places[self.stars.row] = np.arange(len(self.stars))
        for rows, flux, error in with_progress(self.spectra.blocks(), len(places) // BLOCK + 1, doing):
            wanted = places[rows] >= 0
            if wanted.any():
                yield (
                    (places[rows], flux, error) if wanted.all() else (places[rows][wanted], flux[wanted], error[wanted])
                )

    def reduce(self, components: Components, use: Callable[[Array, Array, Array], None]) -> Reduced:
        """Pass every block to `use`, as (places, flux, errors)."""
        sensitivity = np.convolve(
            (components.vectors[_SHOWN] ** 2).sum(axis=0), np.ones(min(_WINDOW, len(self.always_good))), "valid"
        )
        window = slice(int(sensitivity.argmax()), int(sensitivity.argmax()) + _WINDOW)
        excerpts = np.empty((len(self.stars), len(self.always_good[window])), np.float16)
        blocks = self._blocks("Reducing spectra")
        while batch := list(islice(blocks, min(count_workers(self.workers), _MOST_BLOCKS))):
            for at, flux, error in batch:
                excerpts[at] = np.where(np.isinf(error[:, window]), np.nan, flux[:, window])
            map_threads(lambda block: use(*block), batch, self.workers)
        return Reduced(self.stars, components, window, excerpts)


def _named(reduced: Reduced, values: Array, errors: Array) -> Reduced:
    names = tuple(f"pc{index + 1}" for index in range(values.shape[1]))
    return replace(reduced, stars=replace(reduced.stars, elements=names, values=values, errors=errors))


def _without_cross_terms(values: Array, photospheres: Array) -> Array:
    """A line's response to an element depends on the photosphere, so products of the leading components with Teff and
    log g show up in the later ones. What leaks into a component from itself is left to the calibration on clusters."""
    values = values.copy()
    for index in range(min(_LEADING, values.shape[1] - 1, len(values) // _STARS_FOR_A_LEADING)):
        leading = values[:, [index]] / values[:, index].std()
        later = values[:, index + 1 :]
        design = np.c_[leading * photospheres, leading, leading**2, photospheres, np.ones(len(values))]
        later -= design[:, :2] @ np.linalg.lstsq(design.T @ design, design.T @ later)[0][:2]
    return values


def _weigh_sample(reader: Reader) -> tuple[Array, Array]:
    """Split the errors into a factor for each pixel and one for each star, and give those.

    In place, the sample's flux is divided by both, and its errors become the trust in each value, from 0 to 1.
    """
    errors = reader.error
    pixel = np.quantile(errors[:: len(errors) // _PIXEL_SAMPLE + 1], 0.5, axis=0, method="lower")
    is_used = np.isfinite(pixel)
    require(
        is_used.sum() >= _FEWEST_PIXELS, f"{reader.spectra.columns.label}: nearly all pixels are masked in most stars."
    )
    finite = np.minimum(pixel, _MASKED_ERROR)
    star = np.quantile(errors[:, ::_PIXEL_STRIDE] / finite[::_PIXEL_STRIDE], _CLEAN_SHARE, axis=1, method="lower").clip(
        *_STAR_FACTORS
    )
    for at, factor in enumerate(star):
        errors[at] = np.minimum((_DOUBTED * factor * finite / errors[at]) ** 2, 1) * is_used
        reader.flux[at] /= pixel * factor
    return pixel, star


def _above_noise(fitted: Components, pixels: int, stars: int) -> tuple[Components, float]:
    """The components that noise alone could not give, and its variance σ². Its strongest component has the variance

    σ² (1 + √(pixels / stars))²    (Marchenko & Pastur 1967)
    """
    noise = max((fitted.total - fitted.variances.sum()) / max(pixels - len(fitted.variances), 1), 1e-12)
    edge = noise * (1 + np.sqrt(pixels / stars)) ** 2
    return fitted.first(max(int((fitted.variances > _ABOVE_EDGE * edge).sum()), 2)), noise


def learned_space(reader: Reader, seed: int, ledger: Ledger) -> tuple[Reduced, Space]:
    """Weighted by each pixel's error, free of cross terms with the photosphere, and cut at the noise."""
    photospheres = standard_photospheres(reader.stars)
    cubic = [np.prod(factors, axis=0) for factors in combinations_with_replacement(photospheres.T, 3)]
    cubic = cubic if len(reader.sample) > _FEWEST_FOR_CUBIC else []
    terms = np.column_stack([np.ones(len(photospheres)), quadratic(photospheres), *cubic])
    pixel, star = _weigh_sample(reader)
    own_terms = terms[reader.sample] / star[:, None]
    fitted = fit_components(reader.flux, reader.error, own_terms, _MOST_COMPONENTS, seed, reader.workers)
    del reader.flux, reader.error
    components, noise = _above_noise(fitted, int(np.isfinite(pixel).sum()), len(reader.sample))

    values, variances = np.empty((2, len(reader.stars), len(components.vectors)))

    def use(at: Array, flux: Array, error: Array) -> None:
        weights = np.square(np.minimum(pixel, _MASKED_ERROR) / error) * np.isfinite(pixel)
        values[at], covariance = components.project(flux / pixel, weights, terms[at])
        variances[at] = np.diagonal(covariance, axis1=1, axis2=2)

    reduced = reader.reduce(fitted, use)
    variances *= 1 if reader.spectra.has_errors else noise
    values = _without_cross_terms(values, photospheres)
    spreads, axes = np.linalg.eigh(np.cov(values.T))
    variances += _LEAK**2 * spreads[-1]
    above = spreads > _ABOVE_ERRORS * np.median(variances @ axes**2, axis=0)
    axes = axes[:, ::-1][:, : int(np.clip(above.sum(), 2, _MOST_DIMENSIONS))]
    values = (values - values.mean(axis=0)) @ axes
    errors = np.sqrt(variances @ axes**2)
    ledger.note(
        f"{len(components.vectors)} components stand above the noise, and {axes.shape[1]} "
        "remain once cross terms with the photosphere are removed."
    )
    return _named(reduced, values, errors), make_space(values, errors, photospheres, least_share=_LEAST_SHARE)


def paper_space(
    reader: Reader, masks: str, metallicity: Array | None, count: int, seed: int
) -> tuple[Reduced, Array | None]:
    """The paper's section 2.2: components of the residuals from a quadratic; if `count` is 0, those residuals too.

    The residuals have NaN where a pixel stays masked. `masks` is one of the three treatments of its section 4.4.1.
    """
    stars = reader.stars
    flux = reader.flux
    good = np.isfinite(reader.error)
    require(
        count or len(stars) <= MOST_RESIDUALS,
        f"--components 0 compares whole spectra, and takes at most {MOST_RESIDUALS:,}. Use --where to choose some.",
    )
    photospheres = standard_photospheres(stars)
    teff = np.sort(stars.teff[reader.sample])
    terms = np.c_[np.ones(len(stars)), quadratic(photospheres)]
    if metallicity is not None:
        terms = np.c_[terms, metallicity[:, None] * np.c_[terms[:, :3], metallicity]]
    pixels = reader.always_good if masks == "common" else good.any(axis=0)
    require(
        pixels.sum() >= _FEWEST_PIXELS,
        f"Only {pixels.sum()} pixels are good in every star. Use --masks interpolate or pairwise.",
    )
    order = np.argsort(stars.teff[reader.sample], kind="stable")
    if masks == "interpolate":
        for column in np.flatnonzero(pixels & ~good.all(axis=0)):
            known = good[order, column]
            flux[order[~known], column] = np.interp(teff[~known], teff[known], flux[order[known], column])
        good[:] = True
    del reader.error
    components = fit_components(
        flux, good & pixels, terms[reader.sample], count or PAPER_COMPONENTS, seed, reader.workers
    )
    values = np.empty((len(stars), len(components.vectors)))
    residuals = np.empty((len(stars), flux.shape[1]), np.float32) if not count else None

    def use(at: Array, block: Array, error: Array) -> None:
        kept = np.isfinite(error) & pixels
        if masks == "interpolate":
            rows, columns = np.nonzero(~kept)
            lower, share = np.divmod(np.interp(stars.teff[at], teff, np.arange(len(teff))), 1)
            below = order[lower.astype(int)]
            above = order[np.minimum(lower.astype(int) + 1, len(teff) - 1)]
            block[rows, columns] = (
                flux[below[rows], columns] * (1 - share[rows]) + flux[above[rows], columns] * share[rows]
            )
            kept[:] = pixels
        left = np.where(kept, block - terms[at].astype(np.float32) @ components.trend, np.float32(0))
        values[at] = (
            components.project(block, kept.astype(np.float32), terms[at])[0]
            if masks == "pairwise"
            else left @ components.vectors.T
        )
        if residuals is not None:
            residuals[at] = np.where(kept | (masks != "pairwise"), left, np.nan)

    return _named(reader.reduce(components, use), values, values * np.nan), residuals
