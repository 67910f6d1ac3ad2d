"""Conformance tests of every registered model against its reference likelihood."""

import numpy as np
import polars as pl
import pytest
from scipy import special, stats

import conjframe as cf
from conjframe._models.registry import MODELS
from tests.support import interfaces
from tests.support.assertions import (
    assert_close,
    assert_finite,
    assert_only_moments_null,
    assert_same_posterior,
)
from tests.support.harness import ModelHarness


@pytest.fixture(params=sorted(MODELS), scope="module")
def harness(request):
    return ModelHarness(request.param)


@pytest.fixture(scope="module")
def exact_harness(harness):
    if not harness.case.is_exact:
        pytest.skip("a plug-in model has no reference likelihood")
    return harness


def integrate_likelihood(harness, rows):
    """Return the log marginal likelihood by numerical integration, and its standard error."""
    case = harness.case
    post = harness.build_posterior(rows, by=[])
    if case.bounds is None:
        theta = case.sample_prior(np.random.default_rng(5), 100_000)
        logs = harness.compute_log_likelihood(rows, theta)
        terms = np.exp(logs - logs.max())
        return logs.max() + np.log(terms.mean()), stats.sem(terms) / terms.mean()
    name, low, high = case.bounds

    def compute_log_joint(x):
        theta = {name: x.ravel()}
        logs = harness.compute_log_density(post, "prior_", theta) + harness.compute_log_likelihood(
            rows, theta
        )
        return logs.reshape(x.shape)

    # Split at prior draws, and at the observations, where a likelihood can be discontinuous.
    draws = case.sample_prior(np.random.default_rng(5), 40)[name]
    data = rows[next(iter(harness.get_outcome_columns().values()))].to_numpy()
    edges = np.unique(np.clip([low, high, *draws, *data], low, high))
    nodes, weights = special.roots_legendre(200)
    half_widths = np.diff(edges)[:, None] / 2
    with np.errstate(divide="ignore"):
        return special.logsumexp(
            compute_log_joint(edges[:-1, None] + half_widths * (1 + nodes)), b=half_widths * weights
        ), 0


def test_posterior_satisfies_bayes_theorem(exact_harness):
    rows, _ = exact_harness.simulate_one_group(6)
    post = exact_harness.build_posterior(rows, by=[], marginal=True)
    theta = exact_harness.case.sample_prior(np.random.default_rng(1), 40)
    joint = exact_harness.compute_log_density(
        post, "prior_", theta
    ) + exact_harness.compute_log_likelihood(rows, theta)
    posterior = exact_harness.compute_log_density(post, "post_", theta)
    is_in_support = np.isfinite(joint)
    assert is_in_support.sum() > 3
    assert (np.isfinite(posterior) == is_in_support).all()
    log_evidence = post.bayes.log_evidence()["post_log_evidence"].item()
    assert_close(
        np.exp(joint[is_in_support] - posterior[is_in_support] - log_evidence),
        np.ones(is_in_support.sum()),
        1e-7,
    )


def test_log_evidence_and_predictive_match_numerical_integration(exact_harness):
    rows, new_rows = exact_harness.simulate_one_group(2)
    post = exact_harness.build_posterior(rows, by=[], marginal=True).bayes.log_evidence()
    log_evidence_before, error = integrate_likelihood(exact_harness, rows)
    assert error < 0.05
    assert_close(np.exp(post["post_log_evidence"] - log_evidence_before), 1, 1e-7 + 4 * error)
    all_rows = pl.concat([rows, new_rows], how="vertical_relaxed")
    log_evidence_after, error_after = integrate_likelihood(exact_harness, all_rows)
    actual = new_rows.hstack(post).bayes.surprise(
        exact_harness.observed, **exact_harness.case.prediction_inputs
    )["pred_log_prob"]
    assert_close(
        np.exp(actual - (log_evidence_after - log_evidence_before)),
        1,
        1e-7 + 4 * (error + error_after),
    )
    updated_log_evidence = exact_harness.build_posterior(
        all_rows, by=[], marginal=True
    ).bayes.log_evidence()["post_log_evidence"]
    assert_close(np.exp(actual), np.exp(updated_log_evidence - post["post_log_evidence"]), 1e-7)


