"""Moving the alias by hand, and changing a champion's rows without training."""

from pathlib import Path
from typing import Any

import polars as pl

from tabgraph.data.folds import TEST, sides
from tabgraph.data.schema import canonical_text
from tabgraph.errors import InputError
from tabgraph.io.ids import id_columns, id_schema
from tabgraph.io.read import scan_table
from tabgraph.io.sources import scoring_rows
from tabgraph.model.loading import load_model
from tabgraph.model.model import Model
from tabgraph.pipeline.snapshot import without_removed
from tabgraph.recommend.model import Recommender
from tabgraph.tracking.gate import ENOUGH_ROWS, Verdict, judge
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
    crowned = _crown(job, version, champion.number if champion else None)
    return job.conclude("promoted", f"Version {number} was promoted by hand.", crowned.number)


def roll_back(job: Job) -> Outcome:
    champion = job.registry.required_champion()
    if champion.replaced is None:
        raise InputError(f"No earlier champion of {job.name!r} is left to roll back to.")
    earlier = job.registry.version(champion.replaced)
    # First, so that a night with the same table does not bring the same model back.
    job.registry.tag(champion, state="rolled back")
    crowned = _crown(job, earlier, earlier.replaced)
    reason = f"Rolled back from version {champion.number} to version {earlier.number}."
    return job.conclude("promoted", reason, crowned.number)


def add_rows(job: Job, source: str, query: str | None) -> Outcome:
    """New rows on the test side of the split stay out of the graph, for the gate to judge on."""
    version, removed = job.registry.required_champion(), removed_keys(job.name)
    champion = Model.load(version.folder())
    schema, scratch = champion.encoder.schema, job.workspace.scratch()
    scanned = scoring_rows(source, query, job.settings.read, schema, scratch)
    new = without_removed(scanned, removed).collect()
    if not len(champion.encoder.encode(new).labelled):
        raise InputError(f"None of the rows to add has a {champion.encoder.target.name!r}.")
    held_out = sides(new, champion.encoder, champion.settings.data) == TEST
    held_out &= ~champion.has_seen(new)
    challenger = champion.with_rows(new.filter(~held_out))

    trials = {"new": new.filter(held_out)}
    if job.workspace.holdout.exists():
        earlier = pl.read_parquet(job.workspace.holdout, glob=False).lazy()
        trials["earlier"] = without_removed(earlier, removed).collect()
    verdict = _judge_update(job, challenger, champion, trials)
    added = len(new) - int(held_out.sum())
    job.run.log_figures({"added_rows": added, "held_out_rows": held_out.sum()})
    reason = f"{added:,} rows added, {held_out.sum():,} held out. {verdict.reason}"
    verdict = Verdict(verdict.passed, reason, verdict.figures)
    # With its parent's fingerprint, a night on the unchanged table leaves the update in place.
    inputs = version.inputs if verdict.passed else ""
    return publish(job, _saved(job, challenger, version), inputs, verdict)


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
    crowned = _crown(job, champion, champion.replaced)
    reason = f"{len(keys):,} keys are removed for good; the champion held {held:,} of them."
    return job.conclude("removed", reason, crowned.number)


def versions_with_removed_rows(name: str) -> list[Version]:
    removed = removed_keys(name)
    versions = Registry(name).versions() if removed else []
    return [found for found in versions if _holds_removed(load_model(found.folder()), removed)]


def purge(job: Job) -> Outcome:
    """Delete the cached files, and every version that still holds a removed row."""
    champion = job.registry.required_champion()
    _crown(job, champion, champion.replaced)
    versions = versions_with_removed_rows(job.name)
    for version in versions:
        job.registry.delete(version)
    job.workspace.clear()
    numbers = ", ".join(str(version.number) for version in reversed(versions)) or "none"
    return job.conclude("purged", f"The caches are deleted. Versions deleted: {numbers}.")


def _crown(job: Job, version: Version, replaced: int | None) -> Version:
    """A version that holds removed rows is never champion: a copy without them is."""
    model, removed = load_model(version.folder()), removed_keys(job.name)
    if isinstance(model, Model) and _holds_removed(model, removed):
        if model.settings.data.key not in removed:
            raise InputError(f"Version {version.number} has no key to find the removed rows by.")
        saved = _saved(job, model.without_keys(removed[model.settings.data.key]), version)
        reason = f"Version {version.number}, without the removed rows."
        version = register(job, saved, inputs=version.inputs, reason=reason)
    job.registry.crown(version, replaced)
    return version


def _holds_removed(model: Model | Recommender, removed: dict[str, pl.Series]) -> bool:
    """A graph that knows its rows by another key, or by none, may hold any of them."""
    if not (removed and isinstance(model, Model) and model.graph):
        return False
    keys = removed.get(str(model.settings.data.key))
    return keys is None or bool(model.holds_keys(keys).any())


def _saved(job: Job, model: Model, parent: Version) -> Path:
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
        judge(challenger, champion, rows, None, job.settings.checks.loss_tolerance)
        for name, rows in unseen.items()
        if name == largest or len(rows) >= ENOUGH_ROWS
    ]
    return min(verdicts, key=lambda verdict: (verdict.passed, -verdict.figures["rows"]))
