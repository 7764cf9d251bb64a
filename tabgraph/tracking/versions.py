"""Moving the alias by hand, and removing rows from a model for good."""

from pathlib import Path
from typing import Any

import polars as pl

from tabgraph.data.schema import canonical_text
from tabgraph.errors import InputError
from tabgraph.families import load_model
from tabgraph.io.ids import id_columns, id_schema
from tabgraph.io.read import scan_table
from tabgraph.model.model import Model
from tabgraph.tracking.job import Job, Outcome
from tabgraph.tracking.kept import forget_removed
from tabgraph.tracking.publishing import derived, log_record, register
from tabgraph.tracking.registry import Registry, Version
from tabgraph.tracking.removals import record_removal, removed_keys
from tabgraph.tracking.runs import Run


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
    if not (earlier := job.registry.way_back(champion)):
        raise InputError(f"No earlier champion of {job.name!r} is left to roll back to.")
    # First, so that a night with the same table does not bring the same model back.
    job.registry.tag(champion, state="rolled back")
    promoted = _promote(job, earlier, earlier.replaced)
    reason = f"Rolled back from version {champion.number} to version {earlier.number}."
    return job.conclude("promoted", reason, promoted.number)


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
    forget_removed(job.name)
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
    for version in job.registry.versions() if removed_keys(job.name) else []:
        log_record(job, Run(version.run_id), version.record())
    forget_removed(job.name)
    job.workspace.clear()
    numbers = ", ".join(str(version.number) for version in reversed(versions)) or "none"
    return job.conclude("purged", f"The caches are deleted. Versions deleted: {numbers}.")


def _promote(job: Job, version: Version, replaced: int | None) -> Version:
    """A version that holds removed rows is never champion: a copy without them is."""
    model, removed = load_model(version.folder()), removed_keys(job.name)
    if model.holds_removed(removed):
        model = model.without_removed(removed)
        saved = derived(job, model, version)
        reason = f"Version {version.number}, without the removed rows."
        version = register(job, model, saved, inputs=version.inputs, reason=reason)
    job.registry.promote(version, replaced)
    return version
