"""Formatting of labels, numbers and title notes for plots."""

import re
from collections.abc import Sequence

import numpy as np

from conjframe._distributions.summaries import format_percent

_MAX_LABEL_LENGTH = 36
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]+")
MINUS = "\N{MINUS SIGN}"
IMPROPER_REASON = "with too little evidence for a posterior"


def format_label(text: str) -> str:
    """Return `text` on one line, eliding the middle, since labels often differ at either end."""
    line, half = _CONTROL_CHARACTERS.sub(" ", text), _MAX_LABEL_LENGTH // 2
    return line if len(line) <= _MAX_LABEL_LENGTH else f"{line[:half]}…{line[1 - half :]}"


def format_series_label(row_label: str, marginal: str, marginal_count: int) -> str:
    """Join `row_label` and, if there are several marginals, the name of this one."""
    return ", ".join(filter(None, [row_label, format_label(marginal) * (marginal_count > 1)]))


def format_number(value: float, digits: int = 3, magnitude: float | None = None) -> str:
    """Format `value`. `magnitude` selects fixed or scientific notation for a whole axis."""
    magnitude = abs(value) if magnitude is None else magnitude
    if value == 0 or not np.isfinite(value):
        return f"{abs(value):g}"
    if 1e-3 <= magnitude < 1e12:
        rounded = float(f"{value:.{digits}g}")
        text = f"{rounded:,}" if abs(value) >= 1 else np.format_float_positional(rounded)
        return text.removesuffix(".0").rstrip(".").replace("-", MINUS)
    mantissa, exponent = f"{value:.{digits - 1}e}".split("e")
    return f"{mantissa.rstrip('0').rstrip('.')}e{int(exponent)}".replace("-", MINUS)


def format_probability(probability: float) -> str:
    """Format `probability` as a percentage that never rounds to 0% or 100%."""
    if np.isnan(probability):
        return ""
    if probability < 0.001:
        return "<0.1%"
    return ">99.9%" if probability > 0.999 else f"{probability:.1%}"


def format_levels(levels: Sequence[float], kind: str = "") -> str:
    shown = " and ".join(f"{format_percent(level).replace('p', '.')}%" for level in sorted(levels))
    return f"{shown} {kind}interval{'s' * (len(levels) > 1)}"


def format_count(count: int, noun: str = "row") -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def format_subset(shown: int, total: int, template: str, noun: str = "row") -> str:
    """Return a note if `shown` < `total`. `template` has {} for `shown`: "the first {}"."""
    if shown >= total:
        return ""
    return f"Showing {template.format(f'{shown:,}')} of {format_count(total, noun)}."


def format_omitted(count: int, reason: str) -> str:
    return f"Not shown: {format_count(count)} {reason}." if count else ""
