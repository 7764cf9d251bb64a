"""The MLflow store: the user's, or a SQLite file in tabgraph's home."""

import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from pathlib import Path

import mlflow
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from mlflow.store.artifact.artifact_repo import ArtifactRepository
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository
from mlflow.store.artifact.local_artifact_repo import LocalArtifactRepository

from tabgraph.config.file import located
from tabgraph.errors import InputError
from tabgraph.runtime.environment import embedded_mlflow_uri, home
from tabgraph.runtime.locks import locked
from tabgraph.runtime.mlflow_server import ui_address
from tabgraph.runtime.privacy import keep_private

# MLflow shows its pages for tracing unless the experiment and the link both say otherwise.
_KIND, _MODELS = "mlflow.experimentKind", "custom_model_development"
TRAINING_VIEW = "?workflowType=machine_learning"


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
        with suppress_existing():  # Another machine may be making it too.
            return client().create_experiment(name, _artifact_root(), {_KIND: _MODELS})
        return experiment_id(name)
    if experiment.lifecycle_stage == "deleted":
        client().restore_experiment(experiment.experiment_id)
    if experiment.tags.get(_KIND, "inferred").endswith("inferred"):
        client().set_experiment_tag(experiment.experiment_id, _KIND, _MODELS)
    return str(experiment.experiment_id)


def _artifact_root() -> str | None:
    """A server has its own. Without one, MLflow would put files in the working folder."""
    if not tracking_uri().startswith(("sqlite", "postgresql", "mysql", "mssql")):
        return None
    if root := os.environ.get("MLFLOW_DEFAULT_ARTIFACT_ROOT"):
        return located(root, Path.cwd())
    if not tracking_uri().startswith("sqlite"):
        raise InputError(
            "With a database as MLFLOW_TRACKING_URI, set MLFLOW_DEFAULT_ARTIFACT_ROOT to a folder "
            "or an s3:// URL that every machine reaches, or run an MLflow server."
        )
    return (home() / "artifacts").as_uri()


def artifact(run_id: str, path: str) -> Path:
    """A run's file or folder."""
    return local_copy(client().get_run(run_id).info.artifact_uri, path)


@cache
def local_copy(location: str, path: str) -> Path:
    """A stored file or folder: in place if it is on this machine, else a copy until the exit."""
    files = get_artifact_repository(location)
    if isinstance(files, LocalArtifactRepository):
        return Path(files.artifact_dir, path)
    return Path(files.download_artifacts(path, tempfile.mkdtemp(dir=_downloads().name)))


def run_files(run_id: str) -> ArtifactRepository:
    return get_artifact_repository(client().get_run(run_id).info.artifact_uri)


def delete_logged_model(model_id: str) -> None:
    with suppress_missing():
        location = client().get_logged_model(model_id).artifact_location
        get_artifact_repository(location).delete_artifacts()
        client().delete_logged_model(model_id)


def run_address(run_id: str) -> str:
    if not tracking_uri().startswith("http"):
        return f"{run_id} (open it with: tabgraph ui)"
    return run_page(run_id)


def run_page(run_id: str, file: str = "") -> str:
    """Where a browser finds a run or one of its files. A web page may not link to a disk."""
    server = tracking_uri() if tracking_uri().startswith("http") else ui_address()
    server = re.sub(r"//.*@", "//", os.environ.get("TABGRAPH_MLFLOW_UI_URL") or server)
    experiment = client().get_run(run_id).info.experiment_id
    page = f"experiments/{experiment}/runs/{run_id}{f'/artifacts/{file}' if file else ''}"
    return f"{server.rstrip('/')}/#/{page}{TRAINING_VIEW}"


def artifact_address(run_id: str, path: str) -> str:
    if tracking_uri().startswith("http"):
        return run_page(run_id, path)
    return f"{client().get_run(run_id).info.artifact_uri}/{path}"


def is_missing(error: MlflowException) -> bool:
    return bool(error.error_code == "RESOURCE_DOES_NOT_EXIST")


def suppress_missing() -> AbstractContextManager[None]:
    return _suppressed("RESOURCE_DOES_NOT_EXIST")


def suppress_existing() -> AbstractContextManager[None]:
    return _suppressed("RESOURCE_ALREADY_EXISTS")


@contextmanager
def _suppressed(code: str) -> Iterator[None]:
    try:
        yield
    except MlflowException as error:
        if error.error_code != code:
            raise


@cache
def _downloads() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="tabgraph-downloads-")


@cache
def _connect(uri: str) -> MlflowClient:
    # The first connection creates the tables, which two processes must not do at once.
    with locked(home() / "mlflow.lock"):
        connected = MlflowClient(uri)
    if uri == embedded_mlflow_uri() and home().stat().st_mode & 0o001:
        keep_private(home() / "mlflow.db")
    return connected
