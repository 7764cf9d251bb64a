"""The last steps: learning from the rows that were held out, and the model to publish."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from tabgraph.config import Settings
from tabgraph.data.dataset import Dataset, Fold
from tabgraph.data.rows import Rows
from tabgraph.members.bag import Bag
from tabgraph.members.base import Batch, Member, Training
from tabgraph.members.table2graph.member import AUTO_COLUMNS
from tabgraph.model.held_out import HeldOut
from tabgraph.model.intervals import SHOWN_LEVELS
from tabgraph.model.judging import chosen_metric
from tabgraph.model.model import Model
from tabgraph.pipeline.calibration import calibrate
from tabgraph.pipeline.members import Judged
from tabgraph.pipeline.steps import Result, Step, Work
from tabgraph.pipeline.trained import flat
from tabgraph.pipeline.trained_model import TrainedModel
from tabgraph.runtime.hardware import threads_for

TESTED_ROWS = 200_000


@dataclass(frozen=True)
class Assemble(Step[TrainedModel]):
    """Make one model that has learned from every fold, score any test rows, and save it."""

    name = "assemble"
    is_partitioned = True

    settings: Settings
    data: Result[Dataset]
    judged: Result[Judged]
    seconds: float  # for the members to learn in

    @property
    def key(self) -> object:
        return self.judged.key, self.settings.only(*Model.saved_settings)

    def compute(self, work: Work) -> None:
        data, judged = self.data.value, self.judged.value
        with threads_for(len(data.rows)):
            intervals, bounds = calibrate(data, judged)
            held_out = replace(judged.held_out, bounds=bounds)
            work.summary.figures |= _figures(held_out)
            model = replace(self._model(work), intervals=intervals)
            if len(rows := data.test.sample(TESTED_ROWS)):
                batch = Batch.of_new(rows, model.graph)
                heads = {name: member.predict(batch) for name, member in model.members.items()}
                outputs = {name: blend(heads, rows) for name, blend in judged.blends.items()}
                outputs["constant"] = model.task.constant_outputs(data.learned, rows)
                bounds = model.quantiles(rows, SHOWN_LEVELS)[1] if intervals else None
                held_out = replace(
                    held_out, split="test", rows=rows, outputs=outputs, bounds=bounds
                )
                work.summary.figures |= _figures(held_out)
        if self.settings.model == "auto" and not model.column_links:
            work.summary.notes.append(f"Table2Graph was left out: over {AUTO_COLUMNS} columns.")
        if links := model.column_links:
            names = model.encoder.column_names
            adjacency = pl.DataFrame(links.adjacency, names, orient="row")
            adjacency.write_parquet(work.folder / "adjacency.parquet")
            links.pairs(names).write_parquet(work.folder / "interactions.parquet")
        work.summary.figures |= {f"weight_{n}": share for n, share in model.blend.shares.items()}
        held_out.save(work.folder / "held_out")
        model.save(work.folder / "model")

    def load(self, folder: Path) -> TrainedModel:
        model = Model.load(folder / "model")
        held_out = HeldOut.load(folder / "held_out", model.task, chosen_metric(model.settings))
        return TrainedModel(model, folder / "model", self.data.value, held_out)

    def _model(self, work: Work) -> Model:
        data, judged = self.data.value, self.judged.value
        rows, graph = data.learned, judged.graphs.common() if judged.graphs else None
        if graph and len(rows) > len(graph.rows):
            graph = graph.over(rows, self.settings, work.folder / "graph", work.mapper)
        members = {}
        shares = sum(fitted.parts[0].time_share for fitted in judged.members.values())
        for name, fitted in judged.members.items():
            first = fitted.parts[0]
            training = Training(
                fold=Fold(data.encoder, rows, rows[:0]),
                settings=self.settings.of_member(name),
                graph=graph if first.uses_graph else None,
                seconds=self.seconds * first.time_share / shares,
                progress=partial(work.progress, name),
            )
            members[name] = _taught_every_row(fitted.parts, training, data.fold().train)
        return Model(
            settings=self.settings,
            encoder=data.encoder,
            members=members,
            blend=judged.blends["blend"],
            seen=rows.digest if graph else rows.digest[rows.labelled],
            graph=graph,
            threshold=judged.held_out.threshold,
        )


def _figures(held_out: HeldOut) -> dict[str, float]:
    return flat(held_out.split, held_out.all_metrics() | {"interval": held_out.coverage()})


def _taught_every_row(parts: list[Member], training: Training, earlier: Rows) -> Member:
    """Between them, the parts of a bag have learned every row. A lone member must learn on."""
    rows, (first, *others) = training.fold.train, parts
    if others:
        return first.merged(parts, rows) or Bag(training.fold.encoder.task, tuple(parts))
    fresh = np.setdiff1d(rows.labelled, earlier.labelled, assume_unique=True)
    return first.refit(training, fresh) if len(fresh) else first
