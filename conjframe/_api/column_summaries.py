"""Expression and Series methods that summarize a posterior struct."""

import polars as pl

from conjframe._api.column_base import PosteriorColumnMethods
from conjframe._core.arguments import Data, Keys, parse_probability
from conjframe._distributions.base import LevelScores, Quantity, resolve_quantity
from conjframe._distributions.sampling import SamplingSpec
from conjframe._distributions.summaries import IntervalKind
from conjframe._operations import summary
from conjframe._operations.summary import Levels, Stat, Stats


class ColumnSummaryMethods[C: (pl.Expr, pl.Series)](PosteriorColumnMethods[C]):
    def _compute_summary_value(self, stat: Stat, of: Quantity) -> C:
        operation = summary.build_summary(None, "equal_tailed", stat, of, None)
        return self._apply_as_value(operation, f"post_{stat}")

    def _compute_tail_probability(self, measure: str, x: Data, of: Quantity) -> C:
        operation = summary.build_tail_probability(measure, x, of, None)
        return self._apply_as_value(operation, f"post_{measure}")

    def mean(self, *, of: str | None = None, values: LevelScores = None) -> C:
        """Compute the posterior mean.

        Parameters
        ----------
        of
            The parameter, level or feature to use, if the model has several.
        values
            A score for each level of a Dirichlet, to use the mean score. Excludes `of`.

        Returns
        -------
        Expr or Series
            The mean, or a struct of them if there are several quantities.

        Examples
        --------
        >>> counts.select(post.bayes.mean().round(3)).to_series().to_list()
        [0.417, 0.051]
        """
        return self._compute_summary_value("mean", resolve_quantity(of, values))

    def sd(self, *, of: str | None = None, values: LevelScores = None) -> C:
        """Compute the posterior standard deviation.

        Parameters
        ----------
        of
            The parameter, level or feature to use, if the model has several.
        values
            A score for each level of a Dirichlet, to use the mean score. Excludes `of`.

        Returns
        -------
        Expr or Series
            The standard deviation, or a struct of them if there are several quantities.

        Examples
        --------
        >>> counts.select(post.bayes.sd().round(3)).to_series().to_list()
        [0.137, 0.009]
        """
        return self._compute_summary_value("sd", resolve_quantity(of, values))

    def median(self, *, of: str | None = None, values: LevelScores = None) -> C:
        """Compute the posterior median.

        Parameters
        ----------
        of
            The parameter, level or feature to use, if the model has several.
        values
            A score for each level of a Dirichlet, to use the mean score. Excludes `of`.

        Returns
        -------
        Expr or Series
            The median, or a struct of them if there are several quantities.

        Examples
        --------
        >>> counts.select(post.bayes.median().round(3)).to_series().to_list()
        [0.412, 0.051]
        """
        return self._compute_summary_value("median", resolve_quantity(of, values))

    def mode(self, *, of: str | None = None, values: LevelScores = None) -> C:
        """Compute the posterior mode, the point of highest density.

        Parameters
        ----------
        of
            The parameter, level or feature to use, if the model has several.
        values
            A score for each level of a Dirichlet, to use the mean score. Excludes `of`.

        Returns
        -------
        Expr or Series
            The mode, or a struct of them if there are several quantities.

        Examples
        --------
        >>> counts.select(post.bayes.mode()).to_series().to_list()
        [0.4, 0.05]
        """
        return self._compute_summary_value("mode", resolve_quantity(of, values))

    def shrinkage(self, *, of: str | None = None, values: LevelScores = None) -> C:
        """Compute the weight of the prior in the estimate, from 0 to 1.

        Parameters
        ----------
        of
            The parameter, level or feature to use, if the model has several.
        values
            A score for each level of a Dirichlet, to use the mean score. Excludes `of`.

        Returns
        -------
        Expr or Series
            The weight, or a struct of them if there are several quantities.

        Examples
        --------
        >>> counts.select(post.bayes.shrinkage().round(3)).to_series().to_list()
        [0.167, 0.003]
        """
        return self._compute_summary_value("shrinkage", resolve_quantity(of, values))

    def interval(
        self,
        level: float = 0.95,
        *,
        interval: IntervalKind = "equal_tailed",
        of: str | None = None,
        values: LevelScores = None,
    ) -> C:
        """Compute a credible interval.

        Parameters
        ----------
        level
            The probability of the interval, strictly between 0 and 1.
        interval
            "equal_tailed", or "hdi" for the highest-density (shortest) interval.
        of
            The parameter, level or feature to use, if the model has several.
        values
            A score for each level of a Dirichlet, to use the mean score. Excludes `of`.

        Returns
        -------
        Expr or Series
            A struct of `lower` and `upper`, or of `lower__LABEL` and `upper__LABEL` if there are
            several quantities.

        Examples
        --------
        >>> counts.select(post.bayes.interval(0.9).struct.unnest().round(3)).row(0)
        (0.2, 0.65)
        """
        level, quantity = parse_probability("level", level), resolve_quantity(of, values)
        operation = summary.build_summary(level, interval, (), quantity, None)
        return self._apply_as_value(operation, r"post_(?:hdi_)?(lower|upper)_[\dp]+")

    def summary(
        self,
        level: Levels = 0.95,
        *,
        interval: IntervalKind = "equal_tailed",
        stats: Stats = ("mean", "sd"),
        of: str | None = None,
        values: LevelScores = None,
        suffix: str | None = None,
    ) -> C:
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
        suffix
            Appended to the field names after "__".

        Returns
        -------
        Expr or Series
            A struct of `post_mean`, `post_sd`, `post_lower_95` and `post_upper_95` by default.
            `stats` can select `post_median`, `post_mode` and `post_shrinkage`. With "hdi", the
            bounds are `post_hdi_lower_95` and `post_hdi_upper_95`.

        Examples
        --------
        >>> counts.select(post.bayes.summary().struct.unnest()).columns
        ['post_mean', 'post_sd', 'post_lower_95', 'post_upper_95']
        """
        quantity = resolve_quantity(of, values)
        operation = summary.build_summary(level, interval, stats, quantity, suffix)
        return self._apply_as_struct(operation)

    def quantile(
        self, probability: float, *, of: str | None = None, values: LevelScores = None
    ) -> C:
        """Compute a quantile of the posterior.

        Parameters
        ----------
        probability
            The cumulative probability, strictly between 0 and 1.
        of
            The parameter, level or feature to use, if the model has several.
        values
            A score for each level of a Dirichlet, to use the mean score. Excludes `of`.

        Returns
        -------
        Expr or Series
            The quantile, or a struct of them if there are several quantities.

        Examples
        --------
        >>> counts.select(post.bayes.quantile(0.05).round(3)).to_series().to_list()
        [0.2, 0.038]
        """
        probability = parse_probability("probability", probability)
        operation = summary.build_quantile(probability, resolve_quantity(of, values), None)
        return self._apply_as_value(operation, r"post_quantile_[\dp]+")

    def prob_above(self, x: Data, *, of: str | None = None, values: LevelScores = None) -> C:
        """Compute the posterior probability that the quantity is strictly greater than `x`.

        Parameters
        ----------
        x
            The threshold: a number or a column.
        of
            The parameter, level or feature to use, if the model has several.
        values
            A score for each level of a Dirichlet, to use the mean score. Excludes `of`.

        Returns
        -------
        Expr or Series
            The probability, or a struct of them if there are several quantities.

        Examples
        --------
        >>> counts.filter(post.bayes.prob_above(0.1) > 0.9)["ad"].to_list()
        ['a']
        """
        return self._compute_tail_probability("prob_above", x, resolve_quantity(of, values))

    def prob_below(self, x: Data, *, of: str | None = None, values: LevelScores = None) -> C:
        """Compute the posterior probability that the quantity is strictly less than `x`.

        Parameters
        ----------
        x
            The threshold: a number or a column.
        of
            The parameter, level or feature to use, if the model has several.
        values
            A score for each level of a Dirichlet, to use the mean score. Excludes `of`.

        Returns
        -------
        Expr or Series
            The probability, or a struct of them if there are several quantities.

        Examples
        --------
        >>> counts.filter(post.bayes.prob_below(0.1) > 0.9)["ad"].to_list()
        ['b']
        """
        return self._compute_tail_probability("prob_below", x, resolve_quantity(of, values))

    def draw(
        self,
        n: int | None = None,
        *,
        seed: int | None = None,
        key: Keys | None = None,
        of: str | None = None,
        values: LevelScores = None,
    ) -> C:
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

        Returns
        -------
        Expr or Series
            One value or a list of `n`, in a struct if there are several quantities.

        Examples
        --------
        >>> counts.select(post.bayes.draw(3, seed=7, key="ad").list.len()).to_series().to_list()
        [3, 3]
        """
        sampling, quantity = SamplingSpec(n, seed, key), resolve_quantity(of, values)
        return self._apply_as_value(summary.build_draw(sampling, quantity, None), "post_draw")

    def log_evidence(self) -> C:
        """Compute the log marginal likelihood: the log probability of the data under the prior.

        The model call must have `marginal=True`.

        Returns
        -------
        Expr or Series
            The log marginal likelihood, which is null under an improper prior.

        Examples
        --------
        >>> pl.Series([4]).bayes.beta_binomial(trials=9, marginal=True).bayes.log_evidence().item()
        -2.302585...
        """
        return self._apply_as_value(summary.build_log_evidence(None), "post_log_evidence")
