"""Assertions on arrays, Series and posterior tables."""

import numpy as np
import polars as pl
from polars.testing import assert_frame_equal


def assert_close(actual, expected, rtol=1e-12):
    """Assert equality within `rtol`, with no absolute tolerance. None matches null, not NaN."""
    actual = actual.to_list() if isinstance(actual, pl.Series) else np.atleast_1d(actual).tolist()
    # An expected Series is a library output, so its nulls could mask the same bug in `actual`.
    assert not (isinstance(expected, pl.Series) and expected.has_nulls()), expected
    assert isinstance(expected, list) or np.size(expected), "only an explicit list may be empty"
    expected = list(expected) if np.ndim(expected) else [expected]
    assert [value is None for value in actual] == [value is None for value in expected], actual
    present = [[value for value in values if value is not None] for values in (actual, expected)]
    np.testing.assert_allclose(*np.array(present, float), rtol=rtol, atol=0, equal_nan=False)


def select_posterior_columns(frame):
    return frame.select(pl.selectors.starts_with("obs_", "prior_", "post_", "pred_"))


def assert_finite(*columns):
    """Assert that each Series or array is non-empty and has no null, NaN or infinity.

    Polars aggregations such as `all` and `mean` ignore nulls, and NumPy's assertions treat NaN as
    equal to NaN, so a comparison alone can pass on missing values.
    """
    for column in columns:
        values = np.asarray(column, float)
        assert values.size and np.isfinite(values).all(), column


def assert_only_moments_null(table, null_moments):
    """Assert that the columns in `null_moments` are null, and that no other result has a null."""
    for column in select_posterior_columns(table).select(~pl.selectors.starts_with("obs_")):
        is_undefined = column.name.removeprefix("prior_") in null_moments
        assert column.null_count() == (table.height if is_undefined else 0), column


def assert_same_posterior(actual, expected, rtol=1e-9, atol=0.0):
    assert select_posterior_columns(expected).width, f"no posterior columns in {expected.columns}"
    assert_frame_equal(
        select_posterior_columns(actual),
        select_posterior_columns(expected),
        rel_tol=rtol,
        abs_tol=atol,
        check_column_order=False,
    )
