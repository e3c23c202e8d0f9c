"""Analyse errors by input length, by confusion and by repetition."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from rapidfuzz.distance import Levenshtein

from seqloom.evaluation.results import Case, score_cases
from seqloom.metrics import Metric

# Each token includes its leading space, so that concatenating the tokens restores the text.
_TOKEN_PATTERNS = {
    "characters": re.compile(".[\u0300-\u036f]*"),
    "symbols": re.compile(r" ?[^ ]+"),
    "words": re.compile(r' ?(?:[.,!?;:"()]|[^ .,!?;:"()]+)'),
}
_MAX_CONFUSION_TOKENS = 3  # a longer difference is a paraphrase, which rarely recurs
_MAX_CONFUSIONS, _MAX_LENGTH_BUCKETS = 15, 6
_MIN_MEAN_WORDS = 3  # shorter inputs are measured in characters
_REPETITION_PATTERN = re.compile(r"(.{1,60}?)\1+", re.DOTALL)
_MIN_EXCESS_REPEATED_TOKENS = {"characters": 4, "symbols": 3, "words": 2}


class AlignedSegment(NamedTuple):
    """A segment holds consecutive reference tokens and the output tokens aligned with them."""

    reference_tokens: list[str]
    output_tokens: list[str]
    is_equal: bool

    @property
    def length(self) -> int:
        return max(len(self.reference_tokens), len(self.output_tokens))


@dataclass(frozen=True)
class Confusion:
    """A confusion holds a reference text, the output in its position, and their frequency."""

    reference: str  # empty for an insertion
    output: str  # empty for a deletion
    count: int

    def to_dict(self) -> dict[str, Any]:
        return {"wanted": self.reference, "written": self.output, "count": self.count}


@dataclass(frozen=True)
class LengthBucket:
    """A bucket holds the scores of the inputs whose lengths are in one range."""

    min_length: int
    max_length: int
    unit: str
    input_count: int
    score: float  # by the evaluation's primary metric
    exact_match: float  # in percent

    @property
    def label(self) -> str:
        if self.min_length == self.max_length:
            return f"{self.min_length}"
        return f"{self.min_length}-{self.max_length}"

    def to_dict(self) -> dict[str, Any]:
        return {
            "shortest": self.min_length,
            "longest": self.max_length,
            "unit": self.unit,
            "inputs": self.input_count,
            "score": self.score,
            "exact": self.exact_match,
        }


def find_nearest_reference(case: Case) -> str:
    """Return the reference with the lowest character edit distance from the output."""
    return min(case.references, key=lambda text: Levenshtein.distance(text, case.output.text))


def align_texts(reference: str, output: str, units: str) -> Iterator[AlignedSegment]:
    """Yield alternating equal and unequal segments of `reference` and `output`."""
    reference_tokens, output_tokens = _split_tokens(reference, units), _split_tokens(output, units)
    opcodes = Levenshtein.opcodes(*_encode_as_strings(reference_tokens, output_tokens))
    for is_equal, group in groupby(opcodes, lambda opcode: opcode.tag == "equal"):
        run = list(group)
        yield AlignedSegment(
            reference_tokens[run[0].src_start : run[-1].src_end],
            output_tokens[run[0].dest_start : run[-1].dest_end],
            is_equal,
        )


def count_confusions(cases: Sequence[Case], units: str) -> list[Confusion]:
    """Return the most frequent short differences from the nearest references."""
    counts = Counter(
        (_format_tokens(segment.reference_tokens), _format_tokens(segment.output_tokens))
        for case in cases
        if not case.is_correct
        for segment in align_texts(find_nearest_reference(case), case.output.text, units)
        if not segment.is_equal and segment.length <= _MAX_CONFUSION_TOKENS
    )
    return [Confusion(*texts, count) for texts, count in counts.most_common(_MAX_CONFUSIONS)]


def has_repetition(case: Case, units: str) -> bool:
    """Return whether the output has a longer consecutive repetition than any reference."""
    if case.is_correct:
        return False
    reference_count = max(_count_repeated_tokens(text, units) for text in case.references)
    output_count = _count_repeated_tokens(case.output.text, units)
    return output_count >= reference_count + _MIN_EXCESS_REPEATED_TOKENS[units]


def compute_length_ratio(cases: Sequence[Case], units: str) -> float:
    """Divide the total output length by the total of each case's mean reference length."""
    output_length = sum(len(_split_tokens(case.output.text, units)) for case in cases)
    reference_length = sum(
        fmean(len(_split_tokens(text, units)) for text in case.references) for case in cases
    )
    return output_length / reference_length


def score_by_length(cases: Sequence[Case], metric: Metric) -> list[LengthBucket]:
    """Score `cases` in input-length buckets of approximately equal size."""
    lengths, unit = _measure_input_lengths(cases)
    quantiles = np.linspace(0, 1, _MAX_LENGTH_BUCKETS + 1)[1:]
    max_lengths = np.unique(np.quantile(lengths, quantiles, method="lower"))
    bucket_indices, buckets = np.searchsorted(max_lengths, lengths), []
    for bucket_index, max_length in enumerate(max_lengths.tolist()):
        indices = np.flatnonzero(bucket_indices == bucket_index)
        bucket_cases = [cases[index] for index in indices.tolist()]
        buckets.append(
            LengthBucket(
                min_length=int(lengths[indices].min()),
                max_length=max_length,
                unit=unit,
                input_count=len(indices),
                score=score_cases(metric, bucket_cases).score,
                exact_match=100 * fmean(case.is_correct for case in bucket_cases),
            )
        )
    return buckets


def _measure_input_lengths(cases: Sequence[Case]) -> tuple[np.ndarray, str]:
    """Return the input lengths [cases] and their unit."""
    if hasattr(cases[0].output, "seconds"):
        return np.array([math.ceil(case.output.seconds) for case in cases]), "seconds"
    word_counts = np.array([len(case.input.split()) for case in cases])
    if word_counts.mean() < _MIN_MEAN_WORDS:
        return np.array([len(case.input) for case in cases]), "characters"
    return word_counts, "words"


def _split_tokens(text: str, units: str) -> list[str]:
    return _TOKEN_PATTERNS[units].findall(text)


def _count_repeated_tokens(text: str, units: str) -> int:
    """Return the length of the longest repetition in `text`, without its first occurrence."""
    (encoded_text,) = _encode_as_strings(_split_tokens(text, units))
    matches = _REPETITION_PATTERN.finditer(encoded_text)
    return max((len(match[0]) - len(match[1]) for match in matches), default=0)


def _encode_as_strings(*token_lists: list[str]) -> list[str]:
    """Map each distinct token to one code point, so that string algorithms apply to tokens."""
    codes: dict[str, str] = {}
    return [
        "".join(codes.setdefault(token.strip(), chr(0x10000 + len(codes))) for token in tokens)
        for tokens in token_lists
    ]


def _format_tokens(tokens: list[str]) -> str:
    return "".join(tokens).strip() or "␣" * len(tokens)
