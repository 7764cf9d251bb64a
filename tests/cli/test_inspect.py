import re

import polars as pl
from typer.testing import CliRunner

from tabgraph.cli.app import app


def test_inspect_shows_each_column_and_takes_overrides(tmp_path):
    rows = [f"{i};{i % 28 + 1}/01/2024;{i % 9},5;{i % 3};{'ab'[i % 2]}" for i in range(60)]
    table = tmp_path / "t.csv"
    table.write_text("\n".join(["id;day;[red]price;floor;Y", *rows]))
    arguments = ["inspect", str(table), "--target", "y", "--set", "data.kinds.floor=category"]
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    lines = [re.split(r"\s{2,}", line.strip())[:3] for line in result.output.splitlines()]
    assert lines[0] == ["60 rows, 5 columns"]
    assert lines[2:8] == [
        ["id", "Int64", "id, carried along"],
        ["day", "Date, day first", "date (5 numbers)"],
        ["[red]price", "Float64, decimal comma", "number"],
        ["floor", "String", "category"],
        ["y", "String", "target: 2 classes"],
        ["Left out, as it names rows: 'id'."],
    ]


def test_inspect_shows_an_array_as_its_values(tmp_path):
    table = pl.DataFrame({"vector": [[1.5, 2.0], [3.0, 4.0]], "x": [1.5, 2.5]})
    table.cast({"vector": pl.Array(pl.Float64, 2)}).write_parquet(tmp_path / "t.parquet")
    result = CliRunner().invoke(app, ["inspect", str(tmp_path / "t.parquet")])
    assert "[1.5, 2.0], [3.0, 4.0]" in result.output
