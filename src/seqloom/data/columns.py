"""Profile the columns of a table, and choose the input and output if --columns is not given.

A header name that matches a role has priority. Otherwise the first columns are used if their
values match the roles, or else the only matching columns. Any other table is rejected with a
suggested --columns.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from itertools import pairwise
from statistics import fmean
from typing import NoReturn

from seqloom.data.schemas import LANGUAGE_CODES, LANGUAGE_NAMES, Role, Schema, ValueType
from seqloom.errors import SeqloomError, format_list

_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|\.\d+)([eE][-+]?\d+)?")
_TIME = re.compile(r"(\d{4}-\d\d-\d\d[T ])?\d+:\d\d(:\d\d([.,]\d+)?|\.\d+)(Z|[-+][\d:]+)?")
_HASH = re.compile(r"(?=.*\d)[0-9a-fA-F-]{16,}")
_DATE = re.compile(r"\d{1,4}([-./])\d{1,2}\1\d{1,4}")
_CODE = re.compile(r"[^\s\d]*\d\S*")
_PATH = re.compile(r".+\.[A-Za-z][A-Za-z0-9]{1,3}(#\d+)?")
_URL = re.compile(r"https?://\S+")
_SAMPLE_SIZE = 2_000
_MIN_MATCHING_FRACTION = 0.9
_MIN_ROWS_FOR_STATISTICS = 5
_MAX_CATEGORIES = 20
_MIN_LENGTH_RATIO = 1.5  # of texts to their labels
_MIN_OPAQUE_ID_LENGTH = 6
# The last word of the name of a column that describes a row, as in tweet_id.
_METADATA_WORDS = frozenset(
    """
    id ids uid guid uuid idx index unnamed hash number num duration offset timestamp
    speaker notetype deck split confidence
    """.split()
)
# The last word of the name of a column of numbered labels, as in label_id.
_INDEX_WORDS = frozenset("id idx index num number".split())
# Beside columns that are named by language, these identify a row, as in a localisation table.
_KEY_WORDS = frozenset("key identifier context location date time".split())
# Words that qualify a role's name without changing the role, as in source_text.
_QUALIFIER_WORDS = frozenset("text sentence string content name tag".split())


class ColumnKind(Enum):
    """Classifies a column's values. Each enum value is the description used in messages."""

    EMPTY = "nothing"
    CONSTANT = "one constant"
    ID = "ids or row numbers"
    NUMBER = "numbers or times"
    PATH = "paths"
    TEXT = "text"


@dataclass(frozen=True)
class ColumnProfile:
    kind: ColumnKind
    value_count: int  # of non-blank cells
    distinct_count: int
    mean_length: float

    @property
    def has_repeats(self) -> bool:
        """Return whether `distinct_count` is at most two thirds of `value_count`, as for labels."""
        return self.distinct_count <= self.value_count * 2 / 3

    @property
    def is_categorical(self) -> bool:
        """Return whether the column has few distinct values, as for speakers or domains."""
        return self.distinct_count <= min(_MAX_CATEGORIES, self.value_count / 3)


