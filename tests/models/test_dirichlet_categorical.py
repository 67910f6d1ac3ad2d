"""Tests of the Dirichlet-categorical model: input formats, predictions and scores."""

import numpy as np
import polars as pl
import pytest
from scipy import stats

import conjframe as cf
from tests.support.assertions import assert_close, assert_same_posterior

LEVELS = ["red", "green", "blue"]
STARS = {star: star for star in range(1, 6)}


def test_observations_long_counts_and_wide_counts_agree(table_interface):
    single = table_interface({"c": ["red", "blue", "red", "red"]}).dirichlet_categorical(
        "c", LEVELS, by=[]
    )
    long = table_interface({"c": ["blue", "red"], "n": [1, 3]}).dirichlet_categorical(
        "c", LEVELS, "n", by=[]
    )
    wide = table_interface({"r": [1, 2], "b": [0, 1]})
    wide = wide.dirichlet_multinomial({"red": "r", "green": 0, "blue": "b"}, by=[])
    assert_same_posterior(long.to_polars(), single.to_polars())
    assert_same_posterior(wide.to_polars(), single.to_polars())


def test_null_in_wide_counts_raises_error(table_interface):
    with pytest.raises(cf.DataError, match=r"'no' must not be null.*fill_null"):
        table_interface({"yes": [3, 4], "no": [None, 1]}).dirichlet_multinomial(
            ["yes", "no"]
        ).to_polars()


def build_posterior(interface, **columns):
    prior = cf.Dirichlet({"red": 2, "green": 0.5, "blue": 4})
    return interface({"c": ["red"] * 3, **columns}).dirichlet_categorical("c", prior=prior)


def test_surprise_of_category_matches_posterior_mean(interface):
    post = (
        build_posterior(interface, observed=["blue", "green", None])
        .surprise("observed")
        .to_polars()
    )
    assert_close(post["pred_log_prob"].exp(), [4 / 7.5, 0.5 / 7.5, None])
    with pytest.raises(cf.DataError, match="must be one of the levels"):
        build_posterior(interface, observed=["pink"] * 3).surprise("observed").to_polars()


def test_surprise_of_counts_matches_scipy(interface):
    counts = {"blue": 4, "red": 1, "green": 2}
    expected = stats.dirichlet_multinomial.logpmf([1, 2, 4], [3, 0.5, 4], 7)
    assert_close(
        build_posterior(interface).surprise(counts, trials=7).to_polars()["pred_log_prob"],
        [expected] * 3,
        1e-10,
    )
    with pytest.raises(cf.DataError, match="`trials` must be the total"):
        build_posterior(interface).surprise(counts).to_polars()


def test_draws_are_joint_and_invariant_to_column_order():
    post = pl.DataFrame({"c": ["red"]}).bayes.dirichlet_categorical("c", LEVELS)

    def add_draws(table):
        return table.bayes.draw(9, seed=1).bayes.draw_predictive(9, seed=1, trials=50)

    for prefix, total in (("post", 1), ("pred", 50)):
        draws = add_draws(post).select(f"^{prefix}_draw__.*$").explode(pl.all())
        assert_close(draws.sum_horizontal(), [total] * 9)
    assert_same_posterior(add_draws(post.select(sorted(post.columns))), add_draws(post))


def test_score_interval_matches_simulation_for_small_sample(interface):
    prior = cf.Dirichlet.jeffreys(STARS)
    post = interface({"stars": [5, 5, 5]}).dirichlet_categorical("stars", prior=prior, by=[])
    post = post.summary(0.99, values=STARS).to_polars()
    scores = np.random.default_rng(0).dirichlet([0.5, 0.5, 0.5, 0.5, 3.5], 400_000) @ list(STARS)
    assert_close(post["post_mean__score"], scores.mean(), 1e-3)
    assert_close(post["post_sd__score"], scores.std(), 5e-3)
    assert_close(
        post.select("^post_.*_99__score$").row(0), np.quantile(scores, [0.005, 0.995]), 5e-3
    )
    assert post["post_upper_99__score"].item() < 5 < scores.mean() + 2.576 * scores.std()


def test_score_draw_equals_weighted_sum_of_proportion_draws():
    post = pl.DataFrame({"s": [5, 1]}).bayes.dirichlet_categorical("s", list(STARS))
    post = post.bayes.draw(seed=4).bayes.draw(seed=4, values=STARS)
    assert_close(post["post_draw__score"], sum(post[f"post_draw__{star}"] * star for star in STARS))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"values": {"red": 1}}, "values must have exactly the labels 'red', 'green', 'blue'"),
        ({"values": dict.fromkeys(LEVELS, np.nan)}, "finite numbers"),
        ({"values": [1, 2, 3]}, "values= as a dict"),
        ({"of": "rde"}, "Did you mean 'red'"),
    ],
)
def test_invalid_quantity_raises_error(table_interface, arguments, message):
    with pytest.raises(cf.ArgumentError, match=message):
        build_posterior(table_interface).summary(**arguments)


def test_to_scipy_returns_joint_or_marginal_distribution():
    post = pl.DataFrame({"c": ["red", "blue"]}).bayes.dirichlet_categorical("c", LEVELS)
    assert_close(post[0].bayes.to_scipy().mean(), [0.5, 0.25, 0.25])
    assert_close(post.to_pandas().bayes.to_scipy(of="red").mean(), [0.5, 0.25])
    with pytest.raises(cf.ArgumentError, match="one complete, proper posterior"):
        post.bayes.to_scipy()
