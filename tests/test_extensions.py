"""Models defined with `conjframe.extensions`, including the one in docs/adding-a-model.md."""

import ast
import re
import shutil
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

import conjframe as cf
from conjframe._models.base import ModelCall
from conjframe._models.beta_binomial import BetaBinomialModel, beta_binomial
from conjframe._models.registry import MODELS, register_model
from conjframe._models.statistics import Sum
from conjframe.extensions import apply_model

ROOT = Path(__file__).parent.parent
COUNTS = pl.DataFrame({"k": [1, 4], "n": [10, 10]})


def read_code_blocks(language):
    page = (ROOT / "docs/adding-a-model.md").read_text()
    return re.findall(rf"^```{language}\n(.*?)^```", page, re.DOTALL | re.MULTILINE)


def read_documented_files():
    """Return the source of each `py` block, by the path in its first line."""
    blocks = [block.removeprefix("# ").partition("\n") for block in read_code_blocks("py")]
    return {path: source for path, _, source in blocks}


def test_documented_model_imports_only_public_modules():
    nodes = ast.walk(ast.parse(read_documented_files()["rayleigh.py"]))
    modules = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    assert {name for name in modules if name.startswith("conjframe")} == {"conjframe.extensions"}


def test_documented_model_supports_operations_when_registered_after_use(tmp_path):
    files = read_documented_files()
    (tmp_path / "rayleigh.py").write_text(files["rayleigh.py"])
    # An earlier operation fills the caches of column names before the model is registered.
    warm_up = "import conjframe, polars\n"
    warm_up += "polars.DataFrame({'k': [1]}).bayes.beta_binomial('k').bayes.summary()\n"
    (tmp_path / "analysis.py").write_text(warm_up + files["analysis.py"])
    command = [sys.executable, "-W", "error", tmp_path / "analysis.py"]
    output = subprocess.check_output(command, text=True, timeout=120)
    assert [output] == read_code_blocks("text")


def test_documented_model_passes_conformance_tests_as_built_in(tmp_path):
    for directory in ("conjframe", "tests"):
        shutil.copytree(ROOT / directory, tmp_path / directory)
    for name in ("conftest.py", "pyproject.toml"):
        shutil.copy(ROOT / name, tmp_path)
    files = read_documented_files()
    model_source = files.pop("rayleigh.py")
    del files["analysis.py"]
    for path, source in files.items():
        (tmp_path / path).write_text(source)
    (tmp_path / "conjframe/_models/gamma_rayleigh.py").write_text(convert_to_built_in(model_source))
    for diff in read_code_blocks("diff"):
        path = tmp_path / diff.partition("\n")[0].removeprefix("# ")
        for context, added in re.findall(r"^ (.*\n)\+(.*\n)", diff, re.MULTILINE):
            assert context in path.read_text()
            path.write_text(path.read_text().replace(context, context + added))
    tests = ["tests/models/test_conformance.py", "tests/api/test_introspection.py"]
    command = [sys.executable, "-m", "pytest", "-k", "gamma_rayleigh", *tests]
    subprocess.run(command, cwd=tmp_path, check=True, timeout=300)


def convert_to_built_in(source):
    """Remove the decorator, and import each name as `conjframe/extensions.py` does."""
    public = ast.parse((ROOT / "conjframe/extensions.py").read_text()).body
    imports = [node for node in public if isinstance(node, ast.ImportFrom)]
    modules = {alias.name: node.module for node in imports for alias in node.names}
    match = re.search(r"from conjframe.extensions import \((.*?)\)", source, re.DOTALL)
    names = sorted(set(re.findall(r"\w+", match[1])) - {"register_model"})
    source = source.replace(match[0], "\n".join(f"from {modules[n]} import {n}" for n in names))
    source = source.replace("import conjframe as cf", "")
    prior_import = "from conjframe._distributions.families.gamma import Gamma\n"
    return prior_import + source.replace("@register_model\n", "").replace("cf.Gamma", "Gamma")


def test_subclass_does_not_replace_built_in_model():
    class Subclass(BetaBinomialModel):
        name = "beta_binomial"

    assert MODELS["beta_binomial"] is BetaBinomialModel
    with pytest.raises(cf.ArgumentError, match="'beta_binomial' is already registered"):
        register_model(Subclass)
    assert MODELS["beta_binomial"] is BetaBinomialModel
    with pytest.raises(cf.ArgumentError, match="Subclass is not registered"):
        apply_model(COUNTS, ModelCall(Subclass(), {"successes": "k"}, {}))


@pytest.mark.parametrize(
    "names", [["trials"], ["successes", "trials"], ["successes", "trials", "x"]]
)
def test_register_model_rejects_subset_or_superset_of_columns(names):
    class Ambiguous(BetaBinomialModel):
        name = "ambiguous"
        statistics = tuple(map(Sum, names))

    with pytest.raises(cf.ArgumentError, match="subset or superset of those of beta_binomial"):
        register_model(Ambiguous)
    assert "ambiguous" not in MODELS


def test_apply_model_equals_built_in_method_on_tables_and_columns():
    call, expected = beta_binomial("k", trials="n"), COUNTS.bayes.beta_binomial("k", trials="n")
    assert apply_model(COUNTS, call).equals(expected)
    assert apply_model(COUNTS.lazy(), call).collect().equals(expected)
    assert pl.from_pandas(apply_model(COUNTS.to_pandas(), call)).equals(expected)
    struct = apply_model(pl.col("k"), beta_binomial(pl.col("k"), trials="n"))
    assert COUNTS.select(struct).to_series().struct.unnest().equals(expected.drop("k", "n"))


def test_apply_model_rejects_unknown_option():
    with pytest.raises(cf.ConjframeError, match="Did you mean 'prior'"):
        apply_model(COUNTS, beta_binomial("k", trials="n", pior=cf.Beta(1, 1)))
