"""The compiled search: each query scans only the cells that could hold a nearer row."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe import numbers

from tabgraph.graph.compiled import compiled, hot_loop
from tabgraph.graph.origins import Origins, may_see, sees_all
from tabgraph.graph.search.cells import Cells
from tabgraph.graph.search.tiles import TILE, tile_distances

BLOCK = 256  # queries that share a pass over a cell, while it is in the cache
FADE = 0.2  # The n-th cell out from home is reached n to this power less far.
EXACT = 1.001  # the whole k-th distance, with room for rounding
trailing_zeros: Any = numbers.trailing_zeros
ONE = np.uint64(1)  # Unsigned indexes spare numba its check for negative ones.


class ProbeRadius(NamedTuple):
    """What a search looks at, as shares of a query's current k-th distance."""

    cells: float  # a cell, if its border with the home cell is nearer than this
    sketch: float  # a row's full distance, if that between the sketches is less


class Found(NamedTuple):
    ids: np.ndarray  # (queries, k), nearest first
    squares: np.ndarray
    scratch: np.ndarray


class Queries(NamedTuple):
    points: np.ndarray
    sketches: np.ndarray
    origins: Origins
    stored: Origins  # of the rows that they are compared with
    of_cells: Origins  # A query that may not see a cell's may see none of its rows.


@compiled
def origins_of_cells(cells: Cells, stored: Origins) -> Origins:
    """Each cell's earliest time, and its group if it has only one."""
    count = len(cells.centres)
    group, time = np.zeros(count, np.uint64), np.full(count, np.inf)
    for cell in range(count):
        rows = cells.ids[cells.starts[cell] : cells.starts[cell + 1]].ravel()
        rows = rows[rows >= 0]
        if len(rows):
            groups = stored.group[rows]
            group[cell] = groups[0] if (groups == groups[0]).all() else np.uint64(0)
            time[cell] = stored.time[rows].min()
    return Origins(np.arange(count), group, time, time)


@compiled
def squares_to_centres(cells: Cells, sketches: np.ndarray) -> np.ndarray:
    squares = np.empty((len(sketches), len(cells.centre_tiles) * TILE), np.float32)
    for query in range(len(sketches)):
        for tile in range(len(cells.centre_tiles)):
            out = squares[query, tile * TILE :]
            tile_distances(cells.centre_tiles, tile, sketches, query, 0, out)
    return squares[:, : len(cells.centres)]


@compiled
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


