"""What a plan ends in."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import polars as pl

from tabgraph.model.comparison import Comparison
from tabgraph.model.predictor import Predictor
from tabgraph.pipeline.steps import Table


@dataclass(frozen=True)
class Scores:
    """Each contender's metrics, and a sentence that says which rows they are from."""

    title: str
    rows: str
    metrics: dict[str, dict[str, float]]


@dataclass(frozen=True)
class Champion:
    """The model in use, and its `Trained.record` if one was kept."""

    model: Predictor
    record: pl.DataFrame | None = None


@dataclass(frozen=True)
class Trained(ABC):
    """A model, its saved folder, and how it did on held-out rows."""

    baseline: ClassVar[str]  # what any model must beat

    model: Predictor
    folder: Path

    @property
    @abstractmethod
    def measure(self) -> str:
        """The name of the loss that it is compared by."""

    @property
    def chosen_score(self) -> tuple[str, float] | None:
        """The title and value of the metric that compares it with a champion, if not that loss."""
        return None

    @property
    @abstractmethod
    def scores(self) -> Scores: ...

    @property
    @abstractmethod
    def against_baseline(self) -> Comparison: ...

    @abstractmethod
    def against(self, champion: Champion, table: Table) -> Comparison | None:
        """Compare on rows that neither has learned from. None if no such row is known.

        Raises InputError if the champion does another job.
        """

    @property
    def record(self) -> pl.DataFrame | None:
        """Its losses and predictions on held-out rows, kept for judging its successors."""
        return None

    def news(self, champion: Predictor) -> list[str]:
        """Sentences on how it differs from the champion, for whoever calls that."""
        return []


def flat(split: str, metrics: dict[str, dict[str, float]]) -> dict[str, float]:
    """Contenders' metrics under names such as `test_blend_accuracy`."""
    return {
        f"{split}_{contender}_{name}": value
        for contender, own in metrics.items()
        for name, value in own.items()
    }
