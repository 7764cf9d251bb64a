"""Putting the flows on their schedules, and asking when they run next."""

from datetime import datetime
from pathlib import Path
from typing import Any

from prefect import Flow, get_client
from prefect.client.schemas import filters, sorting
from prefect.client.schemas.objects import StateType
from prefect.client.schemas.schedules import CronSchedule
from prefect.deployments.runner import RunnerDeployment
from prefect.types.entrypoint import EntrypointType

from tabgraph.config import Settings
from tabgraph.config.run import Schedule
from tabgraph.errors import InputError
from tabgraph.tracking.request import model_name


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
