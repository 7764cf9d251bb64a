"""Each version's real loss, on the rows that it scored and whose labels have since arrived."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from mlflow import entities

from tabgraph.model.comparison import ENOUGH_ROWS, Comparison
from tabgraph.pipeline.snapshot import Snapshot
from tabgraph.tracking.job import Job
from tabgraph.tracking.kept import keeping_runs, kept_by
from tabgraph.tracking.monitoring import Monitor
from tabgraph.tracking.registry import Version
from tabgraph.tracking.runs import Run, recent_runs
from tabgraph.tracking.store import client

_RECENT_ROWS = 500


@dataclass(frozen=True)
class Production:
    """What a version's run has logged of its life in production."""

    version: int
    measure: str
    rows: int
    loss: float
    expected: float | None
    coverage: float | None
    expected_coverage: float | None

    def __str__(self) -> str:
        expected = "" if self.expected is None else f" (expected {self.expected:.4g})"
        held = "" if self.coverage is None else f"; its intervals held {self.coverage:.1%}"
        held += (
            "" if self.expected_coverage is None else f" (expected {self.expected_coverage:.1%})"
        )
        found = f"{self.measure} {self.loss:.4g}{expected} on {self.rows:,} labelled rows"
        return f"version {self.version}: {found}{held}"


def in_production(name: str, count: int) -> list[Production]:
    """The newest versions whose scores have met their labels."""
    return [
        Production(
            version=int(run.data.tags["tabgraph.production_version"]),
            measure=run.data.tags["tabgraph.measure"],
            rows=int(run.data.metrics["production_rows"]),
            loss=run.data.metrics["production_loss"],
            expected=run.data.metrics.get("expected_loss"),
            coverage=run.data.metrics.get("production_coverage"),
            expected_coverage=run.data.metrics.get("expected_coverage"),
        )
        for run in recent_runs(name, "metrics.production_rows > 0", count)
    ]


def expectation(version: Version) -> dict[str, float]:
    """A version's held-out loss and its standard error, as metrics for a run that scores."""
    if (record := version.record()) is not None and len(record):
        found = _against(record["loss"].to_numpy(), record["digest"].to_numpy(), 0.0)
        return {"expected_loss": found.ours, "expected_loss_error": found.error}
    gated = client().get_run(version.run_id).data.metrics.get("gate_challenger_loss")
    return {} if gated is None else {"expected_loss": gated, "expected_loss_error": 0.0}


def join_labels(job: Job, table: Snapshot, monitor: Monitor) -> None:
    """Log each version's real loss in its own run, and alert if the one in use has decayed.

    Labels lag, so a new champion has none. Until it has, the last version that has is judged.
    """
    champion, is_judged = job.registry.champion(), False
    for run, measure, rows in _labelled(job.name, table):
        version, metrics = int(run.data.tags["tabgraph.scored_by"]), run.data.metrics
        _log(run, measure, rows)
        if is_judged or len(rows) < ENOUGH_ROWS:
            continue
        is_judged = True
        if found := _decay(rows, metrics, job.settings.checks.max_decay):
            who = "the champion" if champion and champion.number == version else "a recent champion"
            monitor.alert(
                "decayed",
                f"Version {version}, {who}, has decayed: its {measure} is {found.ours:.4g} on "
                f"{found.rows:,} rows that it scored, against an expected {found.theirs:.4g}.",
            )


def _labelled(name: str, table: Snapshot) -> Iterator[tuple[entities.Run, str, pl.DataFrame]]:
    """Each version's latest scoring run, its measure and its rows' losses; last to score first.

    A row that a version scored again counts once, by its first score.
    """
    versions: dict[str, list[entities.Run]] = defaultdict(list)
    for run in keeping_runs(name):
        if run.info.lifecycle_stage == "active":
            versions[run.data.tags["tabgraph.version_run"]].append(run)
    labels: dict[object, pl.DataFrame | None] = {}
    for runs in versions.values():
        losses = []
        for batch, run in enumerate(reversed(runs)):
            kept = kept_by(run.info.run_id)
            if (columns := (kept.key, kept.time, kept.task.target.name)) not in labels:
                labels[columns] = kept.labels(table)
            if (known := labels[columns]) is not None:
                asked = pl.lit(run.data.metrics.get("expected_coverage"), pl.Float64)
                losses.append(kept.losses(known).with_columns(batch=batch, asked=asked))
        if any(map(len, losses)):
            rows = pl.concat(losses).unique(
                ["match", "label_time"], keep="first", maintain_order=True
            )
            yield runs[0], kept.task.loss_name, rows


def _log(scoring: entities.Run, measure: str, rows: pl.DataFrame) -> None:
    """Add a step to the version's metrics, if they have changed."""
    trained = client().get_run(scoring.data.tags["tabgraph.version_run"])
    metrics = {
        "production_loss": rows["loss"].to_numpy().mean(),
        "production_rows": len(rows),
        "production_coverage": rows["covered"].mean(),
        "expected_coverage": rows["asked"].mean(),
        "expected_loss": scoring.data.metrics.get("expected_loss"),
    }
    known = {name: value for name, value in metrics.items() if value is not None}
    before = [trained.data.metrics.get(name, np.nan) for name in known]
    if trained.info.lifecycle_stage == "active" and not np.allclose(
        before, [*known.values()], atol=0
    ):
        run = Run(trained.info.run_id)
        run.tag(measure=measure, production_version=scoring.data.tags["tabgraph.scored_by"])
        run.log_metrics(known, step=len(client().get_metric_history(run.id, "production_rows")))


def _decay(
    rows: pl.DataFrame, expected: Mapping[str, float], tolerance: float
) -> Comparison | None:
    """Look at the latest batches, which a long good past would hide, and then at all."""
    if "expected_loss_error" not in expected:
        return None
    recent = rows.filter(pl.col("batch") >= rows["batch"].tail(_RECENT_ROWS)[0])
    for part in (recent, rows):
        found = _against(
            part["loss"].to_numpy(), part["match"].to_numpy(), expected["expected_loss"]
        )
        # The two losses are from different rows, so their errors add.
        found = replace(found, error=float(np.hypot(found.error, expected["expected_loss_error"])))
        if found.standing == "worse" and -found.gain > tolerance * found.theirs:
            return found
    return None


def _against(losses: np.ndarray, keys: np.ndarray, level: float) -> Comparison:
    return Comparison.of(losses, np.full(len(losses), level), np.ones(len(losses)), keys)
