"""Extreme input tables, and the errors and nulls that each model must produce for them.

Each expectation cites the manual or the mathematics. Any other error or null fails a test, and so
does an expectation that is not met.
"""

from dataclasses import dataclass

import polars as pl

import conjframe as cf

NUMERIC = pl.selectors.numeric() - pl.selectors.by_name("g")
#: Transforms of a table with two groups of one row each.
SCENARIOS = {
    "one row": lambda rows: rows.head(1),
    "all null": lambda rows: rows.with_columns(pl.when(False).then(pl.exclude("g")).name.keep()),
    "times 1e-300": lambda rows: rows.with_columns(NUMERIC * 1e-300),
    "times 1e12": lambda rows: rows.with_columns(NUMERIC * 1e12),
    "times 1e300": lambda rows: rows.with_columns(NUMERIC * 1e300),
}


@dataclass(frozen=True)
class ExpectedError:
    """An error that each of `operations` raises. The operation "model" is the model call."""

    operations: tuple
    message: str
    error_type: type = cf.DataError


@dataclass(frozen=True)
class ExpectedNulls:
    """Nulls in the columns whose whole name matches the regular expression `columns`."""

    columns: str
    #: The operations whose results have these nulls. None means all.
    operations: tuple | None = None
    #: The indices of the null rows. None means all.
    row_indices: tuple | None = None


#: docs/data-validation.md: models that square their inputs accept magnitudes up to 1e140.
SQUARING_MODELS = (
    "hurdle",
    "linear_regression",
    "multivariate_normal",
    "multivariate_normal_known_covariance",
    "multivariate_normal_known_mean",
    "normal",
    "normal_known_mean",
    "normal_known_variance",
)
#: Models whose `ModelCase` reads a known constant from a column.
CONSTANT_COLUMN_MODELS = ("gamma_known_rate", "gamma_pareto", "normal_known_mean")
#: Models whose predictions require an integer number of trials or successes.
TRIAL_MODELS = ("beta_binomial", "beta_negative_binomial", "dirichlet_categorical")

DECISION_COLUMNS = "post_(rank_|prob_best|expected_loss).*"
SUMMARY_COLUMNS = "post_(mean|sd|median|(hdi_)?(lower|upper)_95|prob_above|draw|q_value)(__.+)?"
NO_CHECKED_ROWS = ExpectedNulls("check_(?!rows).*")
#: A posterior that floats cannot represent has null results, and `thompson` cannot sample from it.
DEGENERATE_POSTERIOR = [
    ExpectedNulls(SUMMARY_COLUMNS),
    ExpectedNulls(DECISION_COLUMNS),
    ExpectedNulls("pred_.*"),
    NO_CHECKED_ROWS,
]
NO_PROPER_ARM = ExpectedError(("thompson",), "proper posterior")

