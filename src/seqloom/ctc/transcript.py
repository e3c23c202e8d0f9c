"""Define the results of decoding and alignment."""

import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from numpy.typing import NDArray

from seqloom.ctc.labels import Labels


@dataclass(frozen=True)
class Word:
    """Hold a word and the range of its frames."""

    text: str
    start: int  # the first frame
    end: int  # one past the last frame
    confidence: float  # the minimum, over its labels, of each label's peak probability


@dataclass(frozen=True)
class Transcript:
    """Hold a text and its scores. The words are computed on first access."""

    text: str
    log_prob: float  # under the network alone, summed over the alignments that were not pruned
    score: float  # including the language model and hotwords
    _find_words: Callable[[], list[Word]] = field(repr=False, compare=False)

    @cached_property
    def words(self) -> list[Word]:
        return self._find_words()


def collect_words(steps: NDArray[Any], labels: Labels) -> list[Word]:
    """Decode `steps`, a sequence of `records.STEP` records, into words."""
    words: list[Word] = []
    is_inside_word = False
    for label, start, end, peak_prob in steps[["label", "start", "end", "peak_prob"]].tolist():
        for index, piece in enumerate(labels.spellings[label].split(" ")):
            is_inside_word = is_inside_word and labels.has_spaces and index == 0
            if piece:
                head = words.pop() if is_inside_word else Word("", start, end, peak_prob)
                text = unicodedata.normalize("NFC", head.text + piece)
                words.append(Word(text, head.start, end, min(head.confidence, peak_prob)))
                is_inside_word = True
    return words
