"""What each neighbour tells a row: how it differs, its label, and the labels around it."""

import numba
import numpy as np

from tabgraph.graph.rowgraph import Links, RowGraph
from tabgraph.graph.scan import Origins, may_see

SECOND_HOP = 8


def gather_messages(
    links: Links, graph: RowGraph, coordinates: np.ndarray, scale: float, outputs: int
) -> np.ndarray:
    """(rows, edges, label + labels around it + distance + coordinates); zeros for no edge."""
    return _gather(
        links.points[:, coordinates],
        links.origins,
        links.ids,
        links.distances,
        graph.points,
        graph.index.stored,
        graph.rows.target,
        graph.nearest.ids,
        graph.nearest.distances,
        graph.weights,
        coordinates,
        np.float32(scale),
        outputs,
    )


@numba.njit(cache=True, nogil=True)
def _gather(
    own_points: np.ndarray,
    origins: Origins,
    ids: np.ndarray,
    distances: np.ndarray,
    points: np.ndarray,
    stored: Origins,
    labels: np.ndarray,
    next_ids: np.ndarray,
    next_distances: np.ndarray,
    next_weights: np.ndarray,
    coordinates: np.ndarray,
    scale: float,
    outputs: int,
) -> np.ndarray:
    gaps = 2 * outputs + 1
    messages = np.zeros((*ids.shape, gaps + len(coordinates)), np.float32)
    for row in range(len(ids)):
        for edge in range(ids.shape[1]):
            neighbour = ids[row, edge]
            if neighbour < 0:
                continue
            _add_label(messages, row, edge, 0, labels[neighbour], np.float32(1), outputs)
            total, seen = np.float32(0), 0
            for slot in range(next_ids.shape[1]):
                other = next_ids[neighbour, slot]
                # The row is often its neighbour's neighbour: its own label must not come back.
                if next_weights[neighbour, slot] > 0 and may_see(origins, row, stored, other):
                    weight = 1 / (1 + scale * next_distances[neighbour, slot]) ** 2
                    _add_label(messages, row, edge, outputs, labels[other], weight, outputs)
                    total += weight
                    seen += 1
                    if seen == SECOND_HOP:
                        break
            for place in range(outputs, 2 * outputs):
                messages[row, edge, place] /= total + np.float32(1e-30)
            messages[row, edge, gaps - 1] = scale * distances[row, edge]
            for place, coordinate in enumerate(coordinates):
                gap = own_points[row, place] - points[neighbour, coordinate]
                messages[row, edge, gaps + place] = scale * gap
    return messages


@numba.njit(inline="always")
def _add_label(
    messages: np.ndarray, row: int, edge: int, start: int, label: float, weight: float, outputs: int
) -> None:
    if outputs == 1:
        messages[row, edge, start] += weight * label
    else:
        messages[row, edge, start + int(label)] += weight
