"""Fit the built-in model of red giants: python scripts/fit_giants.py apogee_dr12_labels.csv

The table holds APOGEE DR12 giants (Holtzman et al. 2015) as compiled for The Cannon (Ho et al. 2017).
"""

import json
import sys
from pathlib import Path

import numpy as np
from astropy.table import Table

from starkin.kernels.gaussians import fit_gaussians

ELEMENTS = ["c", "n", "o", "na", "mg", "al", "si", "s", "k", "ca", "ti", "v", "mn", "ni", "fe"]

table = Table.read(sys.argv[1])
table = table[(table["TEFF"] > 4700) & (table["TEFF"] < 4900)]  # Price-Jones & Bovy 2019, section 2.2.1
columns = ["TEFF", "LOGG", *(f"{element.upper()}_H" for element in ELEMENTS)]
model = fit_gaussians(np.column_stack([table[name] for name in columns]), np.random.default_rng(0), iterations=200)
record = {
    "credit": "Fitted to APOGEE DR12 giants (Holtzman et al. 2015; Ho et al. 2017) by scripts/fit_giants.py",
    "columns": ["teff", "logg", *ELEMENTS],
    **{name: np.round(value, 9).tolist() for name, value in vars(model).items()},
}
(Path(__file__).parents[1] / "src/starkin/mocks/giants.json").write_text(json.dumps(record) + "\n")
