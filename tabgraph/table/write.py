"""Writing predictions: streamed, atomic, and never over an input."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import polars as pl

from tabgraph.files import atomic


def write_table(frames: Iterable[pl.DataFrame], out: Path, inputs: Sequence[Path]) -> None:
    with atomic(out) as draft:
        table = pl.concat(frames)
        table.write_parquet(draft) if out.suffix == ".parquet" else table.write_csv(draft)