def assert_coverage(true_values, lower, upper):
    """Assert coverage of at least 0.9 for the closed interval and at most 0.9 for the open one."""
    assert_finite(true_values, lower, upper)
    margin = 4 * np.sqrt(0.9 * 0.1 / len(true_values))
    assert ((lower <= true_values) & (true_values <= upper)).mean() > 0.9 - margin
    assert ((lower < true_values) & (true_values < upper)).mean() < 0.9 + margin


def assert_calibrated(true_values, below, above):
    """Assert that the randomised probability integral transform of `true_values` is uniform."""
    ties = np.random.default_rng(2).uniform(size=len(true_values)) * (1 - below - above)
    assert stats.kstest(below + ties, "uniform").pvalue > 1e-4


def assert_moments(true_values, mean, sd, null_moments):
    """Assert that `true_values` has `mean` and `sd`, which are null only if in `null_moments`."""
    for moment in (mean, sd):
        if moment.name in null_moments:
            assert moment.is_null().all(), moment
        else:
            assert_finite(moment)
    if sd.name not in null_moments:
        z = ((true_values - mean) / sd).to_numpy()
        assert abs(z.mean()) < 4.5 / np.sqrt(len(z))
        assert abs((z**2).mean() - 1) < 5 * stats.sem(z**2)


def test_posterior_intervals_and_draws_are_calibrated(exact_harness):
    theta, rows, _ = exact_harness.simulate_groups(exact_harness.case.coverage_group_count, 5)
    post = exact_harness.build_posterior(rows, by="g")
    for (of, label), true_values in exact_harness.case.true_values(theta, rows).items():
        result = (
            post.with_columns(true_value=true_values)
            .bayes.summary(0.9, of=of)
            .bayes.draw(seed=3, of=of)
        )
        result = result.bayes.prob_below("true_value", of=of).bayes.prob_above("true_value", of=of)

        def get_column(name, result=result, label=label):
            return result[f"post_{name}__{label}" if label else f"post_{name}"]

        assert_coverage(result["true_value"], get_column("lower_90"), get_column("upper_90"))
        assert_coverage(get_column("draw"), get_column("lower_90"), get_column("upper_90"))
        assert_calibrated(
            true_values, get_column("prob_below").to_numpy(), get_column("prob_above").to_numpy()
        )
        for values in (result["true_value"], get_column("draw")):
            assert_moments(
                values, get_column("mean"), get_column("sd"), exact_harness.case.null_moments
            )


def test_predictive_intervals_and_draws_are_calibrated(exact_harness):
    _, rows, new_rows = exact_harness.simulate_groups(exact_harness.case.coverage_group_count, 5)
    prediction_inputs = exact_harness.case.prediction_inputs
    result = new_rows.join(exact_harness.build_posterior(rows, by="g"), on="g").bayes.predict(
        level=0.9, **prediction_inputs
    )
    result = result.bayes.draw_predictive(seed=3, **prediction_inputs).bayes.surprise(
        exact_harness.observed, **prediction_inputs
    )
    for suffix, column in exact_harness.get_outcome_columns().items():
        for values in (result[column], result[f"pred_draw{suffix}"]):
            assert_coverage(
                values, result[f"pred_lower_90{suffix}"], result[f"pred_upper_90{suffix}"]
            )
            mean, sd = result[f"pred_mean{suffix}"], result[f"pred_sd{suffix}"]
            assert_moments(values, mean, sd, exact_harness.case.null_moments)
        tails = (
            1 - result[f"pred_prob_at_{side}{suffix}"].to_numpy() for side in ("least", "most")
        )
        assert_calibrated(result[column], *tails)


