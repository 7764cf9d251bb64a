"""Keeping a Prefect flow run in step with its job: how it starts, and the state that it ends in."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any
from uuid import UUID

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
from tabgraph.tracking.request import model_name
from tabgraph.tracking.store import run_address


def loaded(settings: Path | Settings) -> Settings:
    return make_settings(read_settings_file(settings)) if isinstance(settings, Path) else settings


@contextmanager
def flow_job(given: Path | Settings) -> Iterator[Job]:
    settings = loaded(given)
    with started("train", model_name(settings), settings, flow_run=str(flow_run.id)) as job:
        run_log.info(f"MLflow run: {run_address(job.run.id)}")
        for tags in job.killed:
            _mark_crashed(tags.get("tabgraph.flow_run"))
        yield job


def final_state(outcome: Outcome) -> State:
    """Prefect shows the state's name: Promoted, Skipped, Rejected or Stopped."""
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
