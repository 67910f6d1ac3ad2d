"""`plot.running`: posterior estimates and interval bands over time."""

from typing import Any

import numpy as np
import polars as pl
lazy from matplotlib.artist import Artist
lazy from matplotlib.axes import Axes
lazy from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

from conjframe._core.arguments import parse_probability
from conjframe._core.arrays import Array, Indices, TailProbability
from conjframe._core.dtypes import is_text
from conjframe._core.messages import format_list
from conjframe._distributions.base import CountDistribution
from conjframe._distributions.rows import hash_parameters
from conjframe._plan.inputs import create_key_inputs, get_column_name
from conjframe._plan.times import to_ticks, validate_time
from conjframe._plotting import canvas
from conjframe._plotting import formatting as fmt
from conjframe._plotting.data import PlotRows, PlotSource, subsample_indices
from conjframe._plotting.quantity import PlotQuantity, PlotRequest, compute_estimates
from conjframe._schema.names import is_reserved
from conjframe.exceptions import ArgumentError, DataError

_MAX_TIMES = 1500
# This initial fraction of a series is dominated by the prior and may exceed the y limits.
_WARM_UP_FRACTION = 0.1
_COUNT_STATISTICS = ("successes", "failures", "trials", "events", "exposure")


def plot_running(request: PlotRequest, order_by: Any, level: float, ax: Axes | None) -> Axes:
    source, quantity, label, top = request
    level = parse_probability("level", level)
    order_by = _find_time_column(source) if order_by is None else order_by
    keys = source.find_keys(is_text) if label is None else label
    rows = source.read_rows(quantity.inputs | create_key_inputs("order_by", [order_by]), keys)
    names = list(quantity.read_marginals(rows.take_rows(np.arange(0)).batch))
    if not len(rows):
        return canvas.draw_empty(ax)
    validate_time(rows.batch, "order_by")
    groups, count = _find_longest_groups(rows, max(top // len(names), 1))
    notes = [fmt.format_subset(len(groups), count, "the {} longest", "group")]
    notes.append(fmt.format_subset(top, len(names), "the first {}", "value"))
    series = [_sort_unique_times(rows.take_rows(indices), quantity) for indices in groups]
    if label is None and not all(_is_cumulative(group, quantity) for group in series):
        _validate_no_other_keys(source, [*source.find_keys(is_text), order_by])
    longest = max(map(len, series))
    notes.append(fmt.format_subset(_MAX_TIMES, longest, "{}, evenly spread,", "time"))
    series = [group.take_rows(subsample_indices(len(group), _MAX_TIMES)) for group in series]

    by_group = ((group, [*quantity.read_marginals(group.batch).items()]) for group in series)
    lines = [(group, name, x) for group, items in by_group for name, x in items[:top]]
    marginals = [marginal for _, _, marginal in lines]
    estimator, centres = compute_estimates(*marginals)
    tails = TailProbability.from_level(level)
    pairs = zip(centres, marginals, strict=True)
    bands = [np.array([centre, *x.compute_quantiles(tails)]) for centre, x in pairs]
    missing = sum(int(np.isnan(band[0]).sum()) for band in bands) // min(len(names), top)
    notes.append(fmt.format_omitted(missing, fmt.IMPROPER_REASON))
    if not any(np.isfinite(band[0]).any() for band in bands):
        return canvas.draw_empty(ax, *notes)
    limits, log, clipped = _compute_limits(bands)

    axis_label = quantity.format_axis_label(series[0].batch)
    ax = canvas.prepare_axes(ax)
    ax.set_yscale("log" if log else "linear")
    ax.set_ylim(limits)
    entries: list[tuple[Artist, str]] = []
    for index, ((group, name, _), band) in enumerate(zip(lines, bands, strict=True)):
        x, colour = _convert_times(group.batch.columns["order_by"]), canvas.get_colour(index)
        centre, lower, upper = band.clip(1e-300 if log else -1e300, 1e300)
        ax.fill_between(x, lower, upper, color=colour, alpha=0.2, linewidth=0, gid="band")
        if (finite := np.isfinite(centre)).sum() == 1:
            ax.vlines(x[finite], lower[finite], upper[finite], color=colour, alpha=0.4)
        marker = "o" if x.size <= 30 else ""
        (line,) = ax.plot(x, centre, color=colour, lw=1.5, marker=marker, ms=3, gid="estimate")
        row_label = group.take_rows(np.arange(1)).format_labels()[0] if rows.keys else ""
        entries.append((line, fmt.format_series_label(row_label, name, len(names))))
    if rows.keys or len(names) > 1:
        canvas.add_legend(ax, entries, rows.heading)
    time_label = fmt.format_label(get_column_name(order_by) or "")
    _format_time_axis(ax, rows.batch.columns["order_by"].dtype, time_label)
    integer = isinstance(marginals[0], CountDistribution)
    canvas.format_axis(ax.yaxis, axis_label + " (log scale)" * log, integer=integer)
    ax.grid(axis="y", color=canvas.GREY, alpha=0.2)
    heading = f"Posterior {estimator} and {fmt.format_levels([level])}"
    return canvas.set_title(ax, heading, *notes, "The widest values run past the edge." * clipped)


def _find_time_column(source: PlotSource) -> Any:
    times = source.find_keys(lambda dtype: isinstance(dtype, pl.Date | pl.Datetime))
    if len(times) != 1:
        description = f"several: {format_list(map(get_column_name, times))}" if times else "none"
        raise ArgumentError(
            "plot.running needs order_by=, the time column that was passed to running. The "
            f"default requires one Date or Datetime column, and this table has {description}."
        )
    return times[0]


def _find_longest_groups(rows: PlotRows, limit: int) -> tuple[list[Indices], int]:
    """Return the row indices of the `limit` longest groups in table order, and the group count."""
    keys = {str(index): key for index, key in enumerate(rows.keys)}
    if not keys:
        return [rows.indices], 1
    groups = pl.DataFrame({**keys, "row": rows.indices}).group_by(*keys).agg("row")
    length, start = pl.col("row").list.len(), pl.col("row").list.first()
    longest = groups.top_k(limit, by=[length, start], reverse=[False, True]).sort(start)
    return [indices.to_numpy() for indices in longest["row"]], groups.height


def _sort_unique_times(rows: PlotRows, quantity: PlotQuantity) -> PlotRows:
    """Return one row per time, sorted. Rows with equal times must have equal posteriors."""
    times = to_ticks(rows.batch.columns["order_by"])
    _, first_indices, inverse = np.unique(times, return_index=True, return_inverse=True)
    hashes = hash_parameters(quantity.read_parameters(rows.batch, "post_"))
    if (differs := hashes != hashes[first_indices][inverse]).any():
        raise DataError(
            f"Several rows of one band have {rows.batch.format_row(differs, 'order_by')}, but "
            "different posteriors. Pass label= the group keys that were passed as over=."
        )
    return rows.take_rows(first_indices)


def _is_cumulative(rows: PlotRows, quantity: PlotQuantity) -> bool:
    """Return whether the count statistics are cumulative over time, as those of one group are.

    Means and variances are not monotonic, so a model without counts returns False.
    """
    statistics = quantity.read_statistics(rows.batch)
    counts = [values for name, values in statistics.items() if name in _COUNT_STATISTICS]
    if len(counts) < 2:
        return False
    if {"successes", "trials"} <= set(statistics):
        counts.append(statistics["trials"] - statistics["successes"])
    totals = np.vstack(counts)
    steps = np.diff(totals)
    # No count may increase unless the trials or exposure increase.
    unchanged = np.diff(quantity.read_sample_size(rows.batch)[1]) == 0
    return not ((steps < -1e-12 * totals.max(axis=0)[1:]).any() or steps[:, unchanged].any())


def _validate_no_other_keys(source: PlotSource, used: list[Any]) -> None:
    """Reject user columns outside `used`: the table does not record which were in `over=`."""
    used_names = {get_column_name(key) for key in used}
    names = [get_column_name(key) for key in [*source.index, *source.table.column_names]]
    names = [name for name in names if name is None or not is_reserved(name)]
    if others := [name or "the index" for name in names if name not in used_names]:
        raise ArgumentError(
            f"plot.running needs label=: any of {format_list(others)} may be a key, so a band "
            "might combine several groups. Pass the over= columns of running, or label=[] for none."
        )


def _compute_limits(bands: list[Array]) -> tuple[tuple[float, float], bool, bool]:
    """Return the y limits, whether the axis is logarithmic, and whether any value is clipped."""
    finite = [band[:, np.isfinite(band[0])] for band in bands]
    values = np.hstack(finite)
    starts = [int(np.ceil(_WARM_UP_FRACTION * (band.shape[1] - 1))) for band in finite]
    stable = np.hstack([band[:, start:] for band, start in zip(finite, starts, strict=True)])
    log = canvas.needs_log_scale(stable[0], values[1])
    if log:
        values, stable = np.log(values), np.log(np.maximum(stable, stable[0].min() / 1e3))
    stable = stable[np.isfinite(stable)]
    low, high, minimum, maximum = stable.min(), stable.max(), np.nanmin(values), np.nanmax(values)
    width = high - low
    low = minimum if minimum >= low - width else low - width / 4
    high = maximum if maximum <= high + width else high + width / 4
    clipped = bool(minimum < low or maximum > high)
    limits = (np.exp(low), np.exp(high)) if log else (low, high)
    return canvas.pad_limits(*limits, log=log), log, clipped


def _convert_times(times: pl.Series) -> Any:
    """Convert `times` to x coordinates, using local wall-clock time for zoned datetimes."""
    if isinstance(times.dtype, pl.Datetime):
        return times.dt.replace_time_zone(None).to_numpy()
    return times.to_numpy() if times.dtype == pl.Date else times.cast(pl.Float64).to_numpy()


def _format_time_axis(ax: Axes, dtype: pl.DataType, name: str) -> None:
    ax.margins(x=0.01)
    if not isinstance(dtype, pl.Date | pl.Datetime):
        canvas.format_axis(ax.xaxis, name, integer=dtype.is_integer())
        return
    locator = AutoDateLocator(minticks=3, maxticks=9)  # type: ignore[no-untyped-call]
    ax.xaxis.set_major_locator(locator)
    dates = ConciseDateFormatter(locator)  # type: ignore[no-untyped-call]
    # Show the month on day ticks, because the offset text applies to the last tick only.
    dates.formats[2] = dates.zero_formats[2] = "%d %b"
    dates.offset_formats[2] = "%Y"
    ax.xaxis.set_major_formatter(dates)
    zone = getattr(dtype, "time_zone", None)
    ax.set_xlabel(f"{name} ({zone})" if zone else name, **canvas.PLAIN_TEXT)
