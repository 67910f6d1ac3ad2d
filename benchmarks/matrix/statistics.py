"""Baseline sufficient statistics, without validation.

Dispersions are computed from raw power sums, which is fastest but less accurate than conjframe.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

from benchmarks.matrix.algebra import (
    Columns,
    Value,
    Values,
    apply_weight,
    maximum,
    sum_terms,
    to_float,
)

RowFormula = Callable[[Columns], Value]
#: The only statistic that is merged by maximum instead of by sum.
MAXIMUM_COLUMN = "obs_maximum"


@dataclass
class Statistics:
    #: Each row's term of a summed statistic. `c.one` is 1 for a non-null row.
    sums: dict[str, RowFormula]
    #: Each row's value of an averaged statistic.
    means: dict[str, RowFormula] = field(default_factory=dict)
    #: Functions f of those values. The statistic is sum(f(values)) - count * f(means).
    dispersions: dict[str, Callable[..., Value]] = field(default_factory=dict)
    count: str = "count"
    may_be_empty: bool = False

    def compute_row_statistics(self, c: Columns) -> Values:
        terms = {name: term(c) for name, term in (self.sums | self.means).items()}
        return _add_obs_prefix(terms | dict.fromkeys(self.dispersions, 0.0))

    def to_additive_terms(self, c: Columns) -> Values:
        """Return terms that merge by summation, keyed by the statistics' column names."""
        obs = c.select_prefix("obs_")
        terms = {name: obs[name] for name in self.sums}
        terms |= {name: apply_weight(obs[self.count], obs[name]) for name in self.means}
        for name, f in self.dispersions.items():
            terms[name] = sum_terms(
                [obs[name], apply_weight(obs[self.count], f(*map(obs.get_column, self.means)))]
            )
        return _add_obs_prefix(terms)

    def from_totals(self, c: Columns) -> Values:
        obs = c.select_prefix("obs_")
        values = {name: to_float(obs[name]) for name in self.sums}
        if not self.means:
            return _add_obs_prefix(values)
        count = maximum(values[self.count], 1e-300) if self.may_be_empty else values[self.count]
        means = {name: obs[name] / count for name in self.means}
        dispersions = {
            name: obs[name] - count * f(*means.values()) for name, f in self.dispersions.items()
        }
        return _add_obs_prefix(values | means | dispersions)

    def apply_decay(self, c: Columns, factor: float) -> Values:
        return _add_obs_prefix(
            {name: c[f"obs_{name}"] * factor for name in (*self.sums, *self.dispersions)}
        )


def _add_obs_prefix(values: Values) -> Values:
    return {f"obs_{name}": value for name, value in values.items()}
