"""`check`, `fit_dispersion` and `dispersion=`, on simulated periods and flight data."""

from datetime import date
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import stats

import conjframe as cf
from conjframe._operations.temporal import check
from tests.support.assertions import assert_close

DATA_DIRECTORY = Path(__file__).parents[3] / "examples/data"


def simulate_periods(model, dispersion):
    """Simulate 40 groups of 150 periods, with period parameters centred on the group mean."""
    rng = np.random.default_rng(3)
    g, t = np.divmod(np.arange(6000), 150)
    n, group_mean = rng.integers(20, 200, 6000), rng.uniform(0.2, 0.4, 40)[g]
    concentration = 1 / max(dispersion, 1e-12)
    if model == "beta_binomial":
        x = rng.binomial(
            n, rng.beta(group_mean * (concentration - 1), (1 - group_mean) * (concentration - 1))
        )
    elif model == "gamma_poisson":
        x = rng.poisson(n * rng.gamma(concentration, group_mean / concentration))
    else:
        n = n / 500
        x = rng.normal(group_mean, np.sqrt(n**2 + dispersion))
    return pl.DataFrame({"g": g, "t": t, "x": x, "n": n})


SIZE_PARAMETERS = {
    "beta_binomial": "trials",
    "gamma_poisson": "exposure",
    "normal_known_variance": "sd",
}


@pytest.mark.parametrize("model", SIZE_PARAMETERS)
@pytest.mark.parametrize("dispersion", [0, 0.05])
@pytest.mark.parametrize("order_by", [None, "t"])
def test_check_estimates_dispersion_that_restores_coverage(
    table_interface, model, dispersion, order_by
):
    size = {SIZE_PARAMETERS[model]: "n"}

    def compute_report(**options):
        post = getattr(table_interface(simulate_periods(model, dispersion)), model)("x", **size)
        prediction_inputs = {**size, "observed": "x"} if "sd" in size else {}
        return (
            post.check(over="g", order_by=order_by, **prediction_inputs, **options)
            .to_polars()
            .row(0, named=True)
        )

    report = compute_report()
    assert report["check_rows"] > 5900
    assert abs(report["check_dispersion"] - dispersion) < 0.001 + 0.1 * dispersion
    if dispersion:
        assert report["check_coverage_95"] < 0.9
        assert report["check_variance_ratio"] > 1.5
        report = compute_report(dispersion=report["check_dispersion"])
    assert abs(report["check_coverage_95"] - report["check_expected_95"]) < 0.012
    assert abs(report["check_variance_ratio"] - 1) < 0.08
    assert abs(report["check_bias"]) < 0.05


def test_check_reports_leave_one_out_metrics_per_key(table_interface):
    rows = {"g": ["b", "b", "a", "a", "a"], "k": [0, 9, 4, 5, None], "n": [9, 9, 9, 9, None]}
    report = table_interface(rows).beta_binomial("k", trials="n").check("g", level=0.8).to_polars()
    assert report.select("g", "check_rows", "check_coverage_80").rows() == [
        ("a", 2, 1),
        ("b", 2, 0),
    ]
    predictive = stats.betabinom(9, 10, 1)
    assert_close(report["check_variance_ratio"][1], predictive.mean() ** 2 / predictive.var())


def test_check_rejects_shared_statistics_and_missing_observed(table_interface):
    with pytest.raises(cf.ArgumentError, match="before running"):
        table_interface({"k": [1]}).beta_binomial("k").pool(over=[]).check()
    with pytest.raises(cf.ArgumentError, match="needs observed="):
        table_interface({"x": [1]}).gamma_pareto("x", 1).check()


def test_overdispersed_prediction_matches_two_stage_simulation(interface):
    rng = np.random.default_rng(0)
    group_mean = rng.beta(31, 71, 400_000)
    simulated = rng.binomial(200, rng.beta(group_mean * 19, (1 - group_mean) * 19))
    prediction_inputs = {"trials": 200, "dispersion": 0.05}
    post = (
        interface({"k": [30]})
        .beta_binomial("k", trials=100)
        .predict(**prediction_inputs)
        .surprise(100, **prediction_inputs)
    )
    post = post.draw_predictive(20_000, seed=1, **prediction_inputs).to_polars()
    assert_close(
        post.select("pred_mean", "pred_sd").row(0), [simulated.mean(), simulated.std()], 5e-3
    )
    assert_close(post["pred_prob_at_least"], (simulated >= 100).mean(), 0.03)
    assert_close(post["pred_draw"].item().std(), simulated.std(), 0.02)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda t: t.beta_binomial("k").predict(dispersion=1.5), "`dispersion` must be"),
        (lambda t: t.gamma_poisson("k").predict(dispersion=-1), "`dispersion` must be"),
        (lambda t: t.pareto_uniform("k").predict(dispersion=1), "not defined for pareto_uniform"),
    ],
)
def test_predict_rejects_invalid_dispersion(table_interface, call, message):
    with pytest.raises(cf.ArgumentError, match=message):
        call(table_interface({"k": [1]}))


