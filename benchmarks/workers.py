"""`tabgraph train` on one thread, on one or two one-thread workers, and as it comes."""

import os
import resource
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

import psutil
from distributed import Client, LocalCluster

from benchmarks.commands import command, fresh_home, logged
from benchmarks.harness import Benchmark, Figures, show
from benchmarks.tables import TARGETS

TABLES = {
    "covertype": ("--target", TARGETS["covertype"]),
    "grocery_coupon_lines": ("--target", "coupon_used", "--time", "transaction_timestamp"),
}
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "POLARS_MAX_THREADS", "MKL_NUM_THREADS"), "1")


@contextmanager
def cluster_of(workers: int) -> Iterator[tuple[str, list[psutil.Process]]]:
    """Its address and its workers, which have loaded the libraries, as after any earlier run."""
    with ExitStack() as stack:
        with patch.dict(os.environ, ONE_THREAD):
            options = {"threads_per_worker": 1, "memory_limit": 0, "dashboard_address": None}
            cluster = stack.enter_context(LocalCluster(n_workers=workers, **options))
        client = stack.enter_context(Client(cluster))
        client.run(lambda: bool(__import__("tabgraph.pipeline.plan")))
        yield cluster.scheduler_address, [*map(psutil.Process, client.run(os.getpid).values())]


def cpu_seconds(workers: list[psutil.Process]) -> tuple[float, float]:
    """Of the commands that have ended, with their Prefect servers, and of the workers."""
    ended = resource.getrusage(resource.RUSAGE_CHILDREN)
    return ended.ru_utime + ended.ru_stime, sum(sum(w.cpu_times()[:2]) for w in workers)


def run(table: str, where: str) -> Figures:
    arguments = ["train", benchmark.data / f"{table}.parquet", *TABLES[table], "--name", "timed"]
    with fresh_home(), ExitStack() as stack:
        workers: list[psutil.Process] = []
        if where == "one thread":
            stack.enter_context(patch.dict(os.environ, ONE_THREAD))
        elif where != "default":
            address, workers = stack.enter_context(cluster_of(int(where.split()[0])))
            arguments += ["--set", f"scheduler={address}"]
        before, figures = cpu_seconds(workers), command("train", *arguments)
        own, theirs = (now - then for now, then in zip(cpu_seconds(workers), before, strict=True))
        return figures | {"own_share": own / (own + theirs)} | logged("timed")


if __name__ == "__main__":
    benchmark = Benchmark("workers", __doc__)
    for table in TABLES:
        for where in ("one thread", "1 worker", "2 workers", "default"):
            benchmark.measure(run, table=table, where=where)
    show(benchmark.means(["table", "where"]).transpose(include_header=True))
