"""The summary that ends a run: what happened, the scores, where it is, and what to do next."""

import shlex
from typing import TYPE_CHECKING

import typer

from tabgraph.cli.printing import output

if TYPE_CHECKING:
    from tabgraph.tracking.job import Outcome

REFUSED = 3
_CONTENDERS = {"blend": "blend (published)", "gcn": "gcn", "table2graph": "table2graph"}
_CONTENDERS |= {"constant": "constant guess", "model": "model", "popularity": "popular items"}


def close(outcome: "Outcome", next_command: str | None = None) -> None:
    from tabgraph.tracking.registry import Registry
    from tabgraph.tracking.store import client, run_address

    logged = client().get_run(outcome.run_id).data
    _print_scores(logged.metrics)
    version = f" version {outcome.version}" if outcome.version else ""
    champion = Registry(outcome.model).champion()
    output.print(f"{outcome.state.capitalize()}: {outcome.model}{version}. {outcome.reason}")
    output.print(f"Champion: {f'version {champion.number}' if champion else 'none'}")
    if outcome.state != "skipped":
        output.print(f"Run: {run_address(outcome.run_id)}")
    if report := logged.tags.get("tabgraph.report"):
        output.print(f"Report: {report}")
    name = shlex.quote(outcome.model)
    if outcome.state == "rejected":
        output.print(f"To overrule the gate: tabgraph promote {name} {outcome.version}")
    if outcome.refused:
        raise typer.Exit(REFUSED)
    if next_command:
        output.print(f"Next: tabgraph {next_command}")


def _print_scores(figures: dict[str, float]) -> None:
    from rich.table import Table

    published = (name for name in figures if name.startswith(("test_blend_", "test_model_")))
    scores = sorted(name.split("_", 2)[2] for name in published)
    if not scores:
        return
    table = Table("Test rows", *scores, box=None, pad_edge=False)
    for contender, label in _CONTENDERS.items():
        values = [figures.get(f"test_{contender}_{score}") for score in scores]
        if any(value is not None for value in values):
            table.add_row(label, *map(_shown, values))
    output.print("", table, "", sep="\n")


def _shown(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:,.0f}" if abs(value) >= 1_000 else f"{value:#.4g}"
