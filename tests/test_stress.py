"""Stress tests of every model: extreme or malformed input gives a valid result or an error."""

import io
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Barrier

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import conjframe as cf
from conjframe._models.registry import MODELS
from tests.support import interfaces
from tests.support.assertions import assert_close, assert_finite, assert_same_posterior
from tests.support.extreme_inputs import (
    KNOWN_FAULTS,
    NO_CHECKED_ROWS,
    SCENARIOS,
    SQUARING_MODELS,
    ExpectedError,
    ExpectedNulls,
    list_expectations,
)
from tests.support.harness import ModelHarness

# Summaries of these models are slow, so only operations on sufficient statistics are tested.
DOUBLE_INTEGRAL_MODELS = ("beta", "gamma")
SINGLE_INTEGRAL_MODELS = ("gamma_known_rate", "von_mises_known_direction")
SPECIAL_NAMES = ["^a.*$", "*", "", "naïve 日本", "self"]


@pytest.fixture(params=sorted(MODELS), scope="module")
def harness(request):
    return ModelHarness(request.param)


def build_operations(harness, label):
    """Return the operations by name, for a table whose key is "g". `thompson` uses `label`."""
    prediction_inputs, keep_prior = harness.case.prediction_inputs, {"prior": "keep"}
    users = pl.DataFrame({"user": [1, 2]})

    def pool_arms(post):
        return post.bayes.pool("g", **keep_prior).bayes

    operations = {
        "leave_one_out": lambda post: post.bayes.pool(
            over="g", include_current=False, **keep_prior
        ),
        "running": lambda post: post.bayes.running(
            order_by="g", include_current=True, **keep_prior
        ),
        "update": lambda post: pool_arms(post).update(post, by="g", **keep_prior),
        "decay": lambda post: post.bayes.decay(0.5),
        "log_evidence": lambda post: post.bayes.log_evidence(),
    }
    if harness.name in DOUBLE_INTEGRAL_MODELS:
        return operations
    return operations | {
        "summary": lambda post: post.bayes.summary().bayes.prob_above(0.5).bayes.draw(2, seed=1),
        "hdi": lambda post: post.bayes.summary(interval="hdi", stats="median"),
        "predict": lambda post: post.bayes.predict(**prediction_inputs).bayes.draw_predictive(
            seed=1, **prediction_inputs
        ),
        "surprise": lambda post: post.bayes.surprise(harness.observed, **prediction_inputs),
        "check": lambda post: post.bayes.check(observed=harness.observed, **prediction_inputs),
        "fit": lambda post: post.bayes.with_prior(cf.Fit()),
        "q_value": lambda post: post.bayes.q_value(above=0.5),
        "rank": lambda post: pool_arms(post).rank(),
        "compare": lambda post: pool_arms(post).compare("g"),
        "thompson": lambda post: pool_arms(post).thompson("g", users, key="user", seed=1, of=label),
    }


def assert_valid_results(table):
    """Assert that there is no NaN, probabilities are in [0, 1] and interval bounds are ordered."""
    assert table.height
    for series in table:
        values = series.explode(empty_as_null=False) if series.dtype == pl.List else series
        assert not (values.dtype.is_float() and values.is_nan().any()), series
        if "_prob_" in series.name and "log" not in series.name:
            assert series.is_between(0, 1 + 1e-9).all(), series
        if "_lower_" in series.name:
            assert (series <= table[series.name.replace("_lower_", "_upper_")]).all(), series


