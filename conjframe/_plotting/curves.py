"""Density and probability mass curves: axis limits, evaluation grids and line styles."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, Self

import numpy as np
lazy from matplotlib.artist import Artist
lazy from matplotlib.axes import Axes
lazy from matplotlib.lines import Line2D

from conjframe._core.arrays import Array, TailProbability
from conjframe._distributions.base import CountDistribution, Univariate
from conjframe._distributions.circular import CircularDistribution
from conjframe._distributions.rows import take_rows
from conjframe._plotting import canvas
from conjframe._plotting.data import PlotRows
from conjframe._plotting.formatting import format_omitted, format_series_label, format_subset

type CurveKind = Literal["prior", "likelihood", "posterior"]
type AxisLimits = tuple[float, float]

_POINT_COUNT = 161
_MAX_BARS = 80
_PROBABILITIES = [TailProbability.from_lower(p) for p in (0.0005, 0.05, 0.25, 0.75, 0.95, 0.9995)]
# The axis extends at most this many interquartile ranges beyond the quartiles.
_MAX_TAIL_IQRS = 5
# The minimum fraction of the x axis that the posteriors occupy.
_MIN_AXIS_FRACTION = 1 / 8
_LINE_STYLES = {"prior": "--", "likelihood": ":", "posterior": "-"}
_COLOURS = {"prior": canvas.GREY, "likelihood": "C1", "posterior": "C0"}


def evaluate_log_density(dist: Univariate, x: Array) -> Array:
    """Evaluate the log density of a single-row distribution at each point of `x`."""
    return take_rows(dist, np.zeros(x.size, np.intp)).compute_log_density(x)


class CurveQuantiles(NamedTuple):
    """A distribution's quantiles at `_PROBABILITIES`."""

    minimum: float
    low: float
    q1: float
    q3: float
    high: float
    maximum: float

    @classmethod
    def from_distribution(cls, dist: Univariate) -> Self:
        quantiles = np.concatenate(dist.compute_quantiles(_PROBABILITIES))
        if isinstance(dist, CircularDistribution) and np.isnan(quantiles).any():
            quantiles = np.pi * (2 * np.array([tail.lower for tail in _PROBABILITIES]) - 1)
        return cls(*quantiles.clip(-1e300, 1e300))

    def compute_limits(self, *, log: bool) -> AxisLimits:
        quantiles = np.array([self.minimum, self.q1, self.q3, self.maximum])
        minimum, q1, q3, maximum = np.log(np.maximum(quantiles, 1e-300)) if log else quantiles
        margin = _MAX_TAIL_IQRS * (q3 - q1) or np.inf
        limits = max(minimum, q1 - margin), min(maximum, q3 + margin)
        return (np.exp(limits[0]), np.exp(limits[1])) if log else limits


