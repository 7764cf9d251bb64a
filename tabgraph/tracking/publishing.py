"""Putting a challenger before the gate, registering it, and moving the alias if it passes."""

from pathlib import Path

import numpy as np
import polars as pl

from tabgraph.data.dataset import Dataset
from tabgraph.errors import InputError
from tabgraph.files import atomic
from tabgraph.model.model import Model
from tabgraph.pipeline.snapshot import Snapshot
from tabgraph.recommend.model import Recommender
from tabgraph.tracking.gate import Verdict, check_comparable, judge, judge_recommender
from tabgraph.tracking.job import Job, Outcome
from tabgraph.tracking.packaging import package
from tabgraph.tracking.registry import Version

_JUDGED_ROWS = 100_000
_KEPT_ROWS = 20_000


def judge_trained(
    job: Job, table: Snapshot, stages: dict[str, Path], accept_changes: bool
) -> Verdict:
    """A champion that cannot take tonight's rows is set aside only if the change is accepted."""
    champion, tolerance = job.registry.champion(), job.settings.checks.loss_tolerance

    def against(rival: Version | None) -> Verdict:
        if not job.settings.recommender.user:
            return _judge_model(job, table, stages, Model.load(rival.folder()) if rival else None)
        other = Recommender.load(rival.folder()) if rival else None
        return judge_recommender(Recommender.load(saved_model(stages)), other, tolerance)

    try:
        return against(champion)
    except InputError as error:
        if accept_changes or not champion:
            return against(None)
        reason = f"It cannot be compared with the champion. {error}"
        return Verdict(False, f"{reason} If that is intended, use --accept-changes.")


def saved_model(stages: dict[str, Path]) -> Path:
    return [*stages.values()][-1] / "model"


def publish(job: Job, saved: Path, inputs: str, verdict: Verdict) -> Outcome:
    """A rejected challenger is registered too, so that a person can overrule the gate."""
    job.run.log_figures({f"gate_{name}": value for name, value in verdict.figures.items()})
    job.run.log_figures({"gate_passed": verdict.passed})
    state = "passed" if verdict.passed else "rejected"
    version = register(job, saved, inputs=inputs, state=state, reason=verdict.reason)
    champion = job.registry.champion()
    if verdict.passed and not (champion and champion.number == version.number):
        job.registry.crown(version, champion.number if champion else None)
        if _next_holdout(job).exists():
            _next_holdout(job).replace(job.workspace.holdout)
    if job.settings.keep_versions:
        job.registry.keep_newest(job.settings.keep_versions)
    return job.conclude(
        "promoted" if verdict.passed else "rejected", verdict.reason, version.number
    )


def register(job: Job, saved: Path, **tags: str) -> Version:
    # A task that is tried again must not register its model twice.
    for version in job.registry.versions()[:1]:
        if version.run_id == job.run.id:
            return version
    packaged = job.workspace.scratch() / "model"
    package(saved, packaged)
    return job.registry.register(job.run.id, packaged, tags)


def _judge_model(
    job: Job, table: Snapshot, stages: dict[str, Path], champion: Model | None
) -> Verdict:
    challenger, data = Model.load(saved_model(stages)), Dataset.load(stages["ingest"])
    # Copies of a row are told apart by their order, so all of them are looked at together.
    tested = data.test.sample(_JUDGED_ROWS).digest
    sides = (data.train, data.valid, data.test)
    rows = table.take(np.concatenate([s.position[np.isin(s.digest, tested)] for s in sides]))
    unseen = ~challenger.has_seen(rows)
    _keep_holdout(job, rows.filter(unseen))
    if champion:
        check_comparable(challenger, champion)
        unseen &= ~champion.has_seen(rows)
    tolerance = job.settings.checks.loss_tolerance
    return judge(challenger, champion, rows.filter(unseen), data.train, tolerance)


def _keep_holdout(job: Job, rows: pl.DataFrame) -> None:
    with atomic(_next_holdout(job)) as draft:
        rows.sample(min(_KEPT_ROWS, rows.height), seed=0).write_parquet(draft)


def _next_holdout(job: Job) -> Path:
    return job.workspace.folder / "scratch" / job.workspace.holdout.name
