"""A user's survey, read and made ready for the mixture: the start of tag, siblings and inject."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from starkin.chemistry.calibrate import calibrate
from starkin.chemistry.mixture import Learned, learn
from starkin.chemistry.prepare import like_with_like, named, prepare
from starkin.chemistry.space import Space
from starkin.chemistry.spectral_space import Reader, Reduced, learned_space
from starkin.core.arrays import Array
from starkin.core.errors import require
from starkin.io.abundances import SURVEY_COLUMNS, Abundances, read_abundances, read_photospheres
from starkin.io.columns import Columns
from starkin.io.join import cluster_labels, join
from starkin.io.read import Source, label
from starkin.io.renames import check_renames
from starkin.io.spectra import Spectra, read_survey_input
from starkin.runs.record import Record

log = logging.getLogger("starkin")
MOST_STARS = 10_000_000


def element_list(elements: str | Sequence[str] | None) -> list[str] | None:
    names = elements.split(",") if isinstance(elements, str) else elements or []
    return [name.strip().lower().removesuffix("_h").removesuffix("_fe") for name in names if name.strip()] or None


def read_survey(source: Source, record: Record, catalogue: Source | None = None) -> Columns | Spectra:
    check_renames(record.settings, SURVEY_COLUMNS)
    with record.stage("read"):
        survey = read_survey_input(source, catalogue, record.settings["column"], record.ledger)
        rows = len(survey if isinstance(survey, Columns) else survey.columns)
        require(rows <= MOST_STARS, f"{label(source)} has more than {MOST_STARS:,} rows. Split it by region.")
        record.add_inputs([source] if catalogue is None else [catalogue, source])
    return survey


@dataclass(frozen=True)
class Survey:
    columns: Columns
    stars: Abundances
    whole: Space  # in every element of `stars`
    fitted: Array
    reduced: Reduced | None = None  # if it comes from spectra

    @classmethod
    def of(cls, survey: Columns | Spectra, record: Record, workers: int | None = None) -> Survey:
        """Prepared as the record's settings ask: where, all_stars, elements and seed."""
        settings, ledger = record.settings, record.ledger
        with record.stage("prepare"):
            if isinstance(survey, Columns):
                stars = read_abundances(survey, ledger, where=settings["where"])
            else:
                require(not settings["elements"], "--elements goes with abundances, not with spectra.")
                stars = read_photospheres(survey.columns, ledger, where=settings["where"])
            stars = stars if settings["all_stars"] or not len(stars) else like_with_like(stars, ledger)
            if isinstance(survey, Columns):
                return cls(
                    survey,
                    *prepare(
                        stars, settings["elements"], survey.label, np.random.default_rng(settings["seed"]), ledger
                    ),
                )
            reduced, space = learned_space(Reader(survey, stars, ledger, workers), settings["seed"], ledger)
            return cls(survey.columns, reduced.stars, space, np.ones(len(reduced.stars.elements), bool), reduced)

    @property
    def elements(self) -> list[str]:
        return [element for element, used in zip(self.stars.elements, self.fitted) if used]

    def learn(self, record: Record, calibrators: Source | None, workers: int | None) -> Learned:
        """Learn the model, and put the errors that it uses on record."""
        log.info(record.ledger.summary())
        with record.stage("learn"):
            space = self.whole.only(self.fitted)
            if calibrators is not None:
                known = Columns.read(calibrators, record.settings["column"], "calibrators")
                labels, at = cluster_labels(known)[0], join(known, self.columns, self.stars.row)
                stars, first = np.unique(at[(at >= 0) & (labels >= 0)], return_index=True)
                space = calibrate(space, stars, labels[(at >= 0) & (labels >= 0)][first])
                require(
                    space.scatter.stars,
                    f"{label(calibrators)} has too few stars of one cluster in the survey to measure errors by: "
                    f"{len(stars)} in all. Give more, or leave out --calibrators.",
                )
            learned = learn(space, calibrators is not None, np.random.default_rng(record.settings["seed"]), workers)
        scatter = learned.space.scatter
        record.findings["elements"] = self.elements
        record.findings["sibling_scatter"] = {
            element: {"quoted": round(quoted**0.5, 5) or None, "used": round(used**0.5, 5)}
            for element, quoted, used in zip(self.elements, learned.space.typical_quoted, scatter.typical)
        }
        record.findings["error_tails"] = {"student_t_degrees": scatter.freedom}
        record.ledger.note(f"The fit used {named(self.elements)}.")
        record.ledger.note(
            f"The scatter of siblings was measured on {scatter.stars:,} stars in "
            f"{'sure' if calibrators is None else 'the given'} clusters."
            if scatter.stars
            else "No cluster was sure enough to measure errors by, so they come from the quoted ones and the survey's "
            "own scatter. Known clusters given with --calibrators would do better."
        )
        return learned
