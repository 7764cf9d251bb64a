"""What a person sees of a run: bars on a terminal, plain lines in a log."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console

from tabgraph.redaction import hidden
from tabgraph.runtime.environment import silence_mlflow
from tabgraph.runtime.progress import Progress

_SECONDS_BETWEEN_LINES = 15

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
# Outside the tree of loggers, so that its lines reach only the handlers that are given to it.
run_log = logging.Logger("tabgraph", logging.INFO)


def say(line: str) -> None:
    console.print(line := hidden(line))
    run_log.info(line)


@contextmanager
def quietly(quiet: bool) -> Iterator[None]:
    """Print nothing for the length of the block, if asked. Prefect's log still gets every line."""
    before, console.quiet = console.quiet, console.quiet or quiet
    if quiet:
        silence_mlflow()
    try:
        yield
    finally:
        console.quiet = before


@contextmanager
def shown_progress(stage: str) -> Iterator[Progress]:
    if not console.is_terminal:
        yield _lines()
        return
    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TimeElapsedColumn(),
    )
    with bars.Progress(*columns, console=console, transient=True) as display:
        bar = display.add_task(stage, total=None)
        yield lambda work, share: display.update(bar, description=work, total=1, completed=share)


def _lines() -> Progress:
    last = time.monotonic()

    def write(work: str, share: float) -> None:
        nonlocal last
        if time.monotonic() > last + _SECONDS_BETWEEN_LINES:
            last = time.monotonic()
            say(f"{work}: {share:.0%}")

    return write
