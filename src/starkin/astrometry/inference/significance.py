"""From evidence to the number of chance objects."""

import numpy as np

from starkin.astrometry.candidate import Candidate

CHANCE_RATE = 0.004
TAIL = 1.3


def log_expected_false(found: Candidate, stars: int) -> float:
    return float(np.log(CHANCE_RATE * stars) - found.evidence / TAIL)
