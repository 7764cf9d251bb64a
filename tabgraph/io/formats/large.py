"""Large, regular text files at the speed of polars, which must be watched: it pads short rows."""

from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np
import polars as pl

from tabgraph.data.values.spelling import CellError, Spelling, check_lengths
from tabgraph.data.values.tally import batches
from tabgraph.data.values.text import VALUE, apply
from tabgraph.io.formats.delimited import Delimited
from tabgraph.io.formats.files import open_bytes
from tabgraph.io.formats.grid import HEAD_CELLS, HEAD_ROWS, TOTAL, Grid


class IrregularError(Exception):
    """The file needs the slower reader, which can also say what is wrong, and on which line."""


class Marks(NamedTuple):
    separators: int
    quotes: bool
    stray_spaces: bool


@dataclass
class LargeFile:
    text: Delimited
    grid: Grid
    _blank_rows: list[int] = field(default_factory=list)

    def head(self) -> pl.DataFrame:
        """The first rows as text, provided that polars splits them as the slower reader does."""
        text, layout = self.text, self.grid.layout
        plain = len(text.separator.encode()) == 1 and text.separator != " " and not text.escape
        native = text.file.suffix.lower() not in (".bz2", ".xz", ".zip")
        if len(layout.names) == 1 or not (
            plain and native and text.encoding.lower().startswith("utf-8")
        ):
            raise IrregularError
        count = max(10, min(HEAD_ROWS, HEAD_CELLS // len(layout.names)))
        head = self._scan({}).head(count).collect()
        head = head.filter(~_is_blank(head))[:, layout.positions]
        found = [[(cell or "").strip() for cell in row] for row in head.iter_rows()]
        rows = (row for _, row in islice(self.grid.body(), len(head)))
        expected = [[row[i].strip() for i in layout.positions] for row in rows]
        if not found or found != expected or self.grid.skip_lines:
            raise IrregularError
        return head

    def checked(
        self, types: Mapping[str, pl.DataType], whole: bool = False
    ) -> Iterator[pl.DataFrame]:
        """The rows in batches, or `whole`. Raises by the end if any row was malformed."""
        layout, self._blank_rows = self.grid.layout, []
        rows, inside, padded, label = 0, 0, False, None
        for batch in [self._collect(types)] if whole else batches(self._scan(types)):
            padded = padded or batch.to_series(-1).has_nulls()
            if (blank := _is_blank(batch)).any():
                self._blank_rows += (np.flatnonzero(blank) + rows + len(self._blank_rows)).tolist()
                batch = batch.filter(~blank)
            if any(batch[name].null_count() < len(batch) for name in self._unnamed.values()):
                raise IrregularError
            first = batch.to_series(layout.positions[0]).alias("first")
            if first.dtype == pl.String and len(first):
                label = first[-1]
                if layout.header and (first == layout.header[layout.positions[0]]).any():
                    raise IrregularError
            check_lengths(batch)
            rows += len(batch)
            if self.marks.quotes and (padded or not whole):
                counts = pl.selectors.string().str.count_matches(self.text.separator, literal=True)
                inside += sum(column.item() for column in batch.select(counts.sum()))
            yield batch[:, layout.positions]
        if label and TOTAL.fullmatch(label):
            raise IrregularError
        # No row has too many separators, so if the sum is right then none has too few.
        if padded and self.marks.separators - inside != rows * (max(layout.lengths) - 1):
            raise IrregularError

    def cells(self, types: Mapping[str, pl.DataType]) -> pl.LazyFrame:
        """The same rows as a query, once they have been `checked`."""
        rows = self._scan(types).drop(self._unnamed.values())
        if not self._blank_rows:
            return rows
        return rows.with_row_index(" ").filter(~pl.col(" ").is_in(self._blank_rows)).drop(" ")

    def _scan(self, types: Mapping[str, pl.DataType]) -> pl.LazyFrame:
        layout = self.grid.layout
        names = dict(zip(layout.positions, layout.names, strict=True)) | self._unnamed
        return pl.scan_csv(
            self.text.file,
            has_header=False,
            separator=self.text.separator,
            quote_char=self.text.quote or None,
            skip_lines=layout.first_line - 1,
            schema={names[i]: types.get(names[i], pl.String()) for i in sorted(names)},
            glob=False,
        )

    def _collect(self, types: Mapping[str, pl.DataType]) -> pl.DataFrame:
        with ThreadPoolExecutor(1) as beside:
            beside.submit(lambda: self.marks)
            return self._scan(types).collect()

    @cached_property
    def _unnamed(self) -> dict[int, str]:
        """Stand-in names for the empty columns. No real name ends in a space."""
        return {position: f"{position} " for position in self.grid.layout.unnamed}

    @cached_property
    def marks(self) -> Marks:
        """One pass over the bytes, several times quicker than asking each cell."""
        separator, quote = self.text.separator.encode(), self.text.quote.encode()
        separators, quotes, stray_spaces = 0, False, False
        with open_bytes(self.text.file) as stream:
            for _ in range(self.grid.layout.first_line - 1):
                stream.readline()
            while block := stream.read(1 << 18):
                text = np.frombuffer(block := block + stream.readline(), np.uint8)
                edges = text == ord(separator)
                separators += int(np.count_nonzero(edges))
                quotes = quotes or bool(quote and quote in block)
                if not stray_spaces and b" " in block:
                    edges |= text <= ord("\r")
                    if quotes:
                        edges |= text == ord(quote)
                    spaces = text == ord(" ")
                    beside = (spaces[1:] & edges[:-1]).any() or (spaces[:-1] & edges[1:]).any()
                    stray_spaces = bool(beside or spaces[0] or spaces[-1])
        return Marks(separators, quotes, stray_spaces)


def number_types(head: pl.DataFrame, spellings: Mapping[str, Spelling]) -> dict[str, pl.DataType]:
    """The columns that are so plain in the first rows that polars can parse them itself."""
    types = {}
    for name, spelling in spellings.items():
        if spelling.dtype.is_numeric() and not (spelling.grouped or spelling.missing):
            cells = head[name]
            plain = cells.cast(spelling.dtype, strict=False).null_count() == cells.null_count()
            if plain and not (spelling.type == "integer" and _like_codes(cells)):
                types[name] = spelling.dtype
    return types


def check_no_codes(cells: pl.DataFrame, spellings: Mapping[str, Spelling]) -> None:
    """Raise if text that was guessed to be whole numbers turns out to have leading zeros."""
    for column in cells.get_columns():
        if column.dtype == pl.String and spellings[column.name].type == "integer":
            codes = apply(VALUE.filter(VALUE.str.starts_with("0") & (VALUE != "0")), column)
            if len(codes):
                raise CellError(column.name, codes[0], "which is a code")


def _like_codes(cells: pl.Series) -> bool:
    """Of one width, as postcodes are, of which a later one may start with a zero."""
    widths = {len(cell) for cell in cells.to_list() if cell}
    return len(widths) == 1 and widths.pop() >= 3


def _is_blank(rows: pl.DataFrame) -> np.ndarray:
    columns = sorted(rows.get_columns(), key=pl.Series.null_count)
    blank = np.full(len(rows), columns[0].has_nulls())
    for column in columns:
        if not blank.any():
            break
        blank &= column.is_null().to_numpy()
    return blank
