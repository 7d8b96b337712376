"""The stars that the figures of a tagging, or of a search for siblings, draw. They are kept with the run.

The columns are as in `sky_sample.py`, with `set` for the group or the set of given stars, and one for each element.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from astropy.table import Table

from starkin.core.arrays import Array
from starkin.core.errors import InputError
from starkin.io.abundances import Abundances, read_abundances
from starkin.io.columns import Columns
from starkin.io.ledger import Ledger
from starkin.report.figure import filled

VALUE = "value_"  # begins the name of an element's column
_FIELD_STARS = 3000


def sample_of_survey(listed: Table, stars: Abundances, columns: Columns, more: Mapping[str, Array]) -> Table:
    """`listed` has a `set`, `role` and `row` for each star to be drawn. `more` are further columns for all `stars`."""
    order = np.argsort(stars.row)
    listed = listed[np.isin(listed["row"], stars.row)]
    own = order[np.searchsorted(stars.row[order], listed["row"])]
    field = np.random.default_rng(0).permutation(np.flatnonzero(stars.row >= 0))[:_FIELD_STARS]
    drawn = np.r_[field, own]

    table = Table({"set": np.r_[np.full(len(field), -1), listed["set"]]})
    table["role"] = np.r_[np.full(len(field), "field"), filled(listed["role"])]
    table["weight"] = np.r_[np.full(len(field), (stars.row >= 0).sum() / max(len(field), 1)), np.ones(len(own))]
    rows = stars.row[drawn]
    if name := columns.find("star_id", "source_id"):
        known = replace(columns, table=columns.table[[name]][np.maximum(rows, 0)])
        table["star_id"] = np.where(rows >= 0, known.text("star_id", "source_id"), "given")
    table["row"] = rows
    for name in listed.colnames[listed.colnames.index("row") + 1 :]:
        table[name] = np.r_[np.full(len(field), np.nan), filled(listed[name])].round(3)
    values = {"teff": stars.teff, "logg": stars.logg, **more}
    values |= {VALUE + element: column for element, column in zip(stars.elements, stars.values.T)}
    table.update({name: column[drawn].astype(np.float32).round(3) for name, column in values.items()})
    return table


def sample_of_table(listed: Table, table: Table, renames: Mapping[str, str]) -> Table:
    """For a run that kept no sample. Its `table` has the input's own columns for the listed stars, but no field."""
    table = table[np.unique(table["row"], return_index=True)[1]]
    columns = Columns.of(table, "the run's stars", renames)
    try:
        stars = read_abundances(columns, Ledger())
    except InputError:  # a run on spectra, or one that listed nothing
        return Table({"set": np.empty(0, int), "role": np.empty(0, str)})
    rows = filled(table["row"])
    listed = listed.copy()
    listed["row"] = np.searchsorted(rows, listed["row"])
    sample = sample_of_survey(listed, stars, columns, {})
    sample["row"] = rows[sample["row"]]
    return sample[sample["set"] >= 0]
