"""From evidence to the number of chance objects."""

import numpy as np

# Peaks with evidence above e arise by chance at CHANCE_RATE * exp(-e / TAIL) per star. An exact model would have a
# TAIL of 1 and a rate under 1; benchmarks/clusters.py checks these values on shuffled and simulated fields.
CHANCE_RATE = 0.004
TAIL = 1.3


def log_expected_false(evidence: np.ndarray, stars: int) -> np.ndarray:
    return np.log(CHANCE_RATE * stars) - evidence / TAIL


def evidence_for(expected_false: float, stars: int) -> float:
    return float(TAIL * np.log(CHANCE_RATE * stars / expected_false))
