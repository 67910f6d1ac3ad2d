"""Tests against published values, and on inputs for which other libraries are inaccurate."""

import polars as pl
import pytest
from pytest import approx

import conjframe as cf
from tests.support.assertions import assert_close


def build_empty_posterior(interface, prior):
    return interface({"k": [0]}).beta_binomial("k", trials=0, prior=prior)


@pytest.mark.parametrize(
    ("a", "expected"), [(2, (48, 56)), (3, (49, 57)), (6, (52, 60)), (21, (67, 75))]
)
def test_beta_posterior_matches_openhpi_example(interface, a, expected):
    post = interface({"k": [46]}).beta_binomial("k", trials=100, prior=cf.Beta(a, a)).to_polars()
    assert post.select("post_alpha", "post_beta").row(0) == expected


def test_beta_binomial_predictive_matches_dean_example(interface):
    post = (
        interface({"k": [4], "n": [10]})
        .beta_binomial("k", trials="n")
        .predict(trials=10)
        .to_polars()
    )
    assert post.select("post_alpha", "post_beta").row(0) == (5, 7)
    assert post.select("pred_lower_95", "pred_upper_95").row(0) == (1, 8)


def test_gamma_scale_prior_matches_bakery_example(interface):
    post = interface({"pies": [6]}).gamma_poisson("pies", prior=cf.Gamma(4, scale=1)).to_polars()
    assert (post["post_shape"][0], 1 / post["post_rate"][0]) == (10, 0.5)


@pytest.mark.parametrize(
    ("prior", "expected"),
    [(cf.Beta(1, 1), (0.446, 0.415, 0.477)), (cf.Beta(97, 103), (0.453, 0.424, 0.481))],
)
def test_beta_summary_matches_bda3_placenta_previa(interface, prior, expected):
    post = interface({"girls": [437]}).beta_binomial("girls", trials=980, prior=prior)
    row = post.summary(stats="median").to_polars().select("post_median", "^post_.*_95$").row(0)
    assert tuple(round(value, 3) for value in row) == expected


def test_gamma_summary_matches_bda3_asthma(interface):
    cities = interface({"deaths": [3, 30], "exposure": [2, 20]})
    post = cities.gamma_poisson("deaths", "exposure", prior=cf.Gamma(3, rate=5))
    post = post.summary().prob_above(1).to_polars()
    assert post["post_mean"].round(2).to_list() == [0.86, 1.32]
    assert post["post_prob_above"].round(2).to_list() == [0.30, 0.93]


def test_dirichlet_draws_match_bda3_poll(interface):
    poll = interface({"vote": ["bush", "dukakis", "other"], "n": [727, 583, 137]})
    post = poll.dirichlet_categorical("vote", levels=["bush", "dukakis", "other"], count="n", by=[])
    post = post.draw(20_000, seed=1).to_polars()
    assert (post["post_draw__bush"][0] > post["post_draw__dukakis"][0]).mean() > 0.999
    # The ratio of one Dirichlet component to the sum of two has a beta distribution.
    prob_bush_leads = cf.Beta("post_alpha__bush", "post_alpha__dukakis").prob_above(0.5)
    assert round(post.select(prob_bush_leads).item(), 6) == 0.999966


def test_normal_posterior_matches_hoff_midge_wings(interface):
    wings = interface({"x": [1.64, 1.70, 1.72, 1.74, 1.82, 1.82, 1.82, 1.90, 2.08]})
    prior = cf.NormalInverseGamma(mu=1.9, kappa=1, shape=0.5, scale=0.005)
    post = wings.normal("x", prior=prior, by=[]).summary().to_polars().row(0, named=True)
    assert round(post["post_mu"], 3) == 1.814
    assert round(post["post_scale"] / post["post_shape"], 3) == 0.015
    assert (round(post["post_lower_95"], 5), round(post["post_upper_95"], 5)) == (1.72678, 1.90122)


@pytest.mark.parametrize(
    ("a", "b", "p", "expected"),
    [
        (1000, 9091, 0.975, 0.10500247182302),
        (1000, 1e9, 0.025, 9.38972108556396e-7),
        (75, 66334470, 0.9999999999997369, 2.34362080298239e-6),
        (1e11, 1e13, 0.995, 0.00990107034734029),
        (0.01, 5, 0.025, 7.8036017356294e-162),
    ],
)
def test_beta_quantile_is_accurate_at_extreme_shapes(interface, a, b, p, expected):
    post = build_empty_posterior(interface, cf.Beta(a, b)).quantile(p).to_polars()
    assert_close(post.select("^post_quantile.*$").to_series(), expected, rtol=1e-10)
    assert_close(cf.Beta(a, b).quantile(p), expected, rtol=1e-10)


def test_float32_input_gives_exact_median(interface):
    counts = pl.DataFrame({"k": [4.0], "n": [8.0]}).cast(pl.Float32)
    assert_close(
        interface(counts)
        .beta_binomial("k", trials="n")
        .quantile(0.5)
        .to_polars()["post_quantile_50"],
        0.5,
    )


def test_beta_cdf_is_accurate_at_large_shapes(interface):
    assert_close(
        build_empty_posterior(interface, cf.Beta(1e8, 1e8))
        .prob_below(0.5)
        .to_polars()["post_prob_below"],
        0.5,
        1e-10,
    )


def test_gamma_quantile_is_accurate_below_shape_one(interface):
    post = interface({"k": [0]}).gamma_poisson("k").quantile(0.01).to_polars()
    assert_close(post["post_quantile_1"], 7.8543928954851e-5, rtol=1e-10)


def test_predictive_tail_is_accurate_far_from_mean(interface):
    post = build_empty_posterior(interface, cf.Beta(2, 200)).surprise(91, trials=100).to_polars()
    assert_close(post["pred_prob_at_least"], 2.60273292387e-65, rtol=1e-10)


def test_predictive_mass_is_accurate_at_large_shapes(interface):
    post = build_empty_posterior(interface, cf.Beta(1e15, 1e15)).surprise(5, trials=10).to_polars()
    assert_close(post["pred_log_prob"].exp(), 0.24609375, rtol=1e-10)


def test_predictive_interval_scales_with_exposure(interface):
    post = interface({"k": [0]}).gamma_poisson("k", 0, prior=cf.Gamma(2, rate=1))
    assert post.predict(exposure=10).to_polars().select("^pred_.*_95$").row(0) == (2, 57)


def test_normal_scale_is_accurate_at_large_offset(interface):
    prior = cf.NormalInverseGamma(1e9, 1, 1, 1)
    post = interface({"x": [1e9 - 1, 1e9, 1e9 + 1]}).normal("x", prior=prior, by=[]).to_polars()
    assert_close(post["post_scale"], 2)


def test_normal_default_prior_gives_student_t_interval(interface):
    post = interface({"x": [1000, 1001, 1002]}).normal("x", by=[]).summary().to_polars()
    assert post.select("^post_.*_95$").row(0) == approx((998.516, 1003.484), rel=5e-7)


@pytest.mark.parametrize("dtype", [pl.Int64, pl.UInt32, pl.UInt8])
def test_successes_above_trials_raise_error(interface, dtype):
    with pytest.raises(cf.DataError, match="k = 5, n = 3"):
        interface(pl.DataFrame({"k": [5], "n": [3]}).cast(dtype)).beta_binomial(
            "k", trials="n"
        ).to_polars()
