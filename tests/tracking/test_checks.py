import json

import polars as pl
import pytest

from tabgraph.config.run import CheckSettings
from tabgraph.tracking.checks import Profile, compare, profile


@pytest.fixture
def against(customers):
    table = customers(2_000).drop("id")
    saved = json.dumps(profile(table, len(table), "churned", set(table.columns)).model_dump())
    assert "basic" not in saved

    def findings(tonight, target="churned", **limits):
        before = Profile.model_validate(json.loads(saved))
        return compare(before, tonight, len(tonight), target, CheckSettings(**limits))

    return findings


def test_more_of_the_same_is_sound(against, customers):
    found = against(customers(6_000, 2_000).with_columns(pl.col("visits").cast(float), extra=1))
    assert found.faults == []
    assert set(found.drift) == {"spend", "visits", "plan", "churned"}
    assert max(found.drift.values()) < 0.02


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        (lambda t: t.drop("plan"), "'plan' is lost"),
        (lambda t: t.with_columns(spend="€" + pl.col("spend").cast(str)), "now holds text"),
        (lambda t: t.head(900), "fell from 2,000 to 900"),
        (lambda t: t.with_columns(plan=None), "0% to 100% missing"),
        (lambda t: t.with_columns(spend=float("nan")), "0% to 100% missing"),
    ],
)
def test_a_broken_table_is_named(against, customers, change, fault):
    (found,) = against(change(customers(2_000))).faults
    assert fault in found


def test_drift_stops_a_run_only_past_a_given_limit(against, customers):
    drifted = customers(2_000).with_columns(pl.col("spend") * 2, plan=pl.lit("basic"))
    found = against(drifted)
    assert found.faults == []
    assert found.drift["visits"] == 0
    assert min(found.drift["spend"], found.drift["plan"]) > 0.5
    assert len(against(drifted, max_drift=0.5).faults) == 2
