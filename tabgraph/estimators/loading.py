"""Opening a saved model as a fitted estimator."""

from pathlib import Path
from typing import Any

from tabgraph.estimators.tabular import estimator_of
from tabgraph.model.loading import load_model
from tabgraph.model.model import Model
from tabgraph.recommend.estimator import recommender_of


def load(folder: Path | str) -> Any:
    """Open a folder written by an estimator's `save`, or by `tabgraph train`."""
    model = load_model(folder)
    return estimator_of(model) if isinstance(model, Model) else recommender_of(model)