class ExtremeInput:
    """A model on the rows of one scenario, with the errors and nulls that it must produce."""

    def __init__(self, harness, scenario):
        # With seed 0 both rows of hurdle are 0, which no factor changes.
        theta, rows, _ = harness.simulate_groups(2, 1, seed=2 if harness.name == "hurdle" else 0)
        _, label = next(iter(harness.case.true_values(theta, rows)))
        self.harness, self.scenario, self.rows = harness, scenario, SCENARIOS[scenario](rows)
        self.operations = build_operations(harness, label or None)
        expectations = list_expectations(harness, scenario)
        self.errors = {
            operation: error
            for error in expectations
            if isinstance(error, ExpectedError)
            for operation in error.operations
        }
        self.nulls = [nulls for nulls in expectations if isinstance(nulls, ExpectedNulls)]
        self.matched_nulls = set()

    def build_posterior(self):
        return self.harness.build_posterior(
            self.rows, marginal="log_evidence" not in self.harness.unsupported_operations
        )

    def assert_outcome(self, operation, function, *args):
        """Assert the error or the nulls of `function(*args)`, and return its result, if any."""
        if error := self.errors.get(operation):
            with pytest.raises(error.error_type, match=error.message):
                function(*args)
            return None
        result = function(*args)
        outputs = result.drop(self.rows.drop("g").columns, strict=False)
        assert_valid_results(outputs)
        for column in outputs:
            expected = self.find_null_rows(operation, column.name, result.height)
            assert column.is_null().arg_true().to_list() == expected, (operation, column.name)
        return result

    def find_null_rows(self, operation, column_name, row_count):
        """Return the indices of the rows in which `column_name` must be null."""
        all_rows, null_rows = range(row_count), set()
        # A mean or maximum of no observations is undefined, and each group has one row.
        is_empty = self.scenario == "all null" or operation == "leave_one_out"
        is_location = re.fullmatch("obs_(?!known_).*(mean|maximum)(__.+)?", column_name)
        if (is_empty and is_location) or column_name in self.harness.case.null_moments:
            null_rows.update(all_rows)
        for nulls in self.nulls:
            applies = nulls.operations is None or operation in nulls.operations
            if applies and re.fullmatch(nulls.columns, column_name):
                self.matched_nulls.add(nulls)
                null_rows.update(nulls.row_indices or all_rows)
        return sorted(null_rows)


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_operations_give_valid_results_or_expected_errors(harness, scenario):
    extreme = ExtremeInput(harness, scenario)
    post = extreme.assert_outcome("model", extreme.build_posterior)
    if "model" in extreme.errors:
        return
    known_failures = {
        name for name in extreme.operations if (harness.name, scenario, name) in KNOWN_FAULTS
    }
    for operation, function in extreme.operations.items():
        if operation not in known_failures:
            extreme.assert_outcome(operation, function, post)
    # Every expected null occurs, unless the operation that produces it was not run.
    if harness.name not in DOUBLE_INTEGRAL_MODELS:
        unmatched = set(extreme.nulls) - extreme.matched_nulls
        assert unmatched <= ({NO_CHECKED_ROWS} if "check" in known_failures else set())


@pytest.mark.parametrize(
    ("model", "scenario", "operation"),
    [
        pytest.param(*key, marks=pytest.mark.xfail(reason=text, raises=AssertionError, strict=True))
        for key, text in KNOWN_FAULTS.items()
    ],
)
def test_operation_on_extreme_input_has_expected_nulls(model, scenario, operation):
    extreme = ExtremeInput(ModelHarness(model), scenario)
    extreme.assert_outcome(operation, extreme.operations[operation], extreme.build_posterior())


