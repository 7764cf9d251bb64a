"""Headers, values and malformed rows of delimited text."""

from datetime import UTC, date, datetime, time

import pytest
from polars.testing import assert_frame_equal

from tabgraph import InputError, read_table
from tabgraph.config import DataSettings, ReadSettings
from tabgraph.io.formats import grid
from tabgraph.io.read import scan_table, scan_with_schema


def lines(*rows):
    return "".join(f"{row}\n" for row in rows)


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        (
            "0\t1\t\t68fd1e64\n1\t\t5\t05db9164\n",
            [(0, 1, None, "68fd1e64"), (1, None, 5, "05db9164")],
        ),
        (
            "1::Up, Down (1995)::A|B\n2::Heat::C\n",
            [(1, "Up, Down (1995)", "A|B"), (2, "Heat", "C")],
        ),
        (" 2  38.5 ? 00\n11   3.0 4 02\n", [(2, 38.5, None, "00"), (11, 3.0, 4, "02")]),
        ('18.0   8\t"ford torino"\n9.5   6\t"fiat"\n', [(18, 8, "ford torino"), (9.5, 6, "fiat")]),
        ("p,x,s\ne,x,s\np,b,s\n", [("p", "x", "s"), ("e", "x", "s"), ("p", "b", "s")]),
    ],
)
def test_layouts_without_a_header(save, text, rows):
    table = read_table(save(text, "t.data"))
    assert table.rows() == rows
    assert table.columns[:2] == ["column_1", "column_2"]


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("0,1,2\n5,3,9\n4,4,1\n", ["0", "1", "2"]),
        ("land,2022,2023,2024\nfr,5,3,9\nde,4,4,1\n", ["land", "2022", "2023", "2024"]),
        ("colour,size\nred,big\nred,small\n", ["colour", "size"]),
        (",a,a,a_2\n0,5,3,1\n1,4,4,1\n", ["column_1", "a", "a_3", "a_2"]),
        ("^a$,*,#\n5,x ,1\n4,?,2\n", ["^a$", "*", "#"]),
        ("#,name,size\n1,a,5\n2,b,6\n", ["#", "name", "size"]),
        ("remark\nvery good\nnot good\n", ["remark"]),
    ],
)
def test_headers(save, text, names):
    table = read_table(save(text))
    assert (table.columns, len(table)) == (names, 2)
    assert_frame_equal(scan_table(save(text), ReadSettings()).collect(), table, check_exact=True)


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1.234,5", "2.000", "7"], [1234.5, 2000, 7]),
        (["1,234.5", "2,000", "7"], [1234.5, 2000, 7]),
        (["1\u00a0234,5", "0,25"], [1234.5, 0.25]),
        (["1.234", "2.000"], [1.234, 2]),
        (["(1.5)", "2-", "−3", "1E+3", "#DIV/0!"], [-1.5, -2, -3, 1000, None]),
        (["$5", "-$1.50"], [5, -1.5]),
        (["12%", "7.5 %"], [12, 7.5]),
        (["$5", "€5"], ["$5", "€5"]),
        (["36 months", "60 months"], ["36 months", "60 months"]),
        (["a\0", "b"], ["a\0", "b"]),
        (["2024-01-05", "13-02-24"], [date(2024, 1, 5), date(2024, 2, 13)]),
        ([f"20{n:02}-{n + 1:02}" for n in range(8, 13)],) * 2,
        (["15/12/20", "15/01/21"], [date(2020, 12, 15), date(2021, 1, 15)]),
        (["1.2.10", "1.3.11"], ["1.2.10", "1.3.11"]),
        (["12345678901234567890", "1"], ["12345678901234567890", "1"]),
        (["EU", "NA", "APAC"], ["EU", "NA", "APAC"]),
        (["None", "NA", "Severe"], ["None", None, "Severe"]),
        (["18.00.00", "10.11.12"], [time(18), time(10, 11, 12)]),
        (["12:05 am", "1:05 PM"], [time(0, 5), time(13, 5)]),
        (["Jan 5, 2024", "5th March 2024"], [date(2024, 1, 5), date(2024, 3, 5)]),
        (
            ["2024-01-05T10:00:00+05:30", "2024-01-05"],
            [datetime(2024, 1, 5, 4, 30, tzinfo=UTC), datetime(2024, 1, 5, tzinfo=UTC)],
        ),
    ],
)
def test_values(save, cells, values):
    assert read_table(save(lines("n;v", *(f"1;{cell}" for cell in cells))))["v"].to_list() == values


MANY = [f"{i},{i}.5,x" for i in range(1_500)]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("1,2.5", "line 1202 has 2 cells, not 3"),
        ("1,2,5,x", "line 1202 has 4 cells, not 3"),
        ('1,2.5,"x', "line 1202 has a quote that is not closed"),
        ("1,14.6 9,x", "line 1202: Column 'b' holds '14.6 9', among numbers.*read.missing"),
    ],
)
def test_a_malformed_row_is_named_and_can_be_left_out(save, row, message):
    path = save(lines("a,b,c", *MANY[:1_200], row, *MANY[1_200:]))
    for read in (read_table, lambda path: scan_table(path, ReadSettings())):
        with pytest.raises(InputError, match=message):
            read(path)
    if '"' not in row:
        assert len(read_table(path, skip_lines=[1202])) == 1_500


