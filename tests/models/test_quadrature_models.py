"""Tests of the models that use quadrature, against independently computed integrals."""

import mpmath
import numpy as np
import polars as pl
import pytest
from scipy import special, stats

import conjframe as cf
from tests.support.assertions import assert_close, assert_same_posterior

AMOUNTS = [3.0, 4.5, 0.7, 10.5, 6.1]
PROPORTIONS = [0.12, 0.2, 0.61, 0.25, 0.04]


def build_quadrature_rule(edges):
    """Return the nodes and weights of a composite Gauss-Legendre rule on `edges`."""
    nodes, weights = special.roots_legendre(20)
    half_widths = np.diff(edges)[:, None] / 2
    return (edges[:-1, None] + half_widths * (1 + nodes)).ravel(), (half_widths * weights).ravel()


def get_item(frame, name):
    return frame.select(pl.selectors.starts_with(name)).item()


class ReferenceDensity:
    """A density on the positive reals, integrated to 30 digits with breakpoints around `centre`."""

    def __init__(self, log_density, centre, width):
        self.log_density, self.centre = log_density, mpmath.mpf(centre)
        points = (centre + width * z for z in (-40, -12, -4, 0, 4, 12, 40, 120))
        self.breaks = [0, *(point for point in points if point > 0)]
        self.total = 1
        self.total = self.compute_expectation(lambda _: 1)

    def compute_expectation(self, function, low=0, high=mpmath.inf):
        with mpmath.workdps(30):
            log_peak = self.log_density(self.centre)
            edges = sorted({min(max(point, low), high) for point in self.breaks})
            area = mpmath.quad(
                lambda x: function(x) * mpmath.exp(self.log_density(x) - log_peak),
                edges,
                maxdegree=4,
            )
            return area / self.total


def assert_matches_mpmath(distribution, log_density, rtol):
    mean, sd = distribution.mean(), distribution.sd()
    reference = ReferenceDensity(log_density, mean, sd)
    assert_close(mean, float(reference.compute_expectation(lambda x: x)), 1e-9)
    assert_close(sd, float(reference.compute_expectation(lambda x: (x - mean) ** 2)) ** 0.5, rtol)
    lower, upper = distribution.interval(0.95)
    assert_close(float(reference.compute_expectation(lambda _: 1, high=lower)), 0.025, rtol)
    assert_close(float(reference.compute_expectation(lambda _: 1, low=upper)), 0.025, rtol)
    tail_point = mean + 9 * sd
    assert_close(
        distribution.prob_above(tail_point),
        float(reference.compute_expectation(lambda _: 1, low=tail_point)),
        10 * rtol,
    )
    lower, upper = distribution.interval(0.9, interval="hdi")
    assert_close(float(reference.compute_expectation(lambda _: 1, lower, upper)), 0.9, rtol)
    assert distribution.mode() >= 0 and lower >= 0
    with mpmath.workdps(30):
        if distribution.mode() > 0:
            assert abs(mpmath.diff(log_density, mpmath.mpf(distribution.mode()))) * sd < 1000 * rtol
        if lower > 0:
            assert abs(log_density(mpmath.mpf(lower)) - log_density(mpmath.mpf(upper))) < 100 * rtol


@pytest.mark.parametrize(
    ("count", "log_mean", "rtol"),
    [(1, 0.3, 1e-8), (3, -40, 1e-8), (1e4, 2, 1e-8), (50, 18.4, 1e-8), (1e9, 1, 1e-5)],
)
def test_gamma_shape_matches_mpmath(count, log_mean, rtol):
    assert_matches_mpmath(
        cf.GammaShape(count, log_mean), lambda a: count * (a * log_mean - mpmath.loggamma(a)), rtol
    )


@pytest.mark.parametrize(
    ("count", "versine", "rtol"),
    [(2, 0.4, 1e-8), (8, 1.3, 1e-8), (30, 1e-9, 1e-8), (1e9, 0.5, 1e-5)],
)
def test_von_mises_concentration_matches_mpmath(count, versine, rtol):
    def compute_log_density(kappa):
        return count * (kappa - kappa * versine - mpmath.log(mpmath.besseli(0, kappa)))

    distribution = cf.VonMisesConcentration(count, versine)
    assert_matches_mpmath(distribution, compute_log_density, rtol)
    assert (distribution.mode() == 0) == (versine > 1)


