"""Check Piper voices on a graph that returns only noise."""

import json

import numpy as np
import pytest

from seqloom.audio import voices

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")


def test_a_voice_is_deterministic_per_seed_and_leaves_the_global_seed_unchanged(
    tmp_path, monkeypatch
):
    graph = """
        <ir_version: 8, opset_import: ["" : 17]>
        noise (int64[1, N] input, int64[1] input_lengths, float[3] scales) => (float[1, N] output) {
            output = RandomNormalLike <dtype = 1> (input)
        }
    """
    onnx.save(onnx.parser.parse_model(graph), path := tmp_path / "voice.onnx")
    config = {"audio": {"sample_rate": 16_000}, "espeak": {"voice": "en"}, "num_speakers": 1}
    config["phoneme_id_map"] = {"^": [1], "_": [0], "$": [2]}
    (tmp_path / "voice.onnx.json").write_text(json.dumps(config))
    monkeypatch.setattr(voices, "_run_espeak", lambda *_: b"")
    monkeypatch.delattr(onnxruntime, "set_seed")

    def synthesize_samples(seed):
        voice = voices.open_voice(str(path), "en", seed)
        return voice.synthesize_speech("a", np.random.default_rng(0)).samples.tolist()

    assert synthesize_samples(5) == synthesize_samples(5) != synthesize_samples(6)
