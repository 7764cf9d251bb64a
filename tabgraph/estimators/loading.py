"""Opening a saved model as a fitted estimator."""

from pathlib import Path
from typing import Any

from tabgraph.estimators.tabular import estimator_of
from tabgraph.trained.model import Model


def load(folder: Path | str) -> Any:
    """Open a folder written by an estimator's `save`, or by `tabgraph train`."""
    return estimator_of(Model.load(folder))
