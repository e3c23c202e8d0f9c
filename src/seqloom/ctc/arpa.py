"""Read n-gram language models in the ARPA format."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count, islice
from operator import itemgetter
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from seqloom.data.text import open_decompressed
from seqloom.errors import SeqloomError
from seqloom.files import StrPath

_BLOCK_LINES = 512  # small enough to stay in the CPU cache
_MIN_LOG_PROB = -99.0  # the format's value for the logarithm of zero


@dataclass(frozen=True)
class NgramSection:
    """Hold the n-grams of one order. Logarithms are to base 10."""

    word_ids: NDArray[np.int32]  # [n-grams, order]: indices in the vocabulary
    log_probs: NDArray[np.float32]
    backoffs: NDArray[np.float32]


def read_arpa(path: StrPath) -> tuple[list[str], list[NgramSection]]:
    """Return the vocabulary, and a section for each order."""
    with open_decompressed(path) as file:
        return _ArpaParser(file, path).parse_file()


class _ArpaParser:
    """Parse an ARPA file in blocks of lines, and report errors by line number."""

    def __init__(self, file: IO[bytes], path: StrPath) -> None:
        self.path = path
        self.vocabulary: dict[bytes, int] = {}
        # Fields are split at ASCII whitespace only, so a word may contain a no-break space.
        self.rows: Iterator[tuple[int, list[bytes]]] = filter(
            itemgetter(1), zip(count(1), map(bytes.split, file))
        )

    def parse_file(self) -> tuple[list[str], list[NgramSection]]:
        if not any(row[0].removeprefix(b"\xef\xbb\xbf") == b"\\data\\" for _, row in self.rows):
            raise SeqloomError(
                f"{self.path} is not an ARPA language model in UTF-8: it has no \\data\\ line. "
                "(KenLM's binary files cannot be read.)"
            )
        ngram_counts: list[int] = []
        line_number, line = self._read_line()
        while match := re.fullmatch(rb"ngram (\d+) ?= ?(\d{1,15})", line):
            if match[1] != b"%d" % (len(ngram_counts) + 1):
                raise self._create_error(
                    line_number, f"should give the count of {len(ngram_counts) + 1}-grams"
                )
            ngram_counts.append(int(match[2]))
            line_number, line = self._read_line()
        if not ngram_counts or not ngram_counts[0]:
            raise self._create_error(
                line_number, "should follow a count of words, such as ngram 1=5000"
            )
        sections = []
        for order, ngram_count in enumerate(ngram_counts, 1):
            if ngram_count or line == b"\\%d-grams:" % order:  # an empty section may be left out
                self._expect_heading(f"\\{order}-grams:", line_number, line)
                sections.append(self._parse_section(order, ngram_count))
                line_number, line = self._read_line()
            else:
                sections.append(self._parse_section(order, 0))
        self._expect_heading("\\end\\", line_number, line)
        return [word.decode() for word in self.vocabulary], sections

    def _parse_section(self, order: int, ngram_count: int) -> NgramSection:
        blocks = [self._parse_rows([], order)]
        for start in range(0, ngram_count, _BLOCK_LINES):
            if not (block := list(islice(self.rows, min(_BLOCK_LINES, ngram_count - start)))):
                break
            try:
                blocks.append(self._parse_rows([row for _, row in block], order))
            except ValueError, KeyError:
                self._raise_line_error(block, order, ngram_count)
                raise
        return NgramSection(*map(np.concatenate, zip(*blocks, strict=True)))

    def _parse_rows(self, rows: list[list[bytes]], order: int) -> tuple[NDArray[Any], ...]:
        if not set(map(len, rows)) <= {order + 1, order + 2}:
            raise ValueError
        backoffs = [row[-1] if len(row) > order + 1 else 0.0 for row in rows]
        weights = np.array([[*map(float, map(itemgetter(0), rows))], [*map(float, backoffs)]])
        if not (weights < -_MIN_LOG_PROB).all():  # NaN fails too
            raise ValueError
        if order == 1:
            for _, word, *_ in rows:
                word.decode()
                self.vocabulary.setdefault(word, len(self.vocabulary))
        get_word_id = self.vocabulary.__getitem__
        word_ids = [
            [*map(get_word_id, map(itemgetter(position + 1), rows))] for position in range(order)
        ]
        return np.array(word_ids, np.int32).T, *weights.clip(_MIN_LOG_PROB).astype(np.float32)

    def _raise_line_error(
        self, block: list[tuple[int, list[bytes]]], order: int, ngram_count: int
    ) -> None:
        for line_number, row in block:
            try:
                self._parse_rows([row], order)
            except KeyError as error:
                word = error.args[0].decode(errors="replace")
                problem = f"has {word!r}, which is not among the 1-grams"
            except UnicodeDecodeError:
                problem = "is not UTF-8 text. Save the file as UTF-8"
            except ValueError:
                problem = (
                    f"comes before all {ngram_count:,} of the {order}-grams that the header counts"
                    if row[0].startswith(b"\\")
                    else f"should have a log-probability, a {order}-gram and an optional back-off"
                )
            else:
                continue
            raise self._create_error(line_number, problem) from None

    def _read_line(self) -> tuple[int, bytes]:
        for line_number, row in self.rows:
            return line_number, b" ".join(row)
        raise SeqloomError(f"{self.path} is truncated: it has no \\end\\ line.")

    def _expect_heading(self, heading: str, line_number: int, line: bytes) -> None:
        if line != heading.encode():
            raise self._create_error(
                line_number, f"should be {heading}, by the counts in the header"
            )

    def _create_error(self, line_number: int, problem: str) -> SeqloomError:
        return SeqloomError(f"{self.path}, line {line_number}, {problem}.")
