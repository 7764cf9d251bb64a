"""Encoded rows: what the graph and the networks see of a table."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl

from tabgraph.files import load_arrays, save_arrays, write_array


@dataclass(frozen=True)
class Rows:
    numbers: np.ndarray  # (n, p) float32, standardised
    codes: np.ndarray  # (n, c) int32; 0 is a rare or unknown category
    target: np.ndarray  # float32 class index or standardised value; NaN if unlabelled
    weight: np.ndarray  # float32
    offset: np.ndarray  # float32 log of the exposure over the usual one; 0 for no exposure
    group: np.ndarray  # uint64; 0 for no group
    time: np.ndarray  # float64; NaN for no time
    as_of: np.ndarray  # float64; it may see only the labels of rows before this time
    key: np.ndarray  # UTF-8 bytes; empty for no key
    digest: np.ndarray  # uint64 of the key, or else of the features
    position: np.ndarray  # int64, in the table that the row came from

    def __len__(self) -> int:
        return len(self.target)

    def __getitem__(self, which: slice | np.ndarray) -> Self:
        return type(self)(**{name: array[which] for name, array in vars(self).items()})

    def __add__(self, other: Self) -> Self:
        pairs = {name: (array, getattr(other, name)) for name, array in vars(self).items()}
        return type(self)(**{name: np.concatenate(pair) for name, pair in pairs.items()})

    @property
    def labelled(self) -> np.ndarray:
        """The positions of the rows whose labels count."""
        return np.flatnonzero(~np.isnan(self.target) & (self.weight > 0))

    @property
    def without_features(self) -> Self:
        """For work on the labels alone: a wide table's features would be slow to copy."""
        return replace(self, numbers=self.numbers[:, :0], codes=self.codes[:, :0])

    @property
    def rates(self) -> Self:
        """The rows with their targets for the usual exposure, and weighted by their own."""
        exposure = np.exp(self.offset)
        target, weight = self.target / exposure, self.weight * exposure
        return replace(self, target=target, weight=weight, offset=np.zeros_like(exposure))

    @property
    def units(self) -> np.ndarray:
        """A digest that the rows of one group, or the copies of one row, share."""
        return np.where(self.group > 0, self.group, self.digest)

    @property
    def keys(self) -> pl.Series:
        """The keys as text. Null where the table has neither a key nor an id column."""
        return pl.Series(self.key.tolist(), dtype=pl.Binary).cast(pl.String).replace("", None)

    def sample(self, size: int, seed: int = 0) -> Self:
        """At most `size` of the labelled rows."""
        return self[subset(self.labelled, size, seed)]

    def save(self, folder: Path) -> None:
        save_arrays(folder, vars(self))

    @classmethod
    def join(cls, parts: Sequence[Self], folder: Path) -> Self:
        """Joined on disk, so that they need not fit in memory."""
        for field in fields(cls):
            arrays = [getattr(part, field.name) for part in parts]
            kind = np.result_type(*arrays)
            chunks = (a[span].astype(kind) for a in arrays for span in spans(len(a), 65_536))
            write_array(folder / f"{field.name}.npy", sum(map(len, arrays)), chunks)
        return cls.load(folder)

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(**load_arrays(folder))


def subset(positions: np.ndarray, size: int, seed: int = 0) -> np.ndarray:
    """At most `size` of the positions, at random and in order."""
    if len(positions) <= size:
        return positions
    return np.sort(np.random.default_rng(seed).choice(positions, size, replace=False))


def spans(length: int, size: int) -> Iterator[slice]:
    """Slices of at most `size` that cover the length; one empty slice if there is nothing."""
    return (slice(start, start + size) for start in range(0, max(length, 1), size))
