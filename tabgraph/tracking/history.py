"""A model's nights, read back from its runs."""

from datetime import UTC, datetime

from tabgraph.report.history import PastNight
from tabgraph.tracking.runs import recent_runs

SHOWN_NIGHTS = 30


def history(name: str) -> list[PastNight]:
    """The latest trainings, oldest first."""
    nights = []
    for run in reversed(recent_runs(name, "tags.`tabgraph.kind` = 'train'", SHOWN_NIGHTS)):
        tags, metrics = run.data.tags, run.data.metrics
        night = PastNight(
            began=datetime.fromtimestamp(run.info.start_time / 1000, UTC),
            outcome=tags.get("tabgraph.outcome", "unfinished"),
            version=tags.get("tabgraph.model_version", ""),
            rows=metrics.get("rows"),
            held_out_loss=metrics.get("gate_challenger_loss"),
            real_loss=metrics.get("production_loss"),
            labelled_rows=metrics.get("production_rows"),
            coverage=metrics.get("production_coverage"),
        )
        nights.append(night)
    return nights
