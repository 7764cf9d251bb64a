"""A request in MLflow's protocol, read with every cell as it came."""

import io
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.parquet
from starlette.exceptions import HTTPException

from tabgraph.data.names import require, respellings
from tabgraph.errors import InputError
from tabgraph.io.frames import from_cells
from tabgraph.model.predictor import Predictor
from tabgraph.tracking.bodies import csv_rows

_FORMS = ("dataframe_records", "dataframe_split", "instances", "inputs")
_PARQUET = "application/vnd.apache.parquet"


@dataclass(frozen=True)
class Request:
    rows: pl.DataFrame  # only the columns that the model reads, under its names for them
    options: dict[str, Any]  # those of the model's that are set


def read_request(body: bytes, content_type: str, model: Predictor, max_rows: int) -> Request:
    """Raises InputError for a body that is wrong, and HTTPException for its type or its size."""
    kind, _, parameters = content_type.lower().replace(" ", "").partition(";")
    if kind not in ("application/json", "text/csv", _PARQUET) or parameters not in (
        "",
        "charset=utf-8",
    ):
        raise HTTPException(415, f"Send application/json or text/csv in UTF-8, or {_PARQUET}.")
    required, optional = model.inputs
    params: Mapping[str, Any] = {}
    if kind == "application/json":
        columns, params = _json_columns(body, required + optional)
    else:
        frame = (
            csv_rows(body, required, optional) if kind == "text/csv" else _parquet(body, max_rows)
        )
        columns = frame.to_dict()
    _check_rows(max(map(len, columns.values()), default=0), max_rows)
    renames = respellings([*columns], required + optional)
    columns = {renames.get(name, name): cells for name, cells in columns.items()}
    require([*columns], required, "needed by the model")
    used = {
        name: cells if isinstance(cells, pl.Series) else from_cells(name, cells)
        for name in required + optional
        if (cells := columns.get(name)) is not None
    }
    listed = {c.name for c in model.schema.columns if c.kind in ("tags", "vector")}
    if nested := [n for n, column in used.items() if column.dtype.is_nested() and n not in listed]:
        raise InputError(f"Column {nested[0]!r} must hold one value a row.")
    for name, default in model.options.items():
        is_flag, given = isinstance(default, bool), params.get(name, default)
        if type(given) not in ((bool,) if is_flag else (int, float)):
            raise InputError(
                f"In 'params', {name} is {'true or false' if is_flag else 'a number'}."
            )
    return Request(pl.DataFrame(used), {n: params[n] for n in model.options if params.get(n)})


def _json_columns(body: bytes, wanted: list[str]) -> tuple[dict[str, Any], Mapping[str, Any]]:
    """The lists of cells by name, and the request's `params`."""
    try:
        content = json.loads(body)
        params = dict(content.get("params") or {})
        (form,) = (name for name in _FORMS if name in content)
        table = content[form]
        if form == "dataframe_split":
            names, cells = table["columns"], zip(*table["data"], strict=True)
            columns = dict(zip(map(str, names), map(list, cells), strict=True))
            if len(columns) < len(names):
                raise ValueError
        elif isinstance(table, dict):
            columns = {name: v if isinstance(v, list) else [v] for name, v in table.items()}
        else:
            # Rows with many different names would make a huge table of columns that are not read.
            names = [*{name: None for row in table for name in dict.keys(row)}]
            read, blank = {*wanted, *respellings(names, wanted)}, [None] * len(table)
            columns = {n: [row.get(n) for row in table] if n in read else blank for n in names}
        (_,) = set(map(len, columns.values()))
    except ValueError, TypeError, KeyError, AttributeError, RecursionError:
        raise InputError(
            f"The body must be a JSON object with one of {', '.join(_FORMS)}, which holds one "
            "or more whole rows with the names of the model's columns."
        ) from None
    return columns, params


def _parquet(body: bytes, max_rows: int) -> pl.DataFrame:
    try:
        # A small file can hold very many rows, so they are counted before they are read.
        _check_rows(pa.parquet.read_metadata(io.BytesIO(body)).num_rows, max_rows)
        return pl.read_parquet(body)
    except pa.ArrowException, pl.exceptions.PolarsError, OSError:
        raise InputError("The body is not a Parquet file.") from None


def _check_rows(count: int, most: int) -> None:
    if count > most:
        raise HTTPException(413, f"A request may have up to {most:,} rows, not {count:,}.")
