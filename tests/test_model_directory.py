"""Stored models: every released format opens, and errors name a damaged file."""

import hashlib
import json
import math
import pickle
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from safetensors.torch import load_file, save_file

import seqloom
from seqloom import SeqloomError
from seqloom import model_directory as directory_module

FIXTURES = Path(__file__).parent / "fixtures"
FORMAT_1, FORMAT_2 = FIXTURES / "format-1-tasks", FIXTURES / "format-2-tasks"
TRANSLATOR, CHECKPOINTS = FIXTURES / "format-1/lstm", FIXTURES / "released/checkpoints"
TASKS = ["classify", "tag", "lm", "speech", "trigger", "caption"]
DATES = [("March 31st, 2009", "2009-03-31"), ("June 6th, 2047", "2047-06-06")]

VERIFIED_FILES = [
    *((task, "weights.safetensors") for task in ["translate", *TASKS]),
    *(("translate", name) for name in ("source.json", "target.json", "source.subwords")),
    *(("classify", name) for name in ("words.json", "letters.json", "labels.json", "words.slv")),
    ("classify", "config.json"),
    ("trigger", "detector.onnx"),
]


def read_json(path, **options):
    return json.loads(path.read_bytes(), **options)


def edit_settings(directory, **changes):
    config = read_json(directory / "config.json")
    config["settings"] |= changes
    (directory / "config.json").write_text(json.dumps(config))


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


@pytest.fixture
def copy_model(tmp_path):
    return lambda directory: shutil.copytree(directory, tmp_path / "model")


@pytest.fixture
def assert_rejected(command):
    def run_and_check(expected_text, *arguments):
        status, output, message = command(*arguments)
        assert (status, output) == (2, "")
        assert str(expected_text) in message.splitlines()[-1]

    return run_and_check


@pytest.mark.parametrize("name", ["gru", "lstm", "transformer"])
def test_format_1_translators_give_their_recorded_outputs(name):
    cases = read_json(FIXTURES / f"format-1/{name}.json")
    results = seqloom.load(FIXTURES / "format-1" / name).search([case["input"] for case in cases])
    assert [(best.text, best.score) for best, *_ in results] == [
        (case["output"], pytest.approx(case["score"], abs=1e-4)) for case in cases
    ]


@pytest.mark.parametrize(
    "name",
    [
        *(f"format-1-tasks/{task}" for task in TASKS),
        *(f"format-2-tasks/{task}" for task in ["translate", *TASKS]),
    ],
)
def test_read_only_models_give_their_recorded_outputs(name, command, copy_model, monkeypatch):
    directory = copy_model(FIXTURES / name)
    for path in [*directory.iterdir(), directory]:
        path.chmod(0o555)
    monkeypatch.chdir((FIXTURES / name).parent)
    recorded = read_json(
        FIXTURES / f"{name}.json", parse_float=lambda text: pytest.approx(float(text), abs=1e-3)
    )
    status, output, _ = command("predict", directory, "--json", *recorded["arguments"])
    assert status == 0
    for line, expected in zip(output.splitlines(), recorded["printed"], strict=True):
        assert {key: json.loads(line)[key] for key in expected} == expected
    assert read_files(directory) == read_files(FIXTURES / name)


def test_new_directory_has_sha256_checksums(model_directory):
    config = read_json(model_directory / "config.json")
    assert config["seqloom_format"] == 2
    del config["checksums"]["config.json"]
    assert config["checksums"] == {
        name: hashlib.sha256((model_directory / name).read_bytes()).hexdigest()
        for name in ("source.json", "target.json", "weights.safetensors")
    }


@pytest.mark.parametrize(("task", "name"), VERIFIED_FILES)
def test_damaged_file_is_rejected_by_name(copy_model, assert_rejected, task, name):
    path = copy_model(FORMAT_2 / task) / name
    content = path.read_bytes()
    middle = len(content) * 2 // 3
    variants = [content[:middle] + bytes(len(content) - middle), content[:middle], b""]
    if name != "config.json":
        variants.append(content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :])
    arguments = ["listen" if name == "detector.onnx" else "predict", path.parent]
    for variant in variants:
        path.write_bytes(variant)
        assert_rejected(f"{path} is damaged", *arguments, FORMAT_1 / "tune.flac")
    path.unlink()
    assert_rejected(name, *arguments, FORMAT_1 / "tune.flac")


