"""Splitting a text file into cells, block by block.

The `csv` module says what the cells are. A block with nothing irregular in it has the same cells
for polars, which splits it many times faster.
"""

import csv
import io
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any, Self, cast

import clevercsv
import polars as pl

from tabgraph.config.read import ReadSettings
from tabgraph.data.schema import Schema
from tabgraph.data.values.text import LONGEST_CELL
from tabgraph.errors import InputError
from tabgraph.io.files import Text
from tabgraph.io.formats.blocks import split_regular
from tabgraph.io.formats.grid import Grid
from tabgraph.io.formats.part import Batch, NumberTypes, Part, Row

SEPARATORS = (",", ";", "\t", "|")
_EXCEL_HINT = re.compile(r'"?sep=(.)"?\s*')
_VALUE = re.compile(r'[-+]?[\d.]+([eE][-+]?\d+)?|\?|"[^"]*"')
_Block = tuple[bytes, Batch | None]


def open_delimited(file: Path, settings: ReadSettings, schema: Schema | None) -> Part:
    text = Text(file, settings.encoding)
    table = Delimited.sniff(text, settings)
    head = cast(Iterator[Row], table.rows((block, None) for block in text.blocks()))
    grid = Grid(file, head, settings, schema, may_name_rows=table.may_name_rows)
    part = grid.part(lambda types: grid.batches(table.rows(table.split_ahead(grid, types), grid)))
    return replace(part, comma_locale=table.separator in (";", "\t"))


@dataclass(frozen=True)
class Delimited:
    text: Text
    separator: str  # a space stands for any run of spaces and tabs
    quote: str
    escape: str
    may_name_rows: bool  # as R does, in a first column that the header leaves out

    @classmethod
    def sniff(cls, text: Text, settings: ReadSettings) -> Self:
        first_lines = islice((line for block in text.blocks() for line in _lines(block)), 60)
        lines = [line for line in first_lines if line.strip()]
        if any("\x01" in line for line in lines) and not settings.separator:
            raise InputError(
                f"{str(text.file)!r} is not text, and its suffix names no other format."
            )
        hint = _EXCEL_HINT.fullmatch(lines[0]) if lines else None
        lines = [line for line in lines if not line.startswith("#")] or lines
        given = settings.separator or (hint[1] if hint else None)
        sample = "".join(line[:1_000].rstrip("\r\n") + "\n" for line in lines).replace("\0", " ")
        found = clevercsv.Detector().detect(sample, delimiters=SEPARATORS) if lines else None
        separator = given or _plain_separator(lines, (found and found.delimiter) or "")
        single = found and found.quotechar == "'" and sample.count(f"{separator}'") >= len(lines)
        quote = settings.quote if settings.quote is not None else "'" if single else '"'
        escape = "\\" if found and found.escapechar == "\\" and f"\\{quote}" in sample else ""
        as_r = separator in " \t" or all(line.startswith('"') for line in lines)
        return cls(text, separator, quote, escape, as_r)

    def split_ahead(self, grid: Grid, types: NumberTypes) -> Iterator[_Block]:
        """Each block, with its cells if it is regular. Threads work a few blocks ahead."""
        simple = len(self.separator.encode()) == 1 and self.separator != " " and not self.escape

        def split(block: bytes, types: list[pl.DataType]) -> _Block:
            return block, split_regular(
                block, self.separator, self.quote, types
            ) if simple else None

        with ThreadPoolExecutor(threads := min(8, pl.thread_pool_size())) as pool:
            waiting = deque[Future[_Block]]()
            for number, block in enumerate(self.text.blocks()):
                waiting.append(pool.submit(split, block, grid.cell_types(types())))
                # The first blocks show which columns are numbers, so they are waited for.
                if number < 2 or len(waiting) > threads:
                    yield waiting.popleft().result()
            yield from (block.result() for block in waiting)

    def rows(self, blocks: Iterator[_Block], grid: Grid | None = None) -> Iterator[Row | Batch]:
        """The rows one by one, or a block's at once where the grid finds nothing to leave out."""
        line, pending = 1, deque[str]()

        def lines() -> Iterator[str]:
            while True:
                if not pending:  # a quoted cell runs on into the next block
                    pending.extend(_lines(next(blocks, (b"", None))[0]))
                if not pending:
                    return
                yield pending.popleft()

        for block, batch in blocks:
            if batch and grid and grid.is_body(batch := replace(batch, lines=batch.lines + line)):
                yield batch
                line = int(batch.lines[-1])
                continue
            pending.extend(_lines(block))
            first, reader = line, self._reader(lines())
            try:
                while pending:
                    yield line, next(reader)
                    line = first + reader.line_num
            except csv.Error as error:
                problem = (
                    f"a cell beyond the limit of {LONGEST_CELL:,} bytes, or an unclosed quote"
                    if "limit" in str(error)
                    else "a quote that is not closed, or text after one. Correct it, "
                    "or set read.quote to '' if quotes are plain text"
                )
                raise InputError(f"{str(self.text.file)!r}, line {line} has {problem}.") from None

    def _reader(self, lines: Iterable[str]) -> Any:
        separator, quote = self.separator, self.quote
        if len(separator) > 1:
            lines = (line.replace(separator, "\x1f") for line in lines)
            return csv.reader(lines, delimiter="\x1f", quoting=csv.QUOTE_NONE)
        if separator == " ":
            lines = (line.strip().replace("\t", " ") + "\n" for line in lines)
        elif quote:
            lines = (_without_spaces_after_quote(line, quote) for line in lines)
        csv.field_size_limit(max(csv.field_size_limit(), LONGEST_CELL))
        return csv.reader(
            lines,
            delimiter=separator,
            quotechar=quote or None,
            quoting=csv.QUOTE_MINIMAL if quote else csv.QUOTE_NONE,
            escapechar=self.escape or None,
            skipinitialspace=True,
            strict=True,
        )


def _lines(block: bytes) -> Iterator[str]:
    return io.StringIO(block.decode(), newline="")


def _without_spaces_after_quote(line: str, quote: str) -> str:
    if " " in line[-3:] and (short := line.rstrip(" \r\n")).endswith(quote):
        return short + "\n"
    return line


def _plain_separator(lines: list[str], sniffed: str) -> str:
    """Prefer the layouts of MovieLens and UCI where they fit: a CSV sniffer knows neither."""
    if lines and all("::" in line for line in lines) and lines[0].split("::")[0].isalnum():
        return "::"
    if sniffed in ("", "\t") and lines:
        words = [re.findall(r'"[^"]*"|\S+', line) for line in lines]
        width, count = Counter(map(len, reversed(words))).most_common(1)[0]
        values = sum(bool(_VALUE.fullmatch(word)) for word in words[-1])
        wider = width > max(line.count("\t") for line in lines) + 1
        if wider and count >= 0.9 * (len(lines) - 1) and values >= (width - 1 if sniffed else 1):
            return " "
    return sniffed or ","
