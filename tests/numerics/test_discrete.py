"""The three count distributions against mpmath sums, exact fractions and closed forms."""

import csv
import math
from bisect import bisect_left
from fractions import Fraction
from itertools import accumulate
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from conjframe._core.arrays import TailProbability
from conjframe._distributions.predictive.beta_binomial import BetaBinomialDistribution
from conjframe._distributions.predictive.beta_negative_binomial import (
    BetaNegativeBinomialDistribution,
)
from conjframe._distributions.predictive.negative_binomial import NegativeBinomialDistribution
from conjframe._numerics.quantiles import beta_binomial, beta_negative_binomial, negative_binomial

TYPICAL_PARAMETERS = {
    beta_binomial: (10, 5, 7),
    negative_binomial: (2, 10),
    beta_negative_binomial: (3, 4, 5),
}
DISTRIBUTIONS = {
    distribution.kernel: distribution
    for distribution in (
        BetaBinomialDistribution,
        NegativeBinomialDistribution,
        BetaNegativeBinomialDistribution,
    )
}
LEVEL_95 = TailProbability.from_level(0.95)
PROBABILITIES = [
    *TailProbability.from_level(1 - 2e-12),
    *TailProbability.from_level(0.9999),
    *LEVEL_95,
    TailProbability.from_lower(0.3),
    TailProbability.from_lower(0.5),
]
TIE_TOLERANCE = Fraction(1, 10**12)


@pytest.fixture(autouse=True)
def ignore_floating_point_errors():
    with np.errstate(all="ignore"):
        yield


@pytest.fixture(params=TYPICAL_PARAMETERS, ids=lambda module: module.__name__.rpartition(".")[2])
def family(request):
    return request.param


def broadcast_floats(*values):
    return np.broadcast_arrays(*(np.atleast_1d(np.asarray(v, dtype=float)) for v in values))


def compute_quantiles(family, parameters, probabilities):
    return [
        float(count[0])
        for count in family.compute_quantiles(*broadcast_floats(*parameters), probabilities)
    ]


def compute_inclusive_tails(family, k, *parameters):
    return DISTRIBUTIONS[family](*parameters).compute_tails(k)


def read_reference(family):
    """Return the reference columns k, log_pmf, cdf and sf, followed by the parameters."""
    with (Path(__file__).parents[1] / "reference" / "discrete.csv").open() as file:
        rows = [
            [row["k"], row["log_pmf"], row["cdf"], row["sf"], *row["parameters"].split()]
            for row in csv.DictReader(file)
            if family.__name__.endswith("." + row["family"])
        ]
    assert len(rows) > 300
    return np.array(rows, dtype=float).T


def compute_rising_factorials(x, count):
    """Return x (x + 1) ... (x + j - 1) for each j up to `count`."""
    return list(accumulate((x + j for j in range(count)), lambda p, f: p * f, initial=Fraction(1)))


def compute_exact_masses(family, parameters):
    """Return all masses of a beta-binomial, or else the first 400, as fractions."""
    if family is beta_binomial:
        n, a, b = parameters[0], *map(Fraction, parameters[1:])
        rising_a, rising_b, total = (
            compute_rising_factorials(a, n),
            compute_rising_factorials(b, n),
            compute_rising_factorials(a + b, n)[n],
        )
        return [math.comb(n, k) * rising_a[k] * rising_b[n - k] / total for k in range(n + 1)]
    r = parameters[0]
    coefficients = [math.comb(k + r - 1, k) for k in range(400)]
    if family is negative_binomial:
        success_probability = 1 / (1 + Fraction(parameters[1]))
        return [
            count * success_probability**r * (1 - success_probability) ** k
            for k, count in enumerate(coefficients)
        ]
    a, b = map(Fraction, parameters[1:])
    rising_a, rising_b, totals = (
        compute_rising_factorials(a, r)[r],
        compute_rising_factorials(b, 400),
        compute_rising_factorials(a + b, r + 400),
    )
    return [count * rising_a * rising_b[k] / totals[r + k] for k, count in enumerate(coefficients)]


