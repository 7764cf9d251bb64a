"""Categories into codes, in memory that does not grow with the number of distinct values."""

from dataclasses import dataclass
from typing import Self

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
        """(rows, outputs) codes."""
        codes = np.empty((len(digests), len(self.source)), np.int32)
        for out, column in enumerate(self.source):
            known, values = (
                self.digests[self.starts[out] : self.starts[out + 1]],
                digests[:, column],
            )
            places = np.searchsorted(known, values).clip(max=len(known) - 1)
            codes[:, out] = (places + 1) * (known[places] == values)
        return codes

    def log_counts(self, codes: np.ndarray) -> np.ndarray:
        counted = codes.take(self.counted, axis=1)
        return np.log(self.counts.take(self.starts[self.counted] + counted - 1)) * (counted > 0)
