"""Where a run came from, in the fields that MLflow's pages show: its code and its table."""

import getpass
import json
import subprocess
from contextlib import suppress
from pathlib import Path

from mlflow.entities import Dataset, DatasetInput, InputTag

from tabgraph.config.run import default_name
from tabgraph.io.sources import is_local
from tabgraph.redaction import redacted
from tabgraph.tracking.store import client


def origin(command: str) -> dict[str, str]:
    """The tags that say who ran what, and at which commit of the working folder."""
    tags = {"mlflow.source.name": f"tabgraph {command}", "mlflow.source.type": "LOCAL"}
    with suppress(KeyError, OSError):  # A container's user may have no name.
        tags["mlflow.user"] = getpass.getuser()
    return tags | git_commit(Path())


def git_commit(folder: Path) -> dict[str, str]:
    """The tag for the commit of the repository that holds the folder, if any does."""
    with suppress(OSError, subprocess.SubprocessError):
        command = ["git", "rev-parse", "--verify", "HEAD"]
        found = subprocess.run(command, cwd=folder, capture_output=True, check=True, timeout=10)
        return {"mlflow.source.git.commit": found.stdout.decode().strip()}
    return {}


def log_dataset(run_id: str, source: str, *, digest: str, rows: int, context: str) -> None:
    """Record the table that a run read, by its address less any password."""
    kind = "local" if is_local(source) else source.partition("://")[0]
    dataset = Dataset(
        name=default_name(source, ""),
        digest=digest,
        source_type=kind,
        source=json.dumps({"uri": redacted(source)}),
        profile=json.dumps({"num_rows": rows}),
    )
    client().log_inputs(run_id, [DatasetInput(dataset, [InputTag("mlflow.data.context", context)])])
    client().set_tag(run_id, "tabgraph.data_fingerprint", digest)
    client().log_metric(run_id, "rows", rows)
