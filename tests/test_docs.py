"""Tests of the code blocks and links in the manual, and of the example scripts."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

import conjframe  # noqa: F401

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# tests/backends/sql/test_deployment.py runs the Spark example on a cluster.
EXAMPLES = sorted({*ROOT.glob("examples/*.py")} - {ROOT / "examples/spark_routes.py"})


@pytest.fixture
def working_directory(tmp_path, monkeypatch):
    """Change to a temporary directory in which relative paths to the example data resolve."""
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)


def extract_code_blocks(page, language):
    """Return each `language` code block of `page`, with its documented output, if any."""
    output = r"(?:\n\nThis prints:\n\n```text\n(.*?)^```)?"
    pattern = rf"^```{language}\n(.*?)^```{output}"
    return re.findall(pattern, page.read_text(), re.DOTALL | re.MULTILINE)


def run_example(example):
    return subprocess.check_output([sys.executable, "-W", "error", example], text=True, timeout=300)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_code_blocks_print_documented_output(page, working_directory, capsys):
    namespace, text, python_blocks = {}, page.read_text(), extract_code_blocks(page, "python")
    assert len(python_blocks) == text.count("```python")
    assert sum(bool(expected_output) for _, expected_output in python_blocks) == text.count(
        "\nThis prints:\n"
    )
    for block, expected_output in python_blocks:
        exec(compile(block, page.name, "exec"), namespace)
        stdout = capsys.readouterr().out
        assert not expected_output or stdout.strip() == expected_output.strip()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (path or page.name)
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings
            ]


def test_model_selection_table_calls_succeed():
    text = (ROOT / "docs/models.md").read_text()
    calls = re.findall(r"\| `(\w+\(\".*\)|\w+\(\[.*\))` \|$", text, re.MULTILINE)
    assert len(calls) > 15
    small, large = [1, 2, 1, 3, 2], [5, 9, 6, 8, 7]
    column_values = dict.fromkeys(["views", "tested", "price", "weight"], large)
    column_values |= dict.fromkeys(["bought", "left"], (1, 0, 1, 1, 0))
    column_values |= {"lot": [100] * 5, "share": [0.1, 0.5, 0.3, 0.2, 0.6]}
    for call in calls:
        rows = pl.DataFrame(
            {name: column_values.get(name, small) for name in call.split('"')[1::2]}
        )
        post = eval(f"rows.bayes.{call[:-1]}, by=[])", {"rows": rows}).bayes.summary()
        assert post.select("^post_lower_95.*$").row(0)[0] is not None, call


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.name)
def test_example_runs_and_prints_output(example, working_directory):
    assert run_example(example).strip()


def test_readme_matches_quickstart_output(working_directory):
    stdout = run_example(ROOT / "examples/quickstart.py")
    assert "\n".join(stdout.splitlines()[:4]) in (ROOT / "README.md").read_text()
    assert pl.read_parquet("routes.parquet")["pred_draw"].list.len().unique().to_list() == [100]


def test_model_table_is_current():
    generated = runpy.run_path(ROOT / "docs/make_model_table.py")["build_model_table"]()
    assert generated in (ROOT / "docs/models.md").read_text(), "run docs/make_model_table.py"
