"""Reading columns of ids exactly as they are written."""

import polars as pl

from tabgraph.data.features import check_exact
from tabgraph.data.names import require
from tabgraph.data.schema import Column, Schema
from tabgraph.errors import InputError


def id_schema(*names: str) -> Schema:
    """Makes a reader keep these columns as they are written: 007 is not 7."""
    return Schema(columns=tuple(Column(name=name, kind="id") for name in names))


def id_columns(table: pl.LazyFrame, *names: str) -> list[pl.Series]:
    present = table.collect_schema().names()
    require(present, names, "needed for its ids")
    columns = table.select(pl.nth(*map(present.index, names))).collect().get_columns()
    for column in columns:
        if column.dtype.is_nested() or column.dtype == pl.Object:
            raise InputError(f"Column {column.name!r} must hold one id a row, not {column.dtype}.")
        check_exact(column)
    return columns
