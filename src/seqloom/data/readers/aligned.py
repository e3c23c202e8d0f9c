"""Read two line-aligned files as the inputs and the outputs."""

from collections.abc import Iterator
from itertools import zip_longest

from seqloom.data.readers.base import Row, TableReader
from seqloom.data.text import InputFile
from seqloom.errors import SeqloomError, format_count


class AlignedFilesReader(TableReader):
    is_positional = True

    def __init__(self, source_file: InputFile, target_file: InputFile) -> None:
        super().__init__(f"{source_file.origin} and {target_file.origin}")
        self._source_file, self._target_file = source_file, target_file

    def read_rows(self) -> Iterator[Row]:
        lines = zip_longest(self._source_file.iterate_lines(), self._target_file.iterate_lines())
        for line_number, (source, target) in enumerate(lines, 1):
            if source is None or target is None:
                counts = [line_number - 1, line_number + sum(1 for _ in lines)]
                source_count, target_count = counts if source is None else reversed(counts)
                raise SeqloomError(
                    f"{self._source_file.origin} has {format_count(source_count, 'line')} but "
                    f"{self._target_file.origin} has {target_count:,}. Aligned files need a line "
                    "each for every pair."
                )
            yield Row(line_number, [source, target])
