"""The graph over a model's stored rows, and how any row links into it."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from tabgraph.config import Settings
from tabgraph.data.rows import Rows, spans
from tabgraph.files import load_array, load_arrays, read_json, save_arrays, write_array, write_json
from tabgraph.graph.metric import Metric
from tabgraph.graph.origins import Origins
from tabgraph.graph.sampling import NeighbourSampler
from tabgraph.graph.search import blocked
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
    sampler: NeighbourSampler | None = None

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
    ) -> Self:
        """Link the rows to each other. A folder with an unfinished attempt is resumed."""
        k, recall = settings.graph.k, settings.graph.recall
        target = RecallTarget(recall or DEFAULT_RECALL, bounded=recall is None)
        if not (folder / "index").exists():
            chunks = (metric(rows[span]) for span in spans(len(rows), 8_192))
            origins = Origins.of_rows(rows)
            # The paper's GCN passes on features, so unlabelled rows have something to say.
            nodes = origins.id if settings.gcn.architecture == "paper" else rows.labelled
            Index.build(
                folder / "index",
                chunks,
                origins,
                k=k,
                recall=target,
                seed=settings.seed,
                nodes=nodes,
            )
        device = choose_device(settings.device)
        if device.type == "cuda" and len(rows) <= blocked.MOST_ROWS:
            nearest = blocked.search_in_blocks(folder, k, device)
        else:
            nearest = search_stored_rows(folder, k, mapper, progress)
        kernel = Kernel.fit(nearest, settings.graph)
        parts = (Neighbours(*(t[span] for t in nearest)) for span in spans(len(rows), 65_536))
        write_array(folder / "weights.npy", len(rows), (kernel.weights(p, nearest) for p in parts))
        _save_geometry(metric, kernel, folder)
        return cls.load(folder, rows)

    def over(self, rows: Rows, settings: Settings, folder: Path, mapper: Mapper) -> Self:
        """The graph of other rows, with the same metric and kernel."""
        kernel = {"gamma": self.kernel.gamma, "epsilon": self.kernel.epsilon}
        settings = settings.model_copy(update={"graph": settings.graph.model_copy(update=kernel)})
        return self.build(rows, self.metric, settings, folder, mapper=mapper)

    @property
    def points(self) -> np.ndarray:
        return self.index.cells.points

    @property
    def nodes(self) -> np.ndarray:
        """The positions of the stored rows that are nodes."""
        return np.sort(self.index.cells.ids[self.index.cells.ids >= 0])

    def sampled(self, fanout: int) -> Self:
        """The same graph for training: `stored_links` then draws a few edges afresh each time."""
        fanout = min(fanout, self.weights.shape[1])
        return replace(self, sampler=NeighbourSampler(self.nearest.ids, self.weights > 0, fanout))

    def links(self, rows: Rows, origins: Origins | None = None) -> Links:
        """The edges into any rows. Unless their `origins` say otherwise, they are new ones."""
        points, origins = self.metric(rows), origins or Origins.of(np.full(len(rows), -1))
        nearest = self.index.search_in_parallel(points, origins, self.weights.shape[1])
        weights = self.kernel.weights(nearest, self.nearest)
        return _links(points, origins, weights.sum(1), [*nearest, weights])

    def stored_links(self, positions: np.ndarray) -> Links:
        tables = [table.take(positions, axis=0) for table in (*self.nearest, self.weights)]
        degrees = tables[-1].sum(1)
        if self.sampler:
            places = self.sampler(positions)
            tables = [np.take_along_axis(table, places, axis=1) for table in tables]
            # Scaled so that the sampled sum estimates the whole one.
            scale = np.maximum(self.sampler.degrees[positions, None] / self.sampler.fanout, 1)
            tables[-1] *= (places >= 0) * scale.astype(np.float32)
        points = self.points.take(positions, axis=0)
        return _links(points, self.index.stored.take(positions), degrees, tables)

    def save(self, folder: Path) -> None:
        """Save all but the rows."""
        _save_geometry(self.metric, self.kernel, folder)
        self.index.save(folder / "index")
        save_arrays(folder / "neighbours", self.nearest._asdict())
        np.save(folder / "weights.npy", self.weights)

    @classmethod
    def load(cls, folder: Path, rows: Rows) -> Self:
        return cls(
            rows,
            Metric(**load_arrays(folder / "metric")),
            Kernel(**read_json(folder / "kernel.json")),
            Index.load(folder / "index"),
            Neighbours(**load_arrays(folder / "neighbours")),
            load_array(folder / "weights.npy"),
        )


def take_links(links: Links, which: slice | np.ndarray) -> Links:
    points, origins, *tables = links
    return Links(points[which], origins.take(which), *(table[which] for table in tables))


def _links(
    points: np.ndarray, origins: Origins, degrees: np.ndarray, tables: list[np.ndarray]
) -> Links:
    ids, distances, weights = tables
    return Links(points, origins, degrees, np.where(weights > 0, ids, -1), distances, weights)


def _save_geometry(metric: Metric, kernel: Kernel, folder: Path) -> None:
    save_arrays(folder / "metric", vars(metric))
    write_json(folder / "kernel.json", asdict(kernel))
