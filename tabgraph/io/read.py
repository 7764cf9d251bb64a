"""Reading a table from a file, a folder or a glob of partitions."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import polars as pl

from tabgraph.config import make_settings
from tabgraph.config.data import DataSettings, Kind
from tabgraph.config.read import ReadSettings
from tabgraph.data.features import as_floats
from tabgraph.data.schema import Schema, infer_schema
from tabgraph.data.target import check_missing_codes
from tabgraph.errors import InputError
from tabgraph.io.formats.choice import local_files
from tabgraph.io.frames import to_frame
from tabgraph.io.table import Table

__all__ = ["read_table", "scan_table", "scan_with_schema", "table_files", "to_frame"]


def read_table(
    path: str | Path, *, kinds: Mapping[str, Kind] | None = None, **settings: Any
) -> pl.DataFrame:
    """Read a table into typed columns. Takes `data.kinds`, and each `read` setting by its name."""
    given = make_settings({"read": settings, "data": {"kinds": kinds or {}}})
    return Table(path, given.read, given.data, None).read(None)[0].collect()


def scan_table(
    path: str | Path,
    settings: ReadSettings,
    schema: Schema | None = None,
    scratch: Path | None = None,
) -> pl.LazyFrame:
    """A table, named and typed by any `schema`. With `scratch`, it need not fit in memory."""
    rows, _ = Table(path, settings, DataSettings(), schema).read(scratch)
    return schema.matched(rows) if schema else rows


def scan_with_schema(
    path: str | Path, settings: ReadSettings, data: DataSettings, scratch: Path | None = None
) -> tuple[pl.LazyFrame, Schema]:
    """A table to train on, and a schema that remembers how its file spells numbers and dates."""
    rows, spellings = Table(path, settings, data, None).read(scratch)
    if rows.head(1).collect().is_empty():
        raise InputError(f"{str(path)!r} has the names of columns, but no rows.")
    schema = infer_schema(rows, data, settings, spellings)
    # Where the task is not given, inferring the target makes this check.
    if data.target and data.task and rows.collect_schema()[data.target].is_numeric():
        values = rows.select(pl.nth(schema.target_position)).collect().to_series()
        check_missing_codes(data.target, as_floats(values), data)
    return rows, schema


def table_files(path: str | Path) -> list[Path]:
    """The files behind a file, a folder or a glob, sorted."""
    return local_files(path)[1]
