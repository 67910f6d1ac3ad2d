"""The cells of the benchmark matrix, and the candidate and baseline call of each."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from benchmarks.matrix.inputs import DataOptions, Inputs
from benchmarks.matrix.models import MODELS
from benchmarks.matrix.operations import NEW_PRIOR_STRENGTH, OPERATIONS, CallOptions, Workload

INTERFACES = ("eager", "lazy", "expression", "pandas")
SIZES = (100, 10_000, 1_000_000)

TimedCall = Callable[[], Any]


@dataclass(frozen=True)
class Variant:
    models: Collection[str]
    operations: Collection[str]
    data_options: DataOptions = field(default_factory=DataOptions)
    call_options: CallOptions = field(default_factory=CallOptions)


_TWO_MODELS = ("beta_binomial", "normal")
_THREE_MODELS = (*_TWO_MODELS, "gamma_poisson")
_COUNT_MODELS = ("beta_binomial", "gamma_poisson", "dirichlet_multinomial")
_KEYED_OPERATIONS = (
    "grouped",
    "draw",
    "pool_by",
    "pool_over",
    "update",
    "running",
    "compare",
    "thompson",
)
_INTERVAL_OPERATIONS = ("summary", "hdi", "predict")
_NUMERIC_OPERATIONS = (
    *_INTERVAL_OPERATIONS,
    "quantile",
    "prob_above",
    "draw",
    "draw_predictive",
    "surprise",
    "compare",
)
_PER_ROW_OPERATIONS = ("prob_above", "predict", "draw_predictive", "surprise", "q_value")

VARIANTS = {
    "default": Variant(MODELS, OPERATIONS),
    "level_0.5": Variant(_THREE_MODELS, _INTERVAL_OPERATIONS, call_options=CallOptions(level=0.5)),
    "level_0.9999": Variant(
        _THREE_MODELS, _INTERVAL_OPERATIONS, call_options=CallOptions(level=0.9999)
    ),
    "per_row": Variant(
        ("beta_binomial", "gamma_poisson", "beta_negative_binomial", "normal_known_variance"),
        _PER_ROW_OPERATIONS,
        call_options=CallOptions(per_row=True),
    ),
    "experiments": Variant(
        _COUNT_MODELS[:2], ("compare", "rank"), call_options=CallOptions(per_experiment=True)
    ),
    "mle": Variant(_THREE_MODELS, ("fit_prior",), call_options=CallOptions(method="mle")),
    "string_keys": Variant(_TWO_MODELS, _KEYED_OPERATIONS, DataOptions(keys="string")),
    "categorical_keys": Variant(_TWO_MODELS, _KEYED_OPERATIONS, DataOptions(keys="categorical")),
    "composite_keys": Variant(_TWO_MODELS, _KEYED_OPERATIONS, DataOptions(keys="composite")),
    "wide": Variant(
        _TWO_MODELS,
        ("rowwise", "grouped", "summary", "pool_over", "decay", "running"),
        DataOptions(is_wide=True),
    ),
    "nulls": Variant(_THREE_MODELS, ("rowwise", "grouped"), DataOptions(has_nulls=True)),
    "small_shapes": Variant(
        _COUNT_MODELS, (*_NUMERIC_OPERATIONS, "rank"), DataOptions(strength=0.04, max_count=2)
    ),
    "huge_counts": Variant(
        _THREE_MODELS, ("grouped", *_NUMERIC_OPERATIONS), DataOptions(max_count=1e12)
    ),
}


# The cache fits one model's tables at every size that `Timer` may measure.
@lru_cache(maxsize=12)
def _get_inputs(model: str, data_options: DataOptions, group_count: int, seed: int) -> Inputs:
    return Inputs(model, data_options, group_count, seed)


clear_input_cache = _get_inputs.cache_clear


@dataclass(frozen=True)
class Cell:
    model: str
    operation: str
    interface: str = "eager"
    variant: str = "default"

    def __str__(self) -> str:
        return " ".join(vars(self).values())

    @property
    def library(self) -> str:
        return "pandas" if self.interface == "pandas" else "polars"

    @property
    def kind(self) -> str:
        is_arithmetic = (
            OPERATIONS[self.operation].is_aggregation
            or self.operation in MODELS[self.model].closed_form
        )
        return "aggregation" if is_arithmetic else "general"

    @property
    def limit(self) -> float:
        """The maximum ratio of candidate time to baseline time."""
        if self.kind == "general":
            return 1.0
        return 1.25 if self.interface == "pandas" else 1.5

    @property
    def has_baseline(self) -> bool:
        return self.operation not in MODELS[self.model].without_baseline

    def _build_workload(self, group_count: int, seed: int) -> Workload:
        variant = VARIANTS[self.variant]
        return Workload(
            _get_inputs(self.model, variant.data_options, group_count, seed), variant.call_options
        )

    def build_candidate(self, group_count: int, seed: int = 0) -> TimedCall:
        """Return the conjframe call to time. Its inputs are built here, outside the timing."""
        workload, operation = self._build_workload(group_count, seed), OPERATIONS[self.operation]
        tables = [workload.inputs.get_table(name, self.interface) for name in operation.tables]
        call = operation.on_expression if self.interface == "expression" else operation.on_frame
        if self.interface == "lazy":
            return lambda: call(workload, *tables).collect()
        return lambda: call(workload, *tables)

    def build_baseline(self, group_count: int, seed: int = 0) -> TimedCall | None:
        if not self.has_baseline:
            return None
        workload = self._build_workload(group_count, seed)
        tables = [
            workload.inputs.get_baseline_table(name, self.library)
            for name in OPERATIONS[self.operation].tables
        ]
        for strength in (1, NEW_PRIOR_STRENGTH):
            # Fill the cache here, so that the timing excludes computing the constants.
            workload.inputs.get_constants(strength)
        return lambda: getattr(workload, f"run_{self.operation}")(*tables).to_frame()

    def build_calls(self, group_count: int, seed: int = 0) -> tuple[TimedCall, TimedCall | None]:
        return self.build_candidate(group_count, seed), self.build_baseline(group_count, seed)


def iter_cells(
    models: Collection[str] = MODELS,
    operations: Collection[str] = OPERATIONS,
    interfaces: Collection[str] = INTERFACES,
    variants: Collection[str] = VARIANTS,
) -> Iterator[Cell]:
    """Yield the supported cells, ordered so that cells with the same inputs are adjacent."""
    for name in models:
        model = MODELS[name]
        unsupported = model.unsupported if model.fit else (*model.unsupported, "fit_prior")
        for variant_name, variant in VARIANTS.items():
            if variant_name not in variants or name not in variant.models:
                continue
            for operation in (
                operation
                for operation in operations
                if operation in variant.operations and operation not in unsupported
            ):
                for interface in interfaces:
                    if interface != "expression" or OPERATIONS[operation].on_expression:
                        yield Cell(name, operation, interface, variant_name)
