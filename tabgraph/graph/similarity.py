"""The similarity graph on its own, in the points' own space."""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from tabgraph.config import make_settings
from tabgraph.config.models import GraphSettings, Sparsifier
from tabgraph.data.rows import spans
from tabgraph.errors import InputError
from tabgraph.graph.origins import Origins
from tabgraph.graph.search.index import Index, Neighbours
from tabgraph.graph.search.partitioned import search_stored_rows
from tabgraph.graph.search.recall import DEFAULT_RECALL, RecallTarget
from tabgraph.graph.sparsify import Kernel
from tabgraph.runtime.progress import Progress, silent
from tabgraph.runtime.threads import Mapper, on_threads

LARGEST = 1e15  # Squared distances must fit in single precision.


@dataclass(frozen=True)
class Edges:
    nearest: Neighbours
    kernel: Kernel
    recall: float

    def partitions(self, size: int = 65_536) -> Iterator[pl.DataFrame]:
        """Frames of `row`, `neighbour` and `weight`, in row order and nearest first."""
        for span in spans(len(self.nearest.ids), size):
            ids, distances = (table[span] for table in self.nearest)
            weights = self.kernel.weights(Neighbours(ids, distances), self.nearest)
            rows = np.arange(span.start, span.start + len(ids), dtype=np.int32)[:, None]
            kept = weights > 0
            if self.kernel.sparsifier == "mutual_knn":
                # Of rows tied for the last place only some are listed; keep the graph symmetric.
                kept &= np.stack([(self.nearest.ids[n] == rows).any(1) for n in ids.T], axis=1)
            row = np.broadcast_to(rows, ids.shape)[kept]
            yield pl.DataFrame({"row": row, "neighbour": ids[kept], "weight": weights[kept]})


def similarity_edges(
    points: np.ndarray,
    settings: GraphSettings,
    out: Path,
    *,
    mapper: Mapper = on_threads,
    progress: Progress = silent,
    seed: int = 0,
) -> Edges:
    """Build the graph of (rows, dimensions) points, with `out` as its working folder."""
    if points.ndim != 2 or not points.size or settings.k < 1:
        raise InputError(f"A graph needs k of 1 or more and a 2-D table, not shape {points.shape}.")
    if not (out / "index").exists():
        origins = Origins.of(np.arange(len(points)))
        recall = RecallTarget(settings.recall or DEFAULT_RECALL)
        chunks, k = _centred(points), settings.k
        Index.build(out / "index", chunks, origins, k=k, recall=recall, seed=seed, mapper=mapper)
    nearest = search_stored_rows(out, settings.k, mapper, progress)
    return Edges(nearest, Kernel.fit(nearest, settings), Index.load(out / "index").recall)


def similarity_graph(
    X: Any,
    k: int = 16,
    *,
    sparsifier: Sparsifier = "knn",
    gamma: float | None = None,
    epsilon: float | None = None,
    recall: float = DEFAULT_RECALL,
    random_state: int = 0,
) -> sparse.csr_array:
    """Row i holds the weights `exp(-gamma * distance²)` of i's neighbours, and never i itself.

    X is used as it is, so scale its columns first. An ε-graph has at most k edges a row.
    """
    graph = {"k": k, "sparsifier": sparsifier, "gamma": gamma, "epsilon": epsilon, "recall": recall}
    settings = make_settings({"graph": graph}).graph
    try:
        points = np.asarray(X)
        points = points if points.dtype.kind in "fiub" else points.astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(f"A similarity graph needs a dense table of numbers: {error}") from None
    with tempfile.TemporaryDirectory(prefix="tabgraph-") as folder:
        found = similarity_edges(points, settings, Path(folder), seed=random_state)
        edges = pl.concat(found.partitions())
    row, neighbour, weight = (column.to_numpy(writable=True) for column in edges)
    starts = np.searchsorted(row, np.arange(len(points) + 1, dtype=row.dtype))
    starts = starts.astype(sparse.get_index_dtype(maxval=len(row)))
    return sparse.csr_array((weight, neighbour, starts), shape=(len(points),) * 2)


def _centred(points: np.ndarray) -> Iterator[np.ndarray]:
    """Centred before rounding to single precision, which a large offset would use up."""
    centre = np.median(points[:: 1 + len(points) // 1_000].astype(float), axis=0)
    for span in spans(len(points), 4_096):
        chunk = points[span] - centre.astype(np.result_type(points.dtype, np.float32))
        if not np.abs(chunk).max() < LARGEST:
            raise InputError(f"A similarity graph needs finite numbers under {LARGEST:g}.")
        yield chunk.astype(np.float32)