@dataclass(frozen=True)
class Viewport:
    """The plotted range of the x axis. On a log axis, densities are per decade."""

    low: float
    high: float
    log: bool
    integer: bool
    circular: bool

    @classmethod
    def from_quantiles(cls, quantiles: Sequence[CurveQuantiles], dist: Univariate) -> Self:
        integer = isinstance(dist, CountDistribution)
        quartiles = np.array([(q.q1, q.q3) for q in quantiles]).ravel()
        minima = np.array([q.minimum for q in quantiles])
        log = not integer and canvas.needs_log_scale(quartiles, minima)
        ranges = [q.compute_limits(log=log) for q in quantiles]
        view = cls(*ranges[0], log, integer, isinstance(dist, CircularDistribution))
        lows, highs = zip(*map(view.wrap_limits, ranges), strict=True)
        low, high = min(lows), max(highs)
        excess = max(high - low - 2 * np.pi, 0) / 2 if view.circular else 0
        return replace(view, low=low + excess, high=high - excess)

    def wrap_limits(self, limits: AxisLimits) -> AxisLimits:
        """Shift `limits` by the multiple of 2 pi nearest to the viewport, if it is circular."""
        n = np.round((self.low + self.high - sum(limits)) / (4 * np.pi)) if self.circular else 0
        return limits[0] + 2 * np.pi * n, limits[1] + 2 * np.pi * n

    def contains_point(self, x: float) -> bool:
        margin = 0.04 * (self.high - self.low)
        return self.low - margin <= self.wrap_limits((x, x))[0] <= self.high + margin

    def _compute_width(self, low: float, high: float) -> float:
        return float(np.log(high) - np.log(low) if self.log else high - low + 2 * self.integer)

    def extend_limits(self, ranges: Sequence[AxisLimits]) -> Self:
        """Extend to each of `ranges` in order, skipping any that violates `_MIN_AXIS_FRACTION`."""
        low, high = self.low, self.high
        period = 2 * np.pi if self.circular else np.inf
        max_width = min(self._compute_width(low, high) / _MIN_AXIS_FRACTION, period)
        for start, end in map(self.wrap_limits, ranges):
            if self._compute_width(min(start, low), max(end, high)) <= max_width:
                low, high = min(start, low), max(end, high)
        return replace(self, low=low, high=high)

    @property
    def uses_bars(self) -> bool:
        return self.integer and self.high - self.low <= _MAX_BARS

    def build_grid(self, *details: AxisLimits) -> Array:
        """Return `_POINT_COUNT` points over the viewport and over each range in `details`."""
        spacing: Any = np.geomspace if self.log else np.linspace
        wrapped = [(self.low, self.high), *map(self.wrap_limits, details)]
        ranges = np.clip(wrapped, self.low, self.high)
        x = np.concatenate([spacing(*r, _POINT_COUNT) for r in ranges if np.isfinite(r).all()])
        # Add a point before each start, so that a discontinuity is drawn as a vertical step.
        starts = ranges[:, 0] - 1e-3 * (ranges[:, 1] - ranges[:, 0])
        x = np.concatenate([x, starts[starts > self.low]])
        return np.unique(x.round() if self.integer else x)

    def compute_jacobian(self, x: Array) -> Array:
        return x * np.log(10) if self.log else np.ones_like(x)


class PlotCurve(NamedTuple):
    kind: CurveKind
    #: The index of the curve's `PlotSeries`.
    series_index: int
    x: Array
    y: Array
    #: The required y limit. It can be below the maximum, since a density may be unbounded.
    height: float


def build_curve(
    kind: CurveKind, index: int, dist: Univariate, quantiles: CurveQuantiles, view: Viewport
) -> PlotCurve:
    x = view.build_grid(quantiles.compute_limits(log=view.log))
    if not view.integer:
        # The value at exactly 0 may be a point mass rather than a density.
        x = x[x != 0]
    y = np.exp(evaluate_log_density(dist, x)) * view.compute_jacobian(x)
    y = np.where(np.isfinite(y), y, np.nan)
    inner = np.fmax.reduce(y[(quantiles.low <= x) & (x <= quantiles.high)], initial=0)
    peak = np.fmax.reduce(y, initial=0)
    return PlotCurve(kind, index, x, y, float(peak if view.integer else min(peak, 1.5 * inner)))


class PlotSeries(NamedTuple):
    """One marginal of one row, with its legend label."""

    row: int
    marginal: str
    label: str


