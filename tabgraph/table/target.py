"""The column to predict: its task, its labels, and their codes."""

import numpy as np
import polars as pl

from tabgraph.config.section import Section
from tabgraph.config.table import DataSettings, Task


class Target(Section):
    name: str
    task: Task
    labels: tuple[bool | int | float | str, ...] = ()
    notes: tuple[str, ...] = ()

    def encode(self, series: pl.Series) -> np.ndarray:
        if self.task == "regression":
            return series.cast(pl.Float64).to_numpy()
        codes = range(len(self.labels))
        return series.replace_strict(self.labels, codes, default=None).cast(pl.Float64).to_numpy()

    def decode(self, indexes: np.ndarray) -> pl.Series:
        return pl.Series(self.name, self.labels).gather(indexes)


def infer_target(series: pl.Series, data: DataSettings) -> Target:
    values = series.drop_nulls().unique().sort()
    many = series.dtype.is_numeric() and len(values) > 20
    task = data.task or ("regression" if many else "classification")
    labels = tuple(values) if task == "classification" else ()
    return Target(name=series.name, task=task, labels=labels)
