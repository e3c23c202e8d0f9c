"""Map equal values to equal integer ids, without collisions, using whole-array operations."""

import numpy as np
from numpy.typing import NDArray

IntArray = NDArray[np.int64]

_HASH_MULTIPLIER = 0x9E3779B97F4A7C15  # 2^64 divided by the golden ratio (Fibonacci hashing)
_KEY_BYTES = 8
# Indexed by the length of a span: sets the bytes of the key that lie beyond it.
_PADDING_MASKS = np.array([-1 << 8 * length for length in range(_KEY_BYTES)] + [0], np.int64)


def pack_keys(high: IntArray, low: IntArray) -> IntArray:
    """Pack two arrays of values below 2^32 into one array of 64-bit keys."""
    return high << 32 | low


def intern_keys(keys: IntArray, indexed_count: int | None = None, *, attempt: int = 1) -> IntArray:
    """Return for each key the index of an equal key in `keys[:indexed_count]`.

    Equal keys get the same index, and keys without a match get `indexed_count`. Each key is
    compared with the one in its hash slot, and keys that collide are retried with another hash.
    """
    indexed_count = len(keys) if indexed_count is None else indexed_count
    if not indexed_count:
        return np.zeros(len(keys), np.int64)
    slot_bits = indexed_count.bit_length() + 1
    slots = keys.view(np.uint64) * np.uint64(pow(_HASH_MULTIPLIER, attempt, 1 << 64))
    slots >>= np.uint64(64 - slot_bits)
    table = np.full(1 << slot_bits, indexed_count)
    table[slots.view(np.int64)[:indexed_count]] = np.arange(indexed_count)
    indices = table.take(slots.view(np.int64))
    collisions = np.flatnonzero((keys.take(indices) != keys) & (indices < indexed_count))
    if len(collisions):
        unindexed_count = int(collisions.searchsorted(indexed_count))
        retried = intern_keys(keys.take(collisions), unindexed_count, attempt=attempt + 1)
        indices[collisions] = np.append(collisions[:unindexed_count], indexed_count).take(retried)
    return indices


def intern_spans(items: NDArray[np.integer], starts: IntArray, lengths: IntArray) -> IntArray:
    """Return an id for each `items[start : start + length]`. No item may have all bits set."""
    starts, lengths = starts * items.itemsize, lengths * items.itemsize  # now in bytes
    content = items.tobytes() + bytes(_KEY_BYTES)
    windows = np.ndarray(len(content) - _KEY_BYTES + 1, "<i8", content, strides=(1,))

    def intern_blocks(starts: IntArray, lengths: IntArray) -> IntArray:
        return intern_keys(windows[starts] | _PADDING_MASKS.take(lengths, mode="clip"))

    ids = intern_blocks(starts, lengths)
    if len(long_spans := np.flatnonzero(lengths > _KEY_BYTES)):
        # Each 8-byte block of a long span becomes a 4-byte id, until the span fits in one key.
        starts, lengths = starts.take(long_spans), lengths.take(long_spans)
        block_counts = (lengths + _KEY_BYTES - 1) // _KEY_BYTES
        first_blocks = block_counts.cumsum() - block_counts
        spans = np.arange(len(long_spans)).repeat(block_counts)  # [blocks]
        offsets = (np.arange(len(spans)) - first_blocks.take(spans)) * _KEY_BYTES
        block_ids = intern_blocks(starts.take(spans) + offsets, lengths.take(spans) - offsets)
        long_ids = intern_spans(block_ids.astype(np.uint32), first_blocks, block_counts)
        ids[long_spans] = len(ids) + long_ids
    return ids
