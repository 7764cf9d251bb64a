"""The tasks for numbers beyond squared error, and which task a target gets by default."""

from typing import ClassVar, Self

import numpy as np
import torch
from torch import Tensor

from tabgraph.config.data import DataSettings
from tabgraph.data.rows import Rows
from tabgraph.data.target import Target
from tabgraph.data.task import TASKS, Regression, Task
from tabgraph.errors import InputError

MANY_ZEROS, SKEWED = 0.2, 2.0
LARGEST_OUTPUT = 20.0


class Absolute(Regression):
    """A number's median, by absolute error."""

    loss_name = "absolute error"

    @property
    def loss_power(self) -> float:
        return 1

    @classmethod
    def fit(cls, objective: str, target: Target, values: np.ndarray, data: DataSettings) -> Self:
        centre = np.median(values)
        scale = {"mean": centre, "deviation": abs(values - centre).mean() or 1.0}
        return super().fit(objective, target, values, data).model_copy(update=scale)

    def losses(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return (outputs[..., 0] - targets).abs()

    def _mean(self, rows: Rows) -> np.ndarray:
        weights = rows.weight.astype(float)
        return np.quantile(rows.target, [0.5], method="inverted_cdf", weights=weights).astype(float)


class Tweedie(Regression):
    """The mean of an amount that is often zero, by the Tweedie deviance and a log link."""

    loss_name = "Tweedie deviance"
    takes_exposure: ClassVar[bool] = True

    level: float  # the mean encoded target, which an output of 0 stands for
    power: float

    @property
    def loss_power(self) -> float:
        return 2 - self.power

    @classmethod
    def fit(cls, objective: str, target: Target, values: np.ndarray, data: DataSettings) -> Self:
        if values.min() < 0:
            raise InputError(
                f"The objective {objective!r} needs a target of 0 or more, "
                f"and {target.name!r} has {values.min():g}."
            )
        deviation = values.std() or 1.0
        return cls(
            objective=objective,
            target=target,
            deviation=deviation,
            level=values.mean() / deviation or 1.0,
            power=1 if issubclass(cls, Poisson) else data.tweedie_power,
        )

    def link(self, means: Tensor, floor: float = 1e-9) -> Tensor:
        # A few neighbours that are all zero say less than a class that none of them has.
        return (means / self.level).clamp(min=10 * floor).log()

    def inverse_link(self, outputs: Tensor) -> Tensor:
        return self.level * outputs.clamp(max=LARGEST_OUTPUT).exp()

    def losses(self, outputs: Tensor, targets: Tensor) -> Tensor:
        log_mean = outputs[..., 0].clamp(-10 * LARGEST_OUTPUT, LARGEST_OUTPUT) + np.log(self.level)
        targets = targets.clamp(min=0)  # A later table may have a refund.
        if self.power == 1:
            return 2 * (log_mean.exp() - targets * (log_mean + 1) + torch.xlogy(targets, targets))
        up, down = 2 - self.power, 1 - self.power
        fitted = (up * log_mean).exp() / up - targets * (down * log_mean).exp() / down
        return 2 * (fitted + targets**up / (up * down))

    def _mean(self, rows: Rows) -> np.ndarray:
        exposure = np.exp(rows.offset.astype(float))
        weights = rows.weight * exposure**self.loss_power
        return np.average(rows.target / exposure, weights=weights, keepdims=True)


class Poisson(Tweedie):
    """The mean of a count, by the Poisson deviance and a log link."""

    loss_name = "Poisson deviance"


def with_implied_task(data: DataSettings, objective: str | None) -> DataSettings:
    """An objective or an exposure says whether the target is classes or a number."""
    if data.task or not (objective or data.exposure):
        return data
    return data.model_copy(update={"task": TASKS[objective or "poisson"].kind})


def fit_task(objective: str | None, target: Target, values: np.ndarray, data: DataSettings) -> Task:
    """The named task or a fitting one, given the training rows' class indexes or values."""
    objective = objective or _default_objective(target, values, data)
    if (kind := TASKS[objective]).kind != target.task:
        raise InputError(f"The objective {objective!r} is not one for {target.task}.")
    if data.exposure and not kind.takes_exposure:
        raise InputError(f"An exposure needs the objective poisson or tweedie, not {objective!r}.")
    return kind.fit(objective, target, values, data)


def _default_objective(target: Target, values: np.ndarray, data: DataSettings) -> str:
    """Each of these predicts the mean. A log link suits what piles up at zero."""
    if target.task == "classification":
        return "log_loss"
    if data.exposure:
        return "poisson"
    if values.min() < 0 or values.std() < values.mean():
        return "squared"
    skew = np.mean((values - values.mean()) ** 3) / (values.std() ** 3 or 1)
    return "poisson" if skew > SKEWED or np.mean(values == 0) > MANY_ZEROS else "squared"
