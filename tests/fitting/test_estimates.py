"""Tests of empirical Bayes estimates against published values, SciPy's optimizer and simulation."""

import tracemalloc
from itertools import product

import mpmath
import numpy as np
import polars as pl
import pytest
from scipy import optimize, special, stats

import conjframe as cf
from benchmarks import coverage
from conjframe._fitting import newton
from conjframe._fitting.groups import WeightedGroups
from conjframe._fitting.histogram import CountHistogram
from conjframe._fitting.likelihoods.normal_kappa import KappaBoundObjective
from tests.support.assertions import assert_close, assert_same_posterior

METHODS = ["adjusted", "mle"]
LEVELS = ["c", "a", "b"]


def simulate_groups(group_count=40, seed=3):
    rng = np.random.default_rng(seed)
    n, x = rng.integers(3, 90, group_count), rng.normal(size=group_count)
    sigma = np.exp(rng.normal(0, 0.5, group_count))
    proportions = rng.dirichlet([2, 3, 5], group_count) * np.exp(np.outer(x, [0.5, 0, -0.3]))
    return pl.DataFrame(
        {
            "g": np.arange(group_count) % 2,
            "n": n,
            "x": x,
            "t": n * rng.uniform(0.5, 2, group_count),
            "k": rng.binomial(n, special.expit(rng.normal(0.6 * x - 1, 0.7))),
            "y": rng.normal(7 + x, sigma * np.sqrt(0.5 + 1 / n)),
            "sd": sigma * np.sqrt(rng.chisquare(n - 1) / (n - 1)),
            **dict(
                zip(
                    LEVELS,
                    rng.multinomial(n, proportions / proportions.sum(1)[:, None]).T,
                    strict=True,
                )
            ),
        }
    )


GROUPS = simulate_groups()
MODEL_CALLS = {
    "binomial": lambda d, **kw: d.bayes.beta_binomial("k", trials="n", **kw),
    "poisson": lambda d, **kw: d.bayes.gamma_poisson("k", "t", **kw),
    "exponential": lambda d, **kw: d.bayes.gamma_exponential("t", "k", **kw),
    "known_variance": lambda d, **kw: d.bayes.normal_known_variance("y", sd="sd", count="n", **kw),
    "normal": lambda d, **kw: d.bayes.normal("y", count="n", sd="sd", **kw),
    "dirichlet": lambda d, **kw: d.bayes.dirichlet_multinomial(LEVELS, **kw),
}
parametrize_models = pytest.mark.parametrize("model", MODEL_CALLS)


def compute_reference_likelihood(model, data, means, log_parameters):
    """Return each group's prior parameters and log likelihood, computed with scipy.stats."""
    k, n, t, y, sd = (data[name].to_numpy() for name in ("k", "n", "t", "y", "sd"))
    location, (strength, *others) = means[0], np.exp(log_parameters)
    if model == "binomial":
        prior = special.expit(location) * strength, special.expit(-location) * strength
        return prior, stats.betabinom.logpmf(k, n, *prior)
    if model in ("poisson", "exponential"):
        rate = strength / np.exp(location)
        return (strength, rate), stats.nbinom.logpmf(k, strength, rate / (rate + t))
    if model == "known_variance":
        return (location, strength), stats.norm.logpdf(
            y, location, np.hypot(strength, sd / np.sqrt(n))
        )
    if model == "normal":
        shape, scale = others
        log_ssd_density = stats.betaprime.logpdf(
            sd**2 * (n - 1), (n - 1) / 2, shape, scale=2 * scale
        )
        variance = (2 * scale + sd**2 * (n - 1)) / (2 * shape + n - 1) * (1 / strength + 1 / n)
        mean = stats.t.logpdf(y, 2 * shape + n - 1, location, np.sqrt(variance))
        return (location, strength, shape, scale), log_ssd_density + mean
    alpha = special.softmax([0 * location, *means], axis=0) * strength
    return alpha, stats.dirichlet_multinomial.logpmf(data[LEVELS].to_numpy(), alpha.T, n)


