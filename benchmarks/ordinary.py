"""All defaults against bags of five boosted-tree models: 14 ordinary tables, and Creditcard."""

import polars as pl

from benchmarks.harness import Benchmark, Figures, show
from benchmarks.ours import run_tabgraph
from benchmarks.tables import ORDINARY, load_split
from benchmarks.trees import run_bag

PEERS = ("lightgbm", "catboost")


def run(table: str, method: str) -> Figures:
    split = load_split(benchmark.data, table, 0)
    return run_bag(method, split) if method in PEERS else run_tabgraph(split, eval_set=False)


if __name__ == "__main__":
    benchmark = Benchmark("ordinary", __doc__)
    for method in (*PEERS, "tabgraph"):
        for table in (*ORDINARY, "creditcard"):
            benchmark.measure(run, table=table, method=method)

    means = benchmark.means(["table", "method"])
    losses = means.pivot("method", index="table", values="loss")
    if {"tabgraph", *PEERS} <= set(losses.columns):
        losses = losses.with_columns(ratio=pl.col("tabgraph") / pl.min_horizontal(PEERS))
    show(losses)
    show(means.pivot("method", index="table", values="fit_seconds"))
