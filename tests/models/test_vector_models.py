"""Tests of the regression and multivariate normal models, against least squares and SciPy."""

from fractions import Fraction

import mpmath
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

import conjframe as cf
from tests.support import interfaces
from tests.support.assertions import assert_close, assert_same_posterior

FEATURES = ["z", "a"]
COVARIANCE = [[4.0, -1.2], [-1.2, 1.0]]
REGRESSION_PRIOR = cf.MultivariateNormalInverseGamma(
    {"z": 0.5, "intercept": 1, "a": -1},
    covariance=[[2, 0.3, 0.1], [0.3, 5, -1], [0.1, -1, 1]],
    shape=3,
    scale=2,
    origin={"a": 2, "z": -1},
)


def simulate_rows(rows_per_group=12, group_count=1, seed=0):
    """Simulate multiples of 1/1024, which remain exact after a shift by 1e9."""
    rng = np.random.default_rng(seed)
    z, a = rng.multivariate_normal([1, 3], COVARIANCE, rows_per_group * group_count).T
    columns = {"z": z, "a": a, "y": 2 + z - 3 * a + rng.normal(size=len(z))}
    rounded = {name: np.round(values * 1024) / 1024 for name, values in columns.items()}
    return pl.DataFrame({"g": np.arange(len(z)) % group_count, **rounded})


def get_labelled_values(table, statistic, labels):
    return [table[f"{statistic}__{label}"].item() for label in labels]


def solve_least_squares(data, intercept=True):
    """Return the coefficients, their covariance, the residual variance and its df."""
    design = data.select(*FEATURES, *[pl.lit(1.0)] * intercept).to_numpy()
    beta, (squares,), *_ = np.linalg.lstsq(design, data["y"].to_numpy())
    df = len(data) - len(beta)
    pseudoinverse = np.linalg.pinv(design)
    return beta, pseudoinverse @ pseudoinverse.T * squares / df, squares / df, df


@pytest.mark.parametrize("intercept", [True, False])
def test_default_regression_prior_gives_least_squares_intervals(interface, intercept):
    data = simulate_rows()
    result = interface(data).linear_regression("y", FEATURES, intercept=intercept, by="g")
    result = result.summary(0.9).quantile(0.1, of="sigma").to_polars()
    beta, covariance, variance, df = solve_least_squares(data, intercept)
    lower, upper = stats.t.interval(0.9, df, beta, np.sqrt(np.diag(covariance)))
    labels = FEATURES + ["intercept"] * intercept
    assert_close(get_labelled_values(result, "post_lower_90", labels), lower, 1e-10)
    assert_close(get_labelled_values(result, "post_upper_90", labels), upper, 1e-10)
    assert_close(
        result["post_quantile_10__sigma"], np.sqrt(df * variance / stats.chi2.isf(0.1, df)), 1e-10
    )
    assert ("post_mean__intercept" in result.columns) == intercept


def test_collinear_features_match_mpmath():
    rng = np.random.default_rng(1)
    year = np.arange(1947.0, 1963.0)
    x = np.stack([year, 2e4 * year + rng.normal(0, 300, 16), year**2 + rng.normal(0, 40, 16)])
    y = 5 * year - x[1] / 1e4 + rng.normal(size=16)
    data = pl.DataFrame({"y": y, **dict(zip("abc", x, strict=True))})
    post = data.bayes.linear_regression("y", list("abc"), by=[])
    with mpmath.workdps(60):
        exact, residual = mpmath.qr_solve(np.c_[np.ones(16), x.T].tolist(), y.tolist())
    assert_close(
        get_labelled_values(post, "post_beta", ["intercept", *"abc"]),
        [float(b) for b in exact],
        1e-8,
    )
    assert_close(post["post_scale"], float(residual) ** 2 / 2, 1e-8)


