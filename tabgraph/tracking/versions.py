"""Moving the alias by hand, and changing a champion's rows without training."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from tabgraph.data.folds import TEST, assign_folds
from tabgraph.data.schema import canonical_text
from tabgraph.errors import InputError
from tabgraph.families import load_model
from tabgraph.io.ids import id_columns, id_schema
from tabgraph.io.read import scan_table
from tabgraph.io.sources import scoring_rows
from tabgraph.model.comparison import Losses
from tabgraph.model.model import Model
from tabgraph.model.predictor import Predictor
from tabgraph.pipeline.snapshot import without_removed
from tabgraph.tracking.gate import ENOUGH_ROWS, Verdict, decide
from tabgraph.tracking.inspection import PROFILE
from tabgraph.tracking.job import Job, Outcome
from tabgraph.tracking.publishing import publish, register
from tabgraph.tracking.registry import Registry, Version
from tabgraph.tracking.removals import record_removal, removed_keys


def inherited_settings(name: str) -> dict[str, Any]:
    """The settings of the latest version that a command on its model needs again."""
    registry = Registry(name)
    latest = (registry.versions() or [registry.required_champion()])[0]
    settings = latest.logged("settings.json")
    return {part: settings[part] for part in ("read", "checks", "workspace", "keep_versions")}


def promote(job: Job, number: int) -> Outcome:
    champion, version = job.registry.champion(), job.registry.version(number)
    if champion and champion.number == number:
        return job.conclude("skipped", f"Version {number} is the champion already.", number)
    promoted = _promote(job, version, champion.number if champion else None)
    return job.conclude("promoted", f"Version {number} was promoted by hand.", promoted.number)


def roll_back(job: Job) -> Outcome:
    champion = job.registry.required_champion()
    if champion.replaced is None:
        raise InputError(f"No earlier champion of {job.name!r} is left to roll back to.")
    earlier = job.registry.version(champion.replaced)
    # First, so that a night with the same table does not bring the same model back.
    job.registry.tag(champion, state="rolled back")
    promoted = _promote(job, earlier, earlier.replaced)
    reason = f"Rolled back from version {champion.number} to version {earlier.number}."
    return job.conclude("promoted", reason, promoted.number)


def add_rows(job: Job, source: str, query: str | None) -> Outcome:
    """New rows on the test side of the split stay out of the graph, for the gate to judge on."""
    version, removed = job.registry.required_champion(), removed_keys(job.name)
    champion = Model.load(version.folder())
    schema, scratch = champion.encoder.schema, job.workspace.scratch()
    scanned = scoring_rows(source, query, job.settings.read, schema, scratch)
    new = without_removed(scanned, removed).collect()
    if not len(champion.encoder.encode(new).labelled):
        raise InputError(f"None of the rows to add has a {champion.encoder.target.name!r}.")
    held_out = _folds(champion, new) == TEST
    held_out &= ~champion.has_seen(new)
    challenger = champion.with_rows(new.filter(~held_out))

    trials = {"new": new.filter(held_out)}
    if job.workspace.holdout.exists():
        earlier = pl.read_parquet(job.workspace.holdout, glob=False).lazy()
        trials["earlier"] = without_removed(earlier, removed).collect()
    verdict = _judge_update(job, challenger, champion, trials)
    added = len(new) - int(held_out.sum())
    job.run.log_metrics({"added_rows": added, "held_out_rows": held_out.sum()})
    reason = f"{added:,} rows added, {held_out.sum():,} held out. {verdict.reason}"
    verdict = Verdict(verdict.passed, reason, verdict.metrics)
    # With its parent's fingerprint, a night on the unchanged table leaves the update in place.
    inputs = version.inputs if verdict.passed else ""
    return publish(job, challenger, _saved(job, challenger, version), inputs, verdict)


def remove_rows(job: Job, table: Path | None, named: list[str]) -> Outcome:
    champion = job.registry.required_champion()
    model = Model.load(champion.folder())
    column, keys = model.settings.data.key, pl.Series(named, dtype=pl.String)
    if column is None:
        raise InputError(f"{job.name!r} knows no row by key. Train it with --key first.")
    if table:
        (listed,) = id_columns(scan_table(table, job.settings.read, id_schema(column)), column)
        keys.append(canonical_text(listed))
    keys = canonical_text(keys).drop_nulls().unique()
    held = int(model.holds_keys(keys).sum())
    record_removal(job.run, column, keys, job.workspace.scratch())
    promoted = _promote(job, champion, champion.replaced)
    reason = f"{len(keys):,} keys are removed for good; the champion held {held:,} of them."
    return job.conclude("removed", reason, promoted.number)


def versions_with_removed_rows(name: str) -> list[Version]:
    removed = removed_keys(name)
    versions = Registry(name).versions() if removed else []
    return [found for found in versions if load_model(found.folder()).holds_removed(removed)]


def purge(job: Job) -> Outcome:
    """Delete the cached files, and every version that still holds a removed row."""
    champion = job.registry.required_champion()
    _promote(job, champion, champion.replaced)
    versions = versions_with_removed_rows(job.name)
    for version in versions:
        job.registry.delete(version)
    job.workspace.clear()
    numbers = ", ".join(str(version.number) for version in reversed(versions)) or "none"
    return job.conclude("purged", f"The caches are deleted. Versions deleted: {numbers}.")


def _promote(job: Job, version: Version, replaced: int | None) -> Version:
    """A version that holds removed rows is never champion: a copy without them is."""
    model, removed = load_model(version.folder()), removed_keys(job.name)
    if model.holds_removed(removed):
        model = model.without_removed(removed)
        saved = _saved(job, model, version)
        reason = f"Version {version.number}, without the removed rows."
        version = register(job, model, saved, inputs=version.inputs, reason=reason)
    job.registry.promote(version, replaced)
    return version


def _saved(job: Job, model: Predictor, parent: Version) -> Path:
    job.run.log_json(parent.logged(PROFILE), PROFILE)
    job.run.tag(parent=str(parent.number))
    folder = job.workspace.scratch() / "model"
    model.save(folder)
    return folder


def _judge_update(
    job: Job, challenger: Model, champion: Model, trials: dict[str, pl.DataFrame]
) -> Verdict:
    """Each set of rows can veto. Mixed, bad new labels would excuse the harm that they do."""
    unseen = {name: rows.filter(~challenger.has_seen(rows)) for name, rows in trials.items()}
    largest = max(unseen, key=lambda name: len(unseen[name]))
    verdicts = [
        decide(_losses(challenger, champion, rows), job.settings.checks.loss_tolerance)
        for name, rows in unseen.items()
        if name == largest or len(rows) >= ENOUGH_ROWS
    ]
    return min(verdicts, key=lambda verdict: (verdict.passed, -verdict.metrics["rows"]))


def _folds(model: Model, frame: pl.DataFrame) -> np.ndarray:
    rows = model.encoder.encode(frame)
    strata = rows.target * bool(model.task.classes)
    return assign_folds(rows.units, rows.time, strata, model.settings.data)


def _losses(challenger: Model, champion: Model, frame: pl.DataFrame) -> Losses:
    rows, task = champion.encoder.encode(frame), champion.task
    rows = rows[rows.labelled]
    guess = (
        np.tile(task.constant(rows), (len(rows), 1)) if len(rows) else np.empty((0, task.outputs))
    )
    return Losses(
        challenger=challenger.row_losses(rows),
        constant=task.row_losses(guess, rows.target),
        champion=champion.row_losses(rows),
        weight=rows.weight.astype(float),
        group=rows.group,
        measure=task.loss_name,
    )
