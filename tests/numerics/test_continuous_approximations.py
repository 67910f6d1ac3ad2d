"""Tests of the Chebyshev approximations, and of the invariants of all continuous kernels."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import special

from conjframe._core.arrays import TailProbability
from conjframe._numerics.chebyshev import PiecewiseChebyshev
from conjframe._numerics.quantiles import beta, beta_approximation, beta_solvers, gamma, student_t

LEVELS = [0.5, 0.95, 0.9999]
PROBABILITIES = TailProbability.from_level(0.95)
KERNELS = {
    "beta.quantiles": lambda x, a, b: beta.compute_quantiles(a, b, PROBABILITIES),
    "beta.odds_quantiles": lambda x, a, b: beta.compute_beta_prime_quantiles(b, a, PROBABILITIES),
    "beta.hdi": lambda x, a, b: beta.compute_hdi(a, b + 1, 0.95),
    "beta.tails": lambda x, a, b: [f(x, a, b) for f in (beta.compute_cdf, beta.compute_sf)],
    "beta.odds_tails": lambda x, a, b: [
        f(x, a, b) for f in (beta.compute_beta_prime_cdf, beta.compute_beta_prime_sf)
    ],
    "beta.log_density": lambda x, a, b: [beta.compute_log_density(x, a, b)],
    "gamma.quantiles": lambda x, a, b: gamma.compute_quantiles(a, PROBABILITIES),
    "gamma.hdi": lambda x, a, b: [*gamma.compute_hdi(a, 0.95), *gamma.compute_hdi(a, 0.95, -1)],
    "gamma.tails_and_density": lambda x, a, b: [
        f(x, a) for f in (gamma.compute_cdf, gamma.compute_sf, gamma.compute_log_density)
    ],
    "student_t.quantiles": lambda x, a, b: student_t.compute_quantiles(a, PROBABILITIES),
    "student_t.tail_and_density": lambda x, a, b: [
        f(x, a) for f in (student_t.compute_sf, student_t.compute_log_density)
    ],
}


@pytest.fixture(autouse=True)
def ignore_floating_point_errors():
    with np.errstate(all="ignore"):
        yield


@pytest.fixture(params=KERNELS)
def kernel(request):
    return lambda *columns: np.array(KERNELS[request.param](*columns))


def perturb_edges(edges):
    return np.outer(edges[1:], [1 - 1e-15, 1, 1 + 1e-15]).ravel()


def make_shape_pairs():
    """Return random shapes, half-integers, and shapes at the approximation's segment boundaries."""
    rng = np.random.default_rng(0)
    s, d = np.meshgrid(perturb_edges(beta_approximation._EDGES), [0, 0.3, -0.9, 0.999, 1 - 1e-13])
    pairs = [
        10 ** rng.uniform(-2, 3, (2, 1500)),
        10 ** rng.uniform(-2, 15, (2, 1000)),
        rng.integers(1, 130, (2, 500)) / 2,
        [2 / (s * s * (1 + d)), 2 / (s * s * (1 - d))],
        np.meshgrid(perturb_edges(beta_approximation._SKEWED_EDGES) ** -2, [1 - 1e-15, 1, 3, 1e15]),
    ]
    return np.hstack([np.reshape(pair, (2, -1)) for pair in pairs])


def assert_close(actual, expected, rtol=5e-11):
    actual, expected = (np.clip(values, 1e-300, 1e300) for values in (actual, expected))
    np.testing.assert_allclose(actual, expected, rtol=rtol, equal_nan=False)


@pytest.mark.parametrize("level", [1e-6, *LEVELS, 1 - 1e-8, 1 - 2e-12])
def test_approximate_beta_quantiles_match_solver(level):
    a, b = make_shape_pairs()
    probabilities = TailProbability.from_level(level)
    solved = beta_solvers.solve_equal_tailed(probabilities[0].lower, a, b)
    assert_close(beta.compute_beta_prime_quantiles(a, b, probabilities), np.exp(solved))


@pytest.mark.parametrize("level", [2e-7, *LEVELS])
def test_approximate_beta_hdi_matches_solver(level):
    a, b = make_shape_pairs() + 1
    solved = beta_solvers.solve_hdi(level, a - 1, b - 1)
    assert_close(beta.compute_hdi(a, b, level), special.expit(solved), 1e-10)


@pytest.mark.parametrize("level", LEVELS)
def test_approximation_covers_shapes_from_one_half(level):
    approximation = beta_approximation.IntervalApproximation(
        lambda a, b: beta_solvers.solve_equal_tailed((1 - level) / 2, a, b)
    )
    assert np.isfinite(approximation(*np.maximum(make_shape_pairs(), 0.5))).all()


