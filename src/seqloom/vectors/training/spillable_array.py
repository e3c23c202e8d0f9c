"""Provide an append-only array that spills to a temporary file above a size limit."""

import threading
import weakref
from tempfile import SpooledTemporaryFile

import numpy as np
from numpy.typing import DTypeLike

from seqloom.vectors.matrices import Array

Span = tuple[int, int]


class SpillableArray:
    """A spillable array holds up to `max_memory_bytes` in memory, and is thread-safe."""

    def __init__(self, dtype: DTypeLike, max_memory_bytes: int) -> None:
        self._dtype, self._length = np.dtype(dtype), 0
        self._file = SpooledTemporaryFile(max_memory_bytes)  # noqa: SIM115 (closed by the finalizer)
        self._lock = threading.Lock()
        weakref.finalize(self, self._file.close)

    def __len__(self) -> int:
        return self._length

    def append_items(self, items: Array) -> Span:
        """Append `items`, and return their start and stop indices."""
        content = np.ascontiguousarray(items, self._dtype).view(np.uint8)
        with self._lock:
            self._file.seek(self._length * self._dtype.itemsize)
            self._file.write(content.data)
            self._length += len(items)
            return self._length - len(items), self._length

    def read_items(self, start: int, stop: int) -> Array:
        items = np.empty(max(0, min(stop, self._length) - start), self._dtype)
        with self._lock:
            self._file.seek(start * self._dtype.itemsize)
            self._file.readinto(items.view(np.uint8).data)
        return items
