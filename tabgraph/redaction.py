"""Hiding secrets in text that leaves the program: the console, the webhook, MLflow and Prefect."""

import os
import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, TextIO
from urllib.parse import quote, unquote

HIDDEN = "***"
_SHORTEST = 8  # A shorter secret may be a common word, and is hidden only inside its address.
_SECRET_NAME = r"(?:password|passwd|secret|token|signature|credential|api_?key|\bsig)"
_PASSWORD = re.compile(r"(\w:/+[^\s:/@]*:)(?!\d+/)\S*@")
_PARAMETER = re.compile(rf"(?i)({_SECRET_NAME}=)[^\s&'\"]+")
_LIBRARIES = re.compile(r"(?i)(aws|dask|mlflow|prefect|tabgraph)_|pg|\w+_proxy$")
_SECRET_VARIABLE = re.compile(r"(PASSWORD|TOKEN|_KEY|_KEY_ID|AUTH_STRING)$")

_known: dict[str, str] = {}  # each secret, and what is shown in its place


def redacted(address: str) -> str:
    """An address less what it can carry of a secret: its password and its query string."""
    if "://" not in address:
        return address
    if re.search(r"\?.*@", address):  # The ? may be in the password, or the @ in the query.
        return re.sub(r"(://[^:?]*[:?]).*", rf"\1{HIDDEN}", address)
    address = re.sub(r"(://[^:/@]*:).*@|^(https?://)[^/]*@", rf"\1\2{HIDDEN}@", address)
    # In S3 a ? may be part of a glob.
    query = r"\?[\w.%-]+=.*" if address.startswith("s3://") else r"\?.*"
    return re.sub(query, f"?{HIDDEN}", address)


def noted(address: str) -> str:
    """Learn an address's secrets, so that `hidden` finds them out of their place too."""
    _known.update(_secrets_in(address))
    return address


def note_webhook(url: str) -> None:
    """A webhook is a secret as a whole."""
    _known.update(_spellings([noted(url), re.sub(r"^\w+://[^/]*", "", url)]))


def hidden(text: str) -> str:
    """The text less every secret that is known, and whatever is written as secrets are."""
    known = dict(_known)
    for name in filter(_LIBRARIES.match, list(os.environ)):
        value = os.environ.get(name, "")
        known |= _spellings([value]) if _SECRET_VARIABLE.search(name) else _secrets_in(value)
    for secret in sorted(filter(text.__contains__, known), key=len, reverse=True):
        # The password "postgres" is no reason to garble "postgresql".
        whole = rf"\b{secret}\b" if secret.isalpha() else re.escape(secret)
        text = known[secret].join(re.split(whole, text))
    return _PARAMETER.sub(rf"\1{HIDDEN}", _PASSWORD.sub(rf"\1{HIDDEN}@", text))


class Hiding:
    """A stream that hides secrets as they are written, whichever library writes them."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        # click writes bytes to find out what kind of stream it has.
        return self._stream.write(hidden(text) if isinstance(text, str) else text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@lru_cache(maxsize=256)
def _secrets_in(address: str) -> dict[str, str]:
    if (shown := redacted(address)) == address:
        return {}
    secrets = re.findall(r"://(?:[^:/@]*:)(.*)@", address)
    secrets += re.findall(r"^https?://([^:/@]*)@", address)
    secrets += re.findall(rf"(?i){_SECRET_NAME}=([^&]*)", address)
    # A library that splits the address elsewhere would show a part of one.
    parts = [part for secret in secrets for part in re.split("[@/?#]", secret)]
    return _spellings(secrets + parts) | {address: shown}


def _spellings(secrets: Iterable[str]) -> dict[str, str]:
    spelt = (text for secret in secrets for text in (secret, unquote(secret), quote(secret, "")))
    return {text: HIDDEN for text in spelt if len(text) >= _SHORTEST}
