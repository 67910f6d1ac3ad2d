"""Summaries, predictions and marginal likelihoods against SciPy, on every interface."""

import numpy as np
import polars as pl
import pytest
from scipy import integrate, stats

import conjframe as cf
from tests.support.assertions import assert_close

K, N = np.array([0, 3, 45, 700]), np.array([2, 10, 60, 9000])
COUNTS = {"k": K, "n": N, "threshold": [0.1, 0.2, 0.5, 0.08], "next": [0, 5, 40, 1000]}
BETA = stats.beta(K + 2.5, N - K + 7)
GAMMA = stats.gamma(K + 2.5, scale=1 / (N + 7))


def build_beta_posterior(interface, **options):
    return interface(COUNTS).beta_binomial("k", trials="n", prior=cf.Beta(2.5, 7), **options)


def build_gamma_posterior(interface, **options):
    return interface(COUNTS).gamma_poisson("k", "n", prior=cf.Gamma(2.5, rate=7), **options)


parametrize_posteriors = pytest.mark.parametrize(
    ("build_posterior", "distribution"),
    [(build_beta_posterior, BETA), (build_gamma_posterior, GAMMA)],
)


@parametrize_posteriors
def test_summary_matches_scipy(interface, build_posterior, distribution):
    post = (
        build_posterior(interface).summary([0.5, 0.995], stats=["mean", "sd", "median"]).to_polars()
    )
    assert_close(post["post_mean"], distribution.mean())
    assert_close(post["post_sd"], distribution.std())
    assert_close(post["post_median"], distribution.median(), 1e-10)
    for level, label in ((0.5, "50"), (0.995, "99p5")):
        for side, expected in zip(("lower", "upper"), distribution.interval(level), strict=True):
            assert_close(post[f"post_{side}_{label}"], expected, 1e-10)


@parametrize_posteriors
def test_hdi_has_requested_mass_and_equal_endpoint_densities(
    interface, build_posterior, distribution
):
    post = build_posterior(interface).summary(0.9, interval="hdi", stats="mode").to_polars()
    lower, upper, mode = post.select("^post_hdi.*$", "post_mode").to_numpy().T
    assert_close(distribution.cdf(upper) - distribution.cdf(lower), [0.9] * 4, 1e-9)
    assert_close(distribution.pdf(lower), distribution.pdf(upper), 1e-7)
    assert (
        distribution.pdf(mode)
        > np.maximum(distribution.pdf(mode * 0.9999), distribution.pdf(mode * 1.0001))
    ).all()


def test_hdi_and_mode_handle_monotone_and_flat_densities(interface):
    counts = interface({"k": [0, 4, 0], "n": [4, 4, 0]})
    post = counts.beta_binomial("k", trials="n").summary(interval="hdi", stats="mode").to_polars()
    assert_close(post["post_hdi_lower_95"], [0, stats.beta.ppf(0.05, 5, 1), None], 1e-10)
    assert_close(post["post_hdi_upper_95"], [stats.beta.ppf(0.95, 1, 5), 1, None], 1e-10)
    assert_close(post["post_mode"], [0, 1, None])


def test_u_shaped_density_has_null_mode_and_hdi(interface):
    post = interface({"k": [0]}).beta_binomial("k", trials=0, prior=cf.Beta(0.5, 0.7))
    post = post.summary(interval="hdi", stats="mode").to_polars()
    assert post.select("post_mode", "^post_hdi.*$").row(0) == (None, None, None)


@pytest.mark.parametrize(
    ("build_posterior", "prior_mean"),
    [(build_beta_posterior, 2.5 / 9.5), (build_gamma_posterior, 2.5 / 7)],
)
def test_shrinkage_equals_prior_weight_in_posterior_mean(interface, build_posterior, prior_mean):
    post = build_posterior(interface).summary(None, stats=["mean", "shrinkage"]).to_polars()
    prior_weight = post["post_shrinkage"].to_numpy()
    assert_close(post["post_mean"], prior_weight * prior_mean + (1 - prior_weight) * K / N)


@parametrize_posteriors
def test_quantile_and_tail_probabilities_match_scipy(interface, build_posterior, distribution):
    post = (
        build_posterior(interface)
        .quantile(0.025)
        .prob_above("threshold")
        .prob_below(0.3)
        .to_polars()
    )
    assert_close(post["post_quantile_2p5"], distribution.ppf(0.025), 1e-10)
    assert_close(post["post_prob_above"], distribution.sf(COUNTS["threshold"]), 1e-10)
    assert_close(post["post_prob_below"], distribution.cdf(0.3), 1e-10)


