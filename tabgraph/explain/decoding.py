"""Encoded rows and outputs, back in the table's own terms."""

import numpy as np
import polars as pl

from tabgraph.data.encode import Encoder
from tabgraph.data.rows import Rows


def labels(encoder: Encoder, target: np.ndarray) -> pl.Series:
    """Labels or values from `Rows.target`. NaN becomes null."""
    missing = np.isnan(target)
    if encoder.classes:
        decoded = encoder.target.decode(np.nan_to_num(target).astype(int))
    else:
        # Targets are stored as float32: the digits past its precision were never in the table.
        digits = 5 - int(np.log10(encoder.target_deviation) // 1)
        decoded = pl.Series(encoder.decode_values(target).round(digits))
    return pl.select(pl.when(pl.Series(~missing)).then(decoded)).to_series()


def keys(rows: Rows) -> pl.Series:
    """Null where the table has neither a key nor an id column."""
    return pl.Series(rows.key.tolist(), dtype=pl.Binary).cast(pl.String).replace("", None)
