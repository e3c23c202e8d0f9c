"""ONNX Runtime against torch, at other batch sizes and lengths than the export saw."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from safetensors.numpy import load_file, save_file

import seqloom
from seqloom.data.tokenizer import END

FIXTURES = Path(__file__).parent.parent / "fixtures"
WORDS = [["ab"], ["abcdea", "b", "cab", "eeeeeeeeeeeeeeeeeeee", "da"]]


def export_and_open(directory, tmp_path):
    seqloom.export(directory, path := tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(path)
    names = json.loads(session.get_modelmeta().custom_metadata_map["outputs"])
    return lambda *inputs: session.run(None, seqloom.onnx_inputs(directory, *inputs))[0], names


def assert_same_scores(log_probs, names, predictions):
    for rows, prediction in zip(log_probs, predictions, strict=True):
        ids = [*map(names.index, prediction.tokens), END]
        assert rows[np.arange(len(ids)), ids] == pytest.approx(prediction.token_log_probs, abs=1e-4)


@pytest.mark.parametrize(
    "settings",
    [
        {"networks": 2, "copy": True},
        {"architecture": "gru", "attention": "none", "reverse_source": True, "common_tokens": 6},
        {"architecture": "transformer"},
    ],
)
def test_exported_translator_gives_the_same_scores(reversals, tmp_path, settings):
    options = {"width": 16, "networks": 1, "epochs": 1, "threads": 1, "quiet": True} | settings
    rows = [(word, word[::-1]) for word, _ in reversals[:60]]
    model = seqloom.train("translate", rows, out=tmp_path / "m", **options)
    run_graph, names = export_and_open(tmp_path / "m", tmp_path)
    for words in WORDS:
        outputs = [word[:7] for word in words]
        assert_same_scores(run_graph(words, outputs), names, model.score(words, outputs))
    assert np.exp(run_graph(["ab"], [""])).sum(2) == pytest.approx(1, abs=1e-4)


def test_exported_language_model_gives_the_same_scores(tmp_path):
    directory = FIXTURES / "format-1-tasks/lm"
    run_graph, names = export_and_open(directory, tmp_path)
    for words in WORDS:
        assert_same_scores(run_graph(words), names, seqloom.load(directory).score(words))


def copy_with_offsets(task, tmp_path):
    """Return a copy of a fixture whose label offsets are distinct and not zero."""
    directory = shutil.copytree(FIXTURES / "format-1-tasks" / task, tmp_path / "model")
    weights = load_file(directory / "weights.safetensors")
    rng = np.random.default_rng(0)
    for name in [name for name in weights if name.endswith(".offsets")]:
        weights[name] = rng.normal(size=weights[name].shape).astype(np.float32)
    save_file(weights, directory / "weights.safetensors")
    assert np.ptp(seqloom.load(directory).ensemble.offsets) > 0.1
    return directory


def test_exported_classifier_applies_label_offsets(tmp_path):
    directory = copy_with_offsets("classify", tmp_path)
    run_graph, names = export_and_open(directory, tmp_path)
    for texts in (["good"], ["the meal was not good at all", "Bad!", "an unheard-of word"]):
        results = seqloom.load(directory).classify(texts)
        expected = np.array([[result.probabilities[name] for name in names] for result in results])
        assert np.exp(run_graph(texts)[:, 0]) == pytest.approx(expected, abs=1e-5)


def test_exported_tagger_applies_label_offsets(tmp_path):
    directory = copy_with_offsets("tag", tmp_path)
    run_graph, _ = export_and_open(directory, tmp_path)
    ensemble = seqloom.load(directory).ensemble
    for texts in (["Ada"], ["Ada went to Paris with Bartholomew", "to Rome", "Zed"]):
        for actual, probabilities in zip(
            run_graph(texts), ensemble.compute_probabilities(texts), strict=True
        ):
            weighted = probabilities * np.exp(ensemble.offsets)
            expected = weighted / weighted.sum(1, keepdims=True)
            assert np.exp(actual[: len(expected)]) == pytest.approx(expected, abs=1e-5)


def test_exported_speech_model_gives_the_same_frames(tmp_path):
    directory, rng = FIXTURES / "format-1-tasks/speech", np.random.default_rng(0)
    run_graph, _ = export_and_open(directory, tmp_path)
    backend = seqloom.load(directory).generator.backend
    for sizes in ([900], [20_001, 700, 8_000]):
        clips = [rng.normal(size=size).astype(np.float32) for size in sizes]
        for actual, clip in zip(
            run_graph([(clip, backend.rate) for clip in clips]), clips, strict=True
        ):
            with torch.no_grad():
                expected = backend.compute_log_probs(clip)
            assert np.exp(actual[: len(expected)]) == pytest.approx(np.exp(expected), abs=1e-4)


def test_a_rejected_export_writes_no_file(command, model_directory, tmp_path):
    (existing_path := tmp_path / "data.tsv").write_text("a\tb\n")
    status, _, message = command("export", model_directory, "--out", existing_path)
    assert (status, ".onnx" in message) == (2, True)
    status, _, message = command("export", FIXTURES / "format-1/gru", "--out", tmp_path / "a.onnx")
    assert (status, "Additive" in message) == (2, True)
    assert (list(tmp_path.iterdir()), existing_path.read_text()) == ([existing_path], "a\tb\n")
