"""Compute the metrics that align whole texts: exact match, error rates and ROUGE-L."""

from collections.abc import Callable, Sequence
from operator import eq
from typing import Any

import numpy as np
from rapidfuzz.distance import LCSseq, Levenshtein
from rapidfuzz.process import cpdist

from seqloom.errors import SeqloomError
from seqloom.limits import MAX_ALIGNED_SYMBOLS
from seqloom.metrics.base import (
    CountArray,
    FloatArray,
    SentenceMetric,
    compute_f_score,
    divide_or_zero,
    select_references,
    to_mean_counts,
)
from seqloom.metrics.interning import IntArray
from seqloom.metrics.tokenizers import resolve_tokenizer, tokenize_texts

_ROUGE_BETA = 1.2


class ExactMatch(SentenceMetric):
    """Compute the percentage of outputs that equal a reference, ignoring trailing whitespace.

    A row of counts holds 1 for a match or else 0, and 1.
    """

    name = "exact"

    def compute_scores(self, totals: CountArray) -> FloatArray:
        return divide_or_zero(100 * totals[..., 0], totals[..., 1])

    def _count_chunk(self, texts: list[str], sentence_count: int) -> CountArray:
        outputs, references = _pair_texts(list(map(str.rstrip, texts)), sentence_count)
        matches = np.fromiter(map(eq, outputs, references, strict=True), np.int64)
        return to_mean_counts(matches.reshape(-1, sentence_count).max(0))


class ErrorRate(SentenceMetric):
    """Compute the edit distance as a percentage of the reference length.

    A row of counts holds the distance to the nearest reference (the shorter on a tie) and that
    reference's length.
    """

    name = "symbol_error_rate"

    def __init__(self, *, characters: bool, lowercase: bool = False) -> None:
        super().__init__(lowercase=lowercase)
        self.tokenizer = None if characters else "none"
        self._unit_name = "characters" if characters else "space-separated symbols"
        self.signature = f"unit:{'character' if characters else 'space-separated'}|{self.signature}"

    def compute_scores(self, totals: CountArray) -> FloatArray:
        return divide_or_zero(100 * totals[..., 0], np.maximum(totals[..., 1], 1))

    def _count_chunk(self, texts: list[str], sentence_count: int) -> CountArray:
        sequences = (
            _encode_texts(texts, self.tokenizer) if self.tokenizer else list(map(str.strip, texts))
        )
        distances, _, lengths = _align_pairs(sequences, sentence_count, Levenshtein.distance)
        nearest = np.lexsort((lengths, distances), axis=0)[0]
        return select_references(np.stack([distances, lengths], -1), nearest)

    def _format_note(self, totals: CountArray) -> str:
        return f"of {totals[1]:,} {self._unit_name}"

    def _compute_details(self, totals: CountArray) -> dict[str, Any]:
        return {"edits": int(totals[0]), "reference_length": int(totals[1])}


class Wer(ErrorRate):
    """Compute the word error rate, by default with jiwer's tokenization."""

    name = "wer"

    def __init__(self, *, tokenize: str | None = None, lowercase: bool = False) -> None:
        super().__init__(characters=False, lowercase=lowercase)
        self.tokenizer, self._unit_name = resolve_tokenizer(tokenize, "jiwer"), "words"
        self.signature += f"|tok:{self.tokenizer}"


class Cer(ErrorRate):
    """Compute the character error rate."""

    name = "cer"

    def __init__(self, *, lowercase: bool = False) -> None:
        super().__init__(characters=True, lowercase=lowercase)


class RougeL(SentenceMetric):
    """Compute ROUGE-L (Lin 2004), as the COCO caption evaluation defines it.

    A row of counts holds the sentence score and 1.
    """

    name = "rouge-l"
    tokenizer: str

    def __init__(self, *, tokenize: str | None = None, lowercase: bool = False) -> None:
        super().__init__(lowercase=lowercase)
        self.tokenizer = resolve_tokenizer(tokenize, "coco")
        self.signature = f"beta:{_ROUGE_BETA}|{self.signature}|tok:{self.tokenizer}"

    def compute_scores(self, totals: CountArray) -> FloatArray:
        return divide_or_zero(totals[..., 0], totals[..., 1])

    def _count_chunk(self, texts: list[str], sentence_count: int) -> CountArray:
        lcs_lengths, output_lengths, reference_lengths = _align_pairs(
            _encode_texts(texts, self.tokenizer), sentence_count, LCSseq.similarity
        )
        precision = divide_or_zero(lcs_lengths, output_lengths).max(0)
        recall = divide_or_zero(lcs_lengths, reference_lengths).max(0)
        return to_mean_counts(compute_f_score(precision, recall, _ROUGE_BETA))


def _encode_texts(texts: list[str], tokenizer: str) -> list[list[int]]:
    """Return token ids, because RapidFuzz compares the strings in a list only by their hashes."""
    return tokenize_texts(texts, tokenizer).split_ids()


def _pair_texts[Text](texts: list[Text], sentence_count: int) -> tuple[list[Text], list[Text]]:
    """Return the outputs of a chunk, repeated for each reference, and the references."""
    outputs, references = texts[:sentence_count], texts[sentence_count:]
    return outputs * (len(references) // sentence_count), references


def _align_pairs(
    sequences: Sequence[Sequence[object]], sentence_count: int, scorer: Callable[..., int]
) -> tuple[IntArray, IntArray, IntArray]:
    """Apply `scorer` to each pair of an output and one of its references.

    Returns:
        The scores [references, sentences], the output lengths [sentences] and the reference
        lengths [references, sentences].
    """
    lengths = np.fromiter(map(len, sequences), np.int64).reshape(-1, sentence_count)
    if lengths.max() > MAX_ALIGNED_SYMBOLS:
        raise SeqloomError(
            f"A line has {lengths.max():,} symbols, which exceeds the alignment limit of "
            f"{MAX_ALIGNED_SYMBOLS:,}. Split the texts into more lines."
        )
    scores = cpdist(*_pair_texts(list(sequences), sentence_count), scorer=scorer, dtype=np.int64)
    return scores.reshape(-1, sentence_count), lengths[0], lengths[1:]
