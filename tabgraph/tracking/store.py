"""The MLflow store: the user's, or a SQLite file in tabgraph's home."""

import os
import re
from functools import cache
from pathlib import Path

import mlflow
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from tabgraph.services.environment import embedded_mlflow_uri, home
from tabgraph.services.locks import locked


def tracking_uri() -> str:
    return os.environ.get("MLFLOW_TRACKING_URI") or embedded_mlflow_uri()


def client() -> MlflowClient:
    # Artifact addresses of a tracking server are resolved through this global.
    mlflow.set_tracking_uri(tracking_uri())
    return _connect(tracking_uri())


def experiment_id(name: str) -> str:
    """Each registered model has an experiment of the same name."""
    experiment = client().get_experiment_by_name(name)
    if experiment is None:
        # Without a server, MLflow would put artifacts in the working folder.
        served = not tracking_uri().startswith(("sqlite", "postgresql", "mysql"))
        location = None if served else (home() / "artifacts").as_uri()
        return client().create_experiment(name, location)
    if experiment.lifecycle_stage == "deleted":
        client().restore_experiment(experiment.experiment_id)
    return str(experiment.experiment_id)


def artifact(run_id: str, path: str) -> Path:
    """A run's file or folder: in place if the store is on this machine, else downloaded."""
    return Path(client().download_artifacts(run_id, path))


def run_address(run_id: str) -> str:
    if not tracking_uri().startswith("http"):
        return f"{run_id} (open it with: tabgraph ui)"
    experiment = client().get_run(run_id).info.experiment_id
    server = re.sub(r"//.*@", "//", tracking_uri()).rstrip("/")
    return f"{server}/#/experiments/{experiment}/runs/{run_id}"


def artifact_address(run_id: str, path: str) -> str:
    if tracking_uri().startswith("http"):
        return f"{run_address(run_id)}/artifacts/{path}"
    return f"{client().get_run(run_id).info.artifact_uri}/{path}"


def is_missing(error: MlflowException) -> bool:
    return bool(error.error_code == "RESOURCE_DOES_NOT_EXIST")


@cache
def _connect(uri: str) -> MlflowClient:
    # The first connection creates the tables, which two processes must not do at once.
    with locked(home() / "mlflow.lock"):
        return MlflowClient(uri)
