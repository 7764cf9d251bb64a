"""Connections to PostgreSQL and SQLite, whose errors are one line with no password."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING
from urllib.parse import quote

from tabgraph.errors import InputError
from tabgraph.redaction import redacted

if TYPE_CHECKING:
    from sqlalchemy import Connection

DATABASES = ("postgresql", "postgres", "sqlite")
# Limits on the wait for a server, unless its URL or its own settings have others.
_CONNECTION = {"connect_timeout": "30", "keepalives_idle": "60", "keepalives_interval": "10"}
_LIMITS = """
    SELECT set_config(name, most, true)
    FROM (VALUES ('lock_timeout', '10min'), ('statement_timeout', '6h')) AS limits (name, most)
    WHERE current_setting(name) = '0'
"""


def is_database(address: str) -> bool:
    return address.startswith(tuple(f"{scheme}://" for scheme in DATABASES))


@contextmanager
def connected(url: str, *, writing: bool = False) -> Iterator[Connection]:
    """A connection, read-only by default. A fault that may pass is raised as ConnectionError."""
    import sqlalchemy as sql

    scheme, _, place = url.partition("://")
    drivers: tuple[type[Exception], ...] = (sql.exc.DBAPIError,)
    if scheme == "sqlite":
        if not place[1:]:
            raise InputError("A sqlite URL names a file, as in sqlite:///shop.db.")
        query = {"mode": "rwc" if writing else "ro", "uri": "true"}
        address = sql.URL.create("sqlite", database=f"file:{quote(place[1:])}", query=query)
    else:
        import psycopg

        drivers += (psycopg.Error,)  # COPY goes past SQLAlchemy.
        if place.count("@") > 1 or re.search(r"/.*\?.*@", place):
            # The driver would take part of the password for a host, and print it.
            raise InputError("In a database URL, write a password's @ as %40.")
        try:
            address = sql.make_url(f"postgresql+psycopg://{place}")
        except ValueError, sql.exc.ArgumentError:
            raise InputError("That is not a valid postgresql URL.") from None
        address = address.set(query=_CONNECTION | dict(address.query))

    try:
        with sql.create_engine(address, poolclass=sql.NullPool).connect() as connection:
            if scheme != "sqlite":
                connection.execution_options(postgresql_readonly=not writing)
                connection.exec_driver_sql(_LIMITS)
            yield connection
    except drivers as error:
        reason = str(getattr(error, "orig", error)).partition("\n")[0]
        transient = type(error).__name__ == "OperationalError" and (
            "locked" in reason if scheme == "sqlite" else "authentication failed" not in reason
        )
        message = f"Cannot {'write to' if writing else 'query'} {redacted(url)}: {reason}"
        raise (ConnectionError if transient else InputError)(message) from None
