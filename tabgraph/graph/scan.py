"""The compiled search: each query scans only the cells that could hold a nearer row."""

from typing import Any, NamedTuple

import numba
import numpy as np
from numba.cpython.unsafe import numbers
from numba.extending import register_jitable

from tabgraph.graph.tiles import TILE, tile_distances

BLOCK = 256  # queries that share a pass over a cell, while it is in the cache
# Without counting references, which costs more than the arithmetic. Such code cannot allocate.
HOT_LOOP: Any = {"cache": True, "nogil": True, "_nrt": False, "error_model": "numpy"}
trailing_zeros: Any = numbers.trailing_zeros
ONE = np.uint64(1)  # Unsigned indexes spare numba its check for negative ones.


class Cells(NamedTuple):
    """An inverted file: the points of each k-means cell, stored together in tiles."""

    centres: np.ndarray  # (cells, dimensions)
    centre_tiles: np.ndarray
    starts: np.ndarray  # each cell's first tile, and the end
    tiles: np.ndarray
    ids: np.ndarray  # (tiles, 64) row ids; -1 for filling


class Origins(NamedTuple):
    """Where rows come from, which limits whose labels they may see."""

    id: np.ndarray  # among the stored rows; -1 for a new row
    group: np.ndarray  # 0 for no group
    time: np.ndarray  # NaN for no time

    @classmethod
    def of(cls, ids: np.ndarray) -> "Origins":
        return cls(ids.astype(np.int64), np.zeros(len(ids), np.uint64), np.full(len(ids), np.nan))

    def take(self, which: Any) -> "Origins":
        return Origins(*(field[which] for field in self))


@register_jitable
def may_see(group: Any, time: Any, other_group: Any, other_time: Any) -> Any:
    """The rule against leaks: a row sees no label of its own group, and only earlier ones."""
    return ((group == 0) | (group != other_group)) & np.logical_not(other_time >= time)


@register_jitable
def sees_all(group: int, time: float) -> bool:
    """Whether `may_see` holds for every other row, which saves looking those rows up."""
    return group == 0 and np.isnan(time)


@numba.njit(cache=True, nogil=True)
def nearest_cells(centre_tiles: np.ndarray, queries: np.ndarray) -> np.ndarray:
    homes = np.zeros(len(queries), np.int64)
    found = np.empty(TILE, np.float32)
    for query in range(len(queries)):
        least = np.float32(np.inf)
        for tile in range(len(centre_tiles)):
            if tile_distances(centre_tiles, tile, queries, query, least, found):
                lane = found.argmin()
                least, homes[query] = found[lane], tile * TILE + lane
    return homes


@numba.njit(cache=True, nogil=True)
def scan(
    cells: Cells,
    stored: Origins,
    queries: np.ndarray,
    origins: Origins,
    homes: np.ndarray,
    k: int,
    reach: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Ids and squared distances of the k nearest rows, for queries sorted by their home cell.

    Cells are visited in order of distance from the home cell. One is skipped if its border with
    the home cell lies beyond `reach` times the query's current k-th distance, so 1 is exact.
    """
    ids = np.full((len(queries), k), -1, np.int32)
    squares = np.full((len(queries), k), np.inf, np.float32)
    between = np.empty(len(cells.centre_tiles) * TILE, np.float32)
    centres = np.zeros((1, queries.shape[1], TILE), np.float32)
    to_centres = np.empty((TILE, BLOCK + 8), np.float32)
    found = np.empty(TILE, np.float32)
    to_home, limit = np.empty(BLOCK, np.float32), np.empty(BLOCK, np.float32)
    awake, visitors = np.empty(BLOCK, np.int64), np.empty(BLOCK, np.int64)
    first = 0
    while first < len(queries):
        home = homes[first]
        size = np.searchsorted(homes[first : first + BLOCK], home, side="right")
        for tile in range(len(cells.centre_tiles)):
            tile_distances(cells.centre_tiles, tile, cells.centres, home, 0, between[tile * TILE :])
        between[home] = -1
        order = np.argsort(between[: len(cells.centres)])
        between[home] = 0
        awake[:size] = np.arange(size)
        limit[:size] = np.inf  # the square of twice the distance that a query reaches
        active = size
        for start in range(0, len(order), TILE):
            group = order[start : start + TILE]
            if start:
                active = _keep_awake(awake, active, np.sqrt(between[group[0]]), to_home, limit)
            if not active:
                break
            for lane, cell in enumerate(group):
                for dimension in range(queries.shape[1]):
                    centres[0, dimension, lane] = cells.centres[cell, dimension]
            for slot in awake[:active]:
                tile_distances(centres, 0, queries, first + slot, 0, found)
                for lane in range(TILE):
                    to_centres[lane, slot] = found[lane]
            if not start:
                to_home[:size] = to_centres[0, :size]
            for lane, cell in enumerate(group):
                count, gap = 0, between[cell]
                for index in range(active):
                    slot = np.uint64(awake[index])
                    excess = max(to_centres[lane, slot] - to_home[slot], np.float32(0))
                    visitors[np.uint64(count)] = first + awake[index]
                    count += not excess * excess > limit[slot] * gap
                if count:
                    _visit(
                        cells, cell, stored, queries, origins, visitors[:count], ids, squares, found
                    )
                for query in visitors[:count]:
                    limit[query - first] = 4 * reach * reach * squares[query, k - 1]
        first += size
    return ids, squares


@numba.njit(**HOT_LOOP)
def _visit(
    cells: Cells,
    cell: int,
    stored: Origins,
    queries: np.ndarray,
    origins: Origins,
    visitors: np.ndarray,
    ids: np.ndarray,
    squares: np.ndarray,
    found: np.ndarray,
) -> None:
    """Merge one cell's rows into each visiting query's sorted list."""
    last = np.uint64(ids.shape[1] - 1)
    for tile in range(cells.starts[cell], cells.starts[cell + 1]):
        for visitor in visitors:
            query = np.uint64(visitor)
            if squares[query, last] == 0:  # k copies of itself: nothing can be nearer
                continue
            nearer = tile_distances(
                cells.tiles, tile, queries, visitor, squares[query, last], found
            )
            while nearer:
                point = trailing_zeros(nearer)
                nearer &= nearer - ONE
                other, square = cells.ids[tile, point], found[point]
                if square >= squares[query, last] or other == origins.id[query]:
                    continue
                group, time = origins.group[query], origins.time[query]
                if sees_all(group, time) or may_see(
                    group, time, stored.group[other], stored.time[other]
                ):
                    place = last
                    while place and squares[query, place - ONE] > square:
                        squares[query, place] = squares[query, place - ONE]
                        ids[query, place] = ids[query, place - ONE]
                        place -= ONE
                    squares[query, place], ids[query, place] = square, other


@numba.njit(cache=True, nogil=True)
def _keep_awake(
    awake: np.ndarray, active: int, gap: float, to_home: np.ndarray, limit: np.ndarray
) -> int:
    """Drop the queries that cannot reach any cell whose centre is `gap` or more from home."""
    kept = 0
    for index in range(active):
        slot = awake[index]
        awake[kept] = slot
        kept += not gap - 2 * np.sqrt(to_home[slot]) > np.sqrt(limit[slot])
    return kept
