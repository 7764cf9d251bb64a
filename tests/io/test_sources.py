import io
import sqlite3
from contextlib import closing
from datetime import date, timedelta

import boto3
import polars as pl
import psycopg
import pytest
from moto.server import ThreadedMotoServer
from polars.testing import assert_frame_equal

from tabgraph.config import make_settings
from tabgraph.errors import InputError
from tabgraph.io import sources, sql
from tabgraph.runtime.tether import free_port


@pytest.fixture
def read(tmp_path_factory):
    def rows(source, **settings):
        given = make_settings({"source": str(source), **settings})
        return sources.training_rows(given, tmp_path_factory.mktemp("scratch"))[0].collect()

    return rows


@pytest.fixture
def s3(monkeypatch, tmp_path):
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    environment = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.get_host_and_port()[1]}",
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": "dummy",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": str(tmp_path / "none"),
        "AWS_SHARED_CREDENTIALS_FILE": str(tmp_path / "none"),
    }
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    yield boto3.client("s3", endpoint_url=environment["AWS_ENDPOINT_URL"])
    server.stop()


def test_s3_objects_prefixes_and_globs(s3, read, customers):
    s3.create_bucket(Bucket="tables")
    parts = {"day/0.parquet": (20, 0), "day/1.parquet": (40, 20), "daybook/2.parquet": (60, 40)}
    for key, rows in parts.items():
        customers(*rows).write_parquet(body := io.BytesIO())
        s3.put_object(Bucket="tables", Key=key, Body=body.getvalue())
    s3.put_object(Bucket="tables", Key="day/_SUCCESS", Body=b"")

    assert_frame_equal(read("s3://tables/day/0.parquet"), customers(20))
    assert_frame_equal(read("s3://tables/day"), customers(40))
    assert_frame_equal(read("s3://tables/day*/*.parquet"), customers(60))
    with pytest.raises(InputError, match="no object"):
        read("s3://tables/night/")
    with pytest.raises(InputError, match="no object at s3://nothing"):
        read("s3://nothing/day/")


def test_postgresql_types_survive_batches(postgres, read, monkeypatch):
    monkeypatch.setattr(sql, "_BATCH_ROWS", 2)
    query = """
        SELECT n, n / 4.0 AS share, CASE WHEN n > 2 THEN n END AS late,
               DATE '2024-01-01' + n AS day, n % 2 = 0 AS even, ':' || n || '%' AS text,
               md5(n::text)::uuid AS key
        FROM generate_series(1, 4) AS n;
    """
    rows = read(postgres, query=query)
    assert rows.row(3)[:6] == (4, 1.0, 4, date(2024, 1, 5), True, ":4%")
    assert rows["late"].to_list() == [None, None, 3, 4]
    assert rows["key"].dtype == pl.String


def test_a_query_cannot_change_the_database(postgres, read):
    with psycopg.connect(postgres) as connection:
        connection.execute("CREATE SEQUENCE counter")
    with pytest.raises(InputError, match="read-only"):
        read(postgres, query="SELECT nextval('counter')")


def test_a_wrong_password_is_a_mistake_and_a_server_that_is_down_is_transient(postgres, read):
    with pytest.raises(InputError, match="authentication failed") as wrong:
        read(postgres.replace("hunter2", "hunter3"), query="SELECT 1")
    with pytest.raises(ConnectionError) as down:
        read(f"postgresql://reader:hunter2@127.0.0.1:{free_port()}/postgres", query="SELECT 1")
    assert "hunter" not in f"{wrong.value}{down.value}"


def test_sqlite(read, tmp_path):
    with closing(sqlite3.connect(tmp_path / "a b.db")) as connection, connection:
        connection.execute("CREATE TABLE t (x, y)")
        connection.executemany("INSERT INTO t VALUES (?, ?)", [(1, "a"), (2.5, 3), (None, None)])
    url = f"sqlite:///{tmp_path}/a b.db"
    assert read(url, query="SELECT * FROM t").rows() == [(1, "a"), (2.5, "3"), (None, None)]
    with pytest.raises(InputError, match="no rows"):
        read(url, query="SELECT * FROM t WHERE 0")
    with pytest.raises(InputError, match="unable to open"):
        read(f"sqlite:///{tmp_path}/absent.db", query="SELECT 1")
    assert not (tmp_path / "absent.db").exists()


def test_a_window_ends_at_the_newest_row(read, tmp_path):
    days = [date(2020, 1, 1) + timedelta(days) for days in (9, 0, 30, 24, 23)]
    pl.DataFrame({"day": days, "x": [1.5, 2.5, 3.5, 4.5, 5.5]}).write_csv(tmp_path / "t.csv")
    assert read(tmp_path / "t.csv", window="1w", data={"time": "day"})["x"].to_list() == [3.5, 4.5]
    assert read(tmp_path / "t.csv", window=2, data={"time": "x"})["x"].to_list() == [4.5, 5.5]
    with pytest.raises(InputError, match="such as 90d"):
        read(tmp_path / "t.csv", window=7, data={"time": "day"})
