"""Read Arrow batches from Parquet files and Hugging Face datasets."""

import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from seqloom.data.readers.base import FileReader, Row
from seqloom.data.readers.records import convert_records
from seqloom.data.text import open_decompressed
from seqloom.errors import SeqloomError, check_extra

BATCH_ROWS = 1_000


class ParquetReader(FileReader):
    suffixes = (".parquet",)
    row_unit = "row"

    def read_rows(self) -> Iterator[Row]:
        check_extra("parquet", "Reading Parquet", "pyarrow")
        import pyarrow.parquet

        with open_decompressed(self.file.path) as stream:
            try:
                file = pyarrow.parquet.ParquetFile(stream)
                metadata = json.loads((file.schema_arrow.metadata or {}).get(b"huggingface", "{}"))
                features = metadata.get("info", {}).get("features", {})
                records = iterate_arrow_records(file.iter_batches(BATCH_ROWS), features)
                yield from convert_records(enumerate(records, 1), self)
            except (pyarrow.ArrowException, json.JSONDecodeError, UnicodeDecodeError) as error:
                raise SeqloomError(
                    f"{self.origin} is not a readable Parquet file ({error})."
                ) from error


def iterate_arrow_records(
    batches: Iterable[Any], features: Mapping[str, Any]
) -> Iterator[dict[str, Any]]:
    """Yield each row as a dict, with names in place of the indices of class labels.

    `features` is a Hugging Face dataset's `features.to_dict()`.
    """
    label_names = {}
    for column, feature in features.items():
        element = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
        if element.get("_type") == "ClassLabel" and element.get("names"):
            label_names[column] = dict(enumerate(element["names"]))
    for batch in batches:
        for record in batch.to_pylist():
            for column in label_names.keys() & record.keys():
                value, names = record[column], label_names[column]
                # The index -1 marks an unlabelled row, which becomes blank.
                is_list = isinstance(value, list)
                record[column] = list(map(names.get, value)) if is_list else names.get(value)
            yield record
