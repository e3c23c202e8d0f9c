"""Map words to row indices, with a dict in memory or with packed arrays on disk."""

import zlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from seqloom.errors import SeqloomError, format_list
from seqloom.vectors.matrices import Array, IndexArray


class Vocabulary:
    """A vocabulary holds distinct words in row order. An unknown word has the row -1."""

    def __init__(self, words: Iterable[str]) -> None:
        self.words = list(map(str, validate_words(words)))
        self._row_by_word = {word: row for row, word in enumerate(self.words)}
        if len(self._row_by_word) < len(self.words):
            duplicates = [word for word, count in Counter(self.words).items() if count > 1]
            raise SeqloomError(f"words must be distinct; duplicates: {quote_words(duplicates)}.")

    def get_word(self, row: int) -> str:
        return self.words[row]

    def find_rows(self, words: Sequence[str]) -> IndexArray:
        return np.array([self._row_by_word.get(word, -1) for word in words], np.int64)


class PackedVocabulary:
    """A packed vocabulary uses binary search in sorted hashes, so it opens in constant time."""

    def __init__(self, arrays: Mapping[str, Array], word_count: int) -> None:
        self._text, self._starts = arrays["text"], arrays["starts"][: word_count + 1]
        self._hashes, self._hash_rows = arrays["hashes"], arrays["hash_rows"]

    @cached_property
    def words(self) -> list[str]:
        text = self._text[: self._starts[-1]].tobytes()
        return [_decode_word(text[start:end]) for start, end in pairwise(self._starts.tolist())]

    def get_word(self, row: int) -> str:
        return _decode_word(self._text[self._starts[row] : self._starts[row + 1]].tobytes())

    def find_rows(self, words: Sequence[str]) -> IndexArray:
        hashes = _hash_words([_encode_word(word) for word in words])
        starts = np.searchsorted(self._hashes, hashes, "left").tolist()
        stops = np.searchsorted(self._hashes, hashes, "right").tolist()
        rows = np.full(len(words), -1, np.int64)
        for index, word in enumerate(words):
            for row in self._hash_rows[starts[index] : stops[index]].tolist():
                if row < len(self._starts) - 1 and self.get_word(row) == word:
                    rows[index] = row
        return rows


def pack_words(words: Sequence[str]) -> dict[str, Array]:
    """Return the arrays that `PackedVocabulary` reads."""
    encoded_words = [_encode_word(word) for word in words]
    hashes = _hash_words(encoded_words)
    order = np.argsort(hashes, kind="stable")
    return {
        "text": np.frombuffer(b"".join(encoded_words), np.uint8),
        "starts": np.cumsum([0, *map(len, encoded_words)], dtype=np.int64),
        "hashes": hashes[order],
        "hash_rows": order.astype(np.uint32),
    }


def validate_words(words: Iterable[str]) -> list[str]:
    """Return `words` as a list. Raise if it is a single string or contains other types."""
    items = list(words) if isinstance(words, Iterable) and not isinstance(words, str) else None
    if items is None or not all(isinstance(word, str) for word in items):
        raise SeqloomError(f"Expected a list of words, not {str(items or repr(words))[:60]}.")
    return items


def quote_words(words: Iterable[object]) -> str:
    """Format the first few `words` for a message, with invisible characters escaped."""
    return format_list([repr(word) for word in words])


def _hash_words(encoded_words: list[bytes]) -> NDArray[np.uint32]:
    return np.fromiter(map(zlib.crc32, encoded_words), np.uint32, len(encoded_words))


def _encode_word(word: str) -> bytes:
    return word.encode("utf-8", "surrogatepass")


def _decode_word(word: bytes) -> str:
    return word.decode("utf-8", "surrogatepass")
