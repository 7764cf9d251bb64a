from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from tabgraph import InputError
from tabgraph.config import DataSettings
from tabgraph.data.schema import Schema, canonical_text, infer_schema, time_values

N = 60
TABLE = pl.DataFrame(
    {
        "row": range(1, N + 1),
        "customerID": [f"{i:04}-AB" for i in range(N)],
        "store_id": [i % 4 for i in range(N)],
        "year": range(1950, 1950 + N),
        "^price$": [Decimal(i) / 4 for i in range(N)],
        "*": ["Red", "blue", "green"] * 20,
        "zip": ["00123", "10115"] * 30,
        "member": ["Yes", "no"] * 30,
        "joined": [date(2024, 1, 1) + timedelta(i) for i in range(N)],
        "seen": [f"2024-03-01 {i % 24:02}:30:00" for i in range(N)],
        "opens": [time(i % 24) for i in range(N)],
        "wait": [timedelta(minutes=i) for i in range(N)],
        "remark": [f"order {i} came late" for i in range(N)],
        "nested": [{"a": 1}] * N,
        "nothing": [None] * N,
        "y": [0, 1] * 30,
    }
)


def schema_of(table, **data):
    return infer_schema(table.lazy(), DataSettings(**data))


def kinds_of(table, **data):
    return {column.name: column.kind for column in schema_of(table, **data).columns}


SCHEMA = schema_of(TABLE, target="y")


def assert_same(a, b):
    assert_array_equal(a.numbers, b.numbers)
    assert a.categories.rows() == b.categories.rows()


def test_kinds():
    assert kinds_of(TABLE, target="y") == {
        **dict.fromkeys(["row", "customerID"], "id"),
        **dict.fromkeys(["year", "^price$", "wait"], "number"),
        **dict.fromkeys(["store_id", "*", "zip"], "category"),
        **dict.fromkeys(["nested", "nothing"], "ignored"),
        **{"member": "boolean", "joined": "date", "seen": "datetime", "opens": "time"},
        "remark": "text",
    }
    assert SCHEMA.carried == ["row", "customerID"]


def test_each_feature_knows_its_column_and_the_schema_survives_json():
    features = SCHEMA.features(TABLE)
    assert features.numbers.shape == (N, len(SCHEMA.number_columns))
    assert features.categories.columns == [SCHEMA.columns[i].name for i in SCHEMA.category_columns]
    assert_array_equal(features.numbers[:, SCHEMA.number_columns.index(3)], TABLE["year"])
    assert_same(Schema.model_validate_json(SCHEMA.model_dump_json()).features(TABLE), features)


def test_choices_can_be_overridden():
    chosen = {"row": "number", "year": "category", "remark": "id", "zip": "number"}
    kinds = kinds_of(TABLE, target="y", kinds=chosen, ignore=["*"], group="store_id")
    assert kinds.items() >= (chosen | {"*": "ignored", "store_id": "ignored"}).items()
    compact = pl.DataFrame({"d": [20240131]})
    features = schema_of(compact, kinds={"d": "date"}).features(compact)
    assert features.numbers[0, 0] == (date(2024, 1, 31) - date(1970, 1, 1)).days


def test_first_rows_alone_make_no_id_or_boolean():
    table = pl.DataFrame(
        {
            "x0": range(30_000),
            "hash": [f"h{i % 12_000:x}" for i in range(30_000)],
            "answer": ["yes", "no"] * 14_999 + ["maybe"] * 2,
            "name": [f"n{i}" for i in range(30_000)],
        }
    )
    assert list(kinds_of(table).values()) == ["number", "category", "category", "id"]


def test_codes_that_differ_in_case_stay_apart():
    table = pl.DataFrame({"c": list("abcdefgABCDEFG") * 2})
    assert schema_of(table).features(table).categories.n_unique() == 14


@settings(max_examples=15, deadline=None, derandomize=True, database=None)
@given(st.lists(st.integers(0, N - 1), min_size=1, max_size=4), st.permutations(range(TABLE.width)))
def test_features_depend_on_the_row_alone(rows, order):
    whole, part = SCHEMA.features(TABLE), SCHEMA.features(TABLE[rows, order])
    assert_array_equal(part.numbers, whole.numbers[rows])
    assert part.categories.rows() == whole.categories[rows].rows()


