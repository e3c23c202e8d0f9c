"""Define the interface that every table format implements."""

import datetime
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from seqloom.data.options import TableOptions
from seqloom.data.text import InputFile

_MISSING_VALUE_TYPES = ("NAType", "NaTType")  # pandas' markers, by name so as not to import it


@dataclass(frozen=True)
class UnreadableCell:
    """Represents a cell whose text is unknown. It is an error only in a column that is used."""

    reason: str
    stored_text: str  # the value as stored, for detecting headers and column types


type Cell = str | list[Any] | UnreadableCell


class Row(NamedTuple):
    number: int  # from 1, in the reader's `row_unit`
    cells: Sequence[Cell]


class TableReader(ABC):
    """Yields the rows of a table. `seqloom.data.tables` chooses the header and the columns."""

    suffixes: ClassVar[tuple[str, ...]] = ()
    row_unit = "line"  # what `Row.number` counts
    # Rows have no title, header or id column, so the first cell is the input.
    is_positional = False
    # Where a delimiter in the text can shift cells: the advice for a row with too many of them.
    extra_cell_advice: str | None = None
    # Whether such a row is skipped and reported, instead of being an error.
    skips_extra_cells = False

    def __init__(self, origin: str) -> None:
        self.origin = origin
        # Set by a format that names its columns. It covers the rows yielded so far.
        self.column_names: list[str] = []

    @abstractmethod
    def read_rows(self) -> Iterator[Row]:
        """Yield every row, including blank ones. It can be called once."""


class FileReader(TableReader):
    def __init__(self, file: InputFile, options: TableOptions) -> None:
        super().__init__(file.origin)
        self.file, self.options = file, options


def convert_value(value: object) -> Cell:
    """Convert a typed value from JSON, a workbook, a data frame or Python."""
    match value:
        case str():
            return str(value)
        case None:
            return ""
        case list() | tuple():
            return list(value)
        case Mapping():  # within a row that is a list
            return [value]
        case bytes():
            return UnreadableCell("a cell holds binary data, not text or a path", repr(value[:20]))
        case float() if math.isnan(value):
            return ""
        case _ if type(value).__name__ in _MISSING_VALUE_TYPES:
            return ""
        case datetime.datetime() if value.time() == datetime.time():
            return value.date().isoformat()
        case _ if getattr(value, "ndim", 0):  # a NumPy array
            return list(value)  # type: ignore[call-overload, no-any-return]
    return str(value)
