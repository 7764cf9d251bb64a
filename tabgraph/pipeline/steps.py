"""A step of a plan, its result, and running steps in this process."""

import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self

import polars as pl

from tabgraph.data.schema import Schema
from tabgraph.files import read_json, write_json
from tabgraph.pipeline.pieces import Piece, side_by_side
from tabgraph.runtime.console import say, shown_progress
from tabgraph.runtime.progress import Progress, silent
from tabgraph.runtime.threads import LOCAL_PROCESSES, Mapper, on_threads, thread_count

logger = logging.getLogger("tabgraph")


@dataclass(frozen=True, kw_only=True)
class Table:
    """What a plan starts from."""

    rows: pl.LazyFrame
    schema: Schema | None = None  # inferred if there is none
    eval_set: pl.DataFrame | None = None  # validation rows that the model must never learn from
    fingerprint: str = ""  # of the rows in their order, for the cache


@dataclass
class Summary:
    """What a step reports about its work, for logs and for MLflow."""

    figures: dict[str, float] = field(default_factory=dict)
    curves: dict[str, list[float]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    seconds: float = 0.0

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(**read_json(folder / "summary.json"))


@dataclass(frozen=True)
class Work:
    """What a running step works with."""

    folder: Path  # It may hold what an interrupted attempt had finished.
    mapper: Mapper = on_threads
    progress: Progress = silent
    summary: Summary = field(default_factory=Summary)


class Step[T](ABC):
    """Computes a value into a folder. Its fields are its settings and the results that it needs."""

    prefix: ClassVar[str] = ""  # of its figures' names in MLflow
    is_partitioned: ClassVar[bool] = False  # whether it uses its mapper

    @property
    @abstractmethod
    def name(self) -> str: ...

    @property
    @abstractmethod
    def key(self) -> object:
        """Everything that its value depends on, which the cache files it under."""

    def pieces(self, folder: Path) -> list[Piece]:
        """What workers can do in its folder beforehand, which `compute` then finds done."""
        return []

    @abstractmethod
    def compute(self, work: Work) -> None: ...

    @abstractmethod
    def load(self, folder: Path) -> T:
        """Read the value that `compute` wrote."""

    def run(self, work: Work) -> None:
        """Compute the value, and write the summary as the folder's last file."""
        work.folder.mkdir(parents=True, exist_ok=True)
        summary, start = work.summary, time.monotonic()
        self.compute(work)
        summary.seconds = max(summary.seconds, time.monotonic() - start)
        summary.figures = {name: float(value) for name, value in summary.figures.items()}
        write_json(work.folder / "summary.json", asdict(summary))


@dataclass(frozen=True)
class Result[T]:
    """A finished step."""

    step: Step[T]
    folder: Path

    @cached_property
    def value(self) -> T:
        return self.step.load(self.folder)

    @cached_property
    def summary(self) -> Summary:
        return Summary.load(self.folder)

    @property
    def key(self) -> str:
        return self.folder.name


class Runner(ABC):
    """Runs the steps that a plan gives it, and keeps their summaries."""

    def __init__(self) -> None:
        self.summaries: dict[str, Summary] = {}
        self.started = time.monotonic()

    def __call__[T](self, step: Step[T]) -> Result[T]:
        result = Result(step, self.execute(step))
        self.summaries[step.name] = result.summary
        return result

    @abstractmethod
    def execute[T](self, step: Step[T]) -> Path:
        """Run the step, or find it done, and return its folder."""

    @abstractmethod
    def share_out(self, steps: Sequence[Step[Any]], is_long: bool) -> None:
        """Have workers do these steps' pieces. Only long work is worth starting processes for."""


def are_for_processes(pieces: Sequence[Piece]) -> bool:
    """Whether they would keep more than one of this machine's cores busy."""
    return min(sum(piece.most_workers for piece in pieces), thread_count()) > 1


class InProcess(Runner):
    """With no server and no cache. If `verbose`, it shows progress and each step's notes."""

    def __init__(self, folder: Path | str, *, verbose: bool = False) -> None:
        super().__init__()
        self.folder, self.verbose = Path(folder), verbose

    def execute[T](self, step: Step[T]) -> Path:
        with self._progress(step.name) as progress:
            step.run(work := Work(self.folder / step.name, on_threads, progress))
        if self.verbose:
            say(f"{step.name}: done in {work.summary.seconds:.1f} s")
        for note in work.summary.notes:
            (say if self.verbose else logger.info)(note)
        return work.folder

    def share_out(self, steps: Sequence[Step[Any]], is_long: bool) -> None:
        pieces = [piece for step in steps for piece in step.pieces(self.folder / step.name)]
        if is_long and are_for_processes(pieces):
            with self._progress("members") as progress:
                side_by_side(pieces, self.folder, LOCAL_PROCESSES, progress)

    def _progress(self, name: str) -> AbstractContextManager[Progress]:
        return shown_progress(name) if self.verbose else nullcontext(silent)
