"""Read a corpus of files or sentences in one pass, as UTF-8 blocks that end with whitespace."""

import codecs
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from contextlib import nullcontext
from itertools import chain, islice
from pathlib import Path
from typing import Any

from seqloom.data.text import decode_text, normalize_text, open_decompressed
from seqloom.errors import SeqloomError
from seqloom.files import StrPath
from seqloom.vectors.formats.collector import create_encoding_error

CorpusInput = StrPath | Iterable[StrPath] | Iterable[Iterable[str]]
"""A corpus is a file, a directory, a list of paths, or sentences as strings or word lists."""

INNER_SPACE = "\0"  # encodes a space inside a word of a pre-tokenized sentence

_BLOCK_BYTES = 1 << 20
_STANDARD_INPUT = Path("-")
_FILE_NAME_PATTERN = re.compile(r"[^ ]*|.*\.\w{1,4}")


class CorpusSource:
    def __init__(self, text: CorpusInput, encoding: str) -> None:
        if isinstance(text, bytes | Mapping) or not isinstance(text, Iterable | os.PathLike):
            raise SeqloomError(
                f"corpus must be a path, paths or sentences, not {type(text).__name__}."
            )
        if isinstance(text, str) and not text:
            raise SeqloomError("The path of the corpus is empty.")
        decode_text(b" " * 4, "", encoding)  # raises for an unknown encoding
        items: Iterable[Any] = [Path(text)] if isinstance(text, str | os.PathLike) else text
        if not isinstance(items, Sequence):
            remainder = iter(items)
            first_items = list(islice(remainder, 1))
            yields_paths = first_items and isinstance(
                first_items[0], os.PathLike
            )  # as from Path.glob
            items = [*first_items, *remainder] if yields_paths else chain(first_items, remainder)
        paths = _detect_paths(items) if isinstance(items, Sequence) else []
        self._sentences, self._encoding = items, encoding
        self.files = [file for path in paths for file in _list_files(path)]
        self.is_tokenized = False  # set while the sentences are read

    def read_blocks(self) -> Iterator[bytes]:
        if not self.files:
            yield from self._read_sentence_blocks()
        for path in self.files:
            remainder = b""
            for chunk in _decode_file(path, self._encoding):
                block = remainder + chunk.encode()
                end = 1 + max(map(block.rfind, b" \t\r\n"))
                if len(remainder := block[end:]) > _BLOCK_BYTES:
                    raise SeqloomError(
                        f"{path} has over {_BLOCK_BYTES:,} bytes without whitespace."
                    )
                yield block[:end]
            yield remainder + b"\n"

    def _read_sentence_blocks(self) -> Iterator[bytes]:
        block = bytearray()
        for number, sentence in enumerate(self._sentences, 1):
            block += self._encode_sentence(sentence, number)
            if len(block) > _BLOCK_BYTES:
                yield bytes(block)
                block.clear()
        yield bytes(block)

    def _encode_sentence(self, sentence: Any, number: int) -> bytes:
        try:
            if isinstance(sentence, str):
                text = line = sentence
            elif isinstance(sentence, Mapping | Set):
                raise TypeError("Its words are unordered.")
            else:
                self.is_tokenized, words = True, list(sentence)
                text = line = " ".join(words)
                if line.count(" ") >= len(words) or not line.isprintable():
                    line = " ".join(
                        normalize_text(word).replace(" ", INNER_SPACE) for word in words
                    )
            if "\0" in text:
                raise SeqloomError(f"Sentence {number} contains a NUL character.")
            return line.encode() + b"\n"
        except (TypeError, UnicodeEncodeError) as error:
            raise SeqloomError(
                f"Sentence {number} is not text or a list of words: {ascii(sentence)[:60]}"
            ) from error


def _detect_paths(items: Sequence[Any]) -> list[Path]:
    """Return `items` as paths if some exist and the rest resemble file names, and otherwise []."""

    def is_path(item: object) -> bool:
        return isinstance(item, os.PathLike) or (isinstance(item, str) and os.path.exists(item))

    def is_path_like(item: object) -> bool:
        return is_path(item) or (isinstance(item, str) and bool(_FILE_NAME_PATTERN.fullmatch(item)))

    are_paths = all(map(is_path_like, items)) and any(map(is_path, items))
    return list(map(Path, items)) if are_paths else []


def _list_files(path: Path) -> list[Path]:
    """Return `path` itself or, for a directory, its non-hidden files, recursively and sorted."""
    if not os.path.isdir(path):
        if path != _STANDARD_INPUT and not os.path.exists(path):
            raise SeqloomError(f"Cannot read {str(path)[:300]}: No such file or directory.")
        return [path]
    files = [
        file
        for file in sorted(path.rglob("*"))
        if file.is_file() and not any(part[0] == "." for part in file.relative_to(path).parts)
    ]
    if not files:
        raise SeqloomError(f"There are no files in {path}.")
    return files


def _decode_file(path: Path, encoding: str) -> Iterator[str]:
    is_stdin = path == _STANDARD_INPUT
    source_name, line_number = "Standard input" if is_stdin else path, 1
    with nullcontext(sys.stdin.buffer) if is_stdin else open_decompressed(path) as file:
        try:
            for chunk in codecs.iterdecode(iter(lambda: file.read(_BLOCK_BYTES), b""), encoding):
                if (position := chunk.find("\0")) >= 0:
                    line_number += chunk.count("\n", 0, position)
                    raise create_encoding_error(source_name, f"line {line_number}", encoding)
                line_number += chunk.count("\n")
                yield chunk
        except UnicodeError as error:
            if isinstance(error, UnicodeDecodeError):
                line_number += error.object[: error.start].decode(encoding, "ignore").count("\n")
            raise create_encoding_error(source_name, f"line {line_number}", encoding) from error
