"""A registered model's versions, and the `champion` alias that names the one in use."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl
from mlflow.entities import LoggedModelInput, LoggedModelOutput
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository
from mlflow.store.artifact.local_artifact_repo import LocalArtifactRepository
from mlflow.utils import get_results_from_paginated_fn

from tabgraph.config.run import NAME_PATTERN
from tabgraph.errors import InputError
from tabgraph.files import read_json
from tabgraph.tracking.runs import Run
from tabgraph.tracking.store import (
    client,
    delete_logged_model,
    is_missing,
    local_copy,
    suppress_existing,
    suppress_missing,
)

CHAMPION = "champion"
# What judges a version's successors is kept with its files, which outlive its run.
PROFILE, RECORD, SETTINGS = "profile.json", "held_out.parquet", "settings.json"
_SAVED = "data/model"
_OURS = {"made_by": "tabgraph"}


@dataclass(frozen=True)
class Version:
    number: int
    run_id: str
    tags: Mapping[str, str]
    source: str  # a logged model, or else a folder of its run

    @property
    def inputs(self) -> str:
        """The fingerprint of the table and settings that it was trained on."""
        return self.tags.get("inputs", "")

    @property
    def rejected(self) -> bool:
        return self.tags.get("state") == "rejected"

    @property
    def rolled_back(self) -> bool:
        return self.tags.get("state") == "rolled back"

    @property
    def replaced(self) -> int | None:
        """The version that a rollback returns to."""
        return int(self.tags.get("replaced") or 0) or None

    def folder(self) -> Path:
        """The saved model inside the MLflow model."""
        return local_copy(self._location(), _SAVED)

    def local_folder(self) -> Path | None:
        """Where its files are, if they are on this machine."""
        files = get_artifact_repository(self._location())
        return Path(files.artifact_dir) if isinstance(files, LocalArtifactRepository) else None

    def download(self, folder: Path) -> Path:
        """Copy the saved model into a folder, and return where it is."""
        files = get_artifact_repository(self._location())
        return Path(files.download_artifacts(_SAVED, str(folder)))

    def log_as_input(self, run: Run) -> None:
        """Show in MLflow that a run used this version."""
        if self.model_id:
            client().log_inputs(run.id, models=[LoggedModelInput(self.model_id)])

    @property
    def model_id(self) -> str:
        return self.source.partition("models:/")[2]

    def _location(self) -> str:
        if self.model_id:
            return client().get_logged_model(self.model_id).artifact_location
        return f"{client().get_run(self.run_id).info.artifact_uri}/model"

    def record(self) -> pl.DataFrame | None:
        """Its losses on held-out rows, if it has kept any."""
        location = self._notes_location()
        if all(e.path != RECORD for e in get_artifact_repository(location).list_artifacts()):
            return None
        return pl.read_parquet(local_copy(location, RECORD).read_bytes())

    def replace_record(self, file: Path) -> None:
        get_artifact_repository(self._notes_location()).log_artifact(str(file))
        local_copy.cache_clear()

    def logged(self, name: str) -> Any:
        """Its profile or its settings."""
        return read_json(local_copy(self._notes_location(), name))

    def _notes_location(self) -> str:
        return self._location() if self.model_id else self._location().removesuffix("/model")


@dataclass(frozen=True)
class Registry:
    name: str

    def __post_init__(self) -> None:
        if not re.fullmatch(NAME_PATTERN, self.name):
            raise InputError(f"There is no model folder or registered model {self.name!r}.")

    def champion(self) -> Version | None:
        try:
            number = client().get_registered_model(self.name).aliases.get(CHAMPION)
        except MlflowException as error:
            if is_missing(error):
                return None
            raise
        return self.version(int(number)) if number else None

    def required_champion(self) -> Version:
        if champion := self.champion():
            return champion
        if versions := self.versions():
            raise InputError(
                f"No version of {self.name!r} has passed the gate. To use the latest all the "
                f"same, promote version {versions[0].number}."
            )
        known = ", ".join(registered_names()) or "none"
        raise InputError(f"There is no model {self.name!r}. Registered models: {known}.")

    def version(self, number: int) -> Version:
        try:
            return _version(client().get_model_version(self.name, str(number)))
        except MlflowException as error:
            if is_missing(error):
                raise InputError(f"The model {self.name!r} has no version {number}.") from None
            raise

    def chosen(self, number: int | None) -> Version:
        """That version, or else the champion."""
        return self.required_champion() if number is None else self.version(number)

    def versions(self) -> list[Version]:
        """Newest first."""
        found = map(_version, client().search_model_versions(f"name = '{self.name}'"))
        return sorted(found, key=lambda version: -version.number)

    def register(self, run_id: str, packaged: Path, tags: Mapping[str, str]) -> Version:
        """The files go first, so that a version which exists always loads."""
        experiment = client().get_run(run_id).info.experiment_id
        model_id = client().create_logged_model(experiment, "model", run_id, _OURS).model_id
        client().log_outputs(run_id, [LoggedModelOutput(model_id, step=0)])
        client().log_model_artifacts(model_id, str(packaged))
        client().finalize_logged_model(model_id, "READY")
        with suppress_existing():
            client().create_registered_model(self.name, tags=_OURS)
        found = client().create_model_version(
            self.name, f"models:/{model_id}", run_id, dict(tags), model_id=model_id
        )
        return _version(found)

    def promote(self, version: Version, replaced: int | None) -> None:
        """Make a version the champion, with `replaced` as the one that a rollback returns to."""
        self._bypass(version)  # An older version leaves its place, or the way back would loop.
        self.tag(version, replaced=str(replaced or ""))
        client().set_registered_model_alias(self.name, CHAMPION, str(version.number))
        self.tag(version, state="promoted")

    def way_back(self, version: Version) -> Version | None:
        """The champion before this one, passing over those that were rolled back."""
        passed = {version.number}
        while version.replaced and version.replaced not in passed:
            passed.add((version := self.version(version.replaced)).number)
            if not version.rolled_back:
                return version
        return None

    def _bypass(self, version: Version) -> None:
        for later in self.versions():
            if later.replaced == version.number:
                self.tag(later, replaced=str(self.version(version.number).replaced or ""))

    def tag(self, version: Version, **values: str) -> None:
        for name, value in values.items():
            client().set_model_version_tag(self.name, str(version.number), name, value)

    def delete(self, version: Version) -> None:
        """Delete a version and its run's files, and leave rollbacks a way past it."""
        self._bypass(version)
        # The files go last, so that a version which exists always loads.
        client().delete_model_version(self.name, str(version.number))
        if version.model_id:
            delete_logged_model(version.model_id)
        with suppress_missing():
            Run(version.run_id).delete_files()

    def delete_unregistered(self, whole_too: bool) -> None:
        """Delete the models that no version names: those cut short, and if asked the others."""
        if not (experiment := client().get_experiment_by_name(self.name)):
            return
        ours = ([experiment.experiment_id], "tags.made_by = 'tabgraph'")
        found = get_results_from_paginated_fn(
            lambda count, token: client().search_logged_models(*ours, None, count, None, token), 100
        )
        named = {version.model_id for version in self.versions()}
        for model in found:
            if model.model_id not in named and (whole_too or model.status != "READY"):
                delete_logged_model(model.model_id)

    def keep_newest(self, count: int) -> None:
        """The champion and the version before it are always kept."""
        champion = self.champion()
        needed = (champion.number, champion.replaced) if champion else ()
        for version in self.versions()[count:]:
            if version.number not in needed:
                self.delete(version)


def registered_names() -> list[str]:
    models = client().search_registered_models("tags.made_by = 'tabgraph'", max_results=1_000)
    return [model.name for model in models]


def _version(found: ModelVersion) -> Version:
    return Version(int(found.version), str(found.run_id), found.tags, str(found.source))
