from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tabgraph.pipeline import plan
from tabgraph.pipeline.backtest import night_starts
from tabgraph.tracking.runs import recent_runs
from tabgraph.tracking.store import artifact, client


def test_each_night_learns_only_what_was_known_and_is_tracked(
    cli, name, quick, customers, tmp_path, monkeypatch
):
    days = [date(2024, 1, 1) + timedelta(row // 10) for row in range(1_000)]
    customers(1_000).with_columns(day=pl.Series(days)).write_csv(tmp_path / "table.csv")
    newest, train = [], plan.train

    def watched(table, *others):
        newest.append(table.rows.collect()["day"].max())
        return train(table, *others)

    monkeypatch.setattr(plan, "train", watched)
    options = ("--time", "day", "--nights", 2, "--name", name, "--set", "data.label_delay=7d")
    out = cli("backtest", tmp_path / "table.csv", "--target", "churned", *quick, *options).out
    assert "2024-03-31 to 2024-04-04" in out
    assert sorted(set(newest)) == [date(2024, 3, 23), date(2024, 3, 28)]

    run = recent_runs(f"{name}-backtest")[0].info.run_id
    model, trees, constant = (
        {point.step: point.value for point in client().get_metric_history(run, f"{who}_log_loss")}
        for who in ("model", "trees", "constant")
    )
    assert model.keys() == {1, 2}
    assert max(*model.values(), *trees.values()) < 0.7 * min(constant.values())
    assert "Boosted trees" in artifact(run, "backtest.html").read_text()


@settings(max_examples=50, deadline=None, derandomize=True)
@given(st.lists(st.integers(1, 300), min_size=8, max_size=40), st.integers(1, 6))
def test_every_night_has_a_time_of_its_own_and_a_past(counts, nights):
    starts = night_starts(np.arange(len(counts)).repeat(counts), nights)
    assert len(starts) == nights
    assert (np.diff([1, *starts, len(counts)]) > 0).all()


def test_too_few_times_are_refused():
    with pytest.raises(ValueError, match="3 nights need 5 different times, not 4"):
        night_starts(np.arange(4), 3)
