"""Read and write word2vec, fastText and GloVe text: a word and its values on each line."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, takewhile
from typing import BinaryIO

import numpy as np

from seqloom import limits
from seqloom.errors import SeqloomError, warn
from seqloom.files import StrPath
from seqloom.vectors.formats.collector import RowCollector
from seqloom.vectors.matrices import FloatArray, iterate_row_blocks

_NUMBER = re.compile(rb"[-+]?((\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?|nan|inf|infinity)", re.IGNORECASE)
_HEADER = re.compile(rb"\s*(\d{1,15})[ \t]+(\d{1,15})[ \t\r]*\n")
_SAMPLE_LINE_COUNT = 50
_MAX_BATCH_VALUES = 4 << 20
# Below these sizes, pure Python finishes before Numba has loaded.
_MIN_KERNEL_BYTES, _MIN_KERNEL_VALUES = 3 << 20, 300_000


def split_header(content: bytes) -> tuple[tuple[int, int] | None, bytes]:
    """Return the shape that the first line declares, or None, and the remaining content."""
    if match := _HEADER.match(content):
        return (int(match[1]), int(match[2])), content[match.end() :]
    return None, content


def count_line_widths(content: bytes) -> Counter[int]:
    """Count the first lines of `content` by their number of trailing numeric fields, if nonzero."""
    lines = content.lstrip().split(b"\n", _SAMPLE_LINE_COUNT)[:_SAMPLE_LINE_COUNT]
    trailing_numbers = (takewhile(_NUMBER.fullmatch, line.split()[:0:-1]) for line in lines)
    return Counter(filter(None, (len(list(numbers)) for numbers in trailing_numbers)))


def read_vectors(
    chunks: Iterator[bytes], path: StrPath, limit: int | None
) -> tuple[list[str], FloatArray]:
    """Read the words and the matrix from UTF-8 `chunks`."""
    line_blocks = _align_chunks_to_lines(chunks, path)
    first_block = next(line_blocks, b"").removeprefix(b"\xef\xbb\xbf")
    shape, body = split_header(first_block)
    if b"\r" in (stripped_block := first_block.rstrip()) and b"\n" not in stripped_block:
        raise SeqloomError(
            f"{path} has carriage returns but no line feeds. Save it with LF or CRLF line ends."
        )
    dim = _infer_dim(body, shape, path)
    collector = RowCollector(path, dim, limit, "utf-8", "line")
    line_number = 1 + first_block.count(b"\n", 0, len(first_block) - len(body))
    use_kernel = len(body) > _MIN_KERNEL_BYTES and (
        limit is None or limit * dim > _MIN_KERNEL_VALUES
    )
    for block in chain([body], line_blocks):
        lines = [] if block.isspace() else block.split(b"\n")[:-1]
        nonblank_indices = [
            index for index, text in enumerate(lines) if text and not text.isspace()
        ]
        batch_size = _MAX_BATCH_VALUES // dim  # even a short malformed line allocates a row
        for start in range(0, len(nonblank_indices), batch_size):
            indices = nonblank_indices[start : start + batch_size]
            words, rows = _parse_lines([lines[index] for index in indices], dim, use_kernel)
            collector.add_rows([line_number + index for index in indices], words, rows)
        line_number += len(lines) or block.count(b"\n")
        if collector.is_full:
            break
    return collector.build_table(shape[0] if shape else None)


def write_rows(file: BinaryIO, words: Sequence[bytes], matrix: FloatArray) -> None:
    """Write each row with enough digits to round-trip float32."""
    for block in iterate_row_blocks(matrix):
        if matrix.size > _MIN_KERNEL_VALUES:
            from seqloom.vectors.formats.decimal_kernels import format_rows

            lines = format_rows(matrix[block])
        else:
            lines = [" ".join(map(str, row)).encode() for row in matrix[block]]
        file.write(b"".join([b"%b %b\n" % row for row in zip(words[block], lines, strict=True)]))


def _align_chunks_to_lines(chunks: Iterator[bytes], path: StrPath) -> Iterator[bytes]:
    """Yield the bytes of `chunks` in blocks that end with a line feed."""
    remainder = b""
    for chunk in chunks:
        end = chunk.rfind(b"\n") + 1
        if end:
            yield remainder + chunk[:end]
        remainder = chunk[end:] if end else remainder + chunk
        if len(remainder) > limits.MAX_VECTOR_LINE_BYTES:
            raise SeqloomError(
                f"{path} has a line of over {limits.MAX_VECTOR_LINE_BYTES:,} bytes. "
                "Vector files have a word and its numbers on each line."
            )
    if remainder:
        yield remainder + b"\n"


def _infer_dim(body: bytes, shape: tuple[int, int] | None, path: StrPath) -> int:
    widths = count_line_widths(body)
    if shape and (shape[1] in widths or not body.strip()):
        dim = shape[1]
    elif widths:
        dim = max(widths, key=lambda width: (widths[width], -width))
        if shape:
            warn(f"{path}: the header declares {shape[1]} dimensions, but the rows have {dim}.")
    else:
        raise SeqloomError(
            f"{path} is not a file of word vectors: its lines must each contain a word and "
            "numbers with decimal points, separated by spaces."
        )
    return dim


def _parse_lines(lines: list[bytes], dim: int, use_kernel: bool) -> tuple[list[bytes], FloatArray]:
    """Return words and rows [N, D]. A row is NaN unless its line ends with `dim` numbers."""
    if use_kernel:
        from seqloom.vectors.formats.decimal_kernels import parse_rows

        words, rows = parse_rows(lines, dim)
    else:
        words, rows = [b""] * len(lines), np.empty((len(lines), dim), np.float32)
    with np.errstate(over="ignore"):
        for index in [index for index, word in enumerate(words) if not word]:
            word, *numbers = lines[index].strip().rsplit(None, dim)
            words[index], rows[index] = word, np.nan
            if len(numbers) == dim:
                with suppress(ValueError):
                    rows[index] = list(map(float, numbers))
    return words, rows
