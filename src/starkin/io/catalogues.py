"""Catalogues of known objects, to one table."""

import re
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

import numpy as np
from astropy.table import Table, vstack

from starkin.core import sphere
from starkin.core.distance import parallax_at
from starkin.io.columns import Columns
from starkin.io.read import Source, files_in, is_folder

_TRACK_FILE = re.compile(r"track\.\w+\.(.+?)\.[^.]+(\.summary)?\.ecsv(\.gz)?")  # as galstreams names them


def _track_points(columns: Columns, name: str) -> Columns:
    """About one entry a degree along a track, or the three points of its summary."""
    prefixes = ("end_o.", "mid.", "end_f.") if columns.find("mid.ra") else ("",)
    theirs = {"ra": "ra", "dec": "dec", "pmra": "pm_ra_cosdec", "pmdec": "pm_dec", "parallax": "distance"}
    table = Table(
        {ours: np.concatenate([columns.numbers(prefix + one) for prefix in prefixes]) for ours, one in theirs.items()}
    )
    places = sphere.direction(table["ra"].value, table["dec"].value)
    table = table[
        np.unique(np.r_[0, np.cumsum(sphere.separation(places[1:], places[:-1]))].round(), return_index=True)[1]
    ]
    # galstreams writes 0 for a motion, and 1 kpc for a distance, that is not known.
    table["pmra"][(table["pmra"] == 0) & (table["pmdec"] == 0)] = np.nan
    table["parallax"] = 1 / np.where((table["parallax"] > 0) & (table["parallax"] != 1), table["parallax"], np.nan)
    table["name"] = name
    return Columns(table, columns.label)


def entries_of(columns: Columns) -> Table:
    """A row for each of a table's rows, with the columns that `read_catalogues` gives."""
    columns.need_position()
    ra, dec = columns.position()
    parallax = columns.numbers("parallax")
    from_modulus = parallax_at(columns.numbers("distance_modulus"))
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
            "is_track": np.zeros(len(columns), bool),
            "doubtful": (columns.text("bad_oc") == "y") | (columns.numbers("p_dup") > 0.5),
        }
    )
    table["name"] = np.strings.replace(table["name"], "_", " ")
    return table


def _entries(columns: Columns) -> Table:
    if track := _TRACK_FILE.fullmatch(Path(columns.label).name):
        columns = _track_points(columns, track[1])
    columns.need("name")
    table = entries_of(columns)
    table["is_track"] = bool(track)
    return table[np.isfinite(table["ra"] + table["dec"])]


@cache
def _no_entries() -> Table:
    return _entries(Columns.read({"name": [""], "ra": [np.nan], "dec": [np.nan]}))


def read_catalogues(sources: Sequence[Source], column: Mapping[str, str] | None = None) -> Table:
    """One row per entry, in the order given (a folder gives its files): catalogue, name, aliases, position, motion,
    parallax, radius_deg.
    """
    sources = [file for source in sources for file in (files_in(source) if is_folder(source) else [source])]
    tables = Columns.read_each(sources, column, "known")
    return vstack([_entries(columns) for columns in tables]) if tables else _no_entries()
