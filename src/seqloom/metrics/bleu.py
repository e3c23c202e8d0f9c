"""Compute BLEU (Papineni et al. 2002), with the smoothing methods of Chen and Cherry (2014)."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from seqloom.errors import UnsupportedOptionError, check_choice, check_range, format_count
from seqloom.limits import MAX_NGRAM_ORDER
from seqloom.metrics.base import (
    Corpus,
    CountArray,
    FloatArray,
    SentenceMetric,
    divide_or_zero,
    select_references,
)
from seqloom.metrics.interning import IntArray
from seqloom.metrics.ngrams import NgramMatches, count_ngrams, match_ngrams
from seqloom.metrics.tokenizers import resolve_tokenizer, tokenize_texts

_DEFAULT_SMOOTH_VALUES = {"exp": None, "floor": 0.1, "add-k": 1.0, "none": None}


class NgramCount(NamedTuple):
    """Hold the counts of one distinct n-gram of an output."""

    text: str
    output_count: int
    clipped_count: int  # at most the highest count in any one reference


class Bleu(SentenceMetric):
    """Compute BLEU as sacreBLEU does.

    A row of counts holds the output length, the closest reference length, and then the clipped
    matches and the n-grams of each order.

    Args:
        effective_order: Skip the orders that have no n-grams, instead of scoring 0. Sentence
            scores always do.
    """

    name = "bleu"
    tokenizer: str

    def __init__(
        self,
        order: int = 4,
        *,
        tokenize: str | None = None,
        lowercase: bool = False,
        smooth: str = "exp",
        smooth_value: float | None = None,
        effective_order: bool = False,
    ) -> None:
        super().__init__(lowercase=lowercase)
        check_range("order", order, 1, MAX_NGRAM_ORDER)
        check_choice("smooth", smooth, _DEFAULT_SMOOTH_VALUES)
        if smooth_value is None:
            smooth_value = _DEFAULT_SMOOTH_VALUES[smooth]
        elif _DEFAULT_SMOOTH_VALUES[smooth] is None:
            subject = f"{smooth!r} smoothing, only by 'floor' and 'add-k'"
            raise UnsupportedOptionError(["smooth_value"], subject)
        self.smooth, self.smooth_value = smooth, smooth_value or 0.0
        check_range("smooth_value", self.smooth_value, 0, 1 if smooth == "floor" else 1_000)
        self.order, self.effective_order = order, effective_order
        self.tokenizer = resolve_tokenizer(tokenize, "13a")
        self.signature = f"order:{order}|{self.signature}|tok:{self.tokenizer}|smooth:{smooth}"
        if smooth_value is not None:
            self.signature += f"[{smooth_value:g}]"
        if effective_order:
            self.signature += "|effective-order:yes"

    def compute_scores(self, totals: CountArray) -> FloatArray:
        return self._compute_bleu(totals, self.effective_order)

    def score_sentences(self, counts: CountArray) -> FloatArray:
        return self._compute_bleu(counts, effective_order=True)

    def explain_sentences(self, corpus: Corpus) -> Iterator[list[list[NgramCount]]]:
        """Yield for each output its distinct n-grams, grouped by order."""
        for rows in corpus.split_chunks(self._chunk_characters, keep_order=True):
            texts = self._preprocess_texts(corpus.get_chunk_texts(rows))
            tokens = tokenize_texts(texts, self.tokenizer)
            # [order, output tokens], indexed by the last token of the n-gram
            clipped_counts = np.zeros((self.order, tokens.offsets[len(rows)]), np.int64)
            for order_index, matches in enumerate(match_ngrams(tokens, len(rows), self.order)):
                clipped_counts[order_index, matches.positions] = _clip_counts(matches)
            for row in range(len(rows)):
                words, (start, end) = tokens.get_words(row), tokens.offsets[row : row + 2]
                yield [
                    _list_ngrams(words, order, counts)
                    for order, counts in enumerate(clipped_counts[:, start:end].tolist(), 1)
                ]

    def _count_chunk(self, texts: list[str], sentence_count: int) -> CountArray:
        tokens = tokenize_texts(texts, self.tokenizer)
        lengths = tokens.lengths.reshape(-1, sentence_count)
        output_lengths, reference_lengths = lengths[0], lengths[1:]
        differences = reference_lengths - output_lengths  # [references, sentences]
        closest = abs(4 * differences + 1).argmin(0)  # the offset selects the shorter on a tie
        counts = np.empty((sentence_count, 2 + 2 * self.order), np.int64)
        counts[:, 0], counts[:, 1] = output_lengths, select_references(reference_lengths, closest)
        counts[:, 3::2] = count_ngrams(output_lengths, self.order)
        for order, matches in enumerate(match_ngrams(tokens, sentence_count, self.order), 1):
            counts[:, 2 * order] = matches.sum_by_sentence(_clip_counts(matches))
        return counts

    def _compute_bleu(self, totals: CountArray, effective_order: bool) -> FloatArray:
        match_counts, ngram_counts = totals[..., 2::2], totals[..., 3::2]  # [..., order]
        is_unmatched = match_counts == 0
        if self.smooth == "add-k":
            increments = np.where(np.arange(self.order) > 0, self.smooth_value, 0.0)
            match_counts, ngram_counts = match_counts + increments, ngram_counts + increments
        elif self.smooth == "exp":
            match_counts = np.where(is_unmatched, 0.5 ** is_unmatched.cumsum(-1), match_counts)
        else:
            match_counts = np.where(is_unmatched, self.smooth_value, match_counts)
        is_used = (ngram_counts > 0) | (not effective_order)
        precisions = np.where(is_used, divide_or_zero(match_counts, ngram_counts), 1.0)
        weights = divide_or_zero(is_used, is_used.sum(-1)[..., None])
        scores = 100 * _compute_brevity_penalty(totals) * (precisions**weights).prod(-1)
        return np.where(is_unmatched.all(-1), 0.0, scores)

    def _format_note(self, totals: CountArray) -> str | None:
        if self.formula(totals):
            return None
        if totals[0] and not totals[-1]:
            word_count = format_count(self.order, "word")
            return f"0 because no output has {word_count}; use chrF for short outputs"
        if not totals[2]:
            cause = "no word is in a reference" if totals[0] else "the outputs are empty"
            return f"0 because {cause}"
        return None if totals[-2] else f"0 because no {self.order}-gram is in a reference"

    def _compute_details(self, totals: CountArray) -> dict[str, Any]:
        return {
            "precisions": (100 * divide_or_zero(totals[2::2], totals[3::2])).tolist(),
            "matches": totals[2::2].tolist(),
            "ngrams": totals[3::2].tolist(),
            "brevity_penalty": float(_compute_brevity_penalty(totals)),
            "output_length": int(totals[0]),
            "reference_length": int(totals[1]),
        }


def _clip_counts(matches: NgramMatches) -> IntArray:
    return matches.output_counts.clip(max=matches.reference_counts.max(0))


def _compute_brevity_penalty(totals: CountArray) -> FloatArray:
    output_length, reference_length = totals[..., 0], totals[..., 1]
    length_ratio = divide_or_zero(reference_length, output_length)
    penalty = np.where(output_length > 0, np.exp(1 - length_ratio), 0.0)
    return np.where(output_length < reference_length, penalty, 1.0)


def _list_ngrams(words: list[str], order: int, clipped_by_position: list[int]) -> list[NgramCount]:
    output_counts, clipped_counts = Counter[str](), Counter[str]()
    for end in range(order, len(words) + 1):
        text = " ".join(words[end - order : end])
        output_counts[text] += 1
        clipped_counts[text] += clipped_by_position[end - 1]
    return [NgramCount(text, count, clipped_counts[text]) for text, count in output_counts.items()]
