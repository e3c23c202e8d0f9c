"""Read the one visible, non-empty sheet of an Excel or OpenDocument workbook."""

import datetime
import io
import warnings
import zipfile
from abc import abstractmethod
from collections.abc import Iterator
from itertools import chain
from typing import Any

from seqloom.data.readers.base import Cell, FileReader, Row, UnreadableCell, convert_value
from seqloom.data.text import read_bytes
from seqloom.errors import SeqloomError
from seqloom.limits import MAX_FILE_BYTES, MAX_TABLE_COLUMNS

_LITERAL_NUMBER_FORMATS = {"general", "@", "0", "yyyy-mm-dd"}  # which display the stored value
_CSV_ADVICE = "Save the sheet as CSV, which keeps what is shown"


class _WorkbookReader(FileReader):
    row_unit = "row"

    def read_rows(self) -> Iterator[Row]:
        content = io.BytesIO(read_bytes(self.file.path))
        try:
            self._check_archive_size(content)
            sheets = {}
            for name, rows in self._read_sheets(content):
                if first_row := next(rows, None):
                    sheets[name] = chain([first_row], rows)
            if len(sheets) > 1:
                raise SeqloomError(
                    f"{self.origin} has data on several sheets ({', '.join(sheets)}). "
                    "Hide the others, or save the one you mean as a file of its own."
                )
            previous_number = 0
            for row in chain(*sheets.values()):
                yield from (Row(number, []) for number in range(previous_number + 1, row.number))
                yield row
                previous_number = row.number
        except SeqloomError:
            raise
        except Exception as error:  # the parsers document no exception types for a damaged file
            raise SeqloomError(
                f"{self.origin} is not a readable {self.file.suffix[1:]} workbook ({error})."
            ) from error

    @abstractmethod
    def _read_sheets(self, content: io.BytesIO) -> Iterator[tuple[str, Iterator[Row]]]:
        """Yield the name and the non-blank rows of each visible sheet."""

    def _check_archive_size(self, content: io.BytesIO) -> None:
        if zipfile.is_zipfile(content):
            members = zipfile.ZipFile(content).infolist()
            if sum(member.file_size for member in members) > MAX_FILE_BYTES:
                raise SeqloomError(
                    f"{self.origin} expands to over {MAX_FILE_BYTES:,} bytes. Save it as CSV."
                )
        content.seek(0)


class XlsxReader(_WorkbookReader):
    """Uses openpyxl, which gives number formats and does not allocate the empty cells."""

    suffixes = (".xlsx", ".xlsm")

    def _read_sheets(self, content: io.BytesIO) -> Iterator[tuple[str, Iterator[Row]]]:
        import openpyxl

        with warnings.catch_warnings(action="ignore"):  # about styles and extensions
            workbook = openpyxl.load_workbook(content, read_only=True, data_only=True)
        for sheet in workbook.worksheets:
            if sheet.sheet_state == "visible":
                yield sheet.title, self._read_sheet(sheet)

    def _read_sheet(self, sheet: Any) -> Iterator[Row]:
        from openpyxl.cell.read_only import EMPTY_CELL

        sheet.reset_dimensions()  # some writers record a wrong size, which would cut rows off
        previous_row = None
        for number, row in enumerate(sheet.iter_rows(max_col=MAX_TABLE_COLUMNS), 1):
            if row is previous_row:  # one tuple stands for all rows that are not stored
                continue
            previous_row, cells = row, list[Cell]()
            for cell in [cell for cell in row if cell is not EMPTY_CELL]:
                if value := self._convert_cell(cell):
                    cells += [""] * (cell.column - 1 - len(cells)) + [value]
            if cells:
                yield Row(number, cells)

    @staticmethod
    def _convert_cell(cell: Any) -> Cell:
        from openpyxl.utils.escape import unescape

        if cell.value is None or cell.data_type == "e":  # an error, such as #N/A
            return ""
        if isinstance(cell.value, str):
            return str(unescape(cell.value))  # as in _x000D_
        if cell.number_format.lower().replace("\\", "") not in _LITERAL_NUMBER_FORMATS:
            return UnreadableCell(
                f"cell {cell.coordinate} is a number or date shown as {cell.number_format}, "
                f"not text. {_CSV_ADVICE}",
                str(convert_value(cell.value)),
            )
        return convert_value(cell.value)


class CalamineReader(_WorkbookReader):
    suffixes = (".xls", ".xlsb", ".ods")

    def _read_sheets(self, content: io.BytesIO) -> Iterator[tuple[str, Iterator[Row]]]:
        from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

        workbook = CalamineWorkbook.from_filelike(content)
        for sheet in workbook.sheets_metadata:
            if sheet.visible == SheetVisibleEnum.Visible and sheet.typ == SheetTypeEnum.WorkSheet:
                cells = workbook.get_sheet_by_name(sheet.name, load_merged_cells=False)
                yield sheet.name, self._read_sheet(cells)

    def _read_sheet(self, sheet: Any) -> Iterator[Row]:
        if sheet.start is None:
            return
        margin = [""] * sheet.start[1]  # `iter_rows` starts at row 1, but at the first used column
        for number, values in enumerate(sheet.iter_rows(), 1):
            if values.count("") < len(values):
                yield Row(number, [*margin, *map(self._convert_cell, values[:MAX_TABLE_COLUMNS])])

    @staticmethod
    def _convert_cell(value: object) -> Cell:
        if isinstance(value, datetime.date | datetime.time | datetime.timedelta):
            return UnreadableCell(f"a cell is a date or time, not text. {_CSV_ADVICE}", str(value))
        if isinstance(value, float) and value.is_integer():  # every number is stored as a float
            return str(int(value))
        return convert_value(value)
