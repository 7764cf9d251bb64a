"""An MLflow run, and what goes into it."""

import math
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

from mlflow import entities
from mlflow.entities import Metric, Param, RunTag, ViewType
from mlflow.exceptions import MlflowException

from tabgraph import __version__
from tabgraph.redaction import hidden
from tabgraph.runtime.faults import described
from tabgraph.tracking.lineage import origin
from tabgraph.tracking.store import client, delete_logged_model, experiment_id, run_files

Status = Literal["FINISHED", "FAILED", "KILLED"]
REPORT = "report.html"
_LONGEST_VALUE = 5_000


@dataclass(frozen=True)
class Run:
    id: str

    @classmethod
    def start(cls, model: str, kind: str, parent: Self | None = None, **values: str) -> Self:
        """Start a run in the model's experiment, with `values` as its tags."""
        values |= {"kind": kind, "version": __version__}
        tags = {f"tabgraph.{name}": text for name, text in values.items()} | origin(kind)
        if parent:
            tags["mlflow.parentRunId"] = parent.id
        name = f"{kind} {time.strftime('%Y-%m-%d %H:%M:%S')}"
        return cls(client().create_run(experiment_id(model), tags=tags, run_name=name).info.run_id)

    def end(
        self, status: Status, outcome: str, reason: str = "", version: int | None = None
    ) -> None:
        """End the run, and name it by its outcome, as in "train: promoted v3"."""
        self.tag(outcome=outcome, reason=reason, model_version=str(version or ""))
        kind = client().get_run(self.id).data.tags.get("tabgraph.kind", "run")
        client().update_run(self.id, name=run_name(kind, outcome, version))
        client().set_terminated(self.id, status)

    @contextmanager
    def ended_on_error(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            with suppress(MlflowException, OSError):
                if isinstance(error, Exception):
                    self.end("FAILED", "failed", described(error))
                else:
                    self.end("KILLED", "interrupted")
            raise

    def hide(self) -> None:
        """Leave the run out of MLflow's default view. `recent_runs` still lists it."""
        client().delete_run(self.id)

    def tag(self, **values: str) -> None:
        self.set_tags({f"tabgraph.{name}": text for name, text in values.items()})

    def set_tags(self, values: Mapping[str, str]) -> None:
        tags = [RunTag(name, _value(text)) for name, text in values.items()]
        client().log_batch(self.id, tags=tags)

    def log_settings(self, settings: Mapping[str, Any]) -> None:
        """Log the settings that have a value as the run's parameters."""
        given = ((name, value) for name, value in _flat(settings) if value not in (None, [], {}))
        client().log_batch(self.id, params=[Param(n, _value(v)) for n, v in given])

    def log_metrics(self, metrics: Mapping[str, float], step: int = 0) -> None:
        self.log_curves({name: [value] for name, value in metrics.items()}, step)

    def log_curves(self, curves: Mapping[str, list[float]], first_step: int = 0) -> None:
        now = int(time.time() * 1000)
        metrics = [
            Metric(_key(name), float(value), now, step)
            for name, values in curves.items()
            for step, value in enumerate(values, first_step)
            if math.isfinite(value)
        ]
        client().log_batch(self.id, metrics=metrics)

    def log_json(self, content: dict[str, Any], name: str) -> None:
        client().log_dict(self.id, content, name)

    def log_file(self, file: Path) -> None:
        client().log_artifact(self.id, str(file))

    def delete_files(self) -> None:
        """Delete its files and its logged models."""
        outputs = client().get_run(self.id).outputs
        for output in outputs.model_outputs if outputs else []:
            delete_logged_model(output.model_id)
        run_files(self.id).delete_artifacts()


def run_name(subject: str, outcome: str, version: int | None) -> str:
    return subject + f": {outcome}" * bool(outcome) + f" v{version}" * bool(version)


def recent_runs(model: str, where: str = "", count: int = 1_000) -> list[entities.Run]:
    """A model's runs, newest first, deleted ones too."""
    experiment = client().get_experiment_by_name(model)
    if experiment is None:
        return []
    return list(client().search_runs([experiment.experiment_id], where, ViewType.ALL, count))


def _flat(settings: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Two levels only: below that, the names are the user's own columns and labels."""
    for name, value in settings.items():
        if isinstance(value, Mapping):
            yield from ((f"{name}.{inner}", setting) for inner, setting in value.items())
        else:
            yield name, value


def _value(value: object) -> str:
    return hidden(str(value))[:_LONGEST_VALUE]


def _key(name: str) -> str:
    return re.sub(r"[^\w -]", "_", name)[:250]
