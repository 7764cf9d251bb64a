"""The formats whose cells have types: Parquet, Arrow, Delta, JSON and ARFF."""

import io
import json
import re
from pathlib import Path
from typing import Any

import polars as pl

from tabgraph.config.read import ReadSettings
from tabgraph.errors import InputError
from tabgraph.io.files import Text, open_bytes, path_or_bytes, reading
from tabgraph.io.frames import to_frame


def scan_parquet(file: Path, settings: ReadSettings) -> pl.LazyFrame:
    return pl.scan_parquet(path_or_bytes(file), glob=False, hive_partitioning=False)


def scan_arrow(file: Path, settings: ReadSettings) -> pl.LazyFrame:
    with open_bytes(file) as stream:
        if stream.read(4) == b"\xff\xff\xff\xff":
            return pl.read_ipc_stream(path_or_bytes(file)).lazy()
    return pl.scan_ipc(path_or_bytes(file), glob=False, hive_partitioning=False)


def scan_delta(folder: Path, settings: ReadSettings) -> pl.LazyFrame:
    from deltalake.exceptions import DeltaError

    with reading(folder, DeltaError):
        (rows := pl.scan_delta(str(folder))).collect_schema()
    return rows


def scan_json(file: Path, settings: ReadSettings) -> pl.LazyFrame:
    """One object on each line, an array of them, or another layout that pandas writes."""
    text = Text(file, settings.encoding).read()
    try:
        content = json.loads(text)
    except json.JSONDecodeError as error:
        pieces = re.split("\r\n?|\n", text) if error.msg == "Extra data" else [text]
        content = [_parsed(file, n, piece) for n, piece in enumerate(pieces) if piece.strip()]
    records = _records(content) if isinstance(content, dict) else content
    if not (records and isinstance(records, list) and all(isinstance(r, dict) for r in records)):
        raise InputError(f"{str(file)!r} must hold one JSON object for each row.")
    return to_frame(records).lazy()


def _parsed(file: Path, lines_above: int, text: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        line = lines_above + error.lineno
        raise InputError(f"{str(file)!r}, line {line} is not JSON: {error.msg}.") from None


def _records(content: dict[str, Any]) -> list[Any]:
    """The rows of a single object: its `data`, its columns, its numbered rows, or itself."""
    values, data, names = list(content.values()), content.get("data"), content.get("columns")
    if isinstance(data, list) and data and isinstance(data[0], dict):
        return data
    if isinstance(data, list) and isinstance(names, list) and all(type(r) is list for r in data):
        return [dict(zip(names, row, strict=False)) for row in data]
    if not values or not all(isinstance(value, dict | list) for value in values):
        return [content]
    if all(map(str.isdecimal, content)) and not all(str(k).isdecimal() for k in values[0]):
        return values
    columns = [v if isinstance(v, dict) else dict(enumerate(v)) for v in values]
    index = dict.fromkeys(key for column in columns for key in column)
    return [dict(zip(content, (c.get(key) for c in columns), strict=True)) for key in index]


def scan_arff(file: Path, settings: ReadSettings) -> pl.LazyFrame:
    from scipy.io import arff

    text = io.StringIO(Text(file, settings.encoding).read())
    try:
        records, described = arff.loadarff(text)
    except (NotImplementedError, ValueError, IndexError, StopIteration, arff.ArffError) as error:
        raise InputError(
            f"{str(file)!r} is not ARFF of whole rows with numeric, nominal and date attributes "
            f"({str(error)[:100]}). Save it as CSV."
        ) from None
    nominal = [name for name in described.names() if described[name][0] == "nominal"]
    labels = pl.selectors.by_name(nominal).replace("?", None).cast(pl.Categorical)
    return to_frame(records).fill_nan(None).with_columns(labels).lazy()
