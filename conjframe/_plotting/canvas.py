"""Axes, titles, legends and tick formatting. Global Matplotlib settings are never modified."""

import textwrap
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
lazy from matplotlib import pyplot
lazy from matplotlib.artist import Artist
lazy from matplotlib.axes import Axes
lazy from matplotlib.axis import Axis
lazy from matplotlib.ticker import MaxNLocator, NullFormatter

from conjframe._core.arrays import Array
from conjframe._plotting.formatting import format_number
from conjframe.exceptions import ConjframeError, InputTypeError

#: Text properties that disable mathtext and TeX parsing of user-supplied labels.
PLAIN_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}
GREY = "0.45"

# Estimates whose maximum / minimum exceeds this ratio use a logarithmic axis.
_LOG_SCALE_THRESHOLD = 300
_FIGURE_WIDTH = 7.0
_CHARACTERS_PER_INCH = 14


class MissingMatplotlibError(ConjframeError, ImportError):
    """The `plot` extra is not installed."""


def prepare_axes(ax: Axes | None, height: float = 4.0) -> Axes:
    """Style `ax` or create it. Call after validation, so that errors leave no empty figure."""
    try:
        is_axes = isinstance(ax, Axes)
    except ImportError as error:
        raise MissingMatplotlibError(
            'Plots need Matplotlib. In a clone of conjframe, run pip install ".[plot]"; or run '
            'pip install "conjframe[plot] @ git+URL" with the repository\'s URL.'
        ) from error
    if ax is None:
        ax = pyplot.subplots(figsize=(_FIGURE_WIDTH, height), layout="constrained")[1]
    elif not is_axes:
        raise InputTypeError(f"ax must be one Matplotlib Axes, not {type(ax).__name__}.")
    for side in {"top", "right"} & set(ax.spines):
        ax.spines[side].set_visible(False)
    return ax


def prepare_row_axes(
    ax: Axes | None, labels: Sequence[str], heading: str, series_count: int = 1
) -> Axes:
    """Return Axes with one y tick per label, at 0, 1, 2... from the top."""
    ax = prepare_axes(ax, min(1.7 + 0.14 * (1 + series_count**0.9) * max(len(labels), 2), 100))
    ax.set_yticks(range(len(labels)), labels, **PLAIN_TEXT)
    ax.set_ylim(max(len(labels), 1) - 0.4, -0.6)
    ax.set_ylabel(heading, **PLAIN_TEXT)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    ax.grid(axis="x", color=GREY, alpha=0.2)
    ax.set_axisbelow(True)
    return ax


def set_title(ax: Axes, heading: str, *notes: str) -> Axes:
    """Set the title to `heading` followed by the distinct non-empty `notes`, wrapped to fit."""
    inches = ax.get_position().width * ax.figure.bbox.width / ax.figure.dpi
    width = max(int(inches * _CHARACTERS_PER_INCH), 24)
    parts = heading, " ".join(dict.fromkeys(filter(None, notes)))
    lines = [line for part in parts for line in textwrap.wrap(part, width)]
    ax.set_title("\n".join(lines), fontsize="small", linespacing=1.4, **PLAIN_TEXT)
    return ax


def draw_empty(ax: Axes | None, *notes: str) -> Axes:
    ax = prepare_axes(ax, 2.0)
    ax.set(xticks=[], yticks=[])
    return set_title(ax, "There are no rows to draw.", *notes)


def add_legend(ax: Axes, entries: Sequence[tuple[Artist, str]], title: str = "") -> None:
    # Set the labels afterwards, because Matplotlib hides those that start with an underscore.
    handles = [handle for handle, _ in entries]
    style: dict[str, Any] = {"fontsize": "small", "framealpha": 0.8, "edgecolor": "none"}
    legend = ax.legend(handles, ["-"] * len(entries), loc="best", **style)
    for text, (_, label) in zip(legend.get_texts(), entries, strict=True):
        text.set(text=label, **PLAIN_TEXT)
    legend.set_title(title)
    legend.get_title().set(fontsize="small", **PLAIN_TEXT)


def add_margin_table(ax: Axes, columns: Mapping[str, Sequence[str]]) -> None:
    """Add text columns to the right of `prepare_row_axes`, with their headings underneath."""
    style: dict[str, Any] = {"textcoords": "offset points", "ha": "right", "fontsize": "small"}
    coords = ("axes fraction", "data")
    for index, (heading, cells) in enumerate(columns.items(), 1):
        right = 54 * index
        ax.annotate(heading, (1, 0), (right, -4), "axes fraction", va="top", color=GREY, **style)
        for row, cell in enumerate(cells):
            ax.annotate(cell, (1, row), (right, 0), coords, va="center", **style)


def format_axis(axis: Axis, label: str, *, percent: bool = False, integer: bool = False) -> None:
    """Label `axis` and format ticks without offset text, which is easy to overlook."""
    axis.set_label_text(label, **PLAIN_TEXT)
    if axis.get_scale() == "linear":
        low, high = axis.get_view_interval()
        magnitude = max(abs(low), abs(high))
        bins: Any = 4 if magnitude > 1e6 or magnitude > 1e4 * abs(high - low) else "auto"
        axis.set_major_locator(MaxNLocator(bins, steps=[1, 2, 5, 10], integer=integer))
    axis.set_major_formatter(partial(_format_tick, axis, percent))
    axis.set_minor_formatter(NullFormatter())


def _format_tick(axis: Axis, percent: bool, value: float, _: int | None) -> str:
    factor, (low, high) = 100 if percent else 1, axis.get_view_interval()
    if axis.get_scale() != "linear":
        magnitude = None if abs(value) < 1e6 else np.inf
        return format_number(value * factor, 3, magnitude) + "%" * percent
    value = 0.0 if abs(value) < 1e-9 * abs(high - low) else value
    return format_number(value * factor, 14, max(abs(low), abs(high)) * factor) + "%" * percent


def needs_log_scale(values: Array, lower: Array) -> bool:
    """Return whether `values` are positive with a large ratio, and no `lower` bound is negative."""
    finite = values[np.isfinite(values)]
    if not finite.size or (lower < 0).any():
        return False
    return bool(finite.min() > 0 and finite.max() > _LOG_SCALE_THRESHOLD * finite.min())


def pad_limits(low: float, high: float, *, log: bool = False) -> tuple[float, float]:
    if log:
        factor = max(np.exp(0.04 * (np.log(high) - np.log(low))), 1.01)
        return low / factor, high * factor
    margin = 0.04 * (high - low) or 0.05 * abs(high) or 0.5
    return low - margin, high + margin


def get_colour(index: int) -> str:
    return f"C{index}"
