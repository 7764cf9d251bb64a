"""Knowing a removed key again, without keeping it."""

from hashlib import blake2b

import numpy as np
import polars as pl

type Removed = dict[str, pl.Series]
"""For each key column, the salted digests of its removed keys, in a series named by their salt."""


def salted(digests: np.ndarray, salt: str) -> np.ndarray:
    """One-way digests of keys' plain ones, which can be inverted and are the same everywhere."""
    data, key = digests.astype("<u8").tobytes(), salt.encode()
    words = (data[start : start + 8] for start in range(0, len(data), 8))
    hashes = (blake2b(word, digest_size=8, salt=key).digest() for word in words)
    return np.fromiter(hashes, "S8", len(digests)).view("<u8")


def are_removed(digests: np.ndarray, removed: pl.Series) -> np.ndarray:
    """Which of the keys with these plain digests are among the removed."""
    return np.isin(salted(digests, removed.name), removed.to_numpy())


def rows_not_removed(frame: pl.DataFrame, removed: Removed) -> pl.DataFrame:
    """Filter by the column "digest", which has the plain digests of keys."""
    for keys in removed.values():
        frame = frame.filter(~are_removed(frame["digest"].to_numpy(), keys))
    return frame
