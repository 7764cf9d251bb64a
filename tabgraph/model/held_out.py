"""Predictions for rows that the predicting model did not learn from."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

import numpy as np

from tabgraph.data.metrics import Metric, Predicted, precision_and_recall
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
    metric: Metric | None = None  # what contenders are judged by, if not by the task's loss

    @property
    def measure(self) -> str:
        """The title of what contenders are judged by."""
        return self.metric.title if self.metric else self.task.loss_name

    def score(self, contender: str = "blend") -> float:
        """A contender's value of `measure`."""
        return self.metric(self.predicted(contender)) if self.metric else self.mean_loss(contender)

    def predicted(self, contender: str = "blend") -> Predicted:
        return self.task.predicted(self.outputs[contender], self.rows, self.threshold)

    def losses(self, contender: str = "blend") -> np.ndarray:
        return self.task.row_losses(self.outputs[contender], self.rows.target)

    def mean_loss(self, contender: str = "blend") -> float:
        return float(np.average(self.losses(contender), weights=self.rows.weight))

    def metrics(self, contender: str, which: slice | np.ndarray = np.s_[:]) -> dict[str, float]:
        """A contender's metrics, on all the rows or on some. The chosen one is first."""
        given = self.outputs[contender][which], self.rows.without_features[which], self.threshold
        found = self.task.metrics(*given)
        if self.metric and not np.isnan(score := self.metric(self.task.predicted(*given))):
            found.pop(self.metric.name, None)
            return {self.metric.name: score} | found
        return found

    def all_metrics(self) -> dict[str, dict[str, float]]:
        return {contender: self.metrics(contender) for contender in self.outputs if len(self.rows)}

    def compare(self, their_losses: np.ndarray) -> Comparison:
        """Compare the blend with a rival, on the rows for which that has a loss."""
        return Comparison.of(self.losses(), their_losses, self.rows.weight, self.rows.units)

    def against(self, rival: str) -> Comparison:
        """Compare the blend with another contender, by `measure`."""
        if not self.metric:
            return self.compare(self.losses(rival))
        return Comparison.by(self.metric, self.predicted(), self.predicted(rival), self.rows.units)

    @property
    def about_threshold(self) -> str:
        """A sentence on the cut and what it gives, if there is one."""
        if self.threshold is None or not len(self.rows):
            return ""
        found = precision_and_recall(self.predicted())
        return (
            f"{self.task.target.labels[1]!r} is predicted above a probability of "
            f"{self.threshold:.3g}, with a precision of {found['precision']:.1%} and a recall of "
            f"{found['recall']:.1%}."
        )

    def save(self, folder: Path) -> None:
        self.rows.save(folder / "rows")
        save_arrays(folder / "outputs", self.outputs)
        described = {"split": self.split, "threshold": self.threshold, "order": [*self.outputs]}
        write_json(folder / "held_out.json", described)

    @classmethod
    def load(cls, folder: Path, task: Task, metric: Metric | None) -> Self:
        described, saved = read_json(folder / "held_out.json"), load_arrays(folder / "outputs")
        outputs = {name: saved[name] for name in described["order"]}
        rows = Rows.load(folder / "rows")
        return cls(described["split"], task, rows, outputs, described["threshold"], metric)
