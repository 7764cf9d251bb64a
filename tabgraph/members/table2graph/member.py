"""The column-graph network as a member, with the links that it found."""

from pathlib import Path
from typing import ClassVar, Self

from tabgraph.config import Settings
from tabgraph.config.models import Table2GraphSettings
from tabgraph.data.dataset import Fold
from tabgraph.data.task import Task
from tabgraph.errors import InputError
from tabgraph.files import load_arrays, save_arrays
from tabgraph.members.base import Training
from tabgraph.members.neural.member import (
    NeuralMember,
    bagged_sizes,
    by_size,
    filled,
    pace,
    power_of_two,
)
from tabgraph.members.neural.network import Shape
from tabgraph.members.table2graph.base import ColumnNetwork
from tabgraph.members.table2graph.gated import GatedTable2Graph
from tabgraph.members.table2graph.interactions import ColumnLinks
from tabgraph.members.table2graph.paper import PaperTable2Graph

# The work grows with the square of the columns.
AUTO_COLUMNS = 256
MOST_COLUMNS = 1_024


class Table2Graph(NeuralMember):
    title = "Column graph (Table2Graph)"
    sections: ClassVar[set[str]] = {"table2graph"}
    settings_type = Table2GraphSettings

    network: ColumnNetwork
    links: ColumnLinks

    @classmethod
    def joins(cls, fold: Fold, settings: Settings) -> bool:
        return settings.model == "auto" and len(fold.encoder.used_columns) <= AUTO_COLUMNS

    @classmethod
    def sized(cls, training: Training, rows: int) -> Table2GraphSettings:
        # A thinned table has few rows that matter. Their gradient is noisy, and easy to overfit.
        own, thinned = training.settings.table2graph, rows < len(training.fold.train.labelled)
        if training.bagged > 1 and not thinned:
            own = filled(own, **bagged_sizes(own, rows))
        epochs = own.effort * by_size(rows, [60, 30, 25, 14, 2, 1]) * (1.7 if thinned else 1)
        size = power_of_two(by_size(rows, [32, 64, 128, 256, 512, 2_048]))
        return filled(
            own,
            **pace(rows, own.epochs or epochs, size, 0.003),
            members=round(by_size(rows, [4, 4, 4, 4, 2, 1])),
            dropout=by_size(rows, [0.2, 0.2, 0.15, 0.1, 0, 0]) * (3 if thinned else 1),
            curve_pace=5 if thinned else 2.5,
        )

    @classmethod
    def build(cls, shape: Shape, settings: Table2GraphSettings, task: Task) -> ColumnNetwork:
        make = PaperTable2Graph if settings.architecture == "paper" else GatedTable2Graph
        return make(shape, settings, task)

    @classmethod
    def fit(cls, training: Training) -> Self:
        encoder = training.fold.encoder
        if (columns := len(encoder.used_columns)) > MOST_COLUMNS:
            raise InputError(
                f"Table2Graph takes up to {MOST_COLUMNS:,} columns, and this table has "
                f"{columns:,}. Use model 'auto' or 'gcn'."
            )
        member = super().fit(training)
        member.links = ColumnLinks.measure(member.network, training, 0.25 if member.gave_up else 1)
        return member

    def save(self, folder: Path) -> None:
        super().save(folder)
        save_arrays(folder / "links", vars(self.links))

    @classmethod
    def load(cls, folder: Path, task: Task) -> Self:
        member = super().load(folder, task)
        member.links = ColumnLinks(**load_arrays(folder / "links"))
        return member
