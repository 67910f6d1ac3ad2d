"""Forest plot primitives: one point estimate with its intervals per row."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
lazy from matplotlib.axes import Axes
lazy from matplotlib.lines import Line2D

from conjframe._core.arrays import Array, Mask
from conjframe._plotting import canvas

CLIPPED_NOTE = "An arrow marks an interval that runs past the edge."

# The maximum extension of the axis: in median interval widths, or as a factor on a log axis.
_MAX_EXTENSION = 12
_MAX_LOG_EXTENSION = 1e3


class IntervalEstimates(NamedTuple):
    centre: Array
    #: Lower and upper bounds, from the widest interval to the narrowest.
    bounds: Sequence[tuple[Array, Array]]


def compute_limits(series: Sequence[IntervalEstimates], *, log: bool) -> tuple[float, float]:
    """Return x limits that contain every estimate, and every interval except extreme ones."""
    centres = np.concatenate([item.centre for item in series])
    widest = [item.bounds[0] if item.bounds else (item.centre, item.centre) for item in series]
    lower, upper = (np.concatenate(side) for side in zip(*widest, strict=True))
    centres, widths = centres[np.isfinite(centres)], upper - lower
    minimum, maximum = centres.min(), centres.max()
    if log:
        floor, ceiling = minimum / _MAX_LOG_EXTENSION, maximum * _MAX_LOG_EXTENSION
    else:
        widths = widths[np.isfinite(widths) & (widths > 0)]
        margin = _MAX_EXTENSION * np.quantile(widths, 0.5, method="lower") if widths.size else 0
        margin = max(margin, maximum - minimum)
        floor, ceiling = minimum - margin, maximum + margin
    low, high = np.fmin.reduce(lower, initial=minimum), np.fmax.reduce(upper, initial=maximum)
    return canvas.pad_limits(float(max(low, floor)), float(min(high, ceiling)), log=log)


def draw_intervals(
    ax: Axes, y: Array, estimates: IntervalEstimates, colour: str, no_data: Mask | None = None
) -> tuple[Line2D, bool]:
    """Draw `estimates`; return the markers and whether any interval is clipped. Set xlim first."""
    for index, (lower, upper) in enumerate(estimates.bounds):
        # Matplotlib omits a line with an infinite endpoint.
        bounds = np.clip([lower, upper], *_get_clip_limits(ax))
        ax.hlines(y, *bounds, color=colour, linewidth=1.5 + 2.2 * index, alpha=0.75, gid="interval")
    no_data = np.zeros(y.size, bool) if no_data is None else no_data
    size, x = 5 + 1.5 * max(len(estimates.bounds) - 1, 0), estimates.centre
    (markers,) = ax.plot(x[~no_data], y[~no_data], "o", color=colour, ms=size, gid="estimate")
    if no_data.any():
        face = ax.get_facecolor()
        ax.plot(x[no_data], y[no_data], "o", color=colour, ms=size, mfc=face, gid="prior alone")
    clipped = False
    for lower, upper in estimates.bounds[:1]:
        left, right = ax.get_xlim()
        for edge, outside, arrow in ((left, lower < left, "<"), (right, upper > right, ">")):
            if outside.any():
                edge_x = np.full(outside.sum(), edge)
                ax.plot(edge_x, y[outside], arrow, color=colour, ms=5, clip_on=False, gid="cut off")
                clipped = True
    return markers, clipped


def _get_clip_limits(ax: Axes) -> tuple[float, float]:
    left, right = ax.get_xlim()
    if ax.get_xscale() == "log":
        return 1e-300, 1e300
    return left - 1e6 * (right - left), right + 1e6 * (right - left)
