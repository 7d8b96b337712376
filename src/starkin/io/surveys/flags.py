"""The kinds of quality flag that surveys use. Each says which rows are bad, and describes itself for the manual."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

import numpy as np

from starkin.core.arrays import Array

if TYPE_CHECKING:
    from starkin.io.columns import Columns

_FALSE = ("", "0", "0.0", "false", "nan", "-")


class Test(Protocol):
    def is_bad(self, columns: Columns, name: str) -> Array: ...


class ElementFlag(Protocol):
    def is_bad_value(self, columns: Columns, element: str, own_flag: str | None) -> Array:
        """`own_flag` is the column of flags that is named after the element's, if there is one."""


@dataclass(frozen=True)
class Flag:
    """A test of one column, which has any of these names."""

    names: str
    test: Test

    def is_bad(self, columns: Columns) -> Array:
        name = columns.find(*self.names.split())
        return self.test.is_bad(columns, name) if name else np.zeros(len(columns), bool)

    def __str__(self) -> str:
        return f"`{self.names.split()[0]}` {self.test}"


class _OfOwnColumn:
    def is_bad(self, columns: Columns, name: str) -> Array:
        raise NotImplementedError

    def is_bad_value(self, columns: Columns, element: str, own_flag: str | None) -> Array:
        return self.is_bad(columns, own_flag) if own_flag else np.zeros(len(columns), bool)


@dataclass(frozen=True)
class NotZero(_OfOwnColumn):
    """Journals' tables flag with letters and signs, so any text counts."""

    def is_bad(self, columns: Columns, name: str) -> Array:
        if columns.table[name].dtype.kind in "biuf":
            return columns.numbers(name) > 0
        return ~np.isin(np.strings.lower(columns.text(name)), _FALSE)

    def __str__(self) -> str:
        return "is not 0"


@dataclass(frozen=True)
class Bits(_OfOwnColumn):
    """Any of these bits is set; or, with `others`, any but these."""

    bits: tuple[int, ...]
    others: bool = False

    def is_bad(self, columns: Columns, name: str) -> Array:
        exact = columns.integers(name)  # as a float, a 64-bit mask would lose its low bits
        values = np.nan_to_num(columns.numbers(name)) if exact is None else exact.filled(0)
        mask = sum(1 << bit for bit in self.bits)
        return values.astype(np.int64) & (~mask if self.others else mask) != 0

    def __str__(self) -> str:
        return f"has {'a bit other than' if self.others else 'bit'} {' or '.join(map(str, self.bits))}"


@dataclass(frozen=True)
class IsZero(_OfOwnColumn):
    def is_bad(self, columns: Columns, name: str) -> Array:
        return columns.numbers(name) == 0

    def __str__(self) -> str:
        return "is 0"


@dataclass(frozen=True)
class Says(_OfOwnColumn):
    word: str

    def is_bad(self, columns: Columns, name: str) -> Array:
        return np.strings.find(np.strings.lower(columns.text(name)), self.word.lower()) >= 0

    def __str__(self) -> str:
        return f"says {self.word}"
