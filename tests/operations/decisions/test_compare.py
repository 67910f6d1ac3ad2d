"""`compare`, against published figures, closed forms, SciPy's quadrature and simulation."""

from itertools import product

import mpmath
import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import integrate, special, stats

import conjframe as cf
from conjframe._backends.polars.backend import PolarsBackend
from conjframe._distributions.comparison.cdf_interpolation import CdfInterpolant
from conjframe._distributions.comparison.discrete import CountComparison
from conjframe._distributions.predictive.beta_binomial import BetaBinomialDistribution
from conjframe._operations.decisions import compare
from conjframe._operations.decisions.base import GroupSpec
from conjframe._plan.inputs import InputSpec
from conjframe._plan.transform import IS_PARTITION
from conjframe._schema.detection import detect_schema
from tests.support.assertions import assert_close

ARMS = {"arm": ["A", "B", "C"], "k": [30, 42, 35], "n": [1000, 1000, 900]}


def build_prior_only_table(family, value=None, **parameters):
    """Build a table without observations, whose posteriors equal the given priors."""
    data = pl.DataFrame({**parameters, "value": value or 1.0}, strict=False).with_row_index("arm")
    if family == "beta":
        return data.bayes.beta_binomial(0, trials=0, prior=cf.Beta("a", "b"))
    if family == "gamma":
        return data.bayes.gamma_poisson(0, exposure=0, prior=cf.Gamma("a", rate="b"))
    prior = cf.NormalInverseGamma("mu", 1, "a", "b")
    return data.bayes.normal(0, weight=0, prior=prior)


def integrate_expectation(distribution, function, *quantile_functions):
    """Compute E[function(X)] by tanh-sinh quadrature, with `quantile_functions` as breakpoints."""
    tails = 10.0 ** -np.arange(1, 10)
    probabilities = np.r_[tails, 0.5, 1 - tails]
    breakpoints = np.unique(
        np.r_[probabilities, *(distribution.cdf(ppf(probabilities)) for ppf in quantile_functions)]
        .clip(1e-8, 1 - 1e-8)
        .round(12)
    )
    result = integrate.tanhsinh(
        lambda u: function(distribution.ppf(u)), breakpoints[:-1], breakpoints[1:], atol=1e-11
    )
    return result.integral.sum()


class ScaledDistribution:
    def __init__(self, distribution, value):
        self.cdf, self.sf = (
            (lambda x: distribution.cdf(x / value)),
            (lambda x: distribution.sf(x / value)),
        )
        self.ppf = lambda u: distribution.ppf(u) * value


CASES = {
    "typical": ("beta", {"a": [31, 43, 36], "b": [971, 959, 866]}, None),
    "3 versus 1e9 trials": ("beta", {"a": [2, 4e8, 4.0001e8], "b": [3, 6e8, 6e8]}, None),
    "shapes below 1": ("beta", {"a": [0.3, 0.5, 4], "b": [20, 0.5, 0.6]}, None),
    "rewards": ("beta", {"a": [5, 0.7, 300], "b": [2, 0.8, 700]}, [1.0, 1.7, 2.5]),
    "rates": ("gamma", {"a": [0.5, 3, 900], "b": [0.2, 1, 310]}, [2.0, 1.0, 1.0]),
    "heavy tails": ("t", {"mu": [0, 1, -2], "a": [0.25, 1, 40], "b": [1, 0.01, 90]}, None),
    "far from zero": ("t", {"mu": [50, 51, 49], "a": [90, 30, 8], "b": [99, 20, 9]}, [1, 1, 1.1]),
}


def build_scipy_distributions(family, parameters, value):
    rows = [
        dict(zip(parameters, row, strict=True)) for row in zip(*parameters.values(), strict=True)
    ]
    constructor = {
        "beta": stats.beta,
        "gamma": lambda a, b: stats.gamma(a, scale=1 / b),
        "t": lambda mu, a, b: stats.t(2 * a, mu, np.sqrt(b / a)),
    }[family]
    return [
        ScaledDistribution(constructor(**row), v)
        for row, v in zip(rows, value or [1] * len(rows), strict=True)
    ]


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("best", ["highest", "lowest"])
def test_prob_best_matches_independent_quadrature(case, best):
    family, parameters, value = CASES[case]
    actual = build_prior_only_table(family, value, **parameters).bayes.compare(
        "arm", value="value", best=best
    )
    distributions, side = (
        build_scipy_distributions(*CASES[case]),
        "cdf" if best == "highest" else "sf",
    )
    for distribution, probability in zip(distributions, actual["post_prob_best"], strict=True):
        first, second = (candidate for candidate in distributions if candidate is not distribution)
        integrand = lambda x: getattr(first, side)(x) * getattr(second, side)(x)  # noqa: B023, E731
        assert probability == pytest.approx(
            integrate_expectation(distribution, integrand, first.ppf, second.ppf), abs=1e-6
        )


