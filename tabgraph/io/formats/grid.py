"""Rows of text, from a delimited file or a sheet, checked one by one and gathered as columns."""

import logging
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Self

import polars as pl
import pyarrow as pa
import pyarrow.parquet

from tabgraph.config.read import ReadSettings
from tabgraph.data.names import listed
from tabgraph.data.schema import Schema
from tabgraph.data.values.tally import BATCH_CELLS
from tabgraph.errors import InputError
from tabgraph.io.formats.layout import Layout, Row, find_layout

HEAD_ROWS = 1_000
HEAD_CELLS = 100_000
TOTAL = re.compile(r"\s*(grand )?totals?:?\s*", re.IGNORECASE)
logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Grid:
    file: Path
    rows: Callable[[], Iterator[Row]]
    layout: Layout
    skip_lines: frozenset[int]
    predicting: bool

    @classmethod
    def open(
        cls,
        file: Path,
        rows: Callable[[], Iterator[Row]],
        settings: ReadSettings,
        schema: Schema | None,
    ) -> Self:
        skip, head, cells = frozenset(settings.skip_lines), list[Row](), 0
        for line, row in rows():
            if line not in skip and not _is_blank(row):
                head.append((line, row))
                cells += len(row)
            if len(head) == HEAD_ROWS or (cells > HEAD_CELLS and len(head) >= 10):
                break
        try:
            return cls(file, rows, find_layout(head, settings, schema), skip, schema is not None)
        except InputError as error:
            raise InputError(f"{str(file)!r}: {error}") from None

    def cells(self) -> pl.LazyFrame:
        """The body as text. More than a batch of it waits in a nameless temporary file."""
        self.report("the title", self.layout.title)
        body, size = self.body(), max(100, BATCH_CELLS // len(self.layout.names))
        first = self._frame(islice(body, size))
        if len(first) < size:
            return first.lazy()
        with tempfile.TemporaryFile() as spool:
            rest = iter(lambda: list(islice(body, size)), [])
            with pa.parquet.ParquetWriter(spool, first.to_arrow().schema) as writer:
                for frame in chain([first], map(self._frame, rest)):
                    writer.write_table(frame.to_arrow())
            spool.seek(0)
            return pl.scan_parquet(spool)

    def _frame(self, rows: Iterable[Row]) -> pl.DataFrame:
        columns = list(zip(*(row for _, row in rows), strict=False))
        placed = zip(self.layout.names, self.layout.positions, strict=True)
        return pl.DataFrame(
            {n: pl.Series(columns[i] if columns else [], dtype=pl.String) for n, i in placed}
        )

    def body(self) -> Iterator[Row]:
        """The rows of data, each sure to fill the columns."""
        layout, unnamed = self.layout, self.layout.unnamed
        labels, last = set[str](), None
        for line, row in self._without_extras():
            if len(row) not in layout.lengths:
                raise self.malformed(line, f"has {len(row)} cells, not {max(layout.lengths)}")
            if unnamed and any(i < len(row) and row[i].strip() for i in unnamed):
                raise self.malformed(line, "has a value outside the columns of the table")
            if last and len(labels) < HEAD_ROWS:
                labels.add(last[1][layout.positions[0]])
            last = (line, row)
            yield last
        label = last[1][layout.positions[0]] if last else ""
        if last and labels and TOTAL.fullmatch(label) and label not in labels:
            raise self.malformed(last[0], "looks like a row of totals")

    def line_of(self, column: int, value: str) -> int | None:
        position = self.layout.positions[column]
        rows = (row for row in self.rows() if row[0] >= self.layout.first_line)
        found = (n for n, row in rows if position < len(row) and row[position].strip() == value)
        return next((line for line in found if line not in self.skip_lines), None)

    def malformed(self, line: int, problem: str) -> InputError:
        return InputError(
            f"{str(self.file)!r}, line {line} {problem}. "
            "Correct it, or leave it out with read.skip_lines."
        )

    def report(self, what: str, lines: list[int]) -> None:
        if lines:
            logger.warning("%r: left out %s, on line %s.", str(self.file), what, listed(lines))

    def _without_extras(self) -> Iterator[Row]:
        """Leave out blank rows, and the header and title of each further table pasted below."""
        header, width = self.layout.header, max(self.layout.lengths)
        # Between rows to predict, or in a single column, empty cells are a row with no values.
        keeps_empty = self.predicting or width == 1
        blanks, repeats, waiting = list[int](), list[int](), list[Row]()
        for line, row in self.rows():
            if line < self.layout.first_line or line in self.skip_lines:
                continue
            if _is_blank(row):
                if keeps_empty and (len(row) > 1 or width == 1):
                    waiting.append((line, [""] * width))
                elif len(row) > 1:
                    blanks.append(line)
            elif header and width > 1 and _is_title(row, width):
                waiting.append((line, row))
            elif header and width > 1 and _repeats(row, header):
                repeats += [*(number for number, _ in waiting), line]
                waiting = []
            else:
                if waiting:
                    yield from waiting
                    waiting = []
                yield line, row
        while waiting and _is_blank(waiting[-1][1]):
            blanks.append(waiting.pop()[0])
        yield from waiting
        self.report("rows with no values", sorted(blanks))
        self.report("a repeated header or title", repeats)


def _is_blank(row: list[str]) -> bool:
    return not (row and row[0].strip()) and not "".join(row).strip()


def _repeats(row: list[str], header: list[str]) -> bool:
    if row[0].strip().lstrip("\ufeff") != header[0]:
        return False
    return [cell.strip() for cell in row[1:]] == header[1:] and not "".join(header).isdecimal()


def _is_title(row: list[str], width: int) -> bool:
    return " " in row[0] and (len(row) == 1 or width > 2) and not "".join(row[1:]).strip()
