"""Define the titled table that both terminal output and HTML pages render."""

from collections.abc import Sequence
from dataclasses import dataclass

from rich.cells import cell_len

from seqloom.progress import escape_controls


@dataclass(frozen=True)
class Section:
    """A section holds a title, an optional paragraph and an optional table.

    Attributes:
        rows: The table's cells. The first row is the header, whose cells may all be empty.
        text_columns: The indices of the left-aligned columns. All other columns hold numbers.
    """

    title: str
    text: str = ""
    rows: Sequence[Sequence[str]] = ()
    text_columns: tuple[int, ...] = (0,)

    @property
    def has_data(self) -> bool:
        return len(self.rows) > 1

    def __str__(self) -> str:
        rows = [list(map(escape_controls, row)) for row in self.rows]
        widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
        lines = [self.title, self.text]
        for row in rows:
            padding = [
                " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)
            ]
            cells = (
                cell + padding[index] if index in self.text_columns else padding[index] + cell
                for index, cell in enumerate(row)
            )
            lines.append("  ".join(["", *cells]).rstrip())
        return escape_controls("\n".join(filter(None, lines)))
