"""Converts texts to the input arrays of a labelling network."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
import torch
from numpy.typing import NDArray

from seqloom.data.batching import IndexArray, PackedSequences
from seqloom.data.tokenizer import END, PAD, SPECIAL_TOKEN_COUNT, UNKNOWN
from seqloom.data.words import get_word_shape, split_punctuation, split_words
from seqloom.errors import SeqloomError
from seqloom.model_directory import VECTORS
from seqloom.nn.labelling import WordBatch
from seqloom.tasks.labelling.spec import LabellingSpec
from seqloom.vectors import Vectors
from seqloom.vectors.matrices import compute_row_norms

_MAX_AFFIX_LETTERS = 10  # a longer word is truncated in the middle
_MIN_STEM_LENGTH, _MAX_SUFFIX_LENGTH = 4, 3  # a longer suffix, such as -less, may negate the word
_NORM_TOLERANCE = 1e-3
_VECTOR_RMS = 0.3  # each vector is scaled to this root mean square


@dataclass(frozen=True)
class Sentences:
    """Holds texts as indices into their distinct `words`, offset by SPECIAL_TOKEN_COUNT."""

    word_ids: PackedSequences
    words: list[str]
    # Parallel to `word_ids.ids`: true for the word that gives a space-separated token its tag.
    is_core: NDArray[np.bool_]

    @classmethod
    def from_texts(cls, texts: Sequence[str], *, per_word: bool, by_letter: bool) -> Sentences:
        """Tokenise `texts`, splitting each distinct space-separated chunk only once."""
        chunked = [text.split() for text in texts]
        chunks = {
            chunk: index for index, chunk in enumerate(dict.fromkeys(chain(*chunked)), END + 1)
        }
        parts = [
            split_punctuation(c) if per_word else (split_words(c, by_letter), 0) for c in chunks
        ]
        distinct = dict.fromkeys(word for words, _ in parts for word in words)
        word_ids = {word: index for index, word in enumerate(distinct, SPECIAL_TOKEN_COUNT)}
        # The chunk END expands to the word END, which terminates each sentence.
        chunk_words = [[END]] * SPECIAL_TOKEN_COUNT + [
            [word_ids[w] for w in words] for words, _ in parts
        ]
        sizes = np.fromiter(map(len, chunk_words), np.int64)
        cores = np.array([-1] * SPECIAL_TOKEN_COUNT + [core for _, core in parts])
        encoded = PackedSequences.from_lists(map(chunks.__getitem__, row) for row in chunked)
        ends = sizes[encoded.ids].cumsum()
        chunk_ids = np.repeat(encoded.ids, sizes[encoded.ids])
        offsets = np.arange(len(chunk_ids)) - np.repeat(
            ends - sizes[encoded.ids], sizes[encoded.ids]
        )
        ids = np.fromiter(chain(*chunk_words), np.int32)[
            (sizes.cumsum() - sizes)[chunk_ids] + offsets
        ]
        bounds = np.concatenate([[0], ends[encoded.starts + encoded.lengths - 1]])
        sequences = PackedSequences(ids, bounds[:-1], np.diff(bounds))
        return cls(sequences, list(distinct), offsets == cores[chunk_ids])

    def count_words(self) -> IndexArray:
        """Return the number of occurrences of each of `words`."""
        size = SPECIAL_TOKEN_COUNT + len(self.words)
        return np.bincount(self.word_ids.ids, minlength=size)[SPECIAL_TOKEN_COUNT:]


def find_vector_rows(vectors: Vectors | None, words: Sequence[str]) -> IndexArray:
    """Return each word's row in `vectors`, ignoring case, or -1 if it has none."""
    return vectors.rows(words, any_case=True) if vectors else np.full(len(words), -1)


def _fill_rows_from_stems(rows: IndexArray, vectors: Vectors, words: Sequence[str]) -> IndexArray:
    """Set the missing `rows` of lower-case `words` to the row of the longest stem in `vectors`."""
    rows = rows.copy()
    missing = [index for index in np.flatnonzero(rows < 0).tolist() if words[index].islower()]
    for suffix_length in range(1, _MAX_SUFFIX_LENGTH + 1):
        missing = [
            index
            for index in missing
            if rows[index] < 0 and len(words[index]) - suffix_length >= _MIN_STEM_LENGTH
        ]
        rows[missing] = vectors.rows([words[index][:-suffix_length] for index in missing])
    return rows


def _read_verified_rows(vectors: Vectors, rows: IndexArray) -> NDArray[np.float32]:
    """Return `rows` of the matrix [W, D], checked against their stored norms.

    A large matrix is mapped without a checksum test, which would read the whole file.
    """
    matrix, expected_norms = vectors.matrix[rows], vectors.lengths[rows]
    if not (
        abs(compute_row_norms(matrix) - expected_norms) <= _NORM_TOLERANCE * expected_norms
    ).all():
        raise SeqloomError(
            f"The file of word vectors ({VECTORS} in a model directory) is damaged: a vector does "
            "not match its stored norm. Copy it again."
        )
    return matrix


def truncate_word(word: str) -> str:
    """Truncate `word` to the characters that are the input of the spelling encoder."""
    return (
        word
        if len(word) <= 2 * _MAX_AFFIX_LETTERS
        else word[:_MAX_AFFIX_LETTERS] + word[-_MAX_AFFIX_LETTERS:]
    )


class WordFeatures:
    """Holds one model's ids, vector rows and spelling features for the words of some sentences."""

    def __init__(self, sentences: Sentences, spec: LabellingSpec) -> None:
        self.word_ids, self._vectors = sentences.word_ids, spec.vectors
        words, special_ids = sentences.words, range(SPECIAL_TOKEN_COUNT)
        rows = find_vector_rows(self._vectors, words)
        ids = np.array(spec.words.encode(map(str.lower, words)), np.int64)
        is_frozen = ids == UNKNOWN if spec.config.tune_vectors else True
        self._ids = np.concatenate([special_ids, np.where((rows >= 0) & is_frozen, PAD, ids)])
        rows = _fill_rows_from_stems(rows, self._vectors, words) if self._vectors else rows
        self._rows = np.concatenate([np.full(SPECIAL_TOKEN_COUNT, -1), rows])
        spellings = words if spec.config.network.spelling_width else [""] * len(words)
        spellings = [""] * SPECIAL_TOKEN_COUNT + spellings
        self._letters = PackedSequences.from_lists(
            spec.letters.encode(truncate_word(w)) for w in spellings
        )
        self._shapes = np.fromiter(map(get_word_shape, spellings), np.int64)

    def create_batch(self, rows: IndexArray, device: torch.device) -> WordBatch:
        padded = self.word_ids.pad_rows(rows)
        distinct, word_indices = np.unique(padded, return_inverse=True)
        vectors = None
        if self._vectors:
            vector_rows = self._rows[distinct]
            matrix = _read_verified_rows(self._vectors, vector_rows)
            lengths = np.where(vector_rows >= 0, self._vectors.lengths[vector_rows], 0)
            scales = np.divide(
                _VECTOR_RMS * self._vectors.dim**0.5,
                lengths,
                where=lengths > 0,
                out=0 * lengths,
            )
            vectors = torch.as_tensor(matrix * scales[:, None], device=device)
        return WordBatch(
            word_indices=torch.as_tensor(word_indices, device=device),
            mask=torch.as_tensor(padded != PAD, device=device),
            ids=torch.as_tensor(self._ids[distinct], device=device),
            vectors=vectors,
            letters=torch.as_tensor(self._letters.pad_rows(distinct), device=device),
            shapes=torch.as_tensor(self._shapes[distinct], device=device),
        )
