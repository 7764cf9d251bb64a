"""A table's profile, and how tonight's table differs from the one that the champion learned."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Literal, Self

import numpy as np
import polars as pl

from tabgraph.config.run import CheckSettings
from tabgraph.config.section import Section
from tabgraph.data.digest import digest_text
from tabgraph.data.schema import canonical_text
from tabgraph.data.values.lists import spelt_out

_BINS = 10


class ColumnProfile(Section):
    """`marks` are a number's deciles, or digests of the commonest texts: never the texts."""

    holds: Literal["numbers", "dates", "text"]
    missing: float
    least_missing: float = 1.0  # in the champions' tables since a change was last accepted
    marks: tuple[int | float, ...]
    shares: tuple[float, ...]


class Profile(Section):
    rows: int
    distinct_rows: int | None = None
    target: str | None
    columns: dict[str, ColumnProfile]

    def of(self, names: Collection[str | None]) -> Self:
        """The profile of only these columns."""
        columns = {name: column for name, column in self.columns.items() if name in names}
        return self.model_copy(update={"columns": columns})

    def remembering(self, before: Self) -> Self:
        """Carry the lasting reference on, so that small steps add up."""
        columns = dict(self.columns)
        for name in columns.keys() & before.columns.keys():
            least = min(before.columns[name].missing, before.columns[name].least_missing)
            columns[name] = columns[name].model_copy(update={"least_missing": least})
        return self.model_copy(update={"columns": columns})


@dataclass(kw_only=True)
class Findings:
    """What the checks found in tonight's table."""

    accepted: bool = False  # whether the user says that its changes are intended
    faults: list[str] = field(default_factory=list)
    drift: dict[str, float] = field(default_factory=dict)  # population stability indexes
    contradicted: bool = False  # whether one of the faults is in the labels
    failing: str = ""  # a sentence, if the champion does worse than a constant


def profile(
    sample: pl.DataFrame, target: str | None, drifting: set[str], *, rows: int, distinct_rows: int
) -> Profile:
    """Describe a table. Keys and times always move on, so only `drifting` get a distribution."""

    def described(column: pl.Series) -> ColumnProfile:
        values = _values(column)
        marks = _marks(values) if column.name in drifting else np.empty(0)
        return ColumnProfile(
            holds=_holds(column),
            missing=1 - len(values) / len(column),
            marks=marks.tolist(),
            shares=_shares(values, marks).tolist(),
        )

    columns = {column.name: described(column) for column in sample}
    return Profile(rows=rows, distinct_rows=distinct_rows, target=target, columns=columns)


def compare(before: Profile, now: Profile, limits: CheckSettings) -> list[str]:
    """The ways in which a table is broken, by the standard of an earlier one."""
    faults = []
    if now.target != before.target:
        faults.append(f"the target was {before.target!r} and is now {now.target!r}")
    # A table that has only lost its repeated rows has not shrunk.
    distinct = (now.distinct_rows or now.rows) / (before.distinct_rows or before.rows)
    if max(now.rows / before.rows, distinct) < limits.min_row_share:
        faults.append(f"the rows fell from {before.rows:,} to {now.rows:,}")
    for name, was in before.columns.items():
        least = min(was.missing, was.least_missing)
        if not (column := now.columns.get(name)):
            faults.append(f"column {name!r} is lost")
        elif max(was.missing, column.missing) < 1 and column.holds != was.holds:
            faults.append(f"column {name!r} held {was.holds} and now holds {column.holds}")
        elif column.missing > least + limits.max_missing_jump:
            faults.append(f"column {name!r} went from {least:.0%} to {column.missing:.0%} missing")
    return faults


def drift(before: Profile, rows: pl.DataFrame) -> dict[str, float]:
    """Each column's population stability index, less what so few rows would show by chance."""
    indexes = {}
    for column in rows:
        was = before.columns.get(column.name)
        if was and was.marks and _holds(column) == was.holds and len(values := _values(column)):
            now = _shares(values, np.array(was.marks, values.dtype))
            index = (now - was.shares) @ np.log(now / was.shares) - len(was.marks) / len(values)
            indexes[column.name] = max(float(index), 0.0)
    return indexes


def _holds(column: pl.Series) -> Literal["numbers", "dates", "text"]:
    if column.dtype.is_numeric() or column.dtype == pl.Boolean:
        return "numbers"
    return "dates" if column.dtype.is_temporal() else "text"


def _values(column: pl.Series) -> np.ndarray:
    """The values that are present: floats, or unsigned digests of anything else."""
    if _holds(column) == "numbers":
        numbers = column.cast(pl.Float64).to_numpy()
        return numbers[np.isfinite(numbers)]
    return digest_text(canonical_text(spelt_out(column)).drop_nulls())


def _marks(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind == "f" and len(values):
        return np.unique(np.quantile(values, np.arange(1, _BINS) / _BINS, method="lower"))
    distinct, counts = np.unique(values, return_counts=True)
    commonest = np.argsort(-counts)[: 2 * _BINS]
    return np.sort(distinct[commonest[counts[commonest] >= 0.01 * len(values)]])


def _shares(values: np.ndarray, marks: np.ndarray) -> np.ndarray:
    """The share of values in each bin, smoothed so that none is zero."""
    bins = np.searchsorted(marks, values)
    if values.dtype.kind != "f":
        bins[~np.isin(values, marks)] = len(marks)
    counts = np.bincount(bins, minlength=len(marks) + 1) + 0.5
    return counts / counts.sum()