def test_tail_probabilities_handle_null_and_out_of_support_thresholds(interface):
    counts = interface({"k": [1] * 4, "x": [-1.0, 2.0, np.inf, None]})
    post = counts.beta_binomial("k").prob_above("x").prob_below("x").to_polars()
    assert_close(post["post_prob_above"], [1, 0, 0, None])
    assert_close(post["post_prob_below"], [0, 1, 1, None])


PREDICTION_SIZES = np.array([1, 5, 40, 1000])
parametrize_predictives = pytest.mark.parametrize(
    ("build_posterior", "size_parameter", "distribution"),
    [
        (build_beta_posterior, "trials", stats.betabinom(PREDICTION_SIZES, K + 2.5, N - K + 7)),
        (
            build_gamma_posterior,
            "exposure",
            stats.nbinom(K + 2.5, (N + 7) / (N + 7 + PREDICTION_SIZES)),
        ),
    ],
)


@parametrize_predictives
def test_predict_and_surprise_match_scipy(interface, build_posterior, size_parameter, distribution):
    observed = np.array([1, 0, 20, 90])
    post = build_posterior(
        lambda data: interface({**data, "size": PREDICTION_SIZES, "observed": observed})
    )
    post = (
        post.predict(level=0.8, **{size_parameter: "size"})
        .surprise("observed", **{size_parameter: "size"})
        .to_polars()
    )
    assert_close(post[f"pred_{size_parameter}"], PREDICTION_SIZES)
    assert_close(post["pred_mean"], distribution.mean())
    assert_close(post["pred_sd"], distribution.std(), 1e-10)
    assert_close(post["pred_lower_80"], distribution.ppf(0.1), 0)
    assert_close(post["pred_upper_80"], distribution.ppf(0.9), 0)
    assert_close(post["pred_log_prob"], distribution.logpmf(observed), 1e-9)
    assert_close(post["pred_prob_at_least"], distribution.sf(observed - 1), 1e-8)
    assert_close(post["pred_prob_at_most"], distribution.cdf(observed), 1e-9)


def test_non_integer_observation_has_tail_probabilities_and_null_log_prob(interface):
    post = build_beta_posterior(interface).surprise(2.5, trials=5).to_polars()
    distribution = stats.betabinom(5, K + 2.5, N - K + 7)
    assert_close(post["pred_prob_at_least"], distribution.sf(2), 1e-8)
    assert_close(post["pred_prob_at_most"], distribution.cdf(2), 1e-9)
    assert_close(post["pred_log_prob"], [None] * 4)


def test_prior_predictive_matches_scipy(interface):
    post = build_beta_posterior(interface).predict(trials=20, using="prior").to_polars()
    assert_close(post["prior_pred_upper_95"], [stats.betabinom.ppf(0.975, 20, 2.5, 7)] * 4)
    assert "pred_mean" not in post.columns


def test_predict_handles_zero_and_null_trials(interface):
    post = (
        interface({"k": [1, 1], "n": [0, None]}).beta_binomial("k").predict(trials="n").to_polars()
    )
    for name in ("pred_mean", "pred_sd", "pred_lower_95", "pred_upper_95"):
        assert_close(post[name], [0, None])


def test_predict_bounds_are_exact_for_billion_trials(interface):
    post = interface({"k": [0]}).beta_binomial("k", trials=0).predict(trials=1e9).to_polars()
    # Under a uniform prior, every count from 0 to 1e9 is equally likely.
    assert post.select("^pred_.*_95$").row(0) == (25_000_000, 975_000_000)


@pytest.mark.parametrize(
    ("build_posterior", "prior", "likelihood"),
    [
        (build_beta_posterior, stats.beta(2.5, 7), lambda k, n, p: stats.binom.pmf(k, n, p)),
        (
            build_gamma_posterior,
            stats.gamma(2.5, scale=1 / 7),
            lambda k, n, rate: stats.poisson.pmf(k, n * rate),
        ),
    ],
)
def test_log_evidence_equals_integrated_likelihood(interface, build_posterior, prior, likelihood):
    post = build_posterior(interface, marginal=True, by=[]).log_evidence().to_polars()
    integral, _ = integrate.quad(
        lambda p: prior.pdf(p) * likelihood(K, N, p).prod(), 0.05, 0.12, epsabs=0, epsrel=1e-11
    )
    assert_close(post["post_log_evidence"], np.log(integral), 1e-10)


def test_log_evidence_is_accurate_under_concentrated_prior(interface):
    post = interface({"k": [5]}).beta_binomial(
        "k", trials=10, prior=cf.Beta(1e15, 1e15), marginal=True
    )
    assert_close(post.log_evidence().to_polars()["post_log_evidence"].exp(), 252 / 1024, 1e-10)


