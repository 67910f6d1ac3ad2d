"""Tests of the data in each plot's artists, against SciPy."""

from datetime import date, datetime

import numpy as np
import polars as pl
import pytest
from matplotlib.figure import Figure
from scipy import integrate, stats

import conjframe as cf
from tests.support import assertions


def assert_close(actual, expected, rtol=1e-9):
    assertions.assert_close(actual, expected, rtol)


def build_rate_posterior(k, n, prior=None, **columns):
    counts = pl.DataFrame({**columns, "k": k, "n": n}, strict=False)
    return counts.bayes.beta_binomial("k", trials="n", prior=prior)


def find_artists(ax, gid):
    return [artist for artist in ax.get_children() if artist.get_gid() == gid]


def get_points(ax, gid, index=0):
    coordinates = find_artists(ax, gid)[index].get_xydata()
    assert len(coordinates), f"the artist {gid!r} has no points"
    return coordinates.T


def get_segments(ax, gid="interval", index=0):
    return np.array(
        [line[:, 0] for line in find_artists(ax, gid)[index].get_segments() if len(line)]
    ).T


def get_bars(ax):
    return np.array(
        [(bar.get_center()[0], bar.get_height()) for bar in find_artists(ax, "posterior")]
    ).T


def get_y_labels(ax):
    return [text.get_text() for text in ax.get_yticklabels()]


def get_title(ax):
    return ax.get_title().replace("\n", " ")


@pytest.fixture
def ax():
    return Figure().add_subplot()


@pytest.mark.parametrize("scale", [1, 1e6])
def test_intervals_are_sorted_and_fill_axis(table_interface, scale, ax):
    k, n = np.array([4, 30, 12]), np.array([10, 60, 50]) * scale
    post = (
        table_interface({"ad": ["a", "b", "c"], "k": k, "n": n})
        .beta_binomial("k", trials="n")
        .frame
    )
    assert post.bayes.plot.intervals(label="ad", level=[0.5, 0.9], ax=ax) is ax
    distribution = stats.beta(k[[1, 0, 2]] + 1, (n - k)[[1, 0, 2]] + 1)
    assert get_y_labels(ax) == ["b", "a", "c"]
    assert ax.yaxis_inverted()
    assert_close(get_points(ax, "estimate")[0], distribution.mean())
    assert_close(get_segments(ax), np.array(distribution.interval(0.9)))
    assert_close(get_segments(ax, index=1), np.array(distribution.interval(0.5)))
    left, right = ax.get_xlim()
    assert 0.9 < np.ptp(get_segments(ax)) / (right - left) < 1


def test_intervals_accept_sort_and_interval_options():
    post = build_rate_posterior(
        [1, 400, 0], [2, 1000, 50], ad=["sparse", "dense", "zero"]
    ).bayes.summary()
    assert get_y_labels(post.bayes.plot.intervals())[0] == "sparse"
    assert get_y_labels(post.bayes.plot.intervals(sort="lower"))[0] == "dense"
    assert get_y_labels(post.bayes.plot.intervals(best="lowest", top=1)) == ["zero"]
    ax = post.reverse().bayes.plot.intervals(sort=None, interval="hdi")
    assert get_y_labels(ax) == ["zero", "dense", "sparse"]
    assert_close(get_segments(ax)[:, 0], [0, stats.beta(1, 51).ppf(0.95)])


def test_intervals_mark_prior_only_row_and_use_log_axis(ax):
    build_rate_posterior([3, 9, 0], [2e6, 4e6, 0]).bayes.plot.intervals(ax=ax)
    assert ax.get_xscale() == "log"
    assert_close(get_points(ax, "prior alone")[0], [0.5])


def test_intervals_crossing_zero_use_linear_axis(ax):
    post = pl.DataFrame({"x": [1e-4, 1.0]}).bayes.normal_known_variance("x", sd=1)
    assert post.bayes.plot.intervals(ax=ax).get_xscale() == "linear"


