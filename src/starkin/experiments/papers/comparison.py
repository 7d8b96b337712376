"""The papers' published numbers, with ours beside them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from astropy.table import Table
from numpy.typing import ArrayLike

from starkin.astrometry.seeds.kmeans import BINS
from starkin.experiments.papers.gokcen import TESTED_BINS, Seeding
from starkin.experiments.papers.price_jones import Taggings
from starkin.experiments.papers.trials import PAPER_STARS, Outcome
from starkin.mocks.survey import Design, draw_clusters
from starkin.report.seeding import seeding_table

# Price-Jones & Bovy 2019. The surveys' stars and their clusters with 10 members are from section 5.2.
_CLUSTERS_IN_MOCK = 15_000
_SURVEYS = {
    "the mock": (PAPER_STARS, 535),
    "APOGEE": (200_000, 1700),
    "GALAH": (1_000_000, 14_000),
    "Milky Way Mapper": (4_000_000, 54_000),
}
_RECOVERY = {
    "conservative": "low",
    "optimistic": "above 0.3",
    "theoretical": "above 0.3",
    "components": "about 0.1",
    "unmodified": "0",
}
_BEST_EPSILON = {
    "conservative": "0.1 to 0.2",
    "optimistic": "0.1 to 0.2",
    "theoretical": "0.1 to 0.2",
    "components": "0.12",
}
# Gökçen et al. 2024, table 1.
_SEEDING = {
    "disc": {"chunks": 30_264, "per cent": 8.44, "seed stars": 1_971_745},
    "halo": {"chunks": 2375, "per cent": 26.0, "seed stars": 354_557},
}
_SEEDING_LABELS = {
    "chunks": "Chunks, {} (theirs: all sky)",
    "per cent": "Per cent seeded, {}",
    "seed stars": "Seed stars, {} (theirs: all sky)",
}

_LEAST_MEMBERS = (10, 15)  # the paper says 10, but its count for the mock agrees with ours at 15
_COUNTED_STARS = 500_000  # a small survey is drawn until its mocks hold so many together
_WHOLE_ABOVE = 100  # our larger figures are rounded to whole numbers,
_DECIMALS = 3  # and the others to this


class Row(NamedTuple):
    quantity: str
    published: str
    ours: float  # the mean over repeats
    scatter: float  # their standard deviation
    default_tagger: float

    @classmethod
    def of(cls, quantity: str, published: object, repeats: ArrayLike, default_tagger: float = np.nan) -> Row:
        values = np.asarray(repeats, float)
        mean = float(values.mean())
        scatter = float(values.std(ddof=1)) if values.size > 1 else np.nan
        ours = round(mean, 0 if mean > _WHOLE_ABOVE else _DECIMALS)
        return cls(quantity, str(published), ours, scatter, default_tagger)


def _cluster_counts(fewest_mocks: int, rng: np.random.Generator) -> Iterator[Row]:
    for name, (stars, published) in _SURVEYS.items():
        count = max(_COUNTED_STARS // stars, fewest_mocks)
        mocks = [draw_clusters(Design(stars=stars), rng)[0] for _ in range(count)]
        if stars == PAPER_STARS:
            yield Row.of("Clusters in the mock", _CLUSTERS_IN_MOCK, [len(sizes) for sizes in mocks])
        for least in _LEAST_MEMBERS:
            counts = [(sizes >= least).sum() for sizes in mocks]
            yield Row.of(f"Clusters of {least} or more, {name}", published, counts)


def _recovery(name: str, published: str, outcomes: Sequence[Outcome]) -> Row:
    by_dbscan = [outcome.dbscan.fraction for outcome in outcomes]
    by_mixture = [outcome.mixture.fraction for outcome in outcomes]
    return Row.of(f"Recovery, {name}", published, by_dbscan, float(np.mean(by_mixture)))


def _tagging_rows(taggings: Taggings) -> Iterator[Row]:
    for space, published in _RECOVERY.items():
        outcomes = taggings.all_seeds(space)
        yield _recovery(space, published, outcomes)
        if space in _BEST_EPSILON:
            yield Row.of(f"Best epsilon, {space}", _BEST_EPSILON[space], [outcome.epsilon for outcome in outcomes])
    yield _recovery("components without noise", "about 0.5", taggings.noises[-1:])
    yield _recovery("the same, equal photospheres", "1", taggings.equal_photospheres[-1:])
    yield _recovery("five elements", "lower", [taggings.five_elements])


def _seeding_rows(seeding: Seeding) -> Iterator[Row]:
    for ours in seeding_table(seeding.chunks):
        region = ours["region"]
        for name, label in _SEEDING_LABELS.items():
            yield Row.of(label.format(region), _SEEDING[region][name], ours[name])
    usual = seeding.verdicts[:, [TESTED_BINS.index(BINS)]]
    changed = (seeding.verdicts != usual).mean(axis=0)
    yield Row.of(f"Share of verdicts changed, {TESTED_BINS[0]} to {TESTED_BINS[-1]} bins", "little", changed)


def comparison(taggings: Taggings, seeding: Seeding, counted_mocks: int, seed: int) -> Table:
    """A row for each published number. Clusters are counted in at least `counted_mocks` of each survey."""
    counts = _cluster_counts(counted_mocks, np.random.default_rng(seed))
    return Table(rows=[*counts, *_tagging_rows(taggings), *_seeding_rows(seeding)], names=Row._fields)