@pytest.mark.parametrize("exponent", [-300, -200, -161, -100, 70, 160, 300])
def test_extreme_scale_gives_equivariant_result_null_or_error(harness, exponent):
    if not (unit_powers := harness.case.unit_powers) or harness.name in DOUBLE_INTEGRAL_MODELS:
        pytest.skip("the data is dimensionless, or intervals require a double integral")
    rows, _ = harness.simulate_one_group(8)

    def compute_bounds(unit):
        scaled = rows.with_columns(pl.col(k) * unit**power for k, power in unit_powers.items() if k)
        summary = harness.build_posterior(scaled, by=[], prior=None).bayes.summary(0.9, stats=())
        return np.array(summary.select("^post_(lower|upper).*$").row(0), float)

    # docs/data-validation.md gives these limits. A column in the inverse unit grows as the unit
    # shrinks, and a known sd has a lower bound too.
    is_squared = harness.name in SQUARING_MODELS
    has_lower_bound = harness.name in ("linear_regression", "normal_known_variance")
    if is_squared and (exponent > 140 or (has_lower_bound and exponent < -140)):
        with pytest.raises(cf.DataError, match="1e140"):
            compute_bounds(10.0**exponent)
    elif (is_squared and exponent < -150) or (
        harness.name == "weibull_known_shape" and abs(exponent * harness.case.args[1]) > 308
    ):
        assert np.isnan(compute_bounds(10.0**exponent)).tolist() == [True] * len(
            compute_bounds(1.0)
        )
    else:
        expected = compute_bounds(1.0) * (10.0**exponent) ** np.array(unit_powers[None], float)
        assert_finite(expected)
        assert_close(compute_bounds(10.0**exponent), expected, 1e-7)


@pytest.mark.parametrize("weight", [1e12, 1e14, 1e18])
def test_interval_width_scales_with_inverse_root_of_weight(harness, weight):
    if harness.name in ("hypergeometric", "pareto_uniform", *DOUBLE_INTEGRAL_MODELS):
        pytest.skip("the posterior is not asymptotically normal, or requires a double integral")
    rows, _ = harness.simulate_one_group(8)

    def compute_scaled_width(weight):
        summary = harness.build_posterior(rows, by=[], weight=weight).bayes.summary(stats=())
        lower, upper = (summary.select(f"^post_{side}.*$").row(0) for side in ("lower", "upper"))
        return (np.array(upper, float) - np.array(lower, float)) * weight**0.5

    if harness.name in SINGLE_INTEGRAL_MODELS and weight > 1e12:
        assert np.isnan(compute_scaled_width(weight)).all()
    else:
        assert_close(compute_scaled_width(weight), compute_scaled_width(1e7), 1e-3)


@pytest.mark.parametrize("model", DOUBLE_INTEGRAL_MODELS)
def test_values_within_rounding_error_give_improper_posterior(model):
    rows = pl.DataFrame({"x": 0.3 + np.array([0, 1e-12, 3e-12])})
    post = getattr(rows.bayes, model)("x", by=[])
    assert post.bayes.summary()["post_upper_95"].item() is None


def test_beta_prediction_is_null_below_supported_range():
    post = pl.DataFrame({"x": [1e-300, 2e-300, 5e-300]}).bayes.beta("x", by=[])
    assert post.bayes.predict()["pred_upper_95"].item() is None


def to_spreadsheet_csv(rows):
    """Return CSV text with float counts, an empty column, empty rows and CRLF line endings."""
    text = rows.with_columns(pl.all().cast(pl.Float64), notes=None).write_csv()
    header, first, *others = text.splitlines()
    commas = "," * rows.width
    return "\r\n".join([header, first, commas, *others, commas, "", ""])


@pytest.mark.parametrize(
    "read_csv",
    [
        lambda text: pl.read_csv(text.encode()),
        lambda text: pl.scan_csv(text.encode()),
        lambda text: pd.read_csv(io.StringIO(text)),
        lambda text: pd.read_csv(io.StringIO(text), dtype_backend="pyarrow"),
    ],
    ids=["read_csv", "scan_csv", "pandas", "pandas with Arrow"],
)
def test_csv_export_gives_same_posterior(harness, read_csv):
    _, rows, _ = harness.simulate_groups(3, 4)
    case = harness.case
    model_method = getattr(
        read_csv(to_spreadsheet_csv(rows)).bayes, case.method_name or harness.name
    )
    post = model_method(*case.args, by="g", prior=case.prior, **case.kwargs)
    post = interfaces.from_pandas(post) if isinstance(post, pd.DataFrame) else post.lazy().collect()
    assert post["g"].to_list() == [0, 1, 2, None]
    assert_same_posterior(post.head(3), harness.build_posterior(rows, by="g"), atol=1e-12)


