"""Compute chrF (Popović 2015), the F-score of character n-grams, and chrF++ (2017)."""

import numpy as np

from seqloom.errors import check_range
from seqloom.limits import MAX_NGRAM_ORDER
from seqloom.metrics.base import (
    CountArray,
    FloatArray,
    SentenceMetric,
    compute_f_score,
    divide_or_zero,
    select_references,
)
from seqloom.metrics.ngrams import count_ngrams, match_ngrams
from seqloom.metrics.tokenizers import Tokens, tokenize_texts


class ChrF(SentenceMetric):
    """Compute chrF as sacreBLEU does.

    A row of counts holds, for each order, the matches, the output n-grams and the n-grams of the
    best-scoring reference.

    Args:
        word_order: Also count word n-grams up to this order. chrF++ uses 2.
        beta: The weight of recall relative to precision.
    """

    _chunk_characters = 300_000

    def __init__(
        self, order: int = 6, *, word_order: int = 0, beta: float = 2, lowercase: bool = False
    ) -> None:
        super().__init__(lowercase=lowercase)
        check_range("order", order, 1, MAX_NGRAM_ORDER)
        check_range("word_order", word_order, 0, MAX_NGRAM_ORDER)
        check_range("beta", beta, 0, 100)
        self.order, self.word_order, self.beta = order, word_order, beta
        self.name = "chrf" + "+" * word_order
        self.signature = f"order:{order}|beta:{beta:g}|{self.signature}|space:no"
        if word_order:
            self.signature += f"|word-order:{word_order}"

    def compute_scores(self, totals: CountArray) -> FloatArray:
        match_counts, output_counts, reference_counts = (totals[..., i::3] for i in range(3))
        order_count = ((output_counts > 0) & (reference_counts > 0)).sum(-1)
        # `cumsum` adds sequentially, as sacreBLEU does: rounding breaks ties between references.
        precision, recall = (
            divide_or_zero(divide_or_zero(match_counts, counts).cumsum(-1)[..., -1], order_count)
            for counts in (output_counts, reference_counts)
        )
        return compute_f_score(precision, recall, self.beta)

    def _count_chunk(self, texts: list[str], sentence_count: int) -> CountArray:
        counts = np.concatenate(  # [references, sentences, columns]
            [
                _count_matches(tokenize_texts(texts, tokenizer), sentence_count, max_order)
                for tokenizer, max_order in (("char", self.order), ("chrf++", self.word_order))
                if max_order
            ],
            -1,
        )
        return select_references(counts, self.compute_scores(counts).argmax(0))


def _count_matches(tokens: Tokens, sentence_count: int, max_order: int) -> CountArray:
    """Return the counts against each reference, as [references, sentences, 3 * max_order]."""
    ngram_counts = count_ngrams(tokens.lengths.reshape(-1, sentence_count), max_order)
    reference_counts = ngram_counts[1:]  # [references, sentences, max_order]
    # As in sacreBLEU, an order that exceeds the reference's length does not lower the precision.
    output_counts = np.where(reference_counts > 0, ngram_counts[0], 0)
    match_counts = [
        matches.sum_by_sentence(np.minimum(matches.output_counts, matches.reference_counts))
        for matches in match_ngrams(tokens, sentence_count, max_order)
    ]
    counts = np.stack([np.stack(match_counts, -1), output_counts, reference_counts], -1)
    return counts.reshape(len(reference_counts), sentence_count, -1)
