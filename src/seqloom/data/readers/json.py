"""Read JSON Lines, JSON arrays, and JSON documents that wrap one table."""

import json
import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

from seqloom.data.readers.base import FileReader, Row
from seqloom.data.readers.records import convert_records, transpose_columns
from seqloom.errors import SeqloomError
from seqloom.limits import MAX_FILE_LINE_CHARACTERS

# Numbers keep their spelling, because 1.50 is not 1.5 to a model of text.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str)
_NON_WHITESPACE = re.compile(r"[^\s\ufeff]")
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")


class JsonReader(FileReader):
    """Reads one record, an object or a list, as each row. The layout is auto-detected."""

    suffixes = (".json", ".jsonl", ".ndjson")

    def read_rows(self) -> Iterator[Row]:
        try:
            yield from convert_records(self._read_records(), self)
        except RecursionError as error:
            raise SeqloomError(f"The JSON in {self.origin} is nested too deeply.") from error

    def _read_records(self) -> Iterator[tuple[int, Any]]:
        stream = _JsonStream(self.file.iterate_chunks(), self.origin)
        if self._is_array():
            for line_number, value in stream.read_array():
                yield line_number, value if isinstance(value, dict | list) else [value]
            return
        records = stream.read_values()
        first_records = list(islice(records, 2))
        is_document = self.file.suffix == ".json" and len(first_records) == 1
        if is_document and (rows := self._unwrap_table(first_records[0][1])) is not None:
            yield from enumerate(rows, 1)
            return
        previous_line_number = 0
        for line_number, value in chain(first_records, records):
            if not isinstance(value, dict | list):
                raise SeqloomError(
                    f"{self.origin}, line {line_number}: a record is a JSON object or list."
                )
            if stream.is_line_delimited:
                # A blank line is a blank row, so that outputs stay aligned with the file.
                yield from ((blank, []) for blank in range(previous_line_number + 1, line_number))
            previous_line_number = line_number
            yield line_number, value

    def _is_array(self) -> bool:
        """Return whether the file is one array, and not JSON Lines whose records are lists."""
        head = self.file.head.lstrip()
        if re.match(r"\[\s*\{", head):
            return True
        first_line, _, remainder = head.partition("\n")
        if not first_line.startswith("[") or (
            first_line.rstrip().endswith("]") and remainder.strip()
        ):
            return False
        return self.file.suffix == ".json"

    def _unwrap_table(self, document: Any) -> Iterator[Any] | None:
        """Return the rows of {"data": [{...}]} or of {"column": [...]}; otherwise None."""
        if not isinstance(document, dict) or not document:
            return None
        tables = {
            key: value
            for key, value in document.items()
            if isinstance(value, list) and value and isinstance(value[0], dict)
        }
        if len(tables) > 1:
            raise SeqloomError(
                f"{self.origin} holds several lists of records ({', '.join(tables)}). Save the one "
                "to use as a file of its own."
            )
        self.row_unit = "record"
        if tables:
            (records,) = tables.values()
            return (record if isinstance(record, dict | list) else [record] for record in records)
        if all(isinstance(value, list) for value in document.values()):
            return transpose_columns(document, self.origin)
        if all(isinstance(value, dict) and "0" in value for value in document.values()):
            # pandas' default layout maps each column to its values by row index.
            indices = dict.fromkeys(chain.from_iterable(document.values()))
            return ({name: cells.get(i) for name, cells in document.items()} for i in indices)
        if len(document) > 1 and all(isinstance(value, str) for value in document.values()):
            raise SeqloomError(
                f"{self.origin} is one JSON object, so its keys could be column names or inputs. "
                "Give an array with one object or list for each row."
            )
        self.row_unit = "line"
        return None


class _JsonStream:
    """Decodes consecutive JSON values from chunks of text, and buffers one value at a time."""

    def __init__(self, chunks: Iterator[str], origin: str) -> None:
        self._chunks, self._origin = chunks, origin
        self._buffer, self._offset, self._line_number = "", 0, 1
        self.is_line_delimited = True  # no value so far spans several lines

    def read_values(self) -> Iterator[tuple[int, Any]]:
        """Yield the line number and value of each top-level value."""
        while self._peek_character():
            yield self._line_number, self._read_value()

    def read_array(self) -> Iterator[tuple[int, Any]]:
        """Yield the line number and value of each element of the one top-level array."""
        self._consume_character("[")
        is_open = self._peek_character() != "]" or self._consume_character("]") != "]"
        while is_open:
            self._peek_character()
            yield self._line_number, self._read_value()
            is_open = self._consume_character(",]") == ","
        if self._peek_character():
            raise self._create_error("text follows the end of the array")

    def _peek_character(self) -> str:
        """Skip whitespace and return the next character, or "" at the end."""
        while not (match := _NON_WHITESPACE.search(self._buffer, self._offset)):
            self._advance_offset(len(self._buffer))
            if not self._extend_buffer():
                return ""
        self._advance_offset(match.start())
        return match[0]

    def _consume_character(self, expected: str) -> str:
        character = self._peek_character()
        if not character or character not in expected:
            raise self._create_error(f"expected {' or '.join(map(repr, expected))}")
        self._offset += 1
        return character

    def _read_value(self) -> Any:
        while True:
            try:
                value, end = _DECODER.raw_decode(self._buffer, self._offset)
            except json.JSONDecodeError as error:
                # A value that the end of the buffer cuts short fails in its last line.
                is_final = "\n" in self._buffer[error.pos :].rstrip()
                if is_final or not self._extend_buffer():
                    raise self._create_error(error.msg) from error
                continue
            if end < len(self._buffer) or not self._extend_buffer():  # a number may go on
                break
        if _SURROGATE_ESCAPE.search(self._buffer, self._offset, end):
            try:
                json.dumps(value, ensure_ascii=False).encode()
            except UnicodeEncodeError as error:
                raise self._create_error("an escape holds only half of a character") from error
        first_line_number = self._line_number
        self._advance_offset(end)
        self.is_line_delimited &= self._line_number == first_line_number
        return value

    def _advance_offset(self, offset: int) -> None:
        self._line_number += self._buffer.count("\n", self._offset, offset)
        self._offset = offset

    def _extend_buffer(self) -> bool:
        """Double the unread buffer, so that retries take linear time. Return False at EOF."""
        unread = self._buffer[self._offset :]
        if len(unread) > MAX_FILE_LINE_CHARACTERS:
            raise self._create_error(f"a record exceeds {MAX_FILE_LINE_CHARACTERS:,} characters")
        added, added_length = [], 0
        for chunk in self._chunks:
            added.append(chunk)
            if (added_length := added_length + len(chunk)) > len(unread):
                break
        if added_length:
            self._buffer, self._offset = "".join([unread, *added]), 0
        return added_length > 0

    def _create_error(self, reason: str) -> SeqloomError:
        return SeqloomError(f"{self._origin}, line {self._line_number}: invalid JSON ({reason}).")
