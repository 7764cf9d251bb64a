"""Telling errors apart, and putting one into a line that holds no secret."""

import errno
import re
import traceback
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager

from tabgraph.errors import Fault, InputError
from tabgraph.redaction import hidden

_PASSING = {errno.EIO, errno.ESTALE, errno.EAGAIN, errno.EHOSTUNREACH, errno.ENETUNREACH}
_OUTSIDE = ("mlflow", "httpx", "distributed", "sqlalchemy", "sqlite3")


def is_bug(error: Exception) -> bool:
    """Whether a traceback would help: it does not with a mistake, a disk or a server."""
    plain = isinstance(error, InputError | OSError | Fault)
    return not (plain or type(error).__module__.startswith(_OUTSIDE) or is_full_disk(error))


def is_full_disk(error: BaseException) -> bool:
    """polars, torch and SQLite wrap it in errors of their own, and numpy reports a short write."""
    signs = r"No space left on device|disk is full|quota exceeded|\d+ requested and \d+ written"
    return any(re.search(signs, str(link)) for link in _chain(error))


def is_transient(error: object) -> bool:
    """Whether trying again may help: after a lost connection or worker, but not a full disk."""
    if not isinstance(error, BaseException) or isinstance(error, InputError | Fault):
        return False
    if isinstance(error, OSError):
        # Dask and requests raise a bare OSError when a peer is gone.
        network = isinstance(error, ConnectionError | TimeoutError) or error.errno is None
        return not is_full_disk(error) and (network or error.errno in _PASSING)
    if type(error).__module__.startswith("mlflow"):
        return isinstance(error.__context__, OSError) and is_transient(error.__context__)
    if code := re.search(r"\(os error (\d+)\)", str(error)):  # as polars and safetensors word it
        return int(code[1]) in _PASSING
    return isinstance(error, CancelledError) or type(error).__name__ == "KilledWorker"


def described(error: BaseException) -> str:
    if is_full_disk(error):
        return "The disk is full. Free some space and run again: finished work is kept."
    line = hidden(str(error)).strip().partition("\n")[0]
    plain = isinstance(error, InputError | OSError | Fault)
    return line if plain else f"{type(error).__name__}: {line}"


@contextmanager
def errors_hidden() -> Iterator[None]:
    """Replace an error that would show a secret, or whose causes would, by one of its kind."""
    try:
        yield
    except Exception as error:
        shown = traceback.TracebackException.from_exception(error, limit=0)
        if hidden(messages := "".join(shown.format())) == messages:
            raise
        kind: type[Exception] = ConnectionError if is_transient(error) else Fault
        if isinstance(error, InputError) or is_bug(error):
            kind = RuntimeError if is_bug(error) else InputError
        clean = kind(described(error))
        clean.add_note(hidden("".join(traceback.format_exception(error))))
        raise clean from None


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__