@pytest.mark.parametrize("intercept", [True, False])
def test_joined_rows_get_least_squares_prediction_intervals(table_interface, intercept):
    data, new_rows = (
        simulate_rows(group_count=2),
        pl.DataFrame({"g": [1, 7, 0, 0], "z": [9, 1, -2, None], "b": 4}),
    )
    post = data.bayes.linear_regression("y", FEATURES, intercept=intercept, by="g")
    joined = new_rows.join(post, on="g", how="left", maintain_order="left")
    result = table_interface(joined).predict(features={"a": "b", "z": "z"}).to_polars()
    for index in (0, 2):
        beta, covariance, variance, df = solve_least_squares(
            data.filter(g=new_rows["g"][index]), intercept
        )
        x = np.array([new_rows["z"][index], 4, 1])[: len(beta)]
        expected = stats.t.interval(0.95, df, x @ beta, np.sqrt(variance + x @ covariance @ x))
        assert_close(result.select("pred_lower_95", "pred_upper_95").row(index), expected, 1e-10)
    assert result["pred_mean"].is_null().to_list() == [False, True, False, True]


@pytest.mark.parametrize("keys", [[1, 7, 0], [7, 8], []])
def test_unmatched_pandas_merge_keys_give_null_predictions(keys):
    data, new_rows = (
        simulate_rows(group_count=2),
        pd.DataFrame({"g": np.array(keys, int), "z": 1.5, "a": 2.0}),
    )
    post = data.to_pandas().bayes.linear_regression("y", FEATURES, by="g")
    result = new_rows.merge(post, on="g", how="left").bayes.predict().bayes.draw_predictive(seed=1)
    expected = [
        solve_least_squares(data.filter(g=g))[0] @ [1.5, 2, 1] if g < 2 else None for g in keys
    ]
    assert_close(pl.Series(result["pred_mean"].to_numpy(), nan_to_null=True), expected, 1e-10)
    assert result["pred_draw"].isna().tolist() == [g >= 2 for g in keys]


@pytest.mark.parametrize("is_pooled", [False, True])
@pytest.mark.parametrize("shift", [{"z": 1e9}, {"z": 1e9, "a": -1e9, "y": 1e9}])
def test_slopes_and_predictions_are_shift_invariant(shift, is_pooled):
    def compute_results(shift):
        data = simulate_rows(21).with_columns(pl.col(name) + by for name, by in shift.items())
        post = data[1:].bayes.linear_regression("y", FEATURES, by=None if is_pooled else "g")
        post = post.bayes.pool(by="g") if is_pooled else post
        result = data[0].join(post, on="g").bayes.summary().bayes.predict().bayes.draw(seed=1)
        invariants = result.select("^post_(mean|sd|draw)__(z|a)$", "pred_sd", "post_scale").row(0)
        return invariants, result["pred_mean"].item() - shift.get("y", 0)

    (invariants, centre), (expected_invariants, expected_centre) = (
        compute_results(shift),
        compute_results({}),
    )
    assert_close(invariants[:-2], expected_invariants[:-2], 1e-11)
    assert_close(invariants[-2:], expected_invariants[-2:], 1e-7)
    assert_close(centre, expected_centre, 1e-6)


def test_prior_is_invariant_to_origin_shift():
    def fit_model(shift):
        beta = {"intercept": 1 + 0.5 * shift, "z": 0.5, "a": -1}
        origin = {"z": -1 + shift, "a": 2 + shift}
        prior = cf.MultivariateNormalInverseGamma(
            beta, precision=[1, 2, 3], shape=3, scale=2, origin=origin
        )
        data = simulate_rows().with_columns(pl.col(FEATURES) + shift)
        post = data.bayes.linear_regression("y", FEATURES, by=[], prior=prior, marginal=True)
        result = post.bayes.summary().bayes.log_evidence()
        return result.select("^post_(mean|sd)__(z|a)$", "post_log_evidence").row(0)

    assert_close(fit_model(1e9), fit_model(0), 1e-6)


SINGULAR_TRANSFORMS = {
    "constant feature": lambda data: data.with_columns(z=0.1),
    "collinear features": lambda data: data.with_columns(z=pl.col("a") * 0.3 + 7),
    "collinear features near 1e9": lambda data: data.with_columns(z=pl.col("a") * 0.3 + 1e9),
    "collinear features at scale 1e-12": lambda data: data.with_columns(z=pl.col("a") * 3e-12),
    "as many rows as coefficients": lambda data: data[:3],
    "one row": lambda data: data[:1],
    "all-null feature": lambda data: data.with_columns(a=pl.lit(None, pl.Float64)),
    "zero residuals": lambda data: data.with_columns(y=0.1 * pl.col("z") - pl.col("a") / 3),
}


