import json

import polars as pl
import pytest

from tabgraph.config.run import CheckSettings
from tabgraph.tracking.checks import Findings, Profile, compare, drift, profile


def profiled(table):
    return profile(table, "churned", set(table.columns), rows=len(table), distinct_rows=len(table))


@pytest.fixture
def against(customers):
    saved = json.dumps(profiled(customers(2_000).drop("id")).model_dump())
    assert "basic" not in saved

    def findings(tonight):
        before = Profile.model_validate(json.loads(saved))
        faults = compare(before, profiled(tonight), CheckSettings())
        return Findings(faults=faults, drift=drift(before, tonight))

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


def test_drift_is_measured_and_is_no_fault(against, customers):
    drifted = customers(2_000).with_columns(pl.col("spend") * 2, plan=pl.lit("basic"))
    found = against(drifted)
    assert found.faults == []
    assert found.drift["visits"] == 0
    assert min(found.drift["spend"], found.drift["plan"]) > 0.5
