"""The one gate for tables in memory: polars, pandas, numpy and lists."""

import math
import numbers
import re
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from datetime import date
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from tabgraph.data.names import check_width, listed
from tabgraph.errors import InputError

_MOST_SPARSE_CELLS = 500_000_000


class CellTypeError(InputError, TypeError):
    """A cell that is no single value, for which scikit-learn expects a TypeError."""


def to_frame(X: Any) -> pl.DataFrame:
    """X as a polars frame. The columns of an array are named x0, x1, ..."""
    frame = _as_frame(X)
    return with_bytes_as_text(frame.lazy()).collect() if pl.Binary in frame.dtypes else frame


def with_bytes_as_text(rows: pl.LazyFrame) -> pl.LazyFrame:
    """Turn each column of bytes into text, if its first values are UTF-8 or else UUIDs."""
    for position, dtype in enumerate(rows.collect_schema().dtypes()):
        if dtype == pl.Binary:
            column = pl.nth(position)
            first = rows.select(column).drop_nulls().head(1_000).collect().to_series().to_list()
            if all(
                cell.decode(errors="replace").encode() == cell and 0 not in cell for cell in first
            ):
                rows = rows.with_columns(column.cast(pl.String))
            elif all(len(cell) == 16 for cell in first):
                groups = column.bin.encode("hex").str.replace(
                    "(.{8})" + "(.{4})" * 3, "$1-$2-$3-$4-"
                )
                rows = rows.with_columns(groups)
    return rows


def _as_frame(X: Any) -> pl.DataFrame:
    if isinstance(X, pl.LazyFrame):
        return X.collect()
    if isinstance(X, pl.DataFrame):
        return X
    if isinstance(X, pa.Table):
        return pl.DataFrame(X)
    if hasattr(X, "tocsr"):
        if math.prod(X.shape) > _MOST_SPARSE_CELLS:
            raise InputError(f"A sparse matrix of shape {X.shape} is too large to make dense.")
        X = X.toarray(order="F")
    if isinstance(X, Mapping):
        return _from_columns(list(X), list(X.values()))
    if hasattr(X, "iloc") and X.ndim == 2:
        return _from_columns(list(X.columns), [column for _, column in X.items()])
    if isinstance(X, list | tuple) and X and all(isinstance(row, Mapping) for row in X):
        names = list(dict.fromkeys(name for row in X for name in row))
        return _from_columns(names, [[row.get(name) for row in X] for name in names])
    array = as_array(X)
    if array.dtype.names:
        return _from_columns(list(array.dtype.names), [array[name] for name in array.dtype.names])
    if array.ndim != 2:
        raise InputError(
            f"Expected 2D array, got {array.ndim}D array instead. Reshape your data to rows by "
            "columns: X.reshape(-1, 1) for one column, X.reshape(1, -1) for one row."
        )
    if not array.shape[1]:
        raise InputError(
            f"Found array with 0 feature(s) (shape={array.shape}) while a minimum of 1 is required."
        )
    return _from_columns(array_names(array.shape[1]), list(np.asfortranarray(array).T))


def array_names(width: int) -> list[str]:
    return [f"x{i}" for i in range(width)]


def to_series(name: str, values: Any) -> pl.Series:
    """One column of any library. Numbers mixed with text become text, which the schema reads."""
    if isinstance(values, pl.Series):
        return values.alias(name)
    if hasattr(values, "iloc"):
        if not isinstance(values.dtype, np.dtype):
            values = values.sparse.to_dense() if hasattr(values, "sparse") else values
            return _from_pandas_extension(name, values)
        values = values.to_numpy()
    array = as_array(values)
    if array.dtype.kind == "c":
        raise InputError(f"Complex data not supported, as in column {name!r}.")
    if array.dtype.kind == "S":
        array = np.strings.decode(array)
    if array.dtype.kind == "O":
        return from_cells(name, array.tolist())
    if array.dtype.kind in "mM":
        array = array.astype(f"{array.dtype.kind}8[us]")
    elif array.dtype.kind == "f" and array.dtype.itemsize not in (4, 8):
        array = array.astype(float)
    return pl.Series(name, array.astype(array.dtype.newbyteorder("="), copy=False))


def as_array(values: Any) -> np.ndarray:
    if isinstance(values, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(values), np.array(None), values.data)
    # Left to itself, numpy would turn every number in a list into text if one cell is text.
    return np.array(values, object) if isinstance(values, list | tuple) else np.asarray(values)


def _from_columns(labels: list[Any], columns: list[Any]) -> pl.DataFrame:
    check_width(len(labels))
    names = [str(label) for label in labels]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"Each column needs its own name, but {listed(repeated)} is repeated.")
    series = [to_series(name, column) for name, column in zip(names, columns, strict=True)]
    if len({len(column) for column in series}) > 1:
        raise InputError("The columns of a table must all have the same length.")
    return pl.DataFrame(dict(zip(names, series, strict=True)))


def _from_pandas_extension(name: str, values: Any) -> pl.Series:
    if values.dtype.name == "category":
        levels = to_series(name, values.cat.categories.to_series())
        codes = pl.Series(values.cat.codes.to_numpy().astype(np.int64)).replace(-1, None)
        return levels.gather(codes).cast(pl.String).cast(pl.Categorical)
    if values.dtype.name.startswith(("period", "interval")):
        return from_cells(name, values.astype(object).tolist())
    return pl.Series(name, pa.array(values, from_pandas=True))


def from_cells(name: str, cells: list[Any]) -> pl.Series:
    """A column of Python values. Those of different types become text that loses nothing."""
    # pyarrow would drop a time beside a date, and a zone beside a time that has none.
    dated = any(issubclass(kind, date) for kind in set(map(type, cells)))
    days = (cell for cell in (cells if dated else ()) if isinstance(cell, date) and cell == cell)
    if len({(hasattr(day, "hour"), not getattr(day, "tzinfo", None)) for day in days}) < 2:
        with suppress(pa.ArrowException, OverflowError):
            array = pa.array(cells, from_pandas=True)
            return pl.Series(
                name, array.cast("double") if pa.types.is_decimal256(array.type) else array
            )
    return pl.Series(name, [_spelt(name, cell) for cell in cells], pl.String)


def _spelt(name: str, cell: Any) -> str | None:
    if isinstance(cell, Mapping | list | set | np.ndarray) or (
        isinstance(cell, numbers.Complex) and not isinstance(cell, numbers.Real)
    ):
        raise CellTypeError(
            f"In column {name!r}, each argument must be a string or a number, "
            f"not {type(cell).__name__}."
        )
    text = cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell)
    absent = not isinstance(cell, str) and text in ("None", "nan", "<NA>", "NaT")
    return None if absent else number_text(text) if isinstance(cell, float) else text


def number_text(text: str) -> str:
    """Pad a number such as 1.234, which could be read as thousands."""
    return f"{text}0" if re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", text) else text
