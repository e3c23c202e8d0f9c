"""The metrics that rank speech models and their settings."""

from collections.abc import Sequence

from seqloom.metrics import ErrorRate, Metric
from seqloom.metrics.base import CountArray, FloatArray


class _Accuracy(ErrorRate):
    """Computes 100 minus the error rate, so that higher is better."""

    def __init__(self, *, characters: bool) -> None:
        super().__init__(characters=characters)
        self.name = "character_accuracy" if characters else "word_accuracy"

    def compute_scores(self, totals: CountArray) -> FloatArray:
        return 100 - super().compute_scores(totals)


def select_summary_metric(symbols: Sequence[str]) -> Metric:
    """Return the metric for reports and sweeps: by character if the model generates no spaces."""
    has_words = any(" " in symbol or symbol in "|▁" for symbol in symbols if symbol)
    return _Accuracy(characters=not has_words)


def select_checkpoint_metric(units: tuple[str, ...]) -> Metric:
    """Return the metric that ranks checkpoints: by character unless the units are whole words.

    While a model misspells most words, its WER is over 100, and an empty output's is exactly 100.
    """
    return _Accuracy(characters=units != ("symbols",))
