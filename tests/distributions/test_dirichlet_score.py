"""Tests of the Dirichlet score distribution against beta distributions, splines and quadrature."""

from fractions import Fraction
from math import prod

import mpmath
import numpy as np
import pytest
from scipy import integrate, special, stats

from conjframe._core.arrays import TailProbability
from conjframe._distributions.derived.dirichlet_score import ScoreDistribution
from conjframe._numerics.random.streams import Streams

STARS = (1.0, 2.0, 3.0, 4.0, 5.0)


@pytest.fixture(autouse=True)
def ignore_floating_point_errors():
    with np.errstate(all="ignore"):
        yield


def make_score_distribution(alpha, values=STARS):
    return ScoreDistribution(np.array(alpha, float)[:, None], values)


def test_two_distinct_values_give_scaled_beta():
    rng = np.random.default_rng(1)
    a, b = 10 ** rng.uniform(-1.3, 9, (2, 600))
    distribution = ScoreDistribution(np.array([a / 4, b, 3 * a / 4]), (4.0, 0.0, 4.0))
    x = stats.beta.ppf(10 ** rng.uniform(-14, 0, 600), a, b).clip(1e-200, 1 - 1e-12)
    np.testing.assert_allclose(
        distribution.compute_prob_below(4 * x), special.betainc(a, b, x), rtol=1e-8
    )
    np.testing.assert_allclose(
        distribution.compute_prob_above(4 * x), special.betaincc(a, b, x), rtol=1e-8
    )
    np.testing.assert_allclose(distribution.compute_mean(), 4 * stats.beta.mean(a, b), rtol=1e-12)
    np.testing.assert_allclose(distribution.compute_sd(), 4 * stats.beta.std(a, b), rtol=1e-9)
    for p, actual in zip(
        (0.025, 0.975),
        distribution.compute_quantiles(TailProbability.from_level(0.95)),
        strict=True,
    ):
        np.testing.assert_allclose(actual, 4 * stats.beta.ppf(p, a, b), rtol=1e-8)


@pytest.mark.parametrize(
    "counts", [(0, 0, 0, 0, 0), (0, 0, 0, 0, 3), (1, 0, 0, 1, 1), (9, 2, 0, 5, 30)]
)
@pytest.mark.parametrize("t", [1.001, 2.0, 3.3, 4.0, 4.9])
def test_integer_alphas_match_exact_spline(counts, t):
    # The upper tail is a divided difference of a truncated power. Repeated knots are perturbed.
    knots = [
        Fraction(star) + Fraction(copy, 10**20)
        for star, count in zip(STARS, counts, strict=True)
        for copy in range(count + 1)
    ]
    upper_tail = sum(
        (knot - Fraction(t)) ** (len(knots) - 1) / prod(knot - k for k in knots if k != knot)
        for knot in knots
        if knot > t
    )
    distribution, x = make_score_distribution(np.add(counts, 1)), np.array([t])
    np.testing.assert_allclose(distribution.compute_prob_above(x), float(upper_tail), rtol=1e-9)
    np.testing.assert_allclose(distribution.compute_prob_below(x), float(1 - upper_tail), rtol=1e-9)


@pytest.mark.parametrize(
    "alpha", [(0.05, 0.05, 0.05), (0.05, 3.05, 0.5), (0.5, 1e6, 2), (2, 0.05, 400), (30, 0.3, 0.1)]
)
@pytest.mark.parametrize("p", [1e-4, 0.3, 0.975])
def test_three_levels_match_numerical_integration(alpha, p):
    # With values (-1, 0, 1) the score is r (2 b - 1), for independent betas r and b.
    low, middle, high = alpha
    distribution = make_score_distribution(alpha, (-1.0, 0.0, 1.0))
    quantile = distribution.compute_quantiles([TailProbability.from_lower(p)])[0]
    assert (
        distribution.compute_prob_below(quantile - 1e-9)
        <= p
        <= distribution.compute_prob_below(quantile + 1e-9)
    )
    t = quantile.clip(-0.999, 0.999)
    near_alpha, far_alpha = (high, low) if t[0] < 0 else (low, high)
    magnitude = abs(t[0])

    def compute_conditional_tail(q):
        r = special.betainccinv(low + high, middle, q)
        return special.betainc(near_alpha, far_alpha, max(r - magnitude, 0) / (2 * r))

    max_probability = special.betaincc(low + high, middle, magnitude)
    tail = integrate.tanhsinh(
        np.vectorize(compute_conditional_tail), 0, max_probability, rtol=1e-12, minlevel=6
    ).integral
    actual = distribution.compute_prob_below(t) if t[0] < 0 else distribution.compute_prob_above(t)
    np.testing.assert_allclose(actual, tail, rtol=1e-8)


