import numpy as np
import polars as pl
import pytest

from tabgraph.config import DataSettings
from tabgraph.data.notes import table_notes
from tabgraph.data.schema import infer_schema
from tabgraph.data.target import infer_target

A, B, NOISE = np.random.default_rng(0).normal(size=(3, 400))


def notes_of(**columns):
    table, data = pl.DataFrame(columns).sort("y"), DataSettings(target="y")
    return table_notes(table, infer_schema(table.lazy(), data), infer_target(table["y"], data))


@pytest.mark.parametrize(
    ("columns", "named"),
    [
        ({"y": A > 0, "outcome": np.where(A > 0, "won", "lost")}, "'outcome'."),
        ({"y": A > 0, "score": A}, "'score'."),
        ({"y": A, "logged": np.exp(A)}, "'logged'."),
        ({"y": A + B, "a": A, "b": B}, "'a', 'b'."),
    ],
)
def test_a_column_that_gives_the_target_away_is_named(columns, named):
    (note,) = notes_of(noise=NOISE, **columns)
    assert f"read off {named}" in note


@pytest.mark.parametrize("y", [A + B / 2 > 0, A + B / 2, A > 2.5])
def test_a_merely_good_or_constant_column_is_not(y):
    assert notes_of(y=y, a=A + NOISE / 10, constant=np.ones(400)) == []


def test_ids_and_codes_for_missing_are_pointed_out():
    notes = notes_of(id=np.arange(400), level=np.where(B > 1, -999, A), y=NOISE)
    assert notes[0] == "Left out, as it names rows: 'id'."
    assert notes[1].startswith("-999 looks like a code for missing in 'level'")
