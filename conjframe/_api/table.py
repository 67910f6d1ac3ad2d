"""The `.bayes` namespace of a table of any supported library, with its summaries and plots."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from conjframe._api.decisions import DecisionMethods
from conjframe._api.predictions import PredictionMethods
from conjframe._api.statistics import StatisticsMethods
from conjframe._backends.dispatch import create_local_backend, require_local
from conjframe._core.arguments import Data, Keys
from conjframe._distributions.base import LevelScores, resolve_quantity
from conjframe._distributions.sampling import SamplingSpec
from conjframe._distributions.summaries import IntervalKind
from conjframe._operations import summary
from conjframe._operations.summary import Levels, Stats, Using
from conjframe._plotting.data import PlotSource
from conjframe._plotting.namespace import PlotNamespace
from conjframe._schema.detection import detect_schema


class TableBayes[F](StatisticsMethods[F], PredictionMethods[F], DecisionMethods[F]):
    """Model methods, which create a posterior table, and the operations on such a table.

    A table that an operation returns has the type of its input. An operation that adds columns
    keeps the existing ones, except for its own earlier results, which it replaces.
    """

    def summary(
        self,
        level: Levels = 0.95,
        *,
        interval: IntervalKind = "equal_tailed",
        stats: Stats = ("mean", "sd"),
        of: str | None = None,
        values: LevelScores = None,
        name: str | None = None,
        suffix: str | None = None,
    ) -> F:
        """Compute point estimates and credible intervals of each posterior.

        Parameters
        ----------
        level
            The probability of the credible interval, a list of probabilities, or None for no
            interval.
        interval
            "equal_tailed", or "hdi" for the highest-density (shortest) interval.
        stats
            One or more of "mean", "sd", "median", "mode" and "shrinkage", the weight of the prior
            in the estimate.
        of
            The parameter, level or feature to use, if the model has several.
        values
            A score for each level of a Dirichlet, to use the mean score. Excludes `of`.
        name
            The name of the posterior, if the table has several.
        suffix
            Appended to the new column names after "__", so that earlier results are kept.

        Returns
        -------
        table
            The table with `post_mean`, `post_sd`, `post_lower_95` and `post_upper_95` by default.
            `stats` can select `post_median`, `post_mode` and `post_shrinkage`. With "hdi", the
            bounds are `post_hdi_lower_95` and `post_hdi_upper_95`.

        Examples
        --------
        >>> ads.bayes.summary().select(pl.col("post_mean", "post_lower_95").round(3)).row(0)
        (0.417, 0.167)
        """
        quantity = resolve_quantity(of, values)
        operation = summary.build_summary(level, interval, stats, quantity, suffix)
        return self._apply_operation("summary", operation, name)

    def quantile(
        self,
        probability: float | Sequence[float],
        *,
        of: str | None = None,
        values: LevelScores = None,
        name: str | None = None,
        suffix: str | None = None,
    ) -> F:
        """Compute quantiles of each posterior.

        Parameters
        ----------
        probability
            A cumulative probability strictly between 0 and 1, or a list of them.
        of
            The parameter, level or feature to use, if the model has several.
        values
            A score for each level of a Dirichlet, to use the mean score. Excludes `of`.
        name
            The name of the posterior, if the table has several.
        suffix
            Appended to the new column names after "__", so that earlier results are kept.

        Returns
        -------
        table
            The table with a column per probability: 0.05 adds `post_quantile_5`.

        Examples
        --------
        >>> ads.bayes.quantile(0.05)["post_quantile_5"].round(3).to_list()
        [0.2, 0.038]
        """
        operation = summary.build_quantile(probability, resolve_quantity(of, values), suffix)
        return self._apply_operation("quantile", operation, name)

    def prob_above(
        self,
        x: Data,
        *,
        of: str | None = None,
        values: LevelScores = None,
        name: str | None = None,
        suffix: str | None = None,
    ) -> F:
        """Compute the posterior probability that the quantity is strictly greater than `x`.

        Parameters
        ----------
        x
            The threshold: a number or a column.
        of
            The parameter, level or feature to use, if the model has several.
        values
            A score for each level of a Dirichlet, to use the mean score. Excludes `of`.
        name
            The name of the posterior, if the table has several.
        suffix
            Appended to the new column names after "__", so that earlier results are kept.

        Returns
        -------
        table
            The table with `post_prob_above`.

        Examples
        --------
        >>> ads.bayes.prob_above(0.5)["post_prob_above"].round(3).to_list()
        [0.274, 0.0]
        """
        quantity = resolve_quantity(of, values)
        operation = summary.build_tail_probability("prob_above", x, quantity, suffix)
        return self._apply_operation("prob_above", operation, name)

    def prob_below(
        self,
        x: Data,
        *,
        of: str | None = None,
        values: LevelScores = None,
        name: str | None = None,
        suffix: str | None = None,
    ) -> F:
        """Compute the posterior probability that the quantity is strictly less than `x`.

        Parameters
        ----------
        x
            The threshold: a number or a column.
        of
            The parameter, level or feature to use, if the model has several.
        values
            A score for each level of a Dirichlet, to use the mean score. Excludes `of`.
        name
            The name of the posterior, if the table has several.
        suffix
            Appended to the new column names after "__", so that earlier results are kept.

        Returns
        -------
        table
            The table with `post_prob_below`.

        Examples
        --------
        >>> ads.bayes.prob_below(0.5)["post_prob_below"].round(3).to_list()
        [0.726, 1.0]
        """
        quantity = resolve_quantity(of, values)
        operation = summary.build_tail_probability("prob_below", x, quantity, suffix)
        return self._apply_operation("prob_below", operation, name)

    def draw(
        self,
        n: int | None = None,
        *,
        seed: int | None = None,
        key: Keys | None = None,
        of: str | None = None,
        values: LevelScores = None,
        name: str | None = None,
        suffix: str | None = None,
    ) -> F:
        """Draw random samples from each posterior.

        Parameters
        ----------
        n
            The number of draws per row, returned as a list. By default, one scalar draw.
        seed
            The random seed. By default, one is chosen at the call.
        key
            Columns that identify a row. Its draws then depend only on `seed`, the key and its
            parameters. By default, the row index is the key.
        of
            The parameter, level or feature to use, if the model has several.
        values
            A score for each level of a Dirichlet, to use the mean score. Excludes `of`.
        name
            The name of the posterior, if the table has several.
        suffix
            Appended to the new column names after "__", so that earlier results are kept.

        Returns
        -------
        table
            The table with `post_draw`: one value, or a list of `n`.

        Examples
        --------
        >>> ads.bayes.draw(100, seed=7, key="ad")["post_draw"].list.len().to_list()
        [100, 100]
        """
        sampling, quantity = SamplingSpec(n, seed, key), resolve_quantity(of, values)
        return self._apply_operation("draw", summary.build_draw(sampling, quantity, suffix), name)

    def log_evidence(self, *, name: str | None = None, suffix: str | None = None) -> F:
        """Compute the log marginal likelihood: the log probability of the data under the prior.

        The model call must have `marginal=True`.

        Parameters
        ----------
        name
            The name of the posterior, if the table has several.
        suffix
            Appended to the new column names after "__", so that earlier results are kept.

        Returns
        -------
        table
            The table with `post_log_evidence`, which is null under an improper prior.

        Examples
        --------
        >>> post = pl.DataFrame({"k": [4]}).bayes.beta_binomial("k", trials=9, marginal=True)
        >>> post.bayes.log_evidence()["post_log_evidence"].exp().round(6).item()
        0.1
        """
        return self._apply_operation("log_evidence", summary.build_log_evidence(suffix), name)

    def to_scipy(
        self, *, of: str | None = None, using: Using = "posterior", name: str | None = None
    ) -> Any:
        """Convert the posteriors to a frozen `scipy.stats` distribution.

        Requires a local table. A lazy table is collected.

        Parameters
        ----------
        of
            The parameter, level or feature to use, if the model has several.
        using
            The distribution to convert: "posterior" or "prior".
        name
            The name of the posterior, if the table has several.

        Returns
        -------
        frozen distribution
            The parameters are arrays with an entry per row. A joint distribution requires exactly
            one row; otherwise select one quantity with `of`.

        Examples
        --------
        >>> ads.bayes.to_scipy().mean().round(3).tolist()
        [0.417, 0.051]
        """
        table = create_local_backend(self._frame, "to_scipy")
        schema = detect_schema(table.column_names, name)
        return summary.to_scipy(table.collect_batch, schema, of, using)

    @property
    def plot(self) -> PlotNamespace:
        """The Matplotlib plots of this table, which must be local. They add no columns.

        Returns
        -------
        PlotNamespace
            Has the methods `intervals`, `density`, `predictive`, `shrinkage`, `compare`, `running`
            and `check`. Each returns its Axes.

        Examples
        --------
        >>> ads.bayes.plot.intervals(label="ad").figure.savefig(output_directory / "ads.png")
        """
        require_local(self._frame, "plot")
        return PlotNamespace(lambda: _create_plot_source(self._frame))


def _create_plot_source(frame: object) -> PlotSource:
    table = create_local_backend(frame, "plot")
    if not isinstance(frame, pd.DataFrame):
        return PlotSource(table)
    levels = map(frame.index.get_level_values, range(frame.index.nlevels))
    # An unnamed integer level contains row numbers, which are not labels.
    label_levels = [level for level in levels if level.name is not None or level.dtype.kind != "i"]
    return PlotSource(table, [level.to_series(frame.index) for level in label_levels])
