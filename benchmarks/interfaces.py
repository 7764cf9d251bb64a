"""Time and peak memory of each feature through each interface, on Criteo-shaped tables."""

from collections.abc import Callable

import numpy as np
import polars as pl

import tabgraph
from benchmarks.commands import command, fresh_home, python
from benchmarks.harness import Benchmark, Figures, show, timed
from benchmarks.servers import served
from benchmarks.synthetic import clicks, write_clicks

FIT = """
import sys, tabgraph
table = tabgraph.read_table(sys.argv[1])
tabgraph.TabGraphClassifier().fit(table.drop("label"), table["label"])
"""
benchmark = Benchmark("interfaces", __doc__)


def warm(interface: str, predict: Callable[[int], object]) -> Figures:
    """Median milliseconds for one row and for a thousand."""
    return {
        f"{interface}_{rows}_ms": 1000
        * np.median([timed(lambda n=rows: predict(n))[1] for _ in range(repeats)])
        for rows, repeats in ((1, 61), (1_000, 5))
    }


def in_memory(name: str, new: pl.DataFrame) -> Figures:
    import mlflow

    command("export", "export", name, "--out", home / f"{name}-model")
    uri = f"models:/{name}@champion"
    estimator, pyfunc = tabgraph.load(home / f"{name}-model"), mlflow.pyfunc.load_model(uri)
    frames = {rows: new[:rows].to_pandas() for rows in (1, 1_000)}
    figures = warm("python", lambda rows: estimator.predict(new[:rows]))
    figures |= warm("pyfunc", lambda rows: pyfunc.predict(frames[rows]))
    with served("mlflow", "models", "serve", "-m", uri, "--env-manager", "local") as client:

        def post(rows: int) -> None:
            body = {"dataframe_records": new[:rows].to_dicts()}
            client.post("/invocations", json=body).raise_for_status()

        figures |= warm("http", post)
    return figures | {
        "python_explain_seconds": timed(lambda: estimator.explain(new[:3]))[1],
        "python_importance_seconds": timed(estimator.column_importance)[1],
        "python_audit_seconds": timed(estimator.suspect_labels)[1],
    }


def run(rows: int) -> Figures:
    name, new, out = f"clicks-{rows}", home / "new.parquet", ("--out", home / "out.parquet")
    table = write_clicks(rows, home / name, seed=1_000)
    clicks(1_000, seed=999).write_parquet(new)
    trained = command(
        "train", "train", table, "--target", "label", "--name", name, may_be_rejected=rows <= 2_000
    )
    command("promote", "promote", name, 1)  # The smallest table teaches too little for the gate.
    return (
        trained
        | command("inspect", "inspect", table, "--target", "label")
        | python("python_fit", "-c", FIT, table)
        | command("predict_1000", "predict", name, new, *out)
        | command("predict_all", "predict", name, table, *out)
        | command("explain", "explain", name, new)
        | command("importance", "importance", name, table)
        | command("audit", "audit", name, table)
        | in_memory(name, pl.read_parquet(new).drop("label"))
    )


def start_up(rows: int) -> Figures:
    imported = python("import", "-c", "import tabgraph")
    return command("train", "demo") | command("help", "--help") | imported


with fresh_home() as home:
    benchmark.measure(start_up, rows=569)
    for rows in (2_000, 50_000, 500_000):
        benchmark.measure(run, rows=rows)
show(benchmark.means(["rows"]).transpose(include_header=True))
