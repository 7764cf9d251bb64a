"""The result of a query to PostgreSQL or SQLite."""

from datetime import date, time, timedelta
from decimal import Decimal
from pathlib import Path
from urllib.parse import quote

import polars as pl

from tabgraph.config.run import redacted
from tabgraph.errors import InputError
from tabgraph.io.frames import from_cells

_BATCH_ROWS = 100_000
_PLAIN = (type(None), int, float, str, bytes, date, time, timedelta)


def export_query(url: str, query: str, folder: Path) -> Path:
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

    try:
        with sql.create_engine(address, poolclass=sql.NullPool).connect() as connection:
            result = connection.execution_options(**options).exec_driver_sql(query)
            names = list(result.keys())
            if len(set(names)) < len(names):
                raise InputError("The query returns two columns of the same name.")
            for number, rows in enumerate(result.partitions(_BATCH_ROWS)):
                columns = map(_column, names, zip(*rows, strict=True))
                pl.DataFrame(list(columns)).write_parquet(folder / f"{number:09}.parquet")
    except sql.exc.DBAPIError as error:
        reason = str(error.orig).partition("\n")[0]
        passing = isinstance(error, sql.exc.OperationalError) and (
            "locked" in reason if scheme == "sqlite" else "authentication failed" not in reason
        )
        message = f"Cannot query {redacted(url)}: {reason}"
        raise (ConnectionError if passing else InputError)(message) from None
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
