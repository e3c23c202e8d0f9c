"""Compute CIDEr-D (Vedantam et al. 2015), as the COCO caption evaluation defines it."""

import numpy as np

from seqloom.metrics.base import (
    Corpus,
    CountArray,
    FloatArray,
    Metric,
    divide_or_zero,
    to_mean_counts,
)
from seqloom.metrics.interning import IntArray, intern_keys, pack_keys
from seqloom.metrics.tokenizers import resolve_tokenizer, tokenize_texts

_ORDER, _SIGMA = 4, 6


class CiderD(Metric):
    """Compute CIDEr-D, with n-gram weights from all references of the corpus.

    A row of counts holds the sentence score and 1.
    """

    name = "cider-d"
    tokenizer: str

    def __init__(self, *, tokenize: str | None = None, lowercase: bool = False) -> None:
        super().__init__(lowercase=lowercase)
        self.tokenizer = resolve_tokenizer(tokenize, "none")
        self.signature = f"order:{_ORDER}|sigma:{_SIGMA}|{self.signature}|tok:{self.tokenizer}"

    def count_corpus(self, corpus: Corpus, threads: int | None = None) -> CountArray:
        texts = self._preprocess_texts([*corpus.outputs, *corpus.references])
        tokens, output_count = tokenize_texts(texts, self.tokenizer), len(corpus)
        rows, has_successor = np.arange(output_count), tokens.compute_successor_mask()
        output_indices = np.append(rows, rows.repeat(corpus.reference_counts))  # [texts]
        text_indices = np.arange(len(texts)).repeat(tokens.lengths)  # [tokens]
        positions, ngram_ids = np.arange(len(text_indices)), np.zeros_like(text_indices)
        similarities = np.zeros(len(texts))
        for _ in range(_ORDER):
            ngram_ids = intern_keys(pack_keys(ngram_ids, tokens.ids[positions]))
            similarities += _compute_clipped_cosines(
                ngram_ids, text_indices[positions], output_indices, output_count
            )
            extendable = np.flatnonzero(has_successor[positions])
            positions, ngram_ids = positions[extendable] + 1, ngram_ids[extendable]
        lengths = np.maximum(tokens.lengths, 1)  # COCO counts bigrams, so 0 and 1 words are equal
        similarities *= np.exp(-((lengths - lengths[output_indices]) ** 2) / (2 * _SIGMA**2))
        sums = np.bincount(output_indices[output_count:], similarities[output_count:])
        return to_mean_counts(100 * 10 * sums / _ORDER / corpus.reference_counts)

    def compute_scores(self, totals: CountArray) -> FloatArray:
        return divide_or_zero(totals[..., 0], totals[..., 1])

    def _format_note(self, totals: CountArray) -> str | None:
        return "0 because n-gram weights require more than one output" if totals[1] == 1 else None


def _compute_clipped_cosines(
    ngram_ids: IntArray, text_indices: IntArray, output_indices: IntArray, output_count: int
) -> FloatArray:
    """Return the clipped cosine between the TF-IDF vectors of each text and its output.

    Args:
        ngram_ids: [n-grams], with those of the outputs first.
        text_indices: [n-grams], the text that contains each n-gram.
        output_indices: [texts], the output that each text belongs to.
    """
    id_count, text_count = len(ngram_ids), len(output_indices)
    term_frequencies = np.bincount(intern_keys(pack_keys(text_indices, ngram_ids)))
    distinct = np.flatnonzero(term_frequencies)
    ngram_ids, text_indices = ngram_ids[distinct], text_indices[distinct]
    keys = pack_keys(output_indices[text_indices], ngram_ids)
    output_end = int(text_indices.searchsorted(output_count))
    # The references of one output form one document, in which each n-gram is counted once.
    is_counted = intern_keys(keys[output_end:]) == np.arange(len(keys) - output_end)
    document_frequencies = np.bincount(ngram_ids[output_end:][is_counted], minlength=id_count)
    idf = np.log(output_count / np.maximum(document_frequencies, 1))
    weights = term_frequencies[distinct] * idf[ngram_ids]
    output_weights = np.append(weights[:output_end], 0.0)[intern_keys(keys, output_end)]
    products = np.bincount(text_indices, np.minimum(output_weights, weights) * weights, text_count)
    norms = np.sqrt(np.bincount(text_indices, weights**2, text_count))
    return divide_or_zero(products, norms * norms[output_indices])
