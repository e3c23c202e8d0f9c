"""Cache arrays of one shape by key, in an append-only memory-mapped file."""

from collections.abc import Sequence
from pathlib import Path

import filelock
import numpy as np

KEY_BYTES = 16


class FeatureStore:
    """Holds float16 arrays by key, and can be shared between processes.

    Each record ends with its key, so a partially written record is never returned.
    """

    def __init__(self, path: Path, shape: tuple[int, ...]) -> None:
        self.path, self.shape = path, shape
        self._record_type = np.dtype([("values", "<f2", shape), ("key", f"V{KEY_BYTES}")])
        self._row_by_key: dict[bytes, int] = {}
        self._records = np.empty(0, self._record_type)
        path.parent.mkdir(parents=True, exist_ok=True)
        self.add_arrays([], np.empty((0, *shape)))

    def __reduce__(self) -> tuple[type[FeatureStore], tuple[Path, tuple[int, ...]]]:
        return FeatureStore, (self.path, self.shape)

    def __contains__(self, key: bytes) -> bool:
        return key in self._row_by_key

    def get_arrays(self, keys: Sequence[bytes]) -> np.ndarray:
        return self._records["values"][[self._row_by_key[key] for key in keys]]

    def add_arrays(self, keys: Sequence[bytes], values: np.ndarray) -> None:
        records, record_bytes = np.empty(len(keys), self._record_type), self._record_type.itemsize
        records["values"], records["key"] = values, keys
        with filelock.FileLock(f"{self.path}.lock"), self.path.open("a+b") as file:
            file.truncate(file.tell() // record_bytes * record_bytes)
            file.write(records.tobytes())
            file.flush()
            previous_count, record_count = (
                len(self._records),
                self.path.stat().st_size // record_bytes,
            )
            if record_count:
                self._records = np.memmap(file, self._record_type, "r", shape=record_count)
            # Read, not mapped: touching every record would count them all as resident.
            for row in range(previous_count, record_count):
                file.seek((row + 1) * record_bytes - KEY_BYTES)
                self._row_by_key[file.read(KEY_BYTES)] = row
