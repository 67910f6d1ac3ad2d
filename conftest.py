"""The doctest namespace, and a non-interactive Matplotlib backend for all tests."""

import os
import sys

import pandas as pd
import polars as pl
import pytest

import conjframe as cf

os.environ["MPLBACKEND"] = "agg"


@pytest.fixture(autouse=True)
def _figure_cleanup():
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


# These modules have no doctests, and import optional dependencies.
collect_ignore = ["conjframe/_backends/sql", "conjframe/spark.py"]


@pytest.fixture(autouse=True, scope="session")
def _doctest_globals(doctest_namespace, tmp_path_factory):
    counts = pl.DataFrame({"ad": ["a", "b"], "clicks": [4, 30], "views": [10, 600]})
    doctest_namespace.update(
        cf=cf,
        output_directory=tmp_path_factory.mktemp("docstrings"),
        pd=pd,
        pl=pl,
        counts=counts,
        ads=counts.bayes.beta_binomial("clicks", trials="views"),
        post=pl.col("clicks").bayes.beta_binomial(trials="views"),
    )