def test_empty_csv_column_is_null_after_cast():
    rows = pl.read_csv(b"mean,count,sd\n4,1,\n6,1,\n")
    with pytest.raises(cf.InputTypeError, match=r"'sd' contains text.*cast\(pl.Float64\)"):
        rows.bayes.normal("mean", "count", "sd")
    post = rows.bayes.normal("mean", "count", pl.col("sd").cast(pl.Float64), by=[])
    assert post.select("obs_mean", "obs_ssd").row(0) == (5, 2)


@pytest.mark.parametrize("name", SPECIAL_NAMES)
@pytest.mark.parametrize("renamed", ["g", "k"])
def test_column_name_is_not_parsed_as_regex(table_interface, renamed, name):
    columns = {"g": [1, 2, 1, 3], "k": [1, 2, 3, 0], "also": [5, 6, 7, 8]}

    def run_operations(names):
        g, k = names["g"], names["k"]
        data = {names.get(column, column): values for column, values in columns.items()}

        def build_row_posteriors():
            return table_interface(data).beta_binomial(k, trials="also")

        state = table_interface(data).beta_binomial(k, trials="also", by=g)
        return [
            state.update(build_row_posteriors().frame, by=g).compare(g, control=1),
            build_row_posteriors().pool(over=g).surprise(k, trials="also").draw(seed=1, key=[g, k]),
            build_row_posteriors().running(over=g, order_by=k, include_current=False),
        ]

    default_names = {"g": "g", "k": "k"}
    for actual, expected in zip(
        run_operations(default_names | {renamed: name}), run_operations(default_names), strict=True
    ):
        assert_same_posterior(actual.to_polars(), expected.to_polars())
        assert actual.to_polars().width == expected.to_polars().width


@pytest.mark.parametrize("level", [name for name in SPECIAL_NAMES if name])
def test_level_is_not_parsed_as_regex(interface, level):
    rows = {"g": [1, 1, 1], "c": [level, level, "a"]}
    post = (
        interface(rows)
        .dirichlet_categorical("c", levels=[level, "a"], by="g")
        .summary()
        .to_polars()
    )
    assert_close(post.get_column(f"post_mean__{level}"), 0.6)


@pytest.mark.parametrize("label", [0, 2.5, ("a", 1), "duplicate"])
def test_non_string_and_duplicate_pandas_labels_are_preserved(label):
    rows = pd.DataFrame([[1, 4, 7, 8], [2, 4, 7, 8]])
    labels = ["k", "n", label, label]
    rows.columns = pd.Index(labels, dtype=object, tupleize_cols=False)
    post = rows.bayes.beta_binomial("k", trials="n").bayes.summary()
    assert list(post.columns[:4]) == labels
    assert_close(post["post_mean"].to_numpy(), [2 / 6, 3 / 6])
    with pytest.raises(cf.ConjframeError, match="`by`"):
        rows.bayes.beta_binomial("k", trials="n", by=[label])


def test_half_hour_offset_converts_to_utc():
    times = pd.to_datetime(["2024-03-01 05:30+05:30", "2024-03-02 05:30+05:30"])
    post = pd.DataFrame({"k": [1, 2], "at": times}).bayes.gamma_poisson("k", time="at", by=[])
    assert post["obs_time_last"][0] == pd.Timestamp("2024-03-02", tz="UTC")


def test_string_with_surrogate_raises_error():
    rows = pd.DataFrame({"k": [1], "shop": pd.Series(["caf\udce9"], dtype=object)})
    with pytest.raises(cf.InputTypeError, match=r"'shop'.*encoding="):
        rows.bayes.gamma_poisson("k").bayes.draw(key="shop")