@pytest.mark.parametrize("case", CASES)
def test_control_columns_match_independent_quadrature(case):
    family, parameters, value = CASES[case]
    table = build_prior_only_table(family, value, **parameters)
    actual = table.bayes.compare("arm", control=0, value="value", margin=0.01, level=0.9)
    control, *arms = build_scipy_distributions(*CASES[case])
    for arm, row in zip(arms, actual[1:].iter_rows(named=True), strict=True):

        def compute_probability_below(factor, shift, arm=arm):
            control_breakpoints = lambda u: (arm.ppf(u) - shift) / factor  # noqa: E731
            return integrate_expectation(
                control, lambda x: arm.cdf(factor * x + shift), control_breakpoints
            )

        assert 1 - compute_probability_below(1, 0.01) == pytest.approx(
            row["post_prob_beats_control"], abs=1e-6
        )
        for label, p in {"lower_90": 0.05, "upper_90": 0.95}.items():
            assert compute_probability_below(1, row[f"post_diff_{label}"]) == pytest.approx(
                p, abs=1e-6
            )
        for label, p in {"lower_90": 0.05, "median": 0.5, "upper_90": 0.95}.items():
            if case == "heavy tails":
                assert row[f"post_lift_{label}"] is None
            else:
                assert compute_probability_below(1 + row[f"post_lift_{label}"], 0) == pytest.approx(
                    p, abs=1e-6
                )


@pytest.mark.parametrize(
    ("a", "b", "value", "p"),
    [
        ([0.53034, 1.694], [0.4517, 0.8233], 0.49352, 5e-5),
        ([1.3364, 1.6724], [0.21646, 0.30879], 3.09, 0.025),
        ([0.37179, 9.6071], [1.7632, 1.0124], 0.19761, 0.49),
        ([0.5, 0.5], [300, 200], 1.0, 0.025),
    ],
)
def test_difference_bounds_are_accurate_near_support_boundary(monkeypatch, a, b, value, p):
    point_counts, cdf = [], CdfInterpolant.compute_cdf
    monkeypatch.setattr(
        CdfInterpolant, "compute_cdf", lambda *args: point_counts.append(args[1].size) or cdf(*args)
    )
    table = build_prior_only_table("beta", [value, 1.0], a=a, b=b)
    actual = table.bayes.compare("arm", control=0, value="value", level=round(1 - 2 * p, 4))
    bound = actual.select(pl.selectors.starts_with("post_diff_lower")).item(1, 0)
    control, arm = build_scipy_distributions("beta", {"a": a, "b": b}, [value, 1.0])
    probability = integrate_expectation(
        control, lambda x: arm.cdf(x + bound), lambda u: arm.ppf(u) - bound
    )
    assert probability == pytest.approx(p, abs=1e-7)
    assert sum(point_counts) < 8000


@pytest.mark.parametrize("case", [case for case in CASES if case != "heavy tails"])
@pytest.mark.parametrize("best", ["highest", "lowest"])
def test_expected_loss_matches_simulation(case, best):
    family, parameters, value = CASES[case]
    table = build_prior_only_table(family, value, **parameters)
    actual = table.bayes.compare("arm", value="value", best=best)["post_expected_loss"].to_numpy()
    draws = np.stack(table.bayes.draw(500_000, seed=1)["post_draw"].to_numpy())
    draws *= table["value"].to_numpy()[:, None] * (1 if best == "highest" else -1)
    losses = draws.max(axis=0) - draws
    assert (np.abs(actual - losses.mean(axis=1)) < 4.5 * stats.sem(losses, axis=1)).all()


@pytest.mark.parametrize("df", [1.1, 1.5, 3, 200])
def test_expected_loss_against_constant_matches_student_t_closed_form(df):
    table = build_prior_only_table("t", mu=[0, 0.5], a=[df / 2, 1e9], b=[df / 2, 1e-9])
    excess = (df + 0.25) / (df - 1) * stats.t.pdf(0.5, df) - 0.5 * stats.t.sf(0.5, df)
    assert_close(table.bayes.compare("arm")["post_expected_loss"], [excess + 0.5, excess], 1e-6)


