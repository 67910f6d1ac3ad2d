"""Tests of the counter-based samplers: goodness of fit, independence and reproducibility."""

from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np
import pytest
from scipy import special, stats

from conjframe._numerics.random import discrete, samplers, ziggurat
from conjframe._numerics.random.discrete import (
    INVERSION_THRESHOLD,
    REFLECTION_THRESHOLD,
    SQUEEZE_MARGIN,
)
from conjframe._numerics.random.samplers import SHAPE_THRESHOLD, draw_uniform
from conjframe._numerics.random.streams import Streams

SAMPLE_SIZE = 200_000
MIN_P_VALUE = 1e-4
EDGES = special.ndtr(np.linspace(-3.75, 3.75, 31))  # Bins that extend into both tails.

# Parameters that cover every branch of each sampler, including integer values.
CASES = {
    samplers.draw_uniform: [],
    samplers.draw_normal: [],
    samplers.draw_gamma: [[0.01, 0.5, 1, 2, 1e9]],
    samplers.draw_log_gamma: [[1e-3, 0.5, 1, 2, 1e9]],
    samplers.draw_beta: [[1e-3, 0.5, 1, 2, 1e9], [1e-3, 3, 1, 0.1, 5]],
    samplers.draw_binomial: [[0, 20, 100, 1000, 1e9], [0.3, 0.5, 0.1, 0.995, 0.5]],
    samplers.draw_poisson: [[0, 1, 10, 50, 1e9]],
    samplers.draw_von_mises: [[0, 0.5, 1, 50, 1e9]],
}
parametrize_samplers = pytest.mark.parametrize(
    "sampler", CASES, ids=lambda sampler: sampler.__name__
)


@pytest.fixture(autouse=True)
def ignore_floating_point_errors():
    with np.errstate(all="ignore"):
        yield


def make_streams(row_count=SAMPLE_SIZE, seed=1, label="test"):
    return Streams.from_seed(seed, label, np.arange(row_count, dtype=np.uint64))


def draw_sample(sampler, *parameters, size=SAMPLE_SIZE):
    label = f"{sampler.__name__.removeprefix('draw_')} {parameters}"
    streams = make_streams(1, label=label).repeat_rows(size)
    return sampler(streams, *(np.array([float(value)]) for value in parameters))


def tile_parameters(sampler, repeat_count):
    return [np.tile(np.array(values, dtype=float), repeat_count) for values in CASES[sampler]]


def assert_frequencies(observed, masses):
    expected = masses * observed.sum() / masses.sum()
    assert stats.chisquare(observed, expected).pvalue > MIN_P_VALUE


def assert_uniform(u):
    assert stats.ks_1samp(u, stats.uniform.cdf, method="asymp").pvalue > MIN_P_VALUE
    edges = np.r_[0, EDGES, 1]
    assert_frequencies(np.histogram(u, edges)[0], np.diff(edges))


def assert_counts_follow(values, distribution):
    assert (values == np.floor(values)).all()
    assert distribution.support()[0] <= values.min() <= values.max() <= distribution.support()[1]
    edges = np.unique(np.floor(distribution.mean() + distribution.std() * np.linspace(-5, 7, 97)))
    cdf = distribution.cdf(edges)
    is_usable = np.minimum(cdf, 1 - cdf) > 20 / len(values)
    observed = np.bincount(np.searchsorted(edges[is_usable], values), minlength=is_usable.sum() + 1)
    assert_frequencies(observed, np.diff(np.r_[0, cdf[is_usable], 1]))


def assert_independent(u, v):
    cells = np.bincount((u * 16).astype(int) * 16 + (v * 16).astype(int), minlength=256)
    assert_frequencies(cells, np.ones(256))
    assert abs(np.corrcoef(u, v)[0, 1]) < 4 / np.sqrt(len(u))


def test_uniform_draws_fill_open_unit_interval():
    assert_uniform(draw_uniform(make_streams()))
    extremes = Streams(np.array([0, 2**64 - 1], dtype=np.uint64))
    assert draw_uniform(extremes).tolist() == [2**-53, 1 - 2**-53]


