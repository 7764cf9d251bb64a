"""One spelling for a whole column, in training and in a file to predict."""

from datetime import UTC, date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
import xlsxwriter

from tabgraph import InputError, read_table
from tabgraph.config import DataSettings, ReadSettings
from tabgraph.io.read import scan_table, scan_with_schema

POINTS, COMMAS = ["7.25", "0.5"], ["1.007,25", "0,5"]
MONTH_FIRST, ISO = ["3/28/2024", "3/1/2024"], ["2024-03-28", "2024-03-01"]
LOCAL, ZONED = ["2024-03-01 10:00"], ["2024-03-01 10:00+01:00"]
FEBRUARY, JANUARY = datetime(2024, 2, 1), datetime(2024, 1, 2)


def column(cells, separator="|"):
    return "".join(f"{cell}{separator}x\n" for cell in cells).join([f"v{separator}w\n", ""])


@pytest.fixture
def trained(save):
    return lambda cells: scan_with_schema(save(column(cells)), ReadSettings(), DataSettings())[1]


def workbook(path, cells, number_format="General"):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["v", "w"])
        sheet.write_column(1, 0, cells, book.add_format({"num_format": number_format}))
        sheet.write_column(1, 1, ["x"] * len(cells))
    return path


@pytest.mark.parametrize(
    ("training", "later", "settings", "values"),
    [
        (POINTS, ["1,250"], {}, [1250]),
        (COMMAS, ["2.375"], {}, [2375]),
        (POINTS, ["1,5", "2,25"], {}, [1.5, 2.25]),
        (COMMAS, ["1.5", "12.25"], {}, [1.5, 12.25]),
        (POINTS, ["1,250"], {"decimal": ","}, [1.25]),
        (COMMAS, ["1.5", "2.375"], {"decimal": "."}, [1.5, 2.375]),
        (MONTH_FIRST, ["01/02/2024"], {}, [JANUARY]),
        (MONTH_FIRST, ["01/02/2024"], {"day_first": True}, [FEBRUARY]),
        (MONTH_FIRST, ["01.02.2024"], {}, [FEBRUARY]),
        (MONTH_FIRST, ["01.02.2024"], {"day_first": False}, [JANUARY]),
        (MONTH_FIRST, ["25/02/2024"], {}, [datetime(2024, 2, 25)]),
        (ISO, ["01/02/2024", "25/02/2024"], {}, [FEBRUARY, datetime(2024, 2, 25)]),
        (ZONED, ["2024-03-01T18:00:00+09:00"], {}, [datetime(2024, 3, 1, 9, tzinfo=UTC)]),
    ],
)
def test_a_setting_wins_and_then_the_training_file(
    save, trained, training, later, settings, values
):
    schema = trained(training)
    rows = scan_table(save(column(later), "later.csv"), ReadSettings(**settings), schema).collect()
    assert rows["v"].to_list() == values
    if not settings:
        assert schema.typed(pl.DataFrame({"v": later}))["v"].to_list() == values


@pytest.mark.parametrize(
    ("training", "later", "message"),
    [
        (POINTS, ["1,5", "1,250"], "'1,250'.*read.decimal"),
        (POINTS, ["1,250", *["3"] * 6_000, "1,5"], "'1,250'.*read.decimal"),
        (COMMAS, ["1.5", "2.375"], "'2.375'.*read.decimal"),
        (["1", "5"], ["1,5", "2.375"], "read.decimal"),
        (MONTH_FIRST, ["01/02/2024", "25/02/2024"], "'01/02/2024'.*read.day_first"),
        (ISO, ["01/02/2024"], "read.day_first"),
        (LOCAL, ZONED, "with a zone, but had none in training"),
        (ZONED, LOCAL, "no zone, but had zones in training"),
    ],
)
def test_a_cell_that_reads_two_ways_is_refused(save, trained, training, later, message):
    schema = trained(training)
    with pytest.raises(InputError, match=message):
        scan_table(save(column(later), "later.csv"), ReadSettings(), schema)
    with pytest.raises(InputError, match=message):
        schema.features(pl.DataFrame({"v": later, "w": "x"}))


def test_one_column_s_new_spelling_casts_doubt_on_another(save):
    _, schema = scan_with_schema(save("a,b\n1.5,2.5\n3.5,1\n"), ReadSettings(), DataSettings())
    with pytest.raises(InputError, match=r"line 2: Column 'b'.*read.decimal"):
        scan_table(save("a;b\n1,5;1,250\n"), ReadSettings(), schema)


