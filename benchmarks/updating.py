"""Adding a tenth more rows to a Covertype model: `update` against a retrain."""

from pathlib import Path

import polars as pl

from benchmarks.commands import command, fresh_home, logged
from benchmarks.harness import Benchmark, Figures, show
from benchmarks.tables import TARGETS

benchmark = Benchmark("updating", __doc__)


def measure(table: pl.DataFrame, target: str, folder: Path) -> Figures:
    """Train on a table, then add a tenth more by updating and by retraining."""
    table = table.sample(fraction=1, shuffle=True, seed=0)
    scored, rest = table[: len(table) // 10], table[len(table) // 10 :]
    first = len(rest) * 10 // 11
    parts = {"old": rest[:first], "new": rest[first:], "all": rest, "scored": scored}
    for name, rows in parts.items():
        rows.write_parquet(folder / f"{name}.parquet")
    old, new, both = (folder / f"{name}.parquet" for name in ("old", "new", "all"))
    out = folder / "predictions.parquet"

    def accuracy(model: str) -> float:
        command("predict", "predict", model, folder / "scored.parquet", "--out", out)
        return float((pl.read_parquet(out)["prediction"] == scored[target]).sum() / len(scored))

    command("train", "train", old, "--target", target, "--name", "updated")
    return {
        "accuracy_before": accuracy("updated"),
        **command("update", "update", "updated", new),
        "accuracy_updated": accuracy("updated"),
        **command("retrain", "train", both, "--target", target, "--name", "retrained"),
        "accuracy_retrained": accuracy("retrained"),
        "report_seconds": logged("retrained")["seconds_report"],
    }


def run(table: str) -> Figures:
    with fresh_home() as home:
        from tabgraph.runtime.prefect_server import prefect_api  # once it is configured

        with prefect_api(lasting=True):
            return measure(
                pl.read_parquet(benchmark.data / f"{table}.parquet"), TARGETS[table], home
            )


benchmark.measure(run, table="covertype")
show(benchmark.means(["table"]))