@pytest.mark.parametrize(
    ("row", "last"),
    [
        ("0.5,NA,é", (0.5, None, "é")),
        ('7,1,5" nail', (7, 1, '5" nail')),
        ('7,1,"a,\nb"\n8,2,', (8, 2, None)),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_last_row_counts_as_much_as_the_first(save, row, last, encoding):
    path = save(lines("a,b,c", *MANY, row).encode(encoding))
    assert read_table(path).row(-1) == scan_table(path, ReadSettings()).collect().row(-1) == last


def test_a_late_leading_zero_makes_a_code(save):
    path = save(lines("zip,b", *(f"{99_999 - i},1" for i in range(1_500)), "00123,1"))
    assert read_table(path)["zip"][-1] == "00123"


@pytest.mark.parametrize(
    ("text", "message", "setting", "value"),
    [
        ("a;b\n01/02/2024;1\n", "line 2.*read.day_first", {"day_first": True}, date(2024, 2, 1)),
        ("a;b\n1,234;1\n", "line 2.*read.decimal", {"decimal": "."}, 1234),
        ("a;b\n1,234;1\n", "line 2.*read.decimal", {"decimal": ","}, 1.234),
        ("a,b\nx,1\n1,1\n2,1\n3,1\n4,1\n", "data.kinds", {"kinds": {"a": "category"}}, "x"),
        ("a,b\nx,1\n1,1\n2,1\n3,1\n4,1\n", "read.missing", {"missing": ["x"]}, None),
        ("7,kind\n" + "3,x\n4,y\n" * 20, "read.header", {"header": True}, 3),
    ],
)
def test_an_ambiguity_names_the_setting_that_decides_it(save, text, message, setting, value):
    with pytest.raises(InputError, match=message):
        read_table(save(text))
    assert read_table(save(text), **setting)[0, 0] == value


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("\n \n", "empty"),
        ("a,b\n", "no rows"),
        (bytes(range(256)) * 4, "not text"),
        ("a,b\n1,2,3\n4,5,6\n", "names 2 columns, but line 2 has 3"),
        ("a,b\n13/01/2024,1\n01/13/2024,2\n", "one order"),
        ("a,b\n1," + "x" * 1_000_001, "limit of 1,000,000"),
        (",".join(f"c{i}" for i in range(25_001)), "at most 25,000 columns"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_refusals(save, content, message):
    with pytest.raises(InputError, match=message):
        scan_with_schema(save(content), ReadSettings(), DataSettings())


def test_an_irregular_file_of_many_batches(save, monkeypatch):
    monkeypatch.setattr(grid, "BATCH_CELLS", 600)
    table = read_table(save(lines("a,b,c", *MANY).replace(",", "::")))
    assert table["a"].to_list() == list(range(1_500))


def test_a_code_for_missing_in_a_file_is_doubted_even_with_a_task(save):
    path = save(lines("a,y", *(f"{i % 7},{i / 10 if i % 9 else -200}" for i in range(90))))
    with pytest.raises(InputError, match=r"data.missing_codes to \[-200\]"):
        scan_with_schema(path, ReadSettings(), DataSettings(target="y", task="regression"))


SHOPS = [f"shop {i},{i * 3 % 17},{i / 4}" for i in range(30)]


@pytest.mark.parametrize("totals", ["Summe,234,108.75", ",234,", "All,234,3.625"])
def test_totals_are_known_by_their_sums(save, totals):
    for rows, line in (([*SHOPS, totals], 32), ([totals, *SHOPS], 2)):
        path = save(lines("shop,units,price", *rows))
        with pytest.raises(InputError, match=f"line {line} looks like a row of totals"):
            read_table(path)
        assert len(read_table(path, check_totals=False)) == 31
    assert len(read_table(save(lines("shop,units,price", *SHOPS, "Total,4,1.5")))) == 31


def test_a_second_row_of_names(save):
    rows = [f"{900 + i},{'Yes' if i % 2 else 'No'},{'Yes' if i % 3 else 'No'}" for i in range(40)]
    path = save(lines("who,Cycles?,Swims?", ",Antwort,Antwort", *rows))
    with pytest.raises(InputError, match="Line 2 looks like a second row of names"):
        read_table(path)
    assert (len(read_table(path, skip_lines=[2])), len(read_table(path, header=True))) == (40, 41)
    merged = lines("Land,Score,Interval,", ",,Low,High", *(f"l{i},{i},1,9" for i in range(9)))
    assert read_table(save(merged)).columns == ["Land", "Score", "Low", "High"]


@pytest.mark.parametrize("separator", [" ", "\t", ","])
def test_row_names_as_r_writes_them(save, separator):
    text = lines('"dose" "group"', '"3" 0.5 "a"', '"7" 1.5 "b"', '"8" NA "a"')
    table = read_table(save(text.replace(" ", separator)))
    assert table.columns == ["column_1", "dose", "group"]
    assert table.row(1) == (7, 1.5, "b")


def test_a_row_may_omit_only_a_column_that_is_always_empty(save):
    rows = [f"{i % 7};{i % 5}{';' * (i % 4 == 0)}" for i in range(1_200)]
    assert read_table(save(lines("a;b;closed", *rows))).shape == (1_200, 3)
    with pytest.raises(InputError, match="line 3 has 2 cells, not 3"):
        read_table(save(lines("a;b;closed", *rows, "1;2;yes")))
