"""Detect, read and write the word2vec, fastText and GloVe formats."""

import codecs
import re
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import BinaryIO

from seqloom.data.text import decode_text, get_format_suffix, write_compressed
from seqloom.errors import SeqloomError, format_count, warn
from seqloom.files import StrPath
from seqloom.vectors.formats import VectorFormat, binary, native, text
from seqloom.vectors.formats.collector import create_encoding_error
from seqloom.vectors.matrices import FloatArray
from seqloom.vectors.vocabulary import quote_words

CHUNK_BYTES = 4 << 20

_UNWRITABLE_WORD = re.compile("[ \t\n\r\v\f\0\ud800-\udfff]|^$")
_CONTROL_BYTE = re.compile(rb"[\x00-\x08]")
_ERROR_BY_MAGIC = {
    b"\xba\x16\x4f\x2f": "is a fastText model. Use the accompanying .vec file",
    b"\x80": "is a pickle, which is unsafe to open. Export it with gensim's save_word2vec_format",
    b"PK\x03\x04": "is a zip archive. Unpack it, or give it the suffix .zip",
    b"\x1f\x8b": "is compressed. Give it the suffix .gz",
    native.MAGIC: "cannot be memory-mapped while it is compressed. Unpack it first",
}


def read_vectors(
    file: BinaryIO, prefix: bytes, path: StrPath, limit: int | None, encoding: str
) -> tuple[list[str], FloatArray]:
    """Read the words and the matrix. `prefix` holds the bytes already consumed from `file`."""
    decode_text(b"", path, encoding)  # raises for an unknown encoding
    for magic, reason in _ERROR_BY_MAGIC.items():
        if prefix.startswith(magic):
            raise SeqloomError(f"{path} {reason}.")
    prefix += file.read(CHUNK_BYTES)
    remaining_chunks = iter(lambda: file.read(CHUNK_BYTES), b"")
    shape, body = text.split_header(prefix)
    if shape and _is_binary(body, shape[1], path):
        return binary.read_vectors(chain([body], remaining_chunks), path, shape, limit, encoding)
    chunks: Iterator[bytes] = chain([prefix], remaining_chunks)
    if codecs.lookup(encoding).name != "utf-8":
        chunks = _transcode_to_utf8(chunks, path, encoding)
    elif b"\0" in prefix[:4] or prefix.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise create_encoding_error(path, "line 1", encoding)
    return text.read_vectors(chunks, path, limit)


def write_vectors(
    path: StrPath,
    format: VectorFormat,
    words: Sequence[str],
    matrix: FloatArray,
    skip_unwritable: bool,
) -> None:
    unwritable_words = {
        row: word for row, word in enumerate(words) if _UNWRITABLE_WORD.search(word)
    }
    if format == "glove" and words[0].startswith("\ufeff"):  # it would be read as a BOM
        unwritable_words[0] = words[0]
    if unwritable_words:
        problem = (
            f"{path} cannot store {format_count(len(unwritable_words), 'word')} (empty, or with "
            f"whitespace or invalid characters): {quote_words(unwritable_words.values())}."
        )
        if not skip_unwritable or len(unwritable_words) == len(words):
            raise SeqloomError(
                f"{problem} Save as .slv, or omit them with vectors convert --skip-unwritable."
            )
        warn(f"{problem} They are omitted.")
        writable_rows = [row for row in range(len(words)) if row not in unwritable_words]
        words, matrix = [words[row] for row in writable_rows], matrix[writable_rows]
    with write_compressed(path) as file:
        if format != "glove":
            file.write(b"%d %d\n" % matrix.shape)
        write_rows = binary.write_rows if format == "binary" else text.write_rows
        write_rows(file, [word.encode() for word in words], matrix)


def _is_binary(body: bytes, dim: int, path: StrPath) -> bool:
    """Return whether `body` is binary, since word2vec writes either format with any suffix."""
    prefix = body[: 64 * (dim + 64)]
    widths = text.count_line_widths(prefix)
    has_bin_suffix = get_format_suffix(path) == ".bin"
    if dim in widths and (dim > 2 or not has_bin_suffix):  # float bytes can parse as 1 or 2 numbers
        return False
    return bool(_CONTROL_BYTE.search(prefix)) or (has_bin_suffix and not widths)


def _transcode_to_utf8(chunks: Iterator[bytes], path: StrPath, encoding: str) -> Iterator[bytes]:
    line_number = 1
    try:
        for decoded in codecs.iterdecode(chunks, encoding):
            line_number += decoded.count("\n")
            yield decoded.encode()
    except UnicodeError as error:
        raise create_encoding_error(path, f"line {line_number} or later", encoding) from error
