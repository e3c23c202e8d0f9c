"""Define the array types, and process matrices that may exceed memory in blocks of rows."""

import tempfile
from collections.abc import Iterator
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
ByteArray = NDArray[np.uint8]
CountArray = NDArray[np.int64]
FloatArray = NDArray[np.float32]
IdArray = NDArray[np.int32]
IndexArray = NDArray[np.int64]

_VALUES_PER_BLOCK = 1 << 20
_MAX_MEMORY_BYTES = 2 << 30


def iterate_row_blocks(matrix: Array) -> Iterator[slice]:
    block_size = max(1, _VALUES_PER_BLOCK // matrix.shape[1])
    return (slice(start, start + block_size) for start in range(0, len(matrix), block_size))


def compute_row_norms(matrix: FloatArray) -> FloatArray:
    """Return the Euclidean norm [V] of each row of `matrix` [V, D]."""
    norms: FloatArray = np.sqrt(np.einsum("vd,vd->v", matrix, matrix))
    return norms


def normalize_rows(vectors: Array) -> Array:
    """Scale `vectors` to unit norm along the last axis. Zero vectors stay zero."""
    norms = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return np.asarray(vectors / np.where(norms > 0, norms, 1))


class MatrixBuilder:
    """A builder accumulates rows in memory, or in a temporary file above `_MAX_MEMORY_BYTES`."""

    def __init__(self, dim: int) -> None:
        self._dim = dim
        self._buffer = bytearray()
        self._file: IO[bytes] | None = None

    def append_rows(self, rows: FloatArray) -> None:
        self._buffer += np.ascontiguousarray(rows, np.float32).tobytes()
        if self._file or len(self._buffer) > _MAX_MEMORY_BYTES:
            self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
            self._file.write(self._buffer)
            self._buffer = bytearray()

    def build_matrix(self) -> FloatArray:
        if self._file is None:
            return np.frombuffer(self._buffer, np.float32).reshape(-1, self._dim)
        with self._file as file:  # the memory map stays valid after the file is closed
            file.flush()
            return np.asarray(np.memmap(file, np.float32, "r")).reshape(-1, self._dim)
