"""Creates the training module of a classifier, and scores its validations."""

import logging
from collections import Counter
from collections.abc import Sequence
from functools import partial
from statistics import fmean, median

import numpy as np

from seqloom.data.words import split_words
from seqloom.errors import SeqloomError, format_list, warn
from seqloom.limits import MAX_DOCUMENT_CHARACTERS
from seqloom.metrics.labels import compute_macro_f1, score_labels
from seqloom.tasks.labelling.backend import Probabilities
from seqloom.tasks.labelling.training import (
    LabellingJob,
    LabellingTrainingModule,
    TunedScore,
    create_labelling_module,
)

logger = logging.getLogger(__name__)

# With a label this many times as frequent as the others, accuracy rewards always predicting it.
_IMBALANCE_RATIO = 3
# Each label's probability is then divided by its count to one of these powers.
_PRIOR_EXPONENTS = 0.5, 0.25, 0.75, 0.0, 1.0
_MIN_MINORITY_ROWS_TO_TUNE = 10


def create_training_module(job: LabellingJob) -> LabellingTrainingModule:
    split = job.read_split(MAX_DOCUMENT_CHARACTERS, lambda label: [label], _normalize_text)
    counts = Counter(split.training.targets)
    if unseen := sorted(set(split.validation.targets) - counts.keys()):
        if counts.keys().isdisjoint(split.validation.targets):
            raise SeqloomError(
                f"The training data lack every validation label: {format_list(unseen)}."
            )
        warn(
            f"Only the validation data have these labels, so none is learnt: {format_list(unseen)}."
        )
    max_count, *other_counts = sorted(counts.values(), reverse=True)
    if not other_counts or max_count < _IMBALANCE_RATIO * median(other_counts):
        return create_labelling_module(job, split, counts, "accuracy", _score_accuracy)
    logger.info(
        "The labels are uneven, so the model is chosen by macro F1, and rare labels are favoured."
    )
    return create_labelling_module(job, split, counts, "macro_f1", partial(_tune_macro_f1, counts))


def _normalize_text(text: str) -> str:
    """Return the classifier's input words for `text`, with case and whitespace normalized."""
    return " ".join(word for chunk in text.split() for word in split_words(chunk, by_letter=True))


def _score_accuracy(
    labels: list[str], probabilities: list[Probabilities], references: Sequence[str]
) -> TunedScore:
    predictions = (labels[distribution.argmax()] for distribution in probabilities)
    return TunedScore(100 * fmean(map(str.__eq__, predictions, references, strict=True)))


def _tune_macro_f1(
    label_counts: Counter[str],
    labels: list[str],
    probabilities: list[Probabilities],
    references: Sequence[str],
) -> TunedScore:
    """Return the best macro F1 over `_PRIOR_EXPONENTS`.

    If `references` has fewer than `_MIN_MINORITY_ROWS_TO_TUNE` minority labels, use only the first
    exponent.
    """
    matrix = np.concatenate(probabilities)  # [N, labels]
    log_counts = np.log([max(1, label_counts[label]) for label in labels])

    def score_exponent(exponent: float) -> TunedScore:
        offsets = (-exponent * log_counts).astype(np.float32)
        predictions = [labels[index] for index in (matrix * np.exp(offsets)).argmax(1)]
        return TunedScore(compute_macro_f1(score_labels(predictions, references)).score, offsets)

    if len(references) - max(Counter(references).values()) < _MIN_MINORITY_ROWS_TO_TUNE:
        return score_exponent(_PRIOR_EXPONENTS[0])
    return max(map(score_exponent, _PRIOR_EXPONENTS), key=lambda result: result.score)
