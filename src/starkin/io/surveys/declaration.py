"""What can be declared of a spectroscopic survey, and of a release of Gaia.

Columns are given as the survey spells them, with spaces between. Letter case and punctuation do not matter.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from starkin.core.arrays import Array
from starkin.io.surveys.flags import ElementFlag, Flag, NotZero

if TYPE_CHECKING:
    from starkin.io.columns import Columns


@dataclass(frozen=True)
class Survey:
    title: str
    marks: str  # columns that show a table to be this survey's; the survey with the most wins
    spellings: Mapping[str, str] = field(default_factory=dict)  # our name: its columns, the best first
    misleading: str = ""  # columns that have one of our names and mean something else
    missing: tuple[float, ...] = ()  # its codes for an empty cell, which must be far from any real value
    star_flags: tuple[Flag, ...] = ()  # each drops a star
    repeat_flag: Flag | None = None  # marks all but the survey's own choice among a star's rows
    element_flag: ElementFlag = field(default_factory=NotZero)  # makes one value missing
    unflagged: tuple[str, ...] = ()  # elements whose flags are to be ignored
    file_url: str = ""  # for `fetch`
    fetch_as: str = ""


class Floors(NamedTuple):
    """The systematic errors of a mean over one object's stars."""

    motion: float  # mas/yr
    parallax: float  # mas


class ZeroPoint(NamedTuple):
    bias: Array  # mas, to be subtracted from each star's parallax
    doubt: float  # mas, which an estimate adds to the floor in quadrature
    note: str


def no_zero_point(columns: Columns, stars: Array) -> ZeroPoint:
    return ZeroPoint(np.zeros(len(stars)), 0.0, "")


def no_spin(stars: Array) -> Array:
    return np.zeros((2, len(stars)))


@dataclass(frozen=True)
class Release:
    key: str  # for --release
    title: str
    floors: Floors
    errors: tuple[float, float, float]  # in pmra, pmdec and parallax, over DR3's error in parallax at that magnitude
    corrections: str  # in words, for the manual
    zero_point: Callable[[Columns, Array], ZeroPoint] = no_zero_point
    spin: Callable[[Array], Array] = no_spin  # the bias (2, stars) of the motions, mas/yr

    # How a file shows that it is of this release
    epoch: float = np.nan  # in the column ref_epoch
    words: str = ""  # a regular expression for its header or its designations
    marks: str = ""  # columns that no other release has
    spellings: Mapping[str, str] = field(default_factory=dict)

    # For `fetch`
    table: str = ""
    columns: str = ""  # besides those that every release has
    bulk_url: str = ""
