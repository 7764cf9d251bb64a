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
from prefect.utilities.timeout import timeout

from tabgraph.config import Settings, make_settings
from tabgraph.config.file import read_settings_file
from tabgraph.errors import Fault
from tabgraph.redaction import hidden
from tabgraph.runtime.alerts import alert, alerting
from tabgraph.runtime.console import console, run_log
from tabgraph.tracking.job import Job, Outcome, Refused, started
from tabgraph.tracking.lineage import git_commit
from tabgraph.tracking.request import model_name
from tabgraph.tracking.runs import run_name
from tabgraph.tracking.store import run_address


class _OutOfTime(TimeoutError):
    pass


def loaded(settings: Path | Settings) -> Settings:
    if isinstance(settings, Settings):
        return settings
    given = read_settings_file(settings)
    # A file that has become invalid may still say whom to tell.
    with alerting(
        make_settings({"webhook": given.get("webhook")}), given.get("name", settings.name)
    ):
        return make_settings(given)


@contextmanager
def within_limit(settings: Settings) -> Iterator[None]:
    """End a run that hangs where no other limit reaches, such as on a dead mount."""
    try:
        with timeout(settings.run_limit, _OutOfTime):
            yield
    except _OutOfTime:
        raise Fault(
            f"The run has not ended in {settings.run_limit:,.0f} seconds (run_limit)."
        ) from None


@contextmanager
def flow_job(given: Path | Settings) -> Iterator[Job]:
    settings = loaded(given)
    name_flow_run(model_name(settings))
    with started("train", model_name(settings), settings, flow_run=str(flow_run.id)) as job:
        run_log.info(f"MLflow run: {run_address(job.run.id)}")
        if isinstance(given, Path):  # A scheduled run starts in a folder of no meaning.
            job.run.set_tags(git_commit(given.parent))
        for tags in job.killed:
            if _mark_crashed(tags.get("tabgraph.flow_run")):
                alert(settings, job.name, "crashed", "An earlier run's process was killed.")
        with within_limit(settings):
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
        line = f"{datetime.now():%F %T} {flow.name}: {state.name}. {state.message or ''}"
        console.print(hidden(line))


def alert_if_cut_short(flow: Any, flow_run: FlowRun, state: State) -> None:
    """A scheduled run that was killed or cancelled cannot report itself. Its runner does."""
    if flow_run.deployment_id:
        settings = loaded(Path(flow_run.parameters["settings"]))
        outcome = "crashed" if state.is_crashed() else "cancelled"
        alert(settings, model_name(settings), outcome, state.message or "")


def _mark_crashed(flow_run_id: str | None) -> bool:
    """End a flow run, unless a runner saw it die. Returns whether that was left to do."""
    if flow_run_id:
        with get_client(sync_client=True) as client, suppress(ObjectNotFound):
            state = client.read_flow_run(UUID(flow_run_id)).state
            if state and not state.is_final():
                crashed: State = Crashed(message="The run's process was killed.")
                client.set_flow_run_state(UUID(flow_run_id), crashed, force=True)
                return True
    return False
