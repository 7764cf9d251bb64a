"""Telling someone that a run went wrong."""

import json
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager

from tabgraph.config import Settings
from tabgraph.redaction import hidden
from tabgraph.runtime.console import say
from tabgraph.runtime.faults import described, errors_hidden


def alert(settings: Settings, model: str, outcome: str, reason: str) -> None:
    """Post to the webhook, if there is one. Its URL is a secret, so no message shows it."""
    if settings.webhook is None:
        return
    reason = hidden(reason)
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
    """Report the block's failure, unless a block inside it has."""
    try:
        with errors_hidden():
            yield
    except Exception as error:
        if not vars(error).get("is_reported"):
            alert(settings, model, "failed", described(error))
        vars(error)["is_reported"] = True
        raise
