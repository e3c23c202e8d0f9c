"""Check that the benchmarks import, and that a run writes its results as JSON."""

import ast
import json
from importlib import import_module
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PATHS = sorted(path.relative_to(ROOT) for path in (ROOT / "benchmarks").rglob("*.py"))


@pytest.fixture
def runner(monkeypatch):
    """Import the entry point, which imports every row."""
    monkeypatch.syspath_prepend(ROOT)
    return import_module("benchmarks.__main__")


@pytest.mark.parametrize("path", PATHS, ids=str)
def test_project_imports_resolve(runner, path):
    # Scripts start their work when imported, so only their import statements are executed.
    for node in ast.walk(ast.parse((ROOT / path).read_bytes())):
        if isinstance(node, ast.ImportFrom) and node.module.startswith(("seqloom", "benchmarks")):
            exec(ast.unparse(node), {})


def test_run_writes_results_with_commit_and_hardware(runner, monkeypatch, tmp_path):
    monkeypatch.setattr("benchmarks.harness.WORK_DIRECTORY", tmp_path)
    monkeypatch.setattr("benchmarks.rows.scaling._TABLE_ROWS", 500)
    runner.main(["million-rows", "--repeats", "2", "--out", str(tmp_path / "results.json")])
    record = json.loads((tmp_path / "results.json").read_bytes())
    assert record["commit"] or not (ROOT / ".git").exists()
    assert record["hardware"]["cores"] >= record["hardware"]["threads"] >= 1
    table, reading, *_ = record["rows"]["million-rows"]
    assert table["text"].startswith("500 rows")
    assert len(reading["values"]["seconds"]) == 2


def test_comparison_requires_baseline(runner, capsys):
    with pytest.raises(SystemExit):
        runner.main(["compare"])
    assert "requires --baseline" in capsys.readouterr().err
