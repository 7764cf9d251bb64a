"""Scoring with a registered version as an MLflow run, which keeps a sample for its labels."""

from dataclasses import dataclass

import numpy as np

from tabgraph.config import Settings
from tabgraph.config.run import ScoringSettings
from tabgraph.data.names import counted
from tabgraph.data.rows import subset
from tabgraph.families import FAMILIES
from tabgraph.io.selecting import rows_at
from tabgraph.runtime.console import say
from tabgraph.tracking import kept
from tabgraph.tracking.lineage import log_dataset
from tabgraph.tracking.monitoring import Monitor, without_failing
from tabgraph.tracking.production import expectation
from tabgraph.tracking.registry import Registry, Version
from tabgraph.tracking.removals import removed_keys
from tabgraph.tracking.runs import Run, recent_runs
from tabgraph.tracking.scoring import Scored, scored


@dataclass(frozen=True)
class Written:
    version: int
    count: int
    reason: str


def score_and_track(
    name: str,
    scoring: ScoringSettings,
    settings: Settings,
    number: int | None = None,
    *,
    unfamiliarity: bool = False,
) -> Written:
    """Score with that version, or else the champion. The scores carry its number and the time."""
    version = Registry(name).chosen(number)
    run = Run.start(name, "score", scored_by=str(version.number), version_run=version.run_id)
    with run.ended_on_error():
        run.log_settings({"scoring": scoring.model_dump(mode="json", exclude_defaults=True)})
        with scored(version.folder(), scoring, settings, unfamiliarity) as batch:
            place = batch.write(version.number)
            with without_failing("The scores are written, but could not be monitored."):
                _watch(Monitor(name, "score", run, settings), version, batch)
        rows = counted(batch.count, "row")
        reason = f"Version {version.number} of {name} scored {rows} into {place}."
        run.end("FINISHED", "scored", reason, version.number)
    return Written(version.number, batch.count, reason)


def _watch(monitor: Monitor, version: Version, batch: Scored) -> None:
    run, scoring = monitor.run, batch.scoring
    log_dataset(run.id, scoring.source, digest=batch.content, rows=batch.count, context="scoring")
    batches = _batches_to_keep(monitor, scoring)
    version.log_as_input(run)
    run.log_metrics(expectation(version))
    if scoring.interval:
        run.log_metrics({"expected_coverage": scoring.interval})
    monitor.check_source(batch.content)
    if batch.count:
        positions = subset(np.arange(batch.count), kept.KEPT_ROWS)
        rows, scores = (rows_at(batch.scan(kind), positions) for kind in ("rows", "scored"))
        monitor.check_drift(version, batch.model, rows)
        sample = FAMILIES[batch.model.family]().kept_scores(batch.model, rows, scores, scoring.key)
        if sample is None:
            say("No score is kept for its label: that takes a target, and a key among the rows.")
        elif batches and len((sample := sample.without(removed_keys(monitor.name))).frame):
            kept.keep(run, sample)
    kept.keep_newest(monitor.name, batches)


def _batches_to_keep(monitor: Monitor, scoring: ScoringSettings) -> int:
    """The setting, or else the last run's, whose samples a command by hand must not delete."""
    if "keep_batches" in scoring.model_fields_set or scoring.schedule:
        monitor.run.tag(keep_batches=str(scoring.keep_batches))
    last = recent_runs(monitor.name, "tags.`tabgraph.keep_batches` != ''", 1)
    return int(last[0].data.tags["tabgraph.keep_batches"]) if last else scoring.keep_batches
