"""The row-graph network as a member."""

import math
from typing import ClassVar

from tabgraph.config import Settings
from tabgraph.config.models import GcnSettings
from tabgraph.data.dataset import Fold
from tabgraph.data.task import Task
from tabgraph.errors import InputError
from tabgraph.members.base import Training
from tabgraph.members.gcn.paper import PaperGcn
from tabgraph.members.gcn.vote import VoteGcn
from tabgraph.members.neural.member import (
    TEAM_ROWS,
    NeuralMember,
    bagged_sizes,
    by_size,
    filled,
    pace,
    power_of_two,
)
from tabgraph.members.neural.network import Network, Shape


class Gcn(NeuralMember):
    title = "Row graph (GCN)"
    uses_graph = True
    sections: ClassVar[set[str]] = {"gcn"}
    time_share = 2.75
    settings_type = GcnSettings

    @classmethod
    def joins(cls, fold: Fold, settings: Settings) -> bool:
        return settings.model == "auto"

    @classmethod
    def sized(cls, training: Training, rows: int) -> GcnSettings:
        own, k = training.settings.gcn, training.settings.graph.k
        late_dropout = 0.05 if own.effort > 1 else 0  # Only long training overfits a large table.
        if training.bagged > 1:  # Averaging forgives longer and bolder training.
            own = filled(
                own,
                **bagged_sizes(own, rows),
                width=128,
                dropout=by_size(rows, [0.2, 0.15, 0.15, 0.12, 0, 0]),
            )
        return filled(
            own,
            **pace(
                rows,
                own.epochs or own.effort * by_size(rows, [60, 30, 30, 15, 6, 1]),
                power_of_two(by_size(rows, [32, 64, 128, 256, 1_024, 1_024])),
                by_size(rows, [0.003, 0.003, 0.003, 0.003, 0.006, 0.006]),
            ),
            width=power_of_two(by_size(rows, [64, 64, 128, 128, 256, 256])),
            # Dropping edges steadies a small table, and only costs a large one accuracy.
            fanout=max(1, round(k * by_size(rows, [0.85, 0.85, 0.85, 0.9, 1, 1]))),
            early_fanout=max(1, k // 2) if rows >= TEAM_ROWS and not own.fanout else None,
            members=math.ceil(
                own.effort * round(by_size(rows, [8, 8, 4, 3, 1, 1])) / min(training.bagged, 2)
            ),
            dropout=by_size(rows, [0.25, 0.25, 0.2, 0.12, 0, 0])
            if rows < 200_000
            else late_dropout,
        )

    @classmethod
    def build(cls, shape: Shape, settings: GcnSettings, task: Task) -> Network:
        if settings.architecture == "vote":
            return VoteGcn(shape, settings, task)
        if not shape.dimensions:
            raise InputError("The paper's GCN needs a graph: set graph.k to 1 or more.")
        return PaperGcn(shape, settings, task)
