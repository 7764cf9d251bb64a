import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tabgraph.config import DataSettings, make_settings
from tabgraph.data.digest import digest_text
from tabgraph.data.folds import assign_folds
from tabgraph.pipeline.ingest import Ingest
from tabgraph.pipeline.steps import InProcess, Table

SHARES = {"validation_share": 0.16, "test_share": 0.2}


@pytest.fixture(scope="module")
def ingested(tmp_path_factory):
    def run(frame, **data):
        step = Ingest(
            Table(rows=frame.lazy()),
            make_settings({"data": {"target": "y", **SHARES, **data}}),
        )
        return InProcess(tmp_path_factory.mktemp("dataset"))(step).value

    return run


def table(rows, seed=0):
    random = np.random.default_rng(seed)
    columns = {"a": random.normal(size=rows), "b": random.choice(["p", "q", "r"], rows)}
    return pl.DataFrame(columns | {"y": random.integers(2, size=rows)})


def values_by_split(dataset, frame, column="a"):
    return [
        set(frame[column][rows.position])
        for rows in (dataset.fold().train, dataset.fold().valid, dataset.test)
    ]


def test_text_digests_are_fnv1a_then_splitmix64():
    def reference(text):
        state = 0xCBF29CE484222325
        for byte in text.encode():
            state = (state ^ byte) * 0x100000001B3 % 2**64
        state = (state ^ state >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        state = (state ^ state >> 27) * 0x94D049BB133111EB % 2**64
        return state ^ state >> 31

    assert digest_text(["né", None, "", "abc"]).tolist() == [
        reference("né"),
        0,
        reference(""),
        reference("abc"),
    ]


@settings(max_examples=8, deadline=None, derandomize=True)
@given(seed=st.integers(0, 99), kept=st.integers(200, 900))
def test_a_row_keeps_its_split_through_growth_reordering_and_relabelling(ingested, seed, kept):
    whole = table(1000, seed)
    part = whole.sample(kept, shuffle=True, seed=seed).select("b", 1 - pl.col("y").alias("y"), "a")
    part = part.rename({part.columns[1]: "y"})
    before, after = values_by_split(ingested(part), part), values_by_split(ingested(whole), whole)
    assert all(old <= new for old, new in zip(before, after, strict=True))
    np.testing.assert_allclose([len(split) for split in after], [640, 160, 200], atol=55)


def test_groups_stay_whole_and_every_split_gets_one(ingested):
    frame = table(400).with_columns(shop=pl.int_range(400) % 4)
    shops = values_by_split(ingested(frame, group="shop"), frame, "shop")
    assert all(shops)
    assert sum(map(len, shops)) == 4


@pytest.mark.parametrize("days", [3, 500])
def test_time_orders_the_splits(ingested, days):
    frame = table(600).with_columns(day=pl.int_range(600).shuffle(0) % days)
    train, valid, test = values_by_split(ingested(frame, time="day"), frame, "day")
    assert max(train) < min(valid) <= max(valid) < min(test)


@pytest.mark.parametrize("timed", [False, True])
def test_cross_validation_keeps_groups_whole_time_in_order_and_test_rows_out(ingested, timed):
    frame = table(300).with_columns(shop=pl.int_range(300) // 5, day=pl.int_range(300) // 5)
    data = ingested(
        frame, folds=3, group="shop", test_share=0.2, **{"time": "day"} if timed else {}
    )
    for fold in map(data.fold, (1, 2, 3)):
        train, valid = fold.train, fold.valid
        assert len(valid) > 30
        assert not set(train.group) & set(valid.group)
        assert not {*train.position, *valid.position} & set(data.test.position)
        assert (train.position.max() < valid.position.min()) == timed
    assert data.fold_count == 3
    assert len(train) + len(valid) + len(data.test) == 300 > len(data.test) > 30


def test_folds_by_time_are_the_newest_labelled_spans():
    time = np.arange(12_000.0) // 100
    strata = np.where(time < 100, 0, np.nan)
    data = DataSettings(time="day", folds=2, test_share=0)
    folds = assign_folds(np.arange(12_000, dtype=np.uint64), time, strata, data)
    assert folds.tolist() == [0] * 8_000 + [1] * 1_000 + [2] * 3_000


def test_every_class_is_trained_on(ingested):
    frame = table(300).with_columns(y=pl.int_range(300).clip(0, 15).cast(pl.String) + "th")
    assert len(set(ingested(frame).fold().train.target)) == 16


def test_a_table_of_few_distinct_rows_has_each_on_every_split(ingested):
    frame = table(900).drop("a")
    assert values_by_split(ingested(frame), frame, "b") == [{"p", "q", "r"}] * 3


def test_statistics_come_from_no_test_row(ingested):
    frame = table(500).with_row_index("id")
    first = ingested(frame, key="id")
    held_out = pl.col("id").is_in(first.test.position.tolist())
    changed = frame.with_columns(
        a=pl.when(held_out).then(1e6).otherwise("a"),
        b=pl.when(held_out).then(pl.lit("z")).otherwise("b"),
    )
    second = ingested(changed, key="id")
    np.testing.assert_array_equal(second.fold().train.numbers, first.fold().train.numbers)
    np.testing.assert_array_equal(second.fold().train.codes, first.fold().train.codes)
    assert not second.test.codes.any()


def test_reading_in_chunks_changes_nothing(ingested, monkeypatch):
    frame = table(1500)
    whole = ingested(frame)
    monkeypatch.setattr("tabgraph.io.selecting.CELLS_AT_A_TIME", 1)
    for name, array in vars(ingested(frame).fold().train).items():
        np.testing.assert_array_equal(array, getattr(whole.fold().train, name))
