"""Fits with all defaults on a quiet machine, and beside one other busy process."""

import subprocess
import sys

from benchmarks.harness import Benchmark, Figures, show
from benchmarks.ours import run_tabgraph
from benchmarks.tables import load_split


def run(table: str, preset: str) -> Figures:
    split = load_split(benchmark.data, table, 0)
    quiet = run_tabgraph(split, eval_set=False, preset=preset)["fit_seconds"]
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as other:
        try:
            busy = run_tabgraph(split, eval_set=False, preset=preset)["fit_seconds"]
        finally:
            other.kill()
    return {"quiet_seconds": quiet, "busy_seconds": busy, "ratio": busy / quiet}


if __name__ == "__main__":
    benchmark = Benchmark("busy", __doc__)
    benchmark.measure(run, table="german_credit", preset="default")
    for table in ("california_housing", "covertype"):
        benchmark.measure(run, table=table, preset="fast")
    show(benchmark.means(["table", "preset"]))
