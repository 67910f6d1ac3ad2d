"""The `.bayes` namespaces of a Polars expression and Series, and their predictions."""

from typing import Any, Unpack

import polars as pl

from conjframe._api.column_summaries import ColumnSummaryMethods
from conjframe._api.table import TableBayes
from conjframe._backends.eager import collect_query
from conjframe._core.arguments import Columns, Data, Keys
from conjframe._distributions.sampling import SamplingSpec
from conjframe._operations import predict
from conjframe._operations.predict import PredictionOptions
from conjframe._operations.summary import Levels, Using
from conjframe.exceptions import ArgumentError


class ColumnBayes[C: (pl.Expr, pl.Series)](ColumnSummaryMethods[C]):
    """Model methods, which return a struct of posterior columns, and the operations on it.

    An operation with one result per row returns that value, or a struct with a field per level
    or feature. The others return a struct of the columns that they add to a table.
    """

    def predict(
        self,
        *,
        level: Levels = 0.95,
        using: Using = "posterior",
        suffix: str | None = None,
        **future: Unpack[PredictionOptions],
    ) -> C:
        """Summarize the predictive distribution of new data.

        Parameters
        ----------
        level
            The probability of the predictive interval, a list of probabilities, or None for no
            interval.
        using
            The distribution of the parameters to predict from: "posterior" or "prior".
        suffix
            Appended to the field names after "__".
        **future
            The inputs of the prediction, as numbers or columns. The model determines which applies:
            `trials`, `exposure` or `successes` (1 by default), `sd` (the known noise) or `features`
            (by default, the columns named like the features). `dispersion` adds overdispersion, the
            variation of the parameter between periods.

        Returns
        -------
        Expr or Series
            A struct of `pred_mean`, `pred_sd`, `pred_lower_95` and `pred_upper_95`. The input of
            the prediction is recorded in `pred_trials`, `pred_exposure`, `pred_successes` or
            `pred_noise_sd`. With `using="prior"`, the names are `prior_pred_mean` and so on.

        Examples
        --------
        >>> counts.select(post.bayes.predict(trials=10).struct.unnest())["pred_upper_95"][0]
        8.0
        """
        return self._apply_as_struct(predict.build_predict(level, using, suffix, future))

    def draw_predictive(
        self,
        n: int | None = None,
        *,
        seed: int | None = None,
        key: Keys | None = None,
        using: Using = "posterior",
        **future: Unpack[PredictionOptions],
    ) -> C:
        """Draw random samples of new data from the predictive distribution.

        Parameters
        ----------
        n
            The number of draws per row, returned as a list. By default, one scalar draw.
        seed
            The random seed. By default, one is chosen at the call.
        key
            Columns that identify a row. Its draws then depend only on `seed`, the key and its
            parameters. By default, the row index is the key.
        using
            The distribution of the parameters to predict from: "posterior" or "prior".
        **future
            The inputs of the prediction and `dispersion`, as in `predict`.

        Returns
        -------
        Expr or Series
            One value or a list of `n`, in a struct if the data are multivariate.

        Examples
        --------
        >>> counts.select(post.bayes.draw_predictive(trials=10, seed=7) <= 10).to_series().all()
        True
        """
        operation = predict.build_draw_predictive(SamplingSpec(n, seed, key), using, None, future)
        return self._apply_as_value(operation, "(?:prior_)?pred_draw")

    def surprise(
        self,
        observed: Data | Columns,
        *,
        using: Using = "posterior",
        suffix: str | None = None,
        **future: Unpack[PredictionOptions],
    ) -> C:
        """Compute the predictive probability of a new observation, for anomaly detection.

        Parameters
        ----------
        observed
            The new observation: a number or a column, or for a multivariate model a list or dict of
            them. It should not be among the data of the posterior.
        using
            The distribution of the parameters to predict from: "posterior" or "prior".
        suffix
            Appended to the field names after "__".
        **future
            The inputs of the prediction and `dispersion`, as in `predict`.

        Returns
        -------
        Expr or Series
            A struct of `pred_log_prob`, the log predictive probability or density, and the tail
            probabilities `pred_prob_at_least` and `pred_prob_at_most`, which both include
            `observed`.

        Examples
        --------
        >>> counts.select(post.bayes.surprise(9, trials=10).struct.unnest().round(3)).row(0)
        (-4.255, 0.017, 0.997)
        """
        return self._apply_as_struct(predict.build_surprise(observed, using, suffix, future))


class ExprBayes(ColumnBayes[pl.Expr]):
    """The namespace of an expression. Results keep the name of the expression."""

    def __init__(self, expr: pl.Expr) -> None:
        self._column = expr

    def _wrap_result(self, expr: pl.Expr) -> pl.Expr:
        name = self._column.meta.output_name(raise_if_undetermined=False)
        return expr if name is None else expr.alias(name)


class SeriesBayes(ColumnBayes[pl.Series]):
    """The namespace of a Series. Results are computed eagerly and keep its name."""

    def __init__(self, series: pl.Series) -> None:
        self._series = series
        # `pl.col` would interpret these names as a wildcard or a regular expression.
        is_pattern = series.name == "*" or series.name.startswith("^")
        self._column = pl.col("values" if is_pattern or not series.name else series.name)

    def to_scipy(self, *, of: str | None = None, using: Using = "posterior") -> Any:
        """Convert the posteriors to a frozen `scipy.stats` distribution.

        Parameters
        ----------
        of
            The parameter, level or feature to use, if the model has several.
        using
            The distribution to convert: "posterior" or "prior".

        Returns
        -------
        frozen distribution
            The parameters are arrays with an entry per row. A joint distribution requires exactly
            one row; otherwise select one quantity with `of`.

        Examples
        --------
        >>> counts.select(post).to_series().bayes.to_scipy().mean().round(3).tolist()
        [0.417, 0.051]
        """
        frame = self._series.struct.unnest() if self._series.dtype == pl.Struct else pl.DataFrame()
        return TableBayes(frame).to_scipy(of=of, using=using)

    def _wrap_result(self, expr: pl.Expr) -> pl.Series:
        frame = self._series.to_frame(self._column.meta.output_name()).lazy()
        try:
            return collect_query(frame.select(expr)).to_series().alias(self._series.name)
        except (pl.exceptions.ColumnNotFoundError, pl.exceptions.ShapeError) as error:
            raise ArgumentError(
                "A Series has no other columns, so its arguments must be numbers or Series of the "
                f"same length: {str(error).splitlines()[0]}"
            ) from None
