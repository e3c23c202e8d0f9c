"""Check each demo's stated effect, with a reduced budget that is fixed in epochs."""

import random
import re

import pytest

import seqloom
from seqloom.data.dates import generate_dated_lines
from seqloom.data.visits import generate_visits


@pytest.fixture
def run_demo(command, monkeypatch, tmp_path):
    """Return a function that runs a demo with overridden constants, and returns its output."""

    def run_with_constants(name, **constants):
        for constant, value in constants.items():
            monkeypatch.setattr(f"seqloom.demos.{name}.{constant}", value)
        status, output, messages = command("demo", name, "--out", tmp_path, "--threads", 1)
        assert status == 0, messages
        print(output)  # pytest shows it if an assertion fails
        return output

    return run_with_constants


def parse_numbers(output, prefix):
    """Return the numbers that follow the pattern `prefix`, which must start exactly one line."""
    (line,) = re.findall(rf"(?m)^ *{prefix} (.*)", output)
    return [float(number) for number in re.findall(r"\d+(?:\.\d+)?", line.replace(",", ""))]


def test_dates_model_converts_unseen_lines(run_demo, monkeypatch, tmp_path):
    train = seqloom.train
    budget = {"minutes": None, "epochs": 4, "width": 64, "networks": 1, "batch_tokens": 1_000}
    budget |= {"encoder_layers": 1, "decoder_layers": 1, "learning_rate": 0.01, "dropout": 0.0}
    monkeypatch.setattr(seqloom, "train", lambda *data, **options: train(*data, **options | budget))
    output = run_demo("dates", _TRAINING_LINES=3_000, _TEST_LINES=150)
    assert parse_numbers(output, "Exactly right on 150 unseen lines:")[0] > 80
    assert (tmp_path / "attention.png").exists()


def test_attention_improves_accuracy_and_aligns_fields(run_demo, tmp_path):
    output = run_demo("attention", _TEST_LINES=150, _VALIDATION_LINES=20, _EPOCHS=4)
    parameter_count, *scores = parse_numbers(output, "additive")
    baseline_parameter_count, *baseline_scores = parse_numbers(output, "none")
    assert 40_000 < baseline_parameter_count < parameter_count < 50_000
    for score, baseline_score in zip(scores, baseline_scores, strict=True):
        assert score > baseline_score + 20
    for index, field in enumerate(["year", "month", "day"]):
        weights = parse_numbers(output, field)
        assert weights[index] > sum(weights) / 2
    assert (tmp_path / "attention.png").exists()


def test_beam_search_removes_greedy_search_errors(run_demo, tmp_path):
    output = run_demo("beam")
    search_table, alpha_table = output.split("Outputs are ranked")
    greedy_accuracy, _, greedy_errors, _ = parse_numbers(search_table, "1")
    beam_accuracy, _, beam_errors, _ = parse_numbers(search_table, "3")
    assert beam_accuracy > greedy_accuracy + 50
    assert greedy_errors > beam_errors == 0
    unnormalized, _, normalized = (parse_numbers(alpha_table, alpha) for alpha in ("0", "0.7", "1"))
    assert unnormalized[0] >= max(95, normalized[0])  # on clean data, alpha 0 finds the mode
    assert normalized[1] > unnormalized[1]  # on noisy data, alpha 1 keeps the phrase more often
    assert (tmp_path / "diagnosis.html").exists()


def test_frozen_vectors_generalize_and_lstm_handles_negation(run_demo, tmp_path):
    output = run_demo("sentiment", _SEEDS=(1,))
    frozen, tuned, untrained = (
        parse_numbers(output, f"LSTM, {kind} vectors") for kind in ("frozen", "tuned", "random")
    )
    assert frozen[0] > 90
    assert frozen[0] >= tuned[0]
    assert untrained[0] < 65
    assert min(parse_numbers(output, "mean of frozen vectors")) < 65 < min(frozen)
    assert (tmp_path / "mean-of-frozen-vectors-1").exists()


def test_detector_fires_at_end_of_each_tune(run_demo, tmp_path):
    pytest.importorskip("onnxruntime")
    output = run_demo("trigger", _EPOCHS=12)
    end_times = parse_numbers(output, "In a new stream, the tune ends at")
    assert len(end_times) == 3
    assert parse_numbers(output, "Fed .* fired at") == pytest.approx(end_times, abs=0.3)
    assert (tmp_path / "trigger.png").exists()


def test_captioner_describes_unseen_images(run_demo, tmp_path):
    output = run_demo("caption")
    assert parse_numbers(output, "Exactly right for")[0] > 90
    assert {"attention.png", "gallery.html"} <= {path.name for path in tmp_path.iterdir()}


def test_demo_with_fixed_budget_rejects_minutes(command):
    status, _, messages = command("demo", "beam", "--minutes", 1)
    assert status == 2
    assert "--minutes is not supported by the beam demo." in messages


def test_date_field_offsets_match_text():
    for line in generate_dated_lines(200, seed=0):
        for (date, field), span in line.iso_fields.items():
            text = line.text[line.fields[date, field]].rstrip("stndrh")
            assert not text.isdigit() or int(text) == int(line.iso[span])
            assert text.isdigit() or field == "month"


@pytest.mark.parametrize("noisy", [False, True])
def test_toy_translation_probabilities_sum_to_one(noisy):
    for visit in generate_visits(random.Random(0))[:30]:
        assert sum(visit.get_translation_probabilities(noisy=noisy).values()) == pytest.approx(1)
