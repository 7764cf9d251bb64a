"""The inverted file: FAISS divides the rows into cells, whose rows are stored together."""

from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tabgraph.data.rows import spans, subset
from tabgraph.files import array_writer, load_array, write_array
from tabgraph.graph.search.sketch import choose_basis, sketch
from tabgraph.graph.search.tiles import TILE, as_tiles
from tabgraph.runtime.threads import Mapper, thread_count

ONE_CELL = 2_000  # Up to so many rows, comparing every pair is the quickest search.
ROWS_PER_CENTRE = 16
FILED_AT_A_TIME = 32_768


class Cells(NamedTuple):
    """Centres and tiles are in the space of the sketch, if there is one."""

    points: np.ndarray  # (all rows, dimensions), in their own order
    basis: np.ndarray  # of the sketch
    centres: np.ndarray
    centre_tiles: np.ndarray
    starts: np.ndarray  # each cell's first tile, and the end
    tiles: np.ndarray
    ids: np.ndarray  # (tiles, 64) row ids; -1 for filling


def write_cells(
    saved: Path, nodes: np.ndarray, folder: Path, *, k: int, seed: int, mapper: Mapper
) -> Cells:
    """Divide the nodes among the saved points into cells, and file them in the folder."""
    points = load_array(saved)
    if len(nodes) <= ONE_CELL:
        basis, homes = points[:0], np.zeros(len(nodes), np.int64)
        centres = np.zeros((1, points.shape[1]), np.float32)
    else:
        basis = choose_basis(points, nodes, k, seed)
        centres = _centres(points, nodes, basis, seed)
        listed = saved.absolute().with_name("nodes.npy")  # They are too many to send to workers.
        write_array(listed, len(nodes), [nodes])
        file = partial(_nearest_centres, saved.absolute(), listed, basis, centres)
        homes = np.concatenate([*mapper(file, [*spans(len(nodes), FILED_AT_A_TIME)])])
        listed.unlink()
    return write_layout(points, nodes, homes, (basis, centres), folder)


def write_layout(
    points: np.ndarray,
    nodes: np.ndarray,
    homes: np.ndarray,
    space: tuple[np.ndarray, np.ndarray],
    folder: Path,
) -> Cells:
    """File each node in its home cell. `space` is the sketch's basis, and the cells' centres."""
    basis, centres = space
    starts, ids = _lay_out(nodes, homes, len(centres))
    layout = {"basis": basis, "centres": centres, "centre_tiles": as_tiles(centres)}
    layout |= {"starts": starts, "ids": ids}
    folder.mkdir(parents=True, exist_ok=True)
    for name, array in layout.items():
        np.save(folder / f"{name}.npy", array)
    return write_tiles(points, layout, folder)


def write_tiles(points: np.ndarray, layout: dict[str, np.ndarray], folder: Path) -> Cells:
    """Complete the cells from all their small arrays."""
    ids, width = layout["ids"], layout["centres"].shape[1]
    with array_writer(folder / "tiles.npy", len(ids)) as append:
        for span in spans(len(ids), 64):
            slots = ids[span].ravel()
            block = sketch(points.take(slots, axis=0), layout["basis"])
            block[slots < 0] = np.inf
            append(block.reshape(-1, TILE, width).transpose(0, 2, 1))
    return Cells(points=points, tiles=load_array(folder / "tiles.npy"), **layout)


def cell_count(nodes: int) -> int:
    return int(min(1.2 * np.sqrt(nodes), nodes / 160))


def cell_of_each_row(cells: Cells) -> np.ndarray:
    homes = np.zeros(len(cells.points) + 1, np.int32)  # The last place takes the filling.
    homes[cells.ids] = np.repeat(np.arange(len(cells.centres)), np.diff(cells.starts))[:, None]
    return homes[:-1]


def _centres(points: np.ndarray, nodes: np.ndarray, basis: np.ndarray, seed: int) -> np.ndarray:
    """The k-means centres of the nodes' points."""
    import faiss  # Predictions need none of it.

    faiss.omp_set_num_threads(thread_count())
    count = cell_count(len(nodes))
    sample = sketch(points[subset(nodes, ROWS_PER_CENTRE * count, seed)], basis)
    kmeans = faiss.Kmeans(
        sample.shape[1], count, niter=5, seed=seed % 2**31, min_points_per_centroid=1
    )
    kmeans.train(sample)
    return np.asarray(kmeans.centroids)


def _nearest_centres(
    points: Path, nodes: Path, basis: np.ndarray, centres: np.ndarray, span: slice
) -> np.ndarray:
    import faiss

    faiss.omp_set_num_threads(1)  # The partitions run side by side.
    own = load_array(points).take(load_array(nodes)[span], axis=0)
    return faiss.knn(sketch(own, basis), centres, 1)[1][:, 0]


def _lay_out(nodes: np.ndarray, homes: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    # Ties go to the row stored first. Shuffle, or a table sorted by class would bias them.
    order = np.random.default_rng(0).permutation(len(nodes))
    order = order[np.argsort(homes[order].astype(np.uint16), kind="stable")]
    sizes = np.bincount(homes, minlength=count)
    starts = np.append(0, np.cumsum(-(-sizes // TILE)))
    filling_before = starts[:-1] * TILE - (np.cumsum(sizes) - sizes)
    ids = np.full((starts[-1], TILE), -1, np.int32)
    ids.flat[np.arange(len(order)) + filling_before[homes[order]]] = nodes[order]
    return starts, ids
