"""Tests of the package structure: layer order, import cycles and restricted dependencies."""

import ast
import subprocess
import sys
from graphlib import CycleError, TopologicalSorter
from importlib.util import resolve_name
from itertools import permutations
from pathlib import Path

import polars as pl
import pytest

import conjframe as cf
from conjframe._models.registry import MODELS
from conjframe._schema.posterior import PosteriorSchema

#: Lowest first. The other public top-level modules form one layer above all of these.
LAYERS = [
    "exceptions",
    "_core",
    "_runtime",
    "_numerics",
    "_ir",
    "_plan",
    "_distributions",
    "_models",
    "_fitting",
    "_schema",
    "_operations",
    "_backends",
    "_storage",
    "_plotting",
    "_api",
]
ROOT = Path(cf.__file__).parents[1]
MODULE_PATHS = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in sorted(ROOT.glob("conjframe/**/*.py"))
}


def find_imports(source, package):
    """Return the modules that `source`, a module of `package`, imports at any nesting depth.

    A call whose string argument is the name of a conjframe module counts as a dynamic import.
    """
    modules = set()
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Import(names=aliases):
                modules.update(alias.name for alias in aliases)
            case ast.ImportFrom(module=module, names=aliases, level=level):
                parent = resolve_name("." * level + (module or ""), package)
                names = (f"{parent}.{alias.name}" for alias in aliases)
                modules.update(name if name in MODULE_PATHS else parent for name in names)
            case ast.Call(func=function, args=arguments):
                is_import = ast.unparse(function).endswith(("import_module", "__import__"))
                for argument in arguments[: 1 if is_import else None]:
                    match argument:
                        case ast.Constant(value=str(name)) if is_import:
                            modules.add(resolve_name(name, package))
                        case ast.Constant(value=str(name)) if "." in name and name in MODULE_PATHS:
                            modules.add(name)
    return modules


def get_layer(module):
    """Return the top-level module or package of conjframe that contains `module`."""
    return module.partition(".")[2].partition(".")[0]


def get_layer_index(module):
    layer = get_layer(module)
    return LAYERS.index(layer) if layer in LAYERS else len(LAYERS)


@pytest.fixture(scope="module")
def imports():
    """Return the modules that each conjframe module imports."""
    return {
        module: find_imports(path.read_text(), ".".join(path.relative_to(ROOT).parent.parts))
        for module, path in MODULE_PATHS.items()
    }


@pytest.mark.parametrize(
    "source",
    [
        "import conjframe._api",
        "from conjframe import _api",
        "from conjframe._api import name",
        "from .._api import name",
        "lazy from conjframe._api import name",
        "def function(): import conjframe._api as api",
        "if TYPE_CHECKING: from conjframe._api import name",
        "importlib.import_module('.._api', __package__)",
        "import_optional('conjframe._api')",
    ],
)
def test_find_imports_detects_every_import_form(source):
    assert find_imports(source, "conjframe._core") == {"conjframe._api"}


def test_modules_import_no_higher_layer(imports):
    private_layers = {layer for layer in map(get_layer, imports) if layer.startswith("_")}
    assert private_layers | {"exceptions"} == set(LAYERS)
    violations = [
        f"{module} imports {dependency}"
        for module, dependencies in imports.items()
        for dependency in sorted(dependencies & MODULE_PATHS.keys())
        if get_layer_index(dependency) > get_layer_index(module)
    ]
    assert violations == []


def test_import_graph_has_no_cycle(imports):
    try:
        TopologicalSorter(imports).prepare()
    except CycleError as error:
        pytest.fail(f"Import cycle: {' imports '.join(reversed(error.args[1]))}")


def test_numerics_does_not_import_polars(imports):
    importers = [
        module
        for module, dependencies in imports.items()
        if any(dependency.partition(".")[0] == "polars" for dependency in dependencies)
    ]
    assert importers
    assert [module for module in importers if get_layer(module) == "_numerics"] == []


def test_import_loads_neither_scipy_stats_nor_matplotlib():
    script = "import sys, conjframe; assert not {'scipy.stats', 'matplotlib'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_pipe_with_dtype_has_one_call_site():
    """Confine `pipe_with_dtype`, which Polars marks as unstable, to one function."""
    call_sites = [
        f"{module}:{node.lineno}"
        for module, path in MODULE_PATHS.items()
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Attribute) and node.attr == "pipe_with_dtype"
    ]
    assert len(call_sites) == 1, call_sites


def test_pipe_with_dtype_builds_expression_from_resolved_dtype():
    dtypes = []

    def sum_fields(struct, dtype):
        dtypes.append(dtype)
        fields = (struct.struct.field(field.name).sum() for field in dtype.fields)
        return pl.sum_horizontal(fields).alias("total")

    expression = pl.col("s").pipe_with_dtype(sum_fields)
    assert dtypes == []
    frame = pl.LazyFrame({"g": [1, 1, 2], "s": [{"a": 1, "b": 0.5}] * 3})
    assert frame.select(expression).collect_schema() == {"total": pl.Float64}
    assert set(dtypes) == {pl.Struct({"a": pl.Int64, "b": pl.Float64})}
    assert frame.group_by("g").agg(expression).sort("g").collect().rows() == [(1, 3), (2, 1.5)]


def test_pipe_with_dtype_preserves_exception_type():
    def reject_dtype(_, dtype):
        raise cf.InputTypeError(f"unsupported dtype {dtype}")

    with pytest.raises(cf.InputTypeError, match="unsupported dtype Int64"):
        pl.DataFrame({"x": [1]}).select(pl.col("x").pipe_with_dtype(reject_dtype))


def test_statistic_columns_identify_each_model():
    schemas = [PosteriorSchema(model(("a", "b")), model.family) for model in MODELS.values()]
    for first, second in permutations(schemas, 2):
        statistics = {name for name in first.column_names if name.startswith("obs_")}
        assert not statistics <= set(second.column_names), (first.model.name, second.model.name)
