"""A value with its error."""

from typing import NamedTuple

import numpy as np

from starkin.core.arrays import Array

ONE_SIGMA = (0.1587, 0.5, 0.8413)
CONFIDENCE = 0.95  # of a limit


class Measured(NamedTuple):
    value: float = np.nan  # NaN if the data cannot give it
    error: float = np.nan
    limit: float = np.nan  # in place of a value that is only bounded

    @classmethod
    def of(cls, draws: Array) -> Measured:
        """The median of a posterior's draws, and half the width of its central 68%."""
        low, middle, high = np.quantile(draws, ONE_SIGMA)
        return cls(float(middle), float(high - low) / 2)

    @property
    def is_known(self) -> bool:
        return bool(np.isfinite(self.value))

    def with_floor(self, floor: float) -> Measured:
        return Measured(self.value, float(np.hypot(self.error, floor)))

    def times(self, other: Measured) -> Measured:
        """The product with an independent value. A limit scales with that value."""
        error = float(np.hypot(self.error * other.value, self.value * other.error))
        return Measured(self.value * other.value, error, self.limit * other.value)

    def scaled(self, factor: float) -> Measured:
        return self.times(Measured(factor, 0))


def quantile(values: Array, weights: Array, level: float | tuple[float, ...]) -> Array:
    """Of a posterior on a grid of ascending values, each of which is the middle of its cell."""
    summed = np.cumsum(weights) - weights / 2
    return np.interp(np.multiply(level, weights.sum()), summed, values)


def on_grid(values: Array, weights: Array) -> Measured:
    """As `Measured.of`, for a posterior on a grid."""
    low, middle, high = quantile(values, weights, ONE_SIGMA)
    return Measured(float(middle), float(high - low) / 2)


UNKNOWN = Measured()
