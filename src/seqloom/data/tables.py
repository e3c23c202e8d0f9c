"""Read the columns that a task needs from any `TableReader`."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import batched, chain, islice

from seqloom.data.columns import Column, choose_columns, profile_column, rank_name, split_name
from seqloom.data.layout import (
    AmbiguousHeaderError,
    Layout,
    contains_names,
    detect_layout,
    format_sample_cell,
    is_name_like,
)
from seqloom.data.options import TableOptions
from seqloom.data.readers.base import Cell, Row, TableReader, UnreadableCell
from seqloom.data.readers.delimited import CsvReader
from seqloom.data.schemas import Role, Schema, ValueType
from seqloom.data.text import FIELD_SEPARATOR, normalize_text
from seqloom.data.words import convert_to_token
from seqloom.errors import SeqloomError, format_count, format_list

_BATCH_ROWS = 1_000
_SAMPLE_CELLS = 100_000  # the first rows, up to this many cells, decide the columns
_TIME_UNIT_WORDS = frozenset("time s sec second seconds".split())  # as in start_time
_MIN_ROWS_FOR_LABEL_CHECK = 6

type ColumnKeys = list[list[str]]
"""Holds the names or numbers of the joined columns, for the input and then the output."""


@dataclass(frozen=True)
class Table:
    """Holds the selected columns. Blank rows are included, so that outputs align with the file.

    Attributes:
        row_numbers: Each row's number, in the reader's `row_unit`, such as lines.
        columns: The input, and then the output and the group if they were requested.
        extra_columns: The table's columns that are named in the schema's `extra_names`.
        description: The detected header and the selected columns, for the summary.
        column_names: The header names of the input and the output, if both are unique.
    """

    row_numbers: list[int]
    columns: list[list[str]]
    extra_columns: dict[str, list[str]]
    description: str
    column_names: tuple[str, ...] = ()


def read_table(
    reader: TableReader,
    options: TableOptions,
    schema: Schema,
    *,
    with_output: bool,
    group: str | None = None,
    trained_on: str | None = None,
) -> Table:
    """Read the input column and, if requested, the output and `group` columns.

    `trained_on` is the --columns of the training data of the model that will read the table.
    """
    roles = [schema.input, schema.output] if with_output else [schema.input]
    keys = _parse_column_keys(options.columns, len(roles))
    training_keys = [] if keys else _parse_column_keys(trained_on, len(roles))
    group_keys = [str(group)] if group else []
    training_names = [] if keys else list(options.training_names[: len(roles)])
    name_lists = [
        [key for key in chain(*column_keys, group_keys) if not key.isdecimal()]
        for column_keys in (keys or training_keys, [])
    ]
    layout = detect_layout(reader, options, list(filter(None, [*name_lists, training_names])))
    if not layout.width:
        numbers = [row.number for row in layout.rows]
        return Table(numbers, [[""] * len(numbers) for _ in (*roles, *group_keys)], {}, "all blank")
    rows = layout.rows
    if not with_output and not keys and isinstance(reader, CsvReader):
        rows = _reject_split_lines(layout, reader.origin)
    sample = list(islice(rows, _SAMPLE_CELLS // layout.width))
    names = layout.header or reader.column_names
    header = Header(names, max(layout.width, len(names)), reader.origin, not reader.column_names)

    keys = keys or _select_training_keys(training_keys, header, schema, reader.is_positional)
    if not keys and training_names and contains_names(names, training_names):
        keys = [[name] for name in training_names]
    if keys:
        indices = [list(map(header.locate_column, role_keys)) for role_keys in keys]
    elif reader.is_positional or header.width < len(roles):
        indices = [[header.locate_column(str(index + 1))] for index in range(len(roles))]
    else:
        if roles[-1].value_type is ValueType.LABEL:
            _reject_prodigy_answers(sample, header)
        columns = _profile_columns(sample, header)
        chosen = choose_columns(columns, schema, reader.origin, with_output=with_output)
        indices = [[column.index] for column in chosen]
    group_indices = list(map(header.locate_column, group_keys))
    extra_indices = {
        name: index
        for name, index in _find_extra_columns(names, schema).items()
        if index not in chain(*indices)
    }
    role_by_index: dict[int, Role | None] = dict.fromkeys([*group_indices, *extra_indices.values()])
    role_by_index |= {i: role for joined, role in zip(indices, roles, strict=True) for i in joined}
    row_numbers, texts = _read_columns(chain(sample, rows), role_by_index, reader)

    selected = [_join_fields([texts[index] for index in joined]) for joined in indices]
    if layout.is_header_guessed_absent and roles[-1].value_type is ValueType.LABEL:
        _reject_header_as_label(selected, row_numbers, reader)
    used_indices, description = [*chain(*indices), *group_indices], layout.description
    if names or keys or used_indices != list(range(header.width)):
        used_names = (header.get_name(index) or str(index + 1) for index in used_indices)
        description += f"; using {', '.join(used_names)} of {format_count(header.width, 'column')}"
    return Table(
        row_numbers,
        [*selected, *(texts[index] for index in group_indices)],
        {name: texts[index] for name, index in extra_indices.items()},
        description,
        header.get_unique_names(list(chain(*indices))),
    )


@dataclass(frozen=True)
class Header:
    """Resolves column names and numbers."""

    names: list[str]  # empty if the table has none
    width: int
    origin: str
    is_delimited: bool = False

    def get_name(self, index: int) -> str:
        return self.names[index] if index < len(self.names) else ""

    def get_unique_names(self, indices: Sequence[int]) -> tuple[str, ...]:
        """Return the names at `indices`, or () unless each name is a unique column key."""
        names = tuple(map(self.get_name, indices))
        counts = Counter(name.casefold() for name in self.names)
        is_usable = all(
            name and not name.isdecimal() and counts[name.casefold()] == 1 for name in names
        )
        return names if is_usable else ()

    def locate_column(self, key: str) -> int:
        """Return the index of the column with the number or the name `key`."""
        if key.isdecimal():
            if 1 <= int(key) <= self.width:
                return int(key) - 1
            message = (
                f"{self.origin} has {format_count(self.width, 'column')}, so there is no column "
                f"{key}."
            )
            if self.width == 1 and self.is_delimited:
                message += (
                    " Cells are separated by tabs, unless the name ends in .csv or --delimiter is "
                    "given."
                )
            raise SeqloomError(message)
        matches = [index for index, name in enumerate(self.names) if contains_names([name], [key])]
        if len(matches) == 1:
            return matches[0]
        problem = "several columns" if matches else "no column"
        advice = "It has no header: use a number."
        if self.names:
            advice = f"Its columns are {format_list(self.names)}."
        raise SeqloomError(f"{self.origin} has {problem} named {key!r}. {advice}")


def _parse_column_keys(columns: str | None, role_count: int) -> ColumnKeys:
    """Parse `columns` into keys for `role_count` roles. An unused output column is ignored."""
    if not columns:
        return []
    parts = str(columns).split(",")
    if not role_count <= len(parts) <= 2 or (role_count == 2 and "+" in parts[1]):
        raise SeqloomError(
            "--columns names the input, then one output column: 2,1 or french,english or 1+3,2."
        )
    return [[key.strip() for key in part.split("+")] for part in parts[:role_count]]


def _select_training_keys(
    training_keys: ColumnKeys, header: Header, schema: Schema, is_positional: bool
) -> ColumnKeys:
    """Return the keys that `training_keys` unambiguously select in `header`, or an empty list."""
    keys = list(chain(*training_keys))
    if not keys:
        return []
    if contains_names(header.names, keys) and not any(map(str.isdecimal, keys)):
        return training_keys
    if len(training_keys[0]) > 1:
        if len(training_keys) == 1 and header.width == len(keys):  # the table has only inputs
            return [[str(index + 1) for index in range(header.width)]]
        return training_keys
    if header.width == 1 or is_positional:
        return []
    if keys == ["1", "2"][: len(keys)]:
        return [] if header.names else training_keys
    # Two text columns look alike, so only a name can show which is the input.
    is_symmetric = schema.input.value_type is schema.output.value_type
    if is_symmetric and all(rank_name(name, schema.input) is None for name in header.names):
        training_columns = ",".join(keys)
        raise SeqloomError(
            f"The model was trained with --columns {training_columns}, and {header.origin} may be "
            f"in another order. Specify which to use, as in --columns {training_columns} or "
            f"--columns {'1,2'[: 2 * len(keys) - 1]}."
        )
    return []


def _profile_columns(sample: Sequence[Row], header: Header) -> list[Column]:
    cells_by_column = [
        list(map(format_sample_cell, _get_cells(sample, index))) for index in range(header.width)
    ]
    has_alternatives = sum(map(any, cells_by_column)) > 2
    return [
        Column(
            index, header.get_name(index), profile_column(cells, has_alternatives=has_alternatives)
        )
        for index, cells in enumerate(cells_by_column)
    ]


def _find_extra_columns(names: Sequence[str], schema: Schema) -> dict[str, int]:
    indices = {}
    for index, name in enumerate(names):
        first_word, *other_words = split_name(name) or [""]
        if first_word in schema.extra_names and _TIME_UNIT_WORDS.issuperset(other_words):
            indices[first_word] = index
    return indices


def _read_columns(
    rows: Iterable[Row], role_by_index: dict[int, Role | None], reader: TableReader
) -> tuple[list[int], dict[int, list[str]]]:
    """Return the row numbers, and the text of each column in `role_by_index`."""
    row_numbers: list[int] = []
    texts: dict[int, list[str]] = {index: [] for index in role_by_index}
    for batch in batched(rows, _BATCH_ROWS, strict=False):
        row_numbers += [row.number for row in batch]
        for index, role in role_by_index.items():
            convert_text = (
                str.strip if role and role.value_type is ValueType.PATH else normalize_text
            )
            texts[index] += [
                convert_text(cell)
                if isinstance(cell, str)
                else _convert_cell(cell, role, row, reader)
                for row, cell in zip(batch, _get_cells(batch, index), strict=True)
            ]
    return row_numbers, texts


def _get_cells(rows: Sequence[Row], index: int) -> list[Cell]:
    return [cells[index] if index < len(cells) else "" for _, cells in rows]


def _convert_cell(cell: Cell, role: Role | None, row: Row, reader: TableReader) -> str:
    location = f"{reader.origin}, {reader.row_unit} {row.number}"
    if isinstance(cell, UnreadableCell):
        raise SeqloomError(f"{location}: {cell.reason}.")
    if role and role.accepts_tokens:
        return " ".join(convert_to_token(normalize_text(str(token))) for token in cell)
    if role and role.value_type is ValueType.LABEL:
        if len(cell) > 1:
            raise SeqloomError(f"{location} has several labels, and a classifier gives one.")
        return normalize_text("".join(map(str, cell)))
    raise SeqloomError(
        f"{location} holds a list, which could be tokens or several references. "
        "Join tokens with spaces, or give each reference a row."
    )


def _join_fields(columns: list[list[str]]) -> list[str]:
    if len(columns) == 1:
        return columns[0]
    return list(map(FIELD_SEPARATOR.join, zip(*columns, strict=True)))


def _reject_split_lines(layout: Layout, origin: str) -> Iterator[Row]:
    """Yield `layout.rows`, and raise if a .csv file may be plain lines that contain commas."""
    for row in layout.rows:
        if len(row.cells) == 1 < layout.width and row.cells[0] and not layout.header:
            raise SeqloomError(
                f"Some rows of {origin} have one cell and some have more. If each line is one "
                "text, name the file .txt; if it is a table, give --columns."
            )
        yield row


def _reject_header_as_label(
    columns: list[list[str]], row_numbers: list[int], reader: TableReader
) -> None:
    """Raise if the first row has a unique label and looks like a header of unknown names."""
    texts, labels = columns
    first = next((index for index, label in enumerate(labels) if label), 0)
    counts = Counter(filter(None, labels))
    if not counts or counts.pop(labels[first]) > 1 or max(counts.values(), default=0) < 2:
        return
    is_only_singleton = len(labels) >= _MIN_ROWS_FOR_LABEL_CHECK and min(counts.values()) > 1
    if is_name_like(texts[first]) and is_name_like(labels[first]):
        other_texts = texts[first + 1 : first + _BATCH_ROWS]
        is_suspect = is_only_singleton or not any(map(is_name_like, other_texts))
    else:  # a form's export has questions for names
        is_suspect = is_only_singleton and len(labels[first]) > 2 * max(map(len, counts))
    if is_suspect:
        raise AmbiguousHeaderError(f"{reader.origin}, {reader.row_unit} {row_numbers[first]}")


def _reject_prodigy_answers(sample: Sequence[Row], header: Header) -> None:
    """Raise for Prodigy's yes-or-no annotations, in which a row's label may be a rejected one."""
    if "answer" in header.names and "label" in header.names:
        answers = set(map(format_sample_cell, _get_cells(sample, header.names.index("answer"))))
        if "reject" in answers and answers <= {"accept", "reject", "ignore", ""}:
            raise SeqloomError(
                f"Some labels in {header.origin} have the answer 'reject'. Remove those rows, or "
                "learn the answers with --columns text,answer."
            )
