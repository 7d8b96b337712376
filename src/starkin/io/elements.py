"""The elements, and the many ways in which a column can name one."""

import re
from collections.abc import Iterable
from typing import NamedTuple

# Our order; cn is (C + N).
ELEMENTS = tuple(re.findall(r"\w+", "li c n cn o na mg al si p s k ca sc ti v cr mn fe co ni cu zn ge rb sr y zr mo ru "
                                    "ba la ce pr nd sm eu gd dy yb"))  # fmt: skip
# log ε in the Sun's photosphere (Asplund et al. 2009)
SUN = {
    "li": 1.05, "c": 8.43, "n": 7.83, "cn": 8.53, "o": 8.69, "na": 6.24, "mg": 7.60, "al": 6.45, "si": 7.51, "p": 5.41,
    "s": 7.12, "k": 5.03, "ca": 6.34, "sc": 3.15, "ti": 4.95, "v": 3.93, "cr": 5.64, "mn": 5.43, "fe": 7.50, "co": 4.99,
    "ni": 6.22, "cu": 4.19, "zn": 4.56, "ge": 3.65, "rb": 2.52, "sr": 2.87, "y": 2.21, "zr": 2.58, "mo": 1.88,
    "ru": 1.75, "ba": 2.18, "la": 1.10, "ce": 1.58, "pr": 0.72, "nd": 1.42, "sm": 0.96, "eu": 0.52,
    "gd": 1.07, "dy": 1.10, "yb": 0.84,
}  # fmt: skip
BARE = ""  # the base of a name that gives none
LOG_EPSILON = "logeps"

_STAGES = {"": 0, "i": 1, "1": 1, "ii": 2, "2": 2}
_SPECIES = rf"(?P<symbol>{'|'.join(sorted(ELEMENTS, key=len, reverse=True))})(?P<stage>(?:[ _]?(?:ii|i)|1|2)?)"
_FORMS = [
    re.compile(form, re.I)
    for form in (
        rf"[\W_]*{_SPECIES}[ _/.-]*(?P<base>fe|h)[\W_]*",  # [Mg/Fe], MG_FE, MgFe, and VizieR's __Mg_Fe_
        r"[\W_]*(?P<symbol>fe)(?P<stage>)[_/](?P<base>m)[\W_]*",
        rf"(?P<base>log[ _]?(?:eps(?:ilon)?|ε))[ _(]*{_SPECIES}\)?",
        rf"(?-i:(?P<base>A)\((?!V\)|K\))){_SPECIES}\)",  # A(V) and A(K) are extinctions
        rf"\[?{_SPECIES}(?P<base>)\]?",
    )
]


class Ratio(NamedTuple):
    element: str
    stage: int  # 1 for neutral, 2 for ionised, 0 if unsaid
    base: str  # h, fe, m, LOG_EPSILON or BARE
    symbol: str  # as it was written
    is_plain: bool  # the name cannot be anything else, as a bare K or a joined NH can

    @property
    def ours(self) -> str:
        """Our name for it, as --column takes it."""
        return f"logeps_{self.element}" if self.base == LOG_EPSILON else f"{self.element}_{self.base}"


def ratio_in(name: str) -> Ratio | None:
    """What a name means when it is seen alone. SI is then silicon, and NI nickel."""
    match = next(filter(None, (form.fullmatch(name) for form in _FORMS)), None)
    if not match:
        return None
    element = match["symbol"].lower()
    base = match["base"].lower()
    base = base if base in ("h", "fe", "m", BARE) else LOG_EPSILON
    if element == base:
        return None
    is_joined = base in ("h", "fe") and match.end("stage") == match.start("base")
    if is_joined and match["symbol"].islower() and not match["base"].islower():  # nFe counts the lines of iron
        return None
    is_plain = base != BARE and not (is_joined and base == "h" and element != "fe")
    return Ratio(element, _STAGES[match["stage"].lower().strip(" _")], base, match["symbol"], is_plain)


def as_in_table(ratio: Ratio, others: Iterable[Ratio]) -> Ratio:
    """In a table by species, SI is neutral sulphur and NI neutral nitrogen."""
    if ratio.element not in ("si", "ni") or ratio.stage or ratio.symbol == ratio.element.title():
        return ratio
    for other in others:
        is_its_namesake = other.element == ratio.element and (other.stage or other.symbol == ratio.element.title())
        is_a_cased_species = other.stage and len(other.symbol) == 2 and other.symbol.istitle()
        if is_its_namesake or (is_a_cased_species and ratio.symbol.isupper()):
            return ratio._replace(element=ratio.element[0], stage=1)
    return ratio
