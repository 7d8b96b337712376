"""Both papers' figures and numbers, with ours beside theirs."""

from collections.abc import Sequence
from dataclasses import dataclass

from astropy.table import Table

from starkin.api.results import Result, shown
from starkin.experiments.papers.comparison import comparison
from starkin.experiments.papers.effort import FULL, QUICK, Effort
from starkin.experiments.papers.gokcen import Seeding, run_seeding, simulated_sky
from starkin.experiments.papers.gokcen_figures import gokcen_sections
from starkin.experiments.papers.price_jones import Taggings, run_taggings
from starkin.experiments.papers.price_jones_figures import price_jones_sections
from starkin.io.columns import Columns
from starkin.io.glossary import annotated
from starkin.io.read import Source, as_list
from starkin.report.page import Page, Section
from starkin.runs.record import Record


@dataclass(repr=False, eq=False)
class Reproduction(Result):
    """`comparison` has a row for each published number."""

    comparison: Table
    # A run that was loaded has none of these, and so no figures.
    _taggings: Taggings | None = None
    _seeding: Seeding | None = None
    _is_simulated: bool = True  # the sky of the seeding

    def _outcome(self) -> str:
        size = "the papers' sizes" if self.record.settings["full"] else "reduced sizes (--full has the papers')"
        sky = "a simulated sky" if self._is_simulated else "your Gaia data"
        return f"{len(self.comparison)} published figures beside ours, at {size}. The seeding ran on {sky}."

    def __repr__(self) -> str:
        return "\n".join([*self.overview().pformat(max_lines=-1, max_width=-1), self.summary()])

    def overview(self) -> Table:
        return shown(self.comparison, quantity="", published="", ours=".6g", scatter=".3g", default_tagger=".2f")

    def page(self) -> Page:
        text = "Scatter is over repeats, where there are any."
        sections = [Section("The published numbers", text, table=self.overview())]
        if self._taggings and self._seeding:
            sections += price_jones_sections(self._taggings)
            sections += gokcen_sections(self._seeding, "Simulated sky" if self._is_simulated else "Your Gaia data")
        return Page("Reproduction", self.summary(), sections)


def reproduce_with(
    effort: Effort,
    *,
    gaia: Source | Sequence[Source] = (),
    occam: Source | None = None,
    seed: int = 0,
    workers: int | None = None,
) -> Reproduction:
    """As `reproduce`, with mocks of any sizes."""
    record = Record("reproduce", {"full": effort.is_full, "gaia": gaia, "occam": occam, "seed": seed})
    sources = as_list(gaia)
    record.add_inputs(sources)
    if occam is not None:
        record.add_inputs([occam])
        Columns.read(occam).need("true_group")  # before anything slow
    with record.stage("Gökçen et al."):
        seeding = run_seeding(sources or simulated_sky(effort.sky_stars, seed), seed, workers)
    with record.stage("Price-Jones & Bovy"):
        taggings = run_taggings(effort, occam, seed, workers)
        table = comparison(taggings, seeding, effort.counted_mocks, seed)
    record.ledger.note(
        "Mocks follow the paper: centres are drawn with replacement from 3,545, and sizes are rounded down."
    )
    return Reproduction(record, annotated(table), taggings, seeding, not sources)


def reproduce(
    *,
    full: bool = False,
    gaia: Source | Sequence[Source] = (),
    occam: Source | None = None,
    seed: int = 0,
    workers: int | None = None,
) -> Reproduction:
    """Run the experiments of Price-Jones & Bovy 2019 and of Gökçen et al. 2024. Writes no results.

    Parameters
    ----------
    full : bool, default False
        Use the papers' own sizes, and keep each tagged mock's outcome in the cache, so that a run can resume.
    gaia : path or table, or a list of them, optional
        Astrometry to seed, in place of a simulated cone of 20 degrees in radius.
    occam : path or table, optional
        Open clusters' members, with their cluster and their abundances. The three largest are put into a mock.
    seed : int, default 0
        For the random numbers.
    workers : int, optional
        Cores to use; all by default.

    Returns
    -------
    Reproduction
        Its table `comparison` has each published number beside ours, and its page has the papers' figures.
    """
    return reproduce_with(FULL if full else QUICK, gaia=gaia, occam=occam, seed=seed, workers=workers)
