"""Tests of the hurdle model: accuracy, shrinkage across groups and interval coverage."""

import mpmath
import numpy as np
import polars as pl
import pytest
from scipy import stats

import conjframe as cf
from benchmarks.hurdle_coverage import compute_coverage
from tests.support.assertions import assert_close, assert_same_posterior


def simulate_visits(buyers, visitors=400, seed=0):
    """Return one arm of `visitors` rows for each count in `buyers`."""
    rng = np.random.default_rng(seed)
    is_buyer = np.arange(visitors) < np.array(buyers)[:, None]
    revenue = is_buyer * rng.lognormal(3, 1.5, is_buyer.shape)
    return pl.DataFrame({"arm": np.arange(len(buyers)).repeat(visitors), "spent": revenue.ravel()})


@pytest.mark.parametrize(
    ("a", "b", "precision", "p"),
    [
        (1, 1, 1.25, 0.6),
        (0.5, 300, 1.25, 1e-8),
        (31, 570, 3.5, 0.025),
        (31, 570, 3.5, 0.999),
        (4, 9e3, 60, 0.975),
        (40, 1, 300, 0.025),
        (3, 0.5, 2, 0.999),
    ],
)
def test_revenue_quantiles_match_mpmath(a, b, precision, p):
    x = cf.Hurdle(a, b, buyers=precision, amount_mean=7, amount_cv=1).quantile(p)

    def evaluate_integrand(rate):
        density = rate ** (a - 1) * max(1 - rate, 1e-20) ** (b - 1) / mpmath.beta(a, b)
        return density * mpmath.gammainc(precision + 1, 7 * precision * rate / x, regularized=True)

    edges = {0, 1, *stats.beta.ppf([0.01, 0.5, 0.99], a, b)}
    edges |= {min(x / 7 * factor, 1) for factor in (0.3, 0.8, 1, 1.2, 3, 30)}
    lower_tail = mpmath.quad(evaluate_integrand, sorted(edges))
    assert_close([float(lower_tail), float(1 - lower_tail)], [p, 1 - p], 2e-6)


def test_summary_matches_product_of_rate_and_amount_draws():
    post = simulate_visits([60]).bayes.hurdle("spent", by=[]).bayes.summary(0.9)
    revenue, rate, amount = (
        post.bayes.draw(400_000, seed=1, of=of)[0, -1].to_numpy() for of in (None, "rate", "amount")
    )
    assert_close(revenue[:100], rate[:100] * amount[:100])
    expected = [revenue.mean(), revenue.std(), *np.quantile(revenue, [0.05, 0.95])]
    assert_close(post.row(0)[-4:], expected, 0.01)


@pytest.mark.parametrize("trials", [1, 12, 3000])
def test_predictions_match_simulation(trials):
    prior = cf.Hurdle(20, 80, buyers=40, amount_mean=30, amount_cv=2)
    rng, size = np.random.default_rng(0), 1_000_000
    buyers = rng.binomial(trials, rng.beta(20, 80, size))
    totals = rng.gamma(buyers / 4, 4 * 300 / rng.gamma(11, size=size))
    post = pl.DataFrame({"x": [0, 9 * trials]}).bayes.hurdle("x", weight=0, prior=prior)
    result = post.bayes.predict(trials=trials, level=0.8).bayes.surprise("x", trials=trials)
    actual = result.select("pred_mean", "pred_sd", "pred_upper_80").row(0)
    assert_close(actual, [totals.mean(), totals.std(), np.quantile(totals, 0.9)], 0.03)
    assert_close(result["pred_lower_80"][0], np.quantile(totals, 0.1), 0.1)
    assert_close(result["pred_prob_at_least"], [1, (totals >= 9 * trials).mean()], 0.01)
    assert_close(result["pred_log_prob"][0], stats.betabinom.logpmf(0, trials, 20, 80), 1e-9)
    draws = post[0].bayes.draw_predictive(20_000, trials=trials, seed=1)[0, -1]
    assert stats.ks_2samp(draws, totals[:20_000]).pvalue > 1e-3


def test_raw_aggregated_and_pooled_inputs_agree(table_interface):
    rows = simulate_visits([0, 1, 25]).with_columns(day=pl.int_range(pl.len()) % 3)
    revenue = pl.col("spent")
    sums = rows.group_by("arm", "day").agg(
        revenue.sum(), n=pl.len(), k=(revenue > 0).sum(), squares=(revenue**2).sum()
    )
    options = {"visitors": "n", "buyers": "k", "squares": "squares"}
    expected = table_interface(rows).hurdle("spent", by="arm").to_polars()
    assert_same_posterior(
        table_interface(sums).hurdle("spent", by="arm", **options).to_polars(), expected
    )
    assert_same_posterior(
        table_interface(sums).hurdle("spent", **options).pool(by="arm").to_polars(), expected
    )
    assert_same_posterior(
        table_interface(rows).hurdle("spent").pool(by="arm").to_polars(), expected
    )


