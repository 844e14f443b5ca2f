"""Loads and stores up to 16 bytes wide, for which Numba has no words of its own."""

from typing import Any

from numba import config

VECTOR_BYTES = 16


def vector_copier(width: int) -> Any:
    """copy(target, i, source, j) moves `width` elements at once. Both places must be aligned."""
    if config.ENABLE_CUDASIM:

        def copy(target: Any, i: int, source: Any, j: int) -> None:
            for lane in range(width):
                target[i + lane] = source[j + lane]

        return copy

    from llvmlite import ir
    from numba.cuda import types
    from numba.cuda.extending import intrinsic

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        element = context.get_data_type(signature.args[0].dtype)
        vector = ir.VectorType(element, width).as_pointer()
        alignment = width * context.get_abi_sizeof(element)

        def address(position: int) -> Any:
            array = context.make_array(signature.args[position])(context, builder, values[position])
            return builder.bitcast(builder.gep(array.data, [values[position + 1]]), vector)

        builder.store(builder.load(address(2), align=alignment), address(0), align=alignment)

    @intrinsic
    def copy_vector(typing: Any, target: Any, i: Any, source: Any, j: Any) -> Any:
        return types.void(target, types.int64, source, types.int64), emit

    return copy_vector
