"""One attempt to change a registered model: its lock, its MLflow run, and how it ends."""

import socket
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from tabgraph.config import Settings
from tabgraph.errors import Fault
from tabgraph.families import Family, family_of, load_model
from tabgraph.pipeline.trained import Champion, Scores
from tabgraph.pipeline.workspace import Workspace
from tabgraph.runtime.alerts import alert, alerting
from tabgraph.tracking.lineage import log_dataset
from tabgraph.tracking.registry import SETTINGS, Registry, Version
from tabgraph.tracking.removals import removed_keys, stamp_of
from tabgraph.tracking.runs import Run, recent_runs
from tabgraph.tracking.store import client
from tabgraph.tracking.turns import claiming_runs, close_dead, turn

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
    incumbent: Version | None  # the champion when its turn came
    removals: str  # the stamp of the removals that it works with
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
        version = self.incumbent
        return Champion(load_model(version.folder()), version.record()) if version else None

    def promote(self, version: Version, replaced: int | None) -> None:
        """Move the alias, if the champion and the removals are those that the job began with."""
        self.confirm(version)
        self.registry.promote(version, replaced)

    def confirm(self, promoted: Version | None = None) -> None:
        """Stop if the model has changed behind the job's back. It may have `promoted` already."""
        now, *ours = (v and v.number for v in (self.registry.champion(), self.incumbent, promoted))
        if now not in (ours if promoted else ours[:1]):
            change = "The champion was changed"
        elif stamp_of(removed_keys(self.name)) != self.removals:
            change = "Rows were removed"
        elif client().get_run(self.run.id).info.status == "KILLED":
            change = "Another machine took this one for dead"
        else:
            return
        raise Fault(f"{change} during this run, so it promoted nothing. Run it again.")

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
    """Wait for the model's other runs, here and on other machines, and start one."""
    workspace, registry = Workspace.of(settings, name), Registry(name)
    with alerting(settings, name), workspace.claimed(settings.wait_limit):
        # First, as it turns older removals into digests before any run's files are deleted.
        removed_keys(name)
        killed = _close_killed_runs(name, workspace)
        tags |= {"workspace": str(workspace.folder), "place": workspace.identity()}
        run = Run.start(name, kind, None, host=socket.gethostname(), **tags)
        with run.ended_on_error(), turn(name, run, settings.wait_limit):
            run.tag(removals=(removals := stamp_of(removed_keys(name))))
            run.log_json(settings.model_dump(mode="json"), SETTINGS)
            if kind in _TRAINING:
                used = family_of(settings).settings_used(settings)
                run.log_settings(settings.only(*used, "source", "query", "window", "checks"))
            yield Job(name, settings, workspace, run, registry.champion(), removals, killed)


def _close_killed_runs(name: str, workspace: Workspace) -> list[Mapping[str, str]]:
    """With the lock in hand, a run of this very folder that has not ended must be dead."""
    unended = (*recent_runs(name, "attributes.status = 'RUNNING'"), *claiming_runs(name))
    killed = {
        found.info.run_id: found
        for found in unended
        if found.data.tags.get("tabgraph.place") == workspace.identity()
        and found.info.lifecycle_stage == "active"
    }
    for run_id, found in killed.items():
        registered = any(version.run_id == run_id for version in Registry(name).versions())
        if found.info.status == "RUNNING" and not registered:
            Run(run_id).delete_files()
        close_dead(found)
    return [found.data.tags for found in killed.values()]
