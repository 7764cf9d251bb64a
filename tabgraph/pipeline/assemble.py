"""The last step: the model to publish, and its scores."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tabgraph.config import Settings
from tabgraph.data.dataset import Dataset
from tabgraph.errors import InputError
from tabgraph.io.selecting import rows_at
from tabgraph.members.base import Batch
from tabgraph.members.table2graph.member import AUTO_COLUMNS
from tabgraph.model.comparison import Losses
from tabgraph.model.held_out import HeldOut
from tabgraph.model.model import Model
from tabgraph.model.predictor import Predictor
from tabgraph.pipeline.members import Judged
from tabgraph.pipeline.steps import Result, Step, Table, Work
from tabgraph.pipeline.trained import Scores, Trained, flat
from tabgraph.runtime.hardware import threads_for

TESTED_ROWS = 200_000


@dataclass(frozen=True)
class TrainedModel(Trained):
    model: Model
    data: Dataset
    held_out: HeldOut  # the test rows if there are any, else the validation rows

    @property
    def scores(self) -> Scores:
        metrics, titles = _metrics(self.held_out), {"blend": "blend (published)"}
        titles["constant"] = "constant guess"
        rows = "Test rows" if self.held_out.split == "test" else "Validation rows"
        return Scores(rows, {titles.get(name, name): own for name, own in metrics.items()})

    def losses(self, table: Table, champion: Predictor | None) -> Losses:
        held_out, theirs = self.held_out, None
        fair = np.full(len(held_out.rows), held_out.split == "test")
        if champion:
            new = self.model.task.target
            if not isinstance(champion, Model):
                raise InputError(f"That is a {champion.family} model.")
            if (new.name, new.task) != ((old := champion.task.target).name, old.task):
                raise InputError(
                    f"That does {old.task} of {old.name!r}, this {new.task} of {new.name!r}."
                )
            frame = rows_at(table.rows, held_out.rows.position)
            fair &= ~champion.has_seen(frame)
            theirs = champion.row_losses(champion.encoder.encode(frame))[fair]
        return Losses(
            challenger=held_out.losses()[fair],
            constant=held_out.losses("constant")[fair],
            champion=theirs,
            weight=held_out.rows.weight[fair].astype(float),
            group=held_out.rows.group[fair],
            measure=held_out.task.loss_name,
        )


@dataclass(frozen=True)
class Assemble(Step[TrainedModel]):
    """Join the validation rows to the graph as neighbours, score the test rows, and save."""

    name = "assemble"
    uses_cluster = True

    settings: Settings
    data: Result[Dataset]
    judged: Result[Judged]

    @property
    def key(self) -> object:
        return self.judged.key, self.settings.only(*Model.saved_settings)

    def compute(self, work: Work) -> None:
        data, judged = self.data.value, self.judged.value
        model, held_out, fold = judged.model, judged.held_out, data.fold()
        work.summary.figures |= flat("valid", _metrics(held_out))
        with threads_for(len(fold.train)):
            if model.graph and len(fold.valid) and not data.has_eval_set:
                model = model.holding([data.between(0, 2)], work.mapper, work.folder)
            if len(rows := data.test.sample(TESTED_ROWS)):
                batch = Batch.of_new(rows, model.graph)
                heads = {name: member.predict(batch) for name, member in model.members.items()}
                outputs = {name: blend(heads) for name, blend in judged.blends.items()}
                outputs["constant"] = np.tile(model.task.constant(fold.train), (len(rows), 1))
                held_out = HeldOut("test", model.task, rows, outputs, model.threshold)
                work.summary.figures |= flat("test", _metrics(held_out))
        if self.settings.model == "auto" and not model.column_links:
            work.summary.notes.append(f"Table2Graph was left out: over {AUTO_COLUMNS} columns.")
        held_out.save(work.folder / "held_out")
        model.save(work.folder / "model")

    def load(self, folder: Path) -> TrainedModel:
        model = Model.load(folder / "model")
        held_out = HeldOut.load(folder / "held_out", model.task)
        return TrainedModel(model, folder / "model", self.data.value, held_out)


def _metrics(held_out: HeldOut) -> dict[str, dict[str, float]]:
    return {name: held_out.metrics(name) for name in held_out.outputs if len(held_out.rows)}
