"""A Numba type for eight float64 values, one per trial, that stay together in vector registers.

Numba vectorises loops only through memory. With this type a kernel keeps its running sums in
registers and reads like the equations for one trial. LLVM maps it to whatever the processor has, and
each lane gets ordinary IEEE arithmetic. The functions here, from `load` on, work only inside
compiled code. Arrays of lanes have the shape (rows, WIDTH) and are C-contiguous.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, overload, register_model

from brainlesslab._core.types import Array, FloatArray
from brainlesslab.nodes.base import WIDTH

intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = extending.intrinsic

_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)
_ZEROS = ir.Constant(_VECTOR, [0.0] * WIDTH)


def side_by_side(values: FloatArray, trials: int) -> FloatArray:
    """`values` once per trial, as (groups, len(values), WIDTH), each row on its own cache line."""
    shape = (-(-trials // WIDTH), len(values), WIDTH)
    room = np.empty(shape[0] * shape[1] * WIDTH + WIDTH)
    skip = -room.__array_interface__["data"][0] // 8 % WIDTH
    copies = room[skip : skip - WIDTH].reshape(shape)
    copies[:] = values.repeat(WIDTH).reshape(-1, WIDTH)
    return copies


def by_trial(groups: Array, trials: int) -> Array:
    """A copy, (trials, rows), of lanes (groups, rows, WIDTH) or of their bits (groups, rows)."""
    if groups.ndim == 2:
        lanes = np.unpackbits(groups[:, None], axis=1, bitorder="little").view(np.int8)
    else:
        lanes = groups.mT.copy()
    return lanes.reshape(len(groups) * WIDTH, groups.shape[1])[:trials]


def overwrite(groups: Array, values: Array) -> None:
    """The reverse of `by_trial`. Spare lanes keep what they hold."""
    lanes = by_trial(groups, len(groups) * WIDTH)
    lanes[: len(values)] = values
    lanes = lanes.reshape(len(groups), WIDTH, groups.shape[1])
    groups[:] = (
        np.packbits(lanes, axis=1, bitorder="little")[:, 0] if groups.ndim == 2 else lanes.mT
    )


class _LanesType(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__("Lanes")


class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: _LanesType) -> None:
        super().__init__(manager, lanes, _VECTOR)


register_model(_LanesType)(_LanesModel)
_LANES = _LanesType()


def _operation(emit: Callable[..., Any], returns: Any = _LANES) -> Any:
    """The (signature, code generator) pair of an operation on lanes, or on numbers spread to all."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def as_lanes(value: Any, kind: Any) -> Any:
            if kind == _LANES:
                return value
            number = context.cast(builder, value, kind, types.float64)
            first = builder.insert_element(_ZEROS, number, ir.IntType(32)(0))
            return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WIDTH)(None))

        return emit(builder, *map(as_lanes, values, signature.args))

    return lambda *kinds: (returns(*kinds), generate)


def _row(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    row = context.cast(builder, values[1], signature.args[1], types.intp)
    return builder.gep(builder.bitcast(data, _VECTOR.as_pointer()), [row])


@intrinsic
def load(_: Any, array: Any, row: Any) -> Any:
    return _LANES(array, row), lambda *call: call[1].load(_row(*call), align=8)


@intrinsic
def store(_: Any, array: Any, row: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _row(context, builder, signature, values), align=8)

    return types.void(array, row, lanes), generate


@intrinsic
def spread(_: Any, number: Any) -> Any:
    """The same number in every lane."""
    return _operation(lambda builder, lanes: lanes)(number)


@intrinsic
def maximum(_: Any, a: Any, b: Any) -> Any:
    return _operation(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))(
        a, b
    )


@intrinsic
def bits(_: Any, lanes: Any) -> Any:
    """A byte whose bit k says whether lane k is not 0."""
    return _operation(
        lambda builder, a: builder.bitcast(
            builder.fcmp_ordered("!=", a, _ZEROS), ir.IntType(WIDTH)
        ),
        types.uint8,
    )(lanes)


def _mask(context: Any, builder: Any, byte: Any) -> Any:
    """A byte's bits as lanes. Only AVX-512 does that in one step; elsewhere a table is faster."""
    if "+avx512f" in context.codegen().magic_tuple()[2]:
        return builder.bitcast(byte, ir.VectorType(ir.IntType(1), WIDTH))
    row = ir.VectorType(ir.IntType(64), WIDTH)
    table = builder.module.globals.get("lane_masks")
    if table is None:
        rows = [row([-(value >> lane & 1) for lane in range(WIDTH)]) for value in range(256)]
        table = cgutils.global_constant(builder, "lane_masks", ir.ArrayType(row, 256)(rows))
    index = builder.zext(byte, ir.IntType(32))
    return builder.icmp_signed(
        "<", builder.load(builder.gep(table, [index.type(0), index])), row(None)
    )


@intrinsic
def select(_: Any, chosen: Any, a: Any, b: Any) -> Any:
    """a in the lanes whose bit is set in the byte `chosen`, and b in the others."""
    signature, either = _operation(lambda builder, _, a, b: (a, b))(chosen, a, b)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        byte = context.cast(builder, values[0], chosen, types.uint8)
        mask = _mask(context, builder, byte)
        return builder.select(mask, *either(context, builder, signature, values))

    return signature, generate


@intrinsic
def at_least(_: Any, a: Any, b: Any) -> Any:
    """A byte whose bit k says whether a >= b in lane k."""
    return _operation(
        lambda builder, a, b: builder.bitcast(builder.fcmp_ordered(">=", a, b), ir.IntType(WIDTH)),
        types.uint8,
    )(a, b)


def _define_operator(symbol: Any, instruction: str) -> None:
    @intrinsic
    def apply(_: Any, a: Any, b: Any) -> Any:
        return _operation(lambda builder, a, b: getattr(builder, instruction)(a, b))(a, b)

    def choose(a, b):  # type: ignore[no-untyped-def]  # Numba wants it annotated like the lambda
        return (lambda a, b: apply(a, b)) if _LANES in (a, b) else None

    overload(symbol)(choose)


for _symbol, _instruction in [
    (operator.add, "fadd"),
    (operator.sub, "fsub"),
    (operator.mul, "fmul"),
    (operator.truediv, "fdiv"),
]:
    _define_operator(_symbol, _instruction)
