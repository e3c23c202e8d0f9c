"""Decodes tags from each token's probabilities. Span tags always form a valid BIO sequence."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from seqloom.data.batching import IndexArray
from seqloom.data.spans import are_span_tags
from seqloom.metrics import Metric
from seqloom.metrics.labels import SpanF1, TagAccuracy
from seqloom.tasks.labelling.backend import Probabilities

_MIN_PROBABILITY = 1e-30


def decode_tags(
    labels: list[str], probabilities: Sequence[Probabilities], offsets: NDArray[np.float32]
) -> list[IndexArray]:
    """Return each sentence's valid tag ids that maximise the sum of log P and `offsets`."""
    if not probabilities:
        return []
    scores = np.log(np.concatenate(probabilities).clip(_MIN_PROBABILITY)) + offsets
    bounds = np.cumsum([0, *map(len, probabilities)])
    best = scores.argmax(1)
    if are_span_tags(labels):
        allowed = _compute_allowed_transitions(labels)
        previous = np.roll(best, 1)
        previous[bounds[:-1][bounds[:-1] < len(best)]] = len(labels)
        # Where the greedy sequence is valid it is optimal, so only the others need Viterbi.
        invalid_indices = np.flatnonzero(~allowed[previous, best])
        for sentence in np.unique(np.searchsorted(bounds, invalid_indices, "right") - 1).tolist():
            tokens = slice(bounds[sentence], bounds[sentence + 1])
            best[tokens] = _run_viterbi(scores[tokens], np.where(allowed, 0, -np.inf))
    return np.split(best, bounds[1:-1])


def _compute_allowed_transitions(labels: list[str]) -> NDArray[np.bool_]:
    """Return a mask [L + 1, L] of valid transitions between `labels`. Row L is the start state."""
    return np.array(
        [
            [tag[0] != "I" or previous in (tag, f"B{tag[1:]}") for tag in labels]
            for previous in [*labels, ""]
        ]
    )


def _run_viterbi(scores: NDArray[np.float32], transitions: NDArray[np.float64]) -> list[int]:
    totals, backpointers = transitions[-1] + scores[0], []
    for row in scores[1:]:
        extended = totals[:, None] + transitions[:-1]
        backpointers.append(extended.argmax(0))
        totals = extended.max(0) + row
    path = [int(totals.argmax())]
    for pointers in reversed(backpointers):
        path.append(int(pointers[path[-1]]))
    return path[::-1]


def choose_tag_metric(labels: list[str]) -> Metric:
    return SpanF1() if are_span_tags(labels) else TagAccuracy()
