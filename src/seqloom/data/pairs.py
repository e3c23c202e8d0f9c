"""Read input-output pairs, skip unusable ones, and split off validation data."""

import hashlib
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np

from seqloom.data.options import TableOptions
from seqloom.data.readers import open_data, open_texts
from seqloom.data.readers.base import TableReader
from seqloom.data.schemas import PLAIN_TEXT, TRANSLATION, Schema
from seqloom.data.sources import Data
from seqloom.data.tables import read_table
from seqloom.data.text import FIELD_SEPARATOR
from seqloom.errors import SeqloomError, format_count, format_line_numbers, warn

_VALIDATION_FRACTION = 0.1
_MAX_VALIDATION_ROWS = 1_000
type LabelExtractor = Callable[[str], Iterable[str]]


@dataclass(frozen=True)
class Pairs:
    """Holds the examples of a data set as parallel lists, with their origin for messages."""

    origin: str
    layout: str
    lines: list[int]
    sources: list[str]
    targets: list[str]
    groups: list[str] | None
    noun: str = "pair"  # the name of one example in messages
    directory: str | None = None  # the base directory, if the inputs are paths
    row_unit: str = "line"  # what `lines` counts
    extra_columns: dict[str, list[str]] = field(default_factory=dict)  # such as segment times
    column_names: tuple[str, ...] = ()  # of the input and the output, in the table's header

    def __len__(self) -> int:
        return len(self.lines)

    def format_summary(self) -> str:
        return f"Read {format_count(len(self), self.noun)} from {self.origin} ({self.layout})."

    def select_rows(self, rows: Sequence[int]) -> Pairs:
        return replace(
            self,
            lines=[self.lines[row] for row in rows],
            sources=[self.sources[row] for row in rows],
            targets=[self.targets[row] for row in rows],
            groups=self.groups and [self.groups[row] for row in rows],
            extra_columns={
                name: [cells[row] for row in rows] for name, cells in self.extra_columns.items()
            },
        )

    def skip_rows(self, is_unusable: Sequence[bool], reason: str) -> Pairs:
        """Return the pairs for which `is_unusable` is false, and warn about the skipped rows."""
        lines = [
            line for line, is_skipped in zip(self.lines, is_unusable, strict=True) if is_skipped
        ]
        if not lines:
            return self
        if len(lines) == len(self):
            raise SeqloomError(f"Every {self.noun} in {self.origin} is {reason}.")
        location = f"{self.origin}, {format_line_numbers(lines, self.row_unit)}"
        warn(f"Skipped {format_count(len(lines), self.noun)} {reason}: {location}.")
        return self.select_rows(
            [row for row, is_skipped in enumerate(is_unusable) if not is_skipped]
        )

    def group_references(self) -> dict[str, list[str]]:
        """Map each distinct input to all of its outputs."""
        rows_by_key = _group_rows(self.sources)
        return {source: [self.targets[row] for row in rows] for source, rows in rows_by_key.items()}

    def split_by_group(self) -> dict[str, Pairs]:
        rows_by_key = _group_rows(self.groups or [])
        return {name: self.select_rows(rows_by_key[name]) for name in sorted(rows_by_key)}

    def get_relative_sources(self) -> list[str]:
        """Return the inputs, with paths relative to the data directory."""
        prefix = os.path.join(self.directory or "", "")
        return [source.removeprefix(prefix) for source in self.sources]

    def compute_fingerprint(self) -> str:
        """Return a SHA-256 digest of the pairs and, for files, of their sizes."""
        digest = hashlib.sha256()
        for name, target in zip(self.get_relative_sources(), self.targets, strict=True):
            digest.update(f"{name}\n{target}\n".encode())
        for path in filter(os.path.isfile, self.sources if self.directory is not None else ()):
            digest.update(f"{os.path.getsize(path)}\n".encode())
        return digest.hexdigest()


def read_pairs(
    data: Data,
    options: TableOptions,
    group: str | None = None,
    trained_on: str | None = None,
    *,
    schema: Schema = TRANSLATION,
) -> Pairs:
    """Read the pairs in `data`. `trained_on` is the --columns of the model's training data."""
    return collect_pairs(open_data(data, options), options, schema, group, trained_on)


