"""`tabgraph train` on tables in time order: its loss on the next rows, beside refitted trees."""

from collections import Counter
from itertools import product

import numpy as np
import polars as pl

from benchmarks.commands import command, fresh_home
from benchmarks.harness import Benchmark, Figures, show
from benchmarks.timed import CUTS, TIMED, refitted_trees

PEERS = ("lightgbm", "catboost")
# The second finds its members in the first one's cache, so only the first is timed.
OURS = {"default": (), "graphs": ("--set", "model=[gcn, table2graph]")}
LEAST_RATIO = 0.9  # so that one table cannot carry the mean

benchmark, versions = Benchmark("nightly", __doc__), Counter[str]()


def run(table: str, cut: float, method: str) -> Figures:
    kind = TIMED[table]
    past, future = kind.night(kind.load(benchmark.data), cut)
    if method in PEERS:
        return refitted_trees(method, kind, past, future)
    name, source, out = f"{table}-{len(past)}", home / "past.parquet", home / "out.parquet"
    past.write_parquet(source)
    future.write_parquet(home / "future.parquet")
    roles = ("--target", kind.target, "--time", kind.time, "--name", name)
    roles += ("--task", "regression" if kind.regression else "classification")
    figures = command("train", "train", source, *roles, *OURS[method], may_be_rejected=True)
    versions[name] += 1
    chosen = ("--version", versions[name], "--out", out)
    command("predict", "predict", name, home / "future.parquet", *chosen)
    figures = figures if versions[name] == 1 else {}
    predicted = pl.read_parquet(out)["prediction" if kind.regression else "probability_1"]
    return figures | {"loss": kind.loss(predicted.to_numpy(), future)}


with fresh_home() as home:
    from tabgraph.runtime.prefect_server import prefect_api  # once it is configured

    with prefect_api(lasting=True):
        for table, cut, method in product(TIMED, CUTS, (*PEERS, *OURS)):
            benchmark.measure(run, table=table, cut=cut, method=method)

losses = pl.from_dicts(benchmark.records()).pivot("method", index=["table", "cut"], values="loss")
show(losses)
if ours := [name for name in OURS if {name, *PEERS} <= set(losses.columns)]:
    ratios = losses.group_by("table", maintain_order=True).agg(
        (pl.col(ours) / pl.min_horizontal(PEERS)).log().mean().exp()
    )
    show(ratios)
    show(ratios.select(np.exp(np.log(pl.col(ours).clip(LEAST_RATIO)).mean())))
