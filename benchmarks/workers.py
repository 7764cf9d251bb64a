"""The graph's partitions on one and on two one-thread `dask worker` processes."""

import shutil
import tempfile
from pathlib import Path

from distributed import LocalCluster
from sklearn.preprocessing import StandardScaler

from benchmarks.harness import Benchmark, Figures, show, timed
from benchmarks.tables import load_split
from tabgraph.config.models import GraphSettings
from tabgraph.graph.search.partitioned import search_stored_rows
from tabgraph.graph.similarity import similarity_edges
from tabgraph.runtime.cluster import dask_mapper
from tabgraph.runtime.progress import silent


def run(table: str) -> Figures:
    """The best of three, after one that warms the workers. The index is built once, beforehand."""
    points = StandardScaler().fit_transform(
        load_split(benchmark.data, table, 0).features.to_numpy()
    )
    with tempfile.TemporaryDirectory() as scratch:
        folder, seconds = Path(scratch), {}
        similarity_edges(points, GraphSettings(), folder)
        for workers in (1, 2):
            with (
                LocalCluster(
                    n_workers=workers, threads_per_worker=1, dashboard_address="127.0.0.1:0"
                ) as cluster,
                dask_mapper(cluster.scheduler_address, folder) as mapper,
            ):
                times = []
                for _ in range(4):
                    shutil.rmtree(folder / "partitions")
                    times.append(timed(lambda: search_stored_rows(folder, 16, mapper, silent))[1])
            seconds[workers] = min(times[1:])
    return {"one": seconds[1], "two": seconds[2], "ratio": seconds[1] / seconds[2]}


if __name__ == "__main__":
    benchmark = Benchmark("workers", __doc__)
    for table in ("covertype", "creditcard"):
        benchmark.measure(run, table=table)
    show(benchmark.means(["table"]))
