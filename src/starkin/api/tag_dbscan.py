"""The steps of `tag` with the method of Price-Jones & Bovy (2019)."""

import logging

import numpy as np

from starkin.chemistry.dbscan import Grouper, point_grouper
from starkin.chemistry.pixel_distances import pixel_grouper
from starkin.chemistry.prepare import choose_elements, named, note_left_out
from starkin.chemistry.spectral_space import Reader, Reduced, paper_space
from starkin.chemistry.tagging import Tagging, tag_by_dbscan
from starkin.core.arrays import Array
from starkin.io.abundances import Abundances, read_abundances, read_photospheres
from starkin.io.columns import Columns
from starkin.io.spectra import Spectra
from starkin.runs.record import Record

log = logging.getLogger("starkin")
_COMMON_SHARE = 0.8  # of the stars must have an element, since a star that lacks one is dropped
_VALID_DEX = (-9, 9)  # beyond which a metallicity is a survey's code for none


def _paper_abundances(columns: Columns, record: Record) -> Abundances:
    ledger = record.ledger
    stars = read_abundances(columns, record.ledger, where=record.settings["where"])
    elements = choose_elements(stars, record.settings["elements"], _COMMON_SHARE, columns.label)
    note_left_out(stars, elements, record.settings["elements"], ledger)
    stars = stars.only(elements)
    stars = stars.take(
        ledger.keep(np.ones(len(stars), bool), np.all(np.isfinite(stars.values), axis=1), "lacking an element")
    )
    choose_elements(stars, stars.elements, 0, columns.label)
    ledger.note(f"The fit used {named(stars.elements)}.")
    record.findings["elements"] = stars.elements
    return stars


def _paper_spectra(spectra: Spectra, record: Record, workers: int | None) -> tuple[Reduced, Array | None]:
    settings = record.settings
    ledger = record.ledger
    columns = spectra.columns
    stars = read_photospheres(columns, ledger, where=settings["where"])
    iron = columns.numbers("fe_h", "m_h", valid=_VALID_DEX)
    if settings["fit_metallicity"]:
        columns.need(columns.find("m_h") or "fe_h")
        stars = stars.take(ledger.keep(np.ones(len(stars), bool), np.isfinite(iron[stars.row]), "without [Fe/H]"))
    reader = Reader(spectra, stars, ledger, workers)
    metallicity = iron[reader.stars.row] if settings["fit_metallicity"] else None
    return paper_space(reader, settings["masks"], metallicity, settings["components"], settings["seed"])


def by_dbscan(
    survey: Columns | Spectra, record: Record, workers: int | None
) -> tuple[Abundances, Reduced | None, Tagging]:
    settings = record.settings
    reduced = None
    residuals = None
    with record.stage("prepare"):
        if isinstance(survey, Columns):
            stars = _paper_abundances(survey, record)
        else:
            reduced, residuals = _paper_spectra(survey, record, workers)
            stars = reduced.stars
    log.info(record.ledger.summary())

    def grouper_of(points: Array) -> Grouper:
        if residuals is None or reduced is None:
            return point_grouper(points, settings["min_samples"], workers)
        moved = (points - stars.values).astype(np.float32) @ reduced.components.vectors
        return pixel_grouper(np.add(moved, residuals, out=moved), settings["min_samples"], workers)

    with record.stage("tag"):
        tagging, sweep = tag_by_dbscan(stars.values, grouper_of, settings["epsilon"], settings["seed"])
    record.findings["epsilon"] = {
        "fraction": sweep.best, "median_distance": sweep.median_distance,
        "tried": sweep.epsilons.tolist(), "large_groups": sweep.large_groups.tolist(),
    }  # fmt: skip
    record.ledger.note(
        f"Epsilon was {sweep.best:.3f} of the median distance between stars, {sweep.median_distance:.3g}."
    )
    return stars, reduced, tagging
