"""Sufficient statistics, with their weighting and merge rules.

`merge_rows` returns expressions over `entry_names`, in which null means no observations.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection
from typing import Any

import numpy as np

from conjframe._core.arrays import Array, Mask, select_where
from conjframe._ir.nodes import Nodes, where
from conjframe._plan.fields import Field, Labels, Rank, Values

_MEAN_TOLERANCE = 2 * np.finfo(np.float64).eps


def fill_nan(values: Array, fill: float) -> Array:
    missing = np.isnan(values)
    return np.where(missing, fill, values) if missing.any() else values


class Statistic(ABC):
    """A mergeable sufficient statistic, stored as one or more fields."""

    fields: tuple[Field, ...]

    @property
    def entry_names(self) -> list[str]:
        return [entry for field in self.fields for entry in field.get_entry_names()]

    def fill_missing(self, values: Values) -> Values:
        """Replace NaN with the value of the statistic for zero observations."""
        return {field.name: fill_nan(values[field.name], 0.0) for field in self.fields}

    def to_stored(self, filled: Values) -> Values:
        """Convert the result of `fill_missing` to the values stored in a table."""
        return {field.name: filled[field.name] for field in self.fields}

    def get_implicit_values(self, present: Collection[str]) -> dict[str, float]:
        """Return the single-observation values of the fields that are not in `present`."""
        return {}

    @abstractmethod
    def apply_weight(self, values: Values, weight: Array | Mask) -> Values:
        """Return the statistic of each row repeated `weight` times."""

    @abstractmethod
    def merge_rows(self, rows: Nodes) -> Nodes:
        """Return the aggregate expressions that merge all rows of a group."""

    @abstractmethod
    def merge_pair(self, left: Values, right: Values) -> Values:
        """Merge two filled statistics row by row. An empty statistic must be an exact identity."""


class Sum(Statistic):
    """A scalar, vector or matrix sum."""

    def __init__(self, name: str, rank: Rank = Rank.SCALAR, labels: Labels = ()) -> None:
        self.name = name
        self.fields = (Field(name, rank=rank, labels=labels),)

    def apply_weight(self, values: Values, weight: Array | Mask) -> Values:
        return {self.name: values[self.name] * weight}

    def merge_rows(self, rows: Nodes) -> Nodes:
        return {name: rows[name].sum() for name in self.entry_names}

    def merge_pair(self, left: Values, right: Values) -> Values:
        return {self.name: left[self.name] + right[self.name]}


class Maximum(Statistic):
    """The maximum, or null without observations. Positive weights do not change it."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.fields = (Field(name),)

    def fill_missing(self, values: Values) -> Values:
        return {self.name: values[self.name]}

    def apply_weight(self, values: Values, weight: Array | Mask) -> Values:
        return {self.name: np.where(weight > 0, values[self.name], np.nan)}

    def merge_rows(self, rows: Nodes) -> Nodes:
        return {self.name: rows[self.name].max()}

    def merge_pair(self, left: Values, right: Values) -> Values:
        return {self.name: np.fmax(left[self.name], right[self.name])}


