"""tabgraph's estimators on a split."""

from typing import Any

import numpy as np

import tabgraph
from benchmarks.harness import Figures, timed
from benchmarks.tables import Split


def run_tabgraph(split: Split, **parameters: Any) -> Figures:
    make = tabgraph.TabGraphRegressor if split.regression else tabgraph.TabGraphClassifier
    model = make(**parameters)
    train, valid = split.rows(split.train), split.rows(split.valid)
    _, fit_seconds = timed(lambda: model.fit(*train, eval_set=valid))
    predict = model.predict if split.regression else model.predict_proba
    test = split.features[split.test]
    predicted, predict_seconds = timed(lambda: np.asarray(predict(test)))
    return split.score(predicted, split.test) | {
        "valid_loss": split.score(predict(valid[0]), split.valid)["loss"],
        "fit_seconds": fit_seconds,
        "predict_seconds": predict_seconds,
    }