def test_intervals_count_improper_rows_and_mark_clipped_bounds(ax):
    rows = pl.DataFrame({"g": list("abcd"), "x": [1, 2, 3, 4], "n": [50, 50, 2, 1], "sd": 1.0})
    rows.bayes.normal("x", count="n", sd="sd").bayes.plot.intervals(ax=ax)
    assert get_y_labels(ax) == ["c", "b", "a"]
    assert "median" in get_title(ax)
    assert "Not shown: 1 row" in get_title(ax)
    assert_close(get_segments(ax)[:, 0], stats.t(1, 3, 0.5**0.5).interval(0.95))
    assert get_points(ax, "cut off").ravel().tolist() == [ax.get_xlim()[1], 0]


def test_intervals_show_each_regression_coefficient(ax):
    x, y = [0, 1, 2, 3, 4, 5], [1.1, 3.9, 7.2, 9.8, 13.1, 16.2]
    post = pl.DataFrame({"x": x, "y": y}).bayes.linear_regression("y", ["x"], by=[])
    fit = stats.linregress(x, y)
    assert get_y_labels(post.bayes.plot.intervals(ax=ax)) == ["x", "intercept"]
    distribution = stats.t(4, [fit.slope, fit.intercept], [fit.stderr, fit.intercept_stderr])
    assert_close(get_segments(ax), np.array(distribution.interval(0.95)))


def test_intervals_show_one_series_per_level(ax):
    counts = pl.DataFrame({"g": ["a", "b"], "yes": [1, 8], "no": [5, 2]})
    counts.bayes.dirichlet_multinomial(["yes", "no"]).bayes.plot.intervals(ax=ax)
    names = [text.get_text() for text in ax.get_legend().get_texts()]
    proportions = dict(
        zip(get_y_labels(ax), get_points(ax, "estimate", names.index("yes"))[0], strict=True)
    )
    assert_close([proportions["a"], proportions["b"]], [2 / 8, 9 / 12])


@pytest.mark.parametrize(
    ("k", "n", "a", "b"), [(4, 10, 6, 3), (5, 4e6, 2, 1e6), (0, 20, 2, 9), (1, 100, 1000, 1000)]
)
def test_density_draws_prior_likelihood_and_posterior(k, n, a, b, ax):
    build_rate_posterior([k], [n], cf.Beta(a, b)).bayes.plot.density(ax=ax)
    post = stats.beta(a + k, b + n - k)
    for gid, distribution in {"prior": stats.beta(a, b), "posterior": post}.items():
        x, y = get_points(ax, gid)
        np.testing.assert_allclose(y, distribution.pdf(x), 1e-8, 1e-200)
    x, y = get_points(ax, "likelihood")
    np.testing.assert_allclose(y, stats.beta(k + 1, n - k + 1).pdf(x), 5e-3, 1e-200)
    left, right = ax.get_xlim()
    assert left <= k / n <= right
    assert left < post.ppf(0.005) < post.ppf(0.995) < right < left + 60 * post.std()


def test_density_omits_improper_prior(ax):
    pl.DataFrame({"k": [3]}).bayes.gamma_poisson("k", 2).bayes.plot.density(ax=ax)
    assert not find_artists(ax, "prior")
    assert "improper" in get_title(ax)
    x, y = get_points(ax, "likelihood")
    assert_close(y, stats.gamma(4, scale=0.5).pdf(x), 5e-3)


def test_density_likelihood_of_mean_marginalises_variance(ax):
    data = pl.DataFrame({"x": [1.0, 2.5, 4.0]})
    post = data.bayes.normal("x", by=[], prior=cf.NormalInverseGamma(0, 2, 3, 4))
    x, y = get_points(post.bayes.plot.density(ax=ax), "likelihood")[:, 60::70]
    variance = np.geomspace(1e-2, 1e4, 2000)[:, None]
    prior_density = stats.invgamma(3, scale=4).pdf(variance) * stats.norm(
        0, (variance / 2) ** 0.5
    ).pdf(x)
    likelihood = np.prod([stats.norm(x, variance**0.5).pdf(x_i) for x_i in data["x"]], axis=0)
    numerator, denominator = (
        integrate.simpson(f, variance[:, 0], axis=0)
        for f in (prior_density * likelihood, prior_density)
    )
    assert_close(y / y[0], numerator / denominator / (numerator / denominator)[0], 1e-5)
    assert "averages over" in get_title(ax)
    assert not find_artists(data.bayes.normal("x", by=[]).bayes.plot.density(), "likelihood")


