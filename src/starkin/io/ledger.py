"""The account of what was read, dropped and assumed."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from starkin.core.arrays import Array


@dataclass
class Ledger:
    rows_read: int = 0
    dropped: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)

    def keep(self, kept: Array, good: Array, reason: str) -> Array:
        """Narrow a mask. Each row is counted under the first reason that drops it."""
        if count := int(np.count_nonzero(kept & ~good)):
            self.dropped[reason] += count
        return kept & good

    def note(self, *texts: str) -> None:
        self.notes += [text for text in dict.fromkeys(texts) if text not in self.notes]

    def add(self, other: "Ledger") -> None:
        self.rows_read += other.rows_read
        self.dropped.update(other.dropped)
        self.note(*other.notes)

    def summary(self) -> str:
        reasons = "; ".join(f"{count:,} {reason}" for reason, count in self.dropped.items())
        return f"Read {self.rows_read:,} rows" + (f" and dropped {reasons}." if reasons else ".")
