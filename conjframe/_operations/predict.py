"""Operations on the predictive distribution: `predict`, `draw_predictive` and `surprise`."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypedDict

from conjframe._core.arguments import Columns, Data, parse_probabilities
from conjframe._core.arrays import Array
from conjframe._core.messages import suggest_nearest
from conjframe._distributions.base import Distribution
from conjframe._distributions.sampling import SamplingSpec
from conjframe._distributions.summaries import compute_intervals
from conjframe._models.base import UNIT_FIELD, Model
from conjframe._operations.base import ColumnNamer, Operation, Summaries
from conjframe._operations.summary import Levels, Using, parse_using
from conjframe._plan.batch import Batch
from conjframe._plan.fields import Values, index_by_label, read_fields, read_vector
from conjframe._plan.inputs import Inputs, create_inputs, create_vector_inputs
from conjframe._plan.transform import Transform
from conjframe._schema import names
from conjframe._schema.posterior import PosteriorSchema
from conjframe.exceptions import ArgumentError, InputTypeError

# Candidates for a mistyped keyword, in addition to the model's prediction inputs.
_OTHER_KEYWORDS = ("dispersion", "key", "level", "name", "seed", "suffix", "using")
_FEATURES_HINT = " To predict, join the new rows to the posterior, or pass features={...}."


class PredictionOptions(TypedDict, total=False):
    """The description of the new data. Each model accepts a subset."""

    trials: Data | None
    exposure: Data | None
    successes: Data | None
    sd: Data | None
    features: Columns | None
    dispersion: Data | None


class PredictionSpec:
    """The predictive distribution of the parameter columns of `kind`, "post_" or "prior_"."""

    def __init__(
        self, schema: PosteriorSchema, options: Any, kind: str = "post_", suffix: str = ""
    ) -> None:
        self.schema, self.model, self.kind = schema, schema.model, kind
        self.namer = ColumnNamer(schema.prefix + "prior_" * (kind == "prior_") + "pred_", suffix)
        self.inputs = _create_prediction_inputs(schema.model, options)

    def read_inputs(self, batch: Batch) -> Values:
        """Return the known constants and the prediction inputs."""
        values = read_fields(self.schema.constant_fields, batch, "obs_")
        for name, spec in self.model.prediction_inputs.items():
            if spec.per_label:
                labels = self.model.get_prediction_labels()
                values[name] = read_vector(batch, name, labels, spec.domain)
            else:
                unit = values.get(UNIT_FIELD.name) if spec.is_duration else None
                values[name] = batch.read_in_domain(name, spec.domain, nullable=True, unit=unit)
        return values

    def read_dispersion(self, batch: Batch) -> Array | None:
        if "dispersion" not in batch:
            return None
        return batch.read_in_domain("dispersion", self.model.get_dispersion_domain(), nullable=True)

    def build_predictive(self, posterior: Any, values: Values, dispersion: Any) -> Distribution:
        if dispersion is not None:
            posterior = self.model.apply_dispersion(posterior, dispersion)
        return self.model.build_predictive(posterior, values).mask_improper()

    def build_transform(
        self,
        inputs: Inputs,
        summarize: Callable[[Batch, Distribution, Values], Summaries],
        input_prefix: str | None = None,
    ) -> Transform:
        """With `input_prefix`, also write the prediction inputs, as in `pred_trials`."""
        schema, specs = self.schema, self.model.prediction_inputs

        def compute_columns(batch: Batch) -> Values:
            values, posterior = self.read_inputs(batch), schema.read_distribution(batch, self.kind)
            dispersion = self.read_dispersion(batch)
            predictive = self.build_predictive(posterior.mask_improper(), values, dispersion)
            return {
                self.namer.format_name(input_prefix + spec.column): values[name]
                for name, spec in specs.items()
                if spec.column and input_prefix is not None
            } | self.namer.name_columns(predictive, summarize(batch, predictive, values))

        stored = schema.get_distribution_inputs(self.kind)
        stored |= schema.get_inputs("obs_", schema.constant_fields)
        return Transform({**stored, **self.inputs, **inputs}, compute_columns)


def _create_prediction_inputs(model: Model[Any], options: PredictionOptions) -> Inputs:
    arguments, specs = {k: v for k, v in options.items() if v is not None}, model.prediction_inputs
    inputs = {"dispersion": arguments.pop("dispersion")} if "dispersion" in arguments else {}
    if unknown := [name for name in arguments if name not in specs]:
        accepted = " and ".join(f"{name}=" for name in specs) or "no argument for the new data"
        hint = suggest_nearest(unknown[0], [*specs, *_OTHER_KEYWORDS])
        message = f"A {model.name} prediction takes {accepted}, not {unknown[0]}=. {hint}"
        raise InputTypeError(message.strip())
    for name, spec in specs.items():
        if spec.per_label:
            labels = model.get_prediction_labels()
            entries = index_by_label(name, arguments.get(name, labels), labels)
            inputs |= create_vector_inputs(name, entries, _FEATURES_HINT)
        elif name in arguments or spec.default is not None:
            inputs[name] = arguments.get(name, spec.default)
        else:
            raise ArgumentError(f"A {model.name} prediction needs {name}= for the new data.")
    return create_inputs(inputs)


def _build_operation(
    name: str,
    options: PredictionOptions,
    using: Using,
    suffix: str | None,
    plan: Callable[[PredictionSpec], Transform],
) -> Operation:
    kind, suffix = parse_using(using), names.parse_suffix(suffix)

    def build_transform(schema: PosteriorSchema) -> Transform:
        schema.model.validate_operation(name)
        return plan(PredictionSpec(schema, options, kind, suffix))

    return build_transform


def build_predict(
    level: Levels, using: Using, suffix: str | None, options: PredictionOptions
) -> Operation:
    levels = parse_probabilities("level", level)

    def summarize_rows(_: Batch, predictive: Distribution, values: Values) -> Summaries:
        return {
            label: {"mean": x.compute_mean(), "sd": x.compute_sd()}
            | compute_intervals(x, levels, "equal_tailed")
            for label, x in predictive.get_marginals(None).items()
        }

    def build_transform(spec: PredictionSpec) -> Transform:
        def get_label(column: str) -> str | None:
            match = names.get_prediction_pattern().fullmatch(column, len(spec.namer.prefix))
            return match[1] or "" if match and column.startswith(spec.namer.prefix) else None

        def is_stale(column: str, written: Sequence[str]) -> bool:
            # Bounds at another level were computed for the trials that pred_trials had before.
            return (label := get_label(column)) is not None and label in map(get_label, written)

        transform = spec.build_transform({}, summarize_rows, input_prefix="")
        return replace(transform, invalidates=is_stale, is_traceable=not levels)

    return _build_operation("predict", options, using, suffix, build_transform)


def build_draw_predictive(
    sampling: SamplingSpec, using: Using, suffix: str | None, options: PredictionOptions
) -> Operation:
    def build_transform(spec: PredictionSpec) -> Transform:
        def draw_rows(batch: Batch, predictive: Distribution, _: Values) -> Summaries:
            stream = f"draw_predictive {spec.namer.prefix}"
            draws = sampling.draw_samples(batch, stream, predictive, None)
            return {label: {"draw": values} for label, values in draws.items()}

        return spec.build_transform(sampling.inputs, draw_rows, input_prefix="draw_")

    return _build_operation("draw_predictive", options, using, suffix, build_transform)


def build_surprise(
    observed: Data | Columns, using: Using, suffix: str | None, options: PredictionOptions
) -> Operation:
    def build_transform(spec: PredictionSpec) -> Transform:
        def score_rows(batch: Batch, predictive: Distribution, values: Values) -> Summaries:
            x = spec.model.read_observed(batch, values)
            scores = {"": {"log_prob": predictive.compute_log_density(x)}}
            for index, (label, marginal) in enumerate(predictive.get_marginals(None).items()):
                at_least, at_most = marginal.compute_tails(x if x.ndim == 1 else x[index])
                scores.setdefault(label, {}).update(prob_at_least=at_least, prob_at_most=at_most)
            return scores

        inputs = create_inputs(spec.model.get_observed_inputs(observed))
        return spec.build_transform(inputs, score_rows)

    return _build_operation("surprise", options, using, suffix, build_transform)