@pytest.mark.parametrize("count", [1.2, 2.2, 2.6])
def test_nearly_improper_gamma_mean_matches_integration(count):
    x = cf.GammaShapeRate(count, centre=1, log_gap=0.006, power=2).quantile(0.025)
    t, weights = build_quadrature_rule(np.arange(-200, 10, 0.5))
    shape = np.exp(t)
    # Conditional on the shape, the rate is gamma, so its integral and tail have closed forms.
    rates = special.gammaln(count * shape + 1) - count * shape * np.log(count)
    weights *= np.exp(rates - count * (special.gammaln(shape) + 0.006 * shape) - t)
    below = stats.gamma.sf(shape / x, count * shape + 1, scale=1 / count)
    assert_close(np.average(below, weights=weights), 0.025, 1e-8)


@pytest.mark.parametrize("scale", [1e-6, 1e-12])
def test_beta_variance_includes_far_tail_for_tiny_proportions(scale):
    x = scale * np.array([1, 2, 3, 4, 6, 2, 3, 5, 1, 2])
    post = pl.DataFrame({"x": x}).bayes.beta("x", by=[]).bayes.summary().bayes.predict()
    # The default prior is flat in the logarithms of the shapes.
    a = np.exp(np.arange(-25, 7, 0.1))[:, None]
    b = np.exp(np.arange(-25, 7 - np.log(scale), 0.1))
    # SciPy's betaln loses precision at very unequal shapes, where this expansion is accurate.
    asymptotic = special.gammaln(a) - a * np.log(np.abs(b + (a - 1) / 2))
    log_beta = np.where(b > 1e5 * np.maximum(a, 1), asymptotic, special.betaln(a, b))
    logs = a * np.log(x).sum() + b * np.log1p(-x).sum() - x.size * log_beta
    weights, mean = special.softmax(logs), a / (a + b)
    between = np.sum(weights * (mean - np.sum(weights * mean)) ** 2)
    within = np.sum(weights * mean * (1 - mean) / (a + b + 1))
    assert_close(
        post.select("post_sd", "pred_sd").row(0), np.sqrt([between, between + within]), 3e-8
    )


def get_log_posterior(model, x):
    """Return the log posterior under the default prior, as a function of the log parameters."""

    def compute_gamma_log_posterior(u, v):
        return sum(stats.gamma.logpdf(x_i, np.exp(u), scale=np.exp(-v)) for x_i in x) - u + v

    def compute_beta_log_posterior(u, v):
        return sum(stats.beta.logpdf(x_i, np.exp(u), np.exp(v)) for x_i in x)

    return {"gamma": compute_gamma_log_posterior, "beta": compute_beta_log_posterior}[model]


# Maps from the transformed quantity q and a nuisance coordinate r to the log parameters.
COORDINATES = {
    ("gamma", "shape"): lambda q, r: (q, q + r),
    ("gamma", "rate"): lambda q, r: (r, q),
    ("gamma", "mean"): lambda q, r: (r, r - q),
    ("beta", "alpha"): lambda q, r: (q, r),
    ("beta", "beta"): lambda q, r: (r, q),
    ("beta", "mean"): lambda q, r: (r + special.log_expit(q), r + special.log_expit(-q)),
    ("beta", "concentration"): lambda q, r: (q + special.log_expit(r), q + special.log_expit(-r)),
}
DATA = {"gamma": AMOUNTS, "beta": PROPORTIONS}
EDGES = np.concatenate([np.arange(-32, -8, 3), np.arange(-8, 8, 0.5), np.arange(8, 33, 3)])


def build_posterior(model, x, **options):
    return getattr(pl.DataFrame({"x": x}).bayes, model)("x", by=[], **options)


