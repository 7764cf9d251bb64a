"""One encoded table, with a fold for each row, as memory-mapped files."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from tabgraph.data.encode import Encoder
from tabgraph.data.folds import TEST
from tabgraph.data.rows import Rows
from tabgraph.files import load_array, read_json


@dataclass(frozen=True)
class Fold:
    """The rows that a model learns from, and those held out to stop, blend and score it."""

    encoder: Encoder
    train: Rows
    valid: Rows


@dataclass(frozen=True)
class Dataset:
    """Rows are stored in the order of their folds, so a run of folds is a view and not a copy."""

    encoder: Encoder
    rows: Rows
    folds: np.ndarray
    seen: np.ndarray  # the identities of the rows that are not test rows
    has_eval_set: bool  # whether the validation rows were given apart, and must stay so

    def fold(self, number: int = 1) -> Fold:
        """Hold out one fold. The others train, or with a time column the earlier ones."""
        train, later = self.between(0, number), self.between(number + 1, TEST)
        if len(later) and not self.encoder.data.time:
            train += later
        return Fold(self.encoder, train, self.between(number, number + 1))

    @property
    def fold_count(self) -> int:
        """How many folds can be held out."""
        return int(self.folds[np.searchsorted(self.folds, np.int8(TEST)) - 1])

    @property
    def test(self) -> Rows:
        return self.between(TEST, TEST + 1)

    def between(self, first: int, stop: int) -> Rows:
        """The rows of the folds from `first` up to `stop`."""
        return self.rows[slice(*np.searchsorted(self.folds, np.array([first, stop], np.int8)))]

    @classmethod
    def load(cls, folder: Path) -> Self:
        encoder, rows = Encoder.load(folder / "encoder"), Rows.load(folder / "rows")
        folds, seen = (load_array(folder / f"{name}.npy") for name in ("folds", "seen"))
        return cls(encoder, rows, folds, seen, **read_json(folder / "dataset.json"))