def select_prior_parameters(frame):
    return frame.select(pl.selectors.starts_with("prior_") - pl.selectors.string())


@parametrize_models
@pytest.mark.parametrize("covariates", [[], ["x"]])
def test_maximum_likelihood_matches_scipy_optimiser(model, covariates):
    design = np.array([np.ones(len(GROUPS)), *(GROUPS[name] for name in covariates)])
    coefficient_count = len(design) * (2 if model == "dirichlet" else 1)

    def evaluate_likelihood(theta):
        return compute_reference_likelihood(
            model,
            GROUPS,
            theta[:coefficient_count].reshape(-1, len(design)) @ design,
            theta[coefficient_count:],
        )

    start = np.zeros(coefficient_count + (3 if model == "normal" else 1))
    start[0] = 7 * (model in ("known_variance", "normal"))
    optimum = optimize.minimize(
        lambda theta: -evaluate_likelihood(theta)[1].sum(), start, jac="3-point", tol=1e-7
    )
    fitted = MODEL_CALLS[model](GROUPS, prior=cf.Fit(covariates=covariates, method="mle"))
    assert set(fitted["prior_status"]) == {"fitted"}
    for actual, expected in zip(
        select_prior_parameters(fitted), evaluate_likelihood(optimum.x)[0], strict=True
    ):
        assert_close(actual, np.broadcast_to(expected, len(GROUPS)), rtol=2e-6)


def test_pump_failure_prior_matches_published_values(interface):
    pumps = {
        "failures": [5, 1, 5, 14, 3, 19, 1, 1, 4, 22],
        "hours": [94.3, 15.7, 62.9, 126, 5.24, 31.4, 1.05, 1.05, 2.1, 10.5],
    }
    post = (
        interface(pumps).gamma_poisson("failures", "hours", prior=cf.Fit(method="mle")).to_polars()
    )
    assert post.select("prior_shape", "prior_rate").row(0) == pytest.approx(
        (0.823, 1.261), abs=1e-3
    )


def test_eight_schools_fit_approximates_hierarchical_model():
    y, se = np.array([[28.0, 8, -3, 7, -1, 1, 18, 12], [15, 10, 16, 11, 9, 11, 10, 18]])
    mu, tau = np.meshgrid(np.linspace(-60, 80, 281), np.linspace(0.05, 80, 800))
    mu, tau = mu.reshape(-1, 1), tau.reshape(-1, 1)
    weights = special.softmax(stats.norm.logpdf(y, mu, np.hypot(tau, se)).sum(axis=1))
    variance = 1 / (tau**-2 + se**-2)
    means = variance * (mu / tau**2 + y / se**2)
    mean = weights @ means
    sd = np.sqrt(weights @ (variance + means**2) - mean**2)

    schools = pl.DataFrame({"y": y, "se": se}).bayes.normal_known_variance("y", sd="se")
    fitted = schools.bayes.with_prior(cf.Fit())
    assert (np.abs(fitted["post_mu"].to_numpy() - mean) < 0.5 * sd).all()
    assert (fitted["post_sigma"].to_numpy() / sd).tolist() == pytest.approx([1.15] * 8, abs=0.15)
    mle = schools.bayes.with_prior(cf.Fit(method="mle"))
    assert set(mle["prior_status"]) == {"boundary"}
    assert mle["post_sigma"].max() < 0.01


