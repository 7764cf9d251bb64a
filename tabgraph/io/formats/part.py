"""What the reader of any format gives: the columns of one file, and its rows in batches."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl

type Row = tuple[int, list[str]]
"""The line that a row starts on, and its cells."""

type NumberTypes = Callable[[], Sequence[pl.DataType | None]]
"""For each column, the type to parse it as if its cells are all bare numbers."""


@dataclass(frozen=True)
class Batch:
    cells: pl.DataFrame
    lines: Any = None  # in a text file or a sheet, those that the rows start on
    tidy: bool = False  # whether it is known that no cell has stray spaces, or a word for missing


@dataclass(frozen=True, eq=False)
class Part:
    file: Path
    types: Mapping[str, pl.DataType]
    batches: Callable[[NumberTypes], Iterator[Batch]]
    has_types: bool = False  # whether its text is meant as text, as in Parquet
    comma_locale: bool = False  # whether its separator is one that goes with decimal commas
    left_out: dict[str, set[int]] = field(default_factory=dict)  # lines, by what they are
