"""Read tables with one token on each row: CoNLL, CoNLL-U and spreadsheets in that layout."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from seqloom.data.layout import is_known_name
from seqloom.data.options import TableOptions
from seqloom.data.pairs import Pairs
from seqloom.data.readers.base import FileReader, Row, TableReader, UnreadableCell
from seqloom.data.spans import OUTSIDE, are_span_tags, is_span_tag
from seqloom.data.text import normalize_text
from seqloom.data.words import convert_to_token
from seqloom.errors import SeqloomError, format_count, format_line_numbers, warn

DOCUMENT_START = "-DOCSTART-"
CONLLU_WIDTH, CONLLU_TAG_INDEX = 10, 3
NON_WORD_ID = re.compile(r"\d+[-.]\d+")  # CoNLL-U's multiword tokens and empty nodes

_METADATA = re.compile(r"#\s*([^=]+?)\s*=\s*(.*)")
_QUOTED_CELL = re.compile('"((?:[^"]|"")+)"')
_SENTENCE_END = re.compile("[.!?…。！？؟।]+")
_SAMPLE_LINES = 200
_MAX_UNDELIMITED_TOKENS = 300  # in one sentence of a file with no blank lines


class ConllReader(FileReader):
    """Splits a line at tabs if it has any, and otherwise at spaces."""

    def read_rows(self) -> Iterator[Row]:
        is_quoted = self.options.quoted
        if is_quoted is None:
            is_quoted = _has_spreadsheet_quoting(self.file.head)
        for line_number, line in enumerate(self.file.iterate_lines(), 1):
            cells = split_cells(line)
            yield Row(line_number, list(map(_unquote_cell, cells)) if is_quoted else cells)


class _TokenRow(NamedTuple):
    line: int
    cells: list[str]  # normalised, without trailing blanks


def split_cells(line: str) -> list[str]:
    return line.split("\t") if "\t" in line.rstrip() else re.findall("[^ \t]+", line)


def group_token_rows(reader: TableReader, options: TableOptions, group: str | None) -> Pairs:
    """Join the token rows of `reader` into one pair for each sentence."""
    origin = reader.origin
    rows = [_normalize_row(row, origin) for row in reader.read_rows()]
    token_rows = [
        row for row in rows if row.cells and not row.cells[0].startswith(("#", DOCUMENT_START))
    ]
    if not token_rows:
        raise SeqloomError(f"There are no tagged tokens in {origin}.")
    names: list[str] = []
    has_named_columns = any(map(str.isalpha, options.columns or ""))
    if options.header or (
        options.header is None and (has_named_columns or _has_header(token_rows))
    ):
        names = token_rows[0].cells
        rows.remove(token_rows.pop(0))
    layout = _TokenLayout.detect(origin, token_rows, names, options.columns)

    sentences: list[list[_TokenRow]] = []
    groups: dict[int, str] = {}  # by line
    metadata: dict[str, str] = {}
    blank_token_lines = []
    for block in _split_blocks(rows, layout.has_sentence_ids):
        sentence: list[_TokenRow] = []
        for row in block:
            if layout.is_comment(row.cells, is_inside_sentence=bool(sentence)):
                if entry := _METADATA.fullmatch(" ".join(row.cells)):
                    metadata[entry[1]] = entry[2]
            elif not (layout.has_token_ids and NON_WORD_ID.fullmatch(row.cells[0])):
                layout.validate_row(row, origin)
                if not row.cells[layout.token_index]:
                    blank_token_lines.append(row.line)
                    continue
                if group and (not sentence or layout.is_boundary(sentence[-1], row)):
                    groups[row.line] = _get_group(origin, row, group, names, metadata)
                sentence.append(row)
        if sentence:
            sentences.append(sentence)
    if blank_token_lines:
        count = format_count(len(blank_token_lines), "blank token")
        warn(f"Skipped {count}: {origin}, {format_line_numbers(blank_token_lines)}.")
    if len(sentences) <= 1:
        sentences = _split_undelimited(sentences[0] if sentences else [], layout, origin)
    return Pairs(
        origin,
        f"{'first row taken as a header' if names else 'no header row'}; {layout.describe()}",
        [sentence[0].line for sentence in sentences],
        [
            " ".join(convert_to_token(row.cells[layout.token_index]) for row in sentence)
            for sentence in sentences
        ],
        [" ".join(row.cells[layout.tag_index] for row in sentence) for sentence in sentences],
        [groups[sentence[0].line] for sentence in sentences] if group else None,
    )


@dataclass(frozen=True)
class _TokenLayout:
    width: int
    token_index: int
    tag_index: int
    has_token_ids: bool  # the first column numbers the tokens
    has_sentence_ids: bool  # the first column identifies the sentence
    tags: set[str]
    has_span_tags: bool

    @classmethod
    def detect(
        cls, origin: str, rows: list[_TokenRow], names: list[str], columns: str | None
    ) -> _TokenLayout:
        width = Counter(len(row.cells) for row in rows).most_common(1)[0][0] if rows else 0
        if width < 2:
            raise SeqloomError(
                f"{origin} has no tags. Each line needs a token and its tag, with a tab or a space "
                "between, and a blank line must follow each sentence."
            )
        full_rows = [row.cells for row in rows if len(row.cells) == width]
        first_cells = [cells[0] for cells in full_rows]
        has_sentence_ids = width > 2 and _are_sentence_ids(first_cells)
        has_token_ids = width > 2 and not has_sentence_ids and are_token_ids(first_cells)
        if columns:
            token_index, tag_index = _locate_columns(origin, columns, names, width)
        else:
            token_index = 1 if has_token_ids or has_sentence_ids else 0
            tag_index = _choose_tag_column(origin, full_rows, token_index)
        tags = {cells[tag_index] for cells in full_rows}
        return cls(
            width,
            token_index,
            tag_index,
            has_token_ids,
            has_sentence_ids,
            tags,
            are_span_tags(tags),
        )

    def describe(self) -> str:
        return (
            f"tokens from column {self.token_index + 1} and tags from column "
            f"{self.tag_index + 1} of {self.width}"
        )

    def is_comment(self, cells: list[str], *, is_inside_sentence: bool) -> bool:
        """Return whether the row `cells` is a comment, and not a token such as a hashtag."""
        is_bare_hash = cells[0] == "#" or cells[0].startswith("# ")
        if not cells[0].startswith("#") or (is_inside_sentence and not is_bare_hash):
            return False
        if len(cells) != self.width or self.has_token_ids:
            return True
        if self.has_span_tags:
            return not is_span_tag(cells[self.tag_index])
        return is_bare_hash and cells[self.tag_index] not in {*self.tags, "#"}

    def is_boundary(self, previous: _TokenRow, row: _TokenRow) -> bool:
        """Return whether a sentence starts at `row`, in a file with no blank lines."""
        if self.has_token_ids:
            return int(row.cells[0]) <= int(previous.cells[0])
        was_final, is_final = (
            _SENTENCE_END.fullmatch(item.cells[self.token_index]) for item in (previous, row)
        )
        is_inside_span = self.has_span_tags and previous.cells[self.tag_index] != OUTSIDE
        return bool(was_final) and not is_final and not is_inside_span

    def validate_row(self, row: _TokenRow, origin: str) -> None:
        """Raise unless `row` has a one-word tag, and either `width` cells or a valid span tag."""
        cells = row.cells
        tag = cells[self.tag_index] if len(cells) > max(self.token_index, self.tag_index) else ""
        if tag and " " not in tag:
            if len(cells) == self.width or (self.has_span_tags and is_span_tag(tag)):
                return
        elif len(cells) == self.width:
            raise SeqloomError(f"{origin}, line {row.line}: a tag is one word, not {tag!r}.")
        raise SeqloomError(
            f"{origin}, line {row.line}, has {format_count(len(cells), 'column')} where others "
            f"have {self.width}. Each token needs a tag, and may hold a space only if tabs "
            "separate the columns."
        )


def are_token_ids(cells: list[str]) -> bool:
    return all(cell.isdecimal() or NON_WORD_ID.fullmatch(cell) for cell in cells)


def _has_spreadsheet_quoting(head: str) -> bool:
    """Return whether `head` quotes all cells, or escapes the token " as four quotation marks."""
    lines = head.split("\n")
    cells = [cell for line in lines[:_SAMPLE_LINES] for cell in line.rstrip().split("\t") if cell]
    return any(line.startswith('""""\t') for line in lines) or all(
        map(_QUOTED_CELL.fullmatch, cells)
    )


