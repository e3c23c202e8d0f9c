"""Convert mappings and sequences to rows, for JSON, Parquet and Python data."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from seqloom.data.readers.base import Cell, Row, TableReader, convert_value
from seqloom.errors import SeqloomError
from seqloom.limits import MAX_FILE_LINES, MAX_TABLE_COLUMNS


def convert_records(records: Iterable[tuple[int, Any]], reader: TableReader) -> Iterator[Row]:
    """Yield a row for each numbered record, and add new keys to `reader.column_names`."""
    keys: dict[str, None] = {}
    for number, record in records:
        if number > MAX_FILE_LINES:
            raise SeqloomError(f"{reader.origin} exceeds the limit of {MAX_FILE_LINES:,} rows.")
        if not isinstance(record, Mapping):
            yield Row(number, list(map(convert_value, record)))
            continue
        cells = _flatten_record(record)
        if not cells.keys() <= keys.keys():
            keys |= dict.fromkeys(cells)
            reader.column_names = list(keys)
            if len(keys) > MAX_TABLE_COLUMNS:
                raise SeqloomError(
                    f"{reader.origin}, {reader.row_unit} {number}: over {MAX_TABLE_COLUMNS} keys "
                    "so far. Keys name columns, so give one object for each row."
                )
        yield Row(number, [cells.get(key, "") for key in keys])


def transpose_columns(columns: Mapping[Any, Any], origin: str) -> Iterator[dict[Any, Any]]:
    """Yield a record for each row of a mapping from column names to lists of values."""
    values_by_name = {}
    for name, values in columns.items():
        if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
            raise SeqloomError(
                f"In {origin}, {name!r} has a {type(values).__name__}, not a list. A dict maps "
                "column names to lists; for inputs mapped to outputs, give its items()."
            )
        values_by_name[name] = list(values)
    lengths = {name: len(values) for name, values in values_by_name.items()}
    if len(set(lengths.values())) > 1:
        raise SeqloomError(f"The columns of {origin} differ in length: {lengths}.")
    for values in zip(*values_by_name.values(), strict=True):
        yield dict(zip(values_by_name, values, strict=True))


def _flatten_record(record: Mapping[Any, Any], prefix: str = "") -> dict[str, Cell]:
    """Flatten `record` to dotted keys: {"translation": {"fr": ...}} gives translation.fr."""
    cells: dict[str, Cell] = {}
    for key, value in record.items():
        if type(value) is str:
            cells[f"{prefix}{key}"] = value
        elif isinstance(value, Mapping):
            cells |= _flatten_record(value, f"{prefix}{key}.")
        else:
            cells[f"{prefix}{key}"] = convert_value(value)
    return cells
