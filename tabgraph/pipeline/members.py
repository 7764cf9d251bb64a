"""The steps that fit each member on each fold, and their blend."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np

from tabgraph.config import Settings
from tabgraph.data.dataset import Dataset, Fold
from tabgraph.data.rows import Rows
from tabgraph.data.task import Task
from tabgraph.files import atomic, load_array, load_arrays, read_json, save_arrays, write_json
from tabgraph.graph.rowgraph import RowGraph
from tabgraph.members.base import Batch, Member, Training
from tabgraph.members.blend import Blend, Heads
from tabgraph.members.registry import member_class
from tabgraph.model.held_out import HeldOut
from tabgraph.model.judging import check_judging, chosen_metric, chosen_threshold
from tabgraph.pipeline.graph import Graphs
from tabgraph.pipeline.pieces import Piece
from tabgraph.pipeline.steps import Result, Step, Work
from tabgraph.plugins import source_digest
from tabgraph.runtime.hardware import one_thread, threads_for
from tabgraph.runtime.team import ALONE, Team
from tabgraph.runtime.threads import thread_count

BLENDED_ROWS = 50_000  # of one fold
BLENDED_OUTPUTS, OUTPUTS_A_SECOND = 2_000_000, 10_000  # rows times classes, of all folds


@dataclass(frozen=True)
class Fitted:
    """A member for each fold, and their heads on the rows that each held out."""

    parts: list[Member]
    heads: np.ndarray
    folders: list[Path]  # of the parts
    gave_up: bool


@dataclass(frozen=True, kw_only=True)
class FitMember(Step[Fitted]):
    """Each fold is a piece, which a worker may have fitted already."""

    member: str
    settings: Settings
    data: Result[Dataset]
    folds: tuple[int, ...]
    graphs: Result[Graphs] | None
    seconds: float
    rival: tuple[float, ...] = ()

    @property
    def name(self) -> str:
        return self.member

    @property
    def key(self) -> object:
        member = member_class(self.member)
        used = self.settings.only("seed", "device", "time_limit", *member.sections)
        # With a limit, the other members decide its share of the time.
        rivals = self.settings.time_limit and self.settings.only("model", "variants")
        inputs = self.data.key, self.folds, self.graphs and self.graphs.key
        return inputs, used, rivals, self.rival, source_digest(member)

    def pieces(self, folder: Path) -> list[Piece]:
        check_judging(self.settings, task := self.data.value.encoder.task)
        kind, first = member_class(self.member), self.data.value.fold(self.folds[0])
        fit = partial(
            _FoldFit,
            kind=kind,
            task=task,
            settings=self.settings.without_secrets(),
            data=self.data.folder.absolute(),
            graphs=self.graphs.folder.absolute() if self.graphs else None,
            out=folder.absolute(),
            bagged=len(self.folds),
            seconds=self.seconds / self._turns,
            rival=self.rival,
            most_workers=kind.most_workers(first, self.settings) if len(self.folds) == 1 else 1,
        )
        return [fit(number=number) for number in self.folds]

    @property
    def _turns(self) -> int:
        """How many folds each core fits."""
        return -(-len(self.folds) // thread_count())

    def compute(self, work: Work) -> None:
        def report(before: int, done: float) -> None:
            work.progress(self.member, (before + done) / len(self.folds))

        for before, piece in enumerate(self.pieces(work.folder)):
            piece(ALONE, partial(report, before))
        fits = [read_json(work.folder / str(fold) / "fit.json") for fold in self.folds]
        work.summary.seconds = self._turns * float(np.mean([fit["seconds"] for fit in fits]))
        if work.summary.seconds > 0.8 * self.seconds:
            work.summary.notes.append(
                f"time_limit cut the training of {self.member} to about {self.seconds:,.1f} s."
            )
        curves = fits[0]["curves"]
        if fits[0]["gave_up"]:
            work.summary.notes.append(
                f"{self.member} was far behind the first member. Its training was cut short, and "
                "it gets no weight."
            )
        work.summary.curves |= {f"{self.member}_{name}": curve for name, curve in curves.items()}

    def load(self, folder: Path) -> Fitted:
        kind, task = member_class(self.member), self.data.value.encoder.task
        done = [folder / str(fold) for fold in self.folds]
        heads = np.concatenate([load_array(own / "heads.npy") for own in done])
        saved = [own / "member" for own in done]
        parts = [kind.load(own, task) for own in saved]
        return Fitted(parts, heads, saved, read_json(done[0] / "fit.json")["gave_up"])


@dataclass(frozen=True, kw_only=True)
class _FoldFit(Piece):
    """Fits one member on one fold."""

    kind: type[Member]
    task: Task
    settings: Settings
    data: Path
    graphs: Path | None
    out: Path
    bagged: int
    seconds: float
    rival: tuple[float, ...]
    most_workers: int
    number: int

    @property
    def is_done(self) -> bool:
        return (self.out / str(self.number)).exists()

    def __call__(self, team: Team, progress: Callable[[float], None]) -> None:
        if self.is_done:
            return
        number = self.number
        self.task.register()
        start, fold = time.monotonic(), Dataset.load(self.data).fold(number)
        self.out.mkdir(parents=True, exist_ok=True)
        training = Training(
            fold=fold,
            settings=self.settings.of_fold(number),
            graph=RowGraph.load(self.graphs / str(number), fold.train) if self.graphs else None,
            checkpoint=self.out / f"checkpoint-{number}.pt",
            bagged=self.bagged,
            seconds=self.seconds,
            rival=self.rival,
            team=team,
            progress=progress,
        )
        with one_thread() if self.bagged > 1 else threads_for(len(fold.train)):
            member = self.kind.fit(training)
            rows = _blended(fold, self.bagged, self.settings)
            heads = team.joined(
                len(rows), lambda share: member.predict(Batch.of_new(rows[share], training.graph))
            )
        if not team.leads:
            return
        with atomic(self.out / str(number)) as draft:
            (draft / "member").mkdir(parents=True)
            member.save(draft / "member")
            np.save(draft / "heads.npy", heads)
            seconds = time.monotonic() - start
            fit = {"seconds": seconds, "curves": training.curves, "gave_up": member.gave_up}
            write_json(draft / "fit.json", fit)
        progress(1)


@dataclass(frozen=True)
class Judged:
    """The members' predictions for the folds that they held out, and the blends fitted on those."""

    members: dict[str, Fitted]
    folds: tuple[int, ...]
    graphs: Result[Graphs] | None
    blends: dict[str, Blend]  # of all the members as "blend", and of each alone by its name
    held_out: HeldOut