def test_improper_posterior_returns_nulls(interface):
    post = interface({"k": [0, 3], "t": [0, 2]}).gamma_poisson("k", "t", marginal=True)
    post = post.summary().prob_above(1).draw(3).predict().draw_predictive().surprise(1)
    post = post.log_evidence().to_polars()
    results = post.select("^(post|pred)_(mean|sd|lower|upper|prob|log_prob).*$", "^.*_draw$")
    assert set(results.row(0)) == {None}
    assert None not in results.row(1)
    assert_close(post["post_log_evidence"], [None, None])


def test_with_prior_replaces_prior(interface):
    post = build_beta_posterior(interface).with_prior(cf.Beta(3, 11)).to_polars()
    assert_close(post["post_alpha"], K + 3)
    assert_close(post["post_beta"], N - K + 11)


def test_beta_binomial_accepts_failures_and_bernoulli_rows(interface):
    post = interface({"k": [3], "f": [4]}).beta_binomial("k", failures="f").to_polars()
    assert post.select("obs_trials", "post_beta").row(0) == (7, 5)
    post = interface({"hit": [True, False, True, None]}).beta_binomial("hit", by=[]).to_polars()
    assert post.select("obs_successes", "obs_trials").row(0) == (2, 3)


def test_normal_summary_matches_marginals_of_mean_and_variance(interface):
    x = np.array([3.1, 4.7, 2.2, 5.9, 4.1, 3.3, 6.0])
    post = interface({"x": x}).normal("x", by=[]).summary().summary(of="variance").to_polars()
    assert_close(
        post.select("^post_.*_95$").row(0), stats.t.interval(0.95, 6, x.mean(), stats.sem(x))
    )
    variance = stats.invgamma(3, scale=3 * x.var(ddof=1))
    assert_close(post["post_mean__variance"], variance.mean())
    assert_close(post.select("^post_.*_95__variance$").row(0), variance.interval(0.95), 1e-10)


def test_normal_from_summary_statistics_equals_raw_rows(interface):
    samples = [[1.0, 2.0, 6.0], [4.0], [0.5, 9.0]]
    rows = {"mean": [np.mean(s) for s in samples], "n": [3, 1, 2]}
    rows["sd"] = [float(np.std(s, ddof=1)) if len(s) > 1 else None for s in samples]
    post = interface(rows).normal("mean", count="n", sd="sd", by=[]).to_polars()
    all_values = np.concatenate(samples)
    assert_close(post.select("^obs_.*$").row(0), [6, all_values.mean(), 6 * all_values.var()])


def test_constant_values_have_zero_ssd(interface):
    post = interface({"x": [0.1] * 7}).normal("x", by=[]).summary().to_polars()
    assert post.select("obs_ssd", "post_lower_95").row(0) == (0, None)


def test_dirichlet_summary_matches_scipy(interface):
    votes = interface({"stars": [5.0, 5.0, 1.0, None, 3.0]})
    prior = cf.Dirichlet({5: 2, 3: 0.5, 1: 1})
    post = (
        votes.dirichlet_categorical("stars", levels=[1, 3, 5], prior=prior, by=[])
        .summary()
        .to_polars()
    )
    distribution = stats.dirichlet([2, 1.5, 4])
    assert_close(post.select("^post_mean__.*$").row(0), distribution.mean())
    assert_close(post.select("^post_sd__.*$").row(0), np.sqrt(distribution.var()))
    assert_close(post["post_upper_95__3"], stats.beta.ppf(0.975, 1.5, 6), 1e-10)


def test_distribution_methods_accept_scalars_and_columns():
    assert_close(cf.Beta(2, 50).quantile(0.975), stats.beta.ppf(0.975, 2, 50), 1e-10)
    assert isinstance(cf.Beta(2, 50).quantile(0.975), float)
    assert cf.Gamma(0.5, rate=0).mean() is None
    shapes = pl.DataFrame({"a": [2, 7, None], "b": [50, 3, 1]})
    results = shapes.select(
        q=cf.Beta("a", "b").quantile(0.975),
        bounds=cf.Gamma("a", scale=pl.col("b") * 2).interval(0.9),
        p=cf.Beta(2, 3).prob_above(1 / pl.col("b")),
    )
    assert_close(results["q"], [*stats.beta.ppf(0.975, [2, 7], [50, 3]), None], 1e-10)
    assert_close(
        results["bounds"].struct["upper"],
        [*stats.gamma.ppf(0.95, [2, 7], 0, [100, 6]), None],
        1e-10,
    )
    assert_close(results["p"], stats.beta.sf([1 / 50, 1 / 3, 1], 2, 3), 1e-10)
    with pytest.raises(cf.DataError, match="'a' must be finite and above 0"):
        pl.DataFrame({"a": [-1]}).select(cf.Beta("a", 1).mean())
