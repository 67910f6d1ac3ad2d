"""Incremental `update` of a stored posterior, overlap detection and exponential decay."""

from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import conjframe as cf
from tests.support import interfaces
from tests.support.assertions import assert_close, assert_same_posterior

MONTHS = pl.read_csv(Path(__file__).parents[3] / "examples/data/route_months.csv")
PRIOR = cf.Beta(2, 50)


def get_date(day_number):
    return date(2026, 1, 1) + timedelta(days=day_number - 1)


def build_batch(*rows, prior=PRIOR, **options):
    """Build a posterior table from rows of (key, day number, successes in 10 trials)."""
    frame = pl.DataFrame([(g, get_date(d), k) for g, d, k in rows], ["g", "day", "k"], orient="row")
    options = {"by": "g", "time": "day", **options}
    return frame.bayes.beta_binomial("k", trials=10, prior=prior, **options)


STATE = build_batch(("a", 1, 1), ("a", 3, 2), ("b", 5, 3), (None, 2, 4))


@pytest.mark.parametrize("by", [None, "g"])
def test_time_records_range_per_group(interface, by):
    rows = {"g": [1, 1, 2], "k": [1, None, 0], "t": [7, 3, 5]}
    post = interface(rows).beta_binomial("k", time="t", by=by).with_prior(PRIOR).to_polars()
    time_ranges = [(3, 7), (5, 5)] if by else [(7, 7), (3, 3), (5, 5)]
    assert post.select("obs_time_first", "obs_time_last").rows() == time_ranges


@pytest.mark.parametrize("by", [None, "g"])
@pytest.mark.parametrize(
    ("times", "message"),
    [
        ([1.0, None], "'t' must contain a time"),
        ([1.0, float("nan")], "'t' must contain"),
        (["x", "y"], "Parse it"),
    ],
)
def test_time_rejects_nulls_and_strings(table_interface, by, times, message):
    with pytest.raises(cf.ConjframeError, match=message):
        table_interface({"g": [1, 1], "t": times}).beta_binomial(
            1, time="t", by=by, invalid="skip"
        ).to_polars()


@pytest.mark.parametrize("prior", [PRIOR, cf.Fit()])
def test_monthly_updates_equal_single_call(table_interface, prior):
    def build_posterior(rows):
        return table_interface(rows).beta_binomial(
            "cancelled", trials="flights", by="route", time="month", prior=prior
        )

    state = build_posterior(MONTHS.clear())
    for month in (3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 2, 1):
        update_prior = prior if isinstance(prior, cf.Fit) else None
        state.update(
            build_posterior(MONTHS.filter(month=month)).frame, by="route", prior=update_prior
        )
    assert_frame_equal(
        state.to_polars(),
        build_posterior(MONTHS).to_polars(),
        check_column_order=False,
        rel_tol=1e-7,
    )


@pytest.mark.parametrize("batch_interface", interfaces.TABLES)
def test_update_keeps_existing_priors_and_uses_batch_prior_for_new_keys(
    table_interface, batch_interface
):
    batch = build_batch(("c", 6, 5), ("a", 7, 6), (None, 7, 0), prior=cf.Beta(9, 9))
    post = table_interface(STATE).summary().update(batch_interface(batch).frame, by="g").to_polars()
    assert post.select("g", "obs_successes", "prior_alpha", "post_alpha").rows() == [
        ("a", 9, 2, 11),
        ("b", 3, 2, 5),
        ("c", 5, 9, 14),
        (None, 4, 2, 6),
    ]
    assert post.columns == STATE.columns
    assert post["obs_time_first"].cast(pl.Date).to_list() == [
        get_date(1),
        get_date(5),
        get_date(6),
        get_date(2),
    ]
    assert post["obs_time_last"].cast(pl.Date).to_list() == [
        get_date(7),
        get_date(5),
        get_date(6),
        get_date(7),
    ]
    assert_close(
        table_interface(STATE).update(batch, by="g", prior=cf.Beta(1, 4)).to_polars()["post_alpha"],
        [10, 4, 6, 5],
    )


@pytest.mark.parametrize("column", ["prior_alpha", "prior_beta"])
def test_update_replaces_partly_null_prior_with_batch_prior(column):
    state = build_batch(("a", 1, 1)).with_columns(pl.lit(None, pl.Float64).alias(column))
    merged = state.bayes.update(build_batch(("a", 2, 1), prior=cf.Beta(3, 4)), by="g")
    assert merged.select("prior_alpha", "prior_beta").row(0) == (3, 4)


def test_update_of_pandas_state_accepts_polars_key_named_self():
    state, batch = (build_batch(("a", day, 1)).rename({"g": "self"}) for day in (1, 2))
    assert state.to_pandas().bayes.update(batch, by="self")["obs_trials"].tolist() == [20]


