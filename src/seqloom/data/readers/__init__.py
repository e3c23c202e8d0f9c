"""Register one reader for each table format, and choose the reader for given data."""

import os
from collections.abc import Iterable
from typing import Any

from seqloom.data.options import TableOptions
from seqloom.data.readers.aligned import AlignedFilesReader
from seqloom.data.readers.anki import AnkiReader
from seqloom.data.readers.arrow import ParquetReader
from seqloom.data.readers.base import FileReader, TableReader
from seqloom.data.readers.delimited import CsvReader, LineReader, TsvReader
from seqloom.data.readers.fasttext import FastTextReader
from seqloom.data.readers.json import JsonReader
from seqloom.data.readers.lexicon import LexiconReader, is_lexicon
from seqloom.data.readers.localization import PoReader, TmxReader, XliffReader
from seqloom.data.readers.python import PythonReader, has_named_columns
from seqloom.data.readers.spreadsheet import CalamineReader, XlsxReader
from seqloom.data.sources import Data
from seqloom.data.text import InputFile, get_format_suffix
from seqloom.errors import SeqloomError
from seqloom.files import StrPath

READERS: dict[str, type[FileReader]] = {
    suffix: reader
    for reader in (
        TsvReader,
        CsvReader,
        JsonReader,
        XlsxReader,
        CalamineReader,
        ParquetReader,
        TmxReader,
        XliffReader,
        PoReader,
        LexiconReader,
    )
    for suffix in reader.suffixes
}
"""Maps each file suffix to its reader."""

_UNSUPPORTED_FORMATS = {
    suffix: name
    for name, suffixes in {
        "an archive": ".zip .tar .tgz .7z .rar",
        "an Anki package": ".apkg .colpkg",
        "an Apple Numbers file": ".numbers",
        "an Arrow file": ".arrow .feather",
        "a compiled gettext file": ".mo",
        "a database": ".db .sqlite .sqlite3 .mdb .accdb",
        "a word processor document": ".doc .docx .odt .rtf .pages",
        "a PDF file": ".pdf",
        "a pickle": ".pkl .pickle",
        "a statistics package's file": ".sav .dta .rds .rdata",
        "XML or HTML": ".xml .html .htm .resx .tbx .lift",
        "YAML": ".yaml .yml",
    }.items()
    for suffix in suffixes.split()
}


def has_table_suffix(path: StrPath) -> bool:
    return get_format_suffix(path) in READERS


def has_structured_suffix(path: StrPath) -> bool:
    """Return whether `path` names a format whose lines are not plain or tab-separated text."""
    return READERS.get(get_format_suffix(path), TsvReader) not in (TsvReader, LexiconReader)


def open_file(path: StrPath, options: TableOptions) -> FileReader:
    return create_reader(InputFile(path, options.encoding), options)


def create_reader(file: InputFile, options: TableOptions) -> FileReader:
    """Return the table reader selected by the suffix of `file`, its content and `options`."""
    return _choose_reader_type(file, options)(file, options)


def _choose_reader_type(file: InputFile, options: TableOptions) -> type[FileReader]:
    if has_structured_suffix(file.path):
        return READERS[file.suffix]
    delimiter = options.get_delimiter()
    if file.suffix in _UNSUPPORTED_FORMATS and not delimiter and not _is_misnamed_tsv(file):
        raise SeqloomError(
            f"{file.origin} is {_UNSUPPORTED_FORMATS[file.suffix]}, which seqloom does not read. "
            "Export or extract its data as TSV, CSV, JSON or xlsx."
        )
    has_tabs = "\t" in file.head
    if file.is_anki_export:
        return AnkiReader
    if file.has_fasttext_labels and not (has_tabs and options.columns):
        return FastTextReader
    if not has_tabs and delimiter in (None, " ") and not options.header:
        has_lexicon_suffix = file.suffix in LexiconReader.suffixes
        if has_lexicon_suffix or ((delimiter or file.suffix != ".tsv") and is_lexicon(file.head)):
            return LexiconReader
    return CsvReader if options.quoted or delimiter not in (None, "\t") else TsvReader


def _is_misnamed_tsv(file: InputFile) -> bool:
    try:
        return _has_tab_separated_rows(file)
    except SeqloomError:
        if not os.path.isfile(file.path):
            raise
        return False  # a binary file


def open_data(data: Data, options: TableOptions) -> TableReader:
    """Return the reader for data that have inputs and outputs."""
    if not isinstance(data, str | os.PathLike | list | tuple) and has_named_columns(data):
        return PythonReader(data)
    items = _list_items(data)
    if not items or not all(isinstance(item, str | os.PathLike) for item in items):
        return PythonReader(items)
    if len(items) == 1:
        return open_file(items[0], options)
    if len(items) > 2:
        raise SeqloomError(f"Give one table or two line-aligned files, not {len(items)} paths.")
    files = [InputFile(path, options.encoding) for path in items]
    if any(map(has_structured_suffix, items)) or all(map(_has_tab_separated_rows, files)):
        raise SeqloomError(
            "Two files are read as line-aligned inputs and outputs, but these hold tables. "
            "Join them into one, or give the second with --valid."
        )
    return AlignedFilesReader(*files)


def open_texts(data: Data, options: TableOptions, *, allow_lines: bool) -> TableReader:
    """Return the reader for data that have inputs only.

    A list of strings is read as literal texts, unless it has one item, which is read as a path.
    """
    if has_named_columns(data):
        return PythonReader(data)
    items = _list_items(data)
    if len(items) == 1 and isinstance(items[0], str | os.PathLike):
        file = InputFile(items[0], options.encoding)
        if allow_lines and file.is_plain_text(options, READERS):
            return LineReader(file, options)
        return create_reader(file, options)
    if items and all(
        isinstance(item, os.PathLike) or (isinstance(item, str) and os.path.isfile(item))
        for item in items
    ):
        raise SeqloomError(f"Give one file of text, not {len(items)}: join them first.")
    return PythonReader([[item] if isinstance(item, str) else item for item in items])


def _list_items(data: Data) -> list[Any]:
    if isinstance(data, str | os.PathLike):
        return [data]
    if not isinstance(data, Iterable):
        raise SeqloomError(
            f"Data is a path, a table or a list of rows, not a {type(data).__name__}."
        )
    return list(data)


def _has_tab_separated_rows(file: InputFile) -> bool:
    """Return whether over half of the non-blank lines of `file.head` contain an inner tab."""
    lines = list(filter(str.strip, file.head.split("\n")))
    return sum("\t" in line.strip() for line in lines) > len(lines) / 2
