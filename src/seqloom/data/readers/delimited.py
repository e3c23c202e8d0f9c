"""Read TSV, CSV and plain lines."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

from seqloom.data.options import TableOptions
from seqloom.data.readers.base import FileReader, Row
from seqloom.data.text import InputFile
from seqloom.errors import SeqloomError
from seqloom.limits import MAX_FILE_LINE_CHARACTERS, MAX_TABLE_COLUMNS

_DELIMITER_NAMES = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
_DELIMITER_DECLARATION = re.compile(r"sep=(.)(?=\r|\n)")  # Excel's optional first line
_SAMPLE_ROWS = 200
_QUOTED_CELL = re.compile('"(?:[^"]|"")*+"')
_QUOTED_TABLE = re.compile(rf"(?:{_QUOTED_CELL.pattern}[\t\r\n]++){{3,}}+")
_QUOTED_LINE_BREAK = re.compile(
    r'"(?<![^\t\n]")(?:[^"\t\n]|"")*+\n(?:[^"\t]|"")*+"(?=\t|\r?$)', re.M
)


class LineReader(FileReader):
    """Reads each line as one cell."""

    is_positional = True

    def read_rows(self) -> Iterator[Row]:
        for line_number, line in enumerate(self.file.iterate_lines(), 1):
            yield Row(line_number, [line])


class TsvReader(FileReader):
    """Splits lines at tabs. Quotation marks are text."""

    suffixes = (".tsv",)
    extra_cell_advice = "Remove the tab from the text, or add a header that names every column"
    skips_extra_cells = True

    def read_rows(self) -> Iterator[Row]:
        line_number = 0
        for block in self.file.iterate_blocks():
            if self.options.quoted is None and '"' in block and _has_spreadsheet_quoting(block):
                raise SeqloomError(
                    f"The quotation marks in {self.origin} look like a spreadsheet's. Give "
                    "--quoted if they are, or --no-quoted if they are text."
                )
            for line in block[:-1].split("\n"):
                line_number += 1
                yield Row(line_number, line.split("\t", MAX_TABLE_COLUMNS)[:MAX_TABLE_COLUMNS])


class CsvReader(FileReader):
    suffixes = (".csv",)

    def __init__(self, file: InputFile, options: TableOptions) -> None:
        super().__init__(file, options)
        self._declaration = _DELIMITER_DECLARATION.match(file.head)
        self._delimiter = options.get_delimiter() or self._detect_delimiter()
        self.extra_cell_advice = f"Put quotation marks around text that holds {self._delimiter!r}"

    def read_rows(self) -> Iterator[Row]:
        lines = chain.from_iterable(map(_split_csv_lines, self.file.iterate_blocks()))
        if self._declaration:
            lines = chain(["\n"], islice(lines, 1, None))
        quoting = csv.QUOTE_NONE if self.options.quoted is False else csv.QUOTE_MINIMAL
        previous_cells: list[str] = []
        for line_number, line_count, cells in parse_csv(
            lines, self.origin, delimiter=self._delimiter, quoting=quoting, strict=True
        ):
            is_suspect = line_count > 1 and self.options.quoted is None
            if is_suspect and self._contains_rows(cells, previous_cells):
                raise SeqloomError(
                    f"{self.origin}, line {line_number}: a quotation mark opens a cell that takes "
                    f"in the rows up to line {line_number + line_count - 1}. Remove or double the "
                    "stray mark, or give --quoted if that is one cell."
                )
            del cells[MAX_TABLE_COLUMNS:]
            previous_cells = cells
            yield Row(line_number, cells)

    def _detect_delimiter(self) -> str:
        """Return the delimiter that splits the most rows into the same number of cells."""
        if self._declaration:
            return self._declaration[1]
        if self.file.suffix != ".csv":
            return "\t"
        row_counts = {}
        for delimiter in _DELIMITER_NAMES:
            rows = parse_csv(_split_csv_lines(self.file.head), self.origin, delimiter=delimiter)
            widths = Counter(len(cells) for *_, cells in islice(rows, _SAMPLE_ROWS) if any(cells))
            unsplit_count = widths.pop(1, 0)
            if widths and widths.total() >= unsplit_count:
                row_counts[delimiter] = max(widths.values())
        best = [name for name, count in row_counts.items() if count == max(row_counts.values())]
        if len(best) > 1:
            names = " or by ".join(map(_DELIMITER_NAMES.__getitem__, best))
            raise SeqloomError(
                f"{self.origin} could be separated by {names}. Specify which with --delimiter."
            )
        return best[0] if best else ","

    def _contains_rows(self, cells: list[str], previous_cells: list[str]) -> bool:
        """Return whether each line of the multi-line row `cells` parses as a complete row.

        Two unescaped quotation marks on different lines cause this.
        """
        lines = [line for line in self._delimiter.join(cells).splitlines() if line.strip()]
        rows = [line.split(self._delimiter) for line in lines]
        width = max(len(cells), len(previous_cells))
        if width < 2 or len(rows) < 2 or any(len(row) < width for row in rows):
            return False
        # In prose a space follows each comma, but then a line does not end with a known label.
        labels = {cell.strip() for cell in (cells[-1], *previous_cells[-1:])}
        return any(row[-1].strip() in labels for row in rows[:-1]) or not any(
            cell.startswith(" ") for row in rows for cell in row[1:]
        )


def parse_csv(
    lines: Iterable[str], origin: str, **dialect: Any
) -> Iterator[tuple[int, int, list[str]]]:
    """Yield each row's first line number, line count and cells. `dialect` goes to `csv.reader`."""
    reader, line_number = csv.reader(lines, skipinitialspace=True, **dialect), 1
    while True:
        # The limit is process-wide, so it is restored before control returns to the caller.
        previous_limit = csv.field_size_limit(MAX_FILE_LINE_CHARACTERS)
        try:
            cells = next(reader, None)
        except csv.Error as error:
            raise SeqloomError(
                f"{origin}, line {line_number}: a quoted cell is not closed properly ({error}). "
                "If quotation marks are text, give --no-quoted."
            ) from error
        finally:
            csv.field_size_limit(previous_limit)
        if cells is None:
            return
        yield line_number, reader.line_num + 1 - line_number, cells
        line_number = reader.line_num + 1


def _split_csv_lines(text: str) -> Iterable[str]:
    return io.StringIO(text, newline="")


def _has_spreadsheet_quoting(block: str) -> bool:
    """Return whether the tab-separated lines in `block` use spreadsheet-style cell quoting."""
    if not (block.startswith('"') or '\t"' in block or '\n"' in block):
        return False
    if _QUOTED_TABLE.fullmatch(block):
        return True
    lines = [line for line in block.split("\n") if line]
    ((tab_count, _),) = Counter(line.count("\t") for line in lines).most_common(1)
    for match in _QUOTED_LINE_BREAK.finditer(block):
        # A line break within a cell leaves a line with too few cells.
        start, end = block.rfind("\n", 0, match.start()) + 1, block.find("\n", match.end())
        tab_counts = [line.count("\t") for line in block[start:end].split("\n")]
        if min(tab_counts) < max(tab_count, *tab_counts):
            return True
    cells = [cell.strip() for line in lines if '"' in line for cell in line.split("\t")]
    quoted_cells = [cell for cell in cells if '"' in cell]
    return all(map(_QUOTED_CELL.fullmatch, quoted_cells)) and any(
        '""' in cell[1:-1] for cell in quoted_cells
    )
