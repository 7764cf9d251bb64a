"""From a table to a tracked model, behind the checks and the gate."""

from pathlib import Path

from prefect import flow
from prefect.states import State

from tabgraph.config import Settings
from tabgraph.flows.runs import alert_if_cut_short, announce, final_state, flow_job
from tabgraph.runtime.console import quietly
from tabgraph.tasks import release
from tabgraph.tasks.training import AsTasks, check_cluster
from tabgraph.tracking.publishing import stop_if_broken


@flow(
    name="tabgraph-train",
    persist_result=False,
    on_completion=[announce],
    on_failure=[announce],
    on_crashed=[announce, alert_if_cut_short],
    on_cancellation=[announce, alert_if_cut_short],
)
def train(
    settings: Path | Settings,
    accept_changes: bool = False,
    force: bool = False,
    quiet: bool = False,
) -> State:
    """Train on the settings' source. A schedule passes its file, which is read afresh each time."""
    with quietly(quiet), flow_job(settings) as job:
        check_cluster(job)
        table = release.fetch_table(job)
        release.watch_production(job, table)
        if not force and (skipped := release.skip_if_unchanged(job, table, accept_changes)):
            return final_state(skipped)
        findings = release.check_table(job, table, accept_changes)
        if stopped := stop_if_broken(job, findings):
            return final_state(stopped)

        run = AsTasks(job)
        trained = job.family.train(table, job.settings, run)
        verdict = release.judge(job, table, trained, findings)
        outcome = release.publish(job, table, trained, verdict)
        return final_state(release.report(job, outcome, trained, run.summaries, findings))