@dataclass(frozen=True, kw_only=True)
class FitBlend(Step[Judged]):
    name = "blend"

    settings: Settings
    data: Result[Dataset]
    folds: tuple[int, ...]
    graphs: Result[Graphs] | None
    members: dict[str, Result[Fitted]]

    @property
    def key(self) -> object:
        used = self.settings.only("metric", "threshold", "threshold_metric")
        return {n: m.key for n, m in self.members.items()}, used

    def compute(self, work: Work) -> None:
        folds = [self.data.value.fold(number) for number in self.folds]
        task, parts = folds[0].encoder.task, [_blended(f, len(folds), self.settings) for f in folds]
        check_judging(self.settings, task)  # The members may all be from the cache.
        rows, outputs = sum(parts[1:], parts[0]), {}
        heads = {name: result.value.heads for name, result in self.members.items()}

        @cache  # The blend may be of one member.
        def blended(*names: str) -> tuple[Blend, np.ndarray]:
            own = {name: self.members[name].value.parts[0] for name in names}
            return Blend.fit(task, own, heads, rows), cross_fitted(task, own, heads, rows)

        with threads_for(len(rows)):
            for name, names in self._contenders().items():
                blend, outputs[name] = blended(*names)
                unused = {n: np.zeros(h.shape[1]) for n, h in heads.items() if name == "blend"}
                save_arrays(work.folder / "blends" / name, unused | blend.weights)
        # One guess for all folds: each fold's own leans away from the rows that it lacks.
        guesses = [task.constant_outputs(fold.train, rows) for fold in folds]
        outputs["constant"] = np.mean(guesses, axis=0)
        threshold = chosen_threshold(self.settings, task.predicted(outputs["blend"], rows, None))
        HeldOut("valid", task, rows, outputs, threshold).save(work.folder / "held_out")

    def load(self, folder: Path) -> Judged:
        blends = {}
        for name in self._contenders():
            weights = load_arrays(folder / "blends" / name)
            blends[name] = Blend({n: weights[n] for n in self.members if n in weights})
        return Judged(
            {name: result.value for name, result in self.members.items()},
            self.folds,
            self.graphs,
            blends,
            HeldOut.load(
                folder / "held_out", self.data.value.encoder.task, chosen_metric(self.settings)
            ),
        )

    def _contenders(self) -> dict[str, list[str]]:
        blended = [name for name, result in self.members.items() if not result.value.gave_up]
        return {"blend": blended} | {name: [name] for name in self.members}


def _blended(fold: Fold, folds: int, settings: Settings) -> Rows:
    """The held-out rows to blend and score on: as many as memory and the time limit allow."""
    outputs = min(BLENDED_OUTPUTS, OUTPUTS_A_SECOND * (settings.time_limit or np.inf))
    rows = outputs / folds / max(fold.encoder.task.outputs, 2)
    return fold.valid.sample(int(min(BLENDED_ROWS, max(rows, 500))))


def cross_fitted(task: Task, members: dict[str, Member], heads: Heads, rows: Rows) -> np.ndarray:
    """Each row's outputs by a blend that was fitted on other rows, so that no score flatters."""
    parts = 4 if len(rows) < 5_000 else 2
    part, outputs = rows.units % np.uint64(parts), np.empty((len(rows), task.outputs))
    for own in (part == number for number in np.unique(part)):
        blend = Blend.fit(task, members, {n: heads[n][~own] for n in members}, rows[~own])
        outputs[own] = blend({name: heads[name][own] for name in members}, rows[own])
    return outputs