@pytest.mark.parametrize(("model", "of"), COORDINATES)
def test_marginal_matches_double_integral(model, of):
    post = (
        build_posterior(model, DATA[model])
        .bayes.summary(0.9, of=of)
        .bayes.draw(2000, seed=1, of=of)
    )
    link, inverse_link = (
        (special.logit, special.expit) if (model, of) == ("beta", "mean") else (np.log, np.exp)
    )
    bounds = link([get_item(post, "post_lower_90"), get_item(post, "post_upper_90")])
    (q, dq), (r, dr) = (
        build_quadrature_rule(np.union1d(EDGES, bounds)),
        build_quadrature_rule(EDGES),
    )
    mass = dq * (
        np.exp(get_log_posterior(model, DATA[model])(*COORDINATES[model, of](q[:, None], r))) @ dr
    )
    mass /= mass.sum()
    assert_close([mass[q < bounds[0]].sum(), mass[q > bounds[1]].sum()], [0.05, 0.05], 1e-8)
    if (model, of) == ("gamma", "mean"):
        assert_close([post["post_mean"][0], post["post_sd"][0]], [np.mean(AMOUNTS), None])
    else:
        mean = mass @ inverse_link(q)
        assert_close(get_item(post, "post_mean"), mean, 1e-8)
        assert_close(get_item(post, "post_sd"), np.sqrt(mass @ (inverse_link(q) - mean) ** 2), 1e-8)
    draws = link(get_item(post, "post_draw").to_numpy())
    assert stats.kstest(np.interp(draws, q, mass.cumsum() - mass / 2), "uniform").pvalue > 1e-3


@pytest.mark.parametrize(
    ("model", "tail_points"), [("gamma", [1e-9, 3e4]), ("beta", [1e-12, 1 - 1e-9])]
)
def test_two_parameter_predictive_matches_double_integral(model, tail_points):
    post = build_posterior(model, DATA[model]).bayes.predict(level=[0.9, 0.99999])
    u, du = build_quadrature_rule(EDGES)
    weight = np.exp(get_log_posterior(model, DATA[model])(u[:, None], u)) * du[:, None] * du
    i, j = np.nonzero(weight > 1e-20 * weight.max())
    a, b, weight = np.exp(u[i]), np.exp(u[j]), weight[i, j] / weight.sum()
    distribution = stats.gamma(a, scale=1 / b) if model == "gamma" else stats.beta(a, b)
    assert_close(weight @ distribution.cdf(post["pred_lower_90"][0]), 0.05, 1e-8)
    assert_close(weight @ distribution.sf(post["pred_upper_90"][0]), 0.05, 1e-8)
    assert_close(weight @ distribution.cdf(post["pred_lower_99p999"][0]), 5e-6, 1e-8)
    for x in [DATA[model][0], *tail_points]:
        actual = post.bayes.surprise(x)
        assert_close(actual["pred_log_prob"].exp(), weight @ distribution.pdf(x), 1e-8)
        assert_close(actual["pred_prob_at_most"], weight @ distribution.cdf(x), 1e-8)
        assert_close(actual["pred_prob_at_least"], weight @ distribution.sf(x), 1e-8)


@pytest.mark.parametrize(("count", "log_mean"), [(0.02, 1.5), (0.01, 7), (1, 7), (40, 1.5)])
def test_gamma_known_rate_predictive_matches_integration(count, log_mean):
    prior = cf.GammaShape(count, log_mean)
    post = build_posterior("gamma_known_rate", [1.0], rate=2, prior=prior, weight=0).bayes.predict(
        level=0.9
    )
    t, dt = build_quadrature_rule(np.append(np.arange(-40, 0, 0.5), np.arange(0, 9, 0.02)))
    shape = np.exp(t)
    weight = special.softmax(count * (log_mean * shape - special.gammaln(shape)) + t + np.log(dt))
    distribution = stats.gamma(shape, scale=0.5)
    assert_close(
        post["pred_sd"],
        np.sqrt(weight @ distribution.moment(2) - (weight @ distribution.mean()) ** 2),
        1e-8,
    )
    assert_close(weight @ distribution.cdf(post["pred_lower_90"][0]), 0.05, 1e-8)
    assert_close(weight @ distribution.sf(post["pred_upper_90"][0]), 0.05, 1e-8)
    for x in (0.5, 3, 20, 150) if log_mean < 2 else (250, 560, 700, 1300):
        actual = post.bayes.surprise(x)
        assert_close(actual["pred_prob_at_most"], weight @ distribution.cdf(x), 1e-8)
        assert_close(actual["pred_prob_at_least"], weight @ distribution.sf(x), 1e-8)


