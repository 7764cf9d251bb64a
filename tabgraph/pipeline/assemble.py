"""The last steps: learning from the rows that were held out, and the model to publish."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from tabgraph.config import Settings
from tabgraph.data.dataset import Dataset, Fold
from tabgraph.members.base import Batch, Training
from tabgraph.members.table2graph.member import AUTO_COLUMNS
from tabgraph.model.held_out import HeldOut
from tabgraph.model.model import Model
from tabgraph.pipeline.members import Judged
from tabgraph.pipeline.steps import Result, Step, Work
from tabgraph.pipeline.trained import flat
from tabgraph.pipeline.trained_model import TrainedModel
from tabgraph.runtime.hardware import threads_for

TESTED_ROWS = 200_000


@dataclass(frozen=True)
class Assemble(Step[TrainedModel]):
    """Let the judged model learn from its validation rows, score any test rows, and save it."""

    name = "assemble"
    uses_cluster = True

    settings: Settings
    data: Result[Dataset]
    judged: Result[Judged]
    seconds: float  # for the members to learn in

    @property
    def key(self) -> object:
        return self.judged.key, self.settings.only(*Model.saved_settings)

    def compute(self, work: Work) -> None:
        data, judged = self.data.value, self.judged.value
        model, held_out = judged.model, judged.held_out
        work.summary.figures |= flat("valid", held_out.all_metrics())
        with threads_for(len(data.rows)):
            if not data.has_eval_set:
                model = self._refitted(model, work)
            if len(rows := data.test.sample(TESTED_ROWS)):
                batch = Batch.of_new(rows, model.graph)
                heads = {name: member.predict(batch) for name, member in model.members.items()}
                outputs = {name: blend(heads) for name, blend in judged.blends.items()}
                outputs["constant"] = np.tile(model.task.constant(data.learned), (len(rows), 1))
                held_out = HeldOut("test", model.task, rows, outputs, model.threshold)
                work.summary.figures |= flat("test", held_out.all_metrics())
        if self.settings.model == "auto" and not model.column_links:
            work.summary.notes.append(f"Table2Graph was left out: over {AUTO_COLUMNS} columns.")
        held_out.save(work.folder / "held_out")
        model.save(work.folder / "model")

    def load(self, folder: Path) -> TrainedModel:
        model = Model.load(folder / "model")
        held_out = HeldOut.load(folder / "held_out", model.task)
        return TrainedModel(model, folder / "model", self.data.value, held_out)

    def _refitted(self, model: Model, work: Work) -> Model:
        data, graph = self.data.value, model.graph
        rows, earlier = data.learned, data.fold().train
        fresh = np.setdiff1d(rows.labelled, earlier.labelled, assume_unique=True)
        if graph and len(rows) > len(earlier):
            graph = graph.over(rows, self.settings, work.folder / "graph", work.mapper)
        whole, members = Fold(data.encoder, rows, rows[:0]), dict(model.members)
        shares = sum(member.time_share for member in members.values())
        for name, member in model.members.items() if len(fresh) else ():
            training = Training(
                fold=whole,
                settings=self.settings,
                graph=graph if member.uses_graph else None,
                seconds=self.seconds * member.time_share / shares,
                progress=partial(work.progress, name),
            )
            members[name] = member.refit(training, fresh)
        return replace(model, graph=graph, members=members, seen=rows.digest)
