"""ASteCA's fit with pyABC, as its tutorial has it, on one core. It needs an environment of its own; physics.py runs it.

    asteca_fit.py ISOCHRONE_FOLDER MEMBERS.csv MODULUS

It is timed to the first generation that is as precise as starkin claims to be. The last line printed has those
seconds, and that generation's age, A_V and modulus.
"""

import json
import sys
import tempfile
import time
from datetime import timedelta

import asteca
import numpy as np
import pandas as pd
import pyabc

WIDTHS = {"loga": 0.15, "Av": 0.15, "dm": 0.1}  # standard deviations at which the clock stops,
MOST_SECONDS = 90  # or else after this long
POPULATION = 100

folder, members, modulus = sys.argv[1], pd.read_csv(sys.argv[2]), float(sys.argv[3])
isochrones = asteca.Isochrones(
    model="PARSEC", isochs_path=folder, mag="Gmag", color=("G_BPmag", "G_RPmag"), magnitude_effl=6390.7,
    color_effl=(5182.58, 7825.08),
)  # fmt: skip
synthetic = asteca.Synthetic(isochrones, seed=1)
cluster = asteca.Cluster(**{name: members[name].to_numpy() for name in ("mag", "e_mag", "color", "e_color")})

start = time.perf_counter()
synthetic.calibrate(cluster)
likelihood = asteca.Likelihood(cluster)
ranges = {"met": (0.006, 0.027), "loga": (6.6, 10.0), "Av": (0, 4), "dm": (modulus - 0.3, modulus + 0.3)}
fit = pyabc.ABCSMC(
    lambda parameters: {"stars": synthetic.generate(parameters)},
    pyabc.Distribution({name: pyabc.RV("uniform", low, high - low) for name, (low, high) in ranges.items()}),
    lambda made, _: likelihood.get(made["stars"]) if made["stars"].size else 1e9,
    population_size=POPULATION,
    sampler=pyabc.SingleCoreSampler(),
)
with tempfile.TemporaryDirectory() as scratch:
    fit.new(f"sqlite:///{scratch}/fit.db")
    set_up = time.perf_counter() - start
    history = fit.run(max_walltime=timedelta(seconds=MOST_SECONDS))
    times = history.get_all_populations().set_index("t")["population_end_time"]
    for generation in range(history.max_t + 1):
        draws, weights = history.get_distribution(t=generation)
        if all(np.sqrt(np.cov(draws[name], aweights=weights)) < width for name, width in WIDTHS.items()):
            break
seconds = set_up + (times[generation] - times[-1]).total_seconds()
print(json.dumps([seconds, *(np.average(draws[name], weights=weights) for name in WIDTHS)]))
