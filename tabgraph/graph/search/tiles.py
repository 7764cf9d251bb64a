"""Distances from one query to a tile of 64 points, in vector registers.

Differences are squared directly, in a fixed order. A matrix product would round differently from
one batch to the next, and a row's neighbours would then depend on its batch.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

TILE = 64


def as_tiles(points: np.ndarray) -> np.ndarray:
    """(tiles, dimensions, 64). The last tile is filled up with points at infinity."""
    padded = np.pad(points, ((0, -len(points) % TILE), (0, 0)), constant_values=np.inf)
    return np.ascontiguousarray(padded.reshape(-1, TILE, points.shape[1]).transpose(0, 2, 1))


def _tile_distances(  # noqa: PLR0917 (numba passes an intrinsic's arguments by position)
    typing: Any, tiles: Any, tile: Any, queries: Any, query: Any, cutoff: Any, out: Any
) -> Any:
    """Write the 64 squared distances to `out`; return a bit for each that is under `cutoff`.

    numba's own vectoriser keeps the sums in memory, which takes several times as long.
    """
    signature = types.uint64(tiles, types.intp, queries, types.intp, types.float32, out)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(ir.FloatType(), TILE)
        _, tile, _, query, cutoff, _ = arguments
        points, queries, out = (
            context.make_array(signature.args[i])(context, builder, arguments[i]) for i in (0, 2, 5)
        )
        dimensions = builder.extract_value(points.shape, 1)

        def spread(scalar: Any) -> Any:
            first = builder.insert_element(vector(None), scalar, ir.IntType(32)(0))
            return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), TILE)(None))

        def element(start: Any, row: Any, dimension: Any) -> Any:
            offset = builder.add(builder.mul(row, dimensions), dimension)
            return builder.load(builder.gep(start, [offset]), align=4)

        lanes = builder.bitcast(points.data, vector.as_pointer())
        total = cgutils.alloca_once_value(builder, vector(None))
        with cgutils.for_range(builder, dimensions) as loop:
            # With the query first, the tile is read straight from memory and takes no registers.
            gap = builder.fsub(
                spread(element(queries.data, query, loop.index)), element(lanes, tile, loop.index)
            )
            square = builder.fmul(gap, gap, flags=["contract"])
            builder.store(builder.fadd(builder.load(total), square, flags=["contract"]), total)
        distances = builder.load(total)
        builder.store(distances, builder.bitcast(out.data, vector.as_pointer()), align=4)
        nearer = builder.fcmp_ordered("<", distances, spread(cutoff))
        return builder.bitcast(nearer, ir.IntType(TILE))

    return signature, generate


tile_distances: Any = intrinsic(_tile_distances)