@pytest.mark.parametrize("is_pooled", [False, True])
@pytest.mark.parametrize("make_singular", SINGULAR_TRANSFORMS.values(), ids=SINGULAR_TRANSFORMS)
@pytest.mark.parametrize(
    "fit_model",
    [
        lambda data, by: data.linear_regression("y", FEATURES, by=by),
        lambda data, by: data.multivariate_normal(["y", *FEATURES], by=by),
    ],
    ids=["regression", "multivariate_normal"],
)
def test_singular_group_is_null_and_does_not_affect_others(fit_model, make_singular, is_pooled):
    def compute_results(data):
        post = (
            fit_model(interfaces.Eager(data), None).pool(by="g")
            if is_pooled
            else fit_model(interfaces.Eager(data), "g")
        )
        return post.summary().summary(of="sigma").draw(2, seed=1, key="g").to_polars()

    regular = simulate_rows()
    result = compute_results(
        pl.concat(
            [regular, make_singular(simulate_rows(seed=1)).with_columns(g=pl.lit(1, pl.Int64))]
        )
    )
    assert_same_posterior(result[0], compute_results(regular), 1e-12)
    assert set(result[1].select("^post_(mean|sd|lower|upper|draw).*$").row(0)) == {None}


def test_group_result_is_independent_of_other_groups():
    def fit_model(data):
        return data.bayes.linear_regression("y", FEATURES, by="g", weight="w").bayes.summary()

    data = simulate_rows(9, group_count=9000).with_columns(w=pl.int_range(pl.len()) % 7)
    is_selected = pl.col("g") % 1499 == 0
    assert_same_posterior(
        fit_model(data).filter(is_selected), fit_model(data.filter(is_selected)), 1e-11
    )


def test_proper_prior_regularises_singular_design():
    data = simulate_rows().with_columns(z=pl.col("a"))
    beta = dict.fromkeys(FEATURES, 0)
    prior = cf.MultivariateNormalInverseGamma(beta, precision=4, shape=1, scale=1)
    post = data.bayes.linear_regression("y", FEATURES, intercept=False, prior=prior, by=[])
    padded = np.r_[data[FEATURES].to_numpy(), 2 * np.eye(2)], np.r_[data["y"], 0, 0]
    assert_close(
        get_labelled_values(post, "post_beta", FEATURES), np.linalg.lstsq(*padded)[0], 1e-10
    )


def test_log_evidence_matches_multivariate_t_density():
    data = simulate_rows(6)
    post = data.bayes.linear_regression("y", FEATURES, prior=REGRESSION_PRIOR, by=[], marginal=True)
    z, a, y = data.select("z", "a", "y").to_numpy().T
    design = np.c_[z + 1, np.ones(6), a - 2]
    shape_matrix = np.eye(6) + design @ [[2, 0.3, 0.1], [0.3, 5, -1], [0.1, -1, 1]] @ design.T
    expected = stats.multivariate_t.logpdf(y, 1 + 0.5 * z - a, shape_matrix * 2 / 3, df=6)
    assert_close(post.bayes.log_evidence()["post_log_evidence"], expected, 1e-11)


MODELS = {
    "linear_regression": (("y", FEATURES), {"prior": REGRESSION_PRIOR}),
    "multivariate_normal": ((FEATURES,), {}),
    "multivariate_normal_known_covariance": ((FEATURES,), {"covariance": COVARIANCE}),
    "multivariate_normal_known_mean": ((FEATURES,), {"mean": [1, 3]}),
}


def build_posterior(frame, model, **options):
    args, arguments = MODELS[model]
    return getattr(frame.bayes, model)(*args, **{**arguments, **options})


@pytest.mark.parametrize("model", MODELS)
def test_posterior_is_valid_prior_table(model):
    data = simulate_rows(group_count=2)
    first = build_posterior(data[:12], model, by="g")
    priors = first.select("g", pl.col("^post_.*$").name.replace("^post_", "prior_"))
    second, expected = (
        build_posterior(data[12:], model, by="g", prior=priors),
        build_posterior(data, model, by="g"),
    )
    assert_same_posterior(
        second.select("^post_.*$"), expected.select("^post_.*$"), 1e-10, atol=1e-12
    )


