"""A model's stored rows and their graph on disk.

A small graph is saved as it is, and opens at once. A large one is packed: what follows from the
rows is left out, and the rest is compressed.
"""

import tempfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from tabgraph.data.rows import Rows, spans
from tabgraph.files import load_arrays, save_arrays, write_array
from tabgraph.graph.origins import Origins
from tabgraph.graph.rowgraph import RowGraph, load_geometry, points_of, write_weights
from tabgraph.graph.search.cells import write_tiles
from tabgraph.graph.search.index import Index, Neighbours

PLAIN_BYTES, PLAIN_ROWS = 50_000_000, 50_000
CELLS_AT_A_TIME = 8_000_000


def save_graph(graph: RowGraph, folder: Path) -> None:
    """Write `rows` and `graph` into a model's folder."""
    out, cells = folder / "graph", graph.index.cells._asdict()
    if graph.points.nbytes <= PLAIN_BYTES or len(graph.rows) <= PLAIN_ROWS:
        graph.rows.save(folder / "rows")
        return graph.save(out)
    graph.save_geometry(out)
    del cells["points"], cells["tiles"]
    save_arrays(out / "index" / "cells", cells)
    graph.index.save_tuning(out / "index")
    _pack(folder / "rows", vars(graph.rows), use_dictionary=True)
    return _pack(out / "neighbours", graph.nearest._asdict(), use_dictionary=False)


def load_graph(folder: Path) -> RowGraph | None:
    """Read what `save_graph` wrote, if the model has a graph."""
    saved = folder / "graph"
    if not saved.exists():
        return None
    if (saved / "weights.npy").exists():
        return RowGraph.load(saved, Rows.load(folder / "rows"))
    # The arrays stay mapped once their files are gone, and need not fit in memory.
    with tempfile.TemporaryDirectory(prefix="tabgraph-", ignore_cleanup_errors=True) as temporary:
        scratch, (metric, kernel) = Path(temporary), load_geometry(saved)
        rows = Rows(**_unpack(folder / "rows", scratch / "rows"))
        nearest = Neighbours(**_unpack(saved / "neighbours", scratch / "neighbours"))
        points = write_array(scratch / "points.npy", len(rows), points_of(rows, metric))
        cells = write_tiles(points, load_arrays(saved / "index" / "cells"), scratch)
        index = Index.tuned_as(saved / "index", cells, Origins.of_rows(rows))
        return RowGraph(
            rows, metric, kernel, index, nearest, write_weights(scratch, kernel, nearest)
        )


def _pack(folder: Path, arrays: Mapping[str, np.ndarray], use_dictionary: bool) -> None:
    """Write each array as Parquet, beside an empty one of its type and shape."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    save_arrays(folder, {name: array[:0] for name, array in arrays.items()})
    for name, array in arrays.items():
        matrix = array.reshape(len(array), -1) if array.size else np.zeros((len(array), 1))
        tables = (
            pa.table({str(number): column for number, column in enumerate(matrix[span].T.copy())})
            for span in spans(len(matrix), 1 + CELLS_AT_A_TIME // matrix.shape[1])
        )
        first = next(tables)
        options = {"use_dictionary": use_dictionary, "use_byte_stream_split": not use_dictionary}
        path = folder / f"{name}.parquet"
        with pq.ParquetWriter(path, first.schema, compression="zstd", **options) as file:
            file.write_table(first)
            for table in tables:
                file.write_table(table)


def _unpack(folder: Path, out: Path) -> dict[str, np.ndarray]:
    import pyarrow.parquet as pq  # A small model opens sooner without it.

    arrays = {}
    for name, like in load_arrays(folder).items():
        file, width = pq.ParquetFile(folder / f"{name}.parquet"), np.prod(like.shape[1:], dtype=int)
        tables = map(file.read_row_group, range(file.num_row_groups))
        matrices = (np.array([c.to_numpy() for c in table], like.dtype).T for table in tables)
        chunks = (m[:, :width].reshape(len(m), *like.shape[1:]) for m in matrices)
        arrays[name] = write_array(out / f"{name}.npy", file.metadata.num_rows, chunks)
    return arrays