class Moments(Statistic):
    """A count, a mean and the sum of squared deviations (Chan, Golub and LeVeque).

    With `labels`, the mean is a vector and the deviations are a matrix of cross products.
    """

    def __init__(self, count: str, mean: str, ssd: str | None, labels: Labels = ()) -> None:
        self.count = Field(count)
        self.mean = Field(mean, rank=Rank.VECTOR if labels else Rank.SCALAR, labels=labels)
        self.fields = (self.count, self.mean)
        #: Maps each entry of the deviations to its two entries of the mean.
        self.cross_products: dict[str, tuple[str, str]] = {}
        if ssd is not None:
            deviations = Field(ssd, rank=Rank.MATRIX if labels else Rank.SCALAR, labels=labels)
            self.fields += (deviations,)
            means = self.mean.get_entry_names()
            pairs = [(means[i], means[j]) for i, j in deviations.index_pairs or [(0, 0)]]
            self.cross_products = dict(zip(deviations.get_entry_names(), pairs, strict=True))

    def fill_missing(self, values: Values) -> Values:
        filled = super().fill_missing(values)
        if self.cross_products:
            # Identical values must give ssd = 0 despite the rounding error in their mean.
            count, mean, ssd = filled.values()
            floor = count * (_MEAN_TOLERANCE * mean) ** 2
            has_variance = (ssd if ssd.ndim == 1 else np.einsum("ii...->i...", ssd)) > floor
            has_variance = has_variance if ssd.ndim == 1 else has_variance[:, None] & has_variance
            filled[self.fields[2].name] = select_where(has_variance, ssd, 0)
        return filled

    def to_stored(self, filled: Values) -> Values:
        mean = select_where(filled[self.count.name] > 0, filled[self.mean.name], np.nan)
        return super().to_stored(filled) | {self.mean.name: mean}

    def get_implicit_values(self, present: Collection[str]) -> dict[str, float]:
        defaults = {self.count.name: 1.0} | {field.name: 0.0 for field in self.fields[2:]}
        return {name: value for name, value in defaults.items() if name not in present}

    def apply_weight(self, values: Values, weight: Array | Mask) -> Values:
        names = [field.name for field in self.fields if field.name in values]
        return {k: values[k] if k == self.mean.name else values[k] * weight for k in names}

    def merge_rows(self, rows: Nodes) -> Nodes:
        if self.count.name not in rows:
            return self._merge_observations(rows)
        weight = rows[self.count.name]
        count = weight.sum()
        merged = {self.count.name: count}
        residuals, shifts = {}, {}
        for name in self.mean.get_entry_names():
            x = rows[name]
            mean = (weight * x).sum() / count
            if self.cross_products:
                # The second pass corrects the rounding error of the first (Björck's correction).
                residuals[name] = x - mean
                shifts[name] = (weight * residuals[name]).sum() / count
                mean = mean + shifts[name]
            # Clip so that the mean of identical values is exact.
            merged[name] = mean.clip(x.min(), x.max())
        for name, (i, j) in self.cross_products.items():
            between = (weight * residuals[i] * residuals[j]).sum() - count * shifts[i] * shifts[j]
            within = rows[name].sum() if name in rows else 0.0
            merged[name] = where(count > 0, between, 0.0) + within
        return merged

    def _merge_observations(self, rows: Nodes) -> Nodes:
        """Merge unweighted rows with the engine's one-pass moments, which support streaming."""
        names, pairs = self.mean.get_entry_names(), self.cross_products
        means, count = {name: rows[name].mean() for name in names}, rows[names[0]].count()
        products = {name: count * rows[x].cov(rows[y]) for name, (x, y) in pairs.items()}
        for name in names if pairs else ():
            # The mean of identical values must be exact, or merging two such groups gives ssd > 0.
            x = rows[name]
            means[name] = where(x.cov(x) == 0, x.max(), x.mean())
        return {self.count.name: count, **means, **products}

    def merge_pair(self, left: Values, right: Values) -> Values:
        m, n = left[self.count.name], right[self.count.name]
        x, y = left[self.mean.name], right[self.mean.name]
        both = (m > 0) & (n > 0)
        # Start from the mean with the larger count to minimize the rounding error.
        mean = np.where(m > n, x + (y - x) * (n / (m + n)), y + (x - y) * (m / (m + n)))
        mean = np.where(both, mean, np.where(m > 0, x, y))
        merged = {self.count.name: m + n, self.mean.name: mean}
        for field in self.fields[2:]:
            between = np.where(both, self.compute_between_ssd(m, x, n, y), 0.0)
            merged[field.name] = left[field.name] + right[field.name] + between
        return merged

    def compute_between_ssd(self, m: Array, x: Array, n: Array, y: Array) -> Array:
        """Compute the between-sample sum of squares for counts `m`, `n` and means `x`, `y`."""
        delta = y - x
        return (delta * delta if delta.ndim == 1 else delta[:, None] * delta) * (m * (n / (m + n)))


class LogBaseMeasure(Sum):
    """The sum of the log base measure. It is null if it is null for any merged row."""

    def __init__(self) -> None:
        super().__init__("log_base")

    def fill_missing(self, values: Values) -> Values:
        return {self.name: values[self.name]}

    def merge_rows(self, rows: Nodes) -> Nodes:
        values: Any = rows[self.name]
        unknown = where(np.isnan(values), 1.0, 0.0).max()
        return {self.name: where(unknown > 0, None, values.sum())}

    def apply_weight(self, values: Values, weight: Array | Mask) -> Values:
        return {self.name: np.where(weight == 0, 0.0, values[self.name] * weight)}
