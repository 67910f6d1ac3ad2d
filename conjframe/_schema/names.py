"""The reserved column names, which are the storage format."""

import re
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any

from conjframe._models.base import UNIT_FIELD
from conjframe._models.registry import MODELS
from conjframe._models.statistics import LogBaseMeasure
from conjframe._plan.fields import Field, Rank
from conjframe._plan.transform import Invalidation
from conjframe.exceptions import ArgumentError, InputTypeError

#: Marks rows whose sufficient statistics overlap those of other rows.
SHARED = "obs_shared"
#: Marks rows whose prior was fitted, and gives the outcome of the fit.
STATUS = "prior_status"
#: Marks priors that were fitted on the log scale, which their other columns do not show.
OF_LOGS = "prior_of_logs"
#: The time range of the statistics.
TIME_FIRST, TIME_LAST = "obs_time_first", "obs_time_last"
#: The reference time and half-life of a decayed table.
AS_OF, HALF_LIFE = "obs_as_of", "obs_half_life"
#: The output of `fit_dispersion`. It describes the data, so a new posterior does not invalidate it.
DISPERSION = "check_dispersion"

_REGRESSION = r"intercept(?:__.+)?|(?:coef|centre|fit)__.+|covariance"
_FIT = rf"prior_(?:status|groups|of_logs|(?:overall_)?(?:{_REGRESSION}))"
_LEVEL = r"\d+(?:p\d+)?"
_LABEL = r"(?:__.+)?"
_BOUND = rf"(?:lower|upper)_{_LEVEL}"
_SUMMARY = (
    rf"post_(?:mean|sd|median|mode|shrinkage|(?:hdi_)?{_BOUND}|quantile_{_LEVEL}"
    r"|prob_above|prob_below|draw|log_evidence|prob_best|expected_loss|prob_beats_control"
    rf"|diff_mean|lift_median|(?:diff|lift|rank)_{_BOUND}|rank_mean|prob_top_\d+|q_value)"
)


def cache_per_registry[R](function: Callable[..., R]) -> Callable[..., R]:
    """Cache `function` until another model is registered."""
    cached: Any = lru_cache(maxsize=64)(lambda _, *args: function(*args))
    return lambda *args: cached(len(MODELS), *args)


def _build_prediction_input_pattern() -> str:
    inputs = [spec for model in MODELS.values() for spec in model.prediction_inputs.values()]
    return "|".join({spec.column for spec in inputs if spec.column})


@cache_per_registry
def get_prediction_pattern() -> re.Pattern[str]:
    """Match the part of a `predict` column after "pred_". Group 1 is the label."""
    measures = f"mean|sd|{_BOUND}|{_build_prediction_input_pattern()}"
    return re.compile(rf"(?:{measures})(?:__(.+))?", re.DOTALL)


@cache_per_registry
def _get_derived_pattern() -> re.Pattern[str]:
    prediction = (
        rf"(?:prior_)?pred_(?:mean|sd|{_BOUND}|(?:draw_)?(?:{_build_prediction_input_pattern()})"
        r"|draw|log_prob|prob_at_least|prob_at_most)"
    )
    return re.compile(rf"(?:{_SUMMARY}|{prediction}){_LABEL}", re.DOTALL)


@cache_per_registry
def _get_reserved_pattern() -> re.Pattern[str]:
    def build_patterns(prefix: str, fields: Iterable[Field]) -> set[str]:
        return {prefix + f.name + ("__.+" if f.rank is Rank.VECTOR else "") for f in fields}

    patterns = {SHARED, TIME_FIRST, TIME_LAST, AS_OF, HALF_LIFE, DISPERSION, _FIT}
    patterns |= build_patterns("obs_", [UNIT_FIELD, *LogBaseMeasure().fields])
    for model in (model_type(("label",)) for model_type in MODELS.values()):
        fields = [f for statistic in model.get_marginal_statistics() for f in statistic.fields]
        patterns |= build_patterns("obs_", [*fields, *model.get_constants()])
        patterns |= build_patterns("(?:prior|prior_overall|post)_", model.family.parameters)
    patterns.add(_get_derived_pattern().pattern)
    return re.compile("|".join(patterns), re.DOTALL | re.IGNORECASE)


@cache_per_registry
def _get_fit_metadata_pattern() -> re.Pattern[str]:
    parameters = {field.name for model in MODELS.values() for field in model.family.parameters}
    return re.compile(rf"{_FIT}|prior_overall_(?:{'|'.join(parameters)}){_LABEL}", re.DOTALL)


def is_derived(column: str, prefix: str) -> bool:
    """Return whether an operation computes `column` from the posterior with `prefix`."""
    return column.startswith(prefix) and bool(_get_derived_pattern().fullmatch(column, len(prefix)))


def is_fit_metadata(column: str, prefix: str) -> bool:
    """Return whether a fit writes `column` in addition to the parameters of the prior."""
    pattern = _get_fit_metadata_pattern()
    return column.startswith(prefix) and bool(pattern.fullmatch(column, len(prefix)))


def is_reserved(column: str, prefix: str | None = None) -> bool:
    """Return whether `column` is in the column reference, in any case, under `prefix` or any."""
    if prefix is None:
        starts = [0, *(index + 1 for index, character in enumerate(column) if character == "_")]
    else:
        starts = [len(prefix)] if column[: len(prefix)].casefold() == prefix.casefold() else []
    return any(_get_reserved_pattern().fullmatch(column, start) for start in starts)


def build_prior_invalidation(prefix: str) -> Invalidation:
    """Invalidate the columns that depend on a prior that has been replaced."""
    return lambda column, _: is_derived(column, prefix) or is_fit_metadata(column, prefix)


def parse_name(name: str | None) -> str:
    """Return the column prefix for the argument `name=`."""
    if name is None or name == "":
        return ""
    if not isinstance(name, str):
        raise InputTypeError(f"name must be text, such as 'ctr', not {name!r}.")
    if "__" in f"_{name}_":
        raise ArgumentError(
            f"name={name!r} must not start or end with an underscore, or contain two in a row: "
            "a double underscore introduces a label."
        )
    if name.casefold().split("_")[-1] == "prior":
        raise ArgumentError(
            f"name={name!r} must not end in 'prior': {name}_pred_mean would be indistinguishable "
            "from a prior predictive."
        )
    return f"{name}_"


def parse_suffix(suffix: str | None) -> str:
    if suffix is not None and not isinstance(suffix, str):
        raise InputTypeError(f"suffix must be text, such as 'week', not {suffix!r}.")
    if suffix and "__" in f"_{suffix}":
        raise ArgumentError(
            f"suffix={suffix!r} must not start with an underscore or contain two in a row: "
            "the double underscore before it is added automatically."
        )
    return suffix or ""