def test_update_allows_duplicate_keys_only_in_batch(table_interface):
    rows = build_batch(("a", 6, 1), ("a", 7, 1), ("z", 6, 2), ("z", 7, 2), by=None)
    assert_close(
        table_interface(STATE).update(rows, by="g").to_polars()["obs_successes"], [5, 3, 4, 4]
    )
    with pytest.raises(cf.DataError, match="all the keys of the state"):
        table_interface(rows).update(build_batch(("a", 9, 1)), by="g").to_polars()
    with pytest.raises(cf.DataError, match="differ in prior_alpha"):
        table_interface(STATE).update(
            rows.bayes.with_prior(cf.Beta(pl.int_range(1, 5), 1)), by="g"
        ).to_polars()


def test_update_preserves_user_columns(table_interface):
    state = STATE.with_columns(id=2**62 + pl.int_range(3), note=pl.lit("old"))
    post = table_interface(state).update(
        build_batch(("c", 6, 0), ("a", 6, 0)).with_columns(note=pl.lit("new")), "g"
    )
    assert post.to_polars()["note"].to_list() == ["old", "old", "new", "old"]
    assert post.to_polars()["id"].to_list() == [2**62, 2**62 + 1, None, 2**62 + 2]


def test_update_counts_new_key_once_per_named_posterior(table_interface):
    def build_named_posteriors(g, t):
        rows = pl.DataFrame({"g": [g], "t": [t]})
        return rows.bayes.beta_binomial(1, name="a", time="t").bayes.gamma_poisson(
            4, name="b", time="t"
        )

    batch = build_named_posteriors("new", 2)
    post = (
        table_interface(build_named_posteriors("old", 1))
        .update(batch, "g", name="a")
        .update(batch, "g", name="b")
        .to_polars()
    )
    assert post.select("a_post_alpha", "b_post_shape").rows() == [(2, 4.5)] * 2


def test_update_preserves_pandas_key_dtype():
    def build_posterior(*keys):
        return pd.DataFrame({"g": pd.Categorical(keys), "n": 7}).bayes.beta_binomial(1)

    post = build_posterior("b", "c").bayes.update(build_posterior("a", "b"), by="g")
    assert isinstance(post["g"].dtype, pd.CategoricalDtype)
    assert post["n"].dtype == "int64"
    assert dict(zip(post["g"], post["obs_trials"], strict=True)) == {"a": 1, "b": 2, "c": 1}


def test_overlap_error_reports_both_time_ranges(table_interface):
    with pytest.raises(cf.DataError, match=r"01-04.* to 2026-01-06.*01-01.* to 2026-01-05"):
        table_interface(STATE).update(build_batch(("new", 4, 1), ("new", 6, 1)), by="g").to_polars()


def test_overlap_skip_ignores_only_retried_batch(table_interface):
    batch = build_batch(("a", 6, 1), ("c", 7, 1))
    updated = (
        table_interface(STATE).update(batch, by="g", overlap="skip", half_life="3d").to_polars()
    )
    assert_frame_equal(
        table_interface(updated).update(batch, by="g", overlap="skip").to_polars(), updated
    )
    for overlapping_batch in (
        build_batch(("a", 4, 1)),
        build_batch(("a", 7, 1), ("a", 8, 1)),
        build_batch(("a", 0, 1), ("a", 7, 1)),
    ):
        with pytest.raises(cf.DataError, match='overlap="add"'):
            table_interface(updated).update(overlapping_batch, by="g", overlap="skip").to_polars()


def test_overlap_add_accepts_late_data(table_interface):
    post = (
        table_interface(STATE).update(build_batch(("a", 2, 5)), by="g", overlap="add").to_polars()
    )
    assert_close(post["obs_successes"], [8, 3, 4])


def test_update_rejects_time_range_in_only_one_table(table_interface):
    without_time = build_batch(("a", 1, 1), time=None)
    assert_close(
        table_interface(without_time).update(without_time, by="g").to_polars()["obs_trials"], 20
    )
    for state, batch, table_name in (
        (STATE, without_time, "batch"),
        (without_time, STATE, "state"),
    ):
        with pytest.raises(cf.DataError, match=f"The {table_name} records no time range"):
            table_interface(state).update(batch, by="g").to_polars()
        assert_close(
            table_interface(state).update(batch, by="g", overlap="add").to_polars()["obs_trials"],
            [30, 10, 10],
        )


def test_empty_batch_leaves_state_unchanged(table_interface):
    assert_same_posterior(
        table_interface(STATE).update(STATE.clear(), by="g").to_polars(),
        table_interface(STATE).to_polars(),
    )


def test_overlap_is_detected_across_dtypes_time_zones_and_csv(tmp_path):
    STATE.write_csv(tmp_path / "state.csv")
    tokyo = pl.Series([datetime(2026, 1, 4, 23, tzinfo=UTC)]).dt.convert_time_zone("Asia/Tokyo")
    overlapping_batch = pl.DataFrame({"g": "a", "t": tokyo}).bayes.beta_binomial(1, time="t")
    for state in (STATE, pl.read_csv(tmp_path / "state.csv"), pd.read_csv(tmp_path / "state.csv")):
        with pytest.raises(cf.DataError, match="overlaps"):
            state.bayes.update(overlapping_batch, by="g")
        assert state.bayes.update(build_batch(("a", 6, 1)), by="g")["obs_trials"][0] == 30


