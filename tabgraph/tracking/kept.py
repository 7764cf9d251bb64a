"""The scores that wait for labels. They are kept in MLflow, with the runs that made them."""

import tempfile
from dataclasses import replace
from pathlib import Path

import polars as pl
from mlflow import entities

from tabgraph.data.removed import Removed
from tabgraph.pipeline.kept_scores import KeptScores
from tabgraph.tracking.removals import removed_keys, rows_not_removed
from tabgraph.tracking.runs import Run, recent_runs
from tabgraph.tracking.store import client, run_files

KEPT_ROWS = 10_000  # of each batch
_FILE = "kept-scores.parquet"


def keeping_runs(name: str) -> list[entities.Run]:
    """The scoring runs that keep a sample, newest first."""
    return recent_runs(name, "tags.`tabgraph.scores` = 'kept'", count=50_000)


def keep(run: Run, scores: KeptScores) -> None:
    """Keep the scores with their run, less those of removed keys."""
    name = client().get_experiment(client().get_run(run.id).info.experiment_id).name
    scores = _without(scores, removed_keys(name))
    with tempfile.TemporaryDirectory(prefix="tabgraph-") as folder:
        scores.save(Path(folder, _FILE))
        run.log_file(Path(folder, _FILE))
    run.tag(scores="kept")


def kept_by(run_id: str) -> KeptScores:
    with tempfile.TemporaryDirectory(prefix="tabgraph-") as folder:
        return KeptScores.load(Path(run_files(run_id).download_artifacts(_FILE, folder)))


def keep_newest(name: str, count: int) -> None:
    for found in keeping_runs(name)[count:]:
        if found.info.lifecycle_stage == "active":
            Run(found.info.run_id).tag(scores="dropped")
        Run(found.info.run_id).delete_files()


def forget_removed(name: str) -> None:
    """Take the removed keys out of every kept sample."""
    removed = removed_keys(name)
    for found in keeping_runs(name) if removed else []:
        if found.info.lifecycle_stage != "active":  # A deleted run cannot be written to.
            Run(found.info.run_id).delete_files()
            continue
        before = kept_by(found.info.run_id)
        if len(_without(before, removed).frame) < len(before.frame):
            keep(Run(found.info.run_id), before)


def _without(scores: KeptScores, removed: Removed) -> KeptScores:
    """A row whose key is unknown goes too: it may be any of the removed."""
    known = scores.frame.filter(pl.col("digest") != 0) if removed else scores.frame
    return replace(scores, frame=rows_not_removed(known, removed))
