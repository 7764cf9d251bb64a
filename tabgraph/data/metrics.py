"""The metrics that predictions are judged by, and the cut on a probability that suits each.

scikit-learn is imported where it is used, so that predictions do without that slow import.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from tabgraph.config.data import TaskKind
from tabgraph.errors import InputError


@dataclass(frozen=True)
class Predicted:
    """Predictions for labelled rows, in terms that every model of the target shares."""

    truth: np.ndarray  # class indexes, or values in the target's units
    values: np.ndarray  # (rows, classes) probabilities, or (rows, 1) values
    chosen: np.ndarray  # the predicted class, or the value
    weight: np.ndarray

    def __getitem__(self, which: np.ndarray) -> Self:
        return type(self)(*(array[which] for array in vars(self).values()))

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def mean(self, values: np.ndarray) -> float:
        return float(np.average(values, weights=self.weight))

    def counts(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each class, the weight of its hits, of its rows, and of its predictions."""
        hits, classes = self.weight * (self.chosen == self.truth), self.values.shape[1]
        pairs = (self.truth, hits), (self.truth, self.weight), (self.chosen, self.weight)
        hits, true, said = (np.bincount(own, weight, classes)[:classes] for own, weight in pairs)
        return hits, true, said


@dataclass(frozen=True)
class Cuts:
    """Each distinct cut on the second class's probability, and the weight that falls around it."""

    thresholds: np.ndarray
    hits: np.ndarray
    alarms: np.ndarray
    misses: np.ndarray
    passes: np.ndarray  # rows of the first class that are rightly below it

    @classmethod
    def of(cls, predicted: Predicted) -> Self:
        distinct, place = np.unique(-predicted.values[:, 1], return_inverse=True)
        alarms, hits = (
            np.bincount(place, predicted.weight * (predicted.truth == label)).cumsum()
            for label in (0, 1)
        )
        thresholds = -(distinct + np.append(distinct[1:], 0)) / 2
        return cls(thresholds, hits, alarms, hits[-1] - hits, alarms[-1] - alarms)

    def f1(self, right: np.ndarray) -> np.ndarray:
        return 2 * right / (2 * right + self.alarms + self.misses)

    def recall_at(self, precision: float) -> np.ndarray:
        """The recall of cuts that are so precise. The others get their shortfall, below 0."""
        margin = self.hits / (self.hits + self.alarms) - precision
        return np.where(margin > -1e-12, self.hits / self.hits[-1], margin)


@dataclass(frozen=True)
class Metric:
    """A weighted score of predictions. It is NaN where the rows leave it undefined."""

    name: str
    title: str
    kind: TaskKind
    function: Callable[[Predicted], float]
    higher_is_better: bool = False  # If so, 1 is perfect. Otherwise 0 is.
    merit: Callable[[Cuts], np.ndarray] | None = None  # of each cut, if the cut matters to it
    needs_two_classes: bool = False

    def __call__(self, predicted: Predicted) -> float:
        return float(self.function(predicted))

    def best_threshold(self, predicted: Predicted) -> float | None:
        """The best cut on the second of two classes. None if any will do."""
        if not self.merit:
            return None
        if len(np.unique(predicted.truth)) < 2:
            return 0.5
        cuts = Cuts.of(predicted)
        return float(cuts.thresholds[self.merit(cuts).argmax()])


def chosen_classes(probabilities: np.ndarray, threshold: float | None) -> np.ndarray:
    """The likeliest class of each row, or the second of two where it is above the threshold."""
    if threshold is None:
        return probabilities.argmax(1)
    return (probabilities[:, 1] > threshold).astype(int)


def precision_and_recall(predicted: Predicted) -> dict[str, float]:
    """Of the second class. Each is 0 if no row counts toward it."""
    hits, true, said = (counts[1] for counts in predicted.counts())
    return {"precision": float(hits / (said or 1)), "recall": float(hits / (true or 1))}


def _log_loss(p: Predicted) -> float:
    return p.mean(-np.log(p.values[np.arange(len(p.truth)), p.truth].clip(1e-300)))


def _balanced_accuracy(p: Predicted) -> float:
    hits, true, _ = p.counts()
    return np.mean(hits[true > 0] / true[true > 0])


