"""Every stored row's nearest rows, found in partitions that any worker can take."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from tabgraph.data.rows import spans
from tabgraph.files import array_writer, load_arrays, save_arrays
from tabgraph.graph.search.index import Index, Neighbours
from tabgraph.graph.search.tiles import TILE
from tabgraph.runtime.progress import Progress
from tabgraph.runtime.threads import Mapper

TILES_IN_A_PARTITION = (128, 2_048)  # the least and the most


def search_stored_rows(folder: Path, k: int, mapper: Mapper, progress: Progress) -> Neighbours:
    """Search `folder/index` for each of its own rows.

    A partition is a run of neighbouring cells' rows, and it looks into any cell that it needs.
    Finished partitions stay in the folder, so a second attempt does only the rest.
    If `folder/known` has the lists from before the index was extended, they are only added to.
    """
    index = Index.load(folder / "index")
    tiles = len(index.cells.ids)
    size = int(np.clip(tiles // 32, *TILES_IN_A_PARTITION))
    count = max(1, -(-tiles // size))
    work = partial(_search_partition, folder.resolve(), k, size)
    for done, _ in enumerate(mapper(work, range(count)), 1):
        progress("graph", done / count)

    parts = [load_arrays(folder / "partitions" / str(number)) for number in range(count)]
    length = len(index.stored.id)
    for name, missing in (("ids", -1), ("distances", np.inf)):
        with array_writer(folder / "neighbours" / f"{name}.npy", length) as append:
            for span in spans(length, 2**20):
                block = np.full((len(range(length)[span]), k), missing, parts[0][name].dtype)
                for part in parts:
                    inside = slice(*np.searchsorted(part["rows"], [span.start, span.stop]))
                    block[part["rows"][inside] - span.start] = part[name][inside]
                append(block)
    return Neighbours(**load_arrays(folder / "neighbours"))


def _search_partition(folder: Path, k: int, size: int, number: int) -> None:
    out = folder / "partitions" / str(number)
    if out.exists():
        return
    index = Index.load(folder / "index")
    slots = index.cells.ids[number * size : (number + 1) * size].ravel()
    filled = np.flatnonzero(slots >= 0)
    filled = filled[np.argsort(slots[filled])]
    rows = slots[filled]
    homes = np.searchsorted(index.cells.starts, number * size + filled // TILE, side="right") - 1
    if (folder / "known").exists():
        found = _search_again(folder, index, rows, homes)
    else:
        found = index.search(index.cells.points[rows], index.stored.take(rows), k, homes)
    save_arrays(out, {"rows": rows, **found._asdict()})


def _search_again(folder: Path, index: Index, rows: np.ndarray, homes: np.ndarray) -> Neighbours:
    """A new node looks at all nodes. An old one has its list, and looks at the new ones alone."""
    cells = index.cells._replace(**load_arrays(folder / "index" / "cells" / "newcomers"))
    known, new_nodes = Neighbours(**load_arrays(folder / "known")), cells.ids[cells.ids >= 0]
    found = Neighbours(*(table.take(rows, axis=0, mode="clip") for table in known))
    is_new = np.isin(rows, new_nodes)
    found.ids[is_new], found.distances[is_new] = -1, np.inf
    sees_new = ~is_new & ~(index.stored.time[new_nodes].min() >= index.stored.as_of[rows])
    for own, among in ((is_new, index), (sees_new, replace(index, cells=cells))):
        found.ids[own], found.distances[own] = among.search(
            cells.points[rows[own]],
            index.stored.take(rows[own]),
            found.ids.shape[1],
            homes[own],
            Neighbours(found.ids[own], found.distances[own]),
        )
    return found
