import pytest

from tabgraph.cli.options import settings_from
from tabgraph.config import make_settings
from tabgraph.config.presets import PRESETS
from tabgraph.pipeline.search_space import nested, open_ranges
from tabgraph.tracking.runs import recent_runs


def test_trials_are_nested_runs_and_the_best_is_written(
    cli, name, quick, customers, tmp_path, monkeypatch
):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    # The search starts from the preset, so that is where the poor setting goes.
    monkeypatch.setitem(PRESETS["fast"]["gcn"], "learning_rate", 1e-9)
    monkeypatch.setitem(PRESETS["fast"], "graph", {"k": 1})
    customers(300).write_csv(tmp_path / "table.csv")
    search = ("--trials", 3, "--folds", 2, "--out", tmp_path / "tuned.yaml", "--name", name)
    search += ("--keep", 3)
    cli("tune", tmp_path / "table.csv", "--target", "churned", *quick, *search)

    *trials, parent = recent_runs(f"{name}-tuning")
    assert [trial.data.tags["mlflow.parentRunId"] for trial in trials] == [parent.info.run_id] * 3
    best = min(trials, key=lambda trial: trial.data.metrics["log_loss"])
    assert parent.data.metrics["best_log_loss"] == best.data.metrics["log_loss"]
    tuned = settings_from(tmp_path / "tuned.yaml", None)
    assert (tuned.source, tuned.model, tuned.gcn.epochs) == (f"{tmp_path}/table.csv", "gcn", 4)
    written = {
        name: getattr(getattr(tuned, name.split(".")[0]), name.split(".")[1])
        for name in best.data.params
    }
    assert written == {name: float(value) for name, value in best.data.params.items()}
    assert len(written) > 4, "A proposed trial should beat a learning rate of almost 0."
    kept = [tuned.of_member(name).gcn.learning_rate for name in ("gcn", "gcn_2", "gcn_3")]
    tried = [float(trial.data.params.get("gcn.learning_rate", 1e-9)) for trial in trials]
    assert sorted(kept) == sorted(tried)


@pytest.mark.parametrize("model", ["gcn", "table2graph"])
def test_the_ranges_are_valid_settings_and_leave_given_ones_alone(model):
    given = {"model": model, "preset": "paper", model: {"layers": 5}}
    ranges = open_ranges(make_settings(given), given)
    assert ("graph.epsilon" in ranges) == ("graph.gamma" in ranges) == (model == "gcn")
    assert "graph.gamma" not in open_ranges(make_settings({"model": model}), {})
    for end in (0, -1):
        ends = {n: (getattr(r, "choices", 0) or (r.low, r.high))[end] for n, r in ranges.items()}
        assert getattr(make_settings(given, nested(ends)), model).layers == 5
