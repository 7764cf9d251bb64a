"""Ten nights in a row on each table in time order, with `fast`: how many are promoted."""

import numpy as np
import polars as pl

from benchmarks.commands import fresh_home
from benchmarks.harness import Benchmark, Figures, show
from benchmarks.timed import TIMED

NIGHTS, STEP = 10, 0.01

benchmark = Benchmark("nights", __doc__)


def run(table: str) -> Figures:
    """After a first night, each adds the next hundredth of the table, or its next timestamp."""
    from tabgraph.config import make_settings
    from tabgraph.flows.train import train
    from tabgraph.tracking.job import Refused

    kind, source = TIMED[table], home / f"{table}.parquet"
    rows = kind.load(benchmark.data)
    starts, ends = rows[kind.time].is_first_distinct().arg_true().to_numpy(), [len(rows)]
    for _ in range(NIGHTS):
        ends.insert(0, starts[starts <= ends[0] - STEP * len(rows)].max())
    task = "regression" if kind.regression else "classification"
    data = {"target": kind.target, "time": kind.time, "task": task}
    settings = make_settings({"name": table, "source": str(source), "preset": "fast", "data": data})
    outcomes = []
    for end in ends:
        rows[:end].write_parquet(source)
        try:
            outcomes.append(train(settings))
        except Refused as refused:
            outcomes.append(refused.outcome)
    return {
        "promoted": int(np.sum([outcome.state == "promoted" for outcome in outcomes[1:]])),
        "refused": " | ".join(outcome.reason for outcome in outcomes if outcome.refused),
    }


if __name__ == "__main__":
    with fresh_home() as home:
        from tabgraph.runtime.prefect_server import prefect_api  # once it is configured

        with prefect_api(lasting=True):
            for name in TIMED:
                benchmark.measure(run, table=name)
    show(pl.from_dicts(benchmark.records()))
