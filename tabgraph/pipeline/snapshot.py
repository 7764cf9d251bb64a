"""A run's own copy of its table, so that every step sees the same rows and text is parsed once."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from tabgraph.config import Settings
from tabgraph.data.digest import digest_text
from tabgraph.data.removed import Removed, are_removed
from tabgraph.data.rows import subset
from tabgraph.data.schema import Schema, canonical_text
from tabgraph.errors import InputError
from tabgraph.io.selecting import rows_at, rows_where
from tabgraph.io.sources import training_rows
from tabgraph.pipeline.encoding import PARTITION_ROWS
from tabgraph.pipeline.steps import Table
from tabgraph.pipeline.workspace import fingerprint

_SAMPLE_CELLS = 2_000_000
_NEWEST_ROWS = 5_000


@dataclass(frozen=True, kw_only=True)
class Snapshot(Table):
    schema: Schema
    height: int
    distinct_rows: int
    content: str  # a fingerprint of the rows, whatever their order and the format they came in

    def sample(self) -> pl.DataFrame:
        return rows_at(self.rows, self._sampled)

    def sample_with_newest(self, time: str | None) -> np.ndarray:
        """The positions of a sample, and of the newest rows: by time, or else the last."""
        order = np.arange(self.height)
        if time:
            times = self.rows.select(pl.selectors.by_name(time)).collect()
            order = np.argsort(self.schema.times(times), kind="stable")
        return np.union1d(self._sampled, order[-min(_NEWEST_ROWS, len(self._sampled)) :])

    @property
    def _sampled(self) -> np.ndarray:
        size = max(1_000, _SAMPLE_CELLS // (len(self.schema.columns) + 1))
        return subset(np.arange(self.height), size)


def take_snapshot(
    settings: Settings, removed: Removed, scratch: Path, schema: Schema | None = None
) -> Snapshot:
    """Copy the source's rows, less the removed ones. The schema is inferred unless it is given."""
    (scratch / "source").mkdir()
    rows, schema = training_rows(settings, scratch / "source", schema)
    file = scratch / "table.parquet"
    without_removed(rows, removed).sink_parquet(
        file, compression="lz4", statistics=False, row_group_size=PARTITION_ROWS
    )

    table = pl.scan_parquet(file, glob=False, hive_partitioning=False)
    # polars' hash changes between releases, which costs one needless run and nothing worse.
    stable = table.with_columns((pl.selectors.categorical() | pl.selectors.enum()).cast(pl.String))
    hashes = stable.select(pl.struct(pl.all()).hash()).collect().to_series().to_numpy()
    if not len(hashes):
        raise InputError("The table has no rows.")
    content = fingerprint(hashes.sum(), len(hashes), table.collect_schema(), pl.__version__)
    order = fingerprint(content, hashes @ np.arange(len(hashes), dtype=np.uint64))
    return Snapshot(
        rows=table,
        schema=schema,
        fingerprint=order,
        height=len(hashes),
        distinct_rows=pl.Series(hashes).n_unique(),
        content=content,
    )


def without_removed(table: pl.LazyFrame, removed: Removed) -> pl.LazyFrame:
    for column, keys in removed.items():
        if column not in table.collect_schema():
            raise InputError(f"Rows were removed by the column {column!r}, which the table lacks.")
        present = canonical_text(table.select(pl.selectors.by_name(column)).collect().to_series())
        table = rows_where(table, pl.Series(~are_removed(digest_text(present), keys)))
    return table
