"""Keeping a registered model's champion loaded, as its alias moves."""

import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from tabgraph.errors import InputError
from tabgraph.families import load_model
from tabgraph.model.predictor import Predictor
from tabgraph.runtime.console import say
from tabgraph.runtime.faults import described
from tabgraph.tracking.registry import Registry, Version


@dataclass(frozen=True)
class Loaded:
    version: Version
    model: Predictor


class Follower:
    """`current` changes only to a version that has loaded and answered, so it always works."""

    def __init__(self, name: str) -> None:
        self.registry = Registry(name)
        self.current = _loaded(self.registry.required_champion())
        self.problem = ""  # why `current` may not be the champion

    def refresh(self) -> None:
        """Load the champion if it is another. No fault is raised."""
        problem = "The registry names no champion, or cannot be reached."
        try:
            if not (champion := self.registry.champion()):
                raise InputError("The alias is gone.")
            if champion.source != self.current.version.source:
                problem = f"Version {champion.number} will not load."
                self.current = _loaded(champion)
                _log(f"Now serving version {champion.number}.")
            self.problem = ""
        except Exception as error:
            if problem != self.problem:
                staying = f"Still serving version {self.current.version.number}."
                _log(f"{problem} {staying} {described(error)}")
            self.problem = problem

    @contextmanager
    def following(self, seconds: float) -> Iterator[None]:
        """Refresh at this interval, for the length of the block."""
        stopped = threading.Event()

        def follow() -> None:
            while not stopped.wait(seconds):
                self.refresh()

        threading.Thread(target=follow, daemon=True).start()
        try:
            yield
        finally:
            stopped.set()


def _loaded(version: Version) -> Loaded:
    # The copy is deleted at once, so that no removed row outlasts its version on this machine.
    # The system keeps a file that is mapped for as long as the model lives.
    with tempfile.TemporaryDirectory(prefix="tabgraph-", ignore_cleanup_errors=True) as folder:
        model = load_model(version.download(Path(folder)))
        model.warm_up()
    return Loaded(version, model)


def _log(line: str) -> None:
    say(f"{datetime.now():%F %T} {line}")
