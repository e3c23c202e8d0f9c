"""Define the user's options for reading a table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self, TypedDict

from seqloom.errors import SeqloomError


@dataclass(frozen=True, kw_only=True)
class TableOptions:
    """Holds the options for reading a table.

    Attributes:
        columns: Input and output columns by number or name, as in 2,1 or french,english.
            1+3,2 joins two columns into one input. By default inferred from the header and cells.
        header: Whether the first row names the columns. By default it is detected from that row.
        delimiter: The character between cells. By default a tab; detected in a .csv file.
        quoted: Whether quotation marks enclose cells, or are text. By default they enclose cells
            in a .csv file, and are text in a tab-separated one.
        encoding: The text encoding of the files.
    """

    columns: str | None = None
    header: bool | None = None
    delimiter: str | None = None
    quoted: bool | None = None
    encoding: str = "utf-8"

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any]) -> Self:
        return cls(**{name: value for name, value in keywords.items() if value is not None})

    @property
    def training_names(self) -> tuple[str, ...]:
        """The header names of the training data's input and output columns, if they are known."""
        return ()

    def with_training_names(self, names: Sequence[str]) -> TableOptions:
        """Return options that select the columns `names` from a table that has them."""
        values = {field.name: getattr(self, field.name) for field in fields(TableOptions)}
        return _TableOptionsWithNames(**values, names=tuple(names))

    def get_delimiter(self) -> str | None:
        """Return `delimiter` as one character."""
        if self.delimiter in ("tab", "\\t"):
            return "\t"
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '"\r\n'):
            raise SeqloomError(
                f"--delimiter takes one character, or the word tab; not {self.delimiter!r}."
            )
        return self.delimiter


@dataclass(frozen=True, kw_only=True)
class _TableOptionsWithNames(TableOptions):
    """Adds a field that is internal, and so must not become a flag."""

    names: tuple[str, ...]

    @property
    def training_names(self) -> tuple[str, ...]:
        return self.names


class TableKeywords(TypedDict, total=False):
    """Declares the fields of `TableOptions` as keywords. None selects a field's default."""

    columns: str | None
    header: bool | None
    delimiter: str | None
    quoted: bool | None
    encoding: str | None
