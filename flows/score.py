"""Batch scoring with the champion, for a schedule."""

from pathlib import Path

from prefect import flow

from tabgraph.config import Settings
from tabgraph.errors import InputError
from tabgraph.flows.runs import alert_if_cut_short, announce, loaded, name_flow_run, within_limit
from tabgraph.runtime.alerts import alerting
from tabgraph.runtime.console import quietly
from tabgraph.tasks.scoring import score_with_champion
from tabgraph.tracking.request import model_name


@flow(
    name="tabgraph-score",
    persist_result=False,
    on_completion=[announce],
    on_failure=[announce],
    on_crashed=[announce, alert_if_cut_short],
    on_cancellation=[announce, alert_if_cut_short],
)
def score(settings: Path | Settings, quiet: bool = False) -> int:
    """Score the table that the settings' `scoring` section names, and count its rows."""
    settings = loaded(settings)
    name = model_name(settings)
    name_flow_run(name)
    with quietly(quiet), alerting(settings, name), within_limit(settings):
        if settings.scoring is None:
            raise InputError("The settings have no 'scoring' section.")
        written = score_with_champion(name, settings.scoring, settings)
    name_flow_run(name, "scored", written.version)
    return written.count
