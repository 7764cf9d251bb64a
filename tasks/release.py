"""The tasks around a training: the table and its checks, the gate, publishing, the report."""

from dataclasses import replace

from prefect.artifacts import create_link_artifact

from tabgraph.pipeline.snapshot import Snapshot, take_snapshot
from tabgraph.pipeline.steps import Summary
from tabgraph.pipeline.trained import Trained
from tabgraph.report.history import history_section
from tabgraph.report.page import write_report
from tabgraph.report.run import RunFacts
from tabgraph.runtime.console import say
from tabgraph.tasks.retries import task
from tabgraph.tracking import gate, inspection, publishing
from tabgraph.tracking.checks import Findings
from tabgraph.tracking.gate import Verdict
from tabgraph.tracking.history import history
from tabgraph.tracking.job import Job, Outcome
from tabgraph.tracking.monitoring import Monitor, standing_alerts, without_failing
from tabgraph.tracking.production import join_labels
from tabgraph.tracking.removals import removed_keys
from tabgraph.tracking.runs import REPORT
from tabgraph.tracking.store import artifact_address, run_page


@task
def fetch_table(job: Job) -> Snapshot:
    with job.timed("fetch"):
        schema = job.family.schema(job.settings)
        table = take_snapshot(job.settings, removed_keys(job.name), job.workspace.scratch(), schema)
    job.log_table(table.content, table.height)
    say(f"Read {table.height:,} rows.")
    return inspection.keeping_callers(table, job.champion)


@task
def watch_production(job: Job, table: Snapshot) -> None:
    """Join tonight's labels to the kept scores, and alert on decay or a stale source."""
    monitor = Monitor(job.name, "train", job.run, job.settings)
    with without_failing("Production could not be monitored."), job.timed("monitoring"):
        monitor.check_source(table.content)
        join_labels(job, table, monitor)


@task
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


@task
def check_table(job: Job, table: Snapshot, accept_changes: bool) -> Findings:
    with job.timed("checks"):
        return inspection.check_table(job, table, accept_changes)


@task
def judge(job: Job, table: Snapshot, trained: Trained, findings: Findings) -> Verdict:
    with job.timed("gate"):
        tolerance = job.settings.loss_tolerance
        return gate.judge(trained, job.champion, table, findings, tolerance)


@task
def publish(job: Job, table: Snapshot, trained: Trained, verdict: Verdict) -> Outcome:
    with job.timed("publish"):
        inputs = inspection.inputs_fingerprint(table, job.settings)
        outcome = publishing.publish(
            job, trained.model, trained.folder, verdict, inputs=inputs, record=trained.record
        )
    return replace(outcome, scores=trained.scores)


@task
def report(
    job: Job, outcome: Outcome, trained: Trained, summaries: dict[str, Summary], findings: Findings
) -> Outcome:
    """Log the run's page to MLflow, and link it from Prefect."""
    facts = RunFacts(
        summaries=summaries,
        state=outcome.state,
        reason=outcome.reason,
        version=outcome.version,
        drift=findings.drift,
        seconds=dict(job.seconds),
    )
    # The model is published by now, and a page that cannot be drawn must not fail its night.
    with without_failing("The report could not be made."):
        with job.timed("report"):
            facts = replace(facts, alerts=standing_alerts(job.name))
            page, file = job.family.page(trained, facts), job.workspace.scratch() / REPORT
            page = replace(page, sections=[*page.sections, history_section(history(job.name))])
            write_report(page, job.name, file, facts)
            job.run.log_file(file)
        outcome = replace(outcome, report=artifact_address(job.run.id, REPORT))
        link = run_page(job.run.id, REPORT)
        job.run.tag(report=str(outcome.report))
        job.run.set_tags({"mlflow.note.content": f"[Open the report]({link[link.index('#') :]})"})
        create_link_artifact(link, "Open the report", description="Report")
    return outcome