def test_pooled_batches_equal_single_batch(harness):
    _, rows, _ = harness.simulate_groups(3, 8)
    options = {"marginal": True} if "log_evidence" not in harness.unsupported_operations else {}
    expected = harness.build_posterior(rows, by="g", **options)
    shuffled = rows.sample(fraction=1, shuffle=True, seed=1).with_row_index("part")
    assert_same_posterior(
        harness.build_posterior(shuffled, **options).bayes.pool(by="g"), expected, 1e-8
    )
    state = harness.build_posterior(shuffled[:0], by="g", **options)
    for batch in shuffled.iter_slices(5):
        state = pl.concat([state, harness.build_posterior(batch, by="g", **options)]).bayes.pool(
            by="g"
        )
    assert_same_posterior(state, expected, 1e-8)


def test_leave_one_out_equals_posterior_of_other_rows(harness):
    rows, _ = harness.simulate_one_group(7)
    left_out = (
        harness.build_posterior(rows).bayes.pool(over="g", include_current=False).drop("obs_shared")
    )
    for index in (0, 3, 6):
        others = rows.filter(pl.int_range(7) != index)
        assert_same_posterior(left_out[index], harness.build_posterior(others, by=[]), 1e-8)


@pytest.mark.parametrize("by", [None, "g"])
def test_posterior_without_observations_equals_prior(exact_harness, by):
    rows, _ = exact_harness.simulate_one_group(2)
    null_weighted = rows.with_columns(pl.lit(None, pl.Float64).alias("w"))
    post = exact_harness.build_posterior(null_weighted, weight="w", by=by)
    posterior = post.select(pl.selectors.starts_with("post_").name.replace("^post_", "prior_"))
    assert_same_posterior(posterior, post.select(posterior.columns), 1e-12)


def test_integer_weight_equals_repeated_rows(harness):
    rows, _ = harness.simulate_one_group(7)
    options = {"marginal": True} if "log_evidence" not in harness.unsupported_operations else {}
    weighted = rows.with_columns(w=pl.Series([2, 1, 0, 1, 1, 1, 1]))
    for by, pool in (("g", lambda post: post), (None, lambda post: post.bayes.pool(by="g"))):
        for marginal_options in (options, {}):
            assert_same_posterior(
                pool(harness.build_posterior(weighted, weight="w", by=by, **marginal_options)),
                harness.build_posterior(
                    rows[[0, 0, 1, 3, 4, 5, 6]], by=by and "g", **marginal_options
                ).bayes.pool(by="g"),
                1e-8,
            )


def compute_default_bounds(harness, rows):
    post = harness.build_posterior(rows, by="g", prior=None).bayes.summary(0.8, stats=())
    bounds = post.select("^post_(lower|upper)_80.*$").to_numpy()
    assert_finite(bounds)
    return bounds


@pytest.mark.parametrize("factor", [1e-6, 1e9])
def test_intervals_are_scale_equivariant(harness, factor):
    powers = dict(harness.case.unit_powers or {None: 0})
    _, rows, _ = harness.simulate_groups(3, 12)
    expected = compute_default_bounds(harness, rows) * factor ** np.asarray(powers.pop(None))
    scaled = rows.with_columns(pl.col(name) * factor**power for name, power in powers.items())
    assert_close(compute_default_bounds(harness, scaled).ravel(), expected.ravel(), 1e-7)


def test_intervals_are_shift_equivariant(harness):
    is_shifted = dict(harness.case.shift_equivariant or {None: False})
    shift = 1e9 * np.asarray(is_shifted.pop(None))
    _, rows, _ = harness.simulate_groups(3, 12)
    shifted = rows.with_columns(pl.col(*is_shifted) + 1e9) if is_shifted else rows
    expected = compute_default_bounds(harness, rows)
    # Floats near 1e9 have a spacing of 1e-7, which limits the accuracy of the bounds.
    np.testing.assert_allclose(
        compute_default_bounds(harness, shifted) - shift, expected, 1e-5, 1e-5
    )


