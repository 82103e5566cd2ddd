"""A float32 vector type for Numba kernels, whose loops LLVM does not vectorise well by itself.

LLVM lowers the type to the host's instruction set (SSE, AVX or NEON). The order of operations is explicit, so
results do not depend on the optimiser. Vectors support `+`, `-` and `*`. No index is bounds-checked.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model
from numpy.typing import NDArray

# Numba's stub keeps the typing context among a function's parameters, but callers do not pass it.
_intrinsic: Callable[[Any], Callable[..., Any]] = intrinsic

LANE_COUNT = 8
_LLVM_VECTOR = ir.VectorType(ir.FloatType(), LANE_COUNT)
_ZEROS = _LLVM_VECTOR([0.0] * LANE_COUNT)


def allocate_aligned_table(row_count: int, width: int) -> NDArray[np.float32]:
    """Return zeros that start on a 64-byte cache line, so that no SIMD load spans two."""
    buffer = np.zeros(row_count * width + 16, np.float32)
    start = -buffer.ctypes.data % 64 // buffer.itemsize
    return buffer[start : start + row_count * width].reshape(row_count, width)


class _VectorType(types.Type):
    pass


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _LLVM_VECTOR)


_VECTOR = _VectorType("float32_vector")


def _shuffle_lanes(builder: Any, vector: Any, lanes: list[int]) -> Any:
    """Select the `lanes` of `vector`. The index `LANE_COUNT` selects zero."""
    return builder.shuffle_vector(vector, _ZEROS, ir.VectorType(ir.IntType(32), LANE_COUNT)(lanes))


def _get_pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), _LLVM_VECTOR.as_pointer())


def _is_float32_buffer(array: Any) -> bool:
    return array.dtype == types.float32 and array.layout == "C"


@_intrinsic
def load_vector(_: Any, array: Any, offset: Any) -> Any:
    """Read the vector at the flat index `offset` of a C-contiguous float32 `array`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_get_pointer(context, builder, signature, arguments), align=4)

    return (_VECTOR(array, types.intp), generate_code) if _is_float32_buffer(array) else None


@_intrinsic
def store_vector(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Write `vector` at the flat index `offset` of a C-contiguous float32 `array`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _get_pointer(context, builder, signature, arguments), align=4)

    return (types.void(array, types.intp, _VECTOR), generate_code) if _is_float32_buffer(array) else None


@_intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Start to load the cache line at the flat index `offset` of a C-contiguous float32 `array`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = _get_pointer(context, builder, signature, arguments)
        flags = [ir.IntType(32)(flag) for flag in (0, 3, 1)]  # A read, into every cache level, of data.
        function_type = ir.FunctionType(ir.VoidType(), [value.type for value in (pointer, *flags)])
        function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        builder.call(function, [pointer, *flags])

    return (types.void(array, types.intp), generate_code) if _is_float32_buffer(array) else None


@_intrinsic
def broadcast_scalar(_: Any, value: Any) -> Any:
    """Return a vector with `value` in every lane."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = builder.insert_element(_ZEROS, arguments[0], ir.IntType(32)(0))
        return _shuffle_lanes(builder, vector, [0] * LANE_COUNT)

    return _VECTOR(types.float32), generate_code


@_intrinsic
def accumulate_lanes(_: Any, vector: Any) -> Any:
    """Return the cumulative sum over the lanes of `vector`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        sums = arguments[0]
        for level in range(LANE_COUNT.bit_length() - 1):
            size = 1 << level  # Each odd group of this size adds the last lane of the group before it.
            lanes = [lane - lane % size - 1 if lane & size else LANE_COUNT for lane in range(LANE_COUNT)]
            sums = builder.fadd(sums, _shuffle_lanes(builder, sums, lanes))
        return sums

    return _VECTOR(_VECTOR), generate_code


@_intrinsic
def get_last_lane(_: Any, vector: Any) -> Any:
    """Return the last element of `vector`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.extract_element(arguments[0], ir.IntType(32)(LANE_COUNT - 1))

    return types.float32(_VECTOR), generate_code


@_intrinsic
def count_lanes_at_most(_: Any, vector: Any, limits: Any) -> Any:
    """Count the lanes in which `vector <= limits`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        mask = builder.bitcast(builder.fcmp_ordered("<=", *arguments), ir.IntType(LANE_COUNT))
        return builder.ctpop(builder.zext(mask, context.get_value_type(types.intp)))

    return types.intp(_VECTOR, _VECTOR), generate_code


def _register_operator(function: Callable[..., Any], instruction: str) -> None:
    @_intrinsic
    def apply_instruction(_: Any, left: Any, right: Any) -> Any:
        def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return getattr(builder, instruction)(*arguments, flags=("contract",))

        return _VECTOR(_VECTOR, _VECTOR), generate_code

    @overload(function)
    def select_implementation(left, right):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN202
        return (lambda left, right: apply_instruction(left, right)) if left == right == _VECTOR else None


_register_operator(operator.add, "fadd")
_register_operator(operator.sub, "fsub")
_register_operator(operator.mul, "fmul")