def test_polars_covariance_table_is_matched_by_name():
    covariance = pl.DataFrame({"b": [9.0, 1.0], "a": [1.0, 4.0]})
    assert cf.MultivariateNormal({"a": 0, "b": 0}, covariance=covariance).sd() == {"a": 2, "b": 3}


@pytest.mark.parametrize("interface", [interfaces.Eager, interfaces.Pandas])
def test_output_size_above_limit_raises_error(interface):
    rows = {"c": np.zeros(4_000_000, np.int8)}
    with pytest.raises(cf.ArgumentError, match="300 new columns for 4,000,000 rows"):
        interface(rows).dirichlet_categorical("c", levels=range(100))


def assert_thread_safety():
    """Assert that eight threads started simultaneously give the same results as serial calls."""
    rng, barrier = np.random.default_rng(0), Barrier(8)
    n = rng.integers(1, 3000, 600)
    rows = {"g": np.arange(600), "n": n, "k": rng.binomial(n, rng.beta(1, 30, 600))}

    def run_operations(interface):
        rate = interface(rows).beta_binomial("k", trials="n").summary(0.9).predict(trials=500)
        count = (
            interface(rows)
            .gamma_poisson("k", "n")
            .summary(0.8, interval="hdi")
            .draw(seed=1, key="g")
        )
        return pl.concat([rate.to_polars(), count.to_polars()], how="diagonal")

    def run_after_barrier(interface):
        barrier.wait()
        return run_operations(interface)

    sys.setswitchinterval(1e-5)
    thread_interfaces = [
        interfaces.Eager,
        interfaces.Lazy,
        interfaces.Pandas,
        interfaces.Expression,
    ] * 2
    with ThreadPoolExecutor(8) as pool:
        for interface, actual in zip(
            thread_interfaces, list(pool.map(run_after_barrier, thread_interfaces)), strict=True
        ):
            assert_frame_equal(actual, run_operations(interface), check_exact=True)


def test_concurrent_cache_initialisation_matches_serial_results():
    program = "from tests.test_stress import assert_thread_safety; assert_thread_safety()"
    command = [sys.executable, "-W", "error", "-c", program]
    subprocess.run(command, check=True, cwd=Path(__file__).parents[1], timeout=300)


ROWS = pl.DataFrame({"ad": ["a", "b"], "clicks": [4, 30], "views": [10, 600]})


@pytest.mark.parametrize(
    ("invalid_call", "message"),
    [
        (lambda b: b.gamma_known_shape("views", "click"), "`shape` .* Did you mean 'clicks'"),
        (lambda b: b.linear_regression("views", ["click"]), r"`features\['click'\]` names no"),
        (lambda b: b.gamma_poisson("views").draw(key="add"), "`key` .* Did you mean 'ad'"),
        (lambda b: b.gamma_poisson("views").predict(levels=0.9), "Did you mean 'level'"),
        (lambda b: b.gamma_poisson("views").quantile(pl.col("ad")), "0.95, not a polars Expr"),
        (lambda b: b.gamma_poisson("views").save(None), "path of a file, not None"),
        (lambda b: b.gamma_poisson("views").save("ads.csv"), "name the file ads.parquet"),
        (lambda b: b.normal(1e200), "`x` must be finite and at most 1e140"),
    ],
)
def test_invalid_argument_error_names_parameter(table_interface, invalid_call, message):
    with pytest.raises(cf.ConjframeError, match=message):
        invalid_call(table_interface(ROWS))


@pytest.mark.parametrize(
    ("rows", "by", "message"),
    [
        (ROWS, pl.col("ad").head(0), "one value for each of the table's rows"),
        (ROWS, pl.Series([int, str], dtype=pl.Object), "contains Python objects"),
        (ROWS.to_pandas().set_index(["ad", "ad"]), "ad", "several levels named 'ad'"),
    ],
)
def test_invalid_group_key_raises_error(rows, by, message):
    with pytest.raises(cf.ConjframeError, match=message):
        rows.bayes.gamma_poisson("clicks", by=by)
