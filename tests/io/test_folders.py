"""Folders and globs of parts."""

import errno
import uuid
from datetime import UTC, date, datetime
from decimal import Decimal

import deltalake
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet
import pytest

from tabgraph import InputError, read_table
from tabgraph.config import DataSettings, ReadSettings
from tabgraph.data.schema import canonical_text
from tabgraph.io.read import scan_with_schema


@pytest.fixture
def part(tmp_path):
    def write(name, **columns):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        pl.DataFrame(columns).write_parquet(path)
        return path

    return write


@pytest.mark.parametrize("pattern", ["", "**", "**/*", "*/*/*", "_dt=*", "_dt=*/**", "../t"])
def test_spark_s_output_as_a_folder_or_any_glob(part, tmp_path, pattern, caplog):
    part("t/_dt=1/zip=007/part-0.parquet", x=[1.5])
    part("t/_dt=2/zip=120/000000_0", x=[2.5])
    part("t/_temporary/0/part-9.parquet", x=[9.5])
    part("t/_dt=1/zip=007/.part-0.parquet.crc", x=[9.5])
    part("t/_dt=1/_temporary/part-8.parquet", x=[8.5])
    for name in ("_SUCCESS", "_dt=2/zip=120/part-1.parquet"):
        (tmp_path / "t" / name).touch()
    (tmp_path / "t/_dt=2/zip=120/notes.md").write_text("Notes")
    assert read_table(f"{tmp_path}/t/{pattern}").rows() == [(1.5, 1, "007"), (2.5, 2, "120")]
    assert "notes.md" in caplog.text


def test_relative_paths_and_links(part, tmp_path, monkeypatch):
    part("real/day=1/a.parquet", x=[1.5])
    (tmp_path / "t").mkdir()
    (tmp_path / "t/day=1").symlink_to(tmp_path / "real/day=1")
    monkeypatch.chdir(tmp_path / "real")
    for path in (".", "*/*.parquet", "../t", "../t/*/*.parquet"):
        assert read_table(path).rows() == [(1.5, 1)]
    with pytest.raises(InputError, match=r"^'absent/\*' is no file or folder"):
        read_table("absent/*")


def test_different_tables_are_not_stacked(part, tmp_path):
    part("orders.parquet", amount=[1.5])
    part("shops.parquet", city=["Oslo"])
    with pytest.raises(InputError, match=r"orders.parquet.*shops.parquet.*no column in common"):
        read_table(tmp_path)


def test_a_delta_table_is_its_current_rows(tmp_path):
    table = pl.DataFrame({"x": [1, 2, 3], "city": ["Oslo", "Oslo", "Rome"]})
    table.write_delta(tmp_path, delta_write_options={"partition_by": "city"})
    deltalake.DeltaTable(tmp_path).delete("x = 2")
    assert sorted(read_table(tmp_path).rows()) == [(1, "Oslo"), (3, "Rome")]
    for inside in ("*/*.parquet", "city=Oslo"):
        with pytest.raises(InputError, match="Name a Delta table by its own folder"):
            read_table(tmp_path / inside)


def test_parts_get_one_type_or_a_line_that_names_them(part, tmp_path):
    part("t/0.parquet", day=pl.Series([None], dtype=pl.Int32), x=[1])
    part("t/1.parquet", day=[date(2024, 1, 5)], x=[2.5])
    assert read_table(tmp_path / "t").rows() == [(None, 1), (date(2024, 1, 5), 2.5)]
    part("z/0.parquet", at=[datetime(2024, 1, 5)])
    part("z/1.parquet", at=[datetime(2024, 1, 5, tzinfo=UTC)])
    with pytest.raises(InputError, match=r"'at' holds .*0\.parquet.*UTC.*1\.parquet"):
        read_table(tmp_path / "z")


def test_parquet_as_other_tools_write_it(tmp_path):
    key = uuid.UUID(int=2**127 + 5)
    columns = {
        "uuid": pa.array([key]),
        "city": [b"Oslo"],
        "number": pa.array([Decimal(1042)], pa.decimal128(38, 10)),
    }
    pa.parquet.write_table(pa.table(columns), tmp_path / "t.parquet")
    table = read_table(tmp_path / "t.parquet")
    assert [canonical_text(column).item() for column in table] == [str(key), "Oslo", "1042"]
    pd.DataFrame({"x": [1.5, 2.5, 0.5]}, index=[7, 2, 4]).to_parquet(tmp_path / "p.parquet")
    _, schema = scan_with_schema(tmp_path / "p.parquet", ReadSettings(), DataSettings())
    assert schema.inputs == ["x"]


def test_a_stale_file_handle_may_pass(part, monkeypatch):
    def stale(*_, **__):
        raise OSError(errno.ESTALE, "Stale file handle")

    path = part("t.parquet", x=[1])
    monkeypatch.setattr(pl, "scan_parquet", stale)
    with pytest.raises(ConnectionError, match="Stale"):
        read_table(path)
