"""`schedule`, `status` and `ui`: running unattended, and looking in."""

from datetime import datetime
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tabgraph.cli.options import settings_from
from tabgraph.cli.printing import output
from tabgraph.errors import InputError

_SHOWN_RUNS = 7


def schedule(files: Annotated[list[Path], Argument(metavar="FILE...")]) -> None:
    """Run each settings file's schedules, until stopped."""
    from tabgraph.tracking.request import check_request, model_name

    plans = {file: settings_from(file, None) for file in files}
    for file, settings in plans.items():
        if not (settings.schedule or settings.scoring):
            raise InputError(f"{str(file)!r} has no schedule: set schedule.cron.")
        if settings.schedule:
            check_request(settings)
    if len(set(map(model_name, plans.values()))) < len(plans):
        raise InputError("Two of the files name the same model: give each its own 'name'.")

    from prefect import serve

    from tabgraph.flows.deployments import deployments
    from tabgraph.runtime.prefect_server import prefect_api

    served = [found for plan in plans.items() for found in deployments(*plan)]
    with prefect_api(lasting=True) as url:
        for found in served:
            output.print(f"{found.flow_name}/{found.name}: {found.description}")
        output.print(f"Prefect: {url.removesuffix('/api')}. Waiting for runs; Ctrl-C stops.")
        # One run at a time. The schedules stay on, so a night that is missed runs at the restart.
        serve(*served, limit=1, pause_on_shutdown=False, print_starting_message=False)


def status(name: Annotated[str | None, Argument(help="By default, every model.")] = None) -> None:
    """Show a model's champion, its last runs and its next."""
    from tabgraph.tracking.registry import Registry, registered_names
    from tabgraph.tracking.runs import recent_runs

    next_runs = _next_runs()
    names = [name] if name else sorted({*registered_names(), *next_runs})
    if not names:
        output.print("There is no model yet. Try: tabgraph demo")
    for model in names:
        champion, runs = Registry(model).champion(), recent_runs(model, count=_SHOWN_RUNS)
        upcoming = next_runs.get(model)
        if not (runs or upcoming):
            raise InputError(f"There is no model {model!r}.")
        output.print(model, style="bold")
        output.print(f"  Champion: {f'version {champion.number}' if champion else 'none'}")
        output.print(f"  Next run: {_shown(upcoming) if upcoming else 'no schedule is running'}")
        for run in runs:
            tags, began = run.data.tags, datetime.fromtimestamp(run.info.start_time / 1000)
            outcome = tags.get("tabgraph.outcome", "unfinished")
            line = f"{_shown(began)}  {tags.get('tabgraph.kind', ''):8} {outcome:11}"
            output.print(f"  {line} {tags.get('tabgraph.reason', '')}".rstrip())


def ui(port: Annotated[int, Option(help="Another is taken if it is in use.")] = 5000) -> None:
    """Serve MLflow's pages for the runs, until stopped."""
    from tabgraph.config.run import redacted
    from tabgraph.runtime.environment import home
    from tabgraph.runtime.tether import LOOPBACK, free_port, tethered
    from tabgraph.tracking.store import client, tracking_uri

    if tracking_uri().startswith("http"):
        output.print(f"MLflow: {redacted(tracking_uri())}")
        return
    client()
    port = free_port(port)
    command = ["mlflow", "server", "--host", LOOPBACK, "--port", str(port), "--workers", "1"]
    environment = {
        "MLFLOW_BACKEND_STORE_URI": tracking_uri(),
        "MLFLOW_ARTIFACTS_DESTINATION": str(home() / "artifacts"),
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    with tethered(command, environment, home() / "ui.log") as server:
        server.wait_for(f"http://{LOOPBACK}:{port}/health")
        output.print(f"MLflow: http://{LOOPBACK}:{port} (Ctrl-C stops it)")
        server.process.wait()
        raise ConnectionError(f"MLflow's server has stopped: see {server.log}")


def _next_runs() -> dict[str, datetime]:
    from tabgraph.flows.deployments import next_trainings
    from tabgraph.runtime.prefect_server import prefect_api, running_api

    if not running_api():
        return {}
    with prefect_api():
        return next_trainings()


def _shown(moment: datetime) -> str:
    return moment.astimezone().strftime("%Y-%m-%d %H:%M %Z")
