"""Conformance of every model on each engine, against its likelihood and against Polars."""

import re

import polars as pl
import pytest

import conjframe as cf
from conjframe._models.registry import MODELS
from tests.models import test_conformance as suite
from tests.support import interfaces
from tests.support.assertions import assert_only_moments_null, assert_same_posterior
from tests.support.harness import ModelHarness

#: Models whose update factorizes a matrix, which requires a kernel on Arrow batches.
FACTORIZATION_MODELS = {"linear_regression", "multivariate_normal_known_covariance"}
#: Models whose posterior or predictive moments require a factorization or quadrature.
KERNEL_MOMENT_MODELS = {"beta", "gamma_known_rate"} | {
    name for name in MODELS if name.startswith(("multivariate", "von_mises"))
}


class EngineHarness(ModelHarness):
    def __init__(self, name, engine):
        super().__init__(name)
        self.engine = engine
        self.local_harness = ModelHarness(name)
        self.marginal = "log_evidence" not in self.unsupported_operations
        self.supports_row_wise = engine.runs_kernels or name not in FACTORIZATION_MODELS

    def build_posterior(self, rows, **options):
        return self.call_model(self.engine, rows, **options).to_polars()

    def assert_matches_polars(self, rows, run_pipeline, rtol=1e-9):
        actual = run_pipeline(self.engine, rows).to_polars()
        assert_same_posterior(actual, run_pipeline(interfaces.Eager, rows).to_polars(), rtol, 1e-13)
        assert not actual.select(pl.any_horizontal(pl.selectors.float().is_nan()).any()).item()
        return actual


@pytest.fixture(params=sorted(MODELS), scope="module")
def harness(request, engine):
    return EngineHarness(request.param, engine)


def test_posterior_satisfies_bayes_theorem(harness):
    if harness.case.is_exact:
        suite.test_posterior_satisfies_bayes_theorem(harness)
    else:
        rows, _ = harness.simulate_one_group(30)
        harness.assert_matches_polars(
            rows, lambda interface, rows: harness.call_model(interface, rows, by=[])
        )


def build_rows_with_invalid_values(harness):
    """Build three groups, with null weights in one, a null key, and rows outside the support."""
    _, rows, new_row = harness.simulate_groups(3, 6)
    weights = pl.when(pl.col("g") != 1).then(pl.int_range(pl.len()) % 4 / 2)
    invalid_rows = [
        new_row.with_columns(
            **{name: pl.lit(value, pl.Float64) for name, value in overrides.items()}
        )
        for overrides in harness.case.invalid_rows
    ]
    rows = pl.concat([rows, *invalid_rows], how="vertical_relaxed")
    return rows.with_columns(w=weights, g=pl.when(pl.col("g") != 2).then("g").cast(pl.Int64))


def test_weights_nulls_skipped_rows_and_default_prior_match_polars(harness):
    def run_pipeline(interface, rows):
        return harness.call_model(interface, rows, by="g", weight="w", invalid="skip", prior=None)

    harness.assert_matches_polars(build_rows_with_invalid_values(harness), run_pipeline)


def test_pooled_moments_match_polars(harness):
    _, rows, _ = harness.simulate_groups(3, 6)
    prediction_inputs = {
        k: 2 if isinstance(v, str) else v for k, v in harness.case.prediction_inputs.items()
    }
    prediction_inputs |= (
        {"features": dict.fromkeys(harness.case.args[1], 2)}
        if "features" in MODELS[harness.name].prediction_inputs
        else {}
    )

    def run_pipeline(interface, rows):
        if not harness.supports_row_wise:
            return harness.call_model(interface, rows, by="g").pool(by=[])
        post = harness.call_model(interface, rows).pool(by="g")
        if harness.engine.runs_kernels or harness.name not in KERNEL_MOMENT_MODELS:
            return post.summary(None).predict(level=None, **prediction_inputs)
        if interface is harness.engine:
            with pytest.raises(cf.ArgumentError, match=r"needs .* table.to_polars\(\)"):
                post.summary(None).predict(level=None, **prediction_inputs)
            return post
        return post.summary(None)

    actual = run_pipeline(harness.engine, rows).to_polars()
    assert_same_posterior(
        actual, run_pipeline(interfaces.Eager, rows).to_polars().select(actual.columns), 1e-9, 1e-13
    )
    assert_only_moments_null(actual, harness.case.null_moments)


def test_value_outside_support_raises_same_error_as_polars(harness):
    rows, new_row = harness.simulate_one_group(3)
    for overrides in harness.case.invalid_rows[:1]:
        invalid_rows = new_row.with_columns(
            **{k: pl.lit(value, pl.Float64) for k, value in overrides.items()}
        )
        combined = pl.concat([rows, invalid_rows], how="vertical_relaxed")
        with pytest.raises(cf.DataError, match=r"^Column '.+' must") as local_error:
            harness.local_harness.call_model(interfaces.Lazy, combined, by="g").to_polars()
        with pytest.raises(Exception, match=re.escape(str(local_error.value).partition(",")[0])):
            harness.build_posterior(combined, by="g")


def test_update_equals_single_call(harness):
    _, rows, _ = harness.simulate_groups(3, 6)
    rows, options = rows.with_row_index("day"), {"by": "g", "time": "day"}
    state, batch = (
        harness.engine(harness.local_harness.build_posterior(part, **options))
        for part in (rows[:2], rows[2:])
    )
    expected = harness.local_harness.build_posterior(rows, **options)
    actual = state.update(batch.frame, by="g").to_polars().sort("g")
    assert_same_posterior(actual, expected.cast(actual.select(expected.columns).schema), 1e-9)


def test_kernel_results_match_polars(harness):
    _, rows, _ = harness.simulate_groups(3, 1)
    prediction_inputs = harness.case.prediction_inputs
    post = harness.local_harness.build_posterior(rows, marginal=harness.marginal)
    if not harness.engine.runs_kernels:
        with pytest.raises(cf.ArgumentError, match=r"summary needs .* table.to_polars\(\)"):
            harness.engine(post).summary()
        return

    def run_pipeline(interface, post):
        return interface(post).summary(0.8).draw(2, seed=1, key="g").predict(**prediction_inputs)

    assert_only_moments_null(
        harness.assert_matches_polars(post, run_pipeline), harness.case.null_moments
    )
