"""Writing rows into a table of PostgreSQL or SQLite, in one transaction."""

from collections.abc import Iterable, Sequence
from itertools import chain

import polars as pl
import sqlalchemy as sql

from tabgraph.data.values.text import VALUE, apply
from tabgraph.errors import InputError
from tabgraph.io.database import connected

# A constraint marks our tables: both databases have them, and one goes wherever its table goes.
_MARK = "made_by_tabgraph"
_LONGEST_NAME = 63  # PostgreSQL silently cuts a longer one.


def check_table(url: str, name: str, overwrite: bool) -> None:
    """Refuse a database that cannot be reached, or a table that may not be written."""
    with connected(url, writing=True) as connection:
        _existing(connection, _table(connection, name, pl.Schema()), overwrite)


def write_rows(
    frames: Iterable[pl.DataFrame], url: str, name: str, *, key: Sequence[str], overwrite: bool
) -> None:
    """Replace the rows that share their `key` with a new row. With no key, replace all rows.

    The table itself is kept where it can be, with its grants, indexes and views.
    """
    storable = map(_storable, frames)
    first = next(storable)
    with connected(url, writing=True) as connection:
        table = _table(connection, name, first.schema)
        if _is_sqlite(connection):
            # Its driver would begin only at the first row, after the table has been changed.
            connection.exec_driver_sql("BEGIN IMMEDIATE")
        else:
            lock = sql.func.pg_advisory_xact_lock(sql.func.hashtext(table.name))
            connection.execute(sql.select(lock))
        _prepare(connection, table, _existing(connection, table, overwrite), appending=bool(key))
        if key:
            columns = _columns(first.schema)
            batch = sql.Table("tabgraph batch", sql.MetaData(), *columns, prefixes=["TEMPORARY"])
            batch.create(connection)
            _load(connection, batch, chain([first], storable))
            again = sql.select(*(batch.c[column] for column in key))
            replaced = sql.tuple_(*(table.c[column] for column in key)).in_(again)
            connection.execute(table.delete().where(replaced))
            connection.execute(table.insert().from_select(first.columns, batch.select()))
        else:
            # TRUNCATE is quicker, but shows an empty table to a reader that began before it.
            connection.execute(table.delete())
            _load(connection, table, chain([first], storable))
        connection.commit()


def _table(connection: sql.Connection, name: str, schema: pl.Schema) -> sql.Table:
    """The table to write. A dot is part of its name, unless it follows the name of a schema."""
    prefix, _, rest = name.partition(".")
    qualified = rest and prefix in sql.inspect(connection).get_schema_names()
    name, place = (rest, sql.quoted_name(prefix, True)) if qualified else (name, None)
    for part in (name, *schema):
        too_long = len(part.encode()) > _LONGEST_NAME and not _is_sqlite(connection)
        if too_long or not part or "\0" in part:
            raise InputError(
                f"The database cannot take the name {part!r}: it is empty or too long."
            )
    mark = sql.CheckConstraint("1 = 1", name=_MARK)
    return sql.Table(name, sql.MetaData(), *_columns(schema), mark, schema=place, quote=True)


def _existing(connection: sql.Connection, table: sql.Table, overwrite: bool) -> dict[str, str]:
    """The types of the columns that the table has now. Empty if there is no such table."""
    inspector = sql.inspect(connection)
    if not inspector.has_table(table.name, table.schema):
        return {}
    checks = inspector.get_check_constraints(table.name, table.schema)
    if not overwrite and all(check["name"] != _MARK for check in checks):
        raise InputError(
            f"The table {table.name!r} was not made by tabgraph. Name another, or allow its rows "
            "to be replaced with --overwrite (scoring.overwrite on a schedule)."
        )
    columns = inspector.get_columns(table.name, table.schema)
    return {column["name"]: _spelt(column["type"], connection) for column in columns}


def _prepare(
    connection: sql.Connection, table: sql.Table, existing: dict[str, str], *, appending: bool
) -> None:
    """Give the table the new rows' columns, such as the probability of a new class."""
    wanted = {column.name: _spelt(column.type, connection) for column in table.columns}
    if not existing or not (appending or existing.items() <= wanted.items()):
        table.drop(connection, checkfirst=True)
        table.create(connection)
        return
    name = connection.dialect.identifier_preparer.format_table(table)
    for column in table.columns:
        if column.name not in existing:
            added = sql.schema.CreateColumn(column).compile(connection)
            connection.exec_driver_sql(f"ALTER TABLE {name} ADD COLUMN {added}")


def _load(connection: sql.Connection, table: sql.Table, frames: Iterable[pl.DataFrame]) -> None:
    """Insert by the database's own quickest way."""
    quoting = connection.dialect.identifier_preparer
    columns = ", ".join(map(quoting.format_column, table.columns))
    into = f"{quoting.format_table(table)} ({columns})"
    if _is_sqlite(connection):
        insert = f"INSERT INTO {into} VALUES ({', '.join('?' * len(table.columns))})"
        for frame in filter(len, frames):
            rows = frame.with_columns(pl.selectors.temporal().cast(pl.String)).rows()
            connection.exec_driver_sql(insert, rows)
        return
    # SQLAlchemy doubles each % for the driver, which does not undo that for COPY.
    statement = f"COPY {into} FROM STDIN (FORMAT csv)".replace("%%", "%")
    with connection.connection.cursor().copy(statement) as copy:
        for frame in frames:
            copy.write(frame.write_csv(include_header=False, quote_style="non_numeric"))


def _columns(schema: pl.Schema) -> list[sql.Column[object]]:
    return [sql.Column(name, _type(dtype), quote=True) for name, dtype in schema.items()]


def _type(dtype: pl.DataType) -> sql.types.TypeEngine:
    if isinstance(dtype, pl.Datetime):
        return sql.DateTime(timezone=bool(dtype.time_zone))
    if dtype.is_numeric():
        return sql.BigInteger() if dtype.is_integer() else sql.Double()
    if dtype == pl.Boolean:
        return sql.Boolean()
    return sql.Date() if dtype == pl.Date else sql.Text()


def _spelt(kind: sql.types.TypeEngine, connection: sql.Connection) -> str:
    return "" if isinstance(kind, sql.types.NullType) else kind.compile(connection.dialect)


def _storable(frame: pl.DataFrame) -> pl.DataFrame:
    """What neither database has a type for becomes text: lists as JSON, bytes in hexadecimal."""

    def stored(column: pl.Series) -> pl.Series:
        if column.dtype.is_nested():
            as_json = pl.struct(v=VALUE).struct.json_encode()
            return apply(as_json.str.strip_prefix('{"v":').str.strip_suffix("}"), column)
        if column.dtype == pl.Binary:
            return apply(VALUE.bin.encode("hex"), column)
        if column.dtype == pl.Duration:
            return apply(VALUE.dt.to_string(), column)
        wide = column.dtype in (pl.Decimal, pl.UInt64, pl.Int128)
        return column.cast(pl.String) if wide else column

    return pl.DataFrame({column.name: stored(column) for column in frame})


def _is_sqlite(connection: sql.Connection) -> bool:
    return connection.dialect.name == "sqlite"
