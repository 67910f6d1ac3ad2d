"""The pandas backend: index, dtypes, Series arguments and isolation from the input frame."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import conjframe as cf
from tests.support.assertions import assert_close

INDEXES = [
    pd.Index([7, 7, 3], name="id"),
    pd.MultiIndex.from_tuples([("a", 1), ("a", 1), ("b", 0)], names=["x", "y"]),
]


@pytest.mark.parametrize("index", INDEXES)
def test_index_and_user_columns_are_unchanged(index):
    frame = pd.DataFrame({"k": [1, 0, 1], "id64": pd.array([2**62 + 1, None, 3], "Int64")})
    frame["objects"] = [object(), {}, None]
    frame["size"] = pd.Categorical(["s", "l", "s"], ["s", "m", "l"], ordered=True)
    frame[0] = 1.5
    frame.index = index
    original = frame.copy()
    post = frame.bayes.beta_binomial("k").bayes.summary().bayes.pool(over="size").bayes.draw(2)
    pd.testing.assert_frame_equal(post[frame.columns], original, check_column_type=False)
    post.loc[:, ["k", "post_alpha", "obs_trials"]] = 5
    pd.testing.assert_frame_equal(frame, original)


def test_result_columns_do_not_alias_input():
    frame = pd.DataFrame({"k": [1.0, 2.0], "n": [4.0, 5.0]})
    post = frame.bayes.beta_binomial("k", trials="n")
    frame.loc[0, "k"] = 3.0
    assert post["obs_successes"].tolist() == [1, 2]


@pytest.mark.parametrize(
    "keys",
    [
        pd.Series(["b", None, "a", "b"]),
        pd.Series(["b", None, "a", "b"], dtype=object),
        pd.Series(["b", None, "a", "b"], dtype="string[python]"),
        pd.Series(["b", None, "a", "b"], dtype="string[pyarrow]"),
        pd.Series(["b", None, "a", "b"], dtype=pd.ArrowDtype(pa.string())),
        pd.Series(["b", None, 1, "b"], dtype=object),
        pd.Series(pd.Categorical(["a", None, "z", "a"], ["z", "unused", "a"], ordered=True)),
        pd.Series(pd.cut([5, np.nan, 1, 6], [0, 2, 9])),
        pd.Series([2**62 + 1, None, 2**62, 2**62 + 1], dtype="Int64"),
        pd.Series([2.5, np.nan, 1, 2.5], dtype="float32"),
        pd.Series([True, None, False, True], dtype="boolean"),
        pd.Series(
            pd.to_datetime(["2026-02", None, "2026-01", "2026-02"]).tz_localize("Asia/Tokyo")
        ),
        pd.Series(pd.PeriodIndex(["2026-02", None, "2026-01", "2026-02"], freq="M")),
    ],
    ids=lambda keys: str(keys.dtype),
)
def test_keys_preserve_dtype_and_order(keys):
    frame = pd.DataFrame({"g": keys, "k": [1, 0, 0, 1]})
    post = frame.bayes.beta_binomial("k", by="g")
    assert post["g"].dtype == keys.dtype
    assert post["g"].iloc[:2].tolist() == keys.iloc[[2, 0]].tolist()
    assert pd.isna(post["g"].iloc[2])
    assert post["obs_trials"].tolist() == [1, 2, 1]
    if pd.api.types.infer_dtype(keys) != "mixed-integer":
        assert post.bayes.draw(seed=1, key="g")["post_draw"].nunique() == 3
    priors = post[["g"]].assign(prior_alpha=[5, 6, 7], prior_beta=1)
    assert frame.bayes.beta_binomial("k", prior=priors)["prior_alpha"].tolist() == [6, 7, 5, 6]
    assert frame[:0].bayes.beta_binomial("k", by="g")["g"].dtype == keys.dtype


@pytest.mark.parametrize(
    "values",
    [
        *(
            pd.Series([1, None, 0, 1], dtype=dtype)
            for dtype in ("Int8", "UInt64", "Float32", "boolean", "int64[pyarrow]", "float16")
        ),
        pd.Series([1, None, 0, 1], dtype="category"),
        pd.Series([1, None, 0, 1], dtype="Sparse[float]"),
        pd.Series([True, None, False, True], dtype=object),
        pd.Series([Decimal(1), None, Decimal(0), Decimal(1)]),
        pd.Series([1, pd.NA, 0.0, 1], dtype=object),
    ],
    ids=lambda values: str(values.dtype),
)
def test_numeric_dtypes_produce_equal_statistics(values):
    post = pd.DataFrame({"k": values}).bayes.beta_binomial("k", by=[])
    assert post[["obs_successes", "obs_trials"]].to_numpy().tolist() == [[2, 3]]


FRAME = pd.DataFrame({"k": [1, 2, 3], "n": [10, 20, 30]}, pd.Index(["x", "y", "x2"], name="ad"))


def test_series_arguments_align_on_index():
    post = FRAME.bayes.beta_binomial("k", trials=FRAME["n"].iloc[::-1] * 2)
    assert_close(post["obs_trials"], [20, 40, 60])
    with pytest.raises(cf.ArgumentError, match="index of `trials` does not match"):
        FRAME.bayes.beta_binomial("k", trials=FRAME["n"].reset_index(drop=True))


def test_index_level_is_accepted_as_key():
    assert FRAME.bayes.gamma_poisson("k", by="ad")["ad"].tolist() == ["x", "x2", "y"]


def test_pd_col_expressions_are_accepted():
    assert_close(FRAME.bayes.beta_binomial(pd.col("k") + 1, trials="n")["obs_successes"], [2, 3, 4])
    post = pd.col("k").bayes.beta_binomial(trials=pd.col("n")).bayes.summary()
    assert_close(FRAME.assign(rate=post["post_mean"])["rate"], [2 / 12, 3 / 22, 4 / 32])
    with pytest.raises(cf.ArgumentError, match="'nn'"):
        FRAME.bayes.beta_binomial("k", trials=pd.col("nn"))


@pytest.mark.parametrize("name", ["z", "it's"])
def test_pd_col_key_is_named_after_leftmost_column(name):
    key = (pd.col(name) + pd.col("k")).where(pd.col("n") > 0)
    post = FRAME.assign(**{name: 1}).bayes.beta_binomial("k", trials="n", by=key)
    assert post[name].tolist() == [2, 3, 4]


def test_series_returns_frame_with_same_index():
    post = FRAME["k"].bayes.beta_binomial(trials=FRAME["n"])
    pd.testing.assert_frame_equal(post, FRAME.bayes.beta_binomial("k", trials="n").iloc[:, 2:])
    with pytest.raises(cf.ArgumentError, match="a Series has no other columns"):
        FRAME["k"].bayes.beta_binomial(trials="n")


def test_integer_label_is_not_interpreted_as_constant():
    frame = pd.DataFrame([[1, 5, 9], [2, 6, 9]])
    with pytest.raises(cf.ArgumentError, match=r"df\[0\]"):
        frame.bayes.beta_binomial(0, trials=1)
    post = frame.bayes.beta_binomial(frame[0], trials=frame[1], by=2)
    assert post[[2, "obs_trials"]].to_numpy().tolist() == [[9, 11]]


def test_repeated_operation_replaces_all_duplicate_columns():
    post = pd.DataFrame({"x": [1.0, 2.0]}).bayes.gamma_poisson("x").bayes.prob_above(1.0)
    recomputed = pd.concat([post, post[["post_prob_above"]]], axis=1).bayes.prob_above(9.0)
    assert (recomputed["post_prob_above"].to_numpy() < 0.01).all()
    assert list(recomputed.columns) == [*post.columns, "post_prob_above"]


def test_columns_are_replaced_when_duplicate_labels_are_disallowed():
    rows = pd.DataFrame({"x": [1.0, 2.0]}).set_flags(allows_duplicate_labels=False)
    post = rows.bayes.gamma_poisson("x").bayes.with_prior(cf.Gamma(2, rate=3))
    assert post["post_shape"].tolist() == [3, 4]