def test_normal_draws_follow_distribution_in_tails():
    x = draw_sample(samplers.draw_normal, size=4_000_000)
    assert_uniform(special.ndtr(x[:SAMPLE_SIZE]))
    edges = np.r_[-np.inf, np.linspace(-4.2, 4.2, 43), np.inf]
    assert_frequencies(np.histogram(x, edges)[0], np.diff(special.ndtr(edges)))


def test_ziggurat_layers_have_equal_areas():
    areas = ziggurat._THICKNESSES[1:] * ziggurat._EDGES[1:-1]
    np.testing.assert_allclose(areas, ziggurat._EDGES[0] * ziggurat._HEIGHTS[1], rtol=1e-11)


@pytest.mark.parametrize("layer", [0, 1, 500, ziggurat.LAYER_COUNT - 1])
def test_ziggurat_overhang_draws_follow_density(layer):
    random_bits = (
        make_streams(2_000_000).state // ziggurat.LAYER_COUNT * ziggurat.LAYER_COUNT + layer
    )
    x, rejected = ziggurat.propose_normal(random_bits)
    inner, outer = ziggurat._EDGES[layer + 1], ziggurat._EDGES[layer] if layer else 40
    x = np.abs(x[~rejected])
    x = x[x > inner][:SAMPLE_SIZE]

    def compute_tail_area(x):
        under_curve = np.sqrt(2 * np.pi) * (special.ndtr(-x) - special.ndtr(-outer))
        return under_curve - np.exp(-(outer**2) / 2) * (outer - x)

    assert (
        stats.kstest(compute_tail_area(x) / compute_tail_area(inner), "uniform").pvalue
        > MIN_P_VALUE
    )


@pytest.mark.parametrize(
    "shape", [0.05, 0.5, SHAPE_THRESHOLD - 1e-9, SHAPE_THRESHOLD, 1, 2.5, 30, 1e4]
)
def test_gamma_draws_follow_distribution(shape):
    assert_uniform(special.gammainc(shape, draw_sample(samplers.draw_gamma, shape)))


@pytest.mark.parametrize("shape", [1e10, 1e15, 1e20])
def test_gamma_draws_are_normal_at_large_shapes(shape):
    assert_uniform(special.ndtr((draw_sample(samplers.draw_gamma, shape) - shape) / np.sqrt(shape)))


@pytest.mark.parametrize("shape", [1e-8, 1e-3, 0.5, 4])
def test_log_gamma_draws_follow_distribution(shape):
    logs = draw_sample(samplers.draw_log_gamma, shape)
    near_zero = np.exp(shape * logs - special.gammaln(shape + 1))
    assert_uniform(np.where(logs < -50, near_zero, special.gammainc(shape, np.exp(logs))))


@pytest.mark.parametrize(("a", "b"), [(0.5, 0.5), (1, 1), (2, 50), (300, 0.7), (0.05, 1e6)])
def test_beta_draws_follow_distribution(a, b):
    assert_uniform(special.betainc(a, b, draw_sample(samplers.draw_beta, a, b)))


def test_beta_draws_are_normal_at_large_shapes():
    sd = np.sqrt(0.25 * 0.75 / 4e15)
    assert_uniform(special.ndtr((draw_sample(samplers.draw_beta, 1e15, 3e15) - 0.25) / sd))
    assert (draw_sample(samplers.draw_beta, 1e308, 1e308, size=100) == 0.5).all()


@pytest.mark.parametrize(("a", "b"), [(1e-3, 1e-3), (1e-3, 3e-3), (2e-3, 1e-4)])
def test_beta_draws_follow_distribution_when_gamma_underflows(a, b):
    x = draw_sample(samplers.draw_beta, a, b)
    assert ((x >= 0) & (x <= 1)).all()
    edges = np.array([0, 1e-300, 1e-100, 1e-10, 0.5, 1 - 1e-10, 1])
    assert_frequencies(np.histogram(x, edges)[0], np.diff(special.betainc(a, b, edges)))


@pytest.mark.parametrize(
    "mean", [1e-3, 1, 6, INVERSION_THRESHOLD - 1e-9, INVERSION_THRESHOLD, 14, 200, 4096, 1e6]
)
def test_poisson_draws_follow_distribution(mean):
    assert_counts_follow(draw_sample(samplers.draw_poisson, mean), stats.poisson(mean))