@pytest.mark.parametrize("by", [None, "g"])
def test_value_outside_support_raises_or_is_skipped(harness, table_interface, by):
    rows, new_rows = harness.simulate_one_group(7)
    for invalid_values in harness.case.invalid_rows:
        invalid_row = new_rows.with_columns(
            **{name: pl.lit(value, pl.Float64) for name, value in invalid_values.items()}
        )
        with_invalid_row = pl.concat([rows, invalid_row], how="vertical_relaxed")
        with pytest.raises(cf.DataError, match=f"Column '({'|'.join(invalid_values)})' must"):
            harness.call_model(table_interface, with_invalid_row, by=by).to_polars()
        skipped = (
            harness.call_model(table_interface, with_invalid_row, by=by, invalid="skip")
            .pool(by="g")
            .to_polars()
        )
        assert_same_posterior(skipped, harness.build_posterior(rows, by="g"), 1e-8)


def test_stored_default_prior_is_valid_input(exact_harness):
    _, rows, _ = exact_harness.simulate_groups(2, 9)
    post = exact_harness.build_posterior(rows, by="g", prior=None)
    assert_same_posterior(
        exact_harness.build_posterior(rows, by="g").bayes.with_prior(
            post.select("g", "^prior_.*$")
        ),
        post,
        1e-8,
    )


def test_operations_agree_across_interfaces(harness, interface):
    if interface is interfaces.PandasSeries and not isinstance(harness.case.args[0], str):
        pytest.skip("a pandas Series is one column")
    _, rows, _ = harness.simulate_groups(3, 1)
    prediction_inputs = harness.case.prediction_inputs
    operations = {
        "with_prior": lambda post: post.with_prior(harness.case.prior),
        "summary": lambda post: post.summary(0.8, stats=["mean", "sd", "median"]),
        "quantile": lambda post: post.quantile(0.25),
        "prob_above": lambda post: post.prob_above(0.4),
        "prob_below": lambda post: post.prob_below(0.4),
        "draw": lambda post: post.draw(2, seed=1, key="g"),
        "predict": lambda post: post.predict(**prediction_inputs).predict(
            using="prior", **prediction_inputs
        ),
        "draw_predictive": lambda post: post.draw_predictive(seed=1, key="g", **prediction_inputs),
        "surprise": lambda post: post.surprise(harness.observed, **prediction_inputs),
        "log_evidence": lambda post: post.log_evidence(),
    }

    def run_operations(interface):
        post = harness.call_model(
            interface, rows, marginal="log_evidence" not in harness.unsupported_operations
        )
        for name, operation in operations.items():
            if name not in harness.unsupported_operations:
                operation(post)
        return post.to_polars()

    actual, expected = run_operations(interface), run_operations(interfaces.Eager)
    metadata_columns = set(expected.columns) - set(actual.columns)
    assert all(name.startswith("pred_draw_") and "__" not in name for name in metadata_columns)
    assert_same_posterior(actual, expected.drop(metadata_columns))
    assert_only_moments_null(actual, harness.case.null_moments)
    assert not actual.select(pl.any_horizontal(pl.selectors.float().is_nan()).any()).item()
    for name in operations.keys() & harness.unsupported_operations:
        with pytest.raises(cf.ArgumentError, match=f"{name} is not defined for {harness.name}"):
            operations[name](harness.call_model(interface, rows)).to_polars()


