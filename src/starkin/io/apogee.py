"""APOGEE's pixel grid, and its apStar and aspcapStar files."""

import re
from pathlib import Path

import numpy as np
from astropy.io import fits

from starkin.core.arrays import Array

FILE_PIXELS = 8575
DETECTORS = (slice(322, 3242), slice(3648, 6048), slice(6412, 8306))  # the 7,214 pixels that all releases cover
_PIXELS = np.r_[DETECTORS]
WAVELENGTH = 10 ** (4.179 + 6e-6 * _PIXELS)  # Angstrom, in vacuum
# Bits 0 to 7 of APOGEE_PIXMASK mark bad pixels; 12 and 13 strong sky and telluric lines; 14 too little of the PSF.
_BAD = 0b111_0000_1111_1111
# The star's name may be followed by a date, as -MJD.
_NAME = re.compile(r"(?:ap|as|aspcap)Star-.*?-((?:2M|AP)\d.*?|(?!\d{5}\.)[^-]+)(?:-\d{5})?\.fits(?:\.gz)?")
_LEAST_GOOD = 0.3  # of a detector's pixels, for it to have a continuum
_CLIPPINGS = 3
_CLIP_SIGMAS = 4
_SMOOTHING = 5  # pixels
_TOP = 0.8  # the quantile of the smoothed spectrum that is taken for its continuum
_EDGES = np.cumsum([0, *(part.stop - part.start for part in DETECTORS)])
_BASES = [np.polynomial.chebyshev.chebvander(np.linspace(-1, 1, size), 4) for size in np.diff(_EDGES)]
_BAD_ERROR = 1e9  # errors above this,
_BAD_FLUX = 1e30  # and fluxes above this, are fill values


def spectrum_files(folder: Path) -> dict[str, Path]:
    """One file for each APOGEE_ID in the folder or below it."""
    return {
        match[1]: path
        for path in sorted(folder.rglob("*Star-*"), reverse=True)
        if (match := _NAME.fullmatch(path.name))
    }


def on_detectors(flux: Array, error: Array) -> tuple[Array, Array]:
    """Cut a spectrum of 8,575 pixels to the detectors and divide by its continuum. Bad pixels have an infinite error.

    The continuum is a quartic through each detector, raised to the top of the smoothed spectrum. Clipping from one
    side only would make it depend on the noise.
    """
    flux = flux[_PIXELS].astype(float)
    error = error[_PIXELS].astype(float)
    for first, last, basis in zip(_EDGES, _EDGES[1:], _BASES):
        part = flux[first:last]
        errors = error[first:last]
        used = good = np.isfinite(errors)
        if good.mean() < _LEAST_GOOD:
            errors[:] = np.inf
            continue
        for _ in range(_CLIPPINGS):
            continuum = basis @ np.linalg.lstsq(basis[used], part[used])[0]
            used = good & (np.abs(part - continuum) <= _CLIP_SIGMAS * np.std((part - continuum)[used]))
        continuum = np.maximum(continuum, 1e-30)
        smoothed = np.convolve((part / continuum)[used], np.ones(_SMOOTHING) / _SMOOTHING, "valid")
        continuum *= np.quantile(smoothed, _TOP)
        part /= continuum
        errors /= continuum
    return flux, error


def usable_errors(flux: Array, error: Array) -> Array:
    """Infinite where the pixel holds no measurement, which pipelines write as NaN, as 0, or with a huge error."""
    return np.where((error > 0) & (error < _BAD_ERROR) & (flux > 0) & (flux < _BAD_FLUX), error, np.inf)


def read_spectrum(path: Path) -> tuple[Array, Array]:
    """The combined spectrum and its error. Both kinds of file are normalised alike, so that they can be mixed."""
    with fits.open(path, memmap=False) as units:
        flux, error = (np.atleast_2d(units[index].data)[0] for index in (1, 2))
        if flux.shape != (FILE_PIXELS,):
            raise ValueError("it is not on the apStar grid")
        error = usable_errors(flux, error)
        if not path.name.startswith("aspcap"):
            error[np.atleast_2d(units[3].data)[0] & _BAD != 0] = np.inf
    return on_detectors(flux, error)
