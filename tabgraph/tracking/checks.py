"""A table's profile, and how tonight's table differs from the one that the champion learned."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl

from tabgraph.config.run import CheckSettings
from tabgraph.config.section import Section
from tabgraph.data.digest import digest_text
from tabgraph.data.schema import canonical_text

_BINS = 10


class ColumnProfile(Section):
    """`marks` are a number's deciles, or digests of the commonest texts: never the texts."""

    holds: Literal["numbers", "dates", "text"]
    missing: float
    marks: tuple[int | float, ...]
    shares: tuple[float, ...]


class Profile(Section):
    rows: int
    target: str | None
    columns: dict[str, ColumnProfile]


@dataclass(frozen=True)
class Findings:
    faults: list[str]
    drift: dict[str, float]
    """Each column's population stability index."""


def profile(sample: pl.DataFrame, rows: int, target: str | None, drifting: set[str]) -> Profile:
    """Keys and times always move on, so only the columns in `drifting` get a distribution."""

    def described(column: pl.Series) -> ColumnProfile:
        values = _values(column)
        marks = _marks(values) if column.name in drifting else np.empty(0)
        return ColumnProfile(
            holds=_holds(column),
            missing=1 - len(values) / len(column),
            marks=marks.tolist(),
            shares=_shares(values, marks).tolist(),
        )

    return Profile(rows=rows, target=target, columns={c.name: described(c) for c in sample})


def compare(
    before: Profile, sample: pl.DataFrame, rows: int, target: str | None, limits: CheckSettings
) -> Findings:
    faults, drift = [], {}
    if target != before.target:
        faults.append(f"the target was {before.target!r} and is now {target!r}")
    if rows < limits.min_row_share * before.rows:
        faults.append(f"the rows fell from {before.rows:,} to {rows:,}")
    present = set(sample.columns)
    for name, was in before.columns.items():
        if name not in present:
            faults.append(f"column {name!r} is lost")
            continue
        column = sample.get_column(name)
        values = _values(column)
        missing = 1 - len(values) / len(column)
        if len(values) and was.missing < 1 and _holds(column) != was.holds:
            faults.append(f"column {name!r} held {was.holds} and now holds {_holds(column)}")
        elif missing > was.missing + limits.max_missing_jump:
            faults.append(f"column {name!r} went from {was.missing:.0%} to {missing:.0%} missing")
        elif was.marks and len(values):
            now = _shares(values, np.array(was.marks, values.dtype))
            drift[name] = float((now - was.shares) @ np.log(now / was.shares))
            if limits.max_drift and drift[name] > limits.max_drift:
                faults.append(f"column {name!r} drifted by {drift[name]:.2f}")
    return Findings(faults, drift)


def _holds(column: pl.Series) -> Literal["numbers", "dates", "text"]:
    if column.dtype.is_numeric() or column.dtype == pl.Boolean:
        return "numbers"
    return "dates" if column.dtype.is_temporal() else "text"


def _values(column: pl.Series) -> np.ndarray:
    """The values that are present: floats, or unsigned digests of anything else."""
    if _holds(column) == "numbers":
        numbers = column.cast(pl.Float64).to_numpy()
        return numbers[np.isfinite(numbers)]
    return digest_text(canonical_text(column).drop_nulls())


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
