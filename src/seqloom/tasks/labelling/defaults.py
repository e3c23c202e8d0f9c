"""Chooses a classifier's or a tagger's settings from its data and budget. See docs/training.md."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from seqloom.tasks.labelling.spec import LabellingConfig
from seqloom.tasks.training.job import TrainingJob

_LARGE_CORPUS_WORDS = 1_000_000  # with fewer, most of a language's vocabulary never occurs
_MIN_WORDS_FOR_WIDTH_128, _MIN_WORDS_FOR_WIDTH_256 = 300_000, 3_000_000
_MIN_COVERAGE_WITHOUT_SPELLING = 0.6
_MIN_STEPS = 1_000  # word order takes about as many to learn, however small the data
_FLOPS_UTILIZATION = 0.2  # the fraction of the peak rate that these small networks achieve
_MAX_NETWORKS = 6


class CorpusStatistics(NamedTuple):
    """Holds the properties of the training data that the defaults depend on."""

    word_count: int  # of occurrences
    vector_width: int
    coverage: float  # the fraction of the occurrences that have a pretrained vector


def should_tune_vectors(word_count: int) -> bool:
    return word_count >= _LARGE_CORPUS_WORDS


def choose_config(
    corpus: CorpusStatistics, job: TrainingJob[LabellingConfig], fixed: Mapping[str, Any]
) -> LabellingConfig:
    """Complete the `fixed` settings."""
    budget, word_count = job.measure_budget(), corpus.word_count
    is_tagger = job.config_type.labels_each_token
    is_covered = corpus.coverage >= _MIN_COVERAGE_WITHOUT_SPELLING
    width = fixed.get("width", _choose_width(word_count, is_tagger))
    uses_spelling = is_tagger or not (is_covered or fixed.get("architecture") == "mean")
    batch_tokens = round(2.5 * math.sqrt(budget.process_count * word_count), -1)
    batch_tokens = fixed.get("batch_tokens", int(np.clip(batch_tokens, 100, 4_000)))
    if is_tagger:
        epochs = 12
    elif is_covered and not fixed["tune_vectors"]:
        epochs = 10
    else:  # a classifier that trains its word embeddings overfits early
        epochs = 5
    defaults = {
        "width": width,
        "spelling_width": width // 2 if uses_spelling else 0,
        "networks": 2,
        "dropout": 0.3 if word_count < _LARGE_CORPUS_WORDS else 0.15,
        "batch_tokens": batch_tokens,
        "label_smoothing": 0.0,
        "most_epochs": max(epochs, math.ceil(_MIN_STEPS / math.ceil(word_count / batch_tokens))),
    }
    config = job.create_config(defaults, fixed)
    if budget.seconds and "networks" not in fixed:
        macs_per_word = width * (6 * width * config.encoder_layers + corpus.vector_width / 2)
        flops_per_network = 6 * macs_per_word * word_count * config.most_epochs
        network_count = budget.seconds * _FLOPS_UTILIZATION * budget.flops / flops_per_network
        # An even count balances the load of two workers.
        return config.update({"networks": int(np.clip(2 * (network_count // 2), 1, _MAX_NETWORKS))})
    if config.minutes or config.epochs:
        return config
    return config.update({"epochs": config.most_epochs})


def _choose_width(word_count: int, is_tagger: bool) -> int:
    if word_count > _MIN_WORDS_FOR_WIDTH_256:
        return 256
    return 128 if is_tagger or word_count > _MIN_WORDS_FOR_WIDTH_128 else 64
