"""Model-specific tests of the scalar models, beyond the conformance suite."""

from datetime import timedelta

import mpmath
import numpy as np
import polars as pl
import pytest
from scipy import stats

import conjframe as cf
from tests.support.assertions import assert_close, assert_same_posterior


def test_gamma_exponential_update_matches_closed_form(interface):
    post = interface({"t": [10, 20, 30]}).gamma_exponential("t", prior=cf.Gamma(2, rate=1), by=[])
    assert post.to_polars().select("post_shape", "post_rate").row(0) == (5, 61)


def test_observed_duration_is_converted_to_model_unit(interface):
    durations = [timedelta(minutes=30), timedelta(hours=3)]
    post = (
        interface({"t": durations})
        .gamma_exponential("t", unit="h", by=[])
        .surprise(timedelta(days=1))
    )
    assert_close(post.to_polars()["pred_prob_at_least"], stats.lomax.sf(24, 2, scale=3.5))


def test_hypergeometric_mean_matches_reference_value(interface):
    post = interface({"k": [3]}).hypergeometric("k", 5, 20).summary().to_polars()
    assert round(post["post_mean"].item(), 3) == 11.571


def test_hypergeometric_matches_enumeration(interface):
    """Take samples of 5 and then 4 items from a population of 20, without replacement."""
    total = np.arange(21)
    joint = stats.betabinom.pmf(total, 20, 2, 3.5) * stats.hypergeom.pmf(3, 20, total, 5)
    joint *= np.nan_to_num(stats.hypergeom.pmf(1, 15, total - 3, 4))
    mass = joint / joint.sum()
    post = interface({"k": [3, 1], "n": [5, 4]})
    post = post.hypergeometric("k", "n", 20, prior=cf.Beta(2, 3.5), marginal=True, by=[])
    post = post.summary(0.8, stats=["mean", "mode"]).prob_above(9).prob_below(9).log_evidence()
    post = post.surprise(2, trials=6).to_polars()
    assert_close(post["post_mean"], mass @ total)
    assert_close(post["post_mode"], mass.argmax())
    assert_close(post.select("^post_.*_80$").row(0), np.searchsorted(mass.cumsum(), [0.1, 0.9]))
    assert_close(post.select("^post_prob.*$").row(0), [mass[10:].sum(), mass[:9].sum()], 1e-10)
    assert_close(post["post_log_evidence"], np.log(joint.sum()), 1e-10)
    predictive_mass = np.nan_to_num(stats.hypergeom.pmf(2, 11, total - 4, 6))
    assert_close(post["pred_log_prob"].exp(), mass @ predictive_mass, 1e-10)


def test_hypergeometric_prior_covers_full_population():
    post = pl.DataFrame({"k": [3]}).bayes.hypergeometric("k", 5, 20)
    assert_close(post.bayes.to_scipy(using="prior").pmf(0), 1 / 21)


def test_sample_larger_than_population_raises_error(interface):
    with pytest.raises(cf.DataError, match=r"contain 24 items.*only 20"):
        interface({"k": [3, 3]}).hypergeometric("k", 12, 20, by=[]).to_polars()
    with pytest.raises(cf.DataError, match=r"trials= requests 9 items.*only 8"):
        interface({"k": [3]}).hypergeometric("k", 12, 20).predict(trials=9).to_polars()


def test_geometric_counts_failures_before_first_success(interface):
    post = interface({"k": [0, 2, 5]}).beta_geometric("k", by=[]).surprise(0).to_polars()
    assert post.select("post_alpha", "post_beta").row(0) == (4, 8)
    assert_close(post["pred_log_prob"].exp(), 4 / 12)


def test_unequal_or_invalid_known_constants_raise_error(table_interface):
    rows = {"x": [1.0, 2.0], "shape": [2, 3]}
    with pytest.raises(cf.DataError, match="differ in obs_known_shape"):
        table_interface(rows).gamma_known_shape("x", "shape", by=[]).to_polars()
    with pytest.raises(cf.ArgumentError, match="`shape` must be finite and above 0"):
        table_interface(rows).gamma_known_shape("x", 0)


@pytest.mark.parametrize(
    ("model", "constants", "sd_argument"),
    [("normal_known_mean", {"mean": 2}, {"sd": "sd"}), ("normal_known_variance", {"sd": 3}, {})],
)
def test_aggregated_input_equals_raw_rows(interface, model, constants, sd_argument):
    x = np.array([1.0, 2.5, 7.0])
    sample = interface({"x": [x.mean()], "n": [3], "sd": [x.std(ddof=1)]})
    summarised = getattr(sample, model)("x", count="n", **constants, **sd_argument).to_polars()
    assert_same_posterior(
        summarised, getattr(interface({"x": x}), model)("x", by=[], **constants).to_polars()
    )


@pytest.mark.parametrize("shape", [1.3, 40, 150, 300, 1e6, 1e13])
@pytest.mark.parametrize("weibull_shape", [0.5, 2, 9])
def test_weibull_scale_moments_match_mpmath(shape, weibull_shape):
    prior = cf.InverseGamma(shape + 2 / weibull_shape, 5)
    post = pl.DataFrame({"t": [None]}).bayes.weibull_known_shape("t", weibull_shape, prior=prior)
    with mpmath.workdps(60):
        a, q = mpmath.mpf(post["post_shape"].item()), 1 / mpmath.mpf(weibull_shape)
        first, second = (5 ** (j * q) * mpmath.gammaprod([a - j * q], [a]) for j in (1, 2))
        expected = [float(first), float(mpmath.sqrt(second - first**2))]
    assert_close(post.bayes.summary(None).select("post_mean", "post_sd").row(0), expected, 1e-9)


def test_undefined_moment_is_null(interface):
    post = interface({"x": [1.0, 3.0, 9.0]}).log_normal("x", by=[]).summary().predict().to_polars()
    assert post.select("post_sd", "pred_mean", "pred_sd").row(0) == (None, None, None)
    assert 0 < post["pred_lower_95"].item() < 3 < post["pred_upper_95"].item()


def test_known_variance_prediction_requires_sd(interface):
    with pytest.raises(cf.ArgumentError, match="needs sd="):
        interface({"x": [1.0]}).normal_known_variance("x", 2).predict().to_polars()


@pytest.mark.parametrize("by", [None, "g"])
def test_row_with_null_constant_is_skipped(table_interface, by):
    rows = {"g": [1, 1, 1], "x": [1.0, None, 5.0], "shape": [2, None, None]}
    post = table_interface(rows).gamma_known_shape("x", "shape", by=by).pool(by="g").to_polars()
    assert post.select("obs_count", "obs_total", "post_shape").row(0) == (1, 1, 2)