def test_expected_loss_is_null_when_mean_is_undefined():
    actual = build_prior_only_table("t", mu=[0, 0], a=[0.5, 9], b=[1, 1]).bayes.compare(
        "arm", control=1
    )
    assert_close(actual["post_prob_best"], [0.5, 0.5], 1e-6)
    assert actual["post_expected_loss"].null_count() == actual["post_diff_mean"].null_count() == 2


@pytest.mark.parametrize("shapes", [(0.001, 0.003), (1e-6, 2e-6)])
def test_probabilities_are_accurate_when_quantiles_underflow(shapes):
    # For X ~ Beta(a, 1) and Y ~ Beta(b, 1), P(X > Y) = a / (a + b).
    expected = np.array(shapes) / sum(shapes)
    near_0 = build_prior_only_table("beta", a=shapes, b=[1, 1]).bayes.compare(
        "arm", control=0, level=None
    )
    near_1 = build_prior_only_table("beta", a=[1, 1], b=shapes).bayes.compare("arm", best="lowest")
    rates = build_prior_only_table("gamma", a=shapes, b=[1, 7]).bayes.compare("arm")
    assert_close(near_0["post_prob_best"], expected, 1e-6)
    assert_close(near_0["post_prob_beats_control"], [None, expected[1]], 1e-6)
    assert_close(near_1["post_prob_best"], expected, 1e-6)
    assert_close(rates["post_prob_best"][0], special.betainc(*shapes[::-1], 7 / 8), 1e-6)


@pytest.mark.parametrize("arm_count", [2, 70])
@pytest.mark.parametrize(
    ("family", "parameters"),
    [("beta", {"a": 1e-30, "b": 1}), ("t", {"mu": 1e9, "a": 9, "b": 1e-20})],
)
def test_numerically_indistinguishable_arms_return_nulls(family, parameters, arm_count):
    table = build_prior_only_table(
        family, **{name: [value] * arm_count for name, value in parameters.items()}
    )
    actual = table.bayes.compare("arm", control=0).bayes.rank(top=1)
    for measure in ("prob_best", "prob_beats_control", "rank_mean", "prob_top_1"):
        assert actual[f"post_{measure}"].null_count() == arm_count


def test_two_hundred_arms_match_closed_form():
    shapes = np.geomspace(0.2, 50, 200)
    actual = build_prior_only_table("beta", a=shapes, b=np.ones(200)).bayes.compare("arm")
    total = shapes.sum()
    assert_close(actual["post_prob_best"], shapes / total, 1e-5)
    assert_close(actual["post_expected_loss"], total / (total + 1) - shapes / (shapes + 1), 1e-6)


