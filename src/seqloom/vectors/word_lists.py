"""Read lists of words, pairs and test items from files or Python, and look up their words."""

import json
import os
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from seqloom.data.layout import format_sample_cell
from seqloom.data.options import TableOptions
from seqloom.data.readers import has_structured_suffix, has_table_suffix, open_file
from seqloom.data.text import decode_text, get_format_suffix, normalize_text, read_bytes, read_lines
from seqloom.errors import SeqloomError, format_count, format_list, warn
from seqloom.files import StrPath
from seqloom.vectors.matrices import IndexArray
from seqloom.vectors.table import VectorTable
from seqloom.vectors.vocabulary import quote_words

ListSource = StrPath | Iterable[Any]
"""A list source is a file path or an iterable of items."""

_PYTHON_LIST_NAME = "The given list"
_COMMENT = re.compile(r"\s*#(\W|$)")  # a hashtag is a word
_SEPARATOR = re.compile(r"[,;]? +|[,;](?=\D)|(?<=\D)[,;]")
_HEADER_CELL = re.compile(r"(word|term)s?[ _]?[\dab]?|first|second", re.IGNORECASE)
_NUMBER = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)(e[-+]?\d\d?)?", re.IGNORECASE)


class Row(NamedTuple):
    line_number: int
    cells: list[str]


@dataclass(frozen=True)
class ParsedList:
    """A parsed list holds the non-blank rows of a source, and its name for messages."""

    name: str
    rows: list[Row]

    def create_row_error(self, row: Row, expected: str) -> SeqloomError:
        cells = quote_words(row.cells)
        return SeqloomError(
            f"{self.name}, line {row.line_number}: expected {expected}, not {cells}."
        )

    def warn_about_header(self, row: Row) -> None:
        """Warn that `row` is skipped as a header, unless it has a conventional column name."""
        if not _HEADER_CELL.fullmatch(row.cells[0]):
            cells = quote_words(row.cells)
            warn(f"{self.name}, line {row.line_number}, is skipped as a header: {cells}.")


@dataclass(frozen=True)
class Coverage:
    """A coverage holds the words of a list that are out of vocabulary or were substituted."""

    name: str
    words: int  # the number of distinct words
    missing: list[str]
    substitutions: dict[str, str]  # words matched only in another case, or with _ for a space
    is_builtin: bool = False  # whether the list is a default rather than the user's

    def format_summary(self) -> str:
        parts = [f"found {self.words - len(self.missing):,} of {format_count(self.words, 'word')}"]
        if self.missing:
            parts.append(f"missing: {format_list(self.missing)}")
        if substitutions := [f"{new} for {old}" for old, new in self.substitutions.items()]:
            parts.append(f"used {format_list(substitutions)}")
        return f"{self.name}: {'; '.join(parts)}."

    def warn_about_inexact_matches(self) -> None:
        if self.missing or self.substitutions:
            warn(self.format_summary())

    def to_dict(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "words": self.words,
            "missing": self.missing,
            "respelt": self.substitutions,
        }


def find_words(
    vectors: VectorTable, words: Sequence[str], name: str, match_case: bool
) -> tuple[IndexArray, Coverage]:
    """Return the row index of each word, or -1, and the coverage of the list called `name`."""
    rows = vectors.rows(words)
    retry_indices = np.flatnonzero(rows < 0).tolist()
    joined_words = [words[index].replace(" ", "_") for index in retry_indices]
    rows[retry_indices] = vectors.rows(joined_words, any_case=not match_case)
    missing = list(dict.fromkeys(words[index] for index in retry_indices if rows[index] < 0))
    substitutions = {
        words[index]: vectors.get_word(rows[index]) for index in retry_indices if rows[index] >= 0
    }
    return rows, Coverage(name, len(set(words)), missing, substitutions)


