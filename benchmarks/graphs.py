"""`similarity_graph` at k = 16 against pynndescent and FAISS IVF, each at a recall of 0.99."""

from collections.abc import Callable

import faiss
import numpy as np
import pynndescent
from sklearn.preprocessing import StandardScaler

from benchmarks.harness import Benchmark, Figures, show, timed
from benchmarks.tables import load_split
from tabgraph import similarity_graph

K, RECALL = 16, 0.99
benchmark = Benchmark("graphs", __doc__)


def load_points(table: str) -> np.ndarray:
    if table == "256 columns":  # synthetic: a curved 12-dimensional sheet, with noise
        random = np.random.default_rng(0)
        points = np.sin(random.normal(size=(50_000, 12)) @ random.normal(0, 0.3, (12, 256)))
        points += random.normal(0, 0.1, points.shape)
    else:
        features = load_split(benchmark.data, table, 0).features
        points = features.to_dummies([n for n, t in features.schema.items() if not t.is_numeric()])
    return np.ascontiguousarray(StandardScaler().fit_transform(np.asarray(points)), np.float32)


def recall_meter(points: np.ndarray) -> tuple[np.ndarray, Callable[[np.ndarray], float]]:
    """Sample rows, and the recall by distance of their lists of neighbours."""
    sample = np.random.default_rng(1).choice(len(points), 1_000, replace=False)

    def distances(ids: np.ndarray) -> np.ndarray:
        found = np.linalg.norm(points[ids] - points[sample, None], axis=2)
        return np.sort(np.where((ids < 0) | (ids == sample[:, None]), np.inf, found))[:, :K]

    radius = distances(faiss.knn(points[sample], points, 2 * K)[1])[:, -1:]
    return sample, lambda ids: float((distances(ids) <= radius * (1 + 1e-5)).mean())


def ours(points: np.ndarray) -> np.ndarray:
    return similarity_graph(points, K, recall=RECALL).indices.reshape(-1, K)


def descent(points: np.ndarray, neighbours: int = K + 1) -> np.ndarray:
    return pynndescent.NNDescent(points, n_neighbors=neighbours, n_jobs=-1).neighbor_graph[0]


def inverted_file(points: np.ndarray, cells: int) -> faiss.Index:
    index = faiss.index_factory(points.shape[1], f"IVF{cells},Flat")
    index.cp.niter, index.cp.max_points_per_centroid = 8, 40
    index.train(points)
    index.add(points)
    return index


def run(table: str, method: str) -> Figures:
    """A peer's time leaves out the search for its settings; ours includes it."""
    points = load_points(table)
    sample, recall = recall_meter(points)
    if method == "tabgraph":
        ours(points[:5_000])
        ids, seconds = timed(lambda: ours(points))
    elif method == "pynndescent":
        descent(points[:5_000])
        for neighbours in (K + 1, 24, 32, 48):
            ids, seconds = timed(lambda n=neighbours: descent(points, n))
            if recall(ids[sample]) >= RECALL:
                break
    else:
        index, build_seconds = timed(lambda: inverted_file(points, int(1.5 * len(points) ** 0.5)))
        while recall(index.search(points[sample], K + 1)[1]) < RECALL:
            index.nprobe += 1
        # Queries in cell order keep each cell in the cache.
        lists = index.invlists
        order = np.concatenate(
            [faiss.rev_swig_ptr(lists.get_ids(c), lists.list_size(c)) for c in range(index.nlist)]
        )
        ids, seconds = timed(lambda: index.search(points[order], K + 1)[1][np.argsort(order)])
        seconds += build_seconds
    return {"seconds": seconds, "recall": recall(ids[sample])}


for table in ("covertype", "creditcard", "diamonds", "256 columns"):
    for method in ("tabgraph", "pynndescent", "faiss"):
        benchmark.measure(run, table=table, method=method)
show(benchmark.means(["table", "method"]))
