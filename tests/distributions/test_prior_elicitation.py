"""Tests of priors specified by a mean, sd, strength or interval, against SciPy."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from scipy import special, stats

import conjframe as cf
from tests.support.assertions import assert_close


@pytest.mark.parametrize("family", [cf.Beta, cf.Gamma, cf.Normal])
def test_from_mean_matches_mean_and_sd(family):
    frozen = family.from_mean(0.04, sd=0.015).to_scipy()
    assert_close([frozen.mean(), frozen.std()], [0.04, 0.015])


def test_strength_equals_prior_sample_size():
    rows = pl.DataFrame({"x": [10.0], "n": [50]})
    posteriors = [
        rows.bayes.beta_binomial("x", trials="n", prior=cf.Beta.from_mean(0.1, strength=50)),
        rows.bayes.gamma_poisson("x", "n", prior=cf.Gamma.from_mean(0.1, strength=50)),
        rows.bayes.gamma_poisson("x", "n", prior=cf.Gamma.from_mean(0.1, events=5)),
        rows.bayes.normal_known_variance(
            0.2, sd=3, count="n", prior=cf.Normal.from_mean(0.1, sd=3, strength=50)
        ),
    ]
    for post in posteriors:
        assert_close(post.bayes.summary(stats=["mean", "shrinkage"]).row(0)[-4:-2], [0.15, 0.5])


#: Hexadecimal seeds. Without them, the Hypothesis examples depend on the test's name and source.
INTERVAL_SEEDS = {
    cf.Beta: (
        "acba170e97b7959b31e36ee97861eb622c454f79098d5677"
        "62f0723233f52e24d217f87510e728293ea1c41a54780138"
    ),
    cf.Gamma: (
        "551869e1a5f9b3be5208c5b3b113a7a4b486bcc40ec31dee"
        "5b4760eeed82c788c30ff08af5b851d3d9d4f5c3d678a4cf"
    ),
    cf.Normal: (
        "3d91ff78b3778eca771610ce778c233522350a95a1d8b671"
        "c3930a42791259fd387803d0ee7579da5cdd524aab02bddf"
    ),
}


def assert_interval_matches(family, bounds, level):
    frozen = family.from_interval(*bounds, level).to_scipy()
    assert_close([frozen.cdf(bounds[0]), frozen.sf(bounds[1])], [(1 - level) / 2] * 2, 1e-6)


@pytest.mark.parametrize(
    ("family", "link"), [(cf.Beta, special.expit), (cf.Gamma, np.exp), (cf.Normal, lambda x: x)]
)
def test_from_interval_matches_tail_probabilities(family, link):
    @seed(int(INTERVAL_SEEDS[family], 16))
    @settings(max_examples=60)
    @given(
        lower=st.floats(-20, 5),
        log_width=st.floats(-3, 1.1),
        level=st.sampled_from([0.2, 0.5, 0.9, 0.95, 0.999]),
    )
    def check_interval(lower, log_width, level):
        assert_interval_matches(family, link(np.array([lower, lower + 10**log_width])), level)

    check_interval()


@pytest.mark.xfail(
    reason="the solver does not converge, although Beta(0.0612, 0.0409) has this interval",
    raises=cf.ArgumentError,
    strict=True,
)
def test_beta_from_interval_solves_wide_interval_at_low_level():
    assert_interval_matches(cf.Beta, special.expit([0.0, 10.0]), 0.2)


def test_column_arguments_give_one_prior_per_row(table_interface):
    rows = {"k": [0, 0], "low": [0.02, 0.3], "high": [0.06, 0.9]}
    post = table_interface(rows).beta_binomial(
        "k", trials=0, prior=cf.Beta.from_interval("low", "high", 0.9)
    )
    shapes = post.to_polars().select("prior_alpha", "prior_beta").to_numpy().T
    assert_close(np.ravel(stats.beta.interval(0.9, *shapes)), [0.02, 0.3, 0.06, 0.9], 1e-8)
    post = (
        table_interface(rows)
        .gamma_poisson("k", by="low", prior=cf.Gamma.from_mean("low", sd=0.01))
        .to_polars()
    )
    assert_close(post["prior_shape"], [4, 900])
    with pytest.raises(cf.DataError, match=r"lower = .*must be below upper"):
        table_interface(rows).beta_binomial(
            "k", prior=cf.Beta.from_interval("high", "low")
        ).to_polars()


def test_prior_with_column_arguments_returns_expressions():
    prior = cf.Beta.from_mean("m", strength=10)
    assert repr(prior) == "Beta.from_mean(mean='m', strength=10)"
    assert_close(pl.DataFrame({"m": [0.2, None]}).select(prior.mean()).to_series(), [0.2, None])


@pytest.mark.parametrize(
    ("make_prior", "message"),
    [
        (lambda: cf.Beta.from_mean(0.1, sd=0.4), r"sd must be below sqrt"),
        (lambda: cf.Beta.from_mean(4, strength=10), "mean must be strictly between 0 and 1"),
        (lambda: cf.Beta.from_mean(0.1), "exactly one of strength=, sd="),
        (lambda: cf.Beta.from_interval(2, 6), "lower must be strictly between 0 and 1"),
        (lambda: cf.Beta.from_interval(0.1, 0.2, 90), "write 0.9"),
        (lambda: cf.Gamma.from_interval(0, 3), "lower must be finite and above 0"),
        (lambda: cf.Gamma.from_interval(1e-300, 1e300, 0.01), "too extreme to match"),
        (lambda: cf.Normal.from_interval(3, 3), "lower must be below upper"),
        (lambda: cf.Normal(0, 0), "sigma must be above 0"),
    ],
)
def test_infeasible_arguments_raise_error(make_prior, message):
    with pytest.raises(cf.ConjframeError, match=message):
        make_prior()


def test_prior_draws_follow_distribution():
    prior = cf.Gamma.from_mean(3, sd=2)
    assert stats.kstest(prior.draw(5000, seed=1), stats.gamma(2.25, scale=4 / 3).cdf).pvalue > 1e-3
    assert prior.draw(seed=1) == prior.draw(2, seed=1)[0]


def test_alternative_parameterisations_are_equivalent():
    # df * variance / sigma^2 is chi-squared.
    expected = 4 * 9 / stats.chi2.ppf(0.1, 4)
    assert_close(cf.InverseGamma.from_chi_squared(4, 9).quantile(0.9), expected, 1e-10)
    joint = cf.NormalInverseGamma.from_chi_squared(0, 1, 4, 9)
    assert_close(joint.quantile(0.9, of="variance"), expected, 1e-10)
    assert_close(cf.InverseGamma.from_precision(2, rate=18).quantile(0.9), expected, 1e-10)