def test_density_likelihood_of_count_is_hypergeometric(ax):
    pl.DataFrame({"k": [3]}).bayes.hypergeometric(
        "k", 5, population=20, prior=cf.Beta(2, 3)
    ).bayes.plot.density(ax=ax)
    x, y = get_points(ax, "likelihood")
    total = stats.hypergeom.pmf(3, 20, np.arange(21), 5).sum()
    np.testing.assert_allclose(y, stats.hypergeom.pmf(3, 20, x, 5) / total, 1e-6, 1e-12)
    x, y = get_bars(ax)
    np.testing.assert_allclose(y, stats.betabinom(15, 5, 5, loc=3).pmf(x.round()), 1e-9)


def test_density_on_log_axis_is_per_decade(ax):
    build_rate_posterior([5, 50], [5e6, 100]).bayes.plot.density(show="posterior", ax=ax)
    assert ax.get_xscale() == "log"
    for index in range(2):
        x, y = get_points(ax, "posterior", index)
        assert_close(np.trapezoid(y, np.log10(x)), 1, 5e-3)


def test_density_unwraps_directions_across_pi(ax):
    post = pl.DataFrame({"x": [3.0, -3.0]}).bayes.von_mises_known_concentration("x", 12)
    post.bayes.plot.density(ax=ax)
    for index, angle in enumerate([3, -3]):
        for gid in "posterior", "likelihood":
            x, y = get_points(ax, gid, index)
            assert_close(y, stats.vonmises(12, angle).pdf(x), 5e-3)
    assert "outside" not in get_title(ax)
    assert np.ptp(ax.get_xlim()) < 2.2 * np.pi


def test_density_draws_shared_likelihood_once(ax):
    build_rate_posterior([46] * 3, [100] * 3, cf.Beta("a", "a"), a=[2, 6, 21]).bayes.plot.density(
        "a", ax=ax
    )
    assert [len(find_artists(ax, gid)) for gid in ("prior", "likelihood", "posterior")] == [3, 1, 3]


def test_predictive_defaults_to_observed_trials_and_marks_count(table_interface, ax):
    table_interface({"k": [4]}).beta_binomial("k", trials=10).frame.bayes.plot.predictive(ax=ax)
    assert_close(get_bars(ax)[1], stats.betabinom(10, 5, 7).pmf(range(11)))
    assert_close(get_points(ax, "prior")[1], np.full(11, 1 / 11))
    assert get_points(ax, "observed")[0, 0] == 4


def test_predictive_uses_stored_trials_and_omits_observation(ax):
    build_rate_posterior([4], [10]).bayes.predict(trials=1000).bayes.plot.predictive(ax=ax)
    x, y = get_points(ax, "posterior")
    assert_close(y, stats.betabinom(1000, 5, 7).pmf(x))
    assert not find_artists(ax, "observed")


def test_predictive_rounds_fractional_trials_and_skips_empty_rows(ax):
    build_rate_posterior([0, 2.2], [0, 9.7]).bayes.plot.predictive(ax=ax)
    assert "Not shown: 1 row" in get_title(ax)
    assert ax.get_xlabel() == "successes (trials = 10)"
    assert not find_artists(ax, "observed")


def test_continuous_predictive_matches_student_t(ax):
    post = pl.DataFrame({"x": [1000, 1001, 1002]}).bayes.normal("x", by=[])
    x, y = get_points(post.bayes.plot.predictive(observed=1004, ax=ax), "posterior")
    assert_close(y, stats.t(2, 1001, (4 / 3) ** 0.5).pdf(x))
    assert get_points(ax, "observed")[0, 0] == 1004
    assert "outside this range" in get_title(post.bayes.plot.predictive(observed=0))


