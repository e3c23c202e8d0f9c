"""Open, decompress and decode text files, and normalise their text.

Training, prediction and scoring share this normalisation.
"""

import bz2
import codecs
import gzip
import lzma
import re
import sys
import unicodedata
import zlib
from collections.abc import Callable, Container, Iterator
from compression import zstd
from contextlib import contextmanager, nullcontext
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

from seqloom.data.options import TableOptions
from seqloom.errors import SeqloomError
from seqloom.files import StrPath, write_atomically
from seqloom.limits import (
    MAX_EMPTY_LINES,
    MAX_FILE_BYTES,
    MAX_FILE_LINE_CHARACTERS,
    MAX_FILE_LINES,
)

FIELD_SEPARATOR = "\t"  # between the parts of a joined input, such as a lemma and its tags
STANDARD_INPUT = "-"
ANKI_DIRECTIVE = re.compile(
    r"#(separator|html|tags|columns|notetype|deck|if matches|(?:guid|notetype|deck|tags) column):"
    r"([^\r\n]*)"
)
FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S+)")

_CHUNK_BYTES = 1 << 20
_SAMPLE_LINES = 200
_SEPARATORS = "\n\r\t,;"
# No-break spaces come with pasted text. Narrow and ideographic spaces are intentional, and stay.
_WHITESPACE = re.compile("[ \t\n\r\f\v\x1c-\x1f\x85\xa0\u2028\u2029]+")
_UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_FORMAT_BY_SIGNATURE = {
    b"PK\x03\x04": "a zip archive or an office document",
    b"\xd0\xcf\x11\xe0": "an xls or doc file",
    b"\x1f\x8b": "gzip-compressed",
    b"%PDF-": "a PDF file",
    b"PAR1": "a Parquet file",
    b"SQLite format 3": "an SQLite database",
}
# Output is mostly digits, which higher compression levels barely shrink.
_COMPRESSIONS: dict[str, Callable[[BinaryIO, str], Any]] = {
    ".gz": lambda file, mode: gzip.GzipFile("", mode, 1, file, mtime=0),
    ".bz2": bz2.open,
    ".xz": lambda file, mode: lzma.open(file, mode, preset={"wb": 0}.get(mode)),  # noqa: SIM115
    ".zst": lambda file, mode: zstd.ZstdFile(file, "w" if mode == "wb" else "r"),
}


def normalize_text(text: str) -> str:
    """Compose accents (NFC) and reduce each run of spaces, tabs and line breaks to one space."""
    if not text.isprintable() or "  " in text:
        # Concatenated files have byte-order marks in the middle.
        text = _WHITESPACE.sub(" ", text.replace("\ufeff", ""))
    return unicodedata.normalize("NFC", text.strip())


def get_format_suffix(path: StrPath) -> str:
    """Return the lower-case suffix of `path`, ignoring a compression suffix."""
    name = Path(Path(path).name.lower())
    return (Path(name.stem) if is_compressed(name) else name).suffix


class InputFile:
    """Holds a file or standard input, decoded as a stream. It is read once, so it may be a pipe.

    `encoding` is None for UTF-8 input that has no flag to select another encoding.
    """

    def __init__(self, path: StrPath, encoding: str | None) -> None:
        self.path = path
        self.origin = "standard input" if path == STANDARD_INPUT else str(path)
        self.suffix = get_format_suffix(path)
        self._chunks = _decode_chunks(self._read_binary_chunks(), self.origin, encoding)

    @cached_property
    def head(self) -> str:
        """Return the first megabyte of text, for format detection. Iteration still includes it."""
        return next(self._chunks, "")

    @property
    def is_anki_export(self) -> bool:
        return ANKI_DIRECTIVE.match(self.head) is not None

    @property
    def has_fasttext_labels(self) -> bool:
        lines = [line for line in self.head.splitlines()[:_SAMPLE_LINES] if line.strip()]
        return len(list(filter(FASTTEXT_LABEL.search, lines))) > len(lines) / 2

    def is_plain_text(self, options: TableOptions, table_suffixes: Container[str]) -> bool:
        """Return whether neither the suffix, `options` nor the content indicate a table."""
        if self.suffix in table_suffixes or options.columns or options.header or options.delimiter:
            return False
        return not self.is_anki_export and not self.has_fasttext_labels

    def iterate_chunks(self) -> Iterator[str]:
        """Yield the text in chunks with arbitrary boundaries."""
        return chain([self.head], self._chunks)

    def iterate_blocks(self) -> Iterator[str]:
        """Yield the text in blocks of whole lines, each of which ends with a line feed."""
        return _split_blocks(self.iterate_chunks(), self.origin, _has_cr_line_ends(self.head))

    def iterate_lines(self) -> Iterator[str]:
        return chain.from_iterable(block[:-1].split("\n") for block in self.iterate_blocks())

    def _read_binary_chunks(self) -> Iterator[bytes]:
        is_stdin = self.path == STANDARD_INPUT
        with nullcontext(sys.stdin.buffer) if is_stdin else open_decompressed(self.path) as stream:
            while chunk := stream.read(_CHUNK_BYTES):
                yield chunk


def read_lines(path: StrPath, encoding: str | None) -> list[str]:
    return list(InputFile(path, encoding).iterate_lines())


