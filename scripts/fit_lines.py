"""Fit the built-in list of lines: python scripts/fit_lines.py SPECTRA_FOLDER

The folder holds a quadratic Cannon model (Ness et al. 2015; Bovy 2016) under cannon/, and ASPCAP's element windows
(García Pérez et al. 2016) under windows_dr12/. Lines are Gaussians, placed one by one where the model's response to
metallicity is least explained. Each gets a sensitivity to each term by least squares, and the element whose window
weighs most on it.
"""

import json
import sys
from pathlib import Path

import numpy as np

from starkin.mocks.spectra import line_profiles

LINES, WIDTHS = 700, (1.4, 2.0, 3.0, 5.0)

folder = Path(sys.argv[1])
cannon = np.loadtxt(folder / "cannon/trained_apokasc_gc_ind_feh_fix.txt")
windows = {path.stem.lower(): np.loadtxt(path) for path in sorted((folder / "windows_dr12").glob("*.filt"))}
continuum = float(np.quantile(cannon[0], 0.9).round(4))
cannon[0] -= continuum

pixels, widths, left = [], [], cannon[3].copy()
kernels = [np.exp(-((np.arange(-20, 21) / width) ** 2) / 2) for width in WIDTHS]
wanted = 1 + 2 * np.max([window for name, window in windows.items() if name not in ("fe", "c", "n", "o")], axis=0)
while len(pixels) < LINES:
    depths = np.array([-np.convolve(left, kernel / np.linalg.norm(kernel), "same") for kernel in kernels]) * wanted
    for taken in pixels:
        depths[:, max(taken - 2, 0) : taken + 3] = -np.inf
    which, pixel = np.unravel_index(depths.argmax(), depths.shape)
    profile = line_profiles(np.array([pixel]), np.array([WIDTHS[which]]))[0]
    left -= profile * (profile @ left) / (profile @ profile)
    pixels.append(int(pixel))
    widths.append(WIDTHS[which])

pixels, widths = zip(*sorted(zip(pixels, widths)))
profiles = line_profiles(np.array(pixels), np.array(widths))
sensitivities = np.linalg.lstsq(profiles.T, cannon.T)[0]
shares = np.array(list(windows.values())) @ (profiles**2).T / (profiles**2).sum(axis=1)
record = {
    "credit": "Fitted by scripts/fit_lines.py to a Cannon model (Ness et al. 2015; Bovy 2016) and ASPCAP's windows "
    "(Garcia Perez et al. 2016)",
    "continuum": continuum,
    "pixel": pixels,
    "width": widths,
    "element": [list(windows)[best] if share > 0.02 else "" for best, share in zip(shares.argmax(0), shares.max(0))],
    "share": shares.max(axis=0).round(2).tolist(),
    "sensitivities": [[float(f"{value:.3g}") for value in row] for row in sensitivities],
}
(Path(__file__).parents[1] / "src/starkin/mocks/lines.json").write_text(
    json.dumps(record, separators=(",", ":")) + "\n"
)
print(
    "Share of the response to metallicity that the lines hold:",
    1 - np.var(cannon[3] - sensitivities[:, 3] @ profiles) / np.var(cannon[3]),
)
