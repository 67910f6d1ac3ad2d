"""`plot.intervals`: a sorted forest plot of posterior estimates."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
lazy from matplotlib.axes import Axes

from conjframe._core.arguments import parse_probabilities, validate_choice
from conjframe._core.arrays import Array, Indices
from conjframe._distributions.base import CountDistribution, Univariate
from conjframe._distributions.rows import take_rows
from conjframe._distributions.summaries import INTERVAL_KINDS, IntervalKind, compute_intervals
from conjframe._operations.decisions.base import Best, get_sign
from conjframe._plotting import canvas, forest
from conjframe._plotting import formatting as fmt
from conjframe._plotting.quantity import PlotRequest, compute_estimates
from conjframe.exceptions import ArgumentError

type SortKey = Literal["estimate", "lower", "upper"] | None

_MAX_QUANTITIES = 6


def plot_intervals(
    request: PlotRequest,
    level: float | Sequence[float],
    interval: IntervalKind,
    sort: SortKey,
    best: Best,
    ax: Axes | None,
) -> Axes:
    quantity, top, rows = request.quantity, request.top, request.read_rows()
    levels, sign = sorted(set(parse_probabilities("level", level)), reverse=True), get_sign(best)
    validate_choice("interval", interval, INTERVAL_KINDS)
    validate_choice("sort", sort, ("estimate", "lower", "upper", None))
    if not levels:
        raise ArgumentError("level must not be empty. Pass a level such as 0.95.")

    def compute_bounds(dist: Univariate, count: int | None = None) -> list[tuple[Array, Array]]:
        values = list(compute_intervals(dist, levels[:count], interval).values())
        return list(zip(values[::2], values[1::2], strict=True))

    def rank_estimates(centre: Array, widest: tuple[Array, Array] | None, limit: int) -> Indices:
        key = centre if widest is None else widest[sort == "upper"]
        (valid,) = np.isfinite(centre).nonzero()
        order = np.argsort(-sign * key[valid], kind="stable") if sort else slice(None)
        return valid[order][:limit]

    marginals, by_bound = quantity.read_marginals(rows.batch), sort in ("lower", "upper")
    template = f"the {{}} {best}" if sort else "the first {}"
    if len(rows) == 1 and len(marginals) > 1:
        # For a single table row, plot each level or coefficient at its own y position.
        estimator, estimates = compute_estimates(*marginals.values())
        centre = np.concatenate(estimates)
        stacked = np.concatenate([*map(compute_bounds, marginals.values())], axis=-1)
        shown = rank_estimates(centre, (stacked[0, 0], stacked[0, 1]) if by_bound else None, top)
        bounds = [(lower[shown], upper[shown]) for lower, upper in stacked]
        series = {"": forest.IntervalEstimates(centre[shown], bounds)}
        names, heading = list(marginals), rows.format_labels()[0] if rows.keys else ""
        labels = [fmt.format_label(names[index]) for index in shown]
        no_data = ~quantity.has_data(rows.batch).repeat(shown.size)
        valid = len(marginals) if shown.size else 0
        notes = [fmt.format_subset(shown.size, valid, template, "value")]
        notes += [fmt.format_omitted(int(not valid), fmt.IMPROPER_REASON)]
    else:
        subset = dict(list(marginals.items())[:_MAX_QUANTITIES])
        estimator, estimates = compute_estimates(*subset.values())
        first_name, first = next(iter(subset.items()))
        widest = compute_bounds(first, 1)[0] if by_bound else None
        shown = rank_estimates(estimates[0], widest, max(top // len(subset), 1))
        series = {}
        for (name, marginal), centre in zip(subset.items(), estimates, strict=True):
            bounds = compute_bounds(take_rows(marginal, shown))
            series[name] = forest.IntervalEstimates(centre[shown], bounds)
        selected, valid = rows.take_rows(shown), int(np.isfinite(estimates[0]).sum())
        labels, heading = selected.format_labels(), rows.heading
        no_data = ~quantity.has_data(selected.batch)
        notes = [
            f"The order is that of '{fmt.format_label(first_name)}'."
            * bool(sort and len(subset) > 1),
            fmt.format_subset(shown.size, valid, template),
            fmt.format_subset(len(subset), len(marginals), "the first {}", "value"),
            fmt.format_omitted(len(rows) - valid, fmt.IMPROPER_REASON),
        ]
    if not shown.size:
        return canvas.draw_empty(ax, notes[-1])

    centres, lower = np.hstack([(item.centre, item.bounds[0][0]) for item in series.values()])
    log = canvas.needs_log_scale(centres, lower)
    limits = forest.compute_limits(list(series.values()), log=log)
    axis_label = quantity.format_axis_label(rows.batch)
    ax = canvas.prepare_row_axes(ax, labels, heading, len(series))
    ax.set_xscale("log" if log else "linear")
    ax.set_xlim(limits)
    entries = []
    for index, (name, item) in enumerate(series.items()):
        y = np.arange(shown.size, dtype=np.float64)
        y += 0.75 * (index - (len(series) - 1) / 2) / len(series)
        markers, clipped = forest.draw_intervals(ax, y, item, canvas.get_colour(index), no_data)
        entries.append((markers, fmt.format_label(name)))
        notes.append(forest.CLIPPED_NOTE * clipped)
        if np.isnan(item.bounds[0][0]).any():
            notes.append("A dot alone has no such interval.")
    if len(series) > 1:
        canvas.add_legend(ax, entries)
    integer = isinstance(next(iter(marginals.values())), CountDistribution)
    canvas.format_axis(ax.xaxis, axis_label + " (log scale)" * log, integer=integer)
    kind = "highest-density " * (interval == "hdi")
    heading = f"Posterior {estimator} and {fmt.format_levels(levels, kind)}"
    notes.append("A hollow dot has no evidence, and shows its prior." * bool(no_data.any()))
    return canvas.set_title(ax, heading, f"Sorted by {sort} bound." * by_bound, *notes)