def test_large_alphas_match_characteristic_function_inversion():
    alpha = (1e8, 5e7, 1e8, 2.5e8, 5e8)
    distribution = make_score_distribution(alpha)
    t = distribution.compute_mean() - 3 * distribution.compute_sd()
    with mpmath.workdps(30):
        offsets = [mpmath.mpf(star) - float(t[0]) for star in STARS]

        def evaluate_integrand(y):
            logs = (a * mpmath.log(1 - 1j * y * gap) for a, gap in zip(alpha, offsets, strict=True))
            return mpmath.exp(-sum(logs)).imag / y

        lower_tail = 0.5 - mpmath.quad(evaluate_integrand, mpmath.linspace(0, 3e-4, 7)) / mpmath.pi
    np.testing.assert_allclose(distribution.compute_prob_below(t), float(lower_tail), rtol=1e-9)


def test_draws_follow_distribution():
    distribution = make_score_distribution((0.2, 0.2, 1.2, 0.2, 2.2))
    draws = distribution.draw_sample(
        Streams.from_seed(3, "score", np.zeros(1, np.uint64)).repeat_rows(4000)
    )
    repeated = distribution.map_parameters(lambda alpha: alpha.repeat(4000, axis=1))
    assert stats.kstest(repeated.compute_prob_below(draws), "uniform").pvalue > 0.01


def test_degenerate_inputs_give_limiting_values_or_nan():
    distribution = ScoreDistribution(
        np.array([[1.0, 1, 1, 1, 0], [2, 2, 2, 2, 2]]), (1.0, 5.0)
    ).mask_improper()
    x = np.array([-np.inf, 1, 5, np.nan, 3])
    np.testing.assert_array_equal(distribution.compute_prob_below(x), [0, 0, 1, np.nan, np.nan])
    np.testing.assert_array_equal(distribution.compute_prob_above(x), [1, 1, 0, np.nan, np.nan])
    np.testing.assert_allclose(distribution.compute_median(), [1 + 4 * 0.5**0.5] * 4 + [np.nan])
    assert (
        distribution[:0].compute_median().shape
        == distribution[:0].compute_prob_above(x[:0]).shape
        == (0,)
    )
    point_mass, atom = make_score_distribution((1, 2), (2.0, 2.0)), np.array([2.0])
    assert (
        point_mass.compute_median(),
        point_mass.compute_sd(),
        point_mass.compute_prob_below(atom),
        point_mass.compute_prob_above(atom),
    ) == (2, 0, 0, 0)


def test_quantiles_scale_inversely_with_dominant_alpha():
    # The other proportions tend to gamma variables divided by the dominant alpha.
    rng = np.random.default_rng(2)
    alpha = 10 ** rng.uniform(-1.3, 1.3, (5, 200))
    offsets = []
    for counts in (1e9, 1e11):
        alpha[1] = counts
        distribution = ScoreDistribution(alpha, (-1.0, 0.0, 1.0, 2.0, 3.0))
        offsets.append(
            counts * np.array(distribution.compute_quantiles(TailProbability.from_level(0.95)))
        )
    np.testing.assert_allclose(*offsets, rtol=1e-6, atol=1e-3, equal_nan=False)
