"""Putting the flows on their schedules, and asking when they run next."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from prefect import Flow, get_client
from prefect.client.schemas import filters, sorting
from prefect.client.schemas.objects import StateType
from prefect.client.schemas.schedules import CronSchedule
from prefect.deployments.runner import RunnerDeployment
from prefect.exceptions import ObjectNotFound
from prefect.states import Crashed, State
from prefect.types.entrypoint import EntrypointType

from tabgraph.config import Settings
from tabgraph.config.run import Schedule
from tabgraph.errors import InputError
from tabgraph.flows.runs import alert_if_cut_short
from tabgraph.tracking.request import model_name

_AGAIN = "again"
_BEGUN = [kind for kind in StateType if kind != StateType.SCHEDULED]
_TIME_TO_STOP = timedelta(seconds=60)


def deployments(file: Path, settings: Settings) -> list[RunnerDeployment]:
    """Prefect is given the file's path, so it never holds the secrets that the file leads to."""
    from tabgraph.flows.score import score
    from tabgraph.flows.train import train

    schedules: dict[Flow[..., Any], Schedule | None] = {
        train: settings.schedule,
        score: settings.scoring.schedule if settings.scoring else None,
    }
    return [
        RunnerDeployment.from_flow(
            flow,
            name=model_name(settings),
            description=f"{schedule.cron} ({schedule.timezone})",
            schedules=[_cron(schedule)],
            parameters={"settings": str(file.absolute())},
            entrypoint_type=EntrypointType.MODULE_PATH,
        )
        for flow, schedule in schedules.items()
        if schedule
    ]


def run_again_if_cut_short(served: RunnerDeployment, stopping: bool) -> None:
    """Queue a deployment's last run anew if its scheduler's end has cut it short.

    A scheduler does this as it stops, and as it starts in case the last one was killed.
    """
    with get_client(sync_client=True) as client, suppress(ObjectNotFound):
        deployment = client.read_deployment_by_name(f"{served.flow_name}/{served.name}")
        begun = client.read_flow_runs(
            deployment_filter=filters.DeploymentFilter(id={"any_": [deployment.id]}),
            flow_run_filter=filters.FlowRunFilter(state={"type": {"any_": _BEGUN}}),
            sort=sorting.FlowRunSort.START_TIME_DESC,
            limit=1,
        )
        if not (begun and (state := begun[0].state)) or state.is_completed() or state.is_failed():
            return
        if not state.is_final():
            crashed: State = Crashed(message="Its scheduler ended while it ran.")
            client.set_flow_run_state(begun[0].id, crashed, force=True)
            alert_if_cut_short(None, begun[0], crashed)
            # A run that takes its scheduler down with it, as for memory, is tried only once more.
            if _AGAIN in begun[0].tags and not stopping:
                return
        elif not stopping or datetime.now(UTC) - state.timestamp > _TIME_TO_STOP:
            return
        client.create_flow_run_from_deployment(
            deployment.id, tags=[_AGAIN], idempotency_key=f"{_AGAIN} {begun[0].id}"
        )


def next_trainings() -> dict[str, datetime]:
    """When each scheduled model is next trained."""
    training = filters.FlowFilter(name={"any_": ["tabgraph-train"]})
    waiting = filters.FlowRunFilter(state={"type": {"any_": [StateType.SCHEDULED]}})
    with get_client(sync_client=True) as client:
        return {
            deployment.name: run.expected_start_time
            for deployment in client.read_deployments(flow_filter=training)
            for run in client.read_flow_runs(
                deployment_filter=filters.DeploymentFilter(id={"any_": [deployment.id]}),
                flow_run_filter=waiting,
                sort=sorting.FlowRunSort.EXPECTED_START_TIME_ASC,
                limit=1,
            )
            if run.expected_start_time
        }


def _cron(schedule: Schedule) -> CronSchedule:
    try:
        return CronSchedule(cron=schedule.cron, timezone=schedule.timezone)
    except ValueError:
        raise InputError(
            "A schedule is a cron expression and a time zone, such as '0 2 * * *' and "
            f"'Europe/Berlin', not {schedule.cron!r} and {schedule.timezone!r}."
        ) from None
