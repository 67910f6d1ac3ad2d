"""Atomic Parquet writes: the path always has a complete file, either the old one or the new."""

import os
import secrets
import shutil
from pathlib import Path
from typing import Any

import pandas as pd
import polars as pl
lazy from pyarrow import parquet

from conjframe._core.messages import describe_value
from conjframe.exceptions import ArgumentError, ConjframeError, InputTypeError

_OTHER_FORMATS = (".csv", ".tsv", ".json", ".xlsx")


def save_parquet(frame: Any, path: str | os.PathLike[str]) -> None:
    target = _resolve_target(path)
    # A rename cannot cross file systems, so the temporary file is a hidden sibling.
    temporary_path = target.with_name(f".{target.name}.{secrets.token_hex(4)}.tmp")
    try:
        _write_parquet(frame, temporary_path)
        _fsync_path(temporary_path, os.O_RDWR)
        if target.exists():
            shutil.copymode(target, temporary_path)
        temporary_path.replace(target)
    finally:
        temporary_path.unlink(missing_ok=True)
    if os.name == "posix":
        _fsync_path(target.parent, os.O_RDONLY)


def _resolve_target(path: str | os.PathLike[str]) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputTypeError(f"save needs the path of a file, not {describe_value(path)}.")
    if "://" in str(path):
        raise ArgumentError(f"save writes local files only, since it must rename one: not {path}.")
    target = Path(path).expanduser().resolve()
    if target.is_dir() or not target.parent.is_dir():
        raise ArgumentError(f"save needs the path of a file in an existing directory, not {path}.")
    if target.suffix.lower() in _OTHER_FORMATS:
        raise ArgumentError(
            f"save writes Parquet, so name the file {target.with_suffix('.parquet').name}. For "
            f"{target.suffix}, use the table's own writer, such as write_csv or to_csv."
        )
    return target


def _write_parquet(frame: Any, path: Path) -> None:
    try:
        if isinstance(frame, pl.DataFrame | pl.LazyFrame):
            frame.lazy().sink_parquet(path)
        elif isinstance(frame, pd.DataFrame):
            frame.to_parquet(path)
        else:
            parquet.write_table(frame, path)
    except ConjframeError:
        raise
    except (ValueError, TypeError, OverflowError, NotImplementedError) as error:
        raise InputTypeError(
            f"Parquet cannot hold one of the columns, so nothing was saved: {error}. "
            "Convert it first, with .astype(str) for instance."
        ) from None


def _fsync_path(path: Path, flags: int) -> None:
    descriptor = os.open(path, flags)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
