"""Scores that meet their labels, the alerts, and `evaluate`."""

import json

import numpy as np
import polars as pl
import pytest

from tabgraph.config import make_settings
from tabgraph.pipeline.kept_scores import KeptScores
from tabgraph.pipeline.snapshot import take_snapshot
from tabgraph.tracking import monitoring
from tabgraph.tracking.kept import keeping_runs, kept_by
from tabgraph.tracking.lineage import log_dataset
from tabgraph.tracking.runs import Run
from tabgraph.tracking.scoring_run import score_and_track

QUICK = {"model": "gcn", "preset": "fast", "gcn": {"epochs": 4}, "graph": {"metric": "euclidean"}}
SALES = {"data": {"target": "sold", "key": "shop", "time": "day"}}


def sales(stop, start=0):
    """Twenty shops on each day."""
    price, noise = np.random.default_rng(0).random((20 * stop, 2)).T
    rows = np.arange(20 * stop)
    table = {"shop": rows % 20, "day": rows // 20, "price": price, "sold": 50 - 30 * price + noise}
    return pl.DataFrame(table)[20 * start :]


@pytest.fixture(scope="module")
def model(planned):
    return planned(sales(20), QUICK, SALES)[0].model


@pytest.fixture
def alerts(monkeypatch):
    calls = []
    monkeypatch.setattr(monitoring, "alert", lambda settings, name, *call: calls.append(call))
    return calls


def test_a_recurring_key_meets_the_label_of_its_own_time(model, tmp_path):
    rows = sales(24, 18).drop("sold")
    scores = model.predict(rows).with_columns(
        lower=pl.col("prediction") - 1, upper=pl.col("prediction") + 1
    )
    KeptScores.of(model, rows, scores, ("shop", "day")).save(tmp_path / "kept.parquet")
    kept = KeptScores.load(tmp_path / "kept.parquet")
    assert len(kept.frame) == 4 * 20  # It had learned the first two days.

    arrived = sales(23).with_columns(pl.when(pl.col("day") < 22).then("sold"))
    arrived.sample(fraction=1, shuffle=True).write_csv(tmp_path / "table.csv")
    settings = make_settings(SALES, {"source": str(tmp_path / "table.csv")})
    found = kept.losses(kept.labels(take_snapshot(settings, {}, tmp_path)))
    errors = (scores["prediction"][40:80] - sales(22, 20)["sold"]).to_numpy()
    np.testing.assert_allclose(np.sort(found["loss"]), np.sort(errors**2), rtol=1e-4)
    assert found["covered"].sum() == (abs(errors) <= 1).sum()


def test_evaluate_counts_the_rows_that_were_learned(model, cli, tmp_path):
    model.save(tmp_path / "saved")
    table = sales(25, 15).with_columns(pl.when(pl.col("day") < 24).then("sold"))
    table.write_csv(file := tmp_path / "table.csv")
    command = ("evaluate", tmp_path / "saved", file, "--report", tmp_path / "page.html")
    found = json.loads(cli(*command, "--json").out)
    assert (found["rows"], found["learned_rows"], found["left_out_rows"]) == (180, 100, 20)
    errors = (model.predict(table)["prediction"] - table["sold"]).abs()
    assert found["mae"] == pytest.approx(errors.mean(), rel=1e-4)
    assert found["unseen_mae"] == pytest.approx(errors[100:].mean(), rel=1e-4)
    assert "it had learned from 100" in cli(*command).out
    assert "it had learned from 100" in (tmp_path / "page.html").read_text()
    table.drop("sold").write_csv(file)
    assert "no column 'sold'" in cli(*command, code=2).err


@pytest.mark.parametrize(
    ("nights", "expected"), [("aaaaa", 0), ("abbb", 0), ("abbbbb", 1), ("abbbbbcdddd", 1)]
)
def test_a_source_is_stale_once_it_stands_still_for_longer_than_ever(
    nights, expected, alerts, name
):
    for content in nights:
        log_dataset(
            (run := Run.start(name, "train")).id, "t.csv", digest=content, rows=1, context=""
        )
        monitoring.Monitor(name, "train", run, make_settings()).check_source(content)
    assert [outcome for outcome, _ in alerts] == ["stale"] * expected


def test_sound_scores_raise_no_alert_but_drift_does_and_removals_reach_them(
    night, name, customers, cli, alerts, tmp_path
):
    table, new = tmp_path / "table.csv", tmp_path / "new.csv"
    scoring = {"source": str(new), "out": tmp_path / "out.csv", "keep_batches": 2}
    given = {"name": name, "source": str(table), "scoring": scoring}
    given |= QUICK | {"data": {"target": "churned", "key": "id"}}

    def score(rows):
        rows.drop("churned").write_csv(new)
        score_and_track(name, (settings := make_settings(given)).scoring, settings)

    # The rows to score are in the table already, with no label yet.
    waiting = customers(800, 500).with_columns(churned=None)
    pl.concat([customers(500), waiting], how="vertical_relaxed").write_csv(table)
    night(given)
    score(customers(800, 400))
    score(customers(800, 500))
    customers(700).write_csv(table)
    night(given)
    assert "on 200 labelled rows" in cli("status", name).out
    assert alerts == []

    for _ in range(2):
        score(customers(1_000, 800).with_columns(pl.col("spend") + 60))
    assert alerts == [("drifted", "The rows being scored have drifted in 'spend'.")]
    assert "Alert: The rows being scored" in cli("status", name).out
    cli("update", name, "--remove-key", "c801")
    assert [len(kept_by(run.info.run_id).frame) for run in keeping_runs(name)] == [199, 199]

    named = ("--key", "id", "--column", "PLAN", "--track")
    cli("predict", name, new, "--out", tmp_path / "out.parquet", *named)
    found = pl.read_parquet(tmp_path / "out.parquet")
    assert found.columns[-4:] == ["id", "PLAN", "model_version", "scored_at"]
    assert [len(kept_by(run.info.run_id).frame) for run in keeping_runs(name)] == [199, 199]
