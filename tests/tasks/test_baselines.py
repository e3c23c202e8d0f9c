"""Checks each task's trivial baseline, and the warning about a model that does not exceed it."""

import json
import math
import random
from collections import Counter

import numpy as np
import pytest
import sacrebleu
import soundfile
from PIL import Image
from pycocoevalcap.cider.cider import Cider

import seqloom
from seqloom.data.tunes import TUNE, other_tune, performance
from seqloom.tasks.translate.training import TranslationTrainingModule
from seqloom.training.module import ValidationResult

TINY = {"epochs": 1, "width": 8, "networks": 1, "threads": 1, "quiet": True}
UNTRAINED = TINY | {"learning_rate": 1e-6}


def test_trainer_ignores_an_early_score_within_sampling_error(table, tmp_path, monkeypatch):
    validations = (
        ValidationResult(2.0 if index == 1 else 0.0, 10.0 - index) for index in range(10)
    )
    monkeypatch.setattr(TranslationTrainingModule, "run_validation", lambda *_: next(validations))
    seqloom.train("translate", table, out=tmp_path, **TINY)
    state = json.loads((tmp_path / "training.json").read_text())["position"]
    assert len(state["history"]) > 2
    assert state["best"] == state["history"][-1]


def test_the_command_warns_even_if_quiet(command, tmp_path):
    rows = [(f"w{index}", f"w{index}") for index in range(60)]
    (path := tmp_path / "copies.tsv").write_text("".join(f"{a}\t{b}\n" for a, b in rows))
    flags = "--no-header", "--epochs", 1, "--threads", 1, "--quiet", "--out", tmp_path / "model"
    status, _, messages = command("train", "translate", path, *flags)
    assert status == 0
    assert "seqloom: warning: The model is no better than copying the input" in messages
    assert "against 100.0" in messages


def test_a_useful_model_gets_no_warning(tmp_path, caplog):
    rows = [(f"it is {word} today", word) for word in ["good", "bad"] * 30]
    seqloom.train("classify", rows, valid=rows, out=tmp_path, **TINY | {"epochs": 30})
    assert not caplog.messages


def test_the_constant_baseline_is_the_most_frequent_training_output(tmp_path, caplog):
    frequent, rare = "it is a fine day", "we are all at home"
    rows = [(str(index), frequent if index % 3 else rare) for index in range(30)]
    validation = [("x", frequent), ("y", rare), ("z", rare)]
    options = UNTRAINED | {"target_units": "characters"}
    seqloom.train("translate", rows, valid=validation, out=tmp_path, **options)
    expected = sacrebleu.corpus_chrf([frequent] * 3, [[frequent, rare, rare]]).score
    assert f"always writing {frequent!r}" in caplog.text
    assert f"against {expected:.1f}, on 3 examples" in caplog.text


def test_classifier_baseline_predicts_the_majority_label(tmp_path, caplog):
    rows = [(f"text number {index}", "yes" if index % 3 else "no") for index in range(30)]
    seqloom.train("classify", rows, valid=rows[:8], out=tmp_path, **UNTRAINED)
    assert "better than always predicting 'yes'" in caplog.text
    assert "against 62.5" in caplog.text


@pytest.mark.parametrize(("tags", "expected"), [("O O O B-X", "0.0"), ("N N N V", "75.0")])
def test_tagger_baseline_predicts_the_most_frequent_tag(tmp_path, caplog, tags, expected):
    sentence = "".join(f"word\t{tag}\n" for tag in tags.split())
    (path := tmp_path / "tags.conll").write_text("\n".join([sentence] * 10))
    seqloom.train("tag", path, valid=path, out=tmp_path / "model", **UNTRAINED)
    assert f"better than always predicting {tags[0]!r}" in caplog.text
    assert f"against {expected}" in caplog.text


def test_language_model_baseline_is_the_unigram_perplexity(tmp_path, caplog):
    rng = random.Random(0)
    lines = ["".join(rng.choices("abcdefgh", range(1, 9), k=12)) for _ in range(60)]
    training, validation = lines[:50], lines[50:]
    seqloom.train("lm", training, valid=validation, out=tmp_path, **UNTRAINED)
    counts = Counter("\n".join(training) + "\n")
    log_probs = [math.log(counts[c] / counts.total()) for c in "\n".join(validation) + "\n"]
    assert "better than a unigram model" in caplog.text
    assert f"against {math.exp(-sum(log_probs) / len(log_probs)):.1f}" in caplog.text


def test_caption_baseline_matches_pycocoevalcap(tmp_path, caplog):
    captions = ["a red square", "a red square", "a blue circle", "one green line"]
    for index in range(len(captions)):
        Image.new("RGB", (32, 32), "white").save(tmp_path / f"{index}.png")
    rows = [(str(tmp_path / f"{index}.png"), text) for index, text in enumerate(captions)]
    seqloom.train("caption", rows, valid=rows, out=tmp_path / "m", backbone="pixels", **UNTRAINED)
    references = {index: [text] for index, text in enumerate(captions)}
    expected, _ = Cider().compute_score(references, dict.fromkeys(references, captions[:1]))
    assert "better than always writing 'a red square'" in caplog.text
    assert f"against {100 * expected:.1f}" in caplog.text


def test_speech_baseline_is_the_empty_transcript(tmp_path, caplog):
    rng, rows = np.random.default_rng(0), []
    for index, text in enumerate(["do re mi"] * 6 + ["a", "u"]):
        soundfile.write(path := tmp_path / f"{index}.wav", rng.normal(0, 0.1, 16_000), 16_000)
        rows.append((str(path), text))
    options = {"epochs": 1, "width": 32, "learning_rate": 1e-6, "threads": 1, "quiet": True}
    seqloom.train("speech", rows[:6], valid=rows[6:], out=tmp_path / "m", **options)
    assert "better than an empty transcript" in caplog.text
    assert "against 0.0" in caplog.text


def test_trigger_baseline_is_a_detector_without_detections(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr("seqloom.training.schedule._VALIDATION_COUNT", 1)
    monkeypatch.setattr("seqloom.tasks.trigger.training._MIN_VALIDATION_STREAMS", 100)
    rng = np.random.default_rng(0)
    (positives := tmp_path / "tune").mkdir()
    for index in range(12):
        soundfile.write(positives / f"{index}.wav", performance([TUNE], rng)[0], 16_000)
    samples, _ = performance([other_tune(rng) for _ in range(60)], rng)
    soundfile.write(negatives := tmp_path / "others.wav", samples, 16_000)
    options = {"epochs": 1, "width": 8, "learning_rate": 1e-6, "threads": 1, "quiet": True}
    seqloom.train("trigger", positives, negatives=negatives, out=tmp_path / "m", **options)
    assert "better than a detector that never fires" in caplog.text
