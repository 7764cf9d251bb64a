"""Reading a table from a file, a folder or a glob of partitions."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from tabgraph.config import ReadSettings
from tabgraph.errors import InputError
from tabgraph.table.schema import Schema


def read_table(path: str | Path, **settings: Any) -> pl.DataFrame:
    return scan_table(path, ReadSettings(**settings)).collect()


def table_files(path: str | Path) -> list[Path]:
    path = Path(path)
    if not path.exists():
        raise InputError(f"There is no file or folder {str(path)!r}.")
    return sorted(path.iterdir()) if path.is_dir() else [path]


def scan_table(
    path: str | Path, settings: ReadSettings, schema: Schema | None = None
) -> pl.LazyFrame:
    files = table_files(path)
    if files[0].suffix == ".parquet":
        return pl.scan_parquet(files, glob=False)
    return pl.scan_csv(files, glob=False, infer_schema_length=None)


def to_frame(X: Any) -> pl.DataFrame:
    if isinstance(X, pl.DataFrame):
        return X
    if hasattr(X, "iloc"):
        return pl.from_pandas(X.rename(columns=str))
    array = np.asarray(X)
    return pl.DataFrame(array, schema=[f"x{i}" for i in range(array.shape[1])], orient="row")
