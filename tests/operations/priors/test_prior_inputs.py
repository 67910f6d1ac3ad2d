"""Priors from columns and from a joined table."""

from datetime import date, datetime

import pandas as pd
import polars as pl
import pytest

import conjframe as cf
from tests.support.assertions import assert_close

ROWS = pl.DataFrame(
    {"g": ["y", "x", None, "y"], "k": [1, 0, 1, 1], "a": [2, 3, 4, 2], "b": [7, 8, 9, 7]}
)
PRIORS = pl.DataFrame(
    {"g": ["x", "y", None, "unused"], "prior_alpha": [3, 2, 4, 1], "prior_beta": [8, 7, 9, 1]}
)


def test_prior_parameters_are_read_from_columns(table_interface):
    assert_close(
        table_interface(ROWS).beta_binomial("k", prior=cf.Beta("a", 5)).to_polars()["post_alpha"],
        [3, 3, 5, 3],
    )
    post = (
        table_interface(ROWS).gamma_poisson("k", by="g", prior=cf.Gamma("a", scale="b")).to_polars()
    )
    assert_close(post["post_rate"], [1 + 1 / 8, 2 + 1 / 7, 1 + 1 / 9])


@pytest.mark.parametrize("value", [0, -1, None, float("inf")])
def test_invalid_prior_column_raises_even_with_skip(table_interface, value):
    rows = ROWS.with_columns(a=pl.Series([1, value, 1, 1], dtype=pl.Float64))
    with pytest.raises(cf.DataError, match="'a' must be finite and above 0"):
        table_interface(rows).beta_binomial(
            "k", prior=cf.Beta("a", "b"), invalid="skip"
        ).to_polars()


def test_differing_priors_within_group_are_rejected(table_interface):
    with pytest.raises(cf.DataError, match=r"differ in prior_alpha.*2\.0 and 4\.0"):
        table_interface(ROWS).beta_binomial("k", prior=cf.Beta("a", "b"), by=[]).to_polars()


@pytest.mark.parametrize("by", [None, "g"])
@pytest.mark.parametrize(
    "priors",
    [
        PRIORS,
        PRIORS.lazy(),
        PRIORS.to_pandas(),
        PRIORS.to_pandas().set_index("g"),
        PRIORS.cast({"g": pl.Categorical}).with_columns(post_mean=0.5),
    ],
)
def test_prior_table_equals_prior_columns(table_interface, priors, by):
    joined = table_interface(ROWS).beta_binomial("k", by=by, prior=priors).to_polars()
    assert joined.equals(
        table_interface(ROWS).beta_binomial("k", by=by, prior=cf.Beta("a", "b")).to_polars()
    )


@pytest.mark.parametrize(
    ("keys", "prior_keys"),
    [
        (pl.Series([3, 4], dtype=pl.UInt8), [4.0, 3.0]),
        (pl.Series([2**60, 2**60 + 1], dtype=pl.UInt64), [2**60 + 1, 2**60]),
        (pl.Series(["p", "q"], dtype=pl.Enum(["q", "p"])), ["q", "p"]),
        ([date(2026, 1, 1), date(2026, 1, 2)], [datetime(2026, 1, 2), datetime(2026, 1, 1)]),
    ],
)
def test_prior_table_keys_join_by_value(table_interface, keys, prior_keys):
    priors = pl.DataFrame({"g": prior_keys, "prior_alpha": [20, 10], "prior_beta": 1})
    post = table_interface({"g": keys, "k": [0, 0]}).beta_binomial("k", prior=priors).to_polars()
    assert_close(post["post_alpha"], [10, 20])


@pytest.mark.parametrize(
    ("priors", "message"),
    [
        (PRIORS.filter(pl.col("g").ne_missing("x")), "no row for g = 'x'"),
        (pl.concat([PRIORS, PRIORS[1]]), "more than one row for g = 'y'"),
        (PRIORS.drop("g"), "more than one row and no key"),
        (PRIORS.with_columns(prior_beta=-1), "'prior_beta' must be finite and above 0"),
        (PRIORS.drop("prior_beta"), "needs the columns 'prior_beta'"),
        (PRIORS.with_columns(note=1), "has no 'note'"),
        (PRIORS.with_columns(g=pl.int_range(4)), "Cast one to match"),
    ],
)
def test_invalid_prior_table_is_rejected(table_interface, priors, message):
    with pytest.raises(cf.ConjframeError, match=message):
        table_interface(ROWS).beta_binomial("k", prior=priors).to_polars()


def test_single_row_prior_table_without_keys_is_broadcast(table_interface):
    post = (
        table_interface(ROWS)
        .beta_binomial("k", name="x")
        .with_prior(PRIORS.drop("g")[0])
        .to_polars()
    )
    assert_close(post["x_prior_beta"], [8] * 4)


def test_pandas_series_joins_prior_table_on_index():
    clicks = pd.Series([1, 0], pd.Index(["y", "x"], name="g"))
    assert clicks.bayes.beta_binomial(prior=PRIORS)["post_alpha"].to_dict() == {"y": 3, "x": 3}


def test_stored_default_priors_are_accepted_as_prior_table(table_interface):
    stored = ROWS.bayes.normal("k", by="g")
    assert (
        table_interface(ROWS)
        .normal("k", by="g", prior=stored.select("g", "^prior_.*$"))
        .to_polars()
        .equals(stored)
    )
