"""tabgraph's estimators on a split."""

from functools import cache
from typing import Any

import numpy as np

import tabgraph
from benchmarks.harness import Figures, timed
from benchmarks.tables import Split
from tabgraph.members.neural.training import count_rounds


@cache
def warm_up() -> None:
    """Load the libraries and the compiled kernels, so that no timing pays for that."""
    features = np.random.default_rng(0).normal(size=(3_000, 3))
    once = {"gcn": {"epochs": 1}, "table2graph": {"epochs": 1}}
    tabgraph.TabGraphClassifier(settings=once).fit(features, features[:, 0] > 0)


def rows_trained(model: Any, name: str) -> float:
    """How many rows a fitted estimator's network was shown, over all epochs, until it stopped."""
    network, curve = (
        model.model_.members[name].network,
        model.summaries_[name].curves[f"{name}_train_loss"],
    )
    epochs = network.settings.epochs
    return network.shape.rows * epochs * len(curve) / count_rounds(epochs, network.shape.rows)


def run_tabgraph(split: Split, *, eval_set: bool = True, **parameters: Any) -> Figures:
    """Without an `eval_set`, it is given the validation rows among the others, and makes folds."""
    warm_up()
    make = tabgraph.TabGraphRegressor if split.regression else tabgraph.TabGraphClassifier
    model, valid = make(**parameters), split.rows(split.valid) if eval_set else None
    train = split.rows(split.train if eval_set else np.append(split.train, split.valid))
    _, fit_seconds = timed(lambda: model.fit(*train, eval_set=valid))
    predict = model.predict if split.regression else model.predict_proba
    test = split.features[split.test]
    predicted, predict_seconds = timed(lambda: np.asarray(predict(test)))
    figures = {"fit_seconds": fit_seconds, "predict_seconds": predict_seconds}
    if (name := parameters.get("model")) == "table2graph":
        figures["train_rows_a_second"] = rows_trained(model, name) / model.summaries_[name].seconds
        figures["predict_rows_a_second"] = len(test) / predict_seconds
    return split.score(predicted, split.test) | figures
