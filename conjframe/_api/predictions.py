"""Table methods for the predictive distribution: predictions and out-of-sample checks."""

from typing import Unpack

from conjframe._api.base import TableNamespace
from conjframe._backends.dispatch import create_local_backend
from conjframe._core.arguments import Columns, Data, Keys, parse_probability
from conjframe._distributions.sampling import SamplingSpec
from conjframe._operations import predict
from conjframe._operations.predict import PredictionOptions
from conjframe._operations.summary import Levels, Using
from conjframe._operations.temporal.check import OutOfSampleEvaluation
from conjframe._operations.temporal.running import WindowSpec
from conjframe._plan.backend import Backend
from conjframe._plan.times import DurationLike
from conjframe._schema.detection import detect_schema


class PredictionMethods[F](TableNamespace[F]):
    def predict(
        self,
        *,
        level: Levels = 0.95,
        using: Using = "posterior",
        name: str | None = None,
        suffix: str | None = None,
        **future: Unpack[PredictionOptions],
    ) -> F:
        """Summarize the predictive distribution of new data.

        Parameters
        ----------
        level
            The probability of the predictive interval, a list of probabilities, or None for no
            interval.
        using
            The distribution of the parameters to predict from: "posterior" or "prior".
        name
            The name of the posterior, if the table has several.
        suffix
            Appended to the new column names after "__", so that earlier results are kept.
        **future
            The inputs of the prediction, as numbers or columns. The model determines which applies:
            `trials`, `exposure` or `successes` (1 by default), `sd` (the known noise) or `features`
            (by default, the columns named like the features). `dispersion` adds overdispersion, the
            variation of the parameter between periods.

        Returns
        -------
        table
            The table with `pred_mean`, `pred_sd`, `pred_lower_95` and `pred_upper_95`. The input of
            the prediction is recorded in `pred_trials`, `pred_exposure`, `pred_successes` or
            `pred_noise_sd`. With `using="prior"`, the names are `prior_pred_mean` and so on.

        Examples
        --------
        >>> ads.bayes.predict(trials=10).select("pred_lower_95", "pred_upper_95").row(0)
        (1.0, 8.0)
        """
        operation = predict.build_predict(level, using, suffix, future)
        return self._apply_operation("predict", operation, name)

    def draw_predictive(
        self,
        n: int | None = None,
        *,
        seed: int | None = None,
        key: Keys | None = None,
        using: Using = "posterior",
        name: str | None = None,
        suffix: str | None = None,
        **future: Unpack[PredictionOptions],
    ) -> F:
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
        name
            The name of the posterior, if the table has several.
        suffix
            Appended to the new column names after "__", so that earlier results are kept.
        **future
            The inputs of the prediction and `dispersion`, as in `predict`.

        Returns
        -------
        table
            The table with `pred_draw`: one value, or a list of `n`. The input of the prediction is
            recorded in `pred_draw_trials`, `pred_draw_exposure` or the like.

        Examples
        --------
        >>> ads.bayes.draw_predictive(trials=10, n=3, seed=7, key="ad").columns[-2:]
        ['pred_draw_trials', 'pred_draw']
        """
        operation = predict.build_draw_predictive(SamplingSpec(n, seed, key), using, suffix, future)
        return self._apply_operation("draw_predictive", operation, name)

    def surprise(
        self,
        observed: Data | Columns,
        *,
        using: Using = "posterior",
        name: str | None = None,
        suffix: str | None = None,
        **future: Unpack[PredictionOptions],
    ) -> F:
        """Compute the predictive probability of a new observation, for anomaly detection.

        Parameters
        ----------
        observed
            The new observation: a number or a column, or for a multivariate model a list or dict of
            them. It should not be among the data of the posterior.
        using
            The distribution of the parameters to predict from: "posterior" or "prior".
        name
            The name of the posterior, if the table has several.
        suffix
            Appended to the new column names after "__", so that earlier results are kept.
        **future
            The inputs of the prediction and `dispersion`, as in `predict`.

        Returns
        -------
        table
            The table with `pred_log_prob`, the log predictive probability or density, and the tail
            probabilities `pred_prob_at_least` and `pred_prob_at_most`, which both include
            `observed`.

        Examples
        --------
        >>> ads.bayes.surprise(9, trials=10)["pred_prob_at_least"].round(3).to_list()
        [0.017, 0.0]
        """
        operation = predict.build_surprise(observed, using, suffix, future)
        return self._apply_operation("surprise", operation, name)

    def check(
        self,
        by: Keys | None = None,
        *,
        observed: Data | Columns | None = None,
        over: Keys | None = None,
        order_by: Data | None = None,
        half_life: DurationLike | None = None,
        window: DurationLike | None = None,
        level: float = 0.95,
        name: str | None = None,
        **future: Unpack[PredictionOptions],
    ) -> F:
        """Measure the calibration of out-of-sample predictions.

        Each row is predicted from the other rows of its group. Requires a local table with one row
        per observation.

        Parameters
        ----------
        by
            Key columns of the report. By default, it has one row for the whole table.
        observed
            The column of observations, or a list or dict of columns for a multivariate model. The
            binomial, Poisson and negative binomial models read it from their statistics by default.
        over
            Key columns that define the groups. Defaults to `by`.
        order_by
            A time column. If given, predictions use earlier rows only; otherwise they are
            leave-one-out.
        half_life
            The half-life of exponential decay: a duration such as "30d", or a number for numeric
            times. Requires `order_by`, and excludes `window`.
        window
            The length of a rolling window: a duration such as "30d", or a number for numeric times.
            Requires `order_by`.
        level
            The probability of the predictive interval whose coverage is measured.
        name
            The name of the posterior, if the table has several.
        **future
            The inputs of the prediction and `dispersion`, as in `predict`.

        Returns
        -------
        table
            One row per key of `by`, with `check_rows` (the number of rows predicted),
            `check_coverage_95` and its expected value `check_expected_95`, `check_bias` (the mean
            standardized error), `check_variance_ratio` (the mean squared standardized error, near 1
            if the model fits) and, if the model supports overdispersion, its estimate
            `check_dispersion`.

        Examples
        --------
        >>> days = pl.DataFrame({"k": [1, 30, 2, 45]}).bayes.beta_binomial("k", trials=100)
        >>> days.bayes.check()["check_coverage_95"].item()
        0.0
        """
        table: Backend[F] = create_local_backend(self._frame, "check")
        by = [] if by is None else by
        over = by if over is None else over
        spec = WindowSpec.from_arguments(table, over, order_by, False, half_life, window)
        schema, level = detect_schema(table.column_names, name), parse_probability("level", level)
        evaluation = OutOfSampleEvaluation(schema, spec, observed, future)
        return evaluation.check_calibration(table, by, level)

    def fit_dispersion(
        self,
        over: Keys | None = None,
        *,
        order_by: Data | None,
        by: Keys | None = None,
        observed: Data | Columns | None = None,
        half_life: DurationLike | None = None,
        window: DurationLike | None = None,
        name: str | None = None,
        **future: Unpack[PredictionOptions],
    ) -> F:
        """Estimate overdispersion from out-of-sample prediction errors, by the method of moments.

        Rows are predicted as in `check`. Requires a local table with one row per observation.

        Parameters
        ----------
        over
            Key columns that define the groups within which rows are predicted. By default, the
            table is one group.
        order_by
            A time column, so that each row's prediction and estimate use earlier rows only. With
            None, predictions are leave-one-out and the estimate uses all rows.
        by
            Key columns for which separate dispersions are estimated. By default, the errors of the
            whole table are combined.
        observed
            The column of observations, or a list or dict of columns for a multivariate model. The
            binomial, Poisson and negative binomial models read it from their statistics by default.
        half_life
            The half-life of exponential decay: a duration such as "30d", or a number for numeric
            times. Requires `order_by`, and excludes `window`.
        window
            The length of a rolling window: a duration such as "30d", or a number for numeric times.
            Requires `order_by`.
        name
            The name of the posterior, if the table has several.
        **future
            The inputs of the prediction and `dispersion`, as in `predict`.

        Returns
        -------
        table
            The table with `check_dispersion`, to be passed as `dispersion=`.

        Examples
        --------
        >>> days = pl.DataFrame({"day": [1, 2, 3], "k": [1, 30, 2]}).bayes.gamma_poisson("k")
        >>> (days.bayes.fit_dispersion(order_by="day")["check_dispersion"] > 0).to_list()
        [False, False, True]
        """
        table: Backend[F] = create_local_backend(self._frame, "fit_dispersion")
        spec = WindowSpec.from_arguments(table, over, order_by, False, half_life, window)
        schema = detect_schema(table.column_names, name)
        schema.model.get_dispersion_domain()  # Raises if the model has no dispersion.
        return OutOfSampleEvaluation(schema, spec, observed, future).fit_dispersion(table, by)
