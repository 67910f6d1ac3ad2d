"""Table methods on stored sufficient statistics: merging, decay, storage and choice of prior."""

import os
from datetime import date
from typing import Literal

import pandas as pd
import polars as pl

from conjframe._api.base import TableNamespace
from conjframe._backends.dispatch import create_backend, require_local, wrap_prior_table
from conjframe._core.arguments import Columns, Data, Keys
from conjframe._fitting.fit import Fit, FitMethod
from conjframe._models.base import PriorSpec
from conjframe._operations.pool import pool_posteriors
from conjframe._operations.priors.fit import fit_prior
from conjframe._operations.priors.with_prior import replace_prior
from conjframe._operations.temporal.decay import apply_decay
from conjframe._operations.temporal.running import WindowSpec, compute_window_posteriors
from conjframe._operations.temporal.time_ranges import Overlap
from conjframe._operations.temporal.update import update_state
from conjframe._plan.backend import Backend
from conjframe._plan.times import DurationLike
from conjframe._schema.detection import detect_schema
from conjframe._storage.parquet import save_parquet
from conjframe.exceptions import InputTypeError


class StatisticsMethods[F](TableNamespace[F]):
    def pool(
        self,
        by: Keys | None = None,
        *,
        over: Keys | None = None,
        include_current: bool = True,
        prior: PriorSpec | Literal["keep"] | None = None,
        name: str | None = None,
    ) -> F:
        """Merge the sufficient statistics of rows, counting the prior once.

        Exactly one of `by` and `over` is required.

        Parameters
        ----------
        by
            Key columns, for one output row per key. `[]` merges the whole table.
        over
            Key columns, to give every row the posterior of its group.
        include_current
            Whether a row's own statistics are included. False, which requires `over`, gives
            leave-one-out posteriors.
        prior
            The prior of the result: a distribution, a table of priors, `cf.Fit()` (unless
            `include_current` is False) or "keep" for the stored priors. Required if those were
            fitted or differ within a group.
        name
            The name of the posterior, if the table has several.

        Returns
        -------
        table
            The merged posteriors, without summaries of the input posteriors. With `over`, it has
            every input row and `obs_shared`, which marks overlapping statistics.

        Examples
        --------
        >>> ads.bayes.pool(by=[]).select("post_alpha", "post_beta").row(0)
        (35.0, 577.0)
        """
        table, schema = self._find_posterior("pool", name)
        return pool_posteriors(table, schema, by, over, include_current, wrap_prior_table(prior))

    def update(
        self,
        batch: F | pl.DataFrame | pl.LazyFrame | pd.DataFrame,
        by: str | list[str],
        *,
        prior: PriorSpec | None = None,
        overlap: Overlap = "raise",
        half_life: DurationLike | None = None,
        name: str | None = None,
    ) -> F:
        """Merge a batch of new data into this table, the state, which has one row per key.

        Parameters
        ----------
        batch
            A posterior table of the new data, from the same model.
        by
            The names of the key columns, which both tables must have.
        prior
            A distribution, a table of priors or `cf.Fit()` that replaces every prior. By default,
            existing groups keep their prior and new groups use that of `batch`.
        overlap
            The action if the `time=` ranges of the tables overlap. "raise" raises `DataError`.
            "skip" ignores a retry, a batch inside the range of the state that ends at its end, and
            raises on any other overlap. "add" merges late-arriving data.
        half_life
            The half-life of exponential decay: a duration such as "30d", or a number for numeric
            times. It is stored, and also applies to later updates.
        name
            The name of the posterior, if the table has several.

        Returns
        -------
        table
            The new state, with one row per key and without summaries. With a half-life, it has the
            reference time `obs_as_of` and `obs_half_life`.

        Examples
        --------
        >>> today = pl.DataFrame({"ad": ["a", "c"], "k": [1, 0]}).bayes.beta_binomial("k")
        >>> ads.bayes.update(today, by="ad").select("ad", "obs_trials").rows()
        [('a', 11.0), ('b', 600.0), ('c', 1.0)]
        """
        state: Backend[F] = create_backend(self._frame, "update")
        new = create_backend(batch, "update", "batch, a posterior table,")
        if state.profile.library != new.profile.library:
            expected = f"a posterior table in {state.profile.library}, as the state is"
            raise InputTypeError(f"batch must be {expected}, not {type(batch).__name__}.")
        schema = detect_schema(state.column_names, name, "the state")
        batch_schema = detect_schema(new.column_names, name, "the batch")
        new_prior = wrap_prior_table(prior)
        return update_state(state, schema, new, batch_schema, by, new_prior, overlap, half_life)

    def decay(
        self,
        factor: float | None = None,
        *,
        half_life: DurationLike | None = None,
        to: date | float | None = None,
        name: str | None = None,
    ) -> F:
        """Apply exponential decay to the sufficient statistics. The prior is unchanged.

        Exactly one of `factor` and `to` is required.

        Parameters
        ----------
        factor
            The weight that the data retain, from 0 to 1.
        half_life
            The half-life for `to`: a duration such as "30d", or a number for numeric times.
            Defaults to the stored half-life.
        to
            The new reference time, no earlier than that of the table. The model call must have
            `time=`.
        name
            The name of the posterior, if the table has several.

        Returns
        -------
        table
            The decayed posteriors, without summaries. With `to`, it has the reference time
            `obs_as_of` and `obs_half_life`.

        Examples
        --------
        >>> ads.bayes.decay(0.5).select("obs_trials", "post_alpha").row(0)
        (5.0, 3.0)
        """
        return apply_decay(*self._find_posterior("decay", name), factor, half_life, to)

    def running(
        self,
        over: Keys | None = None,
        *,
        order_by: Data,
        include_current: bool,
        half_life: DurationLike | None = None,
        window: DurationLike | None = None,
        prior: PriorSpec | Literal["keep"] | None = None,
        name: str | None = None,
    ) -> F:
        """Compute each row's posterior from the data of its group up to its time.

        Parameters
        ----------
        over
            Key columns that define the groups. By default, the table is one group.
        order_by
            The time column: dates, datetimes or numbers.
        include_current
            Whether rows with the same time as the current row, itself included, are counted.
        half_life
            The half-life of exponential decay: a duration such as "30d", or a number for numeric
            times. Excludes `window`.
        window
            The length of a rolling window: a duration such as "30d", or a number for numeric times.
            By default, the window is expanding.
        prior
            The prior of the result: a distribution, a table of priors or "keep" for each row's
            stored prior. Required if the stored priors were fitted or differ within a group.
        name
            The name of the posterior, if the table has several.

        Returns
        -------
        table
            The input rows in their order, with the statistics and posterior of each window, and
            `obs_shared`, which marks overlapping statistics. Summaries are dropped.

        Examples
        --------
        >>> days = pl.DataFrame({"day": [3, 1, 2], "k": [1, 1, 0]}).bayes.beta_binomial("k")
        >>> days.bayes.running(order_by="day", include_current=False)["obs_trials"].to_list()
        [2.0, 0.0, 1.0]
        """
        if order_by is None:
            raise InputTypeError("order_by must be the column of times, not None.")
        table, schema = self._find_posterior("running", name)
        spec = WindowSpec.from_arguments(table, over, order_by, include_current, half_life, window)
        return compute_window_posteriors(table, schema, spec, wrap_prior_table(prior))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the table to a Parquet file atomically.

        `path` always contains a complete file, either the old one or the new one. The table must be
        local, and may be a lazy scan of `path` itself.

        Parameters
        ----------
        path
            A local file path in an existing directory.

        Examples
        --------
        >>> ads.bayes.save(output_directory / "ads.parquet")
        >>> pl.read_parquet(output_directory / "ads.parquet").equals(ads)
        True
        """
        require_local(self._frame, "save")
        save_parquet(self._frame, path)

    def fit_prior(
        self,
        by: Keys | None = None,
        *,
        covariates: Columns | str | None = None,
        method: FitMethod = "adjusted",
        nested: bool = False,
        name: str | None = None,
    ) -> F:
        """Fit a table of priors by empirical Bayes, to pass as `prior=` on new data.

        Parameters
        ----------
        by
            Key columns that define strata. A separate prior is fitted for each stratum.
        covariates
            Columns on which the prior mean depends, through a logit, log or identity link.
        method
            "adjusted" accounts for the uncertainty of the fit. "mle" is the maximum likelihood
            estimate.
        nested
            Whether to shrink each level of `by` toward the preceding level.
        name
            The name of the posterior, if the table has several.

        Returns
        -------
        table
            One row per stratum, with its keys, the `prior_` parameters, `prior_groups` (the number
            of groups with data), `prior_status`, and the `prior_overall_` parameters, which apply
            to unseen keys. Covariates add `prior_intercept` and `prior_coef__NAME`, on the link
            scale, and the columns required to apply the fit.

        Examples
        --------
        >>> pumps = pl.DataFrame({
        ...     "failures": [5, 1, 5, 14, 3, 19, 1, 1, 4, 22],
        ...     "hours": [94.3, 15.7, 62.9, 126, 5.24, 31.4, 1.05, 1.05, 2.1, 10.5],
        ... })
        >>> prior = pumps.bayes.gamma_poisson("failures", "hours").bayes.fit_prior(method="mle")
        >>> prior.select(pl.col("prior_shape", "prior_rate").round(2), "prior_groups").row(0)
        (0.82, 1.26, 10)
        """
        fit = Fit(by, covariates=covariates, method=method, nested=nested)
        return fit_prior(*self._find_posterior("fit_prior", name), fit)

    def with_prior(self, prior: PriorSpec, *, name: str | None = None) -> F:
        """Recompute the posteriors from the same sufficient statistics and another prior.

        Parameters
        ----------
        prior
            A distribution, a table of priors or `cf.Fit()`.
        name
            The name of the posterior, if the table has several.

        Returns
        -------
        table
            The table with new `prior_` and `post_` parameters, and without summaries of the input
            posteriors.

        Examples
        --------
        >>> ads.bayes.with_prior(cf.Beta(2, 50)).select("post_alpha", "post_beta").row(0)
        (6.0, 56.0)
        """
        return replace_prior(*self._find_posterior("with_prior", name), wrap_prior_table(prior))
