"""Linear scores for the target from a column of text, tags or vectors, which any member can read.

They are cross-fitted, as target rates are: a training row's score comes from a model of other
rows. Each fold has its own scores, which its held-out labels had no part in.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl
import torch

from tabgraph.data.dataset import Dataset
from tabgraph.data.embedding import Embedding, affordable_rows, linear
from tabgraph.data.encode import Encoder
from tabgraph.data.objectives import Absolute
from tabgraph.data.rows import Rows
from tabgraph.data.task import Task
from tabgraph.data.values.text import distinct
from tabgraph.data.vocabulary import FEW_LEVELS

PARTS = 4
MOST_SCORES = 12
MOST_COEFFICIENTS = 300_000
PENALTIES = 4.0 ** np.arange(4, -4, -1)
STEPS = 40
PRIOR_ROWS = 4.0
ROWS_FOR_A_FEATURE = 20


@dataclass(frozen=True)
class Scorer:
    """One column's linear models: for all the rows and for each fold, one without each part."""

    embedding: Embedding  # with the coefficients that new rows are scored by
    coefficients: np.ndarray  # (1 + folds, PARTS, terms + 1, scores)

    @classmethod
    def fit(cls, embedding: Embedding, cells: pl.Series, sample: Dataset, folds: int) -> Self:
        """`sample.rows.position` says which of the cells each row has."""
        task = sample.encoder.task
        task = _Huber(**dict(task)) if isinstance(task, Absolute) else task
        if not embedding.column.size:
            most = max(MOST_COEFFICIENTS // len(_codes(task)), len(embedding.components))
            embedding = replace(
                embedding, terms=embedding.terms[:most], scale=embedding.scale[:most]
            )
        chosen = affordable_rows(embedding.column, cells)
        matrix = embedding.matrix(cells.gather(chosen))

        def problem(rows: Rows) -> LinearFit:
            rows = rows[rows.labelled[np.isin(rows.position[rows.labelled], chosen)]]
            start = _baseline(task, sample.encoder, rows, embedding.column.name)
            own = matrix[np.searchsorted(chosen, rows.position)]
            return LinearFit(
                task, own, rows.without_features, start, embedding.column.kind != "vector"
            )

        trained = [sample.learned, *(sample.fold(1 + fold).train for fold in range(folds))]
        penalty = problem(trained[min(folds, 1)]).best_penalty()
        fitted = np.array(
            [[own.without(p).solve(penalty) for p in range(PARTS)] for own in map(problem, trained)]
        )
        return cls(replace(embedding, coefficients=fitted[0].mean(0)), fitted)

    def __call__(self, frame: pl.DataFrame, rows: Rows, held_out: np.ndarray) -> np.ndarray:
        """(rows, 1 + folds, scores). Where (rows, 1 + folds) `held_out`, a row counts as new."""
        cells, which = distinct(frame[self.embedding.column.name])
        views, _, terms, width = self.coefficients.shape
        stacked = self.coefficients.transpose(2, 0, 1, 3).reshape(terms, -1)
        scores = np.concatenate([linear(m, stacked) for m in self.embedding.matrices(cells)])
        scores = scores[which].reshape(len(rows), views, PARTS, width)
        own = scores[np.arange(len(rows)), :, _parts(rows)]
        return np.where(held_out[..., None], scores.mean(2), own)


@dataclass(frozen=True)
class LinearFit:
    """A penalised linear model on the task's own loss: logistic regression, for classes."""

    task: Task
    matrix: Any
    rows: Rows
    start: np.ndarray  # (rows, outputs), which it adds to
    emphasised: bool = False

    def without(self, part: int) -> Self:
        kept = _parts(self.rows) != part
        return replace(self, matrix=self.matrix[kept], rows=self.rows[kept], start=self.start[kept])

    def best_penalty(self) -> float:
        """Lower it until the loss on one held-out part rises."""
        train, tested = self.without(0), _parts(self.rows) == 0
        if not (tested.any() and len(train.rows)):
            return 1.0
        matrix, rows, codes = self.matrix[tested], self.rows[tested], _codes(self.task)
        start, losses = self.start[tested], [np.inf]
        for penalty in PENALTIES:
            outputs = start + linear(matrix, train.solve(penalty)) @ codes
            losses.append(float(self.task.row_losses(outputs, rows.target) @ rows.weight))
            if losses[-1] > losses[-2]:
                break
        return float(PENALTIES[max(int(np.nanargmin(losses)) - 1, 0)])

    def solve(self, penalty: float) -> np.ndarray:
        """(terms + 1, scores) coefficients."""
        from scipy.optimize import minimize  # Predictions do without this slow import.

        task, matrix, rows, codes = self.task, self.matrix, self.rows, _codes(self.task)
        zeros = np.zeros((matrix.shape[1] + 1, len(codes)), np.float32)
        if not len(rows):
            return zeros
        start, targets = self.start, torch.tensor(rows.target)
        weights = torch.tensor(rows.weight / rows.weight.mean())
        emphasis = np.append(self._emphasis(), 1)[:, None]

        @torch.enable_grad()
        def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
            own = (flat.reshape(zeros.shape) * emphasis).astype(np.float32)
            outputs = torch.tensor(
                start + (matrix @ own[:-1] + own[-1]) @ codes, requires_grad=True
            )
            loss = (task.losses(outputs, targets) * weights).sum()
            slopes = (torch.autograd.grad(loss, outputs)[0].numpy() @ codes.T).astype(np.float32)
            gradient = np.vstack([matrix.T @ slopes, slopes.sum(0)]) * emphasis
            return loss.item() + penalty / 2 * flat @ flat, gradient.ravel() + penalty * flat

        options = {"maxiter": STEPS, "maxcor": 5, "ftol": 1e-4}
        found = minimize(
            objective, np.zeros(zeros.size), method="L-BFGS-B", jac=True, options=options
        )
        return (found.x.reshape(zeros.shape) * emphasis).astype(np.float32)

    def _emphasis(self) -> np.ndarray:
        """A term that goes with the target alone is penalised less (Wang and Manning, 2012)."""
        if not self.emphasised:
            return np.ones(self.matrix.shape[1])
        rates, present = self.rows.rates, self.matrix.sign().T
        weights = rates.weight / rates.weight.mean()
        truth = self.task.vectors(rates.target)
        mean, counts = np.average(truth, 0, weights), present @ weights

        def of_each_term(means: np.ndarray) -> np.ndarray:
            sums = present @ (means * weights[:, None]) + PRIOR_ROWS * mean
            return self.task.link(torch.tensor(sums / (counts[:, None] + PRIOR_ROWS)), 1e-3).numpy()

        expected = self.task.means(self.start - self.rows.offset[:, None])
        shift = np.linalg.norm(of_each_term(truth) - of_each_term(expected), axis=1)
        return np.sqrt(shift / (np.average(shift, weights=counts + 1e-9) + 1e-9))


class _Huber(Absolute):
    """Absolute error with its corner rounded, at which L-BFGS would stall."""

    def losses(self, outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        return ((outputs[..., 0] - targets).square() + 0.25).sqrt()


def _baseline(task: Task, encoder: Encoder, rows: Rows, name: str) -> np.ndarray:
    """A linear model's outputs from the other columns, whose effects would be noise to a score."""
    levels = encoder.vocabulary.levels
    if not len(rows):
        return np.empty((0, task.outputs))
    own = encoder.column_names.index(name)
    few = np.flatnonzero((levels <= FEW_LEVELS + 1) & (encoder.code_columns != own))
    numbers = rows.numbers[:, encoder.number_columns != own]
    features = np.hstack([numbers, *(rows.codes[:, [i]] == np.arange(levels[i]) for i in few)])
    start = task.constant_outputs(rows, rows)
    if features.shape[1] * ROWS_FOR_A_FEATURE > len(rows):
        return start
    return start + linear(features, LinearFit(task, features, rows, start).solve(1)) @ _codes(task)


def _codes(task: Task) -> np.ndarray:
    """(scores, outputs): how the scores move the outputs. Many classes share a few scores."""
    if task.classes == 2:
        return np.array([[-0.5, 0.5]])
    if task.outputs <= MOST_SCORES:
        return np.eye(task.outputs)
    codes = np.random.default_rng(0).normal(size=(MOST_SCORES, task.outputs))
    return codes / np.linalg.norm(codes, axis=0)


def _parts(rows: Rows) -> np.ndarray:
    """By bits that do not decide the folds. A group stays together, as do the copies of a row."""
    return (rows.units >> np.uint64(20)).astype(np.int64) % PARTS
