"""Read data in memory: rows, dicts of columns, data frames and datasets."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from seqloom.data.readers.arrow import BATCH_ROWS, iterate_arrow_records
from seqloom.data.readers.base import Row, TableReader
from seqloom.data.readers.records import convert_records, transpose_columns
from seqloom.errors import SeqloomError, format_list

_MAX_PLAUSIBLE_ROW_WIDTH = 4


def has_named_columns(data: object) -> bool:
    """Return whether `data` is a dict of columns, a data frame or a Hugging Face dataset."""
    if isinstance(data, str | list | tuple):
        return False
    return isinstance(data, Mapping) or _is_dataset(data) or _is_data_frame(data)


class PythonReader(TableReader):
    row_unit = "row"

    def __init__(self, data: Any) -> None:
        """Wrap `data`, which is a list of rows or satisfies `has_named_columns`."""
        super().__init__("the given rows")
        self._data = data
        self.is_positional = isinstance(data, list) and not any(
            isinstance(row, Mapping) for row in data
        )

    def read_rows(self) -> Iterator[Row]:
        return convert_records(enumerate(self._iterate_records(), 1), self)

    def _iterate_records(self) -> Iterable[Any]:
        data = self._data
        if isinstance(data, list):
            self._validate_rows(data)
            return data
        if _is_dataset(data):
            if isinstance(data, Mapping):
                raise SeqloomError(f"Give one split of the dataset: {format_list(list(data))}.")
            features = data.features.to_dict() if data.features else {}
            # Arrow batches leave audio and images undecoded.
            return iterate_arrow_records(data.with_format("arrow").iter(BATCH_ROWS), features)
        if isinstance(data, Mapping):
            return transpose_columns(data, "the given columns")
        import narwhals

        try:
            frame = narwhals.from_native(data)
        except narwhals.exceptions.NarwhalsError as error:
            raise SeqloomError(f"Cannot read the data frame: {error}") from error
        if isinstance(frame, narwhals.LazyFrame):
            frame = frame.collect()
        return (dict(zip(frame.columns, row, strict=True)) for row in frame.iter_rows())

    def _validate_rows(self, rows: list[Any]) -> None:
        for number, row in enumerate(rows, 1):
            if isinstance(row, str | bytes) or not isinstance(row, Iterable):
                raise SeqloomError(
                    f"Row {number} is {row!r}; a row is a pair such as (input, output)."
                )
        if self.is_positional and len(rows) == 2 and len(rows[0]) > _MAX_PLAUSIBLE_ROW_WIDTH:
            raise SeqloomError(
                "These look like two columns. Give rows, as in zip(inputs, outputs)."
            )


def _is_dataset(data: object) -> bool:
    return any(base.__module__.startswith("datasets.") for base in type(data).__mro__) and hasattr(
        data, "with_format"
    )


def _is_data_frame(data: Any) -> bool:
    if not hasattr(type(data), "columns"):  # checked first, so that narwhals is rarely imported
        return False
    import narwhals.dependencies as dependencies

    return dependencies.is_into_dataframe(data) or dependencies.is_into_lazyframe(data)