#: (scenario, models, expectations)
EXPECTATIONS = [
    # Scaled values are outside the domains of the inputs.
    ("times 1e300", SQUARING_MODELS, [ExpectedError(("model",), "1e140")]),
    ("times 1e-300", ["normal_known_variance"], [ExpectedError(("model",), "'s' must .*1e-140")]),
    ("times 1e12", ["beta"], [ExpectedError(("model",), "'x' must .*between 0 and 1")]),
    ("times 1e300", ["beta"], [ExpectedError(("model",), "'x' must .*between 0 and 1")]),
    ("times 1e-300", ["hypergeometric"], [ExpectedError(("model",), "'k' must be a whole number")]),
    ("times 1e12", ["hypergeometric"], [ExpectedError(("model",), "'n' must not exceed")]),
    ("times 1e300", ["hypergeometric"], [ExpectedError(("model",), "'n' must not exceed")]),
    # Fractional counts are valid observations, but have no predictive probability mass.
    (
        "times 1e-300",
        TRIAL_MODELS,
        [ExpectedError(("predict", "surprise", "check"), "'[nr]' must be a whole number")],
    ),
    ("times 1e-300", ["gamma_poisson"], [ExpectedNulls("pred_log_prob")]),
    # Dispersion does not change the variance of a single trial, so it cannot be estimated.
    ("one row", ["dirichlet_categorical"], [ExpectedNulls("check_dispersion")]),
    # Dispersion adds a multiple of the squared count, which overflows or underflows.
    ("times 1e300", ["beta_binomial", "gamma_poisson"], [ExpectedNulls("check_dispersion")]),
    ("times 1e-300", ["gamma_poisson"], [ExpectedNulls("check_dispersion")]),
    # docs/data-validation.md: the square of an sd below 1e-150 underflows, given two buyers.
    (
        "times 1e-300",
        ["hurdle"],
        [
            ExpectedNulls("post_amount_cv", ("update",)),
            ExpectedNulls("post_amount_cv", ("running",), row_indices=(1,)),
        ],
    ),
    # In floating point, 2e300 + 1e300 + 7e300 differs from 10 * 1e300.
    (
        "times 1e300",
        ["dirichlet_categorical"],
        [ExpectedError(("surprise", "check"), "'n' must be the total")],
    ),
    # A prediction depends on the known constant.
    (
        "all null",
        CONSTANT_COLUMN_MODELS,
        [ExpectedNulls("obs_known_.*"), ExpectedNulls("pred_.*")],
    ),
    # docs/decisions.md: comparisons are null where an sd is below 1e-12 of the mean.
    ("times 1e300", [*TRIAL_MODELS, "gamma_poisson"], [ExpectedNulls(DECISION_COLUMNS)]),
    # docs/data-validation.md: summaries are null where a total, here of t ** 1.6, is above 1e308.
    ("times 1e300", ["weibull_known_shape"], [*DEGENERATE_POSTERIOR, NO_PROPER_ARM]),
    # x * rate is 1e600, so the shape is near 1e171 with a relative sd near 1e-86: no quadrature
    # in floating point resolves it.
    (
        "times 1e300",
        ["gamma_known_rate"],
        [*DEGENERATE_POSTERIOR, ExpectedNulls("post_log_evidence")],
    ),
    # docs/vectors.md: one row adds a matrix of rank 1 and size 1e24, whose rounding error exceeds
    # the prior's matrix. The sum is numerically singular.
    (
        "times 1e12",
        ["linear_regression", "multivariate_normal", "multivariate_normal_known_mean"],
        [*DEGENERATE_POSTERIOR, ExpectedNulls("post_log_evidence"), NO_PROPER_ARM],
    ),
    # The second row of `running` has two observations, which determine both slopes.
    (
        "times 1e12",
        ["linear_regression"],
        [
            ExpectedNulls("post_scale", ("running",)),
            ExpectedNulls("post_beta__.*", ("running",), row_indices=(0,)),
            ExpectedNulls(
                "post_(beta__.*|scale)",
                (
                    *("model", "update", "decay", "log_evidence", "summary", "hdi"),
                    *("predict", "surprise", "q_value", "rank", "compare"),
                ),
            ),
        ],
    ),
]

UNDERFLOW_IN_COMPARISON = "null for posteriors near 1e-299, although each sd is 0.3 of its mean"
#: Results that contradict the manual or the mathematics: (model, scenario, operation) -> reason.
KNOWN_FAULTS = {
    **{
        (model, scenario, operation): UNDERFLOW_IN_COMPARISON
        for model, scenario in [
            ("gamma_exponential", "times 1e300"),
            ("gamma_known_shape", "times 1e300"),
            ("inverse_gamma_known_shape", "times 1e-300"),
        ]
        for operation in ("rank", "compare")
    },
    ("dirichlet_categorical", "times 1e300", "predict"): (
        "the interval of one level is null for 1e301 trials, while the other levels have one"
    ),
    ("gamma_known_rate", "all null", "log_evidence"): (
        "null for a group with no observations and a null rate; the log evidence of no data is 0"
    ),
    ("gamma_known_rate", "times 1e-300", "surprise"): (
        "pred_log_prob is null where x * rate underflows, although the log density is finite"
    ),
    ("normal_known_variance", "times 1e12", "check"): (
        "check_dispersion is null for an sd near 1e12, although only the unit has changed"
    ),
    ("weibull_known_shape", "times 1e300", "check"): (
        "leave-one-out pooling turns an infinite obs_power_sum into 0, so the report is not null"
    ),
}


def list_expectations(harness, scenario):
    """Return each `ExpectedError` and `ExpectedNulls` of `harness` in `scenario`."""
    case = harness.case
    expectations = [
        expectation
        for listed_scenario, models, listed in EXPECTATIONS
        if listed_scenario == scenario and harness.name in models
        for expectation in listed
    ]
    for operation in case.unsupported_operations:
        message = f"{operation} is not defined for {harness.name}"
        expectations.append(ExpectedError((operation,), message, cf.ArgumentError))
    if not case.supports_fit:
        expectations.append(ExpectedError(("fit",), "cannot be fitted", cf.ArgumentError))
    if "" in case.without_hdi:
        expectations.append(ExpectedError(("hdi",), "highest-density", cf.ArgumentError))
    if "pred_sd" in case.null_moments:
        # Standardized errors require a predictive sd.
        expectations.append(ExpectedNulls("check_(bias|variance_ratio)"))
    if scenario == "all null":
        expectations.append(ExpectedNulls("pred_(log_prob|prob_at_.*)"))
        expectations.append(NO_CHECKED_ROWS)
        if case.prediction_inputs:
            expectations.append(ExpectedNulls("pred_.*"))
    return expectations
