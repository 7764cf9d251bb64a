"""Where state lives, and the libraries' settings. A value that the user has set always wins."""

import atexit
import gc
import hashlib
import os
from contextlib import suppress
from functools import cache
from pathlib import Path

from tabgraph.runtime.privacy import keep_private

_NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
}
_QUIET_MLFLOW = {
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
}
_NO_NOISE = _QUIET_MLFLOW | {
    "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL",
    "PREFECT_INTERNAL_LOGGING_LEVEL": "CRITICAL",
    "MLFLOW_LOGGING_LEVEL": "ERROR",
    "DASK_LOGGING__DISTRIBUTED": "critical",
}


def home() -> Path:
    """The state folder. It holds rows, so whoever asks for it makes it private first."""
    folder = Path(os.environ.get("TABGRAPH_HOME") or "~/.tabgraph").expanduser().absolute()
    with suppress(OSError):  # A command that keeps no state needs no folder.
        folder.mkdir(0o700, parents=True, exist_ok=True)
        keep_private(folder)
        if folder.stat().st_mode & 0o001:  # It is not ours to close, but what we put there is.
            for part in (folder / name for name in ("artifacts", "prefect", "work")):
                part.mkdir(0o700, exist_ok=True)
                keep_private(part)
    return folder


@cache
def code_version() -> str:
    """A digest of tabgraph's source, less the flows and tasks, which a clone has as links."""
    package = Path(__file__).parents[1]
    sources = (f for f in sorted(package.rglob("*.py")) if f.parent.name not in ("flows", "tasks"))
    return hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest()[:20]


def embedded_mlflow_uri() -> str:
    return f"sqlite:///{home() / 'mlflow.db'}"


def switch_off_telemetry() -> None:
    _set_defaults(_NO_TELEMETRY)


def silence_mlflow() -> None:
    _set_defaults(_QUIET_MLFLOW)


def configure_libraries() -> None:
    """For a process that is tabgraph's own. The libraries read these as they are imported."""
    _set_defaults(_NO_TELEMETRY | _NO_NOISE)
    # Absolute, for scheduled runs, which start in another folder.
    os.environ["TABGRAPH_HOME"] = str(home())
    if "PREFECT_HOME" not in os.environ:
        # The user's Prefect profile may name a server, so it is still read.
        profiles = Path("~/.prefect/profiles.toml").expanduser()
        _set_defaults(
            {"PREFECT_HOME": str(home() / "prefect"), "PREFECT_PROFILES_PATH": str(profiles)}
        )


def collect_garbage_rarely() -> None:
    """The libraries make millions of lasting objects. Scanning them is a quarter of a start."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


def _set_defaults(values: dict[str, str]) -> None:
    for name, value in values.items():
        os.environ.setdefault(name, value)
