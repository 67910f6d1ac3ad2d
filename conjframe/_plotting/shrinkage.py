"""`plot.shrinkage`: raw and posterior estimates against sample size."""

from typing import Any

import numpy as np
lazy from matplotlib.artist import Artist
lazy from matplotlib.axes import Axes

from conjframe._core.arrays import Array, Indices, TailProbability
from conjframe._distributions.base import Univariate
from conjframe._distributions.circular import CircularDistribution
from conjframe._plan.batch import Batch
from conjframe._plotting import canvas
from conjframe._plotting.data import PlotRows, subsample_indices
from conjframe._plotting.formatting import format_number, format_omitted, format_subset
from conjframe._plotting.quantity import PlotQuantity, PlotRequest, compute_estimates, wrap_angles

_MAX_ANNOTATIONS = 6
_NO_ESTIMATE_REASON = "with too little evidence for an estimate of its own"


def plot_shrinkage(request: PlotRequest, ax: Axes | None) -> Axes:
    quantity, top, rows = request.quantity, request.top, request.read_rows()
    quantity.validate_scalar(rows.batch, "shrinkage")
    unit, sizes = quantity.read_sample_size(rows.batch)
    (valid,) = ((sizes > 0) & quantity.read_marginal(rows.batch).is_proper()).nonzero()
    indices = valid[np.argsort(sizes[valid], kind="stable")][subsample_indices(valid.size, top)]
    batch = rows.take_rows(indices).batch
    posterior = quantity.read_marginal(batch)
    estimator, (shrunk,) = compute_estimates(posterior)
    raw = _compute_raw_estimate(quantity, batch, estimator)
    prior = getattr(quantity.read_marginal(batch, "prior_"), f"compute_{estimator}")()
    if isinstance(posterior, CircularDistribution):
        raw = wrap_angles(raw, shrunk)
    (finite,) = np.isfinite(raw + shrunk).nonzero()
    omitted = len(rows) - valid.size + indices.size - finite.size
    notes = [format_subset(indices.size, valid.size, "{}, spread evenly by evidence,")]
    notes.append(format_omitted(omitted, _NO_ESTIMATE_REASON))
    if not finite.size:
        return canvas.draw_empty(ax, *notes)
    x, raw, shrunk, prior = sizes[indices][finite], raw[finite], shrunk[finite], prior[finite]

    axis_label, size = quantity.format_axis_label(batch), 6 if x.size <= 50 else 3.5
    ax = canvas.prepare_axes(ax, 4.4)
    # Draw before setting the scales: Matplotlib 3.9 autoscales vlines incorrectly on a log axis.
    ax.vlines(x, raw, shrunk, color=canvas.GREY, alpha=0.35, linewidth=0.8)
    log_x = x.max() > 30 * x.min()
    ax.set_xscale("log" if log_x else "linear")
    estimates = np.concatenate([raw, shrunk])
    if log_y := canvas.needs_log_scale(np.append(shrunk, raw.max()), estimates):
        # Use symlog, because a raw rate is often exactly 0.
        ax.set_yscale("symlog", linthresh=10 ** np.floor(np.log10(estimates[estimates > 0].min())))
    (raw_line,) = ax.plot(x, raw, "o", color=canvas.GREY, mfc="none", ms=size, mew=0.8, gid="raw")
    (shrunk_line,) = ax.plot(x, shrunk, "o", color="C0", ms=size, mew=0, gid="shrunk")
    entries: list[tuple[Artist, str]] = [(raw_line, "evidence alone")]
    entries.append((shrunk_line, f"posterior {estimator}"))
    if np.ptp(prior) == 0:
        low, high = ax.get_ylim()
        if low - (high - low) <= prior[0] <= high + (high - low):
            line = ax.axhline(prior[0], color="C1", ls="--", lw=1.2, gid="prior")
            entries.append((line, f"prior {estimator}"))
        else:
            value = format_number(prior[0])
            notes.append(f"The prior {estimator}, {value}, is outside this range.")
    canvas.format_axis(ax.xaxis, f"evidence: {unit}" + " (log scale)" * bool(log_x))
    canvas.format_axis(ax.yaxis, axis_label + " (log scale)" * log_y)
    if rows.keys:
        _annotate_largest_shifts(ax, rows, indices[finite], x, raw, shrunk)
    canvas.add_legend(ax, entries)
    return canvas.set_title(ax, "How far the prior moves each estimate", *notes)


def _compute_raw_estimate(quantity: PlotQuantity, batch: Batch, estimator: str) -> Array:
    """Compute the estimate in the limit of zero prior weight, such as successes / trials."""
    prior = quantity.read_parameters(batch, "prior_")
    if not quantity.supports_weights:
        limit = quantity.update_marginal(batch, prior.map_parameters(lambda x: x * 1e-15))
        return np.asarray(getattr(limit, f"compute_{estimator}")())
    weight = quantity.compute_prior_ratio(batch)
    coarse, fine = (quantity.update_marginal(batch, prior, weight * k) for k in (1e7, 1e10))
    _, (previous, estimate) = compute_estimates(coarse, fine)
    # The quantity is identifiable only if a larger data weight narrows the posterior.
    converged = _compute_width(fine) <= _compute_width(coarse) / 2
    estimate = np.where(np.abs(estimate) < np.abs(previous) / 10, 0.0, estimate)
    return np.where(converged, estimate, np.nan)


def _compute_width(dist: Univariate) -> Array:
    sd = dist.compute_sd()
    if (np.isnan(sd) & dist.is_proper()).any():
        lower, upper = dist.compute_quantiles(TailProbability.from_level(0.68))
        return np.where(np.isnan(sd), (upper - lower) / 2, sd)
    return sd


def _annotate_largest_shifts(
    ax: Axes, rows: PlotRows, indices: Indices, x: Array, raw: Array, shrunk: Array
) -> None:
    ax.autoscale_view()
    to_axes = ax.transData + ax.transAxes.inverted()
    start, end = (to_axes.transform(np.column_stack([x, y])) for y in (raw, shrunk))
    shift, available = np.abs(start - end)[:, 1], np.ones(x.size, bool)
    style: dict[str, Any] = {"textcoords": "offset points", "va": "center", "fontsize": "x-small"}
    for _ in range(_MAX_ANNOTATIONS):
        if not available.any():
            break
        row = int(np.where(available, shift, -1).argmax())
        (text,) = rows.take_rows(indices[row : row + 1]).format_labels()
        offset, ha = ((6, 0), "left") if start[row, 0] < 0.7 else ((-6, 0), "right")
        ax.annotate(text, (x[row], raw[row]), offset, ha=ha, **style, **canvas.PLAIN_TEXT)
        available &= (np.abs(start - start[row]) > (0.3, 0.05)).any(axis=1)
