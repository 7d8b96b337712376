"""Plant birth clusters in a real survey, and tag it."""

import numpy as np
from astropy.table import Table

from starkin.api.survey import Survey, read_survey
from starkin.chemistry.dbscan import MIN_SAMPLES, point_grouper
from starkin.chemistry.mixture import Learned
from starkin.chemistry.planting import PLANTED_SHARE, are_detected, plant_in_survey, search_planted
from starkin.chemistry.scores import recovery_of_labels
from starkin.chemistry.tagging import Tagging, tag_by_dbscan, tag_by_mixture
from starkin.core.arrays import Array
from starkin.core.errors import refuse_unused, require
from starkin.io.read import Source
from starkin.runs.record import Record
from starkin.runs.threads import map_threads, workers_each

# By default:
_MEMBERS = 5, 10, 20, 40, 80
_TRIALS = 20


def _found_in_survey(
    learned: Learned, tagging: Tagging | None, sizes: Array, fdr: float, rng: np.random.Generator, workers: int | None
) -> tuple[Array, Array]:
    """For each cluster, whether a listed group recovers it, and whether one detects it.

    The mixture needs the survey's own `tagging`. Without one, the method is DBSCAN.
    """
    if tagging:
        labels, truth = search_planted(learned, tagging, fdr, sizes, rng, workers)
    else:
        space, truth = plant_in_survey(learned, sizes, rng)
        seed = int(rng.integers(2**31))
        tagging = tag_by_dbscan(space.values, lambda points: point_grouper(points, MIN_SAMPLES, workers), None, seed)[0]
        labels = tagging.listed(fdr).groups.labels(len(space))
    return recovery_of_labels(labels, truth, 0), are_detected(labels, truth)


def trials_in_survey(source: Source, record: Record, workers: int | None) -> Table:
    """A row for each cluster that the record's settings ask for."""
    settings = record.settings
    survey = Survey.of(read_survey(source, record), record, workers)
    require(settings["method"] in (None, "mixture", "dbscan"), "Abundances take --method mixture or dbscan.")
    by_dbscan = settings["method"] == "dbscan"
    refuse_unused("--method mixture", kinematics=settings["kinematics"] and by_dbscan)
    learned, tagging = survey.learn(record, settings["calibrators"], workers)
    record.ledger.note("Planted siblings scatter as the fit takes real ones to, about a centre like a real star's.")

    sizes = np.tile(np.array(settings["members"] or _MEMBERS, int), settings["trials"] or _TRIALS)
    stars_at_once = max(int(PLANTED_SHARE * len(survey.stars)), sizes.max())
    batch_of = np.cumsum(sizes) // stars_at_once
    batches = np.unique(batch_of).tolist()
    inner_workers = workers_each(workers, len(batches))
    with record.stage("inject"):
        tagging = None if by_dbscan else tagging or tag_by_mixture(learned, settings["seed"], workers)

        def trial(batch: int) -> tuple[Array, Array]:
            rng = np.random.default_rng([settings["seed"], batch])
            return _found_in_survey(learned, tagging, sizes[batch_of == batch], settings["fdr"], rng, inner_workers)

        found, detected = np.concatenate(map_threads(trial, batches, workers, "Planting"), axis=1)
    return Table({"members": sizes, "found": found, "detected": detected})
