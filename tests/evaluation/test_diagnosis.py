import json
import math
import shutil

import pytest

import seqloom
from seqloom import SeqloomError
from seqloom.evaluation.diagnosis.results import Trial
from seqloom.evaluation.diagnosis.sweep import select_trial
from seqloom.evaluation.verdict import classify_error


@pytest.fixture(scope="module")
def translator(tmp_path_factory):
    """Train a model that gives any input "a x" (.3), "a y" (.25), "b" (.4) or "c" (.05)."""
    outputs = ["a x"] * 6 + ["a y"] * 5 + ["b"] * 8 + ["c"]
    rows = [(source, output) for source in ("p", "q", "pq", "qp") for output in outputs]
    settings = {"target_units": "symbols", "label_smoothing": 0.0, "dropout": 0.0, "networks": 1}
    settings |= {"epochs": 40, "batch_tokens": 500, "threads": 1}
    out = tmp_path_factory.mktemp("trap")
    return seqloom.train("translate", rows, valid=rows, out=out, quiet=True, **settings)


def test_verdict_compares_scores_within_tolerance():
    scores = [(-2.1, -2.5), (-3.0, -2.2), (-1.8, -1.9), (-4.0, -3.1), (-2.6, -2.4)]
    scores += [(-3.3, -2.9), (-1.5, -2.6), (-2.9, -2.0), (-3.8, -3.5), (-2.2, -2.1)]
    verdicts = [classify_error(*pair) for pair in scores]
    assert (verdicts.count("search"), verdicts.count("model")) == (3, 7)
    assert classify_error(-2.0, -2.00001) == classify_error(-2.00001, -2.0) == "tie"


def test_each_error_gets_its_verdict(translator):
    rows = [("p", "c"), ("p", "b"), ("q", "a y"), ("pq", "a Ж"), ("qp", "a " * 400), ("pp", "a x")]
    diagnosis = translator.diagnose(rows, beam=1, alpha=0, sweep=False)
    verdicts = [(mistake.case.line, mistake.verdict) for mistake in diagnosis.mistakes]
    assert verdicts == [(1, "search"), (3, "model"), (4, "unwritable"), (5, "too_long")]
    first = diagnosis.mistakes[0]
    assert (first.reference, math.exp(first.reference_score)) == ("b", pytest.approx(0.4, abs=0.03))
    assert translator.diagnose(rows, beam=3, alpha=0, sweep=False).verdicts["search"] == 0


def test_verdict_depends_on_alpha(translator):
    # log .3 / 3 beats log .4 / 2, though .3 is less than .4.
    (mistake,) = translator.diagnose([("p", "b")], beam=1, alpha=1, sweep=False).mistakes
    assert mistake.verdict == "model"


def test_exact_search_detects_greedy_search_errors(translator):
    rows = [("p", "c"), ("q", "c")]
    exact = translator.diagnose(rows, beam=1, alpha=0, sweep=False, exact=True).exact
    assert (exact.inputs, exact.missed, exact.empty, exact.unproved) == (2, 2, 0, 0)
    assert translator.diagnose(rows, beam=3, alpha=0, sweep=False, exact=True).exact.missed == 0
    exact = translator.diagnose(rows, beam=1, sweep=False, exact=True, nodes=1).exact
    assert (exact.unproved, exact.score) == (2, None)


def test_saved_recommendation_changes_predictions(translator, command, tmp_path):
    directory = shutil.copytree(translator.context.directory.path, tmp_path / "model")
    seqloom.load(directory).save_search(beam=1, alpha=1.0)
    assert command("predict", directory, stdin=b"p\n")[1] == "a x\n"
    (data := tmp_path / "valid.tsv").write_text("p\tb\nq\tb\n")
    status, output, _ = command("diagnose", directory, data, "--save", "--json")
    best = json.loads(output)["sweep"]["recommended"]
    assert (status, best["beam"], best["score"], best["length_ratio"]) == (0, 2, 100, 1)
    assert command("predict", directory, stdin=b"p\n")[1] == "b\n"
    assert f"alpha = {best['alpha']}" in (directory / "settings.toml").read_text()
    status, _, messages = command("diagnose", directory, data, "--save", "--with", directory)
    assert status == 2
    assert "has no directory of its own" in messages


def test_command_prints_verdict_percentages_and_advice(translator, command, tmp_path):
    (data := tmp_path / "valid.tsv").write_text("p\tb\nq\tb\npq\tc\x1b[2J\n")
    flags = ["--beam", 1, "--alpha", 0, "--exact"]
    status, output, _ = command("diagnose", translator.context.name, data, *flags)
    assert status == 0
    assert "66.7%  search error" in output
    assert "widen the beam" in output.partition("Advice")[2]
    assert "\x1b" not in output


def test_report_cannot_overwrite_data_file(translator, command, tmp_path):
    (data := tmp_path / "valid.tsv").write_text("p\tb\n")
    status, _, messages = command("diagnose", translator.context.name, data, "--report", data)
    assert status == 2
    assert "must end in .html" in messages
    assert data.read_text() == "p\tb\n"


def test_node_budget_requires_exact_search(translator):
    with pytest.raises(SeqloomError, match="add --exact"):
        translator.diagnose([("p", "b")], nodes=5)


def test_sweep_selects_narrowest_beam_within_tolerance():
    trials = [Trial(2, 0.7, 30, 1, 1), Trial(5, 0, 30.5, 1, 2), Trial(5, 0.4, 30.5, 1, 2)]
    assert select_trial([*trials, Trial(10, 1, 30.55, 1, 4)], alpha=0.7) == trials[2]
    assert select_trial([*trials, Trial(10, 1, 31, 1, 4)], alpha=0.7).beam == 10
