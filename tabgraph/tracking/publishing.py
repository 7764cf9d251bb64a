"""Registering a model with what judges its successors, and moving the alias if it passed."""

import shutil
from pathlib import Path

import polars as pl

from tabgraph.data.removed import rows_not_removed
from tabgraph.model.predictor import Predictor
from tabgraph.redaction import hidden
from tabgraph.runtime.console import say
from tabgraph.tracking.checks import Findings
from tabgraph.tracking.gate import WAY_ON, Verdict
from tabgraph.tracking.job import Job, Outcome
from tabgraph.tracking.monitoring import Monitor
from tabgraph.tracking.packaging import package
from tabgraph.tracking.registry import PROFILE, RECORD, SETTINGS, Version
from tabgraph.tracking.removals import removed_keys
from tabgraph.tracking.room import want_of_room
from tabgraph.tracking.store import artifact

_NAMED_FAULTS = 5


def stop_if_broken(job: Job, findings: Findings) -> Outcome | None:
    """End the job if the checks found faults that were not accepted."""
    faults = "; ".join(findings.faults[:_NAMED_FAULTS])
    faults += f"; and {more} more" if (more := len(findings.faults[_NAMED_FAULTS:])) else ""
    if faults and not findings.accepted:
        return job.conclude("stopped", f"Against the champion's table, {faults}. {WAY_ON}")
    if faults:
        say(f"Accepted: {faults}.")
    return None


def publish(
    job: Job,
    model: Predictor,
    saved: Path,
    verdict: Verdict,
    *,
    inputs: str,
    record: pl.DataFrame | None,
) -> Outcome:
    """Register the model, and promote it if it passed. A person may yet promote a rejected one."""
    job.run.log_metrics({f"gate_{name}": value for name, value in verdict.metrics.items()})
    job.run.log_metrics({"gate_passed": verdict.passed})
    state, keep = "passed" if verdict.passed else "rejected", job.settings.keep_versions
    version = register(job, model, saved, record, inputs=inputs, state=state, reason=verdict.reason)
    if verdict.passed:
        job.promote(version, job.incumbent.number if job.incumbent else None)
    if keep:
        job.registry.keep_newest(keep)
    if warning := want_of_room(job.registry, version, saved, keep):
        Monitor(job.name, "train", job.run, job.settings).alert("disk", warning)
    return job.conclude(
        "promoted" if verdict.passed else "rejected", verdict.reason, version.number
    )


def register(
    job: Job, model: Predictor, saved: Path, record: pl.DataFrame | None, **tags: str
) -> Version:
    """Make a version of a model that holds none of the job's removed rows."""
    # A task that is tried again must not register its model twice.
    for version in job.registry.versions()[:1]:
        if version.run_id == job.run.id:
            return version
    job.confirm()
    packaged = job.workspace.scratch() / "model"
    package(model, saved, packaged)
    # The store's own folder decides who may read a version.
    shutil.copymode(packaged, packaged / "data" / "model")
    for name in (PROFILE, SETTINGS):
        shutil.copyfile(artifact(job.run.id, name), packaged / name)
    if record is not None:
        rows_not_removed(record, removed_keys(job.name)).write_parquet(packaged / RECORD)
    tags = {name: hidden(text) for name, text in tags.items()} | {"removals": job.removals}
    return job.registry.register(job.run.id, packaged, tags)


def derived(job: Job, model: Predictor, parent: Version) -> Path:
    """Save a version's edited model, and hand on the profile of its table."""
    job.run.log_json(parent.logged(PROFILE), PROFILE)
    job.run.tag(parent=str(parent.number))
    folder = job.workspace.scratch() / "model"
    model.save(folder)
    return folder