@pytest.mark.parametrize("model", MODELS)
def test_results_are_invariant_to_column_order_and_parquet_round_trip(model, tmp_path):
    def compute_results(post):
        result = post.bayes.summary().bayes.draw(3, seed=1).bayes.draw_predictive(seed=1)
        return result.bayes.pool(over=[]).bayes.predict()

    post = build_posterior(simulate_rows(), model, by="g").with_columns(z=1, a=2)
    post.select(post.columns[::-1]).to_pandas().to_parquet(tmp_path / "post.parquet")
    restored = pd.read_parquet(tmp_path / "post.parquet")
    assert_same_posterior(
        interfaces.from_pandas(compute_results(restored)), compute_results(post), 1e-12
    )


@pytest.mark.parametrize("model", MODELS)
def test_wrong_prior_family_error_shows_default_prior(model):
    with pytest.raises(cf.InputTypeError) as error:
        build_posterior(simulate_rows(), model, by=[], prior=cf.Beta(1, 1))
    suggested_prior = str(error.value).partition("such as ")[2].partition(", or a table")[0]
    default = build_posterior(simulate_rows(), model, by=[], prior=None)
    assert_same_posterior(
        build_posterior(simulate_rows(), model, by=[], prior=eval(suggested_prior)), default
    )


@pytest.mark.parametrize("model", MODELS)
def test_empty_input_gives_full_schema(model):
    assert (
        build_posterior(simulate_rows()[:0], model, by=[]).schema
        == build_posterior(simulate_rows(), model, by=[]).schema
    )


def test_multivariate_marginals_match_univariate_normal():
    data = simulate_rows()
    joint = data.bayes.multivariate_normal(["z", "y", "a"], by=[])
    joint = joint.bayes.summary().bayes.summary(of="sigma").bayes.predict()
    univariate = (
        data.bayes.normal("y", by=[]).bayes.summary().bayes.summary(of="sigma").bayes.predict()
    )
    for name in ("post_lower_95", "post_sd", "post_upper_95__sigma", "pred_upper_95"):
        assert_close(joint[f"{name}__y"], univariate[name], 1e-11)


def get_draws(post, labels, statistic="post_draw"):
    return np.array(get_labelled_values(post, statistic, labels))


def assert_same_distribution(actual, expected):
    assert stats.ks_2samp(actual, expected).pvalue > 1e-3


def test_mean_and_covariance_draws_are_joint():
    scale = np.array([[8.0, -3.0], [-3.0, 2.0]])
    prior = cf.NormalInverseWishart({"z": 1, "a": 3}, kappa=2, df=5, scale=scale)
    actual = {
        label: np.array(values)
        for of in (None, "variance", "precision")
        for label, values in prior.draw(20_000, seed=1, of=of).items()
    }
    covariance, correlation = (
        prior.draw(20_000, seed=1, of=k) for k in ("covariance", "correlation")
    )
    matrix = np.array([[actual["variance__z"], covariance], [covariance, actual["variance__a"]]]).T
    expected = stats.invwishart.rvs(5, scale, 20_000, random_state=2)
    assert_same_distribution(
        correlation, expected[:, 0, 1] / np.sqrt(expected[:, 0, 0] * expected[:, 1, 1])
    )
    assert_same_distribution(np.linalg.det(matrix), np.linalg.det(expected))
    assert_close(np.linalg.inv(matrix)[:, 0, 0], actual["precision__z"], 1e-8)
    errors = np.c_[actual["z"] - 1, actual["a"] - 3]
    distance = 2 * np.einsum("ni,nij,nj->n", errors, np.linalg.inv(matrix), errors)
    assert stats.kstest(distance, stats.chi2(2).cdf).pvalue > 1e-3


def test_coefficient_and_sigma_draws_are_joint():
    data = simulate_rows(6)
    post = data.bayes.linear_regression("y", FEATURES, by=[])
    post = post.bayes.draw(20_000, seed=1).bayes.draw(20_000, seed=1, of="sigma")
    beta, covariance, variance, _ = solve_least_squares(data)
    errors = get_draws(post, [*FEATURES, "intercept"]).T - beta
    scaled = errors * np.sqrt(variance) / get_draws(post, ["sigma"]).T
    distance = (scaled @ np.linalg.inv(covariance) * scaled).sum(axis=1)
    assert stats.kstest(distance, stats.chi2(3).cdf).pvalue > 1e-3


