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
from tabgraph.model.intervals import SHOWN_COVERAGES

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
    bounds: np.ndarray | None = None  # (rows, `SHOWN_LEVELS`) quantiles; NaN for rows left out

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

    def against_constant(self) -> Comparison:
        """Compare the blend with the constant guess, by the loss and by how it ranks the rows."""
        task, offset = self.task, self.rows.offset
        means, truth = (
            task.means(self.outputs["blend"] - offset[:, None]),
            task.vectors(self.rows.target),
        )
        return self.compare(self.losses("constant")).with_ranking(
            means, truth, task.classes, offset
        )

    def against(self, rival: str) -> Comparison:
        """Compare the blend with another contender, by `measure`."""
        if not self.metric:
            return self.compare(self.losses(rival))
        return Comparison.by(self.metric, self.predicted(), self.predicted(rival), self.rows.units)

    def coverage(self, which: slice | np.ndarray = np.s_[:]) -> dict[str, float]:
        """Each interval's share of true values and its mean width: `coverage_90`, `width_90`."""
        if self.bounds is None or not (known := ~np.isnan(self.bounds[which, 0])).any():
            return {}
        rows, found = self.rows.without_features[which][known], {}
        truth, bounds = self.task.decode(rows.target).to_numpy(), self.bounds[which][known].T
        for asked, lower, upper in zip(SHOWN_COVERAGES, bounds[::2], bounds[1::2], strict=True):
            measured = {"coverage": (lower <= truth) & (truth <= upper), "width": upper - lower}
            for name, values in measured.items():
                found[f"{name}_{100 * asked:.0f}"] = float(np.average(values, weights=rows.weight))
        return found

    @property
    def about_intervals(self) -> str:
        """A sentence on the 90% intervals, if there are any."""
        held = self.coverage().get("coverage_90")
        return "" if held is None else f"Its 90% intervals held {held:.1%} of the values."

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
        if self.bounds is not None:
            np.save(folder / "bounds.npy", self.bounds)
        described = {"split": self.split, "threshold": self.threshold, "order": [*self.outputs]}
        write_json(folder / "held_out.json", described)

    @classmethod
    def load(cls, folder: Path, task: Task, metric: Metric | None) -> Self:
        described, saved = read_json(folder / "held_out.json"), load_arrays(folder / "outputs")
        outputs = {name: saved[name] for name in described["order"]}
        rows = Rows.load(folder / "rows")
        bounds = np.load(file) if (file := folder / "bounds.npy").exists() else None
        return cls(described["split"], task, rows, outputs, described["threshold"], metric, bounds)
