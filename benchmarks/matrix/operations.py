"""Each operation's call on each interface, and its baseline built from the model specification."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from benchmarks.matrix.algebra import (
    Columns,
    Formula,
    Values,
    fill_missing,
    is_present,
    label_values,
    to_float,
)
from benchmarks.matrix.approximate_distributions import DRAW_COUNT
from benchmarks.matrix.baseline_tables import BaselineTable
from benchmarks.matrix.inputs import ARMS_PER_SET, CANDIDATE_ARM_COUNT, Inputs

DECAY_FACTOR, NEW_PRIOR_STRENGTH, TOP_COUNT = 0.9, 1.25, 10


@dataclass(frozen=True)
class CallOptions:
    """The options by which a variant's arguments differ from the default arguments."""

    level: float = 0.95
    per_row: bool = False
    #: Whether `compare` has a control arm and `rank` is computed within sets.
    per_experiment: bool = False
    method: str = "adjusted"


class Workload:
    """The arguments of the conjframe calls, and a `run_<operation>` baseline for each operation."""

    def __init__(self, inputs: Inputs, call_options: CallOptions) -> None:
        self.inputs, self.model, self.call_options = inputs, inputs.model, call_options
        self.keys, self.set_keys, self.level = inputs.keys, inputs.set_keys, call_options.level
        self.threshold = "threshold" if call_options.per_row else self.model.threshold
        self.prediction_inputs = {
            k: "prediction_size" if call_options.per_row else v
            for k, v in self.model.prediction_inputs.items()
        }
        self.draw_arguments = {"seed": inputs.seed, "key": inputs.keys}
        self.decision_arguments = {"of": self.model.of}
        self.new_prior = self.model.prior(NEW_PRIOR_STRENGTH * inputs.data_options.strength)
        self._statistics, self._rng = self.model.statistics, inputs.create_rng("baseline")
        self._percent = f"{100 * self.level:g}".replace(".", "p")

    def _spawn_rng(self) -> np.random.Generator:
        return self._rng.spawn(1)[0]

    def _bind_arguments(self, c: Columns) -> Columns:
        if self.call_options.per_row:
            return c
        return c.override_columns(
            {"threshold": self.threshold, "prediction_size": self.model.prediction_size}
        )

    def _compute_row_statistics(self, c: Columns) -> Values:
        if not self.inputs.data_options.has_nulls:
            return self._statistics.compute_row_statistics(c.override_columns({"one": 1.0}))
        zeroed = Columns(lambda name: fill_missing(c[name]))
        return self._statistics.compute_row_statistics(
            zeroed.override_columns({"one": is_present(c.x)})
        )

    def _build_posterior_formula(
        self, strength: float = 1, has_prior_columns: bool = False
    ) -> Formula:
        constants = self.inputs.get_constants(strength)

        def compute_posterior(c: Columns) -> Values:
            post = self.model.update(c.override_columns(constants))
            return ({} if has_prior_columns else constants) | {
                f"post_{k}": v for k, v in post.items()
            }

        return compute_posterior

    def _finalize_totals(
        self, totals: BaselineTable, has_prior_columns: bool = False
    ) -> BaselineTable:
        return totals.apply_formulas(
            self._statistics.from_totals,
            self._build_posterior_formula(has_prior_columns=has_prior_columns),
        )

    def run_rowwise(self, table: BaselineTable) -> BaselineTable:
        def compute_statistics(c: Columns) -> Values:
            return {
                name: to_float(value) for name, value in self._compute_row_statistics(c).items()
            }

        return table.apply_formulas(compute_statistics, self._build_posterior_formula())

    def run_grouped(self, table: BaselineTable) -> BaselineTable:
        def compute_terms(c: Columns) -> Values:
            # Sums skip nulls, so only means need them filled.
            has_only_sums = not self._statistics.means
            row = (
                self._statistics.compute_row_statistics(c.override_columns({"one": 1.0}))
                if has_only_sums
                else self._compute_row_statistics(c)
            )
            return self._statistics.to_additive_terms(c.override_columns(row))

        return self._finalize_totals(table.aggregate_groups(self.keys, compute_terms))

    def run_pool_by(self, table: BaselineTable) -> BaselineTable:
        return self._finalize_totals(
            table.aggregate_groups(self.set_keys, self._statistics.to_additive_terms)
        )

    def run_pool_over(self, table: BaselineTable) -> BaselineTable:
        return self._finalize_totals(
            table.aggregate_window(self.set_keys, self._statistics.to_additive_terms),
            has_prior_columns=True,
        )

    def run_running(self, table: BaselineTable) -> BaselineTable:
        totals = table.aggregate_cumulative(
            self.set_keys, "arm", self._statistics.to_additive_terms
        )
        return self._finalize_totals(totals, has_prior_columns=True)

    def run_update(self, state: BaselineTable, batch: BaselineTable) -> BaselineTable:
        return self._finalize_totals(
            state.concat_rows(batch).aggregate_groups(self.keys, self._statistics.to_additive_terms)
        )

    def run_with_prior(self, table: BaselineTable) -> BaselineTable:
        return table.apply_formulas(self._build_posterior_formula(NEW_PRIOR_STRENGTH))

    def run_decay(self, table: BaselineTable) -> BaselineTable:
        posterior = self._build_posterior_formula(has_prior_columns=True)
        return table.apply_formulas(
            lambda c: self._statistics.apply_decay(c, DECAY_FACTOR), posterior
        )

    def _apply_rowwise(
        self, table: BaselineTable, operation: str, formula: Formula
    ) -> BaselineTable:
        apply = (
            table.apply_formulas if operation in self.model.closed_form else table.apply_blockwise
        )
        return apply(lambda c: formula(self._bind_arguments(c)))

    def _summarize_distribution(self, distribution: Any, prefix: str, kind: str = "") -> Values:
        def summarize_marginal(marginal: Any) -> Values:
            lower, upper = (marginal.compute_hdi if kind else marginal.compute_interval)(self.level)
            bounds = {f"{kind}lower_{self._percent}": lower, f"{kind}upper_{self._percent}": upper}
            return {"mean": marginal.mean(), "sd": marginal.sd(), **bounds}

        return _label_by_marginal(
            prefix, distribution, map(summarize_marginal, distribution.marginals.values())
        )

    def run_summary(self, table: BaselineTable) -> BaselineTable:
        return self._apply_rowwise(
            table,
            "summary",
            lambda c: self._summarize_distribution(self.model.posterior(c), "post"),
        )

    def run_hdi(self, table: BaselineTable) -> BaselineTable:
        return self._apply_rowwise(
            table,
            "hdi",
            lambda c: self._summarize_distribution(self.model.posterior(c), "post", "hdi_"),
        )

    def run_predict(self, table: BaselineTable) -> BaselineTable:
        return self._apply_rowwise(
            table,
            "predict",
            lambda c: self._summarize_distribution(self.model.predictive(c), "pred"),
        )

    def run_quantile(self, table: BaselineTable) -> BaselineTable:
        def compute_columns(c: Columns) -> Values:
            marginals = self.model.posterior(c).marginals
            return label_values(
                "post_quantile_5",
                marginals,
                [distribution.ppf(0.05) for distribution in marginals.values()],
            )

        return self._apply_rowwise(table, "quantile", compute_columns)

    def run_prob_above(self, table: BaselineTable) -> BaselineTable:
        def compute_columns(c: Columns) -> Values:
            marginals = self.model.posterior(c).marginals
            return label_values(
                "post_prob_above", marginals, [x.sf(c.threshold) for x in marginals.values()]
            )

        return self._apply_rowwise(table, "prob_above", compute_columns)

    def _draw_columns(self, name: str, distribution: Any, c: Columns) -> Values:
        return label_values(
            name,
            distribution.marginals,
            distribution.draw_joint_samples(self._spawn_rng(), c.row.shape),
        )

    def run_draw(self, table: BaselineTable) -> BaselineTable:
        return table.apply_blockwise(
            lambda c: self._draw_columns("post_draw", self.model.posterior(c), c)
        )

    def run_draw_predictive(self, table: BaselineTable) -> BaselineTable:
        return self._apply_rowwise(
            table, "draw", lambda c: self._draw_columns("pred_draw", self.model.predictive(c), c)
        )

    def _get_observations(self, c: Columns) -> list[Any]:
        if self.model.observed:
            return self.model.observed(c)
        return [c[name] for name in np.atleast_1d(self.model.first_argument).tolist()]

    def run_surprise(self, table: BaselineTable) -> BaselineTable:
        def compute_columns(c: Columns) -> Values:
            distribution, observations = self.model.predictive(c), self._get_observations(c)
            tails = (
                marginal.compute_tails(x)
                for marginal, x in zip(distribution.marginals.values(), observations, strict=True)
            )
            tail_columns = (
                {"prob_at_least": above, "prob_at_most": below} for above, below in tails
            )
            return {
                "pred_log_prob": distribution.compute_joint_logpdf(observations),
                **_label_by_marginal("pred", distribution, tail_columns),
            }

        return self._apply_rowwise(table, "surprise", compute_columns)

    def run_log_evidence(self, table: BaselineTable) -> BaselineTable:
        model = self.model
        prior_log_normalizer = np.ravel(
            model.log_normalizer(Columns(self.inputs.get_constants(1).get).select_prefix("prior_"))
        )

        def compute_columns(c: Columns) -> Values:
            posterior_log_normalizer = model.log_normalizer(c.select_prefix("post_"))
            offset = model.log_evidence_offset(c) - prior_log_normalizer[0]
            return {"post_log_evidence": c.obs_log_base + posterior_log_normalizer + offset}

        return self._apply_rowwise(table, "log_evidence", compute_columns)

    def run_check(self, table: BaselineTable) -> BaselineTable:
        def compute_calibration_terms(distribution: Any, x: Any) -> list[Any]:
            (lower, upper), z = (
                distribution.compute_interval(self.level),
                (x - distribution.mean()) / distribution.sd(),
            )
            expected = (
                distribution.cdf(upper) + distribution.compute_tails(lower)[0] - 1
                if distribution.has_point_masses
                else self.level
            )
            return np.broadcast_arrays((lower <= x) & (x <= upper), expected, z, z * z)

        def compute_columns(c: Columns) -> Values:
            distributions = self.model.predictive(self._bind_arguments(c)).marginals.values()
            terms = np.mean(
                list(
                    map(
                        compute_calibration_terms,
                        distributions,
                        self._get_observations(c),
                        strict=True,
                    )
                ),
                axis=0,
            )
            return dict(zip(names, terms, strict=True))

        measures = (
            f"coverage_{self._percent}",
            f"expected_{self._percent}",
            "bias",
            "variance_ratio",
        )
        names = [f"check_{measure}" for measure in measures]
        other_rows = table.aggregate_window(
            self.set_keys, self._statistics.to_additive_terms, exclude_current=True
        )
        terms = (
            self._finalize_totals(other_rows, has_prior_columns=True)
            .apply_blockwise(compute_columns)
            .to_arrays()
        )
        report = {name: [terms[name].mean()] for name in names}
        return table.from_columns({"check_rows": [len(terms.row)], **report})

    def _get_decision_marginal(self, c: Columns) -> Any:
        return self.model.posterior(c).marginals[self.model.of or ""]

    def _draw_arm_samples(
        self, c: Columns, shape: tuple[int, ...]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the samples of each row, and a copy with ties broken at random."""
        distribution, rng = self._get_decision_marginal(c), self._spawn_rng()
        draws = distribution.draw_samples(rng, (DRAW_COUNT, len(c.row))).reshape(shape)
        return draws, draws + rng.random(draws.shape) if distribution.is_discrete else draws

    def _compute_quantiles(self, draws: np.ndarray, *probabilities: float) -> np.ndarray:
        tail = (1 - self.level) / 2
        return np.sort(draws, axis=0)[
            [int(p * DRAW_COUNT) for p in (tail, 1 - tail, *probabilities)]
        ]

    def _name_bounds(self, name: str, bounds: Any) -> Values:
        return {
            f"{name}_lower_{self._percent}": bounds[0],
            f"{name}_upper_{self._percent}": bounds[1],
        }

    def run_compare(self, table: BaselineTable) -> BaselineTable:
        def compute_columns(c: Columns) -> Values:
            draws, tie_broken = self._draw_arm_samples(c, (DRAW_COUNT, -1, ARMS_PER_SET))
            best = _compute_arm_maximum(draws)
            wins = tie_broken == (best if tie_broken is draws else _compute_arm_maximum(tie_broken))
            means = draws.mean(axis=0)
            columns = {"prob_best": wins.mean(axis=0), "expected_loss": best.mean(axis=0) - means}
            if self.call_options.per_experiment:
                differences, lift = (
                    draws - draws[..., :1],
                    self._compute_quantiles(draws / draws[..., :1], 0.5) - 1,
                )
                control_columns = {
                    "prob_beats_control": (differences > 0).mean(axis=0),
                    "diff_mean": means - means[:, :1],
                    "lift_median": lift[2],
                    **self._name_bounds("diff", self._compute_quantiles(differences)),
                    **self._name_bounds("lift", lift),
                }
                columns |= {
                    k: np.where(np.arange(ARMS_PER_SET), v, np.nan)
                    for k, v in control_columns.items()
                }
            return {f"post_{name}": values.ravel() for name, values in columns.items()}

        return table.sort_rows([*self.set_keys, "arm"]).apply_blockwise(
            compute_columns, chunk_size=ARMS_PER_SET
        )

    @property
    def top_count(self) -> int:
        return 2 if self.call_options.per_experiment else TOP_COUNT

    def run_rank(self, table: BaselineTable) -> BaselineTable:
        arm_count = ARMS_PER_SET if self.call_options.per_experiment else self.inputs.group_count

        def compute_columns(c: Columns) -> Values:
            order = self._draw_arm_samples(c, (-1, arm_count))[1].argsort(axis=1)
            ranks = np.empty(order.shape, np.int32)
            np.put_along_axis(ranks, order, np.arange(arm_count, 0, -1), axis=1)
            ranks = ranks.reshape(DRAW_COUNT, -1)
            return {
                "post_rank_mean": ranks.mean(axis=0),
                **self._name_bounds("post_rank", self._compute_quantiles(ranks)),
                f"post_prob_top_{self.top_count}": (ranks <= self.top_count).mean(axis=0),
            }

        ordered = table.sort_rows(self.set_keys) if self.call_options.per_experiment else table
        return ordered.apply_blockwise(compute_columns, chunk_size=arm_count)

    def run_q_value(self, table: BaselineTable) -> BaselineTable:
        def compute_columns(c: Columns) -> Values:
            return {"post_q_value": self._get_decision_marginal(c).cdf(c.threshold)}

        table = self._apply_rowwise(table, "q_value", compute_columns)
        error_probabilities = table.to_arrays().post_q_value
        order, q = error_probabilities.argsort(), np.empty(len(error_probabilities))
        ascending = error_probabilities[order]
        means = ascending.cumsum() / np.arange(1, len(q) + 1)
        q[order] = means[ascending.searchsorted(ascending, "right") - 1]
        return table.add_columns({"post_q_value": q})

    def run_thompson(self, candidate_arms: BaselineTable, users: BaselineTable) -> BaselineTable:
        distribution = self._get_decision_marginal(candidate_arms.to_arrays())

        def compute_columns(c: Columns) -> Values:
            draws = distribution.draw_samples(
                rng := self._spawn_rng(), size := (len(c.row), CANDIDATE_ARM_COUNT)
            )
            return {
                "choice": (draws + rng.random(size) if distribution.is_discrete else draws).argmax(
                    axis=1
                )
            }

        return users.apply_blockwise(compute_columns)

    def run_fit_prior(self, table: BaselineTable) -> BaselineTable:
        fitted = self.model.fit(table.to_arrays().select_prefix("obs_"))
        return table.from_columns({f"prior_{name}": [value] for name, value in fitted.items()})


def _compute_arm_maximum(draws: np.ndarray) -> np.ndarray:
    """Return the maximum over the last axis, which is too short for `max` to be efficient."""
    return np.maximum.reduce([draws[..., arm : arm + 1] for arm in range(ARMS_PER_SET)])


def _label_by_marginal(prefix: str, distribution: Any, results: Any) -> Values:
    return {
        f"{prefix}_{name}__{label}" if label else f"{prefix}_{name}": value
        for label, result in zip(distribution.marginals, results, strict=True)
        for name, value in result.items()
    }


@dataclass(frozen=True)
class Operation:
    """An operation's conjframe calls. Its baseline is `Workload.run_<operation>`."""

    #: Called with the workload and the tables.
    on_frame: Callable[..., Any]
    on_expression: Callable[[Workload, pl.DataFrame], pl.DataFrame] | None = None
    tables: tuple[str, ...] = ("posterior",)
    #: Whether the operation is only aggregation and addition for every model.
    is_aggregation: bool = False


def _build_column_operation(
    column: str, call: Callable[[Workload, Any], Any], table: str = "posterior", **options: Any
) -> Operation:
    """Return an operation that has the same call on a frame and on an expression."""
    return Operation(
        lambda workload, frame: call(workload, frame.bayes),
        lambda workload, frame: frame.with_columns(
            call(workload, pl.col("posterior").bayes).alias(column)
        ),
        (table,),
        **options,
    )


def _build_model_expression(workload: Workload) -> pl.Expr:
    first_argument = workload.model.first_argument
    column = (
        pl.col(first_argument) if isinstance(first_argument, str) else pl.struct(first_argument)
    )
    return getattr(column.bayes, workload.inputs.name)(
        **workload.model.arguments, prior=workload.inputs.prior
    )


def _pool_by_keys(frame: pl.DataFrame, keys: list[str], posterior: pl.Expr) -> pl.DataFrame:
    return frame.lazy().group_by(keys).agg(posterior=posterior.bayes.pool()).sort(keys).collect()


OPERATIONS = {
    "rowwise": Operation(
        lambda workload, frame: workload.inputs.call_model(frame),
        lambda workload, frame: frame.with_columns(posterior=_build_model_expression(workload)),
        ("single_rows",),
        is_aggregation=True,
    ),
    "grouped": Operation(
        lambda workload, frame: workload.inputs.call_model(frame, by=workload.keys),
        lambda workload, frame: _pool_by_keys(
            frame, workload.keys, _build_model_expression(workload)
        ),
        ("rows",),
        is_aggregation=True,
    ),
    "summary": _build_column_operation(
        "results", lambda workload, bayes: bayes.summary(workload.level)
    ),
    "hdi": _build_column_operation(
        "results", lambda workload, bayes: bayes.summary(workload.level, interval="hdi")
    ),
    "quantile": _build_column_operation(
        "post_quantile_5", lambda workload, bayes: bayes.quantile(0.05)
    ),
    "prob_above": _build_column_operation(
        "post_prob_above", lambda workload, bayes: bayes.prob_above(workload.threshold)
    ),
    "draw": _build_column_operation(
        "post_draw", lambda workload, bayes: bayes.draw(**workload.draw_arguments)
    ),
    "predict": _build_column_operation(
        "results",
        lambda workload, bayes: bayes.predict(level=workload.level, **workload.prediction_inputs),
    ),
    "draw_predictive": _build_column_operation(
        "pred_draw",
        lambda workload, bayes: bayes.draw_predictive(
            **workload.draw_arguments, **workload.prediction_inputs
        ),
    ),
    "surprise": _build_column_operation(
        "results",
        lambda workload, bayes: bayes.surprise(
            workload.model.first_argument, **workload.prediction_inputs
        ),
    ),
    "log_evidence": _build_column_operation(
        "post_log_evidence", lambda workload, bayes: bayes.log_evidence(), "marginal"
    ),
    "pool_by": Operation(
        lambda workload, frame: frame.bayes.pool(by=workload.set_keys),
        lambda workload, frame: _pool_by_keys(frame, workload.set_keys, pl.col("posterior")),
        is_aggregation=True,
    ),
    "pool_over": Operation(
        lambda workload, frame: frame.bayes.pool(over=workload.set_keys),
        lambda workload, frame: frame.with_columns(
            pl.col("posterior").bayes.pool().over(workload.set_keys)
        ),
        is_aggregation=True,
    ),
    "with_prior": _build_column_operation(
        "posterior",
        lambda workload, bayes: bayes.with_prior(workload.new_prior),
        is_aggregation=True,
    ),
    "update": Operation(
        lambda workload, state, batch: state.bayes.update(batch, by=workload.keys),
        tables=("state", "batch"),
        is_aggregation=True,
    ),
    "decay": Operation(
        lambda workload, frame: frame.bayes.decay(DECAY_FACTOR), is_aggregation=True
    ),
    "running": Operation(
        lambda workload, frame: frame.bayes.running(
            workload.set_keys, order_by="arm", include_current=True
        ),
        is_aggregation=True,
    ),
    "check": Operation(
        lambda workload, frame: frame.bayes.check(
            over=workload.set_keys,
            observed=workload.model.first_argument,
            **workload.prediction_inputs,
        ),
        tables=("unpooled",),
    ),
    "compare": Operation(
        lambda workload, frame: frame.bayes.compare(
            "arm",
            within=workload.set_keys,
            control=0 if workload.call_options.per_experiment else None,
            **workload.decision_arguments,
        )
    ),
    "rank": Operation(
        lambda workload, frame: frame.bayes.rank(
            within=workload.set_keys if workload.call_options.per_experiment else None,
            top=workload.top_count,
            **workload.decision_arguments,
        )
    ),
    "q_value": Operation(
        lambda workload, frame: frame.bayes.q_value(
            above=workload.threshold, **workload.decision_arguments
        )
    ),
    "thompson": Operation(
        lambda workload, candidate_arms, users: candidate_arms.bayes.thompson(
            "choice", users, **workload.draw_arguments, **workload.decision_arguments
        ),
        tables=("candidate_arms", "users"),
    ),
    "fit_prior": Operation(
        lambda workload, frame: frame.bayes.fit_prior(method=workload.call_options.method)
    ),
}
