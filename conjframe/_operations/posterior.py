"""The model call: from raw data to a posterior table."""

from collections.abc import Sequence
from dataclasses import replace

from conjframe._core.arguments import validate_choice, validate_keywords
from conjframe._core.messages import format_list
from conjframe._models.base import UNIT_FIELD, CallOptions, EmpiricalPrior, ModelCall
from conjframe._operations import plans, sources
from conjframe._operations.priors.fit import build_fit_transform
from conjframe._operations.priors.with_prior import is_deferred, replace_prior
from conjframe._plan.backend import Backend
from conjframe._plan.inputs import Inputs, create_time_input
from conjframe._plan.times import validate_time
from conjframe._plan.transform import Transform
from conjframe._schema import names
from conjframe._schema.posterior import PosteriorSchema
from conjframe.exceptions import ArgumentError

_PRIOR_HINT = "A group has one prior: add the columns that it depends on to by=."


class _ModelPlan:
    """A validated model call. A deferred prior is represented by the model's default prior."""

    def __init__(self, call: ModelCall, prior: object) -> None:
        model, options = call.model, call.options
        validate_keywords(model.name, options, CallOptions.__optional_keys__)
        validate_choice("invalid", options.get("invalid", "raise"), ("raise", "skip"))
        validate_choice("marginal", options.get("marginal", False), (True, False))
        self.prior = prior = model.get_empirical_prior() if prior is None else prior
        self.schema = schema = PosteriorSchema(
            model,
            model.family,
            names.parse_name(options.get("name")),
            has_unit=UNIT_FIELD.name in call.constants,
            has_log_base=bool(options.get("marginal")),
            has_time_range=options.get("time") is not None,
        )
        constants, by = sources.create_constants_source(schema, call), options.get("by")
        explicit = model.get_default_prior() if prior is None or is_deferred(prior) else prior
        data = sources.create_statistics_source(schema, call, constants, by is not None)
        self.sources = sources.Sources(
            data, constants, sources.create_prior_source(schema, explicit)
        )
        self._time = create_time_input("time", options.get("time"))
        self.time_range = dict.fromkeys(schema.time_range_columns, self._time)

    def add_time_validation(self, transform: Transform) -> Transform:
        if not self.time_range:
            return transform
        return transform.add_validation({"time": self._time}, lambda b: validate_time(b, "time"))

    def build_transform(self, *, fit: bool) -> Transform:
        """Return the row-wise transform. With `fit`, it also estimates an empirical prior."""
        if fit and isinstance(self.prior, EmpiricalPrior):
            transform = build_fit_transform(self.schema, self.sources, self.prior)
        else:
            transform = plans.build_posterior_transform(self.schema, self.sources)
        return self.add_time_validation(transform).add_passthrough(self.time_range)


def compute_posterior[F](table: Backend[F], call: ModelCall, prior: object) -> F:
    """Run `call` on `table`. `prior` is the call's, with a table of priors as a `Backend`."""
    plan, by = _ModelPlan(call, prior), call.options.get("by")
    schema, is_pending = plan.schema, is_deferred(plan.prior)
    if by is None:
        _validate_column_names(schema, table.column_names, plan.sources.prior.inputs)
        result = table.apply_transform(plan.build_transform(fit=table.is_local))
        is_pending &= not (table.is_local and isinstance(plan.prior, EmpiricalPrior))
    else:
        keys = table.resolve_keys("by", by)
        _validate_column_names(schema, [key for key in keys if isinstance(key, str)], {})
        aggregation = plans.build_posterior_aggregation(schema, plan.sources, _PRIOR_HINT)
        aggregation = replace(aggregation, prepare=plan.add_time_validation(aggregation.prepare))
        result = table.aggregate_groups(plans.add_time_range(aggregation, plan.time_range), keys)
    return replace_prior(table.wrap_frame(result), schema, plan.prior) if is_pending else result


def build_column_transform(call: ModelCall) -> Transform:
    """Return the transform of a model call on a column, which has no groups and no join."""
    return _ModelPlan(call, call.options.get("prior")).build_transform(fit=True)


def _validate_column_names(schema: PosteriorSchema, kept: Sequence[str], prior: Inputs) -> None:
    """Raise if a column in `kept` would be overwritten, or later be detected as a reserved one."""
    allowed = {
        column
        for name, spec in prior.items()
        if (column := spec.column_name or "").startswith(f"{schema.prefix}prior_")
        and (column == schema.prefix + name or column not in schema.column_names)
    }
    if allowed & set(schema.column_names):
        # The caller has joined a fitted table, whose metadata still describes the prior.
        allowed |= {name for name in kept if names.is_fit_metadata(name, schema.prefix)}
    if conflicts := [c for c in kept if c not in allowed and names.is_reserved(c, schema.prefix)]:
        raise ArgumentError(
            f"The table already has {format_list(conflicts, max_items=4)}, which would clash with "
            f"the new columns. Pass {'another ' if schema.prefix else ''}name=, such as "
            'name="rate", to prefix the new columns, or drop or rename the old ones.'
        )
