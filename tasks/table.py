"""Fetching the table, and deciding whether to train on it."""

from tabgraph.pipeline.snapshot import Snapshot, take_snapshot
from tabgraph.runtime.console import say
from tabgraph.tasks.step import step
from tabgraph.tracking import inspection
from tabgraph.tracking.checks import Findings
from tabgraph.tracking.job import Job, Outcome
from tabgraph.tracking.removals import removed_keys


@step
def fetch_table(job: Job) -> Snapshot:
    with job.timed("fetch"):
        table = take_snapshot(job.settings, removed_keys(job.name), job.workspace.scratch())
    job.run.tag(data_fingerprint=table.content)
    job.run.log_figures({"rows": table.rows})
    say(f"Read {table.rows:,} rows.")
    return table


@step
def skip_if_unchanged(job: Job, table: Snapshot, accept_changes: bool) -> Outcome | None:
    version = inspection.earlier_answer(job, table)
    if version is None or (version.rejected and accept_changes):
        return None
    reason = f"The table and settings are unchanged since version {version.number}"
    if version.rejected:
        reason += f", so training was skipped and its rejection stands. {version.tags['reason']}"
        return job.conclude("rejected", reason, version.number)
    outcome = job.conclude("skipped", f"{reason}. Use --force to train anyway.", version.number)
    job.run.hide()
    return outcome


@step
def check_table(job: Job, table: Snapshot) -> Findings | None:
    with job.timed("checks"):
        return inspection.check_table(job, table)


def stop_if_broken(job: Job, findings: Findings, accept_changes: bool) -> Outcome | None:
    faults = inspection.listed(findings.faults)
    if faults and not accept_changes:
        reason = f"Against the champion's table, {faults}."
        return job.conclude("stopped", f"{reason} If that is intended, use --accept-changes.")
    if faults:
        say(f"Accepted: {faults}.")
    return None
