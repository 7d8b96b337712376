"""What --column says, for each of the tables that a command reads."""

import re
from collections.abc import Iterable, Mapping

from starkin.core.errors import require
from starkin.io.spellings import plain

# Without a prefix these names mean a column of the given side table, since the main input has no use for them.
_OWN_TO = {
    "known": ("name", "radius_deg", "radius_arcmin", "distance_modulus"),
    "target": ("name", "radius_deg", "radius_arcmin", "distance_modulus"),  # which need the prefix, as known is first
    "calibrators": (),
    "of": (),
}
_OF_ANY_SIDE_TABLE = ("ra", "dec", "l", "b", "pmra", "pmdec", "parallax", "source_id", "star_id", "true_group")


def renames_for(column: Mapping[str, str] | None, role: str = "") -> dict[str, str]:
    """The pairs for one table: the main input, or the side table whose option is `role`, as in known.ra=RAJ."""
    own = {}
    for ours, theirs in (column or {}).items():
        prefix, _, name = ours.rpartition(".")
        name = plain(name)
        owner = prefix.lower() or next((side for side, names in _OWN_TO.items() if name in names), "")
        if owner == role:
            own[name] = theirs
    return own


def check_renames(settings: Mapping[str, object], names: Iterable[str]) -> None:
    """Refuse a --column that nothing would look at. `names` are the columns that the main input is asked for."""
    column = settings["column"]
    assert isinstance(column, Mapping)
    usable = {*names, *map(plain, re.findall(r"\w+", str(settings.get("where") or "")))}
    for ours, theirs in column.items():
        role = next((role for role in ("", *_OWN_TO) if renames_for({ours: theirs}, role)), None)
        name = plain(ours.rpartition(".")[2])
        require(
            role is not None and name in ((*_OWN_TO[role], *_OF_ANY_SIDE_TABLE) if role else usable),
            f"--column {ours}={theirs}: this command has no use for a column {ours}. Our name goes first, as in "
            "pmra=pm_alpha; the reference lists them.",
        )
        given = settings.get(role or "column")
        require(given is not None and not (isinstance(given, list) and not given), f"--column {ours} needs --{role}.")