def test_masses_and_tails_match_mpmath(family):
    k, log_pmf, cdf, sf, *parameters = read_reference(family)
    assert_allclose(family.compute_log_pmf(k, *parameters), log_pmf, rtol=1e-12, atol=1e-12)
    at_least, at_most = compute_inclusive_tails(family, k, *parameters)
    for actual, expected in [
        (family.compute_tails(k, *parameters)[0], cdf),
        (family.compute_tails(k, *parameters)[1], sf),
        (at_most, cdf),
        (at_least, sf + np.exp(log_pmf)),
    ]:
        assert_allclose(actual, expected, rtol=1e-10, atol=1e-310)


def test_quantile_steps_match_mpmath(family):
    rows = read_reference(family).T
    tail = rows[:, 2:4].min(axis=1)
    is_resolvable = (tail > 1e-11) & (np.exp(rows[:, 1]) > 1e-9 * tail) & (rows[:, 0] > 0)
    assert is_resolvable.sum() >= 40
    for k, _, cdf, sf, *parameters in rows[is_resolvable][:40]:
        perturbation = 1e-10 * min(cdf, sf)
        step_probabilities = [
            TailProbability((cdf + d) / (1 - 1e-12), sf - d - 1e-12 * cdf)
            for d in (-perturbation, perturbation)
        ]
        assert compute_quantiles(family, parameters, step_probabilities) == [k, k + 1], parameters


EXACT_CASES = [
    *(
        (beta_binomial, (n, a, b))
        for n in (1, 2, 39, 89, 90, 399)
        for a, b in [(1, 1), (2, 1), (0.5, 0.5), (2**-7, 2**-6), (3, 200), (900, 40), (1e15, 1e15)]
    ),
    *(
        (negative_binomial, (shape, scale))
        for shape, scale in [(1, 1), (2, 2**-50), (2, 10), (5, 7), (5, 7.5), (60, 1), (400, 0.25)]
    ),
    *(
        (beta_negative_binomial, row)
        for row in [(1, 1, 1), (3, 0.5, 2), (20, 30, 0.25), (9, 40, 90)]
    ),
]


@pytest.mark.parametrize(("family", "parameters"), EXACT_CASES)
def test_masses_tails_and_quantiles_match_exact_fractions(family, parameters):
    masses = compute_exact_masses(family, parameters)
    sums = list(accumulate(masses))
    arguments = broadcast_floats(np.arange(len(sums)), *parameters)
    for actual, expected in [
        (np.exp(family.compute_log_pmf(*arguments)), masses),
        (family.compute_tails(*arguments)[0], sums),
        (family.compute_tails(*arguments)[1], [1 - total for total in sums]),
    ]:
        assert_allclose(actual, np.array(expected, dtype=float), rtol=1e-11, atol=1e-305)

    for probability, count in zip(
        PROBABILITIES, compute_quantiles(family, parameters, PROBABILITIES), strict=True
    ):
        p = (
            Fraction(probability.lower)
            if probability.lower < probability.upper
            else 1 - Fraction(probability.upper)
        )
        assert min(count, len(sums)) == bisect_left(sums, p * (1 - TIE_TOLERANCE))


