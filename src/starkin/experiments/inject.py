"""Plant objects in a user's own data, and measure how often they would be found."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from starkin.api.survey import element_list
from starkin.core.errors import refuse_unused, require
from starkin.experiments.completeness import Injected
from starkin.experiments.inject_sky import trials_in_sky
from starkin.experiments.inject_survey import trials_in_survey
from starkin.io.bulk import BULK_NAME
from starkin.io.columns import Columns
from starkin.io.element_columns import element_columns
from starkin.io.read import Source, as_list, is_folder, label
from starkin.runs.record import Record

_LARGEST = 100_000  # of any number of members or trials, distance or radius


def _is_survey(sources: list[Source], settings: dict[str, Any]) -> bool:
    """Whether the input is of chemistry, and not of astrometry."""
    if len(sources) != 1 or is_folder(sources[0]) or BULK_NAME.search(label(sources[0])):
        return False
    if settings["method"]:
        return settings["method"] not in ("likelihood", "kmeans")
    columns = Columns.read(sources[0], settings["column"], glance=True)
    flux = columns.find("flux")
    return len(element_columns(columns)) > 1 or bool(flux and columns.table[flux].ndim == 2)


def inject(
    inputs: Source | Sequence[Source],
    *,
    method: str | None = None,
    members: Sequence[int] | None = None,
    distances: Sequence[float] | None = None,
    radii: Sequence[float] | None = None,
    shape: str = "plummer",
    photometry: bool = True,
    trials: int | None = None,
    elements: str | Sequence[str] | None = None,
    calibrators: Source | None = None,
    all_stars: bool = False,
    kinematics: bool = False,
    region: str | Sequence[float] | None = None,
    release: str | None = None,
    fdr: float = 0.05,
    column: Mapping[str, str] | None = None,
    where: str | None = None,
    seed: int = 0,
    workers: int | None = None,
    work: str | os.PathLike[str] | None = None,
) -> Injected:
    """Plant objects in real data, and measure the chance that `search` or `tag` finds them. Writes no results.

    In astrometry, objects of every combination of `members`, `distances` and `radii` are planted one at a time. In a
    survey, birth clusters of each number of `members` are planted several at a time.

    Parameters
    ----------
    inputs : path or table, or a list of them
        Files, folders or tables of astrometry, or one table of abundances or spectra. A table that has abundances is
        taken for a survey, unless `method` is one of a search.
    method : {"likelihood", "kmeans", "mixture", "dbscan"}, optional
        The first two search astrometry, and the others tag a survey. By default "likelihood" or "mixture".
    members : sequence of int, optional
        Numbers of planted stars. By default 8 to 60 for clusters, 30 to 240 for streams, and 5 to 80 in a survey.
    distances : sequence of float, optional
        In kpc. By default 0.7, 1.5, 3 and 6; for streams, 8 and 16. Astrometry only.
    radii : sequence of float, optional
        Half-number radii in pc, by default 1.5, 3 and 6; or the widths of streams, by default 30. Astrometry only.
    shape : {"plummer", "king", "elongated", "tails", "stream"}, default "plummer"
        Of the planted objects. Astrometry only.
    photometry : bool, default True
        Members lie on one sequence in colour and magnitude. Otherwise they are as faint as field stars, and have no
        colours. Astrometry only.
    trials : int, optional
        Objects of each kind. By default 5, or 20 in a survey.
    elements : str or sequence of str, optional
        The elements to fit, as in "mg,si,fe"; all by default. Surveys only.
    calibrators : path or table, optional
        Members of known clusters, on which to measure the scatter of siblings. Surveys only.
    all_stars : bool, default False
        Keep stars of every evolutionary phase and signal-to-noise. Surveys only.
    kinematics : bool, default False
        Use orbits as well as chemistry. Surveys only, and not with "dbscan".
    region : str or sequence of float, optional
        Limits the sky, in degrees: RA, Dec and radius; two RAs and two Decs; or a polygon's corners. Astrometry only.
    release : {"dr2", "dr3", "dr4", "corrected"}, optional
        The release of Gaia whose floors, errors and zero point apply. By default the file's own.
    fdr : float, default 0.05
        In astrometry, the largest expected_false of an object that counts as found. In a survey, the false discovery
        rate at which the list of groups is cut.
    column : mapping of str to str, optional
        From our names of columns to the table's, for those that are not recognised.
    where : str, optional
        Keeps only these rows, as in "ruwe < 1.4 and parallax > 1".
    seed : int, default 0
        For the random numbers.
    workers : int, optional
        Cores to use; all by default.
    work : path, optional
        Where the partitions of a large search are kept, to use them again; by default the cache. Astrometry only.

    Returns
    -------
    Injected
        With the tables `trials` and `completeness`.
    """
    numbers = [*(members or []), *(distances or []), *(radii or []), *([] if trials is None else [trials])]
    require(
        all(0 < number <= _LARGEST for number in numbers),
        f"Members, distances, radii and trials must be above 0, and at most {_LARGEST:,}.",
    )
    settings = {
        "method": method, "members": members, "distances": distances, "radii": radii, "shape": shape,
        "release": release, "photometry": photometry, "trials": trials, "elements": element_list(elements),
        "calibrators": calibrators, "all_stars": all_stars, "kinematics": kinematics, "region": region, "fdr": fdr,
        "column": dict(column or {}), "where": where, "seed": seed,
    }  # fmt: skip
    record = Record("inject", settings)
    sources = as_list(inputs)
    if _is_survey(sources, settings):
        for_sky = {"shape": shape != "plummer", "no_photometry": not photometry, "region": region is not None}
        refuse_unused("astrometry", distances=distances, radii=radii, work=work, **for_sky)
        return Injected.of(record, trials_in_survey(sources[0], record, workers))
    for_survey = {"calibrators": calibrators is not None, "all_stars": all_stars, "kinematics": kinematics}
    refuse_unused("abundances", elements=elements, **for_survey)
    return Injected.of(record, trials_in_sky(sources, record, workers, work))
