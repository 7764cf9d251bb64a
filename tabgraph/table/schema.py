"""What each column of a table is, and the features that it gives."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from tabgraph.config import DataSettings
from tabgraph.config.section import Section
from tabgraph.errors import InputError


class Column(Section):
    name: str
    kind: str


@dataclass(frozen=True)
class Features:
    numbers: np.ndarray
    categories: pl.DataFrame


class Schema(Section):
    columns: tuple[Column, ...]

    @property
    def number_columns(self) -> list[int]:
        return [i for i, column in enumerate(self.columns) if column.kind == "number"]

    @property
    def category_columns(self) -> list[int]:
        return [i for i, column in enumerate(self.columns) if column.kind == "category"]

    @property
    def carried(self) -> list[str]:
        return [column.name for column in self.columns if column.kind == "id"]

    def features(self, frame: pl.DataFrame) -> Features:
        numbers = np.empty((len(frame), len(self.number_columns)))
        for slot, i in enumerate(self.number_columns):
            numbers[:, slot] = frame[self.columns[i].name].cast(pl.Float64).to_numpy()
        texts = [canonical_text(frame[self.columns[i].name]) for i in self.category_columns]
        return Features(numbers, pl.DataFrame(texts))


def infer_schema(table: pl.LazyFrame, data: DataSettings) -> Schema:
    def kind(name: str, dtype: pl.DataType) -> str:
        if name == data.key:
            return "id"
        if name in (data.group, data.time, data.weight, *data.ignore):
            return "ignored"
        return "number" if dtype.is_numeric() else "category"

    types = table.collect_schema()
    return Schema(
        columns=tuple(Column(name=n, kind=kind(n, t)) for n, t in types.items() if n != data.target)
    )


def canonical_text(series: pl.Series) -> pl.Series:
    return series.cast(pl.String)


def time_values(series: pl.Series) -> np.ndarray:
    if series.has_nulls():
        raise InputError(f"The time column {series.name!r} has missing values.")
    if series.dtype.is_temporal():
        return series.dt.epoch("us").to_numpy() / 1e6
    return series.cast(pl.Float64).to_numpy()
