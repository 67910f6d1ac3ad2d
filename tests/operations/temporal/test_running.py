"""`running`, against a weighted model call on the rows in each row's time window."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import conjframe as cf
from tests.support import interfaces
from tests.support.assertions import assert_close, assert_same_posterior

PRIORS = {"gamma_poisson": cf.Gamma(2, rate=5), "normal": cf.NormalInverseGamma(1, 2, 3, 4)}
ROW = st.tuples(
    st.sampled_from(["a", "b", None]), st.integers(-6, 14), st.none() | st.integers(0, 9)
)
SCHEMA = {"g": pl.String, "t": pl.Int64, "x": pl.Int64}
ROWS = st.lists(ROW, min_size=1, max_size=40).map(lambda r: pl.DataFrame(r, SCHEMA, orient="row"))
TIME_TYPES = {
    "integer": (pl.col("t"), lambda length: length),
    "float": (pl.col("t") / 4, lambda length: length / 4),
    "date": (date(2026, 1, 9) + pl.duration(days="t"), lambda length: timedelta(days=length)),
    "ns": (
        pl.datetime(2026, 1, 9, time_unit="ns") + pl.duration(hours="t", time_unit="ns"),
        lambda length: timedelta(hours=length),
    ),
}


def compute_reference_posterior(rows, model, include_current, half_life=np.inf, window=np.inf):
    """Compute running posteriors by a self-join, weighting each pair by window and decay."""
    pairs = rows.with_row_index().join(rows, on="g", nulls_equal=True)
    age = pl.col("t") - pl.col("t_right")
    in_window = age.is_between(0, window, closed="left" if include_current else "right")
    pairs = pairs.with_columns(w=in_window * 0.5 ** (age.abs() / half_life))
    return getattr(pairs.bayes, model)("x_right", weight="w", by="index", prior=PRIORS[model])


@pytest.mark.parametrize("model", PRIORS)
@pytest.mark.parametrize("include_current", [True, False])
@pytest.mark.parametrize("window_options", [{}, {"half_life": 2.5}, {"window": 3}, {"window": 1.5}])
@given(
    rows=ROWS,
    time_type=st.sampled_from(list(TIME_TYPES)),
    table_interface=st.sampled_from(interfaces.TABLES),
)
def test_running_matches_reference_on_unsorted_rows_with_gaps_and_ties(
    table_interface, model, include_current, window_options, rows, time_type
):
    time, convert_length = TIME_TYPES[time_type]
    post = getattr(table_interface(rows.with_columns(time=time)), model)("x", prior=PRIORS[model])
    lengths = {name: convert_length(value) for name, value in window_options.items()}
    post = post.running(
        "g", order_by="time", include_current=include_current, **lengths
    ).to_polars()
    assert post["t"].to_list() == rows["t"].to_list()
    assert post["obs_shared"].to_list() == [True] * rows.height
    assert_same_posterior(
        post.drop("obs_shared"),
        compute_reference_posterior(rows, model, include_current, **window_options),
        atol=1e-12,
    )


@pytest.mark.parametrize("window_options", [{}, {"half_life": 50}, {"window": 7}])
def test_running_excludes_current_and_future_rows(window_options):
    rng = np.random.default_rng(0)
    rows = pl.DataFrame({"t": rng.integers(0, 40, 300), "x": rng.normal(size=300)})

    def compute_early_posteriors(rows):
        post = rows.bayes.normal("x", prior=PRIORS["normal"])
        post = post.bayes.running(order_by="t", include_current=False, **window_options)
        return post.filter(pl.col("t") <= 20).drop("x")

    perturbed = rows.with_columns(x=pl.when(pl.col("t") >= 20).then(1e100).otherwise("x"))
    assert compute_early_posteriors(perturbed).equals(compute_early_posteriors(rows))


def test_decay_over_long_history_does_not_overflow():
    post = pl.DataFrame({"t": range(100_000)}).bayes.beta_binomial(1)
    post = post.bayes.running(order_by="t", include_current=True, half_life=1)
    assert_close(post["obs_trials"][[0, 1, -1]], [1, 1.5, 2])


def test_running_requires_prior_argument_for_differing_or_fitted_priors(table_interface):
    rows = {"t": [1, 2, 3], "k": [1, 0, 9], "a": [2, 3, 3]}
    options = {"order_by": "t", "include_current": False}
    with pytest.raises(cf.DataError, match="differ in prior_alpha"):
        table_interface(rows).beta_binomial("k", trials=9, prior=cf.Beta("a", 1)).running(
            **options
        ).to_polars()
    post = table_interface(rows).beta_binomial("k", trials=9, prior=cf.Beta("a", 1))
    assert_close(post.running(prior="keep", **options).to_polars()["post_alpha"], [2, 4, 4])
    with pytest.raises(cf.ArgumentError, match="were fitted"):
        table_interface(rows).beta_binomial("k", trials=9, prior=cf.Fit()).running(**options)
    with pytest.raises(cf.ArgumentError, match=r"leak.*fit_prior"):
        table_interface(rows).beta_binomial("k", trials=9).running(prior=cf.Fit(), **options)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"order_by": "gap"}, "'gap' must contain a time"),
        ({"order_by": 3}, "must be a column"),
        ({"include_current": "no"}, "True or False"),
        ({"half_life": 1, "window": 1}, "not both"),
        ({"window": "7d"}, "window= must be a number"),
        ({"window": 0}, "above 0"),
        ({"half_life": 2}, "needs a proper prior"),
    ],
)
def test_running_rejects_invalid_arguments(table_interface, arguments, message):
    post = table_interface({"t": [1, 2], "gap": [1, None]}).gamma_poisson(1)
    with pytest.raises(cf.ConjframeError, match=message):
        post.running(**{"order_by": "t", "include_current": True, **arguments}).to_polars()


def test_running_requires_include_current_and_rejects_shared_statistics(table_interface):
    with pytest.raises(TypeError, match="include_current"):
        table_interface({"t": [1]}).beta_binomial(1).running(order_by="t")
    post = (
        table_interface({"t": [1]})
        .beta_binomial(1, time="t")
        .running(order_by="t", include_current=True)
    )
    assert "obs_time_last" not in post.to_polars().columns
    with pytest.raises(cf.DataError, match="share overlapping statistics"):
        post.running(order_by="t", include_current=True)
