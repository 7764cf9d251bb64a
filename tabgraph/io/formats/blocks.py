"""Splitting a block of delimited text with polars, which is right only for a regular one."""

from collections.abc import Sequence
from typing import Any

import numba
import numpy as np
import polars as pl

from tabgraph.data.values.text import LONGEST_CELL, MISSING
from tabgraph.io.formats.part import Batch

_NEWLINE, _RETURN, _SPACE, _ZERO, _NINE = b"\n\r 09"
_TEXTS, _INTEGERS = pl.selectors.string(), pl.selectors.integer()


def split_regular(
    block: bytes, separator: str, quote: str, types: Sequence[pl.DataType]
) -> Batch | None:
    """The cells, if each row has one for each type and each quote is around a whole cell.

    The batch's lines count from 0, and end with the line after the block.
    """
    text, marks = np.frombuffer(block, np.uint8), np.frombuffer((separator + quote).encode(), "u1")
    if len(block) < 2 or not block.endswith(b"\n"):
        return None
    separators, lines, lone_returns, zeros, spaces = _count_marks(text, marks[0], marks[-1])
    starts = np.arange(lines + 1)
    if lone_returns:
        return None
    if quote and quote.encode() in block:
        separators, rows = _count_outside_quotes(text, marks[0], marks[-1], starts)
        starts = starts[: rows + 1]
    # polars refuses a row with too many cells, so if the sum is right then none has too few.
    if separators != (len(starts) - 1) * (len(types) - 1):
        return None
    schema = {str(position): dtype for position, dtype in enumerate(types)}
    for tried in (schema, dict.fromkeys(schema, pl.String())):
        try:
            cells = pl.read_csv(
                block, has_header=False, schema=tried, separator=separator, quote_char=quote or None
            )
        except pl.exceptions.PolarsError, OSError:
            continue
        if len(cells) == len(starts) - 1 and _are_exact(cells, zeros):
            absent = _TEXTS.filter(_TEXTS.str.len_bytes() < 5).is_in(["", *MISSING])
            return Batch(cells, starts, tidy=not (spaces or _total(cells, absent)))
    return None


def _are_exact(cells: pl.DataFrame, zeros: int) -> bool:
    """Whether no 007, code of 19 digits or NAN was taken for a number, and no cell is too long."""
    if zeros and pl.Int64 in cells.dtypes:
        as_text = _TEXTS.is_between(pl.lit("00"), pl.lit("0:"), closed="left")
        if zeros != _total(cells, as_text):
            return False
    long = (_INTEGERS.max() >= 10**18) | (_INTEGERS.min() <= -(10**18))
    too_long = _TEXTS.str.len_bytes().max() > LONGEST_CELL
    return not _total(cells, long, too_long, pl.selectors.float().sum().is_nan())


def _total(cells: pl.DataFrame, *tests: pl.Expr) -> int:
    return sum(column.item() for column in cells.select(test.sum() for test in tests))


@numba.njit(cache=True, nogil=True)
def _count_marks(text: np.ndarray, separator: int, quote: int) -> tuple[Any, ...]:
    """Separators, line ends, lone returns, leading zeros, and spaces at the edge of a cell."""
    separators, lines = np.uint32(text[0] == separator), np.uint32(1 + (text[0] == _NEWLINE))
    zeros = np.uint32(text[0] == _ZERO and _ZERO <= text[1] <= _NINE)
    returns, spaces = np.uint32(text[0] == _RETURN), np.uint32(text[0] == _SPACE)
    # No branches and narrow sums, so that the loop compiles to vector instructions.
    for i in range(len(text) - 2):
        before, byte, after = text[i], text[i + 1], text[i + 2]
        first = (before == separator) | (before == _NEWLINE) | (before == quote)
        last = (after == separator) | (after <= _RETURN) | (after == quote)
        digit = (after >= _ZERO) & (after <= _NINE)
        separators = np.uint32(separators + (byte == separator))
        lines = np.uint32(lines + (byte == _NEWLINE))
        returns = np.uint32(returns + ((byte == _RETURN) & (after != _NEWLINE)))
        zeros = np.uint32(zeros + ((byte == _ZERO) & first & digit))
        spaces = np.uint32(spaces + ((byte == _SPACE) & (first | last)))
    return separators, lines, returns, zeros, spaces


@numba.njit(cache=True, nogil=True)
def _count_outside_quotes(
    text: np.ndarray, separator: int, quote: int, starts: np.ndarray
) -> tuple[int, int]:
    """Separators and rows, or -1 separators for a stray quote. Fills in the rows' `starts`."""
    separators, rows, lines, inside = 0, 0, 0, False
    for i, byte in enumerate(text):
        separators += (byte == separator) & (not inside)
        if byte == quote:
            beside = text[i + 1 if inside else i - 1]
            if beside not in (separator, quote) and beside not in (_NEWLINE, _RETURN):
                return -1, rows
            inside = not inside
        elif byte == _NEWLINE:
            lines += 1
            if not inside:
                rows += 1
                starts[rows] = lines
    return -1 if inside else separators, rows