@pytest.mark.parametrize("model", coverage.MODELS)
def test_intervals_reach_nominal_coverage(model):
    for group_count, variance_ratio in product(
        coverage.GROUP_COUNTS, coverage.VARIANCE_RATIOS.values()
    ):
        unpooled = coverage.simulate_posteriors(
            model, group_count, variance_ratio, table_count=max(4000 // group_count, 12)
        )
        coverage_rate, width = coverage.compute_coverage(unpooled, "adjusted")
        assert coverage_rate >= 0.92, (group_count, variance_ratio)
        assert width < (0.95 if variance_ratio > 1 else 0.8), (group_count, variance_ratio)


@pytest.mark.parametrize("noise", coverage.NOISE_SD_SAMPLERS)
@pytest.mark.parametrize("scales_with_noise", [False, True])
def test_intervals_reach_nominal_coverage_under_heteroscedasticity(noise, scales_with_noise):
    for variance_ratio in (5, 0.2):
        unpooled = coverage.simulate_heteroscedastic_posteriors(
            noise, 200, variance_ratio, table_count=40, scales_with_noise=scales_with_noise
        )
        coverage_rate, width = coverage.compute_coverage(unpooled, "adjusted")
        assert coverage_rate > 0.94
        assert width < (0.95 if variance_ratio > 1 else 0.7)
        assert (
            coverage.compute_coverage(unpooled, "adjusted", coverage.LOWEST_VARIANCE_QUINTILE)[0]
            > 0.9
        )


def test_kappa_bound_derivatives_match_weighted_student_t():
    rng = np.random.default_rng(0)
    count, shape, precision = rng.uniform(0.5, 9, (3, 7))
    obs = {"count": count, "shape": shape, "precision": precision, "gap": rng.normal(size=7)}
    logs = 0.4 + 1e-3 * np.array([-1, 0, 1])
    scales = np.sqrt((np.exp(-logs[:, None]) + 1 / count) / precision)
    low, middle, high = stats.t.logpdf(obs["gap"], 2 * shape, scale=scales) @ precision
    objective = KappaBoundObjective(obs, WeightedGroups(np.array([7])), ())
    low_point, middle_point, high_point = (
        objective.evaluate_objective(np.array([[log]])) for log in logs
    )
    actual = (
        np.r_[
            high_point.value - low_point.value, middle_point.gradient[0], middle_point.hessian[0, 0]
        ]
        * precision.mean()
    )
    assert_close(
        actual, [high - low, (high - low) / 2e-3, (high - 2 * middle + low) / 1e-6], rtol=1e-5
    )


@parametrize_models
def test_adjusted_fit_converges_to_maximum_likelihood(model):
    post = MODEL_CALLS[model](simulate_groups(20_000), prior=cf.Fit(covariates="x"))
    mle = post.bayes.with_prior(cf.Fit(covariates="x", method="mle"))
    assert_close(
        select_prior_parameters(post).row(0),
        select_prior_parameters(mle).row(0),
        rtol=0.04 if model == "normal" else 2e-3,
    )


@parametrize_models
@pytest.mark.parametrize("options", [{}, {"method": "mle"}, {"covariates": ["x", "n"]}])
def test_stratum_fit_is_independent_of_other_strata(model, options):
    combined = MODEL_CALLS[model](GROUPS, prior=cf.Fit(by="g", **options))
    separate = MODEL_CALLS[model](GROUPS.filter(g=1), prior=cf.Fit(**options))
    assert_same_posterior(combined.filter(g=1), separate, rtol=1e-7)


@parametrize_models
@pytest.mark.parametrize("options", [{"method": "mle"}, {"by": ["g", "h"], "nested": True}])
def test_fit_is_invariant_to_units_and_row_order(model, options):
    data = simulate_groups(120).with_columns(h=pl.int_range(120) % 3)
    prior = cf.Fit(covariates="x", **options)
    y, x = pl.col("y"), pl.col("x")
    rescaled_data = data.with_columns(
        pl.col("t") * 1e9, pl.col("sd") / 1e7, y=(y + 1e3) / 1e7, x=1e9 - 1e5 * x
    )
    order = np.random.default_rng(0).permutation(120)
    original, rescaled = (
        MODEL_CALLS[model](d, prior=prior).bayes.summary() for d in (data[order], rescaled_data)
    )
    scale = {"poisson": 1e9, "exponential": 1e9, "known_variance": 1e7, "normal": 1e7}.get(model, 1)
    moment_columns = original.select(pl.selectors.starts_with("post_sd", "post_mean")).columns
    assert len(moment_columns) >= 2
    for name in moment_columns:
        shift = 1e3 * (scale == 1e7 and name == "post_mean")
        assert_close(rescaled[name][order] * scale - shift, original[name], rtol=1e-7)


@pytest.mark.parametrize("a", [1e-9, 0.3, 7.9, 8.0, 55.5, 1e7, 1e14])
@pytest.mark.parametrize("counts", [[0, 1, 1, 3, 9], [0.25, 2.5], [1e3, 1e12]])
def test_log_rising_factorial_derivatives_match_mpmath(a, counts):
    def sum_log_rising(log):
        return sum(mpmath.log(mpmath.rf(mpmath.exp(log), count)) for count in counts)

    with mpmath.workdps(60):
        value, first_derivative, second_derivative = map(
            float, mpmath.diffs(sum_log_rising, mpmath.log(a), 2)
        )
    actual = CountHistogram(
        np.array(counts, float), WeightedGroups(np.array([len(counts)]))
    ).sum_log_rising(np.array([a]))
    assert_close(actual[:2, 0], [value, first_derivative], rtol=1e-11)
    assert_close(
        actual[1] - actual[2],
        first_derivative - second_derivative,
        rtol=1e-6 if a < 1e-3 else 1e-11,
    )


def test_maximum_likelihood_selects_global_maximum():
    data = pl.DataFrame({"y": [0.0] * 6 + [-9, 9, -8, 8], "sd": [0.01] * 6 + [2] * 4})
    post = data.bayes.normal_known_variance("y", sd="sd")
    taus = np.geomspace(1e-4, 50, 200)[:, None]
    log_likelihoods = stats.norm.logpdf(data["y"], 0, np.hypot(taus, data["sd"].to_numpy())).sum(
        axis=1
    )
    assert log_likelihoods.argmax() == 0
    assert (np.diff(log_likelihoods) > 0).any()
    assert post.bayes.fit_prior(method="mle")["prior_status"].item() == "boundary"
    # The default method selects the wide mode, which shrinks the outlying groups less.
    assert post.bayes.fit_prior()["prior_sigma"].item() > 3


@pytest.mark.parametrize("model", ["binomial", "poisson", "known_variance", "normal"])
def test_extreme_data_converges_with_positive_interval_width(model):
    rng = np.random.default_rng(5)
    g = np.repeat(np.arange(600), rng.choice([1, 2, 3, 10], 600))
    n = np.ceil(np.exp(rng.uniform(0, 20, 600)[g] + rng.normal(0, 2, len(g)))).astype(int)
    mean, shape = np.exp(rng.uniform(-12, -0.01, 600))[g], np.exp(rng.uniform(-3, 15, 600))[g]
    k = rng.binomial(n, rng.beta(shape, shape / mean - shape))
    data = pl.DataFrame({"g": g, "n": n, "t": n, "k": k, "y": k / n, "sd": np.sqrt(mean)})
    post = MODEL_CALLS[model](data, prior=cf.Fit(by="g")).bayes.summary()
    assert set(post["prior_status"]) == {"fitted", "borrowed"}
    assert (post["post_upper_95"] > post["post_lower_95"]).fill_null(False).all()


@pytest.mark.parametrize("method", METHODS)
def test_iteration_limit_sets_not_converged_status(monkeypatch, method):
    monkeypatch.setattr(newton, "MAX_ITERATIONS", 1)
    post = MODEL_CALLS["binomial"](GROUPS, prior=cf.Fit(by="g", method=method))
    assert post.select("prior_alpha", "prior_beta", "prior_status").unique().rows() == [
        (1, 1, "not_converged")
    ]


def test_prior_mean_is_unbiased_for_skewed_tied_samples():
    rng = np.random.default_rng(1)
    stars = pl.DataFrame(
        {"film": np.arange(2500) // 5, "stars": rng.choice([1, 5], 2500, p=[0.1, 0.9])}
    )
    prior = stars.bayes.normal("stars", by="film").bayes.fit_prior()
    assert prior["prior_status"].item() == "fitted"
    assert_close(prior["prior_mu"], stars["stars"].mean(), rtol=1e-9)


def test_log_normal_fit_equals_normal_fit_of_logs():
    data = GROUPS.with_columns(g=pl.int_range(40) % 8)
    logs = data.bayes.normal(pl.col("t").log(), by="g").bayes.fit_prior()
    fitted = data.bayes.log_normal("t", by="g").bayes.fit_prior()
    assert_same_posterior(fitted, logs.with_columns(prior_of_logs=True))


@pytest.mark.parametrize("model", ["binomial", "poisson"])
def test_covariate_class_without_events_has_nondegenerate_interval(model):
    flag = pl.int_range(40) < 3
    data = GROUPS.with_columns(flag=flag, k=pl.when(flag).then(0).otherwise("k"), t="n")
    post = MODEL_CALLS[model](data, prior=cf.Fit(covariates="flag")).bayes.summary().filter("flag")
    # With no events in n trials, the upper bound of the rate is of the order of 1 / n.
    assert (post["post_upper_95"] * post["n"].sum()).is_between(0.5, 10).to_list() == [True] * 3


def test_coefficients_are_on_link_scale():
    post = MODEL_CALLS["binomial"](GROUPS, prior=cf.Fit(covariates=["x", "n"]))
    fit = post.bayes.fit_prior(covariates=["x", "n"]).row(0, named=True)
    linear_predictor = (
        fit["prior_intercept"]
        + fit["prior_coef__x"] * GROUPS["x"]
        + fit["prior_coef__n"] * GROUPS["n"]
    )
    assert_close(post["prior_alpha"] / post["prior_beta"], linear_predictor.exp(), rtol=1e-10)


def test_prior_variance_increases_under_extrapolation():
    priors = MODEL_CALLS["known_variance"](GROUPS).bayes.fit_prior(covariates="x")
    sigma = MODEL_CALLS["known_variance"](
        GROUPS.head(2).with_columns(x=np.array([0, 30])), prior=priors
    )["prior_sigma"]
    assert sigma[1] > 3 * sigma[0]


def test_nested_strata_shrink_to_parent_and_reduce_error():
    rng = np.random.default_rng(2)
    country, city = np.arange(900) // 90, np.arange(900) // 3
    mean = rng.normal(0, 3, 10)[country] + rng.normal(0, 0.3, 300)[city]
    true_values = rng.normal(mean, 0.3)
    data = pl.DataFrame({"country": country, "city": city % 30, "y": rng.normal(true_values)})
    post = data.bayes.normal_known_variance("y", sd=1)
    parent, flat, nested = (
        post.bayes.with_prior(prior).bayes.summary()
        for prior in (
            cf.Fit("country"),
            cf.Fit(["country", "city"]),
            cf.Fit(["country", "city"], nested=True),
        )
    )
    deviations = [(fitted["prior_mu"] - parent["prior_mu"]).std() for fitted in (nested, flat)]
    assert 0 < deviations[0] < deviations[1] / 2
    assert (nested["prior_mu"] - mean).std() < 0.6 * (flat["prior_mu"] - mean).std()
    assert (nested["post_mean"] - true_values).std() < (flat["post_mean"] - true_values).std()
    assert (
        nested.select(
            pl.lit(pl.Series(true_values)).is_between("post_lower_95", "post_upper_95").mean()
        ).item()
        > 0.92
    )


def test_peak_memory_is_linear_in_group_count():
    def measure_bytes_per_group(group_count):
        post = MODEL_CALLS["binomial"](
            simulate_groups(group_count).with_columns(g=pl.int_range(group_count) // 20)
        )
        tracemalloc.start()
        post.bayes.with_prior(cf.Fit(by="g", covariates="x"))
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak_bytes / group_count

    assert 50 < measure_bytes_per_group(40_000) < min(1.2 * measure_bytes_per_group(4_000), 1000)
