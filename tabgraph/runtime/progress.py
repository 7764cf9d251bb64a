"""How a stage tells its caller how far it has come."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import copy_context
from dataclasses import dataclass
from pathlib import Path

type Progress = Callable[[str, float], None]
"""Takes the name of the work, and the share of it that is done."""


def silent(name: str, done: float) -> None:
    """Report nothing."""


@dataclass
class Meter:
    """Progress that another process can read: a file with a byte for each percent."""

    file: Path
    percent: int = 0

    def __call__(self, done: float) -> None:
        if int(100 * done) != self.percent:
            self.percent = int(100 * done)
            os.truncate(self.file, self.percent)


@contextmanager
def relayed(meters: list[Meter], name: str, progress: Progress) -> Iterator[None]:
    """Report the meters' mean for the length of the block."""
    ended = threading.Event()

    def relay() -> None:
        while not ended.wait(0.5):
            progress(name, sum(meter.file.stat().st_size for meter in meters) / len(meters) / 100)

    for meter in meters:
        meter.file.write_bytes(b"")
    (thread := threading.Thread(target=copy_context().run, args=[relay], daemon=True)).start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
