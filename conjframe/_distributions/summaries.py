"""Credible intervals and SciPy conversion, shared by the operations and the prior classes."""

from collections.abc import Sequence
from decimal import Decimal
from typing import Any, Literal

import numpy as np
lazy from scipy import stats

from conjframe._core.arrays import TailProbability
from conjframe._distributions.base import Distribution, Univariate
from conjframe._plan.fields import Values
from conjframe.exceptions import ArgumentError

type IntervalKind = Literal["equal_tailed", "hdi"]
INTERVAL_KINDS = ("equal_tailed", "hdi")


def format_percent(probability: float) -> str:
    """Format `probability` as a percentage for a column name: 0.995 becomes "99p5"."""
    # Rounding to 15 significant digits turns 1 - 0.9 into exactly 0.1.
    digits = Decimal(f"{probability:.15g}").scaleb(2).normalize()
    return f"{digits:f}".replace(".", "p")


def compute_intervals(
    distribution: Univariate, levels: Sequence[float], interval: IntervalKind
) -> Values:
    """Return the credible interval bounds for each of `levels`, keyed by column name."""
    if interval == "hdi":
        prefix = "hdi_"
        bounds = [bound for level in levels for bound in distribution.compute_hdi(level)]
    else:
        probabilities = [p for level in levels for p in TailProbability.from_level(level)]
        prefix, bounds = "", distribution.compute_quantiles(probabilities) if probabilities else []
    names = (f"{prefix}{side}_{format_percent(p)}" for p in levels for side in ("lower", "upper"))
    return dict(zip(names, bounds, strict=True))


def to_frozen_scipy(distribution: Distribution, of: str | None, *, scalar: bool = False) -> Any:
    """Convert to `scipy.stats`: one quantity for all rows, or a joint distribution for one row."""
    with np.errstate(all="ignore"):
        proper = distribution.is_proper()
        first, *others = distribution.mask_improper().get_marginals(of).values()
        if not others:
            marginal = first.map_parameters(lambda array: array[..., 0]) if scalar else first
            return marginal.to_scipy(stats)
        if of is not None or len(proper) != 1 or not proper[0]:
            raise ArgumentError(
                "to_scipy: a joint SciPy distribution requires one complete, proper posterior. "
                "Filter the table to one proper row, or select a single quantity with of=."
            )
        return distribution.to_scipy(stats)