@compiled
def scan(
    cells: Cells, queries: Queries, homes: np.ndarray, found: Found, radius: ProbeRadius
) -> Found:
    """Add to what is found, for queries sorted by their home cell. Near cells are visited first."""
    k = found.ids.shape[1]
    shares = np.minimum(radius.cells / np.arange(1, len(cells.centres) + 1) ** FADE, EXACT)
    block = np.zeros((BLOCK // TILE, queries.sketches.shape[1], TILE), np.float32)
    first = 0
    while first < len(homes):
        home = homes[first]
        size = np.searchsorted(homes[first : first + BLOCK], home, side="right")
        for slot in range(size):
            for dimension in range(block.shape[1]):
                block[slot // TILE, dimension, slot % TILE] = queries.sketches[
                    first + slot, dimension
                ]
        gaps = np.sqrt(squares_to_centres(cells, cells.centres[home : home + 1])[0])
        gaps[home] = -1
        to_home, to_cell = np.zeros(BLOCK, np.float32), np.zeros(BLOCK, np.float32)
        radii, visitors = np.full(BLOCK, np.inf, np.float32), np.empty(BLOCK, np.int64)
        horizons = np.full(-(-size // TILE), np.inf, np.float32)
        for rank, cell in enumerate(np.argsort(gaps)):
            count, awake = 0, False
            stretch = np.float32(2 * gaps[cell] * shares[rank])
            for tile in range(len(horizons)):
                if gaps[cell] > horizons[tile]:
                    continue
                awake, start = True, tile * TILE
                tile_distances(block, tile, cells.centres, cell, 0, to_cell[start:])
                for slot in range(np.uint64(start), np.uint64(min(start + TILE, size))):
                    visitors[np.uint64(count)] = first + np.int64(slot)
                    count += rank == 0 or not to_cell[slot] - to_home[slot] > stretch * radii[slot]
            if not awake:
                break
            if not rank:
                to_home[:] = to_cell
            count = _admitted(queries, cell, visitors[:count])
            if count:
                _visit(cells, queries, (cell, visitors[:count]), radius.sketch, found)
            for query in visitors[:count]:
                radii[query - first] = np.sqrt(found.squares[query, k - 1])
            if rank % 16 == 0:
                # No cell whose centre is further from home than this is within a query's reach.
                horizons[:] = 0
                for slot in range(size):
                    horizon = 2 * (np.sqrt(to_home[slot]) + shares[rank] * radii[slot])
                    horizons[slot // TILE] = max(horizons[slot // TILE], horizon)
        first += size
    return found


@compiled
def scan_exactly(cells: Cells, queries: Queries, borders: np.ndarray, k: int) -> Found:
    """For scattered queries, which share each pass over a cell whatever their homes.

    `borders` is (cells, queries): how near a cell's rows can be.
    """
    found = nothing_found(len(queries.points), k)
    for at_home in (True, False):
        for cell, border in enumerate(borders):
            too_far = border > EXACT * np.sqrt(found.squares[:, k - 1])
            visitors = np.flatnonzero(((border == 0) == at_home) & ~too_far)
            count = _admitted(queries, cell, visitors)
            _visit(cells, queries, (cell, visitors[:count]), EXACT, found)
    return found


@hot_loop
def _admitted(queries: Queries, cell: int, visitors: np.ndarray) -> int:
    """Move the visitors that may see any of the cell's rows to the front, and count them.

    The others would search on through the whole table for their k rows.
    """
    group, time, count = queries.of_cells.group[cell], queries.of_cells.time[cell], 0
    if group == 0 and np.isnan(time):
        return len(visitors)
    for visitor in visitors:
        own_group, as_of = queries.origins.group[visitor], queries.origins.as_of[visitor]
        visitors[count] = visitor
        count += may_see(own_group, as_of, group, time)
    return count


@hot_loop
def _visit(
    cells: Cells,
    queries: Queries,
    visit: tuple[int, np.ndarray],
    sketch_radius: float,
    found: Found,
) -> None:
    """Merge a cell's rows into the sorted lists of the queries that visit it."""
    (cell, visitors), (ids, squares, in_tile), stored = visit, found, queries.stored
    last, origins = np.uint64(ids.shape[1] - 1), queries.origins
    share = np.float32(sketch_radius**2 if len(cells.basis) else 1)
    for tile in range(cells.starts[cell], cells.starts[cell + 1]):
        for visitor in visitors:
            query = np.uint64(visitor)
            if squares[query, last] == 0:  # k copies of itself: nothing can be nearer
                continue
            nearer = tile_distances(
                cells.tiles, tile, queries.sketches, visitor, share * squares[query, last], in_tile
            )
            while nearer:
                point = trailing_zeros(nearer)
                nearer &= nearer - ONE
                other, square = cells.ids[tile, point], in_tile[point]
                if square >= share * squares[query, last] or other == origins.id[query]:
                    continue
                if len(cells.basis):
                    square = _full_square(cells.points, other, queries.points, visitor)
                if square >= squares[query, last]:
                    continue
                group, as_of = origins.group[query], origins.as_of[query]
                if sees_all(group, as_of) or may_see(
                    group, as_of, stored.group[other], stored.time[other]
                ):
                    place = last
                    while place and squares[query, place - ONE] > square:
                        squares[query, place] = squares[query, place - ONE]
                        ids[query, place] = ids[query, place - ONE]
                        place -= ONE
                    squares[query, place], ids[query, place] = square, other


@partial(hot_loop, fastmath=True)
def _full_square(points: np.ndarray, point: int, queries: np.ndarray, query: int) -> np.float32:
    total = np.float32(0)
    for dimension in range(points.shape[1]):
        total += (points[np.uint64(point), dimension] - queries[np.uint64(query), dimension]) ** 2
    return total


@compiled
def nothing_found(count: int, k: int) -> Found:
    ids, squares = np.full((count, k), -1, np.int32), np.full((count, k), np.inf, np.float32)
    return Found(ids, squares, np.empty(TILE, np.float32))
