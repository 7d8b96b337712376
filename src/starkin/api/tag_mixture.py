"""The steps of `tag` that belong to the default method."""

from functools import cache, partial
from operator import call
from typing import Any

import numpy as np

from starkin.api.survey import Survey
from starkin.chemistry.actions import columns_of
from starkin.chemistry.held_out import Twin, check_held_out, tag_without_some
from starkin.chemistry.limits import exclusion
from starkin.chemistry.listing import Listing, with_populations
from starkin.chemistry.mixture import Learned
from starkin.chemistry.orbits import spread_of
from starkin.chemistry.prepare import named
from starkin.chemistry.scores import members_of
from starkin.chemistry.space import Field, Space
from starkin.chemistry.tagging import Tagging, tag_by_mixture
from starkin.core.arrays import Array
from starkin.io.read import Source
from starkin.runs.record import Record
from starkin.runs.threads import map_threads


def _orbit_columns(space: Space, field: Field, sets: list[Array]) -> dict[str, Array]:
    """Each group's actions or energy, and its spread in them."""
    assert space.orbits and field.joint
    orbits = space.orbits
    log_field = space.orbits.log_field(space.values, field.joint)
    spreads = np.array([spread_of(orbits.take(stars), log_field[stars]) for stars in sets]).reshape(-1, 2)
    return columns_of(orbits.means_of(sets)) | dict(zip(("orbit_spread_km_s", "orbit_spread_error_km_s"), spreads.T))


def _listed(survey: Survey, learned: Learned, tagging: Tagging, fdr: float) -> Listing:
    """Populations are not sought in spectra."""
    return Listing.of(tagging) if survey.reduced else with_populations(learned.space, survey.elements, tagging, fdr)


def _held_out_columns(
    survey: Survey, listing: Listing, twin: Twin | None, record: Record, workers: int | None
) -> dict[str, Array]:
    scatter = chance = np.full(len(listing.are_populations), np.nan)
    if not listing.are_populations.all():
        seed = record.settings["seed"]
        scatter, chance, held = check_held_out(listing.groups, twin, survey.whole, survey.fitted, seed, workers)
        record.findings["held_out"] = names = [element for element, out in zip(survey.stars.elements, held) if out]
        record.ledger.note(
            f"Groups were checked on {named(names)}." if names else "There are too few elements to hold any out."
        )
    columns = {"held_out_scatter": scatter, "held_out_chance": chance}
    return {name: np.where(listing.are_populations, np.nan, values) for name, values in columns.items()}


def by_mixture(
    survey: Survey, record: Record, calibrators: Source | None, workers: int | None
) -> tuple[Tagging, Listing, dict[str, Array]]:
    """The clusters against chance, the list, and the columns that only this method gives."""
    seed = record.settings["seed"]
    fdr = record.settings["fdr"]
    learned, tagging = survey.learn(record, calibrators, workers)
    with record.stage("tag"):
        tagging = (tagging or tag_by_mixture(learned, seed, workers)).listed(fdr)

    @cache
    def twin() -> Twin | None:
        return tag_without_some(learned, seed, workers) if survey.fitted.all() else None

    with record.stage("populations"):
        # A twin is needed only to check birth clusters. If some are listed already, it is made meanwhile.
        jobs: list[Any] = [partial(_listed, survey, learned, tagging, fdr)]
        jobs += [twin] if len(tagging.groups.evidence) else []
        listing = map_threads(call, jobs, workers)[0]
    has_clusters = not listing.are_populations.all()
    if not has_clusters:
        with record.stage("limit"):
            limit = exclusion(learned, tagging, fdr, workers)._asdict()
        record.findings["excluded_size"] = {
            name: round(size) if np.isfinite(size) else None for name, size in limit.items()
        }
    columns = {"marginal": listing.are_marginal(fdr)}
    with record.stage("check"):
        columns |= _held_out_columns(survey, listing, twin() if has_clusters else None, record, workers)
    if learned.space.orbits:
        columns |= _orbit_columns(learned.space, learned.field, members_of(listing.groups.labels(len(learned.space))))
    return tagging, listing, columns
