"""The compiled form of lanes.py: vector instructions that numba does not find unaided.

The arrays must be contiguous and of type int16.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, overload

from ermopt.instances.compiled.lanes import LANES, lanes_at_most, least_lane, lowest_bit

_INT32 = ir.IntType(32)
_VECTOR = ir.VectorType(ir.IntType(16), LANES)
_FLAGS = ir.VectorType(ir.IntType(1), LANES)


def _load_lanes(builder: Any, boxes: Any, node: Any, axis: Any) -> Any:
    index = builder.add(builder.mul(node, builder.extract_value(boxes.shape, 1)), axis)
    vectors = builder.bitcast(boxes.data, _VECTOR.as_pointer())
    return builder.load(builder.gep(vectors, [index]), align=2)


def _compare(typing: Any, boxes: Any, node: Any, query: Any, row: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        box_array = context.make_array(boxes)(context, builder, args[0])
        query_array = context.make_array(query)(context, builder, args[2])
        axes = builder.extract_value(query_array.shape, 1)
        codes = builder.gep(query_array.data, [builder.mul(args[3], axes)])
        fits = cgutils.alloca_once_value(builder, ir.Constant(_FLAGS, [1] * LANES))
        done = builder.append_basic_block("done")
        with cgutils.for_range(builder, axes) as axis:
            code = builder.load(builder.gep(codes, [axis.index]))
            empty = _VECTOR(ir.Undefined)
            one = builder.insert_element(empty, code, _INT32(0))
            limit = builder.shuffle_vector(one, empty, ir.VectorType(_INT32, LANES)(None))
            lanes = _load_lanes(builder, box_array, args[1], axis.index)
            below = builder.icmp_signed("<=", lanes, limit)
            builder.store(builder.and_(builder.load(fits), below), fits)
            # On a wide table, most nodes are ruled out long before the last axis.
            seven = axis.index.type(7)
            with builder.if_then(builder.icmp_signed("==", builder.and_(axis.index, seven), seven)):
                left = builder.bitcast(builder.load(fits), ir.IntType(LANES))
                with builder.if_then(builder.icmp_signed("==", left, left.type(0))):
                    builder.branch(done)
        builder.branch(done)
        builder.position_at_end(done)
        return builder.zext(builder.bitcast(builder.load(fits), ir.IntType(LANES)), ir.IntType(64))

    return types.int64(boxes, types.intp, query, types.intp), emit


def _reduce(typing: Any, boxes: Any, node: Any, axis: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lanes = _load_lanes(
            builder, context.make_array(boxes)(context, builder, args[0]), *args[1:]
        )
        kind = ir.FunctionType(ir.IntType(16), [_VECTOR])
        name = f"llvm.vector.reduce.smin.v{LANES}i16"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [lanes])

    return types.int16(boxes, types.intp, types.intp), emit


def _trailing_zeros(typing: Any, mask: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], ir.IntType(1)(0))

    return types.int64(types.int64), emit


def _compile_as(function: Callable[..., int], definition: Callable[..., Any]) -> None:
    instruction = intrinsic(definition)
    overload(function, strict=False, jit_options={"forceinline": True, "_nrt": False})(
        lambda *args: lambda *args: instruction(*args)
    )


_compile_as(lanes_at_most, _compare)
_compile_as(lowest_bit, _trailing_zeros)
_compile_as(least_lane, _reduce)
