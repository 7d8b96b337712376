"""Which of a table's columns hold each element, its errors and its flags."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from starkin.io.columns import Columns
from starkin.io.elements import BARE, ELEMENTS, LOG_EPSILON, Ratio, as_in_table, ratio_in
from starkin.io.spellings import abundance_in, plain, split_unit

# How a column that goes with an abundance is named after it, the best first.
_AFFIXES = {
    "error": r"(.+)_err (.+)_error err_?(.+) e_(.+) cov_e_(.+) u_(.+) sig(?:ma)?_(.+) er(.+) (.+)_unc",
    "flag": r"flag_(.+) (.+)_flags? f_(.+)",
    "limit": r"l_(.+) (.+)_lim(?:it)? ul_(.+)",
    "low": r"(.+)_lower",  # the 16th percentile
    "high": r"(.+)_upper",  # the 84th
}
_BASES = ("h", "fe", "m", LOG_EPSILON, BARE)  # the best first
_FEWEST_BARE = 2  # elements of two letters, before names such as Mg and K are taken for abundances
_AXES = {"y": "x z", "v": "u w"}  # beside these, a bare Y or V is a position or a velocity
_BY_USER, _BY_SURVEY, _BY_NAME = range(3)  # who says what a column is, the most trusted first


class ElementColumns(NamedTuple):
    """The table's own names."""

    base: str
    values: str
    error: str | None
    flag: str | None
    limit: str | None
    low: str | None
    high: str | None


class _Abundance(NamedTuple):
    trust: int
    ratio: Ratio
    name: str

    def rank(self) -> tuple[int, int, int, bool]:
        """The lowest is an element's best column. Beside a bare [MgI], a bare MgI is log ε."""
        return self.trust, self.ratio.stage, _BASES.index(self.ratio.base), not self.name.startswith("[")


class _Companion(NamedTuple):
    kind: str
    trust: int
    place: int  # of its affix
    stem: str  # what it is named after
    ratio: Ratio | None  # what the stem means
    name: str


def _abundances(columns: Columns, own: dict[str, Ratio]) -> Iterator[_Abundance]:
    for trust, pairs in (_BY_USER, columns.renamed), (_BY_SURVEY, columns.survey.spellings):
        for ours in pairs:
            if (ratio := ratio_in(ours)) and ratio.is_plain and (name := columns.find(ours)):
                yield _Abundance(trust, ratio, name)
    claimed = {columns.find(ours) for ours in columns.renamed}
    has_plain = any(ratio.is_plain and ratio.element != "fe" for ratio in own.values())
    bare = {ratio.element for ratio in own.values() if not ratio.is_plain and len(ratio.symbol) == 2}
    takes_bare = not has_plain and len(bare) >= _FEWEST_BARE
    for name, ratio in own.items():
        is_axis = columns.count(_AXES.get(name.lower(), "")) == 2
        if name not in claimed and (ratio.is_plain or (takes_bare and not is_axis)):
            yield _Abundance(_BY_NAME, as_in_table(ratio, own.values()), name)


def _companions(columns: Columns, own: dict[str, Ratio]) -> Iterator[_Companion]:
    named = [(_BY_USER, ours, columns.need(ours)) for ours in columns.renamed]
    named += [(_BY_NAME, seen, name) for seen, name in columns.names if not columns.is_misleading(seen)]
    for trust, seen, name in named:
        words = re.sub(r"[\s.-]+", "_", split_unit(seen)[0].strip())
        for kind, affixes in _AFFIXES.items():
            for place, affix in enumerate(affixes.split()):
                if match := re.fullmatch(affix, words, re.I):
                    ratio = abundance_in(match[1])
                    ratio = as_in_table(ratio, own.values()) if ratio and trust == _BY_NAME else ratio
                    yield _Companion(kind, trust, place, match[1], ratio, name)


def _companion_of(abundance: _Abundance, companions: list[_Companion], own: dict[str, Ratio]) -> str | None:
    """The best that is named after the abundance or, as errMg is for MgFe, after its species alone."""
    ratio = abundance.ratio
    fitting = []
    for other in companions:
        is_species = other.ratio is not None and other.ratio[:2] == ratio[:2]
        has_base = other.ratio is not None and other.ratio.base == ratio.base
        is_namesake = plain(other.stem) == plain(abundance.name) and (is_species or abundance.trust != _BY_NAME)
        if is_namesake or (is_species and has_base):
            fitting.append((other.trust, 0, other.place, other.stem != abundance.name, other.name))
        elif is_species and other.ratio and other.ratio.base == BARE and other.stem not in own:  # K_ERR is for K
            fitting.append((other.trust, 1, other.place, True, other.name))
    return min(fitting)[-1] if fitting else None


def element_columns(columns: Columns) -> dict[str, ElementColumns]:
    """For each element that the table has, in our order."""
    own = {name: ratio for seen, name in columns.names if (ratio := abundance_in(seen))}
    best: dict[str, _Abundance] = {}
    for abundance in sorted(_abundances(columns, own), key=_Abundance.rank):
        best.setdefault(abundance.ratio.element, abundance)
    companions = list(_companions(columns, own))
    by_kind = [[one for one in companions if one.kind == kind] for kind in _AFFIXES]
    return {
        element: ElementColumns(found.ratio.base, found.name, *(_companion_of(found, some, own) for some in by_kind))
        for element in ELEMENTS
        if (found := best.get(element))
    }
