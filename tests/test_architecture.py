"""Properties of the package as a whole: imports, types and process-wide state."""

import ast
import graphlib
import logging
import subprocess
import sys
from pathlib import Path

import grimp
import pytest

import seqloom
from seqloom.tasks.registry import TASKS

PACKAGE = Path(seqloom.__file__).parent
FIXTURES = Path(__file__).parent / "fixtures"


def list_imported_modules(code):
    program = f"import sys\n{code}\nprint(*sys.modules, file=sys.stderr)"
    process = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    )
    return set(process.stderr.split())


def test_imports_have_no_cycle():
    """The graph includes imports within functions and those for type checking."""
    graph = grimp.build_graph("seqloom", cache_dir=None)
    # The package's root only re-exports names, each on first use.
    imports = {
        module: graph.find_modules_directly_imported_by(module)
        for module in graph.modules - {"seqloom"}
    }
    assert "seqloom.api" in graphlib.TopologicalSorter(imports).static_order()


def test_only_tasks_compare_task_names():
    locations = [
        f"{path}:{node.lineno}"
        for path in PACKAGE.rglob("*.py")
        if not path.is_relative_to(PACKAGE / "tasks")
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.Compare | ast.MatchValue)
        and any(
            isinstance(child, ast.Constant) and child.value in TASKS for child in ast.walk(node)
        )
    ]
    assert locations == []


def test_opening_a_model_does_not_import_the_trainer():
    paths = [FIXTURES / "format-1/lstm", *(FIXTURES / "format-1-tasks").glob("*/")]
    code = "import seqloom\n" + "\n".join(f"seqloom.load({str(path)!r})" for path in paths)
    modules = list_imported_modules(code)
    assert "seqloom.tasks.speech.predictor" in modules
    assert [name for name in modules if name.startswith("seqloom") and "training" in name] == []


@pytest.mark.parametrize("command", ["train", "predict", "score", "vectors"])
def test_help_imports_nothing_slow(command):
    modules = list_imported_modules(
        f"from seqloom.cli.main import run_command; run_command([{command!r}, '--help'])"
    )
    assert f"seqloom.cli.{command}" in modules
    assert modules.isdisjoint({"torch", "pydantic", "numba"})


def test_training_restores_the_logger(reversals, tmp_path, capsys):
    logger = logging.getLogger("seqloom")
    before = logger.level, logger.propagate, list(logger.handlers)
    seqloom.train("translate", reversals[:30], out=tmp_path, epochs=1, width=8, threads=1)
    assert "Read 30 pairs" in capsys.readouterr().err
    assert (logger.level, logger.propagate, logger.handlers) == before


TYPED_PROGRAM = """
import seqloom

translator = seqloom.train("translate", "a.tsv", out="model", epochs=3, columns="2,1")
text: str = translator.predict("word")
score: float = translator.search(["word"], nbest=2)[0][0].score
tags: list[list[str]] = seqloom.load("model", task="tag").predict(["a b"])
seqloom.load("model").evaluate("a.tsv")
seqloom.train("translate", "a.tsv", out="model", epochz=3)  # rejected
seqloom.train("translate", "a.tsv", out="model", architecture="cnn")  # rejected
seqloom.load("model").nonsense()  # rejected
seqloom.nonsense  # rejected
translator.classify(["word"])  # rejected
translator.evaluate("a.tsv", colums="2,1")  # rejected
seqloom.bleu(["a"], ["a"], lowercas=True)  # rejected
seqloom.train_vectors("a.txt", "a.slv", dimm=3)  # rejected
"""


def test_mypy_rejects_misspelt_names(pytestconfig):
    arguments = ["--follow-imports=silent", "--no-error-summary", "--command", TYPED_PROGRAM]
    process = subprocess.run(
        [sys.executable, "-m", "mypy", "--config-file=", "--ignore-missing-imports", *arguments],
        capture_output=True,
        text=True,
        cwd=pytestconfig.rootpath,
    )
    actual = {int(line.split(":")[1]) for line in process.stdout.splitlines() if ": error:" in line}
    lines = enumerate(TYPED_PROGRAM.splitlines(), 1)
    assert actual == {number for number, line in lines if line.endswith("# rejected")}
