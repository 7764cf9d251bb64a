"""The graph over a model's stored rows, and how any row links into it."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from tabgraph.config import Settings
from tabgraph.data.rows import Rows, spans
from tabgraph.files import load_array, load_arrays, read_json, save_arrays, write_array, write_json
from tabgraph.graph.metric import Metric
from tabgraph.graph.origins import Origins
from tabgraph.graph.sampling import sample_edges
from tabgraph.graph.search import blocked
from tabgraph.graph.search.cells import cell_count
from tabgraph.graph.search.index import Index, Neighbours
from tabgraph.graph.search.partitioned import search_stored_rows
from tabgraph.graph.search.recall import DEFAULT_RECALL, RecallTarget
from tabgraph.graph.sparsify import Kernel
from tabgraph.runtime.hardware import choose_device
from tabgraph.runtime.progress import Progress, silent
from tabgraph.runtime.threads import Mapper, on_threads


class Links(NamedTuple):
    """The edges into a batch of rows. The last three are (rows, edges); id -1 is no edge."""

    points: np.ndarray
    origins: Origins
    degrees: np.ndarray  # the sum of all the row's weights, sampled or not
    ids: np.ndarray
    distances: np.ndarray
    weights: np.ndarray


@dataclass(frozen=True)
class RowGraph:
    """A new row only receives edges, so its prediction cannot depend on the rest of its batch."""

    rows: Rows
    metric: Metric
    kernel: Kernel
    index: Index
    nearest: Neighbours
    weights: np.ndarray
    fanout: int = 0  # the edges that it draws for a row; 0 for all
    among: int | None = None  # how many of the nearest it draws from

    @classmethod
    def build(
        cls,
        rows: Rows,
        metric: Metric,
        settings: Settings,
        folder: Path,
        *,
        mapper: Mapper = on_threads,
        progress: Progress = silent,
        seconds: float = np.inf,
    ) -> Self:
        """Link the rows to each other. A folder with an unfinished attempt is resumed.

        The search looks less far if it would take over `seconds`.
        """
        k, recall = settings.graph.k, settings.graph.recall
        if not (folder / "index").exists():
            Index.build(
                folder / "index",
                points_of(rows, metric),
                Origins.of_rows(rows),
                k=k,
                recall=RecallTarget(recall or DEFAULT_RECALL, recall is None, seconds),
                seed=settings.seed,
                nodes=_nodes(rows, settings),
                mapper=mapper,
            )
        device = choose_device(settings.device)
        if device.type == "cuda" and len(rows) <= blocked.MOST_ROWS:
            nearest = blocked.search_in_blocks(folder, k, device)
        else:
            nearest = search_stored_rows(folder, k, mapper, progress)
        kernel = Kernel.fit(nearest, settings.graph)
        weights = write_weights(folder, kernel, nearest)
        graph = cls(rows, metric, kernel, Index.load(folder / "index"), nearest, weights)
        graph.save_geometry(folder)
        return graph

    def over(self, rows: Rows, settings: Settings, folder: Path, mapper: Mapper) -> Self:
        """The graph of other rows, with the same metric and kernel.

        Where they only add to this graph's rows, no pair of old rows is compared again.
        """
        nodes = _nodes(rows, settings)
        if self._grows_into(rows, nodes) and not (folder / "index").exists():
            save_arrays(folder / "known", self.nearest._asdict())
            chunks = points_of(rows, self.metric)
            self.index.extended(folder / "index", chunks, Origins.of_rows(rows), nodes)
        kernel = {"gamma": self.kernel.gamma, "epsilon": self.kernel.epsilon}
        settings = settings.model_copy(update={"graph": settings.graph.model_copy(update=kernel)})
        return self.build(rows, self.metric, settings, folder, mapper=mapper)

    def _grows_into(self, rows: Rows, nodes: np.ndarray) -> bool:
        """Whether its own rows come first, and its cells are still about the right size."""
        own, start = self.nodes, rows[: len(self.rows)]
        cells = len(self.index.cells.centres)
        if not (cells > 1 and len(own) < len(nodes) and cell_count(len(nodes)) <= 1.5 * cells):
            return False
        return bool(
            np.isin(own, nodes).all()
            and np.array_equal(self.metric(start[:100]), self.points[:100])
            and all(
                np.array_equal(getattr(start, name)[span], getattr(self.rows, name)[span], True)
                for name in ("numbers", "codes", "group", "time", "as_of")
                for span in spans(len(start), 65_536)
            )
        )

    @property
    def points(self) -> np.ndarray:
        return self.index.cells.points

    @property
    def nodes(self) -> np.ndarray:
        """The positions of the stored rows that are nodes."""
        return np.sort(self.index.cells.ids[self.index.cells.ids >= 0])

    def sampled(self, fanout: int, among: int | None = None) -> Self:
        """The same graph for training: `stored_links` then draws a few edges afresh each time.

        They are drawn `among` so many nearest, or from all.
        """
        return replace(self, fanout=fanout, among=among) if fanout < self.weights.shape[1] else self

    def links(self, rows: Rows, origins: Origins | None = None) -> Links:
        """The edges into any rows. Unless their `origins` say otherwise, they are new ones."""
        points, origins = self.metric(rows), origins or Origins.of(np.full(len(rows), -1))
        nearest = self.index.search_in_parallel(points, origins, self.weights.shape[1])
        weights = self.kernel.weights(nearest, self.nearest)
        return _links(points, origins, weights.sum(1), [*nearest, weights])

    def stored_links(self, positions: np.ndarray) -> Links:
        tables = [table.take(positions, axis=0) for table in (*self.nearest, self.weights)]
        degrees = tables[-1].sum(1)
        if self.fanout:
            is_edge = tables[-1][:, : self.among] > 0
            places = sample_edges(is_edge, self.fanout)
            tables = [np.take_along_axis(table, places, axis=1) for table in tables]
            # Scaled so that the sampled sum estimates the whole one.
            scale = np.maximum(is_edge.sum(1, keepdims=True) / self.fanout, 1)
            tables[-1] *= (places >= 0) * scale.astype(np.float32)
        points = self.points.take(positions, axis=0)
        return _links(points, self.index.stored.take(positions), degrees, tables)

    def save(self, folder: Path) -> None:
        """Save all but the rows."""
        self.save_geometry(folder)
        self.index.save(folder / "index")
        save_arrays(folder / "neighbours", self.nearest._asdict())
        np.save(folder / "weights.npy", self.weights)

    def save_geometry(self, folder: Path) -> None:
        save_arrays(folder / "metric", vars(self.metric))
        write_json(folder / "kernel.json", asdict(self.kernel))

    @classmethod
    def load(cls, folder: Path, rows: Rows) -> Self:
        return cls(
            rows,
            *load_geometry(folder),
            Index.load(folder / "index"),
            Neighbours(**load_arrays(folder / "neighbours")),
            load_array(folder / "weights.npy"),
        )


def load_geometry(folder: Path) -> tuple[Metric, Kernel]:
    return Metric(**load_arrays(folder / "metric")), Kernel(**read_json(folder / "kernel.json"))


def points_of(rows: Rows, metric: Metric) -> Iterator[np.ndarray]:
    return (metric(rows[span]) for span in spans(len(rows), 8_192))


def write_weights(folder: Path, kernel: Kernel, nearest: Neighbours) -> np.ndarray:
    count = len(nearest.ids)
    parts = (Neighbours(*(table[span] for table in nearest)) for span in spans(count, 65_536))
    return write_array(folder / "weights.npy", count, (kernel.weights(p, nearest) for p in parts))


def _nodes(rows: Rows, settings: Settings) -> np.ndarray:
    """The paper's GCN passes on features, so there unlabelled rows have something to say."""
    return np.arange(len(rows)) if settings.gcn.architecture == "paper" else rows.labelled


def take_links(links: Links, which: slice | np.ndarray) -> Links:
    points, origins, *tables = links
    return Links(points[which], origins.take(which), *(table[which] for table in tables))


def _links(
    points: np.ndarray, origins: Origins, degrees: np.ndarray, tables: list[np.ndarray]
) -> Links:
    ids, distances, weights = tables
    return Links(points, origins, degrees, np.where(weights > 0, ids, -1), distances, weights)
