"""Adapters that run one chain of calls through each DataFrame, expression and Series interface.

`interface(counts).beta_binomial("k", trials="n").summary().to_polars()` returns a Polars DataFrame.
"""

import pandas as pd
import polars as pl
import pyarrow as pa

from conjframe._api.model_methods import TableModels

MODEL_METHODS = {name for name in vars(TableModels) if not name.startswith("_")}

# Parameters whose string values are not column names.
LITERAL_PARAMETERS = {
    "name",
    "invalid",
    "unit",
    "interval",
    "stats",
    "of",
    "using",
    "suffix",
    "prior",
    "levels",
}


def from_pandas(frame):
    return pl.from_arrow(pa.Table.from_pandas(frame, preserve_index=False))


class Eager:
    frame_type = pl.DataFrame

    def __init__(self, data):
        self.frame = self.convert_frame(pl.DataFrame(data))

    def convert_frame(self, frame):
        return frame

    def __getattr__(self, method):
        def call_method(*args, **kwargs):
            self.frame = self.call_method(method, *args, **kwargs)
            assert type(self.frame) is self.frame_type
            return self

        return call_method

    def call_method(self, method, *args, **kwargs):
        return getattr(self.frame.bayes, method)(*args, **kwargs)

    def to_polars(self):
        return self.frame


class Lazy(Eager):
    frame_type = pl.LazyFrame

    def convert_frame(self, frame):
        return frame.lazy()

    def to_polars(self):
        return self.frame.collect()


class Pandas(Eager):
    frame_type = pd.DataFrame

    def convert_frame(self, frame):
        return frame.to_pandas()

    def to_polars(self):
        return from_pandas(self.frame)


def resolve_columns(arguments, get_column):
    """Return `arguments` with each column name replaced by `get_column(name)`."""

    def resolve_value(value):
        if isinstance(value, dict):
            return {key: resolve_value(item) for key, item in value.items()}
        if isinstance(value, list):
            return [resolve_value(item) for item in value]
        return get_column(value) if isinstance(value, str) else value

    return {
        key: value if key in LITERAL_PARAMETERS else resolve_value(value)
        for key, value in arguments.items()
    }


class PandasSeries(Pandas):
    def call_method(self, method, *args, **kwargs):
        if method not in MODEL_METHODS:
            return super().call_method(method, *args, **kwargs)
        by = kwargs.pop("by", None)
        arguments = resolve_columns({**dict(enumerate(args)), **kwargs}, self.frame.__getitem__)
        first, *others = (arguments.pop(index) for index in range(len(args)))
        table = pd.concat([self.frame, getattr(first.bayes, method)(*others, **arguments)], axis=1)
        return table if by is None else table.bayes.pool(by=by)


class Expression(Eager):
    """Stores the posterior in a struct column, and names results as the table interfaces do."""

    COLUMN_NAMERS = {
        "quantile": lambda p, **_: f"post_quantile_{100 * p:g}".replace(".", "p"),
        "prob_above": lambda *_, **__: "post_prob_above",
        "prob_below": lambda *_, **__: "post_prob_below",
        "draw": lambda *_, **__: "post_draw",
        "draw_predictive": lambda *_, using="", **__: "prior_" * (using == "prior") + "pred_draw",
        "log_evidence": lambda: "post_log_evidence",
    }

    def evaluate_method(self, receiver, method, args, kwargs):
        column = pl.col(receiver) if isinstance(receiver, str) else pl.struct(receiver)
        expr = getattr(column.bayes, method)(*args, **kwargs)
        return self.frame.with_columns(result=expr)["result"]

    def call_method(self, method, *args, **kwargs):
        if method in MODEL_METHODS or method == "with_prior":
            by = kwargs.pop("by", None)
            receiver, args = (args[0], args[1:]) if method in MODEL_METHODS else ("struct", args)
            self.frame = self.frame.with_columns(
                struct=self.evaluate_method(receiver, method, args, kwargs)
            )
            return self.frame if by is None else self.call_method("pool", by=by)
        if method == "pool":
            by = kwargs.pop("by")
            pooled = pl.col("struct").bayes.pool(**kwargs)
            if by == []:
                return self.frame.select(pooled).head(self.frame.height)
            return self.frame.group_by(by).agg(pooled).sort(by, nulls_last=True)
        result = self.evaluate_method("struct", method, args, kwargs)
        if method not in self.COLUMN_NAMERS:
            return self.frame.with_columns(result.struct.unnest())
        name = self.COLUMN_NAMERS[method](*args, **kwargs)
        if result.dtype == pl.Struct:
            return self.frame.with_columns(
                s.alias(f"{name}__{s.name}") for s in result.struct.unnest()
            )
        label = f"__{kwargs['of']}" if kwargs.get("of") else ""
        return self.frame.with_columns(result.alias(name + label))

    def to_polars(self):
        return self.frame.unnest("struct")


class Series(Expression):
    def evaluate_method(self, receiver, method, args, kwargs):
        arguments = resolve_columns({**dict(enumerate(args)), **kwargs}, self.frame.get_column)
        others = [arguments.pop(index) for index in range(len(args))]
        column = (
            self.frame[receiver] if isinstance(receiver, str) else self.frame[receiver].to_struct()
        )
        return getattr(column.bayes, method)(*others, **arguments)


TABLES = [Eager, Lazy, Pandas]
ALL = [*TABLES, PandasSeries, Expression, Series]