def _unquote_cell(cell: str) -> str:
    match = _QUOTED_CELL.fullmatch(cell.rstrip("\r"))
    return match[1].replace('""', '"') if match else cell


def _normalize_row(row: Row, origin: str) -> _TokenRow:
    cells = []
    for cell in row.cells:
        if isinstance(cell, UnreadableCell):
            raise SeqloomError(f"{origin}, row {row.number}: {cell.reason}.")
        if not isinstance(cell, str):
            raise SeqloomError(
                f"{origin}, line {row.number}, holds a list where a token is expected."
            )
        cells.append(normalize_text(cell))
    while cells and not cells[-1]:
        cells.pop()
    return _TokenRow(row.number, cells)


def _has_header(rows: list[_TokenRow]) -> bool:
    first_cells = rows[0].cells
    is_unique = all(row.cells[-1] != first_cells[-1] for row in rows[1:])
    return (
        len(first_cells) > 1
        and is_unique
        and is_known_name(first_cells[0])
        and not is_span_tag(first_cells[-1])
    )


def _are_sentence_ids(cells: list[str]) -> bool:
    """Return whether `cells` identify a sentence, on each of its rows or only on the first."""
    continued_count = sum(cell in ("", previous) for previous, cell in pairwise(cells))
    return continued_count >= len(cells) / 2


