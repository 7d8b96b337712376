"""A user's survey, read and made ready for the mixture: the start of tag, siblings and inject."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from starkin.chemistry.actions import orbits_of
from starkin.chemistry.calibrate import calibrate
from starkin.chemistry.limits import doppelganger_rate
from starkin.chemistry.mixture import Learned
from starkin.chemistry.orbits import Orbits
from starkin.chemistry.prepare import FEWEST_STARS, can_mix_phases, like_with_like, named, prepare, with_guests
from starkin.chemistry.space import Space
from starkin.chemistry.spectral_space import Reader, Reduced, learned_space
from starkin.chemistry.tagging import Tagging, learn_from_listed
from starkin.core.arrays import Array
from starkin.core.errors import refuse_unused, require
from starkin.io.abundances import SURVEY_COLUMNS, Abundances, read_abundances, read_photospheres
from starkin.io.columns import Columns
from starkin.io.join import cluster_labels, join
from starkin.io.orbits import ORBIT_COLUMNS, read_orbits
from starkin.io.read import Source, label
from starkin.io.renames import check_renames
from starkin.io.spectra import Spectra, read_survey_input
from starkin.runs.record import Record

log = logging.getLogger("starkin")
MOST_STARS = 10_000_000
_DECIMALS = 5  # of a scatter in dex, on record


def element_list(elements: str | Sequence[str] | None) -> list[str] | None:
    names = elements.split(",") if isinstance(elements, str) else elements or []
    return [name.strip().lower().removesuffix("_h").removesuffix("_fe") for name in names if name.strip()] or None


def read_survey(source: Source, record: Record, catalogue: Source | None = None) -> Columns | Spectra:
    check_renames(record.settings, SURVEY_COLUMNS + ORBIT_COLUMNS * bool(record.settings["kinematics"]))
    with record.stage("read"):
        survey = read_survey_input(source, catalogue, record.settings["column"], record.ledger)
        rows = len(survey if isinstance(survey, Columns) else survey.columns)
        require(rows <= MOST_STARS, f"{label(source)} has more than {MOST_STARS:,} rows. Split it by region.")
        record.add_inputs([source] if catalogue is None else [catalogue, source])
    return survey


def _orbits(columns: Columns, stars: Abundances, record: Record) -> Orbits:
    orbits = orbits_of(read_orbits(columns, record.settings["release"], record.ledger), stars.row)
    known = int(orbits.known.sum())
    require(
        known >= FEWEST_STARS,
        f"{columns.label} has {known} stars with an orbit, and --kinematics needs {FEWEST_STARS}. A star needs both "
        "motions, a radial velocity, and a distance or a parallax of 3 sigma.",
    )
    if known < len(stars):
        record.ledger.note(f"{len(stars) - known:,} stars have no orbit, and count by their chemistry alone.")
    return orbits


@dataclass(frozen=True)
class Survey:
    columns: Columns
    stars: Abundances  # any that are not the survey's own come last, and have negative rows
    whole: Space  # in every element of `stars`
    fitted: Array
    reduced: Reduced | None = None  # if it comes from spectra

    @classmethod
    def of(
        cls, survey: Columns | Spectra, record: Record, workers: int | None = None, guests: Abundances | None = None
    ) -> Survey:
        """Prepared as the record's settings ask: where, all_stars, elements, kinematics, release and seed.

        `guests` are stars from elsewhere, to be put on the survey's scale.
        """
        settings = record.settings
        ledger = record.ledger
        refuse_unused("--kinematics", release=settings["release"] and not settings["kinematics"])
        with record.stage("prepare"):
            if isinstance(survey, Columns):
                title = survey.survey.title
                stars = read_abundances(survey, ledger, where=settings["where"])
                mixes_phases = can_mix_phases(stars, settings["elements"], title)
                stars = (
                    stars if settings["all_stars"] or not len(stars) else like_with_like(stars, mixes_phases, ledger)
                )
                stars = with_guests(stars, guests) if guests else stars
                made = cls(survey, *prepare(stars, settings["elements"], survey.label, title, mixes_phases, ledger))
            else:
                require(not settings["elements"], "--elements goes with abundances, not with spectra.")
                stars = read_photospheres(survey.columns, ledger, where=settings["where"])
                stars = stars if settings["all_stars"] or not len(stars) else like_with_like(stars, False, ledger)
                reduced, space = learned_space(Reader(survey, stars, ledger, workers), settings["seed"], ledger)
                made = cls(survey.columns, reduced.stars, space, np.ones(len(reduced.stars.elements), bool), reduced)
        if not settings["kinematics"]:
            return made
        with record.stage("orbits"):
            return made.with_orbits(_orbits(made.columns, made.stars, record))

    def with_orbits(self, orbits: Orbits) -> Survey:
        return replace(self, whole=replace(self.whole, orbits=orbits))

    @property
    def elements(self) -> list[str]:
        return [element for element, used in zip(self.stars.elements, self.fitted) if used]

    def _calibrated(self, calibrators: Source, record: Record) -> Space:
        space = self.whole.only(self.fitted)
        known = Columns.read(calibrators, record.settings["column"], "calibrators")
        labels = cluster_labels(known)[0]
        at = join(known, self.columns, self.stars.row[self.stars.row >= 0])
        is_used = (at >= 0) & (labels >= 0)
        stars, first = np.unique(at[is_used], return_index=True)
        calibrated = calibrate(space, stars, labels[is_used][first], "the given clusters")
        require(
            calibrated is not space,
            f"{label(calibrators)} has too few stars of one cluster in the survey to measure errors by: "
            f"{len(stars)} in all. Give more, or leave out --calibrators.",
        )
        return calibrated

    def learn(self, record: Record, calibrators: Source | None, workers: int | None) -> tuple[Learned, Tagging | None]:
        """As `learn_from_listed`, and put the scatter that the model uses on record."""
        log.info(record.ledger.summary())
        with record.stage("learn"):
            space = self.whole.only(self.fitted) if calibrators is None else self._calibrated(calibrators, record)
            learned, tagging = learn_from_listed(space, calibrators is None, record.settings["seed"], workers)
        scatter = learned.space.scatter
        record.findings["elements"] = self.elements
        record.findings["sibling_scatter"] = {
            element: {"quoted": round(quoted**0.5, _DECIMALS) or None, "used": round(used**0.5, _DECIMALS)}
            for element, quoted, used in zip(self.elements, learned.space.typical_quoted, scatter.typical)
        }
        record.findings["error_tails"] = {"student_t_degrees": scatter.freedom}
        record.findings["doppelganger_rate"] = rate = doppelganger_rate(learned.space)
        record.ledger.note(
            f"The fit used {named(self.elements)}.",
            f"The scatter of siblings is from {scatter.source}.",
            f"The doppelganger rate is {rate:.2g}: that share of unrelated pairs is as alike as typical siblings.",
        )
        return learned, tagging
