"""Training and prediction at each stated limit, under a cap on memory, and within a time limit."""

import json
import resource
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.commands import python
from benchmarks.harness import Benchmark, Figures, show, timed
from benchmarks.synthetic import clicks

CAP = 8 * 2**30  # on all that is writable, which includes mapped files and reserved stacks
BRIEF = {"gcn": {"epochs": 1}, "table2graph": {"epochs": 1}, "trees": {"rounds": 20}}


def classes(count: int, rows: int) -> pl.DataFrame:
    random = np.random.default_rng(rows)
    centres, y = (
        np.random.default_rng(0).normal(size=(count, 12)),
        random.integers(count, size=rows),
    )
    return pl.DataFrame(centres[y] + random.normal(0, 0.5, (rows, 12))).with_columns(label=y)


def wide(rows: int) -> pl.DataFrame:
    values = np.random.default_rng(rows).normal(size=(rows, 24_999)).astype(np.float32)
    return pl.DataFrame(values).with_columns(label=values[:, 0] > 0)


def long_cells(rows: int) -> pl.DataFrame:
    texts = [(f"word{row} kind{row % 2} " * 70_000)[:1_000_000] for row in range(rows)]
    return pl.DataFrame({"text": texts, "label": np.arange(rows) % 2})


# Each has a table's maker, the rows to train on and to predict, and the estimator's parameters.
CASES = {
    "1000 classes": (lambda n: classes(1_000, n), 30_000, 120_000, {"settings": BRIEF}),
    "25000 columns": (wide, 300, 1_000, {"settings": BRIEF}),
    "degree 256": (
        lambda n: classes(2, n),
        30_000,
        120_000,
        {"settings": BRIEF | {"graph": {"k": 256}}},
    ),
    "cells of 1 MB": (long_cells, 200, 100, {"settings": BRIEF}),
    "500 classes in 20 s": (lambda n: classes(500, n), 30_000, 120_000, {"time_limit": 20}),
    "a million rows in 120 s": (lambda n: clicks(n, n), 1_000_000, 100_000, {"time_limit": 120}),
}


def capped(case: str, out: Path) -> None:
    resource.setrlimit(resource.RLIMIT_DATA, (CAP, CAP))
    from benchmarks.ours import warm_up
    from tabgraph import TabGraphClassifier

    warm_up()
    make, trained, predicted, parameters = CASES[case]
    table, model = make(trained), TabGraphClassifier(**parameters)
    _, seconds = timed(lambda: model.fit(table.drop("label"), table["label"]))
    table = make(predicted)
    figures = {"fit_seconds": seconds, "accuracy": model.score(table.drop("label"), table["label"])}
    figures |= {f"{step}_seconds": summary.seconds for step, summary in model.summaries_.items()}
    model.save(out / "model")
    figures["saved_mb"] = sum(file.stat().st_size for file in out.rglob("*.*")) / 1e6
    (out / "figures.json").write_text(json.dumps(figures))


def run(case: str) -> Figures:
    with tempfile.TemporaryDirectory() as out:
        memory = python("peak", "-m", "benchmarks.limits", "--capped", case, out)
        return json.loads(Path(out, "figures.json").read_text()) | memory


if __name__ == "__main__" and sys.argv[1] == "--capped":
    capped(sys.argv[2], Path(sys.argv[3]))
elif __name__ == "__main__":
    benchmark = Benchmark("limits", __doc__)
    for name in CASES:
        benchmark.measure(run, case=name)
    show(benchmark.means(["case"]).select("case", "peak_gb", "fit_seconds", "accuracy", "saved_mb"))
