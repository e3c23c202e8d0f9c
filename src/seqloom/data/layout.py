"""Separate a table's title and header from its data rows, and detect malformed rows.

A row is dropped as a header or a title only if it cannot reasonably be data.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain
from statistics import fmean

from seqloom.data.columns import are_paths, is_numeric, split_name
from seqloom.data.options import TableOptions
from seqloom.data.readers.base import Cell, Row, TableReader
from seqloom.data.schemas import CLASSIFICATION, LANGUAGE_CODES, LANGUAGE_NAMES, TRANSLATION
from seqloom.data.text import normalize_text
from seqloom.errors import SeqloomError, format_line_numbers, warn
from seqloom.limits import MAX_TABLE_COLUMNS

_SAMPLE_ROWS = 1_000  # that are not blank
_MAX_SAMPLE_CHARACTERS = 2_000  # of one cell
# Words that rarely open a word list, so one of them marks a row of known names as a header.
_TECHNICAL_NAMES = LANGUAGE_NAMES | frozenset(
    """
    source src target tgt trg input output id text token translation reference ref label category
    spelling orthography grapheme phoneme pronunciation pron ipa transcription transcript
    transliteration romanization romanisation lemma inflection inflected msd gloss normalized
    normalised normalization normalisation iso column col lang headword corrected correction
    sentiment polarity ner pos path filepath filename wav caption msgid msgstr idx intent emoji
    """.split()
)
# Words that are as likely in a word list as in a header.
_COMMON_NAMES = frozenset(
    """
    in out from to x y sentence phrase word original raw question answer phone form tag feature
    written spoken date human machine name language entry note comment correct review tweet message
    rating star class emotion topic file audio recording clip image photo picture description front
    back prompt completion response content body title utterance query index number start end
    duration offset speaker headline document line
    """.split()
)
_CONVENTIONAL_PAIRS = (
    {"x", "y"}, {"in", "out"}, {"from", "to"}, {"question", "answer"}, {"front", "back"},
    {"written", "spoken"}, {"human", "machine"}, {"word", "phone"}, {"word", "tag"},
)  # fmt: skip
_INPUT_NAMES = frozenset(
    "word term article wort mot palabra parola palavra woord слово".split()
).union(*(schema.input.names for schema in (TRANSLATION, CLASSIFICATION)))
_OUTPUT_NAMES = frozenset("definition meaning bedeutung significado".split()).union(
    *(schema.output.names for schema in (TRANSLATION, CLASSIFICATION))
)
_LOCALE = re.compile("[a-z]{2,3}[-_][A-Z]{2}")
_NAME = re.compile(r"[^\W\d][\w.:()/-]*( [\w.()/-]+){0,2}")
_GENERATED_NAME = re.compile(r"(v|x|var|col|column|field|unnamed:)[ _]?\d+", re.IGNORECASE)
_CELL_TRAITS: tuple[Callable[[str], bool], ...] = (
    lambda cell: any(map(str.isdigit, cell)),
    lambda cell: cell.count(" ") >= 3,  # a sentence
    lambda cell: " " in cell and max(map(len, cell.split())) <= 4,  # spaced symbols
    lambda cell: not re.search("[A-Za-z]", cell),  # another script
)
_MAX_TITLE_ROWS = 5
_MIN_LABEL_COUNT = 3
_MIN_ROWS_FOR_TRAITS = 5
_MIN_TRAIT_FRACTION = 0.95


@dataclass(frozen=True)
class Layout:
    """Holds a table's header and a stream of its data rows.

    Attributes:
        header: The names in the header row; empty if there is none.
        width: The number of columns in the first rows.
        rows: The data rows, as a stream. A skipped row is blank, so that outputs stay aligned.
        description: The detected layout, for the summary.
        is_header_guessed_absent: Whether the first row was inferred to be data.
    """

    header: list[str]
    width: int
    rows: Iterator[Row]
    description: str
    is_header_guessed_absent: bool = False


def detect_layout(
    reader: TableReader, options: TableOptions, expected_names: Sequence[Sequence[str]]
) -> Layout:
    """Read the first rows of `reader`, and find the header.

    A row that contains every name of any list in `expected_names` is the header.
    """
    rows = reader.read_rows()
    sample, filled_rows, sample_indices = [], [], []
    for row in rows:
        sample.append(row)
        if any(cells := [format_sample_cell(cell) for cell in row.cells[: MAX_TABLE_COLUMNS + 1]]):
            filled_rows.append((row.number, cells))
            sample_indices.append(len(sample) - 1)
            if len(filled_rows) == _SAMPLE_ROWS:
                break
    width = max([len(reader.column_names), *(len(cells) for _, cells in filled_rows)])
    if not filled_rows:
        return Layout([], 0, iter(sample), "all blank")
    if reader.column_names:
        return Layout([], width, chain(sample, rows), "columns named by the format")

    is_detected = options.header is None and not reader.is_positional
    header: list[str] = []
    description = "no header row"
    if options.header or is_detected:
        index = _find_header_index(filled_rows, reader, expected_names, bool(options.header))
        description = "first row taken as data, not as a header"
        if index is not None:
            header_number, header = filled_rows[index]
            description = f"{reader.row_unit} {header_number} taken as a header"
            if title_numbers := [number for number, _ in filled_rows[:index]]:
                description += (
                    f" and {format_line_numbers(title_numbers, reader.row_unit)} as a title"
                )
            sample = sample[sample_indices[index] + 1 :]
            filled_rows = filled_rows[index + 1 :]
    data_rows: Iterator[Row] = chain(sample, rows)
    if reader.extra_cell_advice:
        sample_cells = [cells for _, cells in filled_rows]
        width = _measure_width(header, sample_cells)
        data_rows = _remove_malformed_rows(data_rows, reader, header, width, sample_cells)
    width = min(width, MAX_TABLE_COLUMNS)
    return Layout(header, width, data_rows, description, is_detected and not header)


def format_sample_cell(cell: Cell) -> str:
    """Return the text representation of `cell` for header and column type detection."""
    if isinstance(cell, str):
        return normalize_text(cell[:_MAX_SAMPLE_CHARACTERS])
    if isinstance(cell, list):
        return " ".join(map(str, cell[:_MAX_SAMPLE_CHARACTERS]))
    return cell.stored_text


def contains_names(cells: Sequence[str], names: Sequence[str]) -> bool:
    return {normalize_text(name).casefold() for name in names} <= {
        cell.casefold() for cell in cells
    }


def _find_header_index(
    filled_rows: Sequence[tuple[int, list[str]]],
    reader: TableReader,
    expected_names: Sequence[Sequence[str]],
    is_required: bool,
) -> int | None:
    rows = [cells for _, cells in filled_rows]
    width = max(sum(map(bool, cells)) for cells in rows)
    # Only a title, which is narrower than the table, may precede a header that is found by name.
    first_full = next(i for i, cells in enumerate(rows) if sum(map(bool, cells)) >= min(2, width))
    for names in expected_names:
        for index, cells in enumerate(rows):
            if contains_names(cells, names) and (index <= first_full or len(names) > 1):
                return index
    return find_header(
        rows,
        lambda index: f"{reader.origin}, {reader.row_unit} {filled_rows[index][0]}",
        is_required=is_required,
    )


def _measure_width(header: Sequence[str], rows: Sequence[Sequence[str]]) -> int:
    """Return the maximum of the most common cell count in `rows` and the length of `header`."""
    counts = Counter(len(cells) for cells in rows if len(cells) > 1)
    if header:
        counts[len(header)] += 1
    usual_width = min(counts, key=lambda width: (-counts[width], width), default=1)
    return max(usual_width, len(header))


def _remove_malformed_rows(
    rows: Iterator[Row],
    reader: TableReader,
    header: list[str],
    width: int,
    sample: Sequence[Sequence[str]],
) -> Iterator[Row]:
    """Blank or reject `rows` with over `width` cells, which an unquoted delimiter can cause."""
    # If the last column is usually blank, a shift fills it and leaves the extra cell blank.
    is_last_sparse = sum(any(cells[width - 1 :]) for cells in sample) < len(sample) / 2
    overflow_start = width - 1 if is_last_sparse and width > 2 else width
    first_name = header[0] if len(header) > 1 else None
    malformed_numbers, header_numbers = [], []
    for row in rows:
        cells = row.cells
        if len(cells) > width and any(map(format_sample_cell, cells[overflow_start:])):
            malformed_numbers.append(row.number)
            yield Row(row.number, [])
        elif cells and cells[0] == first_name and list(map(format_sample_cell, cells)) == header:
            header_numbers.append(row.number)
            yield Row(row.number, [])
        else:
            yield row
    if malformed_numbers:
        problem = (
            f"{reader.origin}, {format_line_numbers(malformed_numbers)}: more cells than the other "
            "rows"
        )
        if not reader.skips_extra_cells:
            raise SeqloomError(f"{problem}. {reader.extra_cell_advice}.")
        warn(f"Skipped {problem}. {reader.extra_cell_advice}.")
    if header_numbers:
        warn(
            f"Skipped {reader.origin}, {format_line_numbers(header_numbers)}: the header is "
            "repeated."
        )


class AmbiguousHeaderError(SeqloomError):
    def __init__(self, location: str) -> None:
        super().__init__(
            f"{location}, may be a header or data. Specify which with --header or --no-header."
        )


def find_header(
    rows: Sequence[Sequence[str]], locate_row: Callable[[int], str], *, is_required: bool
) -> int | None:
    """Return the index of the header among a table's first `rows`, or None.

    Args:
        rows: Normalised cells, with at least one that is not blank.
        locate_row: Describes the row at an index, for an error.
        is_required: Whether the user specified a header.
    """
    cell_counts = [sum(map(bool, row)) for row in rows]
    # A title has one cell where the table has several.
    first = next(i for i, count in enumerate(cell_counts) if count >= min(2, max(cell_counts)))
    is_header = _classify_row(rows[first], rows[first + 1 :])
    if is_header:
        return first
    for index in range(first + 1, min(first + _MAX_TITLE_ROWS, len(rows))):
        names = list(filter(None, rows[index]))
        if len(names) > 1 and _is_conventional_header(names):
            # Rows above it are a title only if they are narrower than the table.
            if is_required or max(cell_counts[:index]) < len(names):
                return index
            raise AmbiguousHeaderError(locate_row(index))
    if is_required:
        return first
    if is_header is None:
        raise AmbiguousHeaderError(locate_row(first))
    return None


def is_name_like(cell: str) -> bool:
    """Return whether `cell` has the form of a column name: up to three words."""
    return _NAME.fullmatch(cell) is not None


def is_known_name(cell: str) -> bool:
    """Return whether `cell` consists of words that are usual in column names."""
    words = _get_name_words(cell)
    known_words = _TECHNICAL_NAMES | _COMMON_NAMES | LANGUAGE_CODES
    return is_name_like(cell) and bool(words) and all(word in known_words for word in words)


def _classify_row(row: Sequence[str], rows_below: Sequence[Sequence[str]]) -> bool | None:
    """Return True if `row` is a header, False if it is data, and None if it is ambiguous."""
    indices = [index for index, cell in enumerate(row) if cell]
    names = [row[index] for index in indices]
    columns = [[cells[i] for cells in rows_below if i < len(cells) and cells[i]] for i in indices]
    if len(names) > 1 and all(map(_GENERATED_NAME.fullmatch, names)):
        return not any(map(_GENERATED_NAME.fullmatch, columns[0]))
    if len(names) > 1 and names == [str(index) for index in range(len(names))]:  # pandas' default
        return not all(map(is_numeric, columns))
    if row[0] in ("", "Unnamed: 0") and _has_row_index(rows_below):
        return True
    if not all(map(is_name_like, names[:2])):
        return False
    if (
        len(names) > 2
        and all(row[:2])
        and any(cells[:2] == row[:2] and cells != row for cells in rows_below)
    ):
        return False  # each row starts with the same values, such as a language pair
    is_known = list(map(is_known_name, names))
    if len(names) == 1:
        if not is_known[0]:
            return None if are_paths(columns[0]) and not are_paths(names) else False
        return _differs_from_column(names[0], columns[0], is_known=True) or None
    if _is_conventional_header(names[:2]) or _is_conventional_header(names):
        return True
    if _has_both_role_names(names) or (names[0] != names[1] and all(map(_LOCALE.fullmatch, names))):
        return True
    differs = [
        _differs_from_column(name, column, is_known=known)
        for name, column, known in zip(names, columns, is_known, strict=True)
    ]
    has_known_word = any(
        known and len(name) > 2 for name, known in zip(names, is_known, strict=True)
    )
    if all(is_known[:2]):
        return any(differs) or (names[0].casefold() != names[1].casefold() and None)
    if any(map(_differs_in_type, names, columns, strict=True)):
        return any(is_known) or None
    if all(map(max, is_known[:2], differs[:2], strict=True)):
        return has_known_word or None
    if has_known_word and all(name.casefold() in _load_language_names() for name in names[:2]):
        return True
    if sum(is_known) < 2:
        return False
    return sum(is_known) > 2 or any(map(min, is_known, differs, strict=True)) or None


def _is_conventional_header(names: Sequence[str]) -> bool:
    if len({name.casefold() for name in names}) < 2 or not all(map(is_known_name, names)):
        return False
    words = {word for name in names for word in _get_name_words(name)}
    return bool(words & _TECHNICAL_NAMES) or words <= LANGUAGE_CODES or words in _CONVENTIONAL_PAIRS


def _has_row_index(rows: Sequence[Sequence[str]]) -> bool:
    """Return whether the first column of `rows` is a 0-based row index, as pandas writes it."""
    return len(rows) > 1 and all(cells[0] == str(index) for index, cells in enumerate(rows))


def _has_both_role_names(names: Sequence[str]) -> bool:
    """Return whether `names` name an input and an output, as in "mot" and "traduction".

    One role name is insufficient, because it can be a data row in a bilingual word list.
    """
    words = {name.casefold() for name in names}
    has_both_roles = bool(words & _INPUT_NAMES and words & _OUTPUT_NAMES)
    return has_both_roles and not all(map(is_known_name, names))


def _get_name_words(cell: str) -> list[str]:
    """Return the words of `cell`, with plurals of known column names converted to singular."""
    known_words = _TECHNICAL_NAMES | _COMMON_NAMES
    words = split_name(cell.replace(".", " "))
    return [word[:-1] if word[-1] == "s" and word[:-1] in known_words else word for word in words]


def _differs_in_type(name: str, column: Sequence[str]) -> bool:
    """Return whether `column` contains numbers or paths, and `name` is not of that type."""
    return (
        len(column) > 1
        and is_name_like(name)
        and any(has_type(column) and not has_type([name]) for has_type in (is_numeric, are_paths))
    )


def _is_absent_label(name: str, column: Sequence[str]) -> bool:
    """Return whether `name` is absent from `column`, whose labels all have duplicates."""
    counts = Counter(column)
    return len(counts) > 1 and name not in counts and min(counts.values()) >= _MIN_LABEL_COUNT


def _differs_from_column(name: str, column: Sequence[str], *, is_known: bool) -> bool:
    """Return whether `name` lacks a trait of `column`'s cells. `is_known` adds weaker tests."""
    if not column or len(name) < 2 or name.endswith("."):
        return False
    if _differs_in_type(name, column) or _is_absent_label(name, column):
        return True
    if is_known:
        is_phrase = [" " in cell or not cell.isalpha() for cell in column]
        if (name.isalpha() and fmean(is_phrase) >= 0.5) or "_" in name:
            return True
        if not name.islower() and fmean(cell.islower() for cell in column) >= _MIN_TRAIT_FRACTION:
            return True
    return len(column) >= _MIN_ROWS_FOR_TRAITS and any(
        not trait(name) and fmean(map(trait, column)) >= _MIN_TRAIT_FRACTION
        for trait in _CELL_TRAITS
    )


@cache
def _load_language_names() -> frozenset[str]:
    from babel import Locale

    return frozenset(name.casefold() for name in Locale("en").languages.values())
