"""The Prefect server of a command: the user's, a running scheduler's, or one started for it."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker
from prefect.settings import PREFECT_API_URL, get_current_settings, temporary_settings

from tabgraph.runtime.environment import home
from tabgraph.runtime.locks import is_locked, locked
from tabgraph.runtime.tether import LOOPBACK, OWNERS_ONLY, reserved_port, tethered

_USUAL_PORT = 4200


def running_api() -> str | None:
    address = home() / "prefect" / "lasting-server"
    return get_current_settings().api.url or (
        address.read_text() if is_locked(_lock(address)) else None
    )


@contextmanager
def prefect_api(
    lasting: bool = False, meanwhile: Callable[[], object] = lambda: None
) -> Iterator[str]:
    """Point Prefect at a server, and yield its URL. `meanwhile` runs while a new one starts.

    Only a lasting server runs schedules, and is shared with other commands.
    """
    with ExitStack() as stack:
        # Two servers must not create the same database at once.
        with locked(home() / "prefect" / "starting"):
            if not (url := running_api()):
                port = stack.enter_context(reserved_port(_USUAL_PORT if lasting else 0))
                url = stack.enter_context(_own_server(port, lasting, meanwhile))
        stack.enter_context(temporary_settings({PREFECT_API_URL: url}))
        stack.callback(APILogWorker.drain_all, timeout=10)
        stack.callback(EventsWorker.drain_all, timeout=10)
        if LOOPBACK in url:
            os.environ["no_proxy"] = ",".join(filter(None, [_unproxied(), LOOPBACK]))
        yield url


@contextmanager
def _own_server(port: int, lasting: bool, meanwhile: Callable[[], object]) -> Iterator[str]:
    folder = home() / "prefect"
    origin = f"http://{LOOPBACK}:{port}"
    url = f"{origin}/api"
    environment = {
        "PREFECT_HOME": str(folder),
        "PREFECT_API_URL": url,
        "PREFECT_API_BLOCKS_REGISTER_ON_START": "false",
        "PREFECT_UI_STATIC_DIRECTORY": str(folder / "ui"),
        "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "WARNING",
        # By default any page open in a browser on this machine may call the API.
        "PREFECT_SERVER_CORS_ALLOWED_ORIGINS": origin,
    }
    if not lasting:
        environment |= {"PREFECT_UI_ENABLED": "false", "PREFECT__SERVER_EPHEMERAL": "1"}
    command = ["uvicorn", "--factory", "prefect.server.api.server:create_app", "--no-access-log"]
    command += ["--host", LOOPBACK, "--port", str(port), OWNERS_ONLY]
    with tethered(command, environment, folder / "server.log") as server, ExitStack() as stack:
        meanwhile()
        server.wait_for(f"{url}/health")
        if lasting:
            address = folder / "lasting-server"
            address.write_text(url)
            stack.enter_context(locked(_lock(address)))
        yield url


def _lock(address: Path) -> Path:
    return address.with_suffix(".lock")


def _unproxied() -> str:
    return os.environ.get("no_proxy") or os.environ.get("NO_PROXY", "")
