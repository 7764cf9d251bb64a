"""What a member of the blend must do, and what it is given to do it with."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, NamedTuple, Self

import numpy as np

from tabgraph.config import Settings
from tabgraph.data.dataset import Fold
from tabgraph.data.rows import Rows
from tabgraph.data.task import Task
from tabgraph.graph.origins import Origins
from tabgraph.graph.rowgraph import Links, RowGraph, take_links
from tabgraph.runtime.team import ALONE, Team


class Batch(NamedTuple):
    """Encoded rows and, if the model has a row graph, their edges from its stored rows."""

    rows: Rows
    links: Links | None = None
    graph: RowGraph | None = None
    messages: np.ndarray | None = None  # along the edges, if they were gathered beforehand

    @classmethod
    def of_new(cls, rows: Rows, graph: RowGraph | None, origins: Origins | None = None) -> Batch:
        return cls(rows, graph.links(rows, origins) if graph else None, graph)

    @classmethod
    def of_stored(cls, rows: Rows, positions: np.ndarray, graph: RowGraph | None) -> Batch:
        return cls(rows[positions], graph.stored_links(positions) if graph else None, graph)

    def take(self, which: slice | np.ndarray) -> Batch:
        return Batch(self.rows[which], self.links and take_links(self.links, which), self.graph)


@dataclass(frozen=True, kw_only=True)
class Training:
    """What a member is fitted with, and where it reports."""

    fold: Fold
    settings: Settings
    graph: RowGraph | None = None  # over the fold's training rows, if the member uses one
    checkpoint: Path | None = None  # a file that outlives an interruption
    bagged: int = 1  # how many folds' members will be averaged
    seconds: float = math.inf  # its share of `time_limit`
    rival: tuple[float, ...] = ()  # the validation losses of a member that has trained before it
    team: Team = ALONE  # of at most `Member.most_workers`
    progress: Callable[[float], None] = lambda done: None
    curves: dict[str, list[float]] = field(default_factory=dict)


class Member(ABC):
    """One model in the blend. It has one or more *heads*, and the blend weighs each of them."""

    title: ClassVar[str]  # in the report
    uses_graph: ClassVar[bool] = False
    sections: ClassVar[set[str]] = set()  # of the settings that it reads, which key its cache
    time_share: ClassVar[float] = 1.0  # of `time_limit`, against the other members'

    gave_up = False  # whether `fit` stopped, far behind its rival. The blend then leaves it out.

    @property
    def prior(self) -> tuple[float, ...]:
        """Each head's weight, against the other members', before validation rows are seen."""
        return (1.0,)

    @classmethod
    def joins(cls, fold: Fold, settings: Settings) -> bool:
        """Whether it joins the blend although the setting `model` does not name it."""
        return False

    @classmethod
    def most_workers(cls, fold: Fold, settings: Settings) -> int:
        """How many workers can share its fit on this fold, as a `Team`."""
        return 1

    @classmethod
    @abstractmethod
    def fit(cls, training: Training) -> Self:
        """Learn from the fold's training rows. Its validation rows may decide when to stop."""

    @abstractmethod
    def predict(self, batch: Batch) -> np.ndarray:
        """(rows, heads, outputs) of the task's outputs. A row's must not depend on its batch."""

    def refit(self, training: Training, fresh: np.ndarray) -> Self:
        """Learn from every row, once it has been judged. The fold now has no validation rows.

        `fresh` are the positions of the labelled rows that it has not yet learned from.
        """
        return self.fit(training)

    @classmethod
    def merged(cls, parts: list[Self], rows: Rows) -> Self | None:
        """One member in place of those of several folds. With None, they are averaged in a bag."""
        return None

    def with_rows(self, rows: Rows) -> Self:
        """The member once the model stores these rows, after an update or a removal."""
        return self

    @abstractmethod
    def save(self, folder: Path) -> None:
        """Write into an empty folder, with no pickle."""

    @classmethod
    @abstractmethod
    def load(cls, folder: Path, task: Task) -> Self:
        """Read what `save` wrote, onto the CPU."""