def select_series(
    rows: PlotRows, marginals: dict[str, Univariate], top: int, reason: str
) -> tuple[PlotRows, list[PlotSeries], list[str]]:
    """Return the first rows with a proper distribution, up to `top` series, and title notes.

    `reason` describes the rows that are omitted as improper.
    """
    (valid,) = next(iter(marginals.values())).is_proper().nonzero()
    selected = rows.take_rows(valid[: max(top // len(marginals), 1)])
    notes = [format_omitted(len(rows) - valid.size, reason)]
    if not valid.size:
        return selected, [], notes
    notes.append(format_subset(len(selected), valid.size, "the first {}"))
    notes.append(format_subset(top, len(marginals), "the first {}", "value"))
    labels = selected.format_labels() if len(selected) > 1 or len(marginals) == 1 else [""]
    series = [
        PlotSeries(row, name, format_series_label(label, name, len(marginals)))
        for row, label in enumerate(labels)
        for name in list(marginals)[:top]
    ]
    return selected, series, notes


def draw_curves(
    ax: Axes,
    view: Viewport,
    curves: Sequence[PlotCurve],
    names: dict[CurveKind, str],
    series: Sequence[PlotSeries],
) -> list[tuple[Artist, str]]:
    """Draw `curves`. Return a legend entry per series, if there are several, and per kind."""
    overlay = len(series) > 1
    ax.set_xscale("log" if view.log else "linear")
    handles: dict[int, Artist] = {}
    entries: list[tuple[Artist, str]] = []
    for kind, name in names.items():
        matching = [curve for curve in curves if curve.kind == kind]
        shared = kind != "posterior" and len(matching) > 1
        shared = shared and all(_is_same_curve(matching[0], curve) for curve in matching[1:])
        style: dict[str, Any] = {"ls": _LINE_STYLES[kind], "lw": 2 if kind == "posterior" else 1.4}
        # Under a flat prior the likelihood coincides with the posterior, so draw it on top.
        style |= {"zorder": 2.5} if kind == "likelihood" else {}
        style |= {"marker": "o", "ms": 3.5, "lw": 1} if view.uses_bars else {}
        for curve in matching[:1] if shared else matching:
            colour = canvas.get_colour(curve.series_index) if overlay else _COLOURS[kind]
            colour = canvas.GREY if shared else colour
            handle: Artist
            if kind == "posterior" and view.uses_bars and not overlay:
                handle = ax.bar(curve.x, curve.y, color=colour, alpha=0.55, gid=kind)[0]
            else:
                (handle,) = ax.plot(curve.x, curve.y, color=colour, gid=kind, **style)
            if kind == "posterior" and not view.uses_bars:
                alpha = 0.07 if overlay else 0.15
                ax.fill_between(curve.x, curve.y, color=colour, alpha=alpha, lw=0)
            if not shared:
                handles[curve.series_index] = Line2D([], [], color=colour, lw=4)
        if matching:
            sample = Line2D([], [], color=canvas.GREY, **style) if overlay else handle
            entries.append((sample, name))
    if view.integer:
        margin = 0.7 if view.uses_bars else 0
        ax.set_xlim(view.low - margin, view.high + margin)
    else:
        ax.set_xlim(canvas.pad_limits(view.low, view.high, log=view.log))
    ax.set_ylim(0, 1.08 * max(curve.height for curve in curves) or 1)
    y_label = "probability" if view.integer else "density" + " per decade" * view.log
    canvas.format_axis(ax.yaxis, y_label)
    return [(line, series[i].label) for i, line in sorted(handles.items())] * overlay + entries


def format_title(heading: str, rows: PlotRows) -> str:
    """Append the row's label to `heading` if `rows` is a single labelled row."""
    return f"{heading}: {rows.format_labels()[0]}" if len(rows) == 1 and rows.keys else heading


def format_low_prior_note(curves: Sequence[PlotCurve], name: str) -> str:
    """Return a title note if every prior curve is indistinguishable from the x axis."""
    priors = [np.fmax.reduce(curve.y, initial=0) for curve in curves if curve.kind == "prior"]
    is_negligible = priors and max(priors) < 0.004 * max(curve.height for curve in curves)
    return f"The {name} is too low here to be seen." if is_negligible else ""


def _is_same_curve(left: PlotCurve, right: PlotCurve) -> bool:
    _, i, j = np.intersect1d(left.x, right.x, return_indices=True)
    close = np.allclose(left.y[i], right.y[j], 5e-3, 1e-3 * left.height, equal_nan=True)
    return close and bool(np.isclose(left.height, right.height, 0.02, 0))