@pytest.mark.parametrize("repeats", [1, 200])
def test_features_are_the_same_in_any_type_or_spelling(repeats):
    table = pl.concat([TABLE.drop("remark", "nested")] * repeats)
    schema = schema_of(TABLE.drop("remark", "nested"), target="y")
    other = table.rename({"*": "colour", "^price$": "price"}).with_columns(
        pl.col("store_id").cast(pl.Float64).cast(pl.String),
        pl.col("year", "price", "joined", "opens").cast(pl.String),
        pl.col("zip").cast(pl.Int64),
        pl.col("wait").dt.total_seconds(),
        pl.col("seen").str.to_datetime(),
        colour=" " + pl.col("colour").str.to_uppercase(),
        member=pl.col("member") == "Yes",
    )
    other = other.rename({"colour": "*", "price": "^price$", "year": " YEAR"})
    assert_same(schema.features(other), schema.features(table))


@pytest.mark.parametrize("absent", [None, float("nan"), "", "NA"])
def test_a_row_of_missing_values(absent):
    features = SCHEMA.features(pl.DataFrame({name: [absent] for name in SCHEMA.required}))
    assert set(features.categories.row(0)) == {None}
    assert not np.nan_to_num(features.numbers).any()
    assert np.isnan(features.numbers[0, :-16]).all()


def test_dates_give_a_calendar_and_the_time_column_no_trend():
    table = pl.DataFrame({"at": [datetime(2024, 2, 29, 18)]})
    trend, *_, weekday, day, hour, sine, cosine = schema_of(table).features(table).numbers[0]
    assert trend == datetime(2024, 2, 29, 18, tzinfo=UTC).timestamp() / 86_400
    assert_allclose([weekday, day + 1, hour, sine, cosine], [3, 29, 18, -1, 0])
    assert trend not in schema_of(table, time="at").features(table).numbers


def test_texts_with_shared_words_lie_close():
    rows = TABLE.head(3).with_columns(
        remark=pl.Series(["the parcel came late", "The parcel came very late", "lovely warm soup"])
    )
    a, b, c = SCHEMA.features(rows).numbers[:, -16:]
    assert a @ b > 0.8 > a @ c


def test_missing_codes_apply_to_features():
    table = pl.DataFrame({"a": [1, -200]})
    assert_array_equal(
        schema_of(table, missing_codes=[-200]).features(table).numbers, [[1], [np.nan]]
    )


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"target": "yeer"}, "no column 'yeer' .data.target.. Did you mean 'year'"),
        ({"ignore": ["zap"]}, "data.ignore"),
        ({"target": "y", "weight": "y"}, "'y' is the target"),
        ({"ignore": TABLE.columns}, "no column to learn from"),
    ],
)
def test_settings_are_checked(data, message):
    with pytest.raises(InputError, match=message):
        schema_of(TABLE, **data)


def test_a_missing_or_retyped_column_is_named():
    with pytest.raises(InputError, match="no column 'year'"):
        SCHEMA.features(TABLE.drop("year"))
    for value in ("old", date(2024, 1, 1), [1]):
        with pytest.raises(InputError, match="'year'"):
            SCHEMA.features(TABLE.with_columns(year=pl.lit(value)))


def test_canonical_text_joins_types_but_never_keys():
    assert {canonical_text(pl.Series([v])).item() for v in (3, 3.0, "3", "3.0", " 3")} == {"3"}
    keys = ["03", "3", "a", "A", "NA", "1.10", "1.1"]
    assert canonical_text(pl.Series(keys)).to_list() == keys
    assert canonical_text(pl.Series([2**53 + 1])).item() == str(2**53 + 1)
    assert canonical_text(pl.Series([float("nan"), 0.5])).to_list() == [None, "0.5"]


