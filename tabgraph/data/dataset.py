"""One encoded table, with a fold for each row, as memory-mapped files."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np

from tabgraph.data.encode import Encoder
from tabgraph.data.folds import TEST
from tabgraph.data.rows import Rows
from tabgraph.data.segments import new_segments
from tabgraph.files import load_array, read_json

SHARED_BY = 10  # groups, for a segment to be no group's own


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
    has_eval_set: bool  # whether the validation rows were given apart, and must stay so
    scores: np.ndarray | None = None  # (rows, folds, scores), as each fold has them

    _made: dict[int, Fold] = field(default_factory=dict, init=False, repr=False)

    def fold(self, number: int = 1) -> Fold:
        """Hold out one fold. The others train, or with a time column the earlier ones."""
        if number not in self._made:
            self._made[number] = self._scored_without(number)._make_fold(number)
        return self._made[number]

    def _scored_without(self, number: int) -> Self:
        """With scores of text, tags and vectors that owe nothing to this fold's labels."""
        if self.scores is None:
            return self
        numbers = self.rows.numbers.copy()
        numbers[:, self.encoder.score_slots] = self.scores[:, number - 1]
        return replace(self, rows=replace(self.rows, numbers=numbers))

    def _make_fold(self, number: int) -> Fold:
        train, valid = self.between(0, number), self.between(number, number + 1)
        if not (timeline := self.encoder.timeline):
            later = self.between(number + 1, TEST)
            train = train + later if len(later) else train
        elif len(valid) and not self.has_eval_set:
            if timeline.delay:  # When the fold began, the latest labels were not yet known.
                known = train.time < valid.time.min() - timeline.delay
                train = replace(train, target=np.where(known, train.target, np.nan))
            numbers = valid.numbers.copy()
            numbers[:, -1] = timeline.trend(train.time[train.labelled].max(initial=-np.inf))
            valid = replace(valid, numbers=numbers)
        if not self.has_eval_set:
            valid = _as_strangers(valid, train, self.encoder)
        return Fold(self.encoder, train, valid)

    @property
    def learned(self) -> Rows:
        """The rows that the published model learns from: all but test rows and an `eval_set`."""
        return self.between(0, 1 if self.has_eval_set else TEST)

    @property
    def has_unlearned_rows(self) -> bool:
        """Whether some rows train in no fold. Folds by time all lack the newest rows."""
        return not self.has_eval_set and (self.fold_count == 1 or bool(self.encoder.timeline))

    @property
    def fold_count(self) -> int:
        """How many folds can be held out."""
        return max(1, int(self.folds[np.searchsorted(self.folds, np.int8(TEST)) - 1]))

    @property
    def test(self) -> Rows:
        return self.between(TEST, TEST + 1)

    def between(self, first: int, stop: int) -> Rows:
        """The rows of the folds from `first` up to `stop`."""
        return self.rows[slice(*np.searchsorted(self.folds, np.array([first, stop], np.int8)))]

    @classmethod
    def load(cls, folder: Path) -> Self:
        encoder, rows = Encoder.load(folder / "encoder"), Rows.load(folder / "rows")
        folds = load_array(folder / "folds.npy")
        scores = load_array(file) if (file := folder / "scores.npy").exists() else None
        return cls(encoder, rows, folds, scores=scores, **read_json(folder / "dataset.json"))


def _as_strangers(valid: Rows, train: Rows, encoder: Encoder) -> Rows:
    """Give a category that no training row has the code of an unknown one, as a prediction would.

    A row of a new class or a new segment loses its label. This fold's model cannot get it right
    and the published model will learn it, so it must not stop, calibrate or judge either.
    """
    codes, target, labelled = valid.codes.copy(), valid.target, train.labelled
    for column, levels in enumerate(encoder.vocabulary.levels):
        is_known = np.bincount(train.codes[labelled, column], minlength=levels) > 0
        codes[:, column] *= is_known[codes[:, column]]
    if encoder.task.classes:
        target = np.where(np.isin(target, np.unique(train.target[labelled])), target, np.nan)
    segments = new_segments(encoder, train, valid)
    if encoder.data.group and not encoder.timeline:
        # A new group brings values of its own, and so will those that are predicted.
        segments = [rows for rows in segments if len(np.unique(valid.group[rows])) >= SHARED_BY]
    is_new = np.logical_or.reduce([np.zeros(len(valid), bool), *segments])
    if 2 * is_new.sum() <= len(valid):  # Where most rows are new, as by a counter, that is usual.
        target = np.where(is_new, np.nan, target)
    return replace(valid, codes=codes, target=target)
