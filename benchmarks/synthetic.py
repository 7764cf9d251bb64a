"""A seeded table of Criteo's shape: 13 skewed counts with gaps, 26 long-tailed categories."""

from pathlib import Path

import numpy as np
import polars as pl

LEVELS = np.geomspace(3, 10_000_000, 26).astype(int)
ROWS_IN_A_FILE = 500_000


def clicks(rows: int, seed: int) -> pl.DataFrame:
    """The label follows three counts, six categories, and one product of a count and a category."""
    random = np.random.default_rng(seed)
    sizes = random.normal(size=(13, rows))
    ranks = ((LEVELS[:, None] + 1.0) ** (random.random((26, rows)) ** 2)).astype(np.uint32)
    effects = np.sin(1.7 * ranks[:18:3] + np.arange(6)[:, None])
    logits = 0.5 * sizes[:3].sum(0) + 0.5 * effects.sum(0) + sizes[3] * effects[1] - 1.5
    columns = {"label": (random.logistic(size=rows) < logits).astype(np.int8)}
    for number, size in enumerate(sizes):
        counts = np.where(
            random.random(rows) < number / 30, np.nan, np.floor(np.exp(2 + 1.5 * size))
        )
        columns[f"I{number + 1}"] = pl.Series(counts, nan_to_null=True).cast(pl.Int64)
    for number, rank in enumerate(ranks):
        columns[f"C{number + 1}"] = "v" + pl.Series(rank).cast(pl.String)
    return pl.DataFrame(columns)


def write_clicks(rows: int, folder: Path, seed: int = 0) -> Path:
    folder.mkdir(parents=True)
    for part, start in enumerate(range(0, rows, ROWS_IN_A_FILE)):
        clicks(min(ROWS_IN_A_FILE, rows - start), seed + part).write_parquet(
            folder / f"{part:04}.parquet"
        )
    return folder
