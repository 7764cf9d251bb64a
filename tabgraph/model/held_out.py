"""Predictions for rows that the predicting model did not learn from."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

import numpy as np

from tabgraph.data.rows import Rows
from tabgraph.data.task import Task
from tabgraph.files import load_arrays, read_json, save_arrays, write_json
from tabgraph.model.comparison import Comparison

Split = Literal["valid", "test"]


@dataclass(frozen=True)
class HeldOut:
    """What a fold yields, and what the gate, the report, tuning and backtests all read.

    `outputs` has an entry for each contender: "blend", each member alone, and "constant".
    """

    split: Split
    task: Task
    rows: Rows  # all of them labelled
    outputs: dict[str, np.ndarray]
    threshold: float | None = None

    def losses(self, contender: str = "blend") -> np.ndarray:
        return self.task.row_losses(self.outputs[contender], self.rows.target)

    def mean_loss(self, contender: str = "blend") -> float:
        return float(np.average(self.losses(contender), weights=self.rows.weight))

    def metrics(self, contender: str, which: slice | np.ndarray = np.s_[:]) -> dict[str, float]:
        """A contender's metrics, on all the rows or on some."""
        rows = self.rows.without_features[which]
        return self.task.metrics(self.outputs[contender][which], rows, self.threshold)

    def all_metrics(self) -> dict[str, dict[str, float]]:
        return {contender: self.metrics(contender) for contender in self.outputs if len(self.rows)}

    def compare(self, their_losses: np.ndarray) -> Comparison:
        """Compare the blend with a rival, on the rows for which that has a loss."""
        return Comparison.of(self.losses(), their_losses, self.rows.weight, self.rows.units)

    def save(self, folder: Path) -> None:
        self.rows.save(folder / "rows")
        save_arrays(folder / "outputs", self.outputs)
        described = {"split": self.split, "threshold": self.threshold, "order": [*self.outputs]}
        write_json(folder / "held_out.json", described)

    @classmethod
    def load(cls, folder: Path, task: Task) -> Self:
        described, saved = read_json(folder / "held_out.json"), load_arrays(folder / "outputs")
        outputs = {name: saved[name] for name in described["order"]}
        rows = Rows.load(folder / "rows")
        return cls(described["split"], task, rows, outputs, described["threshold"])
