"""Downloads from the Gaia archive and the surveys."""

import logging
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pooch
import pyvo
import requests
from astropy.table import Table, vstack

from starkin.core.errors import InputError

log = logging.getLogger("starkin")
Result = TypeVar("Result")

GAIA_TAP = "https://gea.esac.esa.int/tap-server/tap"
GAIA_BULK = "https://cdn.gea.esac.esa.int/Gaia/gdr3/gaia_source"
SURVEYS = {
    "apogee": "https://data.sdss.org/sas/dr17/apogee/spectro/aspcap/dr17/synspec_rev1/allStarLite-dr17-synspec_rev1.fits",
    "galah": "https://cloud.datacentral.org.au/teamdata/GALAH/public/GALAH_DR4/catalogs/galah_dr4_allstar_240705.fits",
}
_VIZIER = "https://vizier.cds.unistra.fr/viz-bin/votable?-out.all&-out.max=unlimited&-source="
# Numbered in the order in which they give names.
CATALOGUES = {
    "1_lvdb_dwarfs.csv": "https://raw.githubusercontent.com/apace7/local_volume_database/main/data/dwarf_mw.csv",
    "2_vasiliev_baumgardt_2021.vot": _VIZIER + "J/MNRAS/505/5978/tablea1",
    "3_hunt_reffert_2024.vot": _VIZIER + "J/A%2BA/686/A42/clusters",
}
COLUMNS = (
    "source_id, ra, dec, pmra, pmdec, parallax, pmra_error, pmdec_error, parallax_error, pmra_pmdec_corr, "
    "parallax_pmra_corr, parallax_pmdec_corr, phot_g_mean_mag, bp_rp, radial_velocity, radial_velocity_error, ruwe, "
    "visibility_periods_used, ipd_frac_multi_peak, astrometric_params_solved, nu_eff_used_in_astrometry, pseudocolour"
)
MOST_ROWS = 20_000_000
_ROW_LIMIT = 3_000_000  # the archive's, for a job without an account
PAUSES = (2.0, 8.0, 30.0, 120.0)  # seconds


def patiently(attempt: Callable[[], Result], what: str) -> Result:
    """Try again, after longer and longer pauses, unless the service has refused for good."""
    for pause in *PAUSES, None:
        try:
            return attempt()
        except (requests.RequestException, pyvo.DALAccessError, ValueError) as error:  # Pooch: a wrong checksum
            status = getattr(getattr(error, "response", None), "status_code", None) or getattr(error, "code", None) or 0
            if pause is None or isinstance(error, InputError) or (400 <= status < 500 and status not in (408, 429)):
                raise OSError(
                    f"{what} could not be fetched: {str(error)[:300]}. Try again later; what came is kept."
                ) from error
            log.info(f"{what}: no good answer. Trying again in {pause:g} s.")
            time.sleep(pause)
    raise AssertionError


def download(
    url: str, folder: Path, name: str, md5: str | None = None, check: Callable[[str], Any] | None = None
) -> Path:
    """Skips a file that is there already. One that fails `check` is not kept."""

    def fetch(url: str, output: str, *more: Any, **options: Any) -> None:
        log.info(f"Fetching {name}.")
        pooch.HTTPDownloader(timeout=60, chunk_size=1 << 20)(url, output, *more, **options)
        if check:
            check(output)

    pooch.get_logger().setLevel(logging.ERROR)
    return Path(patiently(lambda: pooch.retrieve(url, md5 and f"md5:{md5}", name, folder, downloader=fetch), name))


def query_gaia(url: str, condition: str, remember: Callable[[str, Callable[[], Table]], Table]) -> Table:
    """The stars that have a motion. A service cuts a long reply without failing, so each is checked against a count,
    and a cut one is asked for again in two halves. `remember` keeps each answer under its query."""
    service = pyvo.dal.TAPService(url)

    def ask(columns: str, limits: str) -> Table:
        query = f"SELECT {columns} FROM gaiadr3.gaia_source WHERE {condition} AND pmra IS NOT NULL{limits}"
        with warnings.catch_warnings(action="ignore"):
            table = remember(
                query, lambda: patiently(lambda: service.run_async(query, maxrec=_ROW_LIMIT).to_table(), "Gaia")
            )
        table.rename_columns(table.colnames, [name.lower() for name in table.colnames])
        return table

    def between(limits: str) -> list[Table]:
        count = int(ask("COUNT(*) AS n", limits).columns[0][0])
        if count > MOST_ROWS:
            raise InputError(
                f"The region has {count:,} stars, more than {MOST_ROWS:,}. Use: starkin fetch bulk REGION."
            )
        log.info(f"Fetching {count:,} stars.")
        table = ask(COLUMNS, limits)
        if len(table) >= count:
            return [table]
        if len(table) < 2:
            raise OSError(f"Gaia sent {len(table)} of {count:,} stars. Try again later.")
        middle = np.sort(table["source_id"])[len(table) // 2]
        return between(f"{limits} AND source_id < {middle}") + between(f"{limits} AND source_id >= {middle}")

    table = vstack(between(""), metadata_conflicts="silent")
    table.sort("source_id")
    return table
