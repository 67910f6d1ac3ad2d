"""Consistency of quantiles, tail probabilities and moments at extreme random parameters."""

from dataclasses import astuple

import mpmath
import numpy as np
import pytest

from conjframe._core.arrays import TailProbability
from conjframe._distributions.families.beta import BetaDistribution
from conjframe._distributions.families.gamma import GammaDistribution
from conjframe._distributions.families.inverse_gamma import (
    InverseGammaDistribution,
    SigmaDistribution,
)
from conjframe._distributions.families.normal import NormalDistribution
from conjframe._distributions.families.pareto import ParetoDistribution
from conjframe._distributions.families.student_t import StudentTDistribution
from conjframe._distributions.predictive.beta_binomial import BetaBinomialDistribution
from conjframe._distributions.predictive.beta_negative_binomial import (
    BetaNegativeBinomialDistribution,
)
from conjframe._distributions.predictive.beta_prime import BetaPrimeDistribution
from conjframe._distributions.predictive.lomax import LomaxDistribution
from conjframe._distributions.predictive.negative_binomial import NegativeBinomialDistribution

ROW_COUNT = 400
# The range of the base-10 exponent for each type of parameter.
FULL_RANGE, SHAPE, SCALE, COUNT = (-300, 300), (-1.5, 100), (-100, 100), (0, 100)
DISTRIBUTIONS = {
    BetaDistribution: (FULL_RANGE, FULL_RANGE),
    GammaDistribution: (SHAPE, SCALE),
    InverseGammaDistribution: (SHAPE, SCALE),
    SigmaDistribution: (SHAPE, SCALE),
    LomaxDistribution: (SHAPE, SCALE),
    ParetoDistribution: (SHAPE, SCALE),
    BetaPrimeDistribution: (SHAPE, SHAPE, SCALE),
    NormalDistribution: (FULL_RANGE, FULL_RANGE),
    StudentTDistribution: (SHAPE, SCALE, SCALE),
    BetaBinomialDistribution: (COUNT, SHAPE, SHAPE),
    BetaNegativeBinomialDistribution: (COUNT, SHAPE, SHAPE),
    NegativeBinomialDistribution: (SHAPE, SCALE),
}
# The moment of order k exists only if k is below the tail index, which is infinite if not listed.
TAIL_INDICES = {
    InverseGammaDistribution: lambda shape, *_: shape,
    SigmaDistribution: lambda shape, *_: 2 * shape,
    LomaxDistribution: lambda shape, *_: shape,
    ParetoDistribution: lambda shape, *_: shape,
    BetaPrimeDistribution: lambda alpha, beta, *_: beta,
    StudentTDistribution: lambda df, *_: df,
    BetaNegativeBinomialDistribution: lambda successes, alpha, *_: alpha,
}
COUNT_DISTRIBUTIONS = (
    BetaBinomialDistribution,
    BetaNegativeBinomialDistribution,
    NegativeBinomialDistribution,
)


@pytest.fixture(autouse=True)
def ignore_floating_point_errors():
    with np.errstate(all="ignore"):
        yield


def make_random_distribution(family, ranges):
    """Sample exponents concentrated near 0, so that rows mix extreme and moderate parameters."""
    rng = np.random.default_rng(1)
    values = [
        10 ** (rng.uniform(*bounds, ROW_COUNT) * rng.random(ROW_COUNT) ** 2) for bounds in ranges
    ]
    return family(*(np.ceil(v) if r is COUNT else v for v, r in zip(values, ranges, strict=True)))


def assert_consistent(distribution):
    """Assert that non-NaN quantiles, tails and moments are consistent. Return the quantiles."""
    levels = [0.025, 0.5, 0.975]
    quantiles = distribution.compute_quantiles(
        [TailProbability.from_lower(level) for level in levels]
    )
    mean, sd = distribution.compute_mean(), distribution.compute_sd()
    for level, x in zip(levels, quantiles, strict=True):
        tolerance = np.where(np.isfinite(x), 1e-8 * np.abs(x) + 1e-200, 0)
        assert not (
            distribution.compute_prob_below(np.minimum(x - tolerance, 1e200)) > level + 1e-6
        ).any()
        assert not (
            distribution.compute_prob_above(np.maximum(x + tolerance, -1e200)) > 1 - level + 1e-6
        ).any()
        # Cantelli's inequality.
        max_deviation = np.sqrt(max(level / (1 - level), (1 - level) / level)) * sd
        assert not (np.abs(x - mean) > 1.001 * max_deviation + tolerance).any()
    return quantiles


@pytest.mark.parametrize("family", DISTRIBUTIONS)
def test_quantiles_tails_and_moments_are_consistent(family):
    distribution = make_random_distribution(family, DISTRIBUTIONS[family])
    quantiles = assert_consistent(distribution)
    assert not np.isnan(quantiles).any()
    for x in np.clip(quantiles, -1e200, 1e200):
        assert not np.isnan(
            [distribution.compute_prob_below(x), distribution.compute_prob_above(x)]
        ).any()
    tail_index = TAIL_INDICES[family](*astuple(distribution)) if family in TAIL_INDICES else np.inf
    np.testing.assert_array_equal(np.isnan(distribution.compute_mean()), tail_index <= 1)
    np.testing.assert_array_equal(np.isnan(distribution.compute_sd()), tail_index <= 2)
    x = 10 ** np.linspace(-200, 200, ROW_COUNT)
    log_density = distribution.compute_log_density(x)
    assert not (log_density == np.inf).any()
    # The log mass of a count distribution is NaN at a non-integer.
    is_undefined = (x != np.floor(x)) & (family in COUNT_DISTRIBUTIONS)
    np.testing.assert_array_equal(np.isnan(log_density), is_undefined)


@pytest.mark.parametrize("family", [BetaBinomialDistribution, BetaNegativeBinomialDistribution])
def test_count_quantiles_are_consistent_at_extreme_shapes(family):
    distribution = make_random_distribution(family, (COUNT, FULL_RANGE, FULL_RANGE))
    quantiles = np.array(assert_consistent(distribution))
    # docs/accuracy.md covers shapes from 0.01 to 1e15. Outside that range a quantile may be NaN.
    shapes = np.array([distribution.alpha, distribution.beta])
    is_supported = ((shapes >= 0.01) & (shapes <= 1e15)).all(axis=0)
    assert is_supported.sum() > 10
    assert not np.isnan(quantiles[:, is_supported]).any()


@pytest.mark.parametrize(("a", "b"), [(1e-29, 3e-29), (1e-31, 3e-31), (4e-176, 6e-172)])
def test_beta_with_tiny_shapes_matches_mpmath(a, b):
    distribution, x = BetaDistribution(np.array([a]), np.array([b])), np.array([1e-250])
    with mpmath.workdps(400):
        lower_tail = mpmath.betainc(a, b, 0, x[0], regularized=True)
        expected = [lower_tail, 1 - lower_tail, mpmath.sqrt(lower_tail * (1 - lower_tail))]
    actual = np.concatenate(
        [
            distribution.compute_prob_below(x),
            distribution.compute_prob_above(x),
            distribution.compute_sd(),
        ]
    )
    np.testing.assert_allclose(actual, np.array(expected, float), rtol=1e-12)
