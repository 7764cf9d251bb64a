"""The gate, and publishing."""

from pathlib import Path

from tabgraph.operations import publishing
from tabgraph.operations.inspection import inputs_fingerprint
from tabgraph.operations.job import Job, Outcome
from tabgraph.operations.snapshot import Snapshot
from tabgraph.tasks.step import step
from tabgraph.tracking.gate import Verdict


@step
def judge(job: Job, table: Snapshot, stages: dict[str, Path], accept_changes: bool) -> Verdict:
    with job.timed("gate"):
        return publishing.judge_trained(job, table, stages, accept_changes)


@step
def publish(job: Job, table: Snapshot, stages: dict[str, Path], verdict: Verdict) -> Outcome:
    saved = publishing.saved_model(stages)
    with job.timed("publish"):
        return publishing.publish(job, saved, inputs_fingerprint(table, job.settings), verdict)
