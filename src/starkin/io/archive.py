"""A region of Gaia from its archive, in as many queries as its stars need."""

import logging
from collections.abc import Callable, Iterator

import numpy as np
from astropy.table import Table, vstack

from starkin.core import sphere
from starkin.core.arrays import Array
from starkin.core.errors import require
from starkin.io.healpix import order_for, pixel_directions, pixels_near
from starkin.io.region import Region
from starkin.io.surveys.declaration import Release

log = logging.getLogger("starkin")

GAIA_TAP = "https://gea.esac.esa.int/tap-server/tap"
MOST_ROWS = 20_000_000
ROW_LIMIT = 3_000_000  # the archive's, for a job without an account
_COLUMNS = (
    "source_id ref_epoch ra dec pmra pmdec parallax pmra_error pmdec_error parallax_error pmra_pmdec_corr "
    "parallax_pmra_corr parallax_pmdec_corr phot_g_mean_mag bp_rp radial_velocity radial_velocity_error "
    "visibility_periods_used"
)
_PIXELS_ACROSS = 50  # a region's radius, for splitting it
_ORDER_0_BITS = 59  # an identifier starts with the star's nested HEALPix pixel; at order 0, this many bits follow it

Ask = Callable[[str], Table]


def _identifiers_across(region: Region) -> Array:
    """Ascending identifiers that part a region into equal areas."""
    centre, radius = region.bounds
    order = order_for(radius / _PIXELS_ACROSS)
    pixels = pixels_near(centre, radius, order)
    inside = region.contains(*sphere.ra_dec(pixel_directions(pixels, order)))
    return (pixels[inside] if inside.sum() > _PIXELS_ACROSS else pixels) << _ORDER_0_BITS - 2 * order


def _count(ask: Ask, source: str) -> int:
    return int(ask(f"SELECT COUNT(*) AS n FROM {source}").columns[0][0])


def _parts(ask: Ask, columns: str, source: str, count: int, limit: int, identifiers: Array) -> Iterator[Table]:
    """The `count` stars of `source`, a table with conditions. Over the `limit` it is halved at one of `identifiers`."""
    if count <= limit or not len(identifiers):
        log.info(f"Asking for {count:,} stars.")
        table = ask(f"SELECT {columns} FROM {source}")
        table.rename_columns(table.colnames, [name.lower() for name in table.colnames])
        if len(table) >= count:
            yield table
            return
        # A service cuts a long reply without failing, and so shows its real limit.
        identifiers = np.unique(table["source_id"])[1:]
        limit = len(table)
        if not len(identifiers):
            raise OSError(f"The archive sent {len(table)} of {count:,} stars. Try again later.")
    half = len(identifiers) // 2
    below, above = (f"{source} AND source_id {sign} {identifiers[half]}" for sign in ("<", ">="))
    count_below = _count(ask, below)
    for part, stars, own in (
        (below, count_below, identifiers[:half]),
        (above, count - count_below, identifiers[half + 1 :]),
    ):
        if stars:
            yield from _parts(ask, columns, part, stars, limit, own)


def query_gaia(ask: Ask, release: Release, region: Region) -> Table:
    """The region's stars that have a motion. `ask` gives a query's reply."""
    source = f"{release.table} WHERE {region.adql()} AND pmra IS NOT NULL"
    count = _count(ask, source)
    require(count <= MOST_ROWS, f"The region has {count:,} stars, over {MOST_ROWS:,}. Use: starkin fetch bulk REGION.")
    columns = ", ".join(f"{_COLUMNS} {release.columns}".split())
    parts = list(_parts(ask, columns, source, count, ROW_LIMIT, _identifiers_across(region)))
    table = vstack(parts, metadata_conflicts="silent")
    table.meta.clear()
    table.sort("source_id")
    return table