def read_bytes(path: StrPath) -> bytes:
    """Return the decompressed content of a file of at most `MAX_FILE_BYTES`."""
    chunks, byte_count = [], 0
    with open_decompressed(path) as stream:
        while chunk := stream.read(_CHUNK_BYTES):
            chunks.append(chunk)
            if (byte_count := byte_count + len(chunk)) > MAX_FILE_BYTES:
                raise SeqloomError(f"{path} exceeds the limit of {MAX_FILE_BYTES:,} bytes.")
    return b"".join(chunks)


def decode_text(content: bytes, origin: StrPath, encoding: str | None) -> str:
    """Decode `content` as `InputFile` does. Errors name `origin`."""
    return "".join(_decode_chunks(iter([content]), origin, encoding))


def split_lines(text: str, origin: StrPath) -> list[str]:
    """Split `text` as `InputFile` does. Errors name `origin`."""
    blocks = _split_blocks(iter([text]), origin, _has_cr_line_ends(text))
    return [line for block in blocks for line in block[:-1].split("\n")]


def _decode_chunks(chunks: Iterator[bytes], origin: StrPath, encoding: str | None) -> Iterator[str]:
    advice = "Save it as UTF-8"
    if encoding:
        advice += ", or name its encoding, as in --encoding cp1252 or --encoding utf-16"
    encoding = encoding or "utf-8"
    try:
        b" ".decode(encoding, "ignore")  # also rejects codecs, such as base64, that give no text
    except LookupError as error:
        raise SeqloomError(f"--encoding {encoding} is not a known text encoding.") from error
    decoder, line_number = codecs.getincrementaldecoder(encoding)(), 1

    def create_error(preceding_text: str, problem: str) -> SeqloomError:
        for signature, name in _FORMAT_BY_SIGNATURE.items():
            if index == 0 and chunk.startswith(signature):
                return SeqloomError(f"{origin} is {name}, not text. Check its suffix.")
        error_line = line_number + preceding_text.count("\n")
        return SeqloomError(f"{origin}, line {error_line}, {problem}. {advice}.")

    for index, chunk in enumerate(chain(chunks, [b""])):
        if (
            index == 0
            and codecs.lookup(encoding).name == "utf-16"
            and chunk[:2] not in _UTF16_MARKS
        ):
            chunk = codecs.BOM_UTF16 + chunk  # the incremental decoder requires a mark
        try:
            text = decoder.decode(chunk, final=not chunk)
        except UnicodeDecodeError as error:
            preceding_text = error.object[: error.start].decode(encoding, "ignore")
            raise create_error(preceding_text, f"is not {encoding} text") from error
        if "\0" in text:
            raise create_error(text[: text.index("\0")], "holds a NUL byte")
        line_number += text.count("\n")
        yield text.removeprefix("\ufeff") if index == 0 else text


def _has_cr_line_ends(head: str) -> bool:
    """Return whether `head` has only CR line endings.

    In a file with LF endings, a lone CR is not a line break, so that aligned files stay aligned.
    """
    body = head.rstrip("\r\n")
    return "\r" in body and "\n" not in body


def _split_blocks(chunks: Iterator[str], origin: StrPath, has_cr_line_ends: bool) -> Iterator[str]:
    partial_line: list[str] = []
    partial_length = line_count = empty_line_count = 0
    for chunk in chunks:
        if has_cr_line_ends:
            chunk = chunk.replace("\r\n", "\n").replace("\r", "\n")
        complete, separator, remainder = chunk.rpartition("\n")
        if separator:
            block = "".join([*partial_line, complete, separator])
            partial_line, partial_length = [], 0
            line_count += (block_line_count := block.count("\n"))
            # A lower bound that needs no pass over the lines: each character fills at most one.
            text_length = len(block) - sum(map(block.count, _SEPARATORS))
            empty_line_count += max(0, block_line_count - text_length)
            if empty_line_count > MAX_EMPTY_LINES:
                raise SeqloomError(
                    f"{origin} exceeds the limit of {MAX_EMPTY_LINES:,} empty lines."
                )
            if line_count > MAX_FILE_LINES:
                raise SeqloomError(f"{origin} exceeds the limit of {MAX_FILE_LINES:,} lines.")
            yield block
        partial_line.append(remainder)
        if (partial_length := partial_length + len(remainder)) > MAX_FILE_LINE_CHARACTERS:
            raise SeqloomError(
                f"{origin}, line {line_count + 1}, exceeds the limit of "
                f"{MAX_FILE_LINE_CHARACTERS:,} characters."
            )
    if partial_length:
        yield "".join([*partial_line, "\n"])


def is_compressed(path: StrPath) -> bool:
    return Path(path).suffix.lower() in _COMPRESSIONS


@contextmanager
def open_decompressed(path: StrPath) -> Iterator[BinaryIO]:
    """Open `path` for binary reading, decompressed according to its suffix."""
    try:
        with Path(path).open("rb") as file, _wrap_compression(file, path, "rb") as stream:
            yield stream
    except (OSError, EOFError, lzma.LZMAError, zlib.error, zstd.ZstdError) as error:
        reason = getattr(error, "strerror", None) or error
        raise SeqloomError(f"Cannot read {path}: {reason}.") from error


@contextmanager
def write_compressed(path: StrPath) -> Iterator[BinaryIO]:
    """Open `path` for an atomic binary write, compressed according to its suffix."""
    with write_atomically(path) as file, _wrap_compression(file, path, "wb") as stream:
        yield stream


def _wrap_compression(file: BinaryIO, path: StrPath, mode: str) -> Any:
    open_compressed = _COMPRESSIONS.get(Path(path).suffix.lower())
    return open_compressed(file, mode) if open_compressed else nullcontext(file)