@pytest.mark.parametrize("model", list(MODELS)[1:])
def test_predictive_draws_follow_joint_density(model):
    """Check that the mean of q / p is 1 under p, where q is a narrower correlated normal."""
    post = build_posterior(simulate_rows(), model, by=[]).select(pl.all().gather([0] * 20_000))
    result = post.bayes.draw_predictive(seed=1)
    result = result.bayes.surprise({label: f"pred_draw__{label}" for label in FEATURES})
    x = result.select("pred_draw__z", "pred_draw__a").to_numpy()
    q = stats.multivariate_normal(x.mean(axis=0), np.cov(x.T) / 2)
    ratios = np.exp(q.logpdf(x) - result["pred_log_prob"].to_numpy())
    assert_close(ratios.mean(), 1, 4 * stats.sem(ratios))
    assert stats.sem(ratios) < 0.01


def test_covariance_moments_and_joint_distributions_match_scipy():
    data = simulate_rows(15)
    x = data.select("a", "y", "z").to_numpy()
    post = data.bayes.multivariate_normal_known_mean(["z", "a", "y"], mean=0, by=[])
    result = post.bayes.summary(None, of="covariance")
    expected, pairs = stats.invwishart(17, x.T @ x), ["a__y", "a__z", "y__z"]
    upper_triangle = np.triu_indices(3, 1)
    assert_close(
        get_labelled_values(result, "post_mean__covariance", pairs),
        expected.mean()[upper_triangle],
        1e-11,
    )
    assert_close(
        get_labelled_values(result, "post_sd__covariance", pairs),
        np.sqrt(expected.var()[upper_triangle]),
        1e-11,
    )
    assert_close(post.bayes.to_scipy().logpdf(np.eye(3) * 9), expected.logpdf(np.eye(3) * 9), 1e-10)

    known = build_posterior(data, "multivariate_normal_known_covariance", by=[]).bayes.to_scipy()
    assert_close(known.cov.ravel(), np.array([1, -1.2, -1.2, 4]) / 15, 1e-12)
    means = data.bayes.multivariate_normal(["z", "a", "y"], by=[]).bayes.to_scipy()
    assert_close([means.df, *means.shape.ravel()], [14, *np.cov(x.T).ravel() / 15], 1e-11)
    coefficients = data.bayes.linear_regression("y", FEATURES, by=[]).bayes.to_scipy()
    beta, covariance, _, df = solve_least_squares(data)
    actual, expected = (
        [coefficients.df, *coefficients.loc, *coefficients.shape.flat],
        covariance.ravel()[::-1],
    )
    assert_close(actual, [df, *beta[::-1], *expected], 1e-10)


@pytest.mark.parametrize(
    "arguments",
    [
        {"covariance": COVARIANCE},
        {"precision": np.linalg.inv(COVARIANCE)},
        {"covariance": {"a": {"a": 1, "z": -1.2}, "z": {"z": 4, "a": -1.2}}},
        {"covariance": pd.DataFrame(COVARIANCE, FEATURES, FEATURES).iloc[::-1]},
        {"covariance": "flat"},
    ],
)
def test_matrix_argument_formats_are_equivalent(table_interface, arguments):
    data = simulate_rows().with_columns(flat=pl.lit([1, -1.2, -1.2, 4], pl.List(pl.Float64)))
    prior = cf.MultivariateNormal({"z": 0, "a": 0}, **arguments)
    post = table_interface(data).multivariate_normal_known_covariance(
        FEATURES, prior=prior, by=[], **arguments
    )
    result = post.summary().to_polars()
    assert_close(get_labelled_values(result, "post_sd", FEATURES), np.sqrt(np.array([4, 1]) / 13))
    assert_close(
        get_labelled_values(result, "post_mean", FEATURES),
        np.array(data[FEATURES].sum().row(0)) / 13,
    )


@pytest.mark.parametrize("covariance", [[4, 9], {"a": 9, "z": 4}, np.diag([4, 9])])
def test_vector_argument_is_diagonal_matrix(covariance):
    assert_close(cf.MultivariateNormal({"z": 0, "a": 0}, covariance=covariance).sd(of="a"), 3)


