"""Score stars as siblings of given ones, under the mixture's model."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from starkin.chemistry.mixture import Learned
from starkin.chemistry.orbits import Orbits, escaped_ratios
from starkin.chemistry.tagging import smoothed_survey
from starkin.core.arrays import Array
from starkin.kernels.cluster_marginal import Model, group_ratios, sibling_ratios

_STRANGERS = 20  # smoothed copies of the survey, so that a share of 0.05 stars can be told
_MOST_STRANGERS = 1_000_000
_MOST_GIVEN = 200  # against which another given star is scored
_UPPER_QUARTILE = 0.75  # of Student's t, which is the median of its size


def _only(model: Model, stars: Array) -> Model:
    return model._replace(stars=model.stars[stars], alone=model.alone[stars])


@dataclass(frozen=True)
class Ranker:
    model: Model  # the survey's stars and its guests, then unrelated ones like them
    size: int
    orbits: Orbits | None  # of the same,
    log_field: Array  # and the field's density at each

    @classmethod
    def of(cls, learned: Learned, rng: np.random.Generator) -> Ranker:
        copies = int(np.clip(_MOST_STRANGERS // len(learned.space), 1, _STRANGERS + 1))
        spaces = [learned.space, *(smoothed_survey(learned, rng).space for _ in range(copies))]
        models = [space.model(learned.field, rng)[0] for space in spaces]
        stars = np.concatenate([model.stars for model in models])
        alone = np.concatenate([model.alone for model in models])
        orbits = None
        log_field = [np.empty(0)]
        joint = learned.field.joint
        for space in spaces:
            if space.orbits and joint:
                orbits = orbits.followed_by(space.orbits) if orbits else space.orbits
                log_field.append(space.orbits.log_field(space.values, joint))
        return cls(models[0]._replace(stars=stars, alone=alone), len(learned.space), orbits, np.concatenate(log_field))

    def _ratios(self, given: Array, others: Array | slice) -> Array:
        """Of each of the others, as one more sibling of the given stars."""
        others = np.arange(len(self.model.stars)) if isinstance(others, slice) else others
        ratios = sibling_ratios(_only(self.model, np.r_[given, others]), np.arange(len(given)))[len(given) :]
        if self.orbits:
            ratios += escaped_ratios(self.orbits.take(given), self.orbits.take(others), self.log_field[others])
        return ratios

    def rank(self, given: Array, most: int | None) -> dict[str, Array]:
        """Columns for the best `most` stars and the given ones, best first. A given star is scored by the others."""
        ratios, strangers = np.split(self._ratios(given, slice(None)), [self.size])
        for index, star in enumerate(given):
            others = np.delete(given, index)[:_MOST_GIVEN]
            ratios[star] = self._ratios(others, given[[index]])[0] if len(others) else np.nan
        order = np.argsort(-ratios, kind="stable")
        rows = order[np.isin(order, given) | (np.arange(self.size) < (most or self.size))]
        higher = len(strangers) - np.searchsorted(np.sort(strangers), ratios[rows])
        share = np.where(np.isnan(ratios[rows]), np.nan, (higher + 0.5) / len(strangers))
        return {
            "row": rows,
            "given": np.isin(rows, given),
            "log_likelihood_ratio": ratios[rows],
            "chance_share": np.minimum(share, 1),
        }

    def unity(self, given: Array) -> tuple[float, float]:
        """In chemistry: chi squared for each degree of freedom about the stars' mean, and their log likelihood ratio as
        one cluster. The first is from the median, since real errors have long tails.
        """
        if len(given) < 2:
            return np.nan, np.nan
        values, variances = np.moveaxis(self.model.stars[given][..., self.model.mask > 0], 1, 0)
        squares = (values - np.average(values, 0, 1 / variances)) ** 2 / variances * len(given) / (len(given) - 1)
        chi2 = np.median(squares) / stdtrit(self.model.freedom, _UPPER_QUARTILE) ** 2
        # The likeliest first, since each star is judged by those before it.
        order = np.argsort(np.abs(values - np.median(values, axis=0)).sum(axis=1), kind="stable")
        (evidence,) = group_ratios(_only(self.model, given), order, np.array([0, len(given)]))
        return float(chi2), float(evidence)
