"""Find one table's stars in another."""

import numpy as np
from scipy.spatial import KDTree

from starkin.core import sphere
from starkin.core.arrays import Array
from starkin.core.errors import require
from starkin.io.columns import Columns

_MATCH_DEG = 2 / 3600  # wide enough for most stars' motion between 2MASS and Gaia


def _matches(left: Columns, right: Columns, among: Array | None) -> tuple[Array, bool]:
    """As `find_stars`, and whether the tables have anything to be compared by."""
    among = np.arange(len(right)) if among is None else among
    found = np.full(len(left), -1)
    comparable = False
    for kind in "source_id", "star_id":
        ours = left.identifiers(kind)
        theirs = right.identifiers(kind)[among]
        if (ours != "").any() and (theirs != "").any():
            order = np.argsort(theirs, kind="stable")
            comparable = True
            at = order[np.minimum(np.searchsorted(theirs[order], ours), len(order) - 1)]
            found = np.where((found < 0) & (ours != "") & (theirs[at] == ours), at, found)
    if (found < 0).any() or not comparable:
        ours = sphere.direction(*left.position())
        theirs = sphere.direction(*right.position())[among]
        wanted = np.flatnonzero((found < 0) & np.isfinite(ours[:, 0]))
        placed = np.flatnonzero(np.isfinite(theirs[:, 0]))
        if len(wanted) and len(placed):
            comparable = True
            at = KDTree(theirs[placed], balanced_tree=False).query(
                ours[wanted], distance_upper_bound=np.radians(_MATCH_DEG)
            )[1]
            found[wanted] = np.r_[placed, -1][at]
    return found, comparable


def find_stars(left: Columns, right: Columns, among: Array | None = None) -> Array:
    """For each row of `left`, its row in `right` or -1: by Gaia's identifier, the survey's, or else position.

    `among` limits the rows of `right`, and the result then counts along it.
    """
    return _matches(left, right, among)[0]


def join(left: Columns, right: Columns, among: Array | None = None) -> Array:
    """The same, for tables that must have identifiers or positions in common."""
    found, comparable = _matches(left, right, among)
    require(
        comparable,
        f"{left.label} and {right.label} share no identifier or position. Both need source_id, star_id (such as "
        "APOGEE_ID), or ra and dec.",
    )
    return found


def cluster_labels(columns: Columns) -> tuple[Array, Array]:
    """Each row's cluster as a number (-1 for the field: blank or negative), and the clusters' names."""
    columns.need("true_group")
    names, labels = np.unique(columns.text("true_group"), return_inverse=True)
    field = (names == "") | np.strings.startswith(names, "-") | (np.strings.lower(names) == "nan")
    return np.where(field[labels], -1, (np.cumsum(~field) - 1)[labels]), names[~field]
