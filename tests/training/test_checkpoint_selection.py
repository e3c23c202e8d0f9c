"""Checks which validation becomes the best checkpoint, and when a model is reported as weak."""

import math
import random

import pytest

from seqloom.model_directory import ValidationRecord
from seqloom.training.schedule import Baseline, PerplexityBaseline, describe_weak_model, is_new_best


def create_record(score, loss, by_loss=False, metric="score"):
    return ValidationRecord(0, 0, 0, 0, loss, score, by_loss, metric)


def select_index(curve, baseline, by_loss):
    best, records = None, [create_record(score, loss, by_loss) for score, loss in curve]
    for record in records:
        best = record if is_new_best(record, best, baseline) else best
    return records.index(best)


@pytest.mark.parametrize(
    ("baseline_score", "example_count", "by_loss", "curve", "expected_index"),
    [
        pytest.param(0, 100, False, [(1, 3), (0, 2), (0, 1.5)], 2, id="one lucky exact match"),
        pytest.param(0.3, 1500, False, [(1.2, 6), (0.9, 5), (1.0, 4.6)], 2, id="BLEU near 0"),
        pytest.param(0, 60, False, [(2, 3), (-30, 2), (-8, 1.4)], 2, id="almost empty transcripts"),
        pytest.param(9, 100, False, [(12, 4), (8, 3), (10, 2.8)], 2, id="one generic caption"),
        pytest.param(60, 500, False, [(60, 0.9), (57, 0.8), (59, 0.7)], 2, id="majority label"),
        pytest.param(0, 20, True, [(0, 0.4), (15, 0.5), (14, 0.7)], 1, id="all O, least loss"),
        pytest.param(50, 40, True, [(52, 0.68), (90, 0.8)], 1, id="priors, least loss"),
        pytest.param(0, 30, True, [(3, 0.7), (70, 1.6), (72, 1.2)], 2, id="silent detector"),
        pytest.param(0, 500, False, [(40, 1), (62, 1.2), (60, 0.9)], 1, id="the score ranks"),
        pytest.param(50, 100, True, [(80, 0.5), (83, 0.7), (79, 0.4)], 2, id="the loss ranks"),
        pytest.param(0, 100, False, [(0, 3), (0, 2), (0, 2.5)], 1, id="overfitting at 0"),
        pytest.param(50, 100, True, [(85, 0.9), (50, 0.69)], 0, id="collapse to priors"),
    ],
)
def test_degenerate_checkpoint_is_not_selected(
    baseline_score, example_count, by_loss, curve, expected_index
):
    baseline = Baseline("", baseline_score, example_count)
    assert select_index(curve, baseline, by_loss) == expected_index


def test_lowest_perplexity_is_selected():
    rng = random.Random(0)
    for _ in range(300):
        losses = [rng.uniform(1, 4) for _ in range(6)]
        curve, baseline = [(math.exp(x), x) for x in losses], PerplexityBaseline("", 12, 50)
        assert select_index(curve, baseline, True) == losses.index(min(losses))


def test_scores_of_different_metrics_are_not_compared():
    best, baseline = create_record(40, 1.0, metric="word_accuracy"), Baseline("", 0, 100)
    assert not is_new_best(create_record(70, 1.1, metric="character_accuracy"), best, baseline)
    assert is_new_best(create_record(30, 0.9, metric="character_accuracy"), best, baseline)


def test_the_warning_allows_for_sampling_error():
    record = create_record(58, 1)
    assert "no better than a rule" in describe_weak_model(record, Baseline("a rule", 58, 100))
    assert "not clearly better" in describe_weak_model(record, Baseline("a rule", 50, 100))
    assert describe_weak_model(record, Baseline("a rule", 50, 1_000)) is None
