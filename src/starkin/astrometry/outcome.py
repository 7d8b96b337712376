"""What a search gives, before its list is cut."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from starkin.astrometry.candidate import Candidate, Seed
from starkin.astrometry.sky.chunks import Chunk
from starkin.core.discovery import count_listed


class Placed(NamedTuple):
    found: Candidate
    field: int  # which of the input's separate fields it is in
    log_expected_false: float  # in that field; NaN if the field is a member list
    target: str = ""  # its name as given; then the chance is that at a place named in advance
    log_blind_false: float = np.inf  # a target's, if a blind search finds it


@dataclass(frozen=True)
class Outcome:
    placed: list[Placed]  # the least likely to be chance first
    fields: int = 1
    seeds: list[Seed] = field(default_factory=list)
    chunks: list[Chunk] = field(default_factory=list)

    @property
    def candidates(self) -> list[Candidate]:
        return [one.found for one in self.placed]

    def listed(self, fdr: float) -> list[Placed]:
        """Each field's list is cut as it would be alone."""
        fields = np.array([one.field for one in self.placed], int)
        chances = np.nan_to_num([one.log_expected_false for one in self.placed], nan=-np.inf)
        kept = []
        for own in (np.flatnonzero(fields == one) for one in np.unique(fields)):
            kept += own[: count_listed(chances[own], fdr)].tolist()
        return [self.placed[at] for at in sorted(kept)]