def test_gamma_lift_matches_f_distribution():
    rng = np.random.default_rng(0)
    a, b = 10 ** rng.uniform(-0.5, 6, (2, 300)), 10 ** rng.uniform(-3, 3, (2, 300))
    table = build_prior_only_table("gamma", a=a.ravel(), b=b.ravel())
    actual = table.bayes.compare(pl.col("arm") // 300, within=pl.col("arm") % 300, control=0)[300:]
    for name, p in {"lower_95": 0.025, "median": 0.5, "upper_95": 0.975}.items():
        ratio = 1 + actual[f"post_lift_{name}"].to_numpy()
        probabilities = stats.betaprime.cdf(ratio * b[1] / b[0], a[1], a[0])
        # 1 + lift loses precision by cancellation near lift = -1, so ratios below 1e-7 are skipped.
        assert not np.isnan(ratio).any()
        assert (ratio > 1e-7).mean() > 0.5
        np.testing.assert_allclose(probabilities[ratio > 1e-7], p, atol=1e-6)


def test_compare_matches_published_values(table_interface):
    arms = {"arm": [*"ABC"], "k": [3, 2, 2], "n": [10, 10, 11], "b": [1, 1, 2]}
    actual = (
        table_interface(arms)
        .beta_binomial("k", trials="n", prior=cf.Beta(1, "b"))
        .compare("arm")
        .to_polars()
    )
    assert actual["post_prob_best"].to_list() == pytest.approx(
        [0.58056, 0.25890, 0.16053], abs=1e-5
    )

    births = table_interface({"arm": [1, 2], "k": [217, 66], "n": [111, 44]})
    actual = births.gamma_poisson("k", "n", prior=cf.Gamma(2, rate=1)).compare("arm", control=2)
    assert_close(actual.to_polars()["post_prob_beats_control"], [0.9725601, None], 1e-7)


def test_small_expected_loss_retains_relative_accuracy():
    actual = build_prior_only_table("beta", a=[60, 25], b=[940, 975]).bayes.compare("arm")

    def evaluate_integrand(x):
        cdfs = [mpmath.betainc(a, 1000 - a, 0, x, regularized=True) for a in (60, 25)]
        return cdfs[0] * (1 - cdfs[1])

    assert_close(
        actual["post_expected_loss"][0],
        float(mpmath.quad(evaluate_integrand, [0, 0.03, 0.05, 0.1])),
        1e-4,
    )


@pytest.mark.parametrize("sign", [1, -1])
def test_discrete_comparison_with_ties_matches_enumeration(sign):
    parameters, value = np.array([[6.0, 2, 3], [4, 1, 1], [9, 400, 90]]), np.array([0.3, 0.3, 0.1])
    parameters[2, 1:] = 4e3, 1
    distributions = [stats.betabinom(*row) for row in parameters]
    counts = np.array([*product(range(7), range(5), range(10))])
    mass = np.prod(
        [
            distribution.pmf(arm_counts)
            for distribution, arm_counts in zip(distributions, counts.T, strict=True)
        ],
        axis=0,
    )
    rewards = (counts * value).round(9)
    loss = (sign * rewards).max(axis=1, keepdims=True) - sign * rewards
    with np.errstate(all="ignore"):
        comparison = CountComparison(BetaBinomialDistribution(*parameters.T), value)
        probability, expected_loss = comparison.compute_best_and_loss(np.arange(3)[:, None], sign)
        pairs = comparison.pair_arms(np.array([0, 1]), np.array([2, 0]))
        actual = (
            pairs.compute_win_probability(np.full(2, 0.3), sign),
            pairs.compute_difference_quantile(0.2),
            pairs.compute_ratio_quantile(0.7),
        )
    assert_close(
        probability[:, 0], mass @ ((loss == 0) / (loss == 0).sum(axis=1, keepdims=True)), 1e-8
    )
    assert_close(expected_loss[:, 0], mass @ loss, 1e-8)
    difference = (rewards[:, 0] - rewards[:, 2]).round(9)
    assert_close(actual[0][0], mass @ (sign * difference > 0.3), 1e-8)
    assert_close(
        actual[1][0], np.quantile(difference, 0.2, weights=mass, method="inverted_cdf"), 1e-8
    )
    ratio = rewards[:, 0] / np.maximum(rewards[:, 2], 1e-9)
    assert_close(actual[2][0], np.quantile(ratio, 0.7, weights=mass, method="inverted_cdf"), 1e-8)
    assert np.isnan(actual[2][1])


def test_compare_is_independent_of_row_order_and_other_experiments():
    rng = np.random.default_rng(1)
    sizes = rng.integers(1, 6, 40)
    n = (10 ** rng.uniform(0, 5, sizes.sum())).astype(int)
    arms = np.concatenate([np.arange(size) for size in sizes])
    data = pl.DataFrame({"test": np.arange(40).repeat(sizes), "arm": arms, "n": n})
    data = data.with_columns(k=rng.binomial(n, 0.1), value=rng.choice([1, 1.2], n.size))

    def compare_arms(rows):
        post = rows.bayes.beta_binomial("k", trials="n")
        return post.bayes.compare("arm", within="test", control=0, value="value")

    subset = data.filter(pl.col("test") < 9).sample(fraction=1, shuffle=True, seed=2)
    expected = compare_arms(data).filter(pl.col("test") < 9)
    assert_frame_equal(
        compare_arms(subset).sort("test", "arm"), expected, rel_tol=1e-7, abs_tol=1e-9
    )


def test_invalid_experiment_returns_nulls_without_affecting_others(table_interface):
    data = {
        "test": ["valid", "valid", "improper", "improper", None, None, "single arm"],
        "arm": [*"ABABBCA"],
        "k": [3, 3, 3, 0, 3, 3, 3],
        "hours": [9, 9, 9, 0, 9, 9, 9],
    }
    actual = (
        table_interface(data)
        .gamma_poisson("k", "hours")
        .compare("arm", within="test", control="A")
        .to_polars()
    )
    assert_close(actual["post_prob_best"], [0.5, 0.5, None, None, None, None, 1], 1e-7)
    assert_close(actual["post_prob_beats_control"], [None, 0.5, *[None] * 5], 1e-7)
    assert actual["post_expected_loss"][-1] == 0


@pytest.mark.parametrize(
    ("arms", "control"),
    [
        (pd.interval_range(0, 3), pd.Interval(1, 2)),
        (pd.interval_range(0, 3), pd.Interval(1.0, 2.0)),
        (pd.interval_range(0.0, 3.0), pd.Interval(1, 2)),
        (pd.cut([0.05, 0.2, 9], [0, 0.1, 0.3, np.inf]), pd.Interval(0.1, 0.3)),
        (pd.cut([1, 9, -1], [-np.inf, 0, 5, np.inf]), pd.Interval(5, np.inf)),
        (pd.interval_range(pd.Timestamp("2024"), periods=3), None),
        (pd.period_range("2024-01", periods=3, freq="M"), pd.Period("2024-02")),
        (pd.Categorical(pd.period_range("2024", periods=3, freq="W")), None),
        (pd.period_range("2024-01", periods=3, freq="M").astype(object), pd.Period("2024-02")),
        (pd.interval_range(0, 3).astype(object), pd.Interval(1, 2)),
    ],
)
def test_control_accepts_pandas_interval_and_period(arms, control):
    post = pd.DataFrame(ARMS).bayes.beta_binomial("k", trials="n")
    control = arms[1] if control is None else control
    actual = post.assign(arm=arms).bayes.compare("arm", control=control)
    expected = post.bayes.compare("arm", control="B").assign(arm=arms)
    pd.testing.assert_frame_equal(actual, expected)


def test_control_interval_with_different_closed_side_is_rejected():
    data = pd.DataFrame(ARMS | {"arm": pd.interval_range(0, 3)})
    with pytest.raises(cf.DataError, match="not among the arms"):
        data.bayes.beta_binomial("k", trials="n").bayes.compare(
            "arm", control=pd.Interval(1, 2, "left")
        )


def test_unhashable_key_error_names_column():
    post = pl.DataFrame(ARMS | {"tags": [[1]] * 3}).bayes.beta_binomial("k", trials="n")
    with pytest.raises(cf.InputTypeError, match=r"Column 'tags'.*List.*Convert it"):
        post.bayes.rank(within="tags")


def test_partition_without_control_returns_nulls():
    spec = GroupSpec({}, None, None)
    operation = compare.build_compare(spec, "arm", "Z", "highest", 0.0, 1.0, 0.95)
    post = pl.DataFrame(ARMS).bayes.beta_binomial("k", trials="n")
    transform = operation(detect_schema(post.columns, None))
    result = PolarsBackend(post).apply_transform(transform.add_inputs({IS_PARTITION: InputSpec(1)}))
    assert result["post_prob_best"].to_list() == [None] * 3


def test_empty_input_returns_full_schema(table_interface):
    def compare_arms(rows):
        return (
            table_interface(rows)
            .beta_binomial("k", trials="n")
            .compare("arm", control="A")
            .to_polars()
        )

    assert compare_arms(pl.DataFrame(ARMS).clear()).columns == compare_arms(ARMS).columns


def test_downstream_filter_does_not_change_lazy_comparison():
    query = pl.LazyFrame(ARMS).bayes.beta_binomial("k", trials="n").bayes.compare("arm")
    assert_frame_equal(query.filter(pl.col("arm") == "B").collect(), query.collect()[1])


def test_repeated_compare_drops_stale_control_columns():
    post = pl.DataFrame(ARMS).bayes.beta_binomial("k", trials="n", name="ctr")
    two_controls = post.bayes.compare("arm", control="A").bayes.compare(
        "arm", control="B", suffix="b"
    )
    recomputed = two_controls.bayes.compare("arm")
    assert "ctr_post_diff_mean" not in recomputed.columns
    assert {"ctr_post_prob_best", "ctr_post_diff_mean__b"} <= set(recomputed.columns)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"arm": "n"}, r"n = 1000.*pool"),
        ({"control": "a"}, "control='a' is not among the arms.*'A'"),
        ({"control": ["A"]}, "control must be one value"),
        ({"margin": 0.1}, "give control="),
        ({"value": 0}, "`value` must be finite and above 0"),
        ({"best": "max"}, "best='max'"),
        ({"level": 0.999999}, "at most 0.9999"),
        ({"within": "tset"}, "names no column"),
    ],
)
def test_compare_rejects_invalid_arguments(table_interface, arguments, message):
    with pytest.raises(cf.ConjframeError, match=message):
        table_interface(ARMS).beta_binomial("k", trials="n").compare(
            **{"arm": "arm", **arguments}
        ).to_polars()
