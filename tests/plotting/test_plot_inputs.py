"""Tests of plots for every model, for empty or improper posteriors, and for invalid arguments."""

import subprocess
import sys

import matplotlib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from matplotlib.text import Text

import conjframe as cf
from conjframe._models.registry import MODELS
from tests.plotting.test_plots import (
    build_rate_posterior,
    find_artists,
    get_points,
    get_segments,
    get_title,
    get_y_labels,
)
from tests.support.assertions import assert_close
from tests.support.harness import ModelHarness

PLOTS = {
    "intervals": lambda post, **options: post.bayes.plot.intervals(**options),
    "density": lambda post, **options: post.bayes.plot.density(**options),
    "predictive": lambda post, **options: post.bayes.plot.predictive(**options),
    "shrinkage": lambda post, **options: post.bayes.plot.shrinkage(**options),
    "compare": lambda post, **options: post.bayes.plot.compare("n", **options),
    "running": lambda post, label=(), **options: post.bayes.plot.running(
        label, order_by="n", **options
    ),
    "check": lambda post, **options: post.bayes.check("g", over=[]).bayes.plot.check(**options),
}
parametrize_plots = pytest.mark.parametrize("draw_plot", PLOTS.values(), ids=PLOTS)


def make_axes():
    return Figure().add_subplot()


@pytest.mark.parametrize("name", sorted(MODELS))
def test_plots_match_reference_likelihood(name):
    harness = ModelHarness(name)
    case = harness.case
    theta, rows, new_rows = harness.simulate_groups(2, 5)
    rows, new_rows = rows.filter(g=0), new_rows.filter(g=0)
    of, label = next(iter(case.true_values(theta, rows)))
    post, of = harness.build_posterior(rows, by="g"), of or label or None
    plot = post.bayes.plot
    summary = post.bayes.summary(stats=[], of=of).row(0)[-2:]
    assert_close(get_segments(plot.intervals(of=of, ax=make_axes()))[:, 0], summary)
    assert np.isfinite(get_points(plot.shrinkage(of=of, ax=make_axes()), "raw")).all()
    assert find_artists(plot.running([], order_by="g", of=of, ax=make_axes()), "band")

    ax = plot.density(of=of, ax=make_axes())
    x, y = get_points(ax, "posterior")
    assert_close(np.trapezoid(y, x), 1, 0.03)
    assert bool(find_artists(ax, "likelihood")) == case.is_exact
    if case.bounds and name not in ("hypergeometric", "weibull_known_shape"):
        x, y = get_points(ax, "likelihood")
        x, y = x[y > 1e-9 * np.nanmax(y)], y[y > 1e-9 * np.nanmax(y)]
        ratio = np.log(y) - harness.compute_log_likelihood(rows, {case.bounds[0]: x})
        assert np.ptp(ratio) < 1e-6

    # The predictive plot of the beta model takes several seconds.
    if name != "beta":
        joined_plot = post.join(new_rows, on="g").bayes.plot
        ax = joined_plot.predictive(
            observed=harness.observed, ax=make_axes(), **case.prediction_inputs
        )
        assert find_artists(ax, "posterior")
        assert len(find_artists(ax, "observed")) == len(harness.get_outcome_columns())


@parametrize_plots
def test_labels_are_escaped_and_global_state_is_unchanged(draw_plot):
    names = [r"$\nope$", "_hidden", None, "é\nß" + "x" * 500 + "end"]
    post = build_rate_posterior([1, 20, 9, 0], [2, 30, 400, 5000], g=names).with_columns(
        pl.col("g").alias("$_$")
    )
    original_rc_params = dict(matplotlib.rcParams)
    ax = draw_plot(post, label="g" if draw_plot is PLOTS["check"] else "$_$", ax=make_axes())
    ax.figure.draw_without_rendering()
    texts = {text.get_text() for text in ax.findobj(Text)}
    assert {r"$\nope$", "_hidden", "null", "é ß" + "x" * 15 + "…" + "x" * 14 + "end"} <= texts
    assert dict(matplotlib.rcParams) == original_rc_params
    assert not pyplot.get_fignums()


