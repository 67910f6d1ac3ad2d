"""Beta, gamma and Student t kernels against mpmath, closed forms and published values."""

import json
from pathlib import Path

import mpmath as mp
import numpy as np
import pytest
from scipy import special

from conjframe._core.arrays import TailProbability
from conjframe._numerics.quantiles import beta, gamma, student_t

REFERENCE = json.loads((Path(__file__).parents[1] / "reference" / "continuous.json").read_text())


@pytest.fixture(autouse=True)
def ignore_floating_point_errors():
    with np.errstate(all="ignore"):
        yield


def get_reference_columns(name):
    return np.array(REFERENCE[name]).T


def iter_reference_groups(name, *keys):
    """Yield each distinct value of the columns `keys`, with the matching part of table `name`."""
    table = get_reference_columns(name)
    for key in np.unique(table[list(keys)], axis=1).T:
        yield key.tolist(), table[:, (key == table[list(keys)].T).all(axis=1)]


def make_tail_pair(tail):
    return TailProbability(tail, 1 - tail), TailProbability(1 - tail, tail)


def broadcast_floats(*values):
    return [np.atleast_1d(np.asarray(value, float)) for value in np.broadcast_arrays(*values)]


def assert_close(actual, expected, rtol=1e-10):
    """Assert equal signs, and close magnitudes after clipping to [1e-300, 1e300]."""
    assert np.array_equal(np.sign(actual) < 0, np.sign(expected) < 0)
    actual, expected = (np.clip(np.abs(values), 1e-300, 1e300) for values in (actual, expected))
    np.testing.assert_allclose(actual, expected, rtol=rtol, equal_nan=False)


def assert_close_logs(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-13, atol=1e-12, equal_nan=False)


def test_beta_quantiles_match_mpmath():
    for (tail,), (a, b, _, *log_odds) in iter_reference_groups("beta_log_odds", 2):
        probabilities, log_odds = make_tail_pair(tail), np.array(log_odds)
        for shapes, expected in ((a, b), log_odds), ((b, a), -log_odds[::-1]):
            assert_close(beta.compute_quantiles(*shapes, probabilities), special.expit(expected))
            assert_close(
                beta.compute_beta_prime_quantiles(*shapes, probabilities), np.exp(expected)
            )


def test_beta_tails_and_density_match_mpmath():
    a, b, x, lower_tail, upper_tail, log_density = get_reference_columns("beta_tails")
    assert_close(beta.compute_cdf(x, a, b), lower_tail, 2e-11)
    assert_close(beta.compute_sf(x, a, b), upper_tail, 2e-11)
    assert_close_logs(beta.compute_log_density(x, a, b), log_density)


def test_beta_prime_tails_avoid_cancellation_near_one():
    table = get_reference_columns("beta_tails")
    # For larger shapes, the rounding error of the odds exceeds the tolerance.
    a, b, x, lower_tail, upper_tail, _ = table[:, (table[0] < 1e5) & (table[2] < 0.9)]
    assert_close(beta.compute_beta_prime_cdf(x / (1 - x), a, b), lower_tail)
    assert_close(beta.compute_beta_prime_sf(x / (1 - x), a, b), upper_tail)
    assert_close(beta.compute_beta_prime_sf((1 - x) / x, b, a), lower_tail)
    assert_close(beta.compute_beta_prime_cdf((1 - x) / x, b, a), upper_tail)


def test_beta_hdi_matches_mpmath():
    for (level,), (a, b, _, lower, upper) in iter_reference_groups("beta_hdi", 2):
        assert_close(beta.compute_hdi(a, b, level), [lower, upper], 1e-9)
        assert_close(beta.compute_hdi(b, a, level)[1], 1 - lower, 1e-9)


def test_gamma_quantiles_match_mpmath():
    for (tail,), (shape, _, *bounds) in iter_reference_groups("gamma_quantiles", 1):
        assert_close(gamma.compute_quantiles(shape, make_tail_pair(tail)), bounds)


def test_gamma_tails_and_density_match_mpmath():
    shape, x, lower_tail, upper_tail, log_density = get_reference_columns("gamma_tails")
    assert_close(gamma.compute_cdf(x, shape), lower_tail, 5e-11)
    assert_close(gamma.compute_sf(x, shape), upper_tail, 5e-11)
    assert_close_logs(gamma.compute_log_density(x, shape), log_density)


def test_gamma_hdi_matches_mpmath():
    for (level, power), (shape, _, _, *bounds) in iter_reference_groups("gamma_hdi", 1, 2):
        assert_close(gamma.compute_hdi(shape, level, power), bounds, 1e-9)


def test_student_t_quantiles_match_mpmath():
    for (tail,), (df, _, x, _, _) in iter_reference_groups("student_t", 1):
        assert_close(student_t.compute_quantiles(df, make_tail_pair(tail)), [-x, x])


def test_student_t_tails_and_density_match_mpmath():
    df, _, x, upper_tail, log_density = get_reference_columns("student_t")
    assert_close(student_t.compute_sf(x, df), upper_tail, 1e-11)
    assert_close(student_t.compute_cdf(-x, df), upper_tail, 1e-11)
    assert_close(student_t.compute_cdf(x, df), 1 - upper_tail, 1e-11)
    assert_close_logs(student_t.compute_log_density(-x, df), log_density)


def test_student_t_with_infinite_df_is_normal():
    x, df = broadcast_floats([-37, -2, 0.3], np.inf)
    assert_close(student_t.compute_cdf(x, df), [float(mp.ncdf(value)) for value in x], 1e-12)
    assert_close_logs(
        student_t.compute_log_density(x, df), [float(mp.log(mp.npdf(value))) for value in x]
    )
    assert_close(
        student_t.compute_quantiles(df[:1], [TailProbability.from_lower(0.975)]),
        [[1.959963984540054]],
        1e-14,
    )


