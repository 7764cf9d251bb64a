"""How a model does on a later table: on the rows that arrived since, and on those that it knows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from tabgraph.data.rows import Rows, subset
from tabgraph.model.comparison import Comparison, rank_correlation
from tabgraph.model.model import Model

TESTED_ROWS = 5_000  # of the new rows, and as many of the known
FEWEST_ROWS = 30
# A run of rows contradicts a model if it is this much worse than a constant on them, ...
EXCESS_LOSS, EXCESS_ERRORS = 0.15, 3.0
# ... and no longer even puts them in order. Drift moves the level, and leaves the order.
LOST_ORDER = 0.1
OTHER_SCALE = 9.0  # times the usual loss of a constant, for the median row
UNFAMILIAR_DISTANCE = 3.0


@dataclass(frozen=True)
class Contradiction:
    """A run of familiar rows whose labels the model suddenly gets wrong."""

    rows: Rows
    are_new: bool
    comparison: Comparison  # of the model with a constant


@dataclass(frozen=True)
class TrueTest:
    model: Model
    rows: Rows  # labelled, in order of time or else of position
    is_new: np.ndarray
    outputs: np.ndarray
    constant_losses: np.ndarray

    @classmethod
    def of(cls, model: Model, rows: Rows, is_new: np.ndarray) -> Self | None:
        """Predict a sample of the rows. None if none has a label that the model knows."""
        labelled = rows.labelled
        if not len(labelled):
            return None
        kept = np.append(*(subset(labelled[is_new[labelled] == n], TESTED_ROWS) for n in (0, 1)))
        kept = kept[np.lexsort((rows.position[kept], np.nan_to_num(rows.time[kept])))]
        guess = model.task.constant_outputs(rows, rows[kept])
        rows = rows[kept]
        losses = model.task.row_losses(guess, rows.target)
        return cls(model, rows, is_new[kept], model.outputs(rows), losses)

    @cached_property
    def losses(self) -> np.ndarray:
        return self.model.task.row_losses(self.outputs, self.rows.target)

    def against_constant(self, which: np.ndarray) -> Comparison:
        rows = self.rows[which]
        return Comparison.of(
            self.losses[which], self.constant_losses[which], rows.weight, rows.units
        )

    def contradiction(self) -> Contradiction | None:
        """Look among the new rows and among the known: at all of them, and at their worst run."""
        familiar, usual = self._familiar(), self._usual_loss()
        excess = ((self.losses - self.constant_losses) / usual).clip(-3, 3)
        for are_new in (True, False):
            part = np.flatnonzero(familiar & (self.is_new == are_new))
            least = max(FEWEST_ROWS, min(len(part) / 2, len(self.rows) / 20))
            for run in (part[_worst_run(excess[part])], part):
                if len(run) >= least and self._contradicts(run, usual):
                    return Contradiction(self.rows[run], are_new, self.against_constant(run))
        return None

    def _contradicts(self, run: np.ndarray, usual: float) -> bool:
        if np.median(self.losses[run]) > OTHER_SCALE * usual:
            return True
        found, task = self.against_constant(run), self.model.task
        if -found.gain < max(EXCESS_LOSS * usual, EXCESS_ERRORS * found.error):
            return False
        order = rank_correlation(task.means(self.outputs[run]), task.vectors(self.rows.target[run]))
        return order < LOST_ORDER

    def _usual_loss(self) -> float:
        """That of a constant, on the rows that the model has learned from if any are at hand."""
        task, known = self.model.task, self._known()
        guess = task.constant_outputs(known, known)
        return float(task.row_losses(guess, known.target).mean()) + 1e-12

    def _known(self) -> Rows:
        if self.model.graph:
            return self.model.graph.rows.sample(4 * TESTED_ROWS)
        return self.rows if self.is_new.all() else self.rows[~self.is_new]

    def _familiar(self) -> np.ndarray:
        """Which rows are like the known ones: in their categories, ranges and neighbourhood."""
        encoder, known, rows = self.model.encoder, self._known(), self.rows
        familiar = np.ones(len(rows), bool)
        for column, levels in enumerate(encoder.vocabulary.levels):
            is_rare = np.bincount(known.codes[:, column], minlength=levels) < 3
            if is_rare[known.codes[:, column]].mean() < 0.02:
                familiar &= ~is_rare[rows.codes[:, column]]
        theirs, ours = (part.numbers[:, encoder.is_plain_number] for part in (known, rows))
        familiar &= ((ours > theirs.min(0) - 0.5) & (ours < theirs.max(0) + 0.5)).all(1)
        if self.model.graph:
            distances = self.model.unfamiliarity(rows[self.is_new])
            familiar[self.is_new] &= distances < UNFAMILIAR_DISTANCE
        return familiar


def are_new(model: Model, rows: Rows) -> np.ndarray:
    """Which rows a model has not seen. A key that recurs at a later time is a new row."""
    timeline = model.encoder.timeline
    return ~np.isin(rows.digest, model.seen) | (
        rows.time > (timeline.newest if timeline else np.inf)
    )


def _worst_run(excess: np.ndarray) -> slice:
    """The run with the greatest sum."""
    sums = np.append(0, excess.cumsum())
    stop = int((sums - np.minimum.accumulate(sums)).argmax())
    return slice(int(sums[: stop + 1].argmin()), stop)
