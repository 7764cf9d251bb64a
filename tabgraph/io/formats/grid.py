"""The body of a text file or a sheet: its rows checked, and gathered as columns."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby, islice, zip_longest
from pathlib import Path
from typing import Any

import polars as pl

from tabgraph.config.read import ReadSettings
from tabgraph.data.names import fold
from tabgraph.data.schema import Schema
from tabgraph.data.values.survey import BATCH_CELLS
from tabgraph.errors import InputError
from tabgraph.io.formats.layout import find_layout
from tabgraph.io.formats.part import Batch, NumberTypes, Part, Row

HEAD_ROWS = 1_000
HEAD_CELLS = 100_000


class Grid:
    def __init__(
        self,
        file: Path,
        rows: Iterable[Row],
        settings: ReadSettings,
        schema: Schema | None,
        *,
        may_name_rows: bool = False,
    ) -> None:
        """Lay the table out by the first of its `rows`."""
        self.file, self._skipped, self._schema = file, set(settings.skip_lines), schema
        head, cells = list[Row](), 0
        for line, row in rows:
            if line not in self._skipped and not _is_blank(row):
                head.append((line, row))
                cells += len(row)
            if len(head) == HEAD_ROWS or (cells > HEAD_CELLS and len(head) >= 10):
                break
        try:
            self.layout = find_layout(head, settings, schema, may_name_rows)
        except InputError as error:
            raise InputError(f"{str(file)!r}: {error}") from None
        self._left_out = defaultdict(set, {"the title": set(self.layout.title)})

    def part(self, batches: Callable[[NumberTypes], Iterator[Batch]]) -> Part:
        types = dict.fromkeys(self.layout.names, pl.String())
        return Part(self.file, types, batches, left_out=self._left_out)

    def cell_types(self, numbers: Sequence[pl.DataType | None]) -> list[pl.DataType]:
        """A type for each cell of a row, from those of the named columns."""
        placed = dict(zip(self.layout.positions, numbers, strict=True))
        return [placed.get(position) or pl.String() for position in range(self.layout.width)]

    def is_body(self, batch: Batch) -> bool:
        """Whether these rows are sure to be data, every one."""
        cells, (first, end), header = batch.cells, batch.lines[[0, -1]], self.layout.header
        if first < self.layout.first_line or any(first <= line < end for line in self._skipped):
            return False
        fullest = min(cells.get_columns(), key=lambda c: (c.null_count(), c.dtype == pl.String))
        doubtful = fullest.is_null() if fullest.dtype != pl.String else fullest.fill_null("") < "!"
        if header and header[0] and (labels := cells.to_series()).dtype == pl.String:
            named = labels.filter(labels.str.contains(header[0], literal=True))
            if (named.str.strip_chars(" \t\ufeff") == header[0]).any():
                return False
        rows = (
            ["" if cell is None else str(cell) for cell in row]
            for row in cells.filter(doubtful).iter_rows()
        )
        # The last row might be the title of a table that starts in the next batch.
        return not any(map(_is_blank, rows)) and any(c not in (None, "") for c in cells.row(-1)[1:])

    def batches(self, rows: Iterable[Row | Batch]) -> Iterator[Batch]:
        """The named columns. A row may stop short only of columns that are empty throughout."""
        layout, lengths = self.layout, dict[int, int]()
        unnamed = set(range(layout.width)).difference(layout.positions)
        inputs = set(map(fold, self._schema.inputs if self._schema else ()))
        placed = zip(layout.names, layout.positions, strict=True)
        needed = max((position + 1 for name, position in placed if fold(name) in inputs), default=1)
        for batch in self._gathered(self._without_extras(rows), lengths):
            for position in sorted({*unnamed, *range(needed, layout.width)}, reverse=True):
                if position < needed and position not in unnamed:
                    continue
                column = batch.cells.to_series(position).cast(pl.String)
                if len(filled := (column.str.strip_chars() != "").arg_true()):
                    if position in unnamed:
                        problem = "has a value outside the columns of the table"
                        raise self._malformed(batch.lines[filled[0]], problem)
                    needed = position + 1
            for length, line in lengths.items():
                if length < needed:
                    raise self._malformed(line, f"has {length} cells, not {layout.width}")
            yield replace(batch, cells=batch.cells[:, layout.positions])

    def _gathered(self, items: Iterable[Any], lengths: dict[int, int]) -> Iterator[Batch]:
        """Gather single rows into batches, and note the first line of each length."""
        width = self.layout.width
        for whole, group in groupby(items, lambda item: isinstance(item, Batch)):
            yield from group if whole else ()
            while rows := list(islice(group, max(100, BATCH_CELLS // width))):
                for line, row in rows:
                    lengths.setdefault(len(row), line)
                    if len(row) > width and not _is_blank(row[width:]):
                        raise self._malformed(line, f"has {len(row)} cells, not {width}")
                columns = islice(zip_longest([""] * width, *(row for _, row in rows)), width)
                cells = {str(i): pl.Series(c[1:], dtype=pl.String) for i, c in enumerate(columns)}
                yield Batch(pl.DataFrame(cells).select(pl.all().replace("", None)), [*dict(rows)])

    def _without_extras(self, items: Iterable[Row | Batch]) -> Iterator[Row | Batch]:
        """Leave out blank rows, and the header and title of each further table pasted below."""
        header, width, waiting = self.layout.header, self.layout.width, list[Row]()
        blanks = self._left_out["rows with no values"]
        for item in items:
            if not isinstance(item, Batch):
                line, row = item
                if line < self.layout.first_line or line in self._skipped:
                    continue
                if _is_blank(row):
                    # Between rows to predict, or in a single column, it is a row with no values.
                    if width == 1 or (self._schema and len(row) > 1):
                        waiting.append((line, [""] * width))
                    elif len(row) > 1:
                        blanks.add(line)
                    continue
                if header and width > 1 and _is_title(row, width):
                    waiting.append(item)
                    continue
                if width > 1 and _repeats(row, header):
                    self._left_out["a repeated header or title"] |= {*dict(waiting), line}
                    waiting = []
                    continue
            yield from (*waiting, item)
            waiting = []
        while waiting and _is_blank(waiting[-1][1]):
            blanks.add(waiting.pop()[0])
        yield from waiting

    def _malformed(self, line: int, problem: str) -> InputError:
        advice = "Correct it, or leave it out with read.skip_lines"
        return InputError(f"{str(self.file)!r}, line {line} {problem}. {advice}.")


def _is_blank(row: list[str]) -> bool:
    return not (row and row[0].strip()) and not "".join(row).strip()


def _repeats(row: list[str], header: list[str] | None) -> bool:
    if not header or row[0].strip().lstrip("\ufeff") != header[0]:
        return False
    return [cell.strip() for cell in row[1:]] == header[1:] and not "".join(header).isdecimal()


def _is_title(row: list[str], width: int) -> bool:
    return " " in row[0] and (len(row) == 1 or width > 2) and not "".join(row[1:]).strip()
