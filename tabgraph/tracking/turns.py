"""Taking turns at a registered model, among all the machines that share an MLflow store.

A run claims the model with a tag, and then looks for other claims, so of two that start together at
least one sees the other. It changes the tag while it lives, so no two clocks are ever compared.
"""

import random
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from uuid import uuid4

from mlflow import entities
from mlflow.exceptions import MlflowException

from tabgraph.errors import Fault
from tabgraph.runtime.console import say
from tabgraph.tracking.runs import Run, recent_runs
from tabgraph.tracking.store import client

_BEAT_SECONDS = 30.0
_SILENT_SECONDS = 600.0  # after which a run is taken for dead
_LOOK_SECONDS = 5.0
_CLAIM = "tabgraph.claim"


@contextmanager
def turn(name: str, run: Run, seconds: float) -> Iterator[None]:
    """Wait up to so long for the model's other runs to end, and keep later ones out."""
    store, done = client(), threading.Event()

    def claim() -> None:
        store.set_tag(run.id, _CLAIM, uuid4().hex)

    def beat() -> None:
        while not done.wait(_BEAT_SECONDS):
            with suppress(MlflowException, OSError):
                claim()

    _wait(name, run, seconds, claim)
    (heart := threading.Thread(target=beat, daemon=True)).start()
    try:
        yield
    finally:
        done.set()
        heart.join()
        with suppress(MlflowException, OSError):  # A run that was hidden has no claim.
            run.tag(claim="")


def claiming_runs(name: str) -> list[entities.Run]:
    runs = recent_runs(name, f"tags.`{_CLAIM}` != ''")
    return [found for found in runs if found.info.lifecycle_stage == "active"]


def close_dead(dead: entities.Run) -> None:
    run = Run(dead.info.run_id)
    if dead.info.status == "RUNNING":
        run.end("KILLED", "killed")
    run.tag(claim="")


def _wait(name: str, run: Run, seconds: float, claim: Callable[[], None]) -> None:
    deadline, first_seen = time.monotonic() + seconds, dict[str, float]()
    while True:
        if not (others := claiming_runs(name)):
            claim()
            others = [found for found in claiming_runs(name) if found.info.run_id != run.id]
            if not others:
                return
            run.tag(claim="")
        who = f"A run of {name} on {others[0].data.tags.get('tabgraph.host')}"
        if not first_seen:
            say(f"Waiting. {who} has not ended.")
        now = time.monotonic()
        for other in others:
            if now > first_seen.setdefault(other.data.tags[_CLAIM], now) + _SILENT_SECONDS:
                close_dead(other)
        if now > deadline:
            raise Fault(f"{who} has not ended in {seconds:,.0f} seconds (wait_limit).")
        time.sleep(_LOOK_SECONDS * random.SystemRandom().uniform(0.5, 1.5))
