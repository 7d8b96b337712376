"""How large the papers' experiments are made."""

from collections.abc import Mapping
from dataclasses import dataclass

from starkin.experiments.papers.trials import PAPER_STARS, SPACES
from starkin.mocks.survey import SPREAD_NAMES


@dataclass(frozen=True, kw_only=True)
class Effort:
    """The numbers of stars in the mocks, and the steps of the sweeps."""

    is_full: bool = False  # the papers' own sizes, whose steps are kept in the cache
    sky_stars: int
    abundance_stars: int  # these three are of the mocks that compare the chemical spaces
    component_stars: int
    unmodified_stars: int
    swept_abundance_stars: int  # in the sweeps over the slope and the volume
    swept_component_stars: int  # in the sweep over noise
    repeats: Mapping[str, int]  # further seeds, for each chemical space
    slopes: tuple[float, ...]  # of the clusters' mass function
    volumes: tuple[float, ...]  # kpc³
    noises: tuple[float, ...]  # as shares of the continuum; the last is 0
    counted_mocks: int = 3  # of each survey, at least, whose clusters are counted
    mixture: bool = True  # the default tagger is run beside DBSCAN


FULL = Effort(
    is_full=True,
    sky_stars=30_000_000,
    abundance_stars=PAPER_STARS,
    component_stars=PAPER_STARS,
    unmodified_stars=PAPER_STARS,
    swept_abundance_stars=PAPER_STARS,
    swept_component_stars=PAPER_STARS,
    repeats=dict.fromkeys(SPACES, 60) | {"unmodified": 2},
    slopes=(0, 0.5, 1, 1.5, 1.8, 2.1, 2.35, 2.6),
    volumes=(30, 60, 100, 200, 300, 600, 1000),
    noises=(0.01, 0.005, 0.002, 0.001, 0),
)
QUICK = Effort(
    sky_stars=3_000_000,
    abundance_stars=PAPER_STARS,
    component_stars=PAPER_STARS,
    unmodified_stars=4000,
    swept_abundance_stars=20_000,
    swept_component_stars=6000,
    repeats=dict.fromkeys(SPREAD_NAMES, 2),
    slopes=(0, 1, 2.1, 2.6),
    volumes=(30, 100, 300, 1000),
    noises=(0.01, 0.003, 0),
)
