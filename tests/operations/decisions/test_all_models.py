"""`compare`, `rank` and `thompson` on every model, against its posterior draws."""

import numpy as np
import polars as pl
import pytest

import conjframe as cf
from conjframe._models.registry import MODELS
from tests.support.harness import ModelHarness

DRAW_COUNT = 40_000


def assert_frequencies(probabilities, events):
    assert np.abs(probabilities.to_numpy() - events.mean(axis=-1)).max() < 2.2 / np.sqrt(DRAW_COUNT)


def assert_decisions_match_draws(post, **quantity):
    def select_added_columns(frame):
        added = frame.drop(post.columns)
        return added.rename(lambda name: name.removeprefix("post_").partition("__")[0])

    draws = np.stack(post.bayes.draw(DRAW_COUNT, seed=1, **quantity)[:, -1].to_numpy())
    compared = select_added_columns(post.bayes.compare("g", control=0, level=0.5, **quantity))
    ranked = select_added_columns(post.bayes.rank(top=2, **quantity))
    tie_breakers = np.random.default_rng(0).random(draws.shape)
    ranks = np.lexsort((tie_breakers, -draws), axis=0).argsort(axis=0)
    assert_frequencies(compared["prob_best"], ranks == 0)
    assert_frequencies(ranked["prob_top_2"], ranks < 2)
    assert_frequencies(compared["prob_beats_control"][1:], draws[1:] > draws[0])
    bound, differences = compared["diff_upper_50"][1:].to_numpy()[:, None], draws[1:] - draws[0]
    assert (differences < bound).mean(axis=1).max() < 0.76
    assert (differences <= bound).mean(axis=1).min() > 0.74
    losses = draws.max(axis=0) - draws
    error = np.abs(compared["expected_loss"].to_numpy() - losses.mean(axis=1))
    assert (error < 5 * losses.std(axis=1) / np.sqrt(DRAW_COUNT) + draws.std() / DRAW_COUNT).all()
    units = pl.DataFrame({"unit": range(DRAW_COUNT)})
    selected = post.bayes.thompson("g", units, key="unit", seed=1, **quantity)["g"].to_numpy()
    assert_frequencies(compared["prob_best"], selected == np.arange(3)[:, None])


@pytest.mark.parametrize("name", sorted(MODELS))
def test_decisions_match_posterior_draws(name):
    harness = ModelHarness(name)
    theta, rows, _ = harness.simulate_groups(3, 2)
    post = harness.build_posterior(rows, by="g")
    if "compare" in harness.unsupported_operations:
        with pytest.raises(cf.ArgumentError, match="is not defined"):
            post.bayes.compare("g")
        return
    of, label = next(iter(harness.case.true_values(theta, rows)))
    assert_decisions_match_draws(post, of=of or label or None)


def test_decisions_on_dirichlet_score_match_posterior_draws():
    stars = pl.DataFrame({"g": [0, 0, 1, 1, 2], "stars": [5, 1, 4, 3, 5], "n": [9, 2, 300, 200, 1]})
    post = stars.bayes.dirichlet_categorical("stars", levels=range(1, 6), count="n", by="g")
    assert_decisions_match_draws(post, values={level: level for level in range(1, 6)})
