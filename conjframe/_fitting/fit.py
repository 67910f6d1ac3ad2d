"""`cf.Fit`: an empirical Bayes prior, estimated from the table that it is applied to."""

from collections.abc import Mapping
from itertools import starmap
from typing import Any, Literal

import numpy as np
import polars as pl

from conjframe._core.arguments import Columns, Keys, to_list, validate_choice
from conjframe._core.arrays import Indices
from conjframe._core.messages import format_list
from conjframe._fitting.formula import COVARIATE_PREFIX, PriorFormula
from conjframe._fitting.groups import WeightedGroups
from conjframe._fitting.strata import PriorEstimator, PriorStatus, StratumEstimates
from conjframe._models.base import EmpiricalPrior, Model
from conjframe._plan.batch import Batch
from conjframe._plan.fields import Values, index_by_label, validate_labels, write_fields
from conjframe._plan.inputs import get_column_name, is_constant
from conjframe._plan.transform import Outputs
from conjframe._runtime.group_index import compute_group_indices, find_first_rows
from conjframe.exceptions import ArgumentError, InputTypeError

type FitMethod = Literal["adjusted", "mle"]

#: Name of the optional input with the frequency weight of each row, an integer >= 1.
FREQUENCY_WEIGHTS = "copies"


class Fit(EmpiricalPrior):
    """An empirical Bayes prior, estimated from the groups of the table that it is applied to.

    The posterior of each group is shrunk toward the fitted prior mean. The result has a
    `prior_status` column with the value "fitted"; "borrowed" if the stratum has insufficient
    data; "default" if the entire table has insufficient data; "boundary"; or "not_converged".

    Parameters
    ----------
    by
        Key columns that define strata. A separate prior is fitted for each stratum.
    covariates
        Columns on which the prior mean depends, through a logit, log or identity link.
    method
        "adjusted" accounts for the uncertainty of the fit. "mle" is the maximum likelihood
        estimate, whose intervals can have zero width.
    nested
        Whether to shrink each level of `by` toward the preceding level.

    Examples
    --------
    >>> shops = pl.DataFrame({"sold": [0, 9, 31, 14, 58], "visits": [1, 100, 200, 50, 300]})
    >>> post = shops.bayes.beta_binomial("sold", trials="visits", prior=cf.Fit()).bayes.summary()
    >>> post.select(pl.col("post_mean").round(2), "prior_status").row(0)
    (0.17, 'fitted')
    """

    def __init__(
        self,
        by: Keys | None = None,
        *,
        covariates: Columns | str | None = None,
        method: FitMethod = "adjusted",
        nested: bool = False,
    ) -> None:
        validate_choice("method", method, ("adjusted", "mle"))
        validate_choice("nested", nested, (False, True))
        self.by = [] if by is None else to_list(by)
        named = {} if covariates is None else _label_covariates(covariates)
        self.covariates = dict(sorted(named.items()))
        self.method, self.nested = method, nested
        if constants := [v for v in (*self.by, *named.values()) if is_constant(v)]:
            raise InputTypeError(f"by= and covariates= take columns, not {format_list(constants)}.")
        names = [key for key in self.by if isinstance(key, str)]
        if len(set(names)) < len(names):
            raise ArgumentError(f"by= repeats a key: {format_list(names)}.")
        if nested and not self.by:
            raise ArgumentError('nested=True needs levels, such as by=["country", "city"].')
        if nested and method == "mle":
            raise ArgumentError(
                'nested=True requires the uncertainty of each fit, which method="mle" ignores. '
                "Drop one of the two arguments."
            )

    def __repr__(self) -> str:
        is_named = all(get_column_name(value) == name for name, value in self.covariates.items())
        arguments = {
            "by": self.by,
            "covariates": list(self.covariates) if is_named else self.covariates,
            "method": self.method == "mle" and self.method,
            "nested": self.nested,
        }
        items = (f"{name}={value!r}" for name, value in arguments.items() if value)
        return f"Fit({', '.join(items)})"

    @property
    def key_inputs(self) -> dict[str, Any]:
        return {f"by[{index}] of the fit": key for index, key in enumerate(self.by)}

    def get_inputs(self) -> dict[str, Any]:
        return self.key_inputs | {
            COVARIATE_PREFIX + name: value for name, value in self.covariates.items()
        }

    def estimate_prior(
        self, model: Model[Any], obs: Values, batch: Batch
    ) -> tuple[Values, pl.Series]:
        fit = _FitResult(self, model, obs, batch)
        priors = fit.formula.compute_priors(*fit.strata[:2], fit.indices, fit.terms)
        return priors, fit.get_status().gather(fit.indices)

    def build_prior_table(
        self, model: Model[Any], obs: Values, batch: Batch
    ) -> tuple[Indices, Outputs]:
        """Return the first row of each stratum, and the `fit_prior` columns without "prior_"."""
        fit = _FitResult(self, model, obs, batch)
        rows = find_first_rows(fit.indices)
        strata = np.arange(len(rows))
        overall = fit.build_columns(fit.overall.take_strata(0 * strata))
        return rows, {
            **fit.build_columns(fit.strata.take_strata(strata)),
            "groups": pl.Series(fit.strata.group_counts[strata], dtype=pl.Int64),
            "status": fit.get_status().gather(strata),
            **{f"overall_{name}": values for name, values in overall.items()},
        }