def build_running_posterior(interface, rows, count, size, over, time):
    post = interface(rows).beta_binomial(count, trials=size)
    post = post.fit_dispersion(over, order_by=time)
    return post.running(over, order_by=time, include_current=False)


def test_fit_dispersion_uses_only_earlier_rows(table_interface):
    rows = simulate_periods("beta_binomial", 0.05)
    changed = rows.with_columns(x=pl.when(pl.col("t") >= 70).then(0).otherwise("x"))
    fitted = [
        build_running_posterior(table_interface, table, "x", "n", "g", "t").to_polars()
        for table in (rows, changed)
    ]
    original, modified = (table.filter(pl.col("t") <= 70)["check_dispersion"] for table in fitted)
    assert original.equals(modified)
    assert_close(original[-1], 0.05, 0.1)


def test_dispersion_reduces_flagged_airport_days_and_retains_blizzard(table_interface):
    days = pl.read_csv(DATA_DIRECTORY / "airport_days.csv", try_parse_dates=True)
    post = build_running_posterior(table_interface, days, "cancelled", "flights", "airport", "day")
    post = post.surprise("cancelled", trials="flights", suffix="baseline")
    post = post.surprise("cancelled", trials="flights", dispersion="check_dispersion").to_polars()
    assert post.height == 1095
    assert (post["pred_prob_at_least__baseline"] < 0.001).sum() > 100
    flagged = post.filter(pl.col("pred_prob_at_least") < 0.001)["day"].cast(pl.Date)
    assert len(flagged) <= 20
    assert date(2013, 2, 8) in flagged


def test_dispersion_restores_coverage_of_monthly_delays(table_interface):
    months = (
        pl.read_csv(DATA_DIRECTORY / "route_months.csv")
        .drop("carrier")
        .group_by("route", "month")
        .sum()
    )
    post = build_running_posterior(table_interface, months, "delayed", "arrived", "route", "month")
    post = post.predict(trials="arrived", suffix="baseline")
    post = post.predict(trials="arrived", dispersion="check_dispersion").to_polars()
    baseline_coverage, dispersed_coverage = (
        post.filter(pl.col("month") > 1)
        .select(
            pl.col("delayed").is_between(f"pred_lower_95{suffix}", f"pred_upper_95{suffix}").mean()
        )
        .item()
        for suffix in ("__baseline", "")
    )
    assert baseline_coverage < 0.8
    assert dispersed_coverage >= 0.9


@pytest.mark.parametrize(
    ("build_posterior", "prediction_inputs"),
    [
        (lambda d: d.bayes.beta_binomial("x", trials="n", prior=cf.Beta("a", 2)), {}),
        (lambda d: d.bayes.gamma_poisson("x", "n"), {"dispersion": "d"}),
        (lambda d: d.bayes.normal_known_variance("x", sd="a"), {"observed": "x", "sd": "a"}),
        (
            lambda d: d.bayes.dirichlet_multinomial(["x", "n"]),
            {"observed": ["x", "n"], "trials": pl.col("x") + pl.col("n")},
        ),
    ],
)
def test_results_are_independent_of_block_size(monkeypatch, build_posterior, prediction_inputs):
    rows = simulate_periods("beta_binomial", 0.05).head(700)
    post = build_posterior(rows.with_columns(a=1 + pl.col("g"), d=pl.col("t") / 1000))
    fit_inputs = {name: value for name, value in prediction_inputs.items() if name != "dispersion"}

    def compute_results():
        return [
            post.bayes.check(over="g", order_by="t", by="g", **prediction_inputs),
            post.bayes.fit_dispersion(over="g", order_by="t", **fit_inputs),
        ]

    single_block = compute_results()
    monkeypatch.setattr(check, "_ROWS_PER_BLOCK", 97)
    for actual, expected in zip(compute_results(), single_block, strict=True):
        assert_frame_equal(actual, expected, rel_tol=1e-12)
