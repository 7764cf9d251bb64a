"""Registering a model with what judges its successors, and moving the alias if it passed."""

from pathlib import Path

import polars as pl

from tabgraph.data.digest import digest_text
from tabgraph.model.predictor import Predictor
from tabgraph.runtime.console import say
from tabgraph.tracking.checks import Findings
from tabgraph.tracking.gate import WAY_ON, Verdict
from tabgraph.tracking.job import Job, Outcome
from tabgraph.tracking.packaging import package
from tabgraph.tracking.registry import PROFILE, RECORD, Version
from tabgraph.tracking.removals import removed_keys
from tabgraph.tracking.runs import Run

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


def publish(job: Job, model: Predictor, saved: Path, inputs: str, verdict: Verdict) -> Outcome:
    """Register the model, and promote it if it passed. A person may yet promote a rejected one."""
    job.run.log_metrics({f"gate_{name}": value for name, value in verdict.metrics.items()})
    job.run.log_metrics({"gate_passed": verdict.passed})
    state = "passed" if verdict.passed else "rejected"
    version = register(job, model, saved, inputs=inputs, state=state, reason=verdict.reason)
    champion = job.registry.champion()
    if verdict.passed and not (champion and champion.number == version.number):
        job.registry.promote(version, champion.number if champion else None)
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


def derived(job: Job, model: Predictor, parent: Version) -> Path:
    """Save a version's edited model, and hand on what judges its successors."""
    job.run.log_json(parent.logged(PROFILE), PROFILE)
    log_record(job, job.run, parent.record())
    job.run.tag(parent=str(parent.number))
    folder = job.workspace.scratch() / "model"
    model.save(folder)
    return folder


def log_record(job: Job, run: Run, record: pl.DataFrame | None) -> None:
    """Keep a model's losses on held-out rows with its run, less those of removed keys."""
    if record is not None:
        for keys in removed_keys(job.name).values():
            record = record.filter(~pl.col("digest").is_in(pl.Series(digest_text(keys)).implode()))
        record.write_parquet(file := job.workspace.scratch() / RECORD)
        run.log_file(file)
