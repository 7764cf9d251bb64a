from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

from tabgraph.cli.options import settings_from
from tabgraph.config import DataSettings, make_settings
from tabgraph.data.dataset import Dataset
from tabgraph.pipeline import tuning
from tabgraph.pipeline.search_space import nested, open_ranges
from tabgraph.tracking.runs import recent_runs


def test_trials_are_nested_runs_and_the_best_is_written(
    cli, name, quick, customers, tmp_path, monkeypatch
):
    write_folds, folded, tested = tuning._write_folds, set(), set()

    def watched(job, removed, folds, folder):
        found = write_folds(job, removed, folds, folder)
        folded.update(pl.read_parquet(folder / "*-?.parquet")["id"])
        tested.update(f"c{row}" for row in Dataset.load(folder / "dataset").test.position)
        return found

    monkeypatch.setattr(tuning, "_write_folds", watched)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    customers(300).write_csv(tmp_path / "table.csv")
    search = ("--trials", 3, "--folds", 2, "--out", tmp_path / "tuned.yaml", "--name", name)
    cli("tune", tmp_path / "table.csv", "--target", "churned", *quick, *search)
    assert (len(folded | tested), len(folded & tested)) == (300, 0)

    *trials, parent = recent_runs(f"{name}-tuning")
    assert [trial.data.tags["mlflow.parentRunId"] for trial in trials] == [parent.info.run_id] * 3
    best = min(trials, key=lambda trial: trial.data.metrics["log_loss"])
    assert parent.data.metrics["best_log_loss"] == best.data.metrics["log_loss"]
    tuned = settings_from(tmp_path / "tuned.yaml", None)
    assert (tuned.source, tuned.model, tuned.gcn.epochs) == (f"{tmp_path}/table.csv", "gcn", 4)
    assert tuned.gcn.temperature == float(best.data.params.get("gcn.temperature", 0.2))


@pytest.mark.parametrize("timed", [False, True])
def test_folds_keep_groups_whole_and_time_in_order(timed):
    group = np.repeat(np.arange(1, 21, dtype=np.uint64), 5)
    time = np.arange(100.0) if timed else np.full(100, np.nan)
    rows = SimpleNamespace(group=group, time=time, digest=np.arange(100, dtype=np.uint64))
    for training, scored in tuning.cross_validation(rows, DataSettings(), 3, seed=0):
        assert len(scored)
        assert not set(group[training]) & set(group[scored])
        assert (training.max() < scored.min()) == timed


@pytest.mark.parametrize("model", ["gcn", "table2graph"])
def test_the_ranges_are_valid_settings_and_leave_given_ones_alone(model):
    given = {"model": model, "preset": "paper", model: {"layers": 5}}
    ranges = open_ranges(make_settings(given), given)
    assert ("graph.epsilon" in ranges) == (model == "gcn")
    for end in (0, -1):
        ends = {n: (getattr(r, "choices", 0) or (r.low, r.high))[end] for n, r in ranges.items()}
        assert getattr(make_settings(given, nested(ends)), model).layers == 5
