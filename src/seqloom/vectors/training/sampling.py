"""Sample training examples from a corpus: subsampled words, windows and negative targets."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from seqloom.compiled import compile_kernel
from seqloom.vectors.matrices import CountArray, FloatArray, IdArray, IndexArray
from seqloom.vectors.training.corpus import Corpus
from seqloom.vectors.training.simd import SIMD_WIDTH
from seqloom.vectors.training.token_table import LINE_BREAK

GROUP_SIZE = 6  # targets per group; see word2vec_kernel.py

_MARGIN_WINDOWS = 10  # the context to read on each side, since subsampling drops many words
_RANDOM_RANGE = 1 << 31  # the exclusive upper bound of a draw


class Segment(NamedTuple):
    """A segment holds the words `ids[start_index:stop_index]` and their context on both sides."""

    ids: IdArray
    start_index: int
    stop_index: int


class Windows(NamedTuple):
    """Window i holds the word `centres[i]` and the context `contexts[bounds[i]:bounds[i + 1]]`."""

    centres: IdArray
    contexts: IdArray
    bounds: IndexArray


class Targets(NamedTuple):
    """Window i predicts the output rows `rows[groups[i] : groups[i + 1]]`."""

    rows: IdArray  # [groups, GROUP_SIZE]
    signs: FloatArray  # [groups, SIMD_WIDTH]; 1 positive, -1 negative, 0 padding
    groups: IndexArray


class Subsampler:
    """A subsampler reads segments of a corpus, and drops frequent words as word2vec does."""

    def __init__(self, corpus: Corpus, sample: float, window: int) -> None:
        self._ids, self._margin = corpus.ids, _MARGIN_WINDOWS * window
        ratios = (sample or 1) * corpus.counts.sum() / np.maximum(1, corpus.counts)
        # The last entry, at the index LINE_BREAK, keeps every line end.
        probabilities = np.append(np.minimum(1, np.sqrt(ratios) + ratios), 1)
        self._keep_thresholds = (probabilities * _RANDOM_RANGE).astype(np.uint32)

    def read_segment(self, start: int, length: int, seed: int) -> Segment:
        left_margin = min(start, self._margin)
        ids = self._ids.read_items(start - left_margin, start + length + self._margin)
        size, start_index, stop_index = _subsample_ids(
            ids, left_margin, left_margin + length, self._keep_thresholds, seed
        )
        return Segment(ids[:size], start_index, stop_index)

    def sample_windows(self, start: int, length: int, window: int, seed: int) -> Windows:
        return Windows(*_extract_windows(*self.read_segment(start, length, seed), window, seed + 1))


class NegativeSampler:
    """A sampler draws words in proportion to count ** smoothing, by Walker's alias method."""

    def __init__(self, counts: CountArray, smoothing: float, negative_count: int) -> None:
        weights = counts**smoothing
        probabilities = (weights / weights.mean()).tolist()
        small = [word for word, probability in enumerate(probabilities) if probability < 1]
        large = [word for word, probability in enumerate(probabilities) if probability >= 1]
        aliases = list(range(len(probabilities)))
        while small and large:
            word, donor = small.pop(), large[-1]
            aliases[word] = donor
            probabilities[donor] -= 1 - probabilities[word]
            if probabilities[donor] < 1:
                small.append(large.pop())
        columns = (
            np.minimum(probabilities, 1) * _RANDOM_RANGE,
            np.arange(len(probabilities)),
            aliases,
        )
        self._alias_table = np.stack(columns, 1).astype(np.uint32)
        self._negative_count = negative_count

    def create_targets(self, centres: IdArray, seed: int) -> Targets:
        return Targets(*_sample_targets(centres, self._alias_table, self._negative_count, seed + 2))


@compile_kernel(no_cpython_wrapper=True)
def _draw_random_pair(seed: int, counter: int) -> tuple[np.uint64, np.uint64]:
    """Return two draws below 2 ** 31, from output `counter` of SplitMix64 (Steele et al. 2014)."""
    bits = np.uint64(seed) + np.uint64(counter) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    bits ^= bits >> np.uint64(31)
    return bits >> np.uint64(33), bits & np.uint64(_RANDOM_RANGE - 1)


@compile_kernel()
def _subsample_ids(
    ids: IdArray, start: int, stop: int, keep_thresholds: NDArray[np.uint32], seed: int
) -> tuple[int, int, int]:
    """Compact the retained `ids` in place. Return their count, and the new `start` and `stop`."""
    size = start_index = stop_index = 0
    for position in range(len(ids)):
        word = ids[position]
        ids[size] = word
        size += int(_draw_random_pair(seed, position)[0] < keep_thresholds[word])
        start_index = size if position < start else start_index
        stop_index = size if position < stop else stop_index
    return size, start_index, stop_index


@compile_kernel()
def _extract_windows(
    ids: IdArray, start_index: int, stop_index: int, window: int, seed: int
) -> tuple[IdArray, IdArray, IndexArray]:
    """Return each word of `ids` with a context, using a random radius from 1 to `window`."""
    centres = np.empty(stop_index - start_index, np.int32)
    contexts = np.empty((stop_index - start_index) * 2 * window, np.int32)
    bounds = np.empty(stop_index - start_index + 1, np.int64)
    window_count = size = bounds[0] = 0
    for position in range(start_index, stop_index):
        if ids[position] == LINE_BREAK:
            continue
        radius = 1 + np.int64(_draw_random_pair(seed, position)[0]) * window // _RANDOM_RANGE
        for direction in (-1, 1):
            # Writing `window` words and then truncating avoids an unpredictable branch.
            side_start = size
            for distance in range(1, window + 1):
                neighbour = position + direction * distance
                if not 0 <= neighbour < len(ids) or ids[np.uint64(neighbour)] == LINE_BREAK:
                    break
                contexts[np.uint64(size)] = ids[np.uint64(neighbour)]
                size += 1
            size = min(size, side_start + int(radius))
        if size > bounds[window_count]:
            centres[window_count] = ids[position]
            window_count += 1
            bounds[window_count] = size
    return centres[:window_count], contexts[:size], bounds[: window_count + 1]


@compile_kernel()
def _sample_targets(
    centres: IdArray, alias_table: NDArray[np.uint32], negative_count: int, seed: int
) -> tuple[IdArray, FloatArray, IndexArray]:
    """Return each centre with its negatives. A negative equal to the centre gets the sign 0."""
    groups_per_window = negative_count // GROUP_SIZE + 1
    rows = np.empty((len(centres) * groups_per_window, GROUP_SIZE), np.int32)
    signs = np.zeros((len(centres) * groups_per_window, SIMD_WIDTH), np.float32)
    groups = np.empty(len(centres) + 1, np.int64)
    groups[0] = 0
    for window in range(len(centres)):
        centre = centres[window]
        for group_offset in range(groups_per_window):
            group = window * groups_per_window + group_offset
            for position in range(GROUP_SIZE):
                slot_draw, alias_draw = _draw_random_pair(seed, group * GROUP_SIZE + position)
                slot = slot_draw * np.uint64(len(alias_table)) // np.uint64(_RANDOM_RANGE)
                # Indexing by the comparison avoids an unpredictable branch.
                word = np.int32(alias_table[slot, 1 + int(alias_draw >= alias_table[slot, 0])])
                word = (
                    word if 0 < group_offset * GROUP_SIZE + position <= negative_count else centre
                )
                rows[group, position] = word
                signs[group, position] = -int(word != centre)
        signs[window * groups_per_window, 0] = 1
        groups[window + 1] = (window + 1) * groups_per_window
    return rows, signs, groups