def _label_covariates(covariates: Columns | str) -> dict[str, Any]:
    """Label each covariate by its alias or column name, or else by its index in the list."""

    def get_name(index: int, value: object) -> str:
        if isinstance(value, pl.Expr):
            alias = value.meta.output_name(raise_if_undetermined=False)
            if alias and alias not in value.meta.root_names():
                return alias
        return get_column_name(value) or f"term_{index}"

    if isinstance(covariates, Mapping):
        return index_by_label("covariates", covariates)
    values = to_list(covariates)
    labels = validate_labels("covariates", starmap(get_name, enumerate(values, 1)))
    return dict(zip(labels, values, strict=True))


class _FitResult:
    """The estimates of a `Fit` on all rows of a table."""

    def __init__(self, fit: Fit, model: Model[Any], obs: Values, batch: Batch) -> None:
        self.formula = formula = PriorFormula(model, tuple(fit.covariates))
        values = formula.read_covariates(batch)
        weights = batch.read_numbers(FREQUENCY_WEIGHTS) if FREQUENCY_WEIGHTS in batch else None
        self.centre = np.zeros((len(values), 1))
        if batch.row_count:
            self.centre = WeightedGroups(np.array([batch.row_count]), weights).compute_mean(values)
        self.terms = terms = formula.build_terms(values, self.centre)
        adjusted = fit.method == "adjusted"
        estimator = PriorEstimator(formula.likelihood, model.labels, obs, terms, adjusted, weights)
        keys = [batch.columns[name] for name in fit.key_inputs]
        depths = range(1 if fit.nested else len(keys), len(keys) + 1)
        levels = [compute_group_indices(keys[:depth], batch.row_count) for depth in depths]
        #: The stratum index of each row.
        self.indices = levels[-1]
        self.strata = self.overall = estimator.fit_overall(formula.covariates)
        if keys and batch.row_count:
            self.strata = estimator.fit_strata(self.overall, levels, fit.nested)

    def get_status(self) -> pl.Series:
        return pl.Series([status.name for status in PriorStatus]).gather(self.strata.status)

    def build_columns(self, fit: StratumEstimates) -> Values:
        """Return the prior at the covariate means, and the regression coefficients if any."""
        formula, count = self.formula, len(fit.status)
        central = formula.build_terms(np.zeros((len(self.centre), count)), 0 * self.centre)
        priors = formula.compute_priors(fit.theta, fit.covariance, np.arange(count), central)
        columns = write_fields(formula.model.family.get_fields(formula.model.labels), priors)
        if formula.covariates:
            columns |= formula.write_columns(fit.theta, fit.covariance, self.centre)
        return columns