def test_from_wishart_specifies_precision_distribution():
    expected = stats.wishart(6, COVARIANCE)
    for prior in (
        cf.InverseWishart.from_wishart(6, COVARIANCE, FEATURES),
        cf.NormalInverseWishart.from_wishart({"z": 0, "a": 0}, 1, 6, COVARIANCE),
    ):
        assert_close(prior.mean(of="precision__z"), expected.mean()[0, 0])
        assert_close(prior.sd(of="precision__a") ** 2, expected.var()[1, 1])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"covariance": np.eye(3)}, "2 by 2"),
        ({"covariance": [[1, 0], [0]]}, "2 by 2"),
        ({"covariance": {"z": 1, "b": 1}}, "exactly the labels 'z', 'a'"),
        ({"covariance": [[1, 0.5], [0.4, 1]]}, "symmetric"),
        ({"covariance": [[1, 1], [1, 1]]}, "positive definite"),
        ({"covariance": [1, np.inf]}, "finite"),
        ({"precision": [[1, 2], [2, 1]]}, "positive semi-definite"),
        ({"precision": [[0, 1e-9], [1e-9, 1]]}, "positive semi-definite"),
        ({"precision": [1, -1e-30]}, "positive semi-definite"),
        ({}, "one of covariance="),
        ({"covariance": 1, "precision": 1}, "one of covariance="),
    ],
)
def test_invalid_matrix_argument_raises_error(arguments, message):
    with pytest.raises(cf.ConjframeError, match=message):
        cf.MultivariateNormal({"z": 0, "a": 0}, **arguments)


@pytest.mark.parametrize(
    ("flat", "message"),
    [
        ([1.0, 2, 2, 1], "semi-definite"),
        ([1.0, 0, 0.5, 1], "symmetric"),
        ([1.0, 0, 1], "4 numbers"),
    ],
)
def test_invalid_matrix_in_prior_table_raises_error(flat, message):
    priors = pl.DataFrame({"prior_df": [3], "prior_scale": [flat]})
    with pytest.raises(cf.DataError, match=message):
        build_posterior(simulate_rows(), "multivariate_normal_known_mean", by=[], prior=priors)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda b: b.linear_regression("y", []), "one entry or more"),
        (lambda b: b.linear_regression("y", {"sigma": "z"}), "another label"),
        (lambda b: b.linear_regression("y", {"intercept": "z"}), "another label"),
        (
            lambda b: b.linear_regression("y", FEATURES, intercept=False, prior=REGRESSION_PRIOR),
            "must match",
        ),
        (lambda b: b.linear_regression("y", FEATURES, by=[]).bayes.predict(), "names no column"),
        (lambda b: b.linear_regression("y", FEATURES).bayes.summary(of="b"), "is invalid"),
        (lambda b: b.multivariate_normal({"sigma__a": "z", "a": "a"}), "another label"),
        (lambda b: b.multivariate_normal(FEATURES).bayes.summary(of="covariance"), "draw"),
        (lambda b: b.multivariate_normal(FEATURES).bayes.summary(of="correlation"), "draw"),
        (lambda b: b.multivariate_normal_known_mean(FEATURES, mean=[0]), "a value for each"),
    ],
)
def test_invalid_argument_raises_error(call, message):
    with pytest.raises(cf.ArgumentError, match=message):
        call(simulate_rows().bayes)


def test_weighted_ssd_is_accurate_for_unequal_weights(table_interface):
    x, w = 1e9 + np.array([3e4, 0.25, 1, 0.5]), [1e-12, 1e3, 1e-3, 7]
    post = table_interface({"g": 0, "x": x, "w": w}).normal("x", weight="w", by="g").to_polars()
    pairs = [(Fraction(value), Fraction(weight)) for value, weight in zip(x, w, strict=True)]
    pairwise_ssd = sum(v * w * (a - b) ** 2 for a, v in pairs for b, w in pairs)
    assert_close(post["obs_ssd"], float(pairwise_ssd / 2 / sum(w for _, w in pairs)), 1e-13)


def test_small_residuals_with_large_slope_are_accurate_or_null():
    z, noise = np.arange(100.0), np.random.default_rng(0).normal(size=100) * 0.02

    def compute_scale(slope):
        coefficients = {"intercept": 0, "z": slope}
        prior = cf.MultivariateNormalInverseGamma(coefficients, precision=1e-6, shape=1, scale=1e-4)
        data = pl.DataFrame({"z": z, "y": slope * z + noise})
        return data.bayes.linear_regression("y", ["z"], by=[], prior=prior)["post_scale"]

    assert_close(compute_scale(1e3), compute_scale(0).to_list(), 5e-3)
    assert_close(compute_scale(1e6), [None])
