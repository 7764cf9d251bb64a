"""The labels of a batch's neighbours."""

import numpy as np

from tabgraph.members.base import Batch


def neighbour_labels(batch: Batch) -> tuple[np.ndarray, np.ndarray]:
    """(rows, edges) labels, and shares that add up to 1, or to 0 with no labelled neighbour.

    Each label is scaled to the row's own exposure, and weighs by the neighbour's.
    """
    rows, links, graph, _ = batch
    if not (links and graph):
        return np.empty((len(rows), 0)), np.empty((len(rows), 0))
    exposures = np.exp(graph.rows.offset[links.ids] - rows.offset[:, None].astype(float))
    theirs = graph.rows.target[links.ids] / exposures
    weights = links.weights * exposures * ~np.isnan(theirs)
    shares = weights / weights.sum(1, keepdims=True).clip(1e-300)
    return np.where(shares > 0, theirs, 0), shares
