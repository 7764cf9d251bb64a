"""The summary that ends a run: what happened, the scores, where it is, and what to do next."""

import shlex
from typing import TYPE_CHECKING

import typer

from tabgraph.cli.printing import output

if TYPE_CHECKING:
    from tabgraph.pipeline.trained import Scores
    from tabgraph.tracking.job import Outcome

REFUSED = 3


def close(outcome: Outcome, next_command: str | None = None) -> None:
    from tabgraph.tracking.registry import Registry
    from tabgraph.tracking.store import run_address

    if outcome.scores and outcome.scores.metrics:
        print_scores(outcome.scores)
    version = f" version {outcome.version}" if outcome.version else ""
    champion = Registry(outcome.model).champion()
    output.print(f"{outcome.state.capitalize()}: {outcome.model}{version}. {outcome.reason}")
    output.print(f"Champion: {f'version {champion.number}' if champion else 'none'}")
    if outcome.state != "skipped":
        output.print(f"Run: {run_address(outcome.run_id)}")
    if outcome.report:
        output.print(f"Report: {outcome.report}")
    name = shlex.quote(outcome.model)
    if outcome.state == "rejected":
        output.print(f"To overrule the gate: tabgraph promote {name} {outcome.version}")
    if outcome.refused:
        raise typer.Exit(REFUSED)
    if next_command:
        output.print(f"Next: tabgraph {next_command}")


def print_scores(scores: Scores) -> None:
    from rich.table import Table

    names = list(next(iter(scores.metrics.values())))
    table = Table(scores.title, *names, box=None, pad_edge=False)
    for contender, metrics in scores.metrics.items():
        table.add_row(contender, *(_shown(metrics.get(name)) for name in names))
    output.print("", table, scores.rows, "", sep="\n")


def _shown(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:,.0f}" if abs(value) >= 1_000 else f"{value:#.4g}"
