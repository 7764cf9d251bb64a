"""The formats that a library reads whole: Parquet, Arrow, JSON, ARFF and workbooks."""

import io
import json
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import fastexcel
import polars as pl

from tabgraph.config.read import ReadSettings
from tabgraph.data.names import listed
from tabgraph.data.values.text import as_text
from tabgraph.errors import InputError
from tabgraph.io.formats.files import damaged, encoding_of, is_compressed, open_bytes, open_text
from tabgraph.io.formats.layout import Row
from tabgraph.io.frames import to_frame

logger = logging.getLogger(__name__)


def scan_parquet(file: Path, settings: ReadSettings) -> pl.LazyFrame:
    return pl.scan_parquet(_source(file), glob=False, hive_partitioning=False)


def scan_arrow(file: Path, settings: ReadSettings) -> pl.LazyFrame:
    with open_bytes(file) as stream:
        is_stream = stream.read(4) == b"\xff\xff\xff\xff"
    if is_stream:
        return pl.read_ipc_stream(_source(file)).lazy()
    return pl.scan_ipc(_source(file), glob=False, hive_partitioning=False)


def scan_json(file: Path, settings: ReadSettings) -> pl.LazyFrame:
    """One object on each line, or one array of objects."""
    with open_text(file, settings.encoding or encoding_of(file)) as stream:
        text = stream.read().removeprefix("\ufeff")
    if not text.strip():
        raise InputError(f"{str(file)!r}: It is empty.")
    is_array = text.lstrip().startswith("[")
    try:
        read = pl.read_json if is_array else pl.read_ndjson
        return read(io.BytesIO(text.encode()), infer_schema_length=None).lazy()
    except pl.exceptions.PolarsError:
        # Python's own parser knows NaN, which it also writes, and names the line of a mistake.
        pieces = [text] if is_array else text.split("\n")
        records = [_parsed(file, n, piece) for n, piece in enumerate(pieces) if piece.strip()]
        records = records[0] if is_array else records
        if not records or not all(isinstance(record, dict) for record in records):
            raise InputError(f"{str(file)!r} must hold one JSON object for each row.") from None
        return to_frame(records).lazy()


def _parsed(file: Path, lines_above: int, text: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        line = lines_above + error.lineno
        raise InputError(f"{str(file)!r}, line {line} is not JSON: {error.msg}.") from None


def scan_arff(file: Path, settings: ReadSettings) -> pl.LazyFrame:
    from scipy.io import arff

    try:
        with open_text(file, settings.encoding or encoding_of(file)) as stream:
            records, described = arff.loadarff(stream)
    except (NotImplementedError, ValueError, IndexError, StopIteration) as error:
        raise InputError(
            f"{str(file)!r} is not ARFF of whole rows with numeric, nominal and date attributes "
            f"({str(error)[:100]}). Save it as CSV."
        ) from None
    nominal = [name for name in described.names() if described[name][0] == "nominal"]
    labels = pl.selectors.by_name(nominal).replace("?", None).cast(pl.Categorical)
    return to_frame(records).fill_nan(None).with_columns(labels).lazy()


def sheet_rows(file: Path, settings: ReadSettings) -> Iterator[Row]:
    """The cells of the chosen sheet, or else of the largest, as text."""
    try:
        book = fastexcel.read_excel(_source(file))
        names = book.sheet_names
        if settings.sheet is not None and settings.sheet not in names:
            raise InputError(
                f"{str(file)!r} has no sheet {settings.sheet!r}, only {listed(names)}."
            )
        sheets = [
            book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
            for name in (names if settings.sheet is None else [settings.sheet])
        ]
        sheet = max(sheets, key=lambda sheet: sheet.height * sheet.width)
        texts = sheet.to_polars()
        floats = book.load_sheet(
            sheet.name, header_row=None, skip_rows=0, dtypes="float"
        ).to_polars()
    except fastexcel.FastExcelError as error:
        raise damaged(file, error) from None
    if len(sheets) > 1:
        logger.warning(
            "%r: read the largest sheet, %r; read.sheet names another.", str(file), sheet.name
        )
    columns = [_exact(text, number) for text, number in zip(texts, floats, strict=True)]
    return enumerate(map(list, zip(*columns, strict=True)), 1)


def _exact(texts: pl.Series, numbers: pl.Series) -> list[str]:
    """As text, a number loses its tenth decimal, and a time of day gains the sheet's first date."""
    rounded = texts.str.contains(r"^-?(0|[0-9]+\.[0-9]{6,}|0\.00[0-9]*)$") & numbers.is_not_null()
    texts = as_text(numbers).zip_with(rounded.fill_null(False), texts)
    return texts.str.replace(r"^(1899-12-3[01]|1904-01-01) ", "").fill_null("").to_list()


def _source(file: Path) -> Path | bytes:
    if not is_compressed(file):
        return file
    with open_bytes(file) as stream:
        return stream.read()
