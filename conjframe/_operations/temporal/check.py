"""`check` and `fit_dispersion`: out-of-sample calibration, and overdispersion by moments."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from conjframe._core.arrays import Array, TailProbability
from conjframe._distributions.base import Distribution
from conjframe._distributions.summaries import format_percent
from conjframe._models.statistics import Sum, fill_nan
from conjframe._operations.merge_rules import PriorPolicy
from conjframe._operations.predict import PredictionOptions, PredictionSpec
from conjframe._operations.temporal.running import WindowSpec
from conjframe._operations.temporal.scan import StatisticsMerger
from conjframe._operations.temporal.windows import WindowAggregator, map_sorted
from conjframe._plan.aggregation import Aggregation
from conjframe._plan.backend import Backend
from conjframe._plan.batch import Batch
from conjframe._plan.fields import Values, take_values
from conjframe._plan.inputs import create_inputs
from conjframe._plan.times import to_ticks
from conjframe._plan.transform import Transform
from conjframe._runtime.blocks import compute_in_blocks
from conjframe._runtime.group_index import SortedGroups
from conjframe._schema import names
from conjframe._schema.posterior import PosteriorSchema
from conjframe.exceptions import ArgumentError

# The predictive variance is linear in the dispersion, so any one value gives the slope.
_PROBE_DISPERSION = 0.5
_ROWS_PER_BLOCK = 1 << 15

#: Computes per-row terms from posteriors, prediction inputs, observations and any dispersion.
type _Scorer = Callable[[Distribution, Values, Array, Array | None], Values]


class OutOfSampleEvaluation:
    """Compares each row's observation with the prediction from its `window`."""

    def __init__(
        self, schema: PosteriorSchema, window: WindowSpec, observed: Any, options: PredictionOptions
    ) -> None:
        if schema.is_shared:
            raise ArgumentError(
                "This operation makes its own out-of-sample predictions, so call it on the table "
                "with one row per observation, before running or pool(over=)."
            )
        model = schema.model
        stored = {k: f"{schema.prefix}obs_{v}" for k, v in model.observation_statistics.items()}
        if (observed := stored.get("observed") if observed is None else observed) is None:
            raise ArgumentError(f"{model.name} needs observed=, the column of observations.")
        defaults = {name: stored[name] for name in model.prediction_inputs if name in stored}
        self.schema, self.window = schema, window
        self._prediction = PredictionSpec(schema, defaults | options)
        observed_inputs = create_inputs(model.get_observed_inputs(observed))
        self._inputs = {**self._prediction.inputs, **observed_inputs}

    def _build_transform(self, operation: str, score: _Scorer) -> Transform:
        schema, model, prediction = self.schema, self.schema.model, self._prediction
        policy = PriorPolicy(schema, "keep", shared=True)

        def score_rows(batch: Batch, statistics: Values) -> Values:
            obs = schema.fill_missing(statistics) | policy.sources.constants.read_values(batch)
            priors, inputs = policy.sources.prior.read_values(batch), prediction.read_inputs(batch)
            x, dispersions = model.read_observed(batch, inputs), prediction.read_dispersion(batch)

            def score_block(rows: slice) -> Values:
                prior = schema.build_distribution(take_values(priors, rows))
                posterior = model.update_prior(prior, block := take_values(obs, rows))
                posterior = schema.derive_distribution(posterior, block).mask_improper()
                dispersion = None if dispersions is None else dispersions[rows]
                return score(posterior, take_values(inputs, rows), x[..., rows], dispersion)

            return compute_in_blocks(score_block, batch.row_count, _ROWS_PER_BLOCK, operation)

        transform = self.window.build_transform(schema, policy, score_rows).add_inputs(self._inputs)
        return Transform(transform.inputs, transform.compute, requires_all_rows=True)

    def _compute_moments(self, posterior: Distribution, inputs: Values, x: Array, _: Any) -> Values:
        """Return each row's terms of the two sums whose ratio estimates the dispersion.

        These are the squared error in excess of the variance without overdispersion, and the
        variance that one unit of dispersion adds, both relative to the former variance.
        """
        undispersed, dispersed = (
            self._prediction.build_predictive(posterior, inputs, np.full(x.shape[-1], dispersion))
            for dispersion in (0.0, _PROBE_DISPERSION)
        )
        excess, slope = np.zeros((2, x.shape[-1]))
        marginals = (
            predictive.get_marginals(None).values() for predictive in (undispersed, dispersed)
        )
        for base, inflated, value in zip(*marginals, np.atleast_2d(x), strict=True):
            variance = np.where(base.compute_sd() > 0, base.compute_sd() ** 2, np.nan)
            excess = excess + (value - base.compute_mean()) ** 2 / variance - 1
            slope = slope + (inflated.compute_sd() ** 2 / variance - 1) / _PROBE_DISPERSION
        return {"excess": excess, "slope": np.where(np.isnan(excess), np.nan, slope)}

    def _estimate_dispersion(self, sums: Values) -> Array:
        ratio = np.where(sums["slope"] > 1e-9, sums["excess"] / sums["slope"], 0.0)
        return np.clip(ratio, 0, np.nextafter(self.schema.model.get_dispersion_domain().high, 0))

    def fit_dispersion[F](self, table: Backend[F], by: object) -> F:
        keys, is_ordered = table.resolve_key_inputs("by", by), self.window.order_by is not None
        scores = self._build_transform("fit_dispersion", self._compute_moments).add_inputs(keys)
        merger = StatisticsMerger([Sum("excess"), Sum("slope")])

        def compute_dispersion(batch: Batch) -> Values:
            moments: Any = scores.compute(batch)
            times = np.zeros(batch.row_count, np.int64)
            times = to_ticks(batch.columns["order_by"]) if is_ordered else times

            def compute_expanding_sums(block: SortedGroups, values: Values) -> Values:
                window = WindowAggregator(merger, block, times[block.order], not is_ordered)
                return window.merge_expanding({k: fill_nan(v, 0) for k, v in values.items()})

            groups = SortedGroups.from_keys([batch.columns[k] for k in keys], len(times), times)
            dispersion = self._estimate_dispersion(
                map_sorted(compute_expanding_sums, groups, moments)
            )
            return {self.schema.prefix + names.DISPERSION: dispersion}

        return table.apply_transform(replace(scores, compute=compute_dispersion))

    def check_calibration[F](self, table: Backend[F], by: object, level: float) -> F:
        label, has_dispersion = format_percent(level), self.schema.model.dispersion_domain

        def score_rows(
            posterior: Distribution, inputs: Values, x: Array, dispersion: Any
        ) -> Values:
            predictive = self._prediction.build_predictive(posterior, inputs, dispersion)
            pairs = zip(predictive.get_marginals(None).values(), np.atleast_2d(x), strict=True)
            parts = [_score_predictions(marginal, value, level) for marginal, value in pairs]
            terms = {name: np.mean([part[name] for part in parts], axis=0) for name in parts[0]}
            return terms | (
                self._compute_moments(posterior, inputs, x, None) if has_dispersion else {}
            )

        def build_report(batch: Batch) -> Values:
            sums = {name: batch.read_numbers(name) for name in batch.inputs}
            columns = {
                "rows": sums["rows"],
                f"coverage_{label}": sums["covered"] / sums["rows"],
                f"expected_{label}": sums["expected"] / sums["rows"],
                "bias": sums["z"] / sums["scored"],
                "variance_ratio": sums["z squared"] / sums["scored"],
            }
            if has_dispersion:
                dispersion = self._estimate_dispersion(sums)
                columns["dispersion"] = np.where(sums["slope"] > 0, dispersion, np.nan)
            return {f"{self.schema.prefix}check_{name}": values for name, values in columns.items()}

        scores, report = self._build_transform("check", score_rows), Transform({}, build_report)
        aggregation = Aggregation(
            scores, lambda rows: {k: v.sum() for k, v in rows.items()}, report
        )
        return table.aggregate_groups(aggregation, table.resolve_keys("by", by))


def _score_predictions(predictive: Any, x: Array, level: float) -> Values:
    """Return each row's terms of the report. They are NaN if its predictive is a point mass."""
    lower, upper = predictive.compute_quantiles(TailProbability.from_level(level))
    weight = np.where(np.isnan(lower + x) | (predictive.compute_sd() == 0), np.nan, 1.0)
    z = weight * (x - predictive.compute_mean()) / predictive.compute_sd()
    return {
        "rows": weight,
        "covered": weight * ((lower <= x) & (x <= upper)),
        # The interval of a discrete distribution has more probability than its level.
        "expected": weight
        * (1 - predictive.compute_prob_below(lower) - predictive.compute_prob_above(upper)),
        "scored": np.where(np.isnan(z), np.nan, 1.0),
        "z": z,
        "z squared": z * z,
    }
