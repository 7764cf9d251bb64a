"""One sheet of a workbook, read as its CSV would be, except that a number stays a number."""

import io
import logging
import re
import sys
import warnings
from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import Any

import polars as pl
from python_calamine import CalamineError, CalamineWorkbook

from tabgraph.config.read import ReadSettings
from tabgraph.data.names import fold, listed
from tabgraph.data.schema import Schema
from tabgraph.errors import InputError
from tabgraph.io.files import open_bytes, reading
from tabgraph.io.formats.grid import HEAD_ROWS, Grid
from tabgraph.io.formats.part import Batch, Part
from tabgraph.io.frames import from_cells, number_text

_QUOTED = re.compile(r'".*?"|\\.')
logger = logging.getLogger(__name__)


def open_sheet(file: Path, settings: ReadSettings, schema: Schema | None) -> Part:
    """The chosen sheet, or else the largest."""
    with open_bytes(file) as stream, reading(file, CalamineError):
        book = CalamineWorkbook.from_filelike(io.BytesIO(content := stream.read()))
        names = book.sheet_names if settings.sheet is None else [settings.sheet]
        if names[0] not in book.sheet_names:
            raise InputError(
                f"{str(file)!r} has no sheet {names[0]!r}, only {listed(book.sheet_names)}."
            )
        sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in names)
        sheet = max(sheets, key=lambda s: s.height * s.width)
        rows = [list(map(_cell, row)) for row in sheet.to_python(skip_empty_area=False)]
    if len(names) > 1:
        logger.warning(
            "%r: read the largest sheet, %r; read.sheet names another.", str(file), sheet.name
        )
    texts = [(line, list(map(str, row))) for line, row in enumerate(rows, 1)]
    grid = Grid(file, texts, settings, schema)
    placed = dict(zip(grid.layout.names, grid.layout.positions, strict=True))
    # A model that learned 0.15 is given 0.15, however the cell is shown.
    units = {fold(c.name): c.spelling.unit for c in (schema.all_columns if schema else ())}
    as_shown = {i for name, i in placed.items() if units.get(fold(name), "%") == "%"}
    if b"xl/workbook.xml" in content:
        for row, column in _percentages(content, sheet.name):
            if column in as_shown:
                rows[row][column] = number_text(f"{float(rows[row][column]) * 100:.15g}") + "%"
    elif any(units.get(fold(name)) == "%" for name in placed):
        raise InputError(
            f"{str(file)!r} must be saved as xlsx or CSV for its percentages to be read."
        )
    lines = [line for batch in grid.batches(texts) for line in batch.lines[: len(batch.cells)]]
    columns = {
        name: from_cells(name, [None if (cell := rows[n - 1][i]) == "" else cell for n in lines])
        for name, i in placed.items()
    }
    cells = pl.DataFrame(columns).cast({pl.Null: pl.String})
    return replace(grid.part(lambda _: iter([Batch(cells, lines)])), types=cells.schema)


def _cell(value: Any) -> int | float | str:
    """A number, or else the text that says the same."""
    if isinstance(value, float):
        if abs(value) >= 1e15:  # a sheet keeps 15 digits, and an id must not seem exact
            return f"{value:.14e}"
        return int(value) if value.is_integer() else value
    if isinstance(value, timedelta):
        minutes, seconds = divmod(round(value.total_seconds()), 60)
        return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return value if type(value) is int else str(value)


def _percentages(content: bytes, name: str) -> Iterator[tuple[int, int]]:
    """Find the numbers shown as percentages. As that is slow, stop if the first rows have none."""
    import openpyxl

    with warnings.catch_warnings(action="ignore"):
        book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
        book[name].reset_dimensions()
        last = HEAD_ROWS
        for number, row in enumerate(book[name].iter_rows()):
            if number > last:
                return
            for column, cell in enumerate(row):
                if type(cell.value) in (int, float) and "%" in _QUOTED.sub("", cell.number_format):
                    last = sys.maxsize
                    yield number, column
