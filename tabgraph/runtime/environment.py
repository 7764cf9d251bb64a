"""Where state lives, and the libraries' settings. A value that the user has set always wins."""

import atexit
import gc
import os
from contextlib import suppress
from pathlib import Path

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
    return Path(os.environ.get("TABGRAPH_HOME") or "~/.tabgraph").expanduser().absolute()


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
        with suppress(OSError):
            home().mkdir(parents=True, exist_ok=True)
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