@pytest.mark.parametrize("angles", [[1.3], [0.9, 1.05, 1.1, 0.97] * 8, [4.0, -2.0, 2.5]])
def test_von_mises_predictive_matches_integration(angles):
    def assert_predictive_matches(post, density):
        post = post.bayes.predict(level=0.9)
        mu, upper = post["pred_mean"][0], post["pred_upper_90"][0]
        d, dd = build_quadrature_rule(
            np.union1d(np.pi * np.linspace(0, 1, 30) ** 2, [upper - mu, 2.5])
        )
        mass = dd * density(mu + d[:, None])
        assert_close(mass[d > upper - mu].sum(), 0.05, 1e-8)
        assert_close(post["pred_sd"], np.sqrt(2 * mass @ d**2), 1e-8)
        for period_count in (0, -3):
            actual = post.bayes.surprise(mu + 2.5 + 2 * np.pi * period_count)
            assert_close(actual["pred_prob_at_least"], mass[d > 2.5].sum(), 1e-8)
            assert_close(actual["pred_log_prob"].exp(), density(np.array([[mu + 2.5]])), 1e-8)

    t, dt = build_quadrature_rule(np.arange(-30, 10, 0.5))
    logs = sum(stats.vonmises.logpdf(angle, np.exp(t), 1) for angle in angles)
    weight = special.softmax(logs + t + np.log(dt))
    post = build_posterior("von_mises_known_direction", angles, mu=1)
    assert_predictive_matches(post, lambda x: stats.vonmises.pdf(x, np.exp(t), 1) @ weight)

    mu = np.linspace(0, 2 * np.pi, 1000, endpoint=False)
    direction_weight = special.softmax(
        sum(stats.vonmises.logpdf(angle, 30, mu) for angle in angles)
    )
    post = build_posterior("von_mises_known_concentration", angles, kappa=30)
    assert_predictive_matches(post, lambda x: stats.vonmises.pdf(x, 30, mu) @ direction_weight)


def test_direction_summary_uses_branch_centred_on_mean(interface):
    post = interface({"x": [3.0, -3.1]}).von_mises_known_concentration("x", 5, by=[])
    post = post.summary().prob_below(-3.0).to_polars()
    distribution = stats.vonmises(post["post_kappa"][0], loc=np.pi - 0.05)
    assert_close(
        post.select("post_mean", "post_lower_95", "post_upper_95").row(0),
        distribution.ppf([0.5, 0.025, 0.975]),
        1e-9,
    )
    assert post["post_upper_95"][0] > np.pi
    assert_close(post["post_prob_below"], distribution.cdf(2 * np.pi - 3), 1e-9)


def test_von_mises_with_large_concentration_is_normal():
    distribution = cf.VonMises(0, 1e20)
    assert_close(
        [distribution.sd(), distribution.quantile(0.3)], [1e-10, 1e-10 * stats.norm.ppf(0.3)], 1e-9
    )
    assert_close(distribution.prob_above(2e-9), stats.norm.sf(20), 1e-9)


def test_zero_resultant_gives_null_direction(interface):
    post = interface({"x": [0.0, np.pi]}).von_mises_known_concentration("x", 2, by=[])
    post = post.summary().prob_above(1).predict().surprise(1).draw(seed=1).to_polars()
    result_columns = ["post_mean", "post_sd", "post_lower_95", "post_prob_above", "pred_upper_95"]
    assert post.select(result_columns).row(0) == (None,) * 5
    assert_close(post["pred_log_prob"].exp(), 1 / (2 * np.pi))
    assert abs(post["post_draw"][0]) <= np.pi


def test_log_evidence_of_many_observations_matches_mpmath(interface):
    prior = cf.GammaShape(2, 1)
    post = interface({"x": [10] * 400}).gamma_known_rate("x", 1, prior=prior, by=[], marginal=True)
    prior_density = ReferenceDensity(lambda a: 2 * (a - mpmath.loggamma(a)), 3, 1)
    prior_density.breaks += [9, 10, 10.5, 11, 12]
    expected = prior_density.compute_expectation(
        lambda a: (10 ** (a - 1) * mpmath.exp(-10) / mpmath.gamma(a) * 8) ** 400
    )
    assert_close(
        post.log_evidence().to_polars()["post_log_evidence"],
        float(mpmath.log(expected / 8**400)),
        1e-10,
    )


