"""Time and peak memory through each interface: flow, CLI, estimator, pyfunc and HTTP."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import httpx
import numpy as np
import polars as pl
import psutil

import tabgraph
from benchmarks.harness import Benchmark, Figures, show, timed
from benchmarks.synthetic import clicks, write_clicks
from benchmarks.tables import TARGETS
from tabgraph.services.environment import configure_libraries

PUBLIC = ("california_housing", "criteo", "covertype")
SYNTHETIC = {f"synthetic {rows}": rows for rows in (2_000, 50_000, 500_000, 5_000_000)}
PROGRAMS = Path(sys.executable).parent
benchmark = Benchmark("interfaces", __doc__)


def command(name: str, *arguments: object) -> Figures:
    """Seconds, and the peak resident memory of all its processes, mapped files included."""
    start, peak = time.perf_counter(), 0
    process = psutil.Popen([PROGRAMS / "tabgraph", *map(str, arguments)])
    while process.poll() is None:
        with suppress(psutil.Error):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(member.memory_info().rss for member in family))
        time.sleep(0.1)
    assert process.returncode == 0
    return {f"{name}_seconds": time.perf_counter() - start, f"{name}_gb": peak / 1e9}


def warm_milliseconds(call: Callable[[], object]) -> float:
    return 1000 * float(np.median([timed(call)[1] for _ in range(60)][10:]))


def over_http(uri: str, row: pl.DataFrame) -> float:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    serve = [PROGRAMS / "mlflow", "models", "serve", "-m", uri, "-p", str(port)]
    server = psutil.Popen(
        [*serve, "--env-manager", "local"], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    try:
        with httpx.Client(
            base_url=f"http://127.0.0.1:{port}", transport=httpx.HTTPTransport(retries=8)
        ) as client:
            client.get("/ping", timeout=60)
            body = {"dataframe_records": row.to_dicts()}
            return warm_milliseconds(
                lambda: client.post("/invocations", json=body).raise_for_status()
            )
    finally:
        for member in [*server.children(recursive=True), server]:
            member.kill()


def run(table: str) -> Figures:
    import mlflow

    name, target = table.replace(" ", "-"), TARGETS.get(table, "label")
    source, new = benchmark.data / f"{table}.parquet", home / "new.parquet"
    if table in SYNTHETIC:
        source, rows = write_clicks(SYNTHETIC[table], home / name), clicks(1_000, seed=999)
    else:
        rows = pl.read_parquet(source).sample(1_000, seed=0)
    rows = rows.drop(target)
    rows.write_parquet(new)
    figures = command("train", "train", source, "--target", target, "--name", name)
    figures |= command("predict_1000", "predict", name, new, "--out", home / "out.csv")
    command("export", "export", name, "--out", home / f"{name}-model")
    uri, row = f"models:/{name}@champion", rows[:1]
    estimator, pyfunc = tabgraph.load(home / f"{name}-model"), mlflow.pyfunc.load_model(uri)
    record = row.cast({pl.selectors.numeric(): pl.Float64}).to_pandas()
    return figures | {
        "row_ms_python": warm_milliseconds(lambda: estimator.predict(row)),
        "row_ms_pyfunc": warm_milliseconds(lambda: pyfunc.predict(record)),
        "row_ms_http": over_http(uri, row),
    }


def start_up(table: str) -> Figures:
    imported = timed(lambda: subprocess.run([sys.executable, "-c", "import tabgraph"], check=True))
    return command("train", "demo") | command("help", "--help") | {"import_seconds": imported[1]}


with tempfile.TemporaryDirectory() as folder:
    home = Path(folder)
    os.environ |= {"TABGRAPH_HOME": folder, "MLFLOW_TRACKING_URI": f"sqlite:///{folder}/mlflow.db"}
    os.environ["PATH"] = f"{PROGRAMS}{os.pathsep}{os.environ['PATH']}"
    configure_libraries()
    benchmark.measure(start_up, table="demo")
    for table in (*PUBLIC, *SYNTHETIC):
        benchmark.measure(run, table=table)
show(benchmark.means(["table"]))
