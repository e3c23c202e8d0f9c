"""Test the keyword types and the import structure of the word-vector interface."""

import inspect
import subprocess
import sys
from annotationlib import Format
from dataclasses import fields
from graphlib import TopologicalSorter

import grimp
import pytest

from seqloom import Vectors
from seqloom.cli.vectors_bias import BiasFlags
from seqloom.cli.vectors_train import MethodOptions, TokenizationOptions
from seqloom.vectors.bias.options import BiasKeywords, BiasOptions
from seqloom.vectors.evaluation import EvaluationKeywords
from seqloom.vectors.training.config import VectorConfig, VectorKeywords


def get_defaults(dataclass_type):
    return {field.name: field.default for field in fields(dataclass_type)}


def test_training_keywords_flags_and_stored_keys_match_config():
    names = set(VectorConfig.get_names())
    assert VectorKeywords.__optional_keys__ == names
    flags = get_defaults(MethodOptions) | get_defaults(TokenizationOptions)
    assert flags.keys() == names | {"encoding"}
    configs = [VectorConfig(method=method) for method in ("skipgram", "glove", "ppmi", "nnlm")]
    assert {key for config in configs for key in config.get_used_settings()} == names


def test_bias_keywords_and_flags_match_options():
    assert BiasKeywords.__optional_keys__ == get_defaults(BiasOptions).keys()
    assert get_defaults(BiasFlags) == get_defaults(BiasOptions)


def test_evaluation_keywords_match_signature():
    parameters = inspect.signature(Vectors.evaluate, annotation_format=Format.STRING).parameters
    assert EvaluationKeywords.__optional_keys__ == parameters.keys() - {"self", "data"}


def test_package_has_no_import_cycle():
    graph = grimp.build_graph("seqloom", cache_dir=None)  # includes TYPE_CHECKING imports
    modules = graph.find_descendants("seqloom.vectors") | {"seqloom.vectors"}
    imports = {name: graph.find_modules_directly_imported_by(name) & modules for name in modules}
    order = list(TopologicalSorter(imports).static_order())  # raises CycleError
    assert order.index("seqloom.vectors.table") < order.index("seqloom.vectors.api")


@pytest.mark.parametrize("arguments", [["train", "--help"], ["similar", "words.slv", "a"]])
def test_help_and_queries_do_not_import_heavy_libraries(arguments, tmp_path):
    Vectors(["a", "b"], [[1, 0], [1, 1]]).save(tmp_path / "words.slv")
    arguments = [str(tmp_path / item) if item == "words.slv" else item for item in arguments]
    program = (
        "import sys; from seqloom.cli.main import run_command\n"
        "status = run_command(['vectors', *sys.argv[1:]])\n"
        "print(status, {'numba', 'pydantic', 'sklearn', 'torch'} & sys.modules.keys())"
    )
    output = subprocess.check_output([sys.executable, "-c", program, *arguments], text=True)
    assert output.splitlines()[-1] == "0 set()"
