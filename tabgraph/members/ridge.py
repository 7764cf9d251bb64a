"""A linear member for tables with more columns than rows, where little else can be learned."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import torch

from tabgraph.config import Settings
from tabgraph.data.dataset import Fold
from tabgraph.data.rows import Rows
from tabgraph.data.task import Task
from tabgraph.files import load_arrays, save_arrays
from tabgraph.members.base import Batch, Member, Training

SHRINKAGE = 0.05  # of a row's mean squared length
WRONG_CLASS = np.exp(-6)  # the odds that a label gives to each other class
FLOOR = 0.01
MOST_CELLS = 25_000_000


@dataclass(frozen=True)
class Ridge(Member):
    """Ridge regression on the numbers. It needs no training, so it follows the stored rows."""

    title = "Ridge regression"

    task: Task
    weight: np.ndarray
    bias: np.ndarray

    @property
    def prior(self) -> tuple[float, ...]:
        return (4.0,)

    @classmethod
    def joins(cls, fold: Fold, settings: Settings) -> bool:
        beside_gcn = settings.model in ("auto", "gcn") and settings.gcn.architecture == "vote"
        return beside_gcn and len(fold.train.labelled) < fold.train.numbers.shape[1]

    @classmethod
    def fit(cls, training: Training) -> Self:
        return cls._solved(training.fold.encoder.task, training.fold.train)

    @classmethod
    def merged(cls, parts: list[Self], rows: Rows) -> Self:
        return parts[0].with_rows(rows)

    def with_rows(self, rows: Rows) -> Self:
        return self._solved(self.task, rows)

    def predict(self, batch: Batch) -> np.ndarray:
        fitted = (batch.rows.numbers @ self.weight + self.bias)[:, None]
        return fitted if self.task.classes else self.task.link(torch.tensor(fitted), FLOOR).numpy()

    def save(self, folder: Path) -> None:
        save_arrays(folder, {"weight": self.weight, "bias": self.bias})

    @classmethod
    def load(cls, folder: Path, task: Task) -> Self:
        return cls(task, **load_arrays(folder))

    @classmethod
    def _solved(cls, task: Task, rows: Rows) -> Self:
        """Solve twice: the second time, each column counts as much as it did in the first."""
        rows = rows.sample(MOST_CELLS // (rows.numbers.shape[1] + task.outputs)).rates
        target = task.vectors(rows.target)
        if task.classes:
            target = task.link(torch.tensor(target), WRONG_CLASS).numpy()
        centre, mean = (np.average(a, 0, rows.weight.astype(float)) for a in (rows.numbers, target))
        centred = rows.numbers - centre
        emphasis = np.linalg.norm(_solve(centred, target - mean, rows.weight), axis=1)
        emphasis /= emphasis.max(initial=0) or 1
        weight = emphasis[:, None] * _solve(centred * emphasis, target - mean, rows.weight)
        return cls(task, weight, mean - centre @ weight)


def _solve(x: np.ndarray, y: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Solve over the rows or over the columns, whichever are fewer. `x` and `y` are centred."""
    penalty = SHRINKAGE * np.square(x).sum(1).mean() + 1e-9
    root = np.sqrt(weight / weight.mean())[:, None]
    x, y = x * root, y * root
    if len(x) < x.shape[1]:
        return x.T @ np.linalg.solve(x @ x.T + penalty * np.eye(len(x)), y)
    return np.linalg.solve(x.T @ x + penalty * np.eye(x.shape[1]), x.T @ y)
