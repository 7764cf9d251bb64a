"""From `X`, `y` and `sample_weight` to the one table that the stages take."""

from typing import Any

import numpy as np
import polars as pl

from tabgraph.errors import InputError
from tabgraph.table.read import to_frame

WEIGHT = "sample_weight"


def target_name(features: pl.DataFrame, y: Any) -> str:
    name = getattr(y, "name", None)
    if isinstance(name, str) and name in features.columns:
        raise InputError(f"The target {name!r} is also a column of X. Drop it from X.")
    name = name if isinstance(name, str) and name else "target"
    while name in features.columns:
        name += "_"
    return name


def labelled_table(features: pl.DataFrame, y: Any, name: str, weight: Any = None) -> pl.DataFrame:
    columns = {name: y} if weight is None else {name: y, WEIGHT: weight}
    for column, values in columns.items():
        series = (
            values
            if isinstance(values, pl.Series)
            else to_frame(np.asarray(values).reshape(-1, 1)).to_series()
        )
        if len(series) != features.height:
            raise InputError(f"X has {features.height} rows, but {column} has {len(series)}.")
        features = features.with_columns(series.alias(column))
    return features
