import io
import sqlite3
from contextlib import closing
from datetime import date, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import polars as pl
import psycopg
import pytest
from polars.testing import assert_frame_equal

from tabgraph.config import make_settings
from tabgraph.errors import InputError
from tabgraph.io import sources, sql
from tabgraph.io.write import write_table
from tabgraph.runtime.tether import free_port


@pytest.fixture
def read(tmp_path_factory):
    def rows(source, **settings):
        given = make_settings({"source": str(source), **settings})
        return sources.training_rows(given, tmp_path_factory.mktemp("scratch"))[0].collect()

    return rows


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


def test_s3_folders_are_as_local_ones(s3, read, tmp_path):
    s3.create_bucket(Bucket="lake")
    names = ["a.csv", "archive/old.csv", "_temporary/0/b.csv", "city=Oslo/c.csv", "_SUCCESS"]
    for number, name in enumerate(names):
        (file := tmp_path / "lake/parts" / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"x\n{number}.5\n")
    for rows in ([1.5, 2.5], [3.5]):
        pl.DataFrame({"x": rows}).write_delta(tmp_path / "lake/delta", mode="overwrite")
    for file in filter(Path.is_file, (tmp_path / "lake").rglob("*")):
        s3.upload_file(str(file), "lake", file.relative_to(tmp_path / "lake").as_posix())
    values = {"parts/*.csv": [0.5], "parts/**/*.csv": [0.5, 1.5, 3.5], "delta": [3.5]}
    for path, expected in (values | {"parts/": [0.5, 1.5, 3.5]}).items():
        assert_frame_equal(rows := read(f"s3://lake/{path}"), read(tmp_path / "lake" / path))
        assert rows["x"].to_list() == expected


def test_predictions_are_uploaded(s3, read, customers):
    s3.create_bucket(Bucket="scores")
    write_table([customers(5)], "s3://scores/day/p.parquet", [])
    assert_frame_equal(read("s3://scores/day/p.parquet"), customers(5))
    with pytest.raises(InputError, match="overwrite or join"):
        write_table([customers(5)], "s3://scores/day/q.parquet", ["s3://scores/day/"])
    with pytest.raises(InputError, match="NoSuchBucket"):
        write_table([customers(5)], "s3://absent/p.csv", [])


def test_one_object_needs_no_listing_and_a_cut_download_may_pass(s3, read, monkeypatch):
    body = b"x,y\n1.5,2\n2.5,4\n"

    class Store(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(200 if self.path.endswith(".csv") else 403)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(body[:10] if "cut" in self.path else body)

    with ThreadingHTTPServer(("127.0.0.1", 0), Store) as server:
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.server_port}")
        assert read("s3://b/whole.csv").rows() == [(1.5, 2), (2.5, 4)]
        with pytest.raises(InputError, match="ACCESS_DENIED"):
            read("s3://b/folder")
        with pytest.raises(ConnectionError):
            read("s3://b/cut.csv")
        server.shutdown()


def test_postgresql_numbers_are_exact(postgres, read):
    query = """
        SELECT (900000000000000000 + n)::numeric(20, 0) AS long, (1000 + n)::numeric AS short,
               (1e19 + n)::numeric(20, 0) AS longer, (n / 3::numeric) * (n / 7::numeric) AS ratio,
               CASE WHEN n = 1 THEN 'NaN' ELSE 0.5 END::numeric AS gap, n * interval '1 day' AS wait
        FROM generate_series(1, 2) AS n
    """
    assert read(postgres, query=query).rows() == [
        (9 * 10**17 + n, 1000 + n, str(10**19 + n), pytest.approx(n * n / 21), gap, timedelta(n))
        for n, gap in ((1, None), (2, 0.5))
    ]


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


def test_no_query_waits_for_ever_unless_its_url_says_otherwise(postgres, read):
    query = "SELECT current_setting('lock_timeout') a, current_setting('statement_timeout') b"
    assert read(postgres, query=query).rows() == [("10min", "6h")]
    own = f"{postgres}?options=-cstatement_timeout%3D20h"
    assert read(own, query=query).rows() == [("10min", "20h")]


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
