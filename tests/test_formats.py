"""Backward compatibility tests for the tables stored in each format version."""

from pathlib import Path

import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from conjframe._models.registry import MODELS
from tests.support.assertions import assert_close
from tests.support.interfaces import from_pandas

FORMATS_DIRECTORY = Path(__file__).parent / "formats"
POSTERIOR_PATHS = [
    path for path in sorted(FORMATS_DIRECTORY.glob("*/*.parquet")) if path.stem != "priors"
]


def test_every_model_has_stored_table():
    assert set(MODELS) <= {path.stem for path in POSTERIOR_PATHS}, (
        "run python -m tests.formats.make"
    )
    assert list(FORMATS_DIRECTORY.glob("*/priors.parquet"))


@pytest.mark.parametrize("read_parquet", [pl.read_parquet, pd.read_parquet])
@pytest.mark.parametrize(
    "path", POSTERIOR_PATHS, ids=lambda path: f"{path.parent.name}/{path.stem}"
)
def test_stored_posterior_is_reproduced_from_statistics(path, read_parquet):
    stored = read_parquet(path)
    recomputed = stored.bayes.update(stored[:0], by="g").bayes.summary()
    recomputed = from_pandas(recomputed) if read_parquet is pd.read_parquet else recomputed
    expected = pl.read_parquet(path)
    assert_frame_equal(recomputed.cast(expected.schema), expected, rel_tol=1e-7, abs_tol=0)


@pytest.mark.parametrize("path", sorted(FORMATS_DIRECTORY.glob("*/priors.parquet")))
def test_stored_prior_table_reproduces_posterior(path):
    fitted = pl.read_parquet(path.with_stem("named_and_fitted"))
    applied = fitted.bayes.with_prior(pl.read_parquet(path))
    assert_close(applied["calls_post_shape"], fitted["calls_post_shape"], 1e-9)
