"""One attempt to change a registered model: its lock, its MLflow run, and how it ends."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from tabgraph.config import Settings
from tabgraph.families import Family, family_of, load_model
from tabgraph.pipeline.trained import Champion, Scores
from tabgraph.pipeline.workspace import Workspace
from tabgraph.runtime.alerts import alert, alerting
from tabgraph.tracking.lineage import log_dataset
from tabgraph.tracking.registry import Registry
from tabgraph.tracking.runs import Run, recent_runs

State = Literal["promoted", "skipped", "rejected", "stopped", "removed", "purged"]
_TRAINING = ("train", "tune", "backtest")


@dataclass(frozen=True)
class Outcome:
    model: str
    run_id: str
    state: State
    reason: str
    version: int | None = None
    scores: Scores | None = None
    report: str | None = None  # its address

    @property
    def refused(self) -> bool:
        return self.state in ("rejected", "stopped")


class Refused(Exception):
    """How a flow ends when the checks stop it or the gate rejects its model."""

    def __init__(self, outcome: Outcome) -> None:
        super().__init__(outcome.reason)
        self.outcome = outcome


@dataclass(frozen=True)
class Job:
    name: str
    settings: Settings
    workspace: Workspace
    run: Run
    killed: list[Mapping[str, str]] = field(default_factory=list)
    """The tags of earlier runs that died without a word."""
    seconds: dict[str, float] = field(default_factory=dict)

    @property
    def registry(self) -> Registry:
        return Registry(self.name)

    @property
    def family(self) -> Family:
        return family_of(self.settings)

    @cached_property
    def champion(self) -> Champion | None:
        """The champion as it was when it was first asked for."""
        version = self.registry.champion()
        return Champion(load_model(version.folder()), version.record()) if version else None

    @contextmanager
    def timed(self, step: str) -> Iterator[None]:
        start = time.monotonic()
        yield
        self.seconds[step] = time.monotonic() - start
        self.run.log_metrics({f"seconds_{step}": self.seconds[step]})

    def log_table(self, digest: str, rows: int, source: str | None = None) -> None:
        """Record the table that the run learns from, which by default is the settings' source."""
        source = source or str(self.settings.source)
        log_dataset(self.run.id, source, digest=digest, rows=rows, context="training")

    def conclude(self, state: State, reason: str, version: int | None = None) -> Outcome:
        outcome = Outcome(self.name, self.run.id, state, reason, version)
        self.run.end("FAILED" if outcome.refused else "FINISHED", state, reason, version)
        if outcome.refused:
            alert(self.settings, self.name, state, reason)
        elif state == "promoted" and self.settings.notify_promotions:
            alert(self.settings, self.name, state, f"Version {version} is the champion. {reason}")
        return outcome


@contextmanager
def started(kind: str, name: str, settings: Settings, **tags: str) -> Iterator[Job]:
    workspace = Workspace.of(settings, name)
    with alerting(settings, name), workspace.claimed():
        killed = _close_killed_runs(name, workspace)
        run = Run.start(name, kind, None, workspace=str(workspace.folder), **tags)
        with run.ended_on_error():
            run.log_json(settings.model_dump(mode="json"), "settings.json")
            if kind in _TRAINING:
                used = family_of(settings).settings_used(settings)
                run.log_settings(settings.only(*used, "source", "query", "window", "checks"))
            yield Job(name, settings, workspace, run, killed)


def _close_killed_runs(name: str, workspace: Workspace) -> list[Mapping[str, str]]:
    """With the lock in hand, a run of this workspace that is still running must be dead."""
    killed = [
        found
        for found in recent_runs(name, "attributes.status = 'RUNNING'")
        if found.data.tags.get("tabgraph.workspace") == str(workspace.folder)
        and found.info.lifecycle_stage == "active"
    ]
    for found in killed:
        run = Run(found.info.run_id)
        if all(version.run_id != run.id for version in Registry(name).versions()):
            run.delete_files()
        run.end("KILLED", "killed")
    return [found.data.tags for found in killed]
