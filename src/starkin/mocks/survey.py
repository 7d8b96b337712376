"""A spectroscopic survey of dispersed birth clusters (Price-Jones & Bovy 2019, section 2)."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from importlib.resources import files

import numpy as np
from astropy.table import Table

from starkin.core.arrays import Array
from starkin.core.errors import require
from starkin.io.abundances import Abundances
from starkin.kernels.gaussians import Gaussians, fit_gaussians

# The paper's Table 1, in dex: conservative, optimistic, theoretical.
SPREAD_NAMES = ("conservative", "optimistic", "theoretical")
SPREADS = {
    "c": (0.035, 0.033, 0.005), "n": (0.067, 0.031, 0.010), "o": (0.050, 0.020, 0.010), "na": (0.064, 0.049, 0.038),
    "mg": (0.053, 0.017, 0.0076), "al": (0.067, 0.033, 0.020), "si": (0.077, 0.018, 0.0082), "s": (0.063, 0.040, 0.024),
    "k": (0.065, 0.021, 0.044), "ca": (0.059, 0.015, 0.016), "ti": (0.072, 0.019, 0.018), "v": (0.088, 0.039, 0.060),
    "mn": (0.061, 0.022, 0.013), "ni": (0.060, 0.017, 0.010), "fe": (0.053, 0.015, 0.00043),
}  # fmt: skip
DENSITY = 0.05e9  # solar masses for each cubic kpc
STAR_MASS = 0.6  # solar masses
CLUSTER_MASSES = np.geomspace(50, 1e7, 3000)
POOL = 3545  # the giants of APOGEE DR12 that pass the paper's cut in temperature
_GOLDEN = 0.618034  # its multiples spread clusters evenly between the radii of the grid
_SUN_KPC = 8.0
_GRADIENT = -0.06  # dex for each kpc outwards, in the disc's [Fe/H],
_IRON_SCATTER = 0.15  # about which it scatters by this
_RINGS = 60  # of the grid in radius,
_MIGRATIONS = 3  # which reaches so many times the migration beyond the survey
_NO_MIGRATION_KPC = 1e-6  # stands for 0
_COMMON_SHARE = 0.8  # of a user's giants must have an element, for it to be used
_FEWEST_GIANTS = 50
_PHOTOSPHERE = 2  # the columns of a giant before its abundances: Teff and log g
_MOST_STARS = 20_000_000
_LEAST_SCALE_KPC = 0.1
_SLOPES = (-2, 5)  # at least and at most


@dataclass(frozen=True, kw_only=True)
class Design:
    """The defaults are the paper's fiducial survey, with distinct centres."""

    stars: int = 50_000
    volume: float = 300.0  # kpc³, of an annulus 1 kpc high about the Sun's orbit
    slope: float = 2.1  # α of the clusters' mass function, dN/dM ∝ M^-α
    sampling: str = "floor"  # or "poisson", which is what a real survey does; or "alone", for no clusters at all
    spreads: str = "optimistic"
    centres: str = "distinct"  # or "shared": drawn with replacement from a pool, as in the paper
    intrinsic: float = 0.0  # dex of true scatter within a cluster
    error_scatter: float = 0.0  # of the log of each star's errors
    migration: float = 0.0  # kpc that stars move in radius
    scale_length: float = np.inf  # kpc, of the disc's density
    selection: float = np.inf  # kpc: the chance to be observed is a Gaussian of this width about the Sun's radius

    def __post_init__(self) -> None:
        choices = {
            "sampling": ("floor", "poisson", "alone"),
            "spreads": SPREAD_NAMES,
            "centres": ("distinct", "shared"),
        }
        for name, allowed in choices.items():
            require(getattr(self, name) in allowed, f"--{name} must be one of {', '.join(allowed)}.")
        require(1 <= self.stars <= _MOST_STARS, "--stars must be between 1 and 20 million for a survey.")
        require(self.volume > 0 and self.sampling_rate < 1, "--volume must hold more stars than the survey has.")
        require(min(self.intrinsic, self.error_scatter, self.migration) >= 0, "Scatters cannot be negative.")
        require(
            min(self.scale_length, self.selection) >= _LEAST_SCALE_KPC,
            f"--scale-length and --selection must be {_LEAST_SCALE_KPC} kpc or more.",
        )
        require(_SLOPES[0] <= self.slope <= _SLOPES[1], f"--slope must be between {_SLOPES[0]} and {_SLOPES[1]}.")

    @property
    def sampling_rate(self) -> float:
        """The share of the volume's stars that the survey has."""
        return self.stars * STAR_MASS / (DENSITY * self.volume)


