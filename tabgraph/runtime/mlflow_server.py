"""MLflow's pages, for a store that has no server of its own."""

from collections.abc import Iterator
from contextlib import contextmanager

from tabgraph.runtime.environment import home
from tabgraph.runtime.tether import LOOPBACK, OWNERS_ONLY, Server, reserved_port, tethered


def ui_address() -> str:
    """Where the pages were last served."""
    file = home() / "ui-address"
    return file.read_text() if file.exists() else f"http://{LOOPBACK}:5000"


@contextmanager
def mlflow_ui(store: str, port: int) -> Iterator[Server]:
    """Start a server at `ui_address`, on another port if this one is in use."""
    environment = {
        "MLFLOW_BACKEND_STORE_URI": store,
        "MLFLOW_ARTIFACTS_DESTINATION": str(home() / "artifacts"),
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    with reserved_port(port) as port:
        command = ["mlflow", "server", "--host", LOOPBACK, "--port", str(port), "--workers", "1"]
        command.append(f"--uvicorn-opts={OWNERS_ONLY}")
        with tethered(command, environment, home() / "ui.log") as server:
            (home() / "ui-address").write_text(f"http://{LOOPBACK}:{port}")
            yield server
