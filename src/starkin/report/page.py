"""What a report holds: things to look at one at a time, and then sections of figures and tables."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
from astropy.table import Table

from starkin.core.arrays import Array
from starkin.core.errors import InputError, require
from starkin.io.targets import name_key
from starkin.report.figure import Panel

MOST_STARS = 10_000  # that one item's panels draw
_NAMES_OFFERED = 10  # to a user who asks for one that is not there


@dataclass(frozen=True)
class Item:
    """What the page says of one object or group, beside its panels."""

    facts: Sequence[tuple[str, str]]  # a label and its text
    links: Sequence[tuple[str, int]] = ()  # a label, and another row of the table
    note: str = ""


def unique_names(given: Array, noun: str) -> Array:
    """A row without a name is known by its number, which also tells apart those that have the same."""
    counts = Counter(given.tolist())
    names = [
        f"{noun} {row}" if not name else name if counts[name] == 1 else f"{name} ({noun} {row})"
        for row, name in enumerate(given.tolist())
    ]
    return np.array(names, str)


@dataclass(frozen=True)
class Explorer:
    """A map and a table, either of which chooses the item in view.

    Items and their panels are made when they are asked for, so that one figure does not cost a whole page.
    """

    noun: str
    text: str
    map: Sequence[Panel]
    table: Table  # its column `name` is unique; `also` may give other names, and `status` what can be hidden
    items: Callable[[], Sequence[Item]]  # one for each row
    panels: Callable[[int, int], Sequence[Panel]]  # of a row, with about so many stars at most
    drawn: int  # the first rows, which have panels

    def row_of(self, which: int | str) -> int:
        """The row of this number, or of this name in any spelling."""
        if not isinstance(which, str):
            require(0 <= which < self.drawn, f"There is no row {which} to plot.")
            return int(which)
        others = self.table["also"] if "also" in self.table.colnames else [""] * len(self.table)
        wanted = name_key(which)
        for row, (name, also) in enumerate(zip(self.table["name"], others)):
            if wanted in map(name_key, [name, f"{self.noun} {row}", *filter(None, also.split("; "))]):
                require(row < self.drawn, f"{name} is catalogued, but was not found. Fit it with --target.")
                return row
        offered = ", ".join(self.table["name"][:_NAMES_OFFERED])
        raise InputError(f"No {self.noun} is named {which!r}. The first are: {offered}.")


@dataclass(frozen=True)
class Section:
    title: str
    text: str = ""
    panels: Sequence[Panel] = ()
    table: Table | None = None


@dataclass(frozen=True)
class Page:
    title: str
    summary: str
    sections: list[Section] = field(default_factory=list)
    explorer: Explorer | None = None

    def panels(self, which: int | str | None = None) -> tuple[str, Sequence[Panel]]:
        """A title, and the panels of the overview or of one item."""
        if which is None:
            first = self.explorer.map if self.explorer else []
            return "", [*first, *(panel for section in self.sections for panel in section.panels)]
        if self.explorer is None:
            raise InputError(f"There is no row {which} to plot.")
        row = self.explorer.row_of(which)
        return self.explorer.table["name"][row], self.explorer.panels(row, MOST_STARS)