@parametrize_plots
def test_empty_table_is_reported_in_title(draw_plot, table_interface):
    counts = pl.DataFrame(schema={"g": pl.String, "k": pl.Int64, "n": pl.Int64})
    post = table_interface(counts).beta_binomial("k", trials="n").frame
    assert "no rows" in get_title(draw_plot(post, ax=make_axes()))


@pytest.mark.parametrize("name", list(PLOTS)[:-1])
def test_improper_rows_are_counted_in_title(name):
    post = pl.DataFrame({"n": [1, 2], "x": [3.0, None]}).bayes.normal("x")
    assert "Not shown: 2 rows" in get_title(PLOTS[name](post, ax=make_axes()))


def test_default_labels_use_distinguishing_columns():
    post = build_rate_posterior([3, 2, 1], [9] * 3, year=[2020, 2021, 2020], shop=list("aab"))
    assert get_y_labels(post.bayes.plot.intervals()) == ["a, 2020", "a, 2021", "b, 2020"]
    assert get_y_labels(post.bayes.plot.intervals([])) == ["row 0", "row 1", "row 2"]
    assert get_y_labels(post.bayes.plot.intervals(pl.col("year") - 2000)) == ["20", "21", "20"]
    indexed = pd.DataFrame({"k": [1, 5]}, index=["x", "y"]).bayes.beta_binomial("k", trials=9)
    assert get_y_labels(indexed.bayes.plot.intervals()) == ["y", "x"]


def test_name_selects_posterior():
    both = pl.DataFrame({"k": [3]}).bayes.beta_binomial("k", trials=8, name="ctr")
    both = both.bayes.gamma_poisson("k", name="calls")
    assert_close(get_points(both.bayes.plot.intervals(name="calls"), "estimate")[0], [3.5])
    with pytest.raises(cf.ArgumentError, match="several posteriors"):
        both.bayes.plot.intervals()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda plot: plot.intervals(label="add"), "Did you mean 'ad'"),
        (lambda plot: plot.intervals(level=95), "write 0.95"),
        (lambda plot: plot.intervals(top=0), "1 or more"),
        (lambda plot: plot.intervals(sort="lowr"), "Did you mean 'lower'"),
        (lambda plot: plot.intervals(ax=Figure()), "one Matplotlib Axes"),
        (lambda plot: plot.density(show="priors"), "Did you mean 'prior'"),
        (lambda plot: plot.density(of="sigma"), "only one parameter"),
        (lambda plot: plot.predictive(trails=5), "Did you mean 'trials'"),
        (lambda plot: plot.predictive(trials=5, observed=6), "must not exceed"),
        (lambda plot: plot.compare(), "column of arms"),
        (lambda plot: plot.compare("ad", show="lift"), "Pass control="),
        (lambda plot: plot.running(), "needs order_by="),
        (lambda plot: plot.running(order_by="ad"), "'ad'"),
        (lambda plot: plot.check(), r"Call \.bayes\.check"),
    ],
)
def test_invalid_argument_raises_without_creating_figure(call, message):
    with pytest.raises(cf.ConjframeError, match=message):
        call(build_rate_posterior([1, 2], [5, 5], ad=["a", "b"]).bayes.plot)
    assert not pyplot.get_fignums()


def test_single_quantity_plot_requires_of_argument():
    post = pl.DataFrame({"g": [1, 2], "a": 1, "b": 5}).bayes.dirichlet_multinomial(["a", "b"])
    for call in post.bayes.plot.shrinkage, lambda: post.bayes.plot.compare("g"):
        with pytest.raises(cf.ArgumentError, match="of='a'"):
            call()


def test_missing_matplotlib_error_names_install_command():
    script = """
import sys
sys.modules["matplotlib"] = None
import polars as pl, conjframe as cf
try:
    pl.DataFrame({"k": [1]}).bayes.beta_binomial("k").bayes.plot.intervals()
except cf.ConjframeError as error:
    print(isinstance(error, ImportError), error)
"""
    stdout = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert stdout.startswith("True")
    assert 'pip install ".[plot]"' in stdout


def test_arrow_table_can_be_plotted():
    arrow = cf.bayes(build_rate_posterior([1], [6]).to_arrow())
    assert_close(get_points(arrow.plot.intervals(), "estimate")[0], [0.25])
