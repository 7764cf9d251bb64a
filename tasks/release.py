"""The gate, and publishing."""

from pathlib import Path

from tabgraph.pipeline.snapshot import Snapshot
from tabgraph.tasks.step import step
from tabgraph.tracking import publishing
from tabgraph.tracking.gate import Verdict
from tabgraph.tracking.inspection import inputs_fingerprint
from tabgraph.tracking.job import Job, Outcome


@step
def judge(job: Job, table: Snapshot, stages: dict[str, Path], accept_changes: bool) -> Verdict:
    with job.timed("gate"):
        return publishing.judge_trained(job, table, stages, accept_changes)


@step
def publish(job: Job, table: Snapshot, stages: dict[str, Path], verdict: Verdict) -> Outcome:
    saved = publishing.saved_model(stages)
    with job.timed("publish"):
        return publishing.publish(job, saved, inputs_fingerprint(table, job.settings), verdict)
