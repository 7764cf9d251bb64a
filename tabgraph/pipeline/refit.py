"""Learning the rows that were held out: they join the graph, and each member catches up."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tabgraph.config import Settings
from tabgraph.data.dataset import Dataset, Fold
from tabgraph.data.task import Task
from tabgraph.files import atomic
from tabgraph.graph.rowgraph import RowGraph
from tabgraph.members.base import Member, Training
from tabgraph.pipeline.graph import Graphs
from tabgraph.pipeline.pieces import Piece
from tabgraph.pipeline.steps import Result, Step, Work
from tabgraph.runtime.hardware import threads_for
from tabgraph.runtime.team import Team


@dataclass(frozen=True)
class Relink(Step[RowGraph]):
    """The graph of all the rows that the published model learns from."""

    name = "relink"
    is_partitioned = True

    settings: Settings
    graphs: Result[Graphs]

    @property
    def key(self) -> object:
        return self.graphs.key

    def compute(self, work: Work) -> None:
        rows = self.graphs.value.data.learned
        with threads_for(len(rows)):
            self.graphs.value.common().over(rows, self.settings, work.folder, work.mapper)

    def load(self, folder: Path) -> RowGraph:
        return RowGraph.load(folder, self.graphs.value.data.learned)


@dataclass(frozen=True, kw_only=True)
class Refit(Piece):
    """Teaches one fold's member the rows that it has not learned."""

    kind: type[Member]
    task: Task
    settings: Settings
    data: Path
    graph: Path | None
    fold: int
    judged: Path  # the member as it was
    out: Path
    seconds: float
    most_workers: int

    @property
    def is_done(self) -> bool:
        return self.out.exists()

    def __call__(self, team: Team, progress: Callable[[float], None]) -> None:
        if self.is_done:
            return
        self.task.register()
        data = Dataset.load(self.data)
        rows = data.learned
        training = Training(
            fold=Fold(data.encoder, rows, rows[:0]),
            settings=self.settings.of_fold(self.fold),
            graph=RowGraph.load(self.graph, rows) if self.graph else None,
            seconds=self.seconds,
            team=team,
            progress=progress,
        )
        with threads_for(len(rows)):
            judged = self.kind.load(self.judged, self.task)
            member = judged.refit(training, fresh_rows(data, self.fold))
        if team.leads:
            with atomic(self.out) as draft:
                draft.mkdir()
                member.save(draft)
        progress(1)


def fresh_rows(data: Dataset, fold: int) -> np.ndarray:
    """The positions of the labelled rows that a fold's members have not learned."""
    return np.setdiff1d(data.learned.labelled, data.fold(fold).train.labelled, assume_unique=True)
