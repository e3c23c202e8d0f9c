"""Read and write word2vec binary: a header line, then each word, a space and float32 values."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import BinaryIO

import numpy as np

from seqloom import limits
from seqloom.errors import SeqloomError
from seqloom.files import StrPath
from seqloom.vectors.formats.collector import RowCollector
from seqloom.vectors.matrices import FloatArray, iterate_row_blocks

_INVALID_WORD_BYTE = re.compile(rb"[\0\n]")
_MAX_PHRASE_BYTES = 256
_NEXT_WORD = re.compile(rb"[^\0- ]{0,%d}+ " % _MAX_PHRASE_BYTES)


def read_vectors(
    chunks: Iterator[bytes],
    path: StrPath,
    shape: tuple[int, int],
    limit: int | None,
    encoding: str,
) -> tuple[list[str], FloatArray]:
    """Read the `chunks` that follow the header, which declared `shape`."""
    row_count, dim = shape
    collector = RowCollector(path, dim, limit, encoding, "row")
    remainder, row = b"", 1
    for chunk in chain(filter(None, chunks), [b""]):
        content, start, words, row_bytes = remainder + chunk, 0, [], []
        last_space = len(content) - 4 * dim - (_MAX_PHRASE_BYTES if chunk else 0) - 1
        while 0 <= (space := content.find(b" ", start)) <= last_space:
            if _NEXT_WORD.match(content, space + 1):
                space = _find_phrase_end(content, space, dim)
            words.append(content[start:space].lstrip(b"\n"))  # some writers append LF
            start = space + 1 + 4 * dim
            row_bytes.append(content[space + 1 : start])
        remainder = content[start:]
        # If `dim` is wrong, float bytes are parsed as words.
        if len(remainder) > limits.MAX_VECTOR_LINE_BYTES or _INVALID_WORD_BYTE.search(
            b"".join(words)
        ):
            raise SeqloomError(f"{path} is damaged: its rows do not have {dim} numbers each.")
        matrix = np.frombuffer(b"".join(row_bytes), "<f4").reshape(-1, dim)
        collector.add_rows(range(row, row + len(words)), words, matrix)
        row += len(words)
        if collector.is_full:
            break
    if remainder.strip() and not collector.is_full:
        collector.skip_row(row, "the file ends in the middle of it")
    return collector.build_table(row_count)


def write_rows(file: BinaryIO, words: Sequence[bytes], matrix: FloatArray) -> None:
    for block in iterate_row_blocks(matrix):
        rows = zip(words[block], matrix[block].astype("<f4", copy=False), strict=True)
        file.write(b"".join([b"%b %b\n" % (word, row.tobytes()) for word, row in rows]))


def _find_phrase_end(content: bytes, first_space: int, dim: int) -> int:
    """Return the index of the first space in `content` that `dim` plausible floats follow.

    gensim writes words that contain spaces. If no space qualifies, return `first_space`.
    """
    space = first_space
    while space < min(first_space + _MAX_PHRASE_BYTES, len(content) - 4 * dim):
        magnitudes = np.abs(np.frombuffer(content, "<f4", dim, space + 1))
        if np.all((magnitudes == 0) | ((magnitudes > 1e-12) & (magnitudes < 1e9))):
            return space
        if not (match := _NEXT_WORD.match(content, space + 1)):
            break
        space = match.end() - 1
    return first_space