def _split_blocks(rows: list[_TokenRow], has_sentence_ids: bool) -> Iterator[list[_TokenRow]]:
    block: list[_TokenRow] = []
    for row in rows:
        is_separator = not row.cells or row.cells[0] == DOCUMENT_START
        if block and (
            is_separator or (has_sentence_ids and row.cells[0] not in ("", block[0].cells[0]))
        ):
            yield block
            block = []
        if not is_separator:
            block.append(row)
    yield block


def _split_undelimited(
    rows: list[_TokenRow], layout: _TokenLayout, origin: str
) -> list[list[_TokenRow]]:
    """Split the token `rows` of a file that has no blank lines into sentences."""
    starts = [i for i, pair in enumerate(pairwise(rows), 1) if layout.is_boundary(*pair)]
    sentences = [rows[start:end] for start, end in pairwise([0, *starts, len(rows)])]
    if not rows or len(rows) / len(sentences) > _MAX_UNDELIMITED_TOKENS:
        raise SeqloomError(f"{origin} has no sentences: a blank line must follow each.")
    if starts:
        rule = "where the token numbers restart" if layout.has_token_ids else "at final punctuation"
        warn(f"{origin} has no blank lines, so it was split {rule}: {len(sentences):,} sentences.")
    return sentences


def _locate_columns(origin: str, columns: str, names: list[str], width: int) -> tuple[int, int]:
    match [_locate_column(key.strip(), names, width) for key in columns.split(",")]:
        case [int(token_index), int(tag_index)]:
            return token_index, tag_index
    raise SeqloomError(
        f"--columns names the tokens, then the tags, among the {width} of {origin}: "
        f"for instance 1,{width}."
    )


def _locate_column(key: str, names: list[str], width: int) -> int | None:
    if key.isdecimal():
        return int(key) - 1 if 1 <= int(key) <= width else None
    return next((i for i, name in enumerate(names) if name.casefold() == key.casefold()), None)


def _choose_tag_column(origin: str, rows: list[list[str]], token_index: int) -> int:
    width = len(rows[0])
    values = {index: {cells[index] for cells in rows} for index in range(token_index + 1, width)}
    span_indices = [i for i, tags in values.items() if sum(map(is_span_tag, tags)) > len(tags) / 2]
    # CoNLL-2003 has phrase chunks before its entities.
    span_indices = [
        i for i in span_indices if values[i].isdisjoint(("B-NP", "I-NP"))
    ] or span_indices
    if len(span_indices) > 1:
        raise SeqloomError(
            f"{origin} has several columns of span tags. Specify which to use, as in "
            f"--columns {token_index + 1},{span_indices[0] + 1}."
        )
    outside_indices = [i for i in values if sum(c[i] == OUTSIDE for c in rows) >= len(rows) / 3]
    if span_indices or outside_indices:
        return (span_indices or outside_indices)[0]
    if width == 2 and are_span_tags(cells[0] for cells in rows):
        raise SeqloomError(f"{origin} seems to have its tags first. Give --columns 2,1.")
    return CONLLU_TAG_INDEX if token_index and width == CONLLU_WIDTH else token_index + 1


def _get_group(
    origin: str, row: _TokenRow, key: str, names: list[str], metadata: dict[str, str]
) -> str:
    if (index := _locate_column(key, names, len(row.cells))) is not None:
        return row.cells[index]
    if key not in metadata:
        raise SeqloomError(
            f"{origin}, line {row.line}, has no column {key}, and follows no '# {key} = ...' line."
        )
    return metadata[key]
