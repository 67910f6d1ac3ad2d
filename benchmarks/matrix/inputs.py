"""Random input tables for a model, generated on first access and converted for each interface."""

import math
import zlib
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np
import polars as pl
import polars.selectors as cs

from benchmarks.matrix.algebra import Values, flatten_symmetric
from benchmarks.matrix.baseline_tables import BaselineTable, PandasTable, PolarsTable
from benchmarks.matrix.models import MODELS

#: Observations per group, and groups per set (the arms of an experiment or days of a series).
ROWS_PER_GROUP, ARMS_PER_SET = 4, 4
DEFAULT_MAX_COUNT, EXTRA_COLUMN_COUNT, CANDIDATE_ARM_COUNT = 100, 50, 10
POSTERIOR_COLUMNS = cs.starts_with("obs_", "prior_", "post_")


@dataclass(frozen=True)
class DataOptions:
    """The options by which a variant's tables differ from the default tables."""

    keys: str = "integer"
    is_wide: bool = False
    has_nulls: bool = False
    strength: float = 1.0
    max_count: float | None = None
    #: The sd of the group effects.
    effect_sd: float = 1.0


def flatten_matrices(table: pl.DataFrame) -> pl.DataFrame:
    """Expand each matrix to one column per entry, and fill null statistics with 0."""
    for name in table.select(cs.list()).columns:
        size = math.isqrt(table[name].list.len().max())
        indices = flatten_symmetric(name, size, lambda i, j, size=size: i * size + j)
        entries = {entry: pl.col(name).list.get(index) for entry, index in indices.items()}
        table = table.with_columns(**entries).drop(name)
    return table.with_columns((cs.starts_with("obs_") & cs.float()).fill_null(0))


