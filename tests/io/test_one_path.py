"""The same content gives the same table, whatever its size, format or source."""

import csv
import io
import random
import sqlite3
from contextlib import closing
from datetime import date, timedelta

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from tabgraph import InputError, read_table
from tabgraph.config import ReadSettings, make_settings
from tabgraph.data.values import survey
from tabgraph.io import files, sql
from tabgraph.io.formats import delimited
from tabgraph.io.sources import scoring_rows, training_rows

USUAL = {
    "count": lambda r: str(r.randrange(-5, 2_000)),
    "price": lambda r: f"{r.uniform(0, 90):.2f}",
    "comma": lambda r: f"{r.uniform(0, 90):.2f}".replace(".", ","),
    "day": lambda r: str(date(2024, 1, 1) + timedelta(r.randrange(300))),
    "at": lambda r: f"2024-01-05T{r.randrange(24):02}:30:00",
    "zoned": lambda r: f"2024-01-05 {r.randrange(24):02}:30:00.5+0{r.randrange(3)}:00",
    "word": lambda r: r.choice(["red", "01ab", "Köln", "a, b", 'say "hi"', "two\nlines"]),
}
ODD = ["", "NA", ".", "007", "+5", "1.250", "1,250", " 3 ", "NAN", "1" * 19, "$4", "x", "0.5"]
ODD += ["2024-01-05 10:00:00", "13/01/2024", "01-02-24", "1e3", "x^"]
ODD_LINES = ["", " ", "1", ";;;", '5" nail;1;2', '"a" ;1;2', "1;2;3;4", "1;2\r3", "Second part"]


def outcome(path):
    try:
        table = read_table(path)
    except InputError as error:
        return str(error)
    return table.schema, table.rows()


@pytest.mark.parametrize("seed", range(40))
def test_where_a_file_is_cut_makes_no_difference(tmp_path, monkeypatch, seed):
    r = random.Random(seed)
    names = r.sample(list(USUAL), 3)
    rows = [[USUAL[name](r) for name in names] for _ in range(150)]
    for _ in range(r.randrange(3)):
        r.choice(rows[20:])[r.randrange(3)] = r.choice(ODD)
    text, end = io.StringIO(), r.choice(["\n", "\r\n"])
    writer = csv.writer(text, delimiter=";", lineterminator=end, quoting=r.choice([0, 0, 1]))
    odd_line = r.randrange(70, 400)
    for number, row in enumerate([names, *rows]):
        text.write((r.choice([*ODD_LINES, ";".join(names)]) + end) * (number == odd_line))
        writer.writerow(row)
    (path := tmp_path / "t.csv").write_bytes(text.getvalue().encode())

    with monkeypatch.context() as patched:
        patched.setattr(delimited, "split_regular", lambda *_: None)
        expected = outcome(path)
    monkeypatch.setattr(files, "FIRST_BLOCK", 40)
    monkeypatch.setattr(files, "LARGEST_BLOCK", r.randrange(60, 400))
    monkeypatch.setattr(survey, "FIRST_ROWS", 50)
    assert outcome(path) == expected


@pytest.mark.parametrize(
    ("cells", "dtype", "last"),
    [
        (["."] * 6_000 + [f"{i}.5" for i in range(3_000)], pl.Float64, 2999.5),
        ([*map(str, range(20_000)), "007"], pl.String, "007"),
        ([*map(str, range(20_000)), "1" * 19], pl.String, "1" * 19),
    ],
)
def test_the_last_cell_of_a_large_file_counts(tmp_path, cells, dtype, last):
    (tmp_path / "t.csv").write_text("v,pad\n" + "".join(f"{c},{'x' * 200}\n" for c in cells))
    column = read_table(tmp_path / "t.csv")["v"]
    assert (column.dtype, column[-1]) == (dtype, last)


@pytest.mark.parametrize("height", [12, 700])
def test_every_source_gives_the_same_rows_and_features(tmp_path, monkeypatch, height):
    monkeypatch.setattr(sql, "_BATCH_ROWS", 300)
    monkeypatch.setattr(files, "FIRST_BLOCK", 2_000)
    r = random.Random(height)
    table = pl.DataFrame(
        {
            "key": [f"{i:05}" for i in range(height)],
            "count": [r.choice([None, r.randrange(50)]) for _ in range(height)],
            "price": [r.randrange(10**6) / 1_000 + 0.0625 for _ in range(height)],
            "region": [r.choice(["EU", "NA", None]) for _ in range(height)],
            "day": [date(2024, 1, 13) + timedelta(r.randrange(90)) for _ in range(height)],
            "y": [r.choice(["yes", "no"]) for _ in range(height)],
        }
    ).with_columns(pl.col("price").round(4))
    table.write_csv(tmp_path / "t.csv")
    table.write_csv(tmp_path / "de.csv", separator=";", decimal_comma=True, date_format="%d.%m.%Y")
    table.write_parquet(tmp_path / "t.parquet")
    table.write_ndjson(tmp_path / "t.jsonl")
    table.write_excel(tmp_path / "t.xlsx")
    table.write_delta(tmp_path / "delta")
    (tmp_path / "parts").mkdir()
    table[:5].write_csv(tmp_path / "parts/0.csv")
    table[5:].write_ipc(tmp_path / "parts/1.arrow")
    sources = dict.fromkeys(map(str, sorted(tmp_path.iterdir())))
    with closing(sqlite3.connect(tmp_path / "t.db")) as connection:
        rows = table.with_columns(pl.col("day").cast(pl.String)).rename(str.upper).to_pandas()
        rows.to_sql("t", connection, index=False)
    sources[f"sqlite:///{tmp_path}/t.db"] = "SELECT * FROM t"

    data, scratch = {"target": "y", "key": "key"}, tmp_path / "scratch"
    _, schema = training_rows(
        make_settings({"source": str(tmp_path / "t.csv"), "data": data}), scratch
    )
    expected = schema.features(table)
    assert set(expected.categories["region"]) == {"eu", "na", None}
    for source, query in sources.items():
        settings = make_settings({"source": source, "query": query, "data": data})
        rows, own = training_rows(settings, scratch)
        assert [c.kind for c in own.columns] == [c.kind for c in schema.columns]
        if not query:
            assert_frame_equal(rows.collect(), table, check_exact=True)
        later = scoring_rows(source, query, ReadSettings(), schema, scratch).collect()
        assert later["key"].equals(table["key"])
        assert pl.DataFrame(schema.features(later).numbers).equals(pl.DataFrame(expected.numbers))
        assert schema.features(later).categories.equals(expected.categories)
