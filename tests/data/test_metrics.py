from functools import partial

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

from tabgraph import InputError
from tabgraph.data.metrics import Predicted, chosen_classes, metric_named, precision_and_recall
from tabgraph.model.comparison import Comparison


def classified(classes, threshold=None, rows=300):
    random = np.random.default_rng(classes)
    values = random.dirichlet(np.arange(classes, 0, -1), rows).round(2) + 0.001
    values /= values.sum(1, keepdims=True)
    truth = random.multinomial(1, values).argmax(1)
    return Predicted(truth, values, chosen_classes(values, threshold), random.uniform(1, 3, rows))


def recall_at_60(truth, scores, sample_weight):
    precision, recall, _ = metrics.precision_recall_curve(
        truth, scores, sample_weight=sample_weight
    )
    return recall[precision >= 0.6].max()


OF_LABELS = {
    "accuracy": metrics.accuracy_score,
    "balanced_accuracy": metrics.balanced_accuracy_score,
    "macro_f1": partial(metrics.f1_score, average="macro"),
    "f1": metrics.f1_score,
}


@pytest.mark.parametrize("name", OF_LABELS)
def test_the_threshold_is_the_best_of_all_cuts(name):
    given, metric = classified(2), metric_named(name)
    best = max(
        OF_LABELS[name](given.truth, given.values[:, 1] >= cut, sample_weight=given.weight)
        for cut in set(given.values[:, 1])
    )
    assert metric(classified(2, metric.best_threshold(given))) == pytest.approx(best)


def test_recall_at_a_precision_is_what_its_threshold_gives():
    given, metric = classified(2), metric_named("recall_at_precision_60")
    found = precision_and_recall(classified(2, metric.best_threshold(given)))
    expected = recall_at_60(given.truth, given.values[:, 1], given.weight)
    assert metric(given) == pytest.approx(expected) == found["recall"]
    assert found["precision"] >= 0.6


def test_metrics_of_many_classes_are_scikit_learns():
    given = classified(4)
    truth, weights = given.truth, {"sample_weight": given.weight}
    expected = {
        "log_loss": metrics.log_loss(truth, given.values, **weights),
        "roc_auc": metrics.roc_auc_score(np.eye(4)[truth], given.values, **weights),
        "pr_auc": metrics.average_precision_score(truth, given.values, **weights),
        "f1": OF_LABELS["macro_f1"](truth, given.chosen, **weights),
        "balanced_accuracy": OF_LABELS["balanced_accuracy"](truth, given.chosen, **weights),
    }
    assert {name: metric_named(name)(given) for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize(
    ("name", "reference"),
    [
        ("rmse", metrics.root_mean_squared_error),
        ("mae", metrics.mean_absolute_error),
        ("r2", metrics.r2_score),
        ("poisson_deviance", metrics.mean_poisson_deviance),
        ("tweedie_deviance", partial(metrics.mean_tweedie_deviance, power=1.2)),
    ],
)
def test_metrics_of_numbers_are_scikit_learns(name, reference):
    means, weight = np.random.default_rng(0).uniform(0.1, 3, (2, 100))
    truth = np.random.default_rng(0).poisson(means)
    found = metric_named(name, 1.2)(Predicted(truth, means[:, None], means, weight))
    assert found == pytest.approx(reference(truth, means, sample_weight=weight))


def test_the_error_of_any_metric_is_that_of_paired_rows():
    ours, theirs, every = classified(2, 0.3, 2_000), classified(2, 0.5, 2_000), np.arange(2_000)
    found = Comparison.by(metric_named("accuracy"), ours, theirs, every)
    gaps = 1.0 * (ours.chosen == ours.truth) - (theirs.chosen == ours.truth)
    assert found.gain == pytest.approx(ours.mean(gaps))
    assert found.error == pytest.approx(stats.sem(gaps), rel=0.3)
    assert found.standing == "worse"


@pytest.mark.parametrize("name", ["auc", "recall_at_precision_0", "recall_at_precision_101"])
def test_an_unknown_metric_lists_the_known(name):
    with pytest.raises(InputError, match="roc_auc"):
        metric_named(name)
