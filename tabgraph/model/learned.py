"""Which rows' labels a model has learned."""

import numpy as np

from tabgraph.data.rows import Rows
from tabgraph.model.model import Model
from tabgraph.model.true_test import are_new


def learned_from(model: Model, rows: Rows) -> np.ndarray:
    """Which rows it has seen, less those that it holds with no label."""
    learned = ~are_new(model, rows)
    if model.graph:
        stored = model.graph.rows
        labelled = stored.digest[stored.labelled]
        learned &= np.isin(rows.digest, labelled) | ~np.isin(rows.digest, stored.digest)
    return learned
