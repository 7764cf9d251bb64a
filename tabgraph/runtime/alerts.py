"""Telling someone that a run went wrong."""

import json
import re
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager

from tabgraph.config import Settings
from tabgraph.errors import InputError
from tabgraph.runtime.console import say


def alert(settings: Settings, model: str, outcome: str, reason: str) -> None:
    """Post to the webhook, if there is one. Its URL is a secret, so no message shows it."""
    if settings.webhook is None:
        return
    # Chat services show `text`, and would read <...> in a column's name as a mention or a link.
    text = f"tabgraph {model}: {outcome}. {reason}"
    text = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    body = json.dumps({"model": model, "outcome": outcome, "reason": reason, "text": text})
    try:
        request = urllib.request.Request(
            settings.webhook.get_secret_value(), body.encode(), {"Content-Type": "application/json"}
        )
        urllib.request.urlopen(request, timeout=10).close()
    except Exception as error:
        say(f"The webhook could not be called ({type(error).__name__}).")


@contextmanager
def alerting(settings: Settings, model: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        alert(settings, model, "failed", described(error))
        raise


def is_bug(error: Exception) -> bool:
    """Whether a traceback would help: it does not with a mistake, a disk or a server."""
    outside = type(error).__module__.startswith(("mlflow", "httpx", "distributed", "sqlalchemy"))
    return not (outside or isinstance(error, InputError | OSError) or is_full_disk(error))


def is_full_disk(error: BaseException) -> bool:
    """polars, torch and SQLite wrap it in errors of their own, and numpy reports a short write."""
    signs = r"No space left on device|disk is full|quota exceeded|\d+ requested and \d+ written"
    cause = error.__cause__ or error.__context__
    return bool(re.search(signs, str(error)) or (cause and is_full_disk(cause)))


def described(error: BaseException) -> str:
    if is_full_disk(error):
        return "The disk is full. Free some space and run again: finished work is kept."
    line = str(error).strip().partition("\n")[0]
    plain = isinstance(error, InputError | OSError)
    return line if plain else f"{type(error).__name__}: {line}"