class Inputs:
    """The input tables of one model, as cached properties: `rows`, `posterior` and others."""

    def __init__(self, name: str, data_options: DataOptions, group_count: int, seed: int) -> None:
        self.name, self.model, self.data_options, self.group_count = (
            name,
            MODELS[name],
            data_options,
            group_count,
        )
        self.seed, self.prior = seed, self.model.prior(data_options.strength)
        self.keys, self.set_keys = (
            list(self._build_keys(k, np.arange(1))) for k in ("group", "set")
        )
        self.get_table, self.get_baseline_table = (
            cache(self._convert_table),
            cache(self._build_baseline_table),
        )
        self.get_constants = cache(self._compute_constants)

    def create_rng(self, salt: str) -> np.random.Generator:
        """Return a separate stream per `salt`, so that a table does not depend on the cells run."""
        return np.random.default_rng([self.seed, zlib.crc32(f"{self.name} {salt}".encode())])

    def call_model(self, table: Any, **options: Any) -> Any:
        call = getattr(table.bayes, self.name)
        return call(
            self.model.first_argument, **self.model.arguments, **{"prior": self.prior} | options
        )

    def _compute_constants(self, strength: float) -> Values:
        """Return the prior's parameters and the model's known values, by column name."""
        row = pl.DataFrame(
            self.model.generate_data(self.create_rng("constants"), np.zeros(1), np.ones(1, int))
        )
        posterior = flatten_matrices(
            self.call_model(row, prior=self.model.prior(strength * self.data_options.strength))
        )
        return posterior.select(cs.starts_with("prior_", "obs_known_")).row(0, named=True)

    def _build_keys(self, name: str, indices: np.ndarray) -> Values:
        def format_keys(indices: np.ndarray) -> pl.Series:
            return "item-" + pl.Series(indices * 48271 % (2**31 - 1)).cast(pl.String)

        if self.data_options.keys == "composite":
            return {name: format_keys(indices % 100), f"{name}_part": indices // 100}
        if self.data_options.keys == "categorical":
            return {name: format_keys(indices).cast(pl.Categorical(pl.Categories.random()))}
        return {name: format_keys(indices) if self.data_options.keys == "string" else indices}

    def _sample_counts(self, rng: np.random.Generator, size: int) -> np.ndarray:
        max_count = self.data_options.max_count or self.model.max_count or DEFAULT_MAX_COUNT
        return np.exp(rng.uniform(0, np.log(max_count + 1), size)).astype(np.int64)

    def _generate_observations(self, salt: str, group: np.ndarray, n: Any = None) -> pl.DataFrame:
        rng = self.create_rng(salt)
        counts = (
            self._sample_counts(rng, len(group)) if n is None else np.broadcast_to(n, len(group))
        )
        table = pl.DataFrame(self.model.generate_data(rng, self._effects[group], counts.copy()))
        if self.data_options.has_nulls and n is None:
            valid_mask = (rng.random(len(group)) > 0.2) | (
                np.arange(len(group)) % ROWS_PER_GROUP == 0
            )
            table = table.select(pl.when(pl.Series(valid_mask)).then(pl.all()).name.keep())
        return table

    def _add_extra_columns(self, table: pl.DataFrame) -> pl.DataFrame:
        if not self.data_options.is_wide:
            return table
        extra = pl.Series(self.create_rng("spare").random(table.height, np.float32))
        return table.with_columns(**{f"extra_{i}": extra for i in range(EXTRA_COLUMN_COUNT)})

    @cached_property
    def _effects(self) -> np.ndarray:
        return self.data_options.effect_sd * self.create_rng("effects").standard_normal(
            self.group_count
        )

    @cached_property
    def _history(self) -> pl.DataFrame:
        group = np.arange(self.group_count).repeat(ROWS_PER_GROUP)
        return self._generate_observations("history", group).with_columns(row=group)

    @cached_property
    def _group_keys(self) -> pl.DataFrame:
        """One key per group, and 10% more that occur only in `batch`."""
        return pl.DataFrame(
            self._build_keys("group", np.arange(self.group_count + self.group_count // 10))
        )

    def _compute_posterior(self, **options: Any) -> pl.DataFrame:
        rows = self._history
        if not self.model.max_count:
            weights = self._sample_counts(self.create_rng("weights"), self.group_count).repeat(
                ROWS_PER_GROUP
            )
            rows, options = rows.with_columns(weight=weights), {"weight": "weight", **options}
        return self.call_model(rows, by="row", **options).select(POSTERIOR_COLUMNS)

    @cached_property
    def _group_attributes(self) -> pl.DataFrame:
        """Each group's keys, set, arm, threshold and prediction size."""
        rng, size = self.create_rng("places"), self.group_count
        index, prediction_size = rng.permutation(size), self.model.prediction_size
        columns = {
            "row": np.arange(size),
            **self._build_keys("set", index // ARMS_PER_SET),
            "arm": index % ARMS_PER_SET,
            "threshold": self.model.threshold * rng.uniform(0.8, 1.2, size),
            "prediction_size": rng.integers(
                prediction_size, 2 * prediction_size, size, endpoint=True
            ),
        }
        return self._add_extra_columns(self._group_keys.head(size).with_columns(**columns))

    @cached_property
    def _new_observations(self) -> pl.DataFrame:
        prediction_size = self.model.prediction_size
        return self._group_attributes.hstack(
            self._generate_observations("new", np.arange(self.group_count), prediction_size)
        )

    @cached_property
    def rows(self) -> pl.DataFrame:
        """Shuffled observations."""
        rows = self._history[self.create_rng("shuffle").permutation(self._history.height)]
        return self._add_extra_columns(self._group_keys[rows["row"]].hstack(rows.drop("row")))

    @cached_property
    def single_rows(self) -> pl.DataFrame:
        """One observation per group."""
        return self._group_attributes.hstack(
            self._generate_observations("singles", np.arange(self.group_count))
        )

    @cached_property
    def posterior(self) -> pl.DataFrame:
        """Each group's posterior, with a new observation."""
        return self._new_observations.hstack(self._compute_posterior()).rechunk()

    @cached_property
    def marginal(self) -> pl.DataFrame:
        return self._group_attributes.hstack(self._compute_posterior(marginal=True)).rechunk()

    @cached_property
    def unpooled(self) -> pl.DataFrame:
        """The posterior of each new observation, without pooling."""
        return self.call_model(self._new_observations).rechunk()

    @cached_property
    def state(self) -> pl.DataFrame:
        return self.posterior.select(*self.keys, POSTERIOR_COLUMNS).sort(self.keys)

    @cached_property
    def batch(self) -> pl.DataFrame:
        keys = self._group_keys.tail(self.group_count)
        return keys.hstack(self.posterior.select(POSTERIOR_COLUMNS)).sort(self.keys)

    @cached_property
    def candidate_arms(self) -> pl.DataFrame:
        """The arms for Thompson sampling. Their true values are equal, so that none dominates."""
        inputs = Inputs(
            self.name, replace(self.data_options, effect_sd=0), CANDIDATE_ARM_COUNT, self.seed
        )
        return inputs.posterior.select(POSTERIOR_COLUMNS, choice="row")

    @cached_property
    def users(self) -> pl.DataFrame:
        return self._group_keys.head(self.group_count).with_row_index("row")

    def _convert_table(self, name: str, interface: str) -> Any:
        table = getattr(self, name)
        if interface == "expression" and table.select(POSTERIOR_COLUMNS).width:
            return table.select(~POSTERIOR_COLUMNS, posterior=pl.struct(POSTERIOR_COLUMNS))
        if interface == "pandas":
            return table.to_pandas()
        return table.lazy() if interface == "lazy" else table

    def _build_baseline_table(self, name: str, library: str) -> BaselineTable:
        table = getattr(self, name)
        flat_table = flatten_matrices(table)
        if library == "polars":
            return PolarsTable(flat_table)
        return PandasTable(
            self.get_table(name, "pandas") if flat_table.equals(table) else flat_table.to_pandas()
        )
