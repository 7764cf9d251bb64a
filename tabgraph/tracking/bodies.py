"""Reading the body of a request to MLflow's server, with every cell as it came.

The server's own readers turn the code 007 into 7, round long ids beside a null, shift rows that
end in a comma, and match names exactly. It has no setting for any of that.
"""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import IO, Any

import pandas as pd
import polars as pl
from mlflow.exceptions import MlflowException
from mlflow.types import Schema as Signature

from tabgraph.config import DataSettings, ReadSettings
from tabgraph.data.names import respellings
from tabgraph.data.schema import Column, Schema
from tabgraph.errors import InputError
from tabgraph.io.table import Table


def replace_readers(server: ModuleType) -> None:
    """Have MLflow's scoring server read CSV and JSON by this module."""
    if server.parse_csv_input is not _read_csv:
        read_json = partial(_read_json, server.infer_and_parse_data)
        vars(server).update(parse_csv_input=_read_csv, infer_and_parse_data=read_json)


def csv_rows(body: bytes, required: list[str], optional: list[str]) -> pl.DataFrame:
    """Split the text as a file to predict is split. The model then reads the cells."""
    columns = [Column(name=n, kind="code", optional=n in optional) for n in required + optional]
    settings = ReadSettings(encoding="utf-8", header=True, check_totals=False)
    with tempfile.TemporaryDirectory(prefix="tabgraph-") as folder:
        (file := Path(folder, "request.csv")).write_bytes(body)
        try:
            table = Table(file, settings, DataSettings(), Schema(columns=tuple(columns)))
            return table.read(None)[0].collect()
        except InputError as error:
            raise InputError(str(error).replace(repr(str(file)), "The request")) from None


def _read_csv(csv_input: IO[str], schema: Signature) -> pd.DataFrame:
    names = ([str(c.name) for c in schema.inputs if c.required == r] for r in (True, False))
    try:
        return csv_rows(csv_input.read().encode(), *names).to_pandas()
    except InputError as error:
        raise MlflowException.invalid_parameter_value(str(error)) from None


def _read_json(fallback: Callable[..., Any], data: dict[str, Any], schema: Signature) -> Any:
    if (frame := _json_frame(data)) is None:
        return fallback(data, schema)
    renames = respellings(list(map(str, frame.columns)), map(str, schema.input_names()))
    # MLflow rebuilds each column, and integers beside None, unlike NA, would become floats.
    return frame.where(frame.notna(), pd.NA).rename(columns=renames)


def _json_frame(data: dict[str, Any]) -> pd.DataFrame | None:
    """The cells as Python objects. None for a body that MLflow is left to read, or to refuse."""
    if len(data) != 1:
        return None
    ((form, content),) = data.items()
    try:
        if form == "dataframe_split":
            return pd.DataFrame(**content, dtype=object)
        named = isinstance(content, dict) or all(isinstance(row, dict) for row in content)
        if named and form in ("dataframe_records", "instances", "inputs"):
            return pd.DataFrame(content, dtype=object)
    except TypeError, ValueError:
        pass
    return None
