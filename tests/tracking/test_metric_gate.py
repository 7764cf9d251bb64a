"""The gate between models whose objective, metric or classes differ."""

import numpy as np
import polars as pl
import pytest
from sklearn import metrics

from tabgraph import InputError
from tabgraph.pipeline.steps import Table
from tabgraph.pipeline.trained import Champion
from tabgraph.tracking.checks import Findings
from tabgraph.tracking.gate import judge

RIDGE = {"model": "ridge", "data": {"target": "y"}}
A, B, NOISE = np.random.default_rng(0).normal(size=(3, 1_500))
COUNTS = pl.DataFrame({"a": A, "b": B, "y": np.random.default_rng(0).poisson(np.exp(1 + A))})
LABELS = COUNTS.with_columns(y=pl.Series(np.where(A + B + NOISE / 2 > 1.5, "yes", "no")))


def verdict(challenger, champion, table, recorded=True):
    rival = Champion(champion.model, champion.record if recorded else None)
    return judge(challenger, rival, Table(rows=table.lazy()), Findings(), 0.02)


@pytest.mark.parametrize("recorded", [True, False])
def test_another_objective_is_compared_by_the_challengers_measure(recorded, planned):
    table = COUNTS if recorded else COUNTS[:800]
    champion = planned(
        table, RIDGE, {"model": "trees", "trees": {"rounds": 60}, "objective": "poisson"}
    )[0]
    challenger = planned(COUNTS, RIDGE, {"objective": "absolute"})[0]
    found = verdict(challenger, champion, COUNTS, recorded)
    assert not found.passed
    assert "clearly worse than the champion: absolute error" in found.reason
    if recorded:
        expected = champion.held_out.metrics("blend")["mae"]
        assert found.metrics["champion_loss"] == pytest.approx(expected)


def test_the_metric_judges_each_model_at_its_own_threshold(planned):
    champion = planned(LABELS, RIDGE, {"metric": "f1"})[0]
    held_out = champion.held_out.predicted()
    expected = metrics.f1_score(held_out.truth, held_out.values[:, 1] > champion.model.threshold)
    assert next(iter(champion.scores.metrics["blend (published)"].items())) == (
        "f1",
        pytest.approx(expected),
    )
    assert "'yes' is predicted above a probability of" in champion.scores.rows

    timid = planned(LABELS, RIDGE, {"metric": "f1", "threshold": 0.98})[0]
    found = verdict(timid, champion, LABELS)
    assert "clearly worse than the champion: F1" in found.reason
    assert found.metrics["champion_score"] == pytest.approx(expected)
    assert verdict(champion, timid, LABELS).passed
    assert verdict(planned(LABELS, RIDGE, {"threshold": 0.98})[0], champion, LABELS).passed


def test_an_exposure_alone_does_not_count_as_ranking_well(planned):
    table = COUNTS.with_columns(years=pl.col("a").exp()).drop("a")
    assert not planned(table, RIDGE, {"data": {"exposure": "years"}})[0].against_baseline.ranks_well
    table = COUNTS.with_columns(years=1 + pl.col("b").abs())
    assert planned(table, RIDGE, {"data": {"exposure": "years"}})[0].against_baseline.ranks_well


def test_a_new_class_that_sorts_first_does_not_shift_the_champions(planned):
    champion = planned(LABELS, RIDGE)[0]
    novel = LABELS[:200].with_columns(pl.col("a") - 9, y=pl.lit("maybe"))
    challenger = planned(table := pl.concat([LABELS, novel]), RIDGE, {"metric": "accuracy"})[0]
    expected = champion.held_out.metrics("blend")["accuracy"]
    assert verdict(challenger, champion, table).metrics["champion_score"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("table", "given", "message"),
    [
        (LABELS, {"metric": "mae"}, "is for regression"),
        (COUNTS, {"threshold": 0.3}, "two classes"),
        (COUNTS.with_columns(y="b"), {"metric": "poisson_deviance"}, "0 or more"),
    ],
)
def test_a_metric_that_does_not_fit_the_target_is_refused(table, given, message, planned):
    with pytest.raises(InputError, match=message):
        planned(table, RIDGE, given)
