"""Collect the valid rows of a text or binary vector file, and report the invalid ones."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from seqloom import limits
from seqloom.errors import SeqloomError, check_range, format_count, format_list, warn
from seqloom.files import StrPath
from seqloom.vectors.matrices import FloatArray, MatrixBuilder, compute_row_norms
from seqloom.vectors.vocabulary import quote_words

_ENCODING_HINT = "specify its encoding, as in --encoding cp1252 or --encoding utf-16"
# Reading stops above these limits: a small archive can expand to gigabytes of invalid rows.
_MAX_SKIPPED_ROWS, _MAX_ROWS_PER_WORD = 100_000, 10


class RowCollector:
    """A collector holds the valid rows of a file, and the positions of the skipped ones.

    `unit` is the noun for a position in messages.
    """

    def __init__(
        self,
        path: StrPath,
        dim: int,
        limit: int | None,
        encoding: str,
        unit: Literal["line", "row"],
    ) -> None:
        check_range(f"The dimensions of {path}", dim, 1, limits.MAX_VECTOR_DIMENSIONS)
        self._path, self._limit, self._encoding, self._unit = path, limit, encoding, unit
        self._words: dict[str, None] = {}
        self._builder = MatrixBuilder(dim)
        self._malformed_reason = f"not a word and {format_count(dim, 'finite number')}"
        self._skipped_positions: dict[str, list[object]] = {}  # by reason
        self._row_count = 0

    @property
    def is_full(self) -> bool:
        return len(self._words) == self._limit

    def add_rows(self, positions: Sequence[int], words: Sequence[bytes], rows: FloatArray) -> None:
        """Add the valid `rows` [N, D]. The caller marks an unparsable row with NaN."""
        is_valid = np.zeros(len(rows), bool)
        for index, is_finite in enumerate(np.isfinite(compute_row_norms(rows)).tolist()):
            if self.is_full:
                break
            self._row_count += 1
            if not (is_finite and words[index]):
                self.skip_row(positions[index], self._malformed_reason)
            elif (word := self._decode_word(words[index], positions[index])) in self._words:
                reason = "a duplicate word, whose first row is kept"
                self.skip_row(f"{positions[index]} ({word!r})", reason)
            elif word is not None:
                self._words[word], is_valid[index] = None, True
        self._builder.append_rows(rows if is_valid.all() else rows[is_valid])

    def skip_row(self, position: object, reason: str) -> None:
        self._skipped_positions.setdefault(reason, []).append(position)
        if self._row_count > _MAX_SKIPPED_ROWS + _MAX_ROWS_PER_WORD * len(self._words):
            raise SeqloomError(
                f"{self._path} is not a file of word vectors, or is damaged: almost every "
                f"{self._unit} is invalid, such as {self._unit} {position}: {reason}."
            )

    def build_table(self, header_row_count: int | None) -> tuple[list[str], FloatArray]:
        """Return the words and the matrix, and warn about skipped rows or a wrong header."""
        malformed_positions = self._skipped_positions.get(self._malformed_reason, [])
        if len(malformed_positions) > len(self._words):
            raise SeqloomError(
                f"{self._path} is not a file of word vectors, or is damaged: most {self._unit}s "
                f"are {self._malformed_reason} ({format_list(malformed_positions)})."
            )
        for reason, positions in self._skipped_positions.items():
            unit = self._unit if len(positions) == 1 else f"{self._unit}s"
            warn(f"{self._path}: skipped {unit} {format_list(positions)}: {reason}.")
        if not self._words:
            raise SeqloomError(f"{self._path} contains no vectors.")
        if header_row_count not in (None, self._row_count) and not self.is_full:
            warn(
                f"{self._path}: the header declares {header_row_count:,} rows, "
                f"but the file has {self._row_count:,}."
            )
        if phrases := [word for word in self._words if " " in word or "\t" in word]:
            warn(f"{self._path}: these words contain spaces: {quote_words(phrases)}.")
        return list(self._words), self._builder.build_matrix()

    def _decode_word(self, word: bytes, position: int) -> str | None:
        try:
            return word.decode(self._encoding)
        except UnicodeDecodeError as error:
            if error.reason != "unexpected end of data":
                location = f"{self._unit} {position}"
                raise create_encoding_error(self._path, location, self._encoding) from error
        # The word2vec program truncates long words at a fixed number of bytes.
        reason = f"a word truncated mid-character (if the file is intact, {_ENCODING_HINT})"
        self.skip_row(position, reason)
        return None


def create_encoding_error(path: StrPath, location: str, encoding: str) -> SeqloomError:
    return SeqloomError(
        f"{path}, {location}, is not {encoding} text. If the file is intact, {_ENCODING_HINT}."
    )
