"""`rank` and `q_value`, against simulation and closed forms."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import conjframe as cf
from conjframe._distributions.comparison.ranks import LargeRanking, SmallRanking
from conjframe._distributions.predictive.beta_binomial import BetaBinomialDistribution
from tests.support.assertions import assert_close

DRAW_COUNT = 10_000


def simulate_rate_posteriors(size, log_trials_range):
    rng = np.random.default_rng(size)
    n = np.rint(10 ** rng.uniform(*log_trials_range, size)).astype(int)
    data = pl.DataFrame({"k": rng.binomial(n, rng.beta(8, 30, size)), "n": n})
    return data.bayes.beta_binomial("k", trials="n", prior=cf.Beta(0.8, 3))


def compute_ranks(draws):
    return 1 + draws.argsort(axis=1).argsort(axis=1)


def assert_ranks_match(ranks, mean, lower, upper, top, prob_top, rank_tolerance):
    """Assert that the summaries match `ranks` within sampling error plus `rank_tolerance`."""
    sampling_error = 4.5 / np.sqrt(len(ranks))
    assert (
        np.abs(mean - ranks.mean(axis=0))
        < sampling_error * ranks.std(axis=0) + rank_tolerance / 4 + 0.01
    ).all()
    assert np.abs(prob_top - (ranks <= top).mean(axis=0)).max() < sampling_error / 2
    assert prob_top.sum() == pytest.approx(top, rel=1e-6)
    for bound, p in (lower, 0.025), (upper, 0.975):
        low, high = np.quantile(ranks, [p - sampling_error / 6, p + sampling_error / 6], axis=0)
        assert ((low - rank_tolerance <= bound) & (bound <= high + rank_tolerance)).all()


@pytest.mark.parametrize("best", ["highest", "lowest"])
@pytest.mark.parametrize(
    ("size", "log_trials_range", "top", "rank_tolerance"),
    [
        (7, (0, 3), 2, 0),
        (40, (0, 6), 5, 0),
        (65, (0, 3), 1, 2),
        (500, (0, 6), 10, 2),
        (500, (7, 9), 99, 1),
        (500, (0, 1), 3, 2),
    ],
)
def test_ranks_match_simulation(size, log_trials_range, top, rank_tolerance, best):
    actual = simulate_rate_posteriors(size, log_trials_range).bayes.rank(top=top, best=best)
    draws = np.random.default_rng(0).beta(
        actual["post_alpha"], actual["post_beta"], (DRAW_COUNT, size)
    )
    mean, lower, upper, prob_top = actual[:, -4:].to_numpy().T
    ranks = compute_ranks(-draws if best == "highest" else draws)
    assert_ranks_match(ranks, mean, lower, upper, top, prob_top, rank_tolerance)


@pytest.mark.parametrize("size", [6, 90])
def test_discrete_ranks_break_ties_uniformly(size):
    rng = np.random.default_rng(0)
    distribution = BetaBinomialDistribution(
        np.full(size, 8.0), *rng.integers(1, 5, (2, size)).astype(float)
    )
    draws = rng.binomial(
        8, rng.beta(distribution.alpha, distribution.beta, (DRAW_COUNT, size))
    ) + rng.random((DRAW_COUNT, size))
    with np.errstate(all="ignore"):
        if size < 64:
            ranking = SmallRanking(distribution, np.ones(size), np.arange(size)[:, None], -1)
        else:
            ranking = LargeRanking(distribution, np.ones(size), -1)
        summaries = (
            ranking.compute_mean(),
            ranking.compute_quantile(0.025),
            ranking.compute_quantile(0.975),
            2,
            ranking.compute_prob_top(2),
        )
    assert_ranks_match(compute_ranks(draws), *summaries, rank_tolerance=2 * (size > 64))


@pytest.mark.parametrize("size", [30, 3000])
def test_exponential_top_two_probabilities_match_closed_form(size):
    rates = np.geomspace(1, 1e4, size)
    post = pl.DataFrame({"rate": rates}).bayes.gamma_poisson(0, "rate", prior=cf.Gamma(1, rate=0))
    actual = post.bayes.rank(top=[1, 2], best="lowest")
    prob_first, odds = rates / rates.sum(), rates / (rates.sum() - rates)
    assert_close(actual["post_prob_top_1"], prob_first, 1e-4)
    assert_close(actual["post_prob_top_2"], prob_first * (1 + odds.sum() - odds), 1e-4)
    mean = 0.5 + (rates / (rates + rates[:, None])).sum(axis=1)
    assert_close(actual["post_rank_mean"], mean, 2e-3 if size > 64 else 1e-6)


def test_identical_rows_in_large_table_have_uniform_ranks():
    post = pl.DataFrame({"k": np.ones(200_000)}).bayes.beta_binomial("k", trials=10)
    actual = post.bayes.rank(top=50, level=0.9)[0, -4:].row(0)
    assert_close(actual, [100_000.5, 10_000, 190_000, 50 / 200_000], 2e-3)


def test_rank_is_per_group_and_excludes_improper_rows(table_interface):
    data = pl.DataFrame({"g": [*"aabba", None], "k": [9, 900, 5, 5, 0, 1], "t": [1, 1, 1, 1, 0, 1]})
    actual = table_interface(data).gamma_poisson("k", "t").rank(within="g", top=[1, 5]).to_polars()
    assert_close(actual["post_rank_mean"], [2, 1, 1.5, 1.5, None, 1], 1e-7)
    assert_close(actual["post_rank_upper_95"], [2, 1, 2, 2, None, 1])
    assert_close(actual["post_prob_top_5"], [1, 1, 1, 1, None, 1], 1e-7)
    assert (
        table_interface(data.clear())
        .gamma_poisson("k", "t")
        .rank(top=1)
        .q_value(above=1)
        .to_polars()
        .is_empty()
    )


def test_rank_and_q_value_are_invariant_to_row_order():
    post = simulate_rate_posteriors(300, (0, 3)).with_row_index()

    def compute_rank_and_q_value(rows):
        return rows.bayes.rank(top=5).bayes.q_value(above=0.2).sort("index")

    assert_frame_equal(
        compute_rank_and_q_value(post.reverse()),
        compute_rank_and_q_value(post),
        rel_tol=1e-9,
        abs_tol=1e-12,
    )


@pytest.mark.parametrize("side", ["above", "below"])
def test_q_value_threshold_controls_false_discovery_rate(side):
    rng = np.random.default_rng(3)
    true_rates, n = rng.beta(4, 16, 200_000), rng.integers(1, 200, 200_000)
    data = pl.DataFrame({"true_rate": true_rates, "k": rng.binomial(n, true_rates), "n": n})
    post = data.bayes.beta_binomial("k", trials="n", prior=cf.Beta(4, 16))
    discoveries = post.bayes.q_value(**{side: 0.2}).filter(pl.col("post_q_value") <= 0.05)[
        "true_rate"
    ]
    assert (discoveries < 0.2 if side == "above" else discoveries > 0.2).mean() == pytest.approx(
        0.05, rel=0.06
    )


def test_identical_rows_have_equal_q_values_within_group(table_interface):
    # Under Beta(a, 1), P(X < 1/2) = 2^-a.
    data = {"g": [1, 1, 1, 1, 2], "k": [1, 2, 1, 0, 0], "threshold": [0.5, 0.5, 0.5, None, 0.5]}
    actual = (
        table_interface(data)
        .beta_binomial("k", trials="k")
        .q_value(above="threshold", within="g")
        .to_polars()
    )
    assert_close(actual["post_q_value"], [5 / 24, 1 / 8, 5 / 24, None, 1 / 2])


def test_rank_and_q_value_reject_invalid_arguments():
    post = simulate_rate_posteriors(3, (1, 2))
    with pytest.raises(cf.ArgumentError, match="top must be a whole number"):
        post.bayes.rank(top=0.1)
    with pytest.raises(cf.ArgumentError, match="one threshold"):
        post.bayes.q_value(above=0.1, below=0.2)
