"""A mergeable sufficient statistic based on a Bregman divergence."""

from typing import Any

import numpy as np

from conjframe._core.arrays import Array
from conjframe._ir.nodes import Nodes, where
from conjframe._models.statistics import Moments, Statistic
from conjframe._numerics.special.divergences import Divergence, merge_divergences
from conjframe._plan.fields import Values


class DivergenceMoments(Moments):
    """A count, a mean and the total divergence from the mean, merged like a sum of squares."""

    def __init__(self, count: str, mean: str, total: str, divergence: Divergence) -> None:
        super().__init__(count, mean, total)
        self.total, self.divergence = total, divergence

    def fill_missing(self, values: Values) -> Values:
        filled = Statistic.fill_missing(self, values)
        return filled | {self.total: np.maximum(filled[self.total], 0)}

    def merge_rows(self, rows: Nodes) -> Nodes:
        x: Any = rows[self.mean.name]
        weight = rows.get(self.count.name, where(np.isnan(x), 0.0, 1.0))
        # Clip so that identical values have a divergence of exactly 0.
        mean = ((weight * x).sum() / weight.sum()).clip(x.min(), x.max())
        total = (weight * self.divergence(x, mean)).sum()
        within = rows[self.total].sum() if self.total in rows else 0.0
        return {self.count.name: weight.sum(), self.mean.name: mean, self.total: total + within}

    def compute_between_ssd(self, m: Array, x: Array, n: Array, y: Array) -> Array:
        return merge_divergences(self.divergence, m, x, n, y)[1]