def collect_pairs(
    reader: TableReader,
    options: TableOptions,
    schema: Schema,
    group: str | None = None,
    trained_on: str | None = None,
) -> Pairs:
    """Read pairs from `reader`. Drop blank rows; skip and report rows with one blank cell."""
    table = read_table(
        reader, options, schema, with_output=True, group=group, trained_on=trained_on
    )
    sources, targets = table.columns[:2]
    pairs = Pairs(
        reader.origin,
        table.description,
        table.row_numbers,
        sources,
        targets,
        table.columns[2] if group else None,
        row_unit=reader.row_unit,
        extra_columns=table.extra_columns,
        column_names=table.column_names,
    )
    if "" in targets:
        pairs = pairs.select_rows(
            [i for i, target in enumerate(targets) if target or sources[i].strip()]
        )
    if not pairs:
        raise SeqloomError(f"There are no pairs in {reader.origin}.")
    is_incomplete = [
        not (s.strip() and t) for s, t in zip(pairs.sources, pairs.targets, strict=True)
    ]
    return pairs.skip_rows(is_incomplete, "blank on one side")


def read_texts(
    data: Data, options: TableOptions, group: str | None = None, trained_on: str | None = None
) -> Pairs:
    """Read the lines of a text file or the cells of a column, each paired with itself."""
    reader = open_texts(data, options, allow_lines=not group)
    table = read_table(
        reader, options, PLAIN_TEXT, with_output=False, group=group, trained_on=trained_on
    )
    texts = [text.replace(FIELD_SEPARATOR, " ").strip() for text in table.columns[0]]
    if not any(texts):
        raise SeqloomError(f"There is no text in {reader.origin}.")
    groups = table.columns[1] if group else None
    pairs = Pairs(
        reader.origin,
        table.description,
        table.row_numbers,
        texts,
        texts,
        groups,
        noun="line",
        row_unit=reader.row_unit,
    )
    return pairs.select_rows([index for index, text in enumerate(texts) if text])


def _group_rows(keys: Sequence[str]) -> dict[str, list[int]]:
    rows_by_key: dict[str, list[int]] = {}
    for row, key in enumerate(keys):
        rows_by_key.setdefault(key, []).append(row)
    return rows_by_key


def split_validation(
    pairs: Pairs,
    get_labels: LabelExtractor | None = None,
    get_key: Callable[[str], str] | None = None,
) -> tuple[Pairs, Pairs]:
    """Return training and validation pairs, with no group or input on both sides.

    The split ignores the seed and the order of the rows, so that models trained on the same data
    share a vocabulary, can join an ensemble, and have comparable validation scores.

    Args:
        pairs: The data. Their groups, if any, are split in place of their inputs.
        get_labels: Gives the labels in an output. Each label keeps an example in training.
        get_key: Maps inputs that the model cannot distinguish to one key.
    """
    keys = pairs.groups or (
        list(map(get_key, pairs.sources)) if get_key else pairs.get_relative_sources()
    )
    if all(key == keys[0] for key in keys):
        unit = "groups" if pairs.groups else "distinct inputs"
        raise SeqloomError(
            f"Splitting off validation data takes two {unit} or more; or give --valid."
        )

    def count_labels(indices: Iterable[int]) -> Counter[str]:
        if get_labels is None:
            return Counter()
        return Counter(label for index in indices for label in get_labels(pairs.targets[index]))

    target_size = min(_MAX_VALIDATION_ROWS, max(1, round(_VALIDATION_FRACTION * len(pairs))))
    training_counts = count_labels(range(len(pairs)))
    selected: list[int] = []
    for indices in _shuffle_groups(keys):
        if len(selected) + len(indices) <= 2 * target_size:
            counts = count_labels(indices)
            if all(training_counts[label] > count for label, count in counts.items()):
                selected += indices
                training_counts.subtract(counts)
                if len(selected) >= target_size:
                    break
    if not selected:
        selected = min(_shuffle_groups(keys), key=lambda indices: (len(indices), indices[0]))
    is_validation = np.zeros(len(pairs), np.bool_)
    is_validation[selected] = True
    return pairs.select_rows(np.flatnonzero(~is_validation).tolist()), pairs.select_rows(
        sorted(selected)
    )


def _shuffle_groups(keys: Sequence[str]) -> Iterator[list[int]]:
    """Yield the row indices of each distinct key, in the order of the keys' hashes."""
    digests = (hashlib.blake2s(key.encode()).digest()[:8] for key in keys)
    hashes = np.fromiter(map(int.from_bytes, digests), np.uint64, len(keys))
    order = hashes.argsort(kind="stable")
    starts = np.flatnonzero(np.diff(hashes[order])) + 1
    for start, end in pairwise(np.concatenate([[0], starts, [len(keys)]])):
        yield order[start:end].tolist()
