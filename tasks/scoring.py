"""Scoring a table with the champion."""

from tabgraph.config import Settings
from tabgraph.config.run import ScoringSettings
from tabgraph.runtime.console import say, shown_progress
from tabgraph.tasks.retries import task
from tabgraph.tracking.registry import Registry
from tabgraph.tracking.scoring import score_table


@task
def score_with_champion(name: str, scoring: ScoringSettings, settings: Settings) -> int:
    champion = Registry(name).required_champion()
    with shown_progress("predict") as progress:
        saved = champion.folder()
        count = score_table(
            saved,
            scoring.source,
            scoring.query,
            out=scoring.out,
            settings=settings,
            progress=progress,
            accept_changes=scoring.accept_changes,
            escape_ids=scoring.escape_ids,
        )
    say(f"Version {champion.number} of {name} scored {count:,} rows into {scoring.out}.")
    return count
