"""Picking rows by position from a table that need not fit in memory."""

from collections.abc import Iterator

import numpy as np
import polars as pl

CELLS_AT_A_TIME = 2_000_000
CELLS_IN_A_LIST = 256


def chunks(table: pl.LazyFrame) -> Iterator[tuple[slice, pl.DataFrame]]:
    """Stream the table as frames, each with the positions that it spans."""
    width = sum(CELLS_IN_A_LIST if t.is_nested() else 1 for t in table.collect_schema().dtypes())
    size, start = max(256, CELLS_AT_A_TIME // width), 0
    for chunk in table.collect_batches(chunk_size=size):
        yield slice(start, start + chunk.height), chunk
        start += chunk.height


def rows_at(table: pl.LazyFrame, positions: np.ndarray) -> pl.DataFrame:
    """The rows at these sorted positions."""
    return pl.concat(
        chunk[positions[slice(*np.searchsorted(positions, [span.start, span.stop]))] - span.start]
        for span, chunk in chunks(table)
    )


def rows_where(table: pl.LazyFrame, mask: pl.Series) -> pl.LazyFrame:
    """The rows at which the mask is true."""
    name = "\0keep"
    return pl.concat([table, pl.LazyFrame({name: mask})], how="horizontal").filter(name).drop(name)
