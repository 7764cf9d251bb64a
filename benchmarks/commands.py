"""Running tabgraph's commands as a user would: whole processes, in a home of their own."""

import os
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from benchmarks.harness import Figures
from tabgraph.runtime.environment import configure_libraries

REJECTED = 3  # by the gate, after all the work of a training
PROGRAMS = Path(sys.executable).parent


@contextmanager
def fresh_home() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        os.environ |= {"TABGRAPH_HOME": folder, "PREFECT_HOME": f"{folder}/prefect"}
        os.environ["MLFLOW_TRACKING_URI"] = f"sqlite:///{folder}/mlflow.db"
        os.environ["PATH"] = f"{PROGRAMS}{os.pathsep}{os.environ['PATH']}"
        configure_libraries()
        yield Path(folder)


def python(name: str, *arguments: object, may_be_rejected: bool = False) -> Figures:
    """Seconds, and the peak memory of all its processes together.

    `gb` is what they allocate. `gb_with_files` adds the pages of mapped files, which the system
    takes back when it needs them.
    """
    start, allocated, resident = time.perf_counter(), 0, 0
    process = psutil.Popen([sys.executable, *map(str, arguments)])
    while process.poll() is None:
        with suppress(psutil.Error):
            family = [member.memory_info() for member in (process, *process.children(True))]
            allocated = max(allocated, sum(memory.rss - memory.shared for memory in family))
            resident = max(resident, sum(memory.rss for memory in family))
        with suppress(psutil.TimeoutExpired):
            process.wait(0.2)
    assert process.returncode == 0 or (may_be_rejected and process.returncode == REJECTED)
    figures = {"seconds": time.perf_counter() - start, "gb": allocated / 1e9}
    return {
        f"{name}_{what}": x for what, x in (figures | {"gb_with_files": resident / 1e9}).items()
    }


def command(name: str, *arguments: object, may_be_rejected: bool = False) -> Figures:
    return python(name, "-m", "tabgraph.cli", *arguments, may_be_rejected=may_be_rejected)


def logged(model: str) -> Figures:
    """What a model's latest run has logged of its steps' times and its quality."""
    from tabgraph.tracking.runs import recent_runs  # once the libraries are configured

    wanted = ("seconds_", "graph_recall", "train_rows", "valid_blend_")
    figures = recent_runs(model)[0].data.metrics
    return {name: value for name, value in figures.items() if name.startswith(wanted)}