@pytest.mark.parametrize(
    ("trials", "p"),
    [
        *[
            (1, 0.3),
            (5, 0.9),
            (20, 0.5),
            (21, 0.5),
            (60, REFLECTION_THRESHOLD),
            (60, 0.51),
            (1000, 0.97),
        ],
        *[
            (100, INVERSION_THRESHOLD / 100 - 1e-9),
            (100, INVERSION_THRESHOLD / 100 + 1e-9),
            (8192, 0.5),
            (1e7, 0.2),
        ],
    ],
)
def test_binomial_draws_follow_distribution(trials, p):
    assert_counts_follow(
        draw_sample(samplers.draw_binomial, trials, p), stats.binom(int(trials), p)
    )


@pytest.mark.parametrize("p", [1e-15, 3e-14, 1 - 2**-45])
def test_binomial_draws_are_poisson_for_rare_events(p):
    x = draw_sample(samplers.draw_binomial, 1e15, p)
    assert_counts_follow(np.minimum(x, 1e15 - x), stats.poisson(1e15 * min(p, 1 - p)))


@pytest.mark.parametrize(
    ("sampler", "parameters", "mean", "variance"),
    [
        *[(samplers.draw_poisson, [mean], mean, mean) for mean in (1e12, 1e15, 1e18, 1e24)],
        *[
            (samplers.draw_binomial, [1e15, p], 1e15 * p, 1e15 * p * (1 - p))
            for p in (1e-3, 0.5, 0.7)
        ],
    ],
)
def test_count_draws_are_normal_at_large_means(sampler, parameters, mean, variance):
    assert_uniform(special.ndtr((draw_sample(sampler, *parameters) - mean) / np.sqrt(variance)))


def assert_envelope_valid(envelope, k, mass):
    """Check the envelope analytically: sampling cannot detect a violation below 1%."""

    def invert_transform(count):
        offset = count - envelope.centre
        linear = 2 * envelope.a + envelope.b / 2 + np.abs(offset)
        return offset / (linear + np.sqrt(linear**2 - 2 * envelope.b * np.abs(offset)))

    def compute_acceptance(u):
        return mass * (envelope.a / (0.5 - np.abs(u)) ** 2 + envelope.b) / envelope.scale

    left, right = invert_transform(k), invert_transform(k + 1)
    assert np.maximum(compute_acceptance(left), compute_acceptance(right)).max() <= 1
    innermost = np.clip(0, left, right)
    assert (
        compute_acceptance(innermost)[np.abs(innermost) <= 0.5 - SQUEEZE_MARGIN].min()
        >= envelope.squeeze
    )


def make_count_grid(mean):
    return np.unique(np.floor(mean + np.sqrt(mean) * np.linspace(-8, 12, 500)))


def test_poisson_envelope_bounds_mass():
    for mean in np.r_[np.arange(INVERSION_THRESHOLD, 60, 0.047), np.geomspace(60, 1e8, 100)]:
        k = make_count_grid(mean)
        assert_envelope_valid(discrete.build_poisson_envelope(mean), k, stats.poisson.pmf(k, mean))


@pytest.mark.parametrize("trials", [21, 22, 23, 25, 30, 50, 100, 1000, 10**5, 10**9])
def test_binomial_envelope_bounds_mass(trials):
    constant = stats.poisson.pmf(trials, trials) * np.sqrt(2 * np.pi * trials)
    for p in np.geomspace(INVERSION_THRESHOLD / trials, REFLECTION_THRESHOLD, 60):
        k = make_count_grid(trials * p)
        assert_envelope_valid(
            discrete.build_binomial_envelope(trials, p), k, stats.binom.pmf(k, trials, p) * constant
        )


@pytest.mark.parametrize("kappa", [0, 1e-9, 0.3, 2, 40, 1e7, 1e12])
def test_von_mises_draws_follow_distribution(kappa):
    x = draw_sample(samplers.draw_von_mises, kappa, size=50_000)
    assert np.abs(x).max() <= np.pi
    assert_uniform(
        special.ndtr(x * np.sqrt(kappa)) if kappa > 1e6 else stats.vonmises.cdf(x, kappa)
    )


