"""Store token ids in compact arrays, and batch rows of similar length."""

from array import array
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from seqloom.data.tokenizer import END, PAD

IndexArray = NDArray[np.int64]


@dataclass(frozen=True)
class PackedSequences:
    """Holds END-terminated id sequences, concatenated at four bytes per token."""

    ids: NDArray[np.int32]
    starts: IndexArray
    lengths: IndexArray

    @classmethod
    def from_lists(cls, sequences: Iterable[Iterable[int]]) -> PackedSequences:
        ids, bounds = array("i"), array("q", [0])
        for sequence in sequences:
            ids.extend(sequence)
            ids.append(END)
            bounds.append(len(ids))
        return cls(np.asarray(ids), np.asarray(bounds)[:-1], np.diff(bounds))

    def __len__(self) -> int:
        return len(self.starts)

    def select_rows(self, rows: IndexArray) -> PackedSequences:
        return PackedSequences(self.ids, self.starts[rows], self.lengths[rows])

    def pad_rows(self, rows: IndexArray) -> NDArray[np.int64]:
        """Return the ids of `rows` as [rows, max_length], right-padded with PAD."""
        lengths = self.lengths[rows, None]
        positions = np.arange(lengths.max())
        ids = self.ids.take(self.starts[rows, None] + positions, mode="clip")
        return np.where(positions < lengths, ids, PAD).astype(np.int64)


def split_batches(order: IndexArray, costs: IndexArray, max_tokens: int) -> list[IndexArray]:
    """Split `order` into batches whose row count times maximum cost is at most `max_tokens`."""
    boundaries = []
    row_count = max_cost = 0
    for position, cost in enumerate(costs[order].tolist()):
        row_count, max_cost = row_count + 1, max(max_cost, cost)
        if row_count > 1 and row_count * max_cost > max_tokens:
            boundaries.append(position)
            row_count, max_cost = 1, cost
    return np.split(order, boundaries) if len(order) else []


def create_shuffled_batches(
    source_lengths: IndexArray,
    target_lengths: IndexArray,
    max_tokens: int,
    rng: np.random.Generator,
) -> list[IndexArray]:
    """Return shuffled batches of about `max_tokens` target tokens, equally many in each epoch."""
    order = np.lexsort((rng.random(len(target_lengths)), source_lengths, target_lengths))
    # A long input with a short output must count too, or its batch would exhaust memory.
    costs = np.maximum(target_lengths, source_lengths // 4)
    batches = split_batches(order, costs, max_tokens)
    return [batches[i] for i in rng.permutation(len(batches))]
