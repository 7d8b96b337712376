"""Catalogues of known objects, to one table."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from astropy.table import Table, vstack

from starkin.tables.columns import Columns
from starkin.tables.read import Source


def _read_catalogue(source: Source) -> Table:
    columns = Columns.read(source)
    columns.need("name")
    columns.need_position()
    ra, dec = columns.position()
    parallax, from_modulus = columns.numbers("parallax"), 10 ** (2 - columns.numbers("distance_modulus") / 5)
    aliases = [columns.text(name) for name in ("allnames", "name_s", "oname", "key")]
    table = Table(
        {
            "catalogue": np.full(len(columns), Path(columns.label).name),
            # The UCC's `name` is a key; its first column has the names as published.
            "name": np.char.partition(aliases[1], ";")[:, 0] if columns.find("name_s") else columns.text("name"),
            "aliases": np.array([";".join(names) for names in zip(*(column.tolist() for column in aliases))], object),
            "ra": ra,
            "dec": dec,
            "pmra": columns.numbers("pmra"),
            "pmdec": columns.numbers("pmdec"),
            "parallax": np.where(np.isfinite(parallax), parallax, from_modulus),
            "radius_deg": np.fmax(columns.numbers("radius_deg"), columns.numbers("radius_arcmin") / 60),
            "fe_h": columns.numbers("fe_h", "metallicity", valid=(-9, 9)),
            "doubtful": (columns.text("bad_oc") == "y") | (columns.numbers("p_dup") > 0.5),
        }
    )
    table["name"] = np.strings.replace(table["name"], "_", " ")
    return table[np.isfinite(ra + dec)]


def read_catalogues(sources: Sequence[Source]) -> Table:
    """One row per entry, in the order given: catalogue, name, aliases, position, motion, parallax, radius_deg."""
    nothing = {"name": [""], "ra": [np.nan], "dec": [np.nan]}
    return vstack([_read_catalogue(source) for source in sources or [nothing]])
