"""What each neighbour tells a row: how it differs, its label, and the labels around it."""

import numba
import numpy as np

from tabgraph.graph.compiled import hot_loop
from tabgraph.graph.origins import Origins, may_see, sees_all
from tabgraph.graph.rowgraph import Links, RowGraph
from tabgraph.graph.search.index import Neighbours

SECOND_HOP = 8


def gather_messages(
    links: Links, graph: RowGraph, coordinates: np.ndarray, scale: float, outputs: int
) -> np.ndarray:
    """(rows, edges, label + labels around it + distance + coordinates); zeros for no edge."""
    ids, labels = links.ids, 2 * outputs
    messages = np.zeros((*ids.shape, labels + 1 + len(coordinates)), np.float32)
    messages[..., labels] = np.where(ids >= 0, scale * links.distances, 0)
    # Fetched in bulk: one row at a time, each would wait on its own cache miss.
    points, *around = (table.take(ids, axis=0) for table in (graph.points, *graph.nearest))
    if graph.kernel.sparsifier != "knn":
        around[0][graph.weights.take(ids, axis=0) == 0] = -1
    if len(coordinates) < points.shape[2]:
        points = points.take(coordinates, axis=2)
    _write_gaps(messages, ids, links.points.take(coordinates, axis=1), points, np.float32(scale))
    stored = graph.index.stored, graph.rows.target, outputs
    _write_labels(messages, links, Neighbours(*around), stored, np.float32(scale))
    return messages


@hot_loop
def _write_gaps(
    messages: np.ndarray, ids: np.ndarray, own: np.ndarray, theirs: np.ndarray, scale: np.float32
) -> None:
    for row in range(len(ids)):
        for edge in range(ids.shape[1]):
            if ids[row, edge] >= 0:
                gaps = messages[row, edge, -own.shape[1] :]
                for place in range(own.shape[1]):
                    gaps[place] = scale * (own[row, place] - theirs[row, edge, place])


@hot_loop
def _write_labels(
    messages: np.ndarray,
    links: Links,
    second_hop: Neighbours,
    stored_rows: tuple[Origins, np.ndarray, int],
    scale: np.float32,
) -> None:
    ids, origins = links.ids, links.origins
    (next_ids, next_distances), (stored, labels, outputs) = second_hop, stored_rows
    one = np.float32(1)
    for row in range(len(ids)):
        itself, group, as_of = origins.id[row], origins.group[row], origins.as_of[row]
        for edge in range(ids.shape[1]):
            if ids[row, edge] < 0:
                continue
            own, around = messages[row, edge, :outputs], messages[row, edge, outputs : 2 * outputs]
            _add_label(own, labels[ids[row, edge]], one)
            total, seen = np.float32(1e-30), 0
            for slot in range(next_ids.shape[2]):
                other = next_ids[row, edge, slot]
                # The row is often its neighbour's neighbour: its own label must not come back.
                if other < 0 or other == itself:
                    continue
                if sees_all(group, as_of) or may_see(
                    group, as_of, stored.group[other], stored.time[other]
                ):
                    weight = one / (one + scale * next_distances[row, edge, slot]) ** 2
                    _add_label(around, labels[other], weight)
                    total += weight
                    seen += 1
                    if seen == SECOND_HOP:
                        break
            for place in range(outputs):
                around[place] /= total


@numba.njit(inline="always")
def _add_label(mix: np.ndarray, label: float, weight: np.float32) -> None:
    if len(mix) == 1:
        mix[0] += weight * label
    else:
        mix[int(label)] += weight
