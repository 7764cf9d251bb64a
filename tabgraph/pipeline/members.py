"""The steps that fit each member, and their blend."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from tabgraph.config import Settings
from tabgraph.data.dataset import Dataset
from tabgraph.data.rows import Rows
from tabgraph.data.task import Task, choose_threshold
from tabgraph.errors import InputError
from tabgraph.files import load_arrays, save_arrays
from tabgraph.graph.rowgraph import RowGraph
from tabgraph.members.base import Batch, Member, Training
from tabgraph.members.blend import Blend, Heads
from tabgraph.members.registry import MEMBERS
from tabgraph.model.held_out import HeldOut
from tabgraph.model.model import Model
from tabgraph.pipeline.steps import Result, Step, Work
from tabgraph.plugins import source_digest
from tabgraph.runtime.hardware import threads_for

BLENDED_ROWS = 50_000


@dataclass(frozen=True, kw_only=True)
class FitMember(Step[Member]):
    member: str
    settings: Settings
    data: Result[Dataset]
    fold: int
    graph: Result[RowGraph] | None
    seconds: float

    @property
    def name(self) -> str:
        return self.member

    @property
    def key(self) -> object:
        member = MEMBERS[self.member]
        used = self.settings.only("seed", "device", "time_limit", *member.sections)
        # With a limit, the other members decide its share of the time.
        rivals = self.settings.time_limit and self.settings.model
        inputs = self.data.key, self.fold, self.graph and self.graph.key
        return inputs, used, rivals, source_digest(member)

    def compute(self, work: Work) -> None:
        training = Training(
            fold=self.data.value.fold(self.fold),
            settings=self.settings,
            graph=self.graph.value if self.graph else None,
            folder=work.folder,
            seconds=self.seconds,
            progress=partial(work.progress, self.member),
        )
        with threads_for(len(training.fold.train)):
            member = MEMBERS[self.member].fit(training)
        (work.folder / "member").mkdir(exist_ok=True)
        member.save(work.folder / "member")
        work.summary.curves |= {f"{self.member}_{n}": c for n, c in training.curves.items()}

    def load(self, folder: Path) -> Member:
        return MEMBERS[self.member].load(folder / "member", self.data.value.encoder.task)


@dataclass(frozen=True)
class Judged:
    """A model that has not learned from one fold, and its predictions for that fold."""

    model: Model
    blends: dict[str, Blend]  # of all the members as "blend", and of each alone by its name
    held_out: HeldOut


@dataclass(frozen=True)
class FitBlend(Step[Judged]):
    name = "blend"

    settings: Settings
    data: Result[Dataset]
    fold: int
    graph: Result[RowGraph] | None
    members: dict[str, Result[Member]]

    @property
    def key(self) -> object:
        return {n: m.key for n, m in self.members.items()}, self.settings.threshold_metric

    def compute(self, work: Work) -> None:
        fold, graph = self.data.value.fold(self.fold), self.graph.value if self.graph else None
        task, rows = fold.encoder.task, fold.valid.sample(BLENDED_ROWS)
        members = {name: result.value for name, result in self.members.items()}
        with threads_for(len(fold.train)):
            batch = Batch.of_new(rows, graph)
            heads = {name: member.predict(batch) for name, member in members.items()}
            outputs = {}
            for name, own in self._contenders(members).items():
                save_arrays(
                    work.folder / "blends" / name, Blend.fit(task, own, heads, rows).weights
                )
                outputs[name] = cross_fitted(task, own, heads, rows)
        outputs["constant"] = np.tile(task.constant(fold.train), (len(rows), 1))
        threshold = self._threshold(task, outputs["blend"], rows)
        HeldOut("valid", task, rows, outputs, threshold).save(work.folder / "held_out")

    def load(self, folder: Path) -> Judged:
        data, blends = self.data.value, {}
        members = {name: result.value for name, result in self.members.items()}
        for name, own in self._contenders(members).items():
            weights = load_arrays(folder / "blends" / name)
            blends[name] = Blend({member: weights[member] for member in own})
        held_out = HeldOut.load(folder / "held_out", data.encoder.task)
        model = Model(
            settings=self.settings,
            encoder=data.encoder,
            members=members,
            blend=blends["blend"],
            seen=data.fold(self.fold).train.digest,
            graph=self.graph.value if self.graph else None,
            threshold=held_out.threshold,
        )
        return Judged(model, blends, held_out)

    def _contenders(self, members: dict[str, Member]) -> dict[str, dict[str, Member]]:
        return {"blend": members} | {name: {name: member} for name, member in members.items()}

    def _threshold(self, task: Task, outputs: np.ndarray, rows: Rows) -> float | None:
        if not self.settings.threshold_metric:
            return None
        if task.classes != 2:
            raise InputError("Setting 'threshold_metric' needs a target with two classes.")
        return choose_threshold(task.means(outputs)[:, 1], rows, self.settings.threshold_metric)


def cross_fitted(task: Task, members: dict[str, Member], heads: Heads, rows: Rows) -> np.ndarray:
    """Each row's outputs by a blend that was fitted on other rows, so that no score flatters."""
    parts = 4 if len(rows) < 5_000 else 2
    part, outputs = rows.units % np.uint64(parts), np.empty((len(rows), task.outputs))
    for own in (part == number for number in np.unique(part)):
        blend = Blend.fit(task, members, {n: heads[n][~own] for n in members}, rows[~own])
        outputs[own] = blend({name: heads[name][own] for name in members})
    return outputs
