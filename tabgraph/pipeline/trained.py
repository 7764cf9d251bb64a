"""What a plan ends in."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path

from tabgraph.model.comparison import Losses
from tabgraph.model.predictor import Predictor
from tabgraph.pipeline.steps import Table


@dataclass(frozen=True)
class Scores:
    """Each contender's metrics, and a phrase that says which rows they are from."""

    rows: str
    metrics: dict[str, dict[str, float]]


@dataclass(frozen=True)
class Trained(ABC):
    """A model, its saved folder, and how it did on held-out rows."""

    model: Predictor
    folder: Path

    @property
    @abstractmethod
    def scores(self) -> Scores: ...

    @abstractmethod
    def losses(self, table: Table, champion: Predictor | None) -> Losses:
        """What the gate judges. Raises InputError if the champion cannot be compared."""


def flat(split: str, metrics: dict[str, dict[str, float]]) -> dict[str, float]:
    """Contenders' metrics under names such as `test_blend_accuracy`."""
    return {
        f"{split}_{contender}_{name}": value
        for contender, own in metrics.items()
        for name, value in own.items()
    }
