"""`plot.compare`: each arm's probability of being best, or its lift over the control."""

import re
from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl
lazy from matplotlib.axes import Axes

from conjframe._core.arguments import validate_choice
from conjframe._core.arrays import Indices
from conjframe._core.messages import format_list
from conjframe._operations.base import ColumnNamer
from conjframe._plan.batch import Batch
from conjframe._plan.fields import Values
from conjframe._plan.inputs import Inputs, PosteriorColumn
from conjframe._plan.transform import Transform
from conjframe._plotting import canvas, forest
from conjframe._plotting import formatting as fmt
from conjframe._plotting.data import PlotRows, PlotSource
from conjframe._plotting.quantity import PlotQuantity, PlotRequest
from conjframe._runtime.group_index import SortedGroups
from conjframe.exceptions import ArgumentError

type ComparisonMeasure = Literal["best", "lift", "diff"] | None

_BOUND_RE = r"(?:diff|lift)_(?:lower|upper)_[\dp]+"
_MEASURE_RE = f"(prob_best|expected_loss|prob_beats_control|diff_mean|lift_median|{_BOUND_RE})"
_INCOMPLETE_REASON = "in an experiment that lacks its control, or a posterior for some arm"


@dataclass(frozen=True)
class ComparisonRows:
    """The rows to plot, and the output columns of `compare` by measure name."""

    rows: PlotRows
    measures: Values
    notes: list[str]


def find_suffixes(source: PlotSource, quantity: PlotQuantity) -> list[str]:
    """Return the column name suffix of each comparison stored in the table."""
    start = f"{quantity.schema.prefix}post_prob_best"
    names = source.table.column_names
    suffixes = [name.removeprefix(start) for name in names if name.startswith(start)]
    return [suffix for suffix in suffixes if suffix == "" or suffix.startswith("__")]


def read_comparison(request: PlotRequest, within: Inputs, suffix: str) -> ComparisonRows:
    source, quantity, label, top = request
    suffixes, prefix = find_suffixes(source, quantity), quantity.schema.prefix
    if quantity.of is None and not suffix and len(suffixes) == 1:
        selected = suffixes[0]
    else:
        empty = Batch(quantity.inputs, dict.fromkeys(quantity.inputs, pl.Series(dtype=pl.Null)), 0)
        marginal = next(iter(quantity.validate_scalar(empty, "compare").read_marginals(empty)))
        selected = ColumnNamer("", suffix).format_name("-", marginal)[1:]
    if selected not in suffixes:
        raise ArgumentError(
            f"The table has no {prefix}post_prob_best{selected}, only comparisons that end in "
            f"{format_list(suffixes)}. Select one with of=, values= or suffix=."
        )
    pattern = re.compile(f"{re.escape(prefix)}post_{_MEASURE_RE}{re.escape(selected)}")
    matches = filter(None, map(pattern.fullmatch, source.table.column_names))
    columns = {match[1]: PosteriorColumn(match[0]) for match in matches}
    rows = source.read_rows({**columns, **within}, label)
    measures = {measure: rows.batch.read_numbers(measure) for measure in columns}
    return _select_arms(rows, measures, within, top, len(rows))


def compute_comparison(
    request: PlotRequest, transform: Transform, within: Inputs
) -> ComparisonRows:
    """Run `compare` on only the experiments needed to fill `top` rows."""
    source, quantity, label, top = request
    rows = source.read_rows(transform.inputs, label)
    quantity.validate_scalar(rows.take_rows(np.arange(0)).batch, "compare")
    experiment = _index_experiments(rows, within)
    last = np.searchsorted(np.bincount(experiment).cumsum(), top)
    selected = rows.take_rows((experiment <= last).nonzero()[0])
    pattern = re.compile(f"{re.escape(quantity.schema.prefix)}post_{_MEASURE_RE}")
    result = transform.compute_columns(selected.batch.columns, len(selected))
    measures = {m[1]: result[m.string].to_numpy() for m in map(pattern.match, result) if m}
    return _select_arms(selected, measures, within, top, len(rows))


def _index_experiments(rows: PlotRows, within: Inputs) -> Indices:
    """Return each row's experiment index, in order of first appearance."""
    groups = SortedGroups.from_hashes(rows.batch.hash_keys(within))
    return groups.first_rows.argsort().argsort()[groups.indices]