def test_hurdle_predictive_reports_probability_of_zero(ax):
    post = pl.DataFrame({"spent": [0, 0, 30, 0, 50, 0, 0, 0]}).bayes.hurdle("spent", by=[])
    post.bayes.plot.predictive(trials=2, prior=False, ax=ax)
    assert f"{stats.betabinom(2, 3, 7).pmf(0):.1%}" in get_title(ax)
    assert (get_points(ax, "posterior")[0] > 0).all()


def test_predictive_marks_observed_count_of_selected_level(ax):
    post = pl.DataFrame({"a": [1], "b": [5]}).bayes.dirichlet_multinomial(["a", "b"])
    post.bayes.plot.predictive(trials=9, observed={"a": 2, "b": 7}, of="b", ax=ax)
    x, y = get_bars(ax)
    assert_close(y, stats.betabinom(9, 6, 2).pmf(x.round()))
    assert get_points(ax, "observed")[0, 0] == 7


@pytest.mark.parametrize("prior", [cf.Beta(2, 50), cf.Beta(2e9, 5e10)])
def test_shrinkage_shows_raw_rates_and_posterior_means(table_interface, prior, ax):
    k, n = np.array([1, 0, 3, 400]), np.array([1, 5, 1e3, 1e4])
    counts = {"k": [*k, 0], "n": [*n, 0]}
    table_interface(counts).beta_binomial("k", trials="n", prior=prior).frame.bayes.plot.shrinkage(
        ax=ax
    )
    a, b = prior.values.values()
    assert_close(get_points(ax, "raw"), np.array([n, k / n]), 1e-6)
    assert_close(get_points(ax, "shrunk")[1], stats.beta(a + k, b + n - k).mean())
    assert "Not shown: 1 row" in get_title(ax)


def test_shrinkage_raw_estimates_match_maximum_likelihood():
    def get_raw_estimates(post, **options):
        return get_points(post.bayes.plot.shrinkage(**options), "raw")[1]

    data = pl.DataFrame({"g": [0, 0, 0, 1], "x": [1.0, 2.0, 6.0, 5.0], "ended": [1, 1, 1, 0]})
    normal = data.bayes.normal("x", by="g", prior=cf.NormalInverseGamma(0, 2, 3, 4))
    assert_close(get_raw_estimates(normal), [5, 3], 1e-6)
    assert_close(get_raw_estimates(normal, of="sigma"), [0, np.std([1, 2, 6])], 1e-6)
    exponential = data.bayes.gamma_exponential("x", "ended", by="g", prior=cf.Gamma(3, rate=2))
    assert_close(get_raw_estimates(exponential), [0, 1 / 3], 1e-6)
    # The mean of a group with only right-censored durations has no finite estimate.
    assert_close(get_raw_estimates(exponential, of="mean"), [3], 1e-6)
    assert_close(
        get_raw_estimates(pl.DataFrame({"k": [3]}).bayes.hypergeometric("k", 5, population=20)),
        [12],
        1e-6,
    )


def compute_exceedance(first, second, factor=1.0):
    return integrate.quad(lambda x: second.pdf(x) * first.sf(factor * x), 0, 1, points=[0.2, 0.3])[
        0
    ]


def test_compare_draws_probability_of_best(table_interface):
    post = table_interface({"arm": ["a", "b"], "k": [20, 30]}).beta_binomial("k", trials=100).frame
    prob_best = compute_exceedance(stats.beta(31, 71), stats.beta(21, 81))
    for ax in post.bayes.plot.compare("arm"), post.bayes.compare("arm").bayes.plot.compare():
        assert get_y_labels(ax) == ["b", "a"]
        assert_close(
            [bar.get_width() for bar in find_artists(ax, "best")], [prob_best, 1 - prob_best], 1e-6
        )
    lowest = post.bayes.compare("arm", best="lowest")
    assert get_y_labels(lowest.bayes.plot.compare("arm")) == ["a", "b"]
    assert get_y_labels(lowest.bayes.plot.compare("arm", best="highest")) == ["b", "a"]


