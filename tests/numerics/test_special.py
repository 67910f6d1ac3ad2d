"""Tests of the log-gamma functions against mpmath."""

import itertools

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from conjframe._numerics.special import log_gamma
from conjframe._numerics.special.deviance import compute_deviance

MAGNITUDES = [1e-9, 0.01, 0.5, 1.0, 3.0, 9.99, 10.0, 37.5, 1e3, 1e6 + 0.5, 1e15]
PAIRS = list(itertools.product(MAGNITUDES, MAGNITUDES))


@pytest.fixture(autouse=True)
def high_precision_context():
    with mp.workdps(80), np.errstate(all="ignore"):
        yield


def assert_matches_mpmath(function, compute_exact, rows, rtol=1e-13, atol=0.0):
    expected = [float(compute_exact(*map(mp.mpf, row))) for row in rows]
    assert_allclose(function(*np.array(rows).T), expected, rtol=rtol, atol=atol)


def test_stirling_error_matches_mpmath():
    def compute_exact(x):
        return mp.loggamma(x + 1) - mp.log(mp.sqrt(2 * mp.pi * x) * (x / mp.e) ** x)

    assert_matches_mpmath(
        log_gamma.compute_stirling_error, compute_exact, [(x,) for x in MAGNITUDES], rtol=1e-12
    )


def test_deviance_matches_mpmath():
    close_pairs = [
        (x, x * ratio) for x in MAGNITUDES for ratio in (0.74, 0.76, 1 + 1e-9, 1.24, 1.26)
    ]
    rows = [*PAIRS, *close_pairs, (1e-300, 1e300), (1e300, 1e-300)]
    assert_matches_mpmath(compute_deviance, lambda x, mean: x * mp.log(x / mean) + mean - x, rows)


def test_deviance_at_zero_equals_limit():
    values = compute_deviance(np.array([0.0, 0.0, 3.0]), np.array([0.0, 2.0, 0.0]))
    assert values.tolist() == [0, 2, np.inf]


def test_log_rising_matches_mpmath():
    rows = [*PAIRS, (5, 0), (1e-300, 1e15)]
    assert_matches_mpmath(
        log_gamma.compute_log_rising,
        lambda a, k: mp.loggamma(a + k) - mp.loggamma(a),
        rows,
        atol=2e-14,
    )


def test_log_beta_matches_mpmath():
    assert_matches_mpmath(
        log_gamma.compute_log_beta, lambda a, b: mp.log(mp.beta(a, b)), PAIRS, atol=2e-14
    )


def test_log_choose_matches_mpmath():
    rows = [(n, k) for n, k in PAIRS if k <= n] + [(0, 0), (7, 0)]
    assert_matches_mpmath(
        log_gamma.compute_log_choose, lambda n, k: mp.log(mp.binomial(n, k)), rows, atol=2e-14
    )


def test_multiply_exactly_is_error_free():
    x, y = np.random.default_rng(0).lognormal(0, 20, (2, 100))
    for row in zip(x, y, *log_gamma.multiply_exactly(x, y), strict=True):
        left, right, product, error = map(mp.mpf, row)
        assert left * right == product + error


@pytest.mark.parametrize(
    "function",
    [
        compute_deviance,
        log_gamma.compute_log_rising,
        log_gamma.compute_log_beta,
        log_gamma.compute_log_choose,
    ],
)
def test_functions_broadcast_arguments(function):
    table = function(np.array([[5.0], [50.0]]), np.array([1.0, 2.0, 4.5]))
    assert table.shape == (2, 3)
    assert table[1, 2] == function(50.0, 4.5)
