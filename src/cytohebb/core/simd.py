"""Vectors of 16 numbers as values inside numba kernels.

numba vectorises simple loops, but it does not keep several vector sums in registers or turn a comparison into a bit
mask. These are LLVM's portable vector operations: each is one instruction with AVX-512, two with AVX2, four with NEON.
Vectors support ``+ - * / < <=``, with each other and with scalars.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, overload, register_model
from numpy.typing import NDArray

from .parallel import inline

LANES = 16
_INT32 = ir.IntType(32)
# numba's hints keep the typing context among the arguments, which callers never pass.
intrinsic: Any = extending.intrinsic


def aligned_zeros(*shape: int) -> NDArray[np.float32]:
    """Allocate an array whose vectors each lie in one cache line, which halves the cost of loading them."""
    size = int(np.prod(shape))
    spacious = np.zeros(size + LANES, np.float32)
    skip = -(spacious.ctypes.data // spacious.itemsize) % LANES
    return spacious[skip : skip + size].reshape(shape)


class _Vector(types.Type):
    def __init__(self, dtype: types.Type) -> None:
        self.dtype = dtype
        super().__init__(name=f"Vector({dtype})")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, LANES))


_FLOATS = _Vector(types.float32)
_MASK = _Vector(types.boolean)


def _shuffle(builder: Any, first: Any, second: Any, lanes: Any) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_INT32, LANES), list(lanes)))


def _as_vector(context: Any, builder: Any, value: Any, kind: Any, vector: _Vector) -> Any:
    if isinstance(kind, _Vector):
        return value
    empty = ir.Constant(context.get_value_type(vector), ir.Undefined)
    single = builder.insert_element(empty, context.cast(builder, value, kind, vector.dtype), _INT32(0))
    return _shuffle(builder, single, empty, [0] * LANES)


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    array = signature.args[0]
    element = builder.gep(context.make_array(array)(context, builder, values[0]).data, [values[1]])
    return builder.bitcast(element, context.get_value_type(_Vector(array.dtype)).as_pointer())


@intrinsic
def load(_typing: Any, array: Any, position: Any) -> Any:
    """Read 16 numbers from a flat position in a contiguous array."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values), align=4)

    return (_Vector(array.dtype)(array, types.int64), generate) if array.layout == "C" else None


@intrinsic
def store(_typing: Any, array: Any, position: Any, vector: Any) -> Any:
    """Write 16 numbers at a flat position in a contiguous array."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature, values), align=4)

    return (types.void(array, types.int64, _Vector(array.dtype)), generate) if array.layout == "C" else None


@intrinsic
def splat(_typing: Any, scalar: Any) -> Any:
    """Repeat a number in every lane, as float32 or int32."""
    vector = _Vector(types.int32) if isinstance(scalar, types.Integer) else _FLOATS

    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return _as_vector(context, builder, values[0], scalar, vector)

    return vector(scalar), generate


@intrinsic
def where(_typing: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    """Choose lane by lane."""
    return chosen(_MASK, chosen, chosen), lambda _context, builder, _signature, values: builder.select(*values)


@intrinsic
def shift_in(_typing: Any, before: Any, vector: Any) -> Any:
    """Move every lane up by one; the last lane of ``before`` enters at the bottom."""

    def generate(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return _shuffle(builder, values[0], values[1], range(LANES - 1, 2 * LANES - 1))

    return vector(vector, vector), generate


def _over_lanes(combine: Callable[[Any, Any, Any], Any]) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        lanes = values[0]
        for distance in (8, 4, 2, 1):
            lanes = combine(builder, lanes, _shuffle(builder, lanes, lanes, [lane ^ distance for lane in range(LANES)]))
        return builder.extract_element(lanes, _INT32(0))

    return types.float32(_FLOATS), generate


@intrinsic
def total(_typing: Any, vector: Any) -> Any:
    """Add up the lanes."""
    return _over_lanes(lambda builder, a, b: builder.fadd(a, b))


@intrinsic
def least(_typing: Any, vector: Any) -> Any:
    """Return the least of the lanes, of which none may be NaN."""
    return _over_lanes(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))


@intrinsic
def bits(_typing: Any, mask: Any) -> Any:
    """Turn a comparison into an integer with one bit for each lane."""

    def generate(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return builder.zext(builder.bitcast(values[0], ir.IntType(LANES)), ir.IntType(64))

    return types.int64(_MASK), generate


@intrinsic
def lowest_bit(_typing: Any, integer: Any) -> Any:
    """Return the position of the lowest set bit of a non-zero integer."""

    def generate(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], cgutils.true_bit)

    return types.int64(types.int64), generate


def _define(symbol: Callable[..., Any], result: _Vector, emit: Callable[..., Any]) -> None:
    @intrinsic
    def operation(_typing: Any, left: Any, right: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            pairs = zip(values, signature.args, strict=True)
            return emit(builder, *(_as_vector(context, builder, value, kind, _FLOATS) for value, kind in pairs))

        return result(left, right), generate

    @overload(symbol)
    def _(left, right):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN202 (numba wants the lambda's signature)
        return (lambda left, right: operation(left, right)) if _FLOATS in (left, right) else None


# "contract" lets a product and a sum become one fused multiply-add.
_define(operator.add, _FLOATS, lambda builder, a, b: builder.fadd(a, b, flags=("contract",)))
_define(operator.sub, _FLOATS, lambda builder, a, b: builder.fsub(a, b, flags=("contract",)))
_define(operator.mul, _FLOATS, lambda builder, a, b: builder.fmul(a, b, flags=("contract",)))
_define(operator.truediv, _FLOATS, lambda builder, a, b: builder.fdiv(a, b))
_define(operator.lt, _MASK, lambda builder, a, b: builder.fcmp_ordered("<", a, b))
_define(operator.le, _MASK, lambda builder, a, b: builder.fcmp_ordered("<=", a, b))


@inline
def exp_minus(x: Any) -> Any:
    """Return exp(-x) for x ≥ 0 to about six digits, as (a series for exp(x / 16))⁻¹⁶. It stops at exp(-32)."""
    small = where(x < 32.0, x, splat(32.0)) * (1 / 16)
    series = splat(1.0)
    for power in range(7, 0, -1):
        series = series * (small * (1 / power)) + 1.0
    for _ in range(4):
        series = series * series
    return 1.0 / series
