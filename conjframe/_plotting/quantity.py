"""Model-independent access to the distributions and statistics of the plotted quantity."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from conjframe._core.arrays import Array, Mask
from conjframe._core.messages import format_list
from conjframe._distributions.base import Distribution, JointDistribution, Quantity, Univariate
from conjframe._distributions.vector import VectorDistribution
from conjframe._plan.batch import Batch
from conjframe._plan.fields import Values, read_fields
from conjframe._plotting.data import PlotRows, PlotSource
from conjframe._plotting.formatting import format_label
from conjframe._schema.posterior import PosteriorSchema
from conjframe.exceptions import ArgumentError

# Axis labels of the models whose distribution does not name its quantities.
_PARAMETER_LABELS = {
    "beta_binomial": "rate",
    "beta_negative_binomial": "rate of success",
    "dirichlet_categorical": "share",
    "gamma_known_rate": "shape",
    "gamma_pareto": "tail index",
    "gamma_poisson": "events per unit of exposure",
    "inverse_gamma_known_shape": "scale",
    "normal_known_variance": "mean",
    "pareto_uniform": "upper limit",
    "von_mises_known_concentration": "direction (radians)",
    "von_mises_known_direction": "concentration",
}
# The statistics whose sum is the sample size. The first entry that the model has applies.
_SIZE_STATISTICS = (
    ("trials",),
    ("exposure",),
    ("visitors",),
    ("sample",),
    ("count",),
    ("precision",),
    ("duration",),
    ("successes", "failures"),
    ("events",),
)


@dataclass(frozen=True)
class PlotQuantity:
    """A posterior's schema, and the quantity selected by `of=` or `values=`."""

    schema: PosteriorSchema
    of: Quantity

    @property
    def inputs(self) -> dict[str, Any]:
        schema = self.schema
        stored = schema.get_inputs("obs_")
        prior, post = map(schema.get_distribution_inputs, ("prior_", "post_"))
        return stored | prior | post

    def read_distribution(self, batch: Batch, prefix: str = "post_") -> Distribution:
        return self.schema.read_distribution(batch, prefix).mask_improper()

    def read_marginals(self, batch: Batch, prefix: str = "post_") -> dict[str, Univariate]:
        return self.read_distribution(batch, prefix).get_marginals(self.of)

    def read_marginal(self, batch: Batch, prefix: str = "post_") -> Univariate:
        return self.get_marginal(self.read_distribution(batch, prefix))

    def validate_scalar(self, batch: Batch, method: str) -> Self:
        """Raise `ArgumentError` if `of` selects more than one marginal."""
        if len(marginals := self.read_marginals(batch)) > 1:
            raise ArgumentError(
                f"plot.{method} draws one quantity; the posterior has {format_list(marginals)}. "
                f"Select one, such as of={next(iter(marginals))!r}."
            )
        return self

    def get_marginal(self, dist: Distribution) -> Univariate:
        return next(iter(dist.get_marginals(self.of).values()))

    def format_axis_label(self, batch: Batch) -> str:
        dist = self.read_distribution(batch)
        first, *others = dist.get_marginals(self.of)
        if isinstance(dist, JointDistribution):
            parts = [first or next(iter(dist.get_quantities()))]
        elif isinstance(dist, VectorDistribution):
            kind, _, label = first.partition("__")
            kind, label = (kind, label) if kind in dist.kinds else (dist.kinds[0], first)
            parts = [kind, "" if others else label]
        elif self.of is None or isinstance(self.of, str | int | float):
            parameter = _PARAMETER_LABELS.get(self.schema.model.name, "parameter")
            parts = [parameter, "" if others else first]
        else:
            parts = ["mean score"]
        return ": ".join(format_label(word) for word in [self.schema.prefix[:-1], *parts] if word)

    def read_statistics(self, batch: Batch) -> Values:
        return self.schema.fill_missing(read_fields(self.schema.statistic_fields, batch, "obs_"))

    def read_sample_size(self, batch: Batch) -> tuple[str, Array]:
        """Return the name of the statistic that measures sample size, and its value per row."""
        statistics = self.read_statistics(batch)
        candidates = (names for names in _SIZE_STATISTICS if set(names) <= set(statistics))
        names = next(candidates, [*statistics][:1])
        return " + ".join(names), np.vstack([statistics[name] for name in names]).sum(axis=0)

    def has_data(self, batch: Batch) -> Mask:
        nonzero = np.zeros(batch.row_count, bool)
        for values in self.read_statistics(batch).values():
            nonzero |= (np.abs(values) > 0).any(axis=tuple(range(values.ndim - 1)))
        return nonzero

    @property
    def supports_weights(self) -> bool:
        return "decay" not in self.schema.model.unsupported_operations

    def read_parameters(self, batch: Batch, prefix: str) -> Distribution:
        """Return the distribution of the stored parameters, even where it is improper."""
        parameters = read_fields(self.schema.parameter_fields, batch, prefix)
        return self.schema.build_distribution(parameters)

    def update_marginal(
        self, batch: Batch, prior: Distribution, weight: Array | float = 1.0
    ) -> Univariate:
        """Return the marginal of `prior` updated with each row's statistics times `weight`."""
        schema, statistics = self.schema, self.read_statistics(batch)
        weights = np.broadcast_to(weight, batch.row_count)
        obs = statistics | read_fields(schema.constant_fields, batch, "obs_")
        obs |= schema.apply_weight(statistics, weights)
        post = schema.derive_distribution(schema.model.update_prior(prior, obs), obs)
        return self.get_marginal(post.mask_improper())

    def compute_prior_ratio(self, batch: Batch) -> Array:
        """Compute the ratio of prior strength to data strength, clipped to [1, 1e15]."""
        try:
            prior = self.read_parameters(batch, "prior_").get_strength()
            posterior = self.read_parameters(batch, "post_").get_strength()
        except ArgumentError:
            return np.ones(batch.row_count)
        return np.clip(np.nan_to_num(prior / (posterior - prior), nan=1.0), 1, 1e15)


class PlotRequest(NamedTuple):
    """The arguments that every plot of a posterior table takes."""

    source: PlotSource
    quantity: PlotQuantity
    label: object
    top: int

    def read_rows(self, **extra_inputs: Any) -> PlotRows:
        """Collect the posterior's columns, the label columns and `extra_inputs`."""
        return self.source.read_rows(self.quantity.inputs | extra_inputs, self.label)


def wrap_angles(angles: Array, centre: Array | float) -> Array:
    """Wrap `angles` to within pi of `centre`."""
    return np.asarray(centre + (angles - centre + np.pi) % (2 * np.pi) - np.pi)


def compute_estimates(*dists: Univariate) -> tuple[str, list[Array]]:
    """Return the means, or all medians if any proper distribution has no finite mean."""
    means = [dist.compute_mean() for dist in dists]
    if all((np.isfinite(m) == d.is_proper()).all() for m, d in zip(means, dists, strict=True)):
        return "mean", means
    return "median", [dist.compute_median() for dist in dists]
