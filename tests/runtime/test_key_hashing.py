"""Tests that key hashes depend only on values, are well distributed and are stable."""

from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import polars as pl
import pytest
from scipy import stats

from conjframe._runtime.key_hashing import hash_keys

SIGNED = [pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.Int128]
UNSIGNED = [pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64, pl.UInt128]
FLOATS = [pl.Float16, pl.Float32, pl.Float64]
UNITS = ["ms", "us", "ns"]
DTYPES = [
    *SIGNED,
    *UNSIGNED,
    *FLOATS,
    *(pl.Boolean, pl.Null, pl.Decimal(10, 2), pl.String, pl.Categorical, pl.Enum(["a"])),
    *(pl.Binary, pl.Date, pl.Datetime("us", "UTC"), pl.Duration("ms"), pl.Time),
    pl.Struct({"a": pl.Int64}),
]
TIMESTAMP = datetime(1969, 7, 20, 20, 17, 40, 123000)


def hash_columns(*columns):
    return hash_keys([pl.Series(column) for column in columns]).tolist()


def make_series(value, *dtypes):
    return [pl.Series([value], dtype=dtype) for dtype in dtypes or [None]]


def make_decimal_series(text):
    return make_series(Decimal(text))


# Each entry contains one value in several dtypes.
VALUES = {
    "null": [*make_series(None, *DTYPES), *make_series(np.nan, *FLOATS), *make_series(-np.nan)],
    "zero": [
        *make_series(0, *SIGNED),
        *make_series(-0.0, *FLOATS),
        *make_series(False),
        *make_decimal_series("0.0"),
    ],
    "one": [*make_series(1), *make_series(True), *make_series(Decimal(1), pl.Decimal(38, 37))],
    "three": [
        *make_series(3, *SIGNED, *UNSIGNED),
        *make_series(3.0, *FLOATS),
        *make_decimal_series("3.00"),
    ],
    "minus three": [*make_series(-3, *SIGNED), *make_series(-3.0), *make_decimal_series("-3.00")],
    "tenth": [
        *make_series(0.1),
        *make_decimal_series("0.1"),
        *make_series(Decimal("0.1"), pl.Decimal(38, 38)),
    ],
    "negative fraction": [*make_series(-2.5, *FLOATS), *make_decimal_series("-2.50")],
    "long fraction": [
        *make_series(1234.5678901234567),
        *make_decimal_series("1234.567890123456700000"),
    ],
    "2**53": [*make_series(2**53, pl.Int64, pl.UInt64), *make_series(2.0**53)],
    "2**53 + 1": [
        *make_series(2**53 + 1, pl.Int64, pl.UInt128),
        *make_decimal_series(f"{2**53 + 1}.00"),
    ],
    "min int64": [*make_series(-(2**63), pl.Int64, pl.Int128), *make_series(-(2.0**63))],
    "2**63": [
        *make_series(2**63, pl.UInt64, pl.Int128),
        *make_series(2.0**63, pl.Float32, pl.Float64),
    ],
    "max uint64": make_series(2**64 - 1, pl.UInt64, pl.Int128),
    "minus one": make_series(-1),
    "2**120": [
        *make_series(2**120, pl.Int128, pl.UInt128),
        *make_series(2.0**120),
        *make_decimal_series(str(2**120)),
    ],
    "2**120 + 1": make_series(2**120 + 1, pl.Int128, pl.UInt128),
    "2**120 + 2**64": make_series(2**120 + 2**64, pl.Int128),
    "max uint128": make_series(2**128 - 1, pl.UInt128),
    "1e300": make_series(1e300),
    "infinity": make_series(np.inf, *FLOATS),
    "minus infinity": make_series(-np.inf),
    "empty text": make_series("", pl.String, pl.Categorical),
    "zero byte": make_series("\0"),
    "text three": make_series("3", pl.String, pl.Categorical, pl.Enum(["x", "3"]), pl.Enum(["3"])),
    "binary three": make_series(b"3"),
    "epoch": [*make_series(date(1970, 1, 1)), *make_series(datetime(1970, 1, 1))],
    "instant": [
        *make_series(TIMESTAMP, *map(pl.Datetime, UNITS)),
        pl.Series([TIMESTAMP.replace(tzinfo=UTC)]).dt.convert_time_zone("Asia/Tokyo"),
    ],
    "same local time in another zone": [pl.Series([TIMESTAMP]).dt.replace_time_zone("Asia/Tokyo")],
    "one nanosecond": make_series(1, pl.Datetime("ns")),
    "early date": [*make_series(date(1066, 10, 14)), *make_series(datetime(1066, 10, 14))],
    "late date": [
        *make_series(date(9999, 12, 31)),
        *make_series(datetime(9999, 12, 31), pl.Datetime("ms")),
    ],
    "zero duration": make_series(timedelta(0)),
    "duration": make_series(timedelta(milliseconds=-1500), *map(pl.Duration, UNITS)),
    "midnight": make_series(time(0)),
    "noon": make_series(time(12)),
}


