"""Searching a model's settings by cross-validation: Optuna proposes, and Dask workers fit."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import optuna
import polars as pl
from sklearn.model_selection import KFold, TimeSeriesSplit

from tabgraph.config import DataSettings, Settings, make_settings
from tabgraph.data.dataset import Dataset
from tabgraph.data.identity import identities
from tabgraph.data.rows import Rows
from tabgraph.data.schema import Schema
from tabgraph.data.task import row_losses
from tabgraph.errors import InputError
from tabgraph.pipeline.fit import fit
from tabgraph.pipeline.ingest import ingest
from tabgraph.pipeline.search_space import nested, open_ranges
from tabgraph.pipeline.snapshot import take_snapshot
from tabgraph.runtime.cluster import dask_client, on_one_thread
from tabgraph.runtime.console import say
from tabgraph.tracking.job import Job
from tabgraph.tracking.runs import Run

# Fixed, so that the search does not depend on the number of workers.
_TRIALS_AT_A_TIME = 4


@dataclass(frozen=True)
class Tuned:
    changes: dict[str, Any]
    loss: float
    starting_loss: float
    measure: str


def tune(
    job: Job, given: Mapping[str, Any], removed: dict[str, pl.Series], trials: int, folds: int
) -> Tuned:
    """The first trial is the given settings, so that the search cannot end on worse ones."""
    folder = job.workspace.scratch()
    schema, task = _write_folds(job, removed, folds, folder)
    measure = "log_loss" if task == "classification" else "squared_error"
    fixed = {
        "webhook": None,
        "source": None,
        "scoring": None,
        "data": {"test_share": 0, "task": task},
    }
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    sampler = optuna.samplers.TPESampler(seed=job.settings.seed, constant_liar=True)
    study, results = optuna.create_study(sampler=sampler), []

    # Processes, because seeding torch is global and small networks hold the GIL.
    with dask_client(job.settings.scheduler, job.workspace.folder, processes=True) as client:
        for start in range(0, trials, _TRIALS_AT_A_TIME):
            running = []
            for _ in range(min(_TRIALS_AT_A_TIME, trials - start)):
                trial = study.ask(open_ranges(job.settings, given) if study.trials else {})
                changes = nested(trial.params)
                score = partial(_fold_loss, folder, schema, make_settings(given, changes, fixed))
                futures = client.map(partial(on_one_thread, score), range(folds), pure=False)
                running.append((trial, changes, futures))
            for trial, changes, futures in running:
                losses = client.gather(futures)
                _log_trial(job, trial.number, changes, measure, losses)
                loss = float(np.nan_to_num(np.mean(losses), nan=np.inf))
                study.tell(trial, loss)
                results.append((loss, trial.number, changes))
                say(f"Trial {trial.number + 1} of {trials}: {measure} {loss:.4g}")

    loss, number, changes = min(results)
    job.run.log_figures({f"best_{measure}": loss, f"starting_{measure}": results[0][0]})
    job.run.tag(best_trial=str(number))
    return Tuned(changes, loss, results[0][0], measure)


def cross_validation(
    rows: Rows, data: DataSettings, folds: int, seed: int
) -> list[tuple[np.ndarray, np.ndarray]]:
    """(training, scored) positions. Groups stay whole, and timed rows follow their past."""
    unit = np.where(rows.group > 0, rows.group, identities(rows.digest, data))
    timed = not np.isnan(rows.time).all()
    if timed:
        ends = pl.DataFrame({"unit": unit, "time": rows.time}).select(pl.max("time").over("unit"))
        unit = ends.to_series().to_numpy()
    units, which = np.unique(unit, return_inverse=True)
    if len(units) <= folds:
        raise InputError(f"{len(units)} rows, groups or times are too few for {folds} folds.")
    splitter = TimeSeriesSplit(folds) if timed else KFold(folds, shuffle=True, random_state=seed)
    return [
        (np.flatnonzero(np.isin(which, training)), np.flatnonzero(np.isin(which, scored)))
        for training, scored in splitter.split(units)
    ]


def _write_folds(
    job: Job, removed: dict[str, pl.Series], folds: int, folder: Path
) -> tuple[Schema, str]:
    """The test rows are the gate's, so no fold has any of them."""
    table = take_snapshot(job.settings, removed, folder)
    ingest(table.scan(), job.settings, folder / "dataset", table.schema)
    data = Dataset.load(folder / "dataset")
    rows = Rows.join([data.train, data.valid], folder / "rows")
    for number, parts in enumerate(
        cross_validation(rows, job.settings.data, folds, job.settings.seed)
    ):
        for name, part in zip(("training", "scored"), parts, strict=True):
            table.take(rows.position[part]).write_parquet(folder / f"{name}-{number}.parquet")
    return table.schema, data.encoder.target.task


def _fold_loss(folder: Path, schema: Schema, settings: Settings, fold: int) -> float:
    training, scored = (
        pl.scan_parquet(folder / f"{name}-{fold}.parquet", glob=False, hive_partitioning=False)
        for name in ("training", "scored")
    )
    model, _ = fit(training, settings, schema)
    rows = model.encoder.encode(scored.collect())
    if not len(rows.labelled):
        raise InputError("A fold has no labelled row to score. Use fewer folds.")
    losses = row_losses(model.outputs(rows), rows, model.encoder)
    return float(np.average(losses, weights=rows.weight[rows.labelled]))


def _log_trial(
    job: Job, number: int, changes: dict[str, Any], measure: str, losses: list[float]
) -> None:
    run = Run.start(job.name, "trial", job.run, trial=str(number))
    run.log_settings(changes)
    run.log_figures({measure: float(np.mean(losses))})
    run.log_curves({f"fold_{measure}": losses})
    run.end("FINISHED", "scored")