@pytest.mark.parametrize("outcome_count", [40, 80, 200, 1000, 10**6, 10**9, 10**11])
def test_uniform_quantile_ties_resolve_to_lower_count(outcome_count):
    probabilities = [
        *LEVEL_95,
        TailProbability.from_lower(0.025),
        TailProbability.from_lower(0.5),
        TailProbability.from_lower(0.975),
    ]
    expected = [outcome_count * numerator // 40 - 1 for numerator in (1, 39, 1, 20, 39)]
    assert compute_quantiles(beta_binomial, (outcome_count - 1, 1, 1), probabilities) == expected


@pytest.mark.parametrize("shape", [0.01, 0.5, 7, 2000, 5000, 1e6, 1e12, 1e15])
@pytest.mark.parametrize("half", [1, 20, 4000, 10**6, 10**10])
def test_symmetric_median_tie_resolves_to_lower_count(shape, half):
    assert compute_quantiles(
        beta_binomial, (2 * half - 1, shape, shape), [TailProbability.from_lower(0.5)]
    ) == [half - 1]


def test_kernels_match_reference_values():
    assert compute_quantiles(beta_binomial, (10, 5, 7), LEVEL_95) == [1, 8]
    assert compute_quantiles(negative_binomial, (2, 10), LEVEL_95) == [2, 57]
    assert_allclose(
        compute_inclusive_tails(beta_binomial, *broadcast_floats(91, 100, 2, 200))[0],
        2.60273292387e-65,
        rtol=1e-11,
    )
    assert_allclose(
        np.exp(beta_binomial.compute_log_pmf(*broadcast_floats(5, 10, 1e15, 1e15))),
        0.24609375,
        1e-13,
    )


def test_heavy_tail_quantile_is_accurate_until_overflow():
    # With one success and b = 1, P(X > k) tends to Gamma(1 + a) / k^a.
    finite, overflowed = compute_quantiles(
        beta_negative_binomial,
        (1, 0.01, 1),
        [TailProbability.from_lower(0.9), TailProbability.from_lower(0.9999)],
    )
    assert_allclose(finite, (math.gamma(1.01) / (0.1 + 0.9e-12)) ** 100, rtol=1e-11)
    assert overflowed == np.inf


@pytest.mark.parametrize("scale", [1e12, 1e30, 1e200, 1e307])
def test_geometric_with_large_scale_is_exponential(scale):
    (median,) = compute_quantiles(negative_binomial, (1, scale), [TailProbability.from_lower(0.5)])
    assert_allclose(median, scale * math.log(2), rtol=1e-11)


def test_overflowing_mean_gives_infinite_quantiles():
    assert compute_quantiles(negative_binomial, (1e15, 1e300), LEVEL_95) == [np.inf, np.inf]


def test_quantiles_invert_cdf_in_every_branch(family):
    rng = np.random.default_rng(3)
    size, a, b = 10 ** (rng.uniform([0, -2, -2], [9, 9, 9], (1500, 3)).T * rng.random((3, 1500)))
    parameters = (a, size / a) if family is negative_binomial else (np.floor(size), a, b)
    for probability, k in zip(
        PROBABILITIES, family.compute_quantiles(*parameters, PROBABILITIES), strict=True
    ):
        is_resolved = k < 1e10
        assert is_resolved.mean() > 0.5
        for count, expected in (k, True), (k - 1, False):
            if probability.lower < probability.upper:
                is_reached = family.compute_tails(count, *parameters)[0] >= probability.lower * (
                    1 - 1e-12
                )
            else:
                is_reached = (
                    family.compute_tails(count, *parameters)[1]
                    <= probability.upper + 1e-12 * probability.lower
                )
            assert (is_reached[is_resolved] == expected).all()
        assert not np.isnan(k).any()


def test_row_result_is_independent_of_batch(family):
    k, _, _, _, *parameters = read_reference(family)

    def compute_results(k, *parameters):
        interval = family.compute_quantiles(*parameters, LEVEL_95)
        return np.array(
            [
                family.compute_log_pmf(k, *parameters),
                *compute_inclusive_tails(family, k, *parameters),
                *interval,
            ]
        )

    rows = np.random.default_rng(4).integers(40, size=13000)
    batched = compute_results(k[rows], *(column[rows] for column in parameters))
    separate = [
        compute_results(*broadcast_floats(k[row], *(c[row] for c in parameters)))
        for row in range(40)
    ]
    assert not np.isnan(batched).any()
    assert_array_equal(batched, np.hstack(separate)[:, rows])


def test_counts_outside_support_have_zero_mass(family):
    arguments = broadcast_floats([-np.inf, -1, np.inf], *TYPICAL_PARAMETERS[family])
    assert family.compute_log_pmf(*arguments).tolist() == [-np.inf] * 3
    assert family.compute_tails(*arguments)[0].tolist() == [0, 0, 1]
    assert family.compute_tails(*arguments)[1].tolist() == [1, 1, 0]
    assert np.array(compute_inclusive_tails(family, *arguments)).tolist() == [[1, 1, 0], [0, 0, 1]]


def test_beta_binomial_tails_are_exact_at_support_boundary():
    at_least, at_most = compute_inclusive_tails(
        beta_binomial, *broadcast_floats([0, 3, 4], 3, 1, 1)
    )
    assert_allclose(at_least, [1, 0.25, 0], rtol=1e-14)
    assert_allclose(at_most, [0.25, 1, 1], rtol=1e-14)


@pytest.mark.parametrize(
    ("family", "parameters"),
    [(beta_binomial, (0, 2, 3)), (negative_binomial, (2, 0)), (beta_negative_binomial, (0, 2, 3))],
)
def test_degenerate_parameters_give_point_mass_at_zero(family, parameters):
    arguments = broadcast_floats([-1, 0, 1, 1000], *parameters)
    assert family.compute_log_pmf(*arguments).tolist() == [-np.inf, 0, -np.inf, -np.inf]
    assert np.array(compute_inclusive_tails(family, *arguments)).tolist() == [
        [1, 1, 0, 0],
        [0, 1, 1, 1],
    ]
    assert compute_quantiles(family, parameters, PROBABILITIES) == [0] * len(PROBABILITIES)


@pytest.mark.parametrize("invalid_value", [np.nan, -1, np.inf])
def test_invalid_parameter_gives_nan_only_in_its_row(family, invalid_value):
    valid_parameters = TYPICAL_PARAMETERS[family]
    for index, value in enumerate(valid_parameters):
        k, *parameters = broadcast_floats(
            0, *valid_parameters[:index], [invalid_value, value], *valid_parameters[index + 1 :]
        )
        results = [
            family.compute_log_pmf(k, *parameters),
            *compute_inclusive_tails(family, k, *parameters),
        ]
        for result in [*results, *family.compute_quantiles(*parameters, LEVEL_95)]:
            assert np.isnan(result).tolist() == [True, False]


def test_negligible_shape_gives_nan_tail_and_valid_interval():
    assert np.isnan(beta_binomial.compute_tails(*broadcast_floats(0, 1000, 1e-20, 50))[1]).all()
    assert compute_quantiles(beta_binomial, (1000, 1e-20, 50), LEVEL_95) == [0, 0]


def test_tail_is_accurate_at_tiny_shape():
    parameters = (60, 2**-20, 50)
    sf = [float(1 - total) for total in accumulate(compute_exact_masses(beta_binomial, parameters))]
    assert_allclose(
        beta_binomial.compute_tails(*broadcast_floats(np.arange(61), *parameters))[1], sf, rtol=1e-7
    )


def test_nan_count_gives_nan(family):
    arguments = broadcast_floats(np.nan, *TYPICAL_PARAMETERS[family])
    assert np.isnan(
        [family.compute_log_pmf(*arguments), *compute_inclusive_tails(family, *arguments)]
    ).all()


def test_empty_input_gives_empty_output(family):
    k, *parameters = broadcast_floats([], *TYPICAL_PARAMETERS[family])
    results = [
        family.compute_log_pmf(k, *parameters),
        *compute_inclusive_tails(family, k, *parameters),
    ]
    results += family.compute_quantiles(*parameters, LEVEL_95)
    assert [result.shape for result in results] == [(0,)] * 5