@pytest.mark.parametrize("name", ["weights.safetensors", "source.json", "target.subwords"])
def test_truncated_format_1_file_is_rejected_by_name(copy_model, assert_rejected, name):
    path = copy_model(TRANSLATOR) / name
    path.write_bytes(path.read_bytes()[:-20])
    assert_rejected(f"{path} is damaged", "predict", path.parent)


@pytest.mark.parametrize("value", [math.nan, math.inf])
@pytest.mark.parametrize("source", [FORMAT_1, FORMAT_2], ids=["format 1", "format 2"])
def test_non_finite_weights_are_rejected(copy_model, assert_rejected, source, value):
    path = copy_model(source / "classify") / "weights.safetensors"
    weights = load_file(path)
    save_file(weights | {"0.output.bias": torch.tensor([0, value])}, path)
    assert_rejected(f"{path} is damaged", "predict", path.parent)


def test_listen_rejects_nan_in_a_format_1_graph(copy_model, assert_rejected):
    path = copy_model(FORMAT_1 / "trigger") / "detector.onnx"
    graph = onnx.load(path)
    tensor = max(graph.graph.initializer, key=lambda tensor: len(tensor.raw_data))
    tensor.raw_data = np.full(len(tensor.raw_data) // 4, np.nan, np.float32).tobytes()
    onnx.save(graph, path)
    for model in (path, path.parent):
        assert_rejected(f"{path} is damaged", "listen", model, FORMAT_1 / "tune.flac")


def test_damaged_row_of_a_large_vector_file_is_rejected_when_used(copy_model, monkeypatch):
    path = copy_model(FORMAT_2 / "classify") / "words.slv"
    vectors = seqloom.Vectors.load(FORMAT_2 / "classify/words.slv")
    row = vectors[vectors.words[0]].tobytes()
    path.write_bytes(path.read_bytes().replace(row, bytes(len(row))))
    monkeypatch.setattr("seqloom.vectors.formats.native._MAX_AUTO_VERIFIED_BYTES", 0)
    with pytest.raises(SeqloomError, match=r"words\.slv.* is damaged"):
        seqloom.load(path.parent).predict(vectors.words[0])


@pytest.mark.parametrize(
    "changes",
    [
        {"width": 4096, "encoder_layers": 24, "decoder_layers": 24, "networks": 16},
        {"encoder_layers": 7},
        {"architecture": "gru"},
    ],
)
def test_config_that_disagrees_with_the_weights_is_rejected(
    copy_model, assert_rejected, tmp_path, changes
):
    edit_settings(directory := copy_model(TRANSLATOR), **changes)
    expected, data = "tensor shapes in weights.safetensors", CHECKPOINTS / "translate/data.tsv"
    assert_rejected(expected, "predict", directory)
    assert_rejected(expected, "export", directory, "--out", tmp_path / "model.onnx")
    assert_rejected(expected, "train", "translate", data, "--out", directory, "--resume")
    assert_rejected(
        expected, "train", "translate", data, "--out", tmp_path / "new", "--init", directory
    )


def test_search_settings_and_optional_files_may_change(copy_model, assert_rejected):
    directory = copy_model(FORMAT_2 / "translate")
    (directory / "training.json").unlink()
    (directory / "settings.toml").unlink()
    edit_settings(directory, beam=2, length_slack=30)  # this also changes the whitespace
    model = seqloom.load(directory)
    assert (model.spec.config.search.beam, model.evaluate(DATES).inputs) == (2, 2)
    edit_settings(directory, reverse_source=not model.spec.config.network.reverse_source)
    assert_rejected("config.json is damaged: it does not match its checksum", "predict", directory)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"seqloom_format": 99}', "Upgrade"),
        ('{"model_type": "t5"}', "not a seqloom model"),
        ("7", "not a seqloom model"),
        ('{"seqloom_format": "2"}', "config.json is damaged"),
        ('{"seqloom_format": 1, "task": [[]]}', "config.json is damaged"),
    ],
)
def test_newer_or_foreign_config_is_rejected(copy_model, assert_rejected, content, message):
    (path := copy_model(TRANSLATOR) / "config.json").write_text(content)
    assert_rejected(message, "predict", path.parent)


