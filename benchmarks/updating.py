"""Adding a tenth more rows to a Covertype model: `update` against a retrain."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import polars as pl

from benchmarks.harness import Benchmark, Figures, show, timed
from benchmarks.tables import TARGETS
from tabgraph.services.environment import configure_libraries


def command(*arguments: object) -> float:
    """The time of a whole process."""
    words = [sys.executable, "-m", "tabgraph.cli", *map(str, arguments)]
    return timed(lambda: subprocess.run(words, check=True))[1]


def measure(table: pl.DataFrame, target: str, folder: Path) -> Figures:
    """Train on a table, then add a tenth more by updating and by retraining."""
    from tabgraph.tracking.runs import recent_runs  # once the libraries are configured

    table = table.sample(fraction=1, shuffle=True, seed=0)
    scored, rest = table[: len(table) // 10], table[len(table) // 10 :]
    first = len(rest) * 10 // 11
    parts = {"old": rest[:first], "new": rest[first:], "all": rest, "scored": scored}
    for name, rows in parts.items():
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
        "report_seconds": recent_runs("retrained")[0].data.metrics["seconds_report"],
    }


def main() -> None:
    benchmark = Benchmark("updating", __doc__)
    table = pl.read_parquet(benchmark.data / "covertype.parquet")

    def run(rows: int) -> Figures:
        from tabgraph.services.prefect_server import prefect_api

        with prefect_api(lasting=True), tempfile.TemporaryDirectory(dir=home) as folder:
            os.environ["MLFLOW_TRACKING_URI"] = f"sqlite:///{folder}/mlflow.db"
            return measure(table.sample(rows, seed=0), TARGETS["covertype"], Path(folder))

    with tempfile.TemporaryDirectory() as home:
        os.environ["TABGRAPH_HOME"] = home
        configure_libraries()
        benchmark.measure(run, rows=len(table))
    show(benchmark.means(["rows"]))


if __name__ == "__main__":
    main()
