"""Keeping a Prefect flow run in step with its job: how it starts, and the state that it ends in."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any
from uuid import UUID

from httpx import HTTPError
from prefect import get_client
from prefect.client.schemas import FlowRun
from prefect.exceptions import ObjectNotFound
from prefect.runtime import flow_run
from prefect.states import Completed, Crashed, Failed, State

from tabgraph.config import Settings, make_settings
from tabgraph.config.file import read_settings_file
from tabgraph.runtime.alerts import alert
from tabgraph.runtime.console import console, run_log
from tabgraph.tracking.job import Job, Outcome, Refused, started
from tabgraph.tracking.lineage import git_commit
from tabgraph.tracking.request import model_name
from tabgraph.tracking.runs import run_name
from tabgraph.tracking.store import run_address


def loaded(settings: Path | Settings) -> Settings:
    return make_settings(read_settings_file(settings)) if isinstance(settings, Path) else settings


@contextmanager
def flow_job(given: Path | Settings) -> Iterator[Job]:
    settings = loaded(given)
    name_flow_run(model_name(settings))
    with started("train", model_name(settings), settings, flow_run=str(flow_run.id)) as job:
        run_log.info(f"MLflow run: {run_address(job.run.id)}")
        if isinstance(given, Path):  # A scheduled run starts in a folder of no meaning.
            job.run.set_tags(git_commit(given.parent))
        for tags in job.killed:
            _mark_crashed(tags.get("tabgraph.flow_run"))
        yield job


def name_flow_run(model: str, outcome: str = "", version: int | None = None) -> None:
    """Name the run in Prefect as in MLflow, such as "churn: promoted v3"."""
    if flow_run.id:
        with get_client(sync_client=True) as client, suppress(HTTPError):
            client.update_flow_run(UUID(flow_run.id), name=run_name(model, outcome, version))


def final_state(outcome: Outcome) -> State:
    """Prefect shows the state's name: Promoted, Skipped, Rejected or Stopped."""
    name_flow_run(outcome.model, outcome.state, outcome.version)
    name = outcome.state.capitalize()
    if outcome.refused:
        return Failed(name=name, message=outcome.reason, data=Refused(outcome))
    return Completed(name=name, message=outcome.reason, data=outcome)


def announce(flow: Any, flow_run: FlowRun, state: State) -> None:
    """A scheduled run has no command to sum it up, so it leaves a line in the scheduler's log."""
    if flow_run.deployment_id:
        console.print(f"{datetime.now():%F %T} {flow.name}: {state.name}. {state.message or ''}")


def alert_on_crash(flow: Any, flow_run: FlowRun, state: State) -> None:
    """A scheduled run that was killed, as for memory, cannot report itself. Its runner does."""
    if flow_run.deployment_id:
        settings = loaded(Path(flow_run.parameters["settings"]))
        alert(settings, model_name(settings), "crashed", state.message or "")


def _mark_crashed(flow_run_id: str | None) -> None:
    if flow_run_id:
        with get_client(sync_client=True) as client, suppress(ObjectNotFound):
            state = client.read_flow_run(UUID(flow_run_id)).state
            if state and not state.is_final():
                crashed: State = Crashed(message="The run's process was killed.")
                client.set_flow_run_state(UUID(flow_run_id), crashed, force=True)
