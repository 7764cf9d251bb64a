"""A backtest as an MLflow run."""

import polars as pl

from tabgraph.errors import InputError
from tabgraph.pipeline.backtest import Night, replay
from tabgraph.pipeline.snapshot import take_snapshot
from tabgraph.report.backtest import CONTENDERS, backtest_page
from tabgraph.report.page import write_report
from tabgraph.runtime.console import say
from tabgraph.tracking.job import Job

PAGE = "backtest.html"


def backtest(job: Job, removed: dict[str, pl.Series], count: int) -> list[Night]:
    """Replay nights, and log each contender's metrics with the night as their step."""
    table, nights = take_snapshot(job.settings, removed, job.workspace.scratch()), []
    job.log_table(table.content, table.height)
    for number, night in enumerate(replay(table, job.settings, count), 1):
        if not len(night.held_out.rows):
            say(f"Night {number} of {count}: no row of {night.span} has a class known before.")
            continue
        metrics = night.held_out.all_metrics()
        job.run.log_metrics(
            {f"{who}_{name}": value for who, own in metrics.items() for name, value in own.items()},
            step=number,
        )
        scores = ", ".join(f"{name} {night.held_out.score(name):.4g}" for name in CONTENDERS)
        say(f"Night {number} of {count}, {night.span}: {night.held_out.measure} of {scores}")
        nights.append(night)
    if not nights:
        raise InputError("No night had a row to score.")
    write_report(backtest_page(nights), job.name, page := job.workspace.scratch() / PAGE)
    job.run.log_file(page)
    job.run.end("FINISHED", "backtested")
    return nights
