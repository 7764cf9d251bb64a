"""Scoring a table with the champion."""

from tabgraph.config import Settings
from tabgraph.config.run import ScoringSettings
from tabgraph.runtime.console import say
from tabgraph.tasks.retries import task
from tabgraph.tracking.scoring_run import Written, score_and_track


@task
def score_with_champion(name: str, scoring: ScoringSettings, settings: Settings) -> Written:
    written = score_and_track(name, scoring, settings)
    say(written.reason)
    return written
