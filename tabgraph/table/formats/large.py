"""Large, regular text files at the speed of polars, which must be watched: it pads short rows."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice

import numpy as np
import polars as pl

from tabgraph.table.formats.delimited import Delimited
from tabgraph.table.formats.files import open_bytes
from tabgraph.table.formats.grid import HEAD_CELLS, HEAD_ROWS, TOTAL, Grid
from tabgraph.table.values.spelling import CellError, Spelling, check_lengths
from tabgraph.table.values.text import VALUE, apply


class IrregularError(Exception):
    """The file needs the slower reader, which can also say what is wrong, and on which line."""


@dataclass(frozen=True)
class LargeFile:
    text: Delimited
    grid: Grid

    def head(self) -> pl.DataFrame:
        """The first rows as text, provided that polars splits them as the slower reader does."""
        text = self.text
        if len(text.separator) > 1 or text.separator == " " or text.escape or self.grid.skip_lines:
            raise IrregularError
        if not text.encoding.lower().startswith(("utf-8", "ascii")):
            raise IrregularError
        if text.file.suffix.lower() in (".bz2", ".xz", ".zip"):
            raise IrregularError
        rows = max(10, min(HEAD_ROWS, HEAD_CELLS // len(self.grid.layout.names)))
        head = self.grid.frame(islice(self.grid.body(), rows))
        tidy = pl.all().str.strip_chars().fill_null("")
        if head.is_empty() or not head.select(tidy).equals(
            self.cells({}).head(len(head)).select(tidy).collect()
        ):
            raise IrregularError
        return head

    def cells(self, types: Mapping[str, pl.DataType]) -> pl.LazyFrame:
        return self._named(self.scan(types).filter(self._filled()))

    def scan(self, types: Mapping[str, pl.DataType]) -> pl.LazyFrame:
        """Every line of the body, with columns named by their positions."""
        layout = self.grid.layout
        names = dict(zip(layout.positions, layout.names, strict=True))
        return pl.scan_csv(
            self.text.file,
            has_header=False,
            separator=self.text.separator,
            quote_char=self.text.quote or None,
            skip_lines=layout.first_line - 1,
            schema={str(i): types.get(names.get(i, ""), pl.String()) for i in range(self._width)},
            glob=False,
        )

    def checked(self, lines: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        """Turn batches of `scan` into `cells`, and raise by the end unless all rows were whole."""
        layout = self.grid.layout
        unnamed = [str(i) for i in range(self._width) if i not in layout.positions]
        rows, padded, quoted, label = 0, False, 0, None
        for batch in lines:
            if batch[:, -1].has_nulls():
                padded = True
                if all(column.has_nulls() for column in batch.get_columns()):
                    batch = batch.filter(self._filled())
            if any(batch[name].null_count() < len(batch) for name in unnamed):
                raise IrregularError
            first = batch[str(layout.positions[0])]
            if first.dtype == pl.String and len(first):
                label = first[-1]
                if layout.header and (first == layout.header[layout.positions[0]]).any():
                    raise IrregularError
            check_lengths(batch)
            rows += len(batch)
            yield self._named(batch.lazy()).collect()
        if label and TOTAL.fullmatch(label):
            raise IrregularError
        if padded:
            # No row has too many separators, so if the sum is right then none has too few.
            separators, quotes = self._count_marks()
            if quotes:
                inside = pl.selectors.string().str.count_matches(self.text.separator, literal=True)
                quoted = sum(self.scan({}).select(inside.cast(pl.Int64).sum()).collect().row(0))
            if separators - quoted != rows * (self._width - 1):
                raise IrregularError

    @property
    def _width(self) -> int:
        return max(self.grid.layout.lengths)

    def _filled(self) -> pl.Expr:
        return pl.any_horizontal(pl.all().is_not_null())

    def _named(self, lines: pl.LazyFrame) -> pl.LazyFrame:
        layout = self.grid.layout
        return lines.select(
            pl.nth(i).alias(n) for i, n in zip(layout.positions, layout.names, strict=True)
        )

    def _count_marks(self) -> tuple[int, bool]:
        """The separators in the body, and whether there is any quote that could hide one."""
        separator, quote = ord(self.text.separator), self.text.quote.encode()
        separators, quotes = 0, False
        with open_bytes(self.text.file) as stream:
            for _ in range(self.grid.layout.first_line - 1):
                stream.readline()
            while block := stream.read(1 << 18):
                separators += int(np.count_nonzero(np.frombuffer(block, np.uint8) == separator))
                quotes = quotes or bool(quote and quote in block)
        return separators, quotes


def number_types(head: pl.DataFrame, spellings: Mapping[str, Spelling]) -> dict[str, pl.DataType]:
    """The columns that are so plain in the first rows that polars can parse them itself."""
    types = {}
    for name, spelling in spellings.items():
        if spelling.dtype.is_numeric() and not (spelling.grouped or spelling.missing):
            cells = apply(VALUE.filter(VALUE != ""), head[name])
            plain = not cells.cast(spelling.dtype, strict=False).has_nulls()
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
    widths = cells.alias("cell").str.len_bytes().unique()
    return len(widths) == 1 and widths.item() >= 3
