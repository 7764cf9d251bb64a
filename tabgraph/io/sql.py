"""The result of a query to PostgreSQL or SQLite."""

from datetime import date, time, timedelta
from decimal import Decimal
from pathlib import Path

import polars as pl

from tabgraph.errors import InputError
from tabgraph.io.database import connected
from tabgraph.io.frames import from_cells

_BATCH_ROWS = 100_000
_PLAIN = (type(None), int, float, str, bytes, date, time, timedelta)


def export_query(url: str, query: str, folder: Path) -> Path:
    """Stream a query's rows into Parquet parts, over a connection that cannot write."""
    with connected(url) as connection:
        connection.execution_options(stream_results=True, no_parameters=True)
        result = connection.exec_driver_sql(query)
        names = list(result.keys())
        if len(set(names)) < len(names):
            raise InputError("The query returns two columns of the same name.")
        for number, rows in enumerate(result.partitions(_BATCH_ROWS)):
            columns = map(_column, names, zip(*rows, strict=True), strict=True)
            pl.DataFrame(list(columns)).write_parquet(folder / f"{number:09}.parquet")
    if not any(folder.iterdir()):
        raise InputError("The query returned no rows.")
    return folder


def _column(name: str, values: tuple[object, ...]) -> pl.Series:
    return from_cells(name, [v if isinstance(v, _PLAIN) else _plain(v) for v in values])


def _plain(value: object) -> object:
    """A whole `numeric` keeps every digit, and a type that polars lacks becomes text."""
    if isinstance(value, Decimal):
        return int(value) if value.is_finite() and value == int(value) else float(value)
    return str(value)