@pytest.mark.parametrize(
    ("model", "x", "options", "prior"),
    [
        ("gamma", 10.1, {}, cf.GammaShapeRate(2, 5, 0.3)),
        ("beta", 0.1, {}, cf.BetaShapes(2, 0, 0.3)),
        ("von_mises_known_direction", 0.1, {"mu": 0.1}, cf.VonMisesConcentration(2, 0.3)),
    ],
)
def test_identical_observations_require_proper_prior(table_interface, model, x, options, prior):
    def compute_results(**extra_options):
        post = getattr(table_interface({"x": [x] * 400}), model)(
            "x", by=[], marginal=True, **options, **extra_options
        )
        post = post.summary().log_evidence().draw(seed=1).prob_above(0.5).surprise(x).to_polars()
        return post.select("^post_(mean|upper_95|log_evidence|draw|prob_above)$", "^pred_.*$").row(
            0
        )

    assert set(compute_results()) == {None}
    assert np.isfinite(compute_results(prior=prior)).all()


@pytest.mark.parametrize(("model", "centre", "noise"), [("gamma", 1e6, 0.1), ("beta", 0.3, 1e-7)])
def test_low_variance_data_gives_student_t_interval(model, centre, noise):
    x = centre + noise * np.random.default_rng(1).normal(size=12)
    rows = pl.DataFrame({"x": x, "g": np.arange(12) % 3})
    post = getattr(rows.bayes, model)("x", by="g").bayes.pool(by=[])
    assert_same_posterior(post, build_posterior(model, x), 1e-7)
    post = post.bayes.summary().bayes.predict()
    half_width = stats.t.ppf(0.975, 11) * stats.sem(x)
    assert_close(post["post_upper_95"] - x.mean(), half_width, 1e-5)
    assert_close(post["pred_upper_95"] - x.mean(), half_width * np.sqrt(13), 1e-5)
    of, scale = ("shape", centre**2) if model == "gamma" else ("alpha", centre**2 * (1 - centre))
    median = get_item(post.bayes.quantile(0.5, of=of), "post_quantile")
    assert_close(median, scale * stats.chi2.median(11) / (11 * x.var(ddof=1)), 1e-5)


@pytest.mark.parametrize("model", ["gamma", "beta"])
def test_large_sample_recovers_true_parameters(model):
    if model == "gamma":
        prior, distribution = (
            cf.GammaShapeRate(1e9, 1.5, np.log(3) - special.psi(3)),
            stats.gamma(3, scale=0.5),
        )
    else:
        logs = special.psi([3, 2]) - special.psi(5)
        prior, distribution = (
            cf.BetaShapes(1e9, logs[0] - logs[1], -special.logsumexp(logs)),
            stats.beta(3, 2),
        )
    assert_close(prior.median(), distribution.mean(), 1e-8)
    assert_close(prior.median(of="rate" if model == "gamma" else "beta"), 2, 1e-8)
    post = build_posterior(model, [0.5], prior=prior).bayes.predict().bayes.surprise(0.01)
    assert_close(
        post.select("pred_lower_95", "pred_upper_95").row(0), distribution.interval(0.95), 1e-7
    )
    assert_close(post["pred_prob_at_most"], distribution.cdf(0.01), 1e-4)


def test_draws_of_different_quantities_are_joint():
    distribution = cf.GammaShapeRate(4, 2, 0.3)
    mean, shape, rate = (
        np.array(distribution.draw(5, seed=1, of=of)) for of in (None, "shape", "rate")
    )
    assert_close(mean, shape / rate)
    distribution = cf.BetaShapes(4, 1, 0.3)
    mean, a, b = (np.array(distribution.draw(5, seed=1, of=of)) for of in (None, "alpha", "beta"))
    assert_close(mean, a / (a + b))


def test_row_result_is_independent_of_other_rows():
    rng = np.random.default_rng(0)
    rows = pl.DataFrame(
        {"n": rng.choice([0, 1, 7, 1e6], 5000), "m": rng.normal(0, 3, 5000).round(3)}
    )
    distribution = cf.GammaShape("n", "m")
    expressions = {
        "q": distribution.quantile(0.1),
        "p": distribution.prob_above(2),
        "d": distribution.draw(seed=1, key="m"),
    }
    full_result = rows.select(**expressions)
    for column in full_result:
        assert column.is_null().to_list() == (rows["n"] == 0).to_list(), column.name
    for name, column in rows[-9:].select(**expressions).to_dict().items():
        assert_close(column, full_result[name][-9:].to_list(), 1e-10)
