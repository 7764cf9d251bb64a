"""Default settings against boosted trees on 14 ordinary tables, three splits each."""

import polars as pl

from benchmarks.harness import Benchmark, Figures, show
from benchmarks.ours import run_tabgraph
from benchmarks.tables import ORDINARY, load_split
from benchmarks.trees import TREES, run_trees

OURS = {"tabgraph": {}, "no graph": {"model": "gcn", "settings": {"graph": {"k": 0}}}}
benchmark = Benchmark("ordinary", __doc__)


def run(table: str, seed: int, method: str) -> Figures:
    split = load_split(benchmark.data, table, seed)
    return run_trees(method, split) if method in TREES else run_tabgraph(split, **OURS[method])


for seed in range(3):
    for table in ORDINARY:
        for method in (*TREES, *OURS):
            benchmark.measure(run, table=table, seed=seed, method=method)

means = benchmark.means(["table", "method"])
losses = means.pivot("method", index="table", values="loss")
if {"tabgraph", *TREES} <= set(losses.columns):
    losses = losses.with_columns(ratio=pl.col("tabgraph") / pl.min_horizontal(TREES))
show(losses)
for figure in ("accuracy", "fit_seconds"):
    show(means.pivot("method", index="table", values=figure))
