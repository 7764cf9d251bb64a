"""Time the commands on Covertype: the flow against the bare estimator, `predict`, and `update`."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import polars as pl

from benchmarks.harness import Benchmark, Figures, show, timed
from benchmarks.tables import TARGETS
from tabgraph.services.environment import configure_libraries

BARE_FIT = """
import sys, tabgraph
table = tabgraph.read_table(sys.argv[1])
tabgraph.TabGraphClassifier().fit(table.drop(sys.argv[2]), table[sys.argv[2]])
"""


def seconds(*arguments: object) -> float:
    """The time of a whole process."""
    return timed(lambda: subprocess.run([sys.executable, *map(str, arguments)], check=True))[1]


def command(*arguments: object) -> float:
    return seconds("-m", "tabgraph.cli", *arguments)


def measure(table: pl.DataFrame, target: str, folder: Path) -> Figures:
    """Train on a table, then add a tenth more by updating and by retraining."""
    table = table.sample(fraction=1, shuffle=True, seed=0)
    scored, rest = table[: len(table) // 10], table[len(table) // 10 :]
    first = len(rest) * 10 // 11
    parts = {"old": rest[:first], "new": rest[first:], "all": rest, "scored": scored}
    for name, rows in (parts | {"thousand": scored[:1_000]}).items():
        rows.write_parquet(folder / f"{name}.parquet")
    old, new, both = (folder / f"{name}.parquet" for name in ("old", "new", "all"))
    out = folder / "predictions.parquet"

    def accuracy(model: str) -> float:
        command("predict", model, folder / "scored.parquet", "--out", out)
        return float((pl.read_parquet(out)["prediction"] == scored[target]).sum() / len(scored))

    command("train", old, "--target", target, "--name", "updated")
    return {
        "accuracy_before": accuracy("updated"),
        "update_seconds": command("update", "updated", new),
        "accuracy_updated": accuracy("updated"),
        "flow_seconds": command("train", both, "--target", target, "--name", "retrained"),
        "accuracy_retrained": accuracy("retrained"),
        "estimator_seconds": seconds("-c", BARE_FIT, both, target),
        "predict_1000_seconds": command(
            "predict", "retrained", folder / "thousand.parquet", "--out", out
        ),
        "help_seconds": command("--help"),
    }


def main() -> None:
    benchmark = Benchmark("operations", __doc__)
    table = pl.read_parquet(benchmark.data / "covertype.parquet")

    def run(rows: int) -> Figures:
        from tabgraph.services.prefect_server import prefect_api

        with prefect_api(lasting=True), tempfile.TemporaryDirectory(dir=home) as folder:
            os.environ["MLFLOW_TRACKING_URI"] = f"sqlite:///{folder}/mlflow.db"
            return measure(table.sample(rows, seed=0), TARGETS["covertype"], Path(folder))

    with tempfile.TemporaryDirectory() as home:
        os.environ["TABGRAPH_HOME"] = home
        configure_libraries()
        for rows in (50_000, len(table)):
            benchmark.measure(run, rows=rows)
    show(benchmark.means(["rows"]))


if __name__ == "__main__":
    main()
