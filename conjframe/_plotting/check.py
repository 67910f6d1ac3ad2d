"""`plot.check`: observed against expected coverage of prediction intervals."""

import numpy as np
from scipy.special import bdtr, bdtrik
lazy from matplotlib.axes import Axes

from conjframe._core.arrays import Array
from conjframe._core.messages import format_list, suggest_choices
from conjframe._plan.inputs import PosteriorColumn
from conjframe._plotting import canvas
from conjframe._plotting.data import PlotSource
from conjframe._plotting.formatting import MINUS, format_number, format_omitted, format_subset
from conjframe._schema.names import parse_name
from conjframe.exceptions import ArgumentError

_COVERAGE_PREFIX = "check_coverage_"
_STATISTIC_HEADINGS = {"bias": "bias", "variance_ratio": "variance\nratio"}


def plot_check(
    source: PlotSource, name: str | None, label: object, top: int, ax: Axes | None
) -> Axes:
    prefix, level = _find_report(source, name)
    optional = [n for n in _STATISTIC_HEADINGS if source.table.has_column(f"{prefix}check_{n}")]
    suffixes = {"rows": "rows", "coverage": f"coverage_{level}", "expected": f"expected_{level}"}
    suffixes |= {n: n for n in optional}
    inputs = {key: PosteriorColumn(f"{prefix}check_{n}") for key, n in suffixes.items()}
    rows = source.read_rows(inputs, label)
    count, coverage, expected = map(rows.batch.read_numbers, ("rows", "coverage", "expected"))
    (valid,) = np.isfinite(count + coverage + expected).nonzero()
    # Rank by standardized deviation; raw deviation would put single-row groups first.
    error = np.sqrt(np.maximum(expected * (1 - expected), 1e-12) / count)
    shown = valid[np.argsort(-(np.abs(coverage - expected) / error)[valid], kind="stable")][:top]
    notes = [format_subset(shown.size, valid.size, "the {} worst fitting", "group")]
    notes.append(format_omitted(len(rows) - valid.size, "with no prediction to judge"))
    if not shown.size:
        return canvas.draw_empty(ax, *notes)
    selected, y = rows.take_rows(shown), np.arange(shown.size)
    count, coverage, expected = count[shown], coverage[shown], expected[shown].clip(0, 1)
    lower, upper = (_compute_binomial_quantile(p, count, expected) / count for p in (0.025, 0.975))

    labels = selected.format_labels() if rows.keys or len(rows) > 1 else ["all rows"]
    ax = canvas.prepare_row_axes(ax, labels, rows.heading)
    band = ax.hlines(y, lower, upper, color=canvas.GREY, alpha=0.25, linewidth=9, gid="chance")
    (mark,) = ax.plot(expected, y, "|", color=canvas.GREY, ms=11, mew=1.5, gid="expected")
    outside = (coverage < lower - 1e-9) | (coverage > upper + 1e-9)
    (within,) = ax.plot(coverage[~outside], y[~outside], "o", color="C0", gid="within chance")
    (beyond,) = ax.plot(coverage[outside], y[outside], "X", color="C3", ms=7, gid="beyond chance")
    entries = [(within, "seen")] * (not outside.all()) + [(beyond, "seen, a misfit")] * any(outside)
    # Reserve one row below the last group for the legend.
    ax.set_ylim(shown.size + 0.6, -0.6)
    ax.set_xlim(canvas.pad_limits(min(coverage.min(), lower.min()), 1))
    handles, names = zip(*entries, (mark, "expected"), (band, "95% by chance"), strict=True)
    ax.legend(handles, names, loc="lower center", ncols=4, fontsize="x-small", frameon=False)
    columns = {"rows": [f"{value:,.0f}" for value in count]}
    for key in optional:
        columns[_STATISTIC_HEADINGS[key]] = [*map(_format_cell, selected.batch.read_numbers(key))]
    canvas.add_margin_table(ax, columns)
    axis_label = f"share of rows inside their {level.replace('p', '.')}% prediction interval"
    canvas.format_axis(ax.xaxis, axis_label, percent=True)
    return canvas.set_title(ax, "Do the predictions hold what happened?", *notes)


def _format_cell(value: float) -> str:
    if np.isnan(value):
        return ""
    return f"{value:z.2f}".replace("-", MINUS) if abs(value) < 1e3 else format_number(value)


def _find_report(source: PlotSource, name: str | None) -> tuple[str, str]:
    """Return the prefix and the level tag in the column names of a `check` report."""
    split = [column.partition(_COVERAGE_PREFIX) for column in source.table.column_names]
    levels = {prefix: level for prefix, separator, level in split if separator}
    names = [prefix[:-1] for prefix in levels]
    if not levels:
        raise ArgumentError(
            f"plot.check requires the report that check returns, but {_COVERAGE_PREFIX}95 is "
            "missing. Call .bayes.check(...).bayes.plot.check()."
        )
    if name is None and len(levels) > 1:
        raise ArgumentError(f"The table has several reports: {format_list(names)}. Pass name=.")
    prefix = next(iter(levels)) if name is None else parse_name(name)
    if prefix not in levels:
        raise ArgumentError(f"No report has name={name!r}. {suggest_choices(name, names)}")
    return prefix, levels[prefix]


def _compute_binomial_quantile(probability: float, trials: Array, rate: Array) -> Array:
    n = trials.round().astype(np.int64)
    above = np.ceil(np.nan_to_num(bdtrik(probability, n, rate))).clip(0, n)
    below = np.maximum(above - 1, 0)
    quantile = np.where(bdtr(below, n, rate) >= probability, below, above)
    return np.where(rate == 1, trials, quantile)
