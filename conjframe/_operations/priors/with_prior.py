"""`with_prior`: the same statistics under a distribution, a table of priors or a fitted prior."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from conjframe._core.messages import format_list
from conjframe._fitting.fit import Fit
from conjframe._models.base import EmpiricalPrior
from conjframe._operations.plans import build_posterior_transform
from conjframe._operations.priors.fit import build_fit_transform, fit_prior
from conjframe._operations.priors.table import join_priors
from conjframe._operations.sources import create_prior_source, get_stored_sources
from conjframe._plan.backend import Backend
from conjframe._plan.transform import Transform
from conjframe._schema import names
from conjframe._schema.posterior import PosteriorSchema
from conjframe.exceptions import ArgumentError


def is_deferred(prior: object) -> bool:
    """Return whether `prior` can be applied only to a finished table, by `replace_prior`."""
    return isinstance(prior, Backend | EmpiricalPrior)


def replace_prior[F](
    table: Backend[F], schema: PosteriorSchema, prior: object, over: Sequence[Any] = ()
) -> F:
    """Replace the prior. The rows of one `over` key have equal statistics, and count once."""
    if isinstance(prior, Backend):
        return join_priors(table, schema, prior)
    required = prior.get_inputs().values() if isinstance(prior, EmpiricalPrior) else ()
    if missing := [x for x in required if isinstance(x, str) and not table.has_column(x)]:
        raise ArgumentError(
            f"{prior!r} needs {format_list(missing)}, but the posterior has "
            f"{format_list(table.column_names)}. Grouping keeps only its keys, so add what the "
            "prior depends on to by=."
        )
    if isinstance(prior, Fit) and not table.is_local:
        return join_priors(table, schema, table.wrap_frame(fit_prior(table, schema, prior)))
    return table.apply_transform(build_prior_transform(schema, prior, over))


def build_prior_transform(
    schema: PosteriorSchema, prior: object, over: Sequence[Any] = ()
) -> Transform:
    """Return the transform that applies any `prior` except a table."""
    sources = get_stored_sources(schema)
    if isinstance(prior, EmpiricalPrior):
        return build_fit_transform(schema, sources, prior, over)
    sources = sources._replace(prior=create_prior_source(schema, prior))
    transform = build_posterior_transform(schema, sources, decays=schema.is_decayed)
    return replace(transform, invalidates=names.build_prior_invalidation(schema.prefix))
