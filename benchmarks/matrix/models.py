"""Specifications of the single-column models, and the registry of all benchmarked models."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from numpy.random import Generator
from scipy.special import betaln, expit, gammaln

import conjframe as cf
from benchmarks.matrix import (
    approximate_distributions,
    count_distributions,
    distributions,
    fits,
    vector_models,
)
from benchmarks.matrix.algebra import (
    Columns,
    Formula,
    Value,
    Values,
    arctan2,
    cos,
    exp,
    label_values,
    log,
    log1p,
    maximum,
    sin,
    sqrt,
    sum_terms,
    to_float,
)
from benchmarks.matrix.approximate_distributions import (
    BetaGrid,
    GammaGrid,
    build_mixture,
    set_sd_undefined,
)
from benchmarks.matrix.joint_distributions import Dirichlet, DirichletMultinomial
from benchmarks.matrix.model_spec import (
    COUNT_STATISTIC,
    SUMMARY_OPERATIONS,
    ModelSpec,
    build_additive_update,
    compute_log_gamma_normalizer,
    square_value,
)
from benchmarks.matrix.statistics import RowFormula, Statistics

LEVELS = list("abcd")
SHAPE, KAPPA, POPULATION = 1.5, 4.0, 500
DECISION_OPERATIONS = ("compare", "rank", "q_value", "thompson")


def _name_parameters(names: str, values: Value) -> Values:
    return dict(zip(names.split(), values, strict=True))


def _generate_normal(rng: Generator, u: np.ndarray, n: np.ndarray) -> Values:
    return {"x": rng.normal(1 + 0.5 * u)}


def _generate_gamma(rng: Generator, u: np.ndarray, n: np.ndarray) -> Values:
    return {"x": rng.gamma(SHAPE, exp(0.3 * u))}


def _generate_binomial(rng: Generator, u: np.ndarray, n: np.ndarray) -> Values:
    return {"x": rng.binomial(n, expit(0.4 * u - 2.2)), "n": n}


def _generate_durations(rng: Generator, u: np.ndarray, n: np.ndarray) -> Values:
    return {"x": rng.exponential(exp(0.3 * u)), "ended": rng.random(len(u)) < 0.8}


def _generate_angles(rng: Generator, u: np.ndarray, n: np.ndarray) -> Values:
    return {"x": rng.vonmises(1 + 0.1 * u, KAPPA)}


def _generate_level_counts(rng: Generator, u: np.ndarray, n: np.ndarray) -> np.ndarray:
    odds = exp(np.outer(u, [0.4, -0.4, 0.2, 0])) * [1, 2, 3, 4]
    return rng.multinomial(n, odds / odds.sum(axis=1, keepdims=True))


def _generate_categories(rng: Generator, u: np.ndarray, n: np.ndarray) -> Values:
    indices = np.digitize(rng.normal(0.4 * u), [-1.2, -0.5, 0.3])
    return {"x": pl.Series(LEVELS).gather(indices)}


_BETA: dict[str, Any] = {
    "posterior": lambda c: distributions.Beta(c.post_alpha, c.post_beta),
    "log_normalizer": lambda p: betaln(p.alpha, p.beta),
}
_GAMMA: dict[str, Any] = {
    "prior": lambda s: cf.Gamma(4 * s, rate=4 * s),
    "posterior": lambda c: distributions.Gamma(c.post_shape, c.post_rate),
    "log_normalizer": lambda p: compute_log_gamma_normalizer(p.shape, p.rate),
    "threshold": 1.0,
}
_INVERSE_GAMMA: dict[str, Any] = {
    "prior": lambda s: cf.InverseGamma(4 * s, 4 * s),
    "log_normalizer": lambda p: compute_log_gamma_normalizer(p.shape, p.scale),
    "threshold": 1.2,
}

beta_binomial = ModelSpec(
    **_BETA,
    generate_data=_generate_binomial,
    arguments={"trials": "n"},
    prior=lambda s: cf.Beta(2 * s, 18 * s),
    statistics=Statistics({"successes": lambda c: c.x, "trials": lambda c: c.n}),
    update=build_additive_update(
        alpha=lambda c: c.obs_successes, beta=lambda c: c.obs_trials - c.obs_successes
    ),
    predictive=lambda c: count_distributions.BetaBinomial(
        c.prediction_size, c.post_alpha, c.post_beta
    ),
    fit=lambda o: _name_parameters(
        "alpha beta", fits.fit_dirichlet(o.successes, o.trials - o.successes)
    ),
    threshold=0.1,
    prediction_inputs={"trials": 100},
    max_count=10_000,
)
hypergeometric = replace(
    beta_binomial,
    arguments={"sample": "n", "population": POPULATION},
    statistics=Statistics({"marked": lambda c: c.x, "sample": lambda c: c.n}),
    update=build_additive_update(
        alpha=lambda c: c.obs_marked, beta=lambda c: c.obs_sample - c.obs_marked
    ),
    posterior=lambda c: count_distributions.BetaBinomial(
        POPULATION - c.obs_sample, c.post_alpha, c.post_beta, c.obs_marked
    ),
    fit=None,
    threshold=50,
    prediction_inputs={"trials": 20},
    max_count=25,
    unsupported=("hdi", "decay"),
)
beta_negative_binomial = ModelSpec(
    **_BETA,
    generate_data=lambda rng, u, n: {"x": rng.negative_binomial(n, expit(0.4 * u - 0.4)), "n": n},
    arguments={"successes": "n"},
    prior=lambda s: cf.Beta(8 * s, 12 * s),
    statistics=Statistics({"successes": lambda c: c.n, "failures": lambda c: c.x}),
    update=build_additive_update(alpha=lambda c: c.obs_successes, beta=lambda c: c.obs_failures),
    predictive=lambda c: count_distributions.BetaNegativeBinomial(
        c.prediction_size, c.post_alpha, c.post_beta
    ),
    threshold=0.4,
    prediction_inputs={"successes": 10},
    max_count=1000,
)
beta_geometric = replace(
    beta_negative_binomial,
    generate_data=lambda rng, u, n: {"x": rng.geometric(expit(0.4 * u - 0.4)) - 1},
    arguments={},
    statistics=Statistics({"successes": lambda c: c.one, "failures": lambda c: c.x}),
    prediction_inputs={"successes": 1},
    max_count=None,
)

gamma_poisson = ModelSpec(
    **_GAMMA,
    generate_data=lambda rng, u, n: {"x": rng.poisson(n * exp(0.3 * u)), "n": n},
    arguments={"exposure": "n"},
    statistics=Statistics({"events": lambda c: c.x, "exposure": lambda c: c.n}),
    update=build_additive_update(shape=lambda c: c.obs_events, rate=lambda c: c.obs_exposure),
    predictive=lambda c: count_distributions.NegativeBinomial(
        c.post_shape, c.prediction_size / c.post_rate
    ),
    fit=lambda o: _name_parameters("shape rate", fits.fit_gamma(o.events, o.exposure)),
    prediction_inputs={"exposure": 20},
    max_count=1000,
)
gamma_exponential = ModelSpec(
    **_GAMMA,
    generate_data=_generate_durations,
    arguments={"observed": "ended"},
    statistics=Statistics({"events": lambda c: c.ended, "duration": lambda c: c.x}),
    update=build_additive_update(shape=lambda c: c.obs_events, rate=lambda c: c.obs_duration),
    predictive=lambda c: distributions.Lomax(c.post_shape, c.post_rate),
    fit=lambda o: _name_parameters("shape rate", fits.fit_gamma(o.events, o.duration)),
    closed_form=("predict", "surprise"),
)
gamma_known_shape = ModelSpec(
    **_GAMMA,
    generate_data=_generate_gamma,
    arguments={"shape": SHAPE},
    statistics=Statistics(COUNT_STATISTIC | {"total": lambda c: c.x}),
    update=build_additive_update(shape=lambda c: SHAPE * c.obs_count, rate=lambda c: c.obs_total),
    predictive=lambda c: distributions.BetaPrime(SHAPE, c.post_shape, c.post_rate),
)
inverse_gamma_known_shape = ModelSpec(
    **_GAMMA,
    generate_data=lambda rng, u, n: {"x": 1 / rng.gamma(3, exp(0.3 * u))},
    arguments={"shape": 3},
    statistics=Statistics(COUNT_STATISTIC | {"reciprocal_sum": lambda c: 1 / c.x}),
    update=build_additive_update(
        shape=lambda c: 3 * c.obs_count, rate=lambda c: c.obs_reciprocal_sum
    ),
    predictive=lambda c: distributions.BetaPrime(c.post_shape, 3, 1 / c.post_rate),
)
gamma_pareto = ModelSpec(
    **_GAMMA,
    generate_data=lambda rng, u, n: {"x": 1 + rng.pareto(exp(0.3 * u))},
    arguments={"minimum": 1},
    statistics=Statistics(COUNT_STATISTIC | {"log_excess": lambda c: log(c.x)}),
    update=build_additive_update(shape=lambda c: c.obs_count, rate=lambda c: c.obs_log_excess),
    predictive=lambda c: distributions.Exponentiated(
        distributions.Lomax(c.post_shape, c.post_rate)
    ),
    closed_form=("predict", "surprise"),
)

_WeibullScale, _Burr = (
    distributions.build_root_distribution(distributions.InverseGamma, SHAPE),
    distributions.build_root_distribution(distributions.Lomax, SHAPE),
)
weibull_known_shape = ModelSpec(
    **_INVERSE_GAMMA,
    generate_data=_generate_durations,
    arguments={"shape": SHAPE, "observed": "ended"},
    statistics=Statistics({"events": lambda c: c.ended, "power_sum": lambda c: c.x**SHAPE}),
    update=build_additive_update(shape=lambda c: c.obs_events, scale=lambda c: c.obs_power_sum),
    posterior=lambda c: _WeibullScale(c.post_shape, c.post_scale),
    predictive=lambda c: _Burr(c.post_shape, c.post_scale),
    closed_form=("surprise",),
)
normal_known_mean = ModelSpec(
    **_INVERSE_GAMMA,
    generate_data=_generate_normal,
    arguments={"mean": 1},
    statistics=Statistics(COUNT_STATISTIC | {"squared_error": lambda c: square_value(c.x - 1)}),
    update=build_additive_update(
        shape=lambda c: c.obs_count / 2, scale=lambda c: c.obs_squared_error / 2
    ),
    posterior=lambda c: distributions.InverseGamma(c.post_shape, c.post_scale),
    predictive=lambda c: distributions.StudentT(
        1.0, sqrt(c.post_scale / c.post_shape), 2 * c.post_shape
    ),
)
pareto_uniform = ModelSpec(
    generate_data=lambda rng, u, n: {"x": rng.uniform(0, 2 * exp(0.1 * u))},
    prior=lambda s: cf.Pareto(3 * s, s),
    statistics=Statistics(COUNT_STATISTIC | {"maximum": lambda c: c.x}),
    update=lambda c: {
        "shape": c.prior_shape + c.obs_count,
        "scale": maximum(c.obs_maximum, c.prior_scale),
    },
    posterior=lambda c: distributions.Pareto(c.post_shape, c.post_scale),
    predictive=lambda c: distributions.UniformParetoMixture(c.post_shape, c.post_scale),
    log_normalizer=lambda p: -log(p.shape) - p.shape * log(p.scale),
    threshold=1.8,
    closed_form=(*SUMMARY_OPERATIONS, "prob_above", "predict", "surprise", "log_evidence"),
    unsupported=("decay",),
    without_baseline=("check",),
)


def _build_normal_spec(prefix: str, value: RowFormula, **fields: Any) -> ModelSpec:
    mean, ssd = f"{prefix}mean", f"{prefix}ssd"

    def update_parameters(c: Columns) -> Values:
        kappa, deviation = c.prior_kappa + c.obs_count, c[f"obs_{mean}"] - c.prior_mu
        mean_shift = c.obs_count / kappa * deviation
        return {
            "mu": c.prior_mu + mean_shift,
            "kappa": kappa,
            "shape": c.prior_shape + c.obs_count / 2,
            "scale": c.prior_scale + (c[f"obs_{ssd}"] + c.prior_kappa * mean_shift * deviation) / 2,
        }

    return ModelSpec(
        prior=lambda s: cf.NormalInverseGamma(1, 2 * s, 3 * s, 3 * s),
        statistics=Statistics(COUNT_STATISTIC, {mean: value}, {ssd: square_value}),
        update=update_parameters,
        posterior=lambda c: _build_student_t(c, 0),
        log_normalizer=lambda p: compute_log_gamma_normalizer(p.shape, p.scale) - log(p.kappa) / 2,
        fit=lambda o: _name_parameters(
            "mu kappa shape scale", fits.fit_normal_inverse_gamma(o.count, o[mean], o[ssd])
        ),
        threshold=1.0,
        **fields,
    )


def _build_student_t(c: Columns, noise_weight: int) -> distributions.StudentT:
    variance = c.post_scale / c.post_shape * (noise_weight + 1 / c.post_kappa)
    return distributions.StudentT(c.post_mu, sqrt(variance), 2 * c.post_shape)


def _update_known_variance(c: Columns) -> Values:
    prior_precision = c.prior_sigma**-2
    precision = prior_precision + c.obs_precision
    mu = (prior_precision * c.prior_mu + c.obs_precision * c.obs_mean) / precision
    return {"mu": mu, "sigma": 1 / sqrt(precision)}


normal = _build_normal_spec(
    "", lambda c: c.x, generate_data=_generate_normal, predictive=lambda c: _build_student_t(c, 1)
)
log_normal = _build_normal_spec(
    "log_",
    lambda c: log(c.x),
    generate_data=lambda rng, u, n: {"x": rng.lognormal(1 + 0.5 * u)},
    predictive=lambda c: distributions.Exponentiated(_build_student_t(c, 1)),
)
normal_known_variance = ModelSpec(
    generate_data=_generate_normal,
    arguments={"sd": 1},
    prior=lambda s: cf.Normal(1, 1 / s),
    statistics=Statistics(
        {"precision": lambda c: c.one}, {"mean": lambda c: c.x}, count="precision"
    ),
    update=_update_known_variance,
    posterior=lambda c: distributions.Normal(c.post_mu, c.post_sigma),
    predictive=lambda c: distributions.Normal(
        c.post_mu, sqrt(square_value(c.post_sigma) + c.prediction_size**2)
    ),
    log_normalizer=lambda p: log(p.sigma) + square_value(p.mu / p.sigma) / 2,
    log_evidence_offset=lambda c: (
        -(c.obs_weighted_ssd + c.obs_precision * square_value(c.obs_mean)) / 2
    ),
    fit=lambda o: _name_parameters("mu sigma", fits.fit_normal(o.precision, o.mean)),
    threshold=1.0,
    prediction_inputs={"sd": 1},
    closed_form=(*SUMMARY_OPERATIONS, "predict", "log_evidence"),
)


def _build_dirichlet(c: Columns) -> Dirichlet:
    return Dirichlet(LEVELS, c.get_vector("post_alpha", LEVELS))


def _build_level_statistics(count: Callable[[Columns, str], Value]) -> Statistics:
    return Statistics({f"count__{k}": lambda c, k=k: count(c, k) for k in LEVELS})


dirichlet_multinomial = ModelSpec(
    generate_data=lambda rng, u, n: dict(
        zip(LEVELS, _generate_level_counts(rng, u, n).T, strict=True)
    ),
    first_argument=LEVELS,
    prior=lambda s: cf.Dirichlet(dict.fromkeys(LEVELS, 2 * s)),
    statistics=_build_level_statistics(lambda c, level: c[level]),
    update=build_additive_update(
        **{f"alpha__{k}": lambda c, k=k: c[f"obs_count__{k}"] for k in LEVELS}
    ),
    posterior=_build_dirichlet,
    predictive=lambda c: DirichletMultinomial(c.prediction_size, _build_dirichlet(c)),
    log_normalizer=lambda p: (
        sum_terms(map(gammaln, p.get_vector("alpha", LEVELS)))
        - gammaln(sum_terms(p.get_vector("alpha", LEVELS)))
    ),
    fit=lambda o: label_values("alpha", LEVELS, fits.fit_dirichlet(*o.get_vector("count", LEVELS))),
    threshold=0.15,
    prediction_inputs={"trials": 50},
    max_count=1000,
    of="a",
)
dirichlet_categorical = replace(
    dirichlet_multinomial,
    generate_data=_generate_categories,
    first_argument="x",
    arguments={"levels": LEVELS},
    statistics=_build_level_statistics(lambda c, level: c.x == level),
    prediction_inputs={"trials": 1},
    max_count=None,
    observed=lambda c: [to_float(c.x == level) for level in LEVELS],
)


def _update_hurdle(c: Columns) -> Values:
    observed_buyers, mean = c.obs_buyers, maximum(c.obs_amount_mean, 1e-100)
    buyers, df, weight = (
        c.prior_buyers + observed_buyers,
        maximum(observed_buyers - 1, 0),
        c.prior_buyers + 1,
    )
    cv_squared = maximum(c.obs_amount_ssd, 0) / maximum(df, 1e-9) / square_value(mean)
    sample_log_variance = log1p(cv_squared) * (1 + 4 / sqrt(maximum(observed_buyers, 1)))
    log_variance = (df * sample_log_variance + weight * log1p(c.prior_amount_cv**2)) / (df + weight)
    return {
        "alpha": c.prior_alpha + observed_buyers,
        "beta": c.prior_beta + c.obs_visitors - observed_buyers,
        "buyers": buyers,
        "amount_mean": c.prior_amount_mean
        * (mean / c.prior_amount_mean) ** (observed_buyers / buyers),
        "amount_cv": sqrt(exp(log_variance) - 1),
    }


hurdle = ModelSpec(
    generate_data=lambda rng, u, n: {"x": rng.gamma(3, exp(0.3 * u)) * (rng.random(len(u)) < 0.4)},
    prior=lambda s: cf.Hurdle(2 * s, 3 * s, buyers=3 * s, amount_mean=3, amount_cv=0.6),
    statistics=Statistics(
        {"visitors": lambda c: c.one, "buyers": lambda c: c.x > 0},
        {"amount_mean": lambda c: c.x},
        {"amount_ssd": square_value},
        count="buyers",
        may_be_empty=True,
    ),
    update=_update_hurdle,
    posterior=lambda c: approximate_distributions.Revenue(c.select_prefix("post_")),
    predictive=lambda c: approximate_distributions.TotalRevenue(
        c.select_prefix("post_"), c.prediction_size
    ),
    threshold=1.2,
    prediction_inputs={"trials": 10},
    unsupported=("hdi", "log_evidence"),
    without_baseline=("surprise",),
)


def _update_direction(c: Columns) -> Values:
    """Update a von Mises prior whose direction is 0."""
    cos_component, sin_component = c.prior_kappa + KAPPA * c.obs_cos_sum, KAPPA * c.obs_sin_sum
    return {
        "mu": arctan2(sin_component, cos_component),
        "kappa": sqrt(cos_component * cos_component + sin_component * sin_component),
    }


def _build_averaging_update(name: str, increment: RowFormula) -> Formula:
    def update_parameters(c: Columns) -> Values:
        count = c.prior_count + c.obs_count
        return {"count": count, name: (c.prior_count * c[f"prior_{name}"] + increment(c)) / count}

    return update_parameters


def _build_two_parameter_fields(
    mean: str, value: RowFormula, convex: Callable[[Value], Value]
) -> dict[str, Any]:
    def update_parameters(c: Columns) -> Values:
        observed_mean = c[f"obs_{mean}"]
        post = _build_averaging_update("centre", lambda c: c.obs_count * observed_mean)(c)
        prior_term = c.prior_count * (c.prior_log_gap + convex(c.prior_centre))
        combined_term = prior_term + c.obs_log_gap_sum + c.obs_count * convex(observed_mean)
        return post | {
            "log_gap": combined_term / post["count"] - convex(post["centre"]),
            "power": 0.0,
        }

    statistics = Statistics(COUNT_STATISTIC, {mean: value}, {"log_gap_sum": convex})
    return {"statistics": statistics, "update": update_parameters, "uses_grid": True}


von_mises_known_concentration = ModelSpec(
    generate_data=_generate_angles,
    arguments={"kappa": KAPPA},
    prior=lambda s: cf.VonMises(0, s),
    statistics=Statistics(
        COUNT_STATISTIC | {"cos_sum": lambda c: cos(c.x), "sin_sum": lambda c: sin(c.x)}
    ),
    update=_update_direction,
    posterior=lambda c: approximate_distributions.VonMises(c.post_mu, c.post_kappa),
    predictive=lambda c: approximate_distributions.VonMises(c.post_mu, c.post_kappa, KAPPA),
    log_normalizer=lambda p: approximate_distributions.compute_log_i0(p.kappa),
    log_evidence_offset=lambda c: -KAPPA * c.obs_count,
    threshold=1.0,
    unsupported=DECISION_OPERATIONS,
    uses_grid=True,
)
von_mises_known_direction = ModelSpec(
    generate_data=_generate_angles,
    arguments={"mu": 1},
    prior=lambda s: cf.VonMisesConcentration(6 * s, 0.14),
    statistics=Statistics(COUNT_STATISTIC | {"versine_sum": lambda c: 1 - cos(c.x - 1)}),
    update=_build_averaging_update("versine", lambda c: c.obs_versine_sum),
    posterior=lambda c: approximate_distributions.build_concentration_grid(
        c.select_prefix("post_")
    ),
    predictive=lambda c: build_mixture(
        approximate_distributions.build_concentration_grid(c.select_prefix("post_"), 24),
        lambda kappa: approximate_distributions.VonMises(1, kappa),
    ),
    log_normalizer=lambda p: (
        approximate_distributions.build_concentration_grid(p, 24).log_normalizer
    ),
    threshold=KAPPA,
    uses_grid=True,
)
gamma_known_rate = ModelSpec(
    generate_data=lambda rng, u, n: {"x": rng.standard_gamma(3 * exp(0.2 * u))},
    arguments={"rate": 1},
    prior=lambda s: cf.GammaShape(3 * s, 0.9),
    statistics=Statistics(COUNT_STATISTIC, {"log_mean": lambda c: log(c.x)}),
    update=_build_averaging_update("log_mean", lambda c: c.obs_count * c.obs_log_mean),
    posterior=lambda c: approximate_distributions.build_shape_grid(c.select_prefix("post_")),
    predictive=lambda c: build_mixture(
        approximate_distributions.build_shape_grid(c.select_prefix("post_"), 24),
        lambda shape: distributions.Gamma(shape, 1),
    ),
    log_normalizer=lambda p: approximate_distributions.build_shape_grid(p, 24).log_normalizer,
    log_evidence_offset=lambda c: -c.obs_excess_sum - c.obs_count * exp(c.obs_log_mean),
    threshold=3.0,
    uses_grid=True,
)
gamma = ModelSpec(
    **_build_two_parameter_fields("mean", lambda c: c.x, lambda x: -log(x)),
    generate_data=lambda rng, u, n: {"x": rng.gamma(4, exp(0.3 * u))},
    prior=lambda s: cf.GammaShapeRate(8 * s, 4, 0.13),
    posterior=lambda c: set_sd_undefined(GammaGrid(c.select_prefix("post_")).build_posterior()),
    predictive=lambda c: set_sd_undefined(GammaGrid(c.select_prefix("post_")).build_predictive()),
    log_normalizer=lambda p: GammaGrid(p).build_posterior().log_normalizer,
    threshold=4.0,
)
beta = ModelSpec(
    **_build_two_parameter_fields(
        "logit_mean", lambda c: log(c.x / (1 - c.x)), lambda x: log1p(exp(x))
    ),
    generate_data=lambda rng, u, n: {"x": rng.beta(4 * exp(0.3 * u), 8)},
    prior=lambda s: cf.BetaShapes(8 * s, -0.7, 0.045),
    posterior=lambda c: BetaGrid(c.select_prefix("post_")).build_posterior(),
    predictive=lambda c: BetaGrid(c.select_prefix("post_")).build_predictive(),
    log_normalizer=lambda p: BetaGrid(p).build_posterior().log_normalizer,
    threshold=0.33,
)


#: Each model's specification, by the name of its model call.
MODELS = {
    name: model
    for name, model in (vars() | vars(vector_models)).items()
    if isinstance(model, ModelSpec)
}