def profile_column(cells: Sequence[str], *, has_alternatives: bool) -> ColumnProfile:
    """Profile the normalised `cells` of a column.

    Codes such as "utt_07" are ids only if the table `has_alternatives`, since in a table of
    two columns they are the model's input or output.
    """
    distinct = set(cells) - {""}
    value_count = len(cells) - cells.count("")
    values = [cell for cell in cells[:: 1 + value_count // _SAMPLE_SIZE] if cell]
    is_unique = len(distinct) == value_count
    if not values:
        kind = ColumnKind.TEXT if distinct else ColumnKind.EMPTY
    elif is_numeric(values):
        kind = ColumnKind.ID if is_unique and _are_serial_numbers(values) else ColumnKind.NUMBER
    elif has_alternatives and _matches_most_values(_URL, values) and not are_paths(values):
        kind = ColumnKind.ID
    elif are_paths(values):
        kind = ColumnKind.PATH
    elif len(distinct) == 1 and value_count >= _MIN_ROWS_FOR_STATISTICS:
        kind = ColumnKind.CONSTANT
    elif _matches_most_values(_HASH, values) or (
        _are_codes(values) and (has_alternatives or (is_unique and _are_serial_codes(values)))
    ):
        kind = ColumnKind.ID
    else:
        kind = ColumnKind.TEXT
    return ColumnProfile(kind, value_count, len(distinct), fmean(map(len, values or [""])))


def is_numeric(values: Sequence[str]) -> bool:
    return _matches_most_values(_NUMBER, values) or _matches_most_values(_TIME, values)


def are_paths(values: Sequence[str]) -> bool:
    return _matches_most_values(_PATH, values)


def _matches_most_values(pattern: re.Pattern[str], values: Sequence[str]) -> bool:
    matches = [len(value) < 1_000 and pattern.fullmatch(value) is not None for value in values]
    return bool(matches) and fmean(matches) >= _MIN_MATCHING_FRACTION


def _are_serial_numbers(values: Sequence[str]) -> bool:
    """Return whether distinct `values` are ascending integers, or long integers of equal length."""
    if len(values) < 2 or not all(value.isdecimal() and len(value) < 30 for value in values):
        return False
    is_opaque = len(set(map(len, values))) == 1 and len(values[0]) >= _MIN_OPAQUE_ID_LENGTH
    return is_opaque or all(first < second for first, second in pairwise(map(int, values)))


def _are_codes(values: Sequence[str]) -> bool:
    return (
        len(values) > 1
        and _matches_most_values(_CODE, values)
        and not _matches_most_values(_DATE, values)
    )


def _are_serial_codes(values: Sequence[str]) -> bool:
    """Return whether `values` each consist of a prefix and a fixed-width number, as in utt_007."""
    shapes = {re.sub(r"\d", "0", value) for value in values}
    is_serial = len(shapes) == 1 and re.fullmatch(r"[A-Za-z][\w-]*000", min(shapes)) is not None
    return is_serial and len(values) >= _MIN_ROWS_FOR_STATISTICS


@dataclass(frozen=True)
class Column:
    index: int
    name: str  # empty if the table has no header
    profile: ColumnProfile

    @property
    def key(self) -> str:
        """Return this column's name, or else its 1-based number, for use in --columns."""
        is_usable = self.name and not self.name.isdecimal() and not {*",+ "} & {*self.name}
        return self.name if is_usable else str(self.index + 1)

    def fits_role(self, role: Role) -> bool:
        kind = self.profile.kind
        match role.value_type:
            case ValueType.PATH:
                return kind in (ColumnKind.PATH, ColumnKind.TEXT, ColumnKind.CONSTANT)
            case ValueType.LABEL:
                is_unique_id = kind is ColumnKind.ID and not self.profile.has_repeats
                return kind is not ColumnKind.EMPTY and not is_unique_id
            case ValueType.TEXT:
                return kind in (ColumnKind.TEXT, ColumnKind.PATH)


def choose_columns(
    columns: Sequence[Column], schema: Schema, origin: str, *, with_output: bool
) -> list[Column]:
    """Return the input column and, if `with_output`, the output column."""
    roles = [schema.input, schema.output] if with_output else [schema.input]
    # An empty column with no name is a margin. One with a name still counts.
    filled = [c for c in columns if c.name or c.profile.kind is not ColumnKind.EMPTY]
    if len(filled) == 1 and not with_output:
        return filled
    candidates = _remove_metadata(filled, schema, len(roles))
    if len(filled) < len(roles):  # the rows are reported as blank on one side
        return list(columns[: len(roles)])
    chooser = _ColumnChooser(candidates, filled, roles, origin)
    return chooser.choose_by_name(schema) or chooser.choose_by_content(schema)


def rank_name(name: str, role: Role) -> int | None:
    """Return the match rank of header `name` for `role` (0 is best), or None for no match."""
    words = split_name(name)
    if role.value_type is ValueType.LABEL and len(words) == 2 and words[1] in _INDEX_WORDS:
        return 4 if words[0] in role.names else None
    if not words or words[-1] in _METADATA_WORDS:
        return None
    words = [word if word.endswith("ss") else word.removesuffix("s") for word in words]
    for rank, names in enumerate([role.primary_names, role.secondary_names]):
        if len(words) == 1 and words[0] in names:
            return rank
    core_words = [word for word in words if word not in _QUALIFIER_WORDS] or words
    for rank, names in enumerate([role.primary_names, role.secondary_names], 2):
        if core_words[-1] in names:
            return rank
    return None


def _remove_metadata(columns: list[Column], schema: Schema, role_count: int) -> list[Column]:
    """Return `columns` without the columns whose header names indicate metadata."""
    last_words = {column: "".join(split_name(column.name)[-1:]) for column in columns}
    languages = [
        c for c in columns if {*split_name(c.name)[:1]} & (LANGUAGE_NAMES | LANGUAGE_CODES)
    ]
    # In a table of two columns, "id" may be Indonesian and "number" the input.
    metadata_words = _METADATA_WORDS if len(columns) > 2 else frozenset()
    if len(languages) >= role_count and schema.output.value_type is ValueType.TEXT:
        # Beside one language, a date or a time may be the input that is to be written out.
        metadata_words |= _KEY_WORDS if len(languages) > 1 else {"key"}
    return [
        column
        for column in columns
        if last_words[column] not in metadata_words
        or rank_name(column.name, schema.output) is not None
    ]


def _may_be_label(column: Column, other: Column) -> bool:
    """Return whether `column` has much shorter cells than `other`, and no more distinct values."""
    first, second = column.profile, other.profile
    is_shorter = _MIN_LENGTH_RATIO * first.mean_length < second.mean_length
    return is_shorter and first.distinct_count <= second.distinct_count


@dataclass(frozen=True)
class _ColumnChooser:
    candidates: list[Column]
    all_columns: list[Column]
    roles: list[Role]
    origin: str

    def choose_by_name(self, schema: Schema) -> list[Column] | None:
        inputs = self._find_named_columns(schema.input)
        outputs = [c for c in self._find_named_columns(schema.output) if c not in inputs[:1]]
        if len(self.roles) == 1:
            if len(inputs) > 1 and inputs[0] != self.candidates[0]:
                self._raise_ambiguous_columns("several names fit", inputs[:1])
            if inputs:
                return inputs[:1]
            others = [column for column in self.candidates if column not in outputs]
            return others if outputs and len(others) == 1 else None
        if not inputs and not outputs:
            return None
        # An unnamed role can go to any other column whose content fits.
        inputs = inputs or self._find_fitting_columns(schema.input, excluded=outputs)
        outputs = outputs or self._find_fitting_columns(schema.output, excluded=inputs)
        choice = inputs[:1] + outputs[:1]
        if len(choice) < 2:
            self._raise_unfit_columns()
        if len(inputs) + len(outputs) > 2 and choice != self.candidates[:2]:
            self._raise_ambiguous_columns("several columns fit", choice)
        return choice

    def choose_by_content(self, schema: Schema) -> list[Column]:
        if schema.output.value_type is ValueType.LABEL and (
            choice := self._choose_text_and_label(schema)
        ):
            return choice
        if schema.input.value_type is ValueType.PATH and (
            choice := self._choose_path_and_text(schema)
        ):
            return choice
        if [c.name or c.profile.kind for c in self.candidates] == [
            ColumnKind.CONSTANT,
            ColumnKind.TEXT,
        ]:
            self._raise_unfit_columns()  # it may be one input with several references
        # Leading ids are passed over. Leading numbers could be the input, and are not.
        columns = list(self.candidates)
        while columns and columns[0].profile.kind in (ColumnKind.ID, ColumnKind.CONSTANT):
            del columns[0]
        choice, others = columns[: len(self.roles)], columns[len(self.roles) :]
        alternatives = [
            c for c in others if c.fits_role(schema.input) and not c.profile.has_repeats
        ]
        is_fitting = len(choice) == len(self.roles) and all(
            map(Column.fits_role, choice, self.roles, strict=True)
        )
        if not is_fitting or (
            alternatives and any(column.profile.is_categorical for column in choice)
        ):
            self._raise_unfit_columns()
        if len(self.roles) > 1 and len(columns) < len(self.candidates) and alternatives:
            self._raise_ambiguous_columns("several columns fit", choice)
        return choice

    def _choose_text_and_label(self, schema: Schema) -> list[Column] | None:
        """Choose the text and label columns of `schema` by their fraction of duplicate values."""
        texts = self._find_fitting_columns(schema.input)
        if len(texts) == len(self.candidates) == 2 and _may_be_label(*texts):
            self._raise_ambiguous_columns(
                "the labels may come first", texts[::-1][: len(self.roles)]
            )
        labels = self._find_fitting_columns(schema.output, excluded=texts)
        if len(texts) > 1 and not labels:  # too few rows for labels to repeat
            return None
        choice = (texts[:1] + labels[:1])[: len(self.roles)]
        if len(choice) < len(self.roles) or not texts:
            return None
        is_unique = len(texts) == 1 and (len(self.roles) == 1 or len(labels) == 1)
        is_positional = choice == self.candidates[: len(self.roles)]
        if not is_unique and (not is_positional or choice[-1].profile.kind is ColumnKind.CONSTANT):
            self._raise_ambiguous_columns("several columns fit", choice)
        return choice

    def _choose_path_and_text(self, schema: Schema) -> list[Column] | None:
        paths = [column for column in self.candidates if column.profile.kind is ColumnKind.PATH]
        if not paths or len(self.roles) == 1:
            return paths[:1]
        texts = [c for c in self.candidates if c not in paths and c.fits_role(schema.output)]
        if len(paths) == 1 and len(texts) == 1 and not texts[0].profile.is_categorical:
            return paths + texts
        return paths + texts if len(paths) == len(texts) == 1 == len(self.candidates) - 1 else None

    def _find_named_columns(self, role: Role) -> list[Column]:
        """Return the columns with the best name for `role`."""
        ranks = {column: rank_name(column.name, role) for column in self.candidates}
        named = {
            column: rank
            for column, rank in ranks.items()
            if rank is not None and not self._contradicts_name(column, role)
        }
        return [column for column, rank in named.items() if rank == min(named.values())]

    def _contradicts_name(self, column: Column, role: Role) -> bool:
        """Return whether `column` is named "source" but contains metadata, such as corpus names."""
        if len(self.candidates) <= 2 or role.value_type is not ValueType.TEXT:
            return False
        alternatives = [
            c for c in self.candidates if c.fits_role(role) and not c.profile.has_repeats
        ]
        is_unfit = not column.fits_role(role) or column.profile.is_categorical
        return is_unfit and len(alternatives) >= 2 and split_name(column.name) == ["source"]

    def _find_fitting_columns(self, role: Role, excluded: Sequence[Column] = ()) -> list[Column]:
        """Return the columns that match `role`. Only a label role prefers duplicate values."""
        fitting = [c for c in self.candidates if c.fits_role(role) and c not in excluded]
        if role.value_type is ValueType.PATH:
            return [c for c in fitting if c.profile.kind is ColumnKind.PATH] or fitting
        if role.value_type is ValueType.LABEL:
            return [c for c in fitting if c.profile.has_repeats] or fitting
        return [c for c in fitting if not c.profile.has_repeats] or fitting

    def _raise_unfit_columns(self) -> NoReturn:
        choice = self.all_columns[: len(self.roles)]
        unfit = [c for c, role in zip(choice, self.roles, strict=True) if not c.fits_role(role)]
        reason = "a few values repeat where text is expected"
        if unfit:
            reason = f"column {unfit[0].key} holds {unfit[0].profile.kind.value}"
        inputs = self._find_fitting_columns(self.roles[0])[:1]
        suggestion = inputs + self._find_fitting_columns(self.roles[-1], excluded=inputs)[:1]
        is_complete = bool(inputs) and len(suggestion) >= len(self.roles)
        self._raise_ambiguous_columns(
            reason, suggestion[: len(self.roles)] if is_complete else choice
        )

    def _raise_ambiguous_columns(self, reason: str, suggestion: Sequence[Column]) -> NoReturn:
        nouns = " and the ".join(role.noun for role in self.roles)
        names = [column.name for column in self.all_columns if column.name]
        header = f" Its columns are {format_list(names)}." if names else ""
        raise SeqloomError(
            f"Cannot identify the {nouns} in {self.origin}: {reason}.{header} Specify which to "
            f"use, as in --columns {','.join(column.key for column in suggestion)}."
        )


def split_name(name: str) -> list[str]:
    """Return the lower-case words of a header name or of the last part of a nested key."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", re.sub(r"^\w+(\.\w+)*\.(?=\w)", "", name))
    return re.findall(r"[^\W\d_]+", spaced.casefold())
