"""Members of one kind, each fitted without another fold, as one member."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import torch

from tabgraph.data.rows import Rows
from tabgraph.data.task import Task
from tabgraph.members.base import Batch, Member, Training


@dataclass(frozen=True)
class Bag(Member):
    """The mean of its parts. They share the model's one graph, and so one search for a row."""

    task: Task
    parts: tuple[Member, ...]

    @property
    def prior(self) -> tuple[float, ...]:
        return self.parts[0].prior

    @classmethod
    def fit(cls, training: Training) -> Self:
        raise TypeError("A bag is made of fitted members.")

    def predict(self, batch: Batch) -> np.ndarray:
        heads = np.stack([part.predict(batch) for part in self.parts])
        return self.task.pool(torch.from_numpy(heads)).numpy()

    def with_rows(self, rows: Rows) -> Self:
        return replace(self, parts=tuple(part.with_rows(rows) for part in self.parts))

    def save(self, folder: Path) -> None:
        for number, part in enumerate(self.parts, 1):
            (folder / f"fold-{number}").mkdir()
            part.save(folder / f"fold-{number}")

    @classmethod
    def load(cls, folder: Path, task: Task) -> Self:
        raise TypeError("A bag is loaded by `load_member`, which knows the kind of its parts.")


def load_member(kind: type[Member], folder: Path, task: Task) -> Member:
    """Read a member, or a bag of them."""
    count = len(list(folder.glob("fold-*")))
    parts = tuple(kind.load(folder / f"fold-{number}", task) for number in range(1, count + 1))
    return Bag(task, parts) if len(parts) > 1 else parts[0] if parts else kind.load(folder, task)