def test_typed_times_keep_to_training_s_zone(trained):
    local = pl.DataFrame({"v": [datetime(2024, 3, 1, 10)], "w": "x"})
    tokyo = local.with_columns(pl.col("v").dt.replace_time_zone("Asia/Tokyo"))
    for training, rows in ((LOCAL, tokyo), (ZONED, local)):
        with pytest.raises(InputError, match="in training"):
            trained(training).features(rows)
    as_text = pl.DataFrame({"v": ["2024-03-01T01:00:00Z"], "w": "x"})
    zoned = trained(ZONED)
    np.testing.assert_array_equal(zoned.features(tokyo).numbers, zoned.features(as_text).numbers)


@pytest.mark.parametrize(
    ("cells", "message", "setting", "value"),
    [
        (["1.048", "911", "1.185"], "read.decimal", {"decimal": ","}, 1048),
        (
            ["23-01-05", "23-01-17", "23-02-10"],
            "read.year_first",
            {"year_first": True},
            date(2023, 1, 5),
        ),
        (
            ["23-01-05", "23-01-17", "23-02-10"],
            "read.year_first",
            {"day_first": True},
            date(2005, 1, 23),
        ),
    ],
)
def test_a_doubt_in_training_names_its_setting(save, cells, message, setting, value):
    with pytest.raises(InputError, match=message):
        read_table(save(column(cells, ";")))
    assert read_table(save(column(cells, ";")), **setting)[0, 0] == value


def test_times_with_and_without_a_zone_are_not_mixed(save):
    with pytest.raises(InputError, match="with a zone and times without"):
        read_table(save(column(LOCAL + ZONED)))


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        *((cell, date(1960, 4, 1)) for cell in ("1960-04", "1960/4", "04/1960", "1960M04")),
        *((cell, date(1999, 4, 1)) for cell in ("Apr 1999", "April, 1999", "Apr-99", "1999 Apr")),
        *((cell, date(2024, 4, 1)) for cell in ("2024Q2", "2024-Q2", "Q2 2024", "2024年4月")),
        *(
            (cell, date(2024, 1, 5))
            for cell in ("05JAN2024", "5th of January 2024", "2024年1月5日")
        ),
        ("99-01-05", date(1999, 1, 5)),
        ("Fri Jan  5 10:00:00 2024", datetime(2024, 1, 5, 10)),
        ("05JAN2024:10:00:00", datetime(2024, 1, 5, 10)),
        ("January 5, 2024 at 10:00 AM", datetime(2024, 1, 5, 10)),
        ("36:30:00", timedelta(hours=36.5)),
    ],
)
def test_months_dates_and_durations(tmp_path, cell, value):
    (tmp_path / "t.csv").write_text(column([cell]))
    assert read_table(tmp_path / "t.csv")["v"].to_list() == [value]


def test_a_percentage_is_the_same_in_a_workbook(tmp_path, trained):
    book = workbook(tmp_path / "t.xlsx", [0.15, 0.07, 0.12345], "0.0%")
    assert read_table(book)["v"].to_list() == [15, 7, 12.345]
    for training, value in ((["1,5%", "30%"], 12.345), (POINTS, 0.12345)):
        assert scan_table(book, ReadSettings(), trained(training)).collect()["v"][-1] == value


def test_a_workbook_s_durations_are_numbers(tmp_path):
    book = workbook(tmp_path / "t.xlsx", [1.5, 0.25], "[h]:mm")
    rows, schema = scan_with_schema(book, ReadSettings(), DataSettings())
    assert schema.features(rows.collect()).numbers.tolist() == [[36 * 3600], [6 * 3600]]


def test_a_typed_number_is_not_read_again_as_text(save, tmp_path, trained):
    schema, cells = trained(COMMAS), [2.375, "n/a"]
    json = save('{"v": 2.375, "w": "x"}\n{"v": "n/a", "w": "x"}\n', "t.jsonl")
    for path in (workbook(tmp_path / "t.xlsx", cells), json):
        assert scan_table(path, ReadSettings(), schema).collect()["v"].to_list() == [2.375, None]
    save("v;w\n1,5;x\n2.000;x\n", "parts/0.csv")
    pl.DataFrame({"v": [2.375], "w": "x"}).write_parquet(tmp_path / "parts/1.parquet")
    assert read_table(tmp_path / "parts")["v"].to_list() == [1.5, 2000, 2.375]


def test_listed_missing_values_apply_to_typed_columns(tmp_path):
    table = pl.DataFrame({"x": [1, -9, 3], "y": ["a", "unknown", "b"]})
    table.write_parquet(tmp_path / "t.parquet")
    table.write_csv(tmp_path / "t.csv")
    for path in tmp_path.iterdir():
        assert read_table(path, missing=["unknown", -9]).rows() == [
            (1, "a"),
            (None, None),
            (3, "b"),
        ]
    settings, data = ReadSettings(missing=[-9]), DataSettings(target="y")
    _, schema = scan_with_schema(tmp_path / "t.parquet", settings, data)
    np.testing.assert_array_equal(schema.features(table).numbers, [[1], [np.nan], [3]])
