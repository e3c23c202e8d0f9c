"""Count the occurrences of each output n-gram in the output and in each of its references."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from seqloom.metrics.interning import IntArray, intern_keys, pack_keys
from seqloom.metrics.tokenizers import Tokens


@dataclass(frozen=True)
class NgramMatches:
    """Hold the output n-grams of one order whose first n - 1 tokens occur in a reference.

    An n-gram that an output repeats has its counts at one position, and zeros at its duplicates.
    """

    positions: IntArray  # [n-grams]: the index of the last token
    offsets: IntArray  # [sentences + 1]: the index of each output's first n-gram
    output_counts: IntArray  # [n-grams]
    reference_counts: IntArray  # [references, n-grams]

    def sum_by_sentence(self, values: IntArray) -> IntArray:
        """Sum `values` within each sentence: [..., n-grams] to [..., sentences]."""
        cumulative_sums = np.zeros((*values.shape[:-1], values.shape[-1] + 1), np.int64)
        values.cumsum(-1, out=cumulative_sums[..., 1:])
        return np.diff(cumulative_sums.take(self.offsets, -1))


def match_ngrams(tokens: Tokens, sentence_count: int, max_order: int) -> Iterator[NgramMatches]:
    """Yield the matches of orders 1 to `max_order`, for texts from `Corpus.get_chunk_texts`."""
    has_successor, positions = tokens.compute_successor_mask(), np.arange(len(tokens.ids))
    # An n-gram's key is its prefix's id and a token. The empty prefix's id is the sentence index,
    # so that n-grams of different sentences never match.
    prefix_ids = (np.arange(len(tokens.lengths)) % sentence_count).repeat(tokens.lengths)
    for _ in range(max_order):
        offsets = positions.searchsorted(tokens.offsets)
        output_end = int(offsets[sentence_count])
        ngram_ids = intern_keys(pack_keys(prefix_ids, tokens.ids.take(positions)), output_end)
        # [1 + references, output_end + 1]; the last column counts n-grams that no output has.
        counts = np.stack(
            [
                np.bincount(ngram_ids[start:end], minlength=output_end + 1)
                for start, end in pairwise(offsets[::sentence_count].tolist())
            ]
        )
        yield NgramMatches(
            positions[:output_end], offsets[: sentence_count + 1], counts[0, :-1], counts[1:, :-1]
        )
        is_matched = (counts[0] > 0) & (counts[1:] > 0).any(0)
        extendable = np.flatnonzero(is_matched.take(ngram_ids) & has_successor.take(positions))
        positions, prefix_ids = positions.take(extendable) + 1, ngram_ids.take(extendable)


def count_ngrams(lengths: IntArray, max_order: int) -> IntArray:
    """Return the number of n-grams of each order in texts of `lengths`, as [..., max_order]."""
    return (lengths[..., None] - np.arange(max_order)).clip(0)