def test_time_values():
    assert_array_equal(time_values(pl.Series(["1970-01-02", "1970-01-01 00:01"])), [86_400, 60])
    assert_array_equal(time_values(pl.Series([3, 1])), [3, 1])
    for values, message in ([1, None], "gaps"), (["soon"], "dates or numbers"):
        with pytest.raises(InputError, match=message):
            time_values(pl.Series(values))
    schema = schema_of(pl.DataFrame({"t": ["13/01/1970"], "a": [1]}), time="t")
    assert schema.times(pl.DataFrame({"t": ["02/01/1970"]})) == [86_400]


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical])
def test_na_is_a_category_among_codes_but_not_in_an_older_schema(dtype):
    table = pl.DataFrame({"region": pl.Series(["EU", "NA", None], dtype=dtype)})
    schema = schema_of(table)
    assert schema.features(table).categories["region"].to_list() == ["eu", "na", None]
    spelling = {"type": "text", "na_is_code": True, "grouped": False}
    older = Schema(columns=[{"name": "region", "kind": "category", "spelling": spelling}])
    assert older.features(table).categories["region"].to_list() == ["eu", None, None]


def test_categories_that_are_numbers_have_one_spelling():
    doses = pl.DataFrame({"dose": [0.1, 2.0, 10.0]})
    schema = schema_of(doses, kinds={"dose": "category"})
    spelt = pl.DataFrame({"dose": ["0.10", "2.00", "10"]})
    assert_same(schema.features(spelt), schema.features(doses))
    versions = pl.DataFrame({"v": ["1.1", "1.10"]})
    assert (
        schema_of(versions, kinds={"v": "category"}).features(versions).categories.n_unique() == 2
    )


@pytest.mark.parametrize("rows", [1, 100])
def test_a_full_width_truth_is_true_in_any_batch(rows):
    schema = schema_of(pl.DataFrame({"member": ["yes", "no"]}))
    assert (schema.features(pl.DataFrame({"member": ["ＹＥＳ"] * rows})).numbers == 1).all()


@pytest.mark.parametrize("key", [9.007199254740993e17, np.float32(2**24), "1.23457E+17"])
def test_an_id_that_has_lost_digits_is_refused(key):
    with pytest.raises(InputError, match=r"'row'.*lost its last digits"):
        SCHEMA.features(TABLE.head(1).with_columns(row=pl.Series(np.array([key]))))


def test_a_column_that_goes_with_the_target_is_no_id():
    rng = np.random.default_rng(0)
    counter, noise = np.arange(1, 301), rng.normal(size=300)
    paths = [f"/{'shop' if v > 0 else 'help'}/p{i}" for i, v in enumerate(noise)]
    for name, values, y, kind in [
        ("week", counter, counter + 50 * noise, "number"),
        ("week", counter, noise, "id"),
        ("week", counter, counter > 150, "id"),
        ("id", counter, counter + 50 * noise, "id"),
        ("page", paths, noise > 0, "text"),
        ("page", paths, rng.normal(size=300), "id"),
    ]:
        assert kinds_of(pl.DataFrame({name: values, "x": noise, "y": y}), target="y")[name] == kind


def test_sentences_without_spaces_are_text():
    rng = np.random.default_rng(0)
    texts = ["".join(rng.choice(list("天地人山水火木金土日月"), 9)) for _ in range(40)]
    schema = schema_of(pl.DataFrame({"review": texts}))
    rows = pl.DataFrame({"review": ["天地人山水火", "天地人山水木", "金土日月金土"]})
    a, b, c = schema.features(rows).numbers[:, 2:]
    assert a @ b > 0.7 > a @ c


@pytest.mark.parametrize("dtype", [pl.Int64, pl.String])
def test_digits_that_name_things_are_categories_whatever_their_type(dtype):
    random = np.random.default_rng(0)
    postcodes = random.integers(10_000, 99_999, 200)[random.zipf(1.3, 2_000) % 200]
    measures = random.normal(5_000, 50, 2_000).astype(int)
    table = pl.DataFrame({"zip": postcodes, "grams": measures, "shop_id": measures % 7})
    described = [(c.kind, c.has_levels) for c in schema_of(table.cast(dtype)).columns]
    assert described == [("number", True), ("number", False), ("category", True)]
