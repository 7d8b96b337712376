"""The settings of a search."""

from dataclasses import dataclass

from starkin.kernels.device import CPU, Device

FEWEST_STARS = 50  # to model a field


@dataclass(frozen=True)
class Plan:
    method: str = "likelihood"  # of seeding
    streams: bool = True
    seed: int = 0  # for k-means
    device: Device = CPU
