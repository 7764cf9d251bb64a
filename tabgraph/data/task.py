"""What is predicted, and how predictions are judged.

A model's *outputs* are logits or standardised values, of shape (..., rows, outputs). The inverse
link turns them into *means*: the expected target, as class probabilities or a standardised value.
*Predictions* are means in the target's own units. A member's outputs are for the usual exposure,
and the blend adds each row's offset.
"""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl
import torch
from torch import Tensor

from tabgraph.config.data import DataSettings, TaskKind
from tabgraph.config.section import Section
from tabgraph.data.metrics import Predicted, chosen_classes, metric_named, precision_and_recall
from tabgraph.data.rows import Rows
from tabgraph.data.target import Target
from tabgraph.errors import InputError
from tabgraph.plugins import Plugins


class Task(Section, ABC):
    """Owns the target's encoding, the link, the loss, the metrics and the output columns.

    Its fields are saved with the model, as JSON.
    """

    kind: ClassVar[TaskKind]  # whether the target's column is read as labels or as numbers
    loss_name: ClassVar[str]
    takes_exposure: ClassVar[bool] = False  # Only a log link does.

    objective: str  # its name in `TASKS`
    target: Target

    @classmethod
    @abstractmethod
    def fit(cls, objective: str, target: Target, values: np.ndarray, data: DataSettings) -> Self:
        """Measure what the encoding needs from the training rows' class indexes or values."""

    def register(self) -> None:
        """Make its name known in this process: a worker may not know a program's own task."""
        TASKS.register(self.objective, type(self))

    @property
    def classes(self) -> int:
        """The number of classes, or 0 for a number."""
        return len(self.target.labels)

    @property
    def outputs(self) -> int:
        return self.classes or 1

    @abstractmethod
    def encode(self, column: pl.Series) -> tuple[np.ndarray, np.ndarray]:
        """Each row's encoded target (NaN if it has none), and a factor on its weight."""

    @abstractmethod
    def decode(self, targets: np.ndarray) -> pl.Series:
        """Encoded targets as the table spells them."""

    @abstractmethod
    def vectors(self, targets: np.ndarray) -> np.ndarray:
        """(..., outputs) encoded targets in the space of the means."""

    @abstractmethod
    def link(self, means: Tensor, floor: float = 1e-9) -> Tensor:
        """From means to outputs. `floor` keeps a logarithm finite."""

    @abstractmethod
    def inverse_link(self, outputs: Tensor) -> Tensor:
        """From outputs to means."""

    @abstractmethod
    def losses(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """(..., rows) losses. Networks, the metric and the blend all minimise this one."""

    def dispersion(self, loss: Any) -> Any:
        """The mean loss that amounts to one unit of log-likelihood, which priors are scaled by."""
        return 1.0

    def pool(self, outputs: Tensor) -> Tensor:
        """Average an ensemble's (ensemble, rows, outputs) by their means."""
        return self.link(self.inverse_link(outputs).mean(0))

    def means(self, outputs: np.ndarray) -> np.ndarray:
        return self.inverse_link(torch.tensor(outputs, dtype=torch.float64)).numpy()

    def predictions(self, outputs: np.ndarray) -> np.ndarray:
        """(rows, classes) probabilities, or (rows, 1) values in the target's units."""
        return self.means(outputs)

    def outputs_of(self, predictions: np.ndarray) -> np.ndarray:
        """The outputs that give these predictions, which may be another model's."""
        return self.link(torch.tensor(predictions, dtype=torch.float64)).numpy()

    def predicted(self, outputs: np.ndarray, rows: Rows, threshold: float | None) -> Predicted:
        """What a metric reads of labelled rows."""
        values = self.predictions(outputs)
        chosen = chosen_classes(values, threshold)
        return Predicted(rows.target.astype(int), values, chosen, rows.weight.astype(float))

    def row_losses(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Losses in the target's own units, which can be compared between models."""
        return self.losses(
            *(torch.tensor(a, dtype=torch.float64) for a in (outputs, targets))
        ).numpy()

    def constant(self, rows: Rows) -> np.ndarray:
        """The (outputs,) of the best guess that ignores the features."""
        return self.link(torch.tensor(self._mean(rows.without_features[rows.labelled]))).numpy()

    def constant_outputs(self, known: Rows, rows: Rows) -> np.ndarray:
        """The (rows, outputs) of the constant guess that is best for the `known` rows."""
        return self.constant(known) + rows.offset[:, None]

    def _mean(self, rows: Rows) -> np.ndarray:
        return np.average(self.vectors(rows.target), 0, rows.weight.astype(float))

    @abstractmethod
    def metrics(self, outputs: np.ndarray, rows: Rows, threshold: float | None) -> dict[str, float]:
        """Weighted metrics on labelled rows. Those that the rows leave undefined are left out."""

    @abstractmethod
    def columns(self, outputs: np.ndarray, threshold: float | None) -> dict[str, pl.Series]:
        """The columns of `tabgraph predict`."""


class Classification(Task):
    """Classes, by log loss."""

    kind = "classification"
    loss_name = "log loss"

    class_weights: tuple[float, ...] = ()

    @classmethod
    def fit(cls, objective: str, target: Target, values: np.ndarray, data: DataSettings) -> Self:
        return cls(
            objective=objective, target=target, class_weights=_class_weights(values, target, data)
        )

    def encode(self, column: pl.Series) -> tuple[np.ndarray, np.ndarray]:
        indexes = self.target.encode(column)
        weights = np.array(self.class_weights or [1.0] * self.classes)
        return indexes, weights[np.nan_to_num(indexes).astype(int)]

    def decode(self, targets: np.ndarray) -> pl.Series:
        labels = self.target.decode(np.nan_to_num(targets))
        return pl.select(pl.when(pl.Series(~np.isnan(targets))).then(labels)).to_series()

    def vectors(self, targets: np.ndarray) -> np.ndarray:
        return (targets[..., None] == np.arange(self.classes)).astype(np.float32)

    def link(self, means: Tensor, floor: float = 1e-9) -> Tensor:
        return (means + floor).log()

    def inverse_link(self, outputs: Tensor) -> Tensor:
        return outputs.softmax(-1)

    def losses(self, outputs: Tensor, targets: Tensor) -> Tensor:
        index = targets.long()[:, None].expand(*outputs.shape[:-1], 1)
        return outputs.logsumexp(-1) - outputs.gather(-1, index)[..., 0]

    def _mean(self, rows: Rows) -> np.ndarray:
        counts = np.bincount(rows.target.astype(int), rows.weight, self.classes)
        counts += 0.5 * rows.weight.mean()
        return counts / counts.sum()

    def metrics(self, outputs: np.ndarray, rows: Rows, threshold: float | None) -> dict[str, float]:
        predicted = self.predicted(outputs, rows, threshold)
        ranking = ["roc_auc", "pr_auc"] if self.classes == 2 else []
        found = _measured(predicted, ["log_loss", "accuracy", "macro_f1", *ranking])
        return found if threshold is None else found | precision_and_recall(predicted)

    def columns(self, outputs: np.ndarray, threshold: float | None) -> dict[str, pl.Series]:
        probabilities = self.predictions(outputs)
        return {"prediction": self.target.decode(chosen_classes(probabilities, threshold))} | {
            f"probability_{label}": pl.Series(column)
            for label, column in zip(self.target.labels, probabilities.T, strict=True)
        }


class Regression(Task):
    """A number, standardised, by squared error."""

    kind = "regression"
    loss_name = "squared error"

    mean: float = 0.0
    deviation: float = 1.0
    never_negative: bool = False

    @property
    def loss_power(self) -> float:
        """The power of the target's unit that the loss is in."""
        return 2

    @property
    def lowest(self) -> float:
        """The least that is ever predicted."""
        return 0.0 if self.never_negative or self.takes_exposure else -np.inf

    @classmethod
    def fit(cls, objective: str, target: Target, values: np.ndarray, data: DataSettings) -> Self:
        return cls(
            objective=objective,
            target=target,
            mean=values.mean(),
            deviation=values.std() or 1.0,
            never_negative=values.min() >= 0,
        )

    def encode(self, column: pl.Series) -> tuple[np.ndarray, np.ndarray]:
        return (self.target.encode(column) - self.mean) / self.deviation, np.ones(len(column))

    def decode(self, targets: np.ndarray) -> pl.Series:
        # Targets are stored as float32: the digits past its precision were never in the table.
        digits = 5 - int(np.log10(self.deviation) // 1)
        return pl.Series(self.values(targets).round(digits)).fill_nan(None)

    def values(self, standardised: np.ndarray) -> np.ndarray:
        """Encoded targets or means, in the target's units."""
        return standardised.astype(float) * self.deviation + self.mean

    def vectors(self, targets: np.ndarray) -> np.ndarray:
        return targets[..., None]

    def link(self, means: Tensor, floor: float = 1e-9) -> Tensor:
        return means

    def inverse_link(self, outputs: Tensor) -> Tensor:
        return outputs

    def losses(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return (outputs[..., 0] - targets).square()

    def dispersion(self, loss: Any) -> Any:
        return loss

    def predictions(self, outputs: np.ndarray) -> np.ndarray:
        return self.values(self.means(outputs)).clip(self.lowest)

    def outputs_of(self, predictions: np.ndarray) -> np.ndarray:
        return super().outputs_of((predictions - self.mean) / self.deviation)

    def predicted(self, outputs: np.ndarray, rows: Rows, threshold: float | None) -> Predicted:
        values = self.predictions(outputs)
        return Predicted(self.values(rows.target), values, values[:, 0], rows.weight.astype(float))

    def row_losses(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        if self.never_negative:
            outputs = outputs.clip(-self.mean / self.deviation)
        return super().row_losses(outputs, targets) * self.deviation**self.loss_power

    def metrics(self, outputs: np.ndarray, rows: Rows, threshold: float | None) -> dict[str, float]:
        predicted, power = self.predicted(outputs, rows, threshold), 2 - self.loss_power
        names = ["rmse", "mae", "r2"]
        if self.lowest == 0 and predicted.values.all():
            names += ["poisson_deviance", *["tweedie_deviance"] * (1 < power < 2)]
        return _measured(predicted, names, power)

    def columns(self, outputs: np.ndarray, threshold: float | None) -> dict[str, pl.Series]:
        return {"prediction": pl.Series(self.predictions(outputs)[:, 0])}


TASKS: Plugins[Task] = Plugins(
    "tabgraph.tasks",
    log_loss="tabgraph.data.task:Classification",
    squared="tabgraph.data.task:Regression",
    absolute="tabgraph.data.objectives:Absolute",
    poisson="tabgraph.data.objectives:Poisson",
    tweedie="tabgraph.data.objectives:Tweedie",
)


def _measured(predicted: Predicted, names: list[str], power: float = 1.5) -> dict[str, float]:
    found = {name: metric_named(name, power)(predicted) for name in names}
    return {name: value for name, value in found.items() if not np.isnan(value)}


def _class_weights(indexes: np.ndarray, target: Target, data: DataSettings) -> tuple[float, ...]:
    if data.class_weight is None:
        return ()
    counts = np.bincount(indexes.astype(int), minlength=len(target.labels))
    if data.class_weight == "balanced":
        return tuple(counts.mean() / counts.clip(1))
    weights = np.ones(len(counts))
    named = target.encode(pl.Series(list(data.class_weight), dtype=pl.String))
    for index, (label, weight) in zip(named, data.class_weight.items(), strict=True):
        if np.isnan(index) or weight < 0:
            raise InputError(
                f"class_weight takes labels of {target.name!r} with weights of 0 or more, "
                f"not {label!r}: {weight}."
            )
        weights[int(index)] = weight
    return tuple(weights)
