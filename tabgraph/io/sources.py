"""Tables that live elsewhere: objects in S3 and the results of SQL queries."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from tabgraph.config import ReadSettings, Settings
from tabgraph.data.names import require
from tabgraph.data.schema import Schema, time_values
from tabgraph.errors import InputError
from tabgraph.io.database import DATABASES
from tabgraph.io.read import scan_table, scan_with_schema
from tabgraph.io.s3 import download
from tabgraph.io.selecting import rows_where
from tabgraph.io.sql import export_query
from tabgraph.redaction import redacted

WINDOW_NEEDS_TIME = "The setting 'window' needs a time column: set data.time."
_SECONDS = {"h": 3600, "d": 86_400, "w": 604_800}


def is_local(source: str) -> bool:
    return "://" not in source


def check_source(source: str, query: str | None) -> None:
    scheme = None if is_local(source) else source.partition("://")[0]
    if scheme not in (None, "s3", *DATABASES):
        raise InputError(f"A source is a path or an s3, postgresql or sqlite URL, not {scheme!r}.")
    if (scheme in DATABASES) != (query is not None):
        raise InputError("The setting 'query' goes with a postgresql or sqlite URL: give both.")
    if scheme == "s3" and ("@" in source.split("/")[2] or redacted(source) != source):
        raise InputError("Give S3 keys in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, not a URL.")


def training_rows(
    settings: Settings, scratch: Path, schema: Schema | None = None
) -> tuple[pl.LazyFrame, Schema]:
    """Scan the settings' source and window, by way of a copy in `scratch`.

    The schema is inferred unless one is given. A transient fault is raised as ConnectionError.
    """
    with _fetched(str(settings.source), settings.query, scratch) as path:
        if schema:
            rows = scan_table(path, settings.read, schema, scratch)
        else:
            rows, schema = scan_with_schema(path, settings.read, settings.data, scratch)
    if settings.window is not None:
        rows = _latest_rows(rows, settings.data.time, settings.window)
    return rows, schema


def scoring_rows(
    source: str, query: str | None, settings: ReadSettings, schema: Schema, scratch: Path
) -> pl.LazyFrame:
    """Scan a source as a model's own table was read."""
    with _fetched(source, query, scratch) as path:
        return scan_table(path, settings, schema, scratch)


@contextmanager
def _fetched(source: str, query: str | None, scratch: Path) -> Iterator[Path]:
    """A source as local files. Messages name the source, and not a copy that is soon gone."""
    check_source(source, query)
    if is_local(source):
        yield Path(source)
        return
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        try:
            yield (
                export_query(source, query, Path(folder))
                if query is not None
                else download(source, Path(folder))
            )
        except InputError as error:
            copy = re.escape(folder) + (r"[^']*" if query else "/?")
            raise InputError(re.sub(copy, "the query" if query else "", str(error))) from None


def _latest_rows(table: pl.LazyFrame, time: str | None, window: str | float) -> pl.LazyFrame:
    """The window ends at the newest row, so that it moves only when the table does."""
    if time is None:
        raise InputError(WINDOW_NEEDS_TIME)
    require(table.collect_schema().names(), [time], "data.time")
    column = table.select(pl.selectors.by_name(time)).collect().to_series()
    if isinstance(window, str) == column.dtype.is_numeric():
        raise InputError(
            "A window is a number over a numeric time column, and a length such as 90d over "
            f"dates; {time!r} holds {column.dtype}."
        )
    length = float(window[:-1]) * _SECONDS[window[-1]] if isinstance(window, str) else window
    times = time_values(column)
    return rows_where(table, pl.Series(times > times.max() - length))
