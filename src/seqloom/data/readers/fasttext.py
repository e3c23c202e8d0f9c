"""Read fastText's format, in which a word that starts with __label__ is a label."""

from collections.abc import Iterator

from seqloom.data.readers.base import FileReader, Row
from seqloom.data.text import FASTTEXT_LABEL


class FastTextReader(FileReader):
    def read_rows(self) -> Iterator[Row]:
        self.column_names = ["text", "label"]
        for line_number, line in enumerate(self.file.iterate_lines(), 1):
            labels = list(dict.fromkeys(FASTTEXT_LABEL.findall(line)))
            label = labels if len(labels) > 1 else "".join(labels)
            yield Row(line_number, [FASTTEXT_LABEL.sub("", line), label])
