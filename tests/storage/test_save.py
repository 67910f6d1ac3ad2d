"""Atomic `save`: a failure in the writing process leaves the existing file intact."""

import signal
import subprocess
import sys
import time

import pandas as pd
import polars as pl
import pytest

import conjframe as cf

ORIGINAL = pl.DataFrame({"g": range(1000)}).bayes.beta_binomial(1, trials=5)
requires_posix = pytest.mark.skipif(
    sys.platform == "win32", reason="needs signals and resource limits"
)


@pytest.fixture
def state_path(tmp_path):
    ORIGINAL.bayes.save(tmp_path / "state.parquet")
    return tmp_path / "state.parquet"


def start_save_process(path, frame_code, setup_code=""):
    script = (
        f"import time, numpy as np, polars as pl, conjframe\n{setup_code}\n"
        "rows = pl.LazyFrame({'k': np.random.default_rng(0).random(2_000_000)}).with_row_index()\n"
        f"({frame_code}).bayes.save({str(path)!r})"
    )
    return subprocess.Popen([sys.executable, "-c", script], stderr=subprocess.PIPE, text=True)


def assert_file_unchanged(path):
    assert pl.read_parquet(path.parent / "*.parquet").equals(ORIGINAL)


def test_save_overwrites_scanned_source_file(state_path):
    for _ in range(3):
        pl.scan_parquet(state_path).bayes.update(ORIGINAL, by="g").bayes.save(state_path)
    pd.read_parquet(state_path).bayes.update(ORIGINAL, by="g").bayes.save(str(state_path))
    assert pl.read_parquet(state_path)["obs_trials"].to_list() == [25] * 1000
    assert list(state_path.parent.iterdir()) == [state_path]


@requires_posix
def test_save_preserves_symlink_and_permissions(state_path):
    state_path.chmod(0o640)
    link = state_path.with_name("link")
    link.symlink_to(state_path)
    ORIGINAL.head(2).bayes.save(link)
    assert link.is_symlink()
    assert (pl.read_parquet(state_path).height, state_path.stat().st_mode & 0o777) == (2, 0o640)


@requires_posix
def test_sigkill_during_write_leaves_file_intact(state_path):
    sleep_code = "lambda s, **_: (time.sleep(60 * (s.max() > 1_500_000)), s)[1]"
    column_code = f"pl.col('index').map_batches({sleep_code}, pl.UInt32, is_elementwise=True)"
    frame_code = f"rows.with_columns({column_code})"
    with start_save_process(state_path, f"{frame_code}.bayes.beta_binomial('k')") as process:
        try:
            deadline = time.monotonic() + 50
            while not any(
                temporary_path.stat().st_size for temporary_path in state_path.parent.glob(".*.tmp")
            ):
                assert process.poll() is None
                assert time.monotonic() < deadline
                time.sleep(0.02)
        finally:
            process.send_signal(signal.SIGKILL)
    assert_file_unchanged(state_path)


LIMIT_FILE_SIZE_CODE = (
    "import resource, signal; signal.signal(signal.SIGXFSZ, signal.SIG_IGN);"
    "resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, 1_000_000))"
)


@requires_posix
@pytest.mark.parametrize(
    ("frame_code", "setup_code", "message"),
    [
        ("rows.bayes.beta_binomial('k')", LIMIT_FILE_SIZE_CODE, "too large"),
        ("rows.collect().to_pandas().bayes.beta_binomial('k')", LIMIT_FILE_SIZE_CODE, "too large"),
        ("rows.bayes.beta_binomial(pl.col('index') / 1_900_000)", "", "DataError"),
    ],
)
def test_size_limit_or_invalid_row_leaves_file_intact(state_path, frame_code, setup_code, message):
    with start_save_process(state_path, frame_code, setup_code) as process:
        assert message in process.communicate(timeout=60)[1]
    assert process.returncode == 1
    assert_file_unchanged(state_path)
    assert list(state_path.parent.iterdir()) == [state_path]


@pytest.mark.parametrize(
    "invalid_path", ["s3://bucket/state.parquet", "missing/state.parquet", "."]
)
def test_save_rejects_invalid_path(invalid_path):
    with pytest.raises(cf.ArgumentError, match="save"):
        ORIGINAL.bayes.save(invalid_path)
