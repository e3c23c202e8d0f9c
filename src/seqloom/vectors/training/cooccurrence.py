"""Count word co-occurrences within a memory limit.

Each long segment of the corpus is indexed by word. A word's row is then accumulated in one dense
array, without hashing or sorting. Rows are assigned round-robin to shards that fit in memory.
"""

import math
from functools import partial

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from seqloom.compiled import compile_kernel
from seqloom.vectors.matrices import FloatArray, IdArray
from seqloom.vectors.training.config import VectorConfig
from seqloom.vectors.training.corpus import Corpus
from seqloom.vectors.training.sampling import Subsampler
from seqloom.vectors.training.session import TrainingSession
from seqloom.vectors.training.simd import prefetch_item
from seqloom.vectors.training.spillable_array import Span, SpillableArray
from seqloom.vectors.training.token_table import LINE_BREAK

WeightArray = NDArray[np.float64]

PAIRS_PER_TILE = 30_000  # the approximate number of entries in a GloVe tile

_BYTES_PER_TOKEN, _BYTES_PER_PAIR = 32, 128  # including temporary arrays
_DISTINCT_PAIR_FRACTION = 0.2  # an estimate for natural text
_MAX_SEGMENT_TOKENS = 1 << 27
_PREFETCH_DISTANCE = 8


class SparseStore:
    """A store holds sparse matrices, and spills them to disk above `memory_bytes`."""

    Handle = tuple[Span, Span, Span]

    def __init__(self, column_count: int, memory_bytes: int) -> None:
        self._column_count = column_count
        self._values = SpillableArray(np.float32, memory_bytes // 2)
        self._indices = SpillableArray(np.int32, memory_bytes // 2)

    def write_matrix(self, matrix: csr_array) -> Handle:
        return (
            self._values.append_items(matrix.data),
            self._indices.append_items(matrix.indices),
            self._indices.append_items(matrix.indptr),
        )

    def read_matrix(self, handle: Handle) -> csr_array:
        values = self._values.read_items(*handle[0])
        indices, bounds = (self._indices.read_items(*span) for span in handle[1:])
        return csr_array((values, indices, bounds), (len(bounds) - 1, self._column_count))


class CooccurrenceMatrix:
    """The matrix is sharded by row: shard s holds the rows s, s + shard_count, and so on."""

    def __init__(
        self,
        corpus: Corpus,
        left_weights: WeightArray,
        right_weights: WeightArray,
        config: VectorConfig,
        session: TrainingSession,
    ) -> None:
        """Count a neighbour at distance d with `left_weights[d - 1]` or `right_weights[d - 1]`."""
        word_count, memory_bytes = len(corpus.words), config.memory_bytes
        context_size = len(left_weights) + len(right_weights)
        pair_count = min(word_count**2, _DISTINCT_PAIR_FRACTION * len(corpus.ids) * context_size)
        min_shards = max(
            math.sqrt(pair_count / PAIRS_PER_TILE),
            pair_count * _BYTES_PER_PAIR * session.threads / memory_bytes,
        )
        self.shard_count = min(word_count, math.ceil(min_shards))
        self._store = SparseStore(word_count, memory_bytes // 3)
        self._handles: list[list[SparseStore.Handle]] = []  # by segment, then by shard
        subsampler = Subsampler(corpus, config.sample, len(right_weights))
        length = min(_MAX_SEGMENT_TOKENS, memory_bytes // _BYTES_PER_TOKEN)
        for start in range(0, len(corpus.ids), length):
            ids, start_index, stop_index = subsampler.read_segment(
                start, length, (config.seed << 30) + start
            )
            count_shard = partial(
                self._count_shard,
                ids,
                *_build_position_index(ids, start_index, stop_index, word_count),
                left_weights,
                right_weights,
            )
            self._handles.append(
                session.map_items("counting pairs", count_shard, range(self.shard_count))
            )

    def read_shard(self, shard_index: int) -> csr_array:
        parts = (self._store.read_matrix(handles[shard_index]) for handles in self._handles)
        return sum(parts, next(parts))

    def _count_shard(
        self,
        ids: IdArray,
        positions: IdArray,
        starts: IdArray,
        left_weights: WeightArray,
        right_weights: WeightArray,
        shard: int,
    ) -> SparseStore.Handle:
        word_count = len(starts) - 1
        words = np.arange(shard, word_count, self.shard_count, dtype=np.int32)
        occurrences = (starts[words + 1] - starts[words]).astype(np.int64)
        context_size = len(left_weights) + len(right_weights)
        capacity = np.minimum(word_count, occurrences * context_size).sum() + 1
        values, columns = np.empty(capacity, np.float32), np.empty(capacity, np.int32)
        bounds, sums = np.zeros(len(words) + 1, np.int32), np.zeros(word_count)
        _accumulate_rows(
            ids[None],
            positions,
            starts,
            words,
            left_weights,
            right_weights,
            sums,
            values,
            columns,
            bounds,
        )
        parts = values[: bounds[-1]], columns[: bounds[-1]], bounds
        return self._store.write_matrix(csr_array(parts, (len(words), word_count)))


def _build_position_index(
    ids: IdArray, start_index: int, stop_index: int, word_count: int
) -> tuple[IdArray, IdArray]:
    """Index `ids[start_index:stop_index]`: word w is at `positions[starts[w] : starts[w + 1]]`."""
    positions = np.empty(stop_index - start_index, np.int32)
    starts = np.zeros(word_count + 2, np.int32)
    _sort_positions(ids, start_index, stop_index, positions, starts)
    return positions[: starts[-1]], starts[:-1]


@compile_kernel()
def _sort_positions(
    ids: IdArray, start_index: int, stop_index: int, positions: IdArray, starts: IdArray
) -> None:
    for position in range(start_index, stop_index):
        starts[ids[position] + 2] += ids[position] != LINE_BREAK
    for word in range(2, len(starts)):
        starts[word] += starts[word - 1]
    for position in range(start_index, stop_index):
        word = ids[position]
        if word != LINE_BREAK:
            positions[starts[word + 1]] = position
            starts[word + 1] += 1


@compile_kernel()
def _accumulate_rows(
    text: IdArray,  # [1, tokens]
    positions: IdArray,
    starts: IdArray,
    words: IdArray,
    left_weights: WeightArray,
    right_weights: WeightArray,
    sums: WeightArray,
    values: FloatArray,
    columns: IdArray,
    bounds: IdArray,
) -> None:
    entry_count = 0
    for row in range(len(words)):
        for index in range(starts[words[row]], starts[words[row] + 1]):
            prefetch_position = positions[min(index + _PREFETCH_DISTANCE, len(positions) - 1)]
            prefetch_item(text, 0, prefetch_position - len(left_weights))
            prefetch_item(text, 0, prefetch_position + len(right_weights))
            position = positions[index]
            for direction in (-1, 1):
                weights = left_weights if direction < 0 else right_weights
                max_distance = position if direction < 0 else text.shape[1] - 1 - position
                for distance in range(min(max_distance, len(weights))):
                    neighbour = text[0, np.uint64(position + direction * (distance + 1))]
                    if neighbour == LINE_BREAK:
                        break
                    columns[np.uint64(entry_count)] = neighbour
                    entry_count += int(sums[np.uint64(neighbour)] == 0)
                    sums[np.uint64(neighbour)] += weights[distance]
        for entry in range(bounds[row], entry_count):
            values[entry], sums[columns[entry]] = sums[columns[entry]], 0
        bounds[row + 1] = entry_count
