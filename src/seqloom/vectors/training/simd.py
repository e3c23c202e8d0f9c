"""Define Numba intrinsics on vectors of eight floats, which LLVM compiles to SIMD instructions.

Numba vectorises one simple loop at a time; it cannot keep several rows in registers, or prefetch.
Its cache does not detect edits to this file, so delete `__pycache__` after each edit.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from seqloom.vectors.matrices import FloatArray

SIMD_WIDTH = 8

_CACHE_LINE_BYTES = 64
_INT = ir.IntType(32)
_FLOAT_VECTOR = ir.VectorType(ir.FloatType(), SIMD_WIDTH)
_FLAGS = ("contract",)  # allows fused multiply-add
_numba: Any = extending
_intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = _numba.intrinsic


def allocate_padded_matrix(row_count: int, column_count: int) -> FloatArray:
    """Return a cache-aligned zero matrix whose rows are padded to a multiple of `SIMD_WIDTH`."""
    width = -(-column_count // SIMD_WIDTH) * SIMD_WIDTH
    buffer = np.full(row_count * width + _CACHE_LINE_BYTES // 4, 0, np.float32)
    offset = -buffer.ctypes.data % _CACHE_LINE_BYTES // 4
    return buffer[offset : offset + row_count * width].reshape(row_count, width)


class _Vector(types.Type):
    def __init__(self) -> None:
        super().__init__("seqloom.Vector")


_VECTOR: Any = _Vector()
_numba.register_model(_Vector)(
    lambda manager, value_type: _numba.models.PrimitiveModel(manager, value_type, _FLOAT_VECTOR)
)


def _define_operator(operations: list[Callable[[Any, Any], Any]], instruction: str) -> None:
    def create_typer(_: Any) -> Any:
        return lambda left, right: _VECTOR if left == right == _VECTOR else None

    def generate_code(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return getattr(builder, instruction)(*values, flags=_FLAGS)

    for operation in operations:
        _numba.type_callable(operation)(create_typer)
        _numba.lower_builtin(operation, _Vector, _Vector)(generate_code)


_define_operator([operator.add, operator.iadd], "fadd")
_define_operator([operator.sub, operator.isub], "fsub")
_define_operator([operator.mul, operator.imul], "fmul")
_define_operator([operator.truediv], "fdiv")


def _emit_address(context: Any, builder: Any, signature: Any, values: Any, pointee: Any) -> Any:
    """Emit a pointer to matrix[row, column], the first three `values`, without a bounds check."""
    value_type = signature.args[0]
    matrix = context.make_array(value_type)(context, builder, values[0])
    indices = [context.cast(builder, values[i], signature.args[i], types.intp) for i in (1, 2)]
    item = cgutils.get_item_pointer(context, builder, value_type, matrix, indices)  # type: ignore[no-untyped-call]
    return builder.bitcast(item, pointee.as_pointer())


def _emit_call(builder: Any, name: str, result: Any, values: Any) -> Any:
    value_type = ir.FunctionType(result, [value.type for value in values])
    return builder.call(builder.module.declare_intrinsic(name, fnty=value_type), values)


def _emit_shuffle(builder: Any, left: Any, right: Any, indices: list[int]) -> Any:
    return builder.shuffle_vector(left, right, ir.VectorType(_INT, SIMD_WIDTH)(indices))


@_intrinsic
def load_vector(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(
            _emit_address(context, builder, signature, values, _FLOAT_VECTOR), align=4
        )

    return _VECTOR(matrix, row, column), generate_code


@_intrinsic
def store_vector(_: Any, matrix: Any, row: Any, column: Any, vector: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(
            values[3], _emit_address(context, builder, signature, values, _FLOAT_VECTOR), align=4
        )

    return types.void(matrix, row, column, vector), generate_code


@_intrinsic
def add_vector(_: Any, matrix: Any, row: Any, column: Any, vector: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _emit_address(context, builder, signature, values, _FLOAT_VECTOR)
        total = builder.fadd(builder.load(address, align=4), values[3], flags=_FLAGS)
        builder.store(total, address, align=4)

    return types.void(matrix, row, column, vector), generate_code


@_intrinsic
def prefetch_item(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Prefetch the cache line of `matrix[row, column]`."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _emit_address(context, builder, signature, values, ir.IntType(8))
        for_reading, nearest_cache, is_data = _INT(0), _INT(3), _INT(1)
        arguments = [address, for_reading, nearest_cache, is_data]
        _emit_call(builder, "llvm.prefetch.p0", ir.VoidType(), arguments)

    return types.void(matrix, row, column), generate_code


@_intrinsic
def broadcast_scalar(_: Any, number: Any) -> Any:
    """Return a vector with `number` in every element."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        value = context.cast(builder, values[0], signature.args[0], types.float32)
        first = builder.insert_element(_FLOAT_VECTOR(ir.Undefined), value, _INT(0))
        return _emit_shuffle(builder, first, first, [0] * SIMD_WIDTH)

    return _VECTOR(number), generate_code


@_intrinsic
def extract_element(_: Any, vector: Any, index: Any) -> Any:
    return types.float32(vector, index), lambda _, builder, __, values: builder.extract_element(
        *values
    )


@_intrinsic
def select_minimum(_: Any, left: Any, right: Any) -> Any:
    def generate_code(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", *values), *values)

    return _VECTOR(left, right), generate_code


@_intrinsic
def copy_sign(_: Any, magnitude: Any, sign: Any) -> Any:
    name = f"llvm.copysign.v{SIMD_WIDTH}f32"
    return _VECTOR(magnitude, sign), lambda _, builder, __, values: _emit_call(
        builder, name, _FLOAT_VECTOR, values
    )


@_intrinsic
def compute_sqrt(_: Any, vector: Any) -> Any:
    name = f"llvm.sqrt.v{SIMD_WIDTH}f32"
    return _VECTOR(vector), lambda _, builder, __, values: _emit_call(
        builder, name, _FLOAT_VECTOR, values
    )


@_intrinsic
def sum_vectors(_: Any, vectors: Any) -> Any:
    """Return a vector whose element i is the sum of `vectors[i]`, or zero for i >= len(vectors)."""

    def generate_code(_: Any, builder: Any, __: Any, values: Any) -> Any:
        level = [builder.extract_value(values[0], i) for i in range(len(vectors))]
        level += [_FLOAT_VECTOR(None)] * (SIMD_WIDTH - len(level))
        # Add adjacent elements within each half twice, then the halves: crossing halves is slow.
        within, across = ([0, 2, 8, 10, 4, 6, 12, 14], 1), ([0, 1, 2, 3, 8, 9, 10, 11], 4)
        for indices, step in (within, within, across):
            level = [
                builder.fadd(
                    _emit_shuffle(builder, left, right, indices),
                    _emit_shuffle(builder, left, right, [index + step for index in indices]),
                )
                for left, right in zip(level[::2], level[1::2], strict=True)
            ]
        return level[0]

    return _VECTOR(vectors), generate_code