@pytest.mark.parametrize(
    ("a", "b", "probability", "expected"),
    [
        (1000, 9091, 0.975, 0.10500247182302),
        (1000, 1e9, 0.025, 9.38972108556396e-7),
        (75, 66334470, 0.9999999999997369, 2.34362080298239e-6),
        (1e11, 1e13, 0.995, 0.00990107034734029),
        (0.01, 5, 0.025, 7.8036017356294e-162),
    ],
)
def test_beta_quantile_is_accurate_at_extreme_shapes(a, b, probability, expected):
    assert_close(
        beta.compute_quantiles(*broadcast_floats(a, b), [TailProbability.from_lower(probability)]),
        [[expected]],
    )


def test_gamma_quantile_is_accurate_below_shape_one():
    assert_close(
        gamma.compute_quantiles(*broadcast_floats(0.5), [TailProbability.from_lower(0.01)]),
        [[7.8543928954851e-5]],
    )


def test_beta_quantiles_are_accurate_at_shape_1000():
    a, b = broadcast_floats(1000, np.unique(np.geomspace(1, 1e7, 2000).round()))
    lower, upper = beta.compute_quantiles(a, b, TailProbability.from_level(0.95))
    assert_close(special.betainc(a, b, lower), np.full(a.size, 0.025), 1e-8)
    assert_close(special.betaincc(a, b, upper), np.full(a.size, 0.025), 1e-8)


def test_beta_with_large_shapes_is_normal():
    mean, sd = 1 / 11, np.sqrt(10 / 121 / 1.1e17)
    bounds = np.ravel(
        beta.compute_quantiles(*broadcast_floats(1e16, 1e17), TailProbability.from_level(0.95))
    )
    assert_close((bounds - mean) / sd, [-1.959964, 1.959964], 1e-5)


def test_symmetric_distributions_have_exact_medians():
    (shape,) = broadcast_floats([0.5, 5, 5.1, 1e8, 1e15, 1e300])
    assert (beta.compute_quantiles(shape, shape, [TailProbability.from_lower(0.5)])[0] == 0.5).all()
    assert (student_t.compute_quantiles(shape, [TailProbability.from_lower(0.5)])[0] == 0).all()
    assert_close(
        beta.compute_cdf(*broadcast_floats(0.5, shape, shape)), np.full(shape.size, 0.5), 1e-14
    )


def test_beta_with_one_large_shape_is_scaled_gamma():
    shape, x, lower_tail, upper_tail, _ = get_reference_columns("gamma_tails")
    mask = x > 1e-90
    x, a, b = broadcast_floats(x[mask] / 2.0**600, shape[mask], 2.0**600)
    assert_close(beta.compute_cdf(x, a, b), lower_tail[mask])
    assert_close(beta.compute_sf(x, a, b), upper_tail[mask])


@pytest.mark.parametrize("level", [0.3, 0.95, 0.9999])
def test_monotone_density_has_one_sided_hdi(level):
    # Beta(a, 1) has the distribution function x^a, and Gamma(1) is the exponential.
    small, large, one = broadcast_floats([0.05, 0.5, 0.999], [1.001, 20, 1e9], 1)
    assert_close(beta.compute_hdi(small, one, level), [0 * one, level ** (1 / small)])
    assert_close(beta.compute_hdi(large, one, level), [(1 - level) ** (1 / large), one])
    assert_close(
        beta.compute_hdi(one, large, level), [0 * one, -np.expm1(np.log1p(-level) / large)]
    )
    assert_close(beta.compute_hdi(one, small, level), [1 - level ** (1 / small), one])
    assert_close(gamma.compute_hdi(one, level), [0 * one, -np.log1p(-level) * one])
    assert_close(gamma.compute_hdi(small, level), [0 * one, special.gammaincinv(small, level)])


def test_flat_or_u_shaped_density_has_no_hdi():
    assert np.isnan(beta.compute_hdi(*broadcast_floats([1, 0.5, 0.99], [1, 0.5, 0.01]), 0.9)).all()


def test_arguments_outside_support_give_limiting_values():
    for shape in 0.5, 3, 1e6, 1e40:
        x, a, b = broadcast_floats([-np.inf, -1, 0, np.inf], shape, 2e4)
        for cdf, sf, shapes in [
            (beta.compute_cdf, beta.compute_sf, (a, b)),
            (beta.compute_beta_prime_cdf, beta.compute_beta_prime_sf, (a, b)),
            (gamma.compute_cdf, gamma.compute_sf, (a,)),
        ]:
            assert cdf(x, *shapes).tolist() == [0, 0, 0, 1]
            assert sf(x, *shapes).tolist() == [1, 1, 1, 0]
        assert student_t.compute_cdf(x, a)[[0, 2, 3]].tolist() == [0, 0.5, 1]
        assert (beta.compute_log_density(x, a, b)[[0, 1, 3]] == -np.inf).all()
        assert (gamma.compute_log_density(x, a)[[0, 1, 3]] == -np.inf).all()
        assert (student_t.compute_log_density(x, a)[[0, 3]] == -np.inf).all()


def test_density_at_support_boundary_equals_limit():
    zero, one, shape, other = broadcast_floats(0, 1, [0.5, 1, 2], 4)
    assert_close_logs(beta.compute_log_density(zero, shape, other), [np.inf, np.log(4), -np.inf])
    assert_close_logs(beta.compute_log_density(one, other, shape), [np.inf, np.log(4), -np.inf])
    assert_close_logs(gamma.compute_log_density(zero, shape), [np.inf, 0, -np.inf])