def test_child_streams_compose_into_predictive_draws():
    streams, one = make_streams(1).repeat_rows(SAMPLE_SIZE), np.ones(1)
    p = samplers.draw_beta(streams.spawn_child(0), 2 * one, 5 * one)
    successes = samplers.draw_binomial(streams.spawn_child(1), 60 * one, p)
    assert_counts_follow(successes, stats.betabinom(60, 2, 5))
    events = samplers.draw_poisson(
        streams.spawn_child(1), 4 * samplers.draw_gamma(streams.spawn_child(0), 3 * one)
    )
    assert_counts_follow(events, stats.nbinom(3, 0.2))


def test_degenerate_parameters_give_constant_draws():
    for trials, p, expected in [(0, 0.3, 0), (0, 1, 0), (7, 0, 0), (7, 1, 7), (1e15, 1, 1e15)]:
        assert (draw_sample(samplers.draw_binomial, trials, p, size=100) == expected).all()
    for mean in (0, 1e40, 1e308, np.inf):
        assert (draw_sample(samplers.draw_poisson, mean, size=100) == mean).all()


@pytest.mark.parametrize(
    ("sampler", "parameters"),
    [
        *product([samplers.draw_gamma, samplers.draw_log_gamma], [[0], [-0.5], [np.nan], [np.inf]]),
        *product([samplers.draw_beta], [[0, 1], [1, -1], [np.nan, 1e-3], [1, np.inf]]),
        *product([samplers.draw_binomial], [[-1, 0.5], [2.5, 0.5], [np.inf, 0.5], [np.nan, 1]]),
        *product([samplers.draw_binomial], [[5, -0.1], [5, 1.1], [0, np.nan]]),
        *product([samplers.draw_poisson], [[-1], [np.nan], [-np.inf]]),
        *product([samplers.draw_von_mises], [[-1], [np.nan], [np.inf]]),
    ],
)
def test_invalid_parameters_give_nan(sampler, parameters):
    assert np.isnan(draw_sample(sampler, *parameters, size=2000)).all()


def test_parameter_length_mismatch_raises_error():
    with pytest.raises(ValueError, match="3 parameters cannot be repeated evenly over 10 draws"):
        samplers.draw_gamma(make_streams(10), np.ones(3))


@parametrize_samplers
@pytest.mark.parametrize(("repeat_count", "n"), [(0, 3), (1, 0)])
def test_empty_streams_give_empty_output(sampler, repeat_count, n):
    values = sampler(
        make_streams(5 * repeat_count).repeat_rows(n), *tile_parameters(sampler, repeat_count)
    )
    assert (values.dtype, values.shape) == (np.float64, (0,))


@parametrize_samplers
def test_draw_is_independent_of_batch(sampler):
    streams, parameters = make_streams(20_000), tile_parameters(sampler, 4000)
    for values in parameters:
        values[::7] = np.nan
        values.flags.writeable = False
    all_draws = sampler(streams, *parameters)
    has_nan_parameter = (np.arange(len(streams)) % 7 == 0) & (len(parameters) > 0)
    np.testing.assert_array_equal(np.isnan(all_draws), has_nan_parameter)
    shuffled = np.random.default_rng(0).permutation(len(streams))
    for rows in (shuffled, shuffled[:300], slice(3, None, 5), slice(1, 2), shuffled % 9 == 0):
        subset_draws = sampler(streams[rows], *(values[rows] for values in parameters))
        np.testing.assert_array_equal(subset_draws, all_draws[rows])


@parametrize_samplers
def test_per_row_and_per_draw_parameters_agree(sampler):
    streams, parameters = make_streams(500), tile_parameters(sampler, 100)
    expected = sampler(streams.repeat_rows(30), *parameters).reshape(500, 30)[:, :7].ravel()
    assert not np.isnan(expected).any()
    for combination in product(*[(values, values.repeat(7)) for values in parameters]):
        np.testing.assert_array_equal(sampler(streams.repeat_rows(7), *combination), expected)


@parametrize_samplers
@pytest.mark.parametrize("direction", [0, np.inf])
def test_one_ulp_perturbation_changes_draws_only_by_rounding(sampler, direction):
    streams, parameters = make_streams(5).repeat_rows(2000), tile_parameters(sampler, 1)
    perturbed = [np.nextafter(values, direction) for values in parameters]
    if sampler is samplers.draw_binomial:
        perturbed[0] = parameters[0]
    np.testing.assert_allclose(
        sampler(streams, *perturbed),
        sampler(streams, *parameters),
        rtol=1e-8,
        atol=1e-300,
        equal_nan=False,
    )