def test_compare_draws_lift_over_control(ax):
    post = build_rate_posterior([20, 30], [100, 100], arm=["a", "b"])
    post.bayes.compare("arm", control="a", level=0.9).bayes.plot.compare(ax=ax)
    arm, control = stats.beta(31, 71), stats.beta(21, 81)
    assert_close(
        [compute_exceedance(arm, control, 1 + bound) for bound in get_segments(ax)[:, 0]],
        [0.95, 0.05],
        1e-5,
    )
    assert "90% interval" in get_title(ax)
    assert f"{compute_exceedance(arm, control):.1%}" in [text.get_text() for text in ax.texts]
    diff = post.bayes.plot.compare("arm", control="a", show="diff")
    assert_close(get_points(diff, "estimate")[0, 0], arm.mean() - control.mean())


def test_compare_groups_by_experiment_and_selects_suffix():
    post = build_rate_posterior([1, 9, 5, 2], [20] * 4, arm=list("aabb"), site=list("xyxy"))
    assert get_y_labels(post.bayes.plot.compare("arm", within="site")) == [
        "x, b",
        "x, a",
        "y, a",
        "y, b",
    ]
    both = post.bayes.compare("arm", within="site", suffix="up")
    both = both.bayes.compare("arm", within="site", best="lowest", suffix="down")
    assert get_y_labels(both.bayes.plot.compare("arm", within="site", suffix="down"))[0] == "x, a"
    with pytest.raises(cf.ArgumentError, match="__down"):
        both.bayes.plot.compare()


def test_running_draws_bands_in_time_order(table_interface, ax):
    days = [date(2024, 1, day) for day in (3, 1, 2, 1, 2, 2)]
    rows = {"day": days, "shop": list("aaabbb"), "k": [5, 1, 3, 2, 0, 4]}
    post = table_interface(rows).beta_binomial("k", trials=10).frame
    post.bayes.running("shop", order_by="day", include_current=True).bayes.plot.running(ax=ax)
    distributions = stats.beta([2, 5, 10], [10, 17, 22]), stats.beta([3, 7], [9, 25])
    for index, distribution in enumerate(distributions):
        x, y = get_points(ax, "estimate", index)
        assert (np.diff(x) == 1).all()
        assert_close(y, distribution.mean())
        outline = find_artists(ax, "band")[index].get_paths()[0].vertices
        assert_close(np.unique(outline[:, 1]), np.unique(distribution.interval(0.95)))


def test_running_axis_limits_exclude_initial_prior(ax):
    post = build_rate_posterior([2] * 50, [1e6] * 50, day=range(50))
    post.bayes.running(order_by="day", include_current=False).bayes.plot.running(
        order_by="day", ax=ax
    )
    assert 2e-6 < ax.get_ylim()[1] < 1e-5
    assert "past the edge" in get_title(ax)


@pytest.mark.parametrize(
    "times",
    [
        pl.Series([datetime(2024, 1, 1, hour) for hour in range(3)]).dt.replace_time_zone("CET"),
        pl.Series([0.5, 1.5, 2.5]),
    ],
)
def test_running_accepts_datetime_and_float_times(times, ax):
    post = build_rate_posterior([1, 2, 3], [9] * 3, t=times).bayes.running(
        order_by="t", include_current=True
    )
    post.bayes.plot.running(order_by="t", ax=ax).figure.draw_without_rendering()
    assert_close(get_points(ax, "estimate")[1], [2 / 11, 4 / 20, 7 / 29])


def test_running_rejects_multiple_groups_in_one_band():
    post = build_rate_posterior([1, 5], [9, 9], day=[1, 1], shop=[7, 8])
    with pytest.raises(cf.DataError, match="label="):
        post.bayes.plot.running(order_by="day")


