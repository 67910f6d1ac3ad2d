"""Tests that a fit with frequency weights equals a fit on repeated rows."""

import tracemalloc

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from conjframe._fitting.fit import FREQUENCY_WEIGHTS, Fit
from tests.fitting.test_estimates import MODEL_CALLS, simulate_groups

ALL_MODEL_CALLS = MODEL_CALLS | {
    "log_normal": lambda d: d.bayes.normal("y", count="n", sd="sd").rename(
        {"obs_mean": "obs_log_mean", "obs_ssd": "obs_log_ssd"}
    )
}
OPTIONS = [
    {},
    {"method": "mle"},
    {"by": "g", "covariates": "x"},
    {"by": "g", "covariates": "x", "method": "mle"},
    {"by": ["g", "h"], "nested": True},
    {"by": ["g", "h"], "nested": True, "covariates": "x"},
    {"by": "row"},
]


@pytest.fixture
def weighted_fit(monkeypatch):
    """Return `fit_prior` with frequency weights from a column, as the SQL backends supply them."""

    def fit_prior(post, **options):
        get_inputs = Fit.get_inputs
        with monkeypatch.context() as patch:
            patch.setattr(
                Fit, "get_inputs", lambda fit: get_inputs(fit) | {FREQUENCY_WEIGHTS: "frequency"}
            )
            return post.bayes.fit_prior(**options)

    return fit_prior


def make_weighted_groups():
    row = pl.int_range(60)
    return simulate_groups(60).with_columns(
        # Some rows have no observations, and stratum 3 has one distinct row.
        pl.when(row % 13 != 5).then(pl.col("n", "k", "t", "y", "a", "b", "c")),
        h=pl.when(row == 7).then(3).otherwise(row % 3),
        row=row,
        frequency=np.random.default_rng(0).choice([1, 1, 2, 9], 60),
    )


@pytest.mark.parametrize("model", ALL_MODEL_CALLS)
@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_weighted_fit_equals_fit_on_repeated_rows(weighted_fit, model, options):
    post = ALL_MODEL_CALLS[model](make_weighted_groups())
    repeated = post[np.repeat(np.arange(len(post)), post["frequency"])]
    expected = repeated.bayes.fit_prior(**options)
    assert "fitted" in expected["prior_status"]
    assert_frame_equal(weighted_fit(post, **options), expected, rel_tol=1e-9, abs_tol=1e-13)


def test_weighted_fit_detects_boundary(weighted_fit):
    post = pl.DataFrame({"k": [9, 10, 11], "frequency": [3, 5, 2]}).bayes.beta_binomial(
        "k", trials=99
    )
    assert weighted_fit(post, method="mle").select("prior_status", "prior_groups").rows() == [
        ("boundary", 10)
    ]


def test_weighted_fit_accepts_empty_table(weighted_fit):
    post = MODEL_CALLS["binomial"](make_weighted_groups()).clear()
    assert_frame_equal(weighted_fit(post, covariates="x"), post.bayes.fit_prior(covariates="x"))


@pytest.mark.parametrize("model", ["binomial", "poisson", "known_variance", "dirichlet"])
def test_peak_memory_is_independent_of_weights(weighted_fit, model):
    post = MODEL_CALLS[model](simulate_groups()).with_columns(frequency=10**9)
    tracemalloc.start()
    priors = weighted_fit(post)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 1e6
    # Equal weights do not change the maximum, and large ones make the adjustment negligible.
    mle = post.bayes.fit_prior(method="mle").with_columns(pl.col("prior_groups") * 10**9)
    assert_frame_equal(priors, mle, rel_tol=1e-6)