@parametrize_samplers
def test_concurrent_draws_match_serial_draws(sampler):
    streams, parameters = make_streams(500).repeat_rows(40), tile_parameters(sampler, 100)

    def draw_values(_):
        with np.errstate(all="ignore"):
            return sampler(streams, *parameters)

    with ThreadPoolExecutor(3) as pool:
        for values in pool.map(draw_values, range(3)):
            assert not np.isnan(values).any()
            np.testing.assert_array_equal(values, draw_values(None))


STREAM_PAIRS = {
    "keys": lambda: (make_streams()[::2], make_streams()[1::2]),
    "seeds": lambda: (make_streams(seed=1), make_streams(seed=2)),
    "signs": lambda: (make_streams(seed=1), make_streams(seed=-1)),
    "seeds above 64 bits": lambda: (make_streams(seed=1), make_streams(seed=1 + 2**64)),
    "seeds of 5000 digits": lambda: (make_streams(seed=10**5000), make_streams(seed=10**5000 + 1)),
    "labels": lambda: (make_streams(label="draw a"), make_streams(label="draw b")),
    "parent and child": lambda: (make_streams(), make_streams().spawn_child(0)),
    "children": lambda: (make_streams().spawn_child(0), make_streams().spawn_child(1)),
    "tag types": lambda: (make_streams().spawn_child(1), make_streams().spawn_child("1")),
    "spawn order": lambda: (
        make_streams().spawn_child(0).spawn_child(1),
        make_streams().spawn_child(1).spawn_child(0),
    ),
    "child and repeat": lambda: (make_streams().spawn_child(0), make_streams().repeat_rows(1)),
    "draws": lambda: (make_streams().repeat_rows(2)[::2], make_streams().repeat_rows(2)[1::2]),
    "draws of a row": lambda: (
        make_streams(1).repeat_rows(SAMPLE_SIZE)[::2],
        make_streams(1).repeat_rows(SAMPLE_SIZE)[1::2],
    ),
}


@pytest.mark.parametrize("name", STREAM_PAIRS)
def test_adjacent_streams_are_independent(name):
    first, second = STREAM_PAIRS[name]()
    assert_independent(draw_uniform(first), draw_uniform(second))
    assert_independent(
        *(special.ndtr(samplers.draw_normal(streams)) for streams in (first, second))
    )


@pytest.mark.parametrize("tag", [0, 1, "second gamma"])
def test_caller_child_stream_is_independent_of_internal_streams(tag):
    streams, one = make_streams(), np.ones(1)
    exponential = samplers.draw_gamma(streams.spawn_child(tag), one)
    assert_independent(samplers.draw_beta(streams, one, one), np.exp(-exponential))


def test_seed_key_and_draw_index_give_distinct_states():
    states = np.concatenate([make_streams(60, seed).repeat_rows(60).state for seed in range(60)])
    assert len(np.unique(states)) == 60**3


def test_streams_are_indexable_and_immutable():
    streams = make_streams(4)
    assert (len(streams), len(streams[2]), len(streams.repeat_rows(3))) == (4, 1, 12)
    assert draw_uniform(streams[-1])[0] == draw_uniform(streams)[-1]
    with pytest.raises(ValueError, match="read-only"):
        streams.state[0] = 0


def test_streams_match_golden_values():
    assert draw_uniform(make_streams(2)).tolist() == [0.4783346551325617, 0.48057813635793745]
    assert draw_uniform(make_streams(1).repeat_rows(2).spawn_child("a")).tolist() == [
        0.30186143844573354,
        0.9835620710739167,
    ]


def test_draws_match_golden_values():
    streams = make_streams(5).repeat_rows(1000)
    totals = [np.log1p(np.abs(f(streams, *tile_parameters(f, 1)))).sum() for f in CASES]
    np.testing.assert_allclose(
        totals,
        [
            1915.708553,
            2673.0813922,
            22655.0565373,
            11555.8788553,
            2193.7666229,
            31651.8822012,
            27561.4805599,
            2328.4513167,
        ],
        rtol=1e-9,
    )