@pytest.mark.parametrize(
    ("build_incompatible_batch", "message"),
    [
        (lambda rows: rows.bayes.gamma_poisson(1), "is a dirichlet_categorical.*is gamma_poisson"),
        (lambda rows: rows.bayes.dirichlet_categorical("g", ["a", "c"]), "'a', 'b'.*'a', 'c'"),
        (
            lambda rows: rows.bayes.dirichlet_categorical("g", ["a", "b"]).drop("g"),
            "no column: 'g'",
        ),
        (
            lambda rows: rows.bayes.dirichlet_categorical("g", ["a", "b"]).with_columns(g=1),
            "Cast one",
        ),
        (
            lambda rows: rows.bayes.dirichlet_categorical("g", ["a", "b"]).bayes.pool(over=[]),
            "share",
        ),
        (lambda rows: rows, "no posterior"),
    ],
)
def test_update_rejects_incompatible_batch_at_call_time(
    table_interface, build_incompatible_batch, message
):
    rows = pl.DataFrame({"g": ["a"]})
    with pytest.raises(cf.ConjframeError, match=message):
        table_interface(rows).dirichlet_categorical("g", ["a", "b"]).update(
            build_incompatible_batch(rows), by="g"
        )


def test_half_life_decays_statistics_but_not_prior(table_interface):
    state = table_interface(build_batch(("a", 1, 8), ("idle", 1, 8)))
    post = state.update(build_batch(("a", 11, 2)), by="g", half_life="10d").to_polars()
    assert post.select("obs_successes", "obs_trials", "post_alpha").rows() == [
        (6, 15, 8),
        (4, 5, 6),
    ]
    assert post["obs_as_of"].cast(pl.Date).to_list() == [get_date(11)] * 2
    assert_close(post["obs_half_life"], [864_000] * 2)
    # The half-life is read from obs_half_life, and a late batch decays from its own time.
    post = state.update(build_batch(("a", 31, 0)), "g").update(
        build_batch(("a", 21, 4)), "g", overlap="add"
    )
    assert_close(post.to_polars()["obs_successes"], [3.5, 1])
    decayed = post.decay(to=get_date(3000)).to_polars()
    assert_close(decayed["post_alpha"], [2, 2])
    assert_close(decayed["prior_beta"], [50, 50])


def test_stepwise_decay_equals_single_decay(table_interface):
    stepwise = table_interface(STATE).decay(half_life="4d", to=get_date(6)).decay(to=get_date(13))
    single_step = (
        table_interface(STATE).decay(half_life=timedelta(days=4), to=get_date(13)).to_polars()
    )
    assert_frame_equal(stepwise.to_polars(), single_step)
    assert_close(
        single_step["post_beta"], table_interface(STATE).decay(0.25).to_polars()["post_beta"]
    )
    assert stepwise.pool(by=[]).to_polars()["obs_as_of"].cast(pl.Date).item() == get_date(13)


def test_pool_rejects_differing_reference_times(table_interface):
    parts = [STATE.bayes.decay(half_life="4d", to=get_date(last)) for last in (6, 7)]
    with pytest.raises(cf.DataError, match="differ in obs_as_of"):
        table_interface(pl.concat(parts)).pool(by="g").to_polars()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda t: t.gamma_poisson("k").decay(0.5), "needs a proper prior"),
        (lambda t: t.gamma_poisson("k", time="t").decay(half_life=2, to=5), "needs a proper prior"),
        (
            lambda t: t.pareto_uniform("k", prior=cf.Pareto(1, 1)).decay(0.5),
            "cannot be down-weighted",
        ),
        (lambda t: t.beta_binomial("k").decay(half_life=2, to=5), "pass time="),
        (lambda t: t.beta_binomial("k").decay(2), "from 0 to 1"),
        (lambda t: t.beta_binomial("k", time="t").decay(to=5), "needs half_life="),
        (lambda t: t.beta_binomial("k", time="t").decay(half_life="2d", to=5), "must be a number"),
        (lambda t: t.beta_binomial("k", time="t").decay(half_life=2, to=0), "is before"),
        (lambda t: t.beta_binomial("k").update(t.frame, "t", half_life=2), "pass time="),
        (
            lambda t: t.gamma_poisson("k", time="t").update(
                t.frame, "t", half_life=2, overlap="add"
            ),
            "needs a proper prior",
        ),
    ],
)
def test_decay_rejects_invalid_arguments_and_models(table_interface, call, message):
    with pytest.raises(cf.ConjframeError, match=message):
        call(table_interface({"k": [1], "t": [3]})).to_polars()