def test_comparison_is_scale_equivariant():
    def compare_arms(unit):
        post = simulate_visits([0, 4, 40]).bayes.hurdle(pl.col("spent") * unit, by="arm")
        return post.bayes.compare("arm", control=1)

    dollars, cents = compare_arms(1), compare_arms(100)
    assert_close(cents["post_prob_best"], dollars["post_prob_best"], 1e-6)
    for column in ("post_prob_beats_control", "post_lift_upper_95"):
        # Only the row of the control is null.
        first, _, last = dollars[column]
        assert_close(cents[column], [float(first), None, float(last)], 1e-6)
    assert_close(cents["post_expected_loss"], dollars["post_expected_loss"] * 100, 1e-6)


def test_arms_with_few_buyers_have_bounded_results():
    rows = simulate_visits([*range(11), 40])
    actual = rows.bayes.hurdle("spent", by="arm").bayes.summary().bayes.compare("arm")
    assert not actual.select(pl.selectors.starts_with("post_")).null_count().to_numpy().any()
    assert actual["post_prob_best"][0] < 0.002
    assert actual["post_expected_loss"].max() < 2 * actual["post_mean"].max()
    assert_close(actual["post_amount_mean"][0], rows.filter(pl.col("spent") > 0)["spent"].mean())


def test_large_segment_is_robust_to_outlying_overall_mean():
    rows = simulate_visits([30, 400]).with_columns(pl.col("spent") * 100.0 ** pl.col("arm"))
    actual = rows.bayes.hurdle("spent", by="arm")[0]
    assert_close(actual["post_amount_mean"], actual["obs_amount_mean"], 0.2)


def test_comparison_without_buyers_is_null(table_interface):
    actual = (
        table_interface(simulate_visits([0, 0]))
        .hurdle("spent", by="arm")
        .summary()
        .compare("arm")
        .to_polars()
    )
    assert actual["post_mean"].null_count() == actual["post_prob_best"].null_count() == 2


@pytest.mark.parametrize("buyers", [30, 300])
@pytest.mark.parametrize("segments", ["alike", "varied"])
def test_intervals_cover_log_normal_revenue(buyers, segments):
    assert 0.92 < compute_coverage("log-normal, sigma 1.5", buyers, segments) < 0.98


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"buyers": 11}, "must not exceed the visitors"),
        ({"buyers": 0}, "if and only if buyers is"),
        ({"squares": 9}, "sum of squares"),
        ({"squares": None}, "need all of"),
        ({"marginal": True}, "plug-in"),
        ({"prior": cf.Fit()}, "hurdle"),
    ],
)
def test_invalid_arguments_raise_error(table_interface, overrides, message):
    with pytest.raises(cf.ConjframeError, match=message):
        options = {"visitors": 10, "buyers": 2, "squares": 500, **overrides}
        table_interface({"revenue": [30]}).hurdle("revenue", **options).to_polars()


def test_update_reestimates_prior_from_all_groups(table_interface):
    first = pl.DataFrame({"g": ["A", "B"] * 50, "x": [0.01] + [0.0] * 99})
    second = pl.DataFrame({"g": ["A", "C"] * 50, "x": [30.0, 20.0] * 3 + [0.0] * 94})
    state = (
        table_interface(first).hurdle("x", by="g").update(second.bayes.hurdle("x", by="g"), by="g")
    )
    expected = pl.concat([first, second]).bayes.hurdle("x", by="g").bayes.summary()
    assert_close(state.summary().to_polars()["post_upper_95"], expected["post_upper_95"], 1e-9)


def test_squares_with_mismatched_unit_raise_error(table_interface):
    sums = table_interface({"x": [4000], "n": [2000], "k": [100], "q": [2e9]})
    with pytest.raises(cf.DataError, match="'q' must be a sum of squares in the revenue's unit"):
        sums.hurdle("x", visitors="n", buyers="k", squares="q").to_polars()


def test_table_without_buyers_has_rate_and_null_revenue(table_interface):
    post = (
        table_interface({"x": [0.0] * 50}).hurdle("x", by=[]).summary().summary(of="rate").predict()
    )
    post = post.draw(seed=1).prob_above(1).to_polars()
    assert_close(post["post_mean__rate"], 1 / 52)
    assert set(
        post.select("post_mean", "post_upper_95", "post_draw", "post_prob_above", "pred_mean").row(
            0
        )
    ) == {None}
