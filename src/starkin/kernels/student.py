"""The distribution function of Student's t, which needs no special function if the degrees of freedom are even."""

import math

from starkin.kernels.compiled import inline
from starkin.kernels.lanes import Vector


def series_for(freedom: int) -> tuple[float, ...]:
    """The coefficients c_j of `share_from_middle`, the highest first."""
    return tuple(math.comb(2 * j, j) / 4**j for j in reversed(range(freedom // 2)))


@inline
def share_from_middle(t: Vector, freedom: int, series: tuple[float, ...]) -> Vector:
    """With cos² θ = ν / (ν + t²), it is (Abramowitz & Stegun 26.7.4)

    T(t) - ½ = ½ sin θ · Σ_j c_j cos^(2j) θ
    """
    cosine2 = freedom / (freedom + t * t)
    summed = t * 0
    for coefficient in series:
        summed = summed * cosine2 + coefficient
    return summed * t * math.sqrt(cosine2) * (0.5 / math.sqrt(freedom))
