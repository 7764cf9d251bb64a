"""`status`."""

from datetime import datetime
from typing import TYPE_CHECKING, Annotated

from typer import Argument

from tabgraph.cli.printing import output, printable
from tabgraph.errors import InputError

if TYPE_CHECKING:
    from mlflow.entities import Run

_SHOWN_RUNS, _SHOWN_SCORINGS, _SHOWN_VERSIONS = 7, 3, 5


def status(name: Annotated[str | None, Argument(help="By default, every model.")] = None) -> None:
    """Show a model's champion, its alerts, its real accuracy, its last runs and its next."""
    from tabgraph.tracking.registry import registered_names

    next_runs = _next_runs()
    names = [name] if name else sorted({*registered_names(), *next_runs})
    if not names:
        output.print("There is no model yet. Try: tabgraph demo")
    for model in names:
        _print_model(model, next_runs.get(model))


def _print_model(name: str, upcoming: datetime | None) -> None:
    from tabgraph.tracking.monitoring import standing_alerts
    from tabgraph.tracking.production import in_production
    from tabgraph.tracking.registry import Registry
    from tabgraph.tracking.runs import recent_runs

    champion = Registry(name).champion()
    runs = recent_runs(name, "tags.`tabgraph.kind` != 'score'", _SHOWN_RUNS)
    if not (runs or upcoming):
        raise InputError(f"There is no model {name!r}.")
    lines = [
        f"Champion: {f'version {champion.number}' if champion else 'none'}",
        f"Next run: {_shown(upcoming) if upcoming else 'no schedule is running'}",
        *(f"Alert: {text}" for text in standing_alerts(name)),
        *(f"In production, {found}" for found in in_production(name, _SHOWN_VERSIONS)),
        *map(_line, runs),
        *map(_line, recent_runs(name, "tags.`tabgraph.kind` = 'score'", _SHOWN_SCORINGS)),
    ]
    output.print(name, style="bold")
    output.print(*(f"  {printable(line)}" for line in lines), sep="\n")


def _line(run: Run) -> str:
    tags, began = run.data.tags, datetime.fromtimestamp(run.info.start_time / 1000)
    kind, outcome = tags.get("tabgraph.kind", ""), tags.get("tabgraph.outcome", "unfinished")
    return f"{_shown(began)}  {kind:8} {outcome:11} {tags.get('tabgraph.reason', '')}".rstrip()


def _next_runs() -> dict[str, datetime]:
    from tabgraph.flows.deployments import next_trainings
    from tabgraph.runtime.prefect_server import prefect_api, running_api

    if not running_api():
        return {}
    with prefect_api():
        return next_trainings()


def _shown(moment: datetime) -> str:
    return moment.astimezone().strftime("%Y-%m-%d %H:%M %Z")
