"""Check confidence intervals and paired significance tests."""

import json
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import sacrebleu
from sacrebleu.significance import _bootstrap_resample, estimate_ci
from scoring_samples import generate_systems

import seqloom
from seqloom.metrics import Bleu, ChrF


def test_bootstrap_intervals_match_sacrebleu(monkeypatch):
    monkeypatch.setattr("seqloom.metrics.resampling._MAX_BLOCK_WEIGHTS", 1_000)
    first, second, references = generate_systems(51, seed=0)
    systems, metrics = {"a": first, "b": second}, [Bleu(), "chrf"]
    results = seqloom.compare(systems, references, metrics=metrics, resamples=200)
    peers = product(systems.values(), [sacrebleu.BLEU(), sacrebleu.CHRF()])
    for result, (outputs, peer) in zip(results, peers, strict=True):
        counts = peer._extract_corpus_statistics(outputs, [references])
        resampled = [score.score for score in _bootstrap_resample(counts, peer, 200)[1]]
        low, high = result.interval
        assert (high - low) / 2 == pytest.approx(estimate_ci(np.array(resampled))[1], abs=1e-3)
        assert low < result.score < high


def test_randomization_p_value_matches_enumeration():
    first, second, references = generate_systems(8, seed=1, error_rates=(0.2, 0.35))
    metric = ChrF()
    a, b = (metric.counts(outputs, zip(references)) for outputs in (first, second))
    differences = [
        abs(metric.formula(np.where(s, a, b).sum(0)) - metric.formula(np.where(s, b, a).sum(0)))
        for s in np.array(list(product([0, 1], repeat=8)))[..., None]
    ]
    exact = np.mean(np.array(differences) >= differences[0] - 1e-9)
    assert 0.02 < exact < 0.5
    settings = {"metrics": metric, "test": "randomization", "resamples": 5_000}
    results = seqloom.compare({"a": first, "b": second}, references, **settings)
    assert results[1].p_value == pytest.approx(exact, abs=0.015)


@pytest.mark.parametrize("test", ["bootstrap", "randomization"])
def test_p_values_detect_differences_with_few_false_positives(test):
    *equivalent, worse, references = generate_systems(100, seed=2, error_rates=[0.3] * 41 + [0.5])
    systems = dict(enumerate([equivalent[0], equivalent[0], worse]))
    results = seqloom.compare(systems, references, test=test, resamples=199)
    assert [result.p_value for result in results] == [None, 1, 1 / 200]
    null_p_values = [
        seqloom.compare({"a": a, "b": b}, references, test=test, resamples=199)[1].p_value
        for a, b in zip(equivalent[1::2], equivalent[2::2], strict=True)
    ]
    assert sum(p < 0.05 for p in null_p_values) <= 3
    assert 0.3 < np.mean(null_p_values) < 0.7


def test_several_systems_are_compared_by_default(command):
    arguments = ["score", "out.txt", "ref.txt", "--ref", "ref.txt", "--json"]
    baseline, other = json.loads(command(*arguments)[1])
    assert (baseline["system"], "p_value" in baseline) == ("out.txt", False)
    expected = seqloom.compare([Path("out.txt"), Path("ref.txt")], Path("ref.txt"))
    assert (tuple(baseline["interval"]), other["p_value"]) == (
        expected[0].interval,
        expected[1].p_value,
    )
    assert "interval" not in command(*arguments, "--no-intervals")[1]
