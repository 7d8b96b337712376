"""The candidates that --target names, in any of the ways that they may be given."""

import os
import re
from collections.abc import Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from astropy.table import Table

from starkin.core.errors import InputError, require
from starkin.io.catalogues import entries_of
from starkin.io.columns import Columns

MOST_TARGETS = 100_000  # several times all the clusters that are catalogued


class Target(NamedTuple):
    """What is not given is NaN."""

    name: str
    ra: float  # degrees
    dec: float
    pmra: float = np.nan  # mas/yr
    pmdec: float = np.nan
    parallax: float = np.nan  # mas
    radius_deg: float = np.nan


def name_key(name: str) -> str:
    """Equal for spellings of a name that differ in case, spaces, underscores or the zeros that lead a number."""
    joined = re.sub(r"[\s_]+", "", name.lower())
    return re.sub(r"(?<!\d)0+(?=\d)", "", joined)


def _of_row(row: Any, name: str) -> Target:
    return Target(name, *(float(row[column]) for column in Target._fields[1:]))


def _named(target: str, known: Table) -> Target:
    """An object's own name counts before another's alias."""
    wanted = name_key(target)
    for column in "name", "aliases":
        for row, names in enumerate(known[column]):
            if any(name and name_key(name) == wanted for name in re.split("[,;]", names)):
                return _of_row(known[row], target)
    raise InputError(
        f"--target {target!r} is no file, and is in no catalogue given. Add one with --known, or give RA,DEC in "
        "degrees."
    ) from None


def resolve(target: str, known: Table) -> Target:
    """A name in the catalogues, or RA,DEC[,PMRA,PMDEC]."""
    try:
        numbers = [float(part) for part in target.split(",")]
    except ValueError:
        return _named(target, known)
    require(
        len(numbers) in (2, 4) and np.isfinite(numbers).all() and abs(numbers[1]) <= 90,
        f"--target {target!r} must be a name, RA,DEC or RA,DEC,PMRA,PMDEC, in degrees and mas/yr.",
    )
    return Target(target, *numbers)


def _table_of(coordinates: Any) -> Table:
    """A SkyCoord in any frame, with its motions if it has them."""
    icrs = coordinates.reshape(-1).icrs
    table = Table({"ra": icrs.ra.deg, "dec": icrs.dec.deg})
    if icrs.data.differentials:
        table["pmra"] = icrs.pm_ra_cosdec.to_value("mas/yr")
        table["pmdec"] = icrs.pm_dec.to_value("mas/yr")
    return table


def as_sources(target: Any) -> list[Any]:
    """Each of the things that were given: a text to resolve, or a table or its file."""
    if target is None:
        return []
    if hasattr(target, "icrs"):
        return [_table_of(target)]
    if isinstance(target, list | tuple) or (isinstance(target, np.ndarray) and not target.dtype.names):
        require(len(target), "--target is an empty list. Leave it out for a blind search.")
        if all(isinstance(one, Real) for one in target):
            return [",".join(map(str, target))]
        return [source for one in target for source in as_sources(one)]
    return [target]


def read_targets(sources: list[Any], known: Table, column: Mapping[str, str] | None) -> list[Target]:
    """From the results of `as_sources`. A table needs positions, and may have names, motions, parallaxes and radii."""
    targets = []
    for source in sources:
        if isinstance(source, str) and not os.path.isfile(os.path.expanduser(source)):
            targets.append(resolve(source, known))
            continue
        columns = Columns.read(source, column, "target")
        require(len(columns) <= MOST_TARGETS, f"{columns.label}: --target takes {MOST_TARGETS:,} rows at most.")
        entries = entries_of(columns)
        lacking = np.flatnonzero(np.isnan(entries["ra"] + entries["dec"]))
        require(not len(lacking), f"{columns.label}: the target in row {lacking[:1].sum()} has no position.")
        targets += [_of_row(row, str(row["name"]) or f"{row['ra']:.4f},{row['dec']:.4f}") for row in entries]
    return targets
