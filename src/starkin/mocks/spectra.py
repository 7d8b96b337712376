"""Spectra from a polynomial in Teff, log g and the abundances (Price-Jones & Bovy 2019, section 2.2.3)."""

import json
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
from astropy.table import Table

from starkin.core.arrays import Array
from starkin.core.errors import require
from starkin.io.apogee import WAVELENGTH
from starkin.io.elements import ELEMENTS
from starkin.io.read import reading
from starkin.mocks.survey import Population, truth_table

ALPHA = ("o", "mg", "si", "s", "ca", "ti")
# The Cannon's quadratic in four labels (Ness et al. 2015), and the offsets taken off those labels.
OFFSETS = {"teff": 4500.0, "logg": 2.0, "fe_h": -0.3, "alpha_fe": 0.05}
_WINDOW_WIDTHS = 1.5  # of a line, to each side, are its element's window
_MASKED_RUN = 8  # pixels are masked together, as a sky line's are
_MOST_EXPONENT = 50  # at which a line's Gaussian is held, so that it does not underflow
_MOST_NOISE = 0.3  # of the continuum
_LEAST_QUOTED_NOISE = 1e-5  # since a pixel with an error of 0 would be taken for a masked one
_MOST_MASKED = 0.7  # of the pixels
_LABELS = list(OFFSETS)
QUADRATIC = ["1", *_LABELS, *(f"{a}*{b}" for i, a in enumerate(_LABELS) for b in _LABELS[i:])]


@dataclass(frozen=True)
class SpectralModel:
    terms: list[str]  # products of labels, such as "teff*mg_fe"
    coefficients: Array  # (terms, pixels)
    offsets: dict[str, float]

    @classmethod
    def compose(cls, quadratic: Array, windows: dict[str, Array]) -> SpectralModel:
        """In its windows, an element that departs from iron (or from alpha) acts as a change of metallicity would.

        Windows are fitting weights of any scale. Each is scaled to peak at 1, where a line is the element's alone.
        """
        terms = list(QUADRATIC)
        rows = list(quadratic)
        for element, window in windows.items():
            own = f"{element}_alpha" if element in ALPHA else f"{element}_fe"
            for term, row in zip(QUADRATIC, quadratic):
                factors = term.split("*")
                power = factors.count("fe_h")
                if power and element != "fe":  # the term's derivative by [Fe/H]
                    factors.remove("fe_h")
                    terms.append("*".join([own, *factors]))
                    rows.append(power * row * window / window.max())
        return cls(terms, np.array(rows), OFFSETS)

    @classmethod
    def built_in(cls) -> SpectralModel:
        lines = line_list()
        profiles = line_profiles(np.array(lines["pixel"]), np.array(lines["width"]))
        quadratic = np.array(lines["sensitivities"]).T @ profiles
        quadratic[0] += lines["continuum"]
        return cls.compose(quadratic, element_windows())

    @classmethod
    def load(cls, path: Path) -> SpectralModel:
        """From an .npz file with `terms` and `coefficients`, and optionally `labels` with their `offsets`."""
        with reading(path), np.load(path) as file:
            offsets = dict(zip(file.get("labels", []), file.get("offsets", []), strict=True))
            model = cls([str(term) for term in file["terms"]], file["coefficients"].astype(float), offsets)
        fits = model.coefficients.ndim == 2 and len(model.coefficients) == len(model.terms)
        require(
            fits and np.isfinite(model.coefficients).all(),
            f"{path}: coefficients must be finite, with a row for each term.",
        )
        return model

    def design(self, population: Population) -> Array:
        """Each star's value of each term."""
        given = dict(zip(population.elements, population.abundances.T))
        iron = given.get("fe", population.abundances.mean(axis=1))
        alpha = np.mean([given[name] for name in ALPHA if name in given] or [iron], axis=0) - iron
        labels = {
            "1": np.ones(len(iron)),
            "teff": population.photospheres[:, 0],
            "logg": population.photospheres[:, 1],
            "alpha_fe": alpha,
        }
        for element in ELEMENTS:  # one that the giants lack follows iron, or alpha
            value = given.get(element, iron + alpha * (element in ALPHA))
            labels |= {f"{element}_h": value, f"{element}_fe": value - iron, f"{element}_alpha": value - iron - alpha}
        for term in self.terms:
            for name in term.split("*"):
                require(
                    name in labels,
                    f"The spectral model has an unknown label {name!r}. Labels are like teff, logg, fe_h or mg_fe.",
                )
        return np.column_stack(
            [np.prod([labels[n] - self.offsets.get(n, 0) for n in term.split("*")], axis=0) for term in self.terms]
        )


@cache
def line_list() -> dict[str, Any]:
    return dict(json.loads((files("starkin.mocks") / "lines.json").read_text()))


def line_profiles(pixels: Array, widths: Array) -> Array:
    """Gaussians (lines, all pixels) that peak at 1. Their places and widths are in pixels."""
    return np.exp(
        -np.minimum(((np.arange(len(WAVELENGTH)) - pixels[:, None]) / widths[:, None]) ** 2 / 2, _MOST_EXPONENT)
    )


def element_windows() -> dict[str, Array]:
    """Where the built-in model's lines belong to each element, with a weight from 0 to 1."""
    lines = line_list()
    windows: dict[str, Array] = {}
    for pixel, width, element, share in zip(*(lines[name] for name in ("pixel", "width", "element", "share"))):
        if element:
            near = np.abs(np.arange(len(WAVELENGTH)) - pixel) <= _WINDOW_WIDTHS * width
            windows[element] = np.maximum(windows.get(element, 0), share * near)
    return windows


@dataclass(frozen=True)
class MockSpectra:
    """Made a block at a time, each from its own random numbers."""

    truth: Table
    design: Array
    model: SpectralModel
    noise: float
    masked: float
    seed: int

    @classmethod
    def of(cls, population: Population, model: SpectralModel, noise: float, masked: float, seed: int) -> MockSpectra:
        require(
            0 <= noise <= _MOST_NOISE and 0 <= masked <= _MOST_MASKED,
            f"--noise must be between 0 and {_MOST_NOISE}, and --masked between 0 and {_MOST_MASKED}.",
        )
        return cls(truth_table(population), model.design(population), model, noise, masked, seed)

    def block(self, rows: slice) -> Table:
        rng = np.random.default_rng([self.seed, 1, rows.start])
        table = self.truth[rows]
        flux = (self.design[rows] @ self.model.coefficients).astype(np.float32)
        flux += np.float32(self.noise) * rng.standard_normal(flux.shape, np.float32)
        if self.masked:
            runs = rng.random((len(flux), flux.shape[1] // _MASKED_RUN + 1), np.float32) < self.masked
            flux[np.repeat(runs, _MASKED_RUN, axis=1)[:, : flux.shape[1]]] = np.nan
        table.add_columns(
            [flux, np.full_like(flux, max(self.noise, _LEAST_QUOTED_NOISE))], names=["flux", "flux_err"], copy=False
        )
        return table