def _select_arms(
    rows: PlotRows, measures: Values, within: Inputs, top: int, total: int
) -> ComparisonRows:
    best = measures["prob_best"]
    (valid,) = np.isfinite(best).nonzero()
    # prob_best sums to 1 per experiment. Several experiments without `within` keep table order.
    is_single = best[valid].sum() < 1.5 and len(rows) == total
    if within or is_single:
        valid = valid[np.lexsort((-best[valid], _index_experiments(rows, within)[valid]))]
    shown, omitted = valid[:top], len(rows) - valid.size
    template = "the {} likeliest to be best" if is_single else "the first {}"
    notes = [fmt.format_subset(shown.size, total - omitted, template, "arm")]
    notes.append(fmt.format_omitted(omitted, _INCOMPLETE_REASON))
    visible = {name: values[shown] for name, values in measures.items()}
    return ComparisonRows(rows.take_rows(shown), visible, notes)


def plot_comparison(arms: ComparisonRows, show: ComparisonMeasure, ax: Axes | None) -> Axes:
    validate_choice("show", show, ("best", "lift", "diff", None))
    measures, has_control = arms.measures, "prob_beats_control" in arms.measures
    if show in ("lift", "diff") and not has_control:
        raise ArgumentError(f"show={show!r} is relative to a control arm. Pass control=.")
    if not len(arms.rows):
        return canvas.draw_empty(ax, *arms.notes)
    if show == "best" or not has_control:
        return _plot_prob_best(arms, ax)
    is_control = np.isnan(measures["prob_beats_control"])
    if show is None:
        # Lift is undefined where the control can be 0 or negative.
        lifts = [values for name, values in measures.items() if name.startswith("lift_")]
        show = "lift" if lifts and np.isfinite(np.array(lifts))[:, ~is_control].all() else "diff"
    point = "median" if show == "lift" else "mean"
    if f"{show}_{point}" not in measures:
        raise ArgumentError(f"post_{show}_{point} is missing. Keep the columns that compare adds.")
    tags = [name.removeprefix(f"{show}_lower_") for name in measures if f"{show}_lower_" in name]
    levels = {float(tag.replace("p", ".")) / 100: tag for tag in tags}
    ordered = [levels[level] for level in sorted(levels, reverse=True)]
    bounds = [(measures[f"{show}_lower_{tag}"], measures[f"{show}_upper_{tag}"]) for tag in ordered]
    estimates = forest.IntervalEstimates(measures[f"{show}_{point}"], bounds)
    # Without intervals, include ±1% so that rounding error does not set the axis scale.
    half_width = 0.01 if show == "lift" and not bounds else 0.0
    zero = forest.IntervalEstimates(np.array([-half_width, half_width]), [])
    limits = forest.compute_limits([estimates, zero], log=False)

    ax = canvas.prepare_row_axes(ax, arms.rows.format_labels(), arms.rows.heading)
    ax.set_xlim(limits)
    ax.axvline(0, color=canvas.GREY, lw=1)
    y = np.arange(len(arms.rows), dtype=np.float64)
    _, clipped = forest.draw_intervals(ax, y, estimates, "C0")
    ax.plot(0 * y[is_control], y[is_control], "D", color=canvas.GREY, ms=5, gid="control")
    win_labels = [fmt.format_probability(p) or "control" for p in measures["prob_beats_control"]]
    best = [fmt.format_probability(p) for p in measures["prob_best"]]
    canvas.add_margin_table(ax, {"beats\ncontrol": win_labels, "is\nbest": best})
    measure = "lift over the control" if show == "lift" else "difference from the control"
    canvas.format_axis(ax.xaxis, measure, percent=show == "lift")
    heading = f"Posterior {point}" + f" and {fmt.format_levels(list(levels))}" * bool(levels)
    return canvas.set_title(ax, heading, *arms.notes, forest.CLIPPED_NOTE * clipped)


def _plot_prob_best(arms: ComparisonRows, ax: Axes | None) -> Axes:
    best = arms.measures["prob_best"]
    ax = canvas.prepare_row_axes(ax, arms.rows.format_labels(), arms.rows.heading)
    ax.barh(np.arange(best.size), best, 0.65, color="C0", gid="best")
    ax.set_xlim(0, 1 if best.max() > 0.2 else 1.1 * best.max() or 1)
    columns = {"is\nbest": [fmt.format_probability(p) for p in best]}
    if (losses := arms.measures.get("expected_loss")) is not None:
        magnitude = float(np.fmax.reduce(losses))
        columns["expected\nloss"] = [
            "" if np.isnan(loss) else fmt.format_number(loss, 2, magnitude if loss > 1e-5 else None)
            for loss in losses
        ]
    canvas.add_margin_table(ax, columns)
    canvas.format_axis(ax.xaxis, "probability of being best", percent=True)
    return canvas.set_title(ax, "Which arm is best", *arms.notes)
