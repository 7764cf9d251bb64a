"""A search of settings, with each trial as a nested MLflow run."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import polars as pl

from tabgraph.config import make_settings
from tabgraph.model.judging import check_judging
from tabgraph.pipeline.ingest import Ingest
from tabgraph.pipeline.snapshot import take_snapshot
from tabgraph.pipeline.steps import InProcess
from tabgraph.pipeline.tuning import Trial, search
from tabgraph.runtime.cluster import dask_client
from tabgraph.runtime.console import say
from tabgraph.tracking.job import Job
from tabgraph.tracking.runs import Run


@dataclass(frozen=True)
class Tuned:
    ranked: list[Trial]  # the best first
    first: Trial
    measure: str
    starting: dict[str, Any]  # the model's section, as the first trial had it

    @property
    def best(self) -> Trial:
        return self.ranked[0]

    def changes(self, model: str, keep: int) -> dict[str, Any]:
        """The best trial's settings. The runners-up become variants, on the best one's graph."""
        best = self.best.changes.get(model, {})
        undone = {name: self.starting[name] for name in best}  # for the first trial, which has none
        others = [undone | trial.changes.get(model, {}) for trial in self.ranked[1:keep]]
        return self.best.changes | ({"variants": {model: others}} if others else {})


def tune(
    job: Job, given: Mapping[str, Any], removed: dict[str, pl.Series], *, trials: int, folds: int
) -> Tuned:
    """Encode the table once, and search the settings that `given` leaves open."""
    table = take_snapshot(job.settings, removed, job.workspace.scratch())
    job.log_table(table.content, table.height)
    data = InProcess(job.workspace.scratch())(
        Ingest(table, make_settings(given, {"data": {"folds": folds}}))
    )
    check_judging(job.settings, task := data.value.encoder.task)
    measure, done = job.settings.metric or task.loss_name.replace(" ", "_"), []
    # Processes, because seeding torch is global and small networks hold the GIL.
    with dask_client(job.settings.scheduler, job.workspace.folder, processes=True) as client:
        for trial in search(data, given, client, trials):
            run = Run.start(job.name, "trial", job.run, trial=str(trial.number))
            run.log_settings(trial.changes)
            run.log_json(dict(trial.changes), "settings.json")
            run.log_metrics({measure: trial.score})
            run.log_curves({f"fold_{measure}": trial.scores})
            run.end("FINISHED", "scored")
            say(f"Trial {trial.number + 1} of {trials}: {measure} {trial.score:.4g}")
            done.append(trial)
    best, *_ = ranked = sorted(done, key=lambda trial: trial.loss)
    job.run.log_metrics({f"best_{measure}": best.score, f"starting_{measure}": done[0].score})
    job.run.tag(best_trial=str(best.number))
    starting = getattr(job.settings, str(job.settings.model)).model_dump()
    return Tuned(ranked, done[0], measure, starting)
