"""The scores that wait for labels. They are kept in MLflow, with the runs that made them."""

import tempfile
from pathlib import Path

from mlflow import entities

from tabgraph.pipeline.kept_scores import KeptScores
from tabgraph.tracking.removals import removed_keys
from tabgraph.tracking.runs import Run, recent_runs
from tabgraph.tracking.store import run_files

KEPT_ROWS = 10_000  # of each batch
_FILE = "kept-scores.parquet"


def keeping_runs(name: str) -> list[entities.Run]:
    """The scoring runs that keep a sample, newest first."""
    return recent_runs(name, "tags.`tabgraph.scores` = 'kept'", count=50_000)


def keep(run: Run, scores: KeptScores) -> None:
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
        if len((after := before.without(removed)).frame) < len(before.frame):
            keep(Run(found.info.run_id), after)
