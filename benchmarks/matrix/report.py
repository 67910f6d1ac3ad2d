"""The Markdown report of the results. A ratio is candidate time over baseline time."""

from collections.abc import Iterable
from typing import Any

import polars as pl

from benchmarks.matrix.results import KEY_COLUMNS

#: The targets apply from this group count.
MIN_TARGET_GROUP_COUNT = 10_000
_RATIO, _EXTRAPOLATED = pl.col("ratio"), pl.col("extrapolated")


def _format_value(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
    if isinstance(value, int):
        return f"{value:,}"
    return "" if value is None else value.replace("|", r"\|")


def _format_section(title: str, table: pl.DataFrame) -> str:
    def format_row(values: Iterable[Any]) -> str:
        return f"| {' | '.join(map(_format_value, values))} |\n"

    separator = "".join("--:|" if dtype.is_numeric() else "---|" for dtype in table.dtypes)
    body = "".join(map(format_row, table.iter_rows()))
    return (
        f"## {title}\n\n{format_row(table.columns)}|{separator}\n{body}\n" if table.height else ""
    )


def _build_cell_label() -> pl.Expr:
    return pl.concat_str(KEY_COLUMNS, separator=" ")


def _summarize_cells(cells: pl.DataFrame, by: str) -> pl.DataFrame:
    return cells.group_by(by, maintain_order=True).agg(
        pl.len().alias("cells"),
        (pl.col("limit") >= _RATIO).sum().alias("meet the target"),
        _RATIO.median().alias("median ratio"),
        _RATIO.max().alias("worst ratio"),
        _build_cell_label().sort_by(_RATIO).last().alias("worst cell"),
        _EXTRAPOLATED.sum().alias("extrapolated"),
    )


def _to_milliseconds(implementation: str) -> pl.Expr:
    return (pl.col(implementation) * 1e3).alias(f"{implementation}, ms")


def _build_extrapolation_column(implementation: str) -> pl.Expr:
    timed_count = pl.col(f"{implementation}_timed_groups")
    return (
        pl.when(timed_count < pl.col("groups"))
        .then(timed_count)
        .alias(f"{implementation} extrapolated from")
    )


def _compare_cells(
    cells: pl.DataFrame, key: str, value: str, reference: str, limit: float
) -> pl.DataFrame:
    """Compare the candidate times where `key` is `value` with those where it is `reference`."""
    reference_cells = cells.filter(pl.col(key) == reference).select(
        *KEY_COLUMNS, reference="candidate", reference_extrapolated=_EXTRAPOLATED
    )
    pairs = cells.filter(pl.col(key) == value).join(
        reference_cells.drop(key), [k for k in KEY_COLUMNS if k != key]
    )
    return pairs.with_columns(
        target=pl.lit(f"{value} within {limit}x of {reference}"),
        ratio=pl.col("candidate") / pl.col("reference"),
        limit=pl.lit(limit),
        extrapolated=_EXTRAPOLATED | pl.col("reference_extrapolated"),
    )


def format_report(results: pl.DataFrame, worst_count: int) -> str:
    rows = results.with_columns(
        ratio=pl.col("candidate") / pl.col("baseline"),
        extrapolated=pl.min_horizontal("candidate_timed_groups", "baseline_timed_groups")
        < pl.col("groups"),
    )
    successful = rows.filter(pl.col("error").is_null())
    cells = successful.filter(pl.col("kind") != "target")
    large_cells = cells.filter(pl.col("groups") >= MIN_TARGET_GROUP_COUNT)
    rated_cells = large_cells.drop_nulls("ratio")
    candidate_cells = large_cells.with_columns(
        extrapolated=pl.col("candidate_timed_groups") < pl.col("groups")
    )
    pairs = (
        _compare_cells(candidate_cells, "interface", "expression", "eager", 2),
        _compare_cells(candidate_cells, "operation", "hdi", "summary", 3),
    )
    candidate_columns = _to_milliseconds("candidate"), _build_extrapolation_column("candidate")
    worst_cells = rated_cells.sort(_RATIO / pl.col("limit"), descending=True).head(worst_count)
    unit = pl.when(pl.col("variant") == "ms").then(1e3).otherwise(1)
    targets = successful.filter(kind="target").select(
        pl.col("operation").alias("target"),
        pl.col("variant").alias("unit"),
        pl.col("candidate", "baseline") * unit,
        "ratio",
        "limit",
        met=pl.when(pl.col("limit") >= _RATIO).then(pl.lit("yes")).otherwise(pl.lit("no")),
    )
    errors = rows.drop_nulls("error").group_by("model", "operation", "error", maintain_order=True)
    sections = {
        f"By operation, from {MIN_TARGET_GROUP_COUNT:,} groups": _summarize_cells(
            rated_cells, "operation"
        ),
        "By interface": _summarize_cells(rated_cells, "interface"),
        "By variant": _summarize_cells(rated_cells, "variant"),
        "By size": _summarize_cells(cells.drop_nulls("ratio"), "groups"),
        "Furthest from their targets": worst_cells.select(
            *KEY_COLUMNS,
            "ratio",
            "limit",
            *candidate_columns,
            _to_milliseconds("baseline"),
            _build_extrapolation_column("baseline"),
        ),
        "Within conjframe": _summarize_cells(pl.concat(pairs), "target"),
        "Additional targets": targets,
        "Without a baseline": large_cells.filter(_RATIO.is_null()).select(
            *KEY_COLUMNS, *candidate_columns
        ),
        "Errors": errors.len("cells"),
    }
    preamble = (
        f"Seeds: {', '.join(results['seed'].unique(maintain_order=True))}. "
        "A ratio is candidate (conjframe) time over baseline time, so lower is better. An "
        "extrapolated time is scaled linearly from fewer groups, which omits cache effects.\n\n"
    )
    return preamble + "".join(_format_section(title, table) for title, table in sections.items())
