"""Find birth clusters in a survey's abundances or spectra."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
from astropy.table import Table, hstack

from starkin.api.results import catalogues_for
from starkin.api.survey import Survey, element_list, read_survey
from starkin.api.tag_dbscan import by_dbscan
from starkin.api.tag_mixture import by_mixture
from starkin.api.tagged import Tagged, to_be_drawn
from starkin.chemistry.actions import columns_of
from starkin.chemistry.checks import known_names, shared_instruments
from starkin.chemistry.dbscan import MIN_SAMPLES
from starkin.chemistry.groups import Groups
from starkin.chemistry.listing import Listing
from starkin.chemistry.orbits import Orbits
from starkin.chemistry.scores import members_of, silhouettes
from starkin.chemistry.space import fill_missing
from starkin.chemistry.spectral_space import MASKS, PAPER_COMPONENTS
from starkin.core.arrays import Array
from starkin.core.discovery import significance_columns
from starkin.core.errors import refuse_unused, require
from starkin.io.abundances import Abundances
from starkin.io.catalogues import read_catalogues
from starkin.io.columns import Columns
from starkin.io.elements import ELEMENTS
from starkin.io.glossary import annotated
from starkin.io.read import Source
from starkin.io.write import input_rows
from starkin.report.groups import survival_curve
from starkin.report.survey_sample import sample_of_survey
from starkin.runs.record import Record

_MOST_EPSILON = 100  # median distances between stars; every star is in one group long before
_MOST_COMPONENTS = 100  # of spectra; the paper's later ones are noise


def _groups_table(
    listing: Listing, checks: dict[str, Array], stars: Abundances, points: Array, columns: Columns, catalogues: Table
) -> Table:
    """`points` are the stars in the space that was tagged, and `checks` the method's own columns."""
    sets = members_of(listing.groups.labels(len(stars)))
    groups = Table({"group_id": np.arange(len(sets)), "n_members": np.array([len(one) for one in sets], int)})
    groups["kind"] = np.where(listing.are_populations, "population", "cluster")
    groups["silhouette"] = silhouettes(points, sets)
    groups.update(significance_columns(listing.log_expected_false))
    groups["known_name"] = known_names(columns, stars.row, sets, catalogues)
    groups["evidence"] = listing.groups.evidence
    groups.update(checks)
    groups["shared"] = shared_instruments(columns, stars.row, sets)
    filled = fill_missing(stars.values)[0]
    centres = np.array([filled[one].mean(axis=0) for one in sets]).reshape(-1, len(stars.elements))
    groups.update({name + "_h" * (name in ELEMENTS): centre for name, centre in zip(stars.elements, centres.T)})
    return annotated(groups)


def _members_table(found: Groups, stars: Abundances, orbits: Orbits | None, columns: Columns) -> Table:
    """Our columns, and then the input's."""
    rows = stars.row[found.star]
    ours = Table({"group_id": found.group, "row": rows, "probability": found.probability})
    if orbits:
        ours.update(columns_of(orbits.take(found.star)))
    return hstack([annotated(ours), input_rows([columns.table], np.zeros_like(rows), rows, ours.colnames)])


