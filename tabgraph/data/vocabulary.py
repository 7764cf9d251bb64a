"""Categories into codes, in memory that does not grow with the number of distinct values."""

from dataclasses import dataclass
from typing import Self

import numba
import numpy as np

MOST_LEVELS = 20_000
FEW_LEVELS = 16


@dataclass(frozen=True)
class Vocabulary:
    """The digests of each column's frequent values. Any other value gets code 0."""

    source: np.ndarray  # the input column of each output
    starts: np.ndarray  # where each output's values begin in `digests`, and the end
    digests: np.ndarray
    counts: np.ndarray

    @classmethod
    def fit(cls, digests: np.ndarray) -> Self:
        sources, kept, counts = [], [np.empty(0, np.uint64)], [np.empty(0, np.int64)]
        for source, column in enumerate(digests.T):
            values, count = np.unique(column, return_counts=True)
            least = 1 if len(values) <= FEW_LEVELS else 2
            if len(values) > MOST_LEVELS:
                least = max(least, np.sort(count)[-MOST_LEVELS] + 1)
            frequent = count >= least
            if len(values) > 1 and frequent.any():
                sources.append(source)
                kept.append(values[frequent])
                counts.append(count[frequent])
        starts = np.cumsum([len(values) for values in kept])
        return cls(np.array(sources, int), starts, np.concatenate(kept), np.concatenate(counts))

    @property
    def levels(self) -> np.ndarray:
        """How many codes each output has, 0 included."""
        return np.diff(self.starts) + 1

    @property
    def counted(self) -> np.ndarray:
        """The outputs with so many values that a value's frequency is a feature of its own."""
        return np.flatnonzero(self.levels > FEW_LEVELS + 1)

    def __call__(self, digests: np.ndarray) -> np.ndarray:
        return _codes(np.asfortranarray(digests), self.source, self.starts, self.digests)

    def log_counts(self, codes: np.ndarray) -> np.ndarray:
        counted = codes.take(self.counted, axis=1)
        return np.log(self.counts.take(self.starts[self.counted] + counted - 1)) * (counted > 0)


@numba.njit(cache=True, nogil=True)
def _codes(
    digests: np.ndarray, source: np.ndarray, starts: np.ndarray, known: np.ndarray
) -> np.ndarray:
    """Digests are spread evenly, so a few proportional jumps land beside the right place."""
    codes = np.zeros((len(digests), len(source)), np.int32)
    for out, column in enumerate(source):
        values = known[starts[out] : starts[out + 1]]
        last, density = len(values) - 1, len(values) / 2.0**64
        for row in range(len(digests)):
            digest, place = digests[row, column], 0
            for _ in range(3):
                jump = int((float(digest) - float(values[place])) * density)
                place = min(max(place + jump, 0), last)
            while place > 0 and values[place] > digest:
                place -= 1
            while place < last and values[place] < digest:
                place += 1
            codes[row, out] = (place + 1) * (values[place] == digest)
    return codes
