"""Locks between processes. The system releases them when their holder dies, however it dies."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from tabgraph.errors import Fault

_WAIT_SECONDS = 900


@contextmanager
def locked(
    file: Path, seconds: float = _WAIT_SECONDS, on_wait: Callable[[], None] = lambda: None
) -> Iterator[None]:
    """Hold the lock for a block. `on_wait` is called first if another holds it."""
    if is_locked(file):
        on_wait()
    try:
        held = FileLock(file).acquire(seconds)
    except Timeout:
        raise Fault(f"Another process still holds {file}, after {seconds:,.0f} seconds.") from None
    with held:
        yield


def is_locked(file: Path) -> bool:
    try:
        with FileLock(file, timeout=0):
            return False
    except Timeout:
        return True
