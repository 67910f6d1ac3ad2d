"""The specification of a benchmarked model: data, arguments, statistics and distributions.

In formulas, `c` is a table's columns and `p` is the parameters of a prior or a posterior.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy.special import gammaln

from benchmarks.matrix.algebra import (
    Columns,
    Formula,
    Value,
    Values,
    log,
)
from benchmarks.matrix.statistics import RowFormula, Statistics


@dataclass(frozen=True, kw_only=True)
class ModelSpec:
    #: Generates rows from standard normal group effects `u` and trials or exposures `n`.
    generate_data: Callable[[Generator, np.ndarray, np.ndarray], Values]
    #: The model call's first argument, which is also the observed column, and its other arguments.
    first_argument: str | list[str] = "x"
    arguments: dict[str, Any] = field(default_factory=dict)
    #: Builds a proper prior from a strength `s` near 1.
    prior: Callable[[float], Any]
    statistics: Statistics
    update: Formula
    #: The summarized distribution, and the predictive for new data of size `c.prediction_size`.
    posterior: Callable[[Columns], Any]
    predictive: Callable[[Columns], Any]
    #: Log evidence = posterior log normalizer - prior log normalizer + `log_evidence_offset`.
    log_normalizer: RowFormula | None = None
    log_evidence_offset: RowFormula = lambda c: 0
    #: Fits the prior's parameters to the `obs_` columns.
    fit: Formula | None = None
    #: A value in the bulk of the posteriors.
    threshold: float
    prediction_inputs: dict[str, float] = field(default_factory=dict)
    #: The maximum of `n`. If None, rows are single observations and weights vary the sample size.
    max_count: int | None = None
    #: The `of=` argument of decision operations, for a model with several quantities.
    of: str | None = None
    #: Operations whose baseline is closed-form arithmetic.
    closed_form: tuple[str, ...] = ()
    #: Operations that the model does not support, and those that have no short baseline.
    unsupported: tuple[str, ...] = ()
    without_baseline: tuple[str, ...] = ()
    #: Whether the distributions are approximated on a grid.
    uses_grid: bool = False
    #: The observation for each predictive marginal, if not the columns of `first_argument`.
    observed: Callable[[Columns], list[Value]] | None = None

    @property
    def prediction_size(self) -> float:
        return next(iter(self.prediction_inputs.values()), 1)


SUMMARY_OPERATIONS = ("summary", "hdi", "quantile")
COUNT_STATISTIC: dict[str, RowFormula] = {"count": lambda c: c.one}


def square_value(x: Value) -> Value:
    return x * x


def compute_log_gamma_normalizer(shape: Value, rate: Value) -> Value:
    return gammaln(shape) - shape * log(rate)


def build_additive_update(**increments: RowFormula) -> Formula:
    return lambda c: {
        name: c[f"prior_{name}"] + increment(c) for name, increment in increments.items()
    }