def test_hdi_mode_and_to_scipy_are_consistent_or_raise(exact_harness):
    theta, rows, _ = exact_harness.simulate_groups(3, 5)
    post = exact_harness.build_posterior(rows, by="g")
    for of, label in exact_harness.case.true_values(theta, rows):
        of, suffix = of or label or None, f"__{label}" if label else ""
        result = post.bayes.summary(0.9, of=of)
        if label in exact_harness.case.without_scipy:
            with pytest.raises(cf.ArgumentError, match=r"to_scipy .*SciPy"):
                post.bayes.to_scipy(of=of)
        else:
            assert_close(
                post.bayes.to_scipy(of=of).ppf(0.95), result[f"post_upper_90{suffix}"], 1e-7
            )
        if label in exact_harness.case.without_mode:
            with pytest.raises(cf.ArgumentError, match="The mode"):
                result.bayes.summary(None, stats="mode", of=of)
        else:
            result = result.bayes.summary(None, stats="mode", of=of)
            assert_finite(result[f"post_mode{suffix}"])
        if label in exact_harness.case.without_hdi:
            with pytest.raises(cf.ArgumentError, match="highest-density"):
                result.bayes.summary(0.9, interval="hdi", stats=(), of=of)
            continue
        result = result.bayes.summary(0.9, interval="hdi", stats=(), of=of)
        lower, upper = (f"post_hdi_{side}_90{suffix}" for side in ("lower", "upper"))
        result = result.bayes.prob_below(lower, of=of).bayes.prob_above(upper, of=of)
        assert_close(
            result[f"post_prob_below{suffix}"] + result[f"post_prob_above{suffix}"], [0.1] * 3, 1e-6
        )
        assert result[f"post_mode{suffix}"].is_between(result[lower], result[upper]).all()
        equal_tailed = result[f"post_upper_90{suffix}"] - result[f"post_lower_90{suffix}"]
        assert_finite(result[lower], result[upper], equal_tailed)
        assert (result[upper] - result[lower] <= equal_tailed * (1 + 1e-7)).all()


def test_incremental_updates_equal_single_batch(harness, table_interface):
    _, rows, _ = harness.simulate_groups(3, 6)
    rows = rows.with_row_index("day")
    options = {
        "by": "g",
        "time": "day",
        "marginal": "log_evidence" not in harness.unsupported_operations,
    }
    first, *later_batches = rows.iter_slices(2)
    state = harness.call_model(table_interface, first, **options)
    for batch in later_batches:
        state.update(harness.call_model(table_interface, batch, **options).frame, by="g")
    assert_same_posterior(
        state.to_polars(), harness.call_model(table_interface, rows, **options).to_polars(), 1e-8
    )


@pytest.mark.parametrize("window_options", [{}, {"window": 4}, {"half_life": 3}])
def test_running_and_decay_equal_weighted_posterior(harness, table_interface, window_options):
    rows, _ = harness.simulate_one_group(8)
    rows = rows.with_columns(day=pl.Series([5, 1, 9, 2, 7, 7, 12, 8]))
    post = harness.call_model(table_interface, rows, time="day")
    if "half_life" in window_options and "decay" in harness.unsupported_operations:
        with pytest.raises(cf.ArgumentError, match=f"not defined for {harness.name}"):
            post.running(order_by="day", include_current=False, **window_options)
        return
    running = post.running(order_by="day", include_current=False, **window_options).to_polars()
    age = 9 - pl.col("day")
    weight = age.is_between(1, window_options.get("window", 99)) * 0.5 ** (
        age / window_options.get("half_life", np.inf)
    )
    expected = harness.build_posterior(rows.with_columns(w=weight), weight="w", by=[])
    assert_same_posterior(running[2].drop("obs_shared"), expected, 1e-8)
    if "half_life" in window_options:
        days = [
            harness.build_posterior(rows.filter(day=day), time="day", by="g")
            for day in (1, 2, 5, 7, 8)
        ]
        state = table_interface(days[0])
        for batch in days[1:]:
            state.update(batch, by="g", **window_options)
        assert_same_posterior(
            state.decay(to=9).to_polars().select(expected.columns), expected, 1e-8
        )


def test_check_reports_nominal_coverage_for_true_model(exact_harness):
    _, rows, _ = exact_harness.simulate_groups(150, 8)
    if exact_harness.case.remove_censoring:
        rows = rows.with_columns(**exact_harness.case.remove_censoring(rows))
    post = exact_harness.build_posterior(rows.with_row_index("day"))
    report = post.bayes.check(
        observed=exact_harness.observed,
        over="g",
        order_by="day",
        **exact_harness.case.prediction_inputs,
    )
    assert report["check_rows"].item() == 1200
    assert abs(report["check_coverage_95"] - report["check_expected_95"]).item() < 0.026