def tag(
    input: Source,
    *,
    method: str = "mixture",
    elements: str | Sequence[str] | None = None,
    known: Source | Sequence[Source] = (),
    calibrators: Source | None = None,
    all_stars: bool = False,
    kinematics: bool = False,
    release: str | None = None,
    epsilon: float | None = None,
    min_samples: int = MIN_SAMPLES,
    catalogue: Source | None = None,
    components: int = PAPER_COMPONENTS,
    masks: str = "interpolate",
    fit_metallicity: bool = False,
    fdr: float = 0.05,
    column: Mapping[str, str] | None = None,
    where: str | None = None,
    seed: int = 0,
    workers: int | None = None,
) -> Tagged:
    """Group a survey's stars by their chemistry, and with `kinematics` by their orbits too. Writes nothing.

    Parameters
    ----------
    input : path or table
        Abundances in dex, as [X/H] or [X/Fe]; or a table with a column of `flux` arrays; or a folder of apStar or
        aspcapStar files.
    method : {"mixture", "dbscan"}, default "mixture"
        The first lists groups down to the rate `fdr`. The second (Price-Jones & Bovy 2019) lists every group.
    elements : str or list of str, optional
        Abundances only. Those to fit, as in "fe,mg,si". By default, all that 30% of the stars have, or 80% for dbscan.
    known : path, table or list of them, optional
        Catalogues that name the groups. By default, those that were fetched.
    calibrators : path or table, optional
        Mixture only. Members of known clusters, on which the scatter of siblings is measured.
    all_stars : bool, default False
        Mixture only. Keep every evolutionary phase and signal-to-noise.
    kinematics : bool, default False
        Mixture only. Use orbits too: from the table's astrometry and radial velocities, or else from its own actions
        in kpc km/s or its energy in km²/s².
    release : {"dr2", "dr3", "dr4", "corrected"}, optional
        With `kinematics`. The release of Gaia whose zero point the parallaxes need. By default, as the table shows.
    epsilon : float, optional
        Dbscan only. The reach, as a fraction of the median distance between stars. By default it is found by a sweep.
    min_samples : int, default 3
        Dbscan only. The stars within reach that make a core, with the star itself.
    catalogue : path or table, optional
        Teff in K and log g in cgs dex, which a folder of spectra needs.
    components : int, default 30
        Dbscan on spectra only. Principal components, from 2 to 100; or 0 for the whole residuals.
    masks : {"interpolate", "pairwise", "common"}, default "interpolate"
        Dbscan on spectra only. Masked pixels are interpolated in Teff, left out of each pair, or left out for all.
    fit_metallicity : bool, default False
        Dbscan on spectra only. Remove each pixel's trend with [Fe/H] too.
    fdr : float, default 0.05
        The false discovery rate at which the list is cut. With 1, every candidate is listed.
    column : mapping, optional
        Our names of columns, each with the table's own, as in {"mg_fe": "MG_OVER_FE"}.
    where : str, optional
        A condition on the rows, such as "snr > 100". By default all are used.
    seed : int, default 0
        For the sampler's final chains. The model and the mixture's reruns for chance do not depend on it.
    workers : int, optional
        Cores to use; all by default. The result does not depend on it.

    Returns
    -------
    Tagged
        With the tables `groups`, `members` and `dropped`.
    """
    require(method in ("mixture", "dbscan"), f"There is no method {method!r}. Choose mixture or dbscan.")
    require(epsilon is None or 0 < epsilon <= _MOST_EPSILON, f"--epsilon must be above 0, and at most {_MOST_EPSILON}.")
    for_spectra = {
        "components": components != PAPER_COMPONENTS,
        "masks": masks != "interpolate",
        "fit_metallicity": fit_metallicity,
    }
    if method == "dbscan":
        refuse_unused(
            "--method mixture",
            calibrators=calibrators is not None,
            all_stars=all_stars,
            kinematics=kinematics,
            release=release,
        )
    else:
        refuse_unused("--method dbscan", epsilon=epsilon, min_samples=min_samples != MIN_SAMPLES, **for_spectra)
    require(min_samples >= 2, "--min-samples must be 2 or more.")
    require(masks in MASKS, f"--masks must be one of {', '.join(MASKS)}.")
    require(
        components == 0 or 2 <= components <= _MOST_COMPONENTS,
        f"--components must be 0, or between 2 and {_MOST_COMPONENTS}.",
    )
    known = catalogues_for(known)
    settings = {"method": method, "elements": element_list(elements), "known": known, "calibrators": calibrators}
    settings |= {"all_stars": all_stars, "epsilon": epsilon, "min_samples": min_samples, "fdr": fdr}
    settings |= {"kinematics": kinematics, "release": release}
    settings |= {"catalogue": catalogue, "components": components, "masks": masks, "fit_metallicity": fit_metallicity}
    record = Record("tag", {**settings, "column": dict(column or {}), "where": where, "seed": seed})
    catalogues = read_catalogues(known, column)
    given = read_survey(input, record, catalogue)
    if isinstance(given, Columns):
        refuse_unused("spectra", **for_spectra)
    else:
        refuse_unused("abundances", elements=elements)
    columns = given if isinstance(given, Columns) else given.columns
    orbits = None
    if method == "dbscan":
        stars, reduced, tagging = by_dbscan(given, record, workers)
        points = stars.values
        listing = Listing.of(tagging)
        checks = dict[str, Array]()
    else:
        survey = Survey.of(given, record, workers)
        tagging, listing, checks = by_mixture(survey, record, calibrators, workers)
        stars = survey.stars
        reduced = survey.reduced
        orbits = survey.whole.orbits
        points = survey.whole.values[:, survey.fitted]

    with record.stage("describe"):
        groups = _groups_table(listing, checks, stars, points, columns, catalogues)
        members = _members_table(listing.groups, stars, orbits, columns)
        dropped = Table({"row": np.setdiff1d(np.arange(len(columns)), stars.row, assume_unique=True)})
        scores = tagging.chance_scores
        record.findings["chance_groups"] = survival_curve(np.concatenate(scores), len(scores))
        actions = {name: own for name, own in columns_of(orbits).items() if "error" not in name} if orbits else {}
    plotted = partial(sample_of_survey, to_be_drawn(members), stars, columns, actions)
    return Tagged(record, groups, members, annotated(dropped), [columns], stars, reduced, _plotted=plotted)