@pytest.mark.parametrize("name", VALUES)
def test_equal_values_hash_equally_across_dtypes(name):
    assert len({hash_columns(series)[0] for series in VALUES[name]}) == 1


def test_distinct_values_have_distinct_hashes():
    assert len({hash_columns(value[0])[0] for value in VALUES.values()}) == len(VALUES)


@pytest.mark.parametrize(
    "values",
    [
        ["", "a", None, "exactly8", "né à Zürich, 東京", "x" * 1000, "a"],
        [1, None, 2**62 + 1, -5, 2**62],
        [0.5, None, np.nan, 1e20, 3.0],
        [Decimal("1.50"), None, Decimal("2.00"), Decimal("-0.25")],
        [TIMESTAMP, None, datetime(2030, 1, 1)],
        [{"a": 1, "b": "x"}, None, {"a": None, "b": "y"}],
    ],
)
def test_hash_is_invariant_to_slicing_and_chunking(values):
    column = pl.Series(values)
    expected = [hash_columns(pl.Series([value], dtype=column.dtype))[0] for value in values]
    assert hash_columns(column) == expected
    assert hash_columns(column[2:]) == expected[2:]
    assert (
        hash_columns(pl.concat([column[1:], column[:2]], rechunk=False))
        == expected[1:] + expected[:2]
    )


def test_hash_depends_on_every_byte_and_position():
    texts = {"a" * i + "b" + "a" * j for i in range(40) for j in range(40)}
    texts |= {"\0" * i for i in range(40)}
    assert len(set(hash_columns(list(texts)))) == len(texts)


def test_long_string_among_short_strings_is_fully_hashed():
    prefix = "x" * 3_000_000
    assert len(set(hash_columns([prefix + "a", prefix + "b", *["c"] * 100_000]))) == 3


def test_hash_depends_on_column_order_and_boundaries():
    assert hash_columns([1], [2]) != hash_columns([2], [1])
    assert hash_columns(["ab"], ["c"]) != hash_columns(["a"], ["bc"])
    assert hash_columns([1], [None]) != hash_columns([None], [1]) != hash_columns([1])


def test_struct_hash_equals_hash_of_fields():
    nested = [{"a": 1, "b": {"c": "x", "d": 2.5}}, None]
    assert hash_columns(nested) == hash_columns([1, None], ["x", None], [2.5, None])


ROWS = pl.int_range(100_000, eager=True)


@pytest.mark.parametrize(
    "columns", [[ROWS], [ROWS + 2**62], [ROWS.cast(pl.String)], [ROWS // 300, ROWS % 300]]
)
def test_consecutive_keys_hash_uniformly(columns):
    hashed = hash_keys(columns)
    assert len(np.unique(hashed)) == len(ROWS)
    assert stats.kstest(hashed / 2.0**64, "uniform").pvalue > 1e-4


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_empty_input_gives_empty_output(dtype):
    hashed = hash_keys([pl.Series([], dtype=dtype)])
    assert (hashed.dtype, hashed.shape) == (np.uint64, (0,))


@pytest.mark.parametrize("values", [[], [None]])
@pytest.mark.parametrize(
    ("dtype", "name"),
    [
        (pl.List(pl.Int64), "List"),
        (pl.Array(pl.Int64, 2), "Array"),
        (pl.Object, "Object"),
        (pl.Struct({"a": pl.List(pl.Int64)}), "List"),
    ],
)
def test_unsupported_dtype_raises_error(values, dtype, name):
    with pytest.raises(TypeError, match=name):
        hash_keys([pl.Series(values, dtype=dtype)])


def test_hashes_match_golden_values():
    names = ["null", "three", "tenth", "2**53 + 1", "text three", "instant", "duration"]
    assert [hash_columns(VALUES[name][0])[0] for name in names] == [
        13113986957267023495,
        11781734273500456165,
        8413586263507575312,
        15637114284120980082,
        2407991871154376437,
        17298946452724631630,
        14469478841852051214,
    ]
    assert hash_columns(["a key longer than one piece"], [7]) == [15572814401567425702]
