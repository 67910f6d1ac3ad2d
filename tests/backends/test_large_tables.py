"""The code paths for large in-memory tables, against the equivalent lazy query."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import conjframe as cf
from tests.support import interfaces

ROW_COUNT = 270_000


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    n = rng.integers(1, 40, ROW_COUNT)
    x = rng.normal(1e6, 1, ROW_COUNT)
    # Only the last block has NaNs, so blocks differ in which columns are constant or unchanged.
    x[-50:] = np.nan
    keys = {
        "few": rng.integers(0, 50, ROW_COUNT),
        "many": rng.integers(-40_000, 40_000, ROW_COUNT) * 2,
    }
    return pl.DataFrame({**keys, "k": rng.binomial(n, 0.2), "n": n, "x": x})


PIPELINES = {
    "rows": lambda interface: (
        interface.normal("x").with_prior(cf.NormalInverseGamma(1e6, 1, 2, 3)).decay(0.5)
    ),
    "few groups": lambda interface: interface.normal("x", weight="n", by="few"),
    "many groups": lambda interface: interface.normal("x", by="many").summary(),
    "two keys": lambda interface: interface.beta_binomial("k", trials="n", by=["few", "many"]),
    "window": lambda interface: (
        interface.beta_binomial("k", trials="n").pool(over="many").draw(seed=1)
    ),
}


@pytest.mark.parametrize("interface", [interfaces.Eager, interfaces.Pandas])
@pytest.mark.parametrize("pipeline", PIPELINES)
def test_large_table_matches_lazy_query(rows, interface, pipeline):
    actual, expected = (
        PIPELINES[pipeline](frame_interface(rows)).to_polars()
        for frame_interface in (interface, interfaces.Lazy)
    )
    assert_frame_equal(actual.fill_nan(None), expected.fill_nan(None), rel_tol=1e-7, abs_tol=1e-9)


def test_expression_on_large_column_matches_table_method(rows):
    post = pl.col("k").bayes.beta_binomial(trials="n")
    actual = rows.select(post.bayes.draw(seed=1, key="many")).to_series()
    table = rows.bayes.beta_binomial("k", trials="n").bayes.draw(seed=1, key="many")
    assert actual.equals(table["post_draw"])


@pytest.mark.parametrize("by", [None, "few", "many"])
def test_error_reports_single_invalid_row_in_large_table(rows, by):
    invalid_rows = rows.with_columns(rows["k"].clone().scatter(ROW_COUNT - 7, 99))
    with pytest.raises(cf.DataError, match="k = 99"):
        invalid_rows.bayes.beta_binomial("k", trials="n", by=by)


def test_pandas_results_do_not_alias_inputs():
    counts = pd.DataFrame({"k": [1.0, 2.0], "n": [5.0, 6.0]})
    post = counts.bayes.beta_binomial("k", trials="n")
    changed = post.bayes.with_prior(cf.Beta(2, 3))
    changed.loc[0, ["obs_successes", "prior_alpha"]] = 9.0
    post.loc[1, "obs_trials"] = 9.0
    assert counts.to_dict("list") == {"k": [1, 2], "n": [5, 6]}
    assert post["obs_successes"].tolist() == [1, 2]
    assert changed[["obs_trials", "prior_alpha"]].to_numpy().tolist() == [[5, 9], [6, 2]]
