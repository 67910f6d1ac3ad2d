"""Docstrings and signatures: completeness, accuracy and consistency across namespaces."""

import inspect
import itertools
import re
from annotationlib import Format

import pandas as pd
import polars as pl
import pytest

import conjframe as cf
from conjframe._api.model_methods import TableModels
from conjframe._models.base import CallOptions
from conjframe._models.registry import MODELS
from tests.support.harness import ModelHarness
from tests.typing import usage

ADS = pl.DataFrame({"ad": list("abcd"), "day": [1, 2, 3, 4], "k": [1, 20, 0, 9], "n": [50] * 4})
DAYS = ADS.with_columns(day=pl.date(2026, 1, "day"))
TABLE_NAMESPACE = ADS.bayes
NAMESPACES = {
    "lazy": ADS.lazy().bayes,
    "pandas": ADS.to_pandas().bayes,
    "expression": pl.col("k").bayes,
    "series": ADS["k"].bayes,
    "pandas series": pd.Series([1]).bayes,
}
#: Methods of a prior that only the operations call. They are not part of the public API.
INTERNAL_PRIOR_METHODS = {
    "build_distribution",
    "build_prior_table",
    "convert_parameters",
    "estimate_prior",
    "get_fields",
    "get_input_fields",
    "get_inputs",
    "read_parameters",
}


def get_public_methods(cls):
    members = inspect.getmembers(cls, inspect.isroutine)
    return {name: method for name, method in members if not name.startswith("_")}


MODEL_METHODS = get_public_methods(TableModels)
OPERATIONS = get_public_methods(type(TABLE_NAMESPACE)).keys() - MODEL_METHODS.keys()
CLASSES = [getattr(cf, name) for name in cf.__all__ if inspect.isclass(getattr(cf, name))]
EXCEPTION_CLASSES = [cls for cls in CLASSES if issubclass(cls, Exception)]
VALUE_CLASSES = [cls for cls in CLASSES if cls not in EXCEPTION_CLASSES]


def collect_public_api():
    """Return the public classes, functions, methods and properties by name, except exceptions."""
    public = {
        name: getattr(cf, name) for name in cf.__all__ if getattr(cf, name) not in EXCEPTION_CLASSES
    }
    properties = dict(
        inspect.getmembers(type(TABLE_NAMESPACE), lambda member: isinstance(member, property))
    )
    properties = {name: member for name, member in properties.items() if not name.startswith("_")}
    public |= properties
    namespaces = [
        TABLE_NAMESPACE,
        *NAMESPACES.values(),
        *(getattr(TABLE_NAMESPACE, name) for name in properties),
    ]
    for cls in {*map(type, namespaces), *VALUE_CLASSES}:
        names = get_public_methods(cls).keys() - (
            INTERNAL_PRIOR_METHODS | {*dir(tuple)} if cls in VALUE_CLASSES else set()
        )
        public |= {f"{cls.__name__}.{name}": getattr(cls, name) for name in names}
    return public


def test_public_docstrings_contain_examples():
    public = collect_public_api()
    assert [name for name, member in public.items() if ">>>" not in (member.__doc__ or "")] == []
    assert all(cls.__doc__ for cls in EXCEPTION_CLASSES)


def parse_documented_parameters(member):
    """Return the names in the NumPy-style Parameters section of the docstring of `member`."""
    _, *parts = re.split(r"^(\w[\w ]*)\n-{3,}$", inspect.getdoc(member), flags=re.MULTILINE)
    section = dict(itertools.batched(parts, 2, strict=True)).get("Parameters", "")
    entries = re.findall(r"^(\**\w+(?:, \**\w+)*)(?: ?:.*)?$", section, flags=re.MULTILINE)
    return {name.lstrip("*") for entry in entries for name in entry.split(", ")}


def test_public_docstrings_document_every_parameter():
    undocumented = {}
    for name, member in collect_public_api().items():
        if callable(member):
            # Evaluating the annotations would import Matplotlib, which is optional.
            signature = inspect.signature(member, annotation_format=Format.STRING)
            parameters = signature.parameters.keys() - {"self"}
            if missing := parameters - parse_documented_parameters(member):
                undocumented[name] = sorted(missing)
    assert undocumented == {}


def extract_quoted_names(method):
    return set(re.findall(r"`(\w+)`", inspect.getdoc(method).partition(">>>")[0]))


def assert_documents_columns(quoted_names, added):
    """Assert that `quoted_names` includes every column in `added`, and no other result column.

    A prefix and its suffixes may be quoted separately: `prior_` and `post_` `alpha`.
    """
    prefixes = {"", *(name for name in quoted_names if name.endswith("_"))}
    assert added - {prefix + name for prefix in prefixes for name in quoted_names} == set()
    documented = {
        name for name in quoted_names if re.fullmatch(r"(obs|prior|post|pred|check)_\w+", name)
    }
    assert {name for name in documented - prefixes if name not in added} == set()


