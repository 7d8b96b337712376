"""The account of what was read, dropped and assumed."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from starkin.core.arrays import Array
from starkin.io.surveys.declaration import Floors

_NO_FLOORS = Floors(0.0, 0.0)


@dataclass
class Ledger:
    rows_read: int = 0
    dropped: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)
    releases: set[str] = field(default_factory=set)  # of Gaia
    bands: tuple[str, ...] = ()  # the names of the magnitude and the colour, if they are not Gaia's
    floors: Floors = _NO_FLOORS  # the highest of any input

    def keep(self, kept: Array, good: Array, reason: str) -> Array:
        """Narrow a mask. Each row is counted under the first reason that drops it."""
        if count := int(np.count_nonzero(kept & ~good)):
            self.dropped[reason] += count
        return kept & good

    def note(self, *texts: str) -> None:
        self.notes += [text for text in dict.fromkeys(texts) if text not in self.notes]

    def add_release(self, key: str, floors: Floors) -> None:
        self.releases.add(key)
        self.floors = Floors(*map(max, self.floors, floors))

    def add(self, other: Ledger) -> None:
        self.rows_read += other.rows_read
        self.dropped.update(other.dropped)
        self.note(*other.notes)
        self.bands = self.bands or other.bands
        for key in other.releases:
            self.add_release(key, other.floors)

    def summary(self) -> str:
        reasons = "; ".join(f"{count:,} {reason}" for reason, count in self.dropped.items())
        return f"Read {self.rows_read:,} rows" + (f" and dropped {reasons}." if reasons else ".")
