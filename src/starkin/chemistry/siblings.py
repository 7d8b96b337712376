"""Score stars as siblings of given ones, under the mixture's model."""

from dataclasses import dataclass

import numpy as np

from starkin.chemistry.mixture import Learned
from starkin.chemistry.tagging import smoothed_survey
from starkin.core.arrays import Array
from starkin.kernels.cluster_marginal import Model, group_ratios, sibling_ratios

_STRANGERS = 20  # smoothed copies of the survey, so that a share of 0.05 stars can be told
_MOST_STRANGERS = 1_000_000


def _only(model: Model, stars: Array) -> Model:
    return model._replace(stars=model.stars[stars], alone=model.alone[stars])


@dataclass(frozen=True)
class Ranker:
    model: Model  # the survey's stars, then unrelated ones like them
    size: int

    @classmethod
    def of(cls, learned: Learned, rng: np.random.Generator) -> Ranker:
        copies = int(np.clip(_MOST_STRANGERS // len(learned.space), 1, _STRANGERS + 1))
        spaces = (smoothed_survey(learned, rng).space if copy else learned.space for copy in range(copies + 1))
        models = [space.model(learned.density, rng)[0] for space in spaces]
        stars, alone = (np.concatenate(arrays) for arrays in zip(*((model.stars, model.alone) for model in models)))
        return cls(models[0]._replace(stars=stars, alone=alone), len(learned.space))

    def rank(self, given: Array, most: int | None) -> dict[str, Array]:
        """Columns for the best `most` stars and the given ones, best first."""
        ratios, strangers = np.split(sibling_ratios(self.model, given), [self.size])
        own = _only(self.model, given)
        for index, star in enumerate(given):
            others = np.delete(np.arange(len(given)), index)[:200]
            ratios[star] = (
                sibling_ratios(_only(own, np.r_[others, index]), np.arange(len(others)))[-1] if len(others) else np.nan
            )
        order = np.argsort(-ratios, kind="stable")
        is_given = np.isin(order, given)
        rows = order[is_given | (np.arange(self.size) < (most or self.size))]
        higher = len(strangers) - np.searchsorted(np.sort(strangers), ratios[rows])
        share = np.where(np.isnan(ratios[rows]), np.nan, (higher + 0.5) / len(strangers))
        return {
            "row": rows,
            "given": np.isin(rows, given),
            "log_likelihood_ratio": ratios[rows],
            "chance_share": np.minimum(share, 1),
        }

    def unity(self, given: Array) -> tuple[float, float]:
        """Chi squared per degree of freedom about the stars' mean, and their log likelihood ratio as one cluster."""
        if len(given) < 2:
            return np.nan, np.nan
        values, variances = np.moveaxis(self.model.stars[given][..., self.model.mask > 0], 1, 0)
        chi2 = ((values - np.average(values, 0, 1 / variances)) ** 2 / variances).sum() / values[1:].size
        return float(chi2), float(
            group_ratios(_only(self.model, given), np.arange(len(given)), np.array([0, len(given)]))[0]
        )
