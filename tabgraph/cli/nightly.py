"""`schedule` and `ui`: running unattended, and looking in."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from tabgraph.cli.options import settings_from
from tabgraph.cli.printing import output
from tabgraph.errors import InputError

if TYPE_CHECKING:
    from tabgraph.runtime.tether import Server


def schedule(files: Annotated[list[Path], Argument(metavar="FILE...")]) -> None:
    """Run each settings file's schedules, until stopped."""
    from tabgraph.tracking.request import check_request, model_name

    plans = {file: settings_from(file, None) for file in files}
    for file, settings in plans.items():
        if not (settings.schedule or (settings.scoring and settings.scoring.schedule)):
            raise InputError(f"{str(file)!r} has no schedule: set schedule.cron.")
        if settings.schedule:
            check_request(settings)
    if len(set(map(model_name, plans.values()))) < len(plans):
        raise InputError("Two of the files name the same model: give each its own 'name'.")

    from prefect import serve

    from tabgraph.flows.deployments import deployments, run_again_if_cut_short
    from tabgraph.runtime.prefect_server import prefect_api

    served = [found for plan in plans.items() for found in deployments(*plan)]
    # Prefect's links to the reports lead into MLflow's pages.
    with prefect_api(lasting=True) as url, _mlflow_pages() as (pages, _):
        for found in served:
            output.print(f"{found.flow_name}/{found.name}: {found.description}")
            run_again_if_cut_short(found, stopping=False)
        _print_runs(pages)
        output.print(f"Prefect: {url.removesuffix('/api')}. Waiting for runs; Ctrl-C stops.")
        # One run at a time. The schedules stay on, so a night that is missed runs at the restart.
        serve(*served, limit=1, pause_on_shutdown=False, print_starting_message=False)
        for found in served:
            run_again_if_cut_short(found, stopping=True)


def ui(port: Annotated[int, Option(help="Another is taken if it is in use.")] = 5000) -> None:
    """Serve MLflow's pages for the runs, until stopped."""
    with _mlflow_pages(port) as (address, server):
        if server is None:
            output.print(f"MLflow: {address}")
            return
        server.wait_for(f"{address}/health")
        output.print(f"MLflow: {address} (Ctrl-C stops it)")
        _print_runs(address)
        server.process.wait()
        raise ConnectionError(f"MLflow's server has stopped: see {server.log}")


def _print_runs(address: str) -> None:
    """Link to each model's runs. The bare address opens on MLflow's pages for tracing."""
    from tabgraph.tracking.registry import registered_names
    from tabgraph.tracking.store import TRAINING_VIEW, experiment_id

    pages = {name: f"experiments/{experiment_id(name)}/runs" for name in registered_names()}
    for name, page in (pages or {"every model": "experiments"}).items():
        output.print(f"Runs of {name}: {address.rstrip('/')}/#/{page}{TRAINING_VIEW}")


@contextmanager
def _mlflow_pages(port: int = 5000) -> Iterator[tuple[str, Server | None]]:
    """The address of MLflow's pages, and the server that is started if the store has none."""
    from tabgraph.runtime.mlflow_server import mlflow_ui, ui_address
    from tabgraph.tracking.store import client, tracking_uri

    if tracking_uri().startswith("http"):
        yield tracking_uri(), None
        return
    client()
    with mlflow_ui(tracking_uri(), port) as server:
        yield ui_address(), server