def _radii(design: Design) -> tuple[Array, Array, Array]:
    """A grid of radii in kpc, the share of clusters born at each, and the relative sampling rate from each to each.

    born(R) ∝ R exp(-R / scale_length)
    rate(R → R') ∝ Normal(R' | R, migration) Normal(R' | Sun, selection), for R' within the annulus
    """
    half_width = design.volume / (4 * np.pi * _SUN_KPC)
    if half_width < _SUN_KPC:
        inner = _SUN_KPC - half_width
        outer = _SUN_KPC + half_width
    else:  # the annulus has become a whole disc
        inner = 0.0
        outer = np.sqrt(design.volume / np.pi)
    margin = _MIGRATIONS * design.migration
    edges = np.linspace(max(inner - margin, 0), outer + margin, _RINGS + 1)
    radii = (edges[1:] + edges[:-1]) / 2
    born = radii * np.exp((radii[0] - radii) / design.scale_length)
    moved = np.exp(-(((radii - radii[:, None]) / max(design.migration, _NO_MIGRATION_KPC)) ** 2) / 2)
    moved /= moved.sum(axis=1, keepdims=True)
    inside = np.clip(np.minimum(edges[1:], outer) - np.maximum(edges[:-1], inner), 1e-30, None)
    selected = np.exp(-(((radii - _SUN_KPC) / design.selection) ** 2) / 2)
    rates = moved * inside * selected + 1e-300
    # The rates average 1 over the stars of the annulus.
    return radii, born / born.sum(), rates * (born @ (inside / inside.max()) / (born @ rates.sum(axis=1)))


def draw_clusters(design: Design, rng: np.random.Generator) -> tuple[Array, Array]:
    """The size of each cluster that has a star in the survey, and the index of its birth radius.

    A cluster's rate is exponential, so its count is geometric whether it is rounded down or drawn from Poisson's law.
    Drawing from that directly skips the tens of millions of clusters that leave no star. With a mean count m,

    P(count ≥ n) = qⁿ,    q = exp(-1 / m) if rounded down, and m / (1 + m) from Poisson's law
    """
    _, born, rates = _radii(design)
    mean = np.maximum(rates.sum(axis=1)[:, None] * CLUSTER_MASSES * design.sampling_rate / STAR_MASS, 1e-9)
    another = np.exp(-1 / mean) if design.sampling == "floor" else mean / (1 + mean)
    weights = (born[:, None] * CLUSTER_MASSES ** (1 - design.slope) * another).ravel()
    require(weights.sum() > 0, "No cluster would have a whole star in so thin a survey. Use --sampling poisson.")
    drawn = rng.choice(len(weights), design.stars, p=weights / weights.sum())
    sizes = rng.geometric(1 - another.ravel()[drawn] * (design.sampling != "alone"))
    sizes = sizes[: np.searchsorted(np.cumsum(sizes), design.stars) + 1]
    sizes[-1] -= sizes.sum() - design.stars
    return sizes, drawn[: len(sizes)] // len(CLUSTER_MASSES)


@dataclass(frozen=True)
class Giants:
    """Where centres and photospheres come from. Rows are Teff, log g, then [X/H]."""

    elements: tuple[str, ...]
    model: Gaussians
    rows: Array | None = None

    @classmethod
    def built_in(cls) -> Giants:
        record = json.loads((files("starkin.mocks") / "giants.json").read_text())
        model = Gaussians(*(np.array(record[name]) for name in ("weights", "means", "covariances")))
        return cls(tuple(record["columns"][_PHOTOSPHERE:]), model)

    @classmethod
    def of(cls, stars: Abundances, rng: np.random.Generator) -> Giants:
        """From a user's stars. A table without Teff and log g gets those of the built-in giants."""
        shares = np.isfinite(stars.values).mean(axis=0)
        stars = stars.only([name for name, share in zip(stars.elements, shares) if share > _COMMON_SHARE])
        rows = np.c_[stars.teff, stars.logg, stars.values]
        if np.isnan(rows[:, :_PHOTOSPHERE].sum(axis=1)).mean() > 0.5:
            rows[:, :_PHOTOSPHERE] = cls.built_in().draw_photospheres(len(rows), rng)
        rows = rows[np.isfinite(rows).all(axis=1)]
        require(
            len(rows) >= _FEWEST_GIANTS and stars.elements,
            f"The table of giants needs {_FEWEST_GIANTS} stars with all of its common elements.",
        )
        return cls(stars.elements, fit_gaussians(rows, rng), rows)

    def centres_in(self, elements: Iterable[str]) -> Gaussians:
        """The model's distribution in these elements alone."""
        return self.model.marginal(_PHOTOSPHERE + np.array([self.elements.index(name) for name in elements]))

    def draw_centres(self, size: int, shared: bool, rng: np.random.Generator) -> Array:
        """[X/H] (size, elements). Those that are `shared` come from a pool, with replacement."""
        return self._draw(size, shared, rng)[:, _PHOTOSPHERE:]

    def draw_photospheres(self, size: int, rng: np.random.Generator) -> Array:
        """Teff and log g (size, 2): of a user's own stars, or else from the model."""
        return self._draw(size, self.rows is not None, rng)[:, :_PHOTOSPHERE]

    def _draw(self, size: int, shared: bool, rng: np.random.Generator) -> Array:
        if not shared:
            return self.model.sample(size, rng)
        return rng.choice(self.model.sample(POOL, rng) if self.rows is None else self.rows, size)


