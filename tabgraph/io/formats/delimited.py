"""Splitting a text file into rows of cells."""

import csv
import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Self

import clevercsv

from tabgraph.config.read import ReadSettings
from tabgraph.data.values.spelling import LONGEST_CELL
from tabgraph.errors import InputError
from tabgraph.io.formats.files import encoding_of, open_text
from tabgraph.io.formats.layout import Row

LONGEST_LINE = 16_000_000
SEPARATORS = (",", ";", "\t", "|")
_EXCEL_HINT = re.compile(r'"?sep=(.)"?\s*')
_NUMBER = re.compile(r"[-+]?[\d.]+([eE][-+]?\d+)?|\?")
logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Delimited:
    file: Path
    encoding: str
    separator: str  # a space stands for any run of spaces and tabs
    quote: str
    escape: str

    @classmethod
    def sniff(cls, file: Path, settings: ReadSettings, whole: bool = True) -> Self:
        encoding = settings.encoding or encoding_of(file, whole)
        if not settings.encoding and "1252" in encoding:
            logger.warning("%r is read as Windows-1252; read.encoding names another.", str(file))
        lines = [line for line in islice(_lines(file, encoding), 60) if line.strip()]
        if any("\x01" in line for line in lines) and not settings.separator:
            raise InputError(f"{str(file)!r} is not text, and its suffix names no other format.")
        hint = _EXCEL_HINT.fullmatch(lines[0]) if lines else None
        lines = [line for line in lines if not line.startswith("#")] or lines
        given = settings.separator or (hint[1] if hint else None)
        sample = "".join(line[:1_000].rstrip("\r\n") + "\n" for line in lines)
        sample = sample.replace("\0", " ")
        found = clevercsv.Detector().detect(sample, delimiters=SEPARATORS) if lines else None
        separator = given or _plain_separator(lines, (found and found.delimiter) or "")
        apostrophes = (
            found and found.quotechar == "'" and sample.count(f"{separator}'") >= len(lines)
        )
        quote = settings.quote if settings.quote is not None else "'" if apostrophes else '"'
        escape = "\\" if found and found.escapechar == "\\" and f"\\{quote}" in sample else ""
        return cls(file, encoding, separator, quote, escape)

    def rows(self) -> Iterator[Row]:
        lines: Iterable[str] = _lines(self.file, self.encoding)
        if len(self.separator) > 1:
            yield from enumerate((line.rstrip("\r\n").split(self.separator) for line in lines), 1)
            return
        if self.separator == " ":
            lines = (line.strip().replace("\t", " ") + "\n" for line in lines)
        elif self.quote:
            lines = (_without_spaces_after_quote(line, self.quote) for line in lines)
        csv.field_size_limit(max(csv.field_size_limit(), LONGEST_CELL))
        reader = csv.reader(
            lines,
            delimiter=self.separator,
            quotechar=self.quote or None,
            quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
            escapechar=self.escape or None,
            skipinitialspace=True,
            strict=True,
        )
        line = 1
        try:
            for row in reader:
                yield line, row
                line = reader.line_num + 1
        except csv.Error as error:
            problem = (
                f"a cell beyond the limit of {LONGEST_CELL:,} bytes, or a quote that is not closed"
                if "limit" in str(error)
                else "a quote that is not closed, or text after one. Correct it, "
                "or set read.quote to '' if quotes are plain text"
            )
            raise InputError(f"{str(self.file)!r}, line {line} has {problem}.") from None


def _lines(file: Path, encoding: str) -> Iterator[str]:
    with open_text(file, encoding) as text:
        line = text.readline(LONGEST_LINE).removeprefix("\ufeff")
        while line:
            if len(line) >= LONGEST_LINE:
                raise InputError(f"{str(file)!r} has a line of over {LONGEST_LINE:,} characters.")
            yield line
            line = text.readline(LONGEST_LINE)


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
        width, count = Counter(map(len, words)).most_common(1)[0]
        numbers = sum(bool(_NUMBER.fullmatch(word)) for word in words[-1])
        wider = width > max(line.count("\t") for line in lines) + 1
        if wider and count >= 0.9 * len(lines) and numbers >= (width - 1 if sniffed else 1):
            return " "
    return sniffed or ","
