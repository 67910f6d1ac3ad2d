"""Thompson sampling: selection frequencies, determinism, regret and validation."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import conjframe as cf
from tests.support.assertions import assert_close

COUNTS = pl.DataFrame(
    {
        "segment": ["new", "new", "new", "old", "old"],
        "arm": [*"ABCAB"],
        "k": [3, 2, 0, 50, 30],
        "n": [10, 10, 0, 500, 400],
        "price": [1.0, 1.5, 0.5, 1.0, 1.5],
    }
)
POSTERIOR = COUNTS.bayes.beta_binomial("k", trials="n")
USERS = pl.DataFrame({"user": range(60_000), "segment": ["new", "old"] * 30_000})


def select_arms(post=POSTERIOR, users=USERS, **options):
    return post.bayes.thompson(
        "arm", users, **{"key": "user", "within": "segment", "seed": 1} | options
    )


@pytest.mark.parametrize("top", [None, 2])
@pytest.mark.parametrize(
    "options", [{}, {"value": "price"}, {"best": "lowest"}, {"arms": ["C", "D"]}]
)
def test_selection_frequencies_match_propensities(top, options):
    selected = select_arms(top=top, propensity=True, **options)
    selected = selected.explode("arm", "propensity") if top else selected
    frequencies = selected.group_by("segment", "arm", "propensity").len()
    assert frequencies.select("segment", "arm").is_unique().all()
    np.testing.assert_allclose(frequencies["len"] / 30_000, frequencies["propensity"], atol=0.012)


def test_first_of_top_arms_equals_single_selection():
    assert select_arms(top=2)["arm"].list.first().equals(select_arms()["arm"])


def test_selection_depends_only_on_seed_unit_and_arms():
    sampled_users = USERS.filter(segment="old").sample(500, shuffle=True, seed=0)
    actual = select_arms(POSTERIOR.filter(segment="old").reverse(), sampled_users).sort("user")
    assert_frame_equal(
        actual, select_arms().join(sampled_users, on="user", how="semi").sort("user")
    )
    assert not actual.equals(select_arms(users=sampled_users, seed=2).sort("user"))


def test_removing_arm_reassigns_only_its_units():
    before, after = select_arms()["arm"], select_arms(POSTERIOR.filter(pl.col("arm") != "C"))["arm"]
    assert "C" in before and "C" not in after
    assert not after.has_nulls()
    assert (before.eq_missing(after) | before.eq_missing("C")).all()


def test_result_has_frame_type_of_units(table_interface):
    post, expected = (
        table_interface(COUNTS).beta_binomial("k", trials="n").frame,
        select_arms(users=USERS[:50]),
    )
    assert_frame_equal(select_arms(post, USERS[:50].lazy()).collect(), expected)
    users = USERS[:50].to_pandas().astype({"segment": "category", "user": float})
    users.index = pd.Index([7, 7] * 25, name="visit")
    actual = select_arms(post, users)
    pd.testing.assert_frame_equal(actual.drop(columns="arm"), users)
    assert actual["arm"].tolist() == expected["arm"].to_list()
    assert select_arms(post, users[:0], top=2, propensity=True).shape == (0, 4)


def test_listed_arms_without_rows_use_prior():
    users = USERS.with_columns(segment=pl.lit("unseen"))
    actual = select_arms(users=users, arms=["A", "B"], value="price", propensity=True)
    # P(U > 1.5 V) = 1/3 for independent standard uniforms U and V.
    assert_close(actual.group_by("arm").first().sort("arm")["propensity"], [1 / 3, 2 / 3], 1e-6)


def test_underflowed_draws_break_ties_uniformly():
    post = COUNTS[:3].bayes.gamma_poisson(0, 0, prior=cf.Gamma(1e-5, rate=1))
    assert_close(select_arms(post, within=None)["arm"].value_counts()["count"], [20_000] * 3, 0.03)


def test_memory_does_not_scale_with_units_times_arms():
    post = pl.DataFrame({"arm": range(200)}).bayes.beta_binomial(1, trials=9)
    tracemalloc.start()
    select_arms(post, within=None)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 200 * USERS.height / 3


def test_regret_grows_sublinearly():
    rng, true_rates = np.random.default_rng(0), np.array([0.10, 0.12, 0.15, 0.2])
    users = pl.DataFrame({"user": range(400), "segment": np.arange(400) % 20})
    history = pl.DataFrame({"segment": [0], "arm": [0], "won": [None]})
    regret = []
    for day in range(64):
        post = history.bayes.beta_binomial("won", by=["segment", "arm"])
        assignments = select_arms(post, users, seed=day, arms=range(4)).drop("user")
        selected_rates = true_rates[assignments["arm"]]
        history = pl.concat(
            [assignments.with_columns(won=rng.random(400) < selected_rates), history]
        )
        regret.append((true_rates.max() - selected_rates).sum())
    cumulative_regret = np.cumsum(regret)
    assert (
        cumulative_regret[63] < 1.6 * cumulative_regret[31]
        and cumulative_regret[63] < 2.6 * cumulative_regret[15]
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"post": COUNTS.bayes.gamma_poisson("k", "n")}, "'C'.*needs a proper prior"),
        (
            {"post": POSTERIOR[:3].bayes.pool(by=["segment", "arm"]), "within": None, "top": 4},
            "3 arms",
        ),
        ({"post": POSTERIOR[:3]}, "segment = 'old'.*arms="),
        ({"post": POSTERIOR[:0]}, "no posterior for units"),
        ({"within": None}, "pool"),
        ({"users": USERS.with_columns(arm=1)}, "already has 'arm'"),
        ({"users": [1, 2]}, "units must be"),
        ({"key": None}, "key must name"),
        ({"arms": [1]}, "arms must list"),
        ({"arms": ["D"], "value": "price"}, "no single value= for the arm 'D'"),
        ({"post": POSTERIOR.bayes.with_prior(cf.Beta("price", 1)), "arms": ["D"]}, "exactly one"),
    ],
)
def test_thompson_rejects_invalid_arguments(options, message):
    with pytest.raises(cf.ConjframeError, match=message):
        select_arms(**options)


def build_two_arm_posterior(**columns):
    return pl.DataFrame({"arm": [1, 2], "k": [1, 2], **columns}).bayes.beta_binomial("k", trials=99)


def test_thompson_rejects_mismatched_segment_dtypes():
    users = pl.DataFrame({"user": [1], "s": ["1"]})
    with pytest.raises(cf.InputTypeError, match="'s' is Int64 in one table but String"):
        build_two_arm_posterior(s=[1, 1]).bayes.thompson(
            "arm", users, key="user", within="s", arms=[1, 2]
        )


def test_arms_accepts_only_losslessly_castable_values():
    users = pl.DataFrame({"user": range(200)})
    selected = build_two_arm_posterior().bayes.thompson(
        "arm", users, key="user", seed=1, arms=pl.Series([7.0])
    )
    assert 7 in selected["arm"]
    with pytest.raises(cf.ArgumentError, match="must list values that fit"):
        build_two_arm_posterior().bayes.thompson("arm", users, key="user", arms=[7.9, 7.1])


def test_improper_arm_raises_only_for_its_segment():
    rows = pl.DataFrame({"s": [1, 1, 2, 2], "arm": [*"ABAB"], "t": [5, 5, 5, 0]})
    post, users = rows.bayes.gamma_poisson(0, "t"), pl.DataFrame({"user": [1, 2], "s": [1, 2]})
    options = {"key": "user", "within": "s", "propensity": True}
    assert_close(post.bayes.thompson("arm", users[0], **options)["propensity"], 0.5, 1e-6)
    with pytest.raises(cf.DataError, match=r"'B' has too little data.*s = 2"):
        post.bayes.thompson("arm", users, **options)


def test_thompson_preserves_pandas_arm_dtype():
    post = build_two_arm_posterior().to_pandas().assign(arm=pd.cut([1, 9], [0, 5, 10]))
    selected = post.bayes.thompson("arm", pd.DataFrame({"user": range(3)}), key="user")
    assert selected["arm"].dtype == post["arm"].dtype
    assert len(selected.merge(post, on="arm")) == 3
