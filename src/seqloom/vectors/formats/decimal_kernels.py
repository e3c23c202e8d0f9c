"""Convert between float32 values and decimal text with Numba kernels."""

import math

import numpy as np

from seqloom.compiled import compile_kernel
from seqloom.vectors.matrices import ByteArray, FloatArray, IndexArray

_POWERS = np.array([float(10**exponent) for exponent in range(64)])
_TAB, _NEWLINE, _SPACE, _PLUS, _MINUS, _POINT, _ZERO, _NINE, _E, _CAPITAL_E = b"\t\n +-.09eE"
_RETURN = ord("\r")
_MAX_NUMBER_BYTES = 17  # such as -0.000123456789 or -1.23456789e-45, and a separator


def parse_rows(lines: list[bytes], dim: int) -> tuple[list[bytes], FloatArray]:
    """Parse `lines` into words and rows [N, `dim`]. An unparsable line gets an empty word."""
    text = np.frombuffer(b"\n".join([*lines, b""]), np.uint8)
    rows, word_ends = np.empty((len(lines), dim), np.float32), np.zeros(len(lines), np.int64)
    _parse_text(text, rows, word_ends)
    return [line[:end] for line, end in zip(lines, word_ends.tolist(), strict=True)], rows


def format_rows(rows: FloatArray) -> list[bytes]:
    text = np.empty(rows.size * _MAX_NUMBER_BYTES, np.uint8)
    length = _format_matrix(np.array(rows, np.float32, order="C"), text)
    return text[: length - 1].tobytes().split(b"\n")


@compile_kernel()
def _parse_text(text: ByteArray, rows: FloatArray, word_ends: IndexArray) -> None:
    offset = 0
    for row in range(len(rows)):
        start = offset
        while text[offset] > _SPACE:
            offset += 1
        word_end, is_valid = offset - start, True
        for column in range(rows.shape[1]):
            is_valid &= text[offset] == _SPACE or text[offset] == _TAB
            while text[offset] == _SPACE or text[offset] == _TAB:
                offset += 1
            is_negative = text[offset] == _MINUS
            offset += is_negative
            digits_start, value, exponent = offset, 0, 0
            while _ZERO <= text[offset] <= _NINE:
                value = 10 * value + (text[offset] - _ZERO)
                offset += 1
            is_valid &= 0 < offset - digits_start < 18
            if text[offset] == _POINT:
                offset += 1
                while _ZERO <= text[offset] <= _NINE:
                    if value < 10**17:  # later digits are far below float32's precision
                        value = 10 * value + (text[offset] - _ZERO)
                        exponent -= 1
                    offset += 1
            if text[offset] == _E or text[offset] == _CAPITAL_E:
                sign = -1 if text[offset + 1] == _MINUS else 1
                offset += 2 if text[offset + 1] == _MINUS or text[offset + 1] == _PLUS else 1
                digits_start, power = offset, 0
                while _ZERO <= text[offset] <= _NINE:
                    power = 10 * power + (text[offset] - _ZERO)
                    offset += 1
                is_valid &= 0 < offset - digits_start < 4
                exponent += sign * power
            if not (is_valid and -len(_POWERS) < exponent < len(_POWERS)):
                is_valid = False
                break
            absolute = value / _POWERS[-exponent] if exponent < 0 else value * _POWERS[exponent]
            rows[row, column] = absolute * (1 - 2 * is_negative)
        while text[offset] != _NEWLINE:
            is_valid &= text[offset] == _SPACE or text[offset] == _TAB or text[offset] == _RETURN
            offset += 1
        offset += 1
        word_ends[row] = word_end if is_valid else 0


@compile_kernel()
def _format_matrix(rows: FloatArray, text: ByteArray) -> int:
    offset = 0
    for row in range(len(rows)):
        for column in range(rows.shape[1]):
            absolute = abs(rows[row, column])
            text[offset] = _MINUS
            offset += math.copysign(1.0, rows[row, column]) < 0
            # The number is digits / 10^decimals. Nine digits always round-trip float32.
            magnitude = math.floor(math.log10(np.float64(absolute))) if absolute else 0
            digits = decimals = 0
            for precision in range(6, 10):
                decimals = precision - 1 - magnitude
                scale = _POWERS[decimals] if decimals >= 0 else 1 / _POWERS[-decimals]
                digits = int(absolute * scale + 0.5)
                if np.float32(digits / scale) == absolute:
                    break
            exponent = 0 if -4 <= magnitude < 5 else magnitude
            decimals += exponent
            while decimals > 1 and digits % 10 == 0:
                digits, decimals = digits // 10, decimals - 1
            integer_digits = 1
            while digits >= _POWERS[decimals + integer_digits]:
                integer_digits += 1
            for position in range(offset + integer_digits + decimals, offset - 1, -1):
                if position == offset + integer_digits:
                    text[position] = _POINT
                else:
                    text[position] = _ZERO + digits % 10
                    digits //= 10
            offset += integer_digits + decimals + 1
            if exponent:
                text[offset], text[offset + 1] = _E, _MINUS if exponent < 0 else _PLUS
                text[offset + 2] = _ZERO + abs(exponent) // 10
                text[offset + 3] = _ZERO + abs(exponent) % 10
                offset += 4
            text[offset] = _SPACE
            offset += 1
        text[offset - 1] = _NEWLINE
    return offset
