"""The metric and the threshold that a model's settings ask for."""

from tabgraph.config import Settings
from tabgraph.data.metrics import Metric, Predicted, metric_named
from tabgraph.data.task import Regression, Task
from tabgraph.errors import InputError


def chosen_metric(settings: Settings) -> Metric | None:
    """None leaves models to be judged by their own loss."""
    return metric_named(settings.metric, settings.data.tweedie_power) if settings.metric else None


def chosen_threshold(settings: Settings, held_out: Predicted) -> float | None:
    """The fixed cut, or else the best for the metric. None predicts the likeliest class."""
    name = settings.threshold_metric or settings.metric
    if settings.threshold is not None or not name or held_out.values.shape[1] != 2:
        return settings.threshold
    return metric_named(name).best_threshold(held_out)


def check_judging(settings: Settings, task: Task) -> None:
    """Refuse a metric or a threshold that does not fit the target."""
    for name in ("threshold", "threshold_metric"):
        if getattr(settings, name) is not None and task.classes != 2:
            raise InputError(f"Setting {name!r} needs a target with two classes.")
    if not (metric := chosen_metric(settings)):
        return
    subject, target = f"The metric {metric.name!r}", repr(task.target.name)
    if metric.kind != task.kind:
        raise InputError(
            f"{subject} is for {metric.kind}, and {target} is taken for {task.kind}. "
            "Choose another metric, or set the task."
        )
    if metric.needs_two_classes and task.classes != 2:
        raise InputError(f"{subject} needs two classes, and {target} has {task.classes}.")
    if metric.name.endswith("deviance") and isinstance(task, Regression) and task.lowest < 0:
        raise InputError(f"{subject} needs a target of 0 or more, and {target} is not one.")