@pytest.mark.parametrize("window_options", [{}, {"half_life": 3}, {"window": 4}])
@pytest.mark.parametrize("shops", [[7, 8] * 4, [7] * 4 + [8] * 4, [0.5, 1.5] * 4])
@pytest.mark.parametrize("string_columns", [{}, {"region": ["north"] * 8}])
def test_running_requires_label_for_ambiguous_numeric_key(
    table_interface, window_options, shops, string_columns, ax
):
    is_first_shop = np.array(shops) == shops[0]
    rows = {
        "day": range(8),
        "shop": shops,
        "k": np.where(is_first_shop, 5, 60),
        "n": 101 - is_first_shop,
        **string_columns,
    }
    post = table_interface(pl.DataFrame(rows)).beta_binomial("k", trials="n").frame
    plot = post.bayes.running(
        "shop", order_by="day", include_current=True, **window_options
    ).bayes.plot
    with pytest.raises(cf.ArgumentError, match=r"needs label=: any of 'shop'"):
        plot.running(order_by="day")
    plot.running("shop", order_by="day", ax=ax)
    assert (
        get_points(ax, "estimate", 0)[1].max() < 0.1 < 0.5 < get_points(ax, "estimate", 1)[1].min()
    )


def test_running_detects_groups_in_pandas_index():
    rows = pl.DataFrame({"day": range(4), "shop": [7, 8] * 2, "x": [1.0, 9, 2, 8]})
    post = rows.bayes.normal_known_variance("x", sd=1).drop("x")
    cumulative = post.bayes.running("shop", order_by="day", include_current=True).to_pandas()
    with pytest.raises(cf.ArgumentError, match="'shop'"):
        cumulative.set_index("shop").bayes.plot.running(order_by="day")


def test_running_infers_label_from_only_string_key(ax):
    post = build_rate_posterior([9, 0, 0, 1], [9, 1, 1, 1], day=range(4), shop=list("abab")).drop(
        "k", "n"
    )
    recent = post.bayes.running("shop", order_by="day", include_current=True, window=1)
    recent.bayes.plot.running(order_by="day", ax=ax)
    assert_close(get_points(ax, "estimate")[1], [10 / 11, 1 / 3])


def test_compare_title_reports_lowest_is_best(ax):
    build_rate_posterior([1, 5], [9, 9], arm=["a", "b"]).bayes.plot.compare(
        "arm", best="lowest", ax=ax
    )
    assert "The lowest is best." in get_title(ax)


def test_check_draws_coverage_with_binomial_interval(table_interface, ax):
    rng = np.random.default_rng(1)
    k = np.concatenate([rng.binomial(200, 0.3, 80), rng.binomial(200, rng.beta(3, 7, 80))])
    rows = {"g": np.repeat(["steady", "varying"], 80), "k": k}
    checked = table_interface(rows).beta_binomial("k", trials=200, name="ctr").check("g", level=0.9)
    checked.frame.bayes.plot.check(ax=ax)
    report = checked.to_polars().reverse()
    assert get_y_labels(ax) == ["varying", "steady"]
    assert_close(get_points(ax, "beyond chance")[0], report["ctr_check_coverage_90"][:1])
    assert_close(get_points(ax, "within chance")[0], report["ctr_check_coverage_90"][1:])
    null_distribution = stats.binom(80, report["ctr_check_expected_90"].to_numpy())
    assert_close(get_segments(ax, "chance"), np.array(null_distribution.interval(0.95)) / 80)


def test_large_table_is_subsampled_and_reported_in_title():
    row_count = 100_000
    index = np.arange(row_count)
    post = build_rate_posterior(index % 7, 10 + index, pair=index // 2, arm=index % 2, t=index)
    plot = post.bayes.plot
    ax = plot.intervals("t", top=5)
    best = np.argsort(-(index % 7 + 1) / (12 + index))[:5]
    assert get_y_labels(ax) == [str(row_index) for row_index in best]
    assert "the 5 highest of 100,000 rows" in get_title(ax)
    assert "the first 6 of 100,000 rows" in get_title(plot.density())
    assert "the first 4 of 100,000 rows" in get_title(plot.predictive())
    assert "the first 30 of 100,000 arms" in get_title(plot.compare("arm", within="pair"))
    assert "1,500, evenly spread, of 100,000 times" in get_title(plot.running([], order_by="t"))
    assert "the 6 longest of 50,000 groups" in get_title(plot.running("pair", order_by="t"))
    ax = plot.shrinkage()
    assert "500, spread evenly by evidence, of 100,000 rows" in get_title(ax)
    assert get_points(ax, "raw")[0, [0, -1]].tolist() == [10, row_count + 9]