def _macro_f1(p: Predicted) -> float:
    hits, true, said = p.counts()
    occurs = true + said > 0
    return np.mean(2 * hits[occurs] / (true + said)[occurs])


def _f1(p: Predicted) -> float:
    hits, true, said = p.counts()
    return 2 * hits[1] / (true[1] + said[1] or 1) if len(hits) == 2 else _macro_f1(p)


def _ranking(score: str, p: Predicted) -> float:
    """Of the second of two classes, or the mean of each class against the rest."""
    from sklearn import metrics

    if len(present := np.unique(p.truth)) < 2:
        return np.nan
    classes, of = [1] if p.values.shape[1] == 2 else present, getattr(metrics, score)
    return np.mean([of(p.truth == c, p.values[:, c], sample_weight=p.weight) for c in classes])


def _recall_at(precision: float, p: Predicted) -> float:
    return max(Cuts.of(p).recall_at(precision).max(), 0) if p.truth.any() else np.nan


def _squared_error(p: Predicted) -> float:
    return p.mean((p.chosen - p.truth) ** 2)


def _r2(p: Predicted) -> float:
    if not np.ptp(p.truth):
        return np.nan
    return 1 - _squared_error(p) / p.mean((p.truth - p.mean(p.truth)) ** 2)


def _deviance(power: float, p: Predicted) -> float:
    """A prediction of zero would make it infinite, and counts as a millionth of the mean."""
    from sklearn.metrics import mean_tweedie_deviance

    truth = p.truth.clip(0)
    means = np.where(p.chosen > 0, p.chosen, 1e-6 * (p.mean(truth) or 1))
    return mean_tweedie_deviance(truth, means, sample_weight=p.weight, power=power)


_score = partial(Metric, kind="classification", higher_is_better=True)
_METRICS = (
    Metric("log_loss", "log loss", "classification", _log_loss),
    _score("roc_auc", "ROC AUC", function=partial(_ranking, "roc_auc_score")),
    _score("pr_auc", "PR AUC", function=partial(_ranking, "average_precision_score")),
    _score(
        "accuracy",
        "accuracy",
        function=lambda p: p.mean(p.chosen == p.truth),
        merit=lambda c: c.hits - c.alarms,
    ),
    _score(
        "balanced_accuracy",
        "balanced accuracy",
        function=_balanced_accuracy,
        merit=lambda c: c.hits / c.hits[-1] - c.alarms / c.alarms[-1],
    ),
    _score("f1", "F1", function=_f1, merit=lambda c: c.f1(c.hits)),
    _score(
        "macro_f1", "macro F1", function=_macro_f1, merit=lambda c: c.f1(c.hits) + c.f1(c.passes)
    ),
    Metric("rmse", "RMSE", "regression", lambda p: np.sqrt(_squared_error(p))),
    Metric("mae", "MAE", "regression", lambda p: p.mean(abs(p.chosen - p.truth))),
    Metric("r2", "R²", "regression", _r2, higher_is_better=True),
    Metric("poisson_deviance", "Poisson deviance", "regression", partial(_deviance, 1)),
)


def find_metric(name: str, tweedie_power: float = 1.5) -> Metric | None:
    if name == "tweedie_deviance":
        return Metric(name, "Tweedie deviance", "regression", partial(_deviance, tweedie_power))
    if match := re.fullmatch(r"recall_at_precision_([1-9]\d?|100)", name):
        precision = int(match[1]) / 100
        return _score(
            name,
            f"recall at {match[1]}% precision",
            function=partial(_recall_at, precision),
            merit=lambda cuts: cuts.recall_at(precision),
            needs_two_classes=True,
        )
    return next((metric for metric in _METRICS if metric.name == name), None)


def metric_named(name: str, tweedie_power: float = 1.5) -> Metric:
    """Raises InputError, with the names that there are, for any other."""
    if not (metric := find_metric(name, tweedie_power)):
        names = ", ".join(metric.name for metric in _METRICS)
        raise InputError(
            f"There is no metric {name!r}. Choose from {names}, tweedie_deviance, or "
            "recall_at_precision_N with N a percentage, such as 90."
        )
    return metric