@dataclass(frozen=True)
class Population:
    """A mock's stars before any measurement, in random order."""

    elements: tuple[str, ...]
    cluster: Array  # of each star
    centres: Array  # (clusters, elements)
    abundances: Array  # (stars, elements)
    photospheres: Array  # (stars, 2): Teff and log g
    radius: Array  # kpc from the Galactic centre
    birth_radius: Array  # of each cluster

    @property
    def true_group(self) -> Array:
        """The cluster, or -1 for a star that is the survey's only one from its cluster."""
        return np.where(np.bincount(self.cluster)[self.cluster] > 1, self.cluster, -1)


def draw_population(design: Design, giants: Giants, rng: np.random.Generator) -> Population:
    sizes, birth = draw_clusters(design, rng)
    radii, _, rates = _radii(design)
    centres = giants.draw_centres(len(sizes), design.centres == "shared", rng)
    if "fe" in giants.elements:  # the inner disc gets the richer centres
        wanted = _GRADIENT * radii[birth] + rng.normal(0, _IRON_SCATTER, len(sizes))
        by_iron = np.argsort(centres[:, giants.elements.index("fe")])
        ranks = np.argsort(np.argsort(wanted))
        centres = centres[by_iron[ranks]]
    cluster = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    # Each birth radius has a cumulative distribution of present ones. Raised by its index, they make one sorted array.
    reached = (np.cumsum(rates, axis=1) / rates.sum(axis=1, keepdims=True) + np.arange(len(radii))[:, None]).ravel()
    radius = radii[np.searchsorted(reached, birth[cluster] + rng.random(design.stars)) % len(radii)]
    abundances = centres[cluster] + design.intrinsic * rng.standard_normal((design.stars, centres.shape[1]))
    photospheres = giants.draw_photospheres(design.stars, rng)
    within_ring = np.arange(len(birth)) * _GOLDEN % 1 - 0.5
    birth_radius = radii[birth] + np.diff(radii)[0] * within_ring
    return Population(giants.elements, cluster, centres, abundances, photospheres, radius, birth_radius)


def spreads_of(elements: tuple[str, ...], name: str) -> Array:
    """The paper's spreads, and their median for an element that it lacks."""
    table = {element: row[SPREAD_NAMES.index(name)] for element, row in SPREADS.items()}
    return np.array([table.get(element, np.median(list(table.values()))) for element in elements])


def truth_table(population: Population) -> Table:
    return Table(
        {
            "star_id": np.arange(1, len(population.cluster) + 1),
            "teff": population.photospheres[:, 0],
            "logg": population.photospheres[:, 1],
            "radius_kpc": population.radius,
            "true_group": population.true_group,
        }
    )


def measure(population: Population, spreads: Array, error_scatter: float, rng: np.random.Generator) -> Table:
    """The survey's table. Each star's errors are the `spreads` (dex) times a log-normal factor of its own."""
    errors = spreads * rng.lognormal(0, error_scatter, (len(population.cluster), 1))
    values = population.abundances + errors * rng.standard_normal(errors.shape)
    table = truth_table(population)
    for element, value, error in zip(population.elements, values.T, errors.T):
        table[f"{element}_h"] = value
        table[f"{element}_h_err"] = error
    return table
