"""Operations on the posterior of a parameter: summaries, quantiles, probabilities and draws."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from operator import methodcaller
from typing import Any, Literal

import numpy as np

from conjframe._core.arguments import Data, parse_probabilities, to_list, validate_choice
from conjframe._core.arrays import TailProbability
from conjframe._core.domains import ANY
from conjframe._distributions import summaries
from conjframe._distributions.base import Distribution, Quantity
from conjframe._distributions.sampling import SamplingSpec
from conjframe._operations.base import ColumnNamer, Operation, Summaries
from conjframe._plan.batch import Batch
from conjframe._plan.fields import Values, read_fields
from conjframe._plan.inputs import Inputs, InputSpec
from conjframe._plan.transform import Transform
from conjframe._schema.names import parse_suffix
from conjframe._schema.posterior import PosteriorSchema
from conjframe.exceptions import ArgumentError

type Stat = Literal["mean", "sd", "median", "mode", "shrinkage"]
type Stats = Stat | Sequence[Stat]
type Levels = float | Sequence[float] | None
type Using = Literal["posterior", "prior"]
type Summarizer = Callable[[PosteriorSchema, Batch, Distribution], Summaries]


def parse_using(using: Using) -> str:
    """Return the kind of parameter column that `using=` selects."""
    validate_choice("using", using, ("posterior", "prior"))
    return "prior_" if using == "prior" else "post_"


def build_operation(summarize: Summarizer, suffix: str | None, inputs: Inputs) -> Operation:
    """Return an operation that writes the summaries of each row's posterior as `post_` columns."""
    suffix = parse_suffix(suffix)

    def build_transform(schema: PosteriorSchema) -> Transform:
        namer = ColumnNamer(f"{schema.prefix}post_", suffix)

        def compute_columns(batch: Batch) -> Values:
            posterior = schema.read_distribution(batch, "post_").mask_improper()
            return namer.name_columns(posterior, summarize(schema, batch, posterior))

        return Transform({**schema.get_distribution_inputs("post_"), **inputs}, compute_columns)

    return build_transform


def build_summary(
    level: Levels, interval: summaries.IntervalKind, stats: Stats, of: Quantity, suffix: str | None
) -> Operation:
    levels, names = parse_probabilities("level", level), to_list(stats)
    validate_choice("interval", interval, summaries.INTERVAL_KINDS)
    for name in names:
        validate_choice("stats", name, ("mean", "sd", "median", "mode", "shrinkage"))
    if not levels and not names:
        raise ArgumentError("There is nothing to summarise: give a level= or some stats=.")

    def summarize_rows(schema: PosteriorSchema, batch: Batch, posterior: Distribution) -> Summaries:
        joint = {}
        if "shrinkage" in names:
            prior = schema.read_distribution(batch, "prior_")
            joint["shrinkage"] = prior.get_strength() / posterior.get_strength()
        methods = {name: methodcaller(f"compute_{name}") for name in names}
        return {
            label: {name: joint[name] if name in joint else methods[name](x) for name in names}
            | summaries.compute_intervals(x, levels, interval)
            for label, x in posterior.get_marginals(of).items()
        }

    def build_transform(schema: PosteriorSchema) -> Transform:
        prior = schema.get_distribution_inputs("prior_") if "shrinkage" in names else {}
        is_traceable = not levels and "median" not in names
        return replace(operation(schema).add_inputs(prior), is_traceable=is_traceable)

    operation = build_operation(summarize_rows, suffix, {})
    return build_transform


def build_quantile(probability: Levels, of: Quantity, suffix: str | None) -> Operation:
    if not (probabilities := parse_probabilities("probability", probability)):
        raise ArgumentError("quantile needs a probability, such as 0.05.")
    names = [f"quantile_{summaries.format_percent(p)}" for p in probabilities]
    tails = [TailProbability.from_lower(p) for p in probabilities]

    def compute_quantiles(_: PosteriorSchema, batch: Batch, posterior: Distribution) -> Summaries:
        marginals = posterior.get_marginals(of).items()
        return {k: dict(zip(names, x.compute_quantiles(tails), strict=True)) for k, x in marginals}

    return build_operation(compute_quantiles, suffix, {})


def build_tail_probability(measure: str, x: Data, of: Quantity, suffix: str | None) -> Operation:
    """`measure` is "prob_above" or "prob_below"."""

    def compute_tails(_: PosteriorSchema, batch: Batch, posterior: Distribution) -> Summaries:
        marginals = posterior.get_marginals(of).items()
        batch.validate_constant("x", ANY)
        method = methodcaller(f"compute_{measure}", batch.read_numbers("x"))
        return {label: {measure: method(marginal)} for label, marginal in marginals}

    return build_operation(compute_tails, suffix, {"x": InputSpec(x, "x")})


def build_draw(sampling: SamplingSpec, of: Quantity, suffix: str | None) -> Operation:
    def draw_rows(schema: PosteriorSchema, batch: Batch, posterior: Distribution) -> Summaries:
        draws = sampling.draw_samples(batch, f"draw {schema.prefix}", posterior, of)
        return {label: {"draw": values} for label, values in draws.items()}

    return build_operation(draw_rows, suffix, sampling.inputs)


def build_log_evidence(suffix: str | None) -> Operation:
    suffix = parse_suffix(suffix)

    def build_transform(schema: PosteriorSchema) -> Transform:
        schema.model.validate_operation("log_evidence")
        if not schema.has_log_base:
            raise ArgumentError(
                "log_evidence needs obs_log_base, which takes a pass over the rows. "
                f"Pass marginal=True to the {schema.model.name} call."
            )
        name = ColumnNamer(f"{schema.prefix}post_", suffix).format_name("log_evidence")

        def compute_log_evidence(batch: Batch) -> Values:
            obs = read_fields(schema.obs_fields, batch, "obs_")
            obs |= schema.fill_missing(obs)
            prior = schema.read_distribution(batch, "prior_")
            total = obs["log_base"] + schema.model.compute_log_evidence(prior.mask_improper(), obs)
            return {name: np.where(prior.is_proper(), total, np.nan)}

        inputs = schema.get_inputs("obs_") | schema.get_inputs("prior_")
        return Transform(inputs, compute_log_evidence)

    return build_transform


def to_scipy(
    collect_batch: Callable[[Inputs], Batch], schema: PosteriorSchema, of: str | None, using: Using
) -> Any:
    batch = collect_batch(schema.get_distribution_inputs(kind := parse_using(using)))
    return summaries.to_frozen_scipy(schema.read_distribution(batch, kind), of)
