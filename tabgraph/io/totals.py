"""Finding a row of totals at the top or the bottom of a text file or a sheet."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from tabgraph.errors import InputError


class Totals:
    """Sums the columns of numbers batch by batch, and compares the first and the last row."""

    def __init__(self, file: Path) -> None:
        self._file, self._ends = file, dict[str, tuple[int, pl.DataFrame]]()
        self._sums: Any = 0.0
        self._terms: Any = 0

    def add(self, rows: pl.DataFrame, lines: Any) -> None:
        numbers = pl.DataFrame({str(i): c for i, c in enumerate(rows) if c.dtype.is_numeric()})
        if len(numbers):
            self._width = rows.width
            self._ends.setdefault("first", (lines[0], numbers.head(1)))
            self._ends["last"] = (lines[len(rows) - 1], numbers.tail(1))
            sums = numbers.sum().cast(pl.Float64).to_numpy()[0]
            self._sums += np.where(np.isfinite(sums), sums, np.nan)
            if np.min(self._terms) < 100:
                self._terms += numbers.select((pl.all() != 0).sum()).to_numpy()[0]

    def check(self) -> None:
        for line, row in self._ends.values():
            values = row.cast(pl.Float64).to_numpy()[0]
            values = np.nan_to_num(values, posinf=0, neginf=0)
            filled, rest = values != 0, self._sums - values
            # Rounded terms miss their total a little, and subtotals double it.
            slack = np.where(values % 1, 1e-4, 1e-12) * np.abs(values)
            once, twice = (filled & (np.abs(rest - n * values) <= slack) for n in (1, 2))
            # A few small numbers can add up by chance; many hardly do.
            sure = ((once | twice) & (self._terms > 10) & (np.abs(values) > 10)).sum()
            labelled = (
                filled.sum() < self._width and (once & (self._terms > 3)).sum() == filled.sum()
            )
            if filled.any() and (labelled or sure > filled.sum() / 10):
                raise InputError(
                    f"{str(self._file)!r}, line {line} looks like a row of totals. Leave it out "
                    "with read.skip_lines, or set read.check_totals to false if it is data."
                )