@pytest.mark.parametrize("name", sorted(MODELS))
def test_model_docstring_lists_added_columns(name):
    harness = ModelHarness(name)
    _, rows, _ = harness.simulate_groups(2, 9)
    marginal = "log_evidence" not in harness.unsupported_operations
    post = harness.build_posterior(rows, by="g", prior=None, marginal=marginal).drop("g")
    default_post = harness.build_posterior(rows, by="g", prior=None).drop("g")

    def strip_labels(names):
        return {re.sub("__.+", "__", column) + "*" * ("__" in column) for column in names}

    quoted_names = strip_labels(
        extract_quoted_names(MODEL_METHODS[harness.case.method_name or name])
    )
    assert_documents_columns(
        quoted_names,
        strip_labels(default_post.columns) | (strip_labels(post.columns) & quoted_names),
    )


def build_binomial_namespace(**options):
    return DAYS.bayes.beta_binomial("k", trials="n", **options).bayes


def build_poisson_namespace():
    return DAYS.bayes.gamma_poisson("k", "n").bayes


#: For each operation, calls that together add every column listed in its docstring.
EXAMPLE_CALLS = {
    "summary": lambda: [
        build_binomial_namespace().summary(),
        build_binomial_namespace().summary(interval="hdi", stats=["median", "mode", "shrinkage"]),
    ],
    "quantile": lambda: [build_binomial_namespace().quantile(0.05)],
    "prob_above": lambda: [build_binomial_namespace().prob_above(0.1)],
    "prob_below": lambda: [build_binomial_namespace().prob_below(0.1)],
    "draw": lambda: [build_binomial_namespace().draw(seed=1)],
    "predict": lambda: [
        build_binomial_namespace().predict(),
        build_poisson_namespace().predict(),
        DAYS.bayes.beta_geometric("k").bayes.predict().select("^pred_.*$"),
        DAYS.bayes.normal_known_variance("k", sd=1).bayes.predict(sd=1).select("^pred_.*$"),
        build_binomial_namespace().predict(using="prior").select("prior_pred_mean"),
    ],
    "draw_predictive": lambda: [
        namespace.draw_predictive(seed=1)
        for namespace in (build_binomial_namespace(), build_poisson_namespace())
    ],
    "surprise": lambda: [build_binomial_namespace().surprise(1)],
    "log_evidence": lambda: [
        build_binomial_namespace(marginal=True).log_evidence().drop("obs_log_base")
    ],
    "pool": lambda: [
        build_binomial_namespace().pool(by="ad"),
        build_binomial_namespace().pool(over="ad"),
    ],
    "with_prior": lambda: [build_binomial_namespace().with_prior(cf.Beta(2, 2))],
    "fit_prior": lambda: [
        build_binomial_namespace().fit_prior(),
        build_binomial_namespace()
        .fit_prior(covariates={"NAME": pl.col("day").dt.day()})
        .select("prior_intercept", "^prior_coef.*$"),
    ],
    "compare": lambda: [build_binomial_namespace().compare("ad", control="a")],
    "rank": lambda: [build_binomial_namespace().rank(top=10)],
    "q_value": lambda: [build_binomial_namespace().q_value(above=0.1)],
    "thompson": lambda: [
        build_binomial_namespace().thompson("ad", ADS.select("n"), key="n", propensity=True)
    ],
    "update": lambda: [
        build_binomial_namespace(time="day")
        .update(
            build_binomial_namespace(time="day").pool(by="ad"), "ad", overlap="add", half_life="9d"
        )
        .drop("^obs_time.*$")
    ],
    "decay": lambda: [
        build_binomial_namespace(time="day")
        .decay(half_life="9d", to=DAYS["day"].max())
        .drop("^obs_time.*$")
    ],
    "running": lambda: [build_binomial_namespace().running(order_by="day", include_current=True)],
    "check": lambda: [build_binomial_namespace().check()],
    "fit_dispersion": lambda: [build_binomial_namespace().fit_dispersion(order_by=None)],
}


@pytest.mark.parametrize("operation", sorted(OPERATIONS - {"save", "to_scipy"}))
def test_operation_docstring_lists_added_columns(operation):
    existing = {
        *build_binomial_namespace().pool(by=[]).columns,
        *build_poisson_namespace().pool(by=[]).columns,
        *DAYS.columns,
    }
    added = {name for result in EXAMPLE_CALLS[operation]() for name in result.columns} - existing
    quoted_names = extract_quoted_names(getattr(TABLE_NAMESPACE, operation))
    prior_parameters = {"alpha", "beta"} if operation == "fit_prior" else set()
    assert_documents_columns(quoted_names | prior_parameters, added)


