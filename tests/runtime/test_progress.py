"""Tests of the reports, callbacks and terminal output of `cf.progress`."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import conjframe as cf
from conjframe._distributions.sampling import SamplingSpec
from conjframe._runtime.progress import ProgressTask

ROW_COUNT = 600
rng = np.random.default_rng(0)
DATA = pl.DataFrame(
    {
        "g": np.arange(ROW_COUNT) // 3,
        "arm": np.arange(ROW_COUNT) % 3,
        "k": rng.binomial(200, rng.beta(9, 30, ROW_COUNT)),
        "n": 200,
    }
)
POST = DATA.bayes.beta_binomial("k", trials="n")
OPERATIONS = {
    "draw": ({"n": 500, "seed": 1}, ("draw", 500 * ROW_COUNT, None, "draws")),
    "draw_predictive": ({"trials": 9, "seed": 1}, ("draw", ROW_COUNT, None, "draws")),
    "compare": ({"arm": "arm", "within": "g"}, ("compare", ROW_COUNT, ROW_COUNT, "rows")),
    "rank": ({"within": "g"}, ("rank", ROW_COUNT, ROW_COUNT, "rows")),
    "check": ({"over": "arm"}, ("check", ROW_COUNT, ROW_COUNT, "rows")),
    "fit_dispersion": (
        {"over": "arm", "order_by": "g"},
        ("fit_dispersion", ROW_COUNT, ROW_COUNT, "rows"),
    ),
}


def record_progress(run_operation):
    reports = []
    with cf.progress(reports.append):
        result = run_operation()
    return reports, result


@pytest.mark.parametrize("operation", OPERATIONS)
def test_progress_increases_monotonically_to_total(table_interface, operation, capsys):
    arguments, final_report = OPERATIONS[operation]

    def run_operation():
        return getattr(table_interface(POST), operation)(**arguments).to_polars()

    reports, result = record_progress(run_operation)
    assert reports[-1] == final_report
    assert (np.diff([report.done for report in reports]) > 0).all()
    assert_frame_equal(result, run_operation())
    assert reports[-1] == final_report
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize(
    "run_operation",
    [
        lambda post: post.with_prior(cf.Fit(by=["arm", "g"], nested=True)),
        lambda post: post.fit_prior(by="arm"),
    ],
)
def test_fit_reports_steps_without_total(table_interface, run_operation):
    reports, _ = record_progress(lambda: run_operation(table_interface(POST)).to_polars())
    assert len(reports) > 2
    assert reports == [("fit", step, None, "steps") for step in range(1, len(reports) + 1)]


def test_thompson_reports_propensities_then_units(table_interface):
    units = table_interface({"user": range(5000), "g": np.arange(5000) % 200}).frame
    reports, _ = record_progress(
        lambda: (
            table_interface(POST)
            .thompson("arm", units, key="user", within="g", propensity=True)
            .to_polars()
        )
    )
    assert ("thompson", ROW_COUNT, ROW_COUNT, "rows") in reports
    assert reports[-1] == ("thompson", 5000, None, "units")


def test_lazy_query_reports_during_collect():
    reports, query = record_progress(lambda: POST.lazy().bayes.draw(seed=1).bayes.rank(within="g"))
    assert reports == []
    for _ in range(2):
        reports, _ = record_progress(query.collect)
        assert {("draw", ROW_COUNT, None, "draws"), ("rank", ROW_COUNT, ROW_COUNT, "rows")} <= set(
            reports
        )


def test_total_excludes_improper_rows():
    post = pl.DataFrame({"k": [1, 2, 0], "hours": [1, 1, 0]}).bayes.gamma_poisson("k", "hours")
    assert record_progress(post.bayes.rank)[0] == [("rank", 0, 2, "rows"), ("rank", 2, 2, "rows")]
    assert record_progress(post.clear().bayes.rank)[0] == []


def test_terminal_line_is_overwritten_and_terminated(capsys):
    with cf.progress():
        POST.bayes.fit_dispersion(over="arm", order_by="g")
        POST.bayes.rank(within="g")
    out, err = capsys.readouterr()
    assert out == ""
    assert err.startswith("\rfit_dispersion: 0 of 600 rows\r")
    assert err.index("\n") == len(err) - 1
    terminal_line = ""
    for text in err[:-1].split("\r"):
        terminal_line = text + terminal_line[len(text) :]
    assert terminal_line.rstrip() == "rank: 600 of 600 rows"


def test_operation_without_progress_writes_nothing(capsys):
    with cf.progress():
        POST.bayes.summary()
    assert capsys.readouterr() == ("", "")


def test_callback_error_propagates_and_unregisters_callback():
    def raise_timeout(report):
        raise TimeoutError(report)

    with pytest.raises(TimeoutError, match="rank: 0 of"), cf.progress(raise_timeout):
        POST.bayes.rank(within="g")
    assert POST.bayes.rank(within="g")["post_rank_mean"].mean() == pytest.approx(2)


def test_nested_callbacks_receive_all_concurrent_reports():
    task = ProgressTask("work", "units")
    with ThreadPoolExecutor(4) as pool:
        outer, (inner, _) = record_progress(
            lambda: record_progress(lambda: [*pool.map(task.report_progress, [1] * 2000)])
        )
    assert [report.done for report in outer] == list(range(1, 2001))
    assert inner == outer


def test_sampling_spec_is_picklable_with_active_callback():
    with cf.progress():
        assert pickle.loads(pickle.dumps(SamplingSpec(3, 7, "g"))).seed == 7


def test_non_callable_callback_raises_error():
    with pytest.raises(cf.InputTypeError, match="such as print, not True"), cf.progress(True):
        pass
