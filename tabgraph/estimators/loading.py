"""Opening a saved model as a fitted estimator."""

from pathlib import Path
from typing import Any

from tabgraph.estimators.recommender import recommender_of
from tabgraph.estimators.tabular import estimator_of
from tabgraph.trained.loading import load_model
from tabgraph.trained.model import Model


def load(folder: Path | str) -> Any:
    """Open a folder written by an estimator's `save`, or by `tabgraph train`."""
    model = load_model(folder)
    return estimator_of(model) if isinstance(model, Model) else recommender_of(model)