#: Operations that require key columns, other rows or a file, so columns do not support them.
TABLES_ONLY = {"check", "compare", "decay", "fit_dispersion", "fit_prior", "q_value", "rank"}
TABLES_ONLY |= {"running", "save", "thompson", "update"}
#: On a table, these are the `stats` and `level` of `summary`.
COLUMNS_ONLY = {"interval", "mean", "median", "mode", "sd", "shrinkage"}
#: On a column, these operations return a single value and take no `suffix`.
UNSUFFIXED_OPERATIONS = {
    "draw",
    "draw_predictive",
    "log_evidence",
    "prob_above",
    "prob_below",
    "quantile",
}


def get_parameters(method):
    return [(p.name, p.kind, p.default) for p in inspect.signature(method).parameters.values()]


def get_column_parameters(name):
    """Return the parameters of the table method `name` that also apply to a column."""
    table_parameters = get_parameters(getattr(TABLE_NAMESPACE, name))
    if name in MODEL_METHODS:
        return [parameter for parameter in table_parameters[1:] if parameter[0] != "by"]
    dropped = {
        "name",
        "by",
        "over",
        "include_current",
        *(["suffix"] if name in UNSUFFIXED_OPERATIONS else []),
    }
    return [parameter for parameter in table_parameters if parameter[0] not in dropped]


@pytest.mark.parametrize("interface", NAMESPACES)
def test_namespaces_have_same_methods_parameters_and_defaults(interface):
    all_methods = MODEL_METHODS.keys() | OPERATIONS
    multi_column_models = {
        name
        for name in MODEL_METHODS
        if get_parameters(MODEL_METHODS[name])[1][0] in ("columns", "counts")
    }
    expected = {
        "expression": all_methods - TABLES_ONLY - {"to_scipy"} | COLUMNS_ONLY,
        "series": all_methods - TABLES_ONLY | COLUMNS_ONLY,
        "pandas series": MODEL_METHODS.keys() - multi_column_models,
    }
    assert get_public_methods(type(NAMESPACES[interface])).keys() == expected.get(
        interface, all_methods
    )
    for name in expected.get(interface, all_methods) - COLUMNS_ONLY:
        expected_parameters = (
            get_column_parameters(name)
            if interface in expected
            else get_parameters(getattr(TABLE_NAMESPACE, name))
        )
        assert get_parameters(getattr(NAMESPACES[interface], name)) == expected_parameters, name


def test_model_signature_and_docstring_list_every_option_and_default():
    defaults = {
        name: default for name, _, default in get_parameters(TABLE_NAMESPACE.beta_binomial)[3:]
    }
    assert defaults.keys() == CallOptions.__optional_keys__
    assert defaults.keys() <= parse_documented_parameters(TABLE_NAMESPACE.beta_binomial)
    explicit = TABLE_NAMESPACE.beta_binomial("k", trials="n", **defaults)
    assert explicit.equals(TABLE_NAMESPACE.beta_binomial("k", trials="n"))
    with pytest.raises(cf.DataError, match="'n' must not exceed the trials"):
        TABLE_NAMESPACE.beta_binomial("n", trials="k", **defaults)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: TABLE_NAMESPACE.beta_binomial("k", trails="n"), "'trails'. Did you mean 'trials'"),
        (lambda: TABLE_NAMESPACE.beta_binomial("k", "n"), r"beta_binomial\(successes, \*, trials="),
        (lambda: TABLE_NAMESPACE.gamma_pareto("k"), "missing a required argument: 'minimum'"),
        (lambda: pl.col("k").bayes.beta_binomial("k"), "the column itself is `successes`"),
        (lambda: pl.struct("k").bayes.multivariate_normal(pior=1), "Did you mean 'prior'"),
        (lambda: pl.struct("k").bayes.multivariate_normal(by="ad"), "takes no by="),
    ],
)
def test_invalid_model_call_raises_usage_error_at_call_time(call, message):
    with pytest.raises(cf.ConjframeError, match=message):
        call()


def test_typing_examples_execute(tmp_path):
    usage.use_eager_frame(DAYS, tmp_path)
    usage.use_lazy_frame(ADS.lazy())
    usage.use_expression(ADS)
    usage.use_series(ADS)
    usage.use_distributions(ADS)
    usage.use_pandas_frame(ADS.to_pandas())
    usage.use_pandas_series(ADS.to_pandas())
    assert pl.read_parquet(tmp_path / "ads.parquet")["post_alpha"].to_list() == [3, 22, 2, 11]
