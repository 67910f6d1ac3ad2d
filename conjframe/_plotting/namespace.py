"""The `.bayes.plot` namespace."""

from collections.abc import Callable, Sequence
from typing import Any, Unpack

import numpy as np
lazy from matplotlib.axes import Axes

from conjframe._core.arguments import Columns, Data, Key, Keys, to_list
from conjframe._distributions.base import LevelScores, resolve_quantity
from conjframe._distributions.summaries import IntervalKind
from conjframe._operations.decisions.base import Best, GroupSpec
from conjframe._operations.decisions.compare import build_compare
from conjframe._operations.predict import PredictionOptions
from conjframe._plan.inputs import create_key_inputs
from conjframe._plotting import check, compare, density, intervals, predictive, running, shrinkage
from conjframe._plotting.compare import ComparisonMeasure
from conjframe._plotting.curves import CurveKind
from conjframe._plotting.data import PlotSource, validate_top
from conjframe._plotting.intervals import SortKey
from conjframe._plotting.quantity import PlotQuantity, PlotRequest
from conjframe._schema.detection import detect_schema
from conjframe._schema.names import parse_suffix
from conjframe.exceptions import ArgumentError


class PlotNamespace:
    """Plots of a posterior table. Each method returns its Axes, whose title lists omitted rows."""

    def __init__(self, source: Callable[[], PlotSource]) -> None:
        self._get_source = source

    def _build_request(
        self, label: object, top: int, of: str | None, values: LevelScores, name: str | None
    ) -> PlotRequest:
        source = self._get_source()
        schema = detect_schema(source.table.column_names, name)
        quantity = PlotQuantity(schema, resolve_quantity(of, values))
        return PlotRequest(source, quantity, label, validate_top(top))

    def intervals(
        self,
        label: Keys | None = None,
        *,
        level: float | Sequence[float] = 0.95,
        interval: IntervalKind = "equal_tailed",
        sort: SortKey = "estimate",
        best: Best = "highest",
        top: int = 30,
        of: str | None = None,
        values: LevelScores = None,
        name: str | None = None,
        ax: Axes | None = None,
    ) -> Axes:
        """Draw a forest plot of each row's posterior mean and credible interval.

        Medians replace the means if any row has no finite mean.

        Parameters
        ----------
        label
            The column or columns that label the rows. By default, the fewest that identify them.
        level
            The probability of the interval. Several levels are overlaid.
        interval
            "equal_tailed", or "hdi" for the highest-density interval.
        sort
            The sort key: "estimate", the "lower" or "upper" bound, or None for table order.
        best
            Whether the "highest" or the "lowest" values come first.
        top
            The maximum number of rows to draw.
        of
            The quantity to plot, as in `summary`.
        values
            A score for each level of a categorical posterior, as in `summary`.
        name
            The name of the posterior, if the table has several.
        ax
            The Axes to draw on. By default, those of a new figure.

        Returns
        -------
        matplotlib.axes.Axes

        Examples
        --------
        >>> ax = ads.bayes.plot.intervals(label="ad")
        >>> [text.get_text() for text in ax.get_yticklabels()], ax.get_title()
        (['a', 'b'], 'Posterior mean and 95% interval')
        """
        request = self._build_request(label, top, of, values, name)
        with np.errstate(all="ignore"):
            return intervals.plot_intervals(request, level, interval, sort, best, ax)

    def density(
        self,
        label: Keys | None = None,
        *,
        show: CurveKind | Sequence[CurveKind] = ("prior", "likelihood", "posterior"),
        top: int = 6,
        of: str | None = None,
        values: LevelScores = None,
        name: str | None = None,
        ax: Axes | None = None,
    ) -> Axes:
        """Draw the prior, the scaled likelihood and the posterior of the first `top` rows.

        An undefined curve, such as that of an improper prior, is omitted and noted in the title.

        Parameters
        ----------
        label
            The column or columns that label the rows. By default, the fewest that identify them.
        show
            One or more of "prior", "likelihood" and "posterior".
        top
            The maximum number of posterior curves to draw.
        of
            The quantity to plot, as in `summary`.
        values
            A score for each level of a categorical posterior, as in `summary`.
        name
            The name of the posterior, if the table has several.
        ax
            The Axes to draw on. By default, those of a new figure.

        Returns
        -------
        matplotlib.axes.Axes

        Examples
        --------
        >>> ax = ads.head(1).bayes.plot.density()
        >>> [text.get_text() for text in ax.get_legend().get_texts()]
        ['prior', 'likelihood (scaled)', 'posterior']
        """
        request = self._build_request(label, top, of, values, name)
        with np.errstate(all="ignore"):
            return density.plot_density(request, show, ax)

    def predictive(
        self,
        label: Keys | None = None,
        *,
        observed: Data | Columns | None = None,
        prior: bool = True,
        top: int = 4,
        of: str | None = None,
        name: str | None = None,
        ax: Axes | None = None,
        **future: Unpack[PredictionOptions],
    ) -> Axes:
        """Draw the prior and posterior predictive distributions of the first `top` rows.

        Parameters
        ----------
        label
            The column or columns that label the rows. By default, the fewest that identify them.
        observed
            The values to mark, as in `surprise`. By default, a row's own count if the prediction is
            for the same trials or exposure.
        prior
            Whether to draw the prior predictive.
        top
            The maximum number of posterior predictive curves to draw.
        of
            One level or column of a vector-valued prediction.
        name
            The name of the posterior, if the table has several.
        ax
            The Axes to draw on. By default, those of a new figure.
        **future
            The inputs of `predict`, such as `trials=` or `exposure=`. Each defaults to the value
            that `predict` recorded in the table, or else, for a count, to the row's own.

        Returns
        -------
        matplotlib.axes.Axes

        Examples
        --------
        >>> ax = ads.head(1).bayes.plot.predictive()
        >>> ax.get_xlabel(), ax.get_legend().get_texts()[-1].get_text()
        ('successes (trials = 10)', 'observed: 4')
        """
        request = self._build_request(label, top, of, None, name)
        with np.errstate(all="ignore"):
            return predictive.plot_predictive(request, observed, future, prior, ax)

    def shrinkage(
        self,
        label: Keys | None = None,
        *,
        top: int = 500,
        of: str | None = None,
        values: LevelScores = None,
        name: str | None = None,
        ax: Axes | None = None,
    ) -> Axes:
        """Draw each row's raw estimate and posterior mean against its sample size.

        The rows with the largest shrinkage are annotated with their labels.

        Parameters
        ----------
        label
            The column or columns that label the rows. By default, the fewest that identify them.
        top
            The maximum number of rows to draw, evenly spaced in order of sample size.
        of
            The quantity to plot, as in `summary`.
        values
            A score for each level of a categorical posterior, as in `summary`.
        name
            The name of the posterior, if the table has several.
        ax
            The Axes to draw on. By default, those of a new figure.

        Returns
        -------
        matplotlib.axes.Axes

        Examples
        --------
        >>> ax = ads.bayes.plot.shrinkage(label="ad")
        >>> [line.get_ydata().round(3).tolist() for line in ax.lines[:2]]
        [[0.4, 0.05], [0.417, 0.051]]
        """
        request = self._build_request(label, top, of, values, name)
        with np.errstate(all="ignore"):
            return shrinkage.plot_shrinkage(request, ax)

    def compare(
        self,
        arm: Key | None = None,
        *,
        label: Keys | None = None,
        within: Keys | None = None,
        control: object = None,
        best: Best | None = None,
        level: float | Sequence[float] | None = None,
        show: ComparisonMeasure = None,
        top: int = 30,
        of: str | None = None,
        values: LevelScores = None,
        name: str | None = None,
        suffix: str | None = None,
        ax: Axes | None = None,
    ) -> Axes:
        """Draw each arm's probability of being best or, with a control, its lift and interval.

        The output of `compare` is drawn without recomputation. Any other posterior table, or a call
        with `control`, `best` or `level`, runs `compare` first and requires `arm`.

        Parameters
        ----------
        arm
            The column that identifies the arms.
        label
            The column or columns that label the rows. By default `within` and `arm` or, without
            `arm`, the fewest columns that identify the rows.
        within
            The keys that identify an experiment, if the table has several.
        control
            The value of `arm` that is the control.
        best
            Whether the "highest" (the default) or the "lowest" value is best.
        level
            The probability of the intervals, by default 0.95.
        show
            "best", "lift" or "diff", the difference from the control. The default is "best" without
            a control, otherwise "lift" where it is defined, otherwise "diff".
        top
            The maximum number of rows to draw.
        of
            The quantity to plot, as in `summary`.
        values
            A score for each level of a categorical posterior, as in `summary`.
        name
            The name of the posterior, if the table has several.
        suffix
            The `suffix` of the stored comparison to draw.
        ax
            The Axes to draw on. By default, those of a new figure.

        Returns
        -------
        matplotlib.axes.Axes

        Examples
        --------
        >>> ads.bayes.plot.compare("ad").get_xlabel()
        'probability of being best'
        >>> ads.bayes.compare("ad", control="b").bayes.plot.compare().get_xlabel()
        'lift over the control'
        """
        request = self._build_request(label, top, of, values, name)
        source, quantity = request.source, request.quantity
        quantity.schema.model.validate_operation("compare")
        keys = create_key_inputs("within", within)
        if label is None and arm is not None:
            request = request._replace(label=[*(key.value for key in keys.values()), *to_list(arm)])
        recompute = any(option is not None for option in (control, best, level))
        with np.errstate(all="ignore"):
            if not recompute and compare.find_suffixes(source, quantity):
                arms = compare.read_comparison(request, keys, parse_suffix(suffix))
            elif arm is None:
                raise ArgumentError(
                    'plot.compare needs the column of arms to compare: plot.compare("arm"). '
                    "arm= is optional only when plotting the unchanged output of compare."
                )
            else:
                levels: Any = 0.95 if level is None else level
                spec = GroupSpec(keys, quantity.of, None)
                operation = build_compare(spec, arm, control, best or "highest", 0.0, 1.0, levels)
                arms = compare.compute_comparison(request, operation(quantity.schema), keys)
                arms.notes.insert(0, "The lowest is best." * (best == "lowest"))
            return compare.plot_comparison(arms, show, ax)

    def running(
        self,
        label: Keys | None = None,
        *,
        order_by: Key | None = None,
        level: float = 0.95,
        top: int = 6,
        of: str | None = None,
        values: LevelScores = None,
        name: str | None = None,
        ax: Axes | None = None,
    ) -> Axes:
        """Draw the posterior mean and interval over time, with one band per group.

        Parameters
        ----------
        label
            The columns passed to `running` as `over`, or `[]` for none. Defaults to the string
            columns, but is required if a band might then combine several groups.
        order_by
            The time column. By default, the table's only Date or Datetime column.
        level
            The probability of the interval.
        top
            The maximum number of bands to draw. The groups with the most rows are selected.
        of
            The quantity to plot, as in `summary`.
        values
            A score for each level of a categorical posterior, as in `summary`.
        name
            The name of the posterior, if the table has several.
        ax
            The Axes to draw on. By default, those of a new figure.

        Returns
        -------
        matplotlib.axes.Axes

        Examples
        --------
        >>> days = pl.DataFrame({"day": [3, 1, 2], "k": [1, 1, 0]}).bayes.beta_binomial("k")
        >>> so_far = days.bayes.running(order_by="day", include_current=True)
        >>> so_far.bayes.plot.running(order_by="day").lines[0].get_ydata().round(3).tolist()
        [0.667, 0.5, 0.6]
        """
        request = self._build_request(label, top, of, values, name)
        with np.errstate(all="ignore"):
            return running.plot_running(request, order_by, level, ax)

    def check(
        self,
        label: Keys | None = None,
        *,
        top: int = 30,
        name: str | None = None,
        ax: Axes | None = None,
    ) -> Axes:
        """Draw each group's observed and expected coverage from a `check` report, worst first.

        The grey bar is the central 95% range of the coverage under a correct model with the same
        number of independent rows.

        Parameters
        ----------
        label
            The column or columns that label the rows. By default, the fewest that identify them.
        top
            The maximum number of groups to draw.
        name
            The name of the report's posterior, if the table has several reports.
        ax
            The Axes to draw on. By default, those of a new figure.

        Returns
        -------
        matplotlib.axes.Axes

        Examples
        --------
        >>> days = pl.DataFrame({"k": [1, 30, 2, 45]}).bayes.beta_binomial("k", trials=100)
        >>> days.bayes.check().bayes.plot.check().get_xlabel()
        'share of rows inside their 95% prediction interval'
        """
        with np.errstate(all="ignore"):
            return check.plot_check(self._get_source(), name, label, validate_top(top), ax)
