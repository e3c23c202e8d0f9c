"""Validate score matrices, and read them in blocks of frames."""

import math
import os
from collections.abc import Iterator
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from seqloom.compiled import compile_kernel
from seqloom.errors import SeqloomError
from seqloom.files import StrPath

ScoreSource = StrPath | ArrayLike

_BLOCK_CELLS = 1 << 17
_MAGNITUDE_MASK = 0x7FFFFFFF  # all bits of a float32 except the sign
_LN_2 = np.float32(math.log(2))
_TAYLOR_COEFFICIENTS = tuple(np.float32(1 / math.factorial(power)) for power in range(7, -1, -1))


class ScoreMatrix:
    """Hold logits, log-probabilities or probabilities [frames, labels]. A file is memory-mapped."""

    def __init__(self, source: ScoreSource, label_count: int) -> None:
        if isinstance(source, (str, os.PathLike)):
            self.origin, matrix = str(source), _map_file(source)
        else:
            self.origin, matrix = "The matrix", _convert_to_array(source)
        if matrix.ndim == 3 and 1 in matrix.shape[:2]:  # a batch of size 1
            matrix = matrix.squeeze(matrix.shape.index(1))
        if matrix.ndim != 2 or matrix.dtype.kind not in "fiu":
            raise SeqloomError(
                f"{self.origin} must hold numbers, frames by labels; it holds {matrix.dtype} in "
                f"the shape {matrix.shape}."
            )
        if matrix.shape[1] != label_count:
            hints = {
                matrix.shape[1] - 1: " The labels must include the blank.",
                len(matrix): " Transpose it, so that each frame is a row.",
            }
            raise SeqloomError(
                f"{self.origin} has {matrix.shape[1]:,} columns, but there are {label_count:,} "
                f"labels.{hints.get(label_count, '')}"
            )
        self.matrix = matrix

    def __len__(self) -> int:
        return len(self.matrix)

    def iterate_blocks(self) -> Iterator[NDArray[np.float32]]:
        """Yield new arrays of log scores [frames, labels], with a maximum of 0 in each frame."""
        block_size = max(1, _BLOCK_CELLS // self.matrix.shape[1])
        for start in range(0, len(self), block_size):
            block = np.asarray(self.matrix[start : start + block_size], np.float32, order="C")
            if _are_probabilities(block):
                with np.errstate(divide="ignore"):
                    block = np.log(block)
            shifted = np.empty(block.shape, np.float32)
            if (valid_count := _subtract_row_maxima(block, shifted)) < len(block):
                raise SeqloomError(
                    f"{self.origin} has no usable scores in frame {start + valid_count:,}: "
                    "they contain NaN or +inf, or all are -inf."
                )
            yield shifted


# NumPy's `max` and `exp` would take as long as the search. These compile to vector instructions.
@compile_kernel()
def _subtract_row_maxima(block: NDArray[np.float32], shifted: NDArray[np.float32]) -> int:
    """Subtract each row's maximum, and return the count of rows before the first invalid one."""
    for row in range(len(block)):
        max_key, nan_count = np.int32(-(2**31)), np.int32(0)
        for column in range(block.shape[1]):
            bits = np.float32(block[row, column]).view(np.int32)
            max_key = max(
                max_key, np.int32(bits ^ ((bits >> 31) & _MAGNITUDE_MASK))
            )  # ordered like floats
            nan_count = np.int32(nan_count + np.isnan(block[row, column]))
        maximum = np.int32(max_key ^ ((max_key >> 31) & _MAGNITUDE_MASK)).view(np.float32)
        if nan_count or np.isinf(maximum):
            return row
        for column in range(block.shape[1]):
            shifted[row, column] = block[row, column] - maximum
    return len(block)


@compile_kernel(fastmath={"contract"})
def exponentiate_block(block: NDArray[np.float32]) -> None:
    """Apply exp in place to values up to 0, as a power of two times a Taylor series."""
    values = block.ravel()
    for i in range(len(values)):
        power = np.floor(values[i] / _LN_2 + np.float32(0.5))
        remainder, series = values[i] - power * _LN_2, np.float32(0)
        for coefficient in _TAYLOR_COEFFICIENTS:
            series = series * remainder + coefficient
        scale = np.int32((np.int32(power) + 127) << 23).view(np.float32)
        values[i] = series * scale if power > -126 else np.float32(0)


def _are_probabilities(block: NDArray[np.float32]) -> bool:
    """Return whether `block` lies in [0, 1] and most rows sum to 1, unlike logits or logs."""
    if not (block[0, 0] >= 0 and block.min() >= 0):
        return False
    sums = block.sum(1)  # rows of zeros are padding, and are refused once they are logarithms
    # Rounding, or a dropped column, leaves some rows short of 1.
    return bool(block.max() < 1.02 and 2 * (abs(sums - 1) < 0.02).sum() > np.count_nonzero(sums))


def _map_file(path: StrPath) -> NDArray[Any]:
    try:
        return np.asarray(np.lib.format.open_memmap(path, "r"))
    except OSError as error:
        raise SeqloomError(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, EOFError, TokenError) as error:
        raise SeqloomError(
            f"{path} is not a complete .npy file of numbers. Write it with numpy.save."
        ) from error


def _convert_to_array(source: ArrayLike) -> NDArray[Any]:
    try:
        return np.asarray(source)
    except (ValueError, TypeError, RuntimeError) as error:
        raise SeqloomError(f"The scores are not a matrix of frames by labels: {error}") from error