@pytest.mark.parametrize("depth", [50, 200_000])
@pytest.mark.parametrize("name", ["config", "words", "letters", "labels", "training"])
def test_deeply_nested_json_is_rejected(copy_model, assert_rejected, name, depth):
    directory, data = copy_model(FORMAT_1 / "classify"), CHECKPOINTS / "classify/data.tsv"
    (directory / f"{name}.json").write_text("[" * depth + "]" * depth)
    assert_rejected(directory, "evaluate", directory, data)
    assert_rejected(directory, "train", "classify", data, "--out", directory, "--resume")


@pytest.mark.parametrize(
    "text",
    [
        "width = " + "[" * 100_000 + "]" * 100_000,
        "width = " + "{a = " * 100_000 + "1" + "}" * 100_000,
        "network.width" + ".a" * 100_000 + " = 1",
        "[network.width" + ".a" * 500 + "]",
    ],
    ids=["arrays", "inline tables", "dotted keys", "table header"],
)
def test_deeply_nested_toml_is_rejected(assert_rejected, table, tmp_path, text):
    (path := tmp_path / "settings.toml").write_text(text)
    assert_rejected(path, "train", "translate", table, "--out", tmp_path / "m", "--config", path)


def test_resumed_run_verifies_its_checkpoint(copy_model, assert_rejected, command, monkeypatch):
    def commit_then_interrupt(*arguments):
        commit(*arguments)
        if read_json(directory / "config.json")["seqloom_format"] == 2:
            raise KeyboardInterrupt

    directory, commit = (
        copy_model(CHECKPOINTS / "translate/unfinished"),
        directory_module.commit_files,
    )
    data = CHECKPOINTS / "translate/data.tsv"
    arguments = ["train", "translate", data, "--out", directory, "--resume", "--threads", 1]
    monkeypatch.setattr(directory_module, "commit_files", commit_then_interrupt)
    assert command(*arguments)[0] == 130
    path = directory / "resume.safetensors"
    path.write_bytes(path.read_bytes()[:-64] + bytes(64))
    assert_rejected(f"{path} is damaged", *arguments)
    assert len(seqloom.load(directory).score(["abc"], ["CBA"])) == 1


def test_load_during_a_save_is_not_reported_as_damage(copy_model, monkeypatch):
    def save_then_read(path, name):
        if name == "weights.safetensors":
            monkeypatch.undo()
            files = directory_module.ModelDirectory(directory)
            files.write_files({name: b"new weights"}, files.read_config())
        return read_committed(path, name)

    directory, read_committed = copy_model(FORMAT_2 / "lm"), directory_module.read_committed
    monkeypatch.setattr(directory_module, "read_committed", save_then_read)
    assert (
        directory_module.ModelDirectory(directory).read_file("weights.safetensors")
        == b"new weights"
    )


@pytest.mark.parametrize(("source", "version"), [(TRANSLATOR, 1), (FORMAT_2 / "translate", 2)])
def test_diagnose_save_keeps_the_format(copy_model, command, tmp_path, source, version):
    edit_settings(directory := copy_model(source), beam=37)
    (data := tmp_path / "dates.tsv").write_text("".join(f"{a}\t{b}\n" for a, b in DATES))
    status, output, _ = command("diagnose", directory, data, "--save", "--json")
    assert (status, read_json(directory / "config.json")["seqloom_format"]) == (0, version)
    expected_beam = json.loads(output)["sweep"]["recommended"]["beam"]
    assert seqloom.load(directory).spec.config.search.beam == expected_beam != 37


def test_init_from_format_1_writes_format_2(copy_model, tmp_path):
    directory, options = copy_model(TRANSLATOR), {"epochs": 1, "learning_rate": 1e-7, "quiet": True}
    model = seqloom.train(
        "translate", DATES, valid=DATES, init=directory, out=tmp_path / "new", **options
    )
    assert model.evaluate(DATES)["exact"] == 100
    assert read_json(tmp_path / "new/config.json")["seqloom_format"] == 2
    assert read_files(directory) == read_files(TRANSLATOR)


def test_damage_error_survives_pickling():
    error = directory_module.DamagedModelError(Path("model/config.json"), "it is missing")
    assert str(pickle.loads(pickle.dumps(error))) == str(error)
