"""Putting a challenger before the gate, registering it, and moving the alias if it passes."""

from pathlib import Path

from tabgraph.errors import InputError
from tabgraph.files import atomic
from tabgraph.io.selecting import rows_at
from tabgraph.model.predictor import Predictor
from tabgraph.pipeline.assemble import TrainedModel
from tabgraph.pipeline.snapshot import Snapshot
from tabgraph.pipeline.trained import Trained
from tabgraph.tracking.gate import Verdict, decide
from tabgraph.tracking.job import Job, Outcome
from tabgraph.tracking.packaging import package
from tabgraph.tracking.registry import Version

_KEPT_ROWS = 20_000


def judge_trained(job: Job, table: Snapshot, trained: Trained, accept_changes: bool) -> Verdict:
    """A champion that cannot take tonight's rows is set aside only if the change is accepted."""
    if isinstance(trained, TrainedModel):
        with atomic(_next_holdout(job)) as draft:
            rows_at(table.rows, trained.data.test.sample(_KEPT_ROWS).position).write_parquet(draft)
    try:
        losses = trained.losses(table, job.champion)
    except InputError as error:
        if not accept_changes:
            reason = f"It cannot be compared with the champion. {error}"
            return Verdict(False, f"{reason} If that is intended, use --accept-changes.")
        losses = trained.losses(table, None)
    return decide(losses, job.settings.checks.loss_tolerance)


def publish(job: Job, model: Predictor, saved: Path, inputs: str, verdict: Verdict) -> Outcome:
    """A rejected challenger is registered too, so that a person can overrule the gate."""
    job.run.log_metrics({f"gate_{name}": value for name, value in verdict.metrics.items()})
    job.run.log_metrics({"gate_passed": verdict.passed})
    state = "passed" if verdict.passed else "rejected"
    version = register(job, model, saved, inputs=inputs, state=state, reason=verdict.reason)
    champion = job.registry.champion()
    if verdict.passed and not (champion and champion.number == version.number):
        job.registry.promote(version, champion.number if champion else None)
        if _next_holdout(job).exists():
            _next_holdout(job).replace(job.workspace.holdout)
    if job.settings.keep_versions:
        job.registry.keep_newest(job.settings.keep_versions)
    return job.conclude(
        "promoted" if verdict.passed else "rejected", verdict.reason, version.number
    )


def register(job: Job, model: Predictor, saved: Path, **tags: str) -> Version:
    # A task that is tried again must not register its model twice.
    for version in job.registry.versions()[:1]:
        if version.run_id == job.run.id:
            return version
    packaged = job.workspace.scratch() / "model"
    package(model, saved, packaged)
    return job.registry.register(job.run.id, packaged, tags)


def _next_holdout(job: Job) -> Path:
    return job.workspace.folder / "scratch" / job.workspace.holdout.name
