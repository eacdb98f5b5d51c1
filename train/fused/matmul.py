"""A matrix product for small matrices, in vector instructions that numba emits itself: no compiler is needed.

At 32 × 32, a BLAS call spends longer packing its arguments than multiplying them.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

LANES = 16  # every dimension is padded to a multiple of this
VECTOR = ir.VectorType(ir.FloatType(), LANES)


@intrinsic
def multiply_add(
    typing: Any, c: Any, a: Any, b: Any, rows: Any, columns: Any, depth: Any, a_down: Any, a_across: Any
) -> Any:
    """c[rows, columns] += a[rows, depth] @ b[depth, columns], on flat float32 arrays.

    `a_down` and `a_across` are the steps between a's rows and between its columns, so that it can be transposed.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        c, a, b = (context.make_array(signature.args[i])(context, builder, args[i]).data for i in range(3))
        rows, columns, depth, a_down, a_across = args[3:]
        index = rows.type
        # As many running sums as the processor's registers hold.
        height = 8 if "+avx512f" in context.codegen().magic_tuple()[2] else 4
        fused = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(VECTOR, [VECTOR] * 3), f"llvm.fmuladd.v{LANES}f32"
        )
        sums = [cgutils.alloca_once(builder, VECTOR) for _ in range(height)]

        def vector_at(data: Any, row: Any, column: Any) -> Any:
            return builder.bitcast(
                builder.gep(data, [builder.add(builder.mul(row, columns), column)]), VECTOR.as_pointer()
            )

        def spread(row: Any, k: Any) -> Any:
            value = builder.load(builder.gep(a, [builder.add(builder.mul(row, a_down), builder.mul(k, a_across))]))
            first = builder.insert_element(VECTOR(None), value, index(0))
            return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))

        with (
            cgutils.for_range_slice(builder, index(0), rows, index(height)) as (top, _),
            cgutils.for_range_slice(builder, index(0), columns, index(LANES)) as (left, _),
        ):
            tile = [(builder.add(top, index(offset)), total) for offset, total in enumerate(sums)]
            for row, total in tile:
                builder.store(builder.load(vector_at(c, row, left), align=4), total)
            with cgutils.for_range(builder, depth) as loop:
                strip = builder.load(vector_at(b, loop.index, left), align=4)
                for row, total in tile:
                    builder.store(builder.call(fused, [spread(row, loop.index), strip, builder.load(total)]), total)
            for row, total in tile:
                builder.store(builder.load(total), vector_at(c, row, left), align=4)
        return context.get_dummy_value()

    return types.void(c, a, b, *[types.intp] * 5), emit
