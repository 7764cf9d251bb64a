"""Tables that live elsewhere: objects in S3 and the results of SQL queries."""

import re
from datetime import date
from decimal import Decimal
from fnmatch import fnmatchcase
from pathlib import Path
from urllib.parse import quote

import polars as pl

from tabgraph.config import ReadSettings, Settings
from tabgraph.config.run import redacted
from tabgraph.data.schema import Schema, infer_schema, time_values
from tabgraph.errors import InputError
from tabgraph.io.ids import id_columns
from tabgraph.io.read import scan_table, scan_with_schema
from tabgraph.io.selecting import rows_where

_BATCH_ROWS = 100_000
_SECONDS = {"h": 3600, "d": 86_400, "w": 604_800}
_DATABASES = ("postgresql", "postgres", "sqlite")


def is_local(source: str) -> bool:
    return "://" not in source


def check_source(source: str, query: str | None) -> None:
    scheme = None if is_local(source) else source.partition("://")[0]
    if scheme not in (None, "s3", *_DATABASES):
        raise InputError(f"A source is a path or an s3, postgresql or sqlite URL, not {scheme!r}.")
    if (scheme in _DATABASES) != (query is not None):
        raise InputError("The setting 'query' goes with a postgresql or sqlite URL: give both.")
    if scheme == "s3" and "@" in source.split("/")[2]:
        raise InputError("Give S3 keys in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, not a URL.")


def training_rows(
    settings: Settings, scratch: Path, schema: Schema | None = None
) -> tuple[pl.LazyFrame, Schema]:
    """Scan the settings' source and window. What is remote is first copied into `scratch`.

    The schema is inferred unless one is given. A transient fault is raised as ConnectionError.
    """
    found = _fetch(str(settings.source), settings.query, scratch)
    if schema:
        rows = _by_schema(found, settings.read, schema)
    elif isinstance(found, Path):
        rows, schema = scan_with_schema(found, settings.read, settings.data)
    else:
        rows, schema = found, infer_schema(found, settings.data, settings.read)
    if settings.window is not None:
        rows = _latest_rows(rows, settings.data.time, settings.window)
    return rows, schema


def scoring_rows(
    source: str, query: str | None, settings: ReadSettings, schema: Schema, scratch: Path
) -> pl.LazyFrame:
    """Scan a source as a model's own table was read."""
    return _by_schema(_fetch(source, query, scratch), settings, schema)


def _by_schema(found: Path | pl.LazyFrame, settings: ReadSettings, schema: Schema) -> pl.LazyFrame:
    return schema.matched(scan_table(found, settings, schema) if isinstance(found, Path) else found)


def _fetch(source: str, query: str | None, scratch: Path) -> Path | pl.LazyFrame:
    check_source(source, query)
    if query is not None:
        return _query(source, query, scratch)
    return Path(source) if is_local(source) else _download(source, scratch)


def _latest_rows(table: pl.LazyFrame, time: str | None, window: str | float) -> pl.LazyFrame:
    """The window ends at the newest row, so that it moves only when the table does."""
    if time is None:
        raise InputError("The setting 'window' needs a time column: set data.time.")
    (column,) = id_columns(table, time)
    if isinstance(window, str) == column.dtype.is_numeric():
        raise InputError(
            "A window is a number over a numeric time column, and a length such as 90d over "
            f"dates; {time!r} holds {column.dtype}."
        )
    length = float(window[:-1]) * _SECONDS[window[-1]] if isinstance(window, str) else window
    times = time_values(column)
    return rows_where(table, pl.Series(times > times.max() - length))


def _download(url: str, folder: Path) -> Path:
    """Copy an object, or all those under a prefix or matching a glob."""
    import boto3
    from botocore.exceptions import BotoCoreError, ClientError, HTTPClientError
    from botocore.exceptions import ConnectionError as Unreachable

    bucket, _, pattern = url.removeprefix("s3://").partition("/")
    prefix = re.split(r"[*?\[]", pattern)[0]
    below = pattern.rstrip("/") + "/" if pattern else ""
    try:
        s3 = boto3.client("s3")
        pages = s3.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=prefix)
        listed = [entry["Key"] for page in pages for entry in page.get("Contents", [])]
        keys = [key for key in listed if key == pattern and not key.endswith("/")] or [
            key
            for key in listed
            if (key.startswith(below) or fnmatchcase(key, pattern)) and not key.endswith("/")
        ]
        for key in keys:
            steps = key[prefix.rfind("/") + 1 :].split("/")
            file = folder.joinpath(*(step for step in steps if step != ".."))
            file.parent.mkdir(parents=True, exist_ok=True)
            s3.download_file(bucket, key, str(file))
    except ClientError as error:
        passing = error.response["ResponseMetadata"]["HTTPStatusCode"] >= 500
        message = f"Cannot read {url}: {error.response['Error']['Code']}."
        raise (ConnectionError if passing else InputError)(message) from None
    except BotoCoreError as error:
        passing = isinstance(error, Unreachable | HTTPClientError)
        raise (ConnectionError if passing else InputError)(f"Cannot read {url}: {error}") from None
    if not keys:
        raise InputError(f"There is no object at {url}.")
    return file if keys == [pattern] else folder


def _query(url: str, query: str, folder: Path) -> pl.LazyFrame:
    """Stream a query's rows into Parquet parts, over a connection that cannot write."""
    import sqlalchemy as sql

    scheme, _, place = url.partition("://")
    options: dict[str, object] = {"stream_results": True, "no_parameters": True}
    if scheme == "sqlite":
        address = sql.URL.create(
            "sqlite", database=f"file:{quote(place[1:])}", query={"mode": "ro", "uri": "true"}
        )
    else:
        if place.count("@") > 1:
            # The driver would take part of the password for a host, and print it.
            raise InputError("In a database URL, write a password's @ as %40.")
        try:
            address = sql.make_url(f"postgresql+psycopg://{place}")
        except (ValueError, sql.exc.ArgumentError):
            raise InputError("The source is not a valid postgresql URL.") from None
        options["postgresql_readonly"] = True

    parts = []
    try:
        with sql.create_engine(address, poolclass=sql.NullPool).connect() as connection:
            result = connection.execution_options(**options).exec_driver_sql(query)
            names = list(result.keys())
            if len(set(names)) < len(names):
                raise InputError("The query returns two columns of the same name.")
            for number, rows in enumerate(result.partitions(_BATCH_ROWS)):
                columns = map(_column, names, zip(*rows, strict=True))
                pl.DataFrame(list(columns)).write_parquet(folder / f"{number}.parquet")
                parts.append(pl.scan_parquet(folder / f"{number}.parquet", glob=False))
    except sql.exc.DBAPIError as error:
        reason = str(error.orig).partition("\n")[0]
        passing = isinstance(error, sql.exc.OperationalError) and (
            "locked" in reason if scheme == "sqlite" else "authentication failed" not in reason
        )
        message = f"Cannot query {redacted(url)}: {reason}"
        raise (ConnectionError if passing else InputError)(message) from None
    if not parts:
        raise InputError("The query returned no rows.")
    return pl.concat(parts, how="vertical_relaxed")


def _column(name: str, values: tuple[object, ...]) -> pl.Series:
    """SQLite mixes types within a column, and PostgreSQL has types that polars lacks."""
    types = set(map(type, values)) - {type(None)}
    if types & {float, Decimal} and types <= {int, float, Decimal}:
        return pl.Series(name, values, strict=False).cast(pl.Float64)
    if len(types) > 1 or not all(issubclass(kind, int | str | date) for kind in types):
        values = tuple(None if value is None else str(value) for value in values)
    return pl.Series(name, values)