@pytest.mark.parametrize("level", LEVELS)
def test_gamma_and_student_t_quantiles_match_scipy(level):
    probabilities = TailProbability.from_level(level)
    tail = probabilities[0].lower
    shape = np.append(np.geomspace(5e-4, 1e4, 2000), perturb_edges(gamma._EDGES) ** -2)
    expected = special.gammaincinv(shape, tail), special.gammainccinv(shape, tail)
    assert_close(gamma.compute_quantiles(shape, probabilities), expected)
    df = np.append(np.geomspace(0.1, 1e9, 2000), 1 / perturb_edges(student_t._EDGES[:4]))
    assert_close(student_t.compute_quantiles(df, probabilities)[1], -special.stdtrit(df, tail))


def test_narrow_hdi_at_large_shapes_converges_to_mode():
    a, b = 10 ** np.random.default_rng(3).uniform(11, 15, (2, 2000))
    bounds = special.expit(beta_solvers.solve_hdi(2e-7, a, b))
    assert_close(bounds, [a / (a + b)] * 2)


def test_inaccurate_chebyshev_segment_returns_nan():
    approximation = PiecewiseChebyshev(lambda s, _: s * np.abs(s - 1.5), (0, 1, 2), output_count=1)
    np.testing.assert_allclose(
        approximation(np.array([0.5, 1.2, 3])), [[0.5, np.nan, np.nan]], rtol=1e-13
    )


def test_row_result_is_bitwise_independent_of_batch(kernel):
    rng = np.random.default_rng(1)
    a, b = np.tile(make_shape_pairs(), 6)
    x = rng.beta(a, b)
    full_result = kernel(x, a, b)
    # A beta distribution has no highest-density interval if neither shape is above 1.
    assert not np.isnan(full_result[:, np.maximum(a, b) > 1]).any()
    for size in 1, 1, 1, 2, 7, 129, 1000:
        rows = rng.choice(a.size, size)
        np.testing.assert_array_equal(kernel(x[rows], a[rows], b[rows]), full_result[:, rows])


def test_concurrent_calls_match_serial_calls():
    def compute_interval(shapes):
        with np.errstate(all="ignore"):
            return beta.compute_quantiles(*shapes, TailProbability.from_level(0.87))

    batches = np.random.default_rng(2).uniform(1, 50, (16, 2, 20_000))
    with ThreadPoolExecutor(4) as pool:
        concurrent = list(pool.map(compute_interval, batches))
    assert np.isfinite(concurrent).all()
    np.testing.assert_array_equal(concurrent, [compute_interval(shapes) for shapes in batches])


def test_invalid_shape_gives_nan_only_in_its_row(kernel):
    a = np.array([3, np.nan, 0, -0.0, -0.5, -2, -50, -np.inf])
    for x, b in (0.3, 2.0), (0.0, 1e6), (np.inf, 0.4):
        result = kernel(np.broadcast_to(x, a.shape), a, np.broadcast_to(b, a.shape))
        assert not np.isnan(result[:, 0]).any()
        assert np.isnan(result[:, 1:]).all()


@pytest.mark.parametrize("name", [name for name in KERNELS if "student_t" not in name])
def test_infinite_shape_gives_nan(name):
    b = np.array([0.2, 2, 1e6, np.inf])
    assert np.isnan(KERNELS[name](np.full(4, 0.5), np.full(4, np.inf), b)).all()


@pytest.mark.parametrize("name", [name for name in KERNELS if name.endswith(("tails", "density"))])
def test_nan_argument_gives_nan(name):
    shape = np.array([0.2, 1, 1e6, 1e40])
    assert np.isnan(KERNELS[name](np.full(4, np.nan), shape, np.full(4, 2e4))).all()
    assert np.isnan(KERNELS[name](np.full(4, np.nan), shape, np.ones(4))).all()


def test_empty_input_gives_empty_output(kernel):
    assert kernel(*np.empty((3, 0))).shape[1] == 0


def test_extreme_shapes_give_no_nan(kernel):
    shapes = [1e-300, 1e-20, 1e-8, 1, 1 + 1e-15, 9999, 1e17, 1e31, 1e300]
    a, b = np.reshape(np.meshgrid(shapes, shapes), (2, -1))
    is_flat = (a == 1) & (b + 1 == 1)
    assert not np.isnan(kernel(np.full(a.size, 0.3), a, b)[:, ~is_flat]).any()
