"""The last step: the model to publish."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import polars as pl

from tabgraph.config import Settings
from tabgraph.data.dataset import Dataset
from tabgraph.data.rows import Rows
from tabgraph.data.task import Task
from tabgraph.graph.rowgraph import RowGraph
from tabgraph.members.bag import Bag
from tabgraph.members.base import Batch, Member
from tabgraph.members.table2graph.member import AUTO_COLUMNS
from tabgraph.model.held_out import HeldOut
from tabgraph.model.intervals import SHOWN_LEVELS
from tabgraph.model.judging import chosen_metric
from tabgraph.model.model import Model
from tabgraph.pipeline.calibration import calibrate
from tabgraph.pipeline.members import Judged
from tabgraph.pipeline.pieces import Piece
from tabgraph.pipeline.refit import Refit, fresh_rows
from tabgraph.pipeline.steps import Result, Step, Work
from tabgraph.pipeline.trained import flat
from tabgraph.pipeline.trained_model import TrainedModel
from tabgraph.runtime.hardware import threads_for
from tabgraph.runtime.team import ALONE

TESTED_ROWS = 200_000


@dataclass(frozen=True)
class Assemble(Step[TrainedModel]):
    """Make one model that has learned from every fold, score any test rows, and save it."""

    name = "assemble"

    settings: Settings
    data: Result[Dataset]
    judged: Result[Judged]
    relinked: Result[RowGraph] | None  # if rows have joined the graph
    seconds: float  # for the members to learn in

    @property
    def key(self) -> object:
        return self.judged.key, self.settings.only(*Model.saved_settings)

    def pieces(self, folder: Path) -> list[Piece]:
        return [refit for own in self._refits(folder).values() for refit in own]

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
        model = Model.load(folder / "model", self._graph)
        held_out = HeldOut.load(folder / "held_out", model.task, chosen_metric(model.settings))
        return TrainedModel(model, folder / "model", self.data.value, held_out)

    @property
    def _graph(self) -> RowGraph | None:
        if self.relinked:
            return self.relinked.value
        return graphs.value.common() if (graphs := self.judged.value.graphs) else None

    def _refits(self, folder: Path) -> dict[str, list[Refit]]:
        """Each member's parts learn on, unless between them they have learned every row."""
        data, judged, refits = self.data.value, self.judged.value, {}
        if not (data.has_unlearned_rows and len(fresh_rows(data, judged.folds[0]))):
            return {}
        members = {name: own for name, own in judged.members.items() if not own.gave_up}
        shares = sum(part.time_share for fitted in members.values() for part in fitted.parts)
        graph = self.relinked.folder.absolute() if self.relinked else None
        for name, fitted in members.items():
            kind, settings = type(fitted.parts[0]), self.settings.of_member(name)
            refits[name] = [
                Refit(
                    kind=kind,
                    task=data.encoder.task,
                    settings=settings.without_secrets(),
                    data=self.data.folder.absolute(),
                    graph=graph if kind.uses_graph else None,
                    fold=fold,
                    judged=saved.absolute(),
                    out=folder.absolute() / "members" / f"{name}-{fold}",
                    seconds=self.seconds * kind.time_share / shares,
                    most_workers=kind.most_workers(data.fold(fold), settings),
                )
                for fold, saved in zip(judged.folds, fitted.folders, strict=True)
            ]
        return refits

    def _model(self, work: Work) -> Model:
        data, judged = self.data.value, self.judged.value
        rows, task, graph = data.learned, data.encoder.task, self._graph
        parts = {name: own.parts for name, own in judged.members.items()}
        for name, refits in self._refits(work.folder).items():
            for refit in refits:
                refit(ALONE, partial(work.progress, name))
            parts[name] = [refit.kind.load(refit.out, task) for refit in refits]
        return Model(
            settings=self.settings,
            encoder=data.encoder,
            members={name: _as_one(own, rows, task) for name, own in parts.items()},
            blend=judged.blends["blend"],
            seen=rows.digest if graph else rows.digest[rows.labelled],
            graph=graph,
            threshold=judged.held_out.threshold,
        )


def _figures(held_out: HeldOut) -> dict[str, float]:
    return flat(held_out.split, held_out.all_metrics() | {"interval": held_out.coverage()})


def _as_one(parts: list[Member], rows: Rows, task: Task) -> Member:
    return (parts[0].merged(parts, rows) or Bag(task, tuple(parts))) if parts[1:] else parts[0]