def read_words(source: ListSource) -> list[str]:
    """Read the words in the first column of `source`, or all its words if it has one row.

    Numeric cells after the first column are ignored.
    """
    parsed = read_rows(source)
    rows = parsed.rows
    if len(rows) == 1:
        first_word, *other_cells = rows[0].cells
        return [first_word, *(cell for cell in other_cells if not is_number(cell))]
    first, second = (row.cells[1:] for row in rows[:2])
    if first and second and all(map(is_number, second)) and not any(map(is_number, first)):
        parsed.warn_about_header(rows[0])
        rows = rows[1:]
    for row in rows:
        if not all(map(is_number, row.cells[1:])):
            raise parsed.create_row_error(row, "one word per line (join a phrase with _)")
    return list(dict.fromkeys(row.cells[0] for row in rows))


def read_word_pairs(source: ListSource) -> list[tuple[str, str]]:
    parsed = read_rows(source)
    for row in parsed.rows:
        if len(row.cells) != 2:
            raise parsed.create_row_error(row, "two words")
    return [(first, second) for _, (first, second) in parsed.rows]


def read_rows(source: ListSource) -> ParsedList:
    if not isinstance(source, str | os.PathLike):
        name, rows = _PYTHON_LIST_NAME, _convert_items(source, _PYTHON_LIST_NAME)
    elif get_format_suffix(name := os.fspath(source)) == ".json":
        rows = _convert_items(read_json(name), name)
    elif has_structured_suffix(name):
        table = open_file(name, TableOptions(encoding="")).read_rows()
        rows = [Row(number, list(map(format_sample_cell, cells))) for number, cells in table]
        rows = [row for row in rows if _is_data_row(row.cells)]
    else:
        lines = enumerate(read_lines(name, None), 1)
        rows = [Row(number, split_cells(line)) for number, line in lines if _is_data_row([line])]
    rows = [Row(number, list(filter(None, map(normalize_text, cells)))) for number, cells in rows]
    rows = [row for row in rows if row.cells]
    if all(len(cell) > 2 and cell[0] == cell[-1] == '"' for row in rows for cell in row.cells):
        rows = [Row(number, [cell[1:-1] for cell in cells]) for number, cells in rows]
    is_table = has_table_suffix(name) and get_format_suffix(name) != ".json"
    if is_table and rows and all(map(_HEADER_CELL.fullmatch, rows[0].cells)):
        del rows[0]
    if not rows:
        raise SeqloomError(f"{name} contains no words.")
    return ParsedList(name, rows)


def read_json(path: StrPath) -> Any:
    try:
        return json.loads(decode_text(read_bytes(path), path, None))
    except (json.JSONDecodeError, RecursionError) as error:
        raise SeqloomError(f"{path} is not JSON: {error}.") from error


def split_cells(line: str) -> list[str]:
    """Split `line` at tabs if any separate its words, and otherwise at spaces or commas."""
    return line.split("\t") if "\t" in line.strip() else _SEPARATOR.split(normalize_text(line))


def parse_number(cell: str) -> float | None:
    text = unicodedata.normalize("NFKC", cell).replace(",", ".")
    return float(text) if _NUMBER.fullmatch(text) else None


def is_number(cell: str) -> bool:
    return parse_number(cell) is not None


def _is_data_row(cells: list[str]) -> bool:
    return bool(cells) and not _COMMENT.match(cells[0])


def _convert_items(items: object, name: str) -> list[Row]:
    if isinstance(items, Mapping):
        items = items.items()
    if isinstance(items, str) or not isinstance(items, Iterable):
        raise SeqloomError(f"{name} must be a list of words or of rows.")
    rows = []
    for number, item in enumerate(items, 1):
        cells = [item] if isinstance(item, str) or not isinstance(item, Iterable) else list(item)
        if isinstance(item, Mapping) or not all(map(np.isscalar, cells)):
            raise SeqloomError(f"{name}, item {number}, is neither a word nor a row of words.")
        rows.append(Row(number, list(map(str, cells))))
    return rows
