"""Alerts that stop nothing: a source that stands still, rows that drift, a champion that decays."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from itertools import groupby

import polars as pl
from mlflow import entities

from tabgraph.config import Settings
from tabgraph.data.names import listed
from tabgraph.model.comparison import ENOUGH_ROWS
from tabgraph.model.predictor import Predictor
from tabgraph.report.run import NOTABLE_DRIFT
from tabgraph.runtime.alerts import alert, described
from tabgraph.runtime.console import say
from tabgraph.tracking.checks import Profile, drift
from tabgraph.tracking.registry import PROFILE, Version
from tabgraph.tracking.runs import Run, recent_runs

_ALERT = "tabgraph.alert."


def alerts_in(tags: Mapping[str, str]) -> list[str]:
    """The alerts that a run raised."""
    return [text for name, text in sorted(tags.items()) if name.startswith(_ALERT)]


def standing_alerts(name: str) -> list[str]:
    """The alerts of a model's latest training and its latest scoring."""
    latest = (run for kind in ("train", "score") for run in _runs_with_tables(name, kind, 1))
    return [text for run in latest for text in alerts_in(run.data.tags)]


def _runs_with_tables(name: str, kind: str, count: int) -> list[entities.Run]:
    where = f"tags.`tabgraph.kind` = '{kind}' AND tags.`tabgraph.data_fingerprint` != ''"
    return recent_runs(name, where, count)


@contextmanager
def without_failing(what: str) -> Iterator[None]:
    """For work that only watches, and so must not fail the run that it watches."""
    try:
        yield
    except Exception as error:
        say(f"{what} {described(error)}")


@dataclass(frozen=True)
class Monitor:
    """Watches one run of a model, beside the earlier runs of its kind: "train" or "score"."""

    name: str
    kind: str
    run: Run
    settings: Settings

    @cached_property
    def _earlier(self) -> list[entities.Run]:
        """Those that read their table, newest first."""
        runs = _runs_with_tables(self.name, self.kind, 200)
        return [run for run in runs if run.info.run_id != self.run.id]

    def alert(self, outcome: str, reason: str) -> None:
        """Note it on the run, and call the webhook unless the run before said the very same."""
        say(reason)
        self.run.tag(**{f"alert.{outcome}": reason})
        if not any(reason in alerts_in(run.data.tags) for run in self._earlier[:1]):
            alert(self.settings, self.name, outcome, reason)

    def check_source(self, content: str) -> None:
        """Alert if the table has stood still for some runs, and for longer than it ever has."""
        stretches = groupby(self._earlier, lambda run: run.data.tags["tabgraph.data_fingerprint"])
        past = [(digest, list(runs)) for digest, runs in stretches]
        if len(past) < 2 or past[0][0] != content:
            return
        # The oldest stretch may be from before the source went live, and sets no pace.
        still, usual = past[0][1], max((len(runs) for _, runs in past[1:-1]), default=0)
        if len(still) >= max(self.settings.checks.stale_nights, usual):
            since = datetime.fromtimestamp(still[-1].info.start_time / 1000, UTC)
            table = "The table to score" if self.kind == "score" else "The source"
            self.alert("stale", f"{table} has not changed since {since:%Y-%m-%d %H:%M} UTC.")

    def check_drift(self, version: Version, model: Predictor, rows: pl.DataFrame) -> None:
        """Alert if the rows being scored are unlike those that the version learned from."""
        if len(rows) < ENOUGH_ROWS:
            return
        inputs = set(model.schema.inputs) - {
            c.name for c in model.schema.columns if c.role == "time"
        }
        indexes = drift(Profile.model_validate(version.logged(PROFILE)).of(inputs), rows)
        self.run.log_metrics({"largest_drift": max(indexes.values(), default=0)})
        self.run.log_json({"drift": indexes}, "checks.json")
        limit = self.settings.checks.max_drift or NOTABLE_DRIFT
        if drifted := [name for name, index in indexes.items() if index > limit]:
            self.alert("drifted", f"The rows being scored have drifted in {listed(drifted)}.")
