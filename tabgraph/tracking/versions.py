"""Moving the alias by hand, and removing rows from a model for good."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from tabgraph.data.names import counted
from tabgraph.data.removed import rows_not_removed
from tabgraph.data.schema import canonical_text
from tabgraph.errors import InputError
from tabgraph.families import load_model
from tabgraph.io.ids import id_columns, id_schema
from tabgraph.io.read import scan_table
from tabgraph.model.model import Model
from tabgraph.tracking.erasure import erase_from_databases, erase_from_runs
from tabgraph.tracking.job import Job, Outcome
from tabgraph.tracking.kept import forget_removed
from tabgraph.tracking.publishing import derived, register
from tabgraph.tracking.registry import RECORD, SETTINGS, Registry, Version
from tabgraph.tracking.removals import (
    cleared_of,
    model_holding,
    record_removal,
    removed_keys,
    stamp_of,
)
from tabgraph.tracking.runs import recent_runs


def inherited_settings(name: str) -> dict[str, Any]:
    """The settings of the latest version that a command on its model needs again."""
    registry = Registry(name)
    if not (versions := registry.versions()) and recent_runs(name, count=1):
        return {}  # Its first night has failed, and may have left caches.
    latest = (versions or [registry.required_champion()])[0]
    settings = latest.logged(SETTINGS)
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
    if len(keys):
        record_removal(job.name, job.run.id, column, keys)
    job = replace(job, removals=stamp_of(removed_keys(job.name)))
    promoted = _promote(job, champion, champion.replaced)
    forget_removed(job.name)
    reason = f"{counted(len(keys), 'key')} removed for good, of which the champion held {held:,}."
    return job.conclude("removed", reason, promoted.number)


def versions_with_removed_rows(name: str) -> list[Version]:
    removed = removed_keys(name)
    versions = Registry(name).versions() if removed else []
    return [version for version in versions if model_holding(version, removed)]


def purge(job: Job) -> Outcome:
    """Delete every version that still holds a removed row, and erase its key everywhere else."""
    removed, champion = removed_keys(job.name), job.incumbent and job.incumbent.number
    versions, reports = versions_with_removed_rows(job.name), 0
    job.registry.delete_unregistered(whole_too=bool(removed))
    # The others go first, to make room for the champion's copy.
    for version in sorted(versions, key=lambda version: version.number == champion):
        if version.number == champion:
            _promote(job, version, job.registry.version(version.number).replaced)
        job.registry.delete(version)
    if removed:
        for version in job.registry.versions():
            if (record := version.record()) is not None:
                file = job.workspace.scratch() / RECORD
                rows_not_removed(record, removed).write_parquet(file)
                version.replace_record(file)
        forget_removed(job.name)
        reports = erase_from_runs(job.name, removed)
        erase_from_databases(job.name, removed)
    job.workspace.clear()
    numbers = ", ".join(str(version.number) for version in reversed(versions)) or "none"
    also = f", and {reports} of the reports" * bool(reports)
    return job.conclude("purged", f"The caches are deleted{also}. Versions deleted: {numbers}.")


def _promote(job: Job, version: Version, replaced: int | None) -> Version:
    """A version that holds removed rows is never champion: a copy without them is."""
    removed = removed_keys(job.name)
    if model := model_holding(version, removed):
        model = cleared_of(model, removed)
        saved = derived(job, model, version)
        reason = f"Version {version.number}, without the removed rows."
        version = register(
            job, model, saved, version.record(), inputs=version.inputs, reason=reason
        )
    else:
        load_model(version.folder())  # A damaged version must not become the champion.
    job.promote(version, replaced)
    return version
