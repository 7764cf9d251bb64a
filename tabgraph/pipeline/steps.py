"""A step of a plan, its result, and running steps in this process."""

import logging
import time
from abc import ABC, abstractmethod
from contextlib import nullcontext
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import ClassVar, Generic, Literal, Self, TypeVar

import polars as pl

from tabgraph.data.schema import Schema
from tabgraph.files import read_json, write_json
from tabgraph.runtime.console import say, shown_progress
from tabgraph.runtime.progress import Progress, silent
from tabgraph.runtime.threads import Mapper, on_processes, on_threads

T = TypeVar("T")
Workers = Literal["threads", "processes"] | None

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


class Step(ABC, Generic[T]):
    """Computes a value into a folder. Its fields are its settings and the results that it needs."""

    prefix: ClassVar[str] = ""  # of its figures' names in MLflow

    @property
    @abstractmethod
    def name(self) -> str: ...

    @property
    def workers(self) -> Workers:
        """What its mapper must run on: threads do for work that releases the GIL."""
        return None

    @property
    @abstractmethod
    def key(self) -> object:
        """Everything that its value depends on, which the cache files it under."""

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
        summary.seconds = time.monotonic() - start
        summary.figures = {name: float(value) for name, value in summary.figures.items()}
        write_json(work.folder / "summary.json", asdict(summary))


@dataclass(frozen=True)
class Result(Generic[T]):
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

    def __call__(self, step: Step[T]) -> Result[T]:
        result = Result(step, self.execute(step))
        self.summaries[step.name] = result.summary
        return result

    @abstractmethod
    def execute(self, step: Step[T]) -> Path:
        """Run the step, or find it done, and return its folder."""


class InProcess(Runner):
    """With no server and no cache. If `verbose`, it shows progress and each step's notes."""

    def __init__(self, folder: Path | str, *, verbose: bool = False) -> None:
        super().__init__()
        self.folder, self.verbose = Path(folder), verbose

    def execute(self, step: Step[T]) -> Path:
        mapper = on_processes if step.workers == "processes" else on_threads
        with shown_progress(step.name) if self.verbose else nullcontext(silent) as progress:
            step.run(work := Work(self.folder / step.name, mapper, progress))
        if self.verbose:
            say(f"{step.name}: done in {work.summary.seconds:.1f} s")
        for note in work.summary.notes:
            (say if self.verbose else logger.info)(note)
        return work.folder
