"""Fixed 64-bit digests of values and rows. Splits and saved models rely on them as they are."""

from collections.abc import Sequence

import numba
import numpy as np
import polars as pl


@numba.njit(cache=True, nogil=True)
def _scramble(word: np.uint64) -> np.uint64:
    """SplitMix64's finaliser."""
    word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return word ^ (word >> np.uint64(31))


@numba.njit(cache=True, nogil=True)
def _digest_strings(lengths: np.ndarray, data: bytes) -> np.ndarray:
    digests = np.zeros(len(lengths), np.uint64)
    start = 0
    for row, length in enumerate(lengths):
        if length >= 0:
            state = np.uint64(0xCBF29CE484222325)  # FNV-1a
            for position in range(start, start + length):
                state = (state ^ np.uint64(data[position])) * np.uint64(0x100000001B3)
            digests[row] = _scramble(state)
            start += length
    return digests


@numba.njit(cache=True, nogil=True)
def digest_rows(words: np.ndarray, salts: np.ndarray) -> np.ndarray:
    """Digest each row of (n, m) words. A word of 0 adds nothing, and column order is ignored."""
    digests = np.zeros(len(words), np.uint64)
    for row in range(len(words)):
        for column, salt in enumerate(salts):
            if words[row, column]:
                digests[row] += _scramble(_scramble(words[row, column]) + salt)
    return digests


def digest_text(text: pl.Series | Sequence[str]) -> np.ndarray:
    """One digest for each string, and 0 for a missing one."""
    series = pl.Series(text, dtype=pl.String)
    lengths = series.str.len_bytes().cast(pl.Int64).fill_null(-1).to_numpy(writable=True)
    return _digest_strings(lengths, series.str.join("").item().encode())


def digest_columns(text: pl.DataFrame, height: int) -> np.ndarray:
    """(height, columns) digests of a frame of strings, in one pass."""
    if not text.width:
        return np.empty((height, 0), np.uint64)
    return digest_text(pl.concat(text.get_columns())).reshape(text.width, height).T


def number_words(numbers: np.ndarray) -> np.ndarray:
    """Numbers as words for `digest_rows`: 0 for a missing one, and the same for 0.0 and -0.0."""
    return np.where(np.isnan(numbers), 0, ~(numbers + 0.0).view(np.uint64))
